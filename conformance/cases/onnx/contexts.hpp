// What surrounds a pattern or a seed in a real model: earlier calls, further readers of its inner
// results, and other nodes that read its constants.
#pragma once

#include "conformance/cases/onnx/entry.hpp"

namespace samewise::conformance::onnx_text {

// Adds the choices `history`, `sharing` and `tapped`, and lists their cases in `Entry::contexts`.
Entry with_contexts(Entry entry);

}  // namespace samewise::conformance::onnx_text
