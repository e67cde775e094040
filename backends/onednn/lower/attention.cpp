// Attention as one step. The scores of a few queries at a time are all that is ever stored.
#include <cmath>

#include "gemm/panels.hpp"
#include "lower/cache_attention.hpp"

namespace samewise::onednn {
namespace {

constexpr int64_t queries_at_once = 4 * Tile::max_rows;
constexpr int64_t key_stripe = 64;
constexpr int64_t value_chunk = 256;

// In f32. No view is empty.
struct Attention {
  sdk::UnfusedAttention formula;  // Its operands are given by these views.
  View q, k, v;
  Views masks = {};
  std::optional<int64_t> lead = {};  // Query i sees only the keys up to i + lead.
  std::optional<CacheMask> cache = {};

  int64_t queries = q.shape.end()[-2], depth = q.shape.back();
  int64_t keys = k.shape.back(), width = v.shape.back();
  int64_t heads = q.count() / queries / depth;
  // Packing costs as much as several queries, so a decoder's one query reads its cache in place.
  bool packs = queries > 2 || cache || k.strides.end()[-2] != 1 || v.strides.back() != 1;

  // A worker's scratch memory, in floats. The extra line keeps the rows of scores from falling into
  // the same cache sets.
  int64_t score_stride = round_up(keys, key_stripe) + 16;
  int64_t scores_at = round_up(std::min(queries, queries_at_once) * depth, 16);
  int64_t keys_at = scores_at + std::min(queries, queries_at_once) * score_stride;
  int64_t values_at = keys_at + (packs ? round_up(keys, key_stripe) * depth : 0);
  int64_t end = values_at + (packs ? round_up(width, tile_kernels().panel_width) * keys : 0);
};

class AttentionWorker {
 public:
  AttentionWorker(const Attention& args, const View& y, const RunContext& ctx, uint32_t worker)
      : args_(args), y_(y), ctx_(ctx), scratch_(ctx.scratch_of<float>(worker)) {}

  void run(int64_t head, int64_t first, int64_t end) {
    if (std::exchange(head_, head) != head) {
      locate_heads();
      keys_ = args_.cache ? args_.cache->length_of(ctx_, head / (args_.heads / args_.q.shape[0]))
                          : args_.keys;
      if (args_.packs) pack();
    }
    for (first_ = first; first_ < end; first_ += rows_) {
      const int64_t left = end - first_;
      rows_ = left <= queries_at_once || left >= 2 * queries_at_once
                  ? std::min(left, queries_at_once)
                  : round_up(left / 2, Tile::max_rows);
      // A row of NaN needs a place, even if no query sees a key.
      seen_ = std::max<int64_t>(keys_seen_by(first_ + rows_ - 1).end, keys_ > 0 ? 1 : 0);
      copy_tile(sizeof(float), row_of(args_.q, first_), pitch_of(args_.q), scratch_,
                {args_.depth, 1}, rows_, args_.depth);
      scale(scratch_, rows_ * args_.depth, args_.formula.query_factor);
      multiply_keys();
      for (int64_t row = 0; row < rows_; ++row) {
        if (args_.packs) prefetch_next_head(first_ + row);
        softmax_scores(row);
      }
      multiply_values();
      for (int64_t query = first_; args_.cache && query < first_ + rows_; ++query) {
        if (keys_seen_by(query).end == 0) std::fill_n(row_of(y_, query), args_.width, 0.0F);
      }
    }
  }

 private:
  static Pitch pitch_of(const View& view) { return {view.strides.end()[-2], view.strides.back()}; }

  static int64_t start_of(const View& view, int64_t head) {
    int64_t offset = 0;
    for (int64_t axis = view.rank() - 3; head != 0; head /= view.shape[axis--]) {
      offset += head % view.shape[axis] * view.strides[axis];
    }
    return offset;
  }

  float* row_of(const View& view, int64_t row) const {
    return ctx_.at<float>(view) + start_of(view, head_) + row * view.strides.end()[-2];
  }

  struct PrefetchRows {
    const float* first;
    int64_t stride, count, length;

    void fetch(int64_t row) const {
      for (int64_t i = 0; row < count && i < length; i += 16)
        __builtin_prefetch(first + row * stride + i, 0, 2);
    }
  };

  template <class T>
  const T* mask_row(size_t index, int64_t row) const {
    const View& view = args_.masks[index];
    return ctx_.at<T>(view) + mask_starts_[index] + (first_ + row) * view.strides.end()[-2];
  }

  void locate_heads() {
    for (size_t i = 0; i < args_.masks.size(); ++i)
      mask_starts_.at(i) = start_of(args_.masks[i], head_);
    const auto rows = [&](const View& view, int64_t head, bool by_columns) -> PrefetchRows {
      const size_t along = view.rank() - (by_columns ? 2 : 1);
      const size_t across = view.rank() - (by_columns ? 1 : 2);
      if (head == args_.heads || view.strides[along] != 1) return {};
      return {ctx_.at<float>(view) + start_of(view, head), view.strides[across], view.shape[across],
              view.shape[along]};
    };
    prefetch_ = {rows(args_.q, head_ + 1, false), rows(args_.k, head_ + 1, true),
                 rows(args_.v, head_ + 1, false), rows(y_, head_, false)};
  }

