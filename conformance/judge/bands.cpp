#include "conformance/judge/bands.hpp"

namespace samewise::conformance {

JudgedNode::JudgedNode(const Judge& by, const Node& of, const Judge::Operands& on, bool last)
    : judge(by), node(of), operands(on), is_last(last) {
  const BuiltGraph built = Case::of(node, values()).build();
  for (const Value& result : built.results[0]) {
    dtypes.push_back(result.dtype());
    shapes.push_back(result.shape());
  }
  accuracy = sw_node_accuracy(built.graph.nodes()[0]);
}

std::vector<Numbers> JudgedNode::in_f64(const std::vector<Numbers>& numbers) const {
  Tensors tensors = values();
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!is_float(tensors[i].dtype())) continue;
    // The reference only reads its inputs.
    auto* data = const_cast<double*>(numbers[i].data());
    tensors[i] = numbers[i].empty() ? Tensor::empty(SW_F64, tensors[i].shape())
                                    : Tensor::wrap(SW_F64, tensors[i].shape(), {}, data);
  }
  return list_of(judge.compute(node.returning(SW_F64), tensors), numbers_of);
}

Ball::Ball(const Expected& expected)
    : centre(expected.is_exact() ? numbers_of(expected.value) : expected.truth) {
  if (expected.is_exact()) return;
  radius.resize(centre.size());
  for (size_t i = 0; i < centre.size(); ++i) {
    const double low = expected.low[i];
    const double high = expected.high[i];
    if (!is_uncertain(expected, i)) {
      centre[i] = low;
    } else if (expected.also[i] == 0 && std::isfinite(high - low) && std::isfinite(centre[i])) {
      radius[i] = std::max(high - centre[i], centre[i] - low);
    } else {
      centre[i] = std::isfinite(centre[i]) ? centre[i] : 0;
      radius[i] = infinity;
    }
  }
}

std::vector<Ball> balls_of(const JudgedNode& judged) {
  return list_of(judged.operands, [](const Expected* operand) { return Ball(*operand); });
}

void pin(Expected& expected, size_t i, double x) {
  expected.low[i] = expected.high[i] = x;
  const bool sign_counts = x == 0 && !expected.any_zero_sign && is_float(expected.value.dtype());
  expected.also[i] = sign_counts ? signed_zero : 0;
}

Expected banded(Expected expected) {
  if (!expected.is_exact()) return expected;
  expected.low = expected.high = expected.truth = numbers_of(expected.value);
  expected.also.resize(expected.truth.size());
  for (size_t i = 0; i < expected.truth.size(); ++i) {
    if (expected.truth[i] == 0) pin(expected, i, expected.truth[i]);
  }
  return expected;
}

void allow_anything(Expected& expected, size_t i) {
  expected.low[i] = -infinity;
  expected.high[i] = infinity;
  expected.also[i] = is_float(expected.value.dtype()) ? also_nan : 0;
}

Expected anything_like(const Tensor& value) {
  Expected expected = banded({value});
  for (size_t i = 0; i < expected.low.size(); ++i) allow_anything(expected, i);
  return expected;
}

Judge::Results allow_any_results(const JudgedNode& judged) {
  return list_of(judged.computed(), anything_like);
}

Expected at_truth(sw_dtype dtype, const Shape& shape, Numbers truth) {
  Expected e{.value = tensor_of(dtype, shape, truth), .low = truth, .high = truth};
  e.also.resize(truth.size());
  e.truth = std::move(truth);
  return e;
}

Expected around(sw_dtype dtype, const Shape& shape, Numbers truth, const Numbers& radius) {
  const Format format = Format::of(dtype);
  Expected e = at_truth(dtype, shape, std::move(truth));
  for (size_t i = 0; i < e.truth.size(); ++i) {
    if (std::isnan(e.truth[i])) continue;
    const double low = e.truth[i] - radius[i];
    const double high = e.truth[i] + radius[i];
    e.low[i] = std::min(low, format.nearest(low));
    e.high[i] = std::max(high, format.nearest(high));
    if (!std::isfinite(radius[i])) allow_anything(e, i);
  }
  return e;
}

bool is_uncertain(const Expected& expected, size_t i) {
  const double low = expected.low[i];
  const double high = expected.high[i];
  if (std::isnan(low)) return (expected.also[i] & also_infinite) != 0;
  return (expected.also[i] & (also_nan | also_infinite)) != 0 || low != high ||
         std::signbit(low) != std::signbit(high);
}

namespace {

Tensor ends(const Expected& expected, bool high) {
  if (expected.is_exact()) return expected.value;
  const sw_dtype dtype = expected.value.dtype();
  const Format format = Format::of(dtype);
  Numbers numbers = high ? expected.high : expected.low;
  for (size_t i = 0; i < numbers.size(); ++i) {
    double& x = numbers[i];
    if ((expected.also[i] & also_infinite) != 0) x = high ? infinity : -infinity;
    if (is_float(dtype)) x = high ? format.up(x) : format.down(x);
    if (!is_float(dtype) || dtype == SW_F8E4M3FN) x = std::clamp(x, lowest(dtype), highest(dtype));
  }
  return tensor_of(dtype, expected.value.shape(), numbers);
}

}  // namespace

Tensor low_ends(const Expected& expected) { return ends(expected, false); }
Tensor high_ends(const Expected& expected) { return ends(expected, true); }

}  // namespace samewise::conformance
