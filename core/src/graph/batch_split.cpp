// Data parallelism, as a rewrite of a graph: each node that the batch passes through is added once
// for each device, and the others once.
#include <algorithm>

#include "graph/axes.hpp"
#include "ops/expansion.hpp"

namespace samewise::core {
namespace {

// The samples that one device gets.
struct Share {
  int64_t start, count, batch;

  // Along an axis that has `size` elements for the whole batch.
  int64_t start_in(int64_t size) const { return size / batch * start; }
  int64_t count_in(int64_t size) const { return size / batch * count; }
};

// What stands for a value in the new nodes: all of it, a shard for each device, or both.
struct Sharded {
  const Value* whole = nullptr;
  Values shards;
};

// With one share it writes that device's copy of a loop body, which is placed with the loop.
class Splitter {
 public:
  Splitter(Graph& target, const GraphFlow& flow, std::span<const Share> shares)
      : target_(target), flow_(flow), shares_(shares), values_(flow.axes.size()) {}

  Sharded& operator[](const Value& value) { return values_[value.id]; }

  // `source` may be the target itself. Nodes with no name get `outer_name`.
  void add_nodes(const Graph& source, const char* outer_name = "") {
    for (size_t n = 0; n < flow_.nodes.size(); ++n) {
      const Node& node = source.nodes()[n];
      if (!flow_.is_live[n]) continue;
      if (node.is_parameter()) invalid("a value from inside a loop's body is used outside it");
      name_ = *node.name != 0 ? node.name : outer_name;
      const AxisFlow& flow = flow_.nodes[n];
      if (!flow) {
        add_whole(node);
      } else if (flow.inner && !node.is_control()) {
        add_decomposed(node, *flow.inner);
      } else {
        add_shards(node, flow);
      }
    }
    name_ = outer_name;
    prefer(0);
  }

  const Value* whole_of(const Value& value) {
    Sharded& known = values_[value.id];
    if (known.whole != nullptr) return known.whole;
    if (value.elements) return known.whole = &target_.add_constant(value.elements);
    prefer(0);
    const Attributes along = {{{"axis", flow_.axes[value.id]}}};
    return known.whole = target_.add_node(SW_OP_CONCAT, name_, known.shards, along).results[0];
  }

 private:
  void prefer(size_t share) const {
    if (shares_.size() > 1) target_.prefer_device(share);
  }

  const Value* shard_of(const Value& value, int64_t axis, size_t share) {
    if (axis == SW_NO_AXIS) return whole_of(value);
    const Values& shards = values_[value.id].shards;
    if (flow_.axes[value.id] == axis && !shards.empty()) return shards[share];
    const int64_t size = value.shape[axis];
    const Share& own = shares_[share];
    Expansion e(target_, name_);
    return &slice({e, *whole_of(value)}, axis, own.start_in(size), own.count_in(size)).value();
  }

  void add_whole(const Node& node) {
    Values operands;
    for (const Value* operand : node.operands) operands.push_back(whole_of(*operand));
    prefer(0);
    const Values& results = target_.add_copy(node, name_, operands).results;
    for (size_t i = 0; i < results.size(); ++i) (*this)[*node.results[i]].whole = results[i];
  }

  void add_decomposed(const Node& node, const GraphFlow& flow) {
    const Graph& pieces = *flow.graph;
    Splitter inner(target_, flow, shares_);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (node.operands[i]->elements) whole_of(*node.operands[i]);
      inner[pieces.inputs()[i]] = (*this)[*node.operands[i]];
    }
    inner.add_nodes(pieces, name_);
    for (size_t i = 0; i < node.results.size(); ++i) {
      if (pieces.outputs()[i].elements) inner.whole_of(pieces.outputs()[i]);
      (*this)[*node.results[i]] = inner[pieces.outputs()[i]];
    }
  }

