"""ATen's pools."""

import functools
import itertools
import math
from typing import Any

import numpy as np
from torch.fx import Node

from .. import _functions as sw
from .._value import Value, asarray
from ._lowering import gradient, lowers, require, reshaped
from ._movement import along
from ._products import per_axis, spatial_letters

_MOST_TAPS_FOR_INDICES = 256


class _Windows:
    """Over the last `count` axes of x, which may lack the axis of the batch."""

    def __init__(
        self,
        count: int,
        x: Value,
        window: Any,
        strides: Any,
        padding: Any,
        dilations: Any,
        is_ceil: bool,
    ) -> None:
        self.count, self.sizes = count, x.shape[-count:]
        lists = [per_axis(n, count) for n in (window, strides or window, padding, dilations)]
        self.window, self.strides, self.padding, self.dilations = lists
        self.outputs, self.overhang = [], []
        for size, taps, stride, pad, dilation in zip(self.sizes, *lists, strict=True):
            room = size + 2 * pad - dilation * (taps - 1) - 1
            steps = room // stride
            # In ceil mode a further window is added, unless it would start in the padding.
            steps += is_ceil and room % stride != 0 and (steps + 1) * stride < size + pad
            self.outputs.append(steps + 1)
            self.overhang.append(max(steps * stride - room, 0))

    def apply(self, op: Any, operands: list[Value], *more: Any) -> Value:
        """One of the gradients, which take their attributes as the op reference spells them."""
        layout, pads = "NC" + spatial_letters(self.count), (self.padding, self.padding)
        attributes = layout, self.window, self.strides, self.dilations, *pads, self.overhang
        return self._unbatched(op(*map(self._batched, operands), *attributes, *more), operands[0])

    def pool(self, function: Any, x: Value, **more: Any) -> Value:
        y = function(
            self._batched(x),
            self.window,
            strides=self.strides,
            padding=[(n, n) for n in self.padding],
            dilations=self.dilations,
            overhang=self.overhang,
            **more,
        )
        return self._unbatched(y, x)

    def _batched(self, x: Value) -> Value:
        return reshaped(x, (1, *x.shape)[-self.count - 2 :])

    def _unbatched(self, y: Value, like: Value) -> Value:
        return reshaped(y, y.shape[-like.ndim :])

    def indices(self, x: Value, y: Value) -> Value:
        """Of each window's first maximum, or of its last NaN, within its plane."""
        require(
            math.prod(self.window) <= _MOST_TAPS_FOR_INDICES, "a smaller window to give indices"
        )
        widths = [(pad, pad + more) for pad, more in zip(self.padding, self.overhang, strict=True)]
        padded = sw.pad(x, [(0, 0)] * (x.ndim - self.count) + widths)
        plane = np.arange(math.prod(self.sizes), dtype=np.int32).reshape(self.sizes)
        places = np.pad(plane, widths, constant_values=-1)
        found = sw.zeros(y.shape, "i32") - 1
        for tap in itertools.product(*map(range, self.window)):
            steps = zip(tap, self.dilations, self.outputs, self.strides, strict=True)
            index: Any = (..., *(slice(k * d, k * d + (n - 1) * s + 1, s) for k, d, n, s in steps))
            seen = padded[index]
            # Padding has the place -1, so it never counts as found.
            wins = ((seen == y) & (found < 0)) | (seen != seen)
            found = sw.where(wins, asarray(np.ascontiguousarray(places[index])), found)
        return found


def _max_pool(count: int, _: Node, x: Value, *options: Any) -> Any:
    windows = _Windows(count, x, *options)
    y = windows.pool(sw.max_pool, x)
    return y, lambda: windows.indices(x, y)


def _max_pool_backward(count: int, _: Node, dy: Value, x: Value, *options: Any) -> Value:
    return _Windows(count, x, *options[:-1]).apply(sw.max_pool_grad, [x, dy])


def _average_windows(count: int, x: Value, *options: Any) -> tuple[_Windows, bool]:
    window, strides, padding, is_ceil, counts_padding, divisor = options
    require(divisor is None, "the usual divisor")
    return _Windows(count, x, window, strides, padding, [1], is_ceil), counts_padding


def _avg_pool(count: int, _: Node, x: Value, *options: Any) -> Value:
    windows, counts_padding = _average_windows(count, x, *options)
    return windows.pool(sw.avg_pool, x, count_padding=counts_padding)


def _avg_pool_backward(count: int, _: Node, dy: Value, x: Value, *options: Any) -> Value:
    windows, counts_padding = _average_windows(count, x, *options)
    return windows.apply(sw.avg_pool_grad, [dy], counts_padding, windows.sizes)


def _adaptive_avg_pool(x: Value, outputs: Any) -> Value:
    pairs = list(zip(x.shape[-len(outputs) :], outputs, strict=True))
    require(all(map(all, pairs)), "sizes above 0")
    if all(size % count == 0 for size, count in pairs):
        window = [size // count for size, count in pairs]
        return _Windows(len(pairs), x, window, window, [0], [1], False).pool(sw.avg_pool, x)
    for axis, (size, count) in enumerate(pairs, -len(pairs)):
        spans = [slice(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
        x = sw.stack([sw.mean(x[along(x, axis, span)], axis) for span in spans], axis)
    return x


for _count in (2, 3):
    lowers(f"max_pool{_count}d_with_indices")(functools.partial(_max_pool, _count))
    lowers(f"max_pool{_count}d_with_indices_backward")(
        functools.partial(_max_pool_backward, _count)
    )
    lowers(f"avg_pool{_count}d")(functools.partial(_avg_pool, _count))
    lowers(f"avg_pool{_count}d_backward")(functools.partial(_avg_pool_backward, _count))
    lowers(f"_adaptive_avg_pool{_count}d")(lambda _, x, outputs: _adaptive_avg_pool(x, outputs))
    lowers(f"_adaptive_avg_pool{_count}d_backward")(
        lambda _, dy, x, n=_count: gradient(lambda x: _adaptive_avg_pool(x, dy.shape[-n:]), x, dy)
    )
