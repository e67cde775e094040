#include "lower/quantised.hpp"

#include "gemm/conv.hpp"

namespace samewise::onednn {
namespace {

View with_sign_flipped(Plan& plan, const View& x, sw_dtype to, const std::string& name) {
  Chain chain(plan, x.shape);
  const Term flipped =
      chain.apply(SW_OP_XOR, {{chain.read(x).id, SW_U8}, chain.literal(SW_U8, 128)});
  return chain.write({flipped.id, to}, x.order(), name);
}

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
      uint8_t* out = ctx.at<uint8_t>(y) + 4 * (item / runs * pixels + first);
      const int64_t count = std::min(run_length, pixels - first);
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) {
        out[4 * i] = a[i];
        out[4 * i + 1] = b[i];
        out[4 * i + 2] = c[i];
        out[4 * i + 3] = c[i];
      }
    });
  };
  plan.add({.name = "interleave", .reads = {x}, .writes = {y}, .run = run});
  return y;
}

Ints with_last(Ints shape, int64_t size) {
  shape.back() = size;
  return shape;
}

// The bytes `x` as that arithmetic reads them: dense, with whole words in each group of the last
// axis. The weights of what fills them up are zeros.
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

// Dense, with each element of the last axis that many times.
View repeated(Plan& plan, const View& x, int64_t times) {
  if (times == 1) return plan.dense(x);
  const View copies = plan.reshape(x, {x.count(), 1}).broadcast({x.count(), times});
  return plan.reshape(plan.dense(copies), with_last(x.shape, x.shape.back() * times));
}

}  // namespace

View as_unsigned(Plan& plan, const View& x) {
  if (x.dtype == SW_U8) return x;
  return plan.cached_copy(x, SW_U8, x.order(),
                          [&] { return with_sign_flipped(plan, x, SW_U8, "make unsigned"); });
}

View from_unsigned(Plan& plan, const View& bytes, sw_dtype dtype) {
  if (dtype == SW_U8) return bytes;
  const View y = with_sign_flipped(plan, bytes, dtype, "make signed");
  plan.cached_copy(y, SW_U8, y.order(), [&] { return bytes; });
  return y;
}

View lower_byte_conv(Plan& plan, const Node& node, const Views& in, const Requantisation& end) {
  ConvGeometry conv(node, node.input(0), node.input(1), node.output());
  const View kernel = conv.kernel(in[1]);
  const Ints order = conv.channels_last();
  const View pixels = conv.data(in[0]).permuted(order);
  const View y = plan.allocate(end.dtype(), conv.output, order);
  const auto add = [&](Arithmetic arithmetic, const View& x, const View& weights, int64_t quads) {
    Gemm gemm =
        conv_gemm(plan, conv, arithmetic, false, x.permuted(inverse(order)), weights, y, {});
    add_byte_gemm(plan, "conv", std::move(gemm), unsigned_zero(plan, in[2]), end, quads);
  };
  if (conv.groups > 1 && kernel.shape[2] == 1) {
    const auto [lines, quads] = depthwise_weights(plan, kernel, in[3]);
    conv.groups = conv.output[1];
    add(Arithmetic::channels, repeated(plan, pixels, kernel.shape[1]), lines, quads);
  } else {
    const IntegerPanels w =
        integer_panels(plan, conv_weights(kernel, Arithmetic::quads, false), in[3], true);
    add(w.arithmetic, in_whole_words(plan, pixels, conv.groups, w.arithmetic), w.panels, 0);
  }
  return conv.node_data(y);
}

View lower_byte_matmul(Plan& plan, const Node& node, const Views& in, const Requantisation& end) {
  const int64_t rank = in[1].rank();
  const View b = in[1].permuted({rank - 2, rank - 1});
  const IntegerPanels w = integer_panels(plan, b.broadcast(joined({1}, b.shape)), in[3], true);
  const View a = plan.reshape(in[0], {1, in[0].count() / b.shape[0], b.shape[0]});
  const View y = plan.allocate(end.dtype(), {1, a.shape[1], b.shape[1]});
  const View x = in_whole_words(plan, a, 1, w.arithmetic);
  add_byte_gemm(plan, "matmul", matmul_gemm(plan, w.arithmetic, x, w.panels, y, {}),
                unsigned_zero(plan, in[2]), end);
  return plan.reshape(y, result_shape(node));
}

View lower_byte_binary(Plan& plan, ByteKernels::Binary kernel, const ByteArithmetic& arithmetic,
                       const View& a, const View& b) {
  // As for a chain, a layout that an earlier step chose beats that of an input.
  const auto weight = [](const View& x) { return std::pair(x.distinct_count(), !x.is_dense()); };
  const Ints order = (weight(a) >= weight(b) ? a : b).order();
  const View left = plan.dense(a, order);
  const View right = plan.dense(b, order);
  View y = plan.allocate(SW_U8, a.shape, order);
  const auto run = [=](const RunContext& ctx) {
    constexpr int64_t line = SW_ALIGNMENT;
    const auto run_lines = [&](int64_t begin, int64_t end, uint32_t) {
      const int64_t first = begin * line;
      kernel(arithmetic, ctx.at<uint8_t>(left) + first, ctx.at<uint8_t>(right) + first,
             ctx.at<uint8_t>(y) + first, std::min(end * line, y.count()) - first);
    };
    parallel_ranges(ctx.threads, divide_up(y.count(), line), line, run_lines);
  };
  plan.add({.reads = {left, right}, .writes = {y}, .run = run, .overwritable = 2});
  return y;
}

}  // namespace samewise::onednn
