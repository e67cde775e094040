"""The time and the memory that comparing two large files takes, with the process's start."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

from conversion_pair import CheckError, Figure, Figures, Pair

MOST_SECONDS = 30
MOST_TIMES_THE_FILES = 2

SCRIPT = """
import sys, numpy, samewise
original, converted, inputs, report = sys.argv[1:]
samewise.diff(original, dict(numpy.load(inputs)), converted=converted).save(report)
"""


def cost_of(command: list[str | Path]) -> tuple[float, int]:
    """Seconds, and peak resident bytes. Linux starts a child's peak at its parent's."""
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, _, usage = os.wait4(process.pid, 0)
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def check_cost(pair: Pair) -> Figures:
    models = [pair.original, pair.converted]
    joint_size = sum(path.stat().st_size for path in models)
    inputs, report = pair.sample_files("long")[0], pair.scratch / f"{pair.name}.json"
    commands: dict[str, list[str | Path]] = {
        "the command": ["samewise", "diff", *models, "--input", inputs, "--json", report],
        "Python": [sys.executable, "-c", SCRIPT, *models, inputs, report],
    }
    for way, command in commands.items():
        report.unlink(missing_ok=True)
        seconds, peak = cost_of(command)
        if not report.exists():
            raise CheckError(f"{way} writes no report")
        outputs = json.loads(report.read_text())["comparisons"][0]["outputs"]
        yield Figure(
            f"{way} takes {seconds:.1f} s and {peak / 2**20:.0f} MiB, {peak / joint_size:.2f} "
            f"times the two files (outputs: {outputs})",
            outputs in ("agree", "differ")
            and seconds < MOST_SECONDS
            and peak <= MOST_TIMES_THE_FILES * joint_size,
        )
