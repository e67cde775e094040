// Reductions, softmax and the norms in one launch. A thread keeps the first pieces of its row in
// registers, and reads any others again for each pass. Sums are in f32, in an order that the shape
// fixes.
#pragma once

#include "kernels/chain.hpp"
#include "kernels/cooperation.hpp"

namespace samewise::cuda {

// One thread's part in its row.
template <sw_dtype Type, int Width>
class RowThread {
 public:
  SW_COOPERATIVE_CODE RowThread(const RowArguments& task, int64_t item)
      : task_(task),
        operands_(task.launch.operands),
        thread_(static_cast<uint64_t>(item) % threads_per_block) {
    const auto block = static_cast<uint32_t>(static_cast<uint64_t>(item) / threads_per_block);
    const uint32_t lane = thread_ & ((1U << task_.lane_bits) - 1);
    uint32_t row = block * (threads_per_block >> task_.lane_bits) + (thread_ >> task_.lane_bits);
    first_ = lane * Width;
    stride_ = Width << task_.lane_bits;
    if (task_.spans_warps) {
      row = block * (warp_size >> task_.lane_bits) + (thread_ % warp_size >> task_.lane_bits);
      first_ += thread_ / warp_size * stride_;
      stride_ *= threads_per_block / warp_size;
    }
    // A thread without a row still takes part in the exchanges.
    if (row >= task_.rows) return;
    is_leader_ = first_ == 0;
    length_ = task_.length;
    start_ = offset_of(task_.starts, row);
    result_start_ = offset_of(task_.result_starts, row);
    // With no test between them, the loads are all in flight together.
    unrolled<held_pieces>([&](int i) { held_[i] = read(place_of(i) < length_ ? place_of(i) : 0); });
  }

  template <sw_op Combine>
  SW_COOPERATIVE_CODE void reduce(float identity, float divisor) const {
    const float all = fold<Combine>(identity, [](float x) { return x; }) / divisor;
    if (is_leader_) store_floats<1>(task_.result_type, operands_[1], result_start_, {all});
  }

  SW_COOPERATIVE_CODE void softmax() const {
    const float top = fold<SW_OP_MAXIMUM>(-INFINITY, [](float x) { return x; });
    const float total = fold<SW_OP_ADD>(0, [&](float x) { return quick_exp(x - top); });
    const bool is_log = task_.op == RowOp::log_softmax;
    const float last = is_log ? std::log(total) : 1 / total;
    rewrite([&](Floats<Width>& x, uint32_t) {
      if (is_log) return unrolled<Width>([&](int i) { x.at[i] = x.at[i] - top - last; });
      unrolled<Width>([&](int i) { x.at[i] = quick_exp(x.at[i] - top) * last; });
    });
  }

  SW_COOPERATIVE_CODE void normalise() const {
    const bool centres = task_.op == RowOp::layer_norm;
    const float share = task_.headroom;
    const float count = static_cast<float>(task_.length) * share;
    const auto mean_about = [&](float centre) {
      return centre + fold<SW_OP_ADD>(0, [&](float x) { return (x - centre) * share; }) / count;
    };
    float mean = centres ? mean_about(0) : 0;
    // A second pass finds the mean of equal elements exactly. Narrower ones add up without error.
    if (Type == SW_F32 && centres) mean = mean_about(mean);
    const float squares =
        fold<SW_OP_ADD>(0, [&](float x) { return (x - mean) * share * (x - mean); });
    const float factor = 1 / std::sqrt(squares / count + task_.epsilon);
    rewrite([&](Floats<Width>& x, uint32_t at) {
      const auto scale = parameter(2, at);
      const auto bias = centres ? parameter(3, at) : filled<Width>(-0.0F);
      unrolled<Width>(
          [&](int i) { x.at[i] = std::fma((x.at[i] - mean) * factor, scale.at[i], bias.at[i]); });
    });
  }

 private:
  static constexpr int held_pieces =
      Width == 1 ? RowArguments::held_scalars : RowArguments::held_vectors;

  SW_COOPERATIVE_CODE uint32_t place_of(int piece) const { return first_ + piece * stride_; }

  template <class Visit>
  SW_COOPERATIVE_CODE void each_piece(Visit visit) const {
    unrolled<held_pieces>([&](int i) {
      if (place_of(i) < length_) visit(held_[i], place_of(i));
    });
    SW_NOT_UNROLLED
    for (uint32_t at = place_of(held_pieces); at < length_; at += stride_) visit(read(at), at);
  }

  SW_COOPERATIVE_CODE Floats<Width> read(uint32_t at) const {
    const int32_t offset = start_ + static_cast<int32_t>(at) * task_.step;
    return load_floats<Width>(Type, operands_[0], offset);
  }

  SW_COOPERATIVE_CODE Floats<Width> parameter(int operand, uint32_t at) const {
    if (task_.parameter_type == SW_F32) return load_floats<Width>(SW_F32, operands_[operand], at);
    return load_floats<Width>(Type, operands_[operand], at);
  }

  // Combines term(x) over the row. Each thread of the team gets the same result.
  template <sw_op Combine, class Term>
  SW_COOPERATIVE_CODE float fold(float all, Term term) const {
    const auto combined = [](float a, float b) { return float_op(Combine, 0, a, b); };
    each_piece([&](const Floats<Width>& x, uint32_t) {
      unrolled<Width>([&](int i) { all = combined(all, term(x.at[i])); });
    });
    SW_NOT_UNROLLED
    for (uint32_t bit = 0; bit < task_.lane_bits; ++bit)
      all = combined(all, shuffle_xor(all, 1 << bit));
    if (!task_.spans_warps) return all;
    float* partials = shared_floats<threads_per_block>();
    partials[thread_] = all;
    block_barrier();
    all = partials[thread_ % warp_size];
    for (int warp = 1; warp < threads_per_block / warp_size; ++warp) {
      all = combined(all, partials[warp * warp_size + thread_ % warp_size]);
    }
    block_barrier();  // The next fold overwrites them.
    return all;
  }

  template <class Change>
  SW_COOPERATIVE_CODE void rewrite(Change change) const {
    each_piece([&](Floats<Width> x, uint32_t at) {
      change(x, at);
      const int32_t offset = result_start_ + static_cast<int32_t>(at) * task_.result_step;
      store_floats(Type, operands_[1], offset, x);
    });
  }

  const RowArguments& task_;
  char* const* operands_;
  uint32_t thread_;
  uint32_t first_, stride_;
  uint32_t length_ = 0;
  int32_t start_ = 0, result_start_ = 0;
  bool is_leader_ = false;
  Floats<Width> held_[held_pieces] = {};
};

template <int Variant>
SW_COOPERATIVE_CODE void run_item(const RowArguments& task, int64_t item) {
  constexpr int form = Variant / float_type_count;
  const RowThread<float_type_of(Variant), (form % 2 == 0 ? 1 : vector_width)> thread(task, item);
  if constexpr (form / 2 == RowArguments::softmaxes) {
    thread.softmax();
  } else if constexpr (form / 2 == RowArguments::norms) {
    thread.normalise();
  } else if (task.op == RowOp::max) {
    thread.template reduce<SW_OP_MAXIMUM>(-INFINITY, 1);
  } else if (task.op == RowOp::min) {
    thread.template reduce<SW_OP_MINIMUM>(INFINITY, 1);
  } else {
    thread.template reduce<SW_OP_ADD>(0, task.op == RowOp::mean ? task.length : 1);
  }
}

}  // namespace samewise::cuda
