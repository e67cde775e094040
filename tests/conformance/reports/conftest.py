"""Runners with planted faults, and large reports that cost no run."""

import json
import subprocess

import pytest

RUNNER = """
import types
import numpy as np
import onnx.reference

FAULTS = {{{faults}}}

def prepare(model, device="CPU"):
    evaluator = onnx.reference.ReferenceEvaluator(model)
    names = [port.name for port in model.graph.input]
    fault = FAULTS.get(model.graph.node[-1].op_type, lambda x, y: y)
    if fault is None:
        raise NotImplementedError

    def run(inputs):
        (y,) = evaluator.run(None, dict(zip(names, inputs)))
        return [np.asarray(fault(inputs[0], y), y.dtype)]

    return types.SimpleNamespace(run=run)
"""


class Folder:
    def __init__(self, path):
        self.path = path

    def run(self, *arguments):
        command = ["samewise", *arguments]
        return subprocess.run(command, cwd=self.path, capture_output=True, text=True)

    def runner(self, name, **faults):
        """ONNX's reference, but an op gives a formula of `x` and the right `y`, or is declined."""
        items = (f"{op!r}: {text and 'lambda x, y: ' + text}" for op, text in faults.items())
        (self.path / f"{name}.py").write_text(RUNNER.format(faults=", ".join(items)))
        return f"{name}.py"

    def read(self, name):
        return json.loads((self.path / name).read_text())

    def write(self, name, findings, passes=(), **more):
        """A report with these findings and their results, and a pass for each backend and case."""
        results = [{"backend": b, "case": case, "verdict": "exact"} for b, case in passes]
        results += [
            finding | {"case": case, "type": "f32"}
            for finding in findings
            for case in finding["cases"]
        ]
        names = dict.fromkeys(result["backend"] for result in results)
        header = {"format": "samewise-report", "version": 1, "command": "conform"}
        header |= {"suite_version": 2, "level": "quick"}
        subjects = [{"name": name, "version": "1.0", "device": "cpu"} for name in names]
        report = header | {"subjects": subjects, "findings": findings, "results": results} | more
        (self.path / name).write_text(json.dumps(report))
        return name

    @staticmethod
    def finding(op, backend="mine", cause="nan-dropped", text="ignores NaN", **more):
        case = f"onnx/f32/{op}-13/base"
        fields = {"backend": backend, "verdict": "drift", "onnx_op": op, "harm": "special"}
        fields |= {"types": ["f32"], "cause": {"id": cause, "text": text}, "cases": [case]}
        repro = f"samewise conform --backends {backend} --case {case}"
        return fields | {"example": f"{op}(1) gave 2, expected 3", "repro": repro} | more


@pytest.fixture(scope="module")
def here(tmp_path_factory):
    return Folder(tmp_path_factory.mktemp("reports"))
