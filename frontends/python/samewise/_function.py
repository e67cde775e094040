"""Python code that is traced, and compiled once for each set of shapes."""

import collections
import functools
import inspect
import threading
import types
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias, TypedDict, Unpack, overload

import numpy as np

from . import _bounds, _native, _trace
from ._arrays import as_tensor, is_array, type_name
from ._call import Call, named_leaves
from ._device_array import Array, retire_donated
from ._engines import Engines, host_places
from ._explanation import Explanation, Place
from ._options import (
    Modes,
    Names,
    PathLike,
    checked_int,
    name_list,
    path_bytes,
    thread_count,
)
from ._outer_state import OuterState
from ._tree import Structure, flatten, unflatten
from ._value import Constant, Value, asarray, edges
from .errors import InvalidArgumentError, TracingError, UnsupportedError

Signature: TypeAlias = Sequence[tuple[Any, Any]]
_TRACES_BEFORE_WARNING = 20


class _TraceKey(NamedTuple):
    """Traces that are equal in this can share a program."""

    fingerprint: bytes
    results: Structure


class _Form(NamedTuple):
    """All of a call that a program depends on."""

    structure: Structure
    signature: Signature
    engine: _native.Engine
    host_inputs: tuple[int, ...]
    """Empty for NumPy's engine."""
    promotion: str


@dataclass
class _Traced:
    graph: _native.Graph
    donors: list[int]
    key: _TraceKey
    verifier: _bounds.Verifier | None
    outer_state: OuterState


@dataclass
class _Compiled:
    program: _native.Program
    engine: _native.Engine
    donors: list[int]
    key: _TraceKey
    verifier: _bounds.Verifier | None
    """For the program's last output, if it has traced indices."""
    outer_state: OuterState
    epoch: object
    """The function's, when a trace last gave this graph."""


class _CacheEntry:
    """Threads that meet a new shape together compile it once, while other shapes stay usable."""

    def __init__(self, _key: object) -> None:
        self.lock = threading.RLock()
        self.compiled: _Compiled | None = None
        self.traces_in_a_row = 0

    def count_trace(self, change: str) -> None:
        self.traces_in_a_row += 1
        if self.traces_in_a_row == _TRACES_BEFORE_WARNING:
            warnings.warn(
                f"the function is traced again at every call, because {change}; pass what changes "
                "as an argument, or keep it out of the function's reach",
                RuntimeWarning,
                stacklevel=5,
            )


def _is_input(leaf: Any) -> bool:
    if type(leaf) is np.ndarray or type(leaf) is Array:
        return True
    if isinstance(leaf, Value) and not isinstance(leaf, Constant):
        raise TracingError(f"{leaf!r} is left over from another trace")
    return not isinstance(leaf, Value) and is_array(leaf)


def _is_data(leaf: Any) -> bool:
    return isinstance(leaf, Value) or is_array(leaf)


def _is_output(leaf: Any) -> bool:
    # Every call would return the very object that the trace made, with stand-ins inside it.
    if not _is_data(leaf) and not isinstance(leaf, int | float | str | None):
        raise TracingError(f"a result is {leaf!r}; return arrays, in tuples, lists and dicts")
    return _is_data(leaf)


def with_values(tree: Any) -> Any:
    leaves: list[Any] = []
    structure = flatten(tree, _is_data, leaves)
    return unflatten(structure, map(asarray, leaves))


