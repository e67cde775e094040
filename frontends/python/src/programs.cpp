// `diff` with a framework's program as the original, and the export of a traced function.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <samewise/transforms.h>

#include <samewise/onnx/export.hpp>

#include "conformance/driver/driver.hpp"
#include "conformance/driver/interruption.hpp"
#include "engine.hpp"

namespace samewise::python {
namespace {

using conformance::conversion::HostRead;

// Copies, since the suite keeps them while Python's own may change.
Tensors copied_tensors(nb::handle list) {
  Tensors tensors = tensors_from(nb::cast<nb::list>(list));
  for (Tensor& tensor : tensors) tensor = tensor.copy();
  return tensors;
}

// Over an object such as _torch.py's. It is made with the GIL, and then used without.
class PythonProgram : public conformance::conversion::SourceProgram {
 public:
  explicit PythonProgram(nb::handle program) : program_(program) {
    label = nb::cast<std::string>(program.attr("label"));
    framework = nb::cast<std::string>(program.attr("framework"));
    input_names = nb::cast<onnx::Names>(program.attr("input_names"));
    output_names = nb::cast<onnx::Names>(program.attr("output_names"));
    for (const nb::handle list : program.attr("inputs")) inputs.push_back(copied_tensors(list));
    for (const nb::handle list : program.attr("outputs")) outputs.push_back(copied_tensors(list));
  }

  std::variant<onnx::Model, size_t> export_for(size_t sample) const override {
    return with_gil([&]() -> std::variant<onnx::Model, size_t> {
      const nb::object exported = program_.attr("export")(sample);
      if (nb::isinstance<nb::int_>(exported)) return nb::cast<size_t>(exported);
      return nb::cast<onnx::Model>(exported);
    });
  }

  std::optional<onnx::Model> optimised_export() const override {
    return with_gil(
        [&] { return nb::cast<std::optional<onnx::Model>>(program_.attr("optimised_export")()); });
  }

  onnx::Names notes(bool of_export) const override {
    return with_gil([&] { return nb::cast<onnx::Names>(program_.attr("notes")(of_export)); });
  }

  Tensors wide_outputs(size_t sample) const override {
    return with_gil([&] { return copied_tensors(program_.attr("wide_outputs")(sample)); });
  }

  std::map<std::string, Tensor> node_values(size_t exported_for, size_t sample) const override {
    return with_gil([&] {
      return nb::cast<std::map<std::string, Tensor>>(
          program_.attr("node_values")(exported_for, sample));
    });
  }

  std::vector<HostRead> reads(size_t sample) const override {
    return with_gil([&] {
      std::vector<HostRead> all;
      for (const nb::handle read : program_.attr("reads")(sample)) {
        const auto field = [&](int index) { return nb::cast<std::string>(read[index]); };
        all.push_back({field(0), nb::cast<HostRead::Kind>(read[1]), field(2), field(3), field(4)});
      }
      return all;
    });
  }

  Tensors replay(size_t sample, const onnx::Names& places,
                 std::optional<size_t> donor) const override {
    return with_gil([&] { return copied_tensors(program_.attr("replay")(sample, places, donor)); });
  }

 private:
  // What Python raises ends the run as a signal's exception does.
  template <class Call>
  static std::invoke_result_t<Call> with_gil(const Call& call) {
    std::optional<std::invoke_result_t<Call>> result;
    std::exception_ptr failure;
    call_back([&] {
      try {
        result = call();
      } catch (const nb::python_error&) {
        throw;
      } catch (...) {
        failure = std::current_exception();
      }
    });
    if (failure) std::rethrow_exception(failure);
    if (!result) throw conformance::Interrupted();
    return std::move(*result);
  }

  nb::handle program_;
};

// A graph as a model whose nodes are Samewise's own ops, for what ONNX cannot express.
class OwnOpsWriter {
 public:
  explicit OwnOpsWriter(const Graph& graph) {
    const sw_graph_info& info = graph.info();
    onnx::Names inputs;
    for (uint64_t i = 0; i < info.input_count; ++i) {
      const sw_value& input = *info.inputs[i];
      inputs.emplace_back(info.input_names[i]);
      model_.inputs.push_back(onnx::Port::fixed(inputs.back(), input.dtype, shape_of(input)));
    }
    const onnx::Names results = write(info, inputs);
    for (uint64_t i = 0; i < info.output_count; ++i) {
      const sw_value& output = *info.outputs[i];
      const std::string name = info.output_names[i];
      model_.nodes.push_back({"Identity", {results[i]}, {name}});
      model_.outputs.push_back(onnx::Port::fixed(name, output.dtype, shape_of(output)));
    }
  }

