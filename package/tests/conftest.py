"""Fixtures that stand in for a user's machine: its own tools, and no environment of ours."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

BUILD = Path(shutil.which("samewise")).parents[1]
OURS = ("PYTHON", "LD_", "CONDA", "MAMBA", "SAMEWISE_P", "SAMEWISE_ENV", "CMAKE_PREF", "PKG_CONFIG")
TOOLS = ("cc", "c++", "cmake", "make", "pkg-config", "python3")


class User:
    """Runs commands in a folder, with `places` and the system's folders on the PATH."""

    def __init__(self, folder, *places):
        for tool in TOOLS:
            if not shutil.which(tool, path="/usr/bin:/bin"):
                pytest.skip(f"the system has no {tool}")
        self.folder = folder
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(OURS)}
        self.env["PATH"] = ":".join([*map(str, places), "/usr/bin", "/bin"])

    def run(self, *command, **variables):
        done = subprocess.run(
            list(map(str, command)),
            cwd=self.folder,
            env=self.env | {key: str(value) for key, value in variables.items()},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
        return done.stdout

    def shell(self, script, **variables):
        return self.run("bash", "-euc", script, **variables)

    def build(self, source, *options):
        self.run("cmake", "-S", source, "-B", "build", *options)
        self.run("cmake", "--build", "build", "--parallel", os.cpu_count())


@pytest.fixture(scope="session")
def new_user():
    return User


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    """An installed tree that was then moved."""
    folder = tmp_path_factory.mktemp("tree")
    command = ["cmake", "--install", BUILD, "--prefix", folder / "first"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    yield (folder / "first").rename(folder / "moved away")
    shutil.rmtree(folder)


@pytest.fixture
def user(tree, tmp_path):
    return User(tmp_path, tree / "bin")


@pytest.fixture
def model(tmp_path):
    """Writes model.onnx and its input x.npy, and gives the right output."""
    random = np.random.default_rng(0)
    weights = {"w": (8, 3, 3, 3), "b": (8 * 30 * 30, 10)}
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["x", "w"], ["c"], name="stem"),
            helper.make_node("Relu", ["c"], ["r"], name="act"),
            helper.make_node("Flatten", ["r"], ["f"]),
            helper.make_node("MatMul", ["f", "b"], ["y"], name="head"),
        ],
        "small",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["batch", 3, 32, 32])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["batch", 10])],
        # Small whole numbers, so that every backend is exact.
        [
            numpy_helper.from_array(random.integers(-2, 3, shape).astype(np.float32), name)
            for name, shape in weights.items()
        ],
    )
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=8)
    onnx.save(proto, tmp_path / "model.onnx")
    x = random.integers(-2, 3, (4, 3, 32, 32)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    return ReferenceEvaluator(proto).run(None, {"x": x})[0]
