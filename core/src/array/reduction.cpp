// Reductions and sorting. Results have NumPy's types.
#include <bit>
#include <cmath>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

// Bools and integers are summed and multiplied in 64 bits.
Term accumulator(const Term& x) {
  return is_floating(x.dtype()) ? x : cast(x, is_unsigned(x.dtype()) ? SW_U64 : SW_I64);
}

Term reduce_operand(FunctionCall& call, const Term& x, bool keeps_axes) {
  const Ints axes = call.axes(x.rank());
  const Term y = call.add_op({x}, {{"axes", axes}, {"result_type", int64_t{x.dtype()}}})[0];
  return keeps_axes ? expand_dims(y, axes) : y;
}

Term reduce_as_given(FunctionCall& call) {
  return reduce_operand(call, call.operand(0), call.flag("keepdims"));
}

Term accumulate(FunctionCall& call) {
  return reduce_operand(call, accumulator(call.operand(0)), call.flag("keepdims"));
}

Term reduce_truths(FunctionCall& call) {
  return reduce_operand(call, cast(call.operand(0), SW_BOOL), call.flag("keepdims"));
}

// In f32 for a 16-bit float, whose squares would overflow.
Term wide_variance(FunctionCall& call) {
  const Term x = float_operand(call).widened();
  const Term centred = x - reduce_operand(call, x, true);
  const Term mean = reduce_operand(call, centred * centred, call.flag("keepdims"));
  if (call.real("ddof") == 0) return mean;
  const double count = count_along(x.shape(), call.axes(x.rank()));
  return mean * (count > call.real("ddof") ? count / (count - call.real("ddof")) : HUGE_VAL);
}

Term variance(FunctionCall& call) { return cast(wide_variance(call), call.operand(0).dtype()); }

Term deviation(FunctionCall& call) {
  return cast(apply(SW_OP_SQRT, wide_variance(call)), call.operand(0).dtype());
}

// A binary search for all values at once. NaN is the largest, as in `sort`.
Term search_sorted(FunctionCall& call) {
  const Term sorted = call.operand(0);
  const Term x = call.operand(1);
  if (sorted.rank() != 1) refuse("the sorted array is ", sorted.type().text(), ", and no vector");
  const int64_t size = sorted.shape()[0];
  const Term is_nan = compare(x, SW_COMPARE_NE, x);
  Term count = call.filled({SW_I64, x.shape()}, 0);
  for (auto step = static_cast<int64_t>(std::bit_floor<uint64_t>(size)); step > 0; step /= 2) {
    const Term place = count + call.i64(step - 1);
    const Term element = gather(sorted, 0, place, SW_INDEX_CLAMP);
    const Term is_before = call.flag("right")
                               ? apply(SW_OP_OR, compare(element, SW_COMPARE_LE, x), is_nan)
                               : select(is_nan, compare(element, SW_COMPARE_EQ, element),
                                        compare(element, SW_COMPARE_LT, x));
    const Term is_inside = compare(place, SW_COMPARE_LT, call.i64(size));
    count = select(apply(SW_OP_AND, is_inside, is_before), count + call.i64(step), count);
  }
  return count;
}

Term log_sum_exp(FunctionCall& call) {
  const Term x = float_operand(call).widened();
  const Ints axes = call.axes(x.rank());
  const Term largest = expand_dims(reduce(x, SW_REDUCE_MAX, axes), axes);
  // Shifting by an infinity would give NaN, where the result is that infinity.
  const Term is_finite = compare(apply(SW_OP_ABS, largest), SW_COMPARE_LT, HUGE_VAL);
  const Term shift = select(is_finite, largest, largest.filled(0));
  const Term total = reduce_operand(call, apply(SW_OP_EXP, x - shift), call.flag("keepdims"));
  return cast(apply(SW_OP_LOG, total) + reshape(shift, total.shape()), call.operand(0).dtype());
}

template <size_t Result>
Term along_axis(FunctionCall& call) {
  const auto [x, axis] = operand_and_axis(call);
  return call.add_op({x}, {{"axis", axis}})[Result];
}

Terms running_total(FunctionCall& call) {
  const auto [x, axis] = operand_and_axis(call);
  const Term wide = accumulator(x);
  return call.add_op({wide}, {{"axis", axis}, {"result_type", int64_t{wide.dtype()}}});
}

}  // namespace

Term float_operand(const FunctionCall& call, size_t index) {
  const Term x = call.operand(index);
  if (is_floating(x.dtype())) return x;
  refuse("it is for floats, not ", dtype_text(x.dtype()), "; use .astype or cast first");
}

FunctionDefs reduction_functions() {
  const std::string with_ddof =
      "(x, axis: ints = None, *, keepdims: bool = False, ddof: float = 0)";
  const std::string over_axes = "(x, axis: ints = None, *, keepdims: bool = False)";
  const std::string running = "(x, axis = None, *, exclusive = False, reverse = False)";
  return {
      {"reduce(x, reduction, axis: ints = None, *, keepdims: bool = False)", nullptr,
       reduce_as_given},
      {"sum" + over_axes + " as reduce(reduction=sum)",
       "Bools and integers are summed in 64 bits; `reduce` keeps the type.", accumulate},
      {"prod" + over_axes + " as reduce(reduction=product)", "The product, in the type of `sum`.",
       accumulate},
      {"max" + over_axes + " as reduce(reduction=max)",
       "The largest element, or NaN if there is one.", reduce_as_given},
      {"min" + over_axes + " as reduce(reduction=min)",
       "The smallest element, or NaN if there is one.", reduce_as_given},
      {"any" + over_axes + " as reduce(reduction=max)", "Whether some element is not zero.",
       reduce_truths},
      {"all" + over_axes + " as reduce(reduction=min)", "Whether no element is zero.",
       reduce_truths},
      {"mean" + over_axes, nullptr,
       [](FunctionCall& c) { return reduce_operand(c, float_operand(c), c.flag("keepdims")); }},
      {"var" + with_ddof + " as mean",
       "The sum of the squared distances from the mean, over their count less `ddof`.", variance},
      {"stddev" + with_ddof + " as mean", "The square root of `var`. Python also calls it `std`.",
       deviation},
      {"logsumexp" + over_axes + " as reduce(reduction=sum)",
       "log(sum(exp(x))), shifted so that it does not overflow.", log_sum_exp},
      {"arg_reduce(x, reduction, axis, tie = first)"},
      {"argmax(x, axis = None, *, tie = first) as arg_reduce(reduction=max)", nullptr,
       along_axis<0>},
      {"argmin(x, axis = None, *, tie = first) as arg_reduce(reduction=min)", nullptr,
       along_axis<0>},
      {"cumsum" + running + " as cumulative(reduction=sum)", "Running sums, in the type of `sum`.",
       running_total},
      {"cumprod" + running + " as cumulative(reduction=product)",
       "Running products, in the type of `sum`.", running_total},
      {"sort(x, axis: int? = -1, *, descending = False)", nullptr, along_axis<0>},
      {"argsort(x, axis: int? = -1, *, descending = False) as sort",
       "The indices that `sort` takes.", along_axis<1>},
      {"searchsorted(sorted, x, *, right: bool = False)",
       "For each element of x, how many of the vector `sorted` are less; with `right`, no greater.",
       search_sorted},
      {"top_k(x, k, axis = -1, *, largest = True) -> 2",
       "The values and their indices. The lower index wins a tie."},
  };
}

}  // namespace samewise::core::array
