"""ATen's views, joins, pads and ranges."""

import itertools
import math
from typing import Any

import numpy as np
from torch.fx import Node

from .. import _functions as sw
from .._arrays import FLOAT_TYPES
from .._value import Value
from ._elementwise import filled
from ._lowering import cast, lowers, permuted, require, reshaped, type_of


def along(x: Value, axis: int, item: Any) -> tuple[Any, ...]:
    """The index that has `item` at that axis."""
    return (slice(None),) * (axis % x.ndim) + (item,)


def _sliced(x: Value, axis: int, start: int | None, end: int | None, step: int = 1) -> Value:
    picked = range(x.shape[axis])[start:end:step]
    return x if len(picked) == x.shape[axis] else x[along(x, axis, slice(start, end, step))]


lowers("alias detach clone lift_fresh_copy")(lambda _, x, *_format: x)
lowers("view _unsafe_view")(lambda _, x, shape: reshaped(x, shape))
lowers("permute")(lambda _, x, order: permuted(x, [axis % x.ndim for axis in order]))
lowers("t")(lambda _, x: x.T if x.ndim == 2 else x)
lowers("transpose.int")(lambda _, x, a, b: sw.swapaxes(x, a, b) if x.ndim else x)
lowers("unsqueeze")(lambda _, x, axis: sw.expand_dims(x, axis))
lowers("slice.Tensor")(lambda _, *arguments: _sliced(*arguments))
lowers("select.int")(lambda _, x, axis, index: x[along(x, axis, index)])
lowers("unbind.int")(lambda _, x, axis: [x[along(x, axis, i)] for i in range(x.shape[axis])])
lowers("diagonal")(lambda _, *arguments: sw.diagonal(*arguments))
lowers("unfold")(lambda _, x, axis, size, step: sw.sliding_windows(x, size, axis, step))
lowers("flip")(lambda _, x, axes: sw.flip(x, axes) if x.ndim else x)
lowers("roll")(lambda _, x, shifts, axes: sw.roll(x, shifts, axes or None))
lowers("repeat")(lambda _, x, counts: sw.tile(x, counts))
lowers("tril")(lambda _, x, k: sw.tril(x, k))
lowers("triu")(lambda _, x, k: sw.triu(x, k))
lowers("stack")(lambda node, xs, axis: sw.stack([cast(x, type_of(node)) for x in xs], axis))
lowers("sym_size.int")(lambda _, x, axis: x.shape[axis])
lowers("sym_numel")(lambda _, x: x.size)


@lowers("squeeze squeeze.dim squeeze.dims")
def _squeeze(_: Node, x: Value, axes: Any = None) -> Value:
    chosen = range(x.ndim) if axes is None else np.atleast_1d(axes) % max(x.ndim, 1)
    return reshaped(x, [n for axis, n in enumerate(x.shape) if n != 1 or axis not in chosen])


@lowers("expand")
def _expand(_: Node, x: Value, sizes: list[int], _implicit: bool) -> Value:
    shape = tuple(x.shape[i - len(sizes)] if n == -1 else n for i, n in enumerate(sizes))
    return x if shape == x.shape else sw.broadcast_to(x, shape)


@lowers("split_with_sizes")
def _split_with_sizes(_: Node, x: Value, sizes: list[int], axis: int) -> list[Value]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [_sliced(x, axis, start, end) for start, end in bounds]


@lowers("split.Tensor")
def _split(_: Node, x: Value, size: int, axis: int) -> list[Value]:
    starts = range(0, max(x.shape[axis], 1), max(size, 1))
    return [_sliced(x, axis, start, start + size) for start in starts]


@lowers("cat")
def _cat(node: Node, parts: list[Value], axis: int) -> Value:
    # An empty vector may stand among parts of any rank.
    kept = [cast(x, type_of(node)) for x in parts if x.shape != (0,)] or parts[:1]
    return kept[0] if len(kept) == 1 else sw.concatenate(kept, axis)


@lowers("constant_pad_nd")
def _pad(node: Node, x: Value, counts: list[int], value: float) -> Value:
    widths = [(0, 0)] * x.ndim
    for place, (low, high) in enumerate(zip(counts[::2], counts[1::2], strict=True)):
        widths[-1 - place] = max(low, 0), max(high, 0)
        x = _sliced(x, -1 - place, max(-low, 0), high if high < 0 else None)
    return sw.pad(x, widths, filled(node, (), value)) if any(map(any, widths)) else x


@lowers("slice_scatter")
def _slice_scatter(_: Node, x: Value, y: Value, axis: int, *bounds: int | None) -> Value:
    return y if y.shape == x.shape else x.at[along(x, axis, slice(*bounds))].set(cast(y, x.type))


@lowers("select_scatter")
def _select_scatter(_: Node, x: Value, y: Value, axis: int, index: int) -> Value:
    return x.at[along(x, axis, index)].set(cast(y, x.type))


@lowers("diagonal_scatter")
def _diagonal_scatter(_: Node, x: Value, y: Value, offset: int, first: int, second: int) -> Value:
    places = np.arange(x.size).reshape(x.shape).diagonal(offset, first, second)
    return x.flatten().at[places].set(cast(y, x.type)).reshape(x.shape)


@lowers("arange.start_step")
def _arange(node: Node, start: Any, end: Any, step: Any, *_options: object) -> Value:
    if all(isinstance(n, int) for n in (start, end, step)):
        return sw.arange(start, end, step)
    require(type_of(node) in FLOAT_TYPES, "whole bounds for a range of integers")
    return sw.arange(math.ceil((end - start) / step), dtype="f64") * float(step) + float(start)


lowers("arange")(lambda node, end, *_: _arange(node, 0, end, 1))
lowers("arange.start")(lambda node, start, end, *_: _arange(node, start, end, 1))
lowers("prims.iota.default")(
    lambda node, n, start, step, *_: _arange(node, start, start + n * step, step)
)
