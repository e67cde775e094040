"""The types in which a function of the array library computes, where promotion is switched on."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from . import _native, _trace
from ._arrays import FLOAT_TYPES, INTEGER_TYPES, TypeName, has_type, type_name, unmasked
from ._ops import ops
from .errors import InvalidArgumentError

Rule: TypeAlias = Literal["strict", "numpy", "narrow"]

COMPARISONS = frozenset(
    ("compare", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
)
# The other operands take the first one's type.
ASSIGNMENTS = frozenset(("pad", "update_slice", "index_update", "scatter"))
ROUNDINGS = frozenset(("round", "floor", "ceil", "trunc"))
FOR_BOOLS = dict.fromkeys(("add", "maximum"), "bitwise_or")
FOR_BOOLS |= dict.fromkeys(("mul", "minimum"), "bitwise_and")

_AVERAGES = {"divide", "mean", "var", "stddev"}
_OF_FLOATS = _AVERAGES | {
    *("copysign", "erfinv", "exp2", "fft", "log2", "log10", "log_softmax", "logaddexp"),
    *("logsumexp", "reciprocal", "softmax"),
}
_WITHOUT_BOOLS = {"floor_divide", "pow", "remainder", "shift_left", "shift_right", "square"}
_OTHERS = {
    *("bitwise_and", "bitwise_or", "bitwise_xor", "concat", "concatenate", "einsum", "matmul"),
    *("searchsorted", "stack", "tensordot", "where"),
}
_PROMOTING = COMPARISONS | ASSIGNMENTS | ROUNDINGS | _OF_FLOATS | _WITHOUT_BOOLS | _OTHERS


def _checked(rule: Rule) -> Rule:
    if rule not in ("strict", "numpy", "narrow"):
        raise InvalidArgumentError(f"the rule {rule!r} is none of strict, numpy, narrow")
    return rule


@contextlib.contextmanager
def promotion(rule: Rule) -> Iterator[None]:
    """
    Inside it, this thread promotes types: by NumPy's rules with "numpy"; with "narrow" likewise,
    but integers never widen a float, and become f32 by themselves; and not at all with "strict".
    """
    with _trace.setting("promotion", _checked(rule)):
        yield


def set_promotion(rule: Rule) -> None:
    """The rule of every thread that is not inside `promotion`. At first it is "strict"."""
    type(_trace.state).promotion = _checked(rule)


def _kind(name: str) -> int:
    return 2 if name in FLOAT_TYPES else 1 if name in INTEGER_TYPES else 0


def _common(a: str, b: str, rule: str) -> str:
    a, b = sorted((a, b), key=_kind)
    if a == b or a == "bool":
        return b
    if b in INTEGER_TYPES:
        found = type_name(np.promote_types(_native.numpy_type(a), _native.numpy_type(b)))
        return "f32" if found == "f64" and rule == "narrow" else found
    if a in INTEGER_TYPES:
        is_held = rule == "narrow" or (b == "bf16" and a[1:] == "8")
        return b if is_held else _common({"8": "f16", "16": "f32"}.get(a[1:], "f64"), b, rule)
    wide = {a, b} & {"f16", "bf16", "f32", "f64"} or {"f16"}
    return wide.pop() if len(wide) == 1 else "f64" if "f64" in wide else "f32"


def _type_of(operand: Any, rule: str) -> tuple[str, bool]:
    """Also whether it is weak, and so only has a say in the kind of the result."""
    if has_type(operand) and not isinstance(operand, np.generic):
        own = getattr(operand, "type", None)
        return own if isinstance(own, str) else type_name(operand.dtype), False
    if isinstance(operand, int) and not isinstance(operand, bool):
        return "i64", True
    name = type_name(np.asarray(unmasked(operand)).dtype)
    return name, rule == "narrow" or type(operand) in (bool, float)


def _result_type(operands: Sequence[Any], rule: str, least: str = "bool") -> str:
    found, weak_kind = least, 0
    for name, is_weak in (_type_of(x, rule) for x in operands):
        if is_weak:
            weak_kind = max(weak_kind, _kind(name))
        else:
            found = _common(found, name, rule)
    if weak_kind <= _kind(found):
        return found
    return "i64" if weak_kind == 1 else "f64" if rule == "numpy" else "f32"


def result_type(*operands: Any) -> np.dtype[Any]:
    """The common type of arrays, types and numbers, by the rule in force or else by NumPy's."""
    rule = "narrow" if _trace.state.promotion == "narrow" else "numpy"
    given = [
        np.empty(0, _native.numpy_type(type_name(x))) if isinstance(x, str | type | np.dtype) else x
        for x in operands
    ]
    return _native.numpy_type(_result_type(given, rule))


def _holds(name: str, number: int) -> bool:
    limits = np.iinfo(_native.numpy_type(name))
    return limits.min <= number <= limits.max


def computing_type(function: str, operands: Sequence[Any], rule: str) -> TypeName | None:
    """None for a function that stays strict, such as a layer."""
    op = ops().get(function)
    is_elementwise = op is not None and "elementwise" in op.traits and op.group != "conversion"
    if not is_elementwise and function not in _PROMOTING:
        return None
    found = _result_type(operands[:1] if function in ASSIGNMENTS else operands, rule)
    if function in COMPARISONS and found in INTEGER_TYPES:
        numbers = [x for x in operands if type(x) is int and not _holds(found, x)]
        if numbers:
            fits = found != "u64" and all(_holds("i64", number) for number in numbers)
            found = "i64" if fits else "f64"
    elif function in _WITHOUT_BOOLS and found == "bool":
        found = "i8"
    elif found not in FLOAT_TYPES and (
        function in _OF_FLOATS
        or (op is not None and function not in _PROMOTING and FLOAT_TYPES.issuperset(op.types))
    ):
        is_wide = function in _AVERAGES or found == "i64"
        wide = "f64" if is_wide else _result_type(operands, rule, "f16")
        found = "f32" if rule == "narrow" else wide
    return TypeName(found)
