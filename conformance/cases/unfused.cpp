// Attention, norms and activations in primitive ops, and the products into which they are fused.
#include <numbers>

#include "conformance/cases/case_builder.hpp"

namespace samewise::conformance {
namespace {

constexpr int64_t key_count = 21;

// The scores of queries [batch, heads, L, D], each side times that factor.
Value scores_of(CaseBuilder& s, const Value& q, double factor = 1) {
  Shape shape = q.shape();
  shape[2] = key_count;
  const Value k = transpose(s.input(shape), {0, 1, 3, 2});
  if (factor == 1) return matmul(q, k);
  const Value scaled = q * factor;
  return matmul(scaled, k * factor);
}

Values weighted_values(CaseBuilder& s, const Value& weights) {
  const Shape shape = weights.shape();
  return {matmul(weights, s.input({shape[0], shape[1], key_count, 11}))};
}

Value causal_mask(CaseBuilder& s, const Value& q, int64_t lead) {
  const Shape shape = {q.shape()[2], key_count};
  return s.input(generated(
      SW_BOOL, shape, [=](int64_t i) { return i % key_count <= i / key_count + lead ? 1 : 0; }));
}

Values biased_attention(CaseBuilder& s, const Value& q) {
  const Value scores = scores_of(s, q) / 3.0;
  return weighted_values(s, softmax(scores + s.input({q.shape()[0], 1, 1, key_count})));
}

Values masked_attention(CaseBuilder& s, const Value& q) {
  const Value scores = scores_of(s, q) * 0.25;
  return weighted_values(s, softmax(select(causal_mask(s, q, 3), scores, -1e30)));
}

// The first query sees no key.
Values guarded_attention(CaseBuilder& s, const Value& q) {
  const Value scores = scores_of(s, q, 0.6);
  const Value zero = full(s.graph, s.dtype, {}, 0);
  const Value weights = softmax(scores + select(causal_mask(s, q, -1), zero, -HUGE_VAL));
  return weighted_values(s, select(not_equal(weights, weights), 0.0, weights));
}

Values rms_norm_by_inverse(CaseBuilder& s, const Value& x) {
  const Value y = x * (1.0 / sqrt(mean(pow(x, 2.0), {1}, true) + 0x1p-20));
  return {s.weight({x.shape()[1]}, 0.5, 2) * y};
}

Values channel_norm(CaseBuilder& s, const Value& x) {
  const Value centred = x - mean(x, {1}, true);
  const Value y = centred / sqrt(mean(centred * centred, {1}, true) + 0x1p-20);
  return {s.biased(y * s.weight({x.shape()[1], 1, 1}, 0.5, 2))};
}

Value erf_gelu(const Value& x) { return x * (erf(x / std::numbers::sqrt2) + 1.0) * 0.5; }
Value hard_swish(const Value& x) { return x * clip(x * (1.0 / 6) + 0.5, 0.0, 1.0); }

Value tanh_gelu(const Value& x) {
  const Value half = x * 0.5;
  return half * (tanh((x + pow(x, 3.0) * 0.044715) * 0.7978845608) + 1.0);
}

Values gated_dense(CaseBuilder& s, const Value& x) {
  const Value gate = s.dense(x, 40);
  const Value up = s.dense(x, 40);
  return {gate * sigmoid(gate) * up};
}

Values joined_convs(CaseBuilder& s, const Value& x) {
  const Value left = relu(s.convolved(x, 17, 1));
  return {max_pool(concat({left, hard_swish(s.convolved(x, 16))}, 1), {2, 2})};
}

}  // namespace

std::vector<Pattern> unfused_patterns() {
  const Shape queries = {2, 3, 13, 9};
  const Shape image = {2, 19, 6, 7};
  const Shape rows = {13, 35};
  using S = CaseBuilder&;
  using X = const Value&;
  return {
      {"written_attention", queries, biased_attention},
      {"written_attention_one_query", {2, 3, 1, 9}, biased_attention},
      {"written_masked_attention", queries, masked_attention},
      {"written_guarded_attention", queries, guarded_attention},
      {"written_rms_norm", rows, rms_norm_by_inverse},
      {"written_channel_norm", image, channel_norm},
      {"written_tanh_gelu", rows, [](S, X x) { return tanh_gelu(x); }},
      {"written_hard_swish", rows, [](S, X x) { return hard_swish(x); }},
      {"matmul_written_gelu", rows, [](S s, X x) { return erf_gelu(s.dense(x, 70)); }},
      {"matmul_gated", rows, gated_dense},
      {"depthwise_hard_swish", image,
       [](S s, X x) { return hard_swish(s.biased(s.convolved(x, 19, 5, 19))); }},
      {"convs_concat", image, joined_convs},
  };
}

}  // namespace samewise::conformance
