// The matrix products that several families build on. Batch axes broadcast, as in NumPy.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// Each row of a times each row of b.
inline Value row_products(const Value& a, const Value& b) { return matmul(a, transpose(b)); }

// Of 8-bit integers, in i32. A zero point is empty, one number, or one for each row of a or each
// column of b.
Value integer_matmul(const Value& a, const Value& a_zero, const Value& b, const Value& b_zero);

// A zero point of x as core takes it: 0 for an empty one, and a scalar for one of one element.
Value zero_point_for(const Value& x, const Value& zero);

// A parameter for the rows of a, so that it broadcasts over a and over the product.
Value by_row(const Value& parameter);

// A matrix of Gemm, transposed if the attribute says so.
Value gemm_matrix(Call& call, size_t operand, std::string_view transposed);
Value gemm(Call& call);

}  // namespace samewise::onnx
