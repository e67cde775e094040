"""Checks `samewise diff ORIGINAL CONVERTED` on real conversions, which its first run makes.

It exits 1 if a figure misses its target.
"""

import argparse
import logging
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import workloads
from conversion_cost import check_cost
from conversion_f16 import check_overflows, check_passes
from conversion_int8 import check_quantised
from conversion_pair import CheckError, Figure, Figures, Pair

BENCH = Path(__file__).parent
EXPORTS = ["bert", "t5_encoder", "minilm", "resnet18.a1_in1k"]
CHECKS: dict[str, Callable[[Pair], Figures]] = {
    # These come first, while this process is too small to count in its children's peaks.
    "bert.f16": check_cost,
    "bert.int8": check_cost,
    "bert.slim": check_cost,
    "t5_encoder.f16": check_overflows,
    "t5_encoder.f16_io": check_overflows,
    "minilm.f16": check_passes,
    "minilm.slim": check_passes,
    "minilm.fused": check_passes,
    "minilm.int8": check_quantised,
    "resnet18.qdq": check_quantised,
    "resnet18.qoperator": check_quantised,
}


def make_models(folder: Path) -> None:
    for stale in [*folder.glob("*.trials.json"), *folder.glob("*.ranges.json")]:
        stale.unlink()
    python: list[str | Path] = [BENCH / ".env/bin/python", "-B"]
    commands: list[list[str | Path]] = [
        [BENCH / "export", *EXPORTS, "--folder", folder],
        [*python, BENCH / "conversion_inputs.py", folder],
        [*python, BENCH / "convert_models.py", folder, *CHECKS],
    ]
    for command in commands:
        subprocess.run(command, check=True, stdout=sys.stderr)


def figures_of(pair: Pair) -> Figures:
    try:
        yield from CHECKS[pair.name](pair)
    except CheckError as failure:
        yield Figure(str(failure), False)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(CHECKS)}")
    parser.add_argument("--folder", type=Path, default=workloads.MODELS / "conversions")
    parser.add_argument("--keep", type=Path, help="a folder for the reports and repaired files")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - CHECKS.keys():
        parser.error(f"{' '.join(sorted(unknown))}: the names are {' '.join(CHECKS)}")
    names = [name for name in CHECKS if name in (arguments.names or CHECKS)]
    if not all((arguments.folder / f"{name}.onnx").exists() for name in names):
        make_models(arguments.folder)

    logging.disable(logging.WARNING)  # The quantiser repeats its advice for each trial.
    passes = True
    with tempfile.TemporaryDirectory() as temporary:
        scratch = arguments.keep or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        for name in names:
            for figure in figures_of(Pair(name, arguments.folder, scratch)):
                print(f"{'ok' if figure.passes else 'FAILS':6}{name:20}{figure.text}", flush=True)
                passes &= figure.passes
    return 0 if passes else 1


if __name__ == "__main__":
    sys.exit(main())
