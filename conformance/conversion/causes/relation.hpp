// Says how a tensor differs from the right one.
#pragma once

#include "conformance/conversion/causes/storage.hpp"

namespace samewise::conformance::conversion::causes {

struct Relation {
  enum Kind {
    not_finite,
    clipped,
    few_elements,
    rounded,
    scaled,   // As wrong scales of the storage would make it,
    shifted,  // or wrong zero points.
    noisy,    // It is near the right one, with no pattern.
    unrelated,
    other
  };
  Kind kind;
  std::string text;  // Follows "it": "is the original's transposed".
};

// Both are f32 and of one shape. Differences that `storage` accounts for are passed over.
Relation relation_of(const Tensor& right, const Tensor& given, const Storage& storage = {});

}  // namespace samewise::conformance::conversion::causes
