// The gradient of a cond is a cond, and that of a scan is a scan in the other direction.
#include <algorithm>

#include "gradients/backward.hpp"
#include "graph/tracing.hpp"

namespace samewise::core {
namespace {

using Marks = std::vector<bool>;

// Passes marks along the floats of a scan's body, from operands to results or back, and from one
// trip to the next, up to a fixed point. `marks` is indexed by value id.
void spread_marks(const Graph& body, size_t carried, bool is_forward, Marks& marks) {
  const auto pass = [&](const Values& from, const Values& to) {
    if (std::ranges::none_of(from, [&](const Value* value) { return marks[value->id]; })) return;
    for (const Value* value : to) marks[value->id] = marks[value->id] || is_float(value->dtype);
  };
  const size_t count = body.nodes().size();
  for (Marks before; before != marks;) {
    before = marks;
    for (size_t i = 0; i < count; ++i) {
      const Node& node = body.nodes()[is_forward ? i : count - 1 - i];
      if (node.blocks_gradients()) continue;
      is_forward ? pass(node.operands, node.results) : pass(node.results, node.operands);
    }
    for (size_t i = 0; i < carried; ++i) {
      const Values in = {&body.inputs()[i]};
      const Values out = {&body.outputs()[i]};
      is_forward ? pass(out, in) : pass(in, out);
    }
  }
}

// The forward scan keeps, for each trip, the carried values and the products that the backward one
// reads. That computes the rest again, which costs little time and saves most of the memory.
class ScanGradient {
 public:
  explicit ScanGradient(Backward& b)
      : b_(b),
        body_(*b.node().inner->bodies[0]),
        carried_(b.integer("carried")),
        first_invariant_(carried_ + b.integer("sequences")) {}

  void apply() {
    if (b_.integer("length") == 0) return pass_on_carried();
    const std::vector<size_t> active = active_inputs();
    if (active.empty()) return;
    outputs_ = scratch_.add_copy_of(body_);
    inputs_ = scratch_.inputs().list();
    forward_nodes_ = scratch_.nodes().size();
    differentiate(active);
    add_forward_values();

    Values parameters;
    Values operands;
    for (const std::vector<Port>* ports : {&back_carried_, &back_sequences_, &back_invariants_}) {
      for (const auto& [inside, outside] : *ports) {
        parameters.push_back(inside);
        operands.push_back(outside);
      }
    }
    const Node& back = b_.graph().add_control(SW_OP_SCAN, b_.name(), operands,
                                              {{{"carried", std::ssize(back_carried_)},
                                                {"sequences", std::ssize(back_sequences_)},
                                                {"length", b_.integer("length")},
                                                {"reverse", 1 - b_.integer("reverse")}}},
                                              {cut_body(parameters, back_outputs_)});
    for (size_t i = 0; i < active.size(); ++i) b_.give(active[i], {b_, *back.results[i]});
  }

 private:
  // An input of the backward body, and the operand that feeds it.
  struct Port {
    const Value* inside;
    const Value* outside;
  };

  bool is_sequence(size_t input) const { return input >= carried_ && input < first_invariant_; }

  // With no trip, the other operands get no gradient, rather than zeros: work that was moved out
  // of the body would multiply those by slopes that may be infinite.
  void pass_on_carried() {
    for (size_t i = 0; i < carried_; ++i) {
      if (b_.has_seed(i)) b_.give(i, b_.seed(i));
    }
  }

  // The active values: they depend on a differentiated input, and reach a result with a seed.
  std::vector<size_t> active_inputs() const {
    Marks varies(body_.values().size());
    Marks matters(body_.values().size());
    for (size_t i = 0; i < body_.inputs().size(); ++i) varies[body_.inputs()[i].id] = b_.wants(i);
    for (size_t i = 0; i < body_.outputs().size(); ++i) {
      if (!b_.has_seed(i)) continue;
      matters[body_.outputs()[i].id] = true;
      if (i < carried_) matters[body_.inputs()[i].id] = true;  // Its seed has to be carried.
    }
    spread_marks(body_, carried_, true, varies);
    spread_marks(body_, carried_, false, matters);
    std::vector<size_t> active;
    for (size_t i = 0; i < body_.inputs().size(); ++i) {
      if (varies[body_.inputs()[i].id] && matters[body_.inputs()[i].id]) active.push_back(i);
    }
    // The backward scan's stacks come last.
    std::ranges::stable_partition(active, [&](size_t i) { return !is_sequence(i); });
    return active;
  }

