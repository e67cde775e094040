"""Optimisers, whose rewritten models the reference runs, and the search for a faulty pass."""

MODEL = "g (float[2, 3] x) => (float[2, 3] y) { a = Neg(x)  b = Relu(a)  y = Add(b, x) }"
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
    (finding,) = folder.report("diff", "m.onnx", "--backends", "opt.py")["findings"]
    assert (finding["verdict"], len(finding["nodes"])) == ("drift", 2)
    assert "disable=['drop_relu', 'drop_relu_again']" in folder.script_of(finding).read_text()
    assert folder.run_command(finding) == 1
    assert folder.run_script(finding).returncode == 1
    folder.write("opt.py", OPTIMISER % "pass")
    assert folder.run_script(finding).returncode == 0


BREAKER = """
def optimize(model):
    node = model.graph.node[0]
    if len(model.graph.node) > 1:
        raise NotImplementedError
    if node.op_type == "Abs":
        node.input[0] = "nothing"
    if node.op_type == "Neg":
        model.graph.output[0].name = node.output[0] = "other"
    if node.op_type == "Exp":
        model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 1
    if node.op_type == "Sin":
        return None
    if node.op_type == "Cos":
        node.domain = "mine"
        model.opset_import.add(domain="mine", version=1)
    return model
"""


def test_a_rewritten_model_that_cannot_be_run(folder):
    ops = {
        "Abs": ("error", "is invalid"),
        "Neg": ("error", "lost, gained or reordered an output"),
        "Exp": ("error", "an input of another type or shape"),
        "Sin": ("error", "no model"),
        "Cos": ("declined", "mine"),
        "Tan": ("exact", ""),
    }
    outputs = ", ".join(f"float[4] y{op}" for op in ops)
    nodes = " ".join(f"[{op}] y{op} = {op}(x)" for op in ops)
    folder.write_model(f"g (float[4] x) => ({outputs}) {{ {nodes} }}")
    folder.write("opt.py", BREAKER)
    report = folder.report("diff", "m.onnx", "--backends", "opt.py")
    results = {result["case"]: result for result in report["results"]}
    for op, (verdict, message) in ops.items():
        assert results[op]["verdict"] == verdict and message in str(results[op])
    assert folder.confirm().stdout.startswith("confirmed 4 of 4")


def test_an_optimiser_gets_only_cases_that_it_may_rewrite(folder):
    folder.write("same.py", "optimize = lambda model: model")
    flags = "--shard", "2/500", "--backends", "same.py,reference"
    results = folder.report("conform", *flags, status=0)["results"]
    data = {"same": set(), "reference": set()}
    for result in results:
        data[result["backend"]].add(result["case"].rpartition("/")[2])
    assert "random" in data["same"] and "nan" in data["reference"] - data["same"]


def test_a_rewrite_that_only_spoils_the_type_of_an_intermediate_is_an_error(folder):
    folder.write_model(MODEL)
    spoil = 'model.graph.value_info.append(onnx.helper.make_tensor_value_info("a", 7, [2, 3]))'
    folder.write("opt.py", f"import onnx\ndef optimize(model):\n    {spoil}\n    return model\n")
    findings = folder.report("diff", "m.onnx", "--backends", "opt.py")["findings"]
    assert {finding["verdict"] for finding in findings} == {"error"}
