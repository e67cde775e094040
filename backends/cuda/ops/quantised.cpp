// Quantised networks: conversions in types that the vector kernel has, and 8-bit products on
// cuBLASLt. That takes only signed bytes and no zero points. So unsigned ones are shifted, and each
// factor gets a row of ones, which makes the product give the sums that the zero points need too.
#include "libraries/gemm_selector.hpp"
#include "ops/ops.hpp"

namespace samewise::cuda {
namespace {

Term& saturated(Builder& b, Term& x, sw_dtype to, int64_t rounding = SW_ROUND_HALF_TO_EVEN) {
  Term cast = cast_term(x, to);
  cast.instr.mode = rounding;
  cast.instr.overflow = SW_OVERFLOW_SATURATE;
  return b.add(std::move(cast));
}

Term& whole_number(Builder& b, const Ints& shape, int64_t x) {
  return b.literal(SW_I32, shape, static_cast<uint32_t>(x));
}

int64_t shift_of(sw_dtype dtype) { return dtype == SW_U8 ? 128 : 0; }

// In i32.
Term& shifted(Builder& b, Term& x) {
  Term& wide = b.cast(x, SW_I32);
  if (x.dtype() != SW_U8) return wide;
  return b.apply(SW_OP_SUB, {&wide, &whole_number(b, x.shape, shift_of(SW_U8))});
}

Term& signed_bytes(Builder& b, Term& x) {
  return x.dtype() == SW_I8 ? x : saturated(b, shifted(b, x), SW_I8);
}

// Of operand 0 or 1, repeated over that shape. It varies along `axis` or not at all.
Term& zero_point(Builder& b, const Node& node, size_t operand, int64_t axis, const Ints& shape) {
  Term& given = b[node.input(2 + operand)];
  if (given.is_literal()) return b.literal(given.dtype(), shape, given.instr.bits);
  return b.load(b.view(given).broadcast_along({axis}, shape));
}

class ByteProduct {
 public:
  struct Sizes {
    int64_t batch, m, k, n;
  };
  // Turns a view of [batch, m, n] into one of the node's result.
  using Arrangement = std::function<View(const View&)>;

  // The zero points vary along those axes of the node's result.
  ByteProduct(Builder& b, const Node& node, const Sizes& sizes, const Ints& zero_axes)
      : b_(b), sizes_(sizes) {
    for (const int side : {0, 1}) {
      Term& zero = zero_point(b, node, side, zero_axes[side], shape_of(node.output()));
      const bool is_none =
          zero.is_literal() && zero.instr.bits == static_cast<Word>(shift_of(zero.dtype()));
      zeros_[side] = is_none ? nullptr : &shifted(b, zero);
    }
    padded_ = {sizes.batch, sizes.m + (zeros_[0] != nullptr ? 1 : 0),
               rounded_up(sizes.k, library_alignment),
               rounded_up(sizes.n + (zeros_[1] != nullptr ? 1 : 0), library_alignment)};
    // A sum that overflows must wrap, and cuBLASLt does not say that it would.
    constexpr int64_t max_depth = (1 << 17) - 1;
    const auto [batch, m, k, n] = padded_;
    if (b.target().gemm == nullptr || sizes.k > max_depth || std::max({batch, m, n}) > INT32_MAX)
      return;
    const auto size = [](int64_t x) { return static_cast<int>(x); };
    engine_ = b.target().gemm->select({SW_I8,
                                       SW_I32,
                                       0,
                                       size(batch),
                                       size(m),
                                       size(k),
                                       size(n),
                                       {false, size(k), m * k},
                                       {true, size(k), n * k}},
                                      false, false);
  }

  bool has_engine() const { return engine_ != nullptr; }

  // Whatever their shapes, the elements are in the orders [batch, m, k] and [batch, n, k].
  Term& compute(Term& left, Term& right, const Arrangement& arranged) {
    const View a = factor(left, sizes_.m, padded_.m, zeros_[0] != nullptr, false);
    const View w = factor(right, sizes_.n, padded_.n, zeros_[1] != nullptr, true);
    const View all = b_.allocate(SW_I32, {padded_.batch, padded_.m, padded_.n});
    b_.emit({FusedGemmCall{engine_},
             {a, w, all, {}, {}, b_.allocate(SW_U8, {engine_->workspace_size()})}});

    const auto [batch, m, k, n] = sizes_;
    const auto part = [&](const View& view) {
      return &b_.load(arranged(view.broadcast({batch, m, n})));
    };
    const auto less_product = [&](Term* x, Term* y, Term* z) {
      return &b_.apply(SW_OP_SUB, {x, &b_.apply(SW_OP_MUL, {y, z})});
    };
    Term* y = part(all.narrowed(1, 0, m).narrowed(2, 0, n));
    if (zeros_[0] != nullptr)
      y = less_product(y, part(all.narrowed(1, m, 1).narrowed(2, 0, n)), zeros_[0]);
    if (zeros_[1] == nullptr) return *y;
    Term* row_sums = part(all.narrowed(1, 0, m).narrowed(2, n, 1));
    if (zeros_[0] != nullptr)
      row_sums = less_product(row_sums, zeros_[0], &whole_number(b_, y->shape, k));
    return *less_product(y, row_sums, zeros_[1]);
  }

