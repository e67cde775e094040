// The ops of neural networks, with this frontend's defaults.
#pragma once

#include <samewise/cpp/math.hpp>

namespace samewise {

// As NumPy's: batch axes broadcast, and a vector counts as one row or one column.
inline Value matmul(const Value& a, const Value& b, const Where& where = Where::current()) {
  const auto product = [&](const Value& x, const Value& y) {
    return apply(SW_OP_MATMUL, {x, y}, {{"result_type", a.dtype()}}, where);
  };
  if (a.rank() == 0 || b.rank() == 0) return product(a, b);  // Core words the error.
  if (a.rank() == 2 && b.rank() == 2) return product(a, b);
  Shape left = a.shape();
  Shape right = b.shape();
  if (a.rank() == 1) left.insert(left.begin(), 1);
  if (b.rank() == 1) right.push_back(1);
  const Shape batch =
      broadcast_shapes({left.begin(), left.end() - 2}, {right.begin(), right.end() - 2}, where);
  Shape result = batch;
  if (a.rank() > 1) result.push_back(left.end()[-2]);
  if (b.rank() > 1) result.push_back(right.back());
  if (right.size() == 2) {
    // One large product is faster than many small ones.
    const Shape rows = {element_count({left.begin(), left.end() - 1}), left.back()};
    return reshape(product(reshape(a, rows, where), reshape(b, right, where)), result, where);
  }
  const auto batched = [&](const Value& x, const Shape& shape) {
    Shape target = batch;
    target.insert(target.end(), shape.end() - 2, shape.end());
    return broadcast(reshape(x, shape, where), target, where);
  };
  return reshape(product(batched(a, left), batched(b, right)), result, where);
}

namespace detail {

// "NCHW" for leading letters "NC" and rank 4.
inline std::string layout_or(const std::string& given, const char* leading, int64_t rank) {
  if (!given.empty()) return given;
  return leading + std::string("DHW").substr(5 - std::clamp<int64_t>(rank, 2, 5));
}

inline Ints list_or(const Ints& given, const Value& x, int64_t fill) {
  return given.empty() ? Ints(std::max<int64_t>(x.rank() - 2, 0), fill) : given;
}

}  // namespace detail

// An empty layout puts the channels first. An empty list means no stride, dilation or padding.
struct ConvOptions {
  std::string data_layout = {};
  std::string kernel_layout = {};
  Ints strides = {};
  Ints dilations = {};
  Ints pad_low = {};
  Ints pad_high = {};
  int64_t groups = 1;
  bool flip = false;  // true for a true convolution, false for a correlation.

  Attributes attributes(const Value& x) const {
    return {{"data_layout", detail::layout_or(data_layout, "NC", x.rank())},
            {"kernel_layout", detail::layout_or(kernel_layout, "OI", x.rank())},
            {"strides", detail::list_or(strides, x, 1)},
            {"dilations", detail::list_or(dilations, x, 1)},
            {"pad_low", detail::list_or(pad_low, x, 0)},
            {"pad_high", detail::list_or(pad_high, x, 0)},
            {"groups", groups},
            {"flip", flip},
            {"result_type", x.dtype()}};
  }
};

inline Value conv(const Value& x, const Value& w, const ConvOptions& options = {},
                  const Where& where = Where::current()) {
  return apply(SW_OP_CONV, {x, w}, options.attributes(x), where);
}

inline Value conv_transpose(const Value& x, const Value& w, const Ints& output_size,
                            const ConvOptions& options = {},
                            const Where& where = Where::current()) {
  Attributes attributes = options.attributes(x);
  attributes.emplace_back("output_size", output_size);
  return apply(SW_OP_CONV_TRANSPOSE, {x, w}, attributes, where);
}

// As ConvOptions, but empty strides mean the window's size.
struct PoolOptions {
  std::string layout = {};
  Ints strides = {};
  Ints dilations = {};
  Ints pad_low = {};
  Ints pad_high = {};
  Ints overhang = {};  // See sw_window_ceil_mode.

  Attributes attributes(const Value& x, const Ints& window) const {
    return {{"layout", detail::layout_or(layout, "NC", x.rank())},
            {"window", window},
            {"strides", strides.empty() ? window : strides},
            {"dilations", detail::list_or(dilations, x, 1)},
            {"pad_low", detail::list_or(pad_low, x, 0)},
            {"pad_high", detail::list_or(pad_high, x, 0)},
            {"overhang", detail::list_or(overhang, x, 0)}};
  }
};

inline Value max_pool(const Value& x, const Ints& window, const PoolOptions& options = {},
                      const Where& where = Where::current()) {
  return apply(SW_OP_MAX_POOL, {x}, options.attributes(x, window), where);
}

inline Value avg_pool(const Value& x, const Ints& window, const PoolOptions& options = {},
                      bool count_padding = false, const Where& where = Where::current()) {
  Attributes attributes = options.attributes(x, window);
  attributes.emplace_back("count_padding", count_padding);
  return apply(SW_OP_AVG_POOL, {x}, attributes, where);
}

inline Value softmax(const Value& x, int64_t axis = -1, const Where& where = Where::current()) {
  return apply(SW_OP_SOFTMAX, {x}, {{"axis", x.axis(axis)}}, where);
}

inline Value log_softmax(const Value& x, int64_t axis = -1, const Where& where = Where::current()) {
  return apply(SW_OP_LOG_SOFTMAX, {x}, {{"axis", x.axis(axis)}}, where);
}

// Over as many trailing axes as the scale has.
inline Value layer_norm(const Value& x, const Value& scale, const Value& bias,
                        double epsilon = 1e-5, const Where& where = Where::current()) {
  return apply(SW_OP_LAYER_NORM, {x, scale, bias},
               {{"axis", x.rank() - scale.rank()}, {"epsilon", epsilon}}, where);
}

inline Value rms_norm(const Value& x, const Value& scale, double epsilon = 1e-5,
                      const Where& where = Where::current()) {
  return apply(SW_OP_RMS_NORM, {x, scale},
               {{"axis", x.rank() - scale.rank()}, {"epsilon", epsilon}}, where);
}

// With given statistics.
inline Value batch_norm(const Value& x, const Value& scale, const Value& bias, const Value& mean,
                        const Value& variance, double epsilon = 1e-5,
                        const std::string& layout = {}, const Where& where = Where::current()) {
  return apply(SW_OP_BATCH_NORM, {x, scale, bias, mean, variance},
               {{"layout", detail::layout_or(layout, "NC", x.rank())},
                {"epsilon", epsilon},
                {"training", false}},
               where);
}

}  // namespace samewise
