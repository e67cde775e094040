"""A finding's script and its command fail while the fault shows, and the script passes after."""

import ast
import shutil

import onnx
import pytest

RUNNER = """
import os, time
import numpy as np

class prepare:
    def __init__(self, model, device):
        pass

    def run(self, inputs):
        x = inputs[0]
        return [%s]
"""
TIES = "--case", "round/f32/half_to_even/ties"


@pytest.mark.parametrize(
    ("flags", "wrong", "mended"),
    [
        (TIES, "np.trunc(x + np.copysign(np.float32(0.5), x))", "np.round(x)"),
        # The mended one is inside ONNX's tolerance, but not the reference's bits.
        (("--case", "exp/f32/random", "--seed", "7"), "np.exp(x) * 1.01", "np.exp(x) * 1.0001"),
        (("--case", "neg/bf16/special", "--allow", "tf32"), "x.dtype.type(0) - x", "-x"),
        (("--case", "relu/f32/nan"), "np.fmax(x, 0)", "np.maximum(x, 0)"),  # It is open.
        (TIES, "1 / 0", "np.round(x)"),
        (TIES, "os.abort()", "np.round(x)"),
        ((*TIES, "--timeout", "0.5"), "time.sleep(5) or np.round(x)", "np.round(x)"),
    ],
)
def test_each_kind_of_finding(folder, flags, wrong, mended):
    folder.write("my.py", RUNNER % wrong)
    (finding,) = folder.report("conform", "--backends", "my.py", "--strict", *flags)["findings"]
    assert folder.run_command(finding) == 1
    status, (checked,) = folder.confirm()
    assert (status, checked["confirmed"], checked["witness"]) == (0, True, "agrees")
    folder.write("my.py", RUNNER % mended)
    assert folder.run_script(finding).returncode == 0


def test_a_script_that_passes_or_cannot_start_confirms_nothing(folder):
    folder.write("my.py", RUNNER % "1 / 0")
    (finding,) = folder.report("conform", "--backends", "my.py", *TIES)["findings"]
    folder.write("my.py", RUNNER % "np.round(x)")
    assert folder.confirm()[0] == 1
    script = folder.script_of(finding)
    script.write_text(script.read_text().replace("import onnx\n", "import no_such_runtime\n"))
    status, (checked,) = folder.confirm()
    assert (status, checked["confirmed"]) == (1, False)


def test_a_small_script_for_onnx_runtime_needs_no_file(folder):
    flags = "--case", "softplus/f16/special", "--backends", "onnxruntime:level=basic"
    (finding,) = folder.report("conform", *flags)["findings"]
    text = folder.script_of(finding).read_text()
    assert len(text.splitlines()) < 90 and "ORT_ENABLE_BASIC" in text
    shutil.rmtree(folder.path / "repros")
    folder.write("pasted.py", text)
    done = folder.call("python3", "-I", "pasted.py")
    assert (done.returncode, done.stdout.splitlines()[-1].count("inf")) == (1, 1)


def test_large_data_is_left_in_the_folder(folder):
    folder.write_model("g (float[3000] x) => (float[3000] y) { y = Neg(x) }")
    folder.write("my.py", RUNNER % "x if x.size > 2500 else -x")
    (finding,) = folder.report("diff", "m.onnx", "--backends", "my.py")["findings"]
    assert len(folder.script_of(finding).read_text()) < 5000
    assert folder.run_command(finding) == 1
    assert "actual:" in folder.run_script(finding).stdout
    folder.write("my.py", RUNNER % "-x")
    assert folder.run_script(finding).returncode == 0


def test_names_stay_text(folder):
    name = "\"\"\"+str(open('ran', 'w'))+\"\"\"\\\n\r'''\\N\""
    port = lambda name: onnx.helper.make_tensor_value_info(name, 1, [4])  # noqa: E731
    node = onnx.helper.make_node("Hardmax", [name], [name + "y"], name=name)
    graph = onnx.helper.make_graph([node], name, [port(name)], [port(name + "y")])
    opsets = [onnx.helper.make_opsetid("", 18)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets), folder.path / "m.onnx")
    folder.write("my.py", (RUNNER % "{}[NAME]") + f"NAME = __version__ = {name!r}\n")
    finding = folder.report("diff", "m.onnx", "--backends", "my.py", "--include-data")["findings"][
        0
    ]
    tree = ast.parse(folder.script_of(finding).read_text())
    assert "open" not in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    assert "KeyError" in folder.run_script(finding).stderr
