"""Writes the tests of the onnx package into a folder, for the node test and the fuzzer.

The package builds its node tests in memory. Each gets a folder here, as the others have there.
"""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import DATA_DIR, load_model_tests


def write_case(case: TestCase, folder: Path) -> None:
    assert case.model is not None
    assert case.data_sets is not None
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(case.model.SerializeToString())
    (folder / "tolerance.txt").write_text(f"{case.rtol} {case.atol}\n")
    [(inputs, outputs)] = case.data_sets
    graph = case.model.graph
    for role, ports, values in (("input", graph.input, inputs), ("output", graph.output, outputs)):
        for index, (port, value) in enumerate(zip(ports, values, strict=False)):
            if not port.type.HasField("tensor_type"):
                continue
            is_proto = isinstance(value, TensorProto)
            tensor = value if is_proto else numpy_helper.from_array(np.asarray(value))
            (data / f"{role}_{index}.pb").write_bytes(tensor.SerializeToString())


def main(root: Path) -> None:
    for kind in ("node", "simple"):
        shutil.rmtree(root / kind, ignore_errors=True)
    # Some cases overflow or divide by zero on purpose.
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    for case in cases:
        write_case(case, root / "node" / case.name)
    shutil.copytree(Path(DATA_DIR) / "simple", root / "simple")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
