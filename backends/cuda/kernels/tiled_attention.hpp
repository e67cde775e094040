// Attention in f32 arithmetic, with a running softmax and no scores in the card's memory. Both of
// its products are of two tiles in shared memory, and a thread takes 4 by 4 of the results.
#pragma once

#include "kernels/attention_rules.hpp"

namespace samewise::cuda {

template <sw_dtype Type>
class TileThread {
 public:
  SW_COOPERATIVE_CODE TileThread(const TiledAttentionArguments& task, uint32_t block,
                                 int32_t thread)
      : task_(task),
        matrix_(task, task.column_tiles.quotient(task.query_tiles.quotient(block))),
        first_query_(task.query_tiles.remainder(block) * tile),
        first_column_(task.column_tiles.remainder(task.query_tiles.quotient(block)) * tile),
        thread_(thread),
        left_(shared_floats<2 * tile * pitch>()),
        right_(left_ + tile * pitch) {}

  SW_COOPERATIVE_CODE void run() {
    const int32_t end = matrix_.end(first_query_ + tile - 1);
    SW_NOT_UNROLLED
    for (int32_t first_key = matrix_.begin(first_query_); first_key < end; first_key += tile) {
      Square scores = products(first_key);
      matrix_.score(
          scores, [&](int i) { return first_query_ + row_of(i); },
          [&](int i) { return first_key + column_of(i); });
      unrolled<side>([&](int row) { weigh(scores, row); });
      unrolled<side * side>([&](int i) { left_[row_of(i) * pitch + column_of(i)] = scores.at[i]; });
      fetch(attention_v, task_.v, {first_key, end}, {first_column_, task_.columns},
            [&](int32_t key, int32_t column, float x) { right_[column * pitch + key] = x; });
      multiply(sums_, end - first_key);
    }
    const Floats<side> totals = team_sums(totals_, lane_bits);
    unrolled<side * side>([&](int i) {
      matrix_.finish(first_query_ + row_of(i), first_column_ + column_of(i), sums_.at[i],
                     totals.at[i / side]);
    });
  }

 private:
  static constexpr int tile = TiledAttentionArguments::tile;
  static constexpr int side = 4, lane_bits = 4, lanes = 1 << lane_bits;
  // With this distance between rows, the packets of eight neighbours lie in different banks.
  static constexpr int pitch = tile + 4;
  using Square = Floats<side * side>;
  struct Range {
    int32_t first, end;
  };

  // Where element i of a thread's square is in a tile.
  SW_COOPERATIVE_CODE int32_t row_of(int i) const { return thread_ / lanes * side + i / side; }
  SW_COOPERATIVE_CODE int32_t column_of(int i) const { return thread_ % lanes + i % side * lanes; }

  // Calls put(row, column, x) for this thread's share of a tile, with zeros past the ends.
  template <class Put>
  SW_COOPERATIVE_CODE void fetch(int operand, const MatrixBatch& places, Range rows, Range columns,
                                 Put put) const {
    const char* base = matrix_.start(operand, places);
    const int32_t column = thread_ % tile;
    const auto row = [&](int i) { return thread_ / tile + i * (threads_per_block / tile); };
    const auto exists = [&](int i) {
      return rows.first + row(i) < rows.end && columns.first + column < columns.end;
    };
    Square x;
    unrolled<side * side>([&](int i) {
      const int32_t place = exists(i) ? (rows.first + row(i)) * places.row_step +
                                            (columns.first + column) * places.column_step
                                      : 0;
      x.at[i] = load_floats<1>(Type, base, place).at[0];
    });
    unrolled<side * side>([&](int i) { put(row(i), column, exists(i) ? x.at[i] : 0); });
  }

  // sums += left right^T, over that many terms or a whole tile.
  SW_COOPERATIVE_CODE void multiply(Square& sums, int32_t terms) const {
    block_barrier();  // The tiles are whole.
    SW_NOT_UNROLLED
    for (int32_t at = 0; at < terms && at < tile; at += 4) {
      Packet a[side];
      Packet b[side];
      unrolled<side>([&](int i) {
        a[i] = *reinterpret_cast<const Packet*>(left_ + row_of(i * side) * pitch + at);
        b[i] = *reinterpret_cast<const Packet*>(right_ + column_of(i) * pitch + at);
      });
      unrolled<4 * side * side>([&](int step) {
        const int i = step % (side * side);
        const int term = step / (side * side);
        sums.at[i] = std::fma(reinterpreted<float>(a[i / side].words[term]),
                              reinterpreted<float>(b[i % side].words[term]), sums.at[i]);
      });
    }
    block_barrier();  // The next tiles overwrite them.
  }

  SW_COOPERATIVE_CODE Square products(int32_t first_key) const {
    Square sums = {};
    SW_NOT_UNROLLED
    for (int32_t first = 0; first < task_.depth; first += tile) {
      const Range terms = {first, task_.depth};
      fetch(attention_q, task_.q, {first_query_, task_.queries}, terms,
            [&](int32_t query, int32_t at, float x) {
              left_[query * pitch + at] = x * task_.query_factor;
            });
      fetch(attention_k, task_.k, {first_key, matrix_.count()}, terms,
            [&](int32_t key, int32_t at, float x) {
              right_[key * pitch + at] = x * task_.key_factor;
            });
      multiply(sums, task_.depth - first);
    }
    return sums;
  }

  // Turns one query's scores into weights, and rescales what it has summed to the new maximum.
  SW_COOPERATIVE_CODE void weigh(Square& scores, int row) {
    float top = softmaxes_[row].top;
    unrolled<side>([&](int i) { top = std::fmax(top, scores.at[row * side + i]); });
    unrolled<lane_bits>([&](int bit) { top = std::fmax(top, shuffle_xor(top, 1 << bit)); });
    const float shrink = softmaxes_[row].raise(top);
    totals_.at[row] *= shrink;
    unrolled<side>([&](int i) {
      float& score = scores.at[row * side + i];
      score = softmaxes_[row].weight(score) * task_.headroom;
      totals_.at[row] += score;
      sums_.at[row * side + i] *= shrink;
    });
  }

  const TiledAttentionArguments& task_;
  AttentionMatrix<Type> matrix_;
  int32_t first_query_, first_column_, thread_;
  float *left_, *right_;
  RunningTop softmaxes_[side];
  Floats<side> totals_ = {};  // Of this thread's keys.
  Square sums_ = {};
};

template <int Variant>
SW_COOPERATIVE_CODE void run_item(const TiledAttentionArguments& task, int64_t item) {
  TileThread<float_type_of(Variant)>(task, item / threads_per_block, item % threads_per_block)
      .run();
}

}  // namespace samewise::cuda
