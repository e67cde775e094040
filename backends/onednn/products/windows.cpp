#include "products/windows.hpp"

namespace samewise::onednn {
namespace {

struct Tap {
  int64_t index;
  int64_t source;  // What it reads for the first position.
};

// Positions along one axis at which the same taps lie inside x.
struct Stretch {
  int64_t size = 1, first = 0, step = 1;
  int64_t source_step = 0;
  std::vector<Tap> taps = {{0, 0}};
};

// Cuts `whole` wherever a tap enters or leaves the `length` positions of x.
void cut_at_borders(const Stretch& whole, int64_t length, std::vector<Stretch>& stretches) {
  const auto reaches = [&](const Tap& tap, int64_t position) {
    const int64_t distance = std::max<int64_t>(position - tap.source, 0);
    return std::min(divide_up(distance, whole.source_step), whole.size);
  };
  Ints cuts = {0, whole.size};
  for (const Tap& tap : whole.taps)
    cuts.insert(cuts.end(), {reaches(tap, 0), reaches(tap, length)});
  std::ranges::sort(cuts);
  for (size_t i = 1; i < cuts.size(); ++i) {
    const int64_t begin = cuts[i - 1];
    if (cuts[i] == begin) continue;
    Stretch& part = stretches.emplace_back(Stretch{
        cuts[i] - begin, whole.first + begin * whole.step, whole.step, whole.source_step, {}});
    for (const Tap& tap : whole.taps) {
      const int64_t source = tap.source + begin * whole.source_step;
      if (source >= 0 && source < length) part.taps.push_back({tap.index, source});
    }
  }
}

std::vector<Stretch> forward_stretches(const ConvGeometry& conv, int64_t axis) {
  Stretch whole{.size = conv.output[2 + axis], .source_step = conv.strides[axis], .taps = {}};
  for (int64_t tap = 0; tap < conv.taps[axis]; ++tap) {
    whole.taps.push_back({tap, tap * conv.dilations[axis] - conv.pad_low[axis]});
  }
  std::vector<Stretch> stretches;
  cut_at_borders(whole, conv.input[2 + axis], stretches);
  return stretches;
}

// Positions that are a stride apart meet the same taps.
std::vector<Stretch> transposed_stretches(const ConvGeometry& conv, int64_t axis) {
  const int64_t stride = conv.strides[axis];
  const int64_t length = conv.input[2 + axis];
  std::vector<Stretch> stretches;
  for (int64_t phase = 0; phase < std::min(stride, length); ++phase) {
    Stretch whole{divide_up(length - phase, stride), phase, stride, 1, {}};
    for (int64_t tap = 0; tap < conv.taps[axis]; ++tap) {
      const int64_t place = phase + conv.pad_low[axis] - tap * conv.dilations[axis];
      if (place % stride == 0) whole.taps.push_back({tap, place / stride});
    }
    cut_at_borders(whole, conv.output[2 + axis], stretches);
  }
  return stretches;
}

struct Windows {
  int64_t batch;
  RowIndex x_strides = {};  // In words.
  RowIndex taps = {1, 1, 1, 1};
  int64_t terms;  // The words of one tap.
  bool joins_taps;

  Region region(const std::array<const Stretch*, 3>& box) const {
    Region result{.size = {batch}, .x_strides = {x_strides[0]}};
    for (size_t axis = 1; axis < row_axes; ++axis) {
      const Stretch& stretch = *box[axis - 1];
      result.size[axis] = stretch.size;
      result.first[axis] = stretch.first;
      result.step[axis] = stretch.step;
      result.x_strides[axis] = stretch.source_step * x_strides[axis];
    }
    for (const Tap& d : box[0]->taps) {
      for (const Tap& h : box[1]->taps) {
        for (const Tap& w : box[2]->taps) {
          add_tap(result,
                  d.source * x_strides[1] + h.source * x_strides[2] + w.source * x_strides[3],
                  ((d.index * taps[2] + h.index) * taps[3] + w.index) * terms);
        }
      }
    }
    if (result.segments.empty()) result.x_strides = {};
    return result;
  }

