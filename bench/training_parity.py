"""Checks the four training examples against PyTorch: first gradients, and each step's loss.

It needs a Python with PyTorch, and the examples on the PATH. PyTorch trains in f64, on the weights
and batches that the program recorded. docs/training.md derives the bounds.
"""

import argparse
import itertools
import json
import math
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from training_networks import NETWORKS
from training_twin import Tensors, Twin

MARGIN = 4
LOSS_TERMS = 4096  # A long sum is bounded as if it had this many.


@dataclass
class Outcome:
    losses: list[float]
    gradients: Tensors
    most_positions: int = 0

    def distances(self, truth: "Outcome") -> list[float]:
        """Relative: of the whole gradient, in the Euclidean norm; and then of each loss."""
        if self.gradients.keys() != truth.gradients.keys():
            raise ValueError("the two networks have different parameters")
        pairs = [(self.gradients[name], exact) for name, exact in truth.gradients.items()]
        error = math.hypot(*(float((found - exact).norm()) for found, exact in pairs))
        size = math.hypot(*(float(exact.norm()) for _, exact in pairs))
        losses = zip(self.losses, truth.losses, strict=True)
        return [error / size, *(abs(found - exact) / exact for found, exact in losses)]


def run_samewise(command: list[str], folder: Path) -> Outcome:
    report = folder / "report.json"
    files = ["--record", str(folder), "--json", str(report)]
    subprocess.run([*command, *files], check=True, stdout=subprocess.DEVNULL)
    gradients = {n: g for file in folder.glob("gradients-*") for n, g in load_file(file).items()}
    return Outcome(json.loads(report.read_text())["losses"], gradients)


def run_pytorch(program: str, folder: Path, is_small: bool, unit: float) -> Outcome:
    def widened(name: str) -> Tensors:
        tensors = load_file(folder / f"{name}.safetensors").items()
        return {n: t.double() if t.is_floating_point() else t for n, t in tensors}

    weights = {
        n: w.clone().requires_grad_("running_" not in n) for n, w in widened("weights").items()
    }
    batches = [widened(f"batch-{i}") for i in range(len(list(folder.glob("batch-*"))))]
    net = Twin(weights, load_file(folder / "batch-0.safetensors")["0"].dtype, unit)
    in_order = [[batch[key] for key in sorted(batch)] for batch in batches]
    losses = list(NETWORKS[program](net, in_order, is_small))
    return Outcome(losses, net.first_gradients, net.most_positions)


def check(program: str, dtype: str, arguments: argparse.Namespace, folder: Path) -> bool:
    backends = "reference" if dtype == "f64" else arguments.backends
    command = [program, "--backends", backends, "--steps", str(arguments.steps)]
    command += ["--small"] * (not arguments.full) + ["--f64"] * (dtype == "f64")
    command += ["--batch", str(arguments.batch)] * (arguments.batch is not None)
    ours = run_samewise(command, folder)
    truth = run_pytorch(program, folder, not arguments.full, 0)
    unit = 2.0 ** (-53 if dtype == "f64" else -24)
    torch.manual_seed(0)
    trials = [
        run_pytorch(program, folder, not arguments.full, unit).distances(truth)
        for _ in range(arguments.trials)
    ]
    gradient, *losses = (max(column) for column in zip(*trials, strict=True))
    spreads = [gradient, *itertools.accumulate(losses, max)]
    # The last sum of each figure is not shaken, so its error is added here.
    terms = [max(truth.most_positions, LOSS_TERMS), *[LOSS_TERMS] * len(losses)]
    bounds = [MARGIN * s + unit * math.sqrt(n) for s, n in zip(spreads, terms, strict=True)]
    pairs = list(zip(ours.distances(truth), bounds, strict=True))
    agrees = all(found <= bound for found, bound in pairs)
    cells = [f"{pairs[i][0]:.0e} ({pairs[i][1]:.0e})" for i in (0, 1, min(3, arguments.steps), -1)]
    share = max(found / bound for found, bound in pairs)
    verdict = f"{share:.2f}" + ("" if agrees else ": DIFFERS")
    print("|", " | ".join([program, f"{dtype}, {backends}", *cells, verdict]), "|", flush=True)
    return agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", nargs="+", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--types", nargs="+", choices=["f64", "f32"], default=["f64", "f32"])
    parser.add_argument("--backends", default="onednn", help="for f32; f64 runs on the reference")
    parser.add_argument("--full", action="store_true", help="the real sizes, which take minutes")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--trials", type=int, default=4, help="shaken runs, which give the bounds")
    arguments = parser.parse_args()
    if min(arguments.steps, arguments.trials) < 1:
        parser.error("counts must be at least 1")
    print("Relative distances from PyTorch in f64, with their bounds in brackets.\n")
    print("| Program | Run | Gradient | Loss 1 | Loss 3 | Last loss | Largest share of a bound |")
    print("|---|---|---|---|---|---|---|")
    verdicts = []
    for program, dtype in itertools.product(arguments.programs, arguments.types):
        with tempfile.TemporaryDirectory() as folder:
            verdicts.append(check(program, dtype, arguments, Path(folder)))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as failure:
        sys.exit(failure.returncode)
