// Concats that each append to the one before, and so can share a buffer.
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
}

View Concats::lower(Plan& plan, const Node& node, const Views& in) {
  const int64_t axis = node.integer("axis");
  Series& series = series_[places_.at(node.get())];
  if (!series.whole) {
    const View& largest = *std::ranges::max_element(in, {}, &View::distinct_count);
    series.whole = plan.allocate(largest.dtype, result_shape(series.last), largest.order());
  }
  int64_t end = 0;
  for (const View& x : in) {
    if (end >= series.filled) plan.copy(x, series.whole->narrowed(axis, end, x.shape[axis]));
    end += x.shape[axis];
  }
  series.filled = end;
  return series.whole->narrowed(axis, 0, end);
}

}  // namespace samewise::onednn
