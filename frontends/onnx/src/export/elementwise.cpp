// The export of elementwise ops.
#include "export/exporter.hpp"

namespace samewise::onnx {
namespace {

constexpr std::pair<sw_op, const char*> same_ops[] = {
    {SW_OP_ADD, "Add"},     {SW_OP_SUB, "Sub"},         {SW_OP_MUL, "Mul"},
    {SW_OP_NEG, "Neg"},     {SW_OP_ABS, "Abs"},         {SW_OP_SIGN, "Sign"},
    {SW_OP_SQRT, "Sqrt"},   {SW_OP_MINIMUM, "Min"},     {SW_OP_MAXIMUM, "Max"},
    {SW_OP_EXP, "Exp"},     {SW_OP_LOG, "Log"},         {SW_OP_POW, "Pow"},
    {SW_OP_ERF, "Erf"},     {SW_OP_SIN, "Sin"},         {SW_OP_COS, "Cos"},
    {SW_OP_TAN, "Tan"},     {SW_OP_ASIN, "Asin"},       {SW_OP_ACOS, "Acos"},
    {SW_OP_ATAN, "Atan"},   {SW_OP_SINH, "Sinh"},       {SW_OP_COSH, "Cosh"},
    {SW_OP_TANH, "Tanh"},   {SW_OP_ASINH, "Asinh"},     {SW_OP_ACOSH, "Acosh"},
    {SW_OP_ATANH, "Atanh"}, {SW_OP_SELECT, "Where"},    {SW_OP_RELU, "Relu"},
    {SW_OP_SILU, "Swish"},  {SW_OP_SIGMOID, "Sigmoid"}, {SW_OP_SOFTPLUS, "Softplus"}};

void emit_broadcasting(Exporter& e, const std::string& op_type, AttributeMap attributes = {}) {
  e.emit({op_type, e.broadcast_names(), {}, std::move(attributes)});
}

void export_bitwise(Exporter& e, const std::string& op_type) {
  emit_broadcasting(e, e.result().dtype == SW_BOOL ? op_type : "Bitwise" + op_type);
}

void export_rem(Exporter& e) {
  const bool truncates = e.integer("division") == SW_DIVISION_TRUNCATE;
  if (!truncates && is_float(e.result().dtype)) unsupported("ONNX's Mod of floats truncates");
  emit_broadcasting(e, "Mod", {{"fmod", int64_t{truncates}}});
}

void export_compare(Exporter& e) {
  if (e.integer("comparison") == SW_COMPARE_NE) {
    return e.emit({"Not", {e.step({"Equal", e.broadcast_names()}, SW_BOOL)}});
  }
  emit_broadcasting(e, e.spelled("comparison", {{SW_COMPARE_EQ, "Equal"},
                                                {SW_COMPARE_LT, "Less"},
                                                {SW_COMPARE_LE, "LessOrEqual"},
                                                {SW_COMPARE_GT, "Greater"},
                                                {SW_COMPARE_GE, "GreaterOrEqual"}}));
}

void export_cast(Exporter& e) {
  const sw_dtype from = e.operand(0).dtype;
  const sw_dtype to = e.result().dtype;
  const bool saturates = e.integer("overflow") == SW_OVERFLOW_SATURATE;
  AttributeMap attributes = {{"to", element_type_of(to)}};
  if (to == SW_F8E4M3FN || to == SW_F8E5M2) {
    if (saturates && from == to) unsupported("ONNX's Cast to the same type may change nothing");
    // Before opset 24, ONNX had another rule for saturating an infinity.
    e.need_opset(saturates ? 24 : 19);
    attributes["saturate"] = int64_t{saturates};
  } else if (is_float(from) && is_integer(to)) {
    if (e.integer("rounding") != SW_ROUND_TOWARD_ZERO) unsupported("ONNX's Cast truncates");
  } else if (saturates && from != SW_BOOL && to != SW_BOOL) {
    unsupported("ONNX's Cast does not saturate");
  }
  emit_broadcasting(e, "Cast", attributes);
}

void export_clip(Exporter& e) {
  Names names = {e.name_of(e.operand(0))};
  for (const size_t i : {1, 2}) {
    const sw_value& limit = e.unbroadcast(e.operand(i));
    if (varying_axis(limit, limit.rank) != -1) unsupported("ONNX's Clip takes scalar limits");
    names.push_back(e.reshaped(limit, {}));
  }
  e.emit({"Clip", names});
}

void export_quantisation(Exporter& e, const char* op_type) {
  const sw_value& scale = e.unbroadcast(e.operand(1));
  const sw_value& zero = e.unbroadcast(e.operand(2));
  const std::optional<int64_t> axis = varying_axis(scale, e.result().rank);
  if (!axis || axis != varying_axis(zero, e.result().rank)) {
    unsupported("in ONNX the scale and the zero point are scalars, or vary along one axis");
  }
  if ((zero.dtype == SW_I32 || is_float(zero.dtype)) &&
      std::ranges::any_of(e.elements(zero).to_doubles(), [](double z) { return z != 0; })) {
    unsupported("in ONNX the zero point of an i32 or an 8-bit float is 0");
  }
  const Shape shape = *axis < 0 ? Shape() : Shape{e.result().shape[*axis]};
  Node node{op_type, {e.name_of(e.operand(0)), e.reshaped(scale, shape), e.reshaped(zero, shape)}};
  if (*axis >= 0) node.attributes["axis"] = *axis;
  e.need_opset(19);  // The oldest form that ONNX's own evaluator has.
  e.emit(node);
}

}  // namespace

bool export_elementwise(Exporter& e) {
  if (e.node().op == SW_OP_ADD && export_biased_convolution(e)) return true;
  for (const auto& [op, op_type] : same_ops) {
    if (op == e.node().op) return emit_broadcasting(e, op_type), true;
  }
  switch (e.node().op) {
    case SW_OP_DIV:
      emit_broadcasting(
          e, e.spelled("division", {{SW_DIVISION_TRUE, "Div"}, {SW_DIVISION_TRUNCATE, "Div"}}));
      break;
    case SW_OP_ROUND:
      emit_broadcasting(e, e.spelled("rounding", {{SW_ROUND_HALF_TO_EVEN, "Round"},
                                                  {SW_ROUND_FLOOR, "Floor"},
                                                  {SW_ROUND_CEIL, "Ceil"}}));
      break;
    case SW_OP_GELU:
      emit_broadcasting(
          e, "Gelu",
          {{"approximate", e.spelled("form", {{SW_GELU_ERF, "none"}, {SW_GELU_TANH, "tanh"}})}});
      break;
    case SW_OP_REM: export_rem(e); break;
    case SW_OP_COMPARE: export_compare(e); break;
    case SW_OP_AND: export_bitwise(e, "And"); break;
    case SW_OP_OR: export_bitwise(e, "Or"); break;
    case SW_OP_XOR: export_bitwise(e, "Xor"); break;
    case SW_OP_NOT: export_bitwise(e, "Not"); break;
    case SW_OP_SHIFT_LEFT: emit_broadcasting(e, "BitShift", {{"direction", "LEFT"}}); break;
    case SW_OP_SHIFT_RIGHT: emit_broadcasting(e, "BitShift", {{"direction", "RIGHT"}}); break;
    case SW_OP_CAST: export_cast(e); break;
    case SW_OP_LEAKY_RELU: emit_broadcasting(e, "LeakyRelu", {{"alpha", e.real("alpha")}}); break;
    case SW_OP_CLIP: export_clip(e); break;
    case SW_OP_QUANTIZE:
      e.spelled("rounding", {{SW_ROUND_HALF_TO_EVEN, ""}});
      export_quantisation(e, "QuantizeLinear");
      break;
    case SW_OP_DEQUANTIZE: export_quantisation(e, "DequantizeLinear"); break;
    default: return false;
  }
  return true;
}

}  // namespace samewise::onnx
