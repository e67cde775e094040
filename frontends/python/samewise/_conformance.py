"""`conform` and `diff`."""

import math
import os
from collections.abc import Mapping
from typing import Any, Literal, Unpack

from . import _native
from ._function import Function
from ._model import Definition, Inputs, Model, Source, dimension_sizes, saved_model
from ._options import Names, PathLike, checked_int, name_list, path_bytes
from ._programs import (
    OnnxProgram,
    Program,
    as_onnx_model,
    is_keras,
    is_onnx_program,
    is_pytorch,
    keras_function,
    program_of,
)
from ._report import Report
from ._samples import Samples, ordered_samples
from ._suite import Level, RunOptions, conform_locally, make_request, run_suite
from .errors import InvalidArgumentError


def conform(
    backends: Names = None,
    *,
    ops: str | list[str] | tuple[str, ...] | None = None,
    case: str | None = None,
    level: Level = "quick",
    shard: str | tuple[int, int] | None = None,
    executor: Literal["local", "ray"] = "local",
    **options: Unpack[RunOptions],
) -> Report:
    """
    Judges backends against the semantics, and names the cause of each drift.

    A backend is a plugin's name or path, or a runner or an optimiser with any options, such as
    "onnxruntime:level=basic" or a .py file; by default every available plugin. `case` is an id or
    the start of one. `shard` is (I, N) or "I/N", with I from 1. `executor="ray"` spreads the cases
    over a Ray cluster.
    """
    op_names = name_list(ops, "ops")
    if executor == "ray":
        if shard is not None or options.get("repro") is not None:
            raise InvalidArgumentError('executor="ray" takes neither shard nor repro')
        make_request(backends, options)  # Checks the options before any task starts.
        from ._ray import conform_on_ray  # Ray is optional, and slow to import.

        selection = {"ops": op_names, "case": case, "level": level}
        return conform_on_ray(name_list(backends, "backends"), selection, options)
    if executor != "local":
        raise InvalidArgumentError(f'executor must be "local" or "ray", but is {executor!r}')
    return conform_locally(backends, op_names, case, level, shard, **options)


def diff(
    model: Source | Model | Program,
    inputs: Inputs | Samples | None = None,
    backends: Names = None,
    *,
    converted: Source | Model | OnnxProgram | None = None,
    fix: PathLike | None = None,
    samples: int | None = None,
    dims: Mapping[str, int] | None = None,
    tolerance: float | None = None,
    include_data: bool = False,
    **options: Unpack[RunOptions],
) -> Report:
    """
    Finds where and why backends disagree with the reference on a model, or where and why the
    `converted` model parts from it. `backends` is as for `conform`; with `converted`, only those
    that it names are judged, on that model. `fix` is where to write the converted model with as
    few regions as possible put back, so that the outputs agree.

    `model` may also be a traced function, a torch.nn.Module or an ExportedProgram. PyTorch's is
    held against its own default export if `converted` is not given.

    A Keras model is judged on one batch with its gradients; `inputs` is x, or (x, y).

    `inputs` are by the names, or in the order, of `model`'s. A list of dicts, or of tuples of
    arrays, is several samples, and the report is that of the worst. Inputs that are not given are
    made from the seed, with the sizes in `dims`; `samples` does that so many times.

    `tolerance` bounds the largest error over an output's largest value. If it is given, only the
    outputs decide whether the report passes. Saved reports and repros hold made-up numbers in
    place of your inputs and weights, unless `include_data` is set.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InvalidArgumentError(f"tolerance must be a finite number from 0 up, not {tolerance}")
    request = make_request(backends, options)
    limit = None if tolerance is None else float(tolerance)
    fixed = _fix_path(fix, options.get("baseline"))
    if is_keras(model):
        model, inputs = keras_function(model, inputs, converted is None)
    is_function = isinstance(model, Function)
    repro = options.get("repro")
    if is_pytorch(model) or is_function:
        if samples is not None or dims:
            raise InvalidArgumentError("samples and dims only make up the inputs of an ONNX model")
        if converted is not None or not is_function:
            file = (
                None if converted is None else _definition_of(converted, "converted model", repro)
            )
            program = program_of(model, inputs, file)
            arguments = program, file and file.native, limit, bool(include_data), fixed
            return run_suite(_native.diff_program, request, *arguments)
        model, inputs = as_onnx_model(model, inputs)
    if fixed and converted is None:
        raise InvalidArgumentError("fix needs the model to repair: give it as converted=")
    most = _native.most_made_up_samples
    count = 0 if samples is None else checked_int(samples, "samples", 1, most)
    original = _definition_of(model, "model", repro)
    other = (
        None if converted is None else _definition_of(converted, "converted model", repro).native
    )
    given = ordered_samples(original, inputs), count, dimension_sizes(dims)
    return run_suite(
        _native.diff, request, original.native, other, *given, limit, bool(include_data), fixed
    )


def _definition_of(model: Any, label: str, repro: PathLike | None) -> Definition:
    if is_onnx_program(model):
        return Definition(saved_model(model.save, label))
    definition = model._definition if isinstance(model, Model) else Definition.read(model, label)
    if repro is not None and definition.file is not None and definition.file.exists():
        _native.keep_repros_off(path_bytes(definition.file), path_bytes(repro))
    return definition


def _fix_path(fix: PathLike | None, baseline: PathLike | None) -> bytes:
    if fix is None:
        return b""
    path = path_bytes(fix)
    if baseline is not None and os.path.exists(path) and os.path.samefile(path, baseline):
        raise InvalidArgumentError(f"writing {os.fspath(fix)} would overwrite the baseline")
    return path
