"""Runs `samewise diff` on two models that are written in ONNX's text form."""

import copy
import json
import subprocess
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser


@dataclass
class Compared:
    status: int
    text: str
    report: Any

    @property
    def summary(self):
        return self.text.splitlines()[:2]

    @property
    def places(self):
        return [finding["nodes"] for finding in self.report["findings"]]

    @property
    def causes(self):
        return [finding["cause"]["id"] for finding in self.report["findings"]]


@pytest.fixture
def model_of():
    """Each node is named as its first result."""

    def make(text, weights=None, opset=20):
        imports = f'"": {opset}, "com.microsoft": 1'
        model = parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> g {text}")
        for node in model.graph.node:
            node.name = node.output[0]
        read = {name for node in model.graph.node for name in node.input}
        for name, array in (weights or {}).items():
            if name in read:
                model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return model

    return make


@pytest.fixture
def renamed():
    """Gives every tensor a name that means nothing. The nodes keep theirs, for the test to read."""

    def rename(model):
        model = copy.deepcopy(model)
        graph, names = model.graph, {"": ""}

        def new(name):
            return names.setdefault(name, f"t{len(names) * 7919 % 10007}")

        for named in [*graph.input, *graph.output, *graph.initializer]:
            named.name = new(named.name)
        for node in graph.node:
            node.input[:], node.output[:] = map(new, node.input), map(new, node.output)
        del graph.value_info[:]
        return model

    return rename


@pytest.fixture
def compare(tmp_path):
    def run(original, converted, *samples, flags=()):
        onnx.save(original, tmp_path / "a.onnx")
        onnx.save(converted, tmp_path / "b.onnx")
        command = ["samewise", "diff", "a.onnx", "b.onnx", "--json", "r.json", *flags]
        for k, sample in enumerate(samples):
            np.savez(tmp_path / f"{k}.npz", **sample)
            command += ["--input", f"{k}.npz"]
        report = tmp_path / "r.json"
        report.unlink(missing_ok=True)
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        fields = json.loads(report.read_text()) if report.exists() else None
        return Compared(done.returncode, done.stdout + done.stderr, fields)

    return run
