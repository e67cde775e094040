// Arrays that are made from sizes and numbers.
#include <algorithm>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

template <int Number>
Term filled(FunctionCall& call) {
  if (call.operand_count() == 1) return call.operand(0).filled(Number);
  return call.filled({call.dtype("dtype"), call.ints("shape")}, Number);
}

Term arange(FunctionCall& call) {
  const int64_t start = call.has("stop") ? call.integer("start") : 0;
  const int64_t stop = call.integer_or("stop", call.integer("start"));
  const int64_t step = call.integer("step");
  if (step == 0) refuse("the step is 0");
  // Without a sign, no distance overflows.
  const auto [low, high] = std::minmax(start, stop);
  const uint64_t distance = static_cast<uint64_t>(high) - low;
  const uint64_t stride = step > 0 ? step : -static_cast<uint64_t>(step);
  const bool is_empty = step > 0 ? start >= stop : start <= stop;
  Term counted = call.iota({is_empty ? 0 : static_cast<int64_t>((distance - 1) / stride + 1)}, 0);
  if (start != 0 || step != 1) counted = counted * call.i64(step) + call.i64(start);
  return cast(counted, call.dtype("dtype"));
}

Term linspace(FunctionCall& call) {
  const int64_t count = call.integer("num");
  const double start = call.real("start");
  const double stop = call.real("stop");
  const Term places = cast(call.iota({count}, 0), SW_F64);
  const auto steps = static_cast<double>(std::max<int64_t>(count - call.flag("endpoint"), 1));
  const Term numbers = places * ((stop - start) / steps) + start;
  // The steps need not add up to the end exactly.
  const Term exact = select(compare(places, SW_COMPARE_EQ, steps), places.filled(stop), numbers);
  const bool is_whole = is_integer(call.dtype("dtype"));
  return cast(exact, call.dtype("dtype"), is_whole ? SW_ROUND_FLOOR : 0);
}

Term eye(FunctionCall& call) {
  const int64_t rows = call.integer("rows");
  const Term ones_at = call.iota({rows, 1}, 0) + call.i64(call.integer("k"));
  const Term columns = call.iota({call.integer_or("columns", rows)}, 0);
  return cast(compare(columns, SW_COMPARE_EQ, ones_at), call.dtype("dtype"));
}

Term one_hot(FunctionCall& call) {
  const Term x = call.operand(0);
  if (!is_integer(x.dtype())) refuse("indices must be integers, not ", dtype_text(x.dtype()));
  const int64_t axis = resolve_axis(call.integer("axis"), x.rank() + 1);
  const Term classes = call.iota(joined({call.integer("classes")}, Ints(x.rank() - axis, 1)), 0);
  return cast(compare(expand_dims(as_index(x), {axis}), SW_COMPARE_EQ, classes),
              call.dtype("dtype"));
}

}  // namespace

FunctionDefs making_functions() {
  return {
      {"zeros(shape: ints, dtype: dtype = f32)", "Zeros, which take no memory.", filled<0>},
      {"ones(shape: ints, dtype: dtype = f32)", "Ones, which take no memory.", filled<1>},
      {"zeros_like(x)", "Zeros in the type and shape of x.", filled<0>},
      {"ones_like(x)", "Ones in the type and shape of x.", filled<1>},
      {"arange(start: int, stop: int = None, step: int = 1, dtype: dtype = i64)",
       "The integers of Python's `range`.", arange},
      {"linspace(start: float, stop: float, num: int = 50, endpoint: bool = True, "
       "dtype: dtype = f32)",
       "Evenly spaced numbers, computed in f64.", linspace},
      {"eye(rows: int, columns: int = None, k: int = 0, dtype: dtype = f32)",
       "A matrix with ones on its diagonal k. By default it is square.", eye},
      {"one_hot(indices, classes: int, axis: int = -1, dtype: dtype = f32)",
       "A new axis has a one at each index. An index outside 0 to classes - 1 gives only zeros.",
       one_hot},
  };
}

}  // namespace samewise::core::array
