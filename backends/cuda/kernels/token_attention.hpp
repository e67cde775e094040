// Attention for one query, as in decoding, where all the time goes into reading keys and values.
// Each team keeps a running softmax over its share of the keys, and the block then joins them.
#pragma once

#include "kernels/attention_rules.hpp"

namespace samewise::cuda {

template <sw_dtype Type>
class TokenThread {
 public:
  SW_COOPERATIVE_CODE TokenThread(const TokenAttentionArguments& task, int64_t item)
      : task_(task),
        matrix_(task, task.query_tiles.quotient(item / threads_per_block)),
        query_(task.query_tiles.remainder(item / threads_per_block)),
        thread_(item % threads_per_block),
        teams_(threads_per_block >> task.lane_bits),
        at_(thread_ % (1 << task.lane_bits) * vector_width) {}

  SW_COOPERATIVE_CODE void run() {
    Vector query = read(matrix_.start(attention_q, task_.q), task_.q, query_, task_.depth);
    unrolled<vector_width>([&](int i) { query.at[i] *= task_.query_factor; });
    const char* k = matrix_.start(attention_k, task_.k);
    const char* v = matrix_.start(attention_v, task_.v);
    const int32_t end = matrix_.end(query_);
    SW_NOT_UNROLLED
    for (int32_t first = matrix_.begin(query_); first < end; first += held_keys * teams_) {
      const auto key_of = [&](int i) { return first + i * teams_ + team(); };
      Vector values[held_keys];
      Floats<held_keys> scores;
      unrolled<held_keys>([&](int i) {
        const int32_t key = key_of(i) < end ? key_of(i) : first;
        scores.at[i] = product(query, read(k, task_.k, key, task_.depth));
        values[i] = read(v, task_.v, key, task_.columns);
      });
      scores = team_sums(scores, task_.lane_bits);
      matrix_.score(scores, [&](int) { return query_; }, key_of);
      rescale(scores);
      unrolled<held_keys>([&](int i) {
        if (key_of(i) < end) add(scores.at[i], values[i]);
      });
    }
    join_teams();
  }

 private:
  // So many loads of a thread are in flight together.
  static constexpr int held_keys = 4;

  SW_COOPERATIVE_CODE int32_t team() const { return thread_ >> task_.lane_bits; }

  // A lane past the row's end reads its start.
  SW_COOPERATIVE_CODE Vector read(const char* base, const MatrixBatch& places, int32_t row,
                                  int32_t length) const {
    return load_floats<vector_width>(Type, base, row * places.row_step + (at_ < length ? at_ : 0));
  }

  SW_COOPERATIVE_CODE float product(const Vector& query, const Vector& key) const {
    float sum = 0;
    unrolled<vector_width>(
        [&](int i) { sum = std::fma(query.at[i], key.at[i] * task_.key_factor, sum); });
    return at_ < task_.depth ? sum : 0;
  }

  SW_COOPERATIVE_CODE void rescale(const Floats<held_keys>& scores) {
    float top = softmax_.top;
    unrolled<held_keys>([&](int i) { top = std::fmax(top, scores.at[i]); });
    const float shrink = softmax_.raise(top);
    total_ *= shrink;
    unrolled<vector_width>([&](int i) { sums_.at[i] *= shrink; });
  }

  SW_COOPERATIVE_CODE void add(float score, const Vector& value) {
    const float weight = softmax_.weight(score) * task_.headroom;
    total_ += weight;
    unrolled<vector_width>(
        [&](int i) { sums_.at[i] = std::fma(weight, value.at[i], sums_.at[i]); });
  }

  // A thread takes a column of the result.
  SW_COOPERATIVE_CODE void join_teams() const {
    float* sums = shared_floats<threads_per_block*(vector_width + 2)>();
    float* tops = sums + threads_per_block * vector_width;
    float* totals = tops + threads_per_block;
    store_floats(SW_F32, reinterpret_cast<char*>(sums), thread_ * vector_width, sums_);
    if (at_ == 0) {
      tops[team()] = softmax_.top;
      totals[team()] = total_;
    }
    block_barrier();
    if (thread_ < task_.columns) {
      RunningTop all;
      for (int32_t i = 0; i < teams_; ++i) all.top = std::fmax(all.top, tops[i]);
      float sum = 0;
      float total = 0;
      for (int32_t i = 0; i < teams_; ++i) {
        const float shrink = all.weight(tops[i]);
        sum = std::fma(shrink, sums[(i * vector_width << task_.lane_bits) + thread_], sum);
        total = std::fma(shrink, totals[i], total);
      }
      matrix_.finish(query_, thread_, sum, total);
    }
    block_barrier();  // The block's next query overwrites them.
  }

  const TokenAttentionArguments& task_;
  AttentionMatrix<Type> matrix_;
  int32_t query_, thread_, teams_;
  int32_t at_;  // Where this lane's vector is in a row.
  RunningTop softmax_;
  float total_ = 0;
  Vector sums_ = {};
};

template <int Variant>
SW_COOPERATIVE_CODE void run_item(const TokenAttentionArguments& task, int64_t item) {
  TokenThread<float_type_of(Variant)>(task, item).run();
}

}  // namespace samewise::cuda
