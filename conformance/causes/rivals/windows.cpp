// Rivals of the convolutions, the pools and resize.
#include <numeric>

#include "conformance/causes/registry.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance::rivals {
namespace {

bool is_pool(View v) { return v.node.has("window"); }
const std::string& layout_of(View v) { return v.node.text(is_pool(v) ? "layout" : "data_layout"); }

Attribute reversed(View v, const char* name) {
  const Ints& list = v.node.ints(name);
  return {name, Ints(list.rbegin(), list.rend())};
}

// Cuts a result down to the first elements along each axis.
Expected cropped(const Expected& e, const Shape& shape) {
  const Ints steps = dense_strides(e.value.shape());
  const auto crop = [&](const Numbers& all) {
    return all.empty()
               ? all
               : numbers_of(strided_copy(Tensor::of(e.value.shape(), all), shape, steps, 0));
  };
  const Numbers also = crop({e.also.begin(), e.also.end()});
  return {strided_copy(e.value, shape, steps, 0),
          crop(e.truth),
          crop(e.low),
          crop(e.high),
          {also.begin(), also.end()},
          e.any_zero_sign,
          e.terms};
}

// Another convolution or pool, cut or extended to the shape that the subject gave. A plugin is told
// that shape, whereas a runner works out its own.
Prediction with_window(View v, const Node& other, const Tensors& tensors) {
  if (other.op != SW_OP_CONV && !is_pool(v)) return v.as(other, tensors);
  const Shape shape = (v.actual.empty() ? v.truth[0].value : v.actual[0]).shape();
  const std::string& layout = layout_of(v);
  if (shape.size() != layout.size()) return {};
  const char* room = is_pool(v) ? "overhang" : "pad_high";
  Ints extra = other.ints(room);
  for (size_t i = 0; i < extra.size(); ++i) {
    const int64_t taps = is_pool(v)
                             ? other.ints("window")[i]
                             : tensors[1].shape()[spatial_axis(other.text("kernel_layout"), i)];
    const size_t axis = spatial_axis(layout, i);
    const int64_t needed =
        (shape[axis] - 1) * other.ints("strides")[i] + (taps - 1) * other.ints("dilations")[i] + 1;
    const int64_t given = tensors[0].shape()[axis] + other.ints("pad_low")[i] +
                          (is_pool(v) ? other.ints("pad_high")[i] : 0);
    extra[i] = std::max(extra[i], needed - given);
  }
  Prediction results = v.as(other.with({room, extra}), tensors);
  if (!std::ranges::equal(shape, results->front().value.shape(), std::less_equal{})) return {};
  results->front() = cropped(results->front(), shape);
  return results;
}

Prediction with_window(View v, const Attributes& changes) {
  Node other = v.node;
  for (const Attribute& change : changes) other = other.with(change);
  return other.attributes == v.node.attributes ? Prediction{} : with_window(v, other, v.values());
}

Ints per_axis(View v, int64_t value) { return Ints(v.node.ints("strides").size(), value); }

Prediction pads_from(View v, const char* low, const char* high) {
  return with_window(v, {{"pad_low", v.node.ints(low)}, {"pad_high", v.node.ints(high)}});
}

// Reads the pads as (top, bottom, left, right) where they are (top, left, bottom, right).
Prediction pads_interleaved(View v) {
  const Ints& low = v.node.ints("pad_low");
  const Ints& high = v.node.ints("pad_high");
  if (low.size() != 2) return {};
  return with_window(v, {{"pad_low", Ints{low[0], high[0]}}, {"pad_high", Ints{low[1], high[1]}}});
}

// Pads x beforehand with what a gather reads out of range: zeros, or the edge.
Prediction padded_first(View v, int64_t out_of_range) {
  Tensors tensors = v.values();
  const Ints& low = v.node.ints("pad_low");
  for (size_t i = 0; i < low.size() && v.value(0).count() > 0; ++i) {
    const auto axis = static_cast<int64_t>(spatial_axis(layout_of(v), i));
    Ints places(low[i] + v.shape()[axis] + v.node.ints("pad_high")[i]);
    std::iota(places.begin(), places.end(), -low[i]);
    const Attributes lookup = {{"axis", axis}, {"batch_dims", 0}, {"out_of_range", out_of_range}};
    tensors[0] =
        v.run({SW_OP_GATHER, {}, lookup}, {tensors[0], Tensor::of({std::ssize(places)}, places)});
  }
  if (tensors[0].shape() == v.shape()) return {};
  return v.as(v.node.with({"pad_low", per_axis(v, 0)}).with({"pad_high", per_axis(v, 0)}), tensors);
}

Shape rearranged(const Shape& shape, const std::string& from, const std::string& to) {
  Shape result;
  for (const char letter : to) result.push_back(shape[from.find(letter)]);
  return result;
}

// The sizes are right, but memory is read and written as if it had the other common layout.
Prediction data_layout_misread(View v) {
  const char* name = v.node.has("layout") ? "layout" : "data_layout";
  const std::string& layout = v.node.text(name);
  const std::string spatial = std::string("DHW").substr(5 - layout.size());
  const std::string other = layout == "NC" + spatial ? "N" + spatial + "C" : "NC" + spatial;
  Tensors tensors = v.values();
  tensors[0] = reshaped(tensors[0], rearranged(v.shape(), layout, other));
  Prediction results = v.as(v.node.with({name, other}), tensors);
  results->front().value = reshaped(results->front().value, v.truth[0].value.shape());
  return results;
}

Prediction kernel_read_as(View v, const std::string& other) {
  const std::string& layout = v.node.text("kernel_layout");
  if (other == layout) return {};
  Tensors tensors = v.values();
  tensors[1] = reshaped(tensors[1], rearranged(v.shape(1), layout, other));
  return v.as(v.node.with({"kernel_layout", other}), tensors);
}

// With these channel axes before and after the spatial ones.
Prediction kernel_with_channels(View v, const std::string& before, const std::string& after) {
  const size_t rank = v.node.text("kernel_layout").size();
  return kernel_read_as(v, before + std::string("DHW").substr(5 - rank) + after);
}

Prediction kernel_letters_swapped(View v, char a, char b) {
  std::string layout = v.node.text("kernel_layout");
  if (layout.find(a) != layout.npos) std::swap(layout[layout.find(a)], layout[layout.find(b)]);
  return kernel_read_as(v, layout);
}

// A grouped convolution whose groups take the channels in turn, or all take the first group's.
Prediction regrouped(View v, bool interleaves) {
  const int64_t groups = v.node.integer("groups");
  const Rows rows(v.shape(), static_cast<int64_t>(layout_of(v).find('C')));
  if (groups == 1) return {};
  Ints indices(v.value(0).count());
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t channel = rows.position(i);
    const int64_t each = rows.length / groups;
    const int64_t source = interleaves ? channel % each * groups + channel / each : channel % each;
    indices[i] = i + (source - channel) * rows.step;
  }
  return v.with_operand(0, picked(v.value(0), v.shape(), indices));
}

