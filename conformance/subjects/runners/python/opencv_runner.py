"""OpenCV's dnn module. runner_options.py says what a runner's module gives."""

import re
from typing import Any

import cv2
import numpy as np
import onnx
from runner_options import Options, Run, check_keys

VERSION: str = cv2.__version__


def prepare(model: onnx.ModelProto, options: Options) -> Run:
    cv2.setNumThreads(options["threads"])
    net = cv2.dnn.readNetFromONNX(np.frombuffer(model.SerializeToString(), np.uint8))
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]

    def run(inputs: list[Any]) -> list[Any]:
        for name, x in zip(names, inputs, strict=True):
            net.setInput(x, name)
        outputs = net.forward([port.name for port in model.graph.output])
        return [as_declared(y, port) for y, port in zip(outputs, model.graph.output, strict=True)]

    return run


def as_declared(y: Any, port: onnx.ValueInfoProto) -> Any:
    """A Mat may be of another type than the model's, and add or drop axes of size 1."""
    declared = port.type.tensor_type
    shape = [axis.dim_value if axis.HasField("dim_value") else -1 for axis in declared.shape.dim]
    y = np.empty(0, np.float32) if y is None else y
    is_alike = [n for n in y.shape if n != 1] == [n for n in shape if n != 1]
    if declared.HasField("shape") and (is_alike or (y.size == 0 and 0 in shape)):
        y = y.reshape([max(size, 0) for size in shape])
    if declared.elem_type == onnx.TensorProto.UNDEFINED:
        return y
    return y.astype(onnx.helper.tensor_dtype_to_np_dtype(declared.elem_type))


REFUSAL = re.compile(
    r"not (yet )?(implemented|supported)|unsupported|(n't|not) support|only .*support"
    r"|Overload resolution failed|::getTypes",
    re.IGNORECASE,
)
SOURCE = re.compile(r"OpenCV\([^)]*\) \S+ error: ")


def verdict_on(
    error: Exception, model: onnx.ModelProto, options: Options, is_loading: bool
) -> Exception:
    message = SOURCE.sub("", str(error))
    return (NotImplementedError if is_loading or REFUSAL.search(message) else RuntimeError)(message)


def start(given: dict[str, str], threads: int) -> Options:
    check_keys(given)
    return {"threads": threads}
