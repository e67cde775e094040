"""Element types, and what counts as an array."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _native
from .errors import InvalidArgumentError


class SupportsDLPack(Protocol):
    def __dlpack__(self) -> Any: ...


NumpyArray: TypeAlias = NDArray[Any]
Data: TypeAlias = ArrayLike | SupportsDLPack

INTEGER_TYPES = frozenset(f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64))
FLOAT_TYPES = frozenset(("f8e4m3fn", "f8e5m2", "f16", "bf16", "f32", "f64"))
TYPES = INTEGER_TYPES | FLOAT_TYPES | {"bool"}
_AMBIGUOUS = {"i8": ("int8", "int64"), "u8": ("uint8", "uint64")}


class TypeName(str):
    """A name that is known to be Samewise's, as a value's `type` is."""

    __slots__ = ()


class Stored:
    """The base of `Array`, for the modules that it builds on."""

    __slots__ = ()
    _tensor: _native.Tensor


def type_name(dtype: DTypeLike) -> TypeName:
    """Samewise's name for a type that is given by NumPy's name or its own."""
    if isinstance(dtype, TypeName):
        return dtype
    if isinstance(dtype, str) and dtype in _AMBIGUOUS:
        bits, bytes_ = _AMBIGUOUS[dtype]
        raise InvalidArgumentError(
            f'the type "{dtype}" is ambiguous: it has 8 bits in Samewise, and 8 bytes in NumPy; '
            f'write "{bits}" or "{bytes_}"'
        )
    is_own = isinstance(dtype, str) and dtype in TYPES
    return TypeName(dtype if is_own else _native.type_name(np.dtype(dtype)))


def unmasked(data: Any) -> Any:
    """The data, once it is sure that NumPy would drop no mask in making an array of it."""
    if not isinstance(data, list | tuple):
        _native.refuse_masked(data)
    elif not set(map(type, data)) <= {int, float, bool}:
        for item in data:
            unmasked(item)
    return data


def has_type(data: object) -> bool:
    """Python's own numbers and lists have no element type, and take the one that is needed."""
    return isinstance(data, np.generic) or not isinstance(data, int | float | list | tuple | range)


def is_array(data: object) -> bool:
    return hasattr(data, "__dlpack__") or hasattr(data, "__array__")


def typed(numbers: Any, name: str) -> _native.Tensor:
    """Python's numbers in the named type. A float may round; an integer must fit."""
    unmasked(numbers)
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
    """In host memory, which it shares if there is any. Python's floats become f32."""
    if isinstance(data, Stored):
        tensor = data._tensor
        return tensor if tensor._device is None else tensor._copy_to(None)
    if not has_type(data):
        array = np.array(unmasked(data))
        return typed(data, "f32") if array.dtype == np.float64 else _native.Tensor(array)
    if not hasattr(data, "__dlpack__") and hasattr(data, "__array__"):
        data = np.asarray(data)
    return _native.Tensor(data)
