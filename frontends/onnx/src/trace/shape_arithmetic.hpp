// Shape arithmetic without a graph. Most nodes of an exported transformer are of this kind.
#pragma once

#include "import/lowering.hpp"
#include "trace/onnx_value.hpp"

namespace samewise::onnx {

// An operand that is left out is null, and one of which only the type counts has no numbers.
using Literals = std::span<const Literal* const>;

// Gives what the op's lowering would. For anything out of the ordinary, such as an overflow or a
// wrong operand, it gives nothing, and the lowering computes the result or words the error.
using ShapeOp = std::optional<Literal> (*)(NodeReader&, Literals);

// Null if the op has none.
ShapeOp find_shape_op(const Node& node);

}  // namespace samewise::onnx
