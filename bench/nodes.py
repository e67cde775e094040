"""Times each imported ONNX op beside ONNX Runtime, as a model of one node, on one thread.

A figure is the least CPU time of several calls from Python, which the runtimes take in turns.
It fails if the outputs differ, or if an imported op has no case in node_cases/.
"""

import argparse
import re
import statistics
import time
from collections.abc import Callable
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
from onnxruntime.capi import onnxruntime_pybind11_state as peer_errors

TURNS = 3
TURN_SECONDS = 0.005
NOT_IMPLEMENTED = (peer_errors.NotImplemented, peer_errors.Fail, peer_errors.InvalidGraph)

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


def in_onnxruntime(model: bytes, inputs: dict[str, Array]) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, inputs)


def in_samewise(model: bytes, inputs: dict[str, Array]) -> Run:
    loaded = samewise.load(model, threads=1)
    return lambda: loaded.run(inputs)


def least_seconds(run: Run) -> float:
    times: list[float] = []
    while sum(times) < TURN_SECONDS and len(times) < 50:
        start = time.thread_time()
        run()
        times.append(time.thread_time() - start)
    return min(times)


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
    arguments = parser.parse_args()
    if missing := imported_ops() - {case.op for case in CASES} - NOTHING_TO_TIME:
        raise SystemExit(f"these imported ops have no case: {' '.join(sorted(missing))}")

    timings, without_peer, differing = [], [], []
    for case in (case for case in CASES if re.search(arguments.filter, case.label)):
        model, inputs = case.build()
        ours = in_samewise(model, inputs)
        outputs = list(ours())
        try:
            theirs = in_onnxruntime(model, inputs)
        except NOT_IMPLEMENTED:
            without_peer.append(f"{least_seconds(ours) * 1e6:17.0f} {'':9}  {case.label}")
            continue
        if not agree(case, outputs, theirs()):
            differing.append(case.label)
        del outputs
        turns = [(least_seconds(ours), least_seconds(theirs)) for _ in range(TURNS)]
        timings.append(Timing(case.label, *map(min, zip(*turns, strict=True))))

    print(f"  ratio   Samewise  ORT {onnxruntime.__version__}, in microseconds")
    print(*sorted(timings, key=lambda timing: -timing.ratio)[: arguments.worst], sep="\n")
    if without_peer:
        print("ONNX Runtime cannot load:", *without_peer, sep="\n")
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
