// Pooling, and its partial inverse.
#include "import/families.hpp"
#include "import/sliding.hpp"

namespace samewise::onnx {
namespace {

Sliding pool_sliding(Call& call, const Value& x) {
  return Sliding::resolved(call, spatial_sizes(x, "the input"), call.ints("kernel_shape"));
}

// Where in x the first of each window's largest elements is, or its first NaN.
Value places_of_maxima(const Value& x, const Value& y, const Sliding& s, bool is_column_major) {
  const Graph& graph = x.graph();
  const Value planes = as_matrix(x, 2);
  const int64_t area = size_of(planes, 1);
  const Value places = s.places(graph);
  const Value read = gather(planes, places, 1, SW_INDEX_FILL);
  const Value wins = equal(read, expand_dims(as_matrix(y, 2), 1)) | not_equal(read, read);
  Value first = reduce(select(wins & (places >= 0), places, area), SW_REDUCE_MIN, {1});
  if (is_column_major) {
    const Value counted = reshape(positions(graph, area), {s.input.rbegin(), s.input.rend()});
    first = gather(reshape(transpose(counted), {area}), first, 0);
  }
  return reshape(first + positions(graph, size_of(planes, 0), 1) * area, y.shape());
}

Values lower_max_pool(Call& call) {
  const Value x = call.operand(0);
  const Sliding s = pool_sliding(call, x);
  const Value y = max_pool(x, s.taps, s.pool_options());
  const bool is_column_major = call.flag("storage_order");
  if (!call.wants(1)) return {y};
  return {y, places_of_maxima(x, y, s, is_column_major)};
}

// The indices are into the result, whether "output_shape" or the attributes give its shape.
Values lower_max_unpool(Call& call) {
  const Value x = call.operand(0);
  const Sliding s(call, spatial_sizes(x, "the input"), call.ints("kernel_shape"));
  Shape shape = sizes_of(x, 0, 2);
  for (size_t i = 0; i < s.input.size(); ++i) {
    const int64_t reach = checked_add(checked_mul(s.input[i] - 1, s.strides[i]), s.taps[i]);
    shape.push_back(reach - s.low[i] - s.high[i]);
  }
  if (call.has(2)) shape = call.known_shape(2);
  if (std::ssize(shape) != x.rank()) invalid("output_shape must have {} sizes", x.rank());
  const int64_t count = checked_bytes(SW_U8, shape);
  const Value places = with_shape(call.operand(1), x.shape(), "the indices");
  // The scatter drops what is out of range, so the check needs only the extremes.
  if (element_count(x.shape()) > 0) {
    call.checked_positions(stack({min(places, all_axes(x)), max(places, all_axes(x))}), count);
  }
  return {reshape(scatter(full(call.graph(), x.dtype(), {count}, 0), places, x, 0), shape)};
}

template <class Sum>
Values norms_by(Call& call, const Sum& total) {
  const int64_t p = call.positive_integer("p");
  const Value x = abs(widened(call.operand(0)));
  const Value y = p == 1   ? total(x)
                  : p == 2 ? sqrt(total(x * x))
                           : pow(total(pow(x, p)), 1 / static_cast<double>(p));
  return {cast(y, call.operand(0).dtype())};
}

Values lower_lp_pool(Call& call) {
  Sliding s = pool_sliding(call, call.operand(0));
  // As padding the overhang counts, so that every window has one divisor.
  for (size_t i = 0; i < s.high.size(); ++i) s.high[i] += std::exchange(s.overhang[i], 0);
  return norms_by(call, [&](const Value& powers) {
    return avg_pool(powers, s.taps, s.pool_options(), true) * extent(s.taps);
  });
}

Values lower_global_lp_pool(Call& call) {
  return norms_by(call, [](const Value& x) { return sum(x, axis_range(2, x.rank()), true); });
}

}  // namespace

Value average_windows(Call& call, const Value& x) {
  const Sliding s = pool_sliding(call, x);
  return avg_pool(x, s.taps, s.pool_options(), call.flag("count_include_pad"));
}

Value global_average(Call&, const Value& x) { return mean(x, axis_range(2, x.rank()), true); }

Lowerings pooling_lowerings() {
  return {
      {"MaxPool", lower_max_pool},
      {"MaxUnpool", lower_max_unpool, {2}},
      {"AveragePool", [](Call& c) { return average_windows(c, c.operand(0)); }},
      {"LpPool", lower_lp_pool},
      {"GlobalAveragePool", [](Call& c) { return global_average(c, c.operand(0)); }},
      {"GlobalLpPool", lower_global_lp_pool},
      {"GlobalMaxPool",
       [](Call& c) { return max(c.operand(0), axis_range(2, c.operand(0).rank()), true); }},
  };
}

}  // namespace samewise::onnx
