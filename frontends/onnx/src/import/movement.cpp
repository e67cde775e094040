// Ops that rearrange, repeat, pad or mask elements.
#include "import/families.hpp"

namespace samewise::onnx {
namespace {

Values lower_transpose(Call& call) {
  const Value x = call.operand(0);
  return {call.has("perm") ? transpose(x, call.ints("perm")) : transpose(x)};
}

Values lower_split(Call& call) {
  const Value x = call.operand(0);
  const int64_t axis = resolve_axis(call.integer("axis"), x.rank());
  const int64_t total = x.shape()[axis];
  const auto count = static_cast<int64_t>(call.output_count());
  if (call.integer("num_outputs", count) != count) {
    invalid("\"num_outputs\" is {}, but there are {} outputs", call.integer("num_outputs"), count);
  }
  Ints sizes = call.list("split", 1).value_or(Ints());
  if (sizes.empty()) {
    sizes.assign(count, (total + count - 1) / count);
    if (call.has("num_outputs")) sizes.back() = total - sizes[0] * (count - 1);
  }
  if (std::ssize(sizes) != count || std::ranges::min(sizes) < 0 ||
      std::accumulate(sizes.begin(), sizes.end(), int64_t{0}, checked_add) != total) {
    invalid("an axis of size {} does not split into {} outputs as {}", total, count,
            list_text(sizes));
  }
  std::partial_sum(sizes.begin(), sizes.end(), sizes.begin());
  sizes.pop_back();
  return split(x, sizes, axis);
}

// The length of a window that moves along an axis, and lies inside it at every trip.
int64_t window_length(const Progression& from, const Progression& to, size_t i, int64_t size) {
  const auto is_inside = [&](int64_t start, int64_t end) {
    return 0 <= start && start <= end && end <= size;
  };
  if (!is_inside(from.first[i], to.first[i]) || !is_inside(from.last[i], to.last[i]) ||
      to.first[i] - from.first[i] != to.last[i] - from.last[i]) {
    unsupported("the slice may have another size at each trip");
  }
  return to.first[i] - from.first[i];
}

Values lower_slice(Call& call) {
  Value x = call.operand(0);
  const Progression all_from = call.progression("starts", 1);
  const Progression all_to = call.progression("ends", 2);
  const Ints& from = all_from.first;
  const Ints& to = all_to.first;
  const Ints axes =
      resolve_axes(call.list("axes", 3).value_or(axis_range(0, std::ssize(from))), x.rank());
  const Ints by = call.list("steps", 4).value_or(Ints(from.size(), 1));
  if (to.size() != from.size() || axes.size() != from.size() || by.size() != from.size()) {
    invalid("starts, ends, axes and steps differ in length");
  }
  Ints starts(x.rank(), 0);
  Ints sizes = x.shape();
  Ints steps(x.rank(), 1);
  for (size_t i = 0; i < axes.size(); ++i) {
    if (by[i] == 0) invalid("the step of axis {} is 0", axes[i]);
    const int64_t size = sizes[axes[i]];
    if (size == 0) continue;
    if (all_from.moves(i) || all_to.moves(i)) {
      if (by[i] < 0) unsupported("a slice that moves cannot go backwards");
      sizes[axes[i]] = count_steps(0, window_length(all_from, all_to, i, size), by[i]);
      const Value start = pick(reshape(call.operand(1), {-1}), 0, static_cast<int64_t>(i));
      const Value offsets = positions(call.graph(), sizes[axes[i]]) * std::min(by[i], size);
      x = gather(x, start + offsets, axes[i], SW_INDEX_CLAMP);
      continue;
    }
    const int64_t backward = by[i] < 0 ? 1 : 0;
    const auto position = [&](int64_t index, int64_t least) {
      return std::clamp(index < 0 ? index + size : index, least, size - backward);
    };
    const int64_t start = position(from[i], 0);
    const int64_t count = count_steps(start, position(to[i], -backward), by[i]);
    starts[axes[i]] = start;
    sizes[axes[i]] = count;
    steps[axes[i]] = count > 1 ? by[i] : 1;
  }
  return {apply(SW_OP_SLICE, {x}, {{"starts", starts}, {"sizes", sizes}, {"steps", steps}})};
}

enum PadMode : int64_t { pad_constant, pad_edge, pad_reflect, pad_wrap };

// Fills the border from x itself. One that is longer than x is gathered, at computed indices.
Value pad_from_within(const Value& x, int64_t axis, int64_t low, int64_t high, int64_t mode) {
  const int64_t size = x.shape()[axis];
  if (size == 0) invalid("axis {} is empty, so only a constant can pad it", axis);
  if (mode == pad_edge || std::max(low, high) < size) {
    const auto border = [&](int64_t count, bool is_low) {
      if (count == 0) return slice(x, axis, 0, 0);
      if (mode == pad_wrap) return slice(x, axis, is_low ? size - count : 0, count);
      if (mode == pad_reflect) return slice(x, axis, is_low ? count : size - 2, count, -1);
      Shape shape = x.shape();
      shape[axis] = count;
      return broadcast(slice(x, axis, is_low ? 0 : size - 1, 1), shape);
    };
    return concat({border(low, true), x, border(high, false)}, axis);
  }
  const int64_t length = checked_add(size, checked_add(low, high));
  const Value index = iota(x.graph(), SW_I64, {length}, 0) - low;
  if (size == 1) return gather(x, index, axis, SW_INDEX_CLAMP);
  const int64_t period = mode == pad_wrap ? size : 2 * (size - 1);
  const Value phase = remainder(index, period);
  return gather(x, mode == pad_wrap ? phase : minimum(phase, period - phase), axis);
}

Values lower_pad(Call& call) {
  Value x = call.operand(0);
  const Ints pads = call.list("pads", 1).value_or(Ints());
  const Ints axes = resolve_axes(call.list("axes", 3).value_or(all_axes(x)), x.rank());
  if (pads.size() != 2 * axes.size()) {
    invalid("the pads are {}, but {} axes need {}", list_text(pads), axes.size(), 2 * axes.size());
  }
  const int64_t mode = call.choice("mode", {{"constant", pad_constant},
                                            {"edge", pad_edge},
                                            {"reflect", pad_reflect},
                                            {"wrap", pad_wrap}});
  const double old_value = call.real("value", 0);
  Ints low(x.rank(), 0);
  Ints high(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t axis = axes[i];
    low[axis] = std::max<int64_t>(pads[i], 0);
    high[axis] = std::max<int64_t>(pads[i + axes.size()], 0);
    // A negative pad crops.
    const int64_t before = pads[i] - low[axis];
    const int64_t change = checked_add(before, pads[i + axes.size()] - high[axis]);
    if (change < -x.shape()[axis]) {
      // The crop on one side reaches into the padding of the other.
      const int64_t left =
          checked_add(checked_add(low[axis], high[axis]), x.shape()[axis] + change);
      if (left < 0 || mode != pad_constant) invalid("the pads remove all of axis {}", axis);
      x = slice(x, axis, 0, 0);
      low[axis] = left;
      high[axis] = 0;
      continue;
    }
    if (change < 0) x = slice(x, axis, -before, x.shape()[axis] + change);
    if (mode != pad_constant && (low[axis] > 0 || high[axis] > 0)) {
      x = pad_from_within(x, axis, low[axis], high[axis], mode);
    }
  }
  if (mode != pad_constant) return {x};
  const Value value =
      call.has(2) ? reshape(call.operand(2), {}) : full(call.graph(), x.dtype(), {}, old_value);
  return {apply(SW_OP_PAD, {x, value},
                {{"low", low}, {"high", high}, {"interior", Ints(x.rank(), 0)}})};
}

Values lower_tile(Call& call) {
  const Value x = call.operand(0);
  const Ints repeats = integers_of(call.known(1));
  if (std::ssize(repeats) != x.rank()) {
    invalid("the repeats are {}, but the rank is {}", list_text(repeats), x.rank());
  }
  return {tile(x, repeats)};
}

int64_t block_size(Call& call) {
  const int64_t block = call.integer("blocksize");
  if (call.operand(0).rank() != 4) invalid("the input must have 4 axes");
  if (block < 1 || block > INT32_MAX) invalid("\"blocksize\" is {}", block);
  return block;
}

bool is_depth_first(Call& call) { return call.choice("mode", {{"DCR", 0}, {"CRD", 1}}, 0) == 1; }

Values lower_depth_to_space(Call& call) {
  const int64_t block = block_size(call);
  const Value x = call.operand(0);
  const Shape s = x.shape();
  const int64_t depth = s[1] / (block * block);
  const Value moved =
      is_depth_first(call)
          ? transpose(reshape(x, {s[0], depth, block, block, s[2], s[3]}), {0, 1, 4, 2, 5, 3})
          : transpose(reshape(x, {s[0], block, block, depth, s[2], s[3]}), {0, 3, 4, 1, 5, 2});
  return {reshape(moved, {s[0], depth, checked_mul(s[2], block), checked_mul(s[3], block)})};
}

Values lower_space_to_depth(Call& call) {
  const int64_t block = block_size(call);
  const Shape s = call.operand(0).shape();
  const int64_t height = s[2] / block;
  const int64_t width = s[3] / block;
  const Value split = reshape(call.operand(0), {s[0], s[1], height, block, width, block});
  const Ints order = is_depth_first(call) ? Ints{0, 1, 3, 5, 2, 4} : Ints{0, 3, 5, 1, 2, 4};
  return {
      reshape(transpose(split, order), {s[0], checked_mul(s[1], block * block), height, width})};
}

Values lower_trilu(Call& call) {
  const Operand k = call.has(1) ? Operand(call.operand(1)) : Operand(0);
  return {call.flag("upper") ? triu(call.operand(0), k) : tril(call.operand(0), k)};
}

Values lower_reverse_sequence(Call& call) {
  const int64_t batch_axis = call.integer("batch_axis");
  if ((batch_axis != 0 && batch_axis != 1) || call.integer("time_axis") != 1 - batch_axis) {
    invalid("\"batch_axis\" and \"time_axis\" must be 0 and 1, in either order");
  }
  require_rank(call.operand(0), 2, "the input");
  const Value x = moveaxis(call.operand(0), batch_axis, 0);
  const Value given = with_shape(call.operand(1), {size_of(x, 0)}, "sequence_lens");
  const Value lengths = expand_dims(call.checked_positions(given, size_of(x, 1) + 1), 1);
  const Value time = positions(call.graph(), size_of(x, 1));
  const Value y = gather_per_sample(x, select(time < lengths, lengths - 1 - time, time), 1);
  return {moveaxis(y, 0, batch_axis)};
}

}  // namespace

Lowerings movement_lowerings() {
  return {
      {"Transpose", lower_transpose},
      {"Concat", [](Call& c) { return concat(c.operands(), c.integer("axis")); }},
      {"Split", lower_split, {1}},
      {"Slice", lower_slice, {1, 2, 3, 4}},
      {"Pad", lower_pad, {1, 3}},
      {"Tile", lower_tile, {1}},
      {"DepthToSpace", lower_depth_to_space},
      {"SpaceToDepth", lower_space_to_depth},
      {"Trilu", lower_trilu},
      {"ReverseSequence", lower_reverse_sequence},
  };
}

}  // namespace samewise::onnx
