"""Times a ResNet-50 training step in Samewise and in PyTorch, in one run, and compares memory.

Both start from the same weights, and take turns in fresh processes. PyTorch runs eagerly, with its
fused SGD, in each of its settings; Samewise is compared with the fastest, and with the leanest.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
WARM_UP = 2  # Steps that are not timed. They allocate the gradients and the momentum.
# By default glibc gives large blocks back to the system, and PyTorch faults them in at each step.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
SETTINGS = {
    "channels_last": ("channels_last", {}),
    "channels_last_kept_heap": ("channels_last", KEEP_MEMORY),
    "channels_first": ("contiguous_format", {}),
}

Turn = dict[str, Any]


def measure(command: list[object], environment: dict[str, str]) -> Turn:
    printed = subprocess.check_output([str(part) for part in command], env=os.environ | environment)
    turn: Turn = json.loads(printed)
    return turn


def take_turns(arguments: argparse.Namespace, weights: Path) -> dict[str, list[Turn]]:
    sizes = [arguments.batch, WARM_UP + arguments.steps, arguments.threads]
    ours = ["training_step", arguments.backend]
    measure([*ours, arguments.batch, 0, arguments.threads, weights], {})
    turns: dict[str, list[Turn]] = {name: [] for name in ("samewise", *arguments.settings)}
    for turn in range(arguments.turns):
        print(f"turn {turn + 1} of {arguments.turns}", file=sys.stderr)
        turns["samewise"].append(measure([*ours, *sizes], {}))
        for name in arguments.settings:
            layout, environment = SETTINGS[name]
            peer = [arguments.peers_python, "-B", HERE / "training_torch.py", layout]
            turns[name].append(measure([*peer, *sizes, weights], environment))
    return turns


def report(turns: dict[str, list[Turn]]) -> int:
    times, peaks = {}, {}
    print("| Runtime | Step, ms | Peak memory, MiB | First and last loss |\n|---|---|---|---|")
    for name, runs in turns.items():
        all_ms = [step["ms"] for run in runs for step in run["steps"][WARM_UP:]]
        times[name] = statistics.median(all_ms)
        peaks[name] = statistics.median(run["peak_mib"] for run in runs)
        steps = runs[0]["steps"]
        label = "Samewise" if name == "samewise" else f"PyTorch {runs[0]['version']}, {name}"
        print(
            f"| {label} | {times[name]:.0f} ({min(all_ms):.0f} to {max(all_ms):.0f}) "
            f"| {peaks[name]:.0f} | {steps[0]['loss']:.5f}, {steps[-1]['loss']:.5f} |"
        )
    time_ratio = times.pop("samewise") / min(times.values())
    memory_ratio = peaks.pop("samewise") / min(peaks.values())
    print(f"\nSamewise takes {time_ratio:.2f} times the time of the fastest PyTorch,", end=" ")
    print(f"and {memory_ratio:.2f} times the memory of the leanest.")
    print(f"It compiled the step in {turns['samewise'][0]['compile_ms']:.0f} ms.")

    # The loss after one update shows that both did the same work.
    after_update = [runs[0]["steps"][1]["loss"] for runs in turns.values()]
    if all(math.isclose(loss, after_update[0], rel_tol=1e-3) for loss in after_update):
        return 0
    print(f"The losses differ, so these figures do not count: {after_update}", file=sys.stderr)
    return 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="onednn")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=4, help="timed steps in each turn")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--peers-python", type=Path, default=HERE / ".env" / "bin" / "python")
    arguments = parser.parse_args()
    if not arguments.peers_python.is_file():
        parser.error(f"{arguments.peers_python} is missing; bench/export installs PyTorch")
    if min(arguments.batch, arguments.steps, arguments.turns, arguments.threads) < 1:
        parser.error("counts must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        return report(take_turns(arguments, Path(folder) / "resnet50.safetensors"))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
