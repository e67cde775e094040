"""The graph that a thread is building, and its other settings."""

import contextlib
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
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
    def __init__(self, outer: "Trace | None" = None, *, names_lines: bool = True) -> None:
        """With `outer`, it may use that trace's values, which become its further inputs."""
        self.graph = _native.Graph()
        self.names_lines = names_lines
        self.line = ""
        """Without `names_lines`, the name of the nodes that are added now."""
        self._outer = outer
        self.borrowed: dict[_native.Value, tuple[_native.Value, _native.Value]] = {}
        """For each such value, what it is in the outer graph and in this one."""
        self.checks: list[Check] = []
        self._captured: dict[int, _native.Constant] = {}
        self._hash = hashlib.sha256()
        self._steps = 0

    def record(self, *step: object) -> int:
        """Adds to the fingerprint, which must get all that shapes the graph. Numbers the step."""
        if self._outer is not None:
            return self._outer.record(*step)
        self._hash.update(repr(step).encode())
        self._steps += 1
        return self._steps

    def fingerprint(self) -> bytes:
        """Equal for traces that have built the same graph, with the same constants."""
        return self._hash.digest()

    def reach(self, edge: _native.Value, owner: _native.Graph) -> _native.Value | None:
        """What a value is in this graph. None if it belongs to an unrelated trace."""
        if owner is self.graph:
            return edge
        if edge not in self.borrowed:
            outside = None if self._outer is None else self._outer.reach(edge, owner)
            if outside is None:
                return None
            self.borrowed[edge] = outside, self.graph.input("", edge.type, edge.shape)
        return self.borrowed[edge][1]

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
    promotion = "strict"
    device: str | None = None
    """For new arrays. None stands for that of the first default backend."""


state = _State()


def current() -> Trace:
    if state.trace is None:
        raise TracingError("a traced value is left over from a function that has returned")
    return state.trace


@contextlib.contextmanager
def setting(name: str, value: object) -> Iterator[None]:
    """A thread that had no value of its own follows the class's again afterwards."""
    own = vars(state)
    had_own, outer = name in own, own.get(name)
    own[name] = value
    try:
        yield
    finally:
        if had_own:
            own[name] = outer
        else:
            del own[name]


@contextlib.contextmanager
def tracing(trace: Trace | None = None) -> Iterator[Trace]:
    with setting("trace", trace := trace or Trace()):
        yield trace


@contextlib.contextmanager
def eager() -> Iterator[None]:
    """Inside a traced function, computes with arrays at once, as outside one."""
    with setting("trace", None):
        yield


node_namers: dict[str, Callable[[FrameType], str]] = {}
"""By a framework's package, what names the nodes that it adds. It gets the innermost frame."""


def package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def line_of(frame: FrameType) -> str:
    name = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"
    return name.encode(errors="backslashreplace").decode()


def user_line() -> str:
    """The innermost line outside this package, which names the nodes that it adds."""
    frame: FrameType | None = sys._getframe(1) if current().names_lines else None
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    if frame is None:
        return current().line
    return node_namers.get(package_of(frame), line_of)(frame)
