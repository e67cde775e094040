// Rivals of the convolutions, the pools and resize.
#include "conformance/causes/rivals/rival.hpp"
#include "conformance/judge/groups.hpp"

namespace samewise::conformance {
namespace {

bool is_pool(const Guess& g) { return g.node.has("window"); }
const std::string& layout_of(const Guess& g) {
  return g.node.text(is_pool(g) ? "layout" : "data_layout");
}

// The place, in a layout, of spatial axis i of `rank`.
size_t spatial_axis(const std::string& layout, size_t i) {
  return layout.find("DHW"[5 - layout.size() + i]);
}

Ints reversed(Ints list) {
  std::ranges::reverse(list);
  return list;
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
Maybe sliding(const Guess& g, const Node& other, const Tensors& tensors) {
  if (other.op != SW_OP_CONV && !is_pool(g)) return g.as(other, tensors);
  const Shape shape = (g.actual.empty() ? g.truth[0].value : g.actual[0]).shape();
  const std::string& layout = layout_of(g);
  if (shape.size() != layout.size()) return {};
  const char* room = is_pool(g) ? "overhang" : "pad_high";
  Ints extra = other.ints(room);
  for (size_t i = 0; i < extra.size(); ++i) {
    const int64_t taps = is_pool(g)
                             ? other.ints("window")[i]
                             : tensors[1].shape()[spatial_axis(other.text("kernel_layout"), i)];
    const size_t axis = spatial_axis(layout, i);
    const int64_t needed =
        (shape[axis] - 1) * other.ints("strides")[i] + (taps - 1) * other.ints("dilations")[i] + 1;
    const int64_t given = tensors[0].shape()[axis] + other.ints("pad_low")[i] +
                          (is_pool(g) ? other.ints("pad_high")[i] : 0);
    extra[i] = std::max(extra[i], needed - given);
  }
  Maybe results = g.as(other.with({room, extra}), tensors);
  if (!std::ranges::equal(shape, results->front().value.shape(), std::less_equal{})) return {};
  results->front() = cropped(results->front(), shape);
  return results;
}

Maybe sliding(const Guess& g, const Attributes& changes) {
  Node other = g.node;
  for (const Attribute& change : changes) other = other.with(change);
  return other.attributes == g.node.attributes ? Maybe{} : sliding(g, other, g.values());
}

Ints all(const Guess& g, int64_t value) { return Ints(g.node.ints("strides").size(), value); }

// Reads the pads as (top, bottom, left, right) where they are (top, left, bottom, right).
Maybe pads_interleaved(const Guess& g) {
  const Ints& low = g.node.ints("pad_low");
  const Ints& high = g.node.ints("pad_high");
  if (low.size() != 2) return {};
  return sliding(g, {{"pad_low", Ints{low[0], high[0]}}, {"pad_high", Ints{low[1], high[1]}}});
}

// Pads x beforehand: with zeros, or by repeating the edge.
Maybe padded_first(const Guess& g, bool repeats_edge) {
  const std::string& layout = layout_of(g);
  Shape shape = g.shape();
  Ints low(shape.size());
  for (size_t i = 0; i + 2 < shape.size(); ++i) {
    low[spatial_axis(layout, i)] = g.node.ints("pad_low")[i];
    shape[spatial_axis(layout, i)] += g.node.ints("pad_low")[i] + g.node.ints("pad_high")[i];
  }
  if (shape == g.shape() || g.value(0).count() == 0) return {};
  const Shape inner = g.shape();
  const Ints steps = dense_strides(inner);
  const Ints x = words_of(g.value(0));
  Ints words(element_count(shape));
  for (int64_t i = 0; i < std::ssize(words); ++i) {
    int64_t from = 0;
    bool is_inside = true;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      const int64_t place = rest % shape[axis] - low[axis];
      is_inside = is_inside && place >= 0 && place < inner[axis];
      from += std::clamp<int64_t>(place, 0, inner[axis] - 1) * steps[axis];
    }
    words[i] = is_inside || repeats_edge ? x[from] : 0;
  }
  Tensors tensors = g.values();
  tensors[0] = tensor_of_words(g.dtype(), shape, words);
  return g.as(g.node.with({"pad_low", all(g, 0)}).with({"pad_high", all(g, 0)}), tensors);
}

Tensor reshaped(const Tensor& tensor, const Shape& shape) {
  return strided_copy(tensor, shape, dense_strides(shape), 0);
}

Shape rearranged(const Shape& shape, const std::string& from, const std::string& to) {
  Shape result;
  for (const char letter : to) result.push_back(shape[from.find(letter)]);
  return result;
}

// The sizes are right, but memory is read and written as if it had the other common layout.
Maybe data_layout_misread(const Guess& g) {
  const char* name = g.node.has("layout") ? "layout" : "data_layout";
  const std::string& layout = g.node.text(name);
  const std::string spatial = std::string("DHW").substr(5 - layout.size());
  const std::string other = layout == "NC" + spatial ? "N" + spatial + "C" : "NC" + spatial;
  Tensors tensors = g.values();
  tensors[0] = reshaped(tensors[0], rearranged(g.shape(), layout, other));
  Maybe results = g.as(g.node.with({name, other}), tensors);
  results->front().value = reshaped(results->front().value, g.truth[0].value.shape());
  return results;
}

Maybe kernel_read_as(const Guess& g, const std::function<std::string(std::string)>& change) {
  const std::string& layout = g.node.text("kernel_layout");
  const std::string other = change(layout);
  if (other == layout) return {};
  Tensors tensors = g.values();
  tensors[1] = reshaped(tensors[1], rearranged(g.shape(1), layout, other));
  return g.as(g.node.with({"kernel_layout", other}), tensors);
}

Maybe kernel_letters_swapped(const Guess& g, char a, char b) {
  return kernel_read_as(g, [&](std::string layout) {
    if (layout.find(a) != std::string::npos)
      std::swap(layout[layout.find(a)], layout[layout.find(b)]);
    return layout;
  });
}

// A grouped convolution in which channel c is read from channel source(c, per group, groups).
Maybe regrouped(const Guess& g, int64_t (*source)(int64_t, int64_t, int64_t)) {
  const int64_t groups = g.node.integer("groups");
  const Rows rows(g.shape(), static_cast<int64_t>(layout_of(g).find('C')));
  if (groups == 1) return {};
  Ints indices(g.value(0).count());
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const int64_t channel = i / rows.step % rows.length;
    indices[i] = i + (source(channel, rows.length / groups, groups) - channel) * rows.step;
  }
  return g.on(0, picked(g.value(0), g.shape(), indices));
}

Maybe overhang_counted(const Guess& g) {
  Ints high = g.node.ints("pad_high");
  for (size_t i = 0; i < high.size(); ++i) high[i] += g.node.ints("overhang")[i];
  if (high == g.node.ints("pad_high")) return {};
  return g.as(
      g.node.with({"pad_high", high}).with({"overhang", all(g, 0)}).with({"count_padding", 1}));
}

// Whatever the subject gives, if its shape is that of a pool whose overhang is this much.
Maybe with_shape_of(const Guess& g, int64_t (*overhang)(int64_t stride)) {
  Ints room = g.node.ints("strides");
  for (int64_t& size : room) size = overhang(size);
  const Shape shape = g.as(g.node.with({"overhang", room}))->front().value.shape();
  if (g.actual.empty() || g.actual[0].shape() != shape || shape == g.truth[0].value.shape())
    return {};
  return Judge::Results{{g.actual[0]}};
}

Maybe scales_from_sizes(const Guess& g) {
  Numbers scales;
  for (size_t axis = 0; axis < g.shape().size(); ++axis) {
    scales.push_back(static_cast<double>(g.node.ints("sizes")[axis]) /
                     static_cast<double>(g.shape()[axis]));
  }
  return g.with({"scales", scales});
}

}  // namespace

