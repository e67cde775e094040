"""Reductions and sorting, with NumPy's names. Results have NumPy's types too."""

from typing import Literal

from . import _movement
from ._arrays import FLOAT_TYPES
from ._value import Axes, Operand, Value, apply, asarray, node
from .errors import InvalidArgumentError


def _reduced(op: str, x: Operand, axis: Axes, keepdims: bool, **attributes: str) -> Value:
    x = asarray(x)
    axes = _movement.axes_in(x.ndim, axis)
    y = node(op, x, axes=axes, result_type=x.type, **attributes)
    return _movement.expand_dims(y, axes) if keepdims else y


def _countable(x: Operand) -> Value:
    x = asarray(x)
    return x if x.type in FLOAT_TYPES else x.astype("u64" if x.type[0] == "u" else "i64")


def sum(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    """Bools and integers are summed in 64 bits, as in `prod`, `cumsum` and `cumprod`."""
    return _reduced("reduce", _countable(x), axis, keepdims, reduction="sum")


def prod(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _reduced("reduce", _countable(x), axis, keepdims, reduction="product")


def max(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _reduced("reduce", x, axis, keepdims, reduction="max")


def min(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return _reduced("reduce", x, axis, keepdims, reduction="min")


def any(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return max(asarray(x).astype("bool"), axis, keepdims=keepdims)


def all(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    return min(asarray(x).astype("bool"), axis, keepdims=keepdims)


def mean(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    x = asarray(x)
    if x.type not in FLOAT_TYPES:
        raise InvalidArgumentError(f"a mean is for floats, not {x.type}; use .astype first")
    return _reduced("mean", x, axis, keepdims)


def var(x: Operand, axis: Axes = None, *, keepdims: bool = False) -> Value:
    x = asarray(x)
    return mean((x - mean(x, axis, keepdims=True)) ** 2, axis, keepdims=keepdims)


def _along(op: str, x: Operand, axis: int | None, **attributes: object) -> tuple[Value, ...]:
    """No axis means all elements, in row-major order."""
    x = _movement.reshape(x, -1) if axis is None else asarray(x)
    return apply(op, x, axis=_movement.axis_in(x.ndim, axis or 0), **attributes)


def argmax(
    x: Operand, axis: int | None = None, *, tie: Literal["first", "last"] = "first"
) -> Value:
    return _along("arg_reduce", x, axis, reduction="max", tie=tie)[0]


def argmin(
    x: Operand, axis: int | None = None, *, tie: Literal["first", "last"] = "first"
) -> Value:
    return _along("arg_reduce", x, axis, reduction="min", tie=tie)[0]


def cumsum(
    x: Operand, axis: int | None = None, *, exclusive: bool = False, reverse: bool = False
) -> Value:
    x = _countable(x)
    options = {"exclusive": exclusive, "reverse": reverse, "result_type": x.type}
    return _along("cumulative", x, axis, reduction="sum", **options)[0]


def cumprod(
    x: Operand, axis: int | None = None, *, exclusive: bool = False, reverse: bool = False
) -> Value:
    x = _countable(x)
    options = {"exclusive": exclusive, "reverse": reverse, "result_type": x.type}
    return _along("cumulative", x, axis, reduction="product", **options)[0]


def sort(x: Operand, axis: int | None = -1, *, descending: bool = False) -> Value:
    """Stable. NaN is the largest value."""
    return _along("sort", x, axis, descending=descending)[0]


def argsort(x: Operand, axis: int | None = -1, *, descending: bool = False) -> Value:
    return _along("sort", x, axis, descending=descending)[1]


def top_k(x: Operand, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Value, Value]:
    """The values and their indices. The lower index wins a tie."""
    values, indices = _along("top_k", x, axis, k=k, largest=largest)
    return values, indices
