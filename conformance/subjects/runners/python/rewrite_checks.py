"""What an optimiser's result must keep, whatever it computes. Repro scripts hold this code too."""

from typing import Any

import onnx


def check_rewrite(before: onnx.ModelProto, after: onnx.ModelProto) -> None:
    """Raises if it has other inputs or outputs, or has become invalid."""
    for kind in "input", "output":
        old, new = ports_of(before, kind), ports_of(after, kind)
        if [port.name for port in old] != [port.name for port in new]:
            raise ValueError(f"the rewritten model has lost, gained or reordered an {kind}")
        for a, b in zip(old, new, strict=True):
            if not keeps_type(a.type.tensor_type, b.type.tensor_type, kind):
                raise ValueError(f"the rewritten model has an {kind} of another type or shape")
    if (problem := problem_of(after)) and not problem_of(before):
        raise ValueError(f"the rewritten model is invalid: {problem}")


def ports_of(model: onnx.ModelProto, kind: str) -> list[Any]:
    weights = {tensor.name for tensor in model.graph.initializer if kind == "input"}
    return [port for port in getattr(model.graph, kind) if port.name not in weights]


def keeps_type(old: Any, new: Any, kind: str) -> bool:
    """A size may become open. Only an output's may become known."""
    if old.elem_type not in (0, new.elem_type):
        return False
    if not old.HasField("shape") or not new.HasField("shape"):
        return True
    return len(old.shape.dim) == len(new.shape.dim) and all(
        b.dim_value <= 0 or a.dim_value == b.dim_value or (kind == "output" and a.dim_value <= 0)
        for a, b in zip(old.shape.dim, new.shape.dim, strict=True)
    )


def problem_of(model: onnx.ModelProto) -> str:
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        return str(error)
    return ""


def is_unchanged(before: onnx.ModelProto, after: onnx.ModelProto) -> bool:
    """Apart from notes, such as the name of its producer or the types of its intermediates."""
    fields = "node", "initializer", "sparse_initializer", "input", "output"
    return (
        all(getattr(before.graph, name) == getattr(after.graph, name) for name in fields)
        and before.opset_import == after.opset_import
        and before.functions == after.functions
    )
