"""New tensors."""

from typing import Any

import numpy as np
import samewise as sw
from keras.src.backend.common.dtypes import result_type, standardize_dtype

from ...tensors import convert_to_tensor, floats, known, on_host
from ..table import of_tensor

array = convert_to_tensor
copy = of_tensor(lambda x: x.reshape(x.shape))
bartlett, kaiser = on_host(np.bartlett, "bartlett"), on_host(np.kaiser, "kaiser")


def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    value = convert_to_tensor(fill_value, standardize_dtype(dtype))
    return sw.broadcast_to(value, known(shape, "a shape"))


def zeros(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 0, dtype)


def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1, dtype)


empty = zeros
full_like = of_tensor(lambda x, fill_value, dtype=None: full(x.shape, fill_value, dtype or x.dtype))
zeros_like = of_tensor(lambda x, dtype=None: full_like(x, 0, dtype))
ones_like = of_tensor(lambda x, dtype=None: full_like(x, 1, dtype))


def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Any:
    return sw.eye(N, M, k, standardize_dtype(dtype))


def identity(n: int, dtype: Any = None) -> Any:
    return eye(n, dtype=dtype)


def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Any:
    return sw.tril(ones((N, N if M is None else M), dtype), k)


def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Any:
    given = [x for x in (start, stop, step) if x is not None]
    dtype = dtype or result_type(*(getattr(x, "dtype", type(x)) for x in given))
    start, stop, step = known((start, stop, step), "arange")
    start, stop = (0, start) if stop is None else (start, stop)
    return convert_to_tensor(np.arange(start, stop, step), dtype)


def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    wanted = dtype or sw.result_type(floats(start), floats(stop))
    low, high = (convert_to_tensor(x, "float64") for x in (start, stop))
    step = (high - low) / max(num - endpoint, 1)
    counts = sw.arange(num).reshape(num, *[1] * step.ndim)
    points = sw.where((counts == num - 1) & (endpoint and num > 1), high, low + counts * step)
    points = sw.moveaxis(points if "float" in str(wanted) else sw.floor(points), 0, axis)
    return (points.astype(wanted), step.astype(wanted)) if retstep else points.astype(wanted)


def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    powers = convert_to_tensor(base, "float64") ** linspace(
        start, stop, num, endpoint, dtype="float64", axis=axis
    )
    return powers.astype(standardize_dtype(dtype))


def meshgrid(*x: Any, indexing: str = "xy") -> list[Any]:
    axes = [1, 0, *range(2, len(x))] if indexing == "xy" and len(x) > 1 else range(len(x))
    lines = [
        convert_to_tensor(line).reshape([-1 if a == axis else 1 for a in range(len(x))])
        for line, axis in zip(x, axes, strict=True)
    ]
    shape = np.broadcast_shapes(*(line.shape for line in lines))
    return [sw.broadcast_to(line, shape) for line in lines]


def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = convert_to_tensor(x)
    powers = sw.stack([x**n for n in range(len(x) if N is None else N)], -1)
    return powers if increasing else sw.flip(powers, -1)
