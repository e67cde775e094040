"""Whether `diff` names the norms that overflow f16 and repairs them, and passes a sound model."""

from pathlib import Path

import numpy as np
import onnx
from agreement import error_of, tolerance_for
from conversion_pair import USES, Figure, Figures, Pair
from runtimes import Job, open_onnxruntime, open_samewise

LEAST_F16_SHARE = 0.8


def squares_overflow(pair: Pair) -> dict[str, bool]:
    """For each norm's Pow, whether ONNX Runtime's f32 result is beyond f16 on a given sample."""
    model = onnx.load(pair.original)
    squares = [node for node in model.graph.node if node.op_type == "Pow"]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in squares)
    path = pair.scratch / "squares.onnx"
    onnx.save(model, path)
    run = open_onnxruntime(Job(path, {}, threads=1))
    largest = np.max([[x.max() for x in run(sample)] for sample in pair.samples("given")], axis=0)
    with np.errstate(over="ignore"):
        overflows = np.isinf(largest.astype(np.float16))
    return {node.name: bool(x) for node, x in zip(squares, overflows, strict=True)}


def f16_share(path: Path) -> float:
    """Of the bytes of all constants."""
    graph = onnx.load(path).graph
    tensors = [a.t for node in graph.node for a in node.attribute if a.HasField("t")]
    arrays = [onnx.numpy_helper.to_array(x) for x in [*graph.initializer, *tensors]]
    return sum(x.nbytes for x in arrays if x.dtype == np.float16) / sum(x.nbytes for x in arrays)


def check_overflows(pair: Pair) -> Figures:
    findings = pair.diff_and_fix()["findings"]
    blamed = {node for x in findings if "overflow" in x["cause"]["id"] for node in x["nodes"]}
    norms = squares_overflow(pair)
    overflowing = {name for name, overflows in norms.items() if overflows}
    missed, wronged = overflowing - blamed, (norms.keys() - overflowing) & blamed
    yield Figure(
        f"{len(overflowing)} of {len(norms)} norms overflow; {len(overflowing & blamed)} of them "
        f"are named, and {len(wronged)} others",
        bool(overflowing) and not missed and not wronged,
    )

    if not pair.fixed.exists():
        yield Figure("--fix writes no file", False)
        return
    # ONNX Runtime computes these ops in f32 on a CPU, so it would pass the unrepaired file too.
    expected = pair.outputs(pair.original)
    unfixed, fixed = (pair.outputs(path, open_samewise) for path in (pair.converted, pair.fixed))
    limit = tolerance_for(has_coarse_steps=True)
    for use in USES:
        before, after = (error_of(x[use], expected[use]) for x in (unfixed, fixed))
        text = f"--fix takes the error on onednn from {before:.2g} to {after:.2g}, {use}"
        yield Figure(text, after <= limit and not before <= limit)
    share = f16_share(pair.fixed)
    yield Figure(f"{share:.3%} of the weights' bytes stay f16", share >= LEAST_F16_SHARE)


def check_passes(pair: Pair) -> Figures:
    status, _ = pair.diff()
    yield Figure(f"diff exits {status}", status == 0)
