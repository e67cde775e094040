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

// If the parts share cache lines, and the whole is too large for the cache: an axis to cut it
// along.
std::optional<int64_t> axis_for_blocks(const View& whole, int64_t axis, const Views& places) {
  const auto is_narrow = [&](const View& place) {
    return place.shape[axis] * place.strides[axis] * place.element_size() < SW_ALIGNMENT;
  };
  if (whole.count() * whole.element_size() < 1 << 19 || places.size() < 2 ||
      std::ranges::none_of(places, is_narrow)) {
    return std::nullopt;
  }
  const Ints order = whole.order();
  const Sizes outside(order.begin(), std::ranges::find(order, axis));
  if (outside.empty()) return std::nullopt;
  return std::ranges::max(outside, {}, [&](int64_t other) { return whole.shape[other]; });
}

// All parts of one block, and then of the next.
void copy_by_blocks(Plan& plan, const Views& parts, const Views& places, const View& whole,
                    int64_t axis) {
  const int64_t length = whole.shape[axis], cost = whole.count() / length;
  const int64_t block = std::max<int64_t>(divide_up(32768, cost * whole.element_size()), 64);
  // The widest part goes first, since the CPU's prefetch follows only its writes.
  const size_t widest = std::ranges::max_element(parts, {}, &View::count) - parts.begin();
  const auto run = [=](const RunContext& ctx) {
    ctx.for_each(divide_up(length, block), block * cost, [&](int64_t item, uint32_t) {
      const int64_t first = item * block, count = std::min(block, length - first);
      for (size_t done = 0; done < parts.size(); ++done) {
        const size_t i = (widest + done) % parts.size();
        const View from = parts[i].narrowed(axis, first, count);
        const View to = places[i].narrowed(axis, first, count);
        copy_strided(to.element_size(), to.shape, ctx.at(from), from.strides, ctx.at(to),
                     to.strides, 1);
      }
    });
  };
  plan.add({.name = "concat", .reads = parts, .writes = places, .run = run});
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
  Views parts, places;
  for (const View& x : in) {
    const View place = whole.narrowed(axis, end, x.shape[axis]);
    if (end >= series.filled && x != place && x.count() != 0) {
      parts.push_back(x);
      places.push_back(place);
    }
    end += x.shape[axis];
  }
  if (const std::optional<int64_t> cut = axis_for_blocks(whole, axis, places)) {
    copy_by_blocks(plan, parts, places, whole, *cut);
  } else {
    for (size_t i = 0; i < parts.size(); ++i) plan.copy(parts[i], places[i]);
  }
  series.filled = end;
  return whole.narrowed(axis, 0, end);
}

}  // namespace samewise::onednn
