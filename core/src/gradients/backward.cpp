// One pass forward over the nodes finds the values that depend on the inputs, and one pass back
// applies the rules.
#include "gradients/backward.hpp"

#include <algorithm>

namespace samewise::core {

// The name of a custom composite that carries its own rule. docs/gradients.md has its operands.
constexpr std::string_view custom_gradient = "samewise.custom_gradient";

class BackwardPass {
 public:
  BackwardPass(Graph& graph, const Values& inputs) : graph(graph) {
    for (const Value* input : inputs) slot(*input).varies = true;
    mark_varying(0, graph.nodes().size());
  }

  bool varies(const Value& value) { return slot(value).varies; }
  bool has_gradient(const Value& value) { return slot(value).sum != nullptr; }

  // A 16-bit value's gradient is summed in f32, however often the value is used.
  void accumulate(const Value& value, const Term& gradient) {
    if (!varies(value)) return;
    const Value*& sum = slot(value).sum;
    if (sum == nullptr) {
      sum = &gradient.value();
      return;
    }
    const sw_dtype wide = is_half(value.dtype) ? sw_dtype{SW_F32} : value.dtype;
    sum = &(cast(Term(gradient.expansion(), *sum), wide) + cast(gradient, wide)).value();
  }

  // Only once all the value's readers are done.
  Term gradient(Expansion& e, const Value& value) {
    const Value*& sum = slot(value).sum;
    if (sum == nullptr) return e.filled(value.type, 0);
    sum = &cast(Term(e, *sum), value.dtype).value();
    return {e, *sum};
  }

  void run_back(size_t first, size_t end) {
    for (size_t index = end; index-- > first;) {
      const Node& node = graph.nodes()[index];
      const auto is_seeded = [&](const Value* result) { return has_gradient(*result); };
      if (!std::ranges::any_of(node.results, is_seeded) || !passes_on(node)) continue;
      const uint64_t outer = graph.prefer_device(node.preferred_device);
      pass_through(node);
      graph.prefer_device(outer);
    }
  }

  Graph& graph;

 private:
  struct Slot {
    bool varies = false;
    const Value* sum = nullptr;
  };

  Slot& slot(const Value& value) {
    if (value.id >= slots_.size()) slots_.resize(graph.values().size());
    return slots_[value.id];
  }

  bool passes_on(const Node& node) {
    return !node.blocks_gradients() &&
           std::ranges::any_of(node.operands, [&](const Value* x) { return varies(*x); });
  }

  void mark_varying(size_t first, size_t end) {
    for (size_t index = first; index < end; ++index) {
      const Node& node = graph.nodes()[index];
      if (!passes_on(node)) continue;
      for (const Value* result : node.results) slot(*result).varies |= is_float(result->dtype);
    }
  }

  void pass_through(const Node& node) {
    Backward b(*this, node);
    try {
      if (node.custom && node.op_name == custom_gradient) return pass_through_custom_gradient(b);
      if (node.custom || node.def->gradient.by_decomposition) return pass_through_definition(b);
      const Gradient& gradient = node.def->gradient;
      if (gradient.rule != nullptr) return gradient.rule(b);
      if (gradient.formula == nullptr) invalid(gradient.error);
      b.give(0, gradient.formula(b.operand(0).widened(), b.result().widened(), b.seed().widened()));
    } catch (const Error& error) {
      fail(error.status(), node.label(), ": ", error.what());
    }
  }

  // The definition is copied in, and placement drops what the gradient does not read. This
  // recurses as deep as composites nest, which is bounded.
  void pass_through_definition(Backward& b) {
    const size_t first = graph.nodes().size();
    const Terms results = b.inline_graph(*decomposition_of(b.node()), b.operands());
    const size_t end = graph.nodes().size();
    mark_varying(first, end);
    for (size_t i = 0; i < results.size(); ++i) {
      if (b.has_seed(i)) accumulate(results[i].value(), b.seed(i));
    }
    run_back(first, end);
  }

  static void pass_through_custom_gradient(Backward& b) {
    const auto count = static_cast<size_t>(b.find("results") != nullptr ? b.integer("results") : 0);
    const size_t total = b.node().results.size();
    if (count == 0 || count > total || count + total > b.operand_count()) {
      invalid("its attribute \"results\" does not fit its operands and results");
    }
    Terms operands = b.operands();
    for (size_t i = 0; i < total; ++i) {
      const Type& type = b.result(i).type();
      if (type != operands[i].type() || (i < count && type != operands[total + i].type())) {
        invalid("its result ", i, " is ", type.text(), ", unlike the operands that it stands for");
      }
      if (i < count) operands[total + i] = b.seed(i);
    }
    const Terms given = b.inline_graph(*decomposition_of(b.node()), operands);
    for (size_t i = count; i < total; ++i) b.give(i, given[i]);
  }

  std::deque<Slot> slots_;  // By value id. References stay valid as it grows.
};

// Gradients of gradients keep the name that they have, so that names do not grow.
static std::string gradient_name(std::string_view name) {
  constexpr std::string_view suffix = "/gradient";
  return name.empty() || name.ends_with(suffix) ? std::string(name) : join(name, suffix);
}

Backward::Backward(BackwardPass& pass, const Node& node)
    : Expansion(pass.graph, gradient_name(node.name)), pass_(pass), node_(node) {
  list = node.attrs.list;
  for (const Value* operand : node.operands) operands_.emplace_back(*this, *operand);
}

bool Backward::has_seed(size_t result) const { return pass_.has_gradient(*node_.results[result]); }
Term Backward::seed(size_t result) { return pass_.gradient(*this, *node_.results[result]); }
bool Backward::wants(size_t operand) const { return pass_.varies(*node_.operands[operand]); }

void Backward::give(size_t operand, const Term& gradient) {
  const Value& value = *node_.operands[operand];
  if (gradient.shape() != value.type.shape) {
    fail(SW_INTERNAL_ERROR, "the gradient of operand ", operand, " is ", gradient.type().text(),
         ", not ", value.type.text());
  }
  pass_.accumulate(value, gradient);
}

Values add_gradients(Graph& graph, const Values& outputs, const Values& seeds,
                     const Values& inputs) {
  const size_t forward_nodes = graph.nodes().size();
  return graph.all_or_nothing([&] {
    BackwardPass pass(graph, inputs);
    Expansion e(graph, "");
    for (size_t i = 0; i < outputs.size(); ++i) {
      pass.accumulate(*outputs[i],
                      seeds[i] != nullptr ? Term(e, *seeds[i]) : e.filled(outputs[i]->type, 1));
    }
    pass.run_back(0, forward_nodes);
    Values gradients;
    for (const Value* input : inputs) gradients.push_back(&pass.gradient(e, *input).value());
    return gradients;
  });
}

}  // namespace samewise::core
