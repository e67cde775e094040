#include <samewise/onnx/model.hpp>

#include "errors.hpp"
#include "import/tracer.hpp"
#include "order.hpp"

namespace samewise::onnx {
namespace {

// What cannot be imported, with where it occurs.
using Gaps = std::map<std::string, Names>;

const Schema& schema_for(const Node& node, int64_t opset) {
  static const Schema unchecked{.version = 1};
  const Schema& schema = schema_of(node, opset);
  const bool needs_none = !node.domain.empty() || find_lowering(node)->is_in_every_opset;
  return schema.version == 0 && needs_none ? unchecked : schema;
}

Gaps find_gaps(const Definition& definition) {
  Gaps gaps;
  for (size_t i = 0; i < definition.nodes.size(); ++i) {
    const Node& node = definition.nodes[i];
    const std::string op = node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
    if (find_lowering(node) == nullptr) {
      gaps["op " + op].push_back(node.name);
    } else if (const Schema& schema = schema_for(node, definition.opset);
               schema.version == 0 || schema.is_obsolete) {
      gaps["op " + op + " in opset " + std::to_string(definition.opset)].push_back(node.name);
    }
  }
  for (const Port& input : definition.inputs) {
    if (input.dtype == 0) gaps["type " + input.foreign_type].push_back(input.name);
  }
  for (const auto& [name, weight] : definition.weights) {
    if (weight.dtype == 0) gaps["type " + weight.foreign_type].push_back(name);
  }
  return gaps;
}

std::string gaps_text(const Gaps& gaps) {
  constexpr size_t most_names = 8;
  std::string text;
  for (const auto& [gap, names] : gaps) {
    text += "\n  " + gap + ", at ";
    for (size_t i = 0; i < std::min(names.size(), most_names); ++i) {
      text += (i == 0 ? "\"" : ", \"") + names[i] + '"';
    }
    if (names.size() > most_names) {
      text += " and " + std::to_string(names.size() - most_names) + " more";
    }
  }
  return text;
}

bool fits(const Port& port, const Shape& shape) {
  return !port.shape ||
         std::ranges::equal(*port.shape, shape, [](const Dimension& d, int64_t size) {
           return d.size < 0 || d.size == size;
         });
}

std::string mismatch_hint(const Port& port, const Tensor& given) {
  if (given.dtype() == SW_F64 && port.dtype == SW_F32) {
    return "; f64 is NumPy's default, so convert it with .astype(numpy.float32)";
  }
  Shape shape = given.shape();
  if (fits(port, shape)) return "";
  if (shape.size() == 4 && fits(port, {shape[0], shape[3], shape[1], shape[2]})) {
    return "; its channels come last, and the model wants them first: .transpose(0, 3, 1, 2)";
  }
  if (shape.size() == 4 && fits(port, {shape[0], shape[2], shape[3], shape[1]})) {
    return "; its channels come first, and the model wants them last: .transpose(0, 2, 3, 1)";
  }
  shape.insert(shape.begin(), 1);
  return fits(port, shape) ? "; it lacks the batch axis" : "";
}

void check_named_sizes(const std::vector<Port>& ports, const Tensors& inputs) {
  std::map<std::string, std::pair<int64_t, const Port*>> first_seen;
  for (size_t i = 0; i < ports.size(); ++i) {
    for (size_t axis = 0; ports[i].shape && axis < ports[i].shape->size(); ++axis) {
      const std::string& name = (*ports[i].shape)[axis].name;
      if (name.empty()) continue;
      const int64_t size = inputs[i].view().shape[axis];
      const auto [earlier, port] = first_seen.try_emplace(name, size, &ports[i]).first->second;
      if (size != earlier) {
        invalid("the dimension \"{}\" is {} in the input \"{}\", but {} in \"{}\"", name, earlier,
                port->name, size, ports[i].name);
      }
    }
  }
}

}  // namespace

struct Model::State {
  std::string label;
  Definition parsed;
  std::vector<bool> structural_inputs;
  std::string gaps;
  Calculator calculator;

  State(std::string name, Definition read) : label(std::move(name)), parsed(std::move(read)) {
    if (parsed.outputs.empty()) invalid("the model has no outputs");
    name_uniquely(parsed.nodes);
    sort_nodes(parsed);
    const auto structural = find_structural(parsed.nodes);
    for (const Port& input : parsed.inputs) {
      structural_inputs.push_back(structural.contains(input.name));
    }
    gaps = gaps_text(find_gaps(parsed));
  }
};

Model Model::load(const std::string& path) {
  return Model(within(path, [&] { return std::make_shared<State>(path, load_model_proto(path)); }));
}

Model Model::parse(std::string_view bytes, const std::string& label) {
  return Model(
      within(label, [&] { return std::make_shared<State>(label, parse_model_proto(bytes)); }));
}

const std::string& Model::label() const { return state_->label; }
const Definition& Model::definition() const { return state_->parsed; }
bool Model::decides_shapes(size_t input) const { return state_->structural_inputs.at(input); }

void Model::require_supported() const {
  if (!state_->gaps.empty()) unsupported("{}: these are not supported:{}", label(), state_->gaps);
}

void Model::check_inputs(const Tensors& given) const {
  within(label(), [&] {
    if (given.size() != inputs().size()) {
      invalid("the model has {} inputs, but got {}", inputs().size(), given.size());
    }
    for (size_t i = 0; i < given.size(); ++i) {
      const Port& port = inputs()[i];
      if (!given[i]) invalid("the input \"{}\" ({}) is missing", port.name, port.type_text());
      if (given[i].dtype() != port.dtype || !fits(port, given[i].shape())) {
        invalid("the input \"{}\" must be {}, but is {} {}{}", port.name, port.type_text(),
                dtype_name(given[i].dtype()), list_text(given[i].shape()),
                mismatch_hint(port, given[i]));
      }
    }
    check_named_sizes(inputs(), given);
  });
}

Trace Model::trace(const Tensors& given, const TraceOptions& options) const {
  require_supported();
  check_inputs(given);
  return within(label(), [&] {
    Tracer tracer(definition(), state_->calculator, options);
    for (size_t i = 0; i < given.size(); ++i) {
      tracer.add_input(inputs()[i].name, given[i], decides_shapes(i));
    }
    for (size_t i = 0; i < nodes().size(); ++i) {
      tracer.add_node(nodes()[i], schema_for(nodes()[i], definition().opset));
    }
    return tracer.finish();
  });
}

size_t Trace::origin_of(size_t graph_node) const {
  return std::ranges::upper_bound(first_nodes, graph_node) - first_nodes.begin() - 1;
}

std::string describe(const Node& node) {
  return "node \"" + node.name + "\" (" + node.op_type + ")";
}

}  // namespace samewise::onnx
