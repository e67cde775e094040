// Products with few rows, on weights that are floats or that stay packed.
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

// Each row reads the weights again. With more, to unpack them for cuBLAS moves fewer bytes.
constexpr int64_t max_packed_rows = 8;

bool fits_thin_kernel(int64_t rows, int64_t depth, int64_t columns) {
  return depth > 0 && depth <= warp_size * max_terms_per_thread &&
         std::max(rows, depth) <= INT32_MAX / columns;
}

// As few lanes as still give a large card enough threads, since short rows would leave some idle.
uint32_t lane_bits_for(int64_t teams, int64_t pieces, int64_t depth) {
  constexpr int64_t enough_threads = 1 << 16;
  int64_t lanes = ThinProductArguments::team_columns;
  while (lanes < warp_size && ((teams * lanes < enough_threads && lanes < pieces) ||
                               depth > lanes * max_terms_per_thread)) {
    lanes *= 2;
  }
  return std::countr_zero(static_cast<uint64_t>(lanes));
}

struct Weights {
  WeightRows rows;
  int variant;
  std::vector<BufferRef> operands;  // As WeightOperand numbers them.
};

class ThinProduct final : public Deferred {
 public:
  ThinProduct(const View& x, Weights weights, const Ints& shape)
      : x_(x), weights_(std::move(weights)), shape_(shape) {}

  int64_t channel_axis() const override { return std::ssize(shape_) - 1; }

  std::shared_ptr<Deferred> reshaped(const Ints& shape) const override {
    if (shape.size() == 0 || shape.back() != shape_.back()) return nullptr;
    return std::make_shared<ThinProduct>(x_, weights_, shape);
  }

  View compute(Builder& b) override { return *compute_with(b, {}); }

  std::optional<View> compute_with(Builder& b, const Epilogue& epilogue) override {
    if (epilogue.relu || !epilogue.has_cheap_addend()) return std::nullopt;
    const View bias =
        epilogue.bias != nullptr ? b.per_channel(*epilogue.bias, channel_axis()) : View{};
    const View addend = epilogue.addend != nullptr ? b.dense(*epilogue.addend) : View{};
    View y = b.allocate(x_.dtype, shape_);
    const int64_t rows = y.count() / shape_.back();
    const int64_t teams = rows * ((shape_.back() - 1) / ThinProductArguments::team_columns + 1);
    const ThinProductArguments task{{},
                                    weights_.rows,
                                    divisor_of(rows),
                                    lane_bits_for(teams, weights_.rows.pieces, x_.shape.back())};
    std::vector<BufferRef> operands = weights_.operands;
    operands.insert(operands.end(), {x_, y, bias, addend});
    const int64_t items = rounded_up(teams << task.lane_bits, warp_size);
    b.emit_elementwise(kernel_step(task, items, std::move(operands), weights_.variant),
                       epilogue.addend != nullptr ? Views{addend} : Views{}, y);
    return y;
  }

 private:
  View x_;
  Weights weights_;
  Ints shape_;
};

int64_t block_of(const Node& node) { return node.input(1).shape[2] * 8 / node.integer("bits"); }

}  // namespace

std::shared_ptr<Deferred> thin_product(Builder& b, const View& left, const View& right,
                                       const Ints& shape) {
  const int64_t depth = left.shape.back();
  if (left.count() != depth || !widens_to_f32(left.dtype)) return nullptr;
  const View rows = right.permuted({right.rank() - 1, right.rank() - 2});
  constexpr int64_t piece = WeightRows::piece_of_floats;
  const int64_t step = rows.shape[0] > 1 ? rows.strides[0] : 0;
  if (!fits_thin_kernel(1, depth, shape.back()) || !fits_32_bits(rows) ||
      !has_vectors_along(rows, 1) || step % piece != 0) {
    return nullptr;
  }
  Weights weights{{static_cast<uint32_t>(shape.back()), static_cast<uint32_t>(depth / piece),
                   static_cast<int32_t>(step / piece)},
                  variant_of(left.dtype, ThinProductArguments::of_floats),
                  {rows, {}, {}}};
  return std::make_shared<ThinProduct>(b.dense(b.load(left)), std::move(weights), shape);
}

bool has_packed_kernel(const Node& node) {
  const Ints x = shape_of(node.input(0));
  return widens_to_f32(node.input(0).dtype) && block_of(node) % WeightRows::piece_of_codes == 0 &&
         x[0] <= INT32_MAX &&
         fits_thin_kernel(std::min(x[0], max_packed_rows), x[1], node.output().shape[1]);
}

void lower_packed_matmul(Builder& b, const Node& node) {
  Term& x = b[node.input(0)];
  const Ints shape = shape_of(node.output());
  constexpr int64_t piece = WeightRows::piece_of_codes;
  const auto pieces = static_cast<int32_t>(x.shape[1] / piece);
  const int form = std::countr_zero(static_cast<uint64_t>(node.integer("bits"))) - 1;
  Weights weights{{static_cast<uint32_t>(shape[1]), static_cast<uint32_t>(pieces), pieces,
                   divisor_of(block_of(node) / piece)},
                  variant_of(x.dtype(), form),
                  {}};
  for (const sw_value* value : node.inputs().subspan(1)) {
    weights.operands.emplace_back(b.prepared(b[*value], row_major(value->rank)));
  }
  if (shape[0] <= max_packed_rows) {
    return b.define(node.output(),
                    std::make_shared<ThinProduct>(b.dense(x), std::move(weights), shape));
  }
  const View unpacked = b.allocate(x.dtype(), {shape[1], x.shape[1]});
  weights.operands.emplace_back(unpacked);
  b.launch(UnpackArguments{{}, weights.rows}, shape[1] * pieces, weights.operands, weights.variant);
  b.define(node.output(), float_product(b, x, b.load(unpacked.transposed()), x.dtype()));
}

}  // namespace samewise::cuda
