"""Sums of products."""

from typing import Any

import numpy as np
import samewise as sw

from ...tensors import convert_to_tensor, on_host
from ..table import of_pair

matmul = of_pair(sw.matmul)
outer = of_pair(lambda a, b: convert_to_tensor(a).reshape(-1, 1) * convert_to_tensor(b).flatten())
vdot = of_pair(lambda a, b: convert_to_tensor(a).flatten() @ convert_to_tensor(b).flatten())
slogdet = on_host(np.linalg.slogdet, "slogdet")


def einsum(subscripts: str, *operands: Any, **kwargs: Any) -> Any:
    tensors = [convert_to_tensor(x) for x in operands]
    if all(x.type == "i8" for x in tensors):
        # The library's would wrap at 8 bits. In f64 the sums are exact, and still a matmul.
        return sw.einsum(subscripts, *(x.astype("f64") for x in tensors)).astype("int32")
    return sw.einsum(subscripts, *tensors)


def tensordot(x1: Any, x2: Any, axes: Any = 2) -> Any:
    pairs = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    first, second = (np.atleast_1d(each).astype(int).tolist() for each in pairs)
    return sw.tensordot(convert_to_tensor(x1), convert_to_tensor(x2), first, second)


def dot(x1: Any, x2: Any) -> Any:
    a, b = convert_to_tensor(x1), convert_to_tensor(x2)
    return tensordot(a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b


def inner(x1: Any, x2: Any) -> Any:
    a, b = convert_to_tensor(x1), convert_to_tensor(x2)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def kron(x1: Any, x2: Any) -> Any:
    a, b = convert_to_tensor(x1), convert_to_tensor(x2)
    rank = max(a.ndim, b.ndim)
    outer_sizes, inner_sizes = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    a = a.reshape([n for size in outer_sizes for n in (size, 1)])
    b = b.reshape([n for size in inner_sizes for n in (1, size)])
    return (a * b).reshape(np.multiply(outer_sizes, inner_sizes).tolist())


def cross(
    x1: Any, x2: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    given = [sw.moveaxis(convert_to_tensor(x), at, -1) for x, at in ((x1, axisa), (x2, axisb))]
    a, b = (sw.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, 3 - x.shape[-1])]) for x in given)
    product = sw.roll(a, -1, -1) * sw.roll(b, 1, -1) - sw.roll(a, 1, -1) * sw.roll(b, -1, -1)
    is_flat = all(x.shape[-1] == 2 for x in given)
    return product[..., 2] if is_flat else sw.moveaxis(product, -1, axisc)
