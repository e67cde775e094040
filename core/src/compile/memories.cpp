// In whose memory a control node keeps each operand and result, so that a trip copies none of
// them between memories unless its bodies span several.
#include <algorithm>
#include <numeric>

#include "compile/placer.hpp"

namespace samewise::core {
namespace {

// Nothing for a value that no backend touches.
using Preference = std::optional<Device*>;
using Preferences = std::vector<Preference>;

// For each input, the memory of the first node that reads it, through any views.
Preferences input_preferences(const PlacedGraph& placed) {
  const Graph& graph = placed.graph;
  Preferences wanted(graph.values().size());
  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    const Assignment& assignment = placed.assignments[node->index];
    for (size_t i = 0; i < node->operands.size(); ++i) {
      const Preference here = assignment.control ? assignment.control->operand_memories[i]
                              : assignment.device != nullptr ? memory_of(assignment.device)
                                                             : wanted[node->results[0]->id];
      if (here) wanted[node->operands[i]->id] = here;
    }
  }
  wanted.resize(graph.inputs().size());  // The inputs are the graph's first values.
  return wanted;
}

// For each output, the memory of the node that makes it, through any views.
Preferences output_preferences(const PlacedGraph& placed) {
  const Graph& graph = placed.graph;
  Preferences made(graph.values().size());
  for (const Node& node : graph.nodes()) {
    const Assignment& assignment = placed.assignments[node.index];
    for (size_t i = 0; i < node.results.size(); ++i) {
      made[node.results[i]->id] = assignment.control ? assignment.control->result_memories[i]
                                  : assignment.device != nullptr ? memory_of(assignment.device)
                                  : node.is_view()               ? made[node.operands[0]->id]
                                                                 : std::nullopt;
    }
  }
  Preferences outputs;
  for (const Value* output : graph.outputs().list()) outputs.push_back(made[output->id]);
  return outputs;
}

void fill_gaps(std::span<Preference> preferences, std::span<const Preference> others) {
  for (size_t i = 0; i < preferences.size(); ++i) {
    if (!preferences[i]) preferences[i] = others[i];
  }
}

}  // namespace

void choose_memories(PlacedControl& control) {
  const ControlSignature& signature = control.signature;
  const PlacedGraph& last = control.bodies.back().placed;
  Preferences inputs = input_preferences(last);
  Preferences results = output_preferences(last);
  if (control.bodies.size() > 1) fill_gaps(inputs, input_preferences(control.bodies[0].placed));
  if (signature.op == SW_OP_COND) fill_gaps(results, output_preferences(control.bodies[0].placed));
  fill_gaps(std::span(results).first(signature.carried), inputs);
  std::copy_n(results.begin(), signature.carried, inputs.begin());

  // A value that no node touches goes into the first device memory that the others use.
  Device* home = nullptr;
  for (const Preferences* list : {&results, &inputs}) {
    for (const Preference& memory : *list) home = home != nullptr ? home : memory.value_or(nullptr);
  }
  std::vector<Device*> input_memories;
  for (const Preference& memory : inputs) input_memories.push_back(memory.value_or(home));
  for (const Preference& memory : results) control.result_memories.push_back(memory.value_or(home));
  control.operand_memories = input_memories;
  control.operand_memories.insert(control.operand_memories.begin(), signature.first_input(),
                                  nullptr);

  for (PlacedBody& body : control.bodies) {
    const bool is_condition = signature.op == SW_OP_WHILE && &body == &control.bodies.front();
    CompileOptions& options = body.options;
    options.input_memories = input_memories;
    options.output_memories = is_condition ? std::vector<Device*>(1) : control.result_memories;
    options.donations.assign(options.output_memories.size(), -1);
    if (!is_condition)
      std::iota(options.donations.begin(), options.donations.begin() + signature.carried, 0);
  }
}

}  // namespace samewise::core
