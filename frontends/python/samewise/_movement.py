"""Making and moving elements, with NumPy's names. A negative axis counts from the end."""

import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from . import _bounds
from ._arrays import unmasked
from ._value import Axes, Operand, Shape, Value, alike, asarray, node
from .errors import InvalidArgumentError

Sizes = SupportsIndex | Sequence[SupportsIndex]


def as_shape(sizes: Any) -> Shape:
    return tuple(map(operator.index, sizes if np.iterable(sizes) else [sizes]))


def axis_in(rank: int, axis: SupportsIndex) -> int:
    if not -rank <= operator.index(axis) < rank:
        raise InvalidArgumentError(f"there is no axis {axis} in a value of rank {rank}")
    return operator.index(axis) % rank


def axes_in(rank: int, axes: Axes) -> list[int]:
    """In rising order. None means all."""
    found = sorted(range(rank) if axes is None else (axis_in(rank, a) for a in as_shape(axes)))
    if len(set(found)) != len(found):
        raise InvalidArgumentError(f"an axis is repeated in {axes}")
    return found


def common_shape(*shapes: Shape) -> Shape:
    """As NumPy broadcasts them."""
    result = []
    for sizes in itertools.zip_longest(*(shape[::-1] for shape in shapes), fillvalue=1):
        others = set(sizes) - {1}
        if len(others) > 1:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            raise InvalidArgumentError(f"the shapes {listed} do not broadcast")
        result.append(others.pop() if others else 1)
    return tuple(result[::-1])


def broadcast_to(x: Operand, shape: Sizes) -> Value:
    x, shape = asarray(x), as_shape(shape)
    return x if x.shape == shape else node("broadcast", x, shape=shape)


def broadcast_all(values: Sequence[Value]) -> list[Value]:
    shape = common_shape(*(value.shape for value in values))
    return [broadcast_to(value, shape) for value in values]


