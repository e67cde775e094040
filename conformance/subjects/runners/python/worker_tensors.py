"""NumPy's arrays, to and from the two fields of a message that hold a tensor."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray
from worker_channel import pack, unpack

# The low byte of an sw_dtype, and how NumPy's names start. The next byte is the width.
TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
TYPE_NAMES = {0x0806: "bool", 0x080A: "float8_e4m3fn", 0x080C: "float8_e5m2"} | {
    bits << 8 | code: f"{name}{bits}"
    for code, name in TYPE_CODES.items()
    for bits in (8, 16, 32, 64)
}


@functools.cache
def code_of(dtype: np.dtype[Any]) -> int:
    for code, name in TYPE_NAMES.items():
        if name == dtype.name:
            return code
    raise TypeError(f"an output has the type {dtype}")


def array_of(layout: bytes, data: bytes) -> NDArray[Any]:
    code, offset, *rest = unpack(layout)
    dtype = np.dtype(TYPE_NAMES[code])  # Importing onnx has taught NumPy the narrow floats.
    shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, data, offset, [s * dtype.itemsize for s in strides]).copy()


def fields_of(output: Any) -> list[bytes]:
    array = np.asarray(output)
    code = code_of(array.dtype)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    strides = [1] * array.ndim
    for axis in range(array.ndim - 1, 0, -1):
        strides[axis - 1] = strides[axis] * array.shape[axis]
    return [pack([code, 0, *array.shape, *strides]), array.tobytes()]


def fields_of_bytes(data: bytes) -> list[bytes]:
    return fields_of(np.frombuffer(data, np.uint8))
