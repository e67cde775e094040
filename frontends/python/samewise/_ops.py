"""The op table, and the parameters of the array library's functions."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from . import _native
from ._arrays import TYPES, type_name
from .errors import Error, InvalidArgumentError

# As sw_argument_kind numbers them, from 1. An op's attribute has one of the first five.
_KINDS = ("integer", "float", "string", "integers", "floats", "bool", "pairs", "value", "", "type")
_TRAITS = ("composite", "elementwise", "view", "any_zero_sign", "control", "differentiable")
_ACCURACIES = {1: "exact", 2: "ulp", 3: "sum"}


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: str
    """One of "integer", "float", "string", "integers" and "floats"."""
    choices: Mapping[str, int]
    """Empty unless the attribute takes one of a list."""
    meaning: str

    def _encoded(self, value: Any) -> object:
        """As the native module takes it."""
        try:
            return self._converted(value)
        except Error:
            raise
        except (KeyError, TypeError, ValueError, OverflowError):
            wanted = f"one of {', '.join(self.choices)}" if self.choices else f"of kind {self.kind}"
            raise InvalidArgumentError(f"{self.name} must be {wanted}, but is {value!r}") from None

    def _converted(self, value: Any) -> object:
        if self.choices:
            if isinstance(value, bool | np.bool_):
                return self.choices["true" if value else "false"]
            is_spelled_as_here = isinstance(value, str) and value in self.choices
            is_type = set(self.choices) <= TYPES and not is_spelled_as_here
            return self.choices[type_name(value) if is_type else value]
        match self.kind:
            case "integer":
                return _int64(value)
            case "float":
                return float(value)
            case "integers":
                return [_int64(number) for number in value]
            case "floats":
                return [float(number) for number in value]
        if not isinstance(value, str) or "\0" in value:
            raise TypeError
        return value.encode().decode()


class Parameter(Attribute):
    def __init__(self, name: str, kind: int, choices: Mapping[str, int], flags: int) -> None:
        super().__init__(name, _KINDS[kind - 1], choices, "")
        self.is_optional, self.has_own_type, self.is_list = (flags & bit for bit in (1, 4, 8))

    def _converted(self, value: Any) -> object:
        if value is None and self.is_optional:
            return None
        match self.kind:
            case "bool":
                return {False: False, True: True}[value]
            case "type":
                return _native.type_id(type_name(value))
            case "integers" | "pairs" if not np.iterable(value):
                return _int64(value)
            case "pairs":
                if not any(map(np.iterable, value)):
                    return [_int64(count) for count in value]
                pairs = [[_int64(count) for count in np.broadcast_to(each, 2)] for each in value]
                return tuple(zip(*pairs, strict=True))
        return super()._converted(value)


@functools.cache
def parameters(function: str) -> list[Parameter]:
    return [Parameter(*row) for row in _native.parameters(function)]


def _int64(number: Any) -> int:
    return int(np.int64(operator.index(number)))


@dataclass(frozen=True)
class Op:
    """A row of the op table, as `samewise ops NAME` shows it."""

    name: str
    id: int = field(repr=False)
    group: str = field(repr=False)
    signature: str
    meaning: str = field(repr=False)
    attributes: Mapping[str, Attribute] = field(repr=False)
    types: tuple[str, ...] = field(repr=False)
    traits: frozenset[str] = field(repr=False)
    accuracy: str = field(repr=False)
    min_operands: int = field(repr=False)
    max_operands: int | None = field(repr=False)
    """None for any number."""


@functools.cache
def ops() -> Mapping[str, Op]:
    """Every op, by name."""
    table = {}
    for row in _native.ops():
        name, id_, group, signature, meaning, rows, types, traits, accuracy, least, most = row
        table[name] = Op(
            name,
            id_,
            group,
            signature,
            meaning,
            {a[0]: Attribute(a[0], _KINDS[a[1] - 1], a[2], a[3]) for a in rows},
            tuple(types),
            frozenset(trait for bit, trait in enumerate(_TRAITS) if traits >> bit & 1),
            _ACCURACIES.get(accuracy, ""),
            least,
            most if most < 2**64 - 1 else None,
        )
    return MappingProxyType(table)
