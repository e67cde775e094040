"""Calling PyTorch's two ONNX exporters."""

import contextlib
import io
import logging
import traceback
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from ._call import Call
from ._torch_reads import line_text, user_frame


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """The exporters warn, log and print whole graphs; and a run may draw random numbers."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            contextlib.redirect_stderr(io.StringIO()),
            torch.random.fork_rng(devices=[]),
        ):
            yield
    finally:
        logging.disable(level)


def export_with_dynamo(source: Any, call: Call, tensors: list[Any], calls: Sequence[Call]) -> Any:
    """An unoptimised ONNXProgram. The sizes that differ among `calls` stay open, if they can."""
    options = {"dynamo": True, "optimize": False, "verbose": False}
    if isinstance(source, torch.export.ExportedProgram):
        return torch.onnx.export(source, (), **options)
    bound = call.bind(tensors)
    sizes = torch.export.ShapesCollection()
    for index, tensor in enumerate(tensors):
        if varying := varying_axes(calls, index, tensor.ndim):
            sizes[tensor] = dict.fromkeys(varying, torch.export.Dim.AUTO)
    shapes = sizes.dynamic_shapes(source, bound.args, bound.kwargs) if len(sizes) else None
    # The exporter would take a last argument that is a dict for the keywords.
    args = bound.args if bound.kwargs else (*bound.args, {})
    return torch.onnx.export(source, args, kwargs=bound.kwargs, dynamic_shapes=shapes, **options)


def export_with_torchscript(
    module: Any, call: Call, tensors: list[Any], calls: Sequence[Call], path: str
) -> None:
    """The module must be a copy, since this gives it a hook."""

    # This exporter would turn numbers into inputs, and refuses many other arguments.
    def restore_arguments(_module: Any, args: Any, _kwargs: Any) -> tuple[Any, Any]:
        bound = call.bind(args[: len(tensors)])
        return bound.args, bound.kwargs

    module.register_forward_pre_hook(restore_arguments, prepend=True, with_kwargs=True)
    axes = {name: varying_axes(calls, i, tensors[i].ndim) for i, name in enumerate(call.names)}
    torch.onnx.export(
        module,
        tuple(tensors),
        path,
        dynamo=False,
        input_names=call.names,
        dynamic_axes=axes,
        do_constant_folding=False,
    )


def varying_axes(calls: Sequence[Call], index: int, rank: int) -> list[int]:
    shapes = [call.arrays[index].shape for call in calls if call.arrays[index].ndim == rank]
    return [axis for axis in range(rank) if len({shape[axis] for shape in shapes}) > 1]


def root_cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else root_cause(error.__cause__)


def failure_text(error: BaseException) -> str:
    """The kind of error and the user's line. Its message may hold paths and data."""
    error = root_cause(error)
    found = user_frame(reversed(list(traceback.walk_tb(error.__traceback__))))
    return type(error).__name__ + (f" at {line_text(*found)}" if found else "")


def aten_values(program: Any, bound: Any) -> dict[str, Any]:
    """What each node of the program that was translated gives, by its ONNX tensor's name."""
    values = {}

    class Recorder(torch.fx.Interpreter):  # type: ignore[misc]
        def run_node(self, node: Any) -> Any:
            result = super().run_node(node)
            if node.op == "call_function" and isinstance(result, torch.Tensor):
                values[node.name] = result.clone()
            return result

    leaves = torch.utils._pytree.tree_leaves((bound.args, bound.kwargs))
    Recorder(program.exported_program.module()).run(*leaves, enable_io_processing=False)
    return {name: value for name, value in values.items() if not value.is_complex()}
