#include "products/schedule.hpp"

namespace samewise::onednn {
namespace {

// Two chunks of weights and a block's part of x fit in a second-level cache of 512 KiB.
constexpr int64_t deepest_chunk = 384;
constexpr int64_t slab_words = 32768;
constexpr int64_t longest_block = 144;
// The fewest rows with which a thread computes for longer than it takes to fetch the weights.
constexpr int64_t shortest_share = 40;
constexpr int64_t items_for_each_thread = 6;

// A divisor, if there is a large one, so that no tap of a convolution is cut near its end.
int64_t chunk_depth_for(int64_t depth) {
  const int64_t fewest = divide_up(depth, deepest_chunk);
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
  constexpr int64_t lowest_tile = 4;
  std::vector<Schedule::Block> blocks;
  int64_t done = 0;
  int64_t block_end = 0;
  for (size_t region = 0; region < regions.size(); ++region) {
    for (int64_t first = 0, end = regions[region].rows(); first < end;) {
      if (done >= block_end) {
        blocks.emplace_back();
        block_end = done + divide_up(rows - done, std::max<int64_t>(count--, 1));
      }
      int64_t height = std::max(block_end - done, lowest_tile);
      if (end - first < height + lowest_tile) height = end - first;
      blocks.back().push_back({region, first, height});
      first += height;
      done += height;
    }
  }
  return blocks;
}

}  // namespace

Schedule::Schedule(const Product& product, uint64_t threads, bool is_narrow)
    : chunk_depth(is_by_channel(product.arithmetic) ? product.depth
                                                    : chunk_depth_for(product.depth)),
      chunks(divide_up(product.depth, chunk_depth)),
      segments(product.regions.size() * chunks),
      groups(product.y.shape[group_axis]),
      columns(product.y.shape[column_axis]),
      is_small(static_cast<double>(product.y.count()) * static_cast<double>(product.depth + 16) <
               1e5) {
  int64_t rows = 0;
  for (size_t i = 0; i < product.regions.size(); ++i) {
    cut_into_chunks(product.regions[i], chunk_depth, std::span(segments).subspan(i * chunks));
    rows += product.regions[i].rows();
  }
  const int64_t takers = is_small ? 1 : static_cast<int64_t>(threads);
  const int64_t stripes = divide_up(columns, stripe);
  // A thread that keeps its rows from step to step finds them in its own cache. But it then reads
  // all the weights, which takes too long for a few rows, unless the weights are few too.
  const bool shares_rows = rows >= shortest_share * takers || stripes * groups < takers ||
                           (is_by_channel(product.arithmetic) && rows >= 12 * takers);
  int64_t block_count = divide_up(rows, longest_block);
  if (shares_rows) block_count = round_up(block_count, takers);
  const int64_t widest =
      chunks > 1 || is_narrow ? 1 : std::max<int64_t>(slab_words / chunk_depth / stripe, 1);
  const int64_t wanted = takers == 1 ? 1 : takers * (shares_rows ? 1 : items_for_each_thread);
  slabs =
      divide_up(stripes, std::clamp<int64_t>(stripes * groups * block_count / wanted, 1, widest));
  slab_columns = divide_up(stripes, slabs) * stripe;
  blocks = cut_into_blocks(product.regions, rows, block_count);
  for (const Block& block : blocks) {
    int64_t count = 0;
    for (const Piece& piece : block) count += piece.rows;
    most_rows = std::max(most_rows, count);
  }
}

}  // namespace samewise::onednn
