"""Reductions, running sums, orders and counts."""

from typing import Any, Literal

import numpy as np
import samewise as sw

from ...tensors import convert_to_tensor, floats, known, refuse
from ..table import Function, narrow, of_pair, of_tensor
from .movement import moveaxis


def _reduction(function: Function, convert: Function = convert_to_tensor) -> Function:
    def reduce(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Any:
        x = convert_to_tensor(convert(x), dtype)
        return convert_to_tensor(narrow(function(x, axis, keepdims=keepdims), x), dtype)

    return reduce


def _extreme(reduction: Literal["max", "min"], combine: Function) -> Function:
    def reduce(x: Any, axis: Any = None, keepdims: bool = False, initial: Any = None) -> Any:
        x = convert_to_tensor(x)
        if initial is None:
            return getattr(sw, reduction)(x, axis, keepdims=keepdims)
        found = sw.reduce(x, reduction, axis, keepdims=keepdims)
        return combine(found, convert_to_tensor(initial, x.dtype))

    return reduce


def _position(function: Function) -> Function:
    def find(x: Any, axis: int | None = None, keepdims: bool = False) -> Any:
        x = convert_to_tensor(x)
        found = function(x.astype("uint8") if x.type == "bool" else x, axis).astype("int32")
        return sw.expand_dims(found, range(x.ndim) if axis is None else axis) if keepdims else found

    return find


def _running(function: Function) -> Function:
    def run(x: Any, axis: int | None = None, dtype: Any = None) -> Any:
        x = convert_to_tensor(x, dtype)
        return convert_to_tensor(function(x, axis), "int32" if x.type == "bool" else x.dtype)

    return run


sum, prod = _reduction(sw.sum), _reduction(sw.prod)
all, any = _reduction(sw.all), _reduction(sw.any)
mean, var, std = (_reduction(function, floats) for function in (sw.mean, sw.var, sw.stddev))
max, min = _extreme("max", sw.maximum), _extreme("min", sw.minimum)
argmax, argmin = _position(sw.argmax), _position(sw.argmin)
cumsum, cumprod = _running(sw.cumsum), _running(sw.cumprod)
count_nonzero = of_tensor(lambda x, axis=None: sum(x != 0, axis))
ptp = of_tensor(
    lambda x, axis=None, keepdims=False: max(x, axis, keepdims) - min(x, axis, keepdims)
)
trace = of_tensor(
    lambda x, offset=0, axis1=0, axis2=1: sum(sw.diagonal(x, offset, axis1, axis2), -1)
)
sort = of_tensor(lambda x, axis=-1: sw.sort(x.flatten()) if axis is None else sw.sort(x, axis))
argsort = of_tensor(
    lambda x, axis=-1: narrow(
        sw.argsort(x.flatten()) if axis is None or not x.ndim else sw.argsort(x, axis)
    )
)
isin = of_pair(
    lambda a, b, assume_unique=False, invert=False: (
        sw.any(convert_to_tensor(a)[..., None] == convert_to_tensor(b).flatten(), -1) ^ invert
    )
)


def average(x: Any, axis: Any = None, weights: Any = None) -> Any:
    x = floats(x)
    if weights is None:
        return sw.mean(x, axis)
    weights = floats(weights)
    if weights.shape != x.shape:
        weights = moveaxis(
            sw.expand_dims(weights, range(weights.ndim, x.ndim)), range(weights.ndim), axis
        )
    return sw.sum(x * weights, axis) / sw.sum(weights, axis)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = sw.moveaxis(floats(y), axis, -1)
    if x is not None:
        x = floats(x)
        x = x if x.ndim == 1 else sw.moveaxis(x, axis, -1)
        dx = x[..., 1:] - x[..., :-1]
    return sw.sum((y[..., 1:] + y[..., :-1]) * dx, -1) / 2


def quantile(
    x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False
) -> Any:
    x = floats(x)
    axes = list(range(x.ndim)) if axis is None else (np.atleast_1d(axis) % x.ndim).tolist()
    kept = [a for a in range(x.ndim) if a not in axes]
    rows = sw.sort(x.transpose(axes + kept).reshape(-1, *(x.shape[a] for a in kept)), 0)
    place = convert_to_tensor(q, "float64") * (len(rows) - 1)
    low, high = sw.floor(place), sw.ceil(place)
    shares = {"linear": place - low, "midpoint": (high - low) / 2, "nearest": sw.round(place) - low}
    share = (shares | {"lower": low - low, "higher": high - low})[method].astype(x.dtype)
    a, b = (sw.take(rows, at.astype("int32"), 0, out_of_range="clamp") for at in (low, high))
    found = sw.where(a == b, a, a + (b - a) * share[(..., *[None] * len(kept))])
    found = sw.where(sw.isnan(rows[-1]), rows[-1], found)
    return sw.expand_dims(found, [a + place.ndim for a in axes]) if keepdims else found


def percentile(x: Any, q: Any, *args: Any, **kwargs: Any) -> Any:
    return quantile(x, convert_to_tensor(q, "float64") / 100, *args, **kwargs)


def median(x: Any, axis: Any = None, keepdims: bool = False) -> Any:
    return quantile(x, 0.5, axis, keepdims=keepdims)


def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Any:
    operands = convert_to_tensor(sorted_sequence), convert_to_tensor(values)
    return narrow(sw.searchsorted(*operands, right=side == "right"))


def digitize(x: Any, bins: Any) -> Any:
    return searchsorted(bins, x, "right")


def bincount(x: Any, weights: Any = None, minlength: int = 0, sparse: bool = False) -> Any:
    """A trace cannot see the largest element, so there one of `minlength` or more is an error."""
    if sparse:
        refuse("bincount", " with sparse=True")
    x = convert_to_tensor(x)
    length = minlength
    if isinstance(x, sw.Array) or not minlength:
        length = np.max(known(x, "bincount without minlength"), initial=minlength - 1) + 1
    amounts = convert_to_tensor(1 if weights is None else weights)
    counts = sw.zeros((*x.shape[:-1], length), amounts.dtype)
    return counts.at[(sw.arange(len(x))[:, None], x) if x.ndim == 2 else x].add(amounts)
