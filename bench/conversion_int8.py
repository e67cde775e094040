"""Whether `diff` ranks a quantised model's layers as trying each does, and what `--fix` reaches."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from conversion_pair import USES, Figure, Figures, Pair
from convert_models import CONVERSIONS
from numpy.linalg import norm
from numpy.typing import NDArray

LEAST_SHARE_OF_BEST = 0.9
LEAST_COSINE = 0.99


def layers_of(pair: Pair) -> list[str]:
    """The original's nodes that have a matrix or a filter among their weights."""
    graph = onnx.load(pair.original).graph
    weights = {weight.name for weight in graph.initializer if len(weight.dims) > 1}
    return [
        node.name
        for node in graph.node
        if node.op_type in ("Conv", "Gemm", "MatMul", "Gather") and weights & set(node.input)
    ]


def ranked_by(report: dict[str, Any], layers: list[str]) -> list[str]:
    """The quantiser keeps a layer's name, or gives its nodes names that go on with "_quant"."""
    nodes = (node.partition("_quant")[0] for x in report["findings"] for node in x["nodes"])
    return list(dict.fromkeys(node for node in nodes if node in layers))


class Trials:
    """Puts layers back by quantising again without them. The errors are kept in the folder."""

    def __init__(self, pair: Pair) -> None:
        self.pair = pair
        self.expected = pair.outputs(pair.original)
        self.path = pair.converted.with_suffix(".trials.json")
        self.known: dict[str, dict[str, float]] = (
            json.loads(self.path.read_text()) if self.path.exists() else {}
        )

    def errors(self, layers: Sequence[str]) -> dict[str, float]:
        """For each use, the mean over its samples of the error's norm over the output's."""
        key = " ".join(sorted(layers))
        if key not in self.known:
            trial = self.pair.scratch / "trial.onnx"
            CONVERSIONS[self.pair.name.partition(".")[2]](
                self.pair.original, trial, excluded=layers
            )
            self.known[key] = {}
            for use, outputs in self.pair.outputs(trial).items():
                both = zip(outputs, self.expected[use], strict=True)
                self.known[key][use] = float(np.mean([norm(x - y) / norm(y) for x, y in both]))
            self.path.write_text(json.dumps(self.known, indent=1))
        return self.known[key]


def lowest_cosine(got: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    both = zip(got, expected, strict=True)
    return float(np.min([np.vdot(x, y) / norm(x) / norm(y) for x, y in both]))


def check_ranking(trials: Trials, report: dict[str, Any]) -> Figures:
    layers = layers_of(trials.pair)
    tenth = math.ceil(len(layers) / 10)
    best = sorted(layers, key=lambda layer: trials.errors([layer])["given"])[:tenth]
    first = ranked_by(report, layers)[:tenth]
    whole, without_best, without_first = (trials.errors(x) for x in ([], best, first))
    removed, most = (whole["given"] - x["given"] for x in (without_first, without_best))
    given, held_out = (
        " / ".join(f"{x[use]:.3g}" for x in (whole, without_first, without_best)) for use in USES
    )
    yield Figure(
        f"the first {len(first)} of {len(layers)} layers remove {removed / most:.0%} as much error "
        f"as the best {tenth} (none / first / best: {given}; held_out: {held_out})",
        removed >= LEAST_SHARE_OF_BEST * most > 0,
    )


def check_quantised(pair: Pair) -> Figures:
    trials = Trials(pair)
    yield from check_ranking(trials, pair.diff_and_fix())

    if not pair.fixed.exists():
        yield Figure("--fix writes no file", False)
        return
    unfixed, fixed = pair.outputs(pair.converted), pair.outputs(pair.fixed)
    sizes = [path.stat().st_size / 1e6 for path in (pair.converted, pair.fixed, pair.original)]
    for use in USES:
        before, after = (lowest_cosine(x[use], trials.expected[use]) for x in (unfixed, fixed))
        text = f"--fix takes the lowest cosine from {before:.4f} to {after:.4f}, {use}"
        yield Figure(text, after >= LEAST_COSINE)
    # Putting everything back would reach any cosine.
    text = "--fix takes the file from {:.1f} to {:.1f} MB; the original has {:.1f}".format(*sizes)
    yield Figure(text, sizes[1] < sizes[2])
