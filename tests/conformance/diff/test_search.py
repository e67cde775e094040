"""What the search says of an ONNX node: in ONNX's words, and only what fresh inputs bear out."""

import json
import subprocess

import numpy as np
import onnx
import pytest

# ONNX Runtime, one node at a time. A rule changes the first result of each node of its op.
RUNNER = """
import types
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

onnxruntime.set_default_logger_severity(4)

def fail(message):
    raise RuntimeError(message)

RULES = {{{rules}}}

def computed(model, node, values):
    feed = {{name: values[name] for name in node.input if name}}
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", ports, results)
    alone = helper.make_model(graph, opset_imports=model.opset_import, ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(alone.SerializeToString(), options)
        return dict(zip([port.name for port in results], session.run(None, feed)))
    except Exception as error:
        raise NotImplementedError from error

def prepare(model, device="CPU"):
    def run(inputs):
        values = {{w.name: numpy_helper.to_array(w) for w in model.graph.initializer}}
        values |= {{port.name: x for port, x in zip(model.graph.input, inputs)}}
        hidden = {{n.output[0]: n.op_type for n in model.graph.node}}
        for port in model.graph.output:
            hidden.pop(port.name, None)
        for node in model.graph.node:
            values |= computed(model, node, values)
            fused = hidden.get(node.input[0], "") + " " + node.op_type if node.input else ""
            if rule := RULES.get(fused, RULES.get(node.op_type)):
                y = values[node.output[0]]
                attributes = {{a.name: helper.get_attribute_value(a) for a in node.attribute}}
                x = [values.get(name) for name in node.input]
                values[node.output[0]] = np.asarray(rule(y, x, attributes), y.dtype)
        return [values[port.name] for port in model.graph.output]

    return types.SimpleNamespace(run=run)
"""


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


@pytest.fixture
def faulty(tmp_path):
    def write(rules):
        table = ", ".join(f"{op!r}: lambda y, x, a: {rule}" for op, rule in rules.items())
        (tmp_path / "faulty.py").write_text(RUNNER.format(rules=table))
        return "faulty.py"

    return write


@pytest.fixture
def conform(tmp_path):
    def run(runner, *flags):
        command = ["samewise", "conform", "--backends", runner, "--json", "r.json", *flags]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 1, done.stderr
        return json.loads((tmp_path / "r.json").read_text())

    return run


def failures(report):
    return [finding for finding in report["findings"] if finding["verdict"] != "open"]


# An op, what a runner makes of its result, and what is said of that.
DESCRIBED = [
    ("Softsign", "y * 0", "gives-zeros", ""),
    ("Sin", "y * 0 + 0.75", "gives-constant", "0.75"),
    ("Cos", "-y", "output-negated", ""),
    ("Atan", "y * 1.37", "output-scaled", "1.37"),
    ("Sinh", "y + 0.31", "output-offset", "0.31"),
    ("Cosh", "y * np.arange(2, 2 + y.shape[1])[:, None]", "output-scaled", "of axis 1"),
    ("Asinh", "np.minimum(y, 0.3)", "output-clamped", "0.3"),
    ("Erf", "y.transpose(0, 2, 1).reshape(y.shape)", "output-transposed", "[0, 2, 1]"),
    ("Exp", "y[:, ::-1]", "output-reversed", "axis 1"),
    ("Elu", "np.roll(y, 1, 2)", "output-rolled", "axis 2, by 1"),
    ("Selu", "np.concatenate([y[..., 1:], y[..., :1] * 0], 2)", "output-shifted", "1 later"),
    ("Mish", "y[:1].repeat(len(y), 0)", "output-repeated", "first slice along axis 0"),
    ("Celu", "y * (np.arange(y.shape[1]) != 1)[:, None]", "zeros-in-part", "at index 1"),
    ("Abs", "np.sort(y, None).reshape(y.shape)", "elements-reordered", ""),
    ("HardSwish", "np.concatenate([y[:1], np.cos(9 * y[1:])])", "only-first-right", "index 1"),
]


