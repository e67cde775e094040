#include "conformance/causes/isolation.hpp"

#include "conformance/causes/edits.hpp"
#include "conformance/judge/numbers.hpp"

namespace samewise::conformance {
namespace {

class Unroller {
 public:
  explicit Unroller(const Judge& judge) : judge_(judge) {}

  std::optional<Case> unroll(const Case& c) {
    Refs inputs;
    for (const Tensor& tensor : c.inputs()) inputs.push_back(flat_.input(tensor));
    try {
      flat_.outputs = write_out(c, inputs);
    } catch (const TooLarge&) {
      return std::nullopt;
    }
    flat_.outputs.insert(flat_.outputs.end(), predicates_.begin(), predicates_.end());
    flat_.id = c.id;
    flat_.dtype = c.dtype;
    return flat_.pruned();
  }

 private:
  struct TooLarge {};
  static constexpr size_t most_work = 400;

  Refs write_out(const Case& body, const Refs& inputs) {
    if (++bodies_ + flat_.nodes.size() > most_work) throw TooLarge();
    Refs sources;
    auto next = inputs.begin();
    for (const Source& source : body.sources) {
      sources.push_back(source.is_constant ? flat_.constant(source.tensor) : *next++);
    }
    std::vector<Refs> results;
    const auto translated = [&](Refs refs) {
      for (Ref& ref : refs)
        ref = ref.is_source() ? sources[ref.index] : results[ref.node][ref.index];
      return refs;
    };
    const BuiltGraph built = body.build();
    for (const Node& node : body.nodes) {
      results.push_back(write_node(node, translated(node.inputs), built.results[results.size()]));
    }
    return translated(body.outputs);
  }

  Refs write_node(const Node& node, Refs operands, const Values& types) {
    if (node.op == SW_OP_SCAN) return write_scan(node, operands, types);
    if (node.op == SW_OP_COND) {
      return write_out(*node.bodies[holds(operands[0]) ? 0 : 1],
                       {operands.begin() + 1, operands.end()});
    }
    if (node.op == SW_OP_WHILE) {
      while (holds(write_out(*node.bodies[0], operands)[0])) {
        std::ranges::copy(write_out(*node.bodies[1], operands), operands.begin());
      }
      operands.resize(types.size());
      return operands;
    }
    const int index = flat_.add(node.op, operands, node.attributes).node;
    Refs results;
    for (int i = 0; i < std::ssize(types); ++i) results.push_back({index, i});
    return results;
  }

  Refs write_scan(const Node& node, const Refs& operands, const Values& types) {
    const int64_t carried = node.integer("carried");
    const int64_t length = node.integer("length");
    const Tensors row_types = node.bodies[0]->inputs();
    Refs state = operands;
    std::vector<Refs> stacks(types.size());
    for (int64_t trip = 0; trip < length; ++trip) {
      const bool reverse = node.integer("reverse") != 0;
      for (int64_t i = carried; i < carried + node.integer("sequences"); ++i) {
        state[i] = row(operands[i], reverse ? length - 1 - trip : trip, row_types[i].shape());
      }
      const Refs results = write_out(*node.bodies[0], state);
      std::copy_n(results.begin(), carried, state.begin());
      for (size_t i = carried; i < types.size(); ++i) {
        Shape shape = types[i].shape();
        shape[0] = 1;
        stacks[i].insert(reverse ? stacks[i].begin() : stacks[i].end(),
                         flat_.add(SW_OP_RESHAPE, {results[i]}, {{"shape", shape}}));
      }
    }
    state.resize(carried);
    for (size_t i = carried; i < types.size(); ++i) {
      state.push_back(length > 0
                          ? flat_.add(SW_OP_CONCAT, stacks[i], {{"axis", 0}})
                          : flat_.constant(Tensor::empty(types[i].dtype(), types[i].shape())));
    }
    return state;
  }

  Ref row(Ref sequence, int64_t t, const Shape& shape) {
    Shape sizes = shape;
    sizes.insert(sizes.begin(), 1);
    Ints starts(sizes.size(), 0);
    starts[0] = t;
    const Ref part =
        flat_.add(SW_OP_SLICE, {sequence},
                  {{"starts", starts}, {"sizes", sizes}, {"steps", Ints(sizes.size(), 1)}});
    return flat_.add(SW_OP_RESHAPE, {part}, {{"shape", shape}});
  }

  bool holds(Ref predicate) {
    predicates_.push_back(predicate);
    flat_.outputs = {predicate};
    return numbers_of(judge_.compute(flat_)[0])[0] != 0;
  }

