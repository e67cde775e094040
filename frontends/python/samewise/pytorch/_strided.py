"""ATen's ops that address memory, as the backward of a write into a view does."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch.fx import Node

from .. import _functions as sw
from .._value import Value
from ._layout import dense_order, inverse, strides_like
from ._lowering import cast, example, lowers, permuted, require, reshaped

_Ints = Sequence[int]


def _places(shape: _Ints, strides: _Ints, offset: int) -> Any:
    steps = [np.arange(size) * stride for size, stride in zip(shape, strides, strict=True)]
    return np.asarray(sum(np.ix_(*steps)) + offset)


def _as_slices(whole: _Ints, shape: _Ints, strides: _Ints, offset: int) -> tuple[slice, ...] | None:
    """Those of a row-major array that pick a view's elements, if some do."""
    if 0 in shape or offset >= math.prod(whole):
        return None
    starts = list(map(int, np.unravel_index(offset, whole)))
    slices = [slice(start, start + 1) for start in starts]
    free = {axis: math.prod(whole[axis + 1 :]) for axis in range(len(whole))}
    for size, stride in zip(shape, strides, strict=True):
        if size == 1:
            continue
        axis = next((a for a, unit in free.items() if unit <= stride < unit * whole[a]), None)
        if axis is None:
            return None
        step, rest = divmod(stride, free.pop(axis))
        last = starts[axis] + (size - 1) * step
        if rest or last >= whole[axis]:
            return None
        slices[axis] = slice(starts[axis], last + 1, step)
    return tuple(slices)


def _outermost_first(strides: _Ints) -> list[int]:
    return sorted(range(len(strides)), key=lambda axis: -strides[axis])


def strided_view(memory: Value, shape: _Ints, strides: _Ints, offset: int) -> Value:
    """Of the elements of `memory` in row-major order."""
    if dense_order(shape, strides) is None or math.prod(shape) != memory.size or offset:
        slices = _as_slices(memory.shape, shape, strides, offset)
        if slices is None:
            return sw.take(memory, _places(shape, strides, offset))
        memory = memory[slices]
    order = _outermost_first(strides)
    return permuted(reshaped(memory, [shape[axis] for axis in order]), inverse(order))


def _memory_order(node: Node, x: Value) -> list[int]:
    # Only a fresh result is known to be all of its storage.
    source = node.args[0]
    strides = strides_like(example(source), x.shape)
    is_fresh = not getattr(source.target, "is_view", True)
    require(is_fresh and strides is not None, "an operand that is dense, and no view or input")
    return dense_order(x.shape, strides or []) or []


@lowers("as_strided")
def _as_strided(node: Node, x: Value, shape: _Ints, strides: _Ints, offset: int | None) -> Value:
    return strided_view(permuted(x, _memory_order(node, x)), shape, strides, offset or 0)


@lowers("as_strided_scatter")
def _as_strided_scatter(
    node: Node, x: Value, y: Value, shape: _Ints, strides: _Ints, offset: int | None
) -> Value:
    order = _memory_order(node, x)
    memory, y = permuted(x, order), cast(y, x.type)
    slices = _as_slices(memory.shape, shape, strides, offset or 0)
    if slices is None:
        written = memory.flatten().at[_places(shape, strides, offset or 0)].set(y)
    else:
        sizes = [len(range(n)[each]) for n, each in zip(memory.shape, slices, strict=True)]
        written = memory.at[slices].set(reshaped(permuted(y, _outermost_first(strides)), sizes))
    return permuted(reshaped(written, memory.shape), inverse(order))
