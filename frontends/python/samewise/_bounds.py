"""Carries the checks of traced indices out of bodies, and makes them after a run."""

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence

import numpy as np

from . import _native, _trace
from ._arrays import NumpyArray
from ._trace import Check
from ._value import Value, asarray, call, edges
from .errors import OutOfRangeError


def no_extremes() -> Value:
    """Those of a body that did not run."""
    return asarray(np.full(2, np.iinfo(np.int64).min))


def extremes_of(checks: Sequence[Check]) -> list[Value]:
    return [Value(check.extremes) for check in checks]


def all_pass(checks: Sequence[Check]) -> Value:
    passes = [(Value(check.extremes) <= check.limits).min() for check in checks]
    return functools.reduce(operator.and_, passes)


def with_extremes(checks: Sequence[Check], extremes: Sequence[Value]) -> list[Check]:
    pairs = zip(checks, edges(extremes), strict=True)
    return [check._replace(extremes=edge) for check, edge in pairs]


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
    """Checks the concatenated index extremes that a run gave."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self._limits = [limit for check in checks for limit in check.limits]
        self._messages = [check.message for check in checks]

    def verify(self, extremes: NumpyArray | _native.Tensor) -> None:
        for place, extreme in enumerate(np.asarray(extremes).tolist()):
            if extreme > self._limits[place]:
                index = ~extreme if place % 2 else extreme
                raise OutOfRangeError(self._messages[place // 2].replace("{}", str(index)))


def add_outputs(outputs: Sequence[_native.Value]) -> Verifier | None:
    """Ends the trace. If it has checks, their extremes are one further output, for the verifier."""
    trace = _trace.current()
    checks = trace.checks
    extremes = edges(call("concatenate", extremes_of(checks), 0)) if checks else []
    for edge in (*outputs, *extremes):
        trace.graph.output("", edge)
    trace.record([(check.limits, check.message) for check in checks])
    return Verifier(checks) if checks else None
