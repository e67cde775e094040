// Reductions, running sums and the largest elements.
#include <cmath>

#include "import/families.hpp"

namespace samewise::onnx {
namespace {

template <int Reduction>
Value reduced(const Value& x, const Ints& axes) {
  return reduce(x, Reduction, axes);
}

Value average(const Value& x, const Ints& axes) {
  if (is_float(x.dtype())) return mean(x, axes);
  int64_t count = 1;
  for (const int64_t axis : axes) count = checked_mul(count, x.shape()[axis]);
  // The sum may leave the range that the mean is in.
  return sum(x, axes) / count;
}

Value sum_of_squares(const Value& x, const Ints& axes) {
  const Value wide = widened(x);
  return reduce(wide * wide, SW_REDUCE_SUM, axes);
}
Value norm_1(const Value& x, const Ints& axes) { return reduce(abs(x), SW_REDUCE_SUM, axes); }
Value log_sum(const Value& x, const Ints& axes) { return log(sum(as_real(x), axes)); }

Value norm_2(const Value& given, const Ints& axes) {
  const Value x = as_real(given);
  const Value scale = scale_for_squares(x, axes);
  const Value norm = sqrt(sum_of_squares(x * scale, axes));
  return norm / reshape(scale, norm.shape());
}

Value log_sum_exp(const Value& x, const Ints& axes) { return logsumexp(as_real(x), axes); }

Value with_kept_axes(Call& call, const Value& y, const Ints& axes) {
  return call.flag("keepdims") ? expand_dims(y, axes) : y;
}

template <Value (*Formula)(const Value&, const Ints&)>
Values lower_reduce(Call& call) {
  const Value x = call.operand(0);
  Ints axes = resolve_axes(call.list("axes", 1).value_or(Ints()), x.rank());
  if (!call.flag("noop_with_empty_axes") && axes.empty()) axes = all_axes(x);
  return {with_kept_axes(call, cast(Formula(x, axes), x.dtype()), axes)};
}

template <int Reduction>
Values lower_arg_reduce(Call& call) {
  const Value x = call.operand(0);
  const int64_t axis = resolve_axis(call.integer("axis"), x.rank());
  const int64_t tie = call.flag("select_last_index") ? SW_TIE_LAST : SW_TIE_FIRST;
  return {with_kept_axes(call, arg_reduce(x, Reduction, axis, tie), {axis})};
}

template <int Reduction>
Values lower_cumulative(Call& call) {
  const Value x = call.operand(0);
  return {cumulative(x, Reduction, call.known_integer(1), call.flag("exclusive"),
                     call.flag("reverse"), x.dtype())};
}

Value log_add_exp(const Value& a, const Value& b) {
  const Value larger = maximum(a, b);
  // Where the larger is infinite, so is the result, and the difference would be NaN.
  const Value shift = select(abs(larger) < HUGE_VAL, larger, 0);
  return larger + log1p(exp(minimum(minimum(a, b) - shift, 0)));
}

// Each round doubles the run of elements that a result covers. One shift for the whole axis would
// lose the prefixes that are far below its largest element.
Values lower_log_cum_sum_exp(Call& call) {
  Value y = widened(call.operand(0));
  const int64_t axis = resolve_axis(call.integer("axis"), y.rank());
  const int64_t size = size_of(y, axis);
  for (int64_t done = 1; done < size && element_count(y.shape()) > 0; done = checked_mul(done, 2)) {
    const Value rest =
        log_add_exp(slice(y, axis, 0, size - done), slice(y, axis, done, size - done));
    y = concat({slice(y, axis, 0, done), rest}, axis);
  }
  return {cast(y, call.operand(0).dtype())};
}

Values lower_top_k(Call& call) {
  call.ignore("sorted");  // With sorted = 0, any order is right.
  const int64_t k = call.has(1) ? call.known_integer(1) : call.integer("k");
  const auto [values, indices] =
      top_k(call.operand(0), k, call.integer("axis"), call.integer("largest", 1) != 0);
  return {values, indices};
}

}  // namespace

Lowerings reduction_lowerings() {
  return {
      {"ReduceSum", lower_reduce<reduced<SW_REDUCE_SUM>>, {1}},
      {"ReduceProd", lower_reduce<reduced<SW_REDUCE_PRODUCT>>, {1}},
      {"ReduceMax", lower_reduce<reduced<SW_REDUCE_MAX>>, {1}},
      {"ReduceMin", lower_reduce<reduced<SW_REDUCE_MIN>>, {1}},
      {"ReduceMean", lower_reduce<average>, {1}},
      {"ReduceSumSquare", lower_reduce<sum_of_squares>, {1}},
      {"ReduceL1", lower_reduce<norm_1>, {1}},
      {"ReduceL2", lower_reduce<norm_2>, {1}},
      {"ReduceLogSum", lower_reduce<log_sum>, {1}},
      {"ReduceLogSumExp", lower_reduce<log_sum_exp>, {1}},
      {"ArgMax", lower_arg_reduce<SW_REDUCE_MAX>},
      {"ArgMin", lower_arg_reduce<SW_REDUCE_MIN>},
      {"CumSum", lower_cumulative<SW_REDUCE_SUM>, {1}},
      {"CumProd", lower_cumulative<SW_REDUCE_PRODUCT>, {1}},
      {"LogCumSumExp", lower_log_cum_sum_exp},
      {"TopK", lower_top_k, {1}},
  };
}

}  // namespace samewise::onnx
