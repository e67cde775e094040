"""Times Samewise, ONNX Runtime, OpenVINO and PyTorch on the same models, in one run.

They take turns, each in a fresh process, so that neither threads nor the machine's drift favour
one. A turn counts only if its outputs are ONNX Runtime's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import workloads
from agreement import error_of, tolerance_for
from runtimes import RUNTIMES, Job, open_onnxruntime
from tables import Result, print_tables

HERE = Path(__file__).parent
DEFAULT_WORKLOADS = list(workloads.WORKLOADS)[:8]
F32 = ["samewise", "onnxruntime", "openvino", "pytorch_frozen", "pytorch_optimised"]
BF16 = ["samewise_bf16", "openvino_default"]


def python_for(runtime: str, arguments: argparse.Namespace) -> Path:
    is_here = RUNTIMES[runtime].package in ("samewise", "onnxruntime")
    return Path(sys.executable if is_here else arguments.peers_python)


def flops_and_peak(model: Path, folder: Path, threads: int) -> tuple[float, float]:
    """The operations of a run, and the machine's peak at this moment in GFLOP/s."""
    report = folder / "bench.json"
    command = ["samewise", "bench", str(model), "--input", str(folder / "inputs.npz")]
    options = ["--threads", str(threads), "--runs", "1", "--json", str(report)]
    subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
    figures = json.loads(report.read_text())
    return figures["flops"], figures["peak_gflops"]


def measure(name: str, arguments: argparse.Namespace, folder: Path) -> Result:
    workload, model = workloads.find(name, arguments.folder)
    inputs = workload.inputs()
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    expected = open_onnxruntime(Job(model, inputs, arguments.threads))(inputs)
    has_network = model.with_suffix(".pt").is_file()
    runtimes = [r for r in arguments.runtimes if has_network or RUNTIMES[r].package != "torch"]

    result = Result(name, workload.is_quantised)
    options = ["--threads", str(arguments.threads), "--seconds", str(arguments.seconds)]
    options += ["--decode"] * workload.decodes
    for turn in range(arguments.turns):
        for runtime in runtimes:
            if runtime in result.failures:
                continue
            print(f"{name}: {runtime}, turn {turn + 1}", file=sys.stderr)
            python = python_for(runtime, arguments)
            command = [python, "-B", "-W", "ignore", HERE / "turn.py", runtime, model, folder]
            done = subprocess.run([*map(str, command), *options], capture_output=True, text=True)
            if done.returncode != 0:
                last_line = done.stderr.strip().rpartition("\n")[2]
                result.failures[runtime] = last_line or f"exit status {done.returncode}"
                continue
            error = error_of(list(np.load(folder / "outputs.npz").values()), expected)
            if not error <= tolerance_for(workload.is_quantised or runtime in BF16):
                result.failures[runtime] = f"its outputs are off by {error:.1e} of their largest"
                continue
            figures = json.loads((folder / "figures.json").read_text())
            result.turns.setdefault(runtime, []).append(figures)
        if not workload.decodes and not workload.is_quantised and arguments.peak:
            result.flops, peak = flops_and_peak(model, folder, arguments.threads)
            result.peak_gflops = max(result.peak_gflops, peak)
    return result


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"models, or {', '.join(workloads.GROUPS)}; default: {' '.join(DEFAULT_WORKLOADS)}",
    )
    parser.add_argument("--folder", type=Path, default=workloads.MODELS)
    parser.add_argument("--runtimes", help=f"of {','.join(RUNTIMES)}; the first is compared")
    parser.add_argument("--bf16", action="store_true", help="against OpenVINO's default mode")
    parser.add_argument("--peers-python", type=Path, default=HERE / ".env" / "bin" / "python")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of timed runs in each turn")
    parser.add_argument("--peak", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    default = BF16 if arguments.bf16 else F32
    arguments.runtimes = arguments.runtimes.split(",") if arguments.runtimes else default
    for runtime in arguments.runtimes:
        if runtime not in RUNTIMES:
            parser.error(f"there is no runtime {runtime}")
        if not python_for(runtime, arguments).is_file():
            parser.error(f"{arguments.peers_python} is missing; bench/export installs the peers")
    if min(arguments.threads, arguments.turns) < 1:
        parser.error("counts must be at least 1")

    names = workloads.expand_groups(arguments.names) or DEFAULT_WORKLOADS
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(name, arguments, Path(folder)) for name in names]
    print_tables(results, arguments.runtimes)
    return 1 if any(arguments.runtimes[0] in result.failures for result in results) else 0


if __name__ == "__main__":
    sys.exit(main())
