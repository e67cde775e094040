// The products of quantised.hpp.
#include "gemm/conv.hpp"
#include "lower/quantised.hpp"

namespace samewise::onednn {
namespace {

// As `add_byte_gemm` takes it.
View unsigned_zero(Plan& plan, const View& zero) {
  const View one = zero.permuted({});
  return plan.is_constant(one) ? one : as_unsigned(plan, one);
}

// [images, pixels, up to three planes] as words of four channels. Their padding is never used.
View interleaved_planes(Plan& plan, const View& x) {
  const View y = plan.allocate(SW_U8, {x.shape[0], x.shape[1], 4});
  const auto run = [x, y](const RunContext& ctx) {
    constexpr int64_t run_length = 4096;
    const int64_t pixels = x.shape[1];
    const int64_t runs = divide_up(pixels, run_length);
    ctx.for_each(x.shape[0] * runs, run_length, [&](int64_t item, uint32_t) {
      const int64_t first = item % runs * run_length;
      const uint8_t* a = ctx.at<uint8_t>(x) + item / runs * x.strides[0] + first;
      const uint8_t* b = a + x.shape[2] / 2 * x.strides[2];
      const uint8_t* c = a + (x.shape[2] - 1) * x.strides[2];
      interleave_bytes({a, b, c, c}, 0, std::min(run_length, pixels - first),
                       ctx.at<uint8_t>(y) + 4 * (item / runs * pixels + first));
    });
  };
  plan.add({.name = "interleave", .reads = {x}, .writes = {y}, .run = run});
  return y;
}

Ints with_last(Ints shape, int64_t size) {
  shape.back() = size;
  return shape;
}

}  // namespace

View in_whole_words(Plan& plan, View x, int64_t groups, Arithmetic arithmetic) {
  if (arithmetic == Arithmetic::pairs) x = converted(plan, x, SW_I16, row_major(x.rank()));
  const int64_t terms = x.shape.back() / groups;
  const int64_t filled_up = round_up(terms, 4 / x.element_size());
  if (terms == filled_up) return plan.dense(x);
  const Ints shape = with_last(x.shape, groups * filled_up);
  const int64_t rows = x.count() / x.shape.back();
  const std::optional<View> planes = x.reshaped({x.shape[0], rows / x.shape[0], x.shape.back()});
  if (x.dtype == SW_U8 && x.shape.back() < 4 && groups == 1 && planes && planes->strides[1] == 1) {
    return plan.reshape(interleaved_planes(plan, *planes), shape);
  }
  const View zeros = filled(plan, x.dtype, {rows * groups, filled_up}, 0);
  return plan.reshape(
      padded(plan, plan.reshape(x, {rows * groups, terms}), zeros, {0, 1}, {0, 0}, {0, 0}), shape);
}

View lower_byte_conv(Plan& plan, const Node& node, const Views& in, const Requantisation& end) {
  ConvGeometry conv(node, node.input(0), node.input(1), node.output());
  const View w = conv.kernel(in[1]);
  const Ints order = conv.channels_last();
  const View pixels = conv.data(in[0]).permuted(order);
  const View y = plan.allocate(end.dtype(), conv.output, order);
  const bool is_depthwise = conv.groups > 1 && w.shape[2] == 1;
  const ByteWeights weights =
      is_depthwise ? depthwise_weights(plan, w, in[3])
                   : byte_weights(plan, conv_weights(w, Arithmetic::quads, false), in[3]);
  const View x =
      is_depthwise
          ? conv.with_a_channel_for_each_filter(plan, conv.data(in[0]))
          : in_whole_words(plan, pixels, conv.groups, weights.arithmetic).permuted(inverse(order));
  Gemm gemm = conv_gemm(plan, conv, weights.arithmetic, false, x, weights.panels, y, {});
  add_byte_gemm(plan, "conv", std::move(gemm), weights, unsigned_zero(plan, in[2]), end);
  return conv.node_data(y);
}

View lower_byte_matmul(Plan& plan, const Node& node, const Views& in, const Requantisation& end) {
  const int64_t rank = in[1].rank();
  const View b = in[1].permuted({rank - 2, rank - 1});
  const ByteWeights w = byte_weights(plan, b.broadcast(joined({1}, b.shape)), in[3]);
  const View a = plan.reshape(in[0], {1, in[0].count() / b.shape[0], b.shape[0]});
  const View y = plan.allocate(end.dtype(), {1, a.shape[1], b.shape[1]});
  const View x = in_whole_words(plan, a, 1, w.arithmetic);
  add_byte_gemm(plan, "matmul", matmul_gemm(plan, w.arithmetic, x, w.panels, y, {}), w,
                unsigned_zero(plan, in[2]), end);
  return plan.reshape(y, result_shape(node));
}

// With A and B for the sums along k, and bytes centred as the CPU takes them:
// the sum of (a - za) (b - zb) is that of a b, - za B - zb (A - K za).
View multiply_byte_variables(Plan& plan, const View& a, const View& b, const View& a_zero,
                             const View& b_zero) {
  const View x = as_unsigned(plan, a);
  const View y = plan.allocate(SW_I32, {a.shape[0], a.shape[1], b.shape[2]});
  const auto number = [&](Chain& chain, const View& zero, int excess) {
    const View byte = as_unsigned(plan, zero.permuted({})).broadcast(chain.shape());
    return chain.apply(SW_OP_SUB,
                       {chain.cast(chain.read(byte), SW_I32), chain.literal(SW_I32, excess)});
  };
  Chain columns(plan, {b.shape[0], b.shape[2]});
  const Term b_sums = columns.read(centred_byte_sums(plan, b, 128, {1}));
  const Term share = columns.apply(SW_OP_MUL, {number(columns, a_zero, 0), b_sums});
  const View bias = columns.write(columns.apply(SW_OP_NEG, {share}), {0, 1}, "zero point's share");
  Gemm gemm = matmul_gemm(plan, Arithmetic::quads, in_whole_words(plan, x, 1, Arithmetic::quads),
                          variable_quads(plan, b), y, {});
  gemm.bias = bias.broadcast(gemm.y.shape);
  add_gemm(plan, "matmul", std::move(gemm));
  if (unsigned_scalar(plan, b_zero) == 128) return y;

  Chain rows(plan, {a.shape[0], a.shape[1]});
  const Term all_zeros =
      rows.apply(SW_OP_MUL, {number(rows, a_zero, 0), rows.literal(SW_I32, a.shape[2])});
  const Term a_sums = rows.read(centred_byte_sums(plan, x, 0, {2}));
  const Term excess = rows.apply(
      SW_OP_MUL, {number(rows, b_zero, 128), rows.apply(SW_OP_SUB, {a_sums, all_zeros})});
  const View by_row = rows.write(excess, "zero point's share").broadcast_along({0, 1}, y.shape);
  Chain chain(plan, y.shape);
  return chain.write(chain.apply(SW_OP_SUB, {chain.read(y), chain.read(by_row)}), "sub");
}

}  // namespace samewise::onednn
