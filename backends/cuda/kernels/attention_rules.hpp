// What attention means for one matrix of the batch, whichever kernel computes it.
#pragma once

#include "kernels/cooperation.hpp"
#include "kernels/indexing.hpp"

namespace samewise::cuda {

// The keys that each query sees.
class VisibleKeys {
 public:
  SW_KERNEL_CODE VisibleKeys(const AttentionTask& task, uint32_t batch)
      : task_(task), count_(task.keys) {
    if (const char* lengths = task.launch.operands[attention_lengths]) {
      const int64_t length = load_index(SW_I64, lengths, task.heads.quotient(batch));
      count_ = static_cast<int32_t>(clamped(length, task.keys));
    }
  }

  // Those in use. The others must not be read.
  SW_KERNEL_CODE int32_t count() const { return count_; }
  SW_KERNEL_CODE int32_t begin(int32_t query) const {
    return after(query) > task_.window ? after(query) - task_.window : 0;
  }
  SW_KERNEL_CODE int32_t end(int32_t query) const {
    return task_.causal != SW_CAUSAL_NONE && after(query) < count_ ? after(query) : count_;
  }
  SW_KERNEL_CODE bool gives_zeros(int32_t query) const {
    return task_.launch.operands[attention_lengths] != nullptr && end(query) <= 0;
  }

 private:
  SW_KERNEL_CODE int32_t after(int32_t query) const {
    return query + 1 + (task_.causal == SW_CAUSAL_TOP_LEFT ? 0 : count_ - task_.queries);
  }

  const AttentionTask& task_;
  int32_t count_;
};

// The greatest score so far. Weights are relative to it, so they shrink when it rises.
struct RunningTop {
  float top = -INFINITY;

  // Gives the factor for what was summed until now. Find `higher` with fmax, which passes over a
  // NaN; that then shows in its weight.
  SW_KERNEL_CODE float raise(float higher) {
    const float old = top;
    top = higher;
    return weight(old);
  }
  // While every key is hidden, the weights are 0 and not -inf - -inf.
  SW_KERNEL_CODE float weight(float score) const {
    return quick_exp(score - (top == -INFINITY ? 0 : top));
  }
};

// The steps on single elements, for the kernels that work in f32.
template <sw_dtype Type>
class AttentionMatrix : public VisibleKeys {
 public:
  SW_KERNEL_CODE AttentionMatrix(const AttentionTask& task, uint32_t batch)
      : VisibleKeys(task, batch), task_(task), batch_(batch) {}

  SW_KERNEL_CODE char* start(int operand, const MatrixBatch& places, sw_dtype type = Type) const {
    return task_.launch.operands[operand] +
           int64_t{offset_of(places.starts, batch_)} * (bits_of(type) / 8);
  }

  // Turns products into scores. The query of each is query_of(i), and its key key_of(i).
  template <int Count, class Query, class Key>
  SW_KERNEL_CODE void score(Floats<Count>& products, Query query_of, Key key_of) const {
    unrolled<Count>([&](int i) { products.at[i] *= task_.scale; });
    SW_NOT_UNROLLED
    for (int which = 0; which < task_.mask_count; ++which) {
      const AttentionMask& mask = task_.masks[which];
      const char* base =
          start(attention_masks + which, mask.places, mask.selects ? sw_dtype{SW_BOOL} : Type);
      // Places past the end repeat the last, so that no test stands between the loads.
      const auto place = [&](int i) {
        return (query_of(i) < task_.queries ? query_of(i) : task_.queries - 1) *
                   mask.places.row_step +
               (key_of(i) < task_.keys ? key_of(i) : task_.keys - 1) * mask.places.column_step;
      };
      if (mask.selects) {
        unrolled<Count>([&](int i) {
          if ((base[place(i)] != 0) == mask.hides_if) products.at[i] = mask.filler;
        });
      } else {
        unrolled<Count>(
            [&](int i) { products.at[i] += load_floats<1>(Type, base, place(i)).at[0]; });
      }
    }
    unrolled<Count>([&](int i) {
      if (key_of(i) < begin(query_of(i)) || key_of(i) >= end(query_of(i)))
        products.at[i] = -INFINITY;
    });
  }

  // `total` is the sum of the weights.
  SW_KERNEL_CODE void finish(int32_t query, int32_t column, float sum, float total) const {
    if (query >= task_.queries || column >= task_.columns) return;
    float y = gives_zeros(query) ? 0 : sum / total;
    if (task_.zeroes_nan && !(total > 0)) y = weighed_by_zeros(column);
    store_floats<1>(Type, start(attention_y, task_.y), query * task_.y.row_step + column, {y});
  }

 private:
  SW_KERNEL_CODE float weighed_by_zeros(int32_t column) const {
    const char* values = start(attention_v, task_.v);
    float sum = 0;
    SW_NOT_UNROLLED
    for (int32_t key = 0; key < task_.keys; ++key) {
      const int32_t place = key * task_.v.row_step + column * task_.v.column_step;
      sum += 0 * load_floats<1>(Type, values, place).at[0];
    }
    return sum;
  }

  const AttentionTask& task_;
  uint32_t batch_;
};

}  // namespace samewise::cuda
