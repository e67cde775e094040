// The text files below this folder, as the build found them.
#pragma once

namespace samewise::conformance::onnx_text {

struct EmbeddedFile {
  const char* name;
  const char* text;
};
// Sorted by name. The last has none.
extern const EmbeddedFile embedded_files[];

}  // namespace samewise::conformance::onnx_text
