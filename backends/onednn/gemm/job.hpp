// A GEMM as it runs: cut into items for threads, and into pieces that stay in the caches.
#pragma once

#include "gemm/gemm.hpp"
#include "lower/bytecode.hpp"

namespace samewise::onednn {

// An item is a block of rows, one group, and a slab of columns. It goes through the depth a chunk
// at a time. A chunk of the slab's weights stays in the second-level cache while the rows pass it,
// and the next is fetched meanwhile. The order of a sum's terms does not depend on any of this.
struct Schedule {
  // Threads get columns in multiples of this, which are whole panels on every instruction set.
  static constexpr int64_t stripe = 64;

  // Rows of one region.
  struct Piece {
    size_t region;
    int64_t first, rows;
  };
  using Block = std::vector<Piece>;

  struct Item {
    int64_t block = -1, group = 0, first_column = 0, end_column = 0;
  };

  // In a narrow one, a slab is one stripe.
  Schedule(const Gemm& gemm, uint64_t threads, bool is_narrow = false);

  int64_t items() const { return std::ssize(blocks) * groups * slabs; }
  Item item_at(int64_t index) const {
    const int64_t first = index % slabs * slab_columns;
    return {index / slabs / groups, index / slabs % groups, first,
            std::min(first + slab_columns, columns)};
  }

  int64_t chunk_depth, chunks;
  // By region and then by chunk.
  std::vector<std::vector<Segment>> segments;
  std::vector<Block> blocks;
  int64_t max_rows = 0;  // Of a block.
  int64_t groups, columns, slab_columns, slabs;
  bool is_small;  // Too small to gain from a second thread.
};

// A GEMM with its schedule, and the chain that each finished tile goes through, if any.
struct GemmJob {
  Gemm gemm;
  Schedule schedule;
  // Its loads have the result's axes, and `gemm.y` takes its result.
  std::optional<Bytecode> code = {};
  int sum_term = 0;  // The chain's term for the GEMM's result, which is not among its loads.
  // Without a chain, the result may be written in bf16, with the strides of `gemm.y`.
  std::optional<View> rounded = {};
  bool writes_y = true;

  int64_t scratch_size() const;
  NextWeights prefetch(std::span<const std::byte> panels) const;
  void run(const RunContext& ctx) const;
  void slide(const RunContext& ctx) const;

  // A chain of the sums alone, such as an activation, can replace them where they lie.
  bool has_chain_of_sums() const {
    return code && code->loads.empty() && gemm.y.element_size() == sizeof(float);
  }
  void run_chain_in_place(const Registers& terms, float* sums, int64_t count) const;
};

Step gemm_step(const Plan& plan, GemmJob job);

}  // namespace samewise::onednn
