// Steps on quantised tensors. Between them all bytes are unsigned, which is how the CPU multiplies
// them: an i8 and its zero point have 128 added, which changes no real value.
#pragma once

#include "gemm/byte_gemm.hpp"

namespace samewise::onednn {

// `x`, or an i8 with 128 added. That takes no step if `x` is a result of `from_unsigned`.
View as_unsigned(Plan& plan, const View& x);
// The way back, to that type. Its step is dropped if all readers ask for `as_unsigned`.
View from_unsigned(Plan& plan, const View& bytes, sw_dtype dtype);

// The bytes `x` as that arithmetic reads them: dense, with whole words in each group of the last
// axis. The weights of what fills them up are zeros.
View in_whole_words(Plan& plan, View x, int64_t groups, Arithmetic arithmetic);

// `in` is as for the node in integers, but x is unsigned, and the weights and their zero point are
// constants. The node may be one of floats.
View lower_byte_conv(Plan& plan, const Node& node, const Views& in, const Requantisation& end);
// Likewise. x has one zero point, and all matrices of weights are the same one.
View lower_byte_matmul(Plan& plan, const Node& node, const Views& in, const Requantisation& end);

// [batch, M, K] times [batch, K, N], of either type, with one zero point each. It needs VNNI, and
// K is at least 4.
View multiply_byte_variables(Plan& plan, const View& a, const View& b, const View& a_zero,
                             const View& b_zero);

View lower_byte_arithmetic(Plan& plan, ByteArithmetic arithmetic, const View& a, const View& b);
// The wrapping sums of as_unsigned(x) - zero along those axes.
View centred_byte_sums(Plan& plan, const View& x, int zero, const Ints& axes);

}  // namespace samewise::onednn
