// The float convolution and its two gradients, in f32 or f64.
#include "gemm/conv.hpp"
#include "dnnl/primitive.hpp"
#include "gemm/unpacked.hpp"

namespace samewise::onednn {
namespace {

// Winograd would be allowed by convolution_auto.
constexpr auto direct = dnnl::algorithm::convolution_direct;

// What oneDNN is told of a convolution.
struct Problem {
  Desc x, y;
  dnnl::memory::dims strides, gaps, pad_low, pad_high;

  Problem(const ConvGeometry& conv, const View& input, const View& output)
      : x(desc_of(input)),
        y(desc_of(output)),
        strides(dims_of(conv.strides)),
        gaps(dims_of(conv.dilations)),
        pad_low(dims_of(conv.pad_low)),
        pad_high(dims_of(conv.pad_high)) {
    for (int64_t& gap : gaps) --gap;  // oneDNN counts dilation from 0.
  }

  dnnl::convolution_forward::primitive_desc forward(const dnnl::engine& engine,
                                                    dnnl::prop_kind kind, const Desc& w,
                                                    const Desc& bias,
                                                    const dnnl::primitive_attr& attributes) const {
    return {engine, kind, direct, x, w, bias, y, strides, gaps, pad_low, pad_high, attributes};
  }

  // A gradient's description points to that of the forward pass, as a hint, but does not keep it.
  template <class Gradient>
  PrimitiveCall::Describe gradient(const Plan& plan, const View& kernel) const {
    const auto hint = forward(plan.device.engine, dnnl::prop_kind::forward_training,
                              any_layout(kernel.shape), {}, {});
    return [*this, hint](const dnnl::engine& engine, const Desc& w, const Desc& /*bias*/,
                         const dnnl::primitive_attr& attributes) {
      return typename Gradient::primitive_desc(engine, direct, x, w, y, strides, gaps, pad_low,
                                               pad_high, hint, attributes);
    };
  }
};

// With no axis for a single group, more of oneDNN's kernels apply.
View without_single_group(const View& kernel) {
  if (kernel.shape[0] > 1) return kernel;
  return kernel.reshaped(Sizes(kernel.shape).subspan(1)).value();
}

View weights_argument(Plan& plan, const ConvGeometry& conv, const View& of_node) {
  const View w = without_single_group(conv.kernel(of_node));
  return plan.is_constant(w) ? w : working_copy(plan, w, w.order());
}

View data_argument(Plan& plan, const ConvGeometry& conv, const View& of_node) {
  return working_copy(plan, conv.data(of_node), conv.channels_last());
}

View input_argument(Plan& plan, ConvGeometry& conv, const View& of_node) {
  View x = conv.data(of_node);
  if (conv.has_wide_padding()) x = conv.with_explicit_padding(plan, x);
  const Ints steps = conv.absorb_pointwise_strides();
  return working_copy(plan, x.sliced(Ints(x.rank(), 0), conv.input, steps), conv.channels_last());
}

// oneDNN tries its batch-reduce kernels first. With AVX2 its older ones are faster on the few
// channels of an image, on depthwise filters, and on pointwise ones that have few positions
// or that add channels.
std::string_view better_with_avx2(const ConvGeometry& conv) {
  if (conv.groups > 1) return conv.groups == conv.input[1] ? "jit_dw:avx2" : "";
  if (conv.input[1] <= 3) return "jit:avx2";
  if (sdk::element_count(conv.taps) > 1) return "";
  const int64_t positions = sdk::element_count(conv.output) / conv.output[1];
  return positions <= 256 || conv.output[1] > conv.input[1] ? "jit_1x1:avx2" : "";
}

// How the own kernels would take it; nothing if it is oneDNN's.
std::optional<Arithmetic> own_arithmetic(const Plan& plan, const ConvGeometry& conv,
                                         const View& kernel, bool transposed) {
  Arithmetic arithmetic = arithmetic_for(kernel, transposed);
  // A vector holds the results of one group, unless they go by channel.
  const bool fills_vectors = kernel.shape[0] == 1 || is_by_channel(arithmetic) ||
                             std::min(kernel.shape[1], kernel.shape[2]) >= 4;
  if (!plan.is_constant(kernel) || kernel.dtype == SW_F64 || !fills_vectors) return std::nullopt;
  if (arithmetic == Arithmetic::floats) {
    const Ints& x = transposed ? conv.output : conv.input;
    const Ints& result = transposed ? conv.input : conv.output;
    const WindowedInput input{.elements = sdk::element_count(x),
                              .multiplications = conv.multiplications(),
                              .can_pad = conv.groups == 1};
    // In the bf16 form no groups share a panel.
    arithmetic = float_arithmetic(plan, conv_weights(kernel, Arithmetic::bf16_dots, transposed),
                                  sdk::element_count(result) / result[1], input);
  }
  if (is_bf16(arithmetic)) return arithmetic;
  const bool is_own =
      plan.device.prefers_own || (!transposed && suits_winograd(plan, conv, kernel));
  return is_own && !plan.uses_bf16 ? std::optional(arithmetic) : std::nullopt;
}

bool rounds(const std::optional<Arithmetic>& arithmetic) {
  return arithmetic && is_bf16(*arithmetic);
}

// Whether a group's results fill too little of a vector, and the groups cannot fill it either.
bool has_few_results(const View& kernel, bool transposed, int64_t most) {
  const bool by_channel = is_by_channel(arithmetic_for(kernel, transposed));
  return kernel.shape[transposed ? 2 : 1] * (by_channel ? kernel.shape[0] : 1) <= most;
}

bool suits_planes(const ConvGeometry& conv, const View& kernel) {
  // On one channel the sums are so short that the time goes into writing them, in either layout.
  const bool is_stem = conv.input[1] == 1 &&
                       (conv.output[1] <= 16 || (conv.spatial_rank() == 1 && conv.taps[0] <= 32));
  return (has_few_results(kernel, false, 4) || is_stem) && conv.output.back() >= 32 &&
         (!conv.has_wide_padding() || std::ranges::max(joined(conv.pad_low, conv.pad_high)) <= 32);
}

// Many channels that have a few filters each fill vectors only as a depthwise convolution.
bool suits_repeated_channels(const Plan& plan, const ConvGeometry& conv, const Views& in) {
  const int64_t times = conv.output[1] / conv.groups;
  return conv.groups == conv.input[1] && conv.groups >= 8 && times > 1 && times <= 4 &&
         conv.data(in[0]).strides[1] == 1 && plan.is_constant(in[1]) && in[1].dtype != SW_F64 &&
         plan.device.prefers_own;
}

// The own kernels take each phase of the strides apart, so many phases leave them few rows. The
// product of the other way holds each element of the result once for each tap that meets it.
bool suits_overlap_add(const ConvGeometry& conv, const View& kernel) {
  const int64_t columns = kernel.shape[2] * sdk::element_count(conv.taps);
  const int64_t products = sdk::element_count(conv.output) / conv.output[1] * columns;
  const int64_t run = conv.dilations.back() == 1 ? kernel.shape[2] * conv.taps.back() : 1;
  const bool has_many_phases = conv.spatial_rank() > 1 && std::ranges::min(conv.strides) >= 8;
  return conv.groups == 1 && (has_few_results(kernel, true, 8) || has_many_phases) &&
         (run >= 4 || conv.tiles_input()) &&
         products / 16 <=
             std::max({sdk::element_count(conv.input), sdk::element_count(conv.output) / 4,
                       int64_t{run >= 16 ? 1 << 20 : 0}});
}

// The bf16 form reads channels in pairs, so an odd count gets one of zeros.
View own_operand(Plan& plan, const ConvGeometry& conv, Arithmetic arithmetic, const View& x) {
  if (!is_bf16(arithmetic) || x.shape[1] % 2 == 0) {
    return operand_for(plan, arithmetic, x, conv.channels_last());
  }
  Ints shape = x.shape;
  ++shape[1];
  const Ints none(shape.size(), 0);
  return padded(plan, operand_for(plan, arithmetic, x, x.order()), filled(plan, SW_BF16, shape, 0),
                conv.channels_last(), none, none);
}

// Under a long window each position near a border is a region of its own, and a tile of one row
// takes as long as one of three.
bool gains_from_padding(const ConvGeometry& conv, const Gemm& gemm) {
  if (gemm.regions.size() == 1) return false;
  double terms = 0, rows = 0;
  for (const Region& region : gemm.regions) {
    rows += static_cast<double>(region.rows());
    for (const Segment& segment : region.segments) {
      terms += static_cast<double>(segment.length * std::max<int64_t>(region.rows(), 3));
    }
  }
  // To copy an element takes as long as eight products.
  double copy = 8 * static_cast<double>(conv.input[0] * conv.input[1]);
  for (int64_t i = 0; i < conv.spatial_rank(); ++i) {
    copy *= static_cast<double>(conv.input[2 + i] + conv.pad_low[i] + conv.pad_high[i]);
  }
  return rows * static_cast<double>(gemm.depth) + copy / static_cast<double>(conv.output[1]) <
         0.8 * terms;
}

std::optional<View> own_conv(Plan& plan, const Node& node, const ConvGeometry& conv,
                             Arithmetic arithmetic, const Views& in, Epilogue epilogue) {
  const bool transposed = node.op() == SW_OP_CONV_TRANSPOSE;
  const View kernel = conv.kernel(in[1]);
  const View weights = conv_weights(kernel, arithmetic, transposed);
  const std::optional<View> panels = float_panels(plan, arithmetic, weights, epilogue.scale);
  if (!panels) return std::nullopt;
  const View x = own_operand(plan, conv, arithmetic, conv.data(in[0]));
  const View y = plan.allocate(SW_F32, transposed ? conv.input : conv.output, conv.channels_last());
  if (epilogue.addend) epilogue.addend = conv.data(*epilogue.addend);
  Gemm gemm = conv_gemm(plan, conv, arithmetic, transposed, x, *panels, y, epilogue);
  if (arithmetic == Arithmetic::floats && !transposed && suits_winograd(plan, conv, kernel)) {
    add_winograd(plan, conv, weights, epilogue.scale, std::move(gemm));
  } else {
    if (arithmetic == Arithmetic::channels && !transposed) gemm.window = sliding_window(conv);
    if (!gemm.window && !transposed && !is_bf16(arithmetic) && gains_from_padding(conv, gemm)) {
      ConvGeometry unpadded = conv;
      const View whole = unpadded.with_explicit_padding(plan, x);
      gemm = conv_gemm(plan, unpadded, arithmetic, false, whole, *panels, y, epilogue);
    }
    add_gemm(plan, std::string(node.op_name()), std::move(gemm));
  }
  return converted(plan, conv.node_data(y), node.output().dtype);
}

}  // namespace

std::optional<View> lower_conv(Plan& plan, const Node& node, const Views& in, Epilogue epilogue) {
  ConvGeometry conv(node, node.input(0), node.input(1), node.output());
  if (suits_repeated_channels(plan, conv, in)) {
    const View x = conv.with_a_channel_for_each_filter(plan, conv.data(in[0]));
    return own_conv(plan, node, conv, Arithmetic::channels, {conv.node_data(x), in[1]},
                    std::move(epilogue));
  }
  const View kernel = conv.kernel(in[1]);
  if (const View x = conv.data(in[0]); suits_planar_depthwise(plan, conv, x) &&
                                       epilogue.scale.empty() && !epilogue.addend &&
                                       !epilogue.clamp) {
    return conv.node_data(planar_depthwise(plan, conv, x, kernel, epilogue.shift));
  }
  const std::optional<Arithmetic> arithmetic = own_arithmetic(plan, conv, kernel, false);
  if (kernel.dtype == SW_F64 || (!rounds(arithmetic) && suits_planes(conv, kernel))) {
    if (!epilogue.is_empty()) return std::nullopt;
    const View y = planar_conv(plan, conv, conv.data(in[0]), kernel);
    return converted(plan, conv.node_data(y), node.output().dtype);
  }
  if (arithmetic) {
    return own_conv(plan, node, conv, *arithmetic, in, std::move(epilogue));
  }
  const View x = input_argument(plan, conv, in[0]);
  const View w = weights_argument(plan, conv, in[1]);
  const View y = plan.allocate(SW_F32, conv.output, conv.channels_last());
  if (epilogue.addend) epilogue.addend = conv.data(*epilogue.addend);
  const auto describe = [problem = Problem(conv, x, y)](const dnnl::engine& engine,
                                                        const Desc& weights, const Desc& bias,
                                                        const dnnl::primitive_attr& attributes) {
    return problem.forward(engine, dnnl::prop_kind::forward_inference, weights, bias, attributes);
  };
  const bool added =
      add_call(plan, {.name = "conv",
                      .multiplications = conv.multiplications(),
                      .arguments = {{DNNL_ARG_SRC, x}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DST, y}},
                      .weights = any_layout(w.shape),
                      .describe = describe,
                      .better_with_avx2 = better_with_avx2(conv),
                      .epilogue = std::move(epilogue),
                      .bias_shape = {conv.output[1]},
                      .weights_order = row_major(w.rank()),
                      .uses_bf16 = plan.uses_bf16 && in[0].dtype == SW_F32});
  if (!added) return std::nullopt;
  return converted(plan, conv.node_data(y), node.output().dtype);
}

