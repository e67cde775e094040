"""Checks that Samewise gives ONNX Runtime's outputs for image classifiers.

Each output must agree within 1e-4 of its largest value. A final softmax hides errors in the small
scores, so its input is compared too.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from peer import Arrays, make_images, open_session

TOLERANCE = 1e-4


def with_logits(path: Path, folder: Path) -> Path:
    """The model, or a copy in which the input of a final softmax is an output too."""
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


def run_samewise(model: Path, inputs: Path, backends: str) -> Arrays | None:
    """None if it failed, and has said why."""
    outputs = inputs.with_name("outputs.npz")
    command = ["samewise", "run", str(model), "--backends", backends, "--input", str(inputs)]
    done = subprocess.run([*command, "--output", str(outputs)], stdout=subprocess.DEVNULL)
    return dict(np.load(outputs)) if done.returncode == 0 else None


def agrees(path: Path, backends: str, inputs: Path, batch: int = 1) -> bool:
    """Prints a line for each output, and leaves the inputs that it made in the file `inputs`."""
    model = with_logits(path, inputs.parent)
    session = open_session(model)
    images = make_images(session, batch)
    np.savez(inputs, allow_pickle=False, **images)
    names = [port.name for port in session.get_outputs()]
    expected = dict(zip(names, session.run(None, images), strict=True))
    del session
    got = run_samewise(model, inputs, backends)
    if got is None:
        return False

    verdicts = []
    for name, theirs in expected.items():
        largest = np.abs(theirs).max()
        error = np.abs(got[name] - theirs).max() / largest
        verdicts.append(got[name].shape == theirs.shape and error <= TOLERANCE)
        verdict = "ok" if verdicts[-1] else "DIFFERS"
        print(
            f"{path.stem:20} {name:16} largest {largest:<9.3g} off by {error:.1e} of it  {verdict}"
        )
    return all(verdicts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, help="default: all in bench/models")
    parser.add_argument("--backends", default="onednn")
    arguments = parser.parse_args()
    models = arguments.models or sorted((Path(__file__).parent / "models").glob("*.onnx"))
    if not models:
        parser.error("bench/models is empty; run bench/export or bench/fill_light.py first")
    with tempfile.TemporaryDirectory() as folder:
        verdicts = [agrees(path, arguments.backends, Path(folder, "inputs.npz")) for path in models]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
