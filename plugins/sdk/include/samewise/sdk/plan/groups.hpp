// Which node makes and which read each value, and the groups of nodes that run as one step.
// A node is known by its index in the subgraph.
#pragma once

#include <algorithm>
#include <numeric>
#include <samewise/sdk/node.hpp>

namespace samewise::sdk {

using Indices = std::vector<size_t>;

// In place of an index: the producer of an input or a constant, and a reader of each output.
inline constexpr size_t outside = ~size_t{0};

class Dataflow {
 public:
  explicit Dataflow(const sw_subgraph& subgraph)
      : nodes_(nodes(subgraph)),
        producers_(subgraph.value_count, outside),
        starts_(subgraph.value_count + 2) {
    for (size_t i = 0; i < size(); ++i) {
      for (const sw_value* output : node(i).outputs()) producers_[output->id] = i;
    }
    const auto for_each_read = [&](const auto& visit) {
      for (size_t i = 0; i < size(); ++i) {
        for (const sw_value* input : node(i).inputs()) visit(input->id, i);
      }
      for (const sw_value* output : outputs(subgraph)) visit(output->id, outside);
    };
    // A counting sort of the reads by value.
    for_each_read([&](uint64_t id, size_t) { ++starts_[id + 2]; });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    readers_.resize(starts_.back());
    for_each_read([&](uint64_t id, size_t reader) { readers_[starts_[id + 1]++] = reader; });
  }

  size_t size() const { return nodes_.size(); }
  Node node(size_t index) const { return nodes_[index]; }
  bool has_op(size_t index, sw_op op) const { return index != outside && nodes_[index]->op == op; }

  size_t producer(const sw_value& value) const { return producers_[value.id]; }
  // In rising order, with an entry for each operand that is this value.
  std::span<const size_t> readers(const sw_value& value) const {
    return {readers_.data() + starts_[value.id], readers_.data() + starts_[value.id + 1]};
  }
  // `outside` unless one node reads it, once.
  size_t sole_reader(const sw_value& value) const {
    return readers(value).size() == 1 ? readers(value)[0] : outside;
  }

 private:
  std::span<const sw_node* const> nodes_;
  Indices producers_, starts_;  // By value.
  Indices readers_;
};

template <class Fusion>
struct Group {
  std::vector<Node> nodes;  // In the subgraph's order.
  Fusion fusion = {};       // What the backend gave to `add`, such as the kernel to call.
};

// Puts each node into one group. The first to ask for a node gets it, so add the most valuable
// kinds of group first.
template <class Fusion>
class Grouping {
 public:
  explicit Grouping(const Dataflow& flow)
      : flow_(flow), places_(flow.size(), outside), groups_(flow.size()) {}

  bool is_free(size_t index) const { return index != outside && places_[index] == outside; }

  // Groups nodes that are listed in rising order, unless one is taken. They run where the member
  // `place` would. By default that is the last, whose results alone may then be read elsewhere.
  bool add(const Indices& members, Fusion fusion, size_t place = outside) {
    if (!std::ranges::all_of(members, [&](size_t i) { return is_free(i); })) return false;
    if (place == outside) place = members.back();
    for (const size_t member : members) {
      places_[member] = place;
      groups_[place].nodes.push_back(flow_.node(member));
    }
    groups_[place].fusion = std::move(fusion);
    return true;
  }

  // `first` and its epilogue: the sole reader of its result, that node's sole reader, and so on,
  // for as long as they are free and absorbs(reader, the result so far) agrees.
  template <class Absorbs>
  Indices with_epilogue(size_t first, Absorbs&& absorbs) const {
    for (Indices members = {first};;) {
      const sw_value& result = flow_.node(members.back()).output();
      const size_t reader = flow_.sole_reader(result);
      if (!is_free(reader) || !absorbs(flow_.node(reader), result)) return members;
      members.push_back(reader);
    }
  }

  // Puts the free nodes for which is_elementwise(node) holds into chains: groups of one shape that
  // have at most that many nodes and operands. A node joins the chain that holds all its readers.
  template <class IsElementwise>
  void add_chains(const IsElementwise& is_elementwise, size_t max_nodes, size_t max_operands) {
    Indices operands(flow_.size(), 0);  // By place; 0 for a group that is not a chain.
    for (size_t i = flow_.size(); i-- > 0;) {
      const Node node = flow_.node(i);
      if (!is_free(i) || !is_elementwise(node)) continue;
      const auto readers = flow_.readers(node.output());
      const size_t chain = readers.empty() || readers[0] == outside ? outside : places_[readers[0]];
      // The shapes differ where the reader is a batch norm, and this is one of its vectors.
      const auto is_in_chain = [&](size_t reader) {
        return reader != outside && places_[reader] == chain &&
               std::ranges::equal(shape(node.output()), shape(flow_.node(reader).output()));
      };
      const size_t arity = node.inputs().size();
      const bool joins =
          chain != outside && operands[chain] != 0 && operands[chain] + arity - 1 <= max_operands &&
          groups_[chain].nodes.size() < max_nodes && std::ranges::all_of(readers, is_in_chain);
      const size_t place = places_[i] = joins ? chain : i;
      operands[place] += joins ? arity - 1 : arity;
      groups_[place].nodes.insert(groups_[place].nodes.begin(), node);
    }
  }

  // The groups, in an order in which they can run. Each free node is a group of its own.
  std::vector<Group<Fusion>> finish() && {
    for (size_t i = 0; i < flow_.size(); ++i) {
      if (is_free(i)) groups_[i].nodes = {flow_.node(i)};
    }
    std::erase_if(groups_, [](const Group<Fusion>& group) { return group.nodes.empty(); });
    return std::move(groups_);
  }

 private:
  const Dataflow& flow_;
  Indices places_;                     // By node: where its group runs.
  std::vector<Group<Fusion>> groups_;  // By place.
};

}  // namespace samewise::sdk