class Function:
    """See `function`. Threads may share it."""

    def __init__(
        self,
        body: Callable[..., Any],
        backends: Names = None,
        *,
        threads: int | None = None,
        allow: Modes = None,
        donate: str | Iterable[str] = (),
        cached_shapes: int = 16,
    ) -> None:
        if not callable(body):
            raise TypeError(f"expected a function, not {body!r}; options are given by name")
        functools.update_wrapper(self, body, updated=())
        self._body = body
        modes = name_list(allow, "allow")
        self._options = name_list(backends, "backends"), thread_count(threads), modes
        self._donated = name_list(donate, "donate")
        for name in self._donated:
            if name not in inspect.signature(body).parameters:
                raise InvalidArgumentError(f"donate: the function has no parameter {name!r}")
        self._entry_for = functools.lru_cache(checked_int(cached_shapes, "cached_shapes", 1))(
            _CacheEntry
        )
        self._epoch = object()

    @functools.cached_property
    def _engines(self) -> Engines:
        """Made at the first call, so that importing a module of functions loads no backend."""
        return Engines(*self._options)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _trace.state.trace is not None:
            args, kwargs = with_values((args, kwargs))
            return self._body(*args, **kwargs)
        leaves: list[Any] = []
        compiled, arrays = self._compiled_for(args, kwargs, leaves)
        outputs = compiled.program.run(compiled.engine, arrays)
        if compiled.verifier is not None:
            compiled.verifier.verify(outputs[-1])
        if compiled.engine is self._engines.plain:
            return unflatten(compiled.key.results, iter(outputs))
        retire_donated(leaves, arrays, outputs, compiled.donors)
        return unflatten(compiled.key.results, map(Array, outputs))

    def explain(self, /, *args: Any, **kwargs: Any) -> Explanation:
        """Where each node of a call with these arguments runs, and why. It compiles the call."""
        compiled, _ = self._compiled_for(args, kwargs, [])
        return Explanation(map(Place._make, compiled.program.places()))

    def export(self, path: PathLike, /, *args: Any, **kwargs: Any) -> None:
        """Writes a call with arrays of these types and shapes as an ONNX model."""
        call = Call(inspect.signature(self._body).bind(*args, **kwargs))
        _native.write_file(path_bytes(path), exported(self, call))

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> str:
        """By name, as a plain function is pickled."""
        return str(self.__dict__["__qualname__"])

    def _compiled_for(
        self, args: Any, kwargs: Any, leaves: list[Any]
    ) -> tuple[_Compiled, list[Any]]:
        """Also gives the arrays as the program takes them. `leaves` gets them as they are."""
        structure = flatten((args, kwargs) if kwargs else (args,), _is_input, leaves)
        arrays, engines = leaves.copy(), self._engines
        engine = engines.select(arrays)
        signature = tuple([(x.dtype if type(x) is np.ndarray else x.type, x.shape) for x in arrays])
        on_host = () if engine is engines.plain else host_places(arrays)
        form = structure, signature, engine, on_host, _trace.state.promotion
        try:
            entry = self._entry_for(form)
        except TypeError as error:
            error.add_note("An argument that is no array, tuple, list or dict must be hashable.")
            raise
        compiled = found = entry.compiled
        if compiled is not None and self._is_current(compiled):
            entry.traces_in_a_row = 0
            return compiled, arrays
        with entry.lock:
            compiled = entry.compiled
            if compiled is None or compiled is found or not self._is_current(compiled):
                compiled = entry.compiled = self._retrace(entry, _Form(*form))
        return compiled, arrays

    def _is_current(self, compiled: _Compiled) -> bool:
        return compiled.epoch is self._epoch and compiled.outer_state.change() is None

    def _retrace(self, entry: _CacheEntry, form: _Form) -> _Compiled:
        """Traces, and compiles unless the graph is the one that the entry has."""
        old = entry.compiled
        change = None if old is None else old.outer_state.change()
        if change is not None:
            entry.count_trace(change)
        traced = self._traced(form)
        # If two fresh traces differ, the function counts or draws numbers, so keep the old program.
        if old is not None and (
            traced.key == old.key or (change is None and traced.key != self._traced(form).key)
        ):
            return replace(old, outer_state=traced.outer_state, epoch=self._epoch)
        checked = [len(traced.donors) - 1] if traced.verifier else []
        engine, donors = form.engine, traced.donors
        program = _native.Program(engine, traced.graph, donors, form.host_inputs, checked)
        # This trace may have met a change that no guard can see, so other shapes trace again too.
        self._epoch = epoch = object()
        return _Compiled(
            program, engine, donors, traced.key, traced.verifier, traced.outer_state, epoch
        )

    def _traced(self, form: _Form) -> _Traced:
        structure, signature = form.structure, form.signature
        outer_state = OuterState(self._body, structure)
        with _trace.tracing() as trace:
            typed = [(x if isinstance(x, str) else type_name(x), s) for x, s in signature]
            inputs = [Value(trace.graph.input("", *spec)) for spec in typed]
            args, kwargs = (*unflatten(structure, iter(inputs)), {})[:2]
            donated = self._donated_inputs(inputs, args, kwargs)
            leaves: list[Any] = []
            results = flatten(self._body(*args, **kwargs), _is_output, leaves)
            if not leaves:
                raise TracingError("the function returns no array; is its `return` missing?")
            outputs = [asarray(leaf) for leaf in leaves]
            verifier = _bounds.add_outputs(edges(outputs))
        outer_state.end_trace()
        if form.engine.device is not None:
            donated = sorted(set(donated).difference(form.host_inputs))
        # Each output takes the first donated input that is like it.
        free: dict[object, collections.deque[int]] = collections.defaultdict(collections.deque)
        for index in donated:
            free[inputs[index].type, inputs[index].shape].append(index)
        queues = [free[output.type, output.shape] for output in outputs]
        donors = [queue.popleft() if queue else -1 for queue in queues] + [-1] * bool(verifier)
        key = _TraceKey(trace.fingerprint(), results)
        return _Traced(trace.graph, donors, key, verifier, outer_state)

    def _donated_inputs(self, inputs: list[Value], args: Any, kwargs: Any) -> list[int]:
        if not self._donated:
            return []
        given = inspect.signature(self._body).bind(*args, **kwargs).arguments
        leaves: list[Any] = []
        flatten([given.get(name) for name in self._donated], _is_data, leaves)
        chosen = set(map(id, leaves))
        return [index for index, value in enumerate(inputs) if id(value) in chosen]


