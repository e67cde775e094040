// Cases of several nodes: the patterns that backends fuse or rewrite, and random graphs.
#include "conformance/cases/case_builder.hpp"

namespace samewise::conformance {
namespace {

// Each gets its first input, and makes the rest. Operands are made in separate statements, since
// the order in which arguments are evaluated would otherwise decide what the seed draws.
struct Pattern {
  const char* name;
  Shape shape;
  std::function<Values(CaseBuilder&, const Value&)> build;

  // The function gives one output, or a list.
  template <class Function>
  Pattern(const char* id, Shape input, Function function)
      : name(id),
        shape(std::move(input)),
        build([=](CaseBuilder& s, const Value& x) { return Values{function(s, x)}; }) {}
};

using S = CaseBuilder&;
using X = const Value&;

Value erf_gelu(const Value& x) { return x * (erf(x / std::numbers::sqrt2) + 1.0) * 0.5; }

// A fusion with the relu must keep y for its second reader.
Values also_output(const Value& y) { return {relu(y), y}; }
Value read_after_relu(const Value& y) { return relu(y) + y; }

std::vector<Pattern> fusion_patterns() {
  const Shape image = {2, 5, 6, 7};
  const Shape rows = {13, 35};
  return {
      {"conv_relu", image, [](S s, X x) { return relu(s.convolved(x, 19)); }},
      {"conv_bias", image, [](S s, X x) { return s.biased(s.convolved(x, 7)); }},
      {"conv_bias_relu", image, [](S s, X x) { return relu(s.biased(s.convolved(x, 7))); }},
      {"conv_clip", image, [](S s, X x) { return clip(s.convolved(x, 7), 0.0, 1.5); }},
      {"conv_leaky_relu", image, [](S s, X x) { return leaky_relu(s.convolved(x, 7), 0.25); }},
      {"conv_silu", image, [](S s, X x) { return silu(s.biased(s.convolved(x, 7, 1))); }},
      {"conv_norm", image, [](S s, X x) { return s.normalised(s.convolved(x, 7)); }},
      {"conv_bias_norm", image, [](S s, X x) { return s.normalised(s.biased(s.convolved(x, 7))); }},
      {"norm_conv", image, [](S s, X x) { return s.convolved(s.normalised(x), 4); }},
      {"conv_relu_norm", image, [](S s, X x) { return s.normalised(relu(s.convolved(x, 4))); }},
      {"depthwise_norm_relu", image,
       [](S s, X x) { return relu(s.normalised(s.convolved(x, 5, 3, 5))); }},
      {"conv_bias_norm_add_relu",
       {1, 32, 9, 9},
       [](S s, X x) { return relu(s.normalised(s.biased(s.convolved(x, 32))) + x); }},
      {"conv_relu_add", image, [](S s, X x) { return relu(s.convolved(x, 5, 1)) + x; }},
      {"conv_read_twice", image,
       [](S s, X x) -> Values {
         const Value y = s.biased(s.convolved(x, 5));
         return {relu(y) - y, y};
       }},
      {"conv_also_output", image, [](S s, X x) { return also_output(s.convolved(x, 5)); }},
      {"conv_read_after_relu", image, [](S s, X x) { return read_after_relu(s.convolved(x, 5)); }},
      {"matmul_also_output", rows,
       [](S s, X x) -> Values {
         const Value y = matmul(x, s.weight({35, 19}));
         return {relu(y + s.weight({19})), y};
       }},
      {"matmul_read_after_relu", rows, [](S s, X x) { return read_after_relu(s.dense(x, 19)); }},
      {"conv_relu_conv_pool", image,
       [](S s, X x) { return max_pool(s.convolved(relu(s.convolved(x, 8, 1)), 4), {2, 2}); }},
      {"pad_conv", image,
       [](S s, X x) { return s.convolved(pad(x, {0, 0, 1, 0}, {0, 0, 0, 2}, 1), 4); }},
      {"pad_max_pool", image,
       [](S, X x) { return max_pool(pad(x - 4.0, {0, 0, 1, 1}, {0, 0, 1, 1}), {3, 3}); }},
      {"matmul_relu", rows, [](S s, X x) { return relu(matmul(x, s.weight({35, 19}))); }},
      {"matmul_bias", rows, [](S s, X x) { return s.dense(x, 13); }},
      {"matmul_bias_relu", rows, [](S s, X x) { return relu(s.dense(x, 19)); }},
      {"matmul_bias_gelu", rows, [](S s, X x) { return gelu(s.dense(x, 19)); }},
      {"matmul_bias_scale", rows, [](S s, X x) { return s.dense(x, 19) * 0.375; }},
      {"matmul_subtracted", rows, [](S s, X x) { return x - s.dense(x, 35); }},
      {"transpose_matmul",
       {19, 19},
       [](S s, X x) { return matmul(transpose(x, {1, 0}), s.input({19, 19})); }},
      {"scaled_softmax", rows, [](S s, X x) { return softmax(x * -0.75 + s.input({35})); }},
      {"written_softmax", rows,
       [](S, X x) {
         const Value powers = exp(x - reduce(x, SW_REDUCE_MAX, {1}, true));
         return powers / sum(powers, {1}, true);
       }},
      {"written_gelu", rows, [](S, X x) { return erf_gelu(x); }},
      {"written_silu", rows, [](S, X x) { return x * sigmoid(x); }},
  };
}

// (x first a) second b, for two further inputs.
template <sw_op First, sw_op Second>
Value chained(CaseBuilder& s, const Value& x) {
  const Value partial = apply(First, {x, s.input(x.shape())});
  return apply(Second, {partial, s.input(x.shape())});
}

// Rewrites that hold for real numbers, but change the bits of floats.
std::vector<Pattern> exact_patterns() {
  const Shape line = {255};
  return {
      {"mul_add", line, chained<SW_OP_MUL, SW_OP_ADD>},
      {"mul_sub", line, chained<SW_OP_MUL, SW_OP_SUB>},
      {"scale_shift", line, [](S, X x) { return x * 1.7 + 0.3; }},
      {"add_add", line, chained<SW_OP_ADD, SW_OP_ADD>},
      {"add_constants", line, [](S, X x) { return x + 1000.0 - 999.0; }},
      {"mul_constants", line, [](S, X x) { return x * 1.7 * 0.3; }},
      {"sub_self", line, [](S, X x) { return apply(SW_OP_SUB, {x, x}); }},
      {"div_self", line, [](S, X x) { return x / apply(SW_OP_ABS, {x}); }},
      {"equal_self", line, [](S, X x) { return equal(x, x); }},
      {"not_less", line, [](S, X x) { return ~(x < 0.5); }},
      {"select_larger", line, [](S, X x) { return select(x > 0.5, x, 0.5); }},
      {"add_relu", line, [](S s, X x) { return relu(x + s.input(x.shape())); }},
      {"max_min", line, [](S, X x) { return minimum(maximum(x, -1.0), 1.0); }},
      {"root_squared", line, [](S, X x) { return sqrt(x * x); }},
      {"over_root", line, [](S s, X x) { return x / sqrt(abs(s.input(x.shape()))); }},
      {"inverse_round", line, [](S, X x) { return 1.0 / round(x); }},
      {"cast_f16_and_back", line,
       [](S s, X x) { return cast(cast(x, s.dtype == SW_F16 ? SW_BF16 : SW_F16), s.dtype); }},
      {"cast_i32_and_back", line,
       [](S s, X x) { return cast(cast(clip(x * 9.0, -99.0, 99.0), SW_I32), s.dtype); }},
      {"cast_bf16_add", line,
       [](S s, X x) {
         return cast(cast(x, s.dtype == SW_BF16 ? SW_F8E5M2 : SW_BF16), s.dtype) + x;
       }},
      {"two_transposes",
       {4, 4, 4},
       [](S, X x) { return transpose(transpose(x, {1, 2, 0}), {0, 2, 1}) + x; }},
      {"reversed_sum", line, [](S, X x) { return slice(-x, 0, 254, 255, -1) + abs(x); }},
      {"add_also_output", line, [](S, X x) { return also_output(x + x); }},
      {"add_read_after_relu", line, [](S, X x) { return read_after_relu(x + x); }},
      {"shared_value", line,
       [](S, X x) -> Values {
         const Value y = x + 1.0;
         return {-y * y, y};
       }},
  };
}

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

// Layers in the primitive ops that exporters write, which backends recognise and fuse.
std::vector<Pattern> unfused_patterns() {
  const Shape queries = {2, 3, 13, 9};
  const Shape image = {2, 19, 6, 7};
  const Shape rows = {13, 35};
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

Values unfused_layer_norm(CaseBuilder& s, const Value& x) {
  const Value centred = x - mean(x, {1}, true);
  const Value y = centred / sqrt(mean(pow(centred, 2.0), {1}, true) + 0x1p-16);
  const Value scaled = y * s.weight({x.shape()[1]}, 0.5, 2);
  return {scaled + s.weight({x.shape()[1]})};
}

// The one scale and zero point of a tensor of bytes.
struct ByteScale {
  double scale;
  int zero;
  sw_dtype dtype = SW_I8;

  Value quantised(const Value& x) const {
    return quantize(x, full(x.graph(), SW_F32, {}, scale), zero_in(x.graph()),
                    SW_ROUND_HALF_TO_EVEN);
  }
  Value rounded(const Value& x) const {
    return dequantize(quantised(x), full(x.graph(), SW_F32, {}, scale), zero_in(x.graph()));
  }
  Value zero_in(const Graph& graph) const { return full(graph, dtype, {}, zero); }
};

Value byte_weights(CaseBuilder& s, const Shape& shape) {
  return s.graph.constant(whole_numbers(-127, 127)(SW_I8, shape, 0, s.random));
}

Value dequantised_weights(CaseBuilder& s, const Shape& shape, const Shape& scales) {
  const Value bytes = byte_weights(s, shape);
  return dequantize(bytes, s.weight(scales, 1e-3, 3e-3), full(s.graph, SW_I8, {}, 0));
}

Value dequantised_conv(CaseBuilder& s, const Value& x, int64_t filters, int64_t taps,
                       int64_t groups = 1) {
  const Ints pads(2, taps / 2);
  const Shape kernel = {filters, x.shape()[1] / groups, taps, taps};
  const Value w = dequantised_weights(s, kernel, {filters, 1, 1, 1});
  return s.biased(conv(ByteScale{0.031, -14}.rounded(x), w,
                       {.pad_low = pads, .pad_high = pads, .groups = groups}));
}

Value dequantised_matmul(CaseBuilder& s, const Value& x) {
  const Value w = dequantised_weights(s, {x.shape().back(), 70}, {70});
  return matmul(ByteScale{0.031, 120, SW_U8}.rounded(x), w);
}

Value requantised_conv(CaseBuilder& s, const Value& x, int64_t filters, int64_t groups) {
  const ByteScale input{0.031, 120, SW_U8};
  const ConvOptions options{.pad_low = {1, 1},
                            .pad_high = {1, 1},
                            .groups = groups,
                            .x_zero = input.zero_in(s.graph),
                            .w_zero = full(s.graph, SW_I8, {}, 0)};
  const Value w = byte_weights(s, {filters, x.shape()[1] / groups, 3, 3});
  const Value sums = cast(conv(input.quantised(x), w, options), SW_F32);
  return ByteScale{1, 99, SW_U8}.quantised(sums * s.weight({filters, 1, 1}, 1e-3, 3e-3));
}

Value quantised_residual(CaseBuilder& s, const Value& x) {
  const Value other = ByteScale{0.03, 7}.rounded(s.input(x.shape()));
  return ByteScale{0.04, -50}.quantised(relu(ByteScale{0.02, -28}.rounded(x) + other));
}

// The layers of statically quantised networks, which backends compute in integers.
std::vector<Pattern> quantised_patterns() {
  const Shape image = {2, 19, 6, 7};
  static constexpr ByteScale out{0.027, -9};
  return {
      {"qdq_stem",
       {1, 3, 9, 9},
       [](S s, X x) { return out.quantised(dequantised_conv(s, x, 32, 3)); }},
      {"qdq_conv_relu", image,
       [](S s, X x) { return out.quantised(relu(dequantised_conv(s, x, 70, 1))); }},
      {"qdq_depthwise_clip", image,
       [](S s, X x) { return out.quantised(clip(dequantised_conv(s, x, 19, 3, 19), -1.0, 2.0)); }},
      {"qdq_conv_to_float", image, [](S s, X x) { return dequantised_conv(s, x, 7, 3); }},
      {"qdq_matmul", {13, 35}, [](S s, X x) { return out.quantised(dequantised_matmul(s, x)); }},
      {"qdq_one_term_to_float", {99, 1}, [](S s, X x) { return -dequantised_matmul(s, x); }},
      {"requantised_conv", image, [](S s, X x) { return requantised_conv(s, x, 24, 1); }},
      {"requantised_depthwise", image, [](S s, X x) { return requantised_conv(s, x, 19, 19); }},
      {"qdq_add_relu", image, quantised_residual},
      {"qdq_max_pool", image,
       [](S, X x) { return out.quantised(max_pool(out.rounded(x), {2, 2})); }},
      {"qdq_mean", image, [](S, X x) { return -mean(out.rounded(x), {2, 3}); }},
      {"qdq_concat", image,
       [](S, X x) {
         return out.quantised(concat({out.rounded(x), ByteScale{0.1, 3}.rounded(x)}, 1));
       }},
  };
}

Value random_step(CaseBuilder& s, const Value& a, const Value& b) {
  const int64_t last = a.shape().back();
  switch (s.random.between(0, 19)) {
    case 0: return a + b;
    case 1: return a - b;
    case 2: return a * b;
    case 3: return a / (abs(b) + 0.5);
    case 4: return maximum(a, b);
    case 5: return select(a < b, a, -b);
    case 6: return relu(a);
    case 7: return tanh(a);
    case 8: return sigmoid(a);
    case 9: return round(a * 4.0);
    case 10: return sqrt(abs(a));
    case 11: return a * s.weight({last}, -2, 2);
    case 12: return s.dense(a, last);
    case 13: return s.biased(s.convolved(a, a.shape()[1], s.random.pick(Ints{1, 3})));
    case 14: return s.normalised(a);
    case 15: return softmax(a, s.random.between(1, 3));
    case 16: return a - mean(b, {s.random.between(0, 3)}, true);
    case 17: return transpose(a, {0, 1, 3, 2});
    case 18: return concat({slice(a, 3, 1, last - 1), slice(b, 3, 0, 1)}, 3);
    default: return max_pool(a, {3, 3}, {.strides = {1, 1}, .pad_low = {1, 1}, .pad_high = {1, 1}});
  }
}

Values random_graph(CaseBuilder& s, const Value& x) {
  Values values = {x, s.input(x.shape())};
  for (int64_t steps = s.random.between(2, 6); steps > 0; --steps) {
    const Value other = s.random.pick(values);
    values.push_back(random_step(s, values.back(), other));
  }
  if (s.random.one_in(3)) return {values.back(), values[2]};
  return {values.back()};
}

void add_pattern(CaseList& cases, const char* family, const Pattern& pattern, sw_dtype dtype,
                 const Data& data, bool is_quick) {
  const auto fill = [=](Case& c, Random& random, int64_t) {
    CaseBuilder builder{dtype, random};
    const Values outputs = pattern.build(builder, builder.input(pattern.shape, data));
    c.take_graph(builder.with_outputs(outputs).pruned());
  };
  cases.add({std::string(family) + "/" + dtype_name(dtype) + "/" + pattern.name + "/" + data.name,
             0, dtype, quick_if(is_quick), fill});
}

}  // namespace

void add_pattern_cases(CaseList& cases) {
  for (const sw_dtype dtype : {SW_F32, SW_F16, SW_BF16, SW_F64}) {
    const bool is_main = dtype == SW_F32;
    const auto add = [&](const Pattern& pattern, const Data& data, bool is_quick) {
      add_pattern(cases, "fusion", pattern, dtype, data, is_quick);
    };
    for (const Pattern& pattern : fusion_patterns()) {
      add(pattern, data::scaled("random", 2), is_main || dtype == SW_F16);
      add(pattern, data::with("nan", nans, element_count(pattern.shape) / 3), is_main);
      add(pattern, data::with("infinities", infinities, element_count(pattern.shape) / 3), false);
    }
    for (const Pattern& pattern : exact_patterns()) {
      add(pattern, data::random(), dtype != SW_F64);
      add(pattern, data::special(), is_main);
    }
    for (const Pattern& pattern : is_main ? unfused_patterns() : std::vector<Pattern>{}) {
      add(pattern, data::scaled("random", 2), true);
      add(pattern, data::scaled("small", 0x1p-9), false);
      add(pattern, data::scaled("large", 40), false);
      add(pattern, data::with("nan", nans, element_count(pattern.shape) / 3), true);
      add(pattern, data::with("infinities", infinities, element_count(pattern.shape) / 3), false);
    }
    for (const Pattern& pattern : is_main ? quantised_patterns() : std::vector<Pattern>{}) {
      add(pattern, data::scaled("random", 2), true);
      add(pattern, data::scaled("small", 0x1p-6), false);
    }
    const Pattern norm{"written_layer_norm", {9, 4}, unfused_layer_norm};
    add(norm, data::random(), is_main);
    add(norm, data::scaled("large_mean", 1, is_half(dtype) ? 50 : 2e4), is_main);
    for (int i = 0; i < (is_main ? 200 : 40); ++i) {
      const int64_t side = 3 + i % 5 * (i % 3 + 1);
      Data data = i % 4 == 3 ? data::with("", nans, 200) : data::random();
      data.name = std::to_string(i);
      add_pattern(cases, "graph", {"drawn", {1 + i % 2, 1 + i % 7 * 3, side, side}, random_graph},
                  dtype, data, i < (is_main ? 30 : 4));
    }
  }
}

}  // namespace samewise::conformance
