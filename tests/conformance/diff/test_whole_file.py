"""Faults that no plain cut shows: they need an earlier call, shape arithmetic or open sizes."""

import numpy as np
import pytest

RUNNER = """
import types, numpy as np, onnx, onnxruntime

def session_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)

def prepare(model, device="CPU"):
    graph, kept = model.graph, {{}}
    nodes = {{node.op_type: node for node in graph.node}}
    is_open = any(d.dim_param for port in graph.input for d in port.type.tensor_type.shape.dim)
    {rewrite}
    session = session_of(model)
    names = [port.name for port in session.get_inputs()]

    def run(inputs):
        feed = dict(zip(names, inputs))
        {before}
        outputs = session.run(None, feed)
        {after}
        return outputs

    return types.SimpleNamespace(run=run)
"""
PRODUCT = """(float[n,4] x, float[4,3] w) => (float[n] y) <int64[1] last = {1}> {
  h = Tanh(x)  p = MatMul(h, w)  e = Exp(p)  m = ReduceMean<keepdims = 0>(e, last)  y = Sqrt(m) }"""
POOLED = """(float[n,4] x) => (float[4] y) <int64[1] first = {0}> {
  h = Tanh(x)  m = ReduceMean<keepdims = 0>(h, first)  y = Exp(m) }"""
SCALED = """(float[n,4] x) => (float[n,4] y) {
  h = Tanh(x)  size = Shape<start = -1>(h)  count = Cast<to = 1>(size)  y = Div(h, count) }"""
RANDOM = np.random.default_rng(0)
X, W = RANDOM.normal(size=(5, 4)).astype("f"), RANDOM.normal(size=(4, 3)).astype("f")


@pytest.fixture
def faulty(tmp_path):
    def write(rewrite="pass", before="pass", after="pass"):
        source = RUNNER.format(rewrite=rewrite, before=before, after=after)
        (tmp_path / "mine.py").write_text(source)
        return "mine.py"

    return write


def only_finding(answer):
    assert answer.status == 1, answer.text
    assert answer.summary[0].startswith("The outputs differ"), answer.text
    [finding] = answer.report["findings"]
    return finding["cause"]["id"], finding["nodes"]


def test_an_operand_that_is_kept_from_the_first_call(ask, model_of, faulty):
    runner = faulty(before='"w" in feed and feed.update(w=kept.setdefault("w", feed["w"]))')
    answer = ask(model_of(PRODUCT), {"x": X, "w": W}, runner)
    assert only_finding(answer) == ("stale-operand", ["p"])
    assert "operand 2 of MatMul" in answer.text


def test_a_result_that_adds_up_over_calls(ask, model_of, faulty):
    earlier = 'np.mean(kept.get("y", 0), dtype="f")'
    after = f'if "Exp" in nodes: outputs = kept["y"] = [outputs[0] + {earlier}]'
    answer = ask(model_of(PRODUCT), {"x": X, "w": W}, faulty(after=after))
    assert only_finding(answer) == ("state-carried", ["e"])


def test_a_count_that_is_kept_from_other_shapes(ask, model_of, faulty):
    rows = "len(inputs[0])"
    after = f'if "ReduceMean" in nodes: outputs[0] *= {rows} / kept.setdefault("rows", {rows})'
    answer = ask(model_of(POOLED), {"x": X}, faulty(after=after))
    assert only_finding(answer) == ("stale-shape", ["m"])


def test_a_runner_that_declines_a_second_shape_has_no_fault(ask, model_of, faulty):
    before = 'if kept.setdefault("n", len(inputs[0])) != len(inputs[0]): raise NotImplementedError'
    assert ask(model_of(POOLED), {"x": X}, faulty(before=before)).status == 0


def test_a_fault_in_the_arithmetic_of_shapes(ask, model_of, faulty):
    rewrite = (
        'if "Shape" in nodes: nodes["Shape"].attribute[0].i = 0;'
        ' nodes["Shape"].attribute.append(onnx.helper.make_attribute("end", 1))'
    )
    answer = ask(model_of(SCALED), {"x": X}, faulty(rewrite))
    assert only_finding(answer)[1] == ["size"]


def test_a_fault_that_needs_an_open_size(ask, model_of, faulty):
    rewrite = 'if is_open and "ReduceMean" in nodes: nodes["ReduceMean"].op_type = "ReduceSum"'
    answer = ask(model_of(POOLED), {"x": X}, faulty(rewrite))
    assert only_finding(answer)[1] == ["m"]


