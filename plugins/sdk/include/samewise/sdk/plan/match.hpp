// Matching a pattern of nodes, from a node that is known to be in it.
#pragma once

#include <samewise/sdk/plan/constants.hpp>
#include <samewise/sdk/plan/groups.hpp>

namespace samewise::sdk {

// The nodes that have been matched so far. To try a branch, work on a copy.
class Match {
 public:
  Match(const Dataflow& flow, Constants& constants, Indices members)
      : flow_(&flow), constants_(&constants), members_(std::move(members)) {}

  // In rising order.
  const Indices& members() const { return members_; }
  std::optional<float> scalar(const sw_value& value) const {
    const View* view = constants_->view(value);
    return view != nullptr ? constants_->scalar(*view) : std::nullopt;
  }

  // These give the node, and make it a member, if it has that op. Views of constants are left out.
  std::optional<Node> take_producer(const sw_value& value, sw_op op) {
    return constants_->view(value) != nullptr ? std::nullopt : take(flow_->producer(value), op);
  }
  std::optional<Node> take_sole_reader(const sw_value& value, sw_op op) {
    return take(flow_->sole_reader(value), op);
  }
  // Takes up to four reshapes that lead to the value and leave its last `kept_axes` sizes as they
  // are. Gives the operand of the first.
  const sw_value& take_reshapes(const sw_value& value, size_t kept_axes = 0) {
    const sw_value* source = &value;
    for (int i = 0; i < 4 && flow_->has_op(flow_->producer(*source), SW_OP_RESHAPE); ++i) {
      const sw_value& operand = flow_->node(flow_->producer(*source)).input(0);
      if (operand.rank < kept_axes ||
          !std::ranges::equal(shape(operand).last(kept_axes), shape(value).last(kept_axes)) ||
          !take_producer(*source, SW_OP_RESHAPE)) {
        break;
      }
      source = &operand;
    }
    return *source;
  }

  bool produces(const sw_value& value) const { return has(flow_->producer(value)); }
  // Whether only the last member's result is read by other nodes, or is an output.
  bool is_closed() const {
    return std::all_of(members_.begin(), members_.end() - 1, [&](size_t member) {
      return std::ranges::all_of(flow_->readers(flow_->node(member).output()),
                                 [&](size_t reader) { return has(reader); });
    });
  }

 private:
  bool has(size_t index) const { return std::ranges::binary_search(members_, index); }
  std::optional<Node> take(size_t index, sw_op op) {
    if (!flow_->has_op(index, op)) return std::nullopt;
    if (!has(index)) members_.insert(std::ranges::lower_bound(members_, index), index);
    return flow_->node(index);
  }

  const Dataflow* flow_;
  Constants* constants_;
  Indices members_;
};

}  // namespace samewise::sdk
