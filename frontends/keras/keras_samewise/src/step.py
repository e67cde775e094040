"""A function of variables and data as one executable, which updates the variables in place."""

import functools
import threading
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import samewise as sw
from keras.src import tree
from samewise import _bounds, _eager, _native, _tree
from samewise._engines import common_device, default_device_now, host_places
from samewise._value import edges

from . import recording
from .tensors import Variable, convert_to_tensor, is_float, lent, narrowed

_CACHED_SHAPES = 16
# A layer keeps state during its call, such as its losses and dropout masks.
trace_lock = threading.RLock()


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, sw.Value | Variable | np.ndarray | np.generic)


def _tensor_of(leaf: Any) -> _native.Tensor:
    if isinstance(leaf, np.ndarray | np.generic):
        return _native.Tensor(narrowed(np.asarray(leaf)))
    return convert_to_tensor(leaf)._tensor


class _Executable:
    def __init__(self, body: Callable[[Any], Any], structure: Any, data: Sequence[Any]) -> None:
        with recording.recording(recording.Recording()) as record:
            inputs = [record.input(tensor) for tensor in data]
            results = body(_tree.unflatten(structure, iter(inputs)))
            leaves = tree.flatten(results)
            self._updated = list(record.written.values())
            outputs = [record.value_of(variable) for variable in self._updated]
            outputs += [convert_to_tensor(leaf) for leaf in leaves if _is_array(leaf)]
            self._verifier = _bounds.add_outputs(edges(outputs))
        self._results = tree.map_structure(lambda x: ... if _is_array(x) else x, results)
        self._read = record.read
        places = {id(variable): len(data) + place for place, variable in enumerate(self._read)}
        with lent(self._read) as arrays:
            tensors = [*data, *(array._tensor for array in arrays)]
        device = common_device(tensor._device for tensor in tensors) or default_device_now()
        self._engine = _eager._engines().on(device)
        self._devices = [tensor._device for tensor in tensors[len(data) :]]
        donors = [places.get(id(variable), -1) for variable in self._updated]
        donors = [-1 if d < 0 or tensors[d]._device is not device else d for d in donors]
        checked = [len(outputs)] if self._verifier else []
        donors += [-1] * (len(outputs) + len(checked) - len(donors))
        graph, on_host = record.trace.graph, host_places(tensors)
        self._program = _native.Program(self._engine, graph, donors, on_host, checked)

    def __call__(self, data: list[Any]) -> Any:
        with lent(self._read, self._updated) as arrays:
            # A variable may have moved since the trace, as from the host to a device.
            state = [
                array._tensor if array._tensor._device is device else array._tensor._copy_to(device)
                for array, device in zip(arrays, self._devices, strict=True)
            ]
            outputs = self._program.run(self._engine, data + state)
            for variable, tensor in zip(self._updated, outputs, strict=False):
                if variable.array._tensor is not tensor:
                    variable.array = sw.Array(tensor)
        if self._verifier is not None:
            self._verifier.verify(outputs[-1])
        results = map(sw.Array, outputs[len(self._updated) :])
        return tree.map_structure(lambda x: next(results) if x is ... else x, self._results)


class Step:
    """`body(data)`, compiled once for each form of the data. It may assign to any variable."""

    def __init__(self, body: Callable[[Any], Any]) -> None:
        self._body = body
        self._slot_for: Callable[[Hashable], list[_Executable]]
        self._slot_for = functools.lru_cache(_CACHED_SHAPES)(lambda key: [])

    def __call__(self, data: Any, variant: Hashable = None) -> Any:
        """`variant` stands for whatever else the trace depends on."""
        leaves: list[Any] = []
        structure = _tree.flatten(data, _is_array, leaves)
        tensors = [_tensor_of(leaf) for leaf in leaves]
        slot = self._slot_for(
            (variant, structure, *((x.type, x.shape, x._device) for x in tensors))
        )
        if not slot:
            with trace_lock:
                slot[:] = slot or [_Executable(self._body, structure, tensors)]
        return slot[0](tensors)


def value_and_grad(
    function: Callable[[], tuple[Any, Any]], variables: Sequence[Variable]
) -> tuple[tuple[Any, Any], list[Any]]:
    """`function` gives (loss, anything). Also gives the loss's gradient by each variable."""
    if recording.state.recording is None:
        return Step(lambda _: value_and_grad(function, variables))(None)
    values = [variable.uncast_value() for variable in variables]
    watched = {id(v): x for v, x in zip(variables, values, strict=True) if is_float(x)}
    with recording.setting(watched={**recording.state.watched, **watched}):
        loss, rest = function()
    found = _native.grad(edges([convert_to_tensor(loss)])[0], edges(list(filter(is_float, values))))
    gradients = map(sw.Value, found)
    return (loss, rest), [next(gradients) if is_float(value) else None for value in values]
