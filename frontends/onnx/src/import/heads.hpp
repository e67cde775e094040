// Attention over heads, for ONNX's ops and ONNX Runtime's. Tensors with heads have the shape
// [batch, heads, length, size], and those without [batch, length, heads * size].
#pragma once

#include "import/lowering.hpp"

namespace samewise::onnx {

Value split_heads(const Value& x, int64_t heads, std::string_view role);
Value merge_heads(const Value& x);

// Rotary embedding: rotates pairs of the first elements of each head.
// The tables are [batch or 1, length, pairs].
Value rotate_heads(const Value& x, const Value& cosines, const Value& sines, bool interleaved);

// The steps from the queries and keys to the result.
struct AttentionSteps {
  Value scaled;
  Value capped;
  Value masked;
  Value weights;
  Value result;
};

struct Attention {
  Value q;
  Value k;  // Like v, it may have fewer heads than q, each of which then serves a run of those.
  Value v;
  std::optional<double> scale = {};  // 1 / sqrt(size), unless given.
  double softcap = 0;
  std::optional<int64_t> lead = {};  // If given, query i sees the keys up to i + lead.
  Value bias = {};
  Value sink = {};  // For each head, a score that takes a share of the softmax but has no value.

  Shape scores_shape() const;
  // [queries, keys]. There is a `lead`.
  Value causally_seen() const;
  // The operands broadcast to the scores.
  void add_bias(const Value& term);
  void hide_unless(const Value& seen, double penalty);

  // As core's `attention`, wherever that can express it.
  Value result() const;
  // Whether `result_in_cache` can express all that is set.
  bool is_plain() const {
    return softcap <= 0 && !sink && !bias && !lead && v.dtype() == q.dtype();
  }
  // As core's `cache_attention`.
  Value result_in_cache(const Value& lengths, bool is_causal, int64_t window) const;
  // All in the type of q.
  AttentionSteps steps() const;
};

}  // namespace samewise::onnx
