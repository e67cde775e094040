"""ATen's elementwise ops, with its promotion of types."""

import functools
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch.fx import Node

from .. import _functions as sw
from .._arrays import FLOAT_TYPES
from .._eager import full
from .._value import Value, require_range
from ._layout import TYPES
from ._lowering import cast, example, lowers, require, type_of, wide_type


def _converted(x: Any, name: str) -> Any:
    if isinstance(x, Value):
        return cast(x, name)
    if not isinstance(x, int | float):
        return x
    return float(x) if name in FLOAT_TYPES else bool(x) if name == "bool" else int(x)


def _arithmetic(names: str, function: Callable[..., Any]) -> None:
    """Its operands and numbers take the result's type. Bools count as 0 and 1."""

    @lowers(names)
    def lowering(node: Node, *operands: Any) -> Any:
        name = TYPES[torch.uint8] if type_of(node) == "bool" else wide_type(type_of(node))
        return function(*(_converted(x, name) for x in operands))


def _exact(names: str, function: Callable[..., Any]) -> None:
    lowers(names)(lambda node, *xs: function(*(_converted(x, type_of(node)) for x in xs)))


def _scaled(x: Any, factor: float) -> Any:
    return x if factor == 1 else x * factor


def _nonzero(divisor: Any) -> Any:
    """Eager raises for an integer division by zero."""
    if isinstance(divisor, Value) and divisor.size:
        has_zero = sw.cast(sw.any(divisor == 0), "i64")
        require_range(has_zero, has_zero, (0, 0), "division by zero")
    require(isinstance(divisor, Value) or divisor != 0, "a divisor that is not zero")
    return divisor


def _is_float(*operands: Any) -> bool:
    return any(isinstance(x, Value) and x.type in FLOAT_TYPES for x in operands)


def _divide(a: Any, b: Any, rounding: str | None = None) -> Value:
    if rounding is None:
        return sw.divide(a, b)
    if not _is_float(a, b):
        return sw.div(a, _nonzero(b), "floor" if rounding == "floor" else "truncate")
    if rounding == "trunc":
        return sw.trunc(a / b)
    # As Python's: 1 // 0.1 is 9, though the quotient rounds to 10.
    b = b if isinstance(b, Value) else full((), b, a.type)
    rest = sw.rem(a, b, "truncate")
    whole = sw.round((a - rest) / b)
    return sw.where(
        b == 0, a / b, sw.where((rest != 0) & ((rest < 0) != (b < 0)), whole - 1, whole)
    )


def _remainder(division: Literal["truncate", "floor"], a: Any, b: Any) -> Value:
    return sw.rem(a, b if _is_float(a, b) else _nonzero(b), division)


def _power(x: Value, exponent: float) -> Value:
    """Eager takes roots for these, which differ from `pow` at -inf and -0."""
    roots = {0.5: sw.sqrt, -0.5: sw.rsqrt}
    return roots[exponent](x) if exponent in roots else sw.pow(x, exponent)


def _rounding(function: Callable[[Value], Value], x: Value) -> Value:
    return function(x) if _is_float(x) else x


def _elu(x: Value, alpha: float, scale: float, input_scale: float) -> Value:
    return sw.where(x > 0, _scaled(x, scale), sw.expm1(_scaled(x, input_scale)) * (alpha * scale))


def _softplus(x: Value, beta: float, threshold: float) -> Value:
    steep = _scaled(x, beta)
    return sw.where(steep > threshold, x, _scaled(sw.softplus(steep), 1 / beta))


for _name in """abs acos acosh asin asinh atan atan2 atanh cos cosh erf erfinv exp exp2 expm1 log
    log10 log1p log2 maximum minimum neg reciprocal relu rsqrt sigmoid silu sin sinh sqrt tan tanh
    leaky_relu""".split():  # noqa: SIM905
    _arithmetic(_name, getattr(sw, _name))
for _name in ("ceil", "floor", "round", "trunc"):
    _arithmetic(_name, functools.partial(_rounding, getattr(sw, _name)))
