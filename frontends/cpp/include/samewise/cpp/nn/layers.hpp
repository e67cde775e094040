// Layers, with PyTorch's names, layouts and defaults. Each reads its input's size from the input.
#pragma once

#include <samewise/cpp/array.hpp>
#include <samewise/cpp/nn/scope.hpp>

namespace samewise::nn {

// One size for all spatial axes, or one for each.
struct Sizes {
  Sizes(int64_t size) : list{size} {}
  Sizes(std::initializer_list<int64_t> sizes) : list(sizes) {}

  Ints for_axes(int64_t count) const {
    if (list.size() == 1) return Ints(count, list[0]);
    if (std::ssize(list) == count) return list;
    throw Error(SW_INVALID_ARGUMENT, "the input has " + std::to_string(count) +
                                         " spatial axes, but the sizes are " + shape_text(list));
  }

  Ints list;
};

namespace detail {

// Names the layer's nodes after its scope, and gives its errors the user's line.
template <class Work>
auto layer(const Scope& scope, const Where& where, const Work& work) {
  scope.graph().name_nodes(scope.path());
  auto result = with_line(where, work);
  scope.graph().name_nodes("");
  return result;
}

inline void need_rank(const Value& x, int64_t low, int64_t high, const char* what) {
  if (x.rank() >= low && x.rank() <= high) return;
  throw Error(SW_INVALID_ARGUMENT,
              std::string(what) + ", but the input is " + shape_text(x.shape()));
}

inline void need_positive(int64_t count, const char* what) {
  if (count > 0) return;
  throw Error(SW_INVALID_ARGUMENT, std::string("the number of ") + what + " is " +
                                       std::to_string(count) + ", but must be at least 1");
}

// Where an image keeps its channels, and its first spatial axis.
struct Image {
  Image(const Value& x, bool channels_last)
      : spatial(x.rank() - 2),
        channel_axis(channels_last ? x.rank() - 1 : 1),
        first(channels_last ? 1 : 2) {
    need_rank(x, 3, 5, "an image has a batch, channels and 1 to 3 spatial axes");
    layout = "N" + std::string("DHW").substr(3 - spatial);
    layout.insert(channel_axis, 1, 'C');
  }

