"""OpenVINO's CPU device, held to f32, behind ONNX's backend interface."""

import importlib
import sys
from typing import Any

import numpy as np
import onnx
import peer_telemetry
from numpy.typing import NDArray

peer_telemetry.disable()
# The model converter is the part that reports, and openvino imports without it.
sys.modules["openvino.tools.ovc"] = None  # type: ignore[assignment]
openvino = importlib.import_module("openvino")

__version__: str = openvino.get_version().partition("-")[0]

CORE = openvino.Core()


def bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    """OpenVINO's tensors show a narrow float as some other type of its width."""
    return array.reshape(-1).view(np.uint8)


class Request:
    def __init__(self, model: onnx.ModelProto, device: str, threads: int) -> None:
        # Left to itself, it computes in bf16 on the processors that have it.
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        try:
            self.compiled = CORE.compile_model(
                CORE.read_model(model.SerializeToString()), device, settings
            )
        except Exception as error:
            raise NotImplementedError(error) from error
        self.request = self.compiled.create_infer_request()
        weights = {tensor.name for tensor in model.graph.initializer}
        self.input_names = [port.name for port in model.graph.input if port.name not in weights]
        self.output_types = [port.type.tensor_type.elem_type for port in model.graph.output]

    def run(self, inputs: list[NDArray[Any]]) -> list[NDArray[Any]]:
        ports = self.compiled.inputs
        if len(ports) != len(inputs):  # It drops an input that nothing reads.
            named = dict(zip(self.input_names, inputs, strict=True))
            inputs = [named[next(name for name in port.names if name in named)] for port in ports]
        for port, array in zip(ports, inputs, strict=True):
            tensor = openvino.Tensor(port.get_element_type(), list(array.shape))
            if array.size > 0:
                bytes_of(tensor.data)[:] = bytes_of(array)
            self.request.set_tensor(port, tensor)
        self.request.start_async()
        self.request.wait()
        return [
            np.array(tensor.data).view(onnx.helper.tensor_dtype_to_np_dtype(element_type))
            if tensor.element_type.get_type_name() in ("bf16", "f8e4m3", "f8e5m2")
            else np.array(tensor.data)
            for tensor, element_type in zip(
                self.request.output_tensors, self.output_types, strict=True
            )
        ]


def prepare(model: onnx.ModelProto, device: str = "CPU", threads: int = 0) -> Request:
    """A model that it will not compile is declined."""
    return Request(model, device, threads)