 private:
  // Zeros in one factor's padding are enough.
  View factor(Term& x, int64_t rows, int64_t padded_rows, bool has_ones, bool clears) const {
    Term& bytes = signed_bytes(b_, x);
    if (rows == padded_rows && sizes_.k == padded_.k)
      return b_.prepared(bytes, row_major(std::ssize(x.shape)));
    View whole = b_.allocate(SW_I8, {sizes_.batch, padded_rows, padded_.k});
    const View used = whole.narrowed(2, 0, sizes_.k);
    std::vector<Builder::Part> parts;
    if (clears) parts.push_back({&b_.literal(SW_I8, whole.shape, 0), whole});
    parts.push_back({&bytes, used.narrowed(1, 0, rows).reshaped(x.shape).value()});
    if (has_ones) {
      const View ones = used.narrowed(1, rows, 1);
      parts.push_back({&b_.literal(SW_I8, ones.shape, 1), ones});
    }
    b_.assemble(parts);
    return whole;
  }

  Builder& b_;
  Sizes sizes_, padded_{};
  Term* zeros_[2] = {};  // Shifted. Null for none.
  std::shared_ptr<const GemmEngine> engine_;
};

// Its zero point stands for the padding.
View padded_image(Builder& b, const Node& node, const sdk::Layout& data) {
  Term& x = b[node.input(0)];
  Ints shape = x.shape;
  Ints margin(shape.size());
  for (int i = 0; i < data.spatial_rank; ++i) {
    margin[data.spatial[i]] = node.ints("pad_low")[i];
    shape[data.spatial[i]] += node.ints("pad_low")[i] + node.ints("pad_high")[i];
  }
  if (shape == x.shape) return b.view(x);
  View padded = b.allocate(x.dtype(), shape, channels_last(data));
  b.assemble({{&zero_point(b, node, 0, 0, shape), padded},
              {&x, padded.sliced(margin, x.shape, Ints(shape.size(), 1))}});
  return padded;
}

}  // namespace

// Any quotient that i16 saturates, the result's type saturates too.
void lower_quantize(Builder& b, const Node& node) {
  Term& ratio = b.apply(SW_OP_DIV, {&b[node.input(0)], &b[node.input(1)]});
  Term& steps = b.cast(saturated(b, ratio, SW_I16, node.integer("rounding")), SW_I32);
  Term& sum = b.apply(SW_OP_ADD, {&steps, &b.cast(b[node.input(2)], SW_I32)});
  b.define(node.output(), saturated(b, sum, node.output().dtype));
}

void lower_dequantize(Builder& b, const Node& node) {
  Term* steps = &b[node.input(0)];
  if (Term& zero = b[node.input(2)]; !zero.is_literal() || zero.instr.bits != 0) {
    const sw_dtype exact = zero.dtype() == SW_I32 ? SW_I64 : SW_I32;
    steps = &b.apply(SW_OP_SUB, {&b.cast(*steps, exact), &b.cast(zero, exact)});
  }
  const sw_dtype working = at_least_f32(node.output().dtype);
  Term& y = b.apply(SW_OP_MUL, {&b.cast(*steps, working), &b.cast(b[node.input(1)], working)});
  b.define(node.output(), b.cast(y, node.output().dtype));
}

Term& centred_operand(Builder& b, const Node& node, size_t operand, int64_t axis) {
  Term& x = b.cast(b[node.input(operand)], SW_I16);
  return b.apply(SW_OP_SUB, {&x, &b.cast(zero_point(b, node, operand, axis, x.shape), SW_I16)});
}

bool lower_byte_matmul(Builder& b, const Node& node) {
  const Ints shape = shape_of(node.output());
  const int64_t rank = std::ssize(shape);
  View right = b.view(b[node.input(1)]).transposed();
  ByteProduct::Sizes sizes{product_of(shape, 0, rank - 2), shape[rank - 2], right.shape.back(),
                           shape.back()};
  // A batch with one right factor is one tall product.
  if (right.varies_only_along({rank - 2, rank - 1})) {
    right = right.permuted({rank - 2, rank - 1});
    sizes.m *= std::exchange(sizes.batch, 1);
  }
  ByteProduct product(b, node, sizes, {rank - 2, rank - 1});
  if (!product.has_engine()) return false;
  b.define(node.output(), product.compute(b[node.input(0)], b.load(right), [&](const View& y) {
    return y.reshaped(shape).value();
  }));
  return true;
}

// Each window becomes a row, with its channels innermost.
bool lower_byte_conv(Builder& b, const Node& node) {
  if (node.op() != SW_OP_CONV || node.integer("groups") > 1) return false;
  const sdk::Layout data(node.text("data_layout"));
  const sdk::Layout kernel(node.text("kernel_layout"));
  const Ints shape = shape_of(node.output());
  const int64_t filters = shape[data.channel];
  const int64_t pixels = sdk::element_count(shape) / filters;
  const int64_t terms = sdk::element_count(node.input(1)) / filters;
  // The general kernel needs no memory for the windows.
  constexpr int64_t max_window_bytes = 1 << 30;
  if (pixels > max_window_bytes / terms) return false;
  ByteProduct product(b, node, {1, pixels, terms, filters}, {data.outer, data.channel});
  if (!product.has_engine()) return false;
  const View windows = windows_of(node, padded_image(b, node, data));
  const View x = windows.permuted(moved_last(row_major(windows.rank()), {1 + data.spatial_rank}));
  const View w =
      b.view(b[node.input(1)]).reversed(node.flag("flip") ? spatial_axes(kernel) : Ints{});
  const Ints order = channels_last(data);
  b.define(
      node.output(),
      product.compute(b.load(x), b.load(w.permuted(channels_last(kernel))), [&](const View& y) {
        return y.reshaped(picked(shape, order))->permuted(inverse(order));
      }));
  return true;
}

}  // namespace samewise::cuda