  const onnx::Definition& model() const { return model_; }

 private:
  static Shape shape_of(const sw_value& value) { return {value.shape, value.shape + value.rank}; }

  // Those that an output depends on, in their order.
  static std::vector<const sw_node*> live_nodes(const sw_graph_info& graph) {
    std::vector<bool> is_read(graph.value_count);
    for (uint64_t i = 0; i < graph.output_count; ++i) is_read[graph.outputs[i]->id] = true;
    std::vector<const sw_node*> nodes;
    for (uint64_t n = graph.node_count; n-- > 0;) {
      const sw_node* node = graph.nodes[n];
      if (std::none_of(node->outputs, node->outputs + node->output_count,
                       [&](const sw_value* value) { return is_read[value->id]; })) {
        continue;
      }
      for (uint64_t i = 0; i < node->input_count; ++i) is_read[node->inputs[i]->id] = true;
      nodes.push_back(node);
    }
    return {nodes.rbegin(), nodes.rend()};
  }

  // Gives the names of the graph's outputs.
  onnx::Names write(const sw_graph_info& graph, const onnx::Names& inputs) {
    onnx::Names names(graph.value_count);
    for (uint64_t i = 0; i < graph.input_count; ++i) names[graph.inputs[i]->id] = inputs[i];
    const auto names_of = [&](const sw_value* const* values, uint64_t count) {
      onnx::Names found;
      for (const sw_value* value : std::span(values, count)) {
        std::string& name = names[value->id];
        if (name.empty()) name = "%" + std::to_string(value_count_++);
        if (value->constant != nullptr && name.starts_with('%')) {
          model_.weights[name] = {value->dtype, shape_of(*value), Constant(*value)};
        }
        found.push_back(name);
      }
      return found;
    };
    for (const sw_node* node : live_nodes(graph)) {
      const onnx::Names operands = names_of(node->inputs, node->input_count);
      if (node->op != SW_OP_CUSTOM) {
        write(*node, operands, names_of(node->outputs, node->output_count));
        continue;
      }
      sw_graph* pieces = nullptr;
      check(sw_node_decompose(node, &pieces));
      const std::shared_ptr<sw_graph> owner(pieces, sw_graph_release);
      const onnx::Names results = write(*sw_graph_describe(pieces), operands);
      for (uint64_t i = 0; i < node->output_count; ++i) names[node->outputs[i]->id] = results[i];
    }
    return names_of(graph.outputs, graph.output_count);
  }

  void write(const sw_node& node, const onnx::Names& operands, const onnx::Names& results) {
    if ((sw_op_by_id(node.op)->traits & SW_TRAIT_CONTROL) != 0) {
      throw Error(SW_DECLINED, std::string(node.op_name) + ": a model cannot hold its body");
    }
    onnx::Node written{node.op_name, operands, results, {}, node.name, "samewise"};
    for (const sw_attribute* attribute : std::span(node.attributes, node.attribute_count)) {
      std::visit([&](const auto& value) { written.attributes[attribute->name] = value; },
                 Attribute(*attribute).value);
    }
    model_.nodes.push_back(std::move(written));
  }

  onnx::Definition model_{.opset = 24, .domains = {{"samewise", 1}}};
  size_t value_count_ = 0;
};

void run_program_diff(conformance::Report& report, const Context& context,
                      const conformance::Request& request, nb::handle given,
                      const std::optional<onnx::Model>& converted, std::optional<double> tolerance,
                      bool include_data, const nb::bytes& fix) {
  const PythonProgram program(given);
  const conformance::DiffOptions options{tolerance, include_data, bytes_of(fix)};
  without_gil([&] { report = diff(context, request, program, converted, options); });
}

}  // namespace

void bind_programs(nb::module_& module) {
  using namespace nb::literals;
  nb::enum_<HostRead::Kind>(module, "ReadKind")
      .value("branch", HostRead::branch)
      .value("size_branch", HostRead::size_branch)
      .value("number", HostRead::value)
      .value("size", HostRead::size)
      .value("argument", HostRead::argument);
  module.def("diff_program", run_program_diff, "report"_a, "context"_a, "request"_a, "program"_a,
             "converted"_a.none(), "tolerance"_a.none(), "include_data"_a, "fix"_a);
  // No elements are given for the inputs, so the model holds for all.
  module.def("export_graph", [](const Graph& graph) {
    const std::string content = onnx::serialize(onnx::export_graph(graph));
    return nb::bytes(content.data(), content.size());
  });
  module.def("export_own_ops", [](const Graph& graph) {
    const std::string content = onnx::serialize(OwnOpsWriter(graph).model());
    return nb::bytes(content.data(), content.size());
  });
}

}  // namespace samewise::python