def exported(function: Function, call: Call, *, may_use_own_ops: bool = False) -> bytes:
    """
    The inputs have the parameters' names, and the outputs those of the result's keys. A model of
    Samewise's own ops can hold any graph without bodies, but only Samewise runs it.
    """
    with _trace.tracing() as trace:
        tensors = zip(call.names, map(as_tensor, call.arrays), strict=True)
        bound = call.bind([Value(trace.graph.input(name, x.type, x.shape)) for name, x in tensors])
        results = dict(named_leaves(function._body(*bound.args, **bound.kwargs), _is_output))
        if not results:
            raise TracingError("the function returns no array; is its `return` missing?")
        for name, edge in zip(results, edges(list(map(asarray, results.values()))), strict=True):
            trace.graph.output(name, edge)
    try:
        return _native.export_graph(trace.graph)
    except UnsupportedError:
        if not may_use_own_ops:
            raise
    return _native.export_own_ops(trace.graph)


class _Options(TypedDict, total=False):
    backends: Names
    threads: int | None
    allow: Modes
    donate: str | Iterable[str]
    cached_shapes: int


@overload
def function(body: Callable[..., Any], /, **options: Unpack[_Options]) -> Function: ...
@overload
def function(**options: Unpack[_Options]) -> Callable[[Callable[..., Any]], Function]: ...
def function(body: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """
    A decorator. The function is compiled once for each set of types and shapes, and the last
    `cached_shapes` of those stay compiled. Arguments and results may be nested in tuples, lists
    and dicts. An argument that is no array is fixed in the trace, so each new value traces again.
    So does a change in what the function reads from outside, such as `self.weights`.
    It may be traced more often than it is compiled.

    The results are NumPy's arrays, unless an argument is an `Array` or is on a device. Then they
    are `Array`s, on that device.

    `donate` names parameters whose arrays may be overwritten with results of their type and shape.
    The other options are as for `Model`. Called from another traced function, it becomes a part
    of that one, and its own options do not count.
    """
    return functools.partial(Function, **options) if body is None else Function(body, **options)