def test_a_fault_on_weights_alone_has_its_effect(ask, model_of, faulty):
    text = "(float[5,4] x) => (float[5,3] y) { v = Tanh(w)  y = MatMul(x, v) }"
    rewrite = 'if "Tanh" in nodes: nodes["Tanh"].op_type = "Sigmoid"'
    answer = ask(model_of(text, {"w": W}), {"x": X}, faulty(rewrite))
    assert only_finding(answer)[1] == ["v"]
    assert answer.report["findings"][0]["effect"] > 0.1


def test_files_hold_nothing_of_the_inputs_of_an_earlier_call(ask, model_of, faulty, tmp_path):
    runner = faulty(before='"w" in feed and feed.update(w=kept.setdefault("w", feed["w"]))')
    ask(model_of(PRODUCT), {"x": X, "w": W}, runner, "--repro", "out", "--html", "r.html")
    files = [tmp_path / "r.json", tmp_path / "r.html", *(tmp_path / "out").rglob("*.*")]
    assert len(files) > 2
    for private in (*W.flat, *(np.float32(0.75) * W).flat):
        for path in files:
            content = path.read_bytes()
            assert private.tobytes() not in content, path
            assert str(abs(private))[:7].encode() not in content, path


def test_a_fault_at_other_sizes_than_the_default_ones(ask, model_of, faulty):
    runner = faulty(after='if "Tanh" in nodes and len(inputs[0]) > 1: outputs[0] *= 0')
    answer = ask(model_of(POOLED), {"x": X[:1]}, runner)
    assert only_finding(answer) == ("gives-zeros", ["h"])
    assert "x 2x4" in answer.report["notes"][0]


def test_a_runner_that_fails_on_its_second_call(ask, model_of, faulty):
    runner = faulty(after='assert "Exp" not in nodes or not kept; kept["calls"] = 1')
    answer = ask(model_of(POOLED), {"x": X}, runner)
    assert answer.status == 1
    assert "fails when it is called a second time" in answer.report["findings"][0]["cause"]["text"]


def test_a_model_of_shape_arithmetic_alone_is_judged_on_a_runner(ask, model_of, faulty):
    model = model_of("(float[n,4] x) => (int64[2] y) { y = Shape(x) }")
    assert ask(model, {"x": X}, faulty()).status == 0
    answer = ask(model, {"x": X}, faulty(after="outputs[0][0] = 1"))
    assert only_finding(answer)[1] == ["y"]
    assert answer.report["findings"][0]["types"] == ["i64"]


def test_a_mask_in_f16_does_not_make_a_dropped_scale_open(ask, model_of, faulty):
    text = "(float16[5,4] x) => (float16[5,4] y) { s = Mul(x, three)  y = Add(s, mask) }"
    weights = {"three": np.array(3, "e"), "mask": np.float16([0, 0, 0, -1e4])}
    rewrite = 'if len(nodes) == 2: nodes["Add"].input[0] = "x"'
    answer = ask(model_of(text, weights), {"x": X.astype("e")}, faulty(rewrite))
    assert answer.status == 1
    assert [(f["verdict"], f["cause"]["id"]) for f in answer.report["findings"]] == [
        ("drift", "op-skipped")
    ]


def test_a_scatter_that_writes_into_its_constant(ask, model_of, faulty):
    text = "(int64[2] at, float[2] x) => (float[4] y) { y = ScatterElements(table, at, x) }"
    after = 'kept.setdefault("y", outputs[0])[inputs[0]] = inputs[1]; outputs = [kept["y"]]'
    inputs = {"at": np.int64([1, 3]), "x": X[0, :2]}
    answer = ask(model_of(text, {"table": X[1]}), inputs, faulty(after=after))
    assert only_finding(answer) == ("stale-values", ["y"])


def test_an_op_that_does_nothing_is_not_taken_for_another_that_would(ask, model_of, faulty):
    text = """(float[5,4] x) => (float[5,4] y) {
      y = ReduceSumSquare<noop_with_empty_axes = 1>(x, axes) }"""
    model = model_of(text, {"axes": np.int64([])})
    is_idle = "any(a.name.startswith('noop') and a.i for n in graph.node for a in n.attribute)"
    answer = ask(model, {"x": X}, faulty(after=f"if {is_idle}: outputs = inputs"))
    assert only_finding(answer) == ("op-skipped", ["y"])
