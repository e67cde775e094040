"""A runner gets the user's model with its external data, wherever Samewise itself accepts that."""

import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

EVALUATOR = """
import onnx.reference

class prepare:
    def __init__(self, model, device):
        self.evaluator = onnx.reference.ReferenceEvaluator(model)
        self.names = [port.name for port in model.graph.input]

    def run(self, inputs):
        return self.evaluator.run(None, dict(zip(self.names, inputs)))
"""
SCRIPTS = Path(__file__).parents[3] / "conformance/subjects/runners/python"
locate = runpy.run_path(f"{SCRIPTS}/external_weights.py")["locate"]


def cached_model(cache, link):
    """As a Hugging Face cache has it: a snapshot's files are links to blobs without a suffix."""
    model = parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[2, 8] x) => (float[2, 8] y)'
        "{ t = Mul(x, w)\n y = Add(t, b) }"
    )
    model.graph.initializer.append(numpy_helper.from_array(np.arange(8, dtype="f4"), "w"))
    bias = numpy_helper.from_array(np.arange(8, 0, -1, dtype="f4"))
    model.graph.node.insert(0, helper.make_node("Constant", [], ["b"], value=bias))
    snapshot = cache / "snapshots" / "main"
    snapshot.mkdir(parents=True)
    (cache / "blobs").mkdir()
    external = {"location": "model.onnx_data", "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, snapshot / "model.onnx", save_as_external_data=True, **external)
    for number, file in enumerate(sorted(snapshot.iterdir())):
        link(file.rename(cache / "blobs" / str(number)), file)
    return snapshot / "model.onnx"


@pytest.mark.parametrize("link", [os.symlink, os.link])
@pytest.mark.parametrize("backend", ["onnxruntime", "evaluator.py"])
def test_linked_weights_reach_the_runner(tmp_path, backend, link):
    (tmp_path / "evaluator.py").write_text(EVALUATOR)
    command = ["samewise", "diff", cached_model(tmp_path, link), "--backends", backend]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("location", ["../private", "link", "{folder}/private"])
def test_weights_outside_the_models_folder_are_not_read(tmp_path, location):
    (tmp_path / "private").touch()
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "link").symlink_to(tmp_path / "private")
    with pytest.raises(ValueError, match="outside the model's folder"):
        locate(tmp_path / "model" / "model.onnx", location.format(folder=tmp_path))
