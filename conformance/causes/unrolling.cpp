#include "conformance/causes/unrolling.hpp"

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

}  // namespace

std::optional<Case> unrolled(const Judge& judge, const Case& c) {
  const auto has_bodies = [](const Node& node) { return !node.bodies.empty(); };
  if (std::ranges::none_of(c.nodes, has_bodies)) return std::nullopt;
  return Unroller(judge).unroll(c);
}

}  // namespace samewise::conformance
