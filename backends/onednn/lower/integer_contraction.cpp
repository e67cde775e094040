// The 8-bit matmul and convolution. oneDNN's saturate pairs of products on a CPU without VNNI, so
// the operands are centred into i16 instead, where a pair of products is exact. Bytes are
// multiplied as they are only where that is exact too.
#include "gemm/conv.hpp"
#include "lower/quantised.hpp"

namespace samewise::onednn {
namespace {

// x - zero, dense in that order. The zero point is a scalar, or runs along `axis`.
View centred(Plan& plan, const View& x, const View& zero, int64_t axis, const Ints& order) {
  Chain chain(plan, x.shape);
  const Term difference = chain.apply(
      SW_OP_SUB, {chain.cast(chain.read(x), SW_I16),
                  chain.cast(chain.read(zero.broadcast_along({axis}, x.shape)), SW_I16)});
  return chain.write(difference, order, "subtract zero point");
}

// y[i, m, n] = a[i, m, :] . b[i, n, :]. `a` and `b` are dense, and so is each row of `y`.
void multiply_rows(Plan& plan, const View& a, const View& b, const View& y) {
  const auto run = [=, multiply = vector_kernels().multiply_rows](const RunContext& ctx) {
    constexpr int64_t side = 32;
    const int64_t depth = a.shape[2];
    const int64_t down = divide_up(y.shape[1], side);
    const int64_t across = divide_up(y.shape[2], side);
    ctx.for_each(y.shape[0] * down * across, side * depth, [&](int64_t item, uint32_t) {
      const int64_t batch = item / across / down;
      const int64_t m = item / across % down * side;
      const int64_t n = item % across * side;
      multiply({.a = ctx.at<int16_t>(a) + (batch * y.shape[1] + m) * depth,
                .b = ctx.at<int16_t>(b) + (batch * y.shape[2] + n) * depth,
                .out = ctx.at<int32_t>(y) + batch * y.strides[0] + m * y.strides[1] + n,
                .a_rows = std::min(side, y.shape[1] - m),
                .b_rows = std::min(side, y.shape[2] - n),
                .depth = depth,
                .out_stride = y.strides[1]});
    });
  };
  plan.add({.name = "integer product", .reads = {a, b}, .writes = {y}, .run = run});
}

// [G, N, positions..., taps..., I]: the terms of each sum, as a view of the padded input.
View windows_of(const View& x, const ConvGeometry& conv) {
  const int64_t channels = x.shape[1] / conv.groups;
  View windows{x.buffer,
               x.dtype,
               {conv.groups, x.shape[0]},
               {channels * x.strides[1], x.strides[0]},
               x.offset};
  const auto add_axis = [&](int64_t size, int64_t stride) {
    windows.shape.push_back(size);
    windows.strides.push_back(stride);
  };
  const int64_t rank = conv.spatial_rank();
  for (int64_t i = 0; i < rank; ++i)
    add_axis(conv.output[2 + i], conv.strides[i] * x.strides[2 + i]);
  for (int64_t i = 0; i < rank; ++i) add_axis(conv.taps[i], conv.dilations[i] * x.strides[2 + i]);
  add_axis(channels, x.strides[1]);
  return windows;
}

bool has_constant_weights(const Plan& plan, const Views& in) {
  return plan.is_constant(in[1]) && plan.is_constant(in[3]);
}

// `b` is [1, K, N]. Bytes are not centred, so their sums start from -zero * (the column's sum).
View packed_matmul(Plan& plan, const Views& in, const View& b) {
  const IntegerPanels weights = integer_panels(plan, b, in[3], in[2].count() == 1);
  View a;
  std::optional<View> bias;
  if (weights.arithmetic == Arithmetic::quads) {
    a = as_unsigned(plan, in[0]);
    Chain chain(plan, weights.column_sums.shape);
    const View byte = as_unsigned(plan, in[2]).broadcast_along({0}, chain.shape());
    const Term zero = chain.cast(chain.read(byte), SW_I32);
    const Term excess = chain.apply(SW_OP_MUL, {zero, chain.read(weights.column_sums)});
    bias = chain.write(chain.apply(SW_OP_NEG, {excess}), "zero point's share");
  } else {
    a = centred(plan, in[0], in[2], in[0].rank() - 2, row_major(in[0].rank()));
  }
  a = plan.reshape(a, {1, a.count() / b.shape[1], b.shape[1]});
  if (b.shape[1] * a.element_size() % 4 != 0) a = in_whole_words(plan, a, 1, weights.arithmetic);
  View y = plan.allocate(SW_I32, {1, a.shape[1], b.shape[2]});
  Gemm gemm = matmul_gemm(plan, weights.arithmetic, a, weights.panels, y, {});
  if (bias) gemm.bias = bias->broadcast(gemm.y.shape);
  add_gemm(plan, "matmul", std::move(gemm));
  return y;
}

}  // namespace

View lower_integer_matmul(Plan& plan, const Node& node, const Views& in) {
  const int64_t rank = in[0].rank();
  const int64_t rows = in[0].shape[rank - 2];
  const int64_t depth = in[0].shape.back();
  const int64_t columns = in[1].shape.back();
  const int64_t batch = in[0].count() / rows / depth;
  if (has_constant_weights(plan, in) && in[1].varies_only_along({rank - 2, rank - 1})) {
    const View b = plan.reshape(in[1].permuted({rank - 2, rank - 1}), {1, depth, columns});
    return plan.reshape(packed_matmul(plan, in, b), result_shape(node));
  }
  // Each matrix is padded to whole panels, which would blow up a long batch of tiny ones.
  if (byte_kernels().has_vnni() && in[2].count() == 1 && in[3].count() == 1 &&
      std::min(depth, columns) >= 16) {
    const View y =
        multiply_byte_variables(plan, plan.reshape(in[0], {batch, rows, depth}),
                                plan.reshape(in[1], {batch, depth, columns}), in[2], in[3]);
    return plan.reshape(y, result_shape(node));
  }
  const View a = centred(plan, in[0], in[2], rank - 2, row_major(rank));
  const View b = centred(plan, in[1].transposed(), in[3], rank - 2, row_major(rank));
  const View y = plan.allocate(SW_I32, {batch, rows, columns});
  multiply_rows(plan, plan.reshape(a, {batch, rows, depth}),
                plan.reshape(b, {batch, columns, depth}), y);
  return plan.reshape(y, result_shape(node));
}

View lower_integer_conv(Plan& plan, const Node& node, const Views& in) {
  if (has_constant_weights(plan, in)) {
    return lower_byte_conv(plan, node, {as_unsigned(plan, in[0]), in[1], in[2], in[3]}, {});
  }
  ConvGeometry conv(node, node.input(0), node.input(1), node.output());
  const int64_t filters = conv.output[1] / conv.groups;
  const int64_t positions = sdk::element_count(conv.output) / conv.output[1];
  const int64_t depth = in[1].count() / conv.output[1];

  const View x = conv.with_explicit_padding(
      plan, centred(plan, conv.data(in[0]), in[2], 0, conv.channels_last()));
  const View a = plan.reshape(plan.dense(windows_of(x, conv)), {conv.groups, positions, depth});
  const View w = conv.kernel(centred(plan, in[1], in[3], conv.kernel_axes[0],
                                     picked(conv.kernel_axes, conv.channels_last())));
  const Ints channels_last = moved_last(row_major(w.rank()), {2});
  const View b = plan.reshape(plan.dense(w.permuted(channels_last)), {conv.groups, filters, depth});

  const View y = plan.allocate(SW_I32, conv.output, conv.channels_last());
  const View by_group =
      plan.reshape(y.permuted(conv.channels_last()), {positions, conv.groups, filters});
  multiply_rows(plan, a, b, by_group.permuted({1, 0, 2}));
  return conv.node_data(y);
}

}  // namespace samewise::onednn
