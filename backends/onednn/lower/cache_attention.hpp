// What the two forms of cache_attention share: attention.cpp has that for a prompt, and
// token_attention.cpp that for a token or two.
#pragma once

#include "lower/ops.hpp"

namespace samewise::onednn {

// Which keys of a cache each query sees.
struct CacheMask {
  View lengths;
  int64_t queries, capacity, window;
  bool is_causal;

  // It is empty unless first < end.
  struct Keys {
    int64_t first, end;
  };

  CacheMask(Plan& plan, const Node& node, const Views& in)
      : lengths(plan.dense(in[3])),
        queries(in[0].shape[2]),
        capacity(in[1].shape[2]),
        window(node.integer("window")),
        is_causal(node.integer("causal") != SW_CAUSAL_NONE) {}

  int64_t length_of(const RunContext& ctx, int64_t sample) const {
    return std::clamp<int64_t>(ctx.at<int64_t>(lengths)[sample], 0, capacity);
  }

  Keys seen_by(int64_t query, int64_t length) const {
    const int64_t after_own = std::max<int64_t>(length - queries + query + 1, 0);
    return {window > 0 ? std::max<int64_t>(after_own - window, 0) : 0,
            is_causal ? after_own : length};
  }
};

// The result is f32. It reads the cache where it lies.
View attend_to_cache(Plan& plan, const CacheMask& mask, float scale, const Views& in);

// Keys or values in f32, of which only the entries in use are defined.
View widened_entries(Plan& plan, const CacheMask& mask, const View& cache);

}  // namespace samewise::onednn
