"""`conform` and `diff`."""

import math
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from . import _native
from ._model import Definition, Inputs, Model, Source, dimension_sizes, split_inputs
from ._options import (
    Modes,
    Names,
    PathLike,
    allow_bits,
    existing_path,
    name_list,
    path_bytes,
    thread_count,
    whole,
)
from ._plugins import context
from ._report import Report
from .errors import InvalidArgumentError

Level: TypeAlias = Literal["quick", "full", "exhaustive"]


class RunOptions(TypedDict, total=False):
    """What `conform` and `diff` both take."""

    threads: int | None
    allow: Modes
    seed: int
    timeout: float
    """The seconds after which one case has hung; by default 20."""
    strict: bool
    """Whether an `open` verdict fails the run too."""
    baseline: PathLike | None
    """An earlier JSON report, whose findings do not fail the run."""
    repro: PathLike | None
    """A folder in which each finding is written as a small ONNX model."""
    progress: Callable[[int, int], object] | None
    """Called with the steps that are done, and their total."""


def make_request(backends: Names, options: RunOptions) -> _native.Request:
    if unknown := options.keys() - RunOptions.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}")
    timeout = options.get("timeout", 20)
    if not 0 < timeout <= 1e6:
        raise InvalidArgumentError(f"timeout must be above 0 and at most 1e6, but is {timeout}")
    baseline, repro = options.get("baseline"), options.get("repro")
    return _native.Request(
        backends=name_list(backends, "backends"),
        threads=thread_count(options.get("threads")),
        allow=allow_bits(options.get("allow")),
        timeout=float(timeout),
        seed=whole(options.get("seed", 0), "seed", most=2**64 - 1),
        strict=bool(options.get("strict")),
        baseline=b"" if baseline is None else existing_path(baseline),
        repro=b"" if repro is None else path_bytes(repro),
        python=os.fsencode(sys.executable or ""),
        progress=options.get("progress"),
    )


def _judged(command: Callable[..., None], *arguments: Any) -> Report:
    native = _native.Report()
    try:
        command(native, context(), *arguments)
    except KeyboardInterrupt as interruption:
        interruption.report = Report(native)  # type: ignore[attr-defined]
        interruption.add_note("The results so far are in this exception's `report`.")
        raise
    return Report(native)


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

    A backend is a name, a plugin's path, "onnxruntime", "openvino" or the path of a runner's .py
    file; by default every available plugin. `case` is an id or the start of one. `shard` is
    (I, N) or "I/N", with I from 1. `executor="ray"` spreads the cases over a Ray cluster.
    """
    request = make_request(backends, options)
    op_names = name_list(ops, "ops")
    if executor == "ray":
        if shard is not None or options.get("repro") is not None:
            raise InvalidArgumentError('executor="ray" takes neither shard nor repro')
        from ._ray import conform_on_ray

        selection = {"ops": op_names, "case": case, "level": level}
        return conform_on_ray(name_list(backends, "backends"), selection, options)
    if executor != "local":
        raise InvalidArgumentError(f'executor must be "local" or "ray", but is {executor!r}')
    share = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else shard
    return _judged(_native.conform, request, level, op_names, case or "", share or "")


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
    arranged = definition.arrange(positional, named)
    limit = None if tolerance is None else float(tolerance)
    arguments = definition.native, arranged, dimension_sizes(dims), limit, bool(include_data)
    return _judged(_native.diff, request, *arguments)
