// Concats that each append to the one before, or are part of another, and so can share a buffer.
#include "fuse/fuse.hpp"

namespace samewise::onednn {
namespace {

bool extends(const Node& node, const Node& earlier) {
  const sdk::Values parts = earlier.inputs();
  const auto id_of = [](const sw_value* value) { return value->id; };
  return node.integer("axis") == earlier.integer("axis") &&
         (node.input(0).id == earlier.output().id ||
          (node.inputs().size() > parts.size() &&
           std::ranges::equal(node.inputs().first(parts.size()), parts, {}, id_of, id_of)));
}

}  // namespace

Concats::Concats(const sw_subgraph& subgraph) {
  // The series that a concat may extend, by its first operand.
  std::unordered_map<uint64_t, size_t> open;
  for (const Node node : sdk::nodes(subgraph)) {
    if (node.op() != SW_OP_CONCAT || sdk::element_count(node.output()) == 0) continue;
    const auto found = open.find(node.input(0).id);
    size_t place = series_.size();
    if (found != open.end() && extends(node, series_[found->second].last)) {
      place = found->second;
      series_[place].last = node;
    } else {
      series_.push_back({node});
    }
    places_[node.get()] = open[node.input(0).id] = open[node.output().id] = place;
  }
  for (const Node node : sdk::nodes(subgraph)) {
    if (!places_.contains(node.get())) continue;
    const int64_t axis = node.integer("axis");
    int64_t start = 0;
    for (const sw_value* part : node.inputs()) {
      const auto found = open.find(part->id);
      Series* inner = found != open.end() ? &series_[found->second] : nullptr;
      if (inner != nullptr && inner->last.output().id == part->id && !inner->outer &&
          inner->last.integer("axis") != axis) {
        inner->outer = {node, start};
      }
      parts_.try_emplace(part->id, node, start);
      start += part->shape[axis];
    }
  }
}

const View& Concats::whole_of(Plan& plan, Series& series, const View& like) {
  if (series.whole) return *series.whole;
  const Ints shape = result_shape(series.last);
  if (!series.outer) return series.whole.emplace(plan.allocate(like.dtype, shape, like.order()));
  const auto& [outer, start] = *series.outer;
  const int64_t axis = outer.integer("axis");
  const View& all = whole_of(plan, series_[places_.at(outer.get())], like);
  return series.whole.emplace(all.narrowed(axis, start, shape[axis]));
}

void Concats::move_into_place(Plan& plan, const sw_value& value) {
  const auto found = parts_.find(value.id);
  if (found == parts_.end()) return;
  const auto& [node, start] = found->second;
  const int64_t axis = node.integer("axis");
  const View x = plan.view_of(value);
  // Only then is its layout sure to be one that a GEMM chose, and to suit the other parts.
  if (axis == x.rank() - 1 || x.strides[axis] != 1 || x.shape[axis] == 1) return;
  const View place =
      whole_of(plan, series_[places_.at(node.get())], x).narrowed(axis, start, x.shape[axis]);
  if (place.strides[axis] != 1) return;
  plan.copy(x, place);
  plan.define(value, place);
}

View Concats::lower(Plan& plan, const Node& node, const Views& in) {
  const int64_t axis = node.integer("axis");
  Series& series = series_[places_.at(node.get())];
  const View& whole =
      whole_of(plan, series, *std::ranges::max_element(in, {}, &View::distinct_count));
  int64_t end = 0;
  for (const View& x : in) {
    const View place = whole.narrowed(axis, end, x.shape[axis]);
    if (end >= series.filled && x != place) plan.copy(x, place);
    end += x.shape[axis];
  }
  series.filled = end;
  return whole.narrowed(axis, 0, end);
}

}  // namespace samewise::onednn
