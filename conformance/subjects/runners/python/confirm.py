"""Runs repros on ONNX Runtime or OpenVINO directly, to confirm findings without Samewise.

Make them with `samewise conform --backends RUNTIME --repro FOLDER`. A wrong result is confirmed if
the runtime gives the recorded one again, and that is not the expected one.
"""

import argparse
import importlib
import multiprocessing
import sys
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]
CONFIRMED, NOT_CONFIRMED, RAISED = 0, 1, 3


def read_arrays(path: Path, ports: Any) -> Arrays:
    """NumPy's files hold the narrow floats as f32."""
    arrays = np.load(path) if len(ports) > 0 else {}
    types = [onnx.helper.tensor_dtype_to_np_dtype(p.type.tensor_type.elem_type) for p in ports]
    return [
        arrays[port.name].astype(dtype) if dtype.isbuiltin != 1 else arrays[port.name]
        for port, dtype in zip(ports, types, strict=True)
    ]


def compute(runtime: str, folder: Path, model: onnx.ModelProto) -> Arrays:
    inputs = read_arrays(folder / "inputs.npz", model.graph.input)
    runner = importlib.import_module(f"{runtime}_runner")
    ports = [*model.graph.input, *model.graph.output]
    types = [onnx.helper.tensor_dtype_to_np_dtype(p.type.tensor_type.elem_type) for p in ports]
    if any(dtype.isbuiltin != 1 for dtype in types):
        # The plain calls below take no bf16 or 8-bit floats.
        return list(runner.prepare(model).run(inputs))
    path = str(folder / "model.onnx")
    if runtime == "openvino":
        compiled = runner.CORE.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return list(compiled(inputs).to_tuple())
    feed = {port.name: array for port, array in zip(model.graph.input, inputs, strict=True)}
    return list(runner.onnxruntime.InferenceSession(path).run(None, feed))


def identical(ours: Arrays, theirs: Arrays) -> bool:
    """Any NaN equals any NaN, and the two zeros differ."""

    def bits(array: NDArray[Any]) -> bytes:
        is_nan = np.asarray(array != array)
        return bytes(array[~is_nan].tobytes() + is_nan.tobytes())

    return all(a.shape == b.shape and bits(a) == bits(b) for a, b in zip(ours, theirs, strict=True))


def run_and_exit(runtime: str, folder: Path) -> None:
    model = onnx.load(folder / "model.onnx")
    try:
        got = compute(runtime, folder, model)
    except Exception:
        sys.exit(RAISED)
    if not (folder / "actual.npz").exists():
        sys.exit(NOT_CONFIRMED)
    actual = read_arrays(folder / "actual.npz", model.graph.output)
    expected = read_arrays(folder / "expected.npz", model.graph.output)
    sys.exit(
        CONFIRMED if identical(got, actual) and not identical(got, expected) else NOT_CONFIRMED
    )


def is_confirmed(folder: Path) -> bool:
    runtime, _, verdict = (folder / "finding.txt").read_text().split()[:3]
    child = multiprocessing.get_context("fork").Process(target=run_and_exit, args=(runtime, folder))
    child.start()
    child.join(timeout=60)
    status = child.exitcode
    child.kill()
    if status is None or status < 0:
        return verdict == ("hang" if status is None else "crash")
    if status == RAISED:
        return verdict in ("error", "open") and not (folder / "actual.npz").exists()
    return status == CONFIRMED


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    repros = sorted(path.parent for path in parser.parse_args().folder.glob("*/finding.txt"))
    if not repros:
        parser.error("the folder holds no repros")
    doubtful = [repro for repro in repros if not is_confirmed(repro)]
    for repro in doubtful:
        print(f"not confirmed: {repro}")
    print(f"confirmed {len(repros) - len(doubtful)} of {len(repros)}")
    return 1 if doubtful else 0


if __name__ == "__main__":
    sys.exit(main())
