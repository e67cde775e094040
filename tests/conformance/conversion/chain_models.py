"""A chain of products, and copies of it in which some weights are wrong."""

import json
import subprocess

import numpy as np
import onnx
from onnx import helper, numpy_helper


def row(seed=0, rows=1):
    return np.random.default_rng(seed).standard_normal((rows, 8)).astype(np.float32)


def chain(errors=None, layers=3, batch="n", name="layer{}"):
    """y = (x + bias) @ w0 @ w1 ..., where `errors` gives the size of the noise in some weights."""
    nodes = [helper.make_node("Add", ["x", "bias"], ["t0"], "shift")]
    weights = []
    for i in range(layers):
        random = np.random.default_rng(i)
        weight = np.linalg.qr(random.standard_normal((8, 8)))[0]
        weight += (errors or {}).get(i, 0) * random.standard_normal((8, 8))
        weights.append(numpy_helper.from_array(weight.astype(np.float32), f"w{i}"))
        result = "y" if i == layers - 1 else f"t{i + 1}"
        nodes.append(helper.make_node("MatMul", [f"t{i}", f"w{i}"], [result], name.format(i)))
    x, bias, y = (
        helper.make_tensor_value_info(port, onnx.TensorProto.FLOAT, [batch, 8])
        for port in ("x", "bias", "y")
    )
    graph = helper.make_graph(nodes, "chain", [x, bias], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)


class Workplace:
    """A folder in which a.onnx is the original, and b.onnx has a wrong weight in layer1."""

    def __init__(self, path):
        self.path = path
        self.save("a.onnx", chain())
        self.save("b.onnx", chain({1: 0.05}))

    def save(self, name, content, **options):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, onnx.ModelProto):
            onnx.save(content, path, **options)
        elif isinstance(content, dict):
            np.savez(path, **content)
        elif name.endswith(".pb"):
            onnx.save_tensor(numpy_helper.from_array(content), path)
        else:
            np.save(path, content)
        return name

    def diff(self, *arguments):
        command = ["samewise", "diff", "--threads", "1", *arguments]
        return subprocess.run(command, cwd=self.path, capture_output=True, text=True)

    def report(self, *arguments, status=1):
        done = self.diff(*arguments, "--json", "report.json")
        assert done.returncode == status, done.stdout + done.stderr
        return json.loads((self.path / "report.json").read_text()) | {"text": done.stdout}

    def refusal(self, *arguments):
        done = self.diff(*arguments)
        assert (done.returncode, done.stdout) == (2, "")
        return done.stderr
