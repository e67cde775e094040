"""Checks of traced indices. A graph cannot raise, so it gives their extremes for a later look."""

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from . import _movement, _trace
from ._arrays import Array
from ._value import Value, asarray
from .errors import OutOfRangeError


@dataclass(frozen=True)
class Check:
    extremes: Value
    """The largest index and the complement of the smallest, so that both are maxima."""
    limits: tuple[int, int]
    """The most that those may be."""
    message: str
    """With {} for the index."""

    def passes(self) -> Value:
        return (self.extremes <= list(self.limits)).min()


def require(indices: Value, least: int, most: int, message: str) -> None:
    """Makes the call fail unless each of the i64 indices is from `least` to `most`."""
    if indices.size:
        pair = (indices.max(), ~indices.min()) if indices.ndim else (indices, ~indices)
        message = f"{_trace.user_line()}: {message}"
        _trace.current().checks.append(Check(_movement.stack(pair), (most, ~least), message))


def no_extremes() -> Value:
    """Those of a body that did not run."""
    return asarray(np.full(2, np.iinfo(np.int64).min))


def extremes_of(checks: Sequence[Check]) -> list[Value]:
    return [check.extremes for check in checks]


def all_pass(checks: Sequence[Check]) -> Value:
    return functools.reduce(operator.and_, [check.passes() for check in checks])


def with_extremes(checks: Sequence[Check], extremes: Sequence[Value]) -> list[Check]:
    return [replace(check, extremes=value) for check, value in zip(checks, extremes, strict=True)]


@contextlib.contextmanager
def collecting() -> Iterator[list[Check]]:
    """Keeps a body's checks apart, since its values mean nothing outside it."""
    trace = _trace.current()
    outer, trace.checks = trace.checks, []
    try:
        yield trace.checks
    finally:
        trace.checks = outer


def pass_on(checks: Sequence[Check], extremes: Sequence[Value]) -> None:
    """Adds collected checks again, with their extremes as they are outside the body."""
    _trace.current().checks += with_extremes(checks, extremes)


class Verifier:
    """Looks at the extremes of the checks, end to end, as a run gave them."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self._limits = [limit for check in checks for limit in check.limits]
        self._messages = [check.message for check in checks]

    def verify(self, extremes: Array) -> None:
        for place, extreme in enumerate(extremes.tolist()):
            if extreme > self._limits[place]:
                index = ~extreme if place % 2 else extreme
                raise OutOfRangeError(self._messages[place // 2].replace("{}", str(index)))
