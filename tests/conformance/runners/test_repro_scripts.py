"""A finding's script and its command fail while the fault shows, and the script passes after."""

import ast
import shutil

import numpy as np
import onnx
import pytest

RUNNER = """
class prepare:
    def __init__(self, model, device):
        pass

    def run(self, inputs):
        x = inputs[0]
        return [%s]
"""
# Each op has a fault of its own kind. The mended Exp is only as accurate as ONNX asks.
FAULTY = """
import os, time
import numpy as np

FORMULAS = {
    "Round": (lambda x: np.trunc(x + np.copysign(np.float32(0.5), x)), np.round),
    "Exp": (lambda x: np.exp(x) * 1.01, lambda x: np.exp(x) * 1.0001),
    "Neg": (lambda x: 1 / 0, np.negative),
    "Abs": (lambda x: os.abort(), np.abs),
    "Sqrt": (lambda x: time.sleep(9), np.sqrt),
    "Relu": (lambda x: np.fmax(x, 0), lambda x: np.maximum(x, 0)),
}

class prepare:
    def __init__(self, model, device):
        if len(model.graph.node) > 1:
            raise NotImplementedError
        self.formula = FORMULAS[model.graph.node[0].op_type][%s]

    def run(self, inputs):
        return [self.formula(inputs[0])]
"""


def test_each_kind_of_finding_is_confirmed_until_it_is_mended(folder):
    folder.write_model(
        """g (float[4] x) => (float[4] a, float[4] b, float[4] c, float[4] d, float[4] e)
        { a = Round(x)  b = Exp(x)  c = Neg(x)  d = Abs(x)  e = Relu(x) }"""
    )
    np.save(folder.path / "x.npy", np.array([2.5, -1, np.nan, 0.5], "f"))
    folder.write("my.py", FAULTY % False)
    flags = "--input", "x.npy", "--include-data", "--allow", "tf32"
    folder.report("diff", "m.onnx", "--backends", "my.py", *flags)
    assert folder.confirm().returncode == 0
    findings = folder.read_report()["findings"]
    assert sorted(f["verdict"] for f in findings) == ["crash", "drift", "drift", "error", "open"]
    assert all(f["confirmed"] and f["witness"] == "agrees" for f in findings)
    assert [folder.run_command(f) for f in findings if f["verdict"] == "open"] == [1]
    folder.write("my.py", FAULTY % True)
    assert folder.confirm().stdout.count(": right,") == 5
    assert not any(finding["confirmed"] for finding in folder.read_report()["findings"])


def test_a_hang_under_a_short_timeout(folder):
    folder.write("my.py", FAULTY % False)
    flags = "--case", "sqrt/f32/random", "--timeout", "0.3", "--seed", "7"
    (finding,) = folder.report("conform", "--backends", "my.py", *flags)["findings"]
    assert finding["repro"].endswith("--seed 7 --timeout 0.3")
    assert folder.confirm().returncode == 0
    script = folder.script_of(finding)
    script.write_text(script.read_text().replace("import onnx\n", "import no_such_runtime\n"))
    assert folder.confirm().returncode == 1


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
    done = folder.run_script(finding)
    assert done.returncode == 1 and "agrees" in done.stdout and "actual:" in done.stdout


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


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e5m2", "float32", "float64"])
@pytest.mark.parametrize("most_elements", [1000, 0])
def test_inputs_keep_every_bit(worker_module, dtype, most_elements):
    bits = np.random.default_rng(0).bytes(512) + bytes([255] * 8)
    literals = worker_module("repro_literals").Literals(most_elements)
    with np.errstate(invalid="ignore"):
        every = np.frombuffer(bits, dtype)
        for x in every, every[every == every], every[-1, ...]:
            again = eval(literals.input(x), {"np": np, "arrays": literals.stored})
            assert (again.dtype, again.shape, again.tobytes()) == (x.dtype, x.shape, x.tobytes())


def test_an_output_that_is_never_written_shows_in_a_new_process(folder):
    """ONNX Runtime leaves that of a MatMulInteger over no terms as it was."""
    flags = "--case", "matmul/u8/by_i8/no_terms/extremes", "--backends", "onnxruntime"
    (finding,) = folder.report("conform", *flags)["findings"]
    done = folder.run_script(finding)
    assert done.returncode == 1 and "actual:" in done.stdout