  int64_t spatial, channel_axis, first;
  std::string layout;
};

inline Initialiser uniform_for_fan(int64_t fan) {
  return {0, 1 / std::sqrt(static_cast<double>(std::max<int64_t>(fan, 1)))};
}

inline Value add_bias(const Scope& scope, const Value& y, int64_t axis, const Value& weight) {
  const Shape shape = weight.shape();
  const Value bias =
      scope.parameter("bias", y.dtype(), {y.shape()[axis]},
                      uniform_for_fan(element_count({shape.begin() + 1, shape.end()})));
  Shape along(y.rank() - axis, 1);
  along[0] = y.shape()[axis];
  return y + reshape(bias, along);
}

inline Shape kernel_shape(int64_t outer, int64_t inner, int64_t groups, const Ints& taps) {
  need_positive(groups, "groups");
  if (outer % groups != 0 || inner % groups != 0) {
    throw Error(SW_INVALID_ARGUMENT, std::to_string(inner) + " and " + std::to_string(outer) +
                                         " channels do not split into " + std::to_string(groups) +
                                         " groups");
  }
  for (const int64_t size : taps) need_positive(size, "taps");
  Shape shape = taps;
  shape.insert(shape.begin(), {outer, inner / groups});
  return shape;
}

inline sw_window window_of(int64_t input, int64_t taps, int64_t stride, int64_t dilation,
                           int64_t padding) {
  return {sizeof(sw_window), input, taps, stride, dilation, padding, padding, 0};
}

}  // namespace detail

struct Dense {
  bool bias = true;
  Initialiser init = init::fan_in_uniform();
};

// Along the last axis. "weight" is [features, inputs].
inline Value dense(const Scope& scope, const Value& x, int64_t features, const Dense& options = {},
                   const Where& where = Where::current()) {
  return detail::layer(scope, where, [&] {
    detail::need_rank(x, 1, SW_MAX_RANK, "a dense layer needs an axis of features");
    detail::need_positive(features, "features");
    const Value w =
        scope.parameter("weight", x.dtype(), {features, x.shape().back()}, options.init);
    const Value y = matmul(x, transpose(w));
    return options.bias ? detail::add_bias(scope, y, y.rank() - 1, w) : y;
  });
}

struct Conv {
  Sizes stride = 1;
  Sizes padding = 0;
  // In place of `padding`, as in Keras: the output is the input over the stride.
  bool same = false;
  Sizes dilation = 1;
  int64_t groups = 1;
  bool bias = true;
  bool flip = false;  // true for a true convolution, false for a correlation.
  bool channels_last = false;
  Initialiser init = init::fan_in_uniform();
  Sizes output_padding = 0;  // For conv_transpose: added to the output's size.
};

namespace detail {

// `input` has the spatial sizes on the larger side of the convolution.
inline ConvOptions conv_options(const Conv& layer, const Image& image, const Ints& input,
                                const Ints& taps) {
  ConvOptions options{.data_layout = image.layout,
                      .strides = layer.stride.for_axes(image.spatial),
                      .dilations = layer.dilation.for_axes(image.spatial),
                      .pad_low = layer.padding.for_axes(image.spatial),
                      .pad_high = layer.padding.for_axes(image.spatial),
                      .groups = layer.groups,
                      .flip = layer.flip};
  for (int64_t i = 0; layer.same && i < image.spatial; ++i) {
    if (options.pad_low[i] != 0) throw Error(SW_INVALID_ARGUMENT, "give `same` or `padding`");
    sw_window window = window_of(input[i], taps[i], options.strides[i], options.dilations[i], 0);
    check(sw_window_pad_same(&window, 1));
    options.pad_low[i] = window.pad_low;
    options.pad_high[i] = window.pad_high;
  }
  return options;
}

inline void need_no_output_padding(const Conv& layer, const char* what) {
  if (layer.output_padding.list == Ints(layer.output_padding.list.size(), 0)) return;
  throw Error(SW_INVALID_ARGUMENT, std::string(what) + " takes no `output_padding`");
}

inline Ints spatial_sizes(const Value& x, const Image& image) {
  return {x.info().shape + image.first, x.info().shape + image.first + image.spatial};
}

}  // namespace detail

// In 1 to 3 dimensions. "weight" is [filters, channels / groups, kernel...] in either layout.
inline Value conv(const Scope& scope, const Value& x, int64_t filters, const Sizes& kernel,
                  const Conv& options = {}, const Where& where = Where::current()) {
  return detail::layer(scope, where, [&] {
    const detail::Image image(x, options.channels_last);
    detail::need_positive(filters, "filters");
    detail::need_no_output_padding(options, "conv");
    const Ints taps = kernel.for_axes(image.spatial);
    const Shape shape =
        detail::kernel_shape(filters, x.shape()[image.channel_axis], options.groups, taps);
    const Value w = scope.parameter("weight", x.dtype(), shape, options.init);
    const Value y = samewise::conv(
        x, w, detail::conv_options(options, image, detail::spatial_sizes(x, image), taps));
    return options.bias ? detail::add_bias(scope, y, image.channel_axis, w) : y;
  });
}

// "weight" is [channels, filters / groups, kernel...]. With `same`, the output is the input times
// the stride.
inline Value conv_transpose(const Scope& scope, const Value& x, int64_t filters,
                            const Sizes& kernel, const Conv& options = {},
                            const Where& where = Where::current()) {
  return detail::layer(scope, where, [&] {
    const detail::Image image(x, options.channels_last);
    detail::need_positive(filters, "filters");
    if (options.same) detail::need_no_output_padding(options, "`same`");
    const auto each = [&](const Sizes& sizes) { return sizes.for_axes(image.spatial); };
    const Ints taps = each(kernel);
    Ints sizes = detail::spatial_sizes(x, image);
    for (int64_t i = 0; i < image.spatial; ++i) {
      // Unsigned, so that absurd sizes reach core's check and do not overflow here.
      const auto at = [&](const Sizes& list) { return static_cast<uint64_t>(each(list)[i]); };
      const uint64_t stretched = sizes[i] * at(options.stride);
      const uint64_t reach = at(options.dilation) * (at(kernel) - 1) + 1;
      sizes[i] = static_cast<int64_t>(options.same ? stretched
                                                   : stretched - at(options.stride) + reach +
                                                         at(options.output_padding) -
                                                         2 * at(options.padding));
    }
    const Shape shape =
        detail::kernel_shape(x.shape()[image.channel_axis], filters, options.groups, taps);
    const Value w = scope.parameter("weight", x.dtype(), shape, options.init);
    const Value y =
        samewise::conv_transpose(x, w, sizes, detail::conv_options(options, image, sizes, taps));
    return options.bias ? detail::add_bias(scope, y, image.channel_axis, w) : y;
  });
}

struct BatchNorm {
  int64_t axis = 1;       // Of the channels.
  double momentum = 0.1;  // The batch's share in the running statistics; Keras names the rest.
  double epsilon = 1e-5;
  double initial_scale = 1;
};

// Training uses the batch's statistics, and updates "running_mean" and the unbiased "running_var".
inline Value batch_norm(const Scope& scope, const Value& x, const BatchNorm& options = {},
                        const Where& where = Where::current()) {
  return detail::layer(scope, where, [&] {
    detail::need_rank(x, 2, 5, "batch norm takes 2 to 5 axes");
    if (!(options.momentum >= 0 && options.momentum <= 1)) {
      throw Error(SW_INVALID_ARGUMENT, "batch norm's `momentum` must be from 0 to 1");
    }
    const int64_t axis = x.axis(options.axis);
    if (axis < 1 || axis >= x.rank()) {
      throw Error(SW_INVALID_ARGUMENT, "axis " + std::to_string(options.axis) + " of " +
                                           shape_text(x.shape()) + " cannot hold the channels");
    }
    std::string layout = "N" + std::string("DHW").substr(5 - x.rank());
    layout.insert(axis, 1, 'C');
    const sw_dtype dtype = detail::widened(x.dtype());
    const Shape shape = {x.shape()[axis]};
    const Value scale =
        scope.parameter("weight", dtype, shape, init::constant(options.initial_scale));
    const Value bias = scope.parameter("bias", dtype, shape, init::constant(0));
    const Value mean = scope.state("running_mean", dtype, shape, init::constant(0));
    const Value variance = scope.state("running_var", dtype, shape, init::constant(1));
    if (!scope.is_training()) {
      return samewise::batch_norm(x, scale, bias, mean, variance, options.epsilon, layout);
    }
    const int64_t each = element_count(x.shape()) / std::max<int64_t>(shape[0], 1);
    if (each < 2) {
      throw Error(SW_INVALID_ARGUMENT,
                  "to train, batch norm needs two values in each channel, but the input is " +
                      shape_text(x.shape()));
    }
    const auto y = batch_norm_training(x, scale, bias, options.epsilon, layout);
    const double share = options.momentum;
    const double unbias = static_cast<double>(each) / static_cast<double>(each - 1);
    scope.assign("running_mean", mean * (1 - share) + y[1] * share);
    scope.assign("running_var", variance * (1 - share) + y[2] * (share * unbias));
    return y[0];
  });
}

struct Pool {
  Sizes stride = {};  // By default, the window.
  Sizes padding = 0;
  bool ceil_mode = false;
  bool count_padding = true;  // In an average.
  bool channels_last = false;
};

namespace detail {

inline Value pool(sw_op op, const Value& x, const Sizes& window, const Pool& layer) {
  const Image image(x, layer.channels_last);
  const Ints taps = window.for_axes(image.spatial);
  PoolOptions options{
      .layout = image.layout,
      .strides = layer.stride.list.empty() ? taps : layer.stride.for_axes(image.spatial),
      .pad_low = layer.padding.for_axes(image.spatial),
      .pad_high = layer.padding.for_axes(image.spatial)};
  for (int64_t i = 0; layer.ceil_mode && i < image.spatial; ++i) {
    sw_window along =
        window_of(x.shape()[image.first + i], taps[i], options.strides[i], 1, options.pad_low[i]);
    check(sw_window_ceil_mode(&along));
    options.overhang.push_back(along.overhang);
  }
  return op == SW_OP_MAX_POOL ? samewise::max_pool(x, taps, options)
                              : samewise::avg_pool(x, taps, options, layer.count_padding);
}

}  // namespace detail

inline Value max_pool(const Value& x, const Sizes& window, const Pool& options = {},
                      const Where& where = Where::current()) {
  return detail::with_line(where, [&] { return detail::pool(SW_OP_MAX_POOL, x, window, options); });
}

inline Value avg_pool(const Value& x, const Sizes& window, const Pool& options = {},
                      const Where& where = Where::current()) {
  return detail::with_line(where, [&] { return detail::pool(SW_OP_AVG_POOL, x, window, options); });
}

// Keeps the first axis, and joins the rest.
inline Value flatten(const Value& x, const Where& where = Where::current()) {
  return detail::with_line(where, [&] {
    detail::need_rank(x, 1, SW_MAX_RANK, "flatten keeps a batch axis");
    const Shape shape = x.shape();
    return reshape(x, {shape[0], element_count({shape.begin() + 1, shape.end()})});
  });
}

// In training, zeroes a share `rate` of the elements and scales up the rest.
inline Value dropout(const Scope& scope, const Value& x, double rate,
                     const Where& where = Where::current()) {
  if (!scope.is_training() || rate == 0) return x;
  const Values draw = scope.draw(where);
  return apply(SW_OP_DROPOUT, {x, draw[0], draw[1]}, {{"rate", rate}, {"offset", 0}}, where);
}

// Randomised leaky ReLU. Training draws each slope from [lower, upper); prediction takes the mean.
inline Value rrelu(const Scope& scope, const Value& x, double lower = 1.0 / 8,
                   double upper = 1.0 / 3, const Where& where = Where::current()) {
  return detail::with_line(where, [&] {
    if (!(lower <= upper)) throw Error(SW_INVALID_ARGUMENT, "rrelu: `lower` is above `upper`");
    if (!scope.is_training()) return leaky_relu(x, (lower + upper) / 2);
    const Value slope = scope.uniform(x.dtype(), x.shape()) * (upper - lower) + lower;
    return select(x > 0, x, x * slope);
  });
}

}  // namespace samewise::nn
