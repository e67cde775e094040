#include "import/sliding.hpp"

namespace samewise::onnx {
namespace {

void require_core_rank(const Ints& input) {
  if (input.size() > 3) unsupported("there are {} spatial axes, and the limit is 3", input.size());
}

}  // namespace

Ints spatial_sizes(const Value& x, std::string_view role) {
  require_rank(x, 3, role);
  return sizes_of(x, 2, x.rank());
}

// The limit keeps the arithmetic on these numbers far from overflow.
Ints window_list(NodeReader& call, std::string_view name, size_t length, int64_t least) {
  Ints list = call.ints(name, Ints(length, least));
  if (list.size() != length ||
      std::ranges::any_of(list, [&](int64_t n) { return n < least || n > INT32_MAX; })) {
    invalid("\"{}\" is {}, but must be {} numbers from {} to 2^31 - 1", name, list_text(list),
            length, least);
  }
  return list;
}

Sliding::Sliding(NodeReader& call, Ints sizes, Ints kernel)
    : input(std::move(sizes)),
      taps(std::move(kernel)),
      auto_pad(call.choice("auto_pad",
                           {{"NOTSET", pads_given},
                            {"VALID", pads_none},
                            {"SAME_UPPER", same_upper},
                            {"SAME_LOWER", same_lower}},
                           pads_given)),
      strides(window_list(call, "strides", input.size(), 1)),
      dilations(window_list(call, "dilations", input.size(), 1)),
      overhang(input.size(), 0) {
  if (taps.size() != input.size() || input.empty()) {
    invalid("the input has {} spatial axes, but the kernel has {}", input.size(), taps.size());
  }
  if (std::ranges::min(taps) < 1) invalid("the kernel is {}, so it has no taps", list_text(taps));
  if (call.has("kernel_shape") && call.ints("kernel_shape") != taps) {
    invalid("\"kernel_shape\" is {}, but the weights have {}", list_text(call.ints("kernel_shape")),
            list_text(taps));
  }
  const Ints pads = window_list(call, "pads", 2 * input.size(), 0);
  if (auto_pad != pads_given && std::ranges::max(pads) > 0) {
    invalid("\"pads\" and \"auto_pad\" cannot both be given");
  }
  low.assign(pads.begin(), pads.begin() + std::ssize(input));
  high.assign(pads.begin() + std::ssize(input), pads.end());
}

Sliding Sliding::resolved(NodeReader& call, Ints sizes, Ints kernel) {
  Sliding s(call, std::move(sizes), std::move(kernel));
  const bool rounds_up = call.flag("ceil_mode");
  for (size_t i = 0; i < s.input.size(); ++i) {
    sw_window window{sizeof(sw_window), s.input[i], s.taps[i], s.strides[i],
                     s.dilations[i],    s.low[i],   s.high[i], 0};
    if (s.is_same()) {
      check(sw_window_pad_same(&window, s.auto_pad == same_upper));
    } else if (rounds_up) {
      check(sw_window_ceil_mode(&window));
    }
    s.low[i] = window.pad_low;
    s.high[i] = window.pad_high;
    s.overhang[i] = window.overhang;
  }
  return s;
}

int64_t Sliding::span(size_t axis) const {
  return checked_add(checked_mul(taps[axis] - 1, dilations[axis]), 1);
}

Ints Sliding::output() const {
  Ints sizes;
  for (size_t i = 0; i < input.size(); ++i) {
    const int64_t padded = checked_add(checked_add(input[i], low[i]), high[i] + overhang[i]);
    sizes.push_back(padded < span(i) ? 0 : (padded - span(i)) / strides[i] + 1);
  }
  return sizes;
}

ConvOptions Sliding::conv_options(Call& call) const {
  require_core_rank(input);
  return {.strides = strides,
          .dilations = dilations,
          .pad_low = low,
          .pad_high = high,
          .groups = call.integer("group", 1)};
}

PoolOptions Sliding::pool_options() const {
  require_core_rank(input);
  return {"", strides, dilations, low, high, overhang};
}

Value Sliding::coordinates(const Graph& graph, size_t axis) const {
  const auto along = [&](const Ints& sizes) {
    return reshape(iota(graph, SW_I64, sizes, static_cast<int64_t>(axis)), {extent(sizes)});
  };
  return expand_dims(along(taps) * dilations[axis] - low[axis], 1) +
         along(output()) * strides[axis];
}

Value Sliding::places(const Graph& graph) const {
  Value place = full(graph, SW_I64, {}, 0);
  Value is_inside = full(graph, SW_BOOL, {}, 1);
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const Value at = coordinates(graph, axis);
    place = place * input[axis] + at;
    is_inside = is_inside & (at >= 0) & (at < input[axis]);
  }
  return select(is_inside, place, -1);
}

}  // namespace samewise::onnx
