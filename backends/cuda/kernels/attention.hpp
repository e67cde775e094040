// Attention on 16-bit floats, on tensor cores, with a running softmax and no scores in memory.
//
// A sum's terms and a result's columns may be given to the tensor cores in any order. They are
// ordered so that each lane's share of a tile is a whole vector in memory, which it loads straight
// into registers: there is no shared memory and no barrier.
#pragma once

#include "kernels/attention_rules.hpp"

namespace samewise::cuda {

// One lane of a warp. It has two queries, `group` and `group + 8` of the tile, and shares them with
// the three other members of its group.
template <sw_dtype Type, int Depth>
class AttentionLane {
 public:
  SW_COOPERATIVE_CODE AttentionLane(const AttentionArguments& task, uint32_t warp, int32_t lane)
      : task_(task),
        group_(lane / 4),
        member_(lane % 4),
        first_query_(task.query_tiles.remainder(warp) * task.tile_queries),
        first_column_(task.column_tiles.remainder(task.query_tiles.quotient(warp)) *
                      task.tile_columns),
        batch_(task.column_tiles.quotient(task.query_tiles.quotient(warp))),
        visible_(task, batch_),
        k_start_(offset_of(task.k.starts, batch_)),
        v_start_(offset_of(task.v.starts, batch_)),
        bias_start_(offset_of(task.masks[0].places.starts, batch_)) {}

  // Each load is started well before its use, since there are few warps to hide its latency.
  SW_COOPERATIVE_CODE void run() {
    const int32_t begin = visible_.begin(first_query_);
    const int32_t end = visible_.end(first_query_ + task_.tile_queries - 1);
    Row queries[2];
    Row keys[blocks];
    const Matrix q = {elements(attention_q), offset_of(task_.q.starts, batch_), task_.q.row_step};
    const Matrix v = {elements(attention_v), v_start_, task_.v.row_step};
    unrolled<2>([&](int row) { load_row(queries[row], q, query_of(row), task_.queries); });
    load_keys(keys, begin);
    SW_NOT_UNROLLED
    for (int32_t first_key = begin; first_key < end; first_key += task_.tile_keys) {
      Packet values[blocks][2];
      unrolled<2 * blocks>([&](int i) {
        const int32_t key = key_of(first_key, i / 2, i % 2);
        const int32_t column = first_column_ + vector_width * group_;
        values[i / 2][i % 2] =
            load_if(key < visible_.count() && column < task_.columns, v, key, column);
      });
      SumTile scores[blocks] = {};
      multiply_keys(scores, queries, keys);
      load_keys(keys, first_key + task_.tile_keys);
      unrolled<2>([&](int row) { weigh(scores, row, first_key); });
      unrolled<blocks>([&](int block) {
        if (first_key + 8 * block < end) add_values(scores[block], values[block]);
      });
    }
    unrolled<2>([&](int row) { finish(row); });
  }

 private:
  // Of 8 keys each.
  static constexpr int blocks = AttentionArguments::tile_keys / 8;
  // A lane has every fourth vector of a query or a key.
  static constexpr int row_vectors = Depth / vector_width / 4;
  using Row = Packet[row_vectors];

  SW_COOPERATIVE_CODE uint16_t* elements(int operand) const {
    return reinterpret_cast<uint16_t*>(task_.launch.operands[operand]);
  }

  struct Matrix {
    const uint16_t* elements;
    int32_t start, row_step;
  };

  static SW_COOPERATIVE_CODE Packet load_if(bool exists, const Matrix& matrix, int32_t row,
                                            int32_t column) {
    // Unsigned, since it may wrap where there is no such row.
    const uint32_t offset = static_cast<uint32_t>(row) * matrix.row_step + matrix.start + column;
    return load_packet_if(exists, matrix.elements, static_cast<int32_t>(offset));
  }

  SW_COOPERATIVE_CODE void load_row(Row& row, const Matrix& matrix, int32_t which,
                                    int32_t count) const {
    unrolled<row_vectors>([&](int i) {
      const int32_t at = (4 * i + member_) * vector_width;
      row[i] = load_if(which < count && at < task_.depth, matrix, which, at);
    });
  }

  SW_COOPERATIVE_CODE void load_keys(Row (&keys)[blocks], int32_t first_key) const {
    unrolled<blocks>([&](int block) {
      load_row(keys[block], {elements(attention_k), k_start_, task_.k.row_step},
               first_key + 8 * block + group_, visible_.count());
    });
  }

  SW_COOPERATIVE_CODE int32_t query_of(int row) const { return first_query_ + group_ + 8 * row; }
  SW_COOPERATIVE_CODE int32_t key_of(int32_t first_key, int block, int which) const {
    return first_key + 8 * block + 2 * member_ + which;
  }

  static SW_COOPERATIVE_CODE void multiply_keys(SumTile (&scores)[blocks], const Row (&queries)[2],
                                                const Row (&keys)[blocks]) {
    unrolled<2 * row_vectors>([&](int step) {
      const auto word = [&](const Row& row, int i) {
        return row[step / 2].words[step % 2 * 2 + i];
      };
      unrolled<blocks>([&](int block) {
        multiply_tiles(
            Type, scores[block],
            {word(queries[0], 0), word(queries[1], 0), word(queries[0], 1), word(queries[1], 1)},
            {word(keys[block], 0), word(keys[block], 1)});
      });
    });
  }

