#include "conformance/causes/nearby/program.hpp"

#include <set>

#include "conformance/cases/onnx_case.hpp"

namespace samewise::conformance::nearby {
namespace {

// What tracing and compiling a node cost, in elements.
constexpr double node_overhead = 1000;

double elements_of(const sw_value& value) {
  double count = 1;
  for (uint32_t axis = 0; axis < value.rank; ++axis)
    count *= static_cast<double>(value.shape[axis]);
  return count;
}

double cost_of(const Graph& graph) {
  double cost = node_overhead;
  for (const sw_node* node : graph.nodes()) {
    const double results = elements_of(*node->outputs[0]);
    cost += node_overhead + results;
    if (sw_node_accuracy(node) != SW_ACCURACY_SUM || node->input_count == 0) continue;
    const double first = elements_of(*node->inputs[0]);
    // The root is the count of a matrix product's terms.
    cost +=
        node->input_count > 1 ? std::sqrt(first * elements_of(*node->inputs[1]) * results) : first;
  }
  return cost;
}

// An edit may leave nodes behind that nothing reads, and that are invalid.
std::vector<onnx::Node> needed_nodes(const std::vector<onnx::Node>& nodes,
                                     const onnx::Names& outputs) {
  std::set<std::string> names(outputs.begin(), outputs.end());
  std::vector<bool> is_needed(nodes.size());
  for (bool has_grown = true; std::exchange(has_grown, false);) {
    for (size_t i = nodes.size(); i-- > 0;) {
      const auto is_read = [&](const std::string& name) { return names.contains(name); };
      if (is_needed[i] || std::ranges::none_of(nodes[i].outputs, is_read)) continue;
      is_needed[i] = has_grown = true;
      for (const std::string& name : onnx::tensors_read_by(nodes[i])) names.insert(name);
    }
  }
  std::vector<onnx::Node> needed;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (is_needed[i]) needed.push_back(nodes[i]);
  }
  return needed;
}

Tensor unpacked(const onnx::Weight& weight, int64_t bits) {
  const Ints bytes = words_of(weight.constant.read());
  const bool has_sign = !weight.foreign_type.starts_with('U');
  const int64_t sign = has_sign ? int64_t{1} << (bits - 1) : 0;
  Ints words(element_count(weight.shape));
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    const int64_t code = (bytes[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
    words[i] = (code ^ sign) - sign;
  }
  return tensor_of_words(has_sign ? SW_I8 : SW_U8, weight.shape, words);
}

onnx::Weight repacked(onnx::Weight like, const Tensor& codes, int64_t bits) {
  const Ints words = words_of(codes);
  Ints bytes((std::ssize(words) * bits + 7) / 8);
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    bytes[i * bits / 8] |= (words[i] & ((1 << bits) - 1)) << (i * bits % 8);
  }
  like.shape = codes.shape();
  like.constant = Constant(tensor_of_words(SW_U8, {std::ssize(bytes)}, bytes));
  // The same bits with another sign are another type.
  like.foreign_type = (is_signed(codes.dtype()) ? "INT" : "UINT") + std::to_string(bits);
  return like;
}

}  // namespace

void does_not_apply() { throw Error(SW_INVALID_ARGUMENT, "the edit does not apply"); }

Program::Program(const Judge& judge, const onnx::Model& model, Tensors inputs)
    : judge_(&judge), model_(model), definition_(model.definition()), inputs_(std::move(inputs)) {
  definition_.replaceable.clear();
  onnx::Names names = list_of(definition_.outputs, &onnx::Port::name);
  onnx::Trace whole = trace(names, true);
  cost_ = cost_of(whole.graph);
  for (const onnx::Node& node : definition_.nodes) {
    for (const std::string& name : node.outputs) {
      if (!whole.values.contains(name) || std::ranges::count(names, name) != 0) continue;
      whole.graph.output(name, whole.values.at(name));
      names.push_back(name);
    }
  }
  const Tensors values = judge.compute(traced_case(whole, inputs_));
  std::map<std::string, Tensor> results;
  for (size_t i = 0; i < names.size(); ++i) results[names[i]] = values.at(i);
  results_ = std::make_shared<const std::map<std::string, Tensor>>(std::move(results));
}

onnx::Trace Program::trace(const onnx::Names& outputs, bool checks_indices) const {
  onnx::Definition open{.opset = definition_.opset,
                        .weights = definition_.weights,
                        .nodes = needed_nodes(definition_.nodes, outputs),
                        .domains = definition_.domains};
  for (size_t i = 0; i < inputs_.size(); ++i) {
    open.inputs.push_back({definition_.inputs.at(i).name, inputs_[i].dtype()});
  }
  for (const std::string& name : outputs) open.outputs.push_back({name});
  return model_.with_definition(std::move(open))
      .trace(inputs_, as_one_case({.check_indices_now = checks_indices}));
}

