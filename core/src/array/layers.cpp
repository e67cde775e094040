// The ops of neural networks, with their defaults. Channels come first by default.
#include <algorithm>
#include <cmath>

#include "array/function.hpp"

namespace samewise::core::array {
namespace {

// "NCHW" for the leading letters "NC" and rank 4, unless the argument gives another.
std::string layout_of(const FunctionCall& call, std::string_view name, std::string_view leading) {
  if (call.has(name) && !call.text(name).empty()) return call.text(name);
  const int64_t rank = std::clamp<int64_t>(call.operand(0).rank(), 2, 5);
  return join(leading, std::string_view("DHW").substr(5 - rank));
}

// One number stands for each spatial axis. None and an empty list mean the default.
Ints per_axis(const FunctionCall& call, std::string_view name, int64_t usual = 1) {
  const bool is_one = call.argument(name).kind == SW_ARGUMENT_INT;
  if (!is_one && call.has(name) && !call.ints(name).empty()) return call.ints(name);
  return Ints(std::max<int64_t>(call.operand(0).rank() - 2, 0),
              is_one ? call.ints(name)[0] : usual);
}

// `attributes`, with those of the sliding window.
std::vector<Attribute> sliding(const FunctionCall& call, Ints strides,
                               std::vector<Attribute> attributes) {
  Ints low = per_axis(call, "padding", 0);
  Ints high = low;
  if (call.argument("padding").kind == SW_ARGUMENT_PAIRS && !call.ints("padding").empty()) {
    high.erase(high.begin(), high.begin() + std::ssize(high) / 2);
    low.resize(high.size());
  }
  attributes.insert(attributes.end(), {{"strides", std::move(strides)},
                                       {"dilations", per_axis(call, "dilations")},
                                       {"pad_low", low},
                                       {"pad_high", high}});
  return attributes;
}

Terms convolve(FunctionCall& call) {
  Terms operands = call.operands();
  const bool is_whole = is_integer(operands[0].dtype());
  if (is_whole && operands.size() == 2) {
    for (const Term& x : call.operands()) operands.push_back(call.filled({x.dtype(), {}}, 0));
  }
  std::vector<Attribute> attributes = {
      {"data_layout", layout_of(call, "layout", "NC")},
      {"kernel_layout", layout_of(call, "kernel_layout", "OI")},
      {"result_type", int64_t{is_whole ? sw_dtype{SW_I32} : operands[0].dtype()}}};
  if (call.find("output_size") != nullptr) {
    attributes.push_back({"output_size", per_axis(call, "output_size", -1)});
  }
  return call.add_op(operands, sliding(call, per_axis(call, "strides"), std::move(attributes)));
}

Terms pool(FunctionCall& call) {
  const Ints window = per_axis(call, "window", 0);
  const bool has_strides = call.has("strides") && !call.ints("strides").empty();
  return call.add_op(call.operands(),
                     sliding(call, has_strides ? per_axis(call, "strides") : window,
                             {{"layout", layout_of(call, "layout", "NC")},
                              {"window", window},
                              {"overhang", per_axis(call, "overhang", 0)}}));
}

Terms norm_of_trailing_axes(FunctionCall& call) {
  return call.add_op(call.operands(), {{"axis", call.operand(0).rank() - call.operand(1).rank()}});
}

Terms norm_of_channels(FunctionCall& call) {
  return call.add_op(call.operands(), {{"layout", layout_of(call, "layout", "NC")}});
}

Terms attend(FunctionCall& call) {
  Terms operands = call.operands();
  Ints batch;
  for (const Term& x : std::span(operands).first(3)) {
    if (x.rank() < 2) refuse("q, k and v must each have at least two axes");
    batch = broadcast_shapes(batch, sizes_of(x, 0, -2));
  }
  for (Term& x : std::span(operands).first(3)) x = with_batch(x, batch, 2);
  const Ints scores = joined(sizes_of(operands[0], 0, -1), sizes_of(operands[1], -2, -1));
  if (call.has("bias")) operands[3] = broadcast(operands[3], scores);
  const auto depth = static_cast<double>(std::max<int64_t>(operands[0].shape().back(), 1));
  const double scale = call.has("scale") ? call.real("scale") : 1 / std::sqrt(depth);
  return call.add_op(operands, {{"scale", scale}});
}

// The last two operands become Philox's key and counter. The stream is the counter's upper half.
Terms draw(FunctionCall& call) {
  const auto to_words = [&](Term& number, const Floats& shifts) {
    if (!is_integer(number.dtype())) refuse("the key and the stream must be integers");
    const Term counts = call.literal({SW_U64, {std::ssize(shifts)}}, shifts);
    number = cast(apply(SW_OP_SHIFT_RIGHT, reshape(cast(number, SW_U64), {}), counts), SW_U32);
  };
  Terms operands = call.operands();
  to_words(operands.end()[-2], {0, 32});
  to_words(operands.back(), {64, 64, 0, 32});
  std::vector<Attribute> attributes = {{"offset", 0}};
  if (call.find("dtype") != nullptr) attributes.push_back({"type", call.integer("dtype")});
  return call.add_op(operands, std::move(attributes));
}

}  // namespace

FunctionDefs layer_functions() {
  const std::string convolution =
      "*, strides = 1, padding: pairs = 0, dilations = 1, groups = 1, flip = False, "
      "layout: str = None, kernel_layout = None";
  const std::string pooling =
      "(x, window, *, strides = None, padding: pairs = 0, dilations = 1, layout = None, "
      "overhang = 0";
  const std::string channels = "*, epsilon = 1e-5, layout = None)";
  const std::string drawing = "(key: own, stream: own, shape, dtype: dtype = f32)";
  return {
      {"leaky_relu(x, alpha = 0.01)"},
      {"gelu(x, form = erf)"},
      {"softmax(x, axis = -1)"},
      {"log_softmax(x, axis = -1)"},
      {"conv(x, w, " + convolution + ", x_zero: own = None, w_zero: own = None)",
       "A correlation, or with `flip` a true convolution. Layouts are like \"NHWC\" and \"HWIO\". "
       "8-bit integers give i32, and may have both their zero points.",
       convolve},
      {"conv_transpose(x, w, output_size, " + convolution + ")",
       "The transpose of the `conv` that has these options and maps `output_size` to x's size.",
       convolve},
      {"max_pool" + pooling + ")",
       "The largest of each window. By default the strides are the window.", pool},
      {"avg_pool" + pooling + ", count_padding = False)",
       "The mean of each window. By default the strides are the window.", pool},
      {"layer_norm(x, scale, bias, *, epsilon = 1e-5)",
       "Over as many trailing axes as the scale has.", norm_of_trailing_axes},
      {"rms_norm(x, scale, *, epsilon = 1e-5)", "Over as many trailing axes as the scale has.",
       norm_of_trailing_axes},
      {"group_norm(x, scale, bias, groups, " + channels, nullptr, norm_of_channels},
      {"batch_norm(x, scale, bias, mean, variance, " + channels + " as batch_norm(training=false)",
       "With given statistics.", norm_of_channels},
      {"batch_norm_training(x, scale, bias, " + channels + " -> 3 as batch_norm(training=true)",
       "With the batch's own statistics. Gives the result, the mean and the biased variance.",
       norm_of_channels},
      {"attention(q, k, v, bias = None, *, scale = None, causal = none)",
       "softmax(scale * q k^T + bias) v, where scale is 1 / sqrt(depth) by default. Batch axes and "
       "the bias broadcast.",
       attend},
      {"lstm(x, h, c, w, r, bias, *, reverse = False) -> 3",
       "x is [time, batch, features], and the weights are as PyTorch's. Gives y, the last h and "
       "the "
       "last c."},
      {"gru(x, h, w, r, w_bias, r_bias, *, reverse = False, linear_before_reset = True) -> 2",
       "As `lstm`. Gives y and the last h."},
      {"uniform" + drawing,
       "In [0, 1). `key` and `stream` are integers: each pair of them has numbers of its own.",
       draw},
      {"normal" + drawing, "Standard normal. See `uniform`.", draw},
      {"dropout(x, rate, key: own, stream: own)",
       "Zeroes a share `rate` of the elements, and scales up the rest. See `uniform`.", draw},
  };
}

}  // namespace samewise::core::array
