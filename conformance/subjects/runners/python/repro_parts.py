"""The functions that repro scripts share. Each script holds those that it uses."""

import faulthandler  # noqa: F401
import sys  # noqa: F401
from pathlib import Path  # noqa: F401
from typing import Any

import numpy as np
import onnx.reference
from onnx.version_converter import convert_version


def is_right(outputs: list[Any], expected: list[Any], bounds: list[Any]) -> bool:
    """Each element must be the expected one, or lie within its bounds."""
    if [(y.dtype, y.shape) for y in outputs] != [(y.dtype, y.shape) for y in expected]:
        return False
    for y, want, (low, high) in zip(outputs, expected, bounds, strict=True):
        same = (y == want) & (np.signbit(y) == np.signbit(want)) | (y != y) & (want != want)
        within = (low <= y) & (y <= high) | (low == -np.inf) & (high == np.inf)
        if not np.all(same | within):
            return False
    return True


def on_reference(model: onnx.ModelProto, inputs: list[Any]) -> Any:
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]
    feed = {name: x.copy() for name, x in zip(names, inputs, strict=True)}
    try:
        evaluator = onnx.reference.ReferenceEvaluator(model)
    except RuntimeError:  # It lacks the early versions of some ops.
        evaluator = onnx.reference.ReferenceEvaluator(convert_version(model, 21))
    return evaluator.run(None, feed)


def on_onnxruntime(model: onnx.ModelProto, inputs: list[Any]) -> Any:
    import os

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    names = [port.name for port in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))
