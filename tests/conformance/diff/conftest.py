"""Runs `samewise diff` on a model that is written in ONNX's text form."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser


@dataclass
class Answer:
    status: int
    text: str
    report: Any

    @property
    def summary(self):
        return self.text.splitlines()[:2]

    @property
    def verdicts(self):
        return {result["verdict"] for result in self.report["results"]}


@pytest.fixture
def model_of():
    def make(text, weights=None, opset=20):
        imports = f'"": {opset}, "com.microsoft": 1'
        model = parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {text}")
        for node in model.graph.node:
            node.name = node.output[0]
        for name, array in (weights or {}).items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model

    return make


@pytest.fixture
def ask(tmp_path):
    def run(model, inputs, backends, *flags):
        onnx.save(model, tmp_path / "m.onnx")
        np.savez(tmp_path / "inputs.npz", **inputs)
        report = tmp_path / "r.json"
        report.unlink(missing_ok=True)
        command = ["samewise", "diff", "m.onnx", "--input", "inputs.npz", "--backends", backends]
        done = subprocess.run(
            [*command, "--json", report, *flags], cwd=tmp_path, capture_output=True, text=True
        )
        fields = json.loads(report.read_text()) if report.exists() else None
        return Answer(done.returncode, done.stdout + done.stderr, fields)

    return run


@pytest.fixture
def runner(tmp_path):
    """Writes a runner that is ONNX Runtime, but changes `y`, the first result of an op."""

    def write(op, change, name="mine"):
        (tmp_path / f"{name}.py").write_text(f"""
import types, numpy as np, onnxruntime

def prepare(model, device="CPU"):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [port.name for port in session.get_inputs()]

    def run(inputs):
        y, *rest = session.run(None, dict(zip(names, inputs)))
        if any(node.op_type == {op!r} for node in model.graph.node):
            y = np.asarray({change}, y.dtype)
        return [y, *rest]

    return types.SimpleNamespace(run=run)
""")
        return f"{name}.py"

    return write
