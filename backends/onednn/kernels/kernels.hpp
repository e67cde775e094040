// The loops that all steps are made of. Each works on dense runs of elements, of any length and
// alignment, and touches nothing past their end.
#pragma once

#include <samewise/plugin.h>

#include <cstdint>
#include <stdexcept>

namespace samewise::onednn {

// out[i] = f(a[i], b[i], c[i]). `out` may be an operand whose elements have the same size.
using Kernel = void (*)(const void* a, const void* b, const void* c, void* out, int64_t count);

// One reduction in one type. None takes an empty list.
struct Reducers {
  // *out combines x[0] to x[count - 1].
  void (*along)(const void* x, int64_t count, void* out);
  // out[i] combines rows[0][i] to rows[row_count - 1][i]. The first row may be `out`.
  void (*across)(const void* const* rows, int64_t row_count, void* out, int64_t count);
  // From [matrices, rows, columns] to [matrices, columns], for at most `lanes` columns. A vector
  // takes several rows at once. Integers have none.
  void (*down)(const void* x, int64_t matrices, int64_t rows, int64_t columns, void* out) = nullptr;
  int64_t lanes = 0;
};

struct RowNorm {
  static constexpr int64_t max_rows = 16;  // Of one call.

  bool centred;  // false for rms_norm.
  double epsilon;
  const float* scale;  // Either may be null.
  const float* bias;
};

// out[m * out_stride + n] is the wrapping dot product of row m of `a` and row n of `b`.
struct IntegerDots {
  const int16_t* a;
  const int16_t* b;
  int32_t* out;
  int64_t a_rows, b_rows, depth, out_stride;
};

struct FloatRows {
  const float* first;
  int64_t stride, count, length;
  // While it reads them, a kernel prefetches 1 / passes as many bytes, from this far past `first`.
  int64_t ahead = 4096, passes = 1;
};

// The largest of some scores, but no less than the lowest float, and the sum of e^(score - top).
struct SoftmaxSum {
  float top, total;
};

// Several elementwise ops in f32 as one kernel, which rounds where they would.
enum class FusedOp {
  quantize_u8,  // (x, scale, zero), half to even.
  quantize_i8,
  dequantize_u8,  // (q, scale, zero)
  dequantize_i8,
  leaky_relu,       // (x, slope)
  sigmoid_gate,     // x * sigmoid(x)
  hard_gate,        // x * clip(x * b + c, 0, 1), where b and c are the same for all elements.
  erf_gate,         // x * (erf(x / b) + 1)
  halved_erf_gate,  // That, times 0.5.
  mul_add,          // x * b + c
  mul_add_relu,
  power_3_4,     // pow(x, 0.75), which local response norms take.
  bf16_operand,  // The nearest bf16 that is finite if x is.
};

// A gru that resets h before its product needs all of that before it can go on. So it takes two
// passes: the first leaves the reset h in `state`, and the update gate in `y`.
enum class CellPass { lstm, gru, gru_gates, gru_candidate };

// Some units of one row of a recurrence, at one time.
struct CellRow {
  const float* sums;    // What h adds to the pass's gates, which are `count` apart.
  const float* inputs;  // What x adds to them.
  int64_t input_step, count;
  const float* old;  // An lstm's c, which may be `state`, or a gru's h.
  float* state;
  float* y;
};
using CellKernel = void (*)(const CellRow&);

// What is compiled once for each instruction set.
struct VectorKernels {
  const char* target;
  // For f32, or the primitives of f64. `mode` is the op's one enumerated attribute, if it has any.
  // Comparisons are eq, ne, lt and le.
  Kernel (*elementwise)(sw_op op, sw_dtype dtype, int64_t mode);
  // From i32 to f32, or between f32 and a 16-bit float; null where the instruction set has no help
  // for it.
  Kernel (*conversion)(sw_dtype from, sw_dtype to);
  Reducers (*reducers)(int64_t reduction, sw_dtype dtype);
  void (*softmax)(const float* x, float* y, int64_t count);
  void (*log_softmax)(const float* x, float* y, int64_t count);
  // Either of those along each column of `x`. `y` has the same stride.
  void (*softmax_columns)(const FloatRows& x, float* y, bool is_log);
  void (*normalise)(const RowNorm& norm, const float* x, float* y, int64_t count, int64_t rows);
  void (*multiply_rows)(const IntegerDots& products);
  Kernel (*fused)(FusedOp op);
  void (*scale)(float* x, int64_t count, float factor);
  // Puts `filler` where the bool of `mask` is `hides_if`.
  void (*apply_mask)(float* x, int64_t count, const uint8_t* mask, bool hides_if, float filler);
  // x = softmax(x * factor + bias), where `bias` may be null. It also writes the rest of the last
  // vector, up to a multiple of 16 elements at most: with zeros, or NaN if the weights are.
  SoftmaxSum (*softmax_scores)(float* x, int64_t count, float factor, const float* bias);
  // out[r] = x . (row r * factor)
  void (*dot_rows)(const float* x, const FloatRows& rows, float factor, float* out);
  // out = the sum of weights[r] * row r
  void (*weighted_row_sum)(const float* weights, const FloatRows& rows, float* out);
  CellKernel (*cells)(CellPass pass);
};

// The widest ones that the CPU has and oneDNN's ONEDNN_MAX_CPU_ISA permits.
const VectorKernels& vector_kernels();

// For an integer type or bool, with a `mode` as above.
Kernel integer_kernel(sw_op op, sw_dtype dtype, int64_t mode);
Reducers integer_reducers(int64_t reduction, sw_dtype dtype);
Kernel select_kernel(int64_t element_size);

// One step of a cast: an integer to an integer (it wraps), f32 or f64; f32 to or from any float;
// or f32 or f64, already whole, to an integer (it saturates).
Kernel conversion_kernel(sw_dtype from, sw_dtype to);
// i64 or u64 to f64, or f64 to f32, with the lowest bit set if any was lost. Rounding that to a
// much narrower type gives what one rounding would have.
Kernel round_to_odd_kernel(sw_dtype from);

inline bool is_signed(sw_dtype dtype) { return sw_dtype_code(dtype) == sw_dtype_code(SW_I8); }
inline bool is_float(sw_dtype dtype) {
  return dtype != SW_BOOL && !is_signed(dtype) && sw_dtype_code(dtype) != sw_dtype_code(SW_U8);
}
// The type that arithmetic on `dtype` is done in.
inline sw_dtype working_type(sw_dtype dtype) {
  return is_float(dtype) && dtype != SW_F64 ? sw_dtype{SW_F32} : dtype;
}

// Calls visit(T{}) with the unsigned type of that many bytes.
template <class Visit>
auto with_unsigned(int64_t size, const Visit& visit) {
  switch (size) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

// Calls visit(T{}) with an integer type. bool counts as u8.
template <class Visit>
auto with_integer(sw_dtype dtype, const Visit& visit) {
  switch (dtype) {
    case SW_I8: return visit(int8_t{});
    case SW_I16: return visit(int16_t{});
    case SW_I32: return visit(int32_t{});
    case SW_I64: return visit(int64_t{});
    default: return with_unsigned(sw_dtype_bits(dtype) / 8, visit);
  }
}

// Likewise for an integer type, f32 or f64.
template <class Visit>
auto with_number(sw_dtype dtype, const Visit& visit) {
  if (dtype == SW_F64) return visit(double{});
  return dtype == SW_F32 ? visit(float{}) : with_integer(dtype, visit);
}

[[noreturn]] inline void no_kernel() { throw std::logic_error("an accepted op has no kernel"); }

}  // namespace samewise::onednn
