"""Strings, maps and sequences, to and from the plain tensors that Samewise holds them as."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx


def string_table(model: onnx.ModelProto) -> list[str]:
    """A string is its index in this list, as in frontends/onnx/src/import/labels.hpp."""
    found = {text for tensor in model.graph.initializer for text in tensor.string_data}
    for node in model.graph.node:
        for attribute in node.attribute:
            found.update(attribute.t.string_data)
            if attribute.name.endswith(("_string", "_strings")):
                found.update(attribute.strings or [attribute.s])
    return [text.decode() for text in sorted(found | {b"_Unused"})]


def with_strings(model: onnx.ModelProto, inputs: list[Any]) -> list[Any]:
    """An index past the table stands for a string that the model does not know."""
    weights = {tensor.name for tensor in model.graph.initializer}
    ports = [port for port in model.graph.input if port.name not in weights]
    for place, port in enumerate(ports[: len(inputs)]):
        if port.type.tensor_type.elem_type == onnx.TensorProto.STRING:
            table = dict(enumerate(string_table(model)))
            texts = [table.get(index, f"unknown {index}") for index in inputs[place].flat]
            inputs[place] = np.array(texts, object).reshape(inputs[place].shape)
    return inputs


def as_numbers(model: onnx.ModelProto, place: int, output: Any) -> list[Any]:
    """A sequence of maps is one matrix, with its keys in order. Any other is several outputs."""
    ports = model.graph.output
    declared = ports[place].type if place < len(ports) else onnx.TypeProto()
    if declared.HasField("sequence_type"):
        if output and isinstance(output[0], Mapping):
            return [np.array([[row[key] for key in sorted(row)] for row in output], np.float32)]
        return list(output)
    # A part that is cut from a model declares no such type, and its results feed other nodes.
    if isinstance(output, list) and all(isinstance(item, np.ndarray) for item in output):
        raise TypeError("an output is a sequence")
    array = np.asarray(output)
    if declared.tensor_type.elem_type != onnx.TensorProto.STRING:
        return [array]
    indices = {text: index for index, text in enumerate(string_table(model))}
    return [np.array([indices.get(t, -1) for t in array.flat], np.int64).reshape(array.shape)]
