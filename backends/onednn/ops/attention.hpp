// Attention as one step. The scores of a few queries at a time are all that is ever stored.
#pragma once

#include "ops/ops.hpp"

namespace samewise::onednn {

// A bias that is added to the scores, or a mask of bools that puts `filler` in their place.
struct ScoreEdit {
  View view = {};
  bool hides_if = false;
  float filler = 0;
};

// softmax(edits((q * query_factor) (k * key_factor) * scale)) v, in f32. No view is empty.
struct Attention {
  static constexpr int most_edits = 3;

  View q, k, v;  // [..., L, D], [..., D, S] and [..., S, E].
  float query_factor = 1, key_factor = 1, scale = 1;
  std::vector<ScoreEdit> edits = {};
  std::optional<int64_t> lead = {};  // Query i sees only the keys up to i + lead.
  bool zeroes_nan = false;           // Weights that are NaN become zeros.
};

View attend(Plan& plan, Attention attention);

}  // namespace samewise::onednn
