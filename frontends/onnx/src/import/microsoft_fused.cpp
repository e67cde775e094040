// The layers that ONNX Runtime's optimisers fuse, in the domain com.microsoft.
#include "import/families.hpp"
#include "import/products.hpp"
#include "import/quantised.hpp"
#include "import/sliding.hpp"

namespace samewise::onnx {
namespace {

// x, plus the operand if it is given.
Value plus_operand(const Call& call, const Value& x, size_t operand) {
  return call.has(operand) ? x + broadcast(cast(call.operand(operand), x.dtype()), x.shape()) : x;
}

template <int Form>
Values lower_biased_gelu(Call& call) {
  return {gelu(plus_operand(call, call.operand(0), 1), Form)};
}

Values lower_quick_gelu(Call& call) {
  const double alpha = call.real("alpha", 1.702F);
  if (alpha == 1) return {silu(call.operand(0))};
  const Value x = widened(call.operand(0));
  return {cast(x * sigmoid(x * alpha), call.operand(0).dtype())};
}

Values lower_fused_matmul(Call& call) {
  const auto arranged = [&](size_t operand, std::string_view batch, std::string_view matrix) {
    Value x = call.operand(operand);
    if (call.flag(batch)) x = moveaxis(x, 0, -2);
    return call.flag(matrix) && x.rank() > 1 ? moveaxis(x, -1, -2) : x;
  };
  const Value a = arranged(0, "transBatchA", "transA");
  const Value b = arranged(1, "transBatchB", "transB");
  const double alpha = call.real("alpha", 1);
  return {alpha == 1 ? matmul(a, b) : cast(matmul(widened(a), widened(b)) * alpha, a.dtype())};
}

Value fused_activation(Call& call, const Value& x, const Reals& parameters) {
  if (!call.has("activation")) return x;
  const std::string name = call.text("activation");
  const auto p = [&](size_t i) {
    if (i >= parameters.size()) invalid("the activation {} lacks a parameter", name);
    return parameters[i];
  };
  if (name == "Relu") return relu(x);
  if (name == "Tanh") return tanh(x);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "Softplus") return softplus(x);
  if (name == "Softsign") return x / (abs(x) + 1);
  if (name == "LeakyRelu") return leaky_relu(x, p(0));
  if (name == "Clip") return clip(x, p(0), p(1));
  if (name == "HardSigmoid") return clip(x * p(0) + p(1), 0, 1);
  if (name == "ThresholdedRelu") return select(x > p(0), x, 0);
  if (name == "Elu") return select(x < 0, expm1(x) * p(0), x);
  if (name == "Selu") return select(x < 0, expm1(x) * p(0), x) * p(1);
  unsupported("the activation \"{}\" is not supported", name);
}

Values lower_fused_conv(Call& call) {
  const Value y = plus_operand(call, convolve(call), 3);
  return {fused_activation(call, y, call.reals_if_any("activation_params"))};
}

Values lower_fused_gemm(Call& call) {
  // No activation has both a beta and a gamma.
  Reals parameters;
  for (const char* name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (call.has(name)) parameters.push_back(call.real(name));
  }
  return {fused_activation(call, gemm(call), parameters)};
}

// Over the last axis, in the type of x. `shift` may be empty.
Value normalised(Call& call, const Value& x, const Value& scale, const Value& shift, bool centres) {
  const double epsilon = call.real("epsilon", 1e-12F);
  const Shape row = {size_of(x, -1)};
  const Value gamma = cast(with_shape(scale, row, "gamma"), x.dtype());
  if (!centres) return rms_norm(x, gamma, epsilon);
  return layer_norm(x, gamma, shift ? cast(shift, x.dtype()) : full(x.graph(), x.dtype(), row, 0),
                    epsilon);
}

template <bool Centres>
Values lower_skip_norm(Call& call) {
  const sw_dtype dtype = call.operand(0).dtype();
  const Value x =
      plus_operand(call, plus_operand(call, widened(call.operand(0)), 1), Centres ? 4 : 3);
  const Value y =
      normalised(call, x, call.operand(2), Centres ? call.optional_operand(3) : Value(), Centres);
  if (!call.wants(1) && !call.wants(2)) return {cast(y, dtype), {}, {}, cast(x, dtype)};
  const Value average =
      Centres ? mean(x, {-1}, true)
              : full(call.graph(), x.dtype(), joined(sizes_of(x, 0, x.rank() - 1), {1}), 0);
  const Value spread = mean((x - average) * (x - average), {-1}, true);
  return {cast(y, dtype), cast(average, SW_F32),
          cast(rsqrt(spread + call.real("epsilon", 1e-12F)), SW_F32), cast(x, dtype)};
}

// `rows(operand, indices)` gives those rows of a table, as floats; `whole(operand)` all of it.
template <class Rows, class Whole>
Values embedded(Call& call, const Value& given_positions, const Rows& rows, const Whole& whole) {
  call.ignore("mask_index_type");
  const Value words = with_rank(call.operand(0), 2, "input_ids");
  const auto look_up = [&](size_t table, const Value& indices) {
    const int64_t count = size_of(with_rank(call.operand(table), 2, "an embedding"), 0);
    return rows(table, call.checked_positions(indices, count));
  };
  Value x = look_up(2, words);
  const Value places =
      given_positions ? given_positions : positions(call.graph(), size_of(words, 1));
  x = x + broadcast(look_up(3, places), x.shape());
  if (call.has(1)) x = x + broadcast(look_up(4, call.operand(1)), x.shape());
  const Value lengths =
      call.has(7)
          ? cast(sum(equal(with_shape(call.operand(7), words.shape(), "the mask"), 1), 1), SW_I32)
          : full(call.graph(), SW_I32, {size_of(words, 0)}, 0);
  return {normalised(call, x, whole(5), whole(6), true), lengths, x};
}

Values lower_embed_norm(Call& call) {
  Values results = embedded(
      call, call.optional_operand(8),
      [&](size_t table, const Value& at) { return widened(gather(call.operand(table), at, 0)); },
      [&](size_t operand) { return call.operand(operand); });
  for (const size_t i : {0, 2}) results[i] = cast(results[i], call.operand(2).dtype());
  return results;
}

Values lower_quantised_embed_norm(Call& call) {
  const auto stored = [&](size_t i) { return Quantised::of(call, i, i + 6, i + 11); };
  return embedded(
      call, {},
      [&](size_t table, const Value& at) {
        Quantised rows = stored(table);
        rows.q = gather(rows.q, at, 0);
        return rows.real();
      },
      [&](size_t operand) { return stored(operand).real(); });
}

}  // namespace

