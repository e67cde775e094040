"""Loading and running ONNX models."""

import functools
import os
import tempfile
import threading
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, SupportsIndex, TypeAlias, overload

import numpy as np

from . import _inlining, _native, _trace
from ._arrays import TYPES, Data, NumpyArray, TypeName, as_tensor, has_type, typed
from ._device_array import Array
from ._engines import Engines, is_on_device
from ._explanation import Explanation, Place
from ._labels import OBJECT_TYPES, StringCodes, maps_from
from ._options import Modes, Names, PathLike, checked_int, existing_path, name_list
from ._text import printable
from ._value import Value
from .errors import InvalidArgumentError, UnsupportedError


class Proto(Protocol):
    """An onnx.ModelProto, described so that the onnx package is not needed."""

    def SerializeToString(self) -> bytes: ...


Source: TypeAlias = PathLike | bytes | bytearray | memoryview | Proto
Inputs: TypeAlias = Mapping[str, Data] | Sequence[Data] | Data
_Sessions: TypeAlias = Callable[[_native.Engine], _native.Session]


@dataclass(frozen=True)
class Port:
    """An input or an output of a model."""

    name: str
    type: str
    """Samewise's name for the element type, such as "f32"; or else "STRING" or "SEQUENCE"."""
    shape: tuple[int | str | None, ...] | None
    """Each dimension is a size, a name, or None if it is open. None if even the rank is open."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "type", TypeName(self.type))

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(object) if self.type in OBJECT_TYPES else _native.numpy_type(self.type)

    def __str__(self) -> str:
        sizes = ("?" if size is None else str(size) for size in self.shape or ())
        shape = "..." if self.shape is None else ", ".join(sizes)
        return printable(f"{self.name}: {self.type} [{shape}]")


class Outputs(tuple[NumpyArray, ...]):
    """A model's outputs, by position or by name. `dict(outputs)` works.

    A sequence is a list, of arrays or of dicts. Strings are an array of objects. If an input was an
    `Array` or on a device, the arrays are `Array`s; and traced values if one was that.
    """

    _names: tuple[str, ...]

    def keys(self) -> tuple[str, ...]:
        return self._names

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def values(self) -> tuple[NumpyArray, ...]:
        return tuple(self)

    def items(self) -> tuple[tuple[str, NumpyArray], ...]:
        return tuple(zip(self._names, self, strict=True))

    @overload
    def __getitem__(self, key: SupportsIndex | str, /) -> NumpyArray: ...
    @overload
    def __getitem__(self, key: slice, /) -> tuple[NumpyArray, ...]: ...
    def __getitem__(self, key: Any, /) -> Any:
        if isinstance(key, str):
            if key not in self._names:
                raise KeyError(f"there is no output {key!r}; the outputs are {self._names}")
            key = self._names.index(key)
        return tuple.__getitem__(self, key)


def split_inputs(inputs: Inputs | None) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """Those that are given by position, and those that are given by name."""
    if isinstance(inputs, Mapping):
        return (), inputs
    if isinstance(inputs, list | tuple):
        return inputs, {}
    return () if inputs is None else (inputs,), {}


def dimension_sizes(dims: Mapping[str, int] | None) -> dict[str, int]:
    return {name: checked_int(size, f"dims[{name!r}]") for name, size in (dims or {}).items()}


def saved_model(save: Callable[[str], object], label: str) -> _native.Model:
    """Through a folder, since the weights of a large model do not fit its own file."""
    with tempfile.TemporaryDirectory() as folder:
        own = Path(folder, "model.onnx")
        save(str(own))
        files = {
            b"" if file == own else os.fsencode(file.name): file.read_bytes()
            for file in own.parent.iterdir()
        }
    return _native.Model.from_files(files, label.encode())


class Parameters:
    """The inputs that a call takes."""

    def __init__(self, inputs: Iterable[Port], strings: Mapping[str, int]) -> None:
        self.inputs = tuple(inputs)
        self.strings = dict(strings)
        self._positions = {port.name: i for i, port in enumerate(self.inputs)}

    def order_inputs(
        self,
        positional: Sequence[Any],
        named: Mapping[str, Any],
        codes: StringCodes | None = None,
        *,
        on_host: bool = True,
    ) -> list[Any]:
        """
        The inputs in the model's order, with None for those that are not given. Without `on_host`,
        values and arrays on a device stay as they are.
        """
        missing = len(self.inputs) - len(positional)
        if missing < 0:
            raise self._input_error(f"{len(positional)} inputs were given")
        ordered = [*positional, *[None] * missing]
        for name, data in named.items():
            position = self._positions.get(name)
            if position is None:
                if isinstance(data, np.ndarray) and data.dtype.kind in "SU":
                    continue  # A caption that was saved with the inputs, in one .npz.
                raise self._input_error(f"there is no input {name!r}")
            if ordered[position] is not None:
                raise self._input_error(f"the input {name!r} is given twice")
            ordered[position] = data
        for position, data in enumerate(ordered):
            if self.strings and data is not None and self.inputs[position].type == "STRING":
                codes = codes or StringCodes(self.strings)
                ordered[position] = codes.encode(data, str(self.inputs[position]))
            elif type(data) is not np.ndarray and data is not None:
                if on_host or not (isinstance(data, Value) or is_on_device(data)):
                    ordered[position] = _converted(data, self.inputs[position])
        return ordered

    def _input_error(self, problem: str) -> InvalidArgumentError:
        listing = "".join(f"\n  {port}" for port in self.inputs) or " none"
        return InvalidArgumentError(f"{problem}. The model's inputs are:{listing}")


class Definition(Parameters):
    """A model as it was read, before any backend is chosen."""

    def __init__(self, native: _native.Model, file: Path | None = None) -> None:
        strings = {text: index for index, text in enumerate(native.strings())}
        super().__init__((Port(*fields) for fields in native.inputs()), strings)
        self.native = native
        self.file = file  # Absolute, since the working folder may change.
        self.outputs = tuple(Port(*fields) for fields in native.outputs())
        self.replaceable = frozenset(name for name, _, _ in native.replaceable())
        self._keys = native.keys()
        self.identity = uuid.uuid4()
        self.has_object_outputs = any(port.type in OBJECT_TYPES for port in self.outputs)

    @classmethod
    def read(cls, source: Source, label: str = "model") -> "Definition":
        if isinstance(source, str | os.PathLike):
            path = existing_path(source)
            return cls(_native.Model.load(path), Path(os.fsdecode(path)).absolute())
        if isinstance(source, bytes | bytearray | memoryview):
            content = bytes(source)
        elif hasattr(source, "SerializeToString"):
            content = source.SerializeToString()
        else:
            raise TypeError(f"expected a path, bytes or a ModelProto, not {type(source)}")
        return cls(_native.Model.parse(content, label))

    @classmethod
    def from_files(cls, files: dict[bytes, bytes], label: bytes) -> "Definition":
        return cls(_native.Model.from_files(files, label))

    def __reduce__(self) -> tuple[Any, ...]:
        return Definition.from_files, (self.native.files(), self.native.label())

    def __deepcopy__(self, memo: object) -> "Definition":
        return self  # It never changes, so copies share its weights.

    def with_inputs(self, names: Iterable[str]) -> "Definition":
        """The model in which those of the names that are replaceable weights are inputs."""
        weights = sorted(self.replaceable.intersection(names))
        return Definition(self.native.with_inputs(weights)) if weights else self

    def objects_from(self, lists: list[list[Any]], codes: StringCodes) -> Iterator[Any]:
        """The outputs, from the arrays that stand for each."""
        for port, keys, arrays in zip(self.outputs, self._keys, lists, strict=True):
            if keys is not None:
                yield maps_from(keys, np.asarray(arrays[0]))
            elif port.type == "STRING":
                yield codes.decode(np.asarray(arrays[0]))
            else:
                yield arrays if port.type == "SEQUENCE" else arrays[0]


def _converted(data: Any, port: Port) -> Any:
    if isinstance(data, str | os.PathLike):
        raise InvalidArgumentError(
            f"the input {port} must be an array, not text or a path; numpy.load reads a file"
        )
    try:
        return (
            as_tensor(data) if has_type(data) or port.type not in TYPES else typed(data, port.type)
        )
    except (ValueError, TypeError, BufferError) as error:
        error.add_note(f"in the input {port}")
        raise


def _as_arrays(tensors: list[_native.Tensor]) -> list[Any]:
    return list(map(Array, tensors))


def _on_host(x: Any) -> Any:
    return x if getattr(x, "_device", None) is None else x._copy_to(None)


class State:
    """A model with a cache of its own. `Model.stateful` makes it. Calls take turns."""

    def __init__(
        self, make: Callable[[_native.Engine], _native.Stateful], engines: Engines
    ) -> None:
        self._make, self._engines = make, engines
        self._native = native = make(engines.plain)
        # The first call chooses where inputs and results are.
        self._engine, self._has_run = engines.plain, False
        self._lock = threading.Lock()
        self._parameters = Parameters((Port(*fields) for fields in native.inputs()), {})
        self.inputs = self._parameters.inputs
        """The model's, without the cache; and so are `outputs`."""
        self.outputs = tuple(Port(*fields) for fields in native.outputs())
        self._output_names = tuple(port.name for port in self.outputs)

    def __call__(self, /, *inputs: Data, **named: Data) -> Outputs:
        """Runs on inputs that are given by position, by name, or both."""
        return self._run(inputs, named)

    def run(self, inputs: Inputs | None = None) -> Outputs:
        """Runs on all inputs but the cache, and keeps the new cache unless the call fails."""
        return self._run(*split_inputs(inputs))

    def reset(self) -> None:
        """Starts again, for any batch size. What is compiled stays."""
        with self._lock:
            self._native.reset()
            self._has_run = False

    @property
    def length(self) -> int | None:
        """How many entries the cache holds. None if it has a fixed size."""
        with self._lock:
            return self._native.length()

    @property
    def padding(self) -> str:
        """Whether the last call was padded and updated the cache in place, or why not."""
        with self._lock:
            return self._native.explain_padding()

    def cache(self) -> dict[str, NumpyArray]:
        """A copy of the cache, by the names of its inputs. Empty before the first call."""
        with self._lock:
            return self._native.cache()

    def __copy__(self) -> "State":
        """A state with a cache of its own, which goes on from the same point."""
        other = State.__new__(State)
        with self._lock:
            vars(other).update(vars(self), _native=self._native.copy(), _lock=threading.Lock())
        return other

    def __deepcopy__(self, memo: object) -> "State":
        return self.__copy__()

    def _run(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Outputs:
        ordered = self._parameters.order_inputs(positional, named, on_host=False)
        engine, plain = self._engines.select(ordered), self._engines.plain
        with self._lock:
            if self._has_run and self._engine.device is None and engine.device is not None:
                results = self._native.run(plain, [_on_host(x) for x in ordered])
                results = [as_tensor(y)._copy_to(engine.device) for y in results]
            else:
                engine = engine if engine is self._engine else self._engine_for(engine)
                results = self._native.run(engine, ordered)
            self._has_run = True
        outputs = Outputs(results if engine is plain else _as_arrays(results))
        outputs._names = self._output_names
        return outputs

    def _engine_for(self, wanted: _native.Engine) -> _native.Engine:
        """The cache counts as one of the call's arrays."""
        if not self._has_run:
            self._native, self._engine = self._make(wanted), wanted
        home = self._engine.device
        if home is not None and wanted.device not in (None, home):
            raise InvalidArgumentError(
                f"an input is on {wanted.device.name}, but the first call left the cache on "
                f"{home.name}; move the input, or reset the state"
            )
        return wanted if home is None else self._engine

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<samewise.State ({inputs}) -> ({outputs})>"


class Model:
    """An ONNX model, compiled once for each set of input shapes. Threads may share it."""

    def __init__(
        self,
        source: Source | Definition,
        backends: Names = None,
        *,
        threads: int | None = None,
        allow: Modes = None,
        cached_shapes: int = 16,
    ) -> None:
        """
        `backends` is the order of placement; by default every available backend, by priority.
        `allow` permits looser modes. The last `cached_shapes` sets of shapes stay compiled.
        """
        self._options: dict[str, Any] = {
            "backends": name_list(backends, "backends"),
            "threads": threads,
            "allow": name_list(allow, "allow"),
        }
        self._cached_shapes = checked_int(cached_shapes, "cached_shapes", 1)
        self._engines = Engines(**self._options)
        self._definition = source if isinstance(source, Definition) else Definition.read(source)
        self._sessions = self._sessions_of(self._definition)
        self._session = self._sessions(self._engines.plain)
        if assumed := self._definition.native.assumption():
            warnings.warn(assumed, stacklevel=3)
        # The weights that a call last overrode, with their definition and sessions.
        self._last_override = frozenset[str](), self._definition, self._sessions
        self._output_names = tuple(port.name for port in self.outputs)

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._definition.inputs

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._definition.outputs

    def __call__(self, /, *inputs: Data, **named: Data) -> Outputs:
        """Runs on inputs that are given by position, by name, or both."""
        return self._run(inputs, named)

    def run(self, inputs: Inputs | None = None) -> Outputs:
        """Runs on a mapping of names to arrays, a list in the model's order, or one array."""
        return self._run(*split_inputs(inputs))

    def stateful(
        self, caches: Mapping[str, str] | None = None, *, dims: Mapping[str, int] | None = None
    ) -> State:
        """A new state, which feeds each cache output back to its input.

        `caches` maps those inputs to their outputs; by default they are paired by their names.
        `dims` has sizes for open dimensions of the cache that no other input has.
        """
        if self._definition.strings or self._definition.has_object_outputs:
            raise InvalidArgumentError("a model with strings, maps or sequences has no state")
        sessions, pairs, sizes = self._sessions, dict(caches or {}), dimension_sizes(dims)
        return State(lambda engine: _native.Stateful(sessions(engine), pairs, sizes), self._engines)

    def weights(self) -> dict[str, NumpyArray]:
        """The float weights, read-only. In a traced function, a call may replace them by name."""
        constants = _native.float_weights(self._definition.native)
        return {name: constant.read().numpy() for name, constant in constants.items()}

    def explain(
        self, inputs: Inputs | None = None, *, dims: Mapping[str, int] | None = None
    ) -> Explanation:
        """Where each node runs, and why. Missing inputs are made up, with the sizes in `dims`."""
        positional, named = split_inputs(inputs)
        definition = self._definition.with_inputs(named)
        ordered = definition.order_inputs(positional, named, on_host=False)
        engine = self._engines.select(ordered)
        ordered = [_on_host(x) for x in ordered]
        places = definition.native.explain(engine, ordered, dimension_sizes(dims))
        explanation = Explanation(map(Place._make, places))
        if engine.device is not None:
            explanation.padding = "not padded: an input or an output is on a device"
        elif definition is self._definition and all(data is not None for data in ordered):
            explanation.padding = self._session.explain_padding(ordered)
        return explanation

    def _sessions_of(self, definition: Definition) -> _Sessions:
        native, count = definition.native, self._cached_shapes
        return functools.cache(lambda engine: _native.Session(engine, native, count))

    def _overriding(self, weights: frozenset[str]) -> tuple[Definition, _Sessions]:
        latest = self._last_override
        if latest[0] != weights:
            definition = self._definition.with_inputs(weights)
            latest = self._last_override = weights, definition, self._sessions_of(definition)
        return latest[1:]

    def _traced(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Iterable[Any]:
        definition = self._definition
        if definition.strings or definition.has_object_outputs:
            raise UnsupportedError("a model with strings, maps or sequences cannot be traced")
        names = definition.replaceable.union(_native.float_weights(definition.native))
        if weights := sorted(names.intersection(named)):
            definition = Definition(_native.with_weights_as_inputs(definition.native, weights))
        ordered = definition.order_inputs(positional, named, on_host=False)
        for port, data in zip(definition.inputs, ordered, strict=True):
            if data is None:
                raise InvalidArgumentError(f"the input {port} is missing")
        return _inlining.add_model(definition.native, ordered, (self._definition.identity, weights))

    def _computed(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Iterable[Any]:
        definition, sessions = self._definition, self._sessions
        if definition.replaceable and (weights := definition.replaceable.intersection(named)):
            definition, sessions = self._overriding(weights)
        codes = StringCodes(definition.strings) if definition.has_object_outputs else None
        ordered = definition.order_inputs(positional, named, codes, on_host=False)
        engine = self._engines.select(ordered)
        is_plain = engine is self._engines.plain
        if codes is None:
            results = sessions(engine).run(engine, ordered)
            return results if is_plain else _as_arrays(results)
        lists = sessions(engine).run_sequences(engine, ordered)
        return definition.objects_from(lists if is_plain else list(map(_as_arrays, lists)), codes)

    def _run(self, positional: Sequence[Any], named: Mapping[str, Any]) -> Outputs:
        is_traced = _trace.state.trace is not None and any(
            map(_inlining.is_traced, (*positional, *named.values()))
        )
        outputs = Outputs((self._traced if is_traced else self._computed)(positional, named))
        outputs._names = self._output_names
        return outputs

    def __reduce__(self) -> tuple[Any, ...]:
        again = functools.partial(Model, **self._options, cached_shapes=self._cached_shapes)
        return again, (self._definition,)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, ports)) for ports in (self.inputs, self.outputs))
        return f"<samewise.Model ({inputs}) -> ({outputs})>"


def load(
    source: Source,
    backends: Names = None,
    *,
    threads: int | None = None,
    allow: Modes = None,
    cached_shapes: int = 16,
) -> Model:
    """Loads an ONNX model from a path, from bytes or from an onnx.ModelProto. See `Model`."""
    return Model(source, backends, threads=threads, allow=allow, cached_shapes=cached_shapes)
