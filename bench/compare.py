"""Times Samewise and ONNX Runtime on one image classifier.

It checks the outputs first. The two then take turns, each in a fresh process, so that neither's
threads nor the machine's drift favour one. Each figure is the median over the turns.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from check import agrees

Figures = dict[str, float]
HERE = Path(__file__).parent


def measure(command: list[str], runs: int, folder: Path) -> Figures:
    report = folder / "figures.json"
    command = [*command, "--runs", str(runs), "--json", str(report)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    figures: Figures = json.loads(report.read_text())
    return figures


def median(turns: list[Figures], key: str) -> float:
    return statistics.median(turn[key] for turn in turns)


def print_row(name: str, turns: list[Figures]) -> None:
    times = [turn["median_ms"] for turn in turns]
    print(
        f"| {name} | {median(turns, 'median_ms'):.2f} ({min(times):.2f} to {max(times):.2f}) "
        f"| {median(turns, 'compile_ms'):.0f} | {median(turns, 'first_run_ms'):.0f} "
        f"| {median(turns, 'peak_memory_mib'):.0f} |"
    )


def compare(arguments: argparse.Namespace, folder: Path) -> int:
    inputs = folder / "inputs.npz"
    if not agrees(arguments.model, arguments.backends, inputs, arguments.batch):
        return 1
    shared = [str(arguments.model), "--input", str(inputs), "--threads", str(arguments.threads)]
    samewise = ["samewise", "bench", *shared, "--backends"]
    peer = [sys.executable, str(HERE / "peer.py"), *shared]
    ours, theirs = [], []
    for _ in range(arguments.turns):
        ours.append(measure([*samewise, arguments.backends], arguments.runs, folder))
        theirs.append(measure(peer, arguments.runs, folder))

    print(f"\n{arguments.model.name}, batch {arguments.batch}, {arguments.threads} threads\n")
    print("| Runtime | Run, ms | Load and compile, ms | First run, ms | Peak memory, MiB |")
    print("|---|---|---|---|---|")
    print_row(f"Samewise, {arguments.backends}", ours)
    print_row(f"ONNX Runtime {version('onnxruntime')}", theirs)
    if arguments.reference:
        print_row("Samewise, reference", [measure([*samewise, "reference"], 1, folder)])
    ratio = median(theirs, "median_ms") / median(ours, "median_ms")
    print(f"\nSamewise has {ratio:.2f} times ONNX Runtime's speed.")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=HERE / "models" / "resnet50.onnx")
    parser.add_argument("--backends", default="onednn")
    parser.add_argument("--batch", type=int, default=1, help="the size of each open dimension")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--runs", type=int, default=40, help="timed runs in each turn")
    parser.add_argument("--reference", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    if not arguments.model.is_file():
        parser.error(f"{arguments.model} is missing; bench/export makes ResNet-50")
    if min(arguments.batch, arguments.threads, arguments.turns, arguments.runs) < 1:
        parser.error("counts must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        return compare(arguments, Path(folder))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
