"""Runs the conformance suite in this process."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from . import _native
from ._options import (
    Modes,
    Names,
    PathLike,
    allow_bits,
    checked_int,
    existing_path,
    name_list,
    path_bytes,
    thread_count,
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
        seed=checked_int(options.get("seed", 0), "seed", most=2**64 - 1),
        strict=bool(options.get("strict")),
        baseline=b"" if baseline is None else existing_path(baseline),
        repro=b"" if repro is None else path_bytes(repro),
        python=os.fsencode(sys.executable or ""),
        progress=options.get("progress"),
    )


def run_suite(command: Callable[..., None], *arguments: Any) -> Report:
    native = _native.Report()
    try:
        command(native, context(), *arguments)
    except KeyboardInterrupt as interruption:
        interruption.report = Report(native)  # type: ignore[attr-defined]
        interruption.add_note("The results so far are in this exception's `report`.")
        raise
    return Report(native)


def conform_locally(
    backends: Names,
    ops: Sequence[str],
    case: str | None,
    level: Level,
    shard: str | tuple[int, int] | None,
    **options: Unpack[RunOptions],
) -> Report:
    request = make_request(backends, options)
    share = "/".join(map(str, shard)) if isinstance(shard, tuple | list) else shard
    return run_suite(_native.conform, request, level, ops, case or "", share or "")
