"""Optimisers, whose rewritten models the reference runs, and the search for a faulty pass."""

import pytest

MODEL = "g (float[2, 3] x) => (float[2, 3] y) { a = Neg(x)  b = Relu(a)  y = Add(b, x) }"
DIFF = "diff", "m.onnx", "--backends"
OPTIMISER = """
import onnx

PASSES = ["rename", "drop_relu", "sort", "drop_relu_again"]

def optimize(model, disable=()):
    nodes = model.graph.node
    for node in nodes:
        node.name += "_"
    for node in nodes[1:]:
        if node.op_type == "Relu" and not {"drop_relu", "drop_relu_again"} <= set(disable):
            %s
    return model
"""


def test_a_wrong_rewrite_is_found_with_its_passes_and_its_script(folder):
    folder.write_model(MODEL)
    folder.write("opt.py", OPTIMISER % "node.op_type = 'Identity'")
    report = folder.report(*DIFF, "opt.py,opt.py:disable=drop_relu+drop_relu_again:name=right")
    (finding,) = report["findings"]
    assert (finding["backend"], finding["verdict"], len(finding["nodes"])) == ("opt", "drift", 2)
    assert "disable=['drop_relu', 'drop_relu_again']" in folder.script_of(finding).read_text()
    assert folder.run_command(finding) == 1
    assert folder.run_script(finding).returncode == 1
    folder.write("opt.py", OPTIMISER % "pass")
    assert folder.run_script(finding).returncode == 0


@pytest.mark.parametrize(
    ("edit", "verdict", "message"),
    [
        ("model.graph.node[0].input[0] = 'nothing'", "error", "is invalid"),
        ("model.graph.output[0].name = model.graph.node[0].output[0] = 'z'", "error", "an output"),
        ("model.graph.input[0].type.tensor_type.elem_type = 11", "error", "another type"),
        ("model = None", "error", "no model"),
        (
            "model.graph.node[0].domain = 'mine'; model.opset_import.add(domain='mine', version=1)",
            "declined",
            "Abs",
        ),
    ],
)
def test_a_rewritten_model_that_cannot_be_run(folder, edit, verdict, message):
    folder.write("opt.py", f"def optimize(model):\n    {edit}\n    return model\n")
    flags = "--case", "abs/f32/random", "--backends", "opt.py"
    report = folder.report("conform", *flags, status=1 if verdict == "error" else 2)
    (result,) = report["results"]
    assert result["verdict"] == verdict and message in str(result)


def test_an_optimiser_gets_only_cases_that_it_may_rewrite(folder):
    folder.write("same.py", "optimize = lambda model: model")
    flags = "--shard", "2/500", "--backends", "same.py,reference"
    results = folder.report("conform", *flags, status=0)["results"]
    data = {"same": set(), "reference": set()}
    for result in results:
        data[result["backend"]].add(result["case"].rpartition("/")[2])
    assert "random" in data["same"] and "nan" in data["reference"] - data["same"]


def test_the_pass_of_onnx_runtime_is_named(folder):
    folder.write_model(
        """g (float[64] x, float[64] z) => (float[64] y) <float one = {1}>
        { r = Div(one, x)  y = Mul(r, z) }"""
    )
    (finding,) = folder.report(*DIFF, "onnxruntime", "--strict")["findings"]
    assert "disabled_optimizers=['DivMulFusion']" in folder.script_of(finding).read_text()
    assert folder.run_command(finding) == 1
