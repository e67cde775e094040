// Activations.
#include <cmath>

#include "import/families.hpp"

namespace samewise::onnx {
namespace {

Values lower_prelu(Call& call) {
  const Value x = call.operand(0);
  return {select(x < 0, x * broadcast(call.operand(1), x.shape()), x)};
}

Values lower_clip(Call& call) {
  const Value x = call.operand(0);
  // An infinite limit saturates to the end of an integer type's range.
  const auto limit = [&](size_t operand, std::string_view name, double none) {
    if (call.has(operand)) return reshape(call.operand(operand), {});
    return full(call.graph(), x.dtype(), {}, call.real(name, none));
  };
  return {clip(x, limit(1, "min", -HUGE_VAL), limit(2, "max", HUGE_VAL))};
}

Value chosen_gelu(const Value& x, Call& call) {
  return gelu(x, call.choice("approximate", {{"none", SW_GELU_ERF}, {"tanh", SW_GELU_TANH}}));
}

template <Value (*Gate)(const Value&, Call&)>
Values lower_gated(Call& call) {
  const Value a = call.operand(0);
  const Value b = with_shape(call.operand(1), a.shape(), "B");
  return {cast(Gate(widened(a), call) * widened(b), a.dtype())};
}

template <Value (*Formula)(const Value&, Call&)>
Values lower_formula(Call& call) {
  return {cast(Formula(widened(call.operand(0)), call), call.operand(0).dtype())};
}

Value hard_sigmoid(const Value& x, Call& call) {
  return clip(x * call.real("alpha") + call.real("beta"), 0, 1);
}
Value hard_swish(const Value& x, Call&) { return x * clip(x * (1.0 / 6) + 0.5, 0, 1); }
Value elu(const Value& x, Call& call) { return select(x < 0, expm1(x) * call.real("alpha"), x); }
Value selu(const Value& x, Call& call) { return elu(x, call) * call.real("gamma"); }
Value softsign(const Value& x, Call&) { return x / (abs(x) + 1); }
Value mish(const Value& x, Call&) { return x * tanh(softplus(x)); }
Value thresholded_relu(const Value& x, Call& call) { return select(x > call.real("alpha"), x, 0); }

Value celu(const Value& x, Call& call) {
  const double alpha = call.real("alpha");
  return select(x < 0, expm1(x / alpha) * alpha, x);
}

Value swish(const Value& x, Call& call) {
  const double alpha = call.real("alpha");
  return alpha == 1 ? silu(x) : x * sigmoid(x * alpha);
}

Values lower_shrink(Call& call) {
  const Value x = as_real(call.operand(0));
  const double limit = call.real("lambd");
  const double bias = call.real("bias");
  return {
      cast(select(x < -limit, x + bias, select(x > limit, x - bias, 0)), call.operand(0).dtype())};
}

}  // namespace

Lowerings activation_lowerings() {
  return {
      {"Relu", lower_directly<SW_OP_RELU>},
      {"LeakyRelu", [](Call& c) { return leaky_relu(c.operand(0), c.real("alpha")); }},
      {"PRelu", lower_prelu},
      {"Clip", lower_clip},
      {"Sigmoid", lower_directly<SW_OP_SIGMOID>},
      {"Softplus", lower_directly<SW_OP_SOFTPLUS>},
      {"Gelu", [](Call& c) { return chosen_gelu(c.operand(0), c); }},
      {"HardSigmoid", lower_formula<hard_sigmoid>},
      {"HardSwish", lower_formula<hard_swish>},
      {"Elu", lower_formula<elu>},
      {"Selu", lower_formula<selu>},
      {"Celu", lower_formula<celu>},
      {"Softsign", lower_formula<softsign>},
      {"Mish", lower_formula<mish>},
      {"Swish", lower_formula<swish>},
      {"SwiGLU", lower_gated<swish>},
      {"GeGLU", lower_gated<chosen_gelu>},
      {"ThresholdedRelu", lower_formula<thresholded_relu>},
      {"Shrink", lower_shrink},
  };
}

}  // namespace samewise::onnx
