// Finding the layers that exporters write out as several nodes.
#pragma once

#include "fusion.hpp"

namespace samewise::onednn {

// Who makes and who reads each value, as indices of the subgraph's nodes.
struct Wiring {
  static constexpr size_t nobody = ~size_t{0};

  explicit Wiring(const sw_subgraph& subgraph);

  std::span<const sw_node* const> nodes;
  std::vector<size_t> makers;    // By value.
  std::vector<Readers> readers;  // By value; `nobody` stands for the outside.
};

// The nodes of a pattern, as they are found. A copy can try a branch and be thrown away.
class Match {
 public:
  // `known` is as for `fuse`.
  Match(const Wiring& wiring, Plan& plan, const Views& known, size_t anchor)
      : wiring_(&wiring), plan_(&plan), known_(&known), members_{anchor} {}

  // Each of these gives a node, which is then a member, if it has that op.
  std::optional<Node> take_maker(const sw_value& value, sw_op op);
  std::optional<Node> take_sole_reader(const sw_value& value, sw_op op);
  // What the value is a reshape of, if that leaves its last `kept_axes` sizes as they are.
  const sw_value& before_reshapes(const sw_value& value, size_t kept_axes = 0);

  // Null unless the value is a constant, or a view of one.
  const View* constant(const sw_value& value) const;
  std::optional<float> scalar(const sw_value& value) const;

  bool makes(const sw_value& value) const;
  // Whether only the last member's result is read outside.
  bool is_closed() const;
  // In the subgraph's order.
  std::vector<size_t> members() const;

 private:
  std::optional<Node> take(size_t index, sw_op op);

  const Wiring* wiring_;
  Plan* plan_;
  const Views* known_;
  std::vector<size_t> members_;
};

// Each starts from the anchor, and gives how to lower the match; null if there is none.
Group::Lower match_attention(Match& match, const Node& anchor);
Group::Lower match_norm(Match& match, const Node& anchor);

}  // namespace samewise::onednn