  // Adds one backward trip to the scratch graph. An invariant's gradient is a sum that is carried.
  void differentiate(const std::vector<size_t>& active) {
    Values seeded;
    Values seeds;
    const auto add_seed = [&](size_t output, std::vector<Port>& ports) {
      seeded.push_back(outputs_[output]);
      seeds.push_back(&scratch_.add_input("", outputs_[output]->type));
      ports.push_back({seeds.back(), &b_.seed(output).value()});
    };
    Values by;
    for (const size_t i : active) {
      by.push_back(inputs_[i]);
      if (i < carried_) add_seed(i, back_carried_);
    }
    for (size_t i = carried_; i < outputs_.size(); ++i) {
      if (b_.has_seed(i)) add_seed(i, back_sequences_);
    }
    back_outputs_ = add_gradients(scratch_, seeded, seeds, by);
    for (size_t k = 0; k < active.size(); ++k) {
      if (active[k] < first_invariant_) continue;
      const Term share = Term(e_, *back_outputs_[k]).widened();
      const Term sum(e_, scratch_.add_input("", share.type()));
      back_carried_.push_back({&sum.value(), &b_.filled(share.type(), 0).value()});
      back_outputs_[k] = &(sum + share).value();
    }
  }

  bool is_worth_keeping(const Node& node) const {
    return node.index < forward_nodes_ && !node.is_composite() &&
           node.def->cost.multiply_adds != nullptr;
  }

  // Gives the backward scan what it reads of the forward one.
  void add_forward_values() {
    Marks is_read(scratch_.values().size());
    for (const Value* output : back_outputs_) is_read[output->id] = true;
    Values kept;
    for (auto node = scratch_.nodes().rbegin(); node != scratch_.nodes().rend(); ++node) {
      const auto is_needed = [&](const Value* result) { return is_read[result->id]; };
      if (std::ranges::none_of(node->results, is_needed)) continue;
      if (is_worth_keeping(*node)) {
        kept.push_back(node->results[0]);
      } else {
        for (const Value* operand : node->operands) is_read[operand->id] = true;
      }
    }
    const Node& node = b_.node();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if (!is_read[inputs_[i]->id]) continue;
      if (i < carried_) {
        kept.push_back(inputs_[i]);
      } else {
        (is_sequence(i) ? back_sequences_ : back_invariants_)
            .push_back({inputs_[i], node.operands[i]});
      }
    }
    if (kept.empty()) return;
    Values outputs = outputs_;
    outputs.insert(outputs.end(), kept.begin(), kept.end());
    const Node& forward = b_.graph().add_control(SW_OP_SCAN, node.name, node.operands, node.attrs,
                                                 {cut_body(inputs_, outputs)}, node.inner);
    for (size_t i = 0; i < kept.size(); ++i) {
      back_sequences_.push_back({kept[i], forward.results[outputs_.size() + i]});
    }
  }

  Backward& b_;
  const Graph& body_;
  size_t carried_;
  size_t first_invariant_;

  // One trip forward and back. Both bodies are copied out of it.
  Graph scratch_;
  Expansion e_{scratch_, ""};
  size_t forward_nodes_ = 0;
  Values inputs_;
  Values outputs_;

  std::vector<Port> back_carried_, back_sequences_, back_invariants_;
  Values back_outputs_;  // The gradients of the active inputs.
};

// It takes the inputs of a cond's branch, and then the seeds. It computes again what it needs of
// the branch, and gives the gradients that are wanted.
std::shared_ptr<const Graph> backward_branch(const Backward& b, const Graph& forward) {
  auto graph = std::make_shared<Graph>();
  const Values results = graph->add_copy_of(forward);
  Values inputs;
  for (size_t i = 0; i < forward.inputs().size(); ++i) {
    if (b.wants(i + 1)) inputs.push_back(&graph->inputs()[i]);
  }
  Values outputs;
  Values seeds;
  for (size_t i = 0; i < results.size(); ++i) {
    if (!b.has_seed(i)) continue;
    outputs.push_back(results[i]);
    seeds.push_back(&graph->add_input("", results[i]->type));
  }
  for (const Value* gradient : add_gradients(*graph, outputs, seeds, inputs)) {
    graph->add_output("", *gradient);
  }
  return graph;
}

}  // namespace

void cond_gradient(Backward& b) {
  Values operands = b.node().operands;
  for (size_t i = 0; i < b.node().results.size(); ++i) {
    if (b.has_seed(i)) operands.push_back(&b.seed(i).value());
  }
  Bodies branches;
  for (const auto& forward : b.node().inner->bodies)
    branches.push_back(backward_branch(b, *forward));
  const Node& back = b.graph().add_control(SW_OP_COND, b.name(), operands, {}, std::move(branches));
  for (size_t i = 1, next = 0; i < b.operand_count(); ++i) {
    if (b.wants(i)) b.give(i, {b, *back.results[next++]});
  }
}

void scan_gradient(Backward& b) { ScanGradient(b).apply(); }

}  // namespace samewise::core
