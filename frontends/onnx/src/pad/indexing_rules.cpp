// Padding through slices and gathers.
#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

// Where a bound of a slice falls on an axis.
Affine slice_position(LengthRange& range, Affine index, const Affine& length) {
  if (!index.varies()) index.offset = std::max(index.offset, INT64_MIN / 2);
  if (!range.at_least(index, {0})) index = index + length;
  if (!range.at_least(index, {0})) return {0};
  return range.at_least(length, index) ? index : length;
}

Padded sliced_axis(PaddedTracer& pad, Padded x, int64_t axis, const Affine& from, const Affine& to,
                   int64_t step) {
  const Affine length = x.axes[axis].length;
  const Affine start = slice_position(pad.range(), from, length);
  const Affine span = slice_position(pad.range(), to, length) - start;
  if (span == length && start == Affine{0} && step == 1) return x;
  assume(step > 0 && pad.range().at_least(span, {1}));
  const std::optional<Affine> steps = (span - Affine{1}).divided_by(step);
  assume(steps.has_value());
  const Affine count = *steps + Affine{1};
  const int64_t size = pad.size_for(count);
  if (start.varies()) {
    const Value places = positions(x.value.graph(), size) * step + pad.scalar(start);
    x.value = gather(x.value, places, axis, SW_INDEX_CLAMP);
  } else {
    const int64_t rest = count_steps(start.offset, size_of(x.value, axis), step);
    x.value = fit_axis(slice(x.value, axis, start.offset, std::min(size, rest), step), axis, size);
  }
  x.axes[axis] = {count};
  return x;
}

// The lowering is left with the axes on which nothing varies.
OnnxValues pad_slice(PaddedCall& call) {
  Padded x = call[0];
  const Affines from = call.numbers(1);
  const Affines to = call.numbers(2);
  const Ints axes =
      resolve_axes(call.list("axes", 3).value_or(axis_range(0, std::ssize(from))), x.rank());
  Ints steps = call.list("steps", 4).value_or(Ints(from.size(), 1));
  assume(to.size() == from.size() && axes.size() == from.size() && steps.size() == from.size());
  Ints starts;
  Ints ends;
  for (size_t i = 0; i < axes.size(); ++i) {
    const bool varies = from[i].varies() || to[i].varies() || x.axes[axes[i]].varies();
    if (varies) x = sliced_axis(call.pad, x, axes[i], from[i], to[i], steps[i]);
    starts.push_back(varies ? 0 : from[i].offset);
    ends.push_back(varies ? INT64_MAX : to[i].offset);
    if (varies) steps[i] = 1;
  }
  call.replace(0, x.value);
  call.replace(1, starts);
  call.replace(2, ends);
  if (call.has(4)) call.replace(4, steps);
  return call.lower_to(x.axes);
}

// Makes operand 1 fit the lowering, which checks indices against the padded sizes. `lengths` has
// one for all indices, or one for each place of their last axis.
void adapt_indices(PaddedCall& call, const Affines& lengths) {
  if (!any_varies(lengths)) {
    // Those that are known stay so, which lets core fold the gather.
    if (!call.is_known(1)) call.replace(1, call.pad.zeroed(call[1]).value);
    return;
  }
  assume(call[1].value.dtype() == SW_I64 || call[1].value.dtype() == SW_I32);
  const Shape shape = lengths.size() == 1 ? Shape() : Shape{std::ssize(lengths)};
  const Value given = cast(call.pad.zeroed(call[1]).value, SW_I64);
  const Value length = reshape(call.pad.list(lengths), shape);
  const Value beyond = reshape(integer_list(given.graph(), call.pad.sizes_for(lengths)), shape);
  const Value index = select(given < 0, given + length, given);
  call.replace(1, select((index < 0) | (index >= length), beyond, index));
}

OnnxValues gathered(PaddedCall& call, int64_t given_axis) {
  PaddedAxes axes = call.axes(0);
  const int64_t axis = resolve_axis(given_axis, std::ssize(axes));
  adapt_indices(call, {axes[axis].length});
  const PaddedAxes picked = with_lengths(lengths_of(call.axes(1)));
  axes.insert(axes.erase(axes.begin() + axis), picked.begin(), picked.end());
  return call.lower_to(axes);
}

OnnxValues pad_gather_block_quantized(PaddedCall& call) {
  call.pads_only({1});
  return gathered(call, call.integer("gather_axis", 0));
}

OnnxValues pad_gather_elements(PaddedCall& call) {
  const Affines data = lengths_of(call.axes(0));
  const Affines picked = lengths_of(call.axes(1));
  const int64_t axis = resolve_axis(call.integer("axis"), std::ssize(data));
  assume(data.size() == picked.size());
  for (int64_t other = 0; other < std::ssize(data); ++other) {
    assume(other == axis || data[other] == picked[other] ||
           !any_varies({data[other], picked[other]}));
  }
  adapt_indices(call, {data[axis]});
  return call.lower_to(with_lengths(picked));
}

OnnxValues pad_gather_nd(PaddedCall& call) {
  const Affines data = lengths_of(call.axes(0));
  Affines lengths = lengths_of(call.axes(1));
  assume(call.integer("batch_dims", 0) == 0 && !lengths.empty() && !lengths.back().varies() &&
         lengths.back().offset <= std::ssize(data));
  const auto rest = data.begin() + lengths.back().offset;
  adapt_indices(call, {data.begin(), rest});
  lengths.pop_back();
  lengths.insert(lengths.end(), rest, data.end());
  return call.lower_to(with_lengths(lengths));
}

}  // namespace

PaddingRules indexing_padding_rules() {
  return {
      {{"Slice"}, pad_slice},
      {{"Gather"}, [](PaddedCall& call) { return gathered(call, call.integer("axis")); }},
      {{"com.microsoft.GatherBlockQuantized"}, pad_gather_block_quantized},
      {{"GatherElements"}, pad_gather_elements},
      {{"GatherND"}, pad_gather_nd},
  };
}

}  // namespace samewise::onnx