  static std::shared_ptr<const Graph> body_for(const GraphFlow& flow, const Share& share) {
    const Graph& source = *flow.graph;
    auto body = std::make_shared<Graph>();
    Splitter inner(*body, flow, {&share, 1});
    for (size_t i = 0; i < source.inputs().size(); ++i) {
      const Value& x = source.inputs()[i];
      const int64_t axis = flow.axes[x.id];
      Type type = x.type;
      if (axis != SW_NO_AXIS) type.shape[axis] = share.count_in(type.shape[axis]);
      const Value* input = &body->add_input(source.inputs().names()[i], type);
      inner[x] = axis == SW_NO_AXIS ? Sharded{input} : Sharded{nullptr, {input}};
    }
    inner.add_nodes(source);
    for (size_t i = 0; i < source.outputs().size(); ++i) {
      body->add_output("", *inner.shard_of(source.outputs()[i], flow.result_axes[i], 0));
    }
    return body;
  }

  const Node& add_shard(const Node& node, const AxisFlow& flow, size_t index) {
    Values operands;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      operands.push_back(shard_of(*node.operands[i], flow.operands[i], index));
    }
    prefer(index);
    const Share& share = shares_[index];
    Attributes attributes = node.attrs;
    for (auto& [name, value] : attributes.list) {
      if (name == flow.shape_attribute) {
        int64_t& size = std::get<Ints>(value)[flow.results[0]];
        size = share.count_in(size);
      } else if (name == flow.offset_attribute) {
        std::get<int64_t>(value) += share.start_in(node.results[0]->type.count());
      }
    }
    if (!flow.inner) return target_.add_node(node.op, name_, operands, attributes);
    return target_.add_control(node.op, name_, operands, attributes,
                               {body_for(*flow.inner, share)});
  }

  void add_shards(const Node& node, const AxisFlow& flow) {
    for (size_t share = 0; share < shares_.size(); ++share) {
      const Values& made = add_shard(node, flow, share).results;
      for (size_t i = 0; i < made.size(); ++i) (*this)[*node.results[i]].shards.push_back(made[i]);
    }
    for (size_t i = 0; i < node.results.size(); ++i) {
      if (flow.results[i] != SW_NO_AXIS) continue;
      Sharded& result = (*this)[*node.results[i]];
      result = {flow.kind == SW_AXIS_KEPT ? result.shards[0] : combine(result.shards, flow.kind)};
    }
  }

  // The sum of the shares' sums, or the mean of their means.
  const Value* combine(const Values& partials, sw_axis_flow kind) {
    prefer(0);
    Expansion e(target_, name_);
    std::optional<Term> total;
    for (size_t i = 0; const Share& share : shares_) {
      Term term(e, *partials[i++]);
      const double weight = static_cast<double>(share.count) / static_cast<double>(share.batch);
      if (kind == SW_AXIS_AVERAGED) term = term * weight;
      total = total ? *total + term : term;
    }
    return &total->value();
  }

  Graph& target_;
  const GraphFlow& flow_;
  std::span<const Share> shares_;
  std::vector<Sharded> values_;
  const char* name_ = "";
};

}  // namespace

Values split_batch(Graph& graph, const Values& batch, const Values& results, int64_t ways) {
  const int64_t size = batch.empty() || batch[0]->rank == 0 ? 0 : batch[0]->shape[0];
  ways = std::min(ways, size);
  if (ways < 2) return results;
  std::vector<Share> shares;
  for (int64_t i = 0, start = 0; i < ways; start += shares[i++].count) {
    shares.push_back({start, size / ways + (i < size % ways ? 1 : 0), size});
  }
  Ints axes;
  for (const Value* input : graph.inputs().list()) {
    const bool is_given = std::ranges::count(batch, input) > 0;
    axes.push_back(is_given && input->rank > 0 && input->shape[0] == size ? 0 : SW_NO_AXIS);
  }
  const GraphFlow flow = follow_axis(graph, results, axes, size);
  Splitter splitter(graph, flow, shares);
  for (const Value* input : graph.inputs().list()) splitter[*input].whole = input;
  return graph.all_or_nothing([&] {
    splitter.add_nodes(graph);
    Values split;
    for (const Value* result : results) split.push_back(splitter.whole_of(*result));
    return split;
  });
}

}  // namespace samewise::core
