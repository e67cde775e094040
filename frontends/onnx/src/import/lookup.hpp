// Finding numbers among keys that are known while tracing.
#pragma once

#include <cmath>
#include <map>

#include "import/axes.hpp"

namespace samewise::onnx {

// By binary search along the last axis of `sorted`, whose other axes start x too: the last place
// whose element is at most x, or else 0.
inline Value last_at_most(const Value& sorted, const Value& x) {
  const int64_t axis = sorted.rank() - 1;
  Value at = full(x.graph(), SW_I64, x.shape(), 0);
  for (int64_t left = size_of(sorted, axis); left > 1; left -= left / 2) {
    const Value middle = at + left / 2;
    at = select(gather_per_sample(sorted, middle, axis, axis) <= x, middle, at);
  }
  return at;
}

// Where each key was listed. Of equal keys the last counts.
class KeyPlaces {
 public:
  template <class Key>
  explicit KeyPlaces(const std::vector<Key>& listed) {
    std::map<Key, int64_t> found;
    for (int64_t i = 0; i < std::ssize(listed); ++i) {
      (std::isnan(listed[i]) ? nan_place_ : found[listed[i]]) = i;
    }
    if (found.empty()) found[0] = -1;
    if constexpr (std::is_integral_v<Key>) {
      if (make_table(found)) return;
    }
    std::vector<Key> sorted;
    Ints order;
    for (const auto& [key, place] : found) {
      sorted.push_back(key);
      order.push_back(place);
    }
    keys_ = Constant(vector_of(sorted));
    places_ = Constant(vector_of(order));
  }

  // -1 for a key that is not found.
  Value place_of(const Value& given) const {
    const Value places = given.graph().constant(places_);
    // A difference that wraps is out of range, and so is clamped to one of the table's ends.
    if (origin_) return gather(places, cast(given, SW_I64) - *origin_, 0, SW_INDEX_CLAMP);
    const Value sorted = given.graph().constant(keys_);
    const Value x = cast(given, sorted.dtype());
    const Value at = last_at_most(sorted, x);
    const Value place = select(equal(gather(sorted, at, 0), x), gather(places, at, 0), -1);
    return nan_place_ < 0 ? place : select(not_equal(x, x), nan_place_, place);
  }

 private:
  // Integers that lie close together index a table, which has a -1 at either end.
  bool make_table(const std::map<int64_t, int64_t>& found) {
    const int64_t least = found.begin()->first;
    const int64_t greatest = found.rbegin()->first;
    if (least < INT32_MIN || greatest > INT32_MAX ||
        greatest - least > 4096 + 16 * std::ssize(found)) {
      return false;
    }
    origin_ = least - 1;
    Ints table(greatest - least + 3, -1);
    for (const auto& [key, place] : found) table[key - *origin_] = place;
    places_ = Constant(vector_of(table));
    return true;
  }

  Constant keys_;  // In order, unless there is a table.
  Constant places_;
  std::optional<int64_t> origin_;  // The key at the start of the table.
  int64_t nan_place_ = -1;
};

}  // namespace samewise::onnx
