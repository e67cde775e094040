// Slips in the gradients of pooling and batch norm.
#include <samewise/sdk/layout.hpp>

#include "packing.hpp"

namespace samewise::mutants {
namespace {

// Calls feed(dy, taps, padded_count) for each window, with the offsets of its taps in dx.
template <class Feed>
void for_each_window(const Job& job, const Feed& feed) {
  const size_t last = job.inputs().size() - 1;
  const sdk::Layout layout(job.text("layout"));
  const sdk::Windows windows(job);
  const auto window = sdk::Windows::triple(job.ints("window"), 1);
  const auto in = layout.canonical(sdk::shape(job.output()), 1);
  const auto in_strides = layout.canonical(sdk::dense_strides(sdk::shape(job.output())), 0);
  const auto out = layout.canonical(job.shape(last), 1);
  const auto out_strides = layout.canonical(sdk::dense_strides(job.shape(last)), 1);
  std::fill_n(job.out(), job.count(), 0.0F);
  Ints taps;
  for (int64_t i = 0; i < sdk::element_count(job.input(last)); ++i) {
    const auto at = [&](int axis) { return i / out_strides[axis] % out[axis]; };
    int64_t padded_count = 0;
    taps.clear();
    for (int64_t tap = 0; tap < window[0] * window[1] * window[2]; ++tap) {
      const int64_t steps[] = {tap / window[2] / window[1], tap / window[2] % window[1],
                               tap % window[2]};
      int64_t offset = at(0) * in_strides[0] + at(1) * in_strides[1];
      int inside = 0;
      int padded = 0;
      for (int d = 0; d < 3; ++d) {
        const int64_t place =
            at(2 + d) * windows.strides[d] - windows.pad_low[d] + steps[d] * windows.dilations[d];
        inside += place >= 0 && place < in[2 + d] ? 1 : 0;
        padded += place < in[2 + d] + windows.pad_high[d] ? 1 : 0;
        offset += place * in_strides[2 + d];
      }
      if (inside == 3) taps.push_back(offset);
      if (padded == 3) ++padded_count;
    }
    if (!taps.empty()) feed(job.in(last)[i], taps, padded_count);
  }
}

void max_pool_grad(const Job& job) {
  const float* x = job.in();
  for_each_window(job, [&](float dy, const Ints& taps, int64_t) {
    float top = -infinity;
    for (const int64_t tap : taps) top = larger(top, x[tap]);
    Ints winners = taps;
    std::erase_if(winners, [&](int64_t tap) { return x[tap] != top && !std::isnan(x[tap]); });
    if (job.slips("max_pool_grad_feeds_last")) std::ranges::reverse(winners);
    if (!job.slips("max_pool_grad_feeds_every_tie")) winners.resize(1);
    for (const int64_t tap : winners) {
      job.out()[tap] = job.slips("max_pool_grad_overwrites") ? dy : job.out()[tap] + dy;
    }
  });
}

void avg_pool_grad(const Job& job) {
  const bool counts_padding = job.flag("count_padding") || job.faulty();
  for_each_window(job, [&](float dy, const Ints& taps, int64_t padded_count) {
    const float weight = 1 / static_cast<float>(counts_padding ? padded_count : std::ssize(taps));
    for (const int64_t tap : taps) job.out()[tap] += dy * weight;
  });
}

// As libraries arrange it: dx = a * dy + b * (x - mean) + c.
void batch_norm_grad(const Job& job) {
  const int axis = sdk::Layout(job.text("layout")).channel;
  const int64_t channels = job.shape()[axis];
  const int64_t step = sdk::dense_strides(job.shape())[axis];
  const int64_t count = job.count() / channels;
  std::vector<float> centred(count);
  std::vector<float> dy(count);
  for (int64_t c = 0; c < channels; ++c) {
    const auto offset = [&](int64_t j) { return (j / step * channels + c) * step + j % step; };
    for (int64_t j = 0; j < count; ++j) {
      centred[j] = job.in(0)[offset(j)] - job.in(2)[c];
      dy[j] = job.in(4)[offset(j)];
    }
    const float reciprocal = 1 / std::sqrt(job.in(3)[c] + static_cast<float>(job.real("epsilon")));
    const float dbias = job.out(2)[c] = sum(job, dy.data(), count);
    const float dscale = job.out(1)[c] = dot(job, dy.data(), centred.data(), count) * reciprocal;
    const float a = job.in(1)[c] * reciprocal;
    const float b = -a * reciprocal * dscale / static_cast<float>(count);
    const float shift = -a * dbias / static_cast<float>(count);
    for (int64_t j = 0; j < count; ++j) {
      job.out()[offset(j)] = job.faulty() ? a * dy[j] : a * dy[j] + b * centred[j] + shift;
    }
  }
}

}  // namespace

Mutants gradient_mutants() {
  return {
      {"max_pool_grad_feeds_last", {SW_OP_MAX_POOL_GRAD}, max_pool_grad},
      {"max_pool_grad_feeds_every_tie", {SW_OP_MAX_POOL_GRAD}, max_pool_grad},
      {"max_pool_grad_overwrites", {SW_OP_MAX_POOL_GRAD}, max_pool_grad},
      {"avg_pool_grad_counts_padding", {SW_OP_AVG_POOL_GRAD}, avg_pool_grad},
      {"batch_norm_grad_freezes_statistics", {SW_OP_BATCH_NORM_GRAD}, batch_norm_grad},
  };
}

}  // namespace samewise::mutants
