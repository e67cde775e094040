// Products of unsigned bytes and constant 8-bit weights, which end in i32 or are requantised.
#pragma once

#include "gemm/gemm.hpp"
#include "kernels/bytes.hpp"

namespace samewise::onednn {

// y = range((sum + bias) * factor + offset). Each list is empty, or has a number for each channel.
// Without factors, y is the sum.
struct Requantisation {
  std::vector<int32_t> bias = {};
  std::vector<float> factors = {}, offsets = {};
  ByteRange range = {};

  sw_dtype dtype() const { return factors.empty() ? SW_I32 : SW_U8; }
};

// Adds the step of a GEMM whose x is not centred: `x_zero` is its zero point, one u8 or a constant
// i8. The arithmetic is quads or pairs, or channels for a depthwise filter.
void add_byte_gemm(Plan& plan, std::string name, Gemm gemm, const ByteWeights& weights,
                   const View& x_zero, const Requantisation& requantisation);

}  // namespace samewise::onednn
