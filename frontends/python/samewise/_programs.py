"""The originals of `diff` that are no ONNX models. Nothing here imports PyTorch first."""

import importlib
import inspect
import sys
from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from ._function import Function, exported
from ._function_program import FunctionProgram
from ._model import Definition
from .errors import InvalidArgumentError


class ExportedProgram(Protocol):
    def module(self) -> Any: ...


class OnnxProgram(Protocol):
    @property
    def model_proto(self) -> Any: ...


Program: TypeAlias = Callable[..., Any] | ExportedProgram


def _is_a(given: object, module: str, name: str) -> bool:
    return isinstance(given, getattr(sys.modules.get(module), name, ()))


def is_pytorch(model: object) -> bool:
    return _is_a(model, "torch.nn", "Module") or _is_a(model, "torch.export", "ExportedProgram")


def is_compiled_for_samewise(model: object) -> bool:
    ours = getattr(sys.modules.get(f"{__package__}.pytorch"), "backend", None)
    context = getattr(model, "dynamo_ctx", None)
    if inspect.isfunction(call := getattr(model, "_compiled_call_impl", None)):  # `model.compile()`
        context = inspect.getclosurevars(call).nonlocals.get("self")
    # Dynamo wraps a backend several times.
    compiler = getattr(context, "callback", None)
    while hasattr(compiler, "_torchdynamo_orig_backend"):
        compiler = compiler._torchdynamo_orig_backend  # type: ignore[union-attr]
    return ours is not None and getattr(compiler, "compiler_fn", compiler) is ours


def is_onnx_program(model: object) -> bool:
    return _is_a(model, "torch.onnx", "ONNXProgram")


def is_keras(model: object) -> bool:
    return _is_a(model, "keras", "Model")


def keras_function(model: Any, inputs: Any, has_gradients: bool) -> tuple[Function, Any]:
    """One step of the model as a function, and that function's sample."""
    if (backend := sys.modules["keras"].backend.backend()) != "samewise":
        raise InvalidArgumentError(f"a Keras model needs KERAS_BACKEND=samewise, not {backend}")
    judging = importlib.import_module("keras_samewise.src.judging")
    return judging.step_of(model, inputs, has_gradients)  # type: ignore[no-any-return]


def program_of(model: Any, inputs: Any, converted: Definition | None) -> object:
    file_inputs = [] if converted is None else [port.name for port in converted.inputs]
    if isinstance(model, Function):
        return FunctionProgram(model, inputs, file_inputs)
    from ._torch import TorchProgram

    return TorchProgram(model, inputs, file_inputs)


def as_onnx_model(function: Any, inputs: Any) -> tuple[bytes, list[tuple[Any, ...]]]:
    """A traced function's export, and the samples as that takes them."""
    calls = FunctionProgram(function, inputs, ()).calls
    if not all(call.has_form_of(calls[0]) for call in calls):
        raise InvalidArgumentError(
            "a function is one model only for the same shapes, types and fixed arguments; "
            "give the other samples to another diff"
        )
    model = exported(function, calls[0], may_use_own_ops=True)
    return model, [tuple(call.arrays) for call in calls]
