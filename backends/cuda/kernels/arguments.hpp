// What the host passes to each kernel. A kernel is a function of these and of one item's number.
// Items share nothing but through cooperation.hpp, so the simulator runs the same bodies on the
// host.
#pragma once

#include <samewise/ops.h>
#include <samewise/types.h>

#ifdef __CUDACC__
#define SW_KERNEL_CODE __device__ __forceinline__
// For long code with many callers: inlining it would multiply the time to compile.
#define SW_KERNEL_CALL __device__ inline __noinline__
#define SW_TRAP() (__trap(), 0)
#else
#define SW_KERNEL_CODE inline
#define SW_KERNEL_CALL inline
#define SW_TRAP() (__builtin_trap(), 0)
#endif

namespace samewise::cuda {

// An element's bits, in the low end.
using Word = uint64_t;

SW_KERNEL_CODE int bits_of(sw_dtype type) { return static_cast<int>(type >> 8U); }
SW_KERNEL_CODE bool is_signed(sw_dtype type) { return (type & 0xFFU) == (SW_I8 & 0xFFU); }
SW_KERNEL_CODE bool is_float(sw_dtype type) { return (type & 0xFFU) > 1 && type != SW_BOOL; }

// The type in which sums, products and extremes of `type` are kept.
SW_KERNEL_CODE sw_dtype wide_type(sw_dtype type) {
  return is_float(type) ? SW_F64 : is_signed(type) ? SW_I64 : SW_U64;
}

enum class Kernel {
  chain,
  reduce,
  scan,
  merge,
  gather,
  scatter,
  update_slice,
  random_bits,
  pool,
  matmul,
  conv,
  // Those of vector_arguments.hpp.
  vector_chain,
  fixed_chain,
  float_pool,
  unpack,
  // From here on, threads work together.
  rows,
  thin_product,
  token_attention,
  tiled_attention,
  attention
};

// For profiles, in the same order.
constexpr const char* kernel_names[] = {
    "chain",           "reduce",      "scan",   "merge",  "gather",       "scatter",
    "update_slice",    "random_bits", "pool",   "matmul", "conv",         "vector chain",
    "fixed chain",     "float pool",  "unpack", "rows",   "thin product", "token attention",
    "tiled attention", "attention"};

constexpr int threads_per_block = 256;
constexpr int max_operands = 12;
constexpr int max_instructions = 48;
// The limit of a launch's parameters on every card.
constexpr size_t max_argument_bytes = 4096;

// The first member of each kernel's arguments, and the only one with addresses. An operand that
// is absent or empty is null.
struct Launch {
  int64_t items;
  char* operands[max_operands];
};

// Maps a row-major position to an offset in elements.
struct Walk {
  int64_t rank;
  int64_t sizes[SW_MAX_RANK];
  int64_t strides[SW_MAX_RANK];
};

// Reads the chain's operand `a`. SW_OP_IOTA gives that operand's offset instead.
constexpr sw_op op_load = 0;

// Instruction i leaves its result in register i.
struct Instruction {
  Word bits;      // Of SW_OP_CONSTANT.
  uint16_t op;    // An elementwise sw_op, op_load, SW_OP_IOTA or SW_OP_CONSTANT.
  uint16_t type;  // Of the result.
  uint16_t from;  // Of register `a`.
  uint16_t mode;  // The attribute "rounding", "division", "comparison" or "form".
  uint16_t overflow;
  uint16_t a, b, c;
};

// Operands: the result, then what the instructions load. An item is an element.
struct ChainArguments {
  static constexpr Kernel kernel = Kernel::chain;
  Launch launch;
  int32_t rank;
  int32_t length;
  int64_t sizes[SW_MAX_RANK];
  int64_t strides[max_operands][SW_MAX_RANK];
  Instruction instructions[max_instructions];
};

// What a reduction gives for each row.
enum class Summary {
  combined,  // The elements, combined by `reduction`.
  mean,
  position,  // The index of the extreme.
  softmax,   // The maximum m, and the sum of e^(x - m).
  moments,   // The mean, 1 / sqrt(variance + epsilon), and the variance.
  squares    // As moments, about 0 instead of the mean.
};

// The summary of some of a row's elements.
struct Partial {
  Word value;     // In the wide type.
  double spread;  // The sum of e^(x - value), or of squared deviations.
  int64_t count;  // For Summary::position, the index.
};

// Operands: the source, then up to three dense results. An item summarises every `lanes`th
// element of a row. With several lanes, the results are Partials for a further pass.
struct ReduceArguments {
  static constexpr Kernel kernel = Kernel::reduce;
  Launch launch;
  Summary summary;
  int32_t reduction;
  sw_dtype type;  // Of the first pass's source.
  sw_dtype result_type;
  bool reads_partials;
  bool lanes_are_adjacent;  // Neighbouring items take one row, rather than one lane.
  bool last_wins;
  double epsilon;
  int64_t length;
  int64_t lanes;
  Walk rows;
  Walk along;
};

// A dense tensor as [outer, length, inner].
struct Lines {
  int64_t outer, length, inner;
};

// Operands: the source, the result, what comes before each chunk, and each chunk's total. The
// last two are in the wide type. An item is a chunk of a line.
struct ScanArguments {
  static constexpr Kernel kernel = Kernel::scan;
  static constexpr int64_t chunk = 128;
  Launch launch;
  Lines lines;
  int32_t reduction;
  sw_dtype type, result_type;
  bool exclusive, reverse;
};

// One pass of a merge sort. Operands: values and indices in sorted runs, and the same for runs of
// twice the length. An item is an element.
struct MergeArguments {
  static constexpr Kernel kernel = Kernel::merge;
  Launch launch;
  Lines lines;
  int64_t run;
  sw_dtype type;
  bool descending;
};

// x is [batch, before, length, inner], and the indices are [batch, count].
struct Indexing {
  int64_t before, length, inner, count;
  sw_dtype type, index_type;
};

// Operands: x, the indices, the result. An item is an element of the result.
struct GatherArguments {
  static constexpr Kernel kernel = Kernel::gather;
  Launch launch;
  Indexing indexing;
  int64_t out_of_range;
};

// Operands: the sorted indices, their old positions if there are several, the updates, and the
// result, which holds x. An item is an element of the updates. The first of equal indices does the
// work of all: there is no race, and the order is fixed.
struct ScatterArguments {
  static constexpr Kernel kernel = Kernel::scatter;
  Launch launch;
  Indexing indexing;
  int32_t reduction;
};

// Operands: the update, the starts, and the result, which holds x. An item is an element of the
// update.
struct UpdateSliceArguments {
  static constexpr Kernel kernel = Kernel::update_slice;
  Launch launch;
  Walk update;
  Walk places;  // The update's sizes, with the result's strides.
  int64_t last_starts[SW_MAX_RANK];
  sw_dtype type;
};

// Operands: the key, the counter, the result. An item is one block of Philox.
struct RandomArguments {
  static constexpr Kernel kernel = Kernel::random_bits;
  Launch launch;
  int64_t offset, count;
};

// Sizes and strides in the order outer, channel, D, H, W.
struct Axes {
  int64_t sizes[5], strides[5];
};

struct Window {
  int64_t taps[3], strides[3], dilations[3], pad_low[3], pad_high[3];
};

// Operands: x, the result. An item is an element of the result, which has no gaps.
struct PoolArguments {
  static constexpr Kernel kernel = Kernel::pool;
  Launch launch;
  Axes x, y;
  Window window;
  sw_dtype type;
  bool averages, counts_padding;
};

// Operands: a, b, the result, all dense. An item is an element of the result.
struct MatmulArguments {
  static constexpr Kernel kernel = Kernel::matmul;
  Launch launch;
  int64_t m, k, n;
  sw_dtype type, result_type;
};

// Operands: x, w, y, of which `op` computes one. An item is an element of it; it has no gaps.
struct ConvArguments {
  static constexpr Kernel kernel = Kernel::conv;
  Launch launch;
  Axes x, w, y;
  Window window;
  int64_t groups;
  sw_op op;
  sw_dtype type, result_type;
};

}  // namespace samewise::cuda
