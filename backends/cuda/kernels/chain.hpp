// The interpreter of elementwise chains of any type. Registers hold each element's own bits, so
// every instruction rounds as its node would alone, and fusing changes nothing. An op that is not
// here traps; ops/lowering.cpp lists those that are.
#pragma once

#include <numbers>

#include "kernels/numbers.hpp"

namespace samewise::cuda {

template <class T>
SW_KERNEL_CODE T rounded(T x, int rounding) {
  if (rounding == SW_ROUND_HALF_TO_EVEN) return std::rint(x);
  if (rounding == SW_ROUND_FLOOR) return std::floor(x);
  if (rounding == SW_ROUND_CEIL) return std::ceil(x);
  const T whole = std::trunc(x);
  if (rounding == SW_ROUND_TOWARD_ZERO) return whole;
  const T fraction = std::fabs(x - whole);
  const bool tie_goes_away =
      rounding == SW_ROUND_HALF_AWAY_FROM_ZERO || (rounding == SW_ROUND_HALF_UP) == (x > 0);
  const bool away = fraction > T(0.5) || (fraction == T(0.5) && tie_goes_away);
  return away ? whole + std::copysign(T(1), x) : whole;
}

// The hardware's conversion gives 0 or the lowest value for NaN, by type, and narrow types wrap.
SW_KERNEL_CODE Word whole_to_integer(sw_dtype to, double x) {
  if (x != x) return 0;
  const int value_bits = bits_of(to) - (is_signed(to) ? 1 : 0);
  const double limit = double_of(static_cast<Word>(1023 + value_bits) << 52U);
  if (x >= limit) return highest_integer(to);
  if (x <= (is_signed(to) ? -limit : 0)) return lowest_integer(to);
  return is_signed(to) ? static_cast<Word>(static_cast<int64_t>(x)) : static_cast<Word>(x);
}

SW_KERNEL_CODE Word real_to_float(const Instruction& cast, double x) {
  if (cast.overflow == SW_OVERFLOW_SATURATE) {
    const double highest = to_double(cast.type, highest_float(cast.type));
    if (std::fabs(x) > highest) x = std::copysign(highest, x);
  }
  return from_double(cast.type, x);
}

SW_KERNEL_CODE Word cast_integer(const Instruction& cast, Word x) {
  const sw_dtype to = cast.type;
  if (to == SW_BOOL) return x != 0 ? 1 : 0;
  const bool negative = is_signed(cast.from) && static_cast<int64_t>(x) < 0;
  if (is_float(to)) {
    Word size = negative ? -x : x;
    // Bits that f64 would round away become one sticky bit, so that there is a single rounding.
    if (to != SW_F64 && size >> 53U != 0 && (size & 0x7FFU) != 0) {
      size = (size & ~Word{0x7FF}) | 0x800U;
    }
    return real_to_float(cast, negative ? -static_cast<double>(size) : static_cast<double>(size));
  }
  if (cast.overflow == SW_OVERFLOW_WRAP) return x;
  if (negative) return is_signed(to) && x > lowest_integer(to) ? x : lowest_integer(to);
  return x < highest_integer(to) ? x : highest_integer(to);
}

SW_KERNEL_CALL Word cast_element(const Instruction& cast, Word bits) {
  if (!is_float(cast.from)) return cast_integer(cast, extended(cast.from, bits));
  const bool is_common = cast.type == SW_F32 || cast.type == SW_F16 || cast.type == SW_BF16;
  if (is_common && cast.from != SW_F64 && cast.overflow == SW_OVERFLOW_INFINITY) {
    return from_float(cast.type, to_float(cast.from, bits));
  }
  const double x = to_double(cast.from, bits);
  if (cast.type == SW_BOOL) return x != 0 ? 1 : 0;
  if (is_float(cast.type)) return real_to_float(cast, x);
  return whole_to_integer(cast.type, rounded(x, cast.mode));
}

template <class T>
SW_KERNEL_CODE bool holds(int comparison, T a, T b) {
  switch (comparison) {
    case SW_COMPARE_EQ: return a == b;
    case SW_COMPARE_NE: return a != b;
    case SW_COMPARE_LT: return a < b;
    case SW_COMPARE_LE: return a <= b;
    case SW_COMPARE_GT: return a > b;
    default: return a >= b;
  }
}

// CUDA's f32 forms of some of these may be off by the whole 4 ULP; its f64 forms by at most 3.
SW_KERNEL_CALL double function(sw_op op, double a, double b) {
  switch (op) {
    case SW_OP_REM: return std::fmod(a, b);
    case SW_OP_EXP: return std::exp(a);
    case SW_OP_EXPM1: return std::expm1(a);
    case SW_OP_LOG: return std::log(a);
    case SW_OP_LOG1P: return std::log1p(a);
    case SW_OP_POW: return std::pow(a, b);
    case SW_OP_ERF: return std::erf(a);
    case SW_OP_SIN: return std::sin(a);
    case SW_OP_COS: return std::cos(a);
    case SW_OP_TAN: return std::tan(a);
    case SW_OP_ASIN: return std::asin(a);
    case SW_OP_ACOS: return std::acos(a);
    case SW_OP_ATAN: return std::atan(a);
    case SW_OP_ATAN2: return std::atan2(a, b);
    case SW_OP_SINH: return std::sinh(a);
    case SW_OP_COSH: return std::cosh(a);
    case SW_OP_TANH: return std::tanh(a);
    case SW_OP_ASINH: return std::asinh(a);
    case SW_OP_ACOSH: return std::acosh(a);
    case SW_OP_ATANH: return std::atanh(a);
    default: return SW_TRAP();
  }
}

// The functions of common activations stay in f32, where they are within 2 ULP.
SW_KERNEL_CODE float function(sw_op op, float a, float b) {
  switch (op) {
    case SW_OP_EXP: return std::exp(a);
    case SW_OP_LOG: return std::log(a);
    case SW_OP_ERF: return std::erf(a);
    case SW_OP_TANH: return std::tanh(a);
    default: return static_cast<float>(function(op, double{a}, double{b}));
  }
}

template <class T>
SW_KERNEL_CODE T float_remainder(int division, T a, T b) {
  const T rest = function(SW_OP_REM, a, b);
  if (division == SW_DIVISION_TRUNCATE) return rest;
  if (rest == 0) return std::copysign(T(0), b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
}

// These three follow core's decompositions, from which the ops' bounds are derived.
template <class T>
SW_KERNEL_CODE T sigmoid(T x) {
  return 1 / (function(SW_OP_EXP, -x, x) + 1);
}

template <class T>
SW_KERNEL_CODE T gated(T x, T gate) {
  return x == T(-INFINITY) ? T(-0.0) : x * gate;
}

template <class T>
SW_KERNEL_CODE T gelu(int form, T x) {
  constexpr auto root_of_half = T(std::numbers::sqrt2 / 2);
  constexpr auto slope = T(std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  const T odd = form == SW_GELU_ERF
                    ? function(SW_OP_ERF, x * root_of_half, x)
                    : function(SW_OP_TANH, (x + x * x * x * T(0.044715)) * slope, x);
  return gated(x, (odd + 1) * T(0.5));
}

// fmax and fmin would drop a NaN.
template <class T>
SW_KERNEL_CODE T float_op(sw_op op, int mode, T a, T b) {
  switch (op) {
    case SW_OP_ADD: return a + b;
    case SW_OP_SUB: return a - b;
    case SW_OP_MUL: return a * b;
    case SW_OP_DIV: return a / b;
    case SW_OP_REM: return float_remainder(mode, a, b);
    case SW_OP_NEG: return -a;
    case SW_OP_ABS: return std::fabs(a);
    case SW_OP_SIGN: return a > 0 ? T(1) : a < 0 ? T(-1) : a;
    case SW_OP_SQRT: return std::sqrt(a);
    case SW_OP_MINIMUM: return b < a || b != b ? b : a;
    case SW_OP_MAXIMUM: return b > a || b != b ? b : a;
    case SW_OP_RELU: return a < 0 ? T(0) : a;
    case SW_OP_ROUND: return rounded(a, mode);
    case SW_OP_SIGMOID: return sigmoid(a);
    case SW_OP_SILU: return gated(a, sigmoid(a));
    case SW_OP_GELU: return gelu(mode, a);
    default: return function(op, a, b);
  }
}

SW_KERNEL_CODE Word divide(const Instruction& instr, Word a, Word b) {
  const bool wants_quotient = instr.op == SW_OP_DIV;
  if (b == 0) return wants_quotient ? 0 : a;
  const bool a_negative = is_less(instr.type, a, 0);
  const bool b_negative = is_less(instr.type, b, 0);
  Word quotient = (a_negative ? -a : a) / (b_negative ? -b : b);
  if (a_negative != b_negative) {
    quotient = -quotient;
    if (instr.mode == SW_DIVISION_FLOOR && quotient * b != a) --quotient;
  }
  return wants_quotient ? quotient : a - quotient * b;
}

// On extended values. Whatever the result has above its own bits is ignored later.
SW_KERNEL_CALL Word integer_op(const Instruction& instr, Word a, Word b) {
  const sw_dtype type = instr.from;
  const bool negative = is_less(type, a, 0);
  const bool shifts_out = b >= static_cast<Word>(bits_of(type));
  switch (instr.op) {
    case SW_OP_ADD: return a + b;
    case SW_OP_SUB: return a - b;
    case SW_OP_MUL: return a * b;
    case SW_OP_NEG: return -a;
    case SW_OP_ABS: return negative ? -a : a;
    case SW_OP_SIGN: return negative ? ~Word{0} : a != 0 ? 1 : 0;
    case SW_OP_MINIMUM: return is_less(type, b, a) ? b : a;
    case SW_OP_MAXIMUM: return is_less(type, a, b) ? b : a;
    case SW_OP_RELU: return negative ? 0 : a;
    case SW_OP_COMPARE: return holds(instr.mode, is_less(type, b, a), is_less(type, a, b)) ? 1 : 0;
    case SW_OP_AND: return a & b;
    case SW_OP_OR: return a | b;
    case SW_OP_XOR: return a ^ b;
    case SW_OP_NOT: return type == SW_BOOL ? a ^ 1U : ~a;
    case SW_OP_SHIFT_LEFT: return shifts_out ? 0 : a << b;
    case SW_OP_SHIFT_RIGHT: {
      const Word sign = negative ? ~Word{0} : 0;
      return shifts_out ? sign : ((a ^ sign) >> b) ^ sign;
    }
    case SW_OP_DIV:
    case SW_OP_REM: return divide(instr, a, b);
    default: return SW_TRAP();
  }
}

// f32 has over twice the digits of f16 and bf16, so their arithmetic may round through it.
SW_KERNEL_CODE Word arithmetic(const Instruction& instr, Word a, Word b) {
  const sw_dtype type = instr.from;
  if (!is_float(type)) return integer_op(instr, extended(type, a), extended(type, b));
  if (instr.op == SW_OP_COMPARE) {
    return holds(instr.mode, to_double(type, a), to_double(type, b)) ? 1 : 0;
  }
  if (type == SW_F64) return word_of(float_op(instr.op, instr.mode, double_of(a), double_of(b)));
  return from_float(type, float_op(instr.op, instr.mode, to_float(type, a), to_float(type, b)));
}

SW_KERNEL_CODE void run_item(const ChainArguments& chain, int64_t item) {
  int64_t index[SW_MAX_RANK];
  for (int axis = chain.rank - 1; axis > 0; --axis) index[axis] = peel(item, chain.sizes[axis]);
  const auto offset = [&](int operand) {
    int64_t sum = item * chain.strides[operand][0];
    for (int axis = 1; axis < chain.rank; ++axis) sum += index[axis] * chain.strides[operand][axis];
    return sum;
  };
  Word registers[max_instructions];
  Word result = 0;
  for (int i = 0; i < chain.length; ++i) {
    const Instruction& instr = chain.instructions[i];
    switch (instr.op) {
      case op_load:
        result = load(instr.type, chain.launch.operands[instr.a], offset(instr.a));
        break;
      case SW_OP_IOTA: result = offset(instr.a); break;
      case SW_OP_CONSTANT: result = instr.bits; break;
      case SW_OP_BITCAST: result = registers[instr.a]; break;
      case SW_OP_SELECT: result = registers[registers[instr.a] != 0 ? instr.b : instr.c]; break;
      case SW_OP_CAST: result = cast_element(instr, registers[instr.a]); break;
      default: result = arithmetic(instr, registers[instr.a], registers[instr.b]);
    }
    registers[i] = result;
  }
  store(chain.instructions[chain.length - 1].type, chain.launch.operands[0], offset(0), result);
}

}  // namespace samewise::cuda
