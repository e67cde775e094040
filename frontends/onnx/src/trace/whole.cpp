// Tracing all of a model as one graph, for one set of inputs.
#include <samewise/onnx/cut.hpp>

#include "trace/tracer.hpp"

namespace samewise::onnx {
namespace {

// Each try takes along the nodes that failed before it.
constexpr size_t most_nodes_for_stand_in = 32;

class WholeTracer {
 public:
  WholeTracer(const Model& model, const Tensors& inputs, const TraceOptions& options)
      : model_(model),
        options_(options),
        calculator_(options.threads),
        tracer_(calculator_, &options),
        trace_{tracer_.graph()},
        frame_(model.plan(), arguments(inputs), nullptr) {}

  Trace finish() {
    const Plan& plan = model_.plan();
    for (size_t index = 0; index < plan.steps.size(); ++index) add_step(index);
    trace_.first_nodes.push_back(trace_.graph.nodes().size());
    for (size_t i = 0; i < plan.outputs.size(); ++i) {
      const Port& port = model_.outputs()[i];
      Item& item = frame_[plan.outputs[i]];
      if (item.kind == Item::Kind::foreign && !failure_.empty()) unsupported("{}", failure_);
      within("the output \"" + port.name + "\"", [&] { item.require_tensor(); });
      check_output(port, item.dtype());
      trace_.graph.output(port.name, trace_.values[port.name] = tracer_.value_of(item));
    }
    trace_.guards = tracer_.finish_guards();
    for (const size_t source : std::span(tracer_.fed_sources()).subspan(model_.inputs().size())) {
      trace_.measured.push_back(tracer_.sources()[source].item.data);
    }
    return std::move(trace_);
  }

 private:
  Items arguments(const Tensors& inputs) {
    Items items;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = model_.inputs()[i].name;
      items.push_back(tracer_.take(Item::of(inputs[i])));
      trace_.values[name] = tracer_.input_for(items.back(), name);
    }
    return items;
  }

  void note_values(const Names& names, const std::vector<size_t>& slots) {
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i] == no_index || frame_[slots[i]].kind != Item::Kind::tensor) continue;
      trace_.values.emplace(names[i], tracer_.value_of(frame_[slots[i]]));
    }
  }

  void add_step(size_t index) {
    const Step& step = model_.plan().steps[index];
    trace_.first_nodes.push_back(trace_.graph.nodes().size());
    const size_t measurements = tracer_.measurements();
    try {
      tracer_.trace(step, frame_);
    } catch (const Error& error) {
      if (error.status() != SW_DECLINED || !options_.stand_in) throw;
      trace_.unimported[index] = error.message().substr(describe(*step.node).size() + 2);
      frame_.store(step, stood_in(index));
    }
    if (tracer_.measurements() != measurements) trace_.cuts.push_back(index);
    if (const auto taken = tracer_.branch_taken()) trace_.branches[index] = *taken;
    note_values(step.node->inputs, step.operands);
    note_values(step.node->outputs, step.results);
  }

  // A result that cannot be had may be of a type that we lack. Whatever reads it is then asked for
  // together with this node.
  Items stood_in(size_t index) {
    const Node& node = model_.nodes()[index];
    Names wanted = node.outputs;
    std::erase(wanted, "");
    if (!cutter_) cutter_.emplace(model_, trace_);
    const Definition part = cutter_->cut({index}, wanted);
    if (part.nodes.size() > most_nodes_for_stand_in && !failure_.empty()) {
      unsupported("{}", failure_);
    }
    Tensors inputs;
    for (const Port& port : part.inputs) {
      inputs.push_back(tracer_.folder().evaluate(trace_.values.at(port.name)));
    }
    Items results(node.outputs.size(), {Item::Kind::foreign});
    try {
      const Tensors given = options_.stand_in(part, inputs);
      if (given.size() != wanted.size()) invalid("it gave {} results", given.size());
      for (size_t i = 0, next = 0; i < results.size(); ++i) {
        if (!node.outputs[i].empty()) results[i] = tracer_.take(Item::of(given[next++]));
      }
      failure_ = part.nodes.size() > 1 ? "" : failure_;
    } catch (const Error& error) {
      if (error.status() == SW_CANCELLED) throw;
      if (failure_.empty()) {
        failure_ = describe(node) + ": " + trace_.unimported[index] +
                   ", and its result cannot be had: " + std::string(error.message());
      }
    }
    return results;
  }

  const Model& model_;
  const TraceOptions& options_;
  Calculator calculator_;
  Tracer tracer_;
  Trace trace_;
  Frame frame_;
  std::optional<Cutter> cutter_;
  std::string failure_;
};

}  // namespace

Trace Model::trace(const Tensors& given, const TraceOptions& options) const {
  options.stand_in ? require_supported_inputs() : require_supported();
  check_inputs(given);
  return within(label(), [&] { return WholeTracer(*this, given, options).finish(); });
}

size_t Trace::origin_of(size_t graph_node) const {
  return std::ranges::upper_bound(first_nodes, graph_node) - first_nodes.begin() - 1;
}

}  // namespace samewise::onnx
