// The interpreter of elementwise chains on floats, and on the integers of quantised networks. It
// decodes each instruction once for a whole vector. The arithmetic is that of chain.hpp, so the two
// give the same bits.
#pragma once

#include "kernels/chain.hpp"
#include "kernels/vectors.hpp"

namespace samewise::cuda {

SW_KERNEL_CODE int32_t integer_in(float held) { return reinterpreted<int32_t>(held); }
SW_KERNEL_CODE float holding(uint32_t integer) { return reinterpreted<float>(integer); }

// What a register holds for an element's bits, and back. Operands of i32 pass for f32.
template <sw_dtype Type>
SW_KERNEL_CODE float held_for(Word bits) {
  if (Type == SW_BOOL) return static_cast<float>(bits != 0);
  return is_float(Type) ? to_float(Type, bits) : holding(extended(Type, bits));
}
template <sw_dtype Type>
SW_KERNEL_CODE Word bits_for(float held) {
  if (Type == SW_BOOL) return Word{held != 0};
  return is_float(Type) ? from_float(Type, held) : integer_in(held) & 0xFF;
}

template <sw_dtype Type>
SW_KERNEL_CODE Vector load_bytes(const char* base, int32_t offset) {
  const Word all = *reinterpret_cast<const Word*>(base + offset);
  Vector x;
  unrolled<vector_width>([&](int i) { x.at[i] = held_for<Type>(all >> 8 * i); });
  return x;
}

SW_KERNEL_CODE void store_bytes(char* base, int32_t offset, const Vector& x) {
  Word all = 0;
  unrolled<vector_width>([&](int i) { all |= bits_for<SW_U8>(x.at[i]) << 8 * i; });
  *reinterpret_cast<Word*>(base + offset) = all;
}

// Places past the tensor's end repeat its last element, so no access needs a test.
struct Scattered {
  int32_t offsets[vector_width] = {};

  SW_KERNEL_CODE Scattered(const Walk32& walk, uint32_t first, uint32_t count) {
    uint32_t rest[vector_width];
    unrolled<vector_width>([&](int i) { rest[i] = first + i < count ? first + i : count - 1; });
    int axis = 0;
    SW_NOT_UNROLLED
    for (; axis < walk.rank - 1; ++axis) {
      unrolled<vector_width>([&](int i) {
        offsets[i] +=
            static_cast<int32_t>(walk.sizes[axis].remainder(rest[i])) * walk.strides[axis];
        rest[i] = walk.sizes[axis].quotient(rest[i]);
      });
    }
    unrolled<vector_width>(
        [&](int i) { offsets[i] += static_cast<int32_t>(rest[i]) * walk.strides[axis]; });
  }

  template <sw_dtype Type>
  SW_KERNEL_CODE Vector gather(const char* base) const {
    Vector x;
    unrolled<vector_width>([&](int i) { x.at[i] = held_for<Type>(load(Type, base, offsets[i])); });
    return x;
  }

