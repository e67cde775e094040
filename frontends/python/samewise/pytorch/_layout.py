"""PyTorch's types and strides, and sharing its tensors. Samewise's values have no strides."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from .. import _native
from .._arrays import TypeName

TYPES = {
    dtype: TypeName(name)
    for name, dtype in {
        "bool": torch.bool,
        "u8": torch.uint8,
        "i8": torch.int8,
        "i16": torch.int16,
        "i32": torch.int32,
        "i64": torch.int64,
        "f16": torch.float16,
        "bf16": torch.bfloat16,
        "f32": torch.float32,
        "f64": torch.float64,
    }.items()
}


class _Exported:
    """A tensor's own `__dlpack__` is slow, and refuses one that requires a gradient."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __dlpack__(self, **_options: object) -> Any:
        return torch._C._to_dlpack(self._tensor)


def shared(tensor: Any) -> _native.Tensor:
    return _native.Tensor(_Exported(tensor))


def is_static(example: Any) -> bool:
    return torch.is_tensor(example) and all(
        type(size) is int for size in (*example.shape, *example.stride())
    )


def _typical(size: Any) -> int:
    """What a symbolic size was while it was traced. Reading it in this way adds no guard."""
    if isinstance(size, int):
        return size
    if size.node.hint is not None:
        return int(size.node.hint)
    return int(size.node.expr.subs(dict.fromkeys(size.node.expr.free_symbols, 64)))


def dense_order(shape: Sequence[int], strides: Sequence[int]) -> list[int] | None:
    """The axes from the outermost in memory. None if the elements leave gaps or overlap."""
    long = sorted((a for a, size in enumerate(shape) if size > 1), key=lambda a: -strides[a])
    if 0 not in shape:
        for place, axis in enumerate(long):
            if strides[axis] != math.prod(shape[inner] for inner in long[place + 1 :]):
                return None
    return [axis if size <= 1 else long.pop(0) for axis, size in enumerate(shape)]


def strides_like(example: Any, shape: Sequence[int]) -> list[int] | None:
    """Those that a traced tensor has when its sizes are `shape`. None unless it is dense."""
    sizes, strides = list(map(_typical, example.shape)), list(map(_typical, example.stride()))
    if dense_order(sizes, strides) is None or _typical(example.storage_offset()) != 0:
        return None
    if sizes == list(shape):
        return strides
    long = [axis for axis, size in enumerate(sizes) if size > 1]
    found = [
        math.prod(max(shape[inner], 1) for inner in long if strides[inner] < stride)
        for stride in strides
    ]
    return None if dense_order(shape, found) is None else found


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
