// The nodes that batch norm absorbs in training: batch_norm [add] [relu]; and relu's gradient,
// [add] compare select, before batch_norm_grad. A group runs in the place of the norm's node.
#include <cmath>

#include "fuse/fuse.hpp"

namespace samewise::onednn {
namespace {

using sdk::Dataflow;

std::optional<View> view_if_any(const Plan& plan, const sw_value* value) {
  return value != nullptr ? std::optional(plan.view_of(*value)) : std::nullopt;
}

bool is_positive_zero(Plan& plan, const sw_value& value) {
  const std::optional<float> number = plan.constants.scalar(plan.view_of(value));
  return number == 0 && !std::signbit(*number);
}

// A 16-bit result is rounded before the next node sees it, so only f32 absorbs anything.
bool can_absorb(const Dataflow& flow, const Grouping& grouping, size_t index, sw_op op) {
  return flow.has_op(index, op) && grouping.is_free(index) &&
         flow.node(index).input(op == SW_OP_SELECT ? 1 : 0).dtype == SW_F32;
}

void group_forward(const Dataflow& flow, Grouping& grouping, size_t index) {
  const Node norm = flow.node(index);
  sdk::Indices members = {index};
  const sw_value* addend = nullptr;
  size_t reader = flow.sole_reader(norm.output());
  if (can_absorb(flow, grouping, reader, SW_OP_ADD)) {
    const sw_value& other = flow.node(reader).other_input(norm.output());
    // The addend must be ready when the norm runs.
    const size_t producer = flow.producer(other);
    if (producer == sdk::outside || (producer < index && grouping.is_free(producer))) {
      addend = &other;
      members.push_back(reader);
      reader = flow.sole_reader(flow.node(reader).output());
    }
  }
  const bool has_relu = can_absorb(flow, grouping, reader, SW_OP_RELU);
  if (has_relu) members.push_back(reader);
  const auto lower_group = [=](Plan& plan, const Nodes& nodes) {
    const Views results =
        lower_batch_norm(plan, norm, plan.operands_of(norm), {view_if_any(plan, addend), has_relu});
    plan.define(norm, results);
    plan.define(nodes.back().output(), results[0]);
    return true;
  };
  grouping.add(members, lower_group, index);
}

void group_gradient(Plan& plan, const Dataflow& flow, Grouping& grouping, size_t index) {
  const Node norm = flow.node(index);
  sdk::Indices members = {index};
  const sw_value *dy = &norm.input(4), *gate = nullptr, *addend = nullptr;
  // The group also writes the select's result, so only later nodes may read that too.
  if (const size_t select = flow.producer(*dy); can_absorb(flow, grouping, select, SW_OP_SELECT) &&
                                                flow.readers(*dy)[0] == index &&
                                                norm.input(0).id != dy->id) {
    const Node choice = flow.node(select);
    const size_t compare = flow.producer(choice.input(0));
    if (can_absorb(flow, grouping, compare, SW_OP_COMPARE) &&
        flow.sole_reader(choice.input(0)) == select &&
        flow.node(compare).integer("comparison") == SW_COMPARE_LE &&
        is_positive_zero(plan, flow.node(compare).input(1)) &&
        is_positive_zero(plan, choice.input(1))) {
      members = {compare, select, index};
      gate = &flow.node(compare).input(0);
      dy = &choice.input(2);
      const size_t add = flow.producer(*dy);
      if (can_absorb(flow, grouping, add, SW_OP_ADD) && flow.sole_reader(*dy) == select) {
        members.insert(std::ranges::lower_bound(members, add), add);
        dy = &flow.node(add).input(0);
        addend = &flow.node(add).input(1);
      }
    }
  }
  grouping.add(members, [=](Plan& plan, const Nodes&) {
    Views in = plan.operands_of(norm);
    in[4] = plan.view_of(*dy);
    const Views results =
        lower_batch_norm_grad(plan, norm, in, {view_if_any(plan, addend), view_if_any(plan, gate)});
    plan.define(norm, results);
    if (gate != nullptr) plan.define(norm.input(4), results.back());
    return true;
  });
}

}  // namespace

void group_batch_norm(Plan& plan, const Dataflow& flow, Grouping& grouping, size_t index) {
  if (!is_training_norm(flow.node(index))) return;
  if (flow.has_op(index, SW_OP_BATCH_NORM)) return group_forward(flow, grouping, index);
  group_gradient(plan, flow, grouping, index);
}

}  // namespace samewise::onednn
