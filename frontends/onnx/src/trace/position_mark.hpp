// How an IndexGuard refuses a negative index that does not count from the end.
#pragma once

#include <cstdint>

namespace samewise::onnx {

// It is added to such an index from -size to -1, which would else pass. The error takes it off.
constexpr int64_t negative_position_mark = -(int64_t{3} << 60);

}  // namespace samewise::onnx
