// All fusion, in the order in which it happens. Nodes are grouped (groups.cpp, with batch_norm.cpp,
// quantised.cpp and epilogues.cpp). As they are lowered, a chain's terms become fused kernels
// (activations.cpp) and concats share a buffer (concats.cpp). The finished steps are merged
// (steps.cpp).
#pragma once

#include <unordered_map>

#include "lower/ops.hpp"

namespace samewise::onednn {

using Nodes = std::vector<Node>;
// Adds the steps of a group's nodes, and defines their results. It gives false if they must run one
// by one after all. It is null for a chain, and for a node alone.
using LowerGroup = std::function<bool(Plan&, const Nodes&)>;
using Grouping = sdk::Grouping<LowerGroup>;

std::vector<sdk::Group<LowerGroup>> group_nodes(const sw_subgraph& subgraph, Plan& plan);

// These add a group around that node, if it is of their kind.
void group_batch_norm(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index);
void group_quantised(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index);
void group_epilogue(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index);
void group_channel_norm(Plan& plan, const sdk::Dataflow& flow, Grouping& grouping, size_t index);
void group_integer_matmul(const sdk::Dataflow& flow, Grouping& grouping, size_t index);

// Where each concat only adds to the one before, as in a densely connected network, all of them are
// views of the last, and each part is written once.
class Concats {
 public:
  explicit Concats(const sw_subgraph& subgraph);

  // In the subgraph's order.
  View lower(Plan& plan, const Node& node, const Views& in);
  // If the value is a concat's part, it is copied to its place now, and all its readers find it
  // there. So the GEMM that has just computed it can write it there instead.
  void move_into_place(Plan& plan, const sw_value& value);

 private:
  // Concats that each start with all of the one before.
  struct Series {
    Node last;
    std::optional<View> whole = {};
    int64_t filled = 0;  // Along the axis.
    // A concat along another axis that has `last` as a part, and where that starts. The whole then
    // lies in the result of that one.
    std::optional<std::pair<Node, int64_t>> outer = {};
  };

  const View& whole_of(Plan& plan, Series& series, const View& like);

  std::vector<Series> series_;
  std::unordered_map<const sw_node*, size_t> places_;  // In `series_`.
  // By value: the first concat that has it as a part, and where that starts.
  std::unordered_map<uint64_t, std::pair<Node, int64_t>> parts_;
};

// Has each GEMM take over the copy or the chain that alone reads its result, and that result's
// rounding to bf16, while its tiles are still in cache. Likewise a chain and its copy.
void merge_steps(Plan& plan);

// For a step: "conv+add+relu".
std::string name_of(const Nodes& nodes);

}  // namespace samewise::onednn
