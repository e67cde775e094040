#include "gemm/job.hpp"

namespace samewise::onednn {
namespace {

// Two chunks of weights and a block's part of x fit in a second-level cache of 512 KiB.
constexpr int64_t max_chunk_depth = 384;
constexpr int64_t slab_words = 32768;
constexpr int64_t max_block_rows = 144;
// The fewest rows with which a thread computes for longer than it takes to fetch the weights.
constexpr int64_t min_rows_per_thread = 40;
// With these it waits a little, but for less than it would for a thread that has a stripe more.
constexpr int64_t min_rows_to_balance = 18;
constexpr int64_t items_for_each_thread = 6;

// A divisor, if there is a large one, so that no tap of a convolution is cut near its end.
int64_t chunk_depth_for(int64_t depth) {
  const int64_t fewest = divide_up(depth, max_chunk_depth);
  for (int64_t chunks = fewest; chunks < fewest + 3; ++chunks) {
    if (depth % chunks == 0) return depth / chunks;
  }
  return divide_up(depth, fewest);
}

void cut_into_chunks(const Region& region, int64_t depth, std::span<std::vector<Segment>> chunks) {
  for (Segment rest : region.segments) {
    while (rest.length > 0) {
      const int64_t length = std::min(rest.length, depth - rest.line % depth);
      chunks[rest.line / depth].push_back({rest.x, rest.line, length});
      rest = {rest.x + length, rest.line + length, rest.length - length};
    }
  }
}

// `count` blocks of about equal height. No region is cut so near its end that a low tile is left.
std::vector<Schedule::Block> cut_into_blocks(const std::vector<Region>& regions, int64_t rows,
                                             int64_t count) {
  constexpr int64_t min_tile_rows = 4;
  std::vector<Schedule::Block> blocks;
  int64_t done = 0;
  int64_t block_end = 0;
  for (size_t region = 0; region < regions.size(); ++region) {
    for (int64_t first = 0, end = regions[region].rows(); first < end;) {
      if (done >= block_end) {
        blocks.emplace_back();
        block_end = done + divide_up(rows - done, std::max<int64_t>(count--, 1));
      }
      int64_t height = std::max(block_end - done, min_tile_rows);
      if (end - first < height + min_tile_rows) height = end - first;
      blocks.back().push_back({region, first, height});
      first += height;
      done += height;
    }
  }
  return blocks;
}

}  // namespace

Schedule::Schedule(const Gemm& gemm, uint64_t threads, bool is_narrow)
    : chunk_depth(is_by_channel(gemm.arithmetic) ? gemm.depth : chunk_depth_for(gemm.depth)),
      chunks(divide_up(gemm.depth, chunk_depth)),
      segments(gemm.regions.size() * chunks),
      groups(gemm.y.shape[group_axis]),
      columns(gemm.y.shape[column_axis]),
      is_small(static_cast<double>(gemm.y.count()) * static_cast<double>(gemm.depth + 16) < 1e5) {
  int64_t rows = 0;
  for (size_t i = 0; i < gemm.regions.size(); ++i) {
    cut_into_chunks(gemm.regions[i], chunk_depth, std::span(segments).subspan(i * chunks));
    rows += gemm.regions[i].rows();
  }
  const int64_t workers = is_small ? 1 : static_cast<int64_t>(threads);
  const int64_t stripes = divide_up(columns, stripe);
  const bool is_uneven = round_up(stripes * groups, workers) * 10 > stripes * groups * 11 ||
                         (groups == 1 && stripes * stripe * 10 > columns * 11);
  // A thread that keeps its rows from step to step finds them in its own cache. But it then reads
  // all the weights, which takes too long for a few rows, unless the weights are few too.
  const bool shares_rows = rows >= min_rows_per_thread * workers || stripes * groups < workers ||
                           (is_uneven && rows >= min_rows_to_balance * workers) ||
                           (is_by_channel(gemm.arithmetic) && rows >= 12 * workers);
  int64_t block_count = divide_up(rows, max_block_rows);
  if (shares_rows) block_count = round_up(block_count, workers);
  const int64_t widest =
      chunks > 1 || is_narrow ? 1 : std::max<int64_t>(slab_words / chunk_depth / stripe, 1);
  const int64_t wanted = workers == 1 ? 1 : workers * (shares_rows ? 1 : items_for_each_thread);
  slabs =
      divide_up(stripes, std::clamp<int64_t>(stripes * groups * block_count / wanted, 1, widest));
  slab_columns = divide_up(stripes, slabs) * stripe;
  blocks = cut_into_blocks(gemm.regions, rows, block_count);
  for (const Block& block : blocks) {
    int64_t count = 0;
    for (const Piece& piece : block) count += piece.rows;
    max_rows = std::max(max_rows, count);
  }
}

}  // namespace samewise::onednn
