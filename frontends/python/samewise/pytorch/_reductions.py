"""ATen's reductions, scans and sorts."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal

from torch.fx import Node

from .. import _functions as sw
from .._value import Value
from ._lowering import cast, lowers, reshaped, type_of, widened


def _axes(x: Value, axes: Any) -> list[int]:
    """None and [] stand for all, and a scalar takes the axis 0."""
    listed = [axes] if isinstance(axes, int) else axes or range(x.ndim)
    return [axis % x.ndim for axis in listed] if x.ndim else []


def _reduce(
    function: Callable[..., Value],
    node: Node,
    x: Value,
    axes: Any = None,
    keeps: bool = False,
    _dtype: object = None,
) -> Value:
    return function(cast(x, type_of(node)), _axes(x, axes), keepdims=keeps)


def _reduce_all(
    function: Callable[..., Value], node: Node, x: Value, _dtype: object = None
) -> Value:
    return _reduce(function, node, x)


def _truth(
    function: Callable[..., Value], node: Node, x: Value, axes: Any = None, keeps: bool = False
) -> Value:
    """Here [] stands for no axis."""
    return cast(x, "bool") if axes == [] else function(x, _axes(x, axes), keepdims=keeps)


for _function, _whole, _partial in (
    (sw.sum, "sum", "sum.dim_IntList"),
    (sw.mean, "mean", "mean.dim"),
    (sw.prod, "prod", "prod.dim_int"),
    (sw.max, "max", "amax"),
    (sw.min, "min", "amin"),
):
    lowers(_whole)(functools.partial(_reduce_all, _function))
    lowers(_partial)(functools.partial(_reduce, _function))
lowers("any any.dim any.dims")(functools.partial(_truth, sw.any))
lowers("all all.dim all.dims")(functools.partial(_truth, sw.all))


@lowers("var.correction prims.var.default")
def _var(_: Node, x: Value, axes: Any, correction: float | None, keeps: bool = False) -> Value:
    x, axes = widened(x), _axes(x, axes)
    squares = sw.sum(sw.square(x - sw.mean(x, axes, keepdims=True)), axes, keepdims=keeps)
    count = math.prod(x.shape[axis] for axis in axes)
    return squares / float(max(count - (1 if correction is None else correction), 0))


@lowers("var_mean.correction")
def _var_mean(node: Node, x: Value, axes: Any, correction: float | None, keeps: bool) -> Any:
    return _var(node, x, axes, correction, keeps), sw.mean(x, _axes(x, axes), keepdims=keeps)


def _position(
    kind: Literal["max", "min"], _: Node, x: Value, axis: int | None, keeps: bool
) -> Value:
    line = reshaped(x, [x.size]) if axis is None or not x.ndim else x
    found = sw.arg_reduce(cast(line, "uint8") if x.type == "bool" else line, kind, axis or 0)
    axes = _axes(x, axis)
    return (
        reshaped(found, [1 if i in axes else n for i, n in enumerate(x.shape)]) if keeps else found
    )


def _extreme(kind: Literal["max", "min"], node: Node, x: Value, axis: int, keeps: bool) -> Any:
    return (
        lambda: sw.reduce(x, kind, _axes(x, axis), keepdims=keeps),
        lambda: _position(kind, node, x, axis, keeps),
    )


for _kind in ("max", "min"):
    lowers(f"arg{_kind}")(functools.partial(_position, _kind))
    lowers(f"{_kind}.dim")(functools.partial(_extreme, _kind))


def _scan(function: Callable[..., Value], node: Node, x: Value, axis: int, _dtype: object) -> Value:
    return function(cast(x, type_of(node)), axis) if x.ndim else x


lowers("cumsum")(functools.partial(_scan, sw.cumsum))
lowers("cumprod")(functools.partial(_scan, sw.cumprod))


@lowers("sort")
def _sort(_: Node, x: Value, axis: int, descending: bool) -> Any:
    return (
        lambda: sw.sort(x, axis, descending=descending),
        lambda: sw.argsort(x, axis, descending=descending),
    )


lowers("sort.stable")(lambda node, x, _stable, *options: _sort(node, x, *options))
lowers("topk")(lambda _, x, k, axis, largest, _sorted: sw.top_k(x, k, axis, largest=largest))
lowers("_softmax")(lambda node, x, axis, _: sw.softmax(cast(x, type_of(node)), axis))
lowers("_log_softmax")(lambda node, x, axis, _: sw.log_softmax(cast(x, type_of(node)), axis))
