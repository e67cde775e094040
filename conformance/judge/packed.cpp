// The bound of packed_matmul: that of a matmul whose factors are bands.
#include "conformance/judge/bounds.hpp"

namespace samewise::conformance {
namespace {

// Half a step of 127, with room for a step that is itself rounded.
constexpr double int8_error = 0.51 / 127;

// [K, N]. Each weight is its true value, or that rounded to the type.
Expected packed_weights(const JudgedNode& judged, int64_t block) {
  const sw_dtype dtype = judged.dtypes[0];
  const int64_t bits = judged.node.integer("bits");
  const int64_t depth = judged.value(0).shape()[1];
  const int64_t columns = judged.shapes[0][1];
  const Tensor bytes = judged.value(1).plain();
  const Ball scales(*judged.operands[2]);
  const Numbers zero_points = numbers_of(judged.value(3));
  Numbers weights(depth * columns);
  Numbers radius(weights.size());
  for (int64_t i = 0; i < std::ssize(weights); ++i) {
    const int64_t byte = bytes.elements<const uint8_t>()[i * bits / 8];
    const auto code = static_cast<double>((byte >> (i * bits % 8)) % (1 << bits));
    const double steps = code - zero_points[i / block];
    const int64_t at = i % depth * columns + i / depth;
    weights[at] = steps * scales.centre[i / block];
    radius[at] = std::abs(steps) * scales.radius_at(i / block);
  }
  Expected w = around(dtype, {depth, columns}, std::move(weights), radius);
  return w.low == w.high ? exactly(w.value) : w;
}

Expected in_eight_bits(const Expected& given, int64_t block) {
  Ball x(given);
  Numbers radius(x.centre.size());
  for (size_t start = 0; start < radius.size(); start += block) {
    double largest = 0;
    for (size_t i = start; i < start + block; ++i) {
      if (std::isfinite(x.centre[i]))
        largest = std::max(largest, std::abs(x.centre[i]) + x.radius_at(i));
    }
    for (size_t i = start; i < start + block; ++i)
      radius[i] = x.radius_at(i) + int8_error * largest;
  }
  return around(given.value.dtype(), given.value.shape(), std::move(x.centre), radius);
}

}  // namespace

Judge::Results packed_matmul_bound(const JudgedNode& judged) {
  const Judge::Operands& in = judged.operands;
  if (!in[1]->is_exact() || !in[3]->is_exact()) return allow_any_results(judged);
  const int64_t block = judged.value(1).shape()[2] * 8 / judged.node.integer("bits");
  const bool may_round = judged.node.is("activations", SW_ACTIVATIONS_INT8) ||
                         (judged.judge.allow() & SW_ALLOW_INT8) != 0;
  const Expected x = may_round ? in_eight_bits(*in[0], block) : *in[0];
  const Expected w = packed_weights(judged, block);
  const Node product{SW_OP_MATMUL, {}, {{"result_type", judged.dtypes[0]}}};
  return judged.judge.expect(product, {&x, &w}, judged.is_last);
}

}  // namespace samewise::conformance
