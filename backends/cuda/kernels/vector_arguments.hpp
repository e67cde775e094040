// The arguments of the vectorised kernels, where a network spends most of its time. They work in
// f32, on f32, f16 and bf16 tensors, with 32-bit indices and 16-byte accesses. What does not fit
// them takes a general kernel of arguments.hpp.
#pragma once

#include "kernels/arguments.hpp"

namespace samewise::cuda {

constexpr int warp_size = 32;
// The elements that a thread takes at once.
constexpr int vector_width = 8;

SW_KERNEL_CODE bool widens_to_f32(sw_dtype type) {
  return type == SW_F32 || type == SW_F16 || type == SW_BF16;
}

// A kernel that is compiled for each of those types has them in its variant, modulo their count.
constexpr int float_type_count = 3;
SW_KERNEL_CODE constexpr sw_dtype float_type_of(int variant) {
  return variant % float_type_count == 0   ? SW_F16
         : variant % float_type_count == 1 ? SW_BF16
                                           : SW_F32;
}
inline int variant_of(sw_dtype type, int form) {
  return form * float_type_count + (type == SW_F16 ? 0 : type == SW_BF16 ? 1 : 2);
}

// Divides numbers below 2^31 with a multiplication.
struct Divisor {
  uint32_t value, multiplier, shift;

  SW_KERNEL_CODE uint32_t quotient(uint32_t x) const {
    return (static_cast<uint32_t>(uint64_t{x} * multiplier >> 32U) + x) >> shift;
  }
  SW_KERNEL_CODE uint32_t remainder(uint32_t x) const { return x - quotient(x) * value; }
};

// As Walk, with the innermost axis first. Positions and offsets are below 2^31.
struct Walk32 {
  static constexpr int max_rank = 6;
  int32_t rank;
  int32_t strides[max_rank];
  Divisor sizes[max_rank - 1];
};

// How a vector of neighbouring positions lies in a tensor.
enum class Access : int32_t { scattered, packed, repeated };

struct VectorOperand {
  sw_dtype type;
  Access access;
  Walk32 walk;
};

// A machine with one accumulator, so that no register is picked by a number at run time. An
// instruction fetches its second operand, applies its op to the two, rounds, and may keep a copy.
struct VectorInstr {
  enum Op : uint8_t {
    none,
    move,
    add,
    sub,
    sub_from,
    mul,
    div,
    div_into,
    minimum,
    maximum,
    compare,
    set_mask,     // To where the second operand is not 0.
    move_if,      // Where the mask is set.
    move_unless,  // Where it is not.
    neg,
    abs,
    sqrt,
    relu,
    exp,
    log,
    erf,
    tanh,
    sigmoid,
    silu,
    gelu_erf,
    gelu_tanh,
    // An integer is held as the bits of an i32.
    add_integers,
    sub_integers,
    sub_from_integer,
    mul_integers,
    integer_to_float,
    float_to_integer,  // Half to even, and saturated.
    saturate
  };
  // Below `nowhere`, a source is the number of an operand.
  enum Source : uint8_t { nowhere = max_operands, constant, temporary };
  enum Rounding : uint8_t { to_f32, to_f16, to_bf16 };
  enum Outcome : int32_t { less = 1, equal = 2, greater = 4, unordered = 8 };
  static constexpr int temporaries = 2;

