// Convolutions, and folding their columns back into an image.
#include "import/families.hpp"
#include "import/interpolation.hpp"
#include "import/products.hpp"
#include "import/sliding.hpp"

namespace samewise::onnx {
namespace {

Sliding sliding_of(Call& call, const Value& x, const Value& w) {
  return Sliding::resolved(call, spatial_sizes(x, "the input"), spatial_sizes(w, "the weight"));
}

Value with_bias(const Value& y, const Value& bias) {
  return bias ? y + along_axis(bias, 1, y.shape()) : y;
}

Values lower_conv_integer(Call& call) {
  return {convolve_integers(call, call.operand(0), call.optional_operand(2), call.operand(1),
                            call.optional_operand(3))};
}

Values lower_conv_transpose(Call& call) {
  const Value x = call.operand(0);
  Sliding s(call, spatial_sizes(x, "the input"), spatial_sizes(call.operand(1), "the weight"));
  const size_t count = s.input.size();
  const Ints extra = window_list(call, "output_padding", count, 0);
  // Some exporters list the batch and the channels too.
  const bool lists_all = call.has("output_shape") && call.ints("output_shape").size() == count + 2;
  const Ints asked = window_list(call, "output_shape", lists_all ? count + 2 : count, 0);
  Ints sizes(count);
  Ints zeros(count + 2, 0);
  for (size_t i = 0; i < count; ++i) {
    // The size of the result if nothing were cropped or added.
    const int64_t reach = checked_add(checked_mul(s.input[i] - 1, s.strides[i]), s.span(i));
    int64_t size = checked_add(reach, extra[i] - s.low[i] - s.high[i]);
    if (call.has("output_shape") || s.is_same()) {
      size = call.has("output_shape") ? asked[lists_all ? i + 2 : i]
                                      : checked_mul(s.input[i], s.strides[i]);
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
  return {with_bias(y, call.optional_operand(2))};
}

// Each channel has its own filter. The state is the inputs that the next call's first taps read.
Values lower_causal_conv(Call& call) {
  const Value x = with_rank(call.operand(0), 3, "the input");
  const Value w = with_shape(call.operand(1), {size_of(x, 1), 1, -1}, "the weight");
  if (size_of(w, 2) == 0) invalid("the weight has no taps");
  const int64_t dilation = call.positive_integer("dilation", 1);
  const Shape state = joined(sizes_of(x, 0, 2), {checked_mul(size_of(w, 2) - 1, dilation)});
  const Value past = call.has(3) ? with_shape(call.operand(3), state, "past_state")
                                 : full(call.graph(), x.dtype(), state, 0);
  const Value all = concat({past, x}, 2);
  const ConvOptions options{.dilations = {dilation}, .groups = std::max<int64_t>(size_of(x, 1), 1)};
  const Value y = with_bias(conv(all, w, options), call.optional_operand(2));
  const bool is_gated = call.choice("activation", {{"none", 0}, {"silu", 1}, {"swish", 1}}) == 1;
  return {is_gated ? silu(y) : y, slice(all, 2, size_of(x, 2), state[2])};
}

// What each tap reads, as [batch, offset groups, taps, outputs, channels of a group].
Value deformed_columns(Call& call, const Sliding& s) {
  const Value x = widened(call.operand(0));
  const int64_t batch = size_of(x, 0);
  const int64_t groups = call.positive_integer("offset_group");
  const int64_t axes = std::ssize(s.input);
  if (size_of(x, 1) % groups != 0) invalid("\"offset_group\" does not divide the channels");
  const Shape sampled = {batch, groups, extent(s.taps, 0, axes), extent(s.output(), 0, axes)};
  const auto by_tap = [&](size_t operand, int64_t each, std::string_view role) {
    const Shape given = joined({batch, checked_mul(groups * each, sampled[2])}, s.output());
    return reshape(widened(with_shape(call.operand(operand), given, role)),
                   {batch, groups, sampled[2], each, sampled[3]});
  };
  const Value offsets = by_tap(2, axes, "the offsets");
  std::vector<Taps> taps;
  for (int64_t axis = 0; axis < axes; ++axis) {
    const Value at = cast(s.coordinates(call.graph(), axis), x.dtype()) + pick(offsets, 3, axis);
    taps.push_back(linear_taps(near_axis(at, s.input[axis])));
  }
  const Value images =
      reshape(x, joined({checked_mul(batch, groups), size_of(x, 1) / groups}, s.input));
  const Value image = reshape(positions(call.graph(), batch * groups), {batch, groups, 1, 1});
  const Value columns = interpolate(images, image, taps);
  return call.has(4) ? columns * reshape(by_tap(4, 1, "the mask"), joined(sampled, {1})) : columns;
}

Values lower_deform_conv(Call& call) {
  const Value x = call.operand(0);
  const Value w = call.operand(1);
  const Sliding s = sliding_of(call, x, w);
  const int64_t batch = size_of(x, 0);
  const int64_t filters = size_of(w, 0);
  const int64_t groups = call.positive_integer("group");
  if (filters % groups != 0 || checked_mul(size_of(w, 1), groups) != size_of(x, 1)) {
    invalid("weights of shape {} do not fit {} channels in {} groups", list_text(w.shape()),
            size_of(x, 1), groups);
  }
  const Value columns = moveaxis(deformed_columns(call, s), 4, 2);
  const int64_t terms = extent(w.shape(), 1, w.rank());
  const Value y = matmul(reshape(widened(w), {groups, filters / groups, terms}),
                         reshape(columns, {batch, groups, terms, size_of(columns, 4)}));
  const Value bias = call.has(3) ? widened(call.operand(3)) : Value();
  return {cast(with_bias(reshape(y, joined({batch, filters}, s.output())), bias), x.dtype())};
}

// Sliding::places as a constant, in which a backend can find runs of neighbours.
Value known_places(const Graph& graph, const Sliding& s) {
  const Ints output = s.output();
  Ints places = {0};
  int64_t blocks = 1;
  for (size_t axis = 0; axis < output.size(); blocks *= output[axis++]) {
    Ints longer;
    longer.reserve(places.size() * s.taps[axis] * output[axis]);
    for (int64_t first = 0; first < std::ssize(places); first += blocks) {
      for (int64_t tap = 0; tap < s.taps[axis]; ++tap) {
        for (const int64_t outer : std::span(places).subspan(first, blocks)) {
          for (int64_t i = 0; i < output[axis]; ++i) {
            const int64_t at = i * s.strides[axis] + tap * s.dilations[axis] - s.low[axis];
            const bool is_inside = outer >= 0 && at >= 0 && at < s.input[axis];
            longer.push_back(is_inside ? outer * s.input[axis] + at : -1);
          }
        }
      }
    }
    places = std::move(longer);
  }
  return graph.constant(Tensor::of({extent(s.taps), blocks}, places));
}

Values lower_col_to_im(Call& call) {
  const Value x = with_rank(call.operand(0), 3, "the input");
  const Sliding s(call, call.known_shape(1), call.known_shape(2));
  const int64_t taps = extent(s.taps);
  const int64_t count = extent(s.output());
  if (size_of(x, 1) % taps != 0 || size_of(x, 2) != count) {
    invalid("the input is {}, but there are {} blocks of {} elements", list_text(x.shape()), count,
            taps);
  }
  constexpr int64_t most_known_places = 1 << 22;
  const Value places = count > 0 && taps <= most_known_places / count
                           ? known_places(call.graph(), s)
                           : s.places(call.graph());
  const Shape planes = {size_of(x, 0), size_of(x, 1) / taps};
  const Value zeros = full(call.graph(), x.dtype(), joined(planes, {extent(s.input)}), 0);
  const Value blocks = reshape(x, joined(planes, places.shape()));
  return {reshape(scatter(zeros, places, blocks, 2, SW_REDUCE_SUM), joined(planes, s.input))};
}

}  // namespace

Value convolve(Call& call) {
  const Value x = call.operand(0);
  const Value w = call.operand(1);
  return with_bias(conv(x, w, sliding_of(call, x, w).conv_options(call)), call.optional_operand(2));
}

Value convolve_integers(Call& call, const Value& x, const Value& x_zero, const Value& w,
                        const Value& w_zero) {
  ConvOptions options = sliding_of(call, x, w).conv_options(call);
  options.x_zero = zero_point_for(x, x_zero);
  options.w_zero = zero_point_for(w, w_zero);
  return conv(x, w, options);
}

Lowerings convolution_lowerings() {
  return {
      {"Conv", convolve},
      {"ConvInteger", lower_conv_integer},
      {"ConvTranspose", lower_conv_transpose},
      {"CausalConvWithState", lower_causal_conv},
      {"DeformConv", lower_deform_conv},
      {"Col2Im", lower_col_to_im, {1, 2}},
  };
}

}  // namespace samewise::onnx