def reshape(x: Operand, shape: Sizes) -> Value:
    """One size may be -1, and is then inferred."""
    x, sizes = asarray(x), as_shape(shape)
    known = -math.prod(sizes)
    if sizes.count(-1) == 1 and known > 0:
        sizes = tuple(x.size // known if size == -1 else size for size in sizes)
    return x if x.shape == sizes else node("reshape", x, shape=sizes)


def transpose(x: Operand, axes: Sequence[int] | None = None) -> Value:
    x = asarray(x)
    order = range(x.ndim)[::-1] if axes is None else [axis_in(x.ndim, a) for a in as_shape(axes)]
    return x if list(order) == list(range(x.ndim)) else node("transpose", x, permutation=order)


def swapaxes(x: Operand, first: int, second: int) -> Value:
    x = asarray(x)
    a, b = axis_in(x.ndim, first), axis_in(x.ndim, second)
    return transpose(x, [{a: b, b: a}.get(axis, axis) for axis in range(x.ndim)])


def expand_dims(x: Operand, axis: int | Sequence[int]) -> Value:
    x = asarray(x)
    shape = list(x.shape)
    for place in axes_in(x.ndim + len(as_shape(axis)), axis):
        shape.insert(place, 1)
    return reshape(x, shape)


def squeeze(x: Operand, axis: Axes = None) -> Value:
    x = asarray(x)
    gone = [a for a in axes_in(x.ndim, axis) if axis is not None or x.shape[a] == 1]
    if any(x.shape[a] != 1 for a in gone):
        raise InvalidArgumentError(f"cannot squeeze the axis {axis} of {x!r}")
    return reshape(x, [size for a, size in enumerate(x.shape) if a not in gone])


def flip(x: Operand, axis: Axes = None) -> Value:
    x = asarray(x)
    flipped = axes_in(x.ndim, axis)
    return x[tuple(slice(None, None, -1 if a in flipped else 1) for a in range(x.ndim))]


def concatenate(parts: Sequence[Operand], axis: int = 0) -> Value:
    if len(parts) == 0:
        raise InvalidArgumentError("there is nothing to join")
    values = alike(*parts)
    return node("concat", *values, axis=axis_in(values[0].ndim, axis))


def stack(parts: Sequence[Operand], axis: int = 0) -> Value:
    return concatenate([expand_dims(x, axis) for x in (alike(*parts) if len(parts) else ())], axis)


def split(x: Operand, parts: int | Sequence[int], axis: int = 0) -> list[Value]:
    """Into that many equal parts, or at those positions."""
    x = asarray(x)
    axis = axis_in(x.ndim, axis)
    size = x.shape[axis]
    if isinstance(parts, int | np.integer):
        if parts < 1 or size % parts != 0:
            raise InvalidArgumentError(f"the size {size} does not split into {parts} equal parts")
        parts = [size // parts * i for i in range(1, parts)]
    before = (slice(None),) * axis
    return [x[*before, start:stop] for start, stop in itertools.pairwise([0, *parts, size])]


def pad(
    x: Operand, widths: int | Sequence[int] | Sequence[Sequence[int]], value: Operand = 0
) -> Value:
    """`widths` is as NumPy's: for each axis, the counts before and after."""
    x, value = alike(asarray(x), value, numpy_widens=False)
    low, high = np.broadcast_to(widths, (x.ndim, 2)).T
    return node("pad", x, value, low=low, high=high, interior=[0] * x.ndim)


def update_slice(
    x: Operand,
    update: Operand,
    starts: Operand | Sequence[Operand],
    *,
    out_of_range: Literal["error", "clamp"] = "error",
) -> Value:
    """x, with `update` written at `starts`. With "clamp", a start is moved so that it fits."""
    given: Any = starts
    if isinstance(given, list | tuple):
        given = stack([asarray(start, "i64") for start in given])
    x, update = alike(asarray(x), update, numpy_widens=False)
    given = asarray(given, "i64")
    result = node("update_slice", x, update, given)
    if out_of_range not in ("error", "clamp"):
        raise InvalidArgumentError(f'out_of_range is "error" or "clamp", not {out_of_range!r}')
    if out_of_range == "clamp" or not x.ndim:
        return result
    # The error comes after the run, and x may be donated: a misfit writes back what was there.
    room = np.subtract(x.shape, update.shape)
    moved, old = given.clip(0, room), x
    for axis, (size, length) in enumerate(zip(x.shape, update.shape, strict=True)):
        message = f"an update of size {length} at {{}} does not fit an axis of size {size}"
        _bounds.require(given[axis], 0, size - length, message)
        if length < size:
            old = take(old, moved[axis] + np.arange(length), axis, out_of_range="clamp")
    fits = broadcast_to((moved == given).min(), update.shape)
    return node("update_slice", x, node("select", fits, update, old), given)


def positions(indices: Operand, size: int, *, checked: bool = True) -> Value:
    """Indices as i64 from 0. Negative ones count from the end. Known ones are always checked."""
    if not isinstance(indices, Value):
        known = np.asarray(unmasked(indices))
        if known.size and known.dtype.kind not in "iu":
            raise IndexError(f"indices must be integers, but are {known.dtype}")
        if known.size and not -size <= int(known.min()) <= int(known.max()) < size:
            raise IndexError(f"an index is out of range for an axis of size {size}")
        return asarray(known.astype(np.int64) % max(size, 1))
    if indices.type[0] not in "iu":
        raise IndexError(f"traced indices must be integers, not {indices.type}; see samewise.where")
    wide = node("cast", indices, to="i64", rounding="half_to_even", overflow="saturate")
    if checked:
        message = f"the index {{}} is out of range for an axis of size {size}"
        _bounds.require(wide, -size, size - 1, message)
    return node("select", wide < 0, wide + size, wide)


def take(
    x: Operand,
    indices: Operand,
    axis: int | None = None,
    *,
    out_of_range: Literal["error", "clamp", "fill"] = "error",
) -> Value:
    """For a traced index that is out of range, "clamp" takes the nearest element, and "fill" 0."""
    x = reshape(x, -1) if axis is None else asarray(x)
    axis = axis_in(x.ndim, axis or 0)
    checked = out_of_range == "error"
    places = positions(indices, x.shape[axis], checked=checked)
    rule = "clamp" if checked else out_of_range
    return node("gather", x, places, axis=axis, batch_dims=0, out_of_range=rule)


def take_along_axis(x: Operand, indices: Operand, axis: int = -1) -> Value:
    x = swapaxes(x, axis, -1)
    places = positions(indices, x.shape[-1])
    if places.ndim != x.ndim:
        raise InvalidArgumentError(f"the indices have rank {places.ndim}, but x has {x.ndim}")
    places = swapaxes(places, axis, -1)
    batch = common_shape(x.shape[:-1], places.shape[:-1])
    x, places = (broadcast_to(value, batch + value.shape[-1:]) for value in (x, places))
    taken = node("gather", x, places, axis=len(batch), batch_dims=len(batch), out_of_range="clamp")
    return swapaxes(taken, axis, -1)


def full(shape: Sizes, value: Operand, dtype: DTypeLike | None = None) -> Value:
    return broadcast_to(asarray(value, dtype), shape)


def zeros(shape: Sizes, dtype: DTypeLike = "f32") -> Value:
    return full(shape, 0, dtype)


def ones(shape: Sizes, dtype: DTypeLike = "f32") -> Value:
    return full(shape, 1, dtype)


def zeros_like(x: Operand) -> Value:
    x = asarray(x)
    return full(x.shape, 0, x.type)


def ones_like(x: Operand) -> Value:
    x = asarray(x)
    return full(x.shape, 1, x.type)


def arange(start: int, stop: int | None = None, step: int = 1, dtype: DTypeLike = "i64") -> Value:
    numbers = range(start, stop, step) if stop is not None else range(0, start, step)
    counted = node("iota", type="i64", shape=[len(numbers)], axis=0)
    if (numbers.start, step) != (0, 1):
        counted = counted * step + numbers.start
    return counted.astype(dtype)