  const Judge& judge_;
  Case flat_;
  Refs predicates_;
  size_t bodies_ = 0;
};

// Core may order a part's outputs otherwise, and make views of them.
bool repeats(const Outcome& first, const Outcome& again) {
  if (first.status != again.status || first.cause.id() != again.cause.id()) return false;
  return std::ranges::all_of(first.outputs, [&](const Tensor& output) {
    return std::ranges::count(again.outputs, words_of(output), words_of) != 0;
  });
}

// Whether the errors in a node's results are large enough to give those in the case's outputs.
bool accounts_for(const Judge& judge, const Case& c, int node, const Tensors& results,
                  const Tensors& outputs) {
  const Tensors truth = judge.compute(c);
  const Values asked = c.build().results[node];
  const bool results_fit = std::ranges::equal(asked, results, have_same_type_and_shape);
  const bool outputs_fit = std::ranges::equal(truth, outputs, have_same_type_and_shape);
  if (!results_fit || !outputs_fit) return results_fit == outputs_fit;
  const Expectation predicted = judge.expect(c, node, [&](const Node&, const Judge::Operands&) {
    Judge::Results given;
    for (const Tensor& result : results) given.push_back({result.plain()});
    return given;
  });
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Numbers got = numbers_of(outputs[k]);
    const Numbers right = numbers_of(truth[k]);
    const Numbers moved = numbers_of(predicted.outputs[k].value);
    double reach = 0;
    for (size_t i = 0; i < got.size(); ++i) reach = std::fmax(reach, std::abs(moved[i] - right[i]));
    const std::vector<uint8_t> missed = outside(predicted.outputs[k], outputs[k]);
    for (size_t i = 0; i < got.size(); ++i) {
      if (missed[i] != 0 && !(std::abs(got[i] - right[i]) <= 4 * reach)) return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Case> unrolled(const Judge& judge, const Case& c) {
  const auto has_bodies = [](const Node& node) { return !node.bodies.empty(); };
  if (std::ranges::none_of(c.nodes, has_bodies)) return std::nullopt;
  return Unroller(judge).unroll(c);
}

std::optional<Evidence> failing_node(const Judge& judge, Subject& subject, const Case& c,
                                     const Tensors& outputs) {
  if (const std::optional<Case> flat = unrolled(judge, c)) {
    if (std::optional<Evidence> alone = failing_node(judge, subject, *flat, {})) return alone;
    std::optional<Evidence> whole = run_trial(judge, subject, *flat);
    if (whole && !whole->judgement().passed()) return whole;
  }
  for (int node = 0; node < std::ssize(c.nodes) && computing_nodes(c) > 1; ++node) {
    if (c.nodes[node].op == SW_OP_BROADCAST) continue;
    std::optional<Evidence> alone = run_trial(judge, subject, node_alone(judge, c, node));
    if (!alone || alone->judgement().passed()) continue;
    // A runner got the ONNX model, and need not compute it in the steps of our lowering.
    const bool is_lowered = subject.info().is_runner && has_model(c);
    if (!is_lowered || accounts_for(judge, c, node, alone->outputs(), outputs)) return alone;
  }
  return std::nullopt;
}

std::optional<FailedPart> failing_primitive(const Judge& judge, Subject& subject, const Case& c,
                                            const Outcome& outcome) {
  // Each trial of a hang would take the whole timeout.
  if (subject.info().is_runner || outcome.status == Outcome::Status::hang ||
      computing_nodes(c) != 1 || (c.nodes.back().info().traits & SW_TRAIT_COMPOSITE) == 0) {
    return std::nullopt;
  }
  const std::optional<Case> pieces = decomposed(c, c.nodes.back().op);
  if (!pieces || !repeats(outcome, subject.run(*pieces))) return std::nullopt;
  for (int node = 0; node < std::ssize(pieces->nodes); ++node) {
    if (pieces->nodes[node].op == SW_OP_BROADCAST) continue;
    Case alone = node_alone(judge, *pieces, node);
    if (alone.sources.empty()) continue;
    alone.id = c.id;
    alone.dtype = alone.sources[0].tensor.dtype();
    Outcome its = subject.run(alone);
    if (its.status != outcome.status || its.cause.id() != outcome.cause.id()) continue;
    if (!its.ran() || !compare(judge.expect(alone), its.outputs).passed())
      return FailedPart{std::move(alone), std::move(its)};
  }
  return std::nullopt;
}

}  // namespace samewise::conformance