std::optional<Tensors> Program::run(const ShapeTest& is_wanted) const {
  const onnx::Names names = list_of(definition_.outputs, &onnx::Port::name);
  const onnx::Trace traced = trace(names);
  const auto shape_of = [&](const std::string& name) { return traced.values.at(name).shape(); };
  if (is_wanted && !is_wanted(list_of(names, shape_of))) return std::nullopt;
  if (cost_of(traced.graph) > 8 * cost_ + 200 * node_overhead) return std::nullopt;
  const Case lowered = traced_case(traced, inputs_);
  return step_change_ ? run_steps(lowered, step_change_) : judge_->compute(lowered);
}

Case Program::steps() const {
  return traced_case(trace(list_of(definition_.outputs, &onnx::Port::name)), inputs_);
}

Tensors Program::run_steps(const Case& steps, const StepChange& change) const {
  std::vector<Tensors> results;
  const auto value_of = [&](Ref ref) {
    return ref.is_source() ? steps.sources.at(ref.index).tensor
                           : results.at(ref.node).at(ref.index);
  };
  for (const Node& step : steps.nodes) {
    Tensors own = judge_->compute(step, list_of(step.inputs, value_of));
    own.at(0) = change(results.size(), own[0]);
    results.push_back(std::move(own));
  }
  return list_of(steps.outputs, value_of);
}

Program Program::on(Tensors inputs) const {
  onnx::Definition definition = definition_;
  for (size_t i = 0; i < inputs.size(); ++i) {
    onnx::Port& port = definition.inputs.at(i);
    port = onnx::Port::fixed(port.name, inputs[i].dtype(), inputs[i].shape());
  }
  Program other(*judge_, model_.with_definition(std::move(definition)), std::move(inputs));
  other.names_made_ = names_made_;
  return other;
}

int64_t Program::packed_bits(const std::string& name) const {
  const auto found = definition_.weights.find(name);
  if (found == definition_.weights.end() || !found->second.constant) return 0;
  const std::string& type = found->second.foreign_type;
  return type.ends_with("INT4") ? 4 : type.ends_with("INT2") ? 2 : 0;
}

Tensor Program::value(const std::string& name) const {
  if (name.empty()) return {};
  if (const auto found = definition_.weights.find(name); found != definition_.weights.end()) {
    if (const int64_t bits = packed_bits(name)) return unpacked(found->second, bits);
    return found->second.dtype != 0 ? found->second.constant.read() : Tensor();
  }
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (definition_.inputs[i].name == name) return inputs_[i].plain();
  }
  if (results_) return results_->contains(name) ? results_->at(name) : Tensor();
  const onnx::Trace traced = trace({name});
  if (cost_of(traced.graph) > 8 * cost_ + 200 * node_overhead) does_not_apply();
  return judge_->compute(traced_case(traced, inputs_))[0];
}

Tensor Program::operand(size_t node, size_t index) const {
  const onnx::Names& names = definition_.nodes.at(node).inputs;
  return index < names.size() ? value(names[index]) : Tensor();
}

onnx::Definition& Program::edit() {
  results_.reset();
  return definition_;
}

std::string Program::fresh_name() { return "edited " + std::to_string(++names_made_); }

std::string Program::add(onnx::Weight weight) {
  std::string name = fresh_name();
  definition_.weights[name] = std::move(weight);
  return name;
}

std::string Program::add(onnx::Node node) {
  if (node.outputs.empty()) node.outputs = {fresh_name()};
  return edit().nodes.emplace_back(std::move(node)).outputs[0];
}

void Program::change_operand(size_t node, size_t index, const Change& change) {
  const Tensor old = operand(node, index);
  if (!old) does_not_apply();
  const std::string name = definition_.nodes[node].inputs[index];
  const int64_t bits = packed_bits(name);
  const Tensor changed = change(old);
  edit(node).inputs[index] =
      bits != 0 ? add(repacked(definition_.weights.at(name), changed, bits)) : add(changed);
}

std::string Program::detach_result(size_t node, size_t index) {
  if (index >= definition_.nodes.at(node).outputs.size()) does_not_apply();
  return edit(node).outputs[index] = fresh_name();
}

void Program::change_result(size_t node, size_t index, const Change& change) {
  const onnx::Names names = definition_.nodes.at(node).outputs;
  const Tensor old = index < names.size() ? value(names[index]) : Tensor();
  if (!old) does_not_apply();
  const std::string changed = add(change(old));
  detach_result(node, index);
  add(onnx::Node{"Identity", {changed}, {names[index]}});
}

void Program::replace_output(size_t index, const Tensor& tensor) {
  const std::string name = add(onnx::Node{"Identity", {add(tensor)}});
  edit().outputs.at(index) = {name};
}

void Program::bypass(size_t node, std::string tensor) {
  onnx::Node& skipped = edit(node);
  skipped = {"Identity", {std::move(tensor)}, {skipped.outputs.at(0)}};
}

}  // namespace samewise::conformance::nearby
