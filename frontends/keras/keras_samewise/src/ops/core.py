"""Conversion, indexed updates, gradients and symbolic calls."""

import builtins
import contextlib
import functools
from collections.abc import Callable
from typing import Any

import samewise as sw
from keras.src import tree
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.stateless_scope import StatelessScope
from keras.src.backend.common.symbolic_scope import SymbolicScope

from .. import recording
from ..step import Step
from ..tensors import Variable, dtype_of, is_traced
from ..tensors import convert_to_numpy as convert_to_numpy
from ..tensors import convert_to_tensor as convert_to_tensor
from ..tensors import is_tensor as is_tensor
from .control import *  # noqa: F403

# An open dimension is traced at both. Strided layers divide them evenly.
_TRIAL_SIZES = (96, 192)
_REDUCTIONS: Any = {None: "replace", "add": "sum", "mul": "product", "max": "max", "min": "min"}


def cast(x: Any, dtype: Any) -> Any:
    return convert_to_tensor(x, dtype)


def shape(x: Any) -> Any:
    return tuple(x.shape if hasattr(x, "shape") else convert_to_tensor(x).shape)


def stop_gradient(variable: Any) -> Any:
    return sw.stop_gradient(tree.map_structure(convert_to_tensor, variable, none_is_leaf=False))


def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Any]:
    return list(sw.moveaxis(convert_to_tensor(x), axis, 0))


def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Any:
    if reduction not in _REDUCTIONS:
        raise ValueError(f"Unsupported reduction: {reduction}")
    x, columns = convert_to_tensor(inputs), unstack(indices, axis=-1)
    items, updates = ",".join("?" * len(columns)), convert_to_tensor(updates, x.dtype)
    return sw.index_update(x, items, updates, *columns, reduction=_REDUCTIONS[reduction])


def scatter(indices: Any, values: Any, shape: Any) -> Any:
    values = convert_to_tensor(values)
    return scatter_update(sw.zeros(shape, values.dtype), indices, values, "add")


def slice(inputs: Any, start_indices: Any, shape: Any) -> Any:
    """A start is moved so that the slice fits."""
    x = convert_to_tensor(inputs)
    if not len(start_indices) == len(shape) == x.ndim:
        raise ValueError(f"slice needs {x.ndim} starts and sizes, not {start_indices} and {shape}")
    for axis, (start, size) in enumerate(zip(start_indices, shape, strict=True)):
        start, whole = convert_to_tensor(start), x.shape[axis]
        size = whole - int(start) if size == -1 else int(size)
        if not is_traced(start):
            first = int(start) + whole * (int(start) < 0)
            x = sw.slice(x, axis, max(min(first, whole - size), 0), size)
        elif size != whole:
            first = sw.clip(sw.where(start < 0, start + whole, start), 0, whole - size)
            x = sw.take(x, first + sw.arange(size), axis, out_of_range="clamp")
    return x


def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Any:
    x, starts = convert_to_tensor(inputs), convert_to_tensor(start_indices, "int64")
    starts = sw.where(starts < 0, starts + list(x.shape), starts)
    return sw.update_slice(x, convert_to_tensor(updates, x.dtype), starts, out_of_range="clamp")


def _read_variables(nest: Any) -> Any:
    return tree.map_structure(lambda x: x.value if isinstance(x, Variable) else x, nest)


def custom_gradient(fun: Callable[..., Any]) -> Callable[..., Any]:
    custom = sw.custom_gradient(fun)
    return functools.wraps(fun)(lambda *args, **kwargs: custom(*_read_variables(args), **kwargs))


def grad(f: Callable[..., Any], argnums: Any = 0) -> Callable[..., Any]:
    places = [argnums] if isinstance(argnums, int) else list(argnums)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        if not recording.is_tracing():
            return Step(lambda _: gradient(*args, **kwargs))(None)

        def total(chosen: list[Any]) -> Any:
            given = list(args)
            for place, x in zip(places, chosen, strict=True):
                given[place] = x
            return sw.sum(convert_to_tensor(f(*given, **kwargs)))

        found = sw.grad(total)([tree.map_structure(convert_to_tensor, args[p]) for p in places])
        return found[0] if isinstance(argnums, int) else tuple(found)

    return gradient


def remat(f: Callable[..., Any]) -> Callable[..., Any]:
    """The results are the same, but no memory is saved."""
    return f


def device_scope(device_name: Any) -> contextlib.AbstractContextManager[None]:
    if not isinstance(device_name, str):
        raise ValueError(f"`device_name` must be a string such as 'cpu:0', not {device_name!r}")
    kind, colon, number = device_name.lower().partition(":")
    name = "cuda" if kind == "gpu" else kind
    return sw.default_device(name if kind == "cpu" or number == "0" else name + colon + number)


def compute_output_spec(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    def trace(size: int) -> Any:
        def stand_in(x: Any) -> Any:
            if not isinstance(x, KerasTensor):
                return x
            return sw.zeros([size if n is None else n for n in x.shape], x.dtype)

        with StatelessScope(), SymbolicScope(), recording.recording(recording.Recording()):
            given, named = tree.map_structure(stand_in, (args, kwargs))
            return fn(*given, **named)

    def merged(*results: Any) -> Any:
        if not isinstance(results[0], sw.Value | Variable):
            return results[0]
        sizes = builtins.map(set, zip(*(result.shape for result in results), strict=True))
        return KerasTensor([n.pop() if len(n) == 1 else None for n in sizes], dtype_of(results[0]))

    specs = [x for x in tree.flatten((args, kwargs)) if isinstance(x, KerasTensor)]
    is_open = any(None in spec.shape for spec in specs)
    return tree.map_structure(merged, *(trace(size) for size in _TRIAL_SIZES[: 1 + is_open]))
