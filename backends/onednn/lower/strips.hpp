// Work along one axis, on many lines at once, with a line in each lane of a vector. That suits an
// outer axis, and a last axis that is too short to fill vectors itself.
#pragma once

#include "lower/ops.hpp"

namespace samewise::onednn {

// Element i of line j is at i * pitch + j, in both x and y.
struct Strip {
  static constexpr int64_t max_lines = 512;

  const std::byte* x;
  std::byte* y;
  int64_t pitch, lines;
};

// Whether the strips would fill vectors. Lines are only transposed for that if they are at most
// `longest`, beyond which the caller's kernel for one line is faster.
inline bool suits_strips(const Lines& lines, int64_t longest) {
  return lines.inner >= 16 || (lines.count() >= 16 && lines.length <= longest);
}

// `x` is dense, with those lines. So is `y`, but its lines may have another length and type.
Step strip_step(std::string_view name, const View& x, const Lines& lines, const View& y,
                std::function<void(const RunContext&, const Strip&)> kernel);

// Combines `count` rows of `width` elements, which are `pitch` bytes apart.
void reduce_rows(const Reducers& reducers, const std::byte* first, int64_t pitch, int64_t count,
                 void* out, int64_t width);

}  // namespace samewise::onednn
