// Kernels whose addresses depend on data: sort, gather, scatter and update_slice.
#pragma once

#include "kernels/numbers.hpp"

namespace samewise::cuda {

// The first of [begin, end) for which `is_before` fails. It holds for a leading part.
template <class Test>
SW_KERNEL_CODE int64_t partition_point(int64_t begin, int64_t end, Test is_before) {
  while (begin < end) {
    const int64_t middle = begin + (end - begin) / 2;
    if (is_before(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

SW_KERNEL_CODE bool sorts_before(const MergeArguments& task, Word a, Word b) {
  const Word low = task.descending ? b : a;
  const Word high = task.descending ? a : b;
  return is_less(task.type, low, high) || (is_nan(task.type, high) && !is_nan(task.type, low));
}

// An element's new place is its place in its own run, plus the count of the other run's elements
// that go before it. Among equals the left run goes first, which keeps the sort stable.
SW_KERNEL_CODE void run_item(const MergeArguments& task, int64_t item) {
  char* const* operands = task.launch.operands;
  const Lines& lines = task.lines;
  int64_t rest = item / lines.inner;
  const int64_t i = peel(rest, lines.length);
  const auto place = [&](int64_t j) { return item + (j - i) * lines.inner; };
  const int64_t left = i & ~(2 * task.run - 1);
  const int64_t right = lesser(left + task.run, lines.length);
  const bool is_left = i < right;
  const Word own = load_wide(task.type, operands[0], item);
  const int64_t end = is_left ? lesser(right + task.run, lines.length) : right;
  const int64_t found = partition_point(is_left ? right : left, end, [&](int64_t j) {
    const Word other = load_wide(task.type, operands[0], place(j));
    return is_left ? sorts_before(task, other, own) : !sorts_before(task, own, other);
  });
  const int64_t target = place(i + found - right);
  store(task.type, operands[2], target, load(task.type, operands[0], item));
  store(SW_I64, operands[3], target, operands[1] != nullptr ? load(SW_I64, operands[1], item) : i);
}

SW_KERNEL_CODE int64_t load_index(sw_dtype type, const char* base, int64_t at) {
  return static_cast<int64_t>(extended(type, load(type, base, at)));
}

SW_KERNEL_CODE void run_item(const GatherArguments& task, int64_t item) {
  char* const* operands = task.launch.operands;
  const Indexing& sizes = task.indexing;
  int64_t outer = item;
  const int64_t inner = peel(outer, sizes.inner);
  const int64_t which = peel(outer, sizes.count);
  int64_t i = load_index(sizes.index_type, operands[1], outer / sizes.before * sizes.count + which);
  if (task.out_of_range == SW_INDEX_CLAMP) i = clamped(i, sizes.length - 1);
  Word x = 0;
  if (i >= 0 && i < sizes.length) {
    x = load(sizes.type, operands[0], (outer * sizes.length + i) * sizes.inner + inner);
  }
  store(sizes.type, operands[2], item, x);
}

SW_KERNEL_CODE void run_item(const ScatterArguments& task, int64_t item) {
  char* const* operands = task.launch.operands;
  const Indexing& sizes = task.indexing;
  int64_t outer = item;
  const int64_t inner = peel(outer, sizes.inner);
  const int64_t which = peel(outer, sizes.count);
  const int64_t first = outer / sizes.before * sizes.count;
  const auto index = [&](int64_t j) {
    return load_index(sizes.index_type, operands[0], first + j);
  };
  const auto update = [&](int64_t j) {
    const int64_t position = sizes.count > 1 ? load_index(SW_I64, operands[1], first + j) : 0;
    return (outer * sizes.count + position) * sizes.inner + inner;
  };
  const int64_t i = index(which);
  if (i < 0 || i >= sizes.length || (which > 0 && index(which - 1) == i)) return;
  const int64_t end = partition_point(which, sizes.count, [&](int64_t j) { return index(j) == i; });
  const int64_t place = (outer * sizes.length + i) * sizes.inner + inner;
  if (task.reduction == SW_REDUCE_REPLACE) {
    return store(sizes.type, operands[3], place, load(sizes.type, operands[2], update(end - 1)));
  }
  Word total = load_wide(sizes.type, operands[3], place);
  for (int64_t j = which; j < end; ++j) {
    const Word next = load_wide(sizes.type, operands[2], update(j));
    total = combine(task.reduction, sizes.type, total, next);
  }
  store_wide(sizes.type, operands[3], place, total);
}

SW_KERNEL_CODE void run_item(const UpdateSliceArguments& task, int64_t item) {
  char* const* operands = task.launch.operands;
  int64_t offset = offset_of(task.places, item);
  for (int64_t axis = 0; axis < task.places.rank; ++axis) {
    const int64_t start = load_index(SW_I64, operands[1], axis);
    offset += clamped(start, task.last_starts[axis]) * task.places.strides[axis];
  }
  store(task.type, operands[2], offset, load(task.type, operands[0], offset_of(task.update, item)));
}

}  // namespace samewise::cuda
