"""ONNX Runtime's CPU provider with its default optimisations, behind ONNX's backend interface."""

import ctypes
import importlib
import re
from typing import Any

import numpy as np
import onnx
import peer_telemetry
from numpy.typing import NDArray

peer_telemetry.disable()
onnxruntime = importlib.import_module("onnxruntime")

__version__: str = onnxruntime.__version__

onnxruntime.disable_telemetry_events()
onnxruntime.set_default_logger_severity(4)

# Some kernels say only when they run that they lack a type or a form.
REFUSAL = re.compile(
    r"not (yet )?(implemented|supported)|unsupported|only supports?", re.IGNORECASE
)


# The place in its own source that a message names: a path, a C++ signature and an assertion.
SOURCE = re.compile(r"/\S+\.(cc|h):\d+ .* was false\. ")


def message_of(error: Exception) -> str:
    return SOURCE.sub("", str(error).split(" : ", 3)[-1])


def value_of(array: NDArray[Any]) -> Any:
    """The Python binding knows no narrow float but f16, so the others travel as their bits."""
    if array.dtype.isbuiltin == 1:
        return onnxruntime.OrtValue.ortvalue_from_numpy(array)
    element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    bits = array.view(f"u{array.itemsize}")
    return onnxruntime.OrtValue.ortvalue_from_numpy_with_onnx_type(bits, element_type)


def array_of(value: Any) -> NDArray[Any]:
    array = np.empty(value.shape(), onnx.helper.tensor_dtype_to_np_dtype(value.element_type()))
    if array.size > 0:
        ctypes.memmove(array.ctypes.data, value.data_ptr(), array.nbytes)
    return array


class Session:
    def __init__(self, source: bytes | str, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # The suite needs the cores between two runs.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self.session = onnxruntime.InferenceSession(
                source, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:
            raise NotImplementedError(message_of(error)) from error
        ports = [*self.session.get_inputs(), *self.session.get_outputs()]
        # An OrtValue cannot give strings, maps or sequences to Python.
        self.has_objects = any(re.search("string|seq|map", port.type) for port in ports)

    def run(self, inputs: list[NDArray[Any]]) -> list[Any]:
        names = [port.name for port in self.session.get_inputs()]
        arrays = dict(zip(names, inputs, strict=True))
        try:
            if self.has_objects:
                return list(self.session.run(None, arrays))
            feed = {name: value_of(array) for name, array in arrays.items()}
            return [array_of(value) for value in self.session.run_with_ort_values(None, feed)]
        except Exception as error:
            if REFUSAL.search(str(error)):
                raise NotImplementedError(message_of(error)) from error
            raise RuntimeError(message_of(error)) from error


def prepare(model: onnx.ModelProto, device: str = "CPU", threads: int = 0) -> Session:
    """A model that it will not load is declined."""
    return Session(model.SerializeToString(), threads)


def prepare_file(path: str, threads: int) -> Session:
    """It reads the external data itself, which may be more than a protobuf can hold."""
    return Session(path, threads)
