"""Arrays that have their elements, on the host or on a device."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native, _numpy, _trace
from ._arrays import NumpyArray, Stored, TypeName, as_tensor, type_name
from ._engines import default_device_now, device_named
from ._value import Shape, Value
from .errors import InvalidArgumentError

Spec: TypeAlias = tuple[str, Shape, _native.Device | None]


def spec_of(tensor: _native.Tensor) -> Spec:
    return TypeName(tensor.type), tensor.shape, tensor._device


class Array(Value, Stored):
    """
    An array on one device, which never changes. Each function of the array library computes with
    it at once, on that device. `asarray` and `from_dlpack` make one.
    """

    __slots__ = ("_tensor",)

    def __init__(self, tensor: _native.Tensor, spec: Spec | None = None) -> None:
        if type(tensor) is not _native.Tensor:
            raise TypeError("samewise.asarray and samewise.from_dlpack make an Array")
        self._tensor = tensor
        self._label = spec = spec or spec_of(tensor)
        self.type, self.shape, _ = spec

    def __getattr__(self, name: str) -> Any:
        if name == "_tensor":
            raise InvalidArgumentError(f"{self!r} was donated, and a result has taken its memory")
        raise AttributeError(f"an Array has no attribute {name!r}")

    def _native_value(self) -> _native.Value:
        return _trace.current().capture(self)

    @property
    def device(self) -> str:
        """Such as "cuda" or "cuda:1"; "cpu" for host memory."""
        device = self._tensor._device
        return "cpu" if device is None else device.name

    def to_device(self, device: str) -> "Array":
        target = device_named(device)
        return self if target is self._tensor._device else Array(self._tensor._copy_to(target))

    def copy(self) -> "Array":
        return Array(self._tensor._copy_to(self._tensor._device))

    def wait(self) -> "Array":
        """Blocks until the work on its device is done, and raises what has failed there."""
        if (device := self._tensor._device) is not None:
            device.wait()
        return self

    def astype(self, dtype: DTypeLike) -> Value:
        return self if type_name(dtype) == self.type else super().astype(dtype)

    def numpy(self) -> NumpyArray:
        """Read-only. It shares host memory, and waits for a copy of a device's."""
        elements = self._tensor.numpy()
        elements.flags.writeable = False
        return elements

    def item(self) -> Any:
        return self.numpy().item()

    def tolist(self) -> Any:
        return self.numpy().tolist()

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __index__(self) -> int:
        return operator.index(self.numpy())

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec)

    def __str__(self) -> str:
        return str(self.numpy())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NumpyArray:
        if copy is False and self._tensor._device is not None:
            raise InvalidArgumentError(f"NumPy needs a copy of an array on {self.device}")
        return np.array(self.numpy(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """Outside a trace NumPy's functions are NumPy's, but `numpy_array + array` is ours."""
        is_operator = ufunc.__name__ in _numpy.OPERATORS and method == "__call__" and not options
        if is_operator or _trace.state.trace is not None:
            return super().__array_ufunc__(ufunc, method, *operands, **options)
        named = {name: _for_numpy(option) for name, option in options.items()}
        return getattr(ufunc, method)(*_for_numpy(operands), **named)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if _trace.state.trace is None and function not in (np.shape, np.ndim, np.size):
            arguments = _for_numpy(arguments)
            options = {name: _for_numpy(option) for name, option in options.items()}
        return super().__array_function__(function, types, arguments, options)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return self._tensor.__dlpack__(
            stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._tensor.__dlpack_device__()

    def __copy__(self) -> "Array":
        return self.copy()

    def __deepcopy__(self, memo: object) -> "Array":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.numpy(), self._tensor._device is not None)


def _for_numpy(argument: Any) -> Any:
    if type(argument) in (list, tuple):
        return type(argument)(map(_for_numpy, argument))
    return argument.numpy() if isinstance(argument, Array) else argument


def _unpickled(elements: NumpyArray, was_on_device: bool) -> Array:
    """The process that loads it may have other devices."""
    return Array(as_tensor(elements)._copy_to(default_device_now() if was_on_device else None))


def retire_donated(
    given: Sequence[Any], inputs: Sequence[Any], outputs: Sequence[Any], donors: Sequence[int]
) -> None:
    """An array never changes, so one whose memory a result has taken is of no further use."""
    for output, donor in zip(outputs, donors, strict=True):
        if donor >= 0 and output is inputs[donor] and isinstance(given[donor], Array):
            del given[donor]._tensor
