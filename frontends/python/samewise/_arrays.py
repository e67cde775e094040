"""Element types, and what counts as an array."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from .errors import InvalidArgumentError


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


Array: TypeAlias = NDArray[Any]
Data: TypeAlias = ArrayLike | SupportsDLPack

INTEGER_TYPES = frozenset(f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64))
FLOAT_TYPES = frozenset(("f8e4m3fn", "f8e5m2", "f16", "bf16", "f32", "f64"))
TYPES = INTEGER_TYPES | FLOAT_TYPES | {"bool"}


def type_name(dtype: DTypeLike) -> str:
    """Samewise's name for a type. Its own names win: "i8" is 8 bits here, and 8 bytes in NumPy."""
    if isinstance(dtype, str) and dtype in TYPES:
        return dtype
    return _native.type_name(np.dtype(dtype))


def has_type(data: object) -> bool:
    """Python's own numbers and lists have no element type, and take the one that is needed."""
    return isinstance(data, np.generic) or not isinstance(data, int | float | list | tuple | range)


def is_array(data: object) -> bool:
    return hasattr(data, "__dlpack__") or hasattr(data, "__array__")


def typed(numbers: Any, name: str) -> _native.Tensor:
    """Python's numbers in the named type. A float may round; an integer must fit."""
    if name in FLOAT_TYPES:
        return _native.encode(name, np.array(numbers, np.float64, order="C"))
    exact = np.array(numbers, object)
    try:
        array = exact.astype(_native.numpy_type(name))
        if (array.astype(object) == exact).all():
            return _native.Tensor(array)
    except (OverflowError, ValueError):
        pass
    what = repr(numbers) if exact.ndim == 0 else "a number in the list"
    raise InvalidArgumentError(f"{what} is no {name}")


def as_tensor(data: Any) -> _native.Tensor:
    """Shares the memory if there is any. Python's floats become f32."""
    if not has_type(data):
        array = np.array(data)
        return typed(data, "f32") if array.dtype == np.float64 else _native.Tensor(array)
    if not hasattr(data, "__dlpack__") and hasattr(data, "__array__"):
        data = np.asarray(data)
    return _native.Tensor(data)
