// Reductions, running reductions and sorting. Each row is walked in order by one thread.
#include <algorithm>

#include "call.hpp"
#include "offsets.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

void reduce(const Call& call) {
  const Rows rows(call.in(), call.ints("axes"));
  const bool averages = call.op() == SW_OP_MEAN;
  const int64_t reduction = averages ? int64_t{SW_REDUCE_SUM} : call.integer("reduction");
  with_accumulator(call.in().dtype, reduction, [&]<class Number>(Number) {
    const Elements<Number> x(call.in());
    const Elements<Number> y(call.out());
    const auto none = identity<Number>(reduction, call.in().dtype);
    call.for_each(rows.count(), rows.length(), [&](int64_t row) {
      Number total = none;
      for (const int64_t i : rows[row]) total = combine(reduction, total, x[i]);
      y.store(row, averages ? total / static_cast<Number>(rows.length()) : total);
    });
  });
}

void cumulative(const Call& call) {
  const Rows rows(call.in(), call.integer("axis"));
  const int64_t reduction = call.integer("reduction");
  const bool exclusive = call.flag("exclusive");
  const bool reverse = call.flag("reverse");
  with_accumulator(call.in().dtype, reduction, [&]<class Number>(Number) {
    const Elements<Number> x(call.in());
    const Elements<Number> y(call.out());
    const auto none = identity<Number>(reduction, call.in().dtype);
    call.for_each(rows.count(), rows.length(), [&](int64_t row) {
      const int64_t start = rows.starts[row];
      Number before = none;
      for (int64_t step = 0; step < rows.length(); ++step) {
        const int64_t i = start + rows.within[reverse ? rows.length() - 1 - step : step];
        const Number after = combine(reduction, before, x[i]);
        y.store(i, exclusive ? before : after);
        before = after;
      }
    });
  });
}

void arg_reduce(const Call& call) {
  const Rows rows(call.in(), call.integer("axis"));
  const bool largest = call.integer("reduction") == SW_REDUCE_MAX;
  const bool last = call.integer("tie") == SW_TIE_LAST;
  const Elements<long double> x(call.in());
  auto* y = sdk::origin<int64_t>(call.out());
  call.for_each(rows.count(), rows.length(), [&](int64_t row) {
    long double best = 0;
    int64_t index = 0;
    for (const int64_t i : rows[row]) {
      const long double value = largest ? x[i] : -x[i];
      if (index == 0 || is_nan(value) || value > best || (last && value == best)) {
        best = value;
        y[row] = index;
      }
      if (is_nan(value)) break;
      ++index;
    }
  });
}

struct Ranked {
  long double value;
  int64_t index;
};

bool sorts_below(long double a, long double b) { return a < b || (is_nan(b) && !is_nan(a)); }

// top_k is a sort whose results are shorter along the axis.
void sort(const Call& call) {
  const Rows rows(call.in(), call.integer("axis"));
  const Rows results(call.out(), call.integer("axis"));
  const bool descending = call.flag(call.op() == SW_OP_SORT ? "descending" : "largest");
  const auto comes_first = [=](const Ranked& a, const Ranked& b) {
    if (sorts_below(a.value, b.value)) return !descending;
    if (sorts_below(b.value, a.value)) return descending;
    return a.index < b.index;
  };
  const Elements<long double> x(call.in());
  const Elements<long double> values(call.out(0));
  auto* indices = sdk::origin<int64_t>(call.out(1));
  auto* scratch = call.scratch<Ranked>(call.threads() * rows.length());
  call.for_each(rows.count(), rows.length(), [&](int64_t row, int64_t worker) {
    Ranked* ranked = scratch + worker * rows.length();
    int64_t count = 0;
    for (const int64_t i : rows[row]) {
      ranked[count] = {x[i], count};
      ++count;
    }
    std::sort(ranked, ranked + count, comes_first);
    for (const int64_t i : results[row]) {
      values.store(i, ranked->value);
      indices[i] = ranked->index;
      ++ranked;
    }
  });
}

}  // namespace

Kernels reduction_kernels() {
  return {
      {SW_OP_REDUCE, reduce},         {SW_OP_MEAN, reduce}, {SW_OP_CUMULATIVE, cumulative},
      {SW_OP_ARG_REDUCE, arg_reduce}, {SW_OP_SORT, sort},   {SW_OP_TOP_K, sort},
  };
}

}  // namespace samewise::reference
