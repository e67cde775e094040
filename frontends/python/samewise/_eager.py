"""Outside a trace, each call is a small program of its own, which is compiled once."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from . import _bounds, _native, _trace, _value
from ._arrays import has_type, is_array, type_name, typed
from ._device_array import Array, Spec
from ._engines import Engines, common_device, default_device_now, device_named, host_places
from ._ops import parameters
from ._value import Constant, Operand, Sizes, Value, edges
from .errors import InvalidArgumentError, TracingError

_CACHED_PROGRAMS = 1024
_INDEXING = ("index", "index_update")

_engines = functools.cache(Engines)


class _Compiled(NamedTuple):
    program: _native.Program
    engine: _native.Engine
    results: list[Spec]
    verifier: _bounds.Verifier | None


class _Slot:
    """Threads that meet a new call together may each compile it."""

    def __init__(self, _key: object) -> None:
        self.compiled: _Compiled | None = None


_slot_for = functools.lru_cache(_CACHED_PROGRAMS)(_Slot)


def _is_operand(x: Any) -> bool:
    return type(x) is Array or (not isinstance(x, Value | np.generic | type) and is_array(x))


def _describe(x: Any, inputs: list[Any]) -> Any:
    """All of an argument that shapes the program. Its arrays are appended to the inputs."""
    kind = type(x)
    if kind is Array:
        inputs.append(x._tensor)
        return x._label
    if kind is float:  # 0.0 equals -0.0, and a NaN nothing.
        return kind, x.hex()
    if kind is bool or kind is int:
        return kind, x
    if isinstance(x, list | tuple):
        return list, *[_describe(item, inputs) for item in x]
    if isinstance(x, np.generic):
        return x.dtype, x.tobytes()
    if kind is Constant:
        return kind, x._label
    if isinstance(x, Value):
        raise TracingError(f"{x!r} is left over from another trace")
    if _is_operand(x):
        inputs.append(tensor := _engines().shared(x))
        return kind, tensor.type, tensor.shape, tensor._device
    return kind, x


def _with_inputs(x: Any, inputs: Iterator[Value], homes: list[_native.Device | None]) -> Any:
    """`homes` gets the devices of its Arrays."""
    if isinstance(x, list | tuple):
        return [_with_inputs(item, inputs, homes) for item in x]
    if type(x) is Array:
        homes.append(x._tensor._device)
    return next(inputs) if _is_operand(x) else x


def _compile(
    body: Callable[..., Sequence[Value]], arguments: Sequence[Any], inputs: list[_native.Tensor]
) -> _Compiled:
    homes: list[_native.Device | None] = [x._device for x in inputs if x._device is not None]
    with _trace.tracing(_trace.Trace(names_lines=False)) as trace:
        values = [Value(trace.graph.input("", x.type, x.shape)) for x in inputs]
        outputs = body(*_with_inputs(arguments, iter(values), homes))
        verifier = _bounds.add_outputs(edges(outputs))
    device = common_device(homes) if homes else default_device_now()
    engine = _engines().on(device)
    checked = [len(outputs)] if verifier else []
    program = _native.Program(engine, trace.graph, [], host_places(inputs), checked)
    return _Compiled(program, engine, [(y.type, y.shape, device) for y in outputs], verifier)


def _run(compiled: _Compiled, inputs: list[_native.Tensor]) -> list[Value]:
    program, engine, results, verifier = compiled
    outputs = program.run(engine, inputs)
    if verifier is not None:
        verifier.verify(outputs[-1])
    return list(map(Array, outputs, results))


def run(body: Callable[..., Sequence[Value]], *arguments: Any) -> list[Value]:
    """The body must be a plain function of its arguments, which may be nested in lists."""
    inputs: list[_native.Tensor] = []
    slot = _slot_for((body, _trace.state.device, _describe(arguments, inputs)))
    slot.compiled = slot.compiled or _compile(body, arguments, inputs)
    return _run(slot.compiled, inputs)


def _is_mask(x: Any) -> bool:
    return _is_operand(x) and _engines().shared(x).type == "bool"


def _call(function: str, arguments: Sequence[Any]) -> list[Value]:
    state = _trace.state
    key: list[Any] = [function, state.device, state.promotion]
    inputs: list[_native.Tensor] = []
    for place, x in enumerate(arguments):
        kind = type(x)
        if kind is int or x is None or kind is str:
            key.append(x)
        elif (parameter := parameters(function)[place]).kind == "value":
            if function in _INDEXING and parameter.is_list and any(map(_is_mask, x)):
                return _call_with_masks(function, arguments, place)
            key.append(_describe(x, inputs))
        elif kind is bool or (kind is tuple and set(map(type, x)) == {int}):
            key.append((kind, x))
        else:
            key.append((repr(parameter._encoded(x)),))
    slot = _slot_for(tuple(key))
    slot.compiled = slot.compiled or _compile_call(function, arguments, inputs)
    return _run(slot.compiled, inputs)


def _compile_call(function: str, arguments: Sequence[Any], inputs: list[Any]) -> _Compiled:
    is_value = [parameter.kind == "value" for parameter in parameters(function)]

    def body(*values: Any) -> list[Value]:
        triples = zip(is_value, values, arguments, strict=True)
        return _value.call(function, *(value if takes else x for takes, value, x in triples))

    pairs = zip(is_value, arguments, strict=True)
    return _compile(body, [x if takes else None for takes, x in pairs], inputs)


def _call_with_masks(function: str, arguments: Sequence[Any], place: int) -> list[Value]:
    """A mask's elements decide the result's shape, so no other call could use the program."""
    given = list(arguments)
    given[place] = [Constant(from_dlpack(x)) if _is_mask(x) else x for x in given[place]]
    inputs: list[_native.Tensor] = []
    _describe(given, inputs)
    return _run(_compile_call(function, given, inputs), inputs)


_value.Eager.call, _value.Eager.run = _call, run


def from_dlpack(data: Any, /, *, device: str | None = None) -> Array:
    """
    An array over the memory of any DLPack producer, which must not change it afterwards. `device`
    names the backend of that memory, if it is not one of the default ones.
    """
    if isinstance(data, Array):
        array = data
    else:
        named = None if device == "cpu" else device
        array = Array((_engines(named) if named else _engines()).shared(data))
    if device is not None and array._tensor._device is not device_named(device):
        raise InvalidArgumentError(f"the array is on {array.device}, not {device}; use asarray")
    return array


def asarray(data: Operand, dtype: DTypeLike | None = None, *, device: str | None = None) -> Value:
    """
    An array with a copy of the elements; an Array of that type and device stays as it is. Python's
    floats are f32 by default. Host data goes to the default device, unless `device` names one.
    Inside a traced function it gives a constant of the trace, which has no device.
    """
    if _trace.state.trace is not None:
        return _value.asarray(data, dtype)
    if isinstance(data, Array):
        array = data if device is None else data.to_device(device)
    else:
        if dtype is None or has_type(data):
            tensor = _engines().shared(data)
        else:
            tensor = typed(data, type_name(dtype))
        target = device_named(device) if device else (tensor._device or default_device_now())
        array = Array(tensor._copy_to(target))
    return array if dtype is None else array.astype(dtype)


def full(shape: Sizes, value: Operand, dtype: DTypeLike | None = None) -> Value:
    return _value.call("broadcast_to", asarray(value, dtype), shape)[0]
