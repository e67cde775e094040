"""What a thread's trace reads from variables, and writes to them."""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import samewise as sw
from keras.src.backend.common.stateless_scope import get_stateless_scope
from samewise import _trace


class Recording:
    """A trace in which each variable becomes an input when it is first read."""

    def __init__(self) -> None:
        self.trace = _trace.Trace()
        self.read: list[Any] = []
        """The variables, in the order of their inputs."""
        self.written: dict[int, Any] = {}
        self._values: dict[int, sw.Value] = {}

    def input(self, like: Any, name: str = "") -> sw.Value:
        with _trace.tracing(self.trace):
            return sw.Value(self.trace.graph.input(name, like.type, like.shape))

    def value_of(self, variable: Any) -> sw.Value:
        if id(variable) not in self._values:
            self._values[id(variable)] = self.first_value_of(variable)
            self.read.append(variable)
        return self._values[id(variable)]

    def first_value_of(self, variable: Any) -> sw.Value:
        return self.input(variable.array)

    def write(self, variable: Any, value: sw.Value) -> None:
        # As on a tape, a gradient goes to the variable, and not to what was assigned to it.
        held = sw.stop_gradient(value)
        if (first := state.watched.get(id(variable))) is not None:
            held = sw.custom_gradient(lambda _: (value, lambda dy: dy))(first)
        self._values[id(variable)] = held
        self.written[id(variable)] = variable


class Journal(NamedTuple):
    scope: object
    """Assignments inside another StatelessScope end with that scope."""
    before: dict[int, tuple[Any, sw.Value]]
    """Each variable that was assigned, with the value that it had."""


class _State(threading.local):
    recording: Recording | None = None
    journals: tuple[Journal, ...] = ()
    watched: Mapping[int, sw.Value] = {}
    """The variables whose gradients are being taken, each with its value at the start."""
    unrolls = False
    """Whether loops and branches become straight code."""


state = _State()


def is_tracing() -> bool:
    return _trace.state.trace is not None


@contextlib.contextmanager
def setting(**values: Any) -> Iterator[None]:
    outer = {name: getattr(state, name) for name in values}
    vars(state).update(values)
    try:
        yield
    finally:
        vars(state).update(outer)


@contextlib.contextmanager
def recording(record: Recording) -> Iterator[Recording]:
    with setting(recording=record, journals=(), watched={}), _trace.tracing(record.trace):
        yield record


@contextlib.contextmanager
def eager() -> Iterator[None]:
    with setting(recording=None, journals=()), sw.eager():
        yield


@contextlib.contextmanager
def undoing_assignments() -> Iterator[dict[int, tuple[Any, sw.Value]]]:
    """Gives the variables that are assigned inside it, and at its end restores them."""
    journal = Journal(get_stateless_scope(), {})
    try:
        with setting(journals=(*state.journals, journal)):
            yield journal.before
    finally:
        for variable, value in journal.before.values():
            variable.assign(value)