  // Prefetches the next head's rows. Another core wrote half of them, so each load would stall.
  void prefetch_next_head(int64_t row) const {
    for (const PrefetchRows& rows : prefetch_) rows.fetch(row);
  }

  float* scores(int64_t row) const { return scratch_ + args_.scores_at + row * args_.score_stride; }

  CacheMask::Keys keys_seen_by(int64_t query) const {
    if (args_.cache) return args_.cache->seen_by(query, keys_);
    return {0, args_.lead ? std::clamp<int64_t>(query + *args_.lead + 1, 0, keys_) : keys_};
  }

  void scale(float* x, int64_t count, float factor) const {
    if (factor != 1) kernels_.scale(x, count, factor);
  }

  void pack() const {
    float* keys = scratch_ + args_.keys_at;
    pack_lines(row_of(args_.k, 0), pitch_of(args_.k), args_.depth, keys_, keys,
               args_.depth * panel_);
    scale(keys, round_up(keys_, panel_) * args_.depth, args_.formula.key_factor);
    pack_lines(row_of(args_.v, 0), pitch_of(args_.v), keys_, args_.width,
               scratch_ + args_.values_at, keys_ * panel_);
  }

  // Runs the tile for all rows, while it fetches as many bytes of each panel from `ahead` on.
  template <class Point>
  void multiply(Tile& tile, const float* ahead, const Point& point) const {
    tile.ahead_panel_stride = tile.panel_stride;
    tile.ahead = reinterpret_cast<uintptr_t>(ahead);
    tile.ahead_step = 2 * panel_ * int64_t{sizeof(float)} / divide_up(rows_, Tile::max_rows);
    for (int64_t row = 0; row < rows_; row += tile.rows) {
      tile.rows = tile_rows(rows_ - row);
      for (int64_t r = 0; r < tile.rows; ++r) point(r, row + r);
      tile_kernels()[Arithmetic::floats](tile);
      tile.ahead += tile.ahead_step * (tile.segments[0].length / 2);
    }
  }

  void multiply_keys() const {
    if (!args_.packs) {
      for (int64_t row = 0; row < rows_; ++row) {
        kernels_.dot_rows(scratch_ + row * args_.depth,
                          {row_of(args_.k, 0), args_.k.strides.back(), seen_, args_.depth},
                          args_.formula.key_factor, scores(row));
      }
      return;
    }
    const Segment terms{0, 0, args_.depth};
    Tile tile{.segments = {&terms, 1}, .panel_stride = args_.depth * panel_};
    for (int64_t key = 0; key < seen_; key += key_stripe) {
      tile.columns = std::min(key_stripe, round_up(seen_ - key, std::min<int64_t>(panel_, 16)));
      tile.weights = scratch_ + args_.keys_at + key * args_.depth;
      multiply(tile, tile.weights + key_stripe * args_.depth, [&](int64_t r, int64_t row) {
        tile.x[r] = scratch_ + row * args_.depth;
        tile.out[r] = scores(row) + key;
      });
    }
  }

  void softmax_scores(int64_t row) const {
    float* x = scores(row);
    const auto [hidden, count] = keys_seen_by(first_ + row);
    std::fill(x + count, x + seen_, count == 0 ? NAN : 0.0F);
    if (count == 0) return;
    // The kernel takes the scale and a last bias in its first pass.
    float factor = args_.formula.scale;
    const float* bias = nullptr;
    for (size_t i = 0; i < args_.masks.size(); ++i) {
      const bool adds = args_.masks[i].dtype == SW_F32;
      if (adds && i + 1 == args_.masks.size()) {
        bias = mask_row<float>(i, row);
        break;
      }
      scale(x, count, std::exchange(factor, 1));
      if (adds) {
        add_(x, mask_row<float>(i, row), nullptr, x, count);
      } else {
        const auto& mask = args_.formula.masks[i];
        kernels_.apply_mask(x, count, mask_row<uint8_t>(i, row), mask.hides_if, mask.filler);
      }
    }
    std::fill_n(x, hidden, 0.0F);
    kernels_.softmax_scores(x + hidden, count - hidden, factor, bias);
    // If one weight is NaN, all are.
    if (args_.formula.zeroes_nan && std::isnan(x[0])) std::fill_n(x, seen_, 0.0F);
  }

  void multiply_values() const {
    float* out = row_of(y_, first_);
    const int64_t out_stride = pitch_of(y_).row;
    if (!args_.packs) {
      for (int64_t row = 0; row < rows_; ++row) {
        kernels_.weighted_row_sum(scores(row),
                                  {row_of(args_.v, 0), pitch_of(args_.v).row, seen_, args_.width},
                                  out + row * out_stride);
      }
      return;
    }
    Segment terms{};
    Tile tile{.columns = args_.width,
              .segments = {&terms, 1},
              .weights = scratch_ + args_.values_at,
              .panel_stride = keys_ * panel_};
    for (int64_t key = 0; key < seen_; key += value_chunk) {
      terms = {key, key, std::min(value_chunk, seen_ - key)};
      multiply(tile, tile.weights + (key + terms.length) * panel_, [&](int64_t r, int64_t row) {
        tile.x[r] = scores(row);
        tile.out[r] = out + row * out_stride;
        tile.start[r] = key > 0 ? tile.out[r] : nullptr;
      });
    }
  }

