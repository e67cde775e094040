"""One runtime's turn in the benchmark, in a process of its own. compare.py starts it.

It leaves its figures in FOLDER/figures.json, and its first outputs in FOLDER/outputs.npz.
"""

import argparse
import importlib
import itertools
import json
import statistics
import time
from pathlib import Path

import numpy as np
from runtimes import RUNTIMES, Job
from workloads import decode

DECODED_TOKENS = 128
WARM_UP_RUNS = 2  # TorchScript optimises again in its second run.
FEWEST_RUNS = 3


def memory_mib(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runtime", choices=RUNTIMES)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path, help="holds inputs.npz")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--decode", action="store_true")
    arguments = parser.parse_args()
    runtime = RUNTIMES[arguments.runtime]
    inputs = dict(np.load(arguments.folder / "inputs.npz"))
    job = Job(arguments.model, inputs, arguments.threads, not arguments.decode)

    base_mib = memory_mib("VmRSS:")
    version = importlib.import_module(runtime.package).__version__
    start = time.perf_counter()
    run = runtime.open(job)
    if arguments.decode:
        steps = decode(run, inputs, DECODED_TOKENS + 1)
    else:
        steps = (run(inputs) for _ in itertools.count())
    outputs = next(steps)
    first_ms = (time.perf_counter() - start) * 1000
    np.savez(arguments.folder / "outputs.npz", *outputs)

    times: list[float] = []
    skipped = 0 if arguments.decode else WARM_UP_RUNS
    start = time.perf_counter()
    for _ in steps:
        times.append(time.perf_counter() - start)
        has_enough = len(times) >= skipped + FEWEST_RUNS and sum(times) >= arguments.seconds
        if has_enough and not arguments.decode:
            break
        start = time.perf_counter()
    # Each of a decoder's steps is a different job, so none may be left out of its figure.
    typical = statistics.mean if arguments.decode else statistics.median
    figures = {
        "version": version,
        "first_result_ms": first_ms,
        "run_ms": typical(times[skipped:]) * 1000,
        "peak_mib": memory_mib("VmHWM:") - base_mib,
    }
    (arguments.folder / "figures.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
