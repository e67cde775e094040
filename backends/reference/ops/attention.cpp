// Attention, one query at a time. Keys that the query may not see are skipped.
#include <algorithm>

#include "call.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

void attention(const Call& call) {
  const double* q = call.widened<double>(call.in(0));
  const double* k = call.widened<double>(call.in(1));
  const double* v = call.widened<double>(call.in(2));
  const bool has_bias = call.inputs().size() == 4;
  const double scale = call.real("scale");
  const int64_t causal = call.integer("causal");
  const int64_t queries = sdk::shape(call.in(0)).end()[-2];
  const int64_t keys = sdk::shape(call.in(1)).end()[-2];
  const int64_t depth = sdk::shape(call.in(0)).back();
  const int64_t width = sdk::shape(call.out()).back();
  // Query i sees the keys up to i + lead.
  const int64_t lead = causal == SW_CAUSAL_NONE       ? keys
                       : causal == SW_CAUSAL_TOP_LEFT ? 0
                                                      : keys - queries;
  const int64_t rows = sdk::element_count(call.out()) / width;
  with_wider_float(call.in().dtype, [&]<class Real>(Real) {
    const Elements<Real> y(call.out());
    Real* scratch = call.scratch<Real>(call.threads() * (keys + width));
    call.for_each(rows, keys * (depth + width), [&](int64_t row, int64_t worker) {
      Real* scores = scratch + worker * (keys + width);
      Real* sums = scores + keys;
      const int64_t first_key = row / queries * keys;
      const int64_t seen = std::clamp<int64_t>(row % queries + lead + 1, 0, keys);
      if (has_bias) Elements<Real>(call.in(3)).load_run(row * keys, seen, scores);
      Real top = -std::numeric_limits<Real>::infinity();
      for (int64_t key = 0; key < seen; ++key) {
        Real dot = 0;
        for (int64_t d = 0; d < depth; ++d) {
          dot += Real{q[row * depth + d]} * k[(first_key + key) * depth + d];
        }
        scores[key] = dot * scale + (has_bias ? scores[key] : 0);
        top = maximum(top, scores[key]);
      }
      Real total = 0;
      std::fill_n(sums, width, Real{0});
      for (int64_t key = 0; key < seen; ++key) {
        const Real weight = std::exp(scores[key] - top);
        total += weight;
        for (int64_t e = 0; e < width; ++e) sums[e] += weight * v[(first_key + key) * width + e];
      }
      // A query that sees none of the keys gets 0 / 0.
      for (int64_t e = 0; e < width; ++e) y.store(row * width + e, keys > 0 ? sums[e] / total : 0);
    });
  });
}

}  // namespace

Kernels attention_kernels() { return {{SW_OP_ATTENTION, attention}}; }

}  // namespace samewise::reference
