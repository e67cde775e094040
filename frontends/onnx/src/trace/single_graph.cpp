// Tracing all of a model as one graph, for one set of inputs.
#include <samewise/onnx/cut.hpp>

#include "trace/tracer.hpp"

namespace samewise::onnx {
namespace {

// A stand-in also gets the earlier nodes whose results were unavailable, so its model can grow.
constexpr size_t most_nodes_for_stand_in = 32;

class SingleGraphTracer {
 public:
  SingleGraphTracer(const Model& model, const Tensors& inputs, const TraceOptions& options)
      : model_(model),
        options_(options),
        evaluator_(options.threads),
        tracer_(evaluator_, &options),
        trace_{tracer_.graph()},
        frame_(model.block(), arguments(inputs), nullptr) {}

  Trace finish() {
    const Block& block = model_.block();
    for (size_t index = 0; index < block.instructions.size(); ++index) add_instruction(index);
    trace_.first_nodes.push_back(trace_.graph.nodes().size());
    for (size_t i = 0; i < block.outputs.size(); ++i) {
      const Port& port = model_.outputs()[i];
      OnnxValue& item = frame_[block.outputs[i]];
      if (item.kind == OnnxValue::Kind::foreign && !failure_.empty()) unsupported("{}", failure_);
      check_output(port, item);
      trace_.graph.output(port.name, trace_.values[port.name] = tracer_.value_of(item));
    }
    trace_.guards = tracer_.finish_guards();
    for (const size_t source : std::span(tracer_.fed_sources()).subspan(model_.inputs().size())) {
      trace_.measured.push_back(tracer_.sources()[source].item.data);
    }
    return std::move(trace_);
  }

 private:
  OnnxValues arguments(const Tensors& inputs) {
    OnnxValues items;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::string& name = model_.inputs()[i].name;
      items.push_back(tracer_.take(OnnxValue::of(inputs[i])));
      trace_.values[name] = tracer_.input_for(items.back(), name);
    }
    return items;
  }

  void note_values(const Names& names, const std::vector<size_t>& slots) {
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i] == no_index || frame_[slots[i]].kind != OnnxValue::Kind::tensor) continue;
      trace_.values.emplace(names[i], tracer_.value_of(frame_[slots[i]]));
    }
  }

  void add_instruction(size_t index) {
    const Instruction& instruction = model_.block().instructions[index];
    trace_.first_nodes.push_back(trace_.graph.nodes().size());
    const size_t data_reads = tracer_.data_reads();
    try {
      tracer_.trace(instruction, frame_);
    } catch (const Error& error) {
      if (error.status() != SW_DECLINED || !options_.stand_in) throw;
      trace_.unimported[index] = error.message().substr(describe(*instruction.node).size() + 2);
      frame_.store(instruction, run_stand_in(index));
    }
    if (tracer_.data_reads() != data_reads) trace_.cuts.push_back(index);
    if (const auto taken = tracer_.branch_taken()) trace_.branches[index] = *taken;
    note_values(instruction.node->inputs, instruction.operands);
    note_values(instruction.node->outputs, instruction.results);
  }

  // If this fails, the results may be of a type that Samewise lacks. They are marked as foreign,
  // and a node that reads one is given to the stand-in together with this node.
  OnnxValues run_stand_in(size_t index) {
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
    OnnxValues results(node.outputs.size(), {OnnxValue::Kind::foreign});
    try {
      const Tensors given = options_.stand_in(part, inputs);
      if (given.size() != wanted.size()) invalid("it gave {} results", given.size());
      for (size_t i = 0, next = 0; i < results.size(); ++i) {
        if (!node.outputs[i].empty()) results[i] = tracer_.take(OnnxValue::of(given[next++]));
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
  ReferenceEvaluator evaluator_;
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
  return within(label(), [&] { return SingleGraphTracer(*this, given, options).finish(); });
}

size_t Trace::origin_of(size_t graph_node) const {
  return std::ranges::upper_bound(first_nodes, graph_node) - first_nodes.begin() - 1;
}

}  // namespace samewise::onnx
