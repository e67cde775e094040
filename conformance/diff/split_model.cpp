#include "conformance/diff/split_model.hpp"

#include <fmt/ranges.h>

#include <ranges>
#include <set>
#include <unordered_set>

#include "conformance/diff/node_roles.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

onnx::Names port_names(const std::vector<onnx::Port>& ports) {
  onnx::Names names;
  for (const onnx::Port& port : ports) names.push_back(port.name);
  return names;
}

// Weights that are stored in 16 bits and widened, or only picked from, round nothing in a run.
bool rounds_to_16_bits(const Graph& graph) {
  const sw_graph_info& info = graph.info();
  std::unordered_set<const sw_value*> varying(info.inputs, info.inputs + info.input_count);
  const auto varies = [&](const sw_value* value) { return varying.contains(value); };
  for (const sw_node* node : graph.nodes()) {
    if (std::none_of(node->inputs, node->inputs + node->input_count, varies)) continue;
    varying.insert(node->outputs, node->outputs + node->output_count);
    const bool computes = sw_node_accuracy(node) != SW_ACCURACY_EXACT ||
                          (sw_op_by_id(node->op)->traits & SW_TRAIT_ELEMENTWISE) != 0;
    const sw_dtype dtype = node->outputs[0]->dtype;
    if (computes && (is_half(dtype) || is_float8(dtype))) return true;
  }
  return false;
}

}  // namespace

SplitModel::SplitModel(onnx::Model model, Tensors inputs, const onnx::TraceOptions& options)
    : original_(std::move(model)),
      inputs_(std::move(inputs)),
      threads_(options.threads),
      has_runner_(options.stand_in != nullptr),
      flat_(onnx::specialise(original_, inputs_, as_one_case(options))),
      cutter_(flat_.model, flat_.trace) {
  const onnx::Trace& trace = flat_.trace;
  std::map<const sw_value*, Tensor> given;
  for (size_t i = 0; i < trace.graph.info().input_count; ++i) {
    given[trace.graph.info().inputs[i]] =
        i < inputs_.size() ? inputs_[i] : trace.measured[i - inputs_.size()];
  }
  for (const auto& [name, value] : trace.values) {
    if (given.contains(value.get())) record(name, given.at(value.get()));
  }
  find_nodes();
  for (const std::string& name : outputs()) ancestors_.push_back(ancestors_of(name));
}

bool SplitModel::is_folded(const std::string& tensor) const {
  const auto found = flat_.trace.values.find(tensor);
  return found != flat_.trace.values.end() && found->second.info().constant != nullptr;
}

std::vector<bool> SplitModel::ancestors_of(const std::string& tensor) const {
  std::vector<bool> ancestors(model().nodes().size());
  std::set<std::string> needed = {tensor};
  for (size_t index = ancestors.size(); index-- > 0;) {
    // After a cut, what is folded from a shape may still depend on data.
    const bool follows_cut = !flat_.trace.cuts.empty() && flat_.trace.cuts.front() <= index;
    const onnx::Node& node = model().nodes()[index];
    ancestors[index] = std::ranges::any_of(node.outputs, [&](const std::string& name) {
      return !name.empty() && needed.contains(name) && (follows_cut || !is_folded(name));
    });
    if (!ancestors[index]) continue;
    for (const std::string& name : onnx::tensors_read_by(node)) needed.insert(name);
  }
  return ancestors;
}

std::optional<size_t> SplitModel::first_reaching(const NodeSet& nodes, size_t output) const {
  const auto found = std::ranges::find_if(nodes, [&](size_t n) { return reaches(n, output); });
  return found != nodes.end() ? std::optional(*found) : std::nullopt;
}

std::optional<size_t> SplitModel::unimported_reaching(size_t output) const {
  const auto nodes = std::views::keys(unimported());
  return first_reaching({nodes.begin(), nodes.end()}, output);
}

