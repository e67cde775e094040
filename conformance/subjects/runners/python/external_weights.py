"""Reads a model's external data, by the rules of docs/limits.md.

`onnx.load` refuses every link, and a Hugging Face cache holds nothing else.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx


def tensors_in(message: Any) -> Iterator[onnx.TensorProto]:
    """At any depth: in attributes, bodies, functions and sparse tensors too."""
    if isinstance(message, onnx.TensorProto):
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for part in [value] if hasattr(value, "ListFields") else value:
                yield from tensors_in(part)


def locate(model_path: Path, location: str) -> Path:
    if os.path.isabs(location) or Path(os.path.normpath(location)).parts[:1] == ("..",):
        raise ValueError(f'the weights file "{location}" is outside the model\'s folder')
    folders = model_path.parent.resolve(), model_path.resolve().parent
    target = (folders[0] / location).resolve(strict=True)
    if not any(target.is_relative_to(folder) for folder in folders):
        raise ValueError(f'the weights file "{location}" links outside the model\'s folder')
    return target


def load_into(model: onnx.ModelProto, model_path: Path) -> None:
    for tensor in tensors_in(model):
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            continue
        entries = {entry.key: entry.value for entry in tensor.external_data}
        with locate(model_path, entries["location"]).open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            tensor.raw_data = file.read(int(entries.get("length", -1)))
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")