Lowerings microsoft_fused_lowerings() {
  return {
      {"com.microsoft.Gelu", taking<lower_biased_gelu<SW_GELU_ERF>, 1>},
      {"com.microsoft.BiasGelu", taking<lower_biased_gelu<SW_GELU_ERF>, 2>},
      {"com.microsoft.FastGelu", taking<lower_biased_gelu<SW_GELU_TANH>, 2>},
      {"com.microsoft.QuickGelu", taking<lower_quick_gelu, 1>},
      {"com.microsoft.FusedMatMul", taking<lower_fused_matmul, 2>},
      {"com.microsoft.TransposeMatMul", taking<lower_fused_matmul, 2>},
      {"com.microsoft.FusedConv", taking<lower_fused_conv, 4>},
      {"com.microsoft.FusedGemm", taking<lower_fused_gemm, 3>},
      {"com.microsoft.SkipLayerNormalization", taking<lower_skip_norm<true>, 5>},
      {"com.microsoft.SkipSimplifiedLayerNormalization", taking<lower_skip_norm<false>, 4>},
      {"com.microsoft.EmbedLayerNormalization", taking<lower_embed_norm, 9>},
      {"com.microsoft.QEmbedLayerNormalization", taking<lower_quantised_embed_norm, 18>},
  };
}

}  // namespace samewise::onnx