bool SplitModel::holds_indices(size_t output) const {
  std::set<std::string> pending = {model().outputs()[output].name};
  const auto is_narrow = [&](const std::string& name) {
    const auto found = flat_.trace.values.find(name);
    return found == flat_.trace.values.end() || is_float(found->second.dtype()) ||
           sw_dtype_bits(found->second.dtype()) < 64;
  };
  for (size_t index = model().nodes().size(); index-- > 0;) {
    const onnx::Node& node = model().nodes()[index];
    bool is_followed = false;
    for (const std::string& name : node.outputs) {
      if (!pending.contains(name) || !is_narrow(name)) continue;
      if (!flat_.trace.values.contains(name) || is_float(flat_.trace.values.at(name).dtype())) {
        return false;
      }
      pending.erase(name);
      is_followed = true;
    }
    if (!is_followed) continue;
    for (const std::string& name : onnx::tensors_read_by(node)) {
      if (!name.empty() && !is_folded(name)) pending.insert(name);
    }
  }
  return std::ranges::none_of(pending, is_narrow);
}

bool SplitModel::holds_labels(size_t output) const {
  return !is_float(dtype_of(model().outputs()[output].name)) &&
         (!is_quantised() || holds_indices(output));
}

bool SplitModel::is_quantised() const {
  return std::ranges::any_of(model().nodes(), is_quantised_op);
}

void SplitModel::find_nodes() {
  const auto& values = flat_.trace.values;
  std::set<std::string> needed;
  for (const onnx::Port& port : model().outputs()) needed.insert(port.name);
  for (size_t index = model().nodes().size(); index-- > 0;) {
    const onnx::Node& node = model().nodes()[index];
    const auto is_computed = [&](const std::string& name) {
      return needed.contains(name) && !is_folded(name);
    };
    if (!is_cut_at(index) && std::ranges::none_of(node.outputs, is_computed)) continue;
    const auto is_needed_tensor = [&](const std::string& name) {
      return needed.contains(name) && values.contains(name);
    };
    if (unimported().contains(index)) {
      needed_unimported_ = index;
    } else if (std::ranges::any_of(node.outputs, is_needed_tensor)) {
      nodes_.push_back(index);
    }
    for (const std::string& name : onnx::tensors_read_by(node)) needed.insert(name);
  }
  std::ranges::reverse(nodes_);
}

NodeSet SplitModel::folded_nodes() const {
  NodeSet folded;
  for (size_t index = 0; index < model().nodes().size(); ++index) {
    const auto is_folded_result = [&](const std::string& name) { return is_folded(name); };
    if (std::ranges::all_of(model().nodes()[index].outputs, is_folded_result) &&
        !unimported().contains(index) && !std::ranges::binary_search(nodes_, index)) {
      folded.push_back(index);
    }
  }
  return folded;
}

onnx::Names SplitModel::outputs() const { return port_names(model().outputs()); }

onnx::Names SplitModel::names(const NodeSet& nodes) const {
  onnx::Names result;
  for (const size_t index : nodes) result.push_back(model().nodes()[index].name);
  return result;
}

NodeSet SplitModel::downstream_of(const onnx::Names& tensors) const {
  std::set<std::string> touched(tensors.begin(), tensors.end());
  const auto is_touched = [&](const std::string& name) { return touched.contains(name); };
  NodeSet result;
  for (size_t index = 0; index < model().nodes().size(); ++index) {
    const onnx::Node& node = model().nodes()[index];
    if (unimported().contains(index) ||
        std::ranges::none_of(onnx::tensors_read_by(node), is_touched)) {
      continue;
    }
    const bool is_listed = std::ranges::binary_search(nodes_, index);
    if (is_listed) result.push_back(index);
    for (const std::string& name : node.outputs) {
      if (is_listed || !flat_.trace.values.contains(name)) touched.insert(name);
    }
  }
  return result;
}