View lower_conv_transpose(Plan& plan, const Node& node, const Views& in) {
  ConvGeometry conv(node, node.output(), node.input(1), node.input(0));
  const View kernel = conv.kernel(in[1]);
  const std::optional<Arithmetic> arithmetic = own_arithmetic(plan, conv, kernel, true);
  if (kernel.dtype == SW_F64 || (!rounds(arithmetic) && suits_overlap_add(conv, kernel))) {
    const View y = overlap_add(plan, conv, conv.data(in[0]), kernel);
    return converted(plan, conv.node_data(y), node.output().dtype);
  }
  if (arithmetic) {
    return own_conv(plan, node, conv, *arithmetic, in, {}).value();
  }
  const Ints shape = conv.input;
  const Ints starts = conv.has_wide_padding() ? conv.absorb_padding() : Ints(shape.size(), 0);
  const View zeros = filled(plan, SW_F32, conv.input, 0);
  Ints gaps = conv.absorb_pointwise_strides();
  for (int64_t& gap : gaps) --gap;
  const View dy = data_argument(plan, conv, in[0]);
  const View w = weights_argument(plan, conv, in[1]);
  View dx = plan.allocate(SW_F32, conv.input, conv.channels_last());
  add_call(plan,
           {.name = "conv_transpose",
            .multiplications = conv.multiplications(),
            .arguments = {{DNNL_ARG_DIFF_DST, dy}, {DNNL_ARG_WEIGHTS, w}, {DNNL_ARG_DIFF_SRC, dx}},
            .weights = any_layout(w.shape),
            .describe = Problem(conv, dx, dy).gradient<dnnl::convolution_backward_data>(plan, w),
            .weights_order = row_major(w.rank())});
  if (dx.shape != zeros.shape) {
    dx = padded(plan, dx, zeros, conv.channels_last(), Ints(shape.size(), 0), gaps);
  }
  const View inside = dx.sliced(starts, shape, Ints(shape.size(), 1));
  return converted(plan, conv.node_data(inside), node.output().dtype);
}