_arithmetic("add.Tensor add.Scalar", lambda a, b, alpha: a + _scaled(b, alpha))
_arithmetic("sub.Tensor sub.Scalar", lambda a, b, alpha: a - _scaled(b, alpha))
_arithmetic("rsub.Tensor rsub.Scalar", lambda a, b, alpha: b - _scaled(a, alpha))
_arithmetic("mul.Tensor mul.Scalar", sw.mul)
_arithmetic("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor", _divide)
_arithmetic("floor_divide", lambda a, b: _divide(a, b, "floor"))
_arithmetic("fmod.Tensor fmod.Scalar", functools.partial(_remainder, "truncate"))
_arithmetic(
    "remainder.Tensor remainder.Scalar remainder.Scalar_Tensor",
    functools.partial(_remainder, "floor"),
)
_arithmetic("pow.Tensor_Tensor pow.Scalar", sw.pow)
_arithmetic("pow.Tensor_Scalar", _power)
_arithmetic("sign", lambda x: cast(x > 0, x.type) - cast(x < 0, x.type))
_arithmetic("copysign.Tensor copysign.Scalar", sw.copysign)
_arithmetic("clamp clamp.Tensor hardtanh", sw.clip)
_arithmetic("clamp_min clamp_min.Tensor", sw.maximum)
_arithmetic("clamp_max clamp_max.Tensor", sw.minimum)
_arithmetic("gelu", lambda x, form: sw.gelu(x, "tanh" if form == "tanh" else "erf"))
_arithmetic("hardsigmoid", lambda x: sw.clip(x + 3, 0, 6) / 6)
_arithmetic("hardswish", lambda x: x * sw.clip(x + 3, 0, 6) / 6)
_arithmetic("elu", _elu)
_arithmetic("softplus", _softplus)
_arithmetic("threshold_backward", lambda dy, x, threshold: sw.where(x <= threshold, 0, dy))

for _name in ("and", "or", "xor"):
    _exact(f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar", getattr(sw, f"bitwise_{_name}"))
    lowers(f"logical_{_name}")(
        lambda _, a, b, name=_name: getattr(sw, f"bitwise_{name}")(cast(a, "bool"), cast(b, "bool"))
    )
_exact("bitwise_not", sw.bitwise_not)
for _name, _short in (("left", "__lshift__"), ("right", "__rshift__")):
    _exact(f"{_short}.Tensor {_short}.Scalar", getattr(sw, f"shift_{_name}"))
    _exact(
        f"bitwise_{_name}_shift.Tensor bitwise_{_name}_shift.Tensor_Scalar",
        getattr(sw, f"shift_{_name}"),
    )
lowers("logical_not")(lambda _, x: ~cast(x, "bool"))
lowers("isnan")(lambda _, x: sw.isnan(x))
lowers("isinf")(lambda _, x: sw.isinf(x))
lowers("signbit")(lambda _, x: sw.signbit(x))


def _compare(relation: Any, node: Node, a: Any, b: Any) -> Value:
    def stand_in(given: Any, traced: Any) -> Any:
        if not isinstance(given, Value):
            return given
        return torch.empty([0] * min(given.ndim, 1), dtype=example(traced).dtype, device="meta")

    name = TYPES[torch.result_type(*map(stand_in, (a, b), node.args))]
    return sw.compare(_converted(a, name), relation, _converted(b, name))


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    lowers(f"{_name}.Tensor {_name}.Scalar")(functools.partial(_compare, _name))


@lowers("where.self")
def _where(node: Node, condition: Value, a: Any, b: Any) -> Value:
    name = type_of(node)
    return sw.where(cast(condition, "bool"), _converted(a, name), _converted(b, name))


lowers("masked_fill.Scalar masked_fill.Tensor")(lambda node, x, mask, y: _where(node, mask, y, x))


@lowers("_to_copy prims.convert_element_type.default")
def convert(node: Node, x: Value, *_options: object) -> Value:
    # Eager takes -1.0 to 255, where a cast of a float would saturate.
    wraps = x.type in FLOAT_TYPES and type_of(node) in ("u8", "i8", "i16")
    return cast(cast(x, "i64") if wraps else x, type_of(node))


lowers("copy")(lambda node, x, source, _: sw.broadcast_to(convert(node, source), x.shape))


def filled(node: Node, shape: Any, number: Any) -> Value:
    return full(shape, _converted(number, type_of(node)), type_of(node))


lowers("full")(lambda node, shape, number, *_: filled(node, shape, number))
lowers("full_like fill.Scalar")(lambda node, x, number, *_: filled(node, x.shape, number))
lowers("fill.Tensor")(lambda node, x, y: sw.broadcast_to(convert(node, y), x.shape))
lowers("scalar_tensor")(lambda node, number, *_: filled(node, (), number))
lowers("zeros empty.memory_format empty_strided empty_permuted")(
    lambda node, shape, *_: filled(node, shape, 0)
)
lowers("new_empty_strided")(lambda node, _like, shape, *_: filled(node, shape, 0))
lowers("ones")(lambda node, shape, *_: filled(node, shape, 1))
