// Padding through the ops that make, reshape, reorder or join axes.
#include "pad/padded_tracer.hpp"

namespace samewise::onnx {
namespace {

Affine product_of_lengths(std::span<const PaddedAxis> axes) {
  Affine product{1};
  for (const PaddedAxis& axis : axes) {
    assume(!product.varies() || !axis.varies());
    product = axis.varies() ? axis.length * product.offset : product * axis.length.offset;
  }
  return product;
}

// A shape as fixed[0] * varying[0] * fixed[1] * ..., with no common factor in a varying length. Two
// shapes that factor alike have their true entries at the same places in memory.
struct FactoredShape {
  Affines varying;
  Ints fixed = {1};

  explicit FactoredShape(const Affines& lengths) {
    for (const Affine& length : lengths) {
      assume(length.slope >= 0 && length.offset != INT64_MIN);
      if (length.varies()) {
        const int64_t factor = std::gcd(length.slope, length.offset);
        varying.push_back({length.offset / factor, length.slope / factor, length.term});
        fixed.push_back(factor);
      } else {
        assume(length.offset > 0);
        fixed.back() = checked_mul(fixed.back(), length.offset);
      }
    }
  }

  int64_t fixed_count() const { return extent(fixed); }
};

// What a -1 among the other lengths stands for.
Affine missing_length(const FactoredShape& whole, const Affines& others) {
  const FactoredShape known(others);
  const int64_t factor = whole.fixed_count() / known.fixed_count();
  if (known.varying.size() >= whole.varying.size()) return {factor};
  return *std::ranges::mismatch(whole.varying, known.varying).in1 * factor;
}

// Where the fixed factors differ, as when a batch is merged with the length, the true entries move.
Value regrouped(PaddedTracer& pad, const Value& x, const FactoredShape& from,
                const FactoredShape& to) {
  assume(from.varying.size() == 1);
  const int64_t unit = std::gcd(from.fixed[1], to.fixed[1]);
  const Affine read = from.varying[0] * (from.fixed[1] / unit);
  const Affine written = from.varying[0] * (to.fixed[1] / unit);
  const Value index = positions(x.graph(), to.fixed[0], 1) * pad.scalar(written) +
                      positions(x.graph(), pad.size_for(written));
  const Value source = index / pad.scalar(read) * pad.size_for(read) + index % pad.scalar(read);
  return gather(reshape(x, {-1, unit}), source, 0, SW_INDEX_CLAMP);
}

OnnxValues reshaped(PaddedCall& call, const Affines& lengths) {
  const Padded x = call[0];
  const FactoredShape from(lengths_of(x.axes));
  const FactoredShape to(lengths);
  assume(from.varying == to.varying && from.fixed_count() == to.fixed_count());
  const Shape sizes = call.pad.sizes_for(lengths);
  PaddedAxes axes = with_lengths(lengths);
  if (from.fixed != to.fixed) {
    return call.results({reshape(regrouped(call.pad, x.value, from, to), sizes)}, axes);
  }
  auto next = x.axes.begin();
  for (PaddedAxis& axis : axes) {
    if (!axis.varies()) continue;
    const PaddedAxis& old =
        *(next = std::find_if(next, x.axes.end(), std::mem_fn(&PaddedAxis::varies)));
    if (old.fill == Fill::zero || old.length == axis.length) axis.fill = old.fill;
    ++next;
  }
  return call.results({reshape(x.value, sizes)}, axes);
}

OnnxValues pad_reshape(PaddedCall& call) {
  const Affines given = lengths_of(call.axes(0));
  Affines lengths = call.numbers(1);
  for (size_t axis = 0; axis < std::min(lengths.size(), given.size()); ++axis) {
    if (lengths[axis] == Affine{0} && !call.flag("allowzero")) lengths[axis] = given[axis];
  }
  if (const auto open = std::ranges::find(lengths, Affine{-1}); open != lengths.end()) {
    *open = {1};
    *open = missing_length(FactoredShape(given), lengths);
  }
  return reshaped(call, lengths);
}

OnnxValues pad_flatten(PaddedCall& call) {
  const PaddedAxes axes = call.axes(0);
  int64_t axis = call.integer("axis");
  if (axis != std::ssize(axes)) axis = resolve_axis(axis, std::ssize(axes));
  const std::span all(axes);
  return reshaped(call,
                  {product_of_lengths(all.first(axis)), product_of_lengths(all.subspan(axis))});
}

OnnxValues pad_squeeze(PaddedCall& call) {
  PaddedAxes axes = call.axes(0);
  Ints dropped = resolve_axes(call.list("axes", 1).value_or(Ints()), std::ssize(axes));
  assume(!dropped.empty());
  std::ranges::sort(dropped, std::greater());
  for (const int64_t axis : dropped) axes.erase(axes.begin() + axis);
  return call.lower_to(axes);
}

OnnxValues pad_unsqueeze(PaddedCall& call) {
  PaddedAxes axes = call.axes(0);
  Ints added = call.list("axes", 1).value_or(Ints());
  added = resolve_axes(added, std::ssize(axes) + std::ssize(added));
  std::ranges::sort(added);
  for (const int64_t axis : added) axes.insert(axes.begin() + axis, {{1}});
  return call.lower_to(axes);
}

OnnxValues pad_transpose(PaddedCall& call) {
  const PaddedAxes given = call.axes(0);
  if (!call.has("perm")) return call.lower_to({given.rbegin(), given.rend()});
  PaddedAxes axes;
  for (const int64_t axis : resolve_axes(call.ints("perm"), std::ssize(given))) {
    axes.push_back(given[axis]);
  }
  return call.lower_to(axes);
}

OnnxValues pad_expand(PaddedCall& call) {
  const PaddedAxes given = call.axes(0);
  const Affines lengths = call.numbers(1);
  PaddedAxes axes = broadcast_axes(given, with_lengths(lengths));
  for (size_t i = 1; i <= given.size(); ++i) {
    if (given[given.size() - i].varies()) axes[axes.size() - i] = given[given.size() - i];
  }
  call.replace(1, call.pad.sizes_for(lengths));
  return call.lower_to(axes);
}

OnnxValues pad_tile(PaddedCall& call) {
  PaddedAxes axes = call.axes(0);
  const Affines repeats = call.numbers(1);
  assume(repeats.size() == axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    if (repeats[i].varies()) {
      assume(axes[i].length == Affine{1});
      axes[i] = {repeats[i]};
    } else {
      assume(!axes[i].varies() || repeats[i].offset == 1);
    }
  }
  call.replace(1, call.pad.sizes_for(repeats));
  return call.lower_to(axes);
}

OnnxValues pad_constant_of_shape(PaddedCall& call) {
  const Affines lengths = call.numbers(0);
  call.replace(0, call.pad.sizes_for(lengths));
  return call.lower_to(with_lengths(lengths));
}

OnnxValues pad_range(PaddedCall& call) {
  call.has_single({0, 1, 2});
  assume(call.numbers(2)[0] == Affine{1} && call[2].value.dtype() == call[0].value.dtype());
  const Affine length = call.numbers(1)[0] - call.numbers(0)[0];
  const Value start = reshape(call[0].value, {});
  const Value counts = iota(start.graph(), start.dtype(), {call.pad.size_for(length)}, 0);
  return call.results({counts + start}, {{length}});
}

OnnxValues pad_concat(PaddedCall& call) {
  std::vector<Padded> parts;
  for (size_t i = 0; i < call.operand_count(); ++i) parts.push_back(call[i]);
  const int64_t axis = resolve_axis(call.integer("axis"), parts[0].rank());
  return {call.pad.item_of(concatenated(call.pad, parts, axis))};
}

OnnxValues pad_split(PaddedCall& call) {
  const PaddedAxes axes = call.axes(0);
  assume(!axes[resolve_axis(call.integer("axis"), std::ssize(axes))].varies());
  return call.lower_to(axes);
}

Value joined_values(const Values& values, int64_t axis) {
  return values.size() == 1 ? values[0] : concat(values, axis);
}

}  // namespace

Padded concatenated(PaddedTracer& pad, const std::vector<Padded>& parts, int64_t axis) {
  PaddedAxes axes = parts[0].axes;
  Values head;  // Up to the part that is padded along the axis.
  Values tail;
  PaddedAxis own;
  Affine tail_length;
  for (const Padded& part : parts) {
    assume(part.axes.size() == axes.size());
    for (int64_t other = 0; other < part.rank(); ++other) {
      assume(other == axis || part.axes[other].length == axes[other].length);
      if (part.axes[other].fill != Fill::zero) axes[other].fill = Fill::any;
    }
    if (own.varies()) {
      tail.push_back(part.value);
      tail_length = tail_length + part.axes[axis].length;
    } else {
      head.push_back(part.value);
      own = {own.length + part.axes[axis].length, part.axes[axis].fill};
    }
  }
  assume(!tail_length.varies());
  axes[axis] = {own.length + tail_length, own.fill};
  const Value start = fit_axis(joined_values(head, axis), axis, pad.size_for(axes[axis].length));
  if (tail.empty()) return {start, axes};
  Affines corner(axes.size());
  corner[axis] = own.length;
  const Value all = update_slice(start, joined_values(tail, axis), pad.list(corner));
  pad.note_update(start, all);
  return {all, axes};
}

PaddingRules shape_padding_rules() {
  return {
      {{"Reshape"}, pad_reshape},     {{"Flatten"}, pad_flatten},
      {{"Squeeze"}, pad_squeeze},     {{"Unsqueeze"}, pad_unsqueeze},
      {{"Transpose"}, pad_transpose}, {{"Expand"}, pad_expand},
      {{"Tile"}, pad_tile},           {{"ConstantOfShape"}, pad_constant_of_shape},
      {{"Range"}, pad_range},         {{"Concat"}, pad_concat},
      {{"Split"}, pad_split},
  };
}

}  // namespace samewise::onnx
