// Attention, one query at a time. Keys that the query may not see are skipped.
#include <algorithm>

#include "call.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

// The keys that one query sees, among those of one matrix of k.
struct SeenKeys {
  int64_t matrix, first, end;
};

// `seen_by` takes the query's row among all of q's. One that sees no key gets `without_keys`.
template <class SeenBy>
void attend(const Call& call, const sw_view* bias, double without_keys, const SeenBy& seen_by) {
  const double* q = call.widened<double>(call.in(0));
  const double* k = call.widened<double>(call.in(1));
  const double* v = call.widened<double>(call.in(2));
  const double scale = call.real("scale");
  const int64_t keys = sdk::shape(call.in(1)).end()[-2];
  const int64_t depth = sdk::shape(call.in(0)).back();
  const int64_t width = sdk::shape(call.out()).back();
  const int64_t rows = sdk::element_count(call.out()) / width;
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> y(call.out());
    Real* scratch = call.scratch<Real>(call.threads() * (keys + width));
    call.for_each(rows, keys * (depth + width), [&](int64_t row, int64_t worker) {
      Real* scores = scratch + worker * (keys + width);
      Real* sums = scores + keys;
      const SeenKeys seen = seen_by(row);
      const int64_t first_key = seen.matrix * keys;
      if (bias != nullptr) Elements<Real>(*bias).load_run(row * keys, seen.end, scores);
      Real top = -std::numeric_limits<Real>::infinity();
      for (int64_t key = seen.first; key < seen.end; ++key) {
        Real dot = 0;
        for (int64_t d = 0; d < depth; ++d) {
          dot += Real{q[row * depth + d]} * k[(first_key + key) * depth + d];
        }
        scores[key] = dot * scale + (bias != nullptr ? scores[key] : 0);
        top = maximum(top, scores[key]);
      }
      Real total = 0;
      std::fill_n(sums, width, Real{0});
      for (int64_t key = seen.first; key < seen.end; ++key) {
        const Real weight = std::exp(scores[key] - top);
        total += weight;
        for (int64_t e = 0; e < width; ++e) sums[e] += weight * v[(first_key + key) * width + e];
      }
      for (int64_t e = 0; e < width; ++e) {
        y.store(row * width + e, seen.first < seen.end ? sums[e] / total : without_keys);
      }
    });
  });
}

void attention(const Call& call) {
  const int64_t causal = call.integer("causal");
  const int64_t queries = sdk::shape(call.in(0)).end()[-2];
  const int64_t keys = sdk::shape(call.in(1)).end()[-2];
  // Query i sees the keys up to i + lead.
  const int64_t lead = causal == SW_CAUSAL_NONE       ? keys
                       : causal == SW_CAUSAL_TOP_LEFT ? 0
                                                      : keys - queries;
  const sw_view* bias = call.inputs().size() == 4 ? &call.in(3) : nullptr;
  attend(call, bias, keys > 0 ? NAN : 0, [&](int64_t row) {
    return SeenKeys{row / queries, 0, std::clamp<int64_t>(row % queries + lead + 1, 0, keys)};
  });
}

void cache_attention(const Call& call) {
  const Elements<Integer> lengths(call.in(3));
  const bool is_causal = call.integer("causal") != SW_CAUSAL_NONE;
  const int64_t window = call.integer("window");
  const int64_t heads = sdk::shape(call.in(0))[1];
  const int64_t queries = sdk::shape(call.in(0))[2];
  const int64_t sharing = heads / sdk::shape(call.in(1))[1];
  const int64_t capacity = sdk::shape(call.in(1))[2];
  attend(call, nullptr, 0, [&](int64_t row) {
    const int64_t head = row / queries;
    const auto length =
        static_cast<int64_t>(std::clamp<Integer>(lengths[head / heads], 0, capacity));
    const int64_t after_own = length - queries + row % queries + 1;
    const int64_t first = window > 0 && after_own > window ? after_own - window : 0;
    return SeenKeys{head / sharing, first, is_causal ? after_own : length};
  });
}

}  // namespace

Kernels attention_kernels() {
  return {{SW_OP_ATTENTION, attention}, {SW_OP_CACHE_ATTENTION, cache_attention}};
}

}  // namespace samewise::reference
