// Attention, one query at a time. Keys that the query may not see are skipped.
#include <algorithm>

#include "call.hpp"
#include "scalars.hpp"

namespace samewise::reference {
namespace {

template <class Real>
class Attention {
 public:
  explicit Attention(const Call& call)
      : q_(call.widened<double>(call.in(0))),
        k_(call.widened<double>(call.in(1))),
        v_(call.widened<double>(call.in(2))),
        bias_(call.inputs().size() == 4 ? &call.in(3) : nullptr),
        y_(call.out()),
        scale_(call.real("scale")),
        causal_(call.integer("causal")),
        queries_(sdk::shape(call.in(0)).end()[-2]),
        keys_(sdk::shape(call.in(1)).end()[-2]),
        depth_(sdk::shape(call.in(0)).back()),
        width_(sdk::shape(call.out()).back()) {}

  void run(const Call& call) const {
    Real* scratch = call.scratch<Real>(call.threads() * (keys_ + width_));
    const auto attend_rows = [&](int64_t begin, int64_t end, int64_t worker) {
      Real* scores = scratch + worker * (keys_ + width_);
      for (int64_t row = begin; row < end; ++row) attend(row, scores, scores + keys_);
    };
    call.split(sdk::element_count(call.out()) / width_, keys_ * (depth_ + width_), attend_rows);
  }

 private:
  int64_t keys_seen_by(int64_t query) const {
    if (causal_ == SW_CAUSAL_NONE) return keys_;
    const int64_t last = causal_ == SW_CAUSAL_TOP_LEFT ? query : query + keys_ - queries_;
    return std::clamp<int64_t>(last + 1, 0, keys_);
  }

  void attend(int64_t row, Real* scores, Real* sums) const {
    const int64_t first_key = row / queries_ * keys_;
    const int64_t seen = keys_seen_by(row % queries_);
    if (bias_ != nullptr) Elements<Real>(*bias_).load_run(row * keys_, seen, scores);
    Real top = -std::numeric_limits<Real>::infinity();
    for (int64_t key = 0; key < seen; ++key) {
      Real dot = 0;
      for (int64_t d = 0; d < depth_; ++d) {
        dot += Real{q_[row * depth_ + d]} * k_[(first_key + key) * depth_ + d];
      }
      scores[key] = dot * scale_ + (bias_ != nullptr ? scores[key] : 0);
      top = maximum(top, scores[key]);
    }
    Real total = 0;
    std::fill_n(sums, width_, Real{0});
    for (int64_t key = 0; key < seen; ++key) {
      const Real weight = std::exp(scores[key] - top);
      total += weight;
      for (int64_t e = 0; e < width_; ++e) sums[e] += weight * v_[(first_key + key) * width_ + e];
    }
    // A query that sees none of the keys gets 0 / 0.
    for (int64_t e = 0; e < width_; ++e)
      y_.store(row * width_ + e, keys_ > 0 ? sums[e] / total : 0);
  }

  const double *q_, *k_, *v_;
  const sw_view* bias_;
  Elements<Real> y_;
  double scale_;
  int64_t causal_, queries_, keys_, depth_, width_;
};

void attention(const Call& call) {
  with_wider_float(call.in().dtype, [&]<class Real>(Real) { Attention<Real>(call).run(call); });
}

}  // namespace

Kernels attention_kernels() { return {{SW_OP_ATTENTION, attention}}; }

}  // namespace samewise::reference
