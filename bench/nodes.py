"""Times each imported ONNX op beside ONNX Runtime, as a model of one node.

A figure is the least CPU time of several calls from Python, which the runtimes take in turns.
It fails if the outputs differ, or if an imported op has no case in node_cases/. On shapes from a
seed ONNX Runtime can be the inexact one, so there outputs that are the reference's are only listed.
"""

import argparse
import contextlib
import re
import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnxruntime
import samewise
from agreement import error_of, tolerance_for
from node_cases import CASES, NOTHING_TO_TIME
from node_cases.case import Array, Case
from node_cases.variants import variants
from onnxruntime.capi import onnxruntime_pybind11_state as peer_errors

TURNS = 3
TURN_SECONDS = 0.005
REFUSALS = (
    *(peer_errors.NotImplemented, peer_errors.Fail, peer_errors.InvalidGraph),
    *(peer_errors.InvalidArgument, peer_errors.RuntimeException),
)

Run = Callable[[], Any]


@dataclass
class Timing:
    label: str
    ours: float
    theirs: float

    @property
    def ratio(self) -> float:
        return self.ours / self.theirs

    def __str__(self) -> str:
        return f"{self.ratio:7.2f} {self.ours * 1e6:9.0f} {self.theirs * 1e6:9.0f}  {self.label}"


def imported_ops() -> set[str]:
    """From the page that a test of the importer holds to its table."""
    page = (Path(__file__).parents[1] / "docs/onnx-ops.md").read_text()
    tables = page[page.index("## The standard domain") : page.index("## Where ONNX leaves it open")]
    return {
        (row.split(":")[0] + "." if re.match(r"(com|ai)\.", row) else "") + name
        for row, names in re.findall(r"^\| (.+?) \| (.+) \|$", tables, re.MULTILINE)
        for name in re.findall(r"\b[A-Z]\w+", names)
        if name != "Ops"
    }


def in_onnxruntime(model: bytes, inputs: dict[str, Array], threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Or its threads would spin on through Samewise's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def in_samewise(model: bytes, inputs: dict[str, Array], threads: int) -> Run:
    loaded = samewise.load(model, threads=threads)
    return lambda: loaded.run(inputs)


def least_seconds(run: Run, threads: int) -> float:
    clock = time.thread_time if threads == 1 else time.perf_counter
    times: list[float] = []
    while sum(times) < TURN_SECONDS and len(times) < 50:
        start = clock()
        run()
        times.append(clock() - start)
    return min(times)


def first_valid(candidates: Iterable[Case], threads: int) -> Case | None:
    """ONNX Runtime lets some invalid nodes pass, so both must take it."""
    for case in candidates:
        try:
            model, inputs = case.build()
            in_onnxruntime(model, inputs, threads)()
        except (*REFUSALS, ValueError):
            continue
        with contextlib.suppress(samewise.InvalidArgumentError):
            in_samewise(model, inputs, threads)()
            return case
    return None


def agree(case: Case, ours: list[Array], theirs: list[Array]) -> bool:
    if case.is_random:
        return [y.shape for y in ours] == [y.shape for y in theirs]
    is_coarse = case.is_coarse or any(y.dtype == np.float16 for y in theirs)
    got, expected = ([y.astype(np.float64) for y in outputs] for outputs in (ours, theirs))
    return error_of(got, expected) <= tolerance_for(is_coarse)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for the cases")
    parser.add_argument("--worst", type=int, default=25, help="how many cases to print")
    parser.add_argument("--seed", type=int, help="draws other sizes and axes for each case")
    parser.add_argument("--threads", type=int, default=1, help="with more, it times by the clock")
    arguments = parser.parse_args()
    if missing := imported_ops() - {case.op for case in CASES} - NOTHING_TO_TIME:
        raise SystemExit(f"these imported ops have no case: {' '.join(sorted(missing))}")

    threads, seed = arguments.threads, arguments.seed
    timings, without_peer = [], []
    differing: list[str] = []
    like_reference: list[str] = []
    for listed in (case for case in CASES if re.search(arguments.filter, case.label)):
        case = first_valid([listed] if seed is None else variants(listed, seed), threads)
        model, inputs = (case or listed).build()
        ours = in_samewise(model, inputs, threads)
        if case is None:
            without_peer.append(
                f"{least_seconds(ours, threads) * 1e6:17.0f} {'':9}  {listed.label}"
            )
            continue
        theirs = in_onnxruntime(model, inputs, threads)
        if not agree(case, list(ours()), theirs()):
            is_excused = seed is not None and agree(
                case, list(ours()), list(samewise.load(model, "reference").run(inputs))
            )
            (like_reference if is_excused else differing).append(case.label)
        turns = [[least_seconds(run, threads) for run in (ours, theirs)] for _ in range(TURNS)]
        timings.append(Timing(case.label, *map(min, zip(*turns, strict=True))))

    print(f"  ratio   Samewise  ORT {onnxruntime.__version__}, in microseconds")
    print(*sorted(timings, key=lambda timing: -timing.ratio)[: arguments.worst], sep="\n")
    if without_peer:
        print("ONNX Runtime cannot run:", *without_peer, sep="\n")
    if like_reference:
        print("The outputs are the reference's, not ONNX Runtime's:", *like_reference, sep="\n")
    if timings:
        ratios = [timing.ratio for timing in timings]
        print(
            f"{len(ratios)} cases: geometric mean {statistics.geometric_mean(ratios):.2f}, "
            f"{sum(ratio > 2 for ratio in ratios)} over 2"
        )
    if differing:
        raise SystemExit("\n".join(["the outputs differ:", *differing]))


if __name__ == "__main__":
    main()
