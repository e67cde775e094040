"""The graph that a thread is building."""

import contextlib
import hashlib
import os
import sys
import threading
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from . import _native
from ._arrays import as_tensor
from .errors import TracingError


class Check(NamedTuple):
    """Of traced indices. A graph cannot raise, so it outputs their extremes to check later."""

    extremes: _native.Value
    """The largest index and the complement of the smallest, so that both are maxima."""
    limits: tuple[int, int]
    """The most that those may be."""
    message: str
    """With {} for the index."""


class Trace:
    def __init__(self) -> None:
        self.graph = _native.Graph()
        self.checks: list[Check] = []
        self._captured: dict[int, _native.Constant] = {}
        self._hash = hashlib.sha256()
        self._steps = 0

    def record(self, *step: object) -> int:
        """Adds to the fingerprint, which must get all that shapes the graph. Numbers the step."""
        self._hash.update(repr(step).encode())
        self._steps += 1
        return self._steps

    def fingerprint(self) -> bytes:
        """Equal for traces that have built the same graph, with the same constants."""
        return self._hash.digest()

    def capture(self, data: Any) -> _native.Value:
        """A copy, made once however often the array is used, unless it has changed."""
        tensor = as_tensor(data)
        kept = self._captured.get(id(data))
        if kept is None or not kept.holds(tensor):
            kept = self._captured[id(data)] = _native.Constant(tensor)
        self.record(_native.digest(tensor))
        return self.graph.constant(kept)


class _State(threading.local):
    trace: Trace | None = None


state = _State()


def current() -> Trace:
    if state.trace is None:
        raise TracingError("ops work only inside a function that `samewise.function` wraps")
    return state.trace


@contextlib.contextmanager
def tracing() -> Iterator[Trace]:
    outer, state.trace = state.trace, Trace()
    try:
        yield state.trace
    finally:
        state.trace = outer


def user_line() -> str:
    """The innermost line outside this package, which names the nodes that it adds."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame is None:
        return ""
    name = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    return name.encode(errors="backslashreplace").decode()