Case SplitModel::whole_case(bool is_for_runner) const {
  // A runner reads only the inputs and the file.
  Case c = is_for_runner ? Case() : traced_case(flat_.trace, inputs_);
  c.id = "model";
  c.op = 0;
  c.is_bulk = true;
  c.as_deployed = true;
  if (!is_for_runner) return c;
  for (const Tensor& input : inputs_) c.input(input);
  if (original_.is_file()) {
    c.onnx_path = original_.label();
  } else if (original_.files().size() == 1) {
    const Tensor bytes = original_.files().at("").read();
    c.onnx_model.assign(static_cast<const char*>(bytes.data()), bytes.bytes());
  } else {
    c.onnx_model = onnx::serialize(original_.definition());
  }
  return c;
}

Submodel SplitModel::submodel(const NodeSet& nodes, const TensorsByName& replaced,
                              const onnx::Names& outputs) const {
  return submodel_of(nodes, cutter_.cut(nodes, outputs), replaced);
}

Submodel SplitModel::submodel_of(const NodeSet& nodes, onnx::Definition definition,
                                 const TensorsByName& replaced) const {
  // What follows from weights alone is a weight of the cut.
  for (const auto& [name, tensor] : replaced) {
    if (definition.weights.contains(name)) definition.weights[name] = onnx::Weight::of(tensor);
  }
  const onnx::Model cut = model().with_definition(std::move(definition));
  Submodel part{{}, port_names(cut.inputs()), port_names(cut.outputs())};
  Tensors inputs;
  for (const std::string& name : part.inputs) {
    // No node is run for a tensor of which the model needs only the shape.
    const auto zeros = [&] {
      return tensor_of(dtype_of(name), shape_of(name), Numbers(element_count(shape_of(name)), 0));
    };
    inputs.push_back(replaced.contains(name) ? replaced.at(name)
                     : store_.contains(name) ? recorded(name)
                                             : zeros());
  }
  part.c = case_of(cut, inputs, {.threads = threads_});
  part.c.id = fmt::format("{}", fmt::join(names(nodes), " + "));
  // Without a runner only a repro needs the bytes, and a large set never becomes a finding.
  if (has_runner_ || nodes.size() <= most_bounded_nodes) {
    part.c.onnx_model = onnx::serialize(cut.definition());
  }
  part.c.as_deployed = nodes.size() > 1;
  return part;
}

Tensor SplitModel::recorded(const std::string& name) const {
  const Constant constant(flat_.trace.values.at(name).info());
  return constant ? constant.read() : store_.get(name);
}

Tensors SplitModel::recorded(const onnx::Names& names) const {
  Tensors tensors;
  for (const std::string& name : names) tensors.push_back(recorded(name));
  return tensors;
}

Tensors SplitModel::outputs_with(const TensorsByName& known) const {
  Tensors tensors;
  for (const std::string& name : outputs()) {
    tensors.push_back(known.contains(name) ? known.at(name) : recorded(name));
  }
  return tensors;
}

TensorsByName Submodel::named(const Tensors& results) const {
  TensorsByName by_name;
  for (size_t k = 0; k < std::min(outputs.size(), results.size()); ++k)
    by_name[outputs[k]] = results[k];
  return by_name;
}

double default_tolerance(const SplitModel& split, sw_allow allow) {
  const bool is_coarse = (allow & (SW_ALLOW_TF32 | SW_ALLOW_BF16)) != 0 || split.is_quantised() ||
                         rounds_to_16_bits(split.graph());
  return is_coarse ? 5e-2 : 1e-3;
}

Tensors source_tensors(const Case& c) {
  Tensors tensors;
  for (const Source& source : c.sources) tensors.push_back(source.tensor);
  return tensors;
}

bool has_node_with(const Case& c, Property property) {
  return std::ranges::any_of(c.nodes,
                             [&](const Node& node) { return record_of(node.op).has(property); });
}

sw_op principal_op(const Case& c) {
  const auto weight = [](const Node& node) {
    const sw_op_info& info = node.info();
    if ((info.traits & SW_TRAIT_VIEW) != 0) return 0U;
    return record_of(node.op).has(Property::only_converts) ? 1U : 1U + info.accuracy;
  };
  const auto found = std::ranges::max_element(c.nodes, {}, weight);
  return found != c.nodes.end() ? found->op : 0;
}

}  // namespace samewise::conformance