std::optional<View> lower_fused_conv_transpose(Plan& plan, const Node& node, const Views& in,
                                               Epilogue epilogue) {
  const ConvGeometry conv(node, node.output(), node.input(1), node.input(0));
  const View kernel = conv.kernel(in[1]);
  const auto arithmetic = own_arithmetic(plan, conv, kernel, true);
  if (!arithmetic || (conv.input[1] < 16 && suits_overlap_add(conv, kernel))) return std::nullopt;
  return own_conv(plan, node, conv, *arithmetic, in, std::move(epilogue));
}

View lower_conv_weight_grad(Plan& plan, const Node& node, const Views& in) {
  ConvGeometry conv(node, node.input(0), node.output(), node.input(1));
  if (in[0].dtype == SW_F64) {
    return conv.node_kernel(plan,
                            unpacked_weight_grad(plan, conv, conv.data(in[0]), conv.data(in[1])));
  }
  if (plan.device.prefers_own && !plan.uses_bf16 && suits_own_weight_grad(conv)) {
    const View dw = own_weight_grad(plan, conv, data_argument(plan, conv, in[0]),
                                    data_argument(plan, conv, in[1]));
    return converted(plan, conv.node_kernel(plan, dw), node.output().dtype);
  }
  const View x = input_argument(plan, conv, in[0]);
  const View dy = data_argument(plan, conv, in[1]);
  const View grouped = plan.allocate(
      SW_F32,
      joined({conv.groups, conv.output[1] / conv.groups, conv.input[1] / conv.groups}, conv.taps));
  const View dw = without_single_group(grouped);
  add_call(
      plan,
      {.name = "conv_weight_grad",
       .multiplications = conv.multiplications(),
       .arguments = {{DNNL_ARG_SRC, x}, {DNNL_ARG_DIFF_DST, dy}, {DNNL_ARG_DIFF_WEIGHTS, dw}},
       .weights = any_layout(dw.shape),
       .describe = Problem(conv, x, dy).gradient<dnnl::convolution_backward_weights>(plan, dw)});
  return converted(plan, conv.node_kernel(plan, grouped), node.output().dtype);
}

}  // namespace samewise::onednn
