// Elementwise nodes as terms of a chain.
#include <cmath>

#include "lower/ops.hpp"

namespace samewise::onednn {
namespace {

int64_t mode_of(const Node& node) {
  for (const char* name : {"division", "rounding", "comparison", "form"}) {
    if (node.has(name)) return node.integer(name);
  }
  return 0;
}

// The a and b below, if the parameters are constants.
std::optional<std::array<View, 2>> constant_coefficients(Plan& plan, const Node& node,
                                                         const Views& views) {
  std::array<std::vector<float>, 4> parameters;
  for (size_t i = 0; i < 4; ++i) {
    if (views[i + 1].dtype != SW_F32 || !plan.is_constant(views[i + 1])) return std::nullopt;
    parameters[i] = plan.read_vector(views[i + 1]);
  }
  auto& [scale, bias, mean, variance] = parameters;
  const auto epsilon = static_cast<float>(node.real("epsilon"));
  for (size_t c = 0; c < scale.size(); ++c) {
    scale[c] /= std::sqrt(variance[c] + epsilon);
    bias[c] -= mean[c] * scale[c];
  }
  return {{plan.constant(SW_F32, std::move(scale)), plan.constant(SW_F32, std::move(bias))}};
}

// x * a + b. The two vectors get small steps of their own, so that each root is taken once.
Term batch_norm(Plan& plan, Chain& chain, const Node& node, Term x, const Views& views) {
  const int64_t axis = sdk::Layout(node.text("layout")).channel;
  const std::optional<std::array<View, 2>> known = constant_coefficients(plan, node, views);
  const auto coefficient = [&](bool is_shift) {
    if (known) return chain.read((*known)[is_shift ? 1 : 0].broadcast_along({axis}, chain.shape()));
    Chain vector(plan, views[1].shape);
    const auto read = [&](size_t i) { return vector.cast(vector.read(views[i]), SW_F32); };
    const Term shifted_variance =
        vector.apply(SW_OP_ADD, {read(4), vector.number(SW_F32, node.real("epsilon"))});
    Term term = vector.apply(SW_OP_DIV, {read(1), vector.apply(SW_OP_SQRT, {shifted_variance})});
    if (is_shift)
      term = vector.apply(SW_OP_SUB, {read(2), vector.apply(SW_OP_MUL, {read(3), term})});
    const View values = vector.write(term, "batch_norm coefficients");
    return chain.read(values.broadcast_along({axis}, chain.shape()));
  };
  const Term scaled = chain.apply(SW_OP_MUL, {chain.cast(x, SW_F32), coefficient(false)});
  return chain.cast(chain.apply(SW_OP_ADD, {scaled, coefficient(true)}), x.dtype);
}

// The ops of kernels/functions-inl.hpp: those that it has in f32 and f64, and those only in f32.
bool is_library_function(const Node& node) {
  return node.is_any_of({SW_OP_EXP, SW_OP_EXPM1, SW_OP_LOG, SW_OP_LOG1P, SW_OP_POW, SW_OP_ERF,
                         SW_OP_SIN, SW_OP_COS, SW_OP_TAN, SW_OP_ASIN, SW_OP_ACOS, SW_OP_ATAN,
                         SW_OP_ATAN2, SW_OP_SINH, SW_OP_COSH, SW_OP_TANH, SW_OP_ASINH, SW_OP_ACOSH,
                         SW_OP_ATANH});
}

bool is_smooth_activation(const Node& node) {
  return node.is_any_of({SW_OP_SIGMOID, SW_OP_SILU, SW_OP_GELU, SW_OP_SOFTPLUS, SW_OP_RSQRT});
}

// The usual kind, which has a kernel.
bool is_byte_quantize(const Node& node) {
  return node.op() == SW_OP_QUANTIZE && node.input(0).dtype == SW_F32 &&
         (node.output().dtype == SW_U8 || node.output().dtype == SW_I8) &&
         node.integer("rounding") == SW_ROUND_HALF_TO_EVEN;
}

// Of bytes, or of a bias. Taken whole, it is folded however large its constants are.
bool is_usual_dequantize(const Node& node) {
  if (node.op() != SW_OP_DEQUANTIZE || node.output().dtype != SW_F32) return false;
  const sw_dtype stored = node.input(0).dtype;
  return stored == SW_U8 || stored == SW_I8 || stored == SW_I32;
}

Term dequantize(Chain& chain, const Terms& terms) {
  const sw_dtype stored = terms[0].dtype;
  if (stored != SW_I32) {
    return chain.apply(stored == SW_U8 ? FusedOp::dequantize_u8 : FusedOp::dequantize_i8, SW_F32,
                       terms);
  }
  const Term steps =
      chain.apply(SW_OP_SUB, {chain.cast(terms[0], SW_I64), chain.cast(terms[2], SW_I64)});
  return chain.apply(SW_OP_MUL, {chain.cast(steps, SW_F32), terms[1]});
}

bool is_exact_elementwise(const Node& node) {
  return node.is_any_of(
      {SW_OP_ADD,     SW_OP_SUB,     SW_OP_MUL,     SW_OP_DIV,        SW_OP_REM,
       SW_OP_NEG,     SW_OP_ABS,     SW_OP_SIGN,    SW_OP_SQRT,       SW_OP_MINIMUM,
       SW_OP_MAXIMUM, SW_OP_ROUND,   SW_OP_COMPARE, SW_OP_SELECT,     SW_OP_AND,
       SW_OP_OR,      SW_OP_XOR,     SW_OP_NOT,     SW_OP_SHIFT_LEFT, SW_OP_SHIFT_RIGHT,
       SW_OP_CAST,    SW_OP_BITCAST, SW_OP_RELU,    SW_OP_LEAKY_RELU, SW_OP_CLIP});
}

}  // namespace

bool is_elementwise_in_f64(const Node& node) {
  return is_exact_elementwise(node) || is_library_function(node);
}

bool is_elementwise(const Node& node) {
  return is_elementwise_in_f64(node) || is_smooth_activation(node) || is_byte_quantize(node) ||
         is_usual_dequantize(node) || (node.op() == SW_OP_BATCH_NORM && !node.flag("training"));
}

Term lower_elementwise(Plan& plan, Chain& chain, const Node& node, const Terms& terms) {
  const Term x = terms[0];
  switch (node.op()) {
    case SW_OP_CAST:
      return chain.cast(x, node.dtype("to"), node.integer("rounding"), node.integer("overflow"));
    case SW_OP_BITCAST: return {x.id, node.dtype("to")};
    case SW_OP_CLIP:
      return chain.apply(SW_OP_MINIMUM, {chain.apply(SW_OP_MAXIMUM, {x, terms[1]}), terms[2]});
    case SW_OP_QUANTIZE:
      return chain.apply(terms[2].dtype == SW_U8 ? FusedOp::quantize_u8 : FusedOp::quantize_i8,
                         terms[2].dtype, terms);
    case SW_OP_DEQUANTIZE: return dequantize(chain, terms);
    case SW_OP_LEAKY_RELU: {
      if (x.dtype == SW_F32) {
        return chain.apply(FusedOp::leaky_relu, SW_F32,
                           {x, chain.number(SW_F32, node.real("alpha"))});
      }
      const Term below = chain.apply(SW_OP_COMPARE, {x, chain.number(x.dtype, 0)}, SW_COMPARE_LT);
      const Term leak = chain.apply(SW_OP_MUL, {x, chain.number(x.dtype, node.real("alpha"))});
      return chain.apply(SW_OP_SELECT, {below, leak, x});
    }
    case SW_OP_BATCH_NORM: return batch_norm(plan, chain, node, x, plan.operands_of(node));
    // It throws for an op that has no kernel.
    default: return chain.apply(node.op(), terms, mode_of(node));
  }
}

}  // namespace samewise::onednn
