"""Runs a model on ONNX Runtime, and times it as `samewise bench` does.

As a program it writes the same JSON. It imports no more than a user's program would.
"""

import argparse
import json
import os
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


def open_session(model: Path, threads: int | None = None) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.intra_op_num_threads = threads or len(os.sched_getaffinity(0))
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])


def make_images(session: Any, batch: int) -> Arrays:
    """Seeded normal noise for each input. Every open dimension gets the size `batch`."""
    random = np.random.default_rng(0)
    return {
        port.name: random.standard_normal(
            [size if isinstance(size, int) else batch for size in port.shape], dtype=np.float32
        )
        for port in session.get_inputs()
    }


def peak_memory_mib() -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--input", type=Path, required=True)
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--json", type=Path, required=True)
    arguments = parser.parse_args()

    # Samewise's process has no Python in it, so that share of the memory is not counted here.
    python_mib = peak_memory_mib()
    inputs = dict(np.load(arguments.input))
    __import__("onnxruntime")

    start = time.perf_counter()
    session = open_session(arguments.model, arguments.threads)
    compile_ms = (time.perf_counter() - start) * 1000
    times = []
    for _ in range(arguments.runs + 1):
        start = time.perf_counter()
        session.run(None, inputs)
        times.append((time.perf_counter() - start) * 1000)
    figures = {
        "compile_ms": compile_ms,
        "first_run_ms": times[0],
        "median_ms": statistics.median(times[1:]),
        "peak_memory_mib": peak_memory_mib() - python_mib,
    }
    arguments.json.write_text(json.dumps(figures))


if __name__ == "__main__":
    main()
