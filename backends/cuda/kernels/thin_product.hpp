// Products whose time goes into reading the weights, as for a decoder's few rows; and the
// unpacking of codes, for products with many.
#pragma once

#include "kernels/cooperation.hpp"

namespace samewise::cuda {

// One piece of the weights, as it is stored. All of a thread's pieces are read before the first is
// used, so that their loads are in flight together.
template <sw_dtype Type, int Bits>
class WeightPiece {
 public:
  static constexpr int vectors = WeightRows::piece_of_codes / vector_width;

  SW_KERNEL_CODE void read(const Launch& launch, const WeightRows& weights, uint32_t piece) {
    codes_ = reinterpret_cast<const Codes*>(launch.operands[weight_values])[piece];
    const auto block = static_cast<int32_t>(weights.block.quotient(piece));
    scale_ = load_floats<1>(Type, launch.operands[weight_scales], block).at[0];
    zero_ = shifted(load(SW_U8, launch.operands[weight_zero_points], block));
  }

  SW_KERNEL_CODE Vector vector(int which) const {
    Vector w;
    unrolled<vector_width>([&](int i) {
      const int bit = (which * vector_width + i) * Bits;
      w.at[i] = (shifted(codes_.words[bit / 32] >> bit % 32 & ((1U << Bits) - 1)) - zero_) * scale_;
    });
    return w;
  }

 private:
  static constexpr int bytes = WeightRows::piece_of_codes * Bits / 8;
  struct alignas(bytes) Codes {
    uint32_t words[bytes / 4];
  };

  // 2^23 + code. A conversion would take four times as long.
  static SW_KERNEL_CODE float shifted(uint32_t code) {
    return reinterpreted<float>(0x4B000000U | code);
  }

  Codes codes_;
  float scale_, zero_;
};

template <sw_dtype Type>
class WeightPiece<Type, 0> {
 public:
  static constexpr int vectors = 1;

  SW_KERNEL_CODE void read(const Launch& launch, const WeightRows&, uint32_t piece) {
    floats_ = load_floats<vector_width>(Type, launch.operands[weight_values], piece * vector_width);
  }
  SW_KERNEL_CODE Vector vector(int) const { return floats_; }

 private:
  Vector floats_;
};

template <int Variant>
using PieceOf = WeightPiece<float_type_of(Variant),
                            Variant / float_type_count == ThinProductArguments::of_floats
                                ? 0
                                : 2 << Variant / float_type_count>;

template <int Variant>
SW_KERNEL_CODE void run_item(const UnpackArguments& task, int64_t item) {
  PieceOf<Variant> piece;
  piece.read(task.launch, task.weights, item);
  unrolled<PieceOf<Variant>::vectors>([&](int i) {
    store_floats(float_type_of(Variant), task.launch.operands[weight_operand_count],
                 (static_cast<int32_t>(item) * PieceOf<Variant>::vectors + i) * vector_width,
                 piece.vector(i));
  });
}

// It rounds after the sum, the bias and the addend, as their nodes would.
template <sw_dtype Type>
SW_KERNEL_CODE void finish_sum(const ThinProductArguments& task, int32_t row, int32_t column,
                               float sum) {
  char* const* operands = task.launch.operands;
  const int32_t place = row * task.weights.count + column;
  const auto add = [&](int operand, int32_t at) {
    if (operands[operand] == nullptr) return;
    sum = to_float(Type, from_float(Type, sum)) + load_floats<1>(Type, operands[operand], at).at[0];
  };
  add(thin_bias, column);
  add(thin_addend, place);
  store_floats<1>(Type, operands[thin_y], place, {sum});
}

template <int Variant>
SW_COOPERATIVE_CODE void run_item(const ThinProductArguments& task, int64_t item) {
  using Piece = PieceOf<Variant>;
  constexpr sw_dtype type = float_type_of(Variant);
  constexpr int columns = ThinProductArguments::team_columns;
  const WeightRows& weights = task.weights;
  const uint32_t lanes = 1U << task.lane_bits;
  const uint32_t lane = static_cast<uint32_t>(item) & (lanes - 1);
  const auto team = static_cast<uint32_t>(item >> task.lane_bits);
  const uint32_t row = task.rows.remainder(team);
  const uint32_t first = task.rows.quotient(team) * columns;
  Floats<columns> sums = {};
  SW_NOT_UNROLLED
  for (uint32_t at = lane; at < weights.pieces; at += lanes) {
    Piece pieces[columns];
    // Columns past the end repeat the first, since every lane takes part in the exchanges.
    unrolled<columns>([&](int i) {
      pieces[i].read(task.launch, weights,
                     (first + i < weights.count ? first + i : 0) * weights.step + at);
    });
    unrolled<Piece::vectors>([&](int which) {
      const Vector x = load_floats<vector_width>(
          type, task.launch.operands[thin_x],
          ((row * weights.pieces + at) * Piece::vectors + which) * vector_width);
      unrolled<columns>([&](int i) {
        const Vector w = pieces[i].vector(which);
        unrolled<vector_width>([&](int j) { sums.at[i] = std::fma(x.at[j], w.at[j], sums.at[i]); });
      });
    });
  }
  sums = team_sums(sums, task.lane_bits);
  float own = 0;
  unrolled<columns>([&](int i) { own = lane == static_cast<uint32_t>(i) ? sums.at[i] : own; });
  if (lane < columns && first + lane < weights.count)
    finish_sum<type>(task, row, first + lane, own);
}

}  // namespace samewise::cuda
