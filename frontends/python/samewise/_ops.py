"""The op table."""

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

import numpy as np

from . import _native
from ._arrays import TYPES, type_name
from .errors import InvalidArgumentError

_KINDS = ("integer", "float", "string", "integers", "floats")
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

    def _encoded(self, value: Any) -> tuple[str, int, object]:
        """As the native module takes it."""
        try:
            return self.name, _KINDS.index(self.kind) + 1, self._converted(value)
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


@functools.cache
def ops() -> Mapping[str, Op]:
    """Every op, by name."""
    table = {}
    for name, id_, group, signature, meaning, rows, types, traits, accuracy in _native.ops():
        table[name] = Op(
            name,
            id_,
            group,
            signature,
            meaning,
            {row[0]: Attribute(row[0], _KINDS[row[1] - 1], row[2], row[3]) for row in rows},
            tuple(types),
            frozenset(trait for bit, trait in enumerate(_TRAITS) if traits >> bit & 1),
            _ACCURACIES.get(accuracy, ""),
        )
    return MappingProxyType(table)
