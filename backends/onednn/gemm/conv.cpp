#include "gemm/conv.hpp"

namespace samewise::onednn {
namespace {

struct Tap {
  int64_t index;
  int64_t source;  // What it reads for the first position.
};

// Positions along one axis at which the same taps lie inside x.
struct PositionRun {
  int64_t size = 1, first = 0, step = 1;
  int64_t source_step = 0;
  std::vector<Tap> taps = {{0, 0}};
};

// Cuts `whole` wherever a tap enters or leaves the `length` positions of x.
void cut_at_borders(const PositionRun& whole, int64_t length, std::vector<PositionRun>& runs) {
  const auto first_at = [&](const Tap& tap, int64_t position) {
    const int64_t distance = std::max<int64_t>(position - tap.source, 0);
    return std::min(divide_up(distance, whole.source_step), whole.size);
  };
  std::vector<int64_t> cuts = {0, whole.size};
  for (const Tap& tap : whole.taps)
    cuts.insert(cuts.end(), {first_at(tap, 0), first_at(tap, length)});
  std::ranges::sort(cuts);
  for (size_t i = 1; i < cuts.size(); ++i) {
    const int64_t begin = cuts[i - 1];
    if (cuts[i] == begin) continue;
    PositionRun& part = runs.emplace_back(PositionRun{
        cuts[i] - begin, whole.first + begin * whole.step, whole.step, whole.source_step, {}});
    for (const Tap& tap : whole.taps) {
      const int64_t source = tap.source + begin * whole.source_step;
      if (source >= 0 && source < length) part.taps.push_back({tap.index, source});
    }
  }
}

std::vector<PositionRun> forward_runs(const ConvGeometry& conv, int64_t axis) {
  PositionRun whole{.size = conv.output[2 + axis], .source_step = conv.strides[axis], .taps = {}};
  for (int64_t tap = 0; tap < conv.taps[axis]; ++tap) {
    whole.taps.push_back({tap, tap * conv.dilations[axis] - conv.pad_low[axis]});
  }
  std::vector<PositionRun> runs;
  cut_at_borders(whole, conv.input[2 + axis], runs);
  return runs;
}

// Positions that are a stride apart meet the same taps.
std::vector<PositionRun> transposed_runs(const ConvGeometry& conv, int64_t axis) {
  const int64_t stride = conv.strides[axis];
  const int64_t length = conv.input[2 + axis];
  std::vector<PositionRun> runs;
  for (int64_t phase = 0; phase < std::min(stride, length); ++phase) {
    PositionRun whole{divide_up(length - phase, stride), phase, stride, 1, {}};
    for (int64_t tap = 0; tap < conv.taps[axis]; ++tap) {
      const int64_t place = phase + conv.pad_low[axis] - tap * conv.dilations[axis];
      if (place % stride == 0) whole.taps.push_back({tap, place / stride});
    }
    cut_at_borders(whole, conv.output[2 + axis], runs);
  }
  return runs;
}

struct Windows {
  int64_t batch;
  RowIndex x_strides = {};  // In words.
  RowIndex taps = {1, 1, 1, 1};
  int64_t terms;  // The words of one tap.
  bool joins_taps;

  Region region(const std::array<const PositionRun*, 3>& box) const {
    Region result{.size = {batch}, .x_strides = {x_strides[0]}};
    for (size_t axis = 1; axis < row_axes; ++axis) {
      const PositionRun& run = *box[axis - 1];
      result.size[axis] = run.size;
      result.first[axis] = run.first;
      result.step[axis] = run.step;
      result.x_strides[axis] = run.source_step * x_strides[axis];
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

View conv_weights(const View& kernel, Arithmetic arithmetic, bool transposed) {
  View w =
      kernel.permuted(moved_last(row_major(kernel.rank()), transposed ? Ints{1, 2} : Ints{2, 1}));
  const int64_t columns = w.shape.back();
  const bool share_panels = arithmetic == Arithmetic::floats && columns % 8 == 0 &&
                            tile_kernels().panel_width % columns == 0 &&
                            w.strides[0] == columns * w.strides.back();
  if (is_by_channel(arithmetic) || share_panels) {
    // The groups' columns lie side by side.
    if (w.shape.back() == 1) w.strides.back() = w.strides[0];
    w.shape.back() *= std::exchange(w.shape[0], 1);
  }
  return w;
}

Gemm conv_gemm(Plan& plan, const ConvGeometry& conv, Arithmetic arithmetic, bool transposed, View x,
               const View& panels, const View& y, const Epilogue& epilogue) {
  x = with_contiguous_channels(plan, conv, x);
  const bool by_channel = is_by_channel(arithmetic);
  const int64_t groups = by_channel ? 1 : conv.groups;
  const int64_t per_word = by_channel ? 1 : 4 / x.element_size();
  Windows windows{.batch = x.shape[0],
                  .x_strides = {x.strides[0] / per_word},
                  .terms = x.shape[1] / conv.groups / per_word,
                  .joins_taps = !by_channel};
  std::array<std::vector<PositionRun>, 3> runs = {
      {{PositionRun{}}, {PositionRun{}}, {PositionRun{}}}};
  Ints shape = {y.shape[0], 1, 1, 1, groups, y.shape[1] / groups};
  for (int64_t i = 0; i < conv.spatial_rank(); ++i) {
    const int64_t axis = int64_t{row_axes} - conv.spatial_rank() + i;
    runs[axis - 1] = transposed ? transposed_runs(conv, i) : forward_runs(conv, i);
    windows.x_strides[axis] = x.strides[2 + i] / per_word;
    windows.taps[axis] = conv.taps[i];
    shape[axis] = y.shape[2 + i];
  }
  const auto as_result = [&](const View& data) {
    return data.permuted(conv.channels_last()).reshaped(shape).value();
  };
  Gemm gemm{.arithmetic = arithmetic,
            .x = x,
            .x_group_stride = windows.terms,
            .depth = sdk::element_count(conv.taps) * windows.terms,
            .panels = panels,
            .y = as_result(y),
            .bias = bias_of(plan, epilogue.shift, shape),
            .clamp = epilogue.clamp};
  if (epilogue.addend) {
    gemm.addend = as_result(with_contiguous_channels(plan, conv, *epilogue.addend));
  }
  for (const PositionRun& d : runs[0]) {
    for (const PositionRun& h : runs[1]) {
      for (const PositionRun& w : runs[2]) gemm.regions.push_back(windows.region({&d, &h, &w}));
    }
  }
  return gemm;
}

}  // namespace samewise::onednn
