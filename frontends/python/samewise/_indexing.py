"""Indexing as in NumPy, and updates by index."""

import math
import operator
from typing import Any

import numpy as np

from . import _bounds, _math, _movement
from ._arrays import unmasked
from ._value import Operand, Value, alike, node


def _spelled_out(x: Value, index: Any) -> list[Any]:
    """One item for each axis, with None where an axis is added, and `...` left as a separator."""
    items: list[Any] = []
    masks: list[tuple[int, tuple[int, ...]]] = []
    for item in index if isinstance(index, tuple) else (index,):
        if item is None or item is ... or isinstance(item, slice | Value):
            items.append(item)
        elif (array := np.asarray(unmasked(item))).dtype != bool:
            items.append(array)
        elif array.ndim == 0:
            raise IndexError("a single bool is no index")
        else:
            masks.append((len(items), array.shape))
            items += array.nonzero()
    used = [item is not None and item is not ... for item in items]
    ellipses = [i for i, item in enumerate(items) if item is ...]
    if sum(used) > x.ndim or len(ellipses) > 1:
        raise IndexError(f"too many indices for {x!r}")
    rest, at = x.ndim - sum(used), (ellipses or [len(items)])[0]
    for place, shape in masks:
        axis = sum(used[:place]) + (rest if place > at else 0)
        if x.shape[axis : axis + len(shape)] != shape:
            raise IndexError(f"a mask of shape {list(shape)} does not fit {x!r} at axis {axis}")
    return items[:at] + [slice(None)] * rest + items[at:]


def _sliced(x: Value, items: list[Any], gathers: bool) -> tuple[Value, dict[int, Any]]:
    """Does all but the gathering, and gives the indices that are left, by their axis."""
    spans: list[range] = []
    shape: list[int] = []
    left: dict[int, Any] = {}
    for item in items:
        if item is None:
            shape.append(1)
        if item is None or item is ...:
            continue
        span = range(x.shape[len(spans)])
        if isinstance(item, slice):
            span = span[item]
            shape.append(len(span))
        elif gathers:
            left[len(shape)] = item
            shape.append(len(span))
        elif -len(span) <= operator.index(item) < len(span):
            span = range(span[item], span[item] + 1)
        else:
            raise IndexError(f"the index {item} is out of range for an axis of size {len(span)}")
        spans.append(span)
    if spans != [range(size) for size in x.shape]:
        starts = [span.start if span else 0 for span in spans]
        steps = [span.step if len(span) > 1 else 1 for span in spans]
        x = node("slice", x, starts=starts, sizes=list(map(len, spans)), steps=steps)
    return _movement.reshape(x, shape), left


def take_items(x: Value, index: Any) -> Value:
    items = _spelled_out(x, index)
    picks = [i for i, item in enumerate(items) if isinstance(item, Value | np.ndarray)]
    gathers = any(
        isinstance(items[i], Value) or items[i].ndim or items[i].dtype.kind not in "iu"
        for i in picks
    )
    x, left = _sliced(x, items, gathers)
    if not left:
        return x
    flat: Any = None
    for axis, item in left.items():
        size = x.shape[axis]
        places = _movement.positions(item, size)
        flat = places if flat is None else flat * size + places
    # The indices' axes stay where they were, unless something stands between them.
    at = min(left) if picks[-1] - picks[0] + 1 == len(picks) else 0
    others = [axis for axis in range(x.ndim) if axis not in left]
    shape = [x.shape[axis] for axis in others]
    shape.insert(at, math.prod(x.shape[axis] for axis in left))
    joined = _movement.reshape(_movement.transpose(x, [*others[:at], *left, *others[at:]]), shape)
    return node("gather", joined, flat, axis=at, batch_dims=0, out_of_range="clamp")


class Update:
    """Each method gives a new value. Of equal indices, `set` keeps the last; the rest take all."""

    def __init__(self, x: Value, index: Any) -> None:
        self._x = x
        with _bounds.collecting() as checks:
            self._places = _movement.arange(x.size).reshape(x.shape)[index]
        _bounds.pass_on(checks, _bounds.extremes_of(checks))
        if checks:  # The call will fail, and must not spoil a donated x on the way.
            self._places = _math.where(_bounds.all_pass(checks), self._places, -1)

    def _scattered(self, y: Operand, reduction: str) -> Value:
        x, y = alike(self._x, y, numpy_widens=False)
        updates = _movement.broadcast_to(y, self._places.shape)
        attributes = {"axis": 0, "batch_dims": 0, "reduction": reduction, "out_of_range": "drop"}
        return node("scatter", x.reshape(-1), self._places, updates, **attributes).reshape(x.shape)

    def set(self, y: Operand) -> Value:
        return self._scattered(y, "replace")

    def add(self, y: Operand) -> Value:
        return self._scattered(y, "sum")

    def multiply(self, y: Operand) -> Value:
        return self._scattered(y, "product")

    def min(self, y: Operand) -> Value:
        return self._scattered(y, "min")

    def max(self, y: Operand) -> Value:
        return self._scattered(y, "max")


class Places:
    def __init__(self, x: Value) -> None:
        self._x = x

    def __getitem__(self, index: Any) -> Update:
        return Update(self._x, index)
