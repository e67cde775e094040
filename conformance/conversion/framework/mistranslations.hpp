// The operations of a framework's program whose ONNX nodes compute something else.
#pragma once

#include "conformance/causes/cause.hpp"
#include "conformance/conversion/framework/exports.hpp"

namespace samewise::conformance::conversion {

// All the uses of one operation that are wrong.
struct Mistranslation {
  std::string operation;  // "aten.gelu.default".
  std::string tensor;     // The first result, which has the name of the framework's node.
  // In the export: the node that makes each result, and then those before it.
  std::vector<onnx::Node> nodes = {};
  Effect effect = {};  // Of the use with the largest error.
};

// Each operation is judged alone, on the framework's values. Those that hardly change the outputs
// are left out. In the program's order.
std::vector<Mistranslation> find_mistranslations(const Exports& exports, size_t sample,
                                                 double tolerance);

// The largest error over the largest value that rounding in this type explains.
double rounding_limit(sw_dtype dtype);

}  // namespace samewise::conformance::conversion
