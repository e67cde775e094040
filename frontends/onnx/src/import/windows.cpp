// Convolution and pooling.
#include "import/families.hpp"

namespace samewise::onnx {
namespace {

enum AutoPad : int64_t { pads_given, pads_none, same_upper, same_lower };

Ints spatial_sizes(const Value& x, std::string_view role) {
  require_rank(x, 3, role);
  if (x.rank() > 5) unsupported("{} has {} spatial axes, and the limit is 3", role, x.rank() - 2);
  return {x.info().shape + 2, x.info().shape + x.rank()};
}

// The limit keeps the arithmetic on these numbers far from overflow.
Ints window_list(Call& call, std::string_view name, size_t length, int64_t least) {
  Ints list = call.has(name) ? call.ints(name) : Ints(length, least);
  if (list.size() != length || std::ranges::min(list) < least ||
      std::ranges::max(list) > INT32_MAX) {
    invalid("\"{}\" is {}, but must be {} numbers from {} to 2^31 - 1", name, list_text(list),
            length, least);
  }
  return list;
}

// The attributes that convolution and pooling share.
struct Sliding {
  Ints input;
  Ints taps;
  int64_t auto_pad;
  Ints strides;
  Ints dilations;
  Ints low;
  Ints high;

  Sliding(Call& call, Ints kernel)
      : input(spatial_sizes(call.operand(0), "the input")),
        taps(std::move(kernel)),
        auto_pad(call.choice("auto_pad", {{"NOTSET", pads_given},
                                          {"VALID", pads_none},
                                          {"SAME_UPPER", same_upper},
                                          {"SAME_LOWER", same_lower}})),
        strides(window_list(call, "strides", input.size(), 1)),
        dilations(window_list(call, "dilations", input.size(), 1)) {
    if (taps.size() != input.size()) {
      invalid("the input has {} spatial axes, but the kernel has {}", input.size(), taps.size());
    }
    if (call.has("kernel_shape") && call.ints("kernel_shape") != taps) {
      invalid("\"kernel_shape\" is {}, but the weights have {}",
              list_text(call.ints("kernel_shape")), list_text(taps));
    }
    const Ints pads = window_list(call, "pads", 2 * input.size(), 0);
    if (auto_pad != pads_given && std::ranges::max(pads) > 0) {
      invalid("\"pads\" and \"auto_pad\" cannot both be given");
    }
    low.assign(pads.begin(), pads.begin() + std::ssize(input));
    high.assign(pads.begin() + std::ssize(input), pads.end());
  }

  bool is_same() const { return auto_pad == same_upper || auto_pad == same_lower; }

  sw_window window(size_t i) const {
    return {sizeof(sw_window), input[i], taps[i], strides[i], dilations[i], low[i], high[i], 0};
  }

  void resolve_same_padding() {
    for (size_t i = 0; i < input.size() && is_same(); ++i) {
      sw_window padded = window(i);
      check(sw_window_pad_same(&padded, auto_pad == same_upper));
      low[i] = padded.pad_low;
      high[i] = padded.pad_high;
    }
  }

  ConvOptions conv_options(Call& call) const {
    return {.strides = strides,
            .dilations = dilations,
            .pad_low = low,
            .pad_high = high,
            .groups = call.integer("group")};
  }
};

ConvOptions forward_options(Call& call) {
  Sliding sliding(call, spatial_sizes(call.operand(1), "the weight"));
  sliding.resolve_same_padding();
  return sliding.conv_options(call);
}

Value with_bias(Call& call, const Value& y) {
  return call.has(2) ? y + along_axis(call.operand(2), 1, y.shape()) : y;
}

Values lower_conv(Call& call) {
  return {with_bias(call, conv(call.operand(0), call.operand(1), forward_options(call)))};
}

Values lower_conv_integer(Call& call) {
  const Value x = call.operand(0);
  Attributes attributes = forward_options(call).attributes(x);
  std::ranges::find(attributes, "result_type", &Attribute::name)->value = int64_t{SW_I32};
  return {apply(SW_OP_CONV, {x, call.operand(1), zero_point_of(call, 0), zero_point_of(call, 1)},
                attributes)};
}

Values lower_conv_transpose(Call& call) {
  const Value x = call.operand(0);
  Sliding s(call, spatial_sizes(call.operand(1), "the weight"));
  const size_t count = s.input.size();
  const Ints extra = window_list(call, "output_padding", count, 0);
  const Ints asked = window_list(call, "output_shape", count, 0);
  Ints sizes(count);
  Ints zeros(count + 2, 0);
  for (size_t i = 0; i < count; ++i) {
    // The size of the result if nothing were cropped or added.
    const int64_t reach = checked_add(checked_mul(s.input[i] - 1, s.strides[i]),
                                      checked_mul(s.taps[i] - 1, s.dilations[i]) + 1);
    int64_t size = checked_add(reach, extra[i] - s.low[i] - s.high[i]);
    if (call.has("output_shape") || s.is_same()) {
      size = call.has("output_shape") ? asked[i] : checked_mul(s.input[i], s.strides[i]);
      const int64_t cropped = std::max<int64_t>(checked_add(reach, extra[i] - size), 0);
      s.low[i] = s.auto_pad == same_upper ? cropped / 2 : cropped - cropped / 2;
    }
    // Core's result may pass the reach by less than a stride. Anything further is zeros.
    sizes[i] = std::min(size, checked_add(reach, s.strides[i] - 1 - s.low[i]));
    s.high[i] = std::max<int64_t>(reach - s.low[i] - size, 0);
    zeros[i + 2] = size - sizes[i];
  }
  Value y = conv_transpose(x, call.operand(1), sizes, s.conv_options(call));
  if (std::ranges::max(zeros) > 0) y = pad(y, Ints(count + 2, 0), zeros);
  return {with_bias(call, y)};
}

PoolOptions pool_options(Call& call) {
  Sliding s(call, call.ints("kernel_shape"));
  s.resolve_same_padding();
  Ints overhang(s.input.size(), 0);
  for (size_t i = 0; i < overhang.size() && call.flag("ceil_mode") && !s.is_same(); ++i) {
    sw_window window = s.window(i);
    check(sw_window_ceil_mode(&window));
    overhang[i] = window.overhang;
  }
  return {"", s.strides, s.dilations, s.low, s.high, overhang};
}

Values lower_max_pool(Call& call) {
  call.ignore("storage_order");  // It is for the output of indices, which is refused.
  return {max_pool(call.operand(0), call.ints("kernel_shape"), pool_options(call))};
}

Values lower_average_pool(Call& call) {
  return {avg_pool(call.operand(0), call.ints("kernel_shape"), pool_options(call),
                   call.flag("count_include_pad"))};
}

Values lower_global_average_pool(Call& call) {
  const Value x = call.operand(0);
  return {mean(x, axis_range(2, x.rank()), true)};
}

Values lower_global_max_pool(Call& call) {
  const Value x = call.operand(0);
  return {reduce(x, SW_REDUCE_MAX, axis_range(2, x.rank()), true)};
}

}  // namespace

Lowerings window_lowerings() {
  return {
      {"Conv", lower_conv},
      {"ConvInteger", lower_conv_integer},
      {"ConvTranspose", lower_conv_transpose},
      {"MaxPool", lower_max_pool},
      {"AveragePool", lower_average_pool},
      {"GlobalAveragePool", lower_global_average_pool},
      {"GlobalMaxPool", lower_global_max_pool},
  };
}

}  // namespace samewise::onnx