  void add_tap(Region& region, int64_t x, int64_t line) const {
    if (region.segments.empty()) region.x_start = x;
    x -= region.x_start;
    Segment* last = region.segments.empty() || !joins_taps ? nullptr : &region.segments.back();
    if (last != nullptr && last->x + last->length == x && last->line + last->length == line) {
      last->length += terms;
    } else {
      region.segments.push_back({x, line, terms});
    }
  }
};

View with_contiguous_channels(Plan& plan, const ConvGeometry& conv, const View& data) {
  return data.shape[1] == 1 || data.strides[1] == 1 ? data : plan.dense(data, conv.channels_last());
}

}  // namespace

Arithmetic arithmetic_for(const View& kernel, bool transposed) {
  if (kernel.shape[0] == 1 || kernel.shape[1] != kernel.shape[2]) return Arithmetic::floats;
  if (kernel.shape[1] == 1) return Arithmetic::channels;
  const bool has_blocks =
      kernel.shape[1] == 4 && !transposed && kernel.strides[0] == 4 * kernel.strides[1];
  return has_blocks ? Arithmetic::blocks : Arithmetic::floats;
}

View window_weights(const View& kernel, Arithmetic arithmetic, bool transposed) {
  Ints axes = row_major(kernel.rank());
  std::rotate(axes.begin() + 1, axes.begin() + 3, axes.end());
  if (!transposed) std::swap(axes.end()[-2], axes.back());
  View w = kernel.permuted(axes);
  if (is_by_channel(arithmetic)) {
    // The groups' columns lie side by side.
    if (w.shape.back() == 1) w.strides.back() = w.strides[0];
    w.shape.back() *= std::exchange(w.shape[0], 1);
  }
  return w;
}

Product window_product(Plan& plan, const ConvGeometry& conv, Arithmetic arithmetic, bool transposed,
                       View x, const View& y, const Epilogue& epilogue) {
  x = with_contiguous_channels(plan, conv, x);
  const bool by_channel = is_by_channel(arithmetic);
  const int64_t groups = by_channel ? 1 : conv.groups;
  const int64_t per_word = 4 / x.element_size();
  Windows windows{.batch = x.shape[0],
                  .x_strides = {x.strides[0] / per_word},
                  .terms = x.shape[1] / conv.groups / per_word,
                  .joins_taps = !by_channel};
  std::array<std::vector<Stretch>, 3> stretches = {{{Stretch{}}, {Stretch{}}, {Stretch{}}}};
  Ints shape = {y.shape[0], 1, 1, 1, groups, y.shape[1] / groups};
  for (int64_t i = 0; i < conv.spatial_rank(); ++i) {
    const int64_t axis = int64_t{row_axes} - conv.spatial_rank() + i;
    stretches[axis - 1] = transposed ? transposed_stretches(conv, i) : forward_stretches(conv, i);
    windows.x_strides[axis] = x.strides[2 + i] / per_word;
    windows.taps[axis] = conv.taps[i];
    shape[axis] = y.shape[2 + i];
  }
  const auto as_result = [&](const View& data) {
    return data.permuted(conv.channels_last()).reshaped(shape).value();
  };
  Product product{.arithmetic = arithmetic,
                  .x = x,
                  .x_group_stride = windows.terms,
                  .depth = sdk::element_count(conv.taps) * windows.terms,
                  .y = as_result(y),
                  .bias = bias_of(plan, epilogue.shift, shape),
                  .clamp = epilogue.clamp};
  if (epilogue.addend) {
    product.addend = as_result(with_contiguous_channels(plan, conv, *epilogue.addend));
  }
  for (const Stretch& d : stretches[0]) {
    for (const Stretch& h : stretches[1]) {
      for (const Stretch& w : stretches[2]) product.regions.push_back(windows.region({&d, &h, &w}));
    }
  }
  return product;
}

}  // namespace samewise::onednn
