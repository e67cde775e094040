"""Devices, and how the arrays of a call decide where it runs."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from . import _native, _trace
from ._arrays import Stored, as_tensor
from ._options import Modes, Names, make_engine
from ._plugins import context
from .errors import InvalidArgumentError


@functools.cache
def device_named(name: str) -> _native.Device | None:
    """None stands for the host."""
    return None if name == "cpu" else _native.device_named(context(), name)


@functools.cache
def _first_default_device() -> _native.Device | None:
    return _native.default_device(context())


def default_device_now() -> _native.Device | None:
    name = _trace.state.device
    return _first_default_device() if name is None else device_named(name)


@contextlib.contextmanager
def default_device(device: str) -> Iterator[None]:
    """Inside it, this thread makes new arrays on that device, such as "cuda:1" or "cpu"."""
    device_named(device)
    with _trace.setting("device", device):
        yield


def is_on_device(data: Any) -> bool:
    """Whether it says, through DLPack, that it is not in host memory."""
    where = getattr(data, "__dlpack_device__", None)
    return where is not None and not _native.is_host_memory(tuple(map(int, where())))


def common_device(devices: Iterable[_native.Device | None]) -> _native.Device | None:
    """Arrays on the host may join those on one device."""
    found = {device for device in devices if device is not None}
    if len(found) > 1:
        names = " and ".join(sorted(device.name for device in found))
        raise InvalidArgumentError(f"the arrays are on {names}; move them to one, with to_device")
    return found.pop() if found else None


class Engines:
    """Those of one set of options: for NumPy's arrays, and for the arrays of each device."""

    def __init__(
        self, backends: Names = None, threads: int | None = None, allow: Modes = None
    ) -> None:
        self.plain = make_engine(backends, threads, allow)
        self.on = functools.cache(self.plain.for_arrays)

    def shared(self, data: Any) -> _native.Tensor:
        """Over the same memory, wherever that is."""
        if isinstance(data, Stored):
            return data._tensor
        if not is_on_device(data):
            return as_tensor(data)
        return self.plain.import_tensor(data, tuple(map(int, data.__dlpack_device__())))

    def select(self, arrays: list[Any]) -> _native.Engine:
        """The engine for a call. The arrays become what it takes."""
        devices = []
        for index, x in enumerate(arrays):
            if type(x) is np.ndarray or type(x) is _native.Tensor or x is None:
                continue
            tensor = arrays[index] = self.shared(x)
            if (device := tensor._device) is not None or isinstance(x, Stored):
                devices.append(device)
        return self.on(common_device(devices)) if devices else self.plain


def host_places(arrays: Iterable[Any]) -> tuple[int, ...]:
    """Of the arrays, as `select` has left them, that are in host memory."""
    return tuple([i for i, x in enumerate(arrays) if getattr(x, "_device", None) is None])