  template <sw_dtype Type>
  SW_KERNEL_CODE void scatter(char* base, const Vector& x) const {
    unrolled<vector_width>([&](int i) { store(Type, base, offsets[i], bits_for<Type>(x.at[i])); });
  }
};

SW_KERNEL_CODE Vector fetch(const VectorChainArguments& chain, int which, uint32_t first) {
  const VectorOperand& operand = chain.operands[which];
  const char* base = chain.launch.operands[which];
  if (operand.access != Access::scattered && first + vector_width <= chain.count) {
    const int32_t offset = offset_of(operand.walk, first);
    const bool is_packed = operand.access == Access::packed;
    if (operand.type == SW_I8) {
      return is_packed ? load_bytes<SW_I8>(base, offset)
                       : filled<vector_width>(held_for<SW_I8>(base[offset]));
    }
    if (operand.type == SW_U8) {
      return is_packed ? load_bytes<SW_U8>(base, offset)
                       : filled<vector_width>(held_for<SW_U8>(base[offset]));
    }
    if (is_packed) return load_floats<vector_width>(operand.type, base, offset);
    return filled<vector_width>(load_floats<1>(operand.type, base, offset).at[0]);
  }
  const Scattered places(operand.walk, first, chain.count);
  if (operand.type == SW_F32) return places.gather<SW_F32>(base);
  if (operand.type == SW_F16) return places.gather<SW_F16>(base);
  if (operand.type == SW_I8) return places.gather<SW_I8>(base);
  if (operand.type == SW_U8) return places.gather<SW_U8>(base);
  return operand.type == SW_BF16 ? places.gather<SW_BF16>(base) : places.gather<SW_BOOL>(base);
}

SW_KERNEL_CODE void put(const VectorChainArguments& chain, uint32_t first, const Vector& x) {
  const VectorOperand& result = chain.operands[0];
  char* base = chain.launch.operands[0];
  if (result.access == Access::packed && first + vector_width <= chain.count) {
    const int32_t offset = offset_of(result.walk, first);
    return is_float(result.type) ? store_floats(result.type, base, offset, x)
                                 : store_bytes(base, offset, x);
  }
  const Scattered places(result.walk, first, chain.count);
  if (result.type == SW_F32) return places.scatter<SW_F32>(base, x);
  if (result.type == SW_F16) return places.scatter<SW_F16>(base, x);
  if (result.type == SW_BF16) return places.scatter<SW_BF16>(base, x);
  result.type == SW_BOOL ? places.scatter<SW_BOOL>(base, x) : places.scatter<SW_U8>(base, x);
}

template <sw_op Op, int Mode = 0>
SW_KERNEL_CODE Vector each(const Vector& a, const Vector& b) {
  Vector y;
  unrolled<vector_width>([&](int i) { y.at[i] = float_op(Op, Mode, a.at[i], b.at[i]); });
  return y;
}

SW_KERNEL_CODE Vector applied_to_integers(const VectorInstr& instr, const Vector& a,
                                          const Vector& b) {
  const auto each = [&](auto function) {
    Vector y;
    unrolled<vector_width>([&](int i) {
      y.at[i] = function(reinterpreted<uint32_t>(a.at[i]), reinterpreted<uint32_t>(b.at[i]));
    });
    return y;
  };
  using U = uint32_t;
  switch (instr.op) {
    case VectorInstr::add_integers: return each([](U x, U y) { return holding(x + y); });
    case VectorInstr::sub_integers: return each([](U x, U y) { return holding(x - y); });
    case VectorInstr::sub_from_integer: return each([](U x, U y) { return holding(y - x); });
    case VectorInstr::mul_integers: return each([](U x, U y) { return holding(x * y); });
    case VectorInstr::integer_to_float:
      return each([](U x, U) { return static_cast<float>(static_cast<int32_t>(x)); });
    default: break;
  }
  // The type has at most 16 bits, so f32 holds its limits.
  const auto low = static_cast<int32_t>(lowest_integer(instr.mode));
  const auto high = static_cast<int32_t>(highest_integer(instr.mode));
  if (instr.op == VectorInstr::saturate) {
    return each([&](U bits, U) {
      const auto x = static_cast<int32_t>(bits);
      return holding(x < low ? low : x > high ? high : x);
    });
  }
  return each([&](U bits, U) {
    const auto x = reinterpreted<float>(bits);
    const float within = std::fmin(std::fmax(x, static_cast<float>(low)), static_cast<float>(high));
    return holding(x != x ? 0 : static_cast<int32_t>(std::rint(within)));
  });
}

SW_KERNEL_CODE Vector applied(const VectorInstr& instr, Vector a, const Vector& b, uint32_t& mask) {
  switch (instr.op) {
    case VectorInstr::none: return a;
    case VectorInstr::move: return b;
    case VectorInstr::add: return each<SW_OP_ADD>(a, b);
    case VectorInstr::sub: return each<SW_OP_SUB>(a, b);
    case VectorInstr::sub_from: return each<SW_OP_SUB>(b, a);
    case VectorInstr::mul: return each<SW_OP_MUL>(a, b);
    case VectorInstr::div: return each<SW_OP_DIV>(a, b);
    case VectorInstr::div_into: return each<SW_OP_DIV>(b, a);
    case VectorInstr::minimum: return each<SW_OP_MINIMUM>(a, b);
    case VectorInstr::maximum: return each<SW_OP_MAXIMUM>(a, b);
    case VectorInstr::compare:
      unrolled<vector_width>([&](int i) {
        const int outcome = a.at[i] < b.at[i]    ? VectorInstr::less
                            : a.at[i] == b.at[i] ? VectorInstr::equal
                            : a.at[i] > b.at[i]  ? VectorInstr::greater
                                                 : VectorInstr::unordered;
        a.at[i] = (instr.mode & outcome) != 0 ? 1 : 0;
      });
      return a;
    case VectorInstr::set_mask:
      mask = 0;
      unrolled<vector_width>([&](int i) { mask |= (b.at[i] != 0 ? 1U : 0U) << i; });
      return a;
    case VectorInstr::move_if:
    case VectorInstr::move_unless: {
      const uint32_t moved = instr.op == VectorInstr::move_if ? mask : ~mask;
      unrolled<vector_width>([&](int i) { a.at[i] = (moved >> i & 1U) != 0 ? b.at[i] : a.at[i]; });
      return a;
    }
    case VectorInstr::neg: return each<SW_OP_NEG>(a, a);
    case VectorInstr::abs: return each<SW_OP_ABS>(a, a);
    case VectorInstr::sqrt: return each<SW_OP_SQRT>(a, a);
    case VectorInstr::relu: return each<SW_OP_RELU>(a, a);
    case VectorInstr::exp: return each<SW_OP_EXP>(a, a);
    case VectorInstr::log: return each<SW_OP_LOG>(a, a);
    case VectorInstr::erf: return each<SW_OP_ERF>(a, a);
    case VectorInstr::tanh: return each<SW_OP_TANH>(a, a);
    case VectorInstr::sigmoid: return each<SW_OP_SIGMOID>(a, a);
    case VectorInstr::silu: return each<SW_OP_SILU>(a, a);
    case VectorInstr::gelu_erf: return each<SW_OP_GELU, SW_GELU_ERF>(a, a);
    case VectorInstr::gelu_tanh: return each<SW_OP_GELU, SW_GELU_TANH>(a, a);
    default: return applied_to_integers(instr, a, b);
  }
}

SW_KERNEL_CODE void run_item(const VectorChainArguments& chain, int64_t item) {
  const auto first = static_cast<uint32_t>(item) * vector_width;
  Vector value{};
  Vector kept[VectorInstr::temporaries] = {};
  uint32_t mask = 0;
  SW_NOT_UNROLLED
  for (int i = 0; i < chain.length; ++i) {
    const VectorInstr& instr = chain.instrs[i];
    Vector other = value;
    if (instr.source < VectorInstr::nowhere) {
      other = fetch(chain, instr.source, first);
    } else if (instr.source == VectorInstr::constant) {
      other = filled<vector_width>(reinterpreted<float>(instr.bits));
    } else if (instr.source >= VectorInstr::temporary) {
      unrolled<VectorInstr::temporaries>([&](int t) {
        if (instr.source == VectorInstr::temporary + t) other = kept[t];
      });
    }
    value = applied(instr, value, other, mask);
    if (instr.rounding == VectorInstr::to_f16) value = widened(SW_F16, narrowed(SW_F16, value));
    if (instr.rounding == VectorInstr::to_bf16) value = widened(SW_BF16, narrowed(SW_BF16, value));
    if (instr.keep == 0) continue;
    unrolled<VectorInstr::temporaries>([&](int t) {
      if (instr.keep == t + 1) kept[t] = value;
    });
  }
  put(chain, first, value);
}

}  // namespace samewise::cuda