Rivals window_rivals() {
  const std::vector<sw_op> convs = {SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD};
  const std::vector<sw_op> weighted = {SW_OP_CONV, SW_OP_CONV_TRANSPOSE};
  const std::vector<sw_op> pools = {SW_OP_MAX_POOL, SW_OP_AVG_POOL};
  const std::vector<sw_op> windows = {SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_CONV_WEIGHT_GRAD,
                                      SW_OP_MAX_POOL, SW_OP_AVG_POOL};
  const std::vector<sw_op> resize = {SW_OP_RESIZE};
  using G = const Guess&;
  const auto low = [](G g) { return g.node.ints("pad_low"); };
  const auto high = [](G g) { return g.node.ints("pad_high"); };
  const auto turned = [](G g, const char* name) {
    return Attribute(name, reversed(g.node.ints(name)));
  };
  return {
      {"kernel-flipped",
       "flips the kernel, so it computes a true convolution; correlation was asked", convs,
       [](G g) { return g.with({"flip", 1}); }},
      {"kernel-not-flipped",
       "does not flip the kernel, so it computes a correlation; true convolution was asked", convs,
       [](G g) { return g.with({"flip", 0}); }},
      {"padding-side-swapped",
       "puts the padding on the other side, as SAME_LOWER does for SAME_UPPER", windows,
       [=](G g) { return sliding(g, {{"pad_low", high(g)}, {"pad_high", low(g)}}); }},
      {"padding-made-symmetric", "pads both sides alike, though they were asked to differ", windows,
       [=](G g) { return sliding(g, {{"pad_high", low(g)}}); }, Rival::general},
      {"padding-made-symmetric", "", windows,
       [=](G g) { return sliding(g, {{"pad_low", high(g)}}); }, Rival::general},
      {"padding-ignored", "ignores the padding", windows,
       [](G g) { return sliding(g, {{"pad_low", all(g, 0)}, {"pad_high", all(g, 0)}}); }},
      {"padding-order-misread", "reads the list of pads in the wrong order", windows,
       pads_interleaved},
      {"padding-repeats-edge",
       "pads by repeating the edge instead of with zeros",
       {SW_OP_CONV, SW_OP_AVG_POOL},
       [](G g) { return padded_first(g, true); }},
      {"padding-wins",
       "pads with zeros, which win the maximum over negative values",
       {SW_OP_MAX_POOL},
       [](G g) { return padded_first(g, false); }},
      {"padding-ignores-zero-point",
       "pads with 0 instead of the zero point",
       {SW_OP_CONV},
       [](G g) { return is_integer(g.dtype()) ? padded_first(g, false) : Maybe{}; }},
      {"dilation-ignored", "ignores the dilation", windows,
       [](G g) { return sliding(g, {{"dilations", all(g, 1)}}); }},
      {"dilation-off-by-one", "counts the dilation from 0, so its taps are one too far apart",
       windows,
       [](G g) {
         Ints wider = g.node.ints("dilations");
         for (int64_t& dilation : wider) ++dilation;
         return sliding(g, {{"dilations", wider}});
       }},
      {"window-stride-ignored", "ignores the window's stride", windows,
       [](G g) { return sliding(g, {{"strides", all(g, 1)}}); }},
      {"spatial-axes-swapped", "swaps height and width in the strides, dilations or pads", windows,
       [=](G g) { return sliding(g, {turned(g, "strides")}); }},
      {"spatial-axes-swapped", "", windows,
       [=](G g) { return sliding(g, {turned(g, "dilations")}); }},
      {"spatial-axes-swapped", "", windows,
       [=](G g) { return sliding(g, {turned(g, "pad_low"), turned(g, "pad_high")}); }},
      {"layout-misread",
       "reads the data in another layout, such as NHWC for NCHW",
       {SW_OP_CONV, SW_OP_CONV_TRANSPOSE, SW_OP_MAX_POOL, SW_OP_AVG_POOL, SW_OP_BATCH_NORM,
        SW_OP_GROUP_NORM},
       data_layout_misread},
      {"kernel-layout-misread", "reads the kernel in another layout, such as HWIO for OIHW",
       weighted,
       [](G g) {
         return kernel_read_as(g, [](const std::string& l) {
           return "OI" + std::string("DHW").substr(5 - l.size());
         });
       }},
      {"kernel-layout-misread", "", weighted,
       [](G g) {
         return kernel_read_as(g, [](const std::string& l) {
           return std::string("DHW").substr(5 - l.size()) + "IO";
         });
       }},
      {"kernel-layout-misread", "", weighted,
       [](G g) {
         return kernel_read_as(g, [](const std::string& l) {
           return "O" + std::string("DHW").substr(5 - l.size()) + "I";
         });
       }},
      {"kernel-layout-misread", "", weighted,
       [](G g) { return kernel_letters_swapped(g, 'O', 'I'); }},
      {"kernel-layout-misread", "", weighted,
       [](G g) { return kernel_letters_swapped(g, 'H', 'W'); }},
      {"groups-ignored",
       "",
       {SW_OP_CONV},
       [](G g) { return regrouped(g, [](int64_t c, int64_t each, int64_t) { return c % each; }); }},
      {"groups-interleaved",
       "deals the channels out to the groups in turn instead of in runs",
       {SW_OP_CONV},
       [](G g) {
         return regrouped(g, [](int64_t c, int64_t each, int64_t groups) {
           return c % each * groups + c / each;
         });
       }},
      {"padding-counted",
       "counts the padding in the average's divisor",
       {SW_OP_AVG_POOL, SW_OP_AVG_POOL_GRAD},
       [](G g) { return g.with({"count_padding", 1}); }},
      {"padding-not-counted",
       "leaves the padding out of the average's divisor, though it was asked to count",
       {SW_OP_AVG_POOL, SW_OP_AVG_POOL_GRAD},
       [](G g) { return g.with({"count_padding", 0}); }},
      {"overhang-counted",
       "counts ceil mode's overhang in the average's divisor",
       {SW_OP_AVG_POOL},
       overhang_counted},
      {"padding-counted", "", {SW_OP_AVG_POOL}, overhang_counted, Rival::general},
      {"ceil-mode-ignored", "ignores ceil mode, so the last window is missing", pools,
       [](G g) { return with_shape_of(g, [](int64_t) -> int64_t { return 0; }); }},
      {"ceil-mode-extra-window",
       "rounds the output's size up, and so adds a window that ceil mode does not have", pools,
       [](G g) { return with_shape_of(g, [](int64_t stride) { return stride - 1; }); }},
      choice_rival("resize-half-pixel", "maps coordinates by half-pixel centres", resize, "mapping",
                   SW_MAP_HALF_PIXEL),
      choice_rival("resize-half-pixel", "", resize, "mapping", SW_MAP_HALF_PIXEL_SYMMETRIC),
      choice_rival("resize-half-pixel", "", resize, "mapping", SW_MAP_PYTORCH_HALF_PIXEL),
      choice_rival("resize-align-corners", "maps coordinates by aligning the corners", resize,
                   "mapping", SW_MAP_ALIGN_CORNERS),
      choice_rival("resize-asymmetric", "maps coordinates asymmetrically, as i / scale", resize,
                   "mapping", SW_MAP_ASYMMETRIC),
      {"resize-scale-recomputed",
       "works the scale out from the sizes instead of using the given one", resize,
       scales_from_sizes},
      {"antialias-flipped", "gets `antialias` wrong", resize,
       [](G g) { return g.with({"antialias", 1 - g.node.integer("antialias")}); }},
  };
}

}  // namespace samewise::conformance
