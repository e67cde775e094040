"""Elementwise ops and matmul. Shapes broadcast as in NumPy; types never change by themselves."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from . import _movement
from ._arrays import FLOAT_TYPES, INTEGER_TYPES, type_name
from ._ops import ops
from ._value import Operand, Value, alike, asarray, node
from .errors import InvalidArgumentError

Rounding: TypeAlias = Literal[
    "half_to_even", "half_away_from_zero", "half_up", "half_down", "floor", "ceil", "toward_zero"
]


def elementwise(op: str, *operands: Operand, **attributes: Any) -> Value:
    return node(op, *_movement.broadcast_all(alike(*operands)), **attributes)


def unary(op: str) -> Callable[[Operand], Value]:
    def function(x: Operand) -> Value:
        return node(op, x)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = ops()[op].meaning
    return function


def _binary(op: str, **attributes: Any) -> Callable[[Operand, Operand], Value]:
    def function(a: Operand, b: Operand) -> Value:
        if op == "compare":
            a, b = alike(a, b, numpy_widens=False)
        return elementwise(op, a, b, **attributes)

    function.__name__ = function.__qualname__ = op
    function.__doc__ = ops()[op].meaning
    return function


abs = unary("abs")
sign = unary("sign")
sqrt = unary("sqrt")
rsqrt = unary("rsqrt")
exp = unary("exp")
expm1 = unary("expm1")
log = unary("log")
log1p = unary("log1p")
erf = unary("erf")
sin = unary("sin")
cos = unary("cos")
tan = unary("tan")
asin = unary("asin")
acos = unary("acos")
atan = unary("atan")
sinh = unary("sinh")
cosh = unary("cosh")
tanh = unary("tanh")
asinh = unary("asinh")
acosh = unary("acosh")
atanh = unary("atanh")

add = _binary("add")
subtract = _binary("sub")
multiply = _binary("mul")
minimum = _binary("minimum")
maximum = _binary("maximum")
atan2 = _binary("atan2")
bitwise_and = _binary("and")
bitwise_or = _binary("or")
bitwise_xor = _binary("xor")
shift_left = _binary("shift_left")
shift_right = _binary("shift_right")
remainder = _binary("rem", division="floor")
equal = _binary("compare", comparison="eq")
not_equal = _binary("compare", comparison="ne")
less = _binary("compare", comparison="lt")
less_equal = _binary("compare", comparison="le")


def divide(a: Operand, b: Operand) -> Value:
    a, b = alike(a, b)
    if a.type in INTEGER_TYPES:
        raise InvalidArgumentError(f"/ is for floats, not {a.type}; use //, or .astype first")
    return elementwise("div", a, b, division="true")


def floor_divide(a: Operand, b: Operand) -> Value:
    a, b = alike(a, b)
    if a.type not in FLOAT_TYPES:
        return elementwise("div", a, b, division="floor")
    # floor(a / b) would be one too large where the quotient rounds up to a whole number.
    left = elementwise("rem", a, b, division="truncate")
    whole = round((a - left) / b)
    return where(b == 0, a / b, where((left != 0) & ((left < 0) != (b < 0)), whole - 1, whole))


def pow(a: Operand, b: Operand) -> Value:
    """Integers take only a fixed exponent that is not negative."""
    base, exponent = alike(a, b)
    if not isinstance(b, int) or b < 0 or (b != 2 and base.type not in INTEGER_TYPES):
        return elementwise("pow", base, exponent)
    result = base if b else _movement.ones_like(base)
    for bit in f"{b:b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return result


def where(condition: Operand, a: Operand, b: Operand) -> Value:
    return node("select", *_movement.broadcast_all([asarray(condition), *alike(a, b)]))


def clip(x: Operand, low: Operand | None = None, high: Operand | None = None) -> Value:
    if low is None:
        return asarray(x) if high is None else minimum(x, high)
    return maximum(x, low) if high is None else elementwise("clip", x, low, high)


def isnan(x: Operand) -> Value:
    x = asarray(x)
    return not_equal(x, x)


def round(x: Operand, rounding: Rounding = "half_to_even") -> Value:
    return node("round", x, rounding=rounding)


def floor(x: Operand) -> Value:
    return round(x, "floor")


def ceil(x: Operand) -> Value:
    return round(x, "ceil")


def trunc(x: Operand) -> Value:
    return round(x, "toward_zero")


def cast(
    x: Operand,
    dtype: DTypeLike,
    *,
    rounding: Rounding | None = None,
    overflow: Literal["infinity", "saturate", "wrap"] | None = None,
) -> Value:
    """By default a float to an integer truncates and saturates, and an integer wraps."""
    x, to = asarray(x), type_name(dtype)
    if x.type == to and overflow is None:
        return x
    truncates = x.type in FLOAT_TYPES and to in INTEGER_TYPES
    wraps = x.type in INTEGER_TYPES and to in INTEGER_TYPES
    return node(
        "cast",
        x,
        to=to,
        rounding=rounding or ("toward_zero" if truncates else "half_to_even"),
        overflow=overflow or ("infinity" if to in FLOAT_TYPES else "wrap" if wraps else "saturate"),
    )


def bitcast(x: Operand, dtype: DTypeLike) -> Value:
    return node("bitcast", x, to=type_name(dtype))


def matmul(a: Operand, b: Operand) -> Value:
    """As NumPy's. 8-bit integers give i32."""
    a, b = alike(a, b)
    if not a.shape or not b.shape or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise InvalidArgumentError(f"cannot multiply {a!r} by {b!r}")
    batch = _movement.common_shape(a.shape[:-2], b.shape[:-2])
    shape = batch + a.shape[-2:-1] + (b.shape[-1:] if b.ndim > 1 else ())
    if b.ndim <= 2:
        # One large product is faster than many small ones.
        a = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        b = b if b.ndim == 2 else b[:, None]
    else:
        a = a if a.ndim > 1 else a[None]
        a, b = (_movement.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    if a.type not in ("i8", "u8"):
        return node("matmul", a, b, result_type=a.type).reshape(shape)
    zero_points = asarray(0, a.type), asarray(0, b.type)
    return node("matmul", a, b, *zero_points, result_type="i32").reshape(shape)