def test_an_output_that_no_rival_explains_is_described(ask, model_of, faulty):
    ports = ", ".join(f"float[3, 4, 5] {op}_y" for op, *_ in DESCRIBED)
    nodes = "  ".join(f"{op}_y = {op}(x)" for op, *_ in DESCRIBED)
    model = model_of(f"(float[3, 4, 5] x) => ({ports}) {{ {nodes} }}")
    runner = faulty({op: rule for op, rule, *_ in DESCRIBED})
    found = {f["onnx_op"]: f for f in failures(ask(model, {"x": noise(3, 4, 5)}, runner).report)}
    assert {op: f["cause"]["id"] for op, f in found.items()} == {d[0]: d[2] for d in DESCRIBED}
    for op, _, _, words in DESCRIBED:
        assert words in found[op]["cause"]["text"]
        assert found[op]["example"], "the synthetic example keeps the cause"


def test_a_step_of_the_lowering_is_not_what_the_user_reads(ask, model_of, faulty):
    """Our PRelu is a `select`, which gives this very result with its operands swapped."""
    model = model_of("(float[4, 6] x) => (float[4, 6] y) { y = PRelu(x, w) }", {"w": noise(6)})
    runner = faulty({"PRelu": "np.where(x[0] < 0, x[0], x[0] * x[1])"})
    (finding,) = failures(ask(model, {"x": noise(4, 6)}, runner).report)
    assert finding["onnx_op"] == "PRelu"
    assert "swaps its operands" not in finding["cause"]["text"]


def test_a_constant_mask_does_not_take_the_blame_for_another_fault(ask, model_of, faulty):
    mask = np.where(np.eye(4, 6) > 0, -np.inf, 0).astype(np.float32)
    text = "(float[4, 6] x) => (float[4, 6] y) { s = Add(x, mask)  y = Softmax(s) }"
    runner = faulty({"Add Softmax": "y * (1 + np.cos(40 * y) / 4)"})
    (finding,) = failures(ask(model_of(text, {"mask": mask}), {"x": noise(4, 6)}, runner).report)
    assert (finding["onnx_op"], finding["cause"]["id"]) == ("Add + Softmax", "unknown")


def test_the_kind_of_input_that_a_fault_needs_is_named(ask, model_of, faulty):
    model = model_of("(float[4, 6] x) => (float[4, 6] y) { y = LpNormalization(x) }")
    x = np.where(np.eye(4, 6) > 0, 900 * noise(4, 6), noise(4, 6))
    runner = faulty({"LpNormalization": "np.where(abs(x[0]) > 100, np.cos(x[0]), y)"})
    (finding,) = failures(ask(model, {"x": x}, runner).report)
    assert finding["cause"]["id"] == "large-values-mishandled"


def test_an_error_is_shrunk_to_the_attribute_that_it_needs(ask, model_of, faulty, tmp_path):
    call = "Conv<dilations = [2, 2], strides = [2, 1], pads = [1, 1, 1, 1]>(x, w, b)"
    weights = {"w": noise(4, 3, 3, 3), "b": noise(4)}
    model = model_of(f"(float[2, 3, 9, 9] x) => (y) {{ y = {call} }}", weights)
    runner = faulty({"Conv": "fail('no kernel') if 'dilations' in a else y"})
    answer = ask(model, {"x": noise(2, 3, 9, 9)}, runner, "--repro", "out")
    (finding,) = answer.report["findings"]
    assert "dilations=[2, 2]" in finding["cause"]["text"]
    small = onnx.load(tmp_path / finding["repro_file"])
    onnx.checker.check_model(small, full_check=True)
    (node,) = small.graph.node
    assert ([a.name for a in node.attribute], len(node.input)) == (["dilations"], 2)
    assert [d.dim_value for d in small.graph.input[0].type.tensor_type.shape.dim][:2] == [1, 1]


def test_one_fault_is_one_finding_whichever_cases_show_it(conform, faulty):
    report = conform(faulty({"Softplus": "np.zeros_like(y)"}), "--ops", "softplus,Softplus")
    (finding,) = [f for f in failures(report) if "Softplus" in f["onnx_op"]]
    assert (finding["onnx_op"], finding["cause"]["id"]) == ("Softplus", "gives-zeros")
    failed = [result for result in report["results"] if result["case"] in finding["cases"]]
    assert {result["onnx_op"] for result in failed} == {"Softplus"}
    assert {result["case"].split("/")[0] for result in failed} >= {"softplus", "onnx", "pattern"}


def test_errors_with_other_words_are_other_faults(conform, faulty):
    rule = "fail(f'rank {y.ndim} is too low' if y.ndim < 2 else f'cannot tile {y.shape}')"
    report = conform(faulty({"Neg": rule}), "--case", "neg/f32")
    assert sorted("tile" in f["cause"]["text"] for f in failures(report)) == [False, True]
