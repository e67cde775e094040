// Integers that are narrower than the words that hold them.
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

// Reads the last axis as one run of bits, lowest first, in unsigned numbers of `from` bits. Gives
// its first `count` numbers of `to` bits, in the narrowest of u8, u32 and u64 that holds either
// width. Bits past the end are 0.
Value regroup_bits(const Value& x, int64_t from, int64_t to, int64_t count);

// Integers of at most 8 bits as u8, each `offset` above its value. Another type stays as it is.
struct OffsetCodes {
  Value values;
  int64_t bits, offset;
};
OffsetCodes offset_codes(const Call& call, size_t operand);

// The operand, but a weight of 2- or 4-bit integers is widened to i8 or u8.
Value unpacked_operand(const Call& call, size_t operand);

}  // namespace samewise::onnx