  const VectorKernels& kernels_ = vector_kernels();
  const Kernel add_ = kernels_.elementwise(SW_OP_ADD, SW_F32, 0);
  const int64_t panel_ = tile_kernels().panel_width;
  const Attention& args_;
  const View& y_;
  const RunContext& ctx_;
  float* scratch_;
  int64_t head_ = -1, keys_ = 0;  // The head at hand, and how many of its keys are in use.
  std::array<int64_t, sdk::UnfusedAttention::max_masks> mask_starts_{};  // Of the head.
  std::array<PrefetchRows, 4> prefetch_{};
  int64_t first_ = 0, rows_ = 0, seen_ = 0;  // The queries at hand, and how many keys they see.
};

View attend(Plan& plan, Attention args) {
  // In the queries' layout, the heads of the result can be joined without a copy.
  const Ints order = moved_last(args.q.order(), {args.q.rank() - 1});
  Ints shape = args.q.shape;
  shape.back() = args.v.shape.back();
  View y = plan.allocate(SW_F32, shape, order);
  Step step{.name = "attention", .reads = {args.q, args.k, args.v}, .writes = {y}};
  if (args.cache) step.reads.push_back(args.cache->lengths);
  for (View& mask : args.masks) {
    if (mask.shape.back() > 1 && mask.strides.back() != 1) mask = plan.dense(mask);
    step.reads.push_back(mask);
  }
  const double terms = static_cast<double>(y.count()) * static_cast<double>(args.keys);
  // A head is packed by each thread that has a part of it.
  const int64_t parts = std::min(divide_up(12 * static_cast<int64_t>(plan.threads), args.heads),
                                 std::max<int64_t>(args.queries / (4 * queries_at_once), 1));
  const int64_t part = round_up(divide_up(args.queries, parts), queries_at_once);
  step.scratch_size = args.end * int64_t{sizeof(float)};
  step.run = [args = std::move(args), y, parts, part, terms](const RunContext& ctx) {
    WorkQueue::run(terms < 2e4 ? 1 : ctx.threads, args.heads * parts,
                   [&](uint32_t index, const auto& next) {
                     AttentionWorker worker(args, y, ctx, index);
                     for (int64_t item = next(); item >= 0; item = next()) {
                       const int64_t first = item % parts * part;
                       worker.run(item / parts, first, std::min(first + part, args.queries));
                     }
                   });
  };
  plan.add(std::move(step));
  return y;
}

}  // namespace

View lower_unfused_attention(Plan& plan, const sdk::UnfusedAttention& found) {
  const auto batched = [&](const sw_value* value) {
    return plan.reshape(plan.view_of(*value), found.batched_shape(*value));
  };
  Attention args{found, batched(found.q), batched(found.k), plan.view_of(*found.v)};
  for (const auto& mask : found.masks) args.masks.push_back(batched(mask.operand));
  return attend(plan, std::move(args));
}

View lower_attention(Plan& plan, const Node& node, const Views& in) {
  const auto wide = [&](size_t i) { return converted(plan, in[i], SW_F32); };
  Attention args{
      {.scale = static_cast<float>(node.real("scale"))}, wide(0), wide(1).transposed(), wide(2)};
  if (in.size() > 3) args.masks = {wide(3)};
  if (const int64_t causal = node.integer("causal"); causal != SW_CAUSAL_NONE) {
    args.lead = causal == SW_CAUSAL_TOP_LEFT ? 0 : in[1].shape.end()[-2] - in[0].shape.end()[-2];
  }
  return converted(plan, attend(plan, std::move(args)), in[0].dtype);
}

View lower_cache_attention(Plan& plan, const Node& node, const Views& in) {
  const CacheMask mask(plan, node, in);
  const auto scale = static_cast<float>(node.real("scale"));
  if (mask.queries <= 2)
    return converted(plan, attend_to_cache(plan, mask, scale, in), in[0].dtype);
  const Views wide = {converted(plan, in[0], SW_F32), widened_entries(plan, mask, in[1]),
                      widened_entries(plan, mask, in[2])};
  // The heads that share keys get an axis of their own, along which those repeat.
  const int64_t shared = in[1].shape[1];
  const auto grouped = [&](const View& x) {
    return Ints{x.shape[0], shared, in[0].shape[1] / shared, x.shape[2], x.shape[3]};
  };
  const auto repeated = [&](const View& x) { return x.broadcast_along({0, 1, 3, 4}, grouped(x)); };
  const View y = attend(plan, {.formula = {.scale = scale},
                               .q = plan.reshape(wide[0], grouped(in[0])),
                               .k = repeated(wide[1]).transposed(),
                               .v = repeated(wide[2]),
                               .cache = mask});
  return converted(plan, plan.reshape(y, result_shape(node)), in[0].dtype);
}

}  // namespace samewise::onednn
