"""Checks that Samewise gives ONNX Runtime's outputs on real models, and that `diff` clears it.

By default onednn runs alone, so a model passes only if none of it falls to the reference.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import samewise
import workloads
from agreement import error_of, tolerance_for
from runtimes import Job, open_onnxruntime, open_samewise

DECODED_TOKENS = 30


def with_logits(path: Path, folder: Path) -> Path:
    """A final softmax hides errors in the small scores, so a copy also gives out its input."""
    model = onnx.load(path)
    outputs = {port.name for port in model.graph.output}
    logits = [
        n.input[0] for n in model.graph.node if n.op_type == "Softmax" and n.output[0] in outputs
    ]
    if not logits:
        return path
    for name in logits:
        model.graph.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        )
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def compare(job: Job, steps: int) -> tuple[float, workloads.Arrays]:
    """The worst error, and the last inputs. In decoding, each runtime follows its own tokens."""
    ours, theirs = open_samewise(job), open_onnxruntime(job)
    inputs = job.inputs
    errors = []
    for got, expected in zip(
        *(workloads.decode(run, inputs, steps) for run in (ours, theirs)), strict=True
    ):
        errors.append(error_of(got, expected))
        if len(errors) < steps:
            inputs = workloads.next_token_inputs(inputs, expected)
    return float(np.max(errors)), inputs


def diff_clears(model: Path, inputs: workloads.Arrays, flags: list[str], folder: Path) -> bool:
    np.savez(folder / "inputs.npz", allow_pickle=False, **inputs)
    command = ["samewise", "diff", str(model), *flags]
    done = subprocess.run([*command, "--input", str(folder / "inputs.npz")], capture_output=True)
    if done.returncode != 0:
        sys.stderr.buffer.write(done.stdout + done.stderr)
    return done.returncode == 0


def passes(name: str, arguments: argparse.Namespace, folder: Path) -> bool:
    workload, model = workloads.find(name, arguments.folder)
    threads = len(os.sched_getaffinity(0))
    job = Job(with_logits(model, folder), workload.inputs(), threads, backends=arguments.backends)
    try:
        error, inputs = compare(job, DECODED_TOKENS if workload.decodes else 1)
    except samewise.Error as failure:
        print(f"{name:24} FAILS: {failure}")
        return False
    is_good = error <= tolerance_for(workload.is_quantised)
    line = f"{name:24} off by {error:.1e} of the largest value  {'ok' if is_good else 'DIFFERS'}"
    if arguments.diff:
        start = time.perf_counter()
        # A runner may do what ONNX leaves open.
        judged = [arguments.runner] if arguments.runner else [arguments.backends, "--strict"]
        is_clear = diff_clears(model, inputs, ["--backends", *judged], folder)
        line += (
            f"  diff {'clears it' if is_clear else 'FAILS'} in {time.perf_counter() - start:.0f} s"
        )
        is_good &= is_clear
    print(line, flush=True)
    return is_good


def all_names(folder: Path) -> list[str]:
    """One workload for each model in the folder."""
    named = {workload.model: name for name, workload in reversed(workloads.WORKLOADS.items())}
    return [named.get(path.stem, path.stem) for path in sorted(folder.glob("*.onnx"))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="default: each model in the folder")
    parser.add_argument("--folder", type=Path, default=workloads.MODELS)
    parser.add_argument("--backends", default="onednn")
    parser.add_argument("--runner", help="what `diff` judges instead, such as onnxruntime")
    parser.add_argument("--diff", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    names = arguments.names or all_names(arguments.folder)
    if not names:
        parser.error(f"{arguments.folder} has no model; run bench/export or bench/fill_light.py")
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [passes(name, arguments, Path(folder)) for name in names]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
