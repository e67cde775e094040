#include "products/schedule.hpp"

namespace samewise::onednn {
namespace {

int64_t knob(const char* name, int64_t usual) { const char* v = getenv(name); return v ? atoi(v) : usual; }
const int64_t deepest_chunk = knob("KC", 768);
const int64_t slab_words = knob("SW", 32768);
const int64_t longest_block = knob("MC", 252);
const int64_t items_for_each_thread = knob("IT", 6);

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

// Blocks of about `target` rows. A region is cut only between whole tiles.
std::vector<Schedule::Block> cut_into_blocks(const std::vector<Region>& regions, int64_t target) {
  std::vector<Schedule::Block> blocks;
  int64_t room = 0;
  for (size_t region = 0; region < regions.size(); ++region) {
    for (int64_t first = 0, end = regions[region].rows(); first < end;) {
      if (room <= 0) {
        blocks.emplace_back();
        room = target;
      }
      int64_t rows = round_up(room, Tile::most_rows);
      if (end - first < rows + Tile::most_rows) rows = end - first;
      blocks.back().push_back({region, first, rows});
      first += rows;
      room -= rows;
    }
  }
  return blocks;
}

}  // namespace

Schedule::Schedule(const Product& product, uint64_t threads)
    : chunk_depth(chunk_depth_for(product.depth)),
      chunks(divide_up(product.depth, chunk_depth)),
      segments(product.regions.size() * chunks),
      groups(product.y.shape[group_axis]),
      is_small(static_cast<double>(product.y.count()) * static_cast<double>(product.depth + 16) <
               1e5) {
  int64_t rows = 0;
  for (size_t i = 0; i < product.regions.size(); ++i) {
    cut_into_chunks(product.regions[i], chunk_depth, std::span(segments).subspan(i * chunks));
    rows += product.regions[i].rows();
  }
  const int64_t wanted =
      is_small || threads == 1 ? 1 : items_for_each_thread * static_cast<int64_t>(threads);
  const int64_t stripes = divide_up(product.y.shape[column_axis], stripe);
  int64_t block_count = divide_up(rows, longest_block);
  // Whatever is cut more finely, the other operand is read more often: so cut the larger one.
  const bool cuts_columns = product.arithmetic != Arithmetic::channels && stripes * stripe > rows;
  int64_t slab_stripes = chunks > 1 ? 1 : std::max<int64_t>(slab_words / chunk_depth / stripe, 1);
  if (cuts_columns) {
    slab_stripes = std::clamp<int64_t>(stripes * groups * block_count / wanted, 1, slab_stripes);
  }
  slabs = divide_up(stripes, slab_stripes);
  slab_columns = divide_up(stripes, slabs) * stripe;
  // A block of few rows waits for its weights, so those are made only to give each thread one.
  const int64_t enough = std::min(divide_up(wanted, slabs * groups), rows / 48);
  const int64_t needed = std::min(divide_up(wanted / items_for_each_thread, slabs * groups), rows / 12);
  block_count = std::max({block_count, enough, needed});
  blocks = cut_into_blocks(product.regions, divide_up(rows, block_count));
  for (const Block& block : blocks) {
    int64_t count = 0;
    for (const Piece& piece : block) count += piece.rows;
    most_rows = std::max(most_rows, count);
  }
}

}  // namespace samewise::onednn