  Op op;
  uint8_t source;
  Rounding rounding;
  uint8_t keep;   // The temporary that gets the result, counted from 1.
  uint32_t bits;  // Of a constant, as f32 or i32.
  int32_t mode;   // The outcomes for which a comparison holds, or the type to saturate to.
};

// Operands: the result, then what the instructions fetch. An item is a vector of the result's
// elements.
struct VectorChainArguments {
  static constexpr Kernel kernel = Kernel::vector_chain;
  Launch launch;
  uint32_t count;
  int32_t length;
  VectorOperand operands[max_operands];
  VectorInstr instrs[max_instructions];
};

// The op, source and `keep` of each instruction; then ones with no op.
struct FixedChain {
  static constexpr int longest = 5;
  VectorInstr instrs[longest];
};

namespace fixed {
using enum VectorInstr::Op;
constexpr VectorInstr first{move, 1};
constexpr VectorInstr unary(VectorInstr::Op op) { return {op, VectorInstr::nowhere}; }
constexpr FixedChain chains[] = {
    {{first}},
    {{first, unary(neg)}},
    {{first, unary(relu)}},
    {{first, unary(silu)}},
    {{first, unary(gelu_erf)}},
    {{first, unary(gelu_tanh)}},
    {{first, {mul, VectorInstr::constant}}},
    {{first, {mul, 2}}},
    {{first, {add, 2}}},
    {{first, {add, 2}, {add, 3}}},
    {{first, {add, 2}, unary(relu)}},
    {{first, {add, 2}, {add, 3}, unary(relu)}},
    {{first, {add, 2}, unary(silu)}},
    {{first, {add, 2}, unary(gelu_erf)}},
    // Gated units; the second has its silu written out.
    {{first, unary(silu), {mul, 2}}},
    {{first, unary(sigmoid), {mul, 1}, {mul, 2}}},
    // Rotary positions.
    {{first, {mul, 2, {}, 1}, {move, 3}, {mul, 4}, {add, VectorInstr::temporary}}},
};
}  // namespace fixed

// The variant's form is one of fixed::chains. All operands and results have its type, and every
// vector is whole and packed.
struct FixedChainArguments : VectorChainArguments {
  static constexpr Kernel kernel = Kernel::fixed_chain;
  static constexpr int variants = sizeof fixed::chains / sizeof(FixedChain) * float_type_count;
};

enum class RowOp { sum, mean, max, min, softmax, log_softmax, layer_norm, rms_norm };

// Operands: x, the result, a norm's scale and bias. An item is a thread, and blocks are whole. A
// team of threads takes a row: `lanes` neighbours in a warp, and the same ones in each warp of the
// block if it spans them. The variant's form is twice the Family, plus 1 if a thread's pieces are
// vectors.
struct RowArguments {
  enum Family { reductions, softmaxes, norms };
  static constexpr Kernel kernel = Kernel::rows;
  static constexpr int variants = 3 * 2 * float_type_count;
  // How many of its pieces a thread keeps in registers.
  static constexpr int held_vectors = 4, held_scalars = 8;
  Launch launch;
  RowOp op;
  sw_dtype result_type, parameter_type;
  uint32_t rows, length;
  int32_t step, result_step;  // Along a row.
  Walk32 starts, result_starts;
  uint32_t lane_bits;  // `lanes` is 2 to this power.
  bool spans_warps;
  float epsilon;
  float headroom;  // A power of two, by which a norm's terms shrink so that no sum overflows.
};

struct PoolAxis {
  Divisor result_stride, result_size;
  int32_t size, stride;  // Of x.
  int32_t taps, step, dilation, pad_low, pad_high;
};

// Operands: x, the result. An item is an element of the result, which has no gaps; or a vector of
// its channels, if the variant's form is 1.
struct FloatPoolArguments {
  static constexpr Kernel kernel = Kernel::float_pool;
  static constexpr int variants = 2 * float_type_count;
  Launch launch;
  PoolAxis axes[5];  // In the order of Axes.
  bool averages, counts_padding;
};

// Weights with a row for each column of the result: floats, or the codes of packed_matmul.
enum WeightOperand { weight_values, weight_scales, weight_zero_points, weight_operand_count };
struct WeightRows {
  // The weights that a thread takes at once. A block of codes is a whole number of them.
  static constexpr int piece_of_floats = vector_width, piece_of_codes = 2 * vector_width;
  uint32_t count, pieces;
  int32_t step;   // Between rows, in pieces.
  Divisor block;  // In pieces.
};

// Operands: those of WeightOperand, then the result, [rows, depth]. An item is a piece. The
// variant's form f is for codes of 2 << f bits.
struct UnpackArguments {
  static constexpr Kernel kernel = Kernel::unpack;
  static constexpr int variants = 3 * float_type_count;
  Launch launch;
  WeightRows weights;
};

// Operands: those of WeightOperand, then these, all dense. An item is a thread, and warps are
// whole. A team of neighbouring lanes takes a few columns of one row of the result. The variant's
// form is as for UnpackArguments, or `of_floats`.
enum ThinOperand { thin_x = weight_operand_count, thin_y, thin_bias, thin_addend };
struct ThinProductArguments {
  static constexpr Kernel kernel = Kernel::thin_product;
  static constexpr int of_floats = 3;
  static constexpr int variants = 4 * float_type_count;
  static constexpr int team_columns = 4;
  Launch launch;
  WeightRows weights;
  Divisor rows;        // Of x.
  uint32_t lane_bits;  // A team has 2 to this power of lanes, and at least one for each column.
};

struct MatrixBatch {
  Walk32 starts;
  int32_t row_step, column_step;
};

// Its floats are added to the scores; or, if it selects, a score is `filler` where its bool is
// `hides_if`.
struct AttentionMask {
  MatrixBatch places;
  bool selects, hides_if;
  float filler;
};

// What the three kernels of attention share. An item is a thread. The lengths are those of
// cache_attention, and absent otherwise.
enum AttentionOperand {
  attention_q,
  attention_k,
  attention_v,
  attention_y,
  attention_lengths,
  attention_masks
};
struct AttentionTask {
  static constexpr int max_masks = 3;
  static constexpr int32_t no_window = 1 << 30;
  Launch launch;
  MatrixBatch q, k, v, y;
  AttentionMask masks[max_masks];
  int32_t mask_count;
  Divisor heads, query_tiles, column_tiles;
  int32_t queries, keys, depth, columns;
  int32_t causal, window;
  float query_factor, key_factor, scale;
  float headroom;   // A power of two, by which weights shrink so that no sum of values overflows.
  bool zeroes_nan;  // Weights that are NaN become zeros.
};

// For a few queries. A block takes one, and a team of neighbouring lanes takes a key. The rows of
// q, k and v are whole, aligned vectors.
struct TokenAttentionArguments : AttentionTask {
  static constexpr Kernel kernel = Kernel::token_attention;
  static constexpr int variants = float_type_count;
  static constexpr int max_queries = 4, max_depth = warp_size * vector_width;
  uint32_t lane_bits;  // A team has 2 to this power of lanes, and one for each vector of a row.
};

// A block takes a square tile of the result, and goes through the keys once.
struct TiledAttentionArguments : AttentionTask {
  static constexpr Kernel kernel = Kernel::tiled_attention;
  static constexpr int variants = float_type_count;
  static constexpr int tile = 64;
};

// On tensor cores, for 16-bit floats with no factors and at most a bias. A warp takes a tile of
// the result, and goes through the keys once. The rows of q, k, v and the result are whole, aligned
// vectors. The variant has 1 for bf16, and 2 for a depth of more than half the greatest.
struct AttentionArguments : AttentionTask {
  static constexpr Kernel kernel = Kernel::attention;
  static constexpr int variants = 4;
  static constexpr int tile_queries = 16, tile_keys = 32, tile_columns = 64, max_depth = 128;
};

// Their threads share memory. Any other kernel spreads a small job over more multiprocessors.
constexpr bool has_whole_blocks(Kernel kernel) {
  return kernel == Kernel::rows || kernel == Kernel::token_attention ||
         kernel == Kernel::tiled_attention;
}

// Attention needs so many registers that fewer threads make better use of them.
constexpr int block_size(Kernel kernel) {
  return kernel == Kernel::attention ? threads_per_block / 2 : threads_per_block;
}

}  // namespace samewise::cuda
