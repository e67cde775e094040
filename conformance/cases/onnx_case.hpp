// Between a case and its ONNX model.
#pragma once

#include <samewise/onnx/model.hpp>

#include "conformance/cases/case.hpp"

namespace samewise::conformance {

// With loops unrolled, and with no outputs but the model's.
onnx::TraceOptions as_one_case(onnx::TraceOptions options);
// Drops what shape arithmetic left behind, but no input, since a runner's must line up.
Case traced_case(const onnx::Trace& trace, const Tensors& inputs);

// The model on these inputs. What no graph computes is in it as the reference's constant. It has no
// `onnx_model`, which costs a copy of the weights.
Case case_of(const onnx::Model& model, const Tensors& inputs,
             const onnx::TraceOptions& options = {});

// Likewise, but with its `onnx_model`, so that a runner gets these very nodes. Outputs need only
// their names. Throws if the nodes break their schemas, or cannot be imported.
Case onnx_case(onnx::Definition definition, const Tensors& inputs);

// The bytes of the ONNX file that a runner gets for a case. Throws SW_DECLINED if ONNX cannot say
// the same.
std::string onnx_model_of(const Case& c);
// That file, read. Nothing if there is none.
std::optional<onnx::Model> parsed_model_of(const Case& c);

}  // namespace samewise::conformance
