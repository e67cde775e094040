// Reductions, the statistics of softmax and the norms, and scans. Long ones take several passes
// instead of atomics, so the order of every sum is fixed.
#pragma once

#include "kernels/numbers.hpp"

namespace samewise::cuda {

// The elements, or the previous pass's partials, that one item summarises.
struct Lane {
  const ReduceArguments& task;
  int64_t row_offset;
  int64_t first;

  SW_KERNEL_CALL Partial at(int64_t i) const {
    const char* source = task.launch.operands[0];
    const int64_t offset = row_offset + offset_of(task.along, i);
    if (task.reads_partials) return reinterpret_cast<const Partial*>(source)[offset];
    return {load_wide(task.type, source, offset), task.summary == Summary::softmax ? 1.0 : 0.0,
            task.summary == Summary::position ? i : 1};
  }

  SW_KERNEL_CODE Partial combined() const {
    Partial all{identity(task.reduction, task.type), 0, 0};
    for (int64_t i = first; i < task.length; i += task.lanes) {
      const Partial next = at(i);
      all.value = combine(task.reduction, task.type, all.value, next.value);
      all.count += next.count;
    }
    return all;
  }

  SW_KERNEL_CODE bool beats(const Partial& a, const Partial& b) const {
    const sw_dtype type = task.type;
    if (is_nan(type, b.value)) return is_nan(type, a.value) && a.count < b.count;
    if (is_nan(type, a.value)) return true;
    if (is_less(type, a.value, b.value)) return task.reduction == SW_REDUCE_MIN;
    if (is_less(type, b.value, a.value)) return task.reduction == SW_REDUCE_MAX;
    return (a.count > b.count) == task.last_wins;
  }

  SW_KERNEL_CODE Partial extreme() const {
    Partial best = at(first);
    for (int64_t i = first + task.lanes; i < task.length; i += task.lanes) {
      const Partial next = at(i);
      if (beats(next, best)) best = next;
    }
    return best;
  }

  SW_KERNEL_CODE double sum_of_powers(double maximum) const {
    double sum = 0;
    // A masked part of a row adds nothing, though -inf - -inf is NaN.
    if (maximum == -HUGE_VAL) return sum;
    for (int64_t i = first; i < task.length; i += task.lanes) {
      const Partial next = at(i);
      const double gap = double_of(next.value) - maximum;
      sum +=
          next.spread * (task.type == SW_F64 ? std::exp(gap) : std::exp(static_cast<float>(gap)));
    }
    return sum;
  }

  SW_KERNEL_CODE double sum_of_squares(double centre) const {
    double sum = 0;
    for (int64_t i = first; i < task.length; i += task.lanes) {
      const Partial next = at(i);
      sum += next.spread;
      if (!task.reads_partials) {
        sum += (double_of(next.value) - centre) * (double_of(next.value) - centre);
      } else if (task.summary == Summary::moments) {
        const auto count = static_cast<double>(next.count);
        const double gap = double_of(next.value) / count - centre;
        sum += count * gap * gap;
      }
    }
    return sum;
  }

  SW_KERNEL_CODE Partial summary() const {
    if (task.summary == Summary::position) return extreme();
    Partial all = combined();
    const double value = double_of(all.value);
    if (task.summary == Summary::softmax) all.spread = sum_of_powers(value);
    if (task.summary == Summary::moments || task.summary == Summary::squares) {
      const bool centres = task.summary == Summary::moments;
      all.spread = sum_of_squares(centres ? value / static_cast<double>(all.count) : 0);
    }
    return all;
  }
};

SW_KERNEL_CODE void finish_row(const ReduceArguments& task, int64_t row, const Partial& all) {
  const auto put = [&](int result, Word x) {
    store_wide(task.result_type, task.launch.operands[1 + result], row, x);
  };
  const auto count = static_cast<double>(all.count);
  switch (task.summary) {
    case Summary::combined: return put(0, all.value);
    case Summary::position: return put(0, all.count);
    case Summary::softmax: put(0, all.value); return put(1, word_of(all.spread));
    case Summary::mean: return put(0, word_of(double_of(all.value) / count));
    default:
      put(0, word_of(double_of(all.value) / count));
      put(1, word_of(1 / std::sqrt(all.spread / count + task.epsilon)));
      put(2, word_of(all.spread / count));
  }
}

SW_KERNEL_CODE void run_item(const ReduceArguments& task, int64_t item) {
  int64_t slow = item;
  const int64_t fast =
      peel(slow, task.lanes_are_adjacent ? task.lanes : task.launch.items / task.lanes);
  const int64_t row = task.lanes_are_adjacent ? slow : fast;
  const Lane lane{task, offset_of(task.rows, row), task.lanes_are_adjacent ? fast : slow};
  const Partial all = lane.summary();
  if (task.lanes == 1) return finish_row(task, row, all);
  reinterpret_cast<Partial*>(task.launch.operands[1])[item] = all;
}

SW_KERNEL_CODE void run_item(const ScanArguments& task, int64_t item) {
  char* const* operands = task.launch.operands;
  const Lines& lines = task.lines;
  int64_t outer = item;
  const int64_t inner = peel(outer, lines.inner);
  const int64_t begin = peel(outer, (lines.length - 1) / task.chunk + 1) * task.chunk;
  Word total = begin == 0 || operands[2] == nullptr ? identity(task.reduction, task.type)
                                                    : load(SW_U64, operands[2], item);
  for (int64_t i = begin; i < lesser(begin + task.chunk, lines.length); ++i) {
    const int64_t step = task.reverse ? lines.length - 1 - i : i;
    const int64_t at = (outer * lines.length + step) * lines.inner + inner;
    const Word before = total;
    total = combine(task.reduction, task.type, total, load_wide(task.type, operands[0], at));
    if (operands[1] != nullptr) {
      store_wide(task.result_type, operands[1], at, task.exclusive ? before : total);
    }
  }
  if (operands[3] != nullptr) store(SW_U64, operands[3], item, total);
}

}  // namespace samewise::cuda