Prediction overhang_counted(View v) {
  Ints high = v.node.ints("pad_high");
  for (size_t i = 0; i < high.size(); ++i) high[i] += v.node.ints("overhang")[i];
  if (high == v.node.ints("pad_high")) return {};
  return v.as(v.node.with({"pad_high", high})
                  .with({"overhang", per_axis(v, 0)})
                  .with({"count_padding", 1}));
}

// Whatever the subject gives, if its shape is that of a pool whose size is rounded up, or down.
Prediction with_size_rounded(View v, bool up) {
  Ints room = v.node.ints("strides");
  for (int64_t& size : room) size = up ? size - 1 : 0;
  const Shape shape = v.as(v.node.with({"overhang", room}))->front().value.shape();
  if (!v.gave(shape) || shape == v.truth[0].value.shape()) return {};
  return Judge::Results{{v.actual[0]}};
}

Prediction scales_from_sizes(View v) {
  Numbers scales;
  for (size_t axis = 0; axis < v.shape().size(); ++axis) {
    scales.push_back(static_cast<double>(v.node.ints("sizes")[axis]) /
                     static_cast<double>(v.shape()[axis]));
  }
  return v.with({"scales", scales});
}

}  // namespace

void add_windows(Registry& r) {
  const Ops convs = {SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD};
  const Ops weighted = {SW_OP_CONV, SW_OP_CONV_TRANSPOSE};
  const Ops pools = {SW_OP_MAX_POOL, SW_OP_AVG_POOL};
  const Ops averages = {SW_OP_AVG_POOL, SW_OP_AVG_POOL_GRAD};
  const Ops windows = {SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD, SW_OP_MAX_POOL,
                       SW_OP_AVG_POOL};
  const Ops resize = {SW_OP_RESIZE};

  r.cause("kernel-flipped",
          "flips the kernel, so it computes a true convolution; correlation was asked")
      .rival(convs, setting({"flip", 1}));
  r.cause("kernel-not-flipped",
          "does not flip the kernel, so it computes a correlation; true convolution was asked")
      .rival(convs, setting({"flip", 0}));
  r.cause("padding-side-swapped",
          "puts the padding on the other side, as SAME_LOWER does for SAME_UPPER")
      .rival(windows, curried(pads_from, "pad_high", "pad_low"));
  r.cause("padding-made-symmetric", "pads both sides alike, though they were asked to differ")
      .rival(windows, curried(pads_from, "pad_low", "pad_low"), general)
      .rival(windows, curried(pads_from, "pad_high", "pad_high"), general);
  r.cause("padding-ignored", "ignores the padding").rival(windows, [](View v) {
    return with_window(v, {{"pad_low", per_axis(v, 0)}, {"pad_high", per_axis(v, 0)}});
  });
  r.cause("padding-order-misread", "reads the list of pads in the wrong order")
      .rival(windows, pads_interleaved);
  r.cause("padding-repeats-edge", "pads by repeating the edge instead of with zeros")
      .rival({SW_OP_CONV, SW_OP_AVG_POOL}, curried(padded_first, SW_INDEX_CLAMP));
  r.cause("padding-wins", "pads with zeros, which win the maximum over negative values")
      .rival({SW_OP_MAX_POOL}, curried(padded_first, SW_INDEX_FILL));
  r.cause("padding-ignores-zero-point", "pads with 0 instead of the zero point")
      .rival({SW_OP_CONV}, [](View v) {
        return is_integer(v.dtype()) ? padded_first(v, SW_INDEX_FILL) : Prediction{};
      });
  r.cause("dilation-ignored", "ignores the dilation").rival(windows, [](View v) {
    return with_window(v, {{"dilations", per_axis(v, 1)}});
  });
  r.cause("dilation-off-by-one", "counts the dilation from 0, so its taps are one too far apart")
      .rival(windows, [](View v) {
        Ints wider = v.node.ints("dilations");
        for (int64_t& dilation : wider) ++dilation;
        return with_window(v, {{"dilations", wider}});
      });
  r.cause("window-stride-ignored", "ignores the window's stride").rival(windows, [](View v) {
    return with_window(v, {{"strides", per_axis(v, 1)}});
  });
  r.cause("spatial-axes-swapped", "swaps height and width in the strides, dilations or pads")
      .rival(windows, [](View v) { return with_window(v, {reversed(v, "strides")}); })
      .rival(windows, [](View v) { return with_window(v, {reversed(v, "dilations")}); })
      .rival(windows, [](View v) {
        return with_window(v, {reversed(v, "pad_low"), reversed(v, "pad_high")});
      });
  r.cause("layout-misread", "reads the data in another layout, such as NHWC for NCHW")
      .rival({SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_MAX_POOL, SW_OP_AVG_POOL, SW_OP_BATCH_NORM,
              SW_OP_GROUP_NORM},
             data_layout_misread);
  r.cause("kernel-layout-misread", "reads the kernel in another layout, such as HWIO for OIHW")
      .rival(weighted, curried(kernel_with_channels, "OI", ""))
      .rival(weighted, curried(kernel_with_channels, "", "IO"))
      .rival(weighted, curried(kernel_with_channels, "O", "I"))
      .rival(weighted, curried(kernel_letters_swapped, 'O', 'I'))
      .rival(weighted, curried(kernel_letters_swapped, 'H', 'W'));
  r.cause("groups-ignored").rival({SW_OP_CONV}, curried(regrouped, false));
  r.cause("groups-interleaved", "deals the channels out to the groups in turn instead of in runs")
      .rival({SW_OP_CONV}, curried(regrouped, true));
  r.cause("padding-counted", "counts the padding in the average's divisor")
      .rival(averages, setting({"count_padding", 1}))
      .rival({SW_OP_AVG_POOL}, overhang_counted, general);
  r.cause("padding-not-counted",
          "leaves the padding out of the average's divisor, though it was asked to count")
      .rival(averages, setting({"count_padding", 0}));
  r.cause("overhang-counted", "counts ceil mode's overhang in the average's divisor")
      .rival({SW_OP_AVG_POOL}, overhang_counted);
  r.cause("ceil-mode-ignored", "ignores ceil mode, so the last window is missing")
      .rival(pools, curried(with_size_rounded, false));
  r.cause("ceil-mode-extra-window",
          "rounds the output's size up, and so adds a window that ceil mode does not have")
      .rival(pools, curried(with_size_rounded, true));
  r.cause("resize-half-pixel", "maps coordinates by half-pixel centres")
      .choice(resize, "mapping", SW_MAP_HALF_PIXEL)
      .choice(resize, "mapping", SW_MAP_HALF_PIXEL_SYMMETRIC)
      .choice(resize, "mapping", SW_MAP_PYTORCH_HALF_PIXEL);
  r.cause("resize-align-corners", "maps coordinates by aligning the corners")
      .choice(resize, "mapping", SW_MAP_ALIGN_CORNERS);
  r.cause("resize-asymmetric", "maps coordinates asymmetrically, as i / scale")
      .choice(resize, "mapping", SW_MAP_ASYMMETRIC);
  r.cause("resize-scale-recomputed",
          "works the scale out from the sizes instead of using the given one")
      .rival(resize, scales_from_sizes);
  r.cause("antialias-flipped", "gets `antialias` wrong").rival(resize, [](View v) {
    return v.with({"antialias", 1 - v.node.integer("antialias")});
  });
}

}  // namespace samewise::conformance::rivals
