// cache_attention for a token or two. A decoder has too few heads to give each thread some, so the
// keys are cut into runs, each of which serves all its queries while it is in the first-level
// cache. The runs' results are then mixed by their shares of the softmax.
#include <cmath>

#include "lower/cache_attention.hpp"

namespace samewise::onednn {
namespace {

constexpr int64_t run_keys = 64;

struct TokenAttention {
  CacheMask mask;
  float scale;
  View q, k, v;  // Dense. q is f32.
  View y;
  View parts;  // [head of k, run, row, top + total + width]

  int64_t depth = q.shape[3], width = v.shape[3];
  int64_t heads = parts.shape[0], rows = parts.shape[2];
  Kernel widen = k.dtype == SW_F32 ? nullptr : conversion_kernel(k.dtype, SW_F32);

  float* part(const RunContext& ctx, int64_t head, int64_t run, int64_t row) const {
    return ctx.at<float>(parts) + ((head * parts.shape[1] + run) * rows + row) * (width + 2);
  }
  int64_t length_of(const RunContext& ctx, int64_t head) const {
    return mask.length_of(ctx, head / k.shape[1]);
  }

  // The entries [first, end) of a head, in f32.
  const float* entries(const RunContext& ctx, const View& cache, int64_t head, CacheMask::Keys keys,
                       float* scratch) const {
    const int64_t size = cache.shape[3], start = (head * mask.capacity + keys.first) * size;
    if (widen == nullptr) return ctx.at<float>(cache) + start;
    widen(ctx.at<uint16_t>(cache) + start, nullptr, nullptr, scratch,
          (keys.end - keys.first) * size);
    return scratch;
  }

  void attend(const RunContext& ctx, int64_t head, int64_t run, float* scratch) const {
    const VectorKernels& kernels = vector_kernels();
    const int64_t length = length_of(ctx, head);
    const CacheMask::Keys used{std::max(mask.seen_by(0, length).first, run * run_keys),
                               std::min(length, (run + 1) * run_keys)};
    if (used.first >= used.end) return;
    const float* keys = entries(ctx, k, head, used, scratch);
    const float* values = entries(ctx, v, head, used, scratch + (widen ? run_keys * depth : 0));
    for (int64_t row = 0; row < rows; ++row) {
      const CacheMask::Keys seen = mask.seen_by(row % mask.queries, length);
      const int64_t first = std::max(seen.first, run * run_keys);
      const int64_t count = std::min(seen.end, (run + 1) * run_keys) - first;
      if (count <= 0) continue;
      // Each query fetches its share of the next run.
      const auto rows_of = [&](const float* cache, int64_t size) {
        const int64_t bytes = widen ? 0 : run_keys * size * int64_t{sizeof(float)};
        const float* from = cache + (first - used.first) * size;
        return FloatRows{from, size, count, size, bytes + bytes * row / rows, rows};
      };
      alignas(64) float scores[run_keys];
      kernels.dot_rows(ctx.at<float>(q) + (head * rows + row) * depth, rows_of(keys, depth), 1,
                       scores);
      const SoftmaxSum sum = kernels.softmax_scores(scores, count, scale, nullptr);
      // Scores that are all -inf give no weights, but another run may have finite ones.
      if (sum.total == 0) std::fill_n(scores, count, 0.0F);
      float* out = part(ctx, head, run, row);
      out[0] = sum.top;
      out[1] = sum.total;
      kernels.weighted_row_sum(scores, rows_of(values, width), out + 2);
    }
  }

  void mix(const RunContext& ctx, int64_t head, int64_t row, float* shares) const {
    const CacheMask::Keys seen = mask.seen_by(row % mask.queries, length_of(ctx, head));
    const int64_t first = seen.first / run_keys;
    const int64_t count = seen.first < seen.end ? divide_up(seen.end, run_keys) - first : 0;
    const FloatRows runs{part(ctx, head, first, row) + 2, rows * (width + 2), count, width};
    const auto sum_of = [&](int64_t run) { return runs.first + run * runs.stride - 2; };
    float top = -INFINITY;
    for (int64_t run = 0; run < count; ++run) top = std::max(top, sum_of(run)[0]);
    double total = 0;
    for (int64_t run = 0; run < count; ++run) {
      total += shares[run] = std::exp(sum_of(run)[0] - top) * sum_of(run)[1];
    }
    for (int64_t run = 0; run < count; ++run) shares[run] = static_cast<float>(shares[run] / total);
    vector_kernels().weighted_row_sum(shares, runs, ctx.at<float>(y) + (head * rows + row) * width);
  }

  void operator()(const RunContext& ctx) const {
    int64_t longest = 0;
    for (int64_t sample = 0; sample < k.shape[0]; ++sample)
      longest = std::max(longest, mask.length_of(ctx, sample));
    const int64_t runs = divide_up(longest, run_keys);
    const bool is_small = heads * longest * (depth + width) < 8192;
    WorkQueue::run(is_small ? 1 : ctx.threads, heads * runs, [&](uint32_t i, const auto& next) {
      for (int64_t item = next(); item >= 0; item = next())
        attend(ctx, item / runs, item % runs, ctx.scratch_of<float>(i));
    });
    ctx.for_each(heads * rows, (runs + 1) * width, [&](int64_t item, uint32_t worker) {
      mix(ctx, item / rows, item % rows, ctx.scratch_of<float>(worker));
    });
  }
};

}  // namespace

View attend_to_cache(Plan& plan, const CacheMask& mask, float scale, const Views& in) {
  const Ints& q = in[0].shape;
  const Ints& v = in[2].shape;
  const int64_t runs = divide_up(mask.capacity, run_keys);
  const TokenAttention job{
      mask,
      scale,
      working_copy(plan, in[0], row_major(4)),
      plan.dense(in[1]),
      plan.dense(in[2]),
      plan.allocate(SW_F32, {q[0], q[1], q[2], v[3]}),
      plan.allocate(SW_F32, {v[0] * v[1], runs, q[1] / v[1] * q[2], v[3] + 2})};
  const int64_t widened = job.widen ? run_keys * (job.depth + job.width) : 0;
  plan.add({.name = "cache_attention",
            .reads = {job.q, job.k, job.v, mask.lengths},
            .writes = {job.y, job.parts},
            .run = job,
            .scratch_size = std::max(runs, widened) * int64_t{sizeof(float)}});
  return job.y;
}

View widened_entries(Plan& plan, const CacheMask& mask, const View& cache) {
  if (cache.dtype == SW_F32) return cache;
  const View x = plan.dense(cache), y = plan.allocate(SW_F32, cache.shape);
  const auto run = [mask, x, y, widen = conversion_kernel(x.dtype, SW_F32)](const RunContext& ctx) {
    ctx.for_each(x.shape[0] * x.shape[1], x.strides[1], [&](int64_t head, uint32_t) {
      const int64_t start = head * x.strides[1];
      widen(ctx.at<uint16_t>(x) + start, nullptr, nullptr, ctx.at<float>(y) + start,
            mask.length_of(ctx, head / x.shape[1]) * x.shape[3]);
    });
  };
  plan.add({.name = "widen entries", .reads = {x, mask.lengths}, .writes = {y}, .run = run});
  return y;
}

}  // namespace samewise::onednn
