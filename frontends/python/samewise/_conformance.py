"""`conform` and `diff`."""

import math
from collections.abc import Mapping
from typing import Literal, Unpack

from . import _native
from ._model import Definition, Inputs, Model, Source, dimension_sizes, split_inputs
from ._options import Names, name_list
from ._report import Report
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
    model: Source | Model,
    inputs: Inputs | None = None,
    backends: Names = None,
    *,
    dims: Mapping[str, int] | None = None,
    tolerance: float | None = None,
    include_data: bool = False,
    **options: Unpack[RunOptions],
) -> Report:
    """
    Finds where and why backends disagree with the reference on a model. `backends` is as for
    `conform`. Inputs that are not given are made from the seed, with the sizes in `dims`.

    `tolerance` bounds the largest error over an output's largest value. If it is given, only the
    outputs decide whether the report passes. Saved reports and repros hold made-up numbers in
    place of your inputs and weights, unless `include_data` is set.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise InvalidArgumentError(f"tolerance must be a finite number from 0 up, not {tolerance}")
    request = make_request(backends, options)
    positional, named = split_inputs(inputs)
    definition = model._definition if isinstance(model, Model) else Definition.read(model)
    if definition.replaceable.intersection(named):
        # A runner gets the file, and with it the weights that the file has.
        raise InvalidArgumentError("diff cannot replace a weight; change it in the model")
    ordered = definition.order_inputs(positional, named)
    limit = None if tolerance is None else float(tolerance)
    arguments = definition.native, ordered, dimension_sizes(dims), limit, bool(include_data)
    return run_suite(_native.diff, request, *arguments)