  // Turns one query's products into weights, and rescales what it has summed to the new maximum.
  SW_COOPERATIVE_CODE void weigh(SumTile (&scores)[blocks], int row, int32_t first_key) {
    const auto each_score = [&](auto visit) {
      unrolled<2 * blocks>(
          [&](int i) { visit(scores[i / 2][2 * row + i % 2], key_of(first_key, i / 2, i % 2)); });
    };
    const int32_t query = query_of(row);
    const int32_t begin = visible_.begin(query);
    const int32_t end = visible_.end(query);
    each_score([&](float& score, int32_t) { score *= task_.scale; });
    if (task_.mask_count > 0) {
      // Places past the end repeat the last, so that no test stands between the loads.
      const MatrixBatch& places = task_.masks[0].places;
      const uint16_t* biases =
          elements(attention_masks) + bias_start_ +
          (query < task_.queries ? query : task_.queries - 1) * places.row_step;
      each_score([&](float& score, int32_t key) {
        score +=
            low_half(Type, biases[(key < task_.keys ? key : task_.keys - 1) * places.column_step]);
      });
    }
    if (first_key < begin || first_key + task_.tile_keys > end) {
      each_score([&](float& score, int32_t key) {
        score = key < begin || key >= end ? -INFINITY : score;
      });
    }
    float top = softmaxes_[row].top;
    each_score([&](float score, int32_t) { top = std::fmax(top, score); });
    unrolled<2>([&](int bit) { top = std::fmax(top, shuffle_xor(top, 1 << bit)); });
    const float shrink = softmaxes_[row].raise(top);
    total_[row] *= shrink;
    unrolled<2 * vector_width>([&](int i) { sums_[i / 2][2 * row + i % 2] *= shrink; });
    each_score([&](float& score, int32_t) {
      score = softmaxes_[row].weight(score);
      if (Type == SW_BF16) score *= task_.headroom;
      total_[row] += score;
    });
  }

  // Weights must not be rounded to 16 bits. So each is split into two TF32 numbers, which keep 22
  // bits and the whole range of f32; TF32 holds the values exactly. The lower part is not left at
  // 0, which would make NaN of an infinite value.
  SW_COOPERATIVE_CODE void add_values(const SumTile& weights, const Packet (&values)[2]) {
    LeftTile upper;
    LeftTile lower;
    unrolled<4>([&](int i) {
      const float weight = weights[i % 2 * 2 + i / 2];
      upper[i] = reinterpreted<uint32_t>(weight) & 0xFFFFE000U;
      const float rest = weight - reinterpreted<float>(upper[i]);
      lower[i] = reinterpreted<uint32_t>(std::fmax(rest, weight * 0x1p-25F));
    });
    const Vector even = widened(Type, values[0]);
    const Vector odd = widened(Type, values[1]);
    unrolled<2 * vector_width>([&](int i) {
      const int column = i % vector_width;
      multiply_tiles(
          SW_F32, sums_[column], i < vector_width ? lower : upper,
          {reinterpreted<uint32_t>(even.at[column]), reinterpreted<uint32_t>(odd.at[column])});
    });
  }

  SW_COOPERATIVE_CODE void finish(int row) const {
    float total = total_[row];
    unrolled<2>([&](int bit) { total += shuffle_xor(total, 1 << bit); });
    const float factor = 1 / total;
    uint16_t* result = elements(attention_y) + offset_of(task_.y.starts, batch_);
    unrolled<2>([&](int half) {
      const int32_t column = first_column_ + vector_width * (2 * member_ + half);
      if (query_of(row) >= task_.queries || column >= task_.columns) return;
      Vector y;
      unrolled<vector_width>([&](int i) { y.at[i] = sums_[i][2 * row + half] * factor; });
      *reinterpret_cast<Packet*>(result + (query_of(row) * task_.y.row_step + column)) =
          visible_.gives_zeros(query_of(row)) ? Packet{} : narrowed(Type, y);
    });
  }

  const AttentionArguments& task_;
  int32_t group_, member_;
  int32_t first_query_, first_column_;
  uint32_t batch_;
  VisibleKeys visible_;
  int32_t k_start_, v_start_, bias_start_;  // Addresses would take twice the registers.
  RunningTop softmaxes_[2];
  float total_[2] = {};  // Of this lane's keys.
  // Tile i has column i of each of the 8 vectors that a row of the result's tile is made of.
  SumTile sums_[vector_width] = {};
};

template <int Variant>
SW_COOPERATIVE_CODE void run_item(const AttentionArguments& task, int64_t item) {
  constexpr int depth = AttentionArguments::max_depth / (Variant < 2 ? 2 : 1);
  AttentionLane<Variant % 2 == 0 ? SW_F16 : SW_BF16, depth>(task, item / warp_size,
                                                            static_cast<uint32_t>(item) % warp_size)
      .run();
}

}  // namespace samewise::cuda
