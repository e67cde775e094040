"""Fixtures that run the built `samewise` in a scratch folder."""

import subprocess

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper


class Shell:
    def __init__(self, folder):
        self.folder = folder

    def run(self, *arguments, status=0, **options):
        done = subprocess.run(
            ["samewise", *map(str, arguments)],
            cwd=self.folder,
            capture_output=True,
            text=True,
            **options,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def refusal(self, *arguments):
        """The message of a command that must exit with 2."""
        return self.run(*arguments, status=2).stderr

    def model(self, nodes, inputs, outputs=("y",), weights=None, name="model.onnx", **saving):
        """Saves a model. `inputs` maps each name to a shape, or to a NumPy type and a shape."""

        def port(name, form):
            dtype, shape = form if isinstance(form, tuple) else (np.float32, form)
            return helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
            )

        graph = helper.make_graph(
            nodes,
            "test",
            [port(*entry) for entry in inputs.items()],
            [onnx.ValueInfoProto(name=output) for output in outputs],
            [numpy_helper.from_array(array, key) for key, array in (weights or {}).items()],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])
        onnx.save(model, self.folder / name, **saving)
        return name

    def outputs(self, model, *flags):
        self.run("run", model, "--backends", "reference", "--output", "out.npz", *flags)
        return dict(np.load(self.folder / "out.npz"))


@pytest.fixture
def shell(tmp_path):
    return Shell(tmp_path)


@pytest.fixture
def rounding(shell):
    """A model of a Round, which `legacy` takes, and an Erf, which it does not."""
    np.save(shell.folder / "x.npy", np.float32([[0.5, 2.5, -1.5]]))
    nodes = [
        helper.make_node("Round", ["x"], ["y"], name="to whole"),
        helper.make_node("Erf", ["y"], ["z"], name="squash"),
    ]
    return shell.model(nodes, {"x": ["batch", 3]}, outputs=("y", "z"))
