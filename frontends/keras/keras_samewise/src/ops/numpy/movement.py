"""Functions that move or pick elements."""

from collections.abc import Callable
from typing import Any

import numpy as np
import samewise as sw

from ...tensors import convert_to_tensor, is_float, known, on_host, refuse
from ..table import of_pair, of_tensor, of_tensors

# For each of NumPy's ways to pad, the index within a size that any index stands for.
FOLDS: dict[str, Callable[[Any, int], Any]] = {
    "edge": lambda i, size: i.clip(0, size - 1),
    "wrap": lambda i, size: i % size,
    "reflect": lambda i, size: size - 1 - abs(i % max(2 * size - 2, 1) - (size - 1)),
    "symmetric": lambda i, size: size - 1 - abs(2 * (i % (2 * size)) - (2 * size - 1)) // 2,
}


def _at_least(x: Any, rank: int) -> Any:
    return x.reshape(*[1] * (rank - x.ndim), *x.shape)


def _concatenate(xs: list[Any], axis: int | None = 0) -> Any:
    return sw.concatenate([x.flatten() for x in xs] if axis is None else xs, axis or 0)


ndim = of_tensor(lambda x: x.ndim)
size = of_tensor(lambda x: x.size)
ravel = of_tensor(sw.Value.flatten)
reshape = of_tensor(lambda x, newshape: sw.reshape(x, known(newshape, "reshape")))
broadcast_to = of_tensor(lambda x, shape: sw.broadcast_to(x, known(shape, "broadcast_to")))
expand_dims = of_tensor(sw.expand_dims)
squeeze = of_tensor(sw.squeeze)
transpose = of_tensor(sw.transpose)
swapaxes = of_tensor(lambda x, axis1, axis2: sw.swapaxes(x, axis1, axis2))
flip = of_tensor(sw.flip)
roll = of_tensor(lambda x, shift, axis=None: sw.roll(x, known(shift, "roll"), axis))
tile = of_tensor(lambda x, repeats: sw.tile(x, known(repeats, "tile")))
tril = of_tensor(sw.tril)
triu = of_tensor(sw.triu)
diagonal = of_tensor(sw.diagonal)
concatenate = of_tensors(_concatenate)
stack = of_tensors(sw.stack)
hstack = of_tensors(lambda xs: sw.concatenate([_at_least(x, 1) for x in xs], int(xs[0].ndim > 1)))
vstack = of_tensors(lambda xs: sw.concatenate([_at_least(x, 2) for x in xs]))
column_stack = of_tensors(
    lambda xs: sw.concatenate([x.reshape(-1, 1) if x.ndim < 2 else x for x in xs], 1)
)
append = of_pair(lambda a, b, axis=None: concatenate([a, b], axis))
nonzero = on_host(np.nonzero, "nonzero")


def moveaxis(x: Any, source: Any, destination: Any) -> Any:
    x = convert_to_tensor(x)
    # NumPy works the order out, on an empty array whose sizes are its axes' numbers.
    return x.transpose(np.moveaxis(np.empty(range(x.ndim)), source, destination).shape)


def rot90(array: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    x = convert_to_tensor(array)
    for _ in range(k % 4):
        x = sw.swapaxes(sw.flip(x, axes[1]), *axes)
    return x


def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    return list(sw.split(convert_to_tensor(x), known(indices_or_sections, "split"), axis))


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    x, counts = convert_to_tensor(x), np.asarray(known(repeats, "repeat"))
    if counts.size == 1:
        return sw.repeat(x, counts.item(), axis)
    return take(x, np.repeat(np.arange(x.size if axis is None else x.shape[axis]), counts), axis)


def _indices(indices: Any) -> Any:
    indices = convert_to_tensor(indices)
    return indices.astype("int32") if is_float(indices) or indices.type == "bool" else indices


def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    return sw.take(convert_to_tensor(x), _indices(indices), axis)


def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Any:
    x, indices = convert_to_tensor(x), _indices(indices)
    if axis is None:
        return sw.take(x, indices.flatten())
    return sw.take_along_axis(x, indices, axis)


def diag(x: Any, k: int = 0) -> Any:
    x = convert_to_tensor(x)
    if x.ndim != 1:
        return sw.diagonal(x, k)
    square = sw.where(sw.eye(len(x), dtype="bool"), x, sw.zeros((), x.dtype))
    return sw.pad(square, [(max(-k, 0), max(k, 0)), (max(k, 0), max(-k, 0))])


def diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    x = convert_to_tensor(a)
    for _ in range(min(n, x.shape[axis])):
        later, earlier = (sw.slice(x, axis, start, x.shape[axis] - 1) for start in (1, 0))
        x = later != earlier if x.type == "bool" else later - earlier
    return x


def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Any:
    x = convert_to_tensor(x)
    widths = np.broadcast_to(known(pad_width, "pad"), (x.ndim, 2)).tolist()
    if mode == "constant":
        fill = 0 if constant_values is None else constant_values
        return sw.pad(x, widths, convert_to_tensor(fill, x.dtype))
    if constant_values is not None:
        raise ValueError(
            "Argument `constant_values` can only be provided when `mode == 'constant'`. "
            f"Received: mode={mode}"
        )
    if mode not in FOLDS:
        refuse("pad", f" with mode={mode!r}")
    for axis, (before, after) in enumerate(widths):
        if before or after:
            places = FOLDS[mode](np.arange(-before, x.shape[axis] + after), x.shape[axis])
            x = sw.take(x, places, axis, out_of_range="clamp")
    return x


def unravel_index(indices: Any, shape: Any) -> tuple[Any, ...]:
    flat = convert_to_tensor(indices)
    return tuple(flat // int(np.prod(shape[a + 1 :])) % shape[a] for a in range(len(shape)))


def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    if size is not None:
        refuse("unique", " with a size")
    return on_host(np.unique, "unique")(x, return_index, return_inverse, return_counts, axis)
