"""`samewise diff ORIGINAL CONVERTED --fix FILE`. ONNX Runtime judges the files that it writes."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper, parser


def normal(*shape, seed=0, scale=1.0):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def graph(text, weights=None, opset=17, after=""):
    imports = f'"": {opset}, "ai.onnx.ml": 3, "local": 1'
    model = parser.parse_model(f"<ir_version: 9, opset_import: [{imports}]> g {text} {after}")
    for node in model.graph.node:
        node.name = node.output[0]
        if not node.domain:
            node.ClearField("domain")
    for name, array in (weights or {}).items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def outputs_of(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


@dataclass
class Fix:
    original: Any
    converted: Any
    path: Path
    status: int
    text: str
    repair: Any

    @property
    def model(self):
        assert self.path.exists(), self.text
        model = onnx.load(self.path)
        onnx.checker.check_model(model, full_check=True)
        assert model.graph.input == self.converted.graph.input
        assert model.graph.output == self.converted.graph.output
        return model

    @property
    def ops(self):
        return [node.op_type for node in self.model.graph.node]

    def error_on(self, **inputs):
        expected, actual = (outputs_of(model, inputs)[0] for model in (self.original, self.model))
        assert actual.shape == expected.shape
        return np.abs(actual - expected).max() / np.abs(expected).max()


@pytest.fixture
def fix(tmp_path):
    def run(original, converted, *samples, to="fixed.onnx", flags=()):
        for name, model in [("a.onnx", original), ("b.onnx", converted)]:
            if not (tmp_path / name).exists():
                onnx.save(model, tmp_path / name)
        command = ["samewise", "diff", "a.onnx", "b.onnx", "--fix", to, "--threads", "1", *flags]
        for index, sample in enumerate(samples):
            np.savez(tmp_path / f"{index}.npz", **sample)
            command += ["--input", f"{index}.npz"]
        report = tmp_path / "r.json"
        done = subprocess.run(
            [*command, "--json", report], cwd=tmp_path, capture_output=True, text=True
        )
        repair = json.loads(report.read_text())["conversion"]["repair"] if report.exists() else None
        text = " ".join((done.stdout + done.stderr).split())
        return Fix(original, converted, tmp_path / to, done.returncode, text, repair)

    return run


LAYERS = """(float[n, 16] x) => (float[n, 16] y) {
    a = MatMul(x, w)
    b = LeakyRelu<alpha = 0.1>(a)
    c = MatMul(b, v)
    d = Tanh(c)
    y = MatMul(d, w)
}"""
WEIGHTS = {"w": normal(16, 16, seed=1, scale=0.25), "v": normal(16, 16, seed=2, scale=0.25)}
X = {"x": normal(8, 16)}


def layers(old="", new="", **weights):
    return graph(LAYERS.replace(old, new), WEIGHTS | weights)


@pytest.mark.parametrize(
    "converted",
    [
        layers("0.1", "0.3"),
        layers(v=WEIGHTS["v"].T.copy()),
        layers("d = Tanh(c)", "t = Tanh(c) d = Mul(t, k)", k=np.float32(1.05)),
        layers("b = LeakyRelu<alpha = 0.1>(a)\n    c = MatMul(b, v)", "c = MatMul(a, v)"),
        layers("MatMul(d, w)", "MatMul(d, v)"),
    ],
    ids=["attribute", "weight", "inserted", "dropped", "operand"],
)
def test_one_fault_is_mended_by_one_region_at_no_cost(fix, converted):
    fixed = fix(layers(), converted, X)
    assert fixed.error_on(x=normal(3, 16, seed=5)) < 1e-5
    assert fixed.repair["regions"] == 1
    assert fixed.repair["bytes_after"] == 2 * 16 * 16 * 4
    assert len(fixed.model.graph.initializer) == 2


def test_a_model_that_agrees_is_written_as_it_is(fix, tmp_path):
    fixed = fix(layers(), layers("d = Tanh(c)", "t = Tanh(c) d = Identity(t)"), X)
    assert fixed.status == 0
    assert fixed.repair["regions"] == 0
    assert fixed.path.read_bytes() == (tmp_path / "b.onnx").read_bytes()


def test_a_harmless_change_stays(fix):
    fixed = fix(layers(), layers("0.1", "0.3", v=WEIGHTS["v"] * np.float32(1.0001)), X)
    assert fixed.repair["nodes"] == ["b"]


def test_a_repaired_file_can_be_repaired_again(fix, tmp_path):
    once = fix(layers(), layers("0.1", "0.3"), X).model
    next(node for node in once.graph.node if node.op_type == "Tanh").op_type = "Atan"
    onnx.save(once, tmp_path / "b.onnx")
    assert fix(layers(), once, X).error_on(**X) < 1e-5


def test_the_file_keeps_all_but_the_nodes_that_are_put_back(fix):
    original = layers()
    helper.set_metadata_props(original.graph.node[1], {"stack_trace": "/home/me/net.py"})
    converted = onnx.shape_inference.infer_shapes(layers("0.1", "0.3"))
    converted.producer_name, converted.doc_string, converted.model_version = "mine", "about", 7
    converted.graph.node[0].doc_string = "first"
    converted.graph.input[0].type.denotation = "TENSOR"
    helper.set_model_props(converted, {"labels": "cat,dog"})
    fixed = fix(original, converted, X)
    model = fixed.model
    assert model.graph.node[0] == converted.graph.node[0]
    assert (model.graph.name, model.graph.value_info) == ("g", converted.graph.value_info)
    assert b"/home/me" not in fixed.path.read_bytes()
    for whole in (model, converted):
        whole.ClearField("graph")
        whole.ClearField("opset_import")
    assert model == converted


def two_norms(half):
    """Two RMS norms, each before a product. In f16, a square overflows above 256."""
    dtype = np.float16 if half else np.float32
    norm = """s{0} = Pow({1}, two)
        m{0} = ReduceMean<axes = [-1]>(s{0})
        r{0} = Sqrt(m{0})
        n{0} = Div({1}, r{0})
        p{0} = MatMul(n{0}, w{0})"""
    text = f"""(float[n, 32] x) => (float[n, 32] y) {{
        h = Cast<to = {10 if half else 1}>(x)
        {norm.format(0, "h")}
        {norm.format(1, "p0")}
        y = Cast<to = 1>(p1)
    }}"""
    weights = {"two": np.array(2), "w0": normal(32, 32, seed=1, scale=10), "w1": normal(32, 32)}
    return graph(text, {name: array.astype(dtype) for name, array in weights.items()})


def test_norms_that_overflow_or_nearly_do_go_to_f32_and_the_weights_stay(fix):
    x = normal(8, 32, scale=200)
    fixed = fix(two_norms(False), two_norms(True), {"x": x})
    assert fixed.error_on(x=x) < 0.01
    model = onnx.shape_inference.infer_shapes(fixed.model)
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    squares = [types[node.output[0]] for node in model.graph.node if node.op_type == "Pow"]
    assert squares == [onnx.TensorProto.FLOAT] * 2
    assert fixed.repair["narrow_bytes_after"] == 2 * 32 * 32 * 2


def test_an_overflow_that_hides_a_fault_does_not_pass_for_a_repair(fix):
    """In f16 the extra term is 100 / inf. A backend that computes in f32 adds it."""
    original = graph(
        "(float[8, 16] x) => (float[8, 16] y) { a = Tanh(x) y = LeakyRelu<alpha = 0.1>(a) }"
    )
    converted = graph(
        """(float[8, 16] x) => (float[8, 16] y) {
            h = Cast<to = 10>(x)
            t = Tanh(h)
            far = Add(t, big) square = Mul(far, far) root = Sqrt(square) extra = Div(small, root)
            a = Add(t, extra)
            b = LeakyRelu<alpha = 0.5>(a)
            y = Cast<to = 1>(b)
        }""",
        {"big": np.float16(300), "small": np.float16(100)},
    )
    fixed = fix(original, converted, X)
    assert fixed.error_on(**X) < 0.01
    assert "Sqrt" not in fixed.ops


def test_an_outlier_in_the_output_does_not_excuse_the_rest(fix):
    text = "(float[64, 64] x) => (float[64, 64] y) {{ a = LeakyRelu<alpha = {}>(x) y = Neg(a) }}"
    x = normal(64, 64)
    x[0, 0] = 200
    models = graph(text.format(0.1)), graph(text.format(0.13))
    assert fix(*models, {"x": x}, flags=["--tolerance", "1e-3"]).repair["regions"] == 0
    assert fix(*models, {"x": x}).repair["regions"] == 1


def test_a_sample_that_still_differs_continues_the_search(fix):
    text = """(float[4, 8] x) => (float[4, 8] y) {
        a = Max(x, low)
        b = Mul(a, gain)
        y = Min(b, high)
    }"""
    limits = [{"low": -s, "high": 2 * s, "gain": 2} for s in (100, 4)]
    original, converted = (graph(text, {k: np.float32(v) for k, v in w.items()}) for w in limits)
    x = np.abs(normal(4, 8, scale=8))
    fixed = fix(original, converted, {"x": x}, {"x": -x})
    assert fixed.error_on(x=x) == fixed.error_on(x=-x) == 0
    assert fixed.repair["regions"] == 2


def test_a_clipped_range_between_integer_products_goes_with_its_reader(fix):
    w, v = WEIGHTS.values()
    original = graph(
        """(float[n, 16] x) => (float[n, 16] y) {
            a = MatMul(x, w) b = MatMul(a, v) y = MatMul(b, w)
        }""",
        WEIGHTS,
    )
    text = """(float[n, 16] x) => (float[n, 16] y) {
        q = QuantizeLinear(x, step, zero)
        a = QLinearMatMul(q, step, zero, w, fine, zero, short, zero)
        b = QLinearMatMul(a, short, zero, v, fine, zero, step, zero)
        c = QLinearMatMul(b, step, zero, w, fine, zero, step, zero)
        y = DequantizeLinear(c, step, zero)
    }"""
    fine = max(np.abs(w).max(), np.abs(v).max()) / 127
    weights = {name: np.round(array / fine).astype(np.int8) for name, array in WEIGHTS.items()}
    scales = {"fine": np.float32(fine), "step": np.float32(0.03), "short": np.float32(0.008)}
    fixed = fix(original, graph(text, weights | scales | {"zero": np.int8(0)}), X)
    assert fixed.error_on(**X) < 0.05
    assert fixed.ops.count("QLinearMatMul") == 1


def test_channels_stay_last(fix):
    original = graph("""(float[n, 3, h, w] x) => (float[n, 3, h, w] y) {
        a = Tanh(x) b = Softmax<axis = 1>(a) y = Exp(b)
    }""")
    converted = graph("""(float[n, 3, h, w] x) => (float[n, 3, h, w] y) {
        t = Transpose<perm = [0, 2, 3, 1]>(x)
        a = Tanh(t) b = Softmax<axis = 1>(a) e = Exp(b)
        y = Transpose<perm = [0, 3, 1, 2]>(e)
    }""")
    fixed = fix(original, converted, {"x": normal(2, 3, 4, 5)})
    assert fixed.error_on(x=normal(1, 3, 6, 2)) < 1e-6
    assert fixed.repair["nodes"] == ["b"]


@pytest.mark.parametrize("order", ["0, 1, 2", "1, 0, 2"])
def test_sizes_stay_open_around_a_flattened_product(fix, order):
    """With a batch of one, rows in either order look like a mere reshape."""
    original = graph(
        """(float[n, s, 16] x) => (float[n, s, 16] y) {
            a = Tanh(x) b = MatMul(a, w) c = Sin(b) y = MatMul(c, v)
        }""",
        WEIGHTS,
    )
    converted = graph(
        f"""(float[n, s, 16] x) => (float[n, s, 16] y) {{
            t = Transpose<perm = [{order}]>(x)
            size = Shape(t)
            rows = Flatten<axis = 2>(t)
            a = Tanh(rows) b = Gemm<transB = 1>(a, w) c = Sin(b) d = Gemm(c, v)
            r = Reshape(d, size)
            y = Transpose<perm = [{order}]>(r)
        }}""",
        WEIGHTS,
    )
    fixed = fix(original, converted, {"x": normal(1, 5, 16)})
    assert fixed.error_on(x=normal(3, 7, 16, seed=4)) < 1e-5


def test_the_originals_shape_arithmetic_comes_along(fix):
    text = """(float[n, 16] x) => (float[n, 16] y) {
        a = Tanh(x)
        rows = Shape<end = 1>(a)
        count = Cast<to = 1>(rows)
        b = Div(a, count)
        y = MatMul(b, w)
    }"""
    weights = {"w": WEIGHTS["w"]}
    fixed = fix(graph(text, weights), graph(text.replace("Div", "Mul"), weights), X)
    assert fixed.error_on(x=normal(3, 16)) < 1e-5


def test_a_size_that_only_the_original_fixes_is_not_frozen(fix):
    original = graph(
        "(float[8, 16] x) => (float[8, 16] y) { a = Tanh(x) y = Add(a, w) }", {"w": normal(8, 16)}
    )
    converted = graph("(float[n, 16] x) => (float[n, 16] y) { a = Tanh(x) y = Neg(a) }")
    fixed = fix(original, converted, X)
    assert "other sizes" in fixed.text
    assert not fixed.path.exists()


MEANS = {
    17: "m = ReduceMean<axes = [{}]>(a)",
    18: "axes = Constant<value = int64[1] {{{}}}>() m = ReduceMean(a, axes)",
}


@pytest.mark.parametrize(("old", "new"), [(17, 18), (18, 17)])
def test_restored_nodes_take_the_converted_models_opset(fix, old, new):
    text = "(float[n, 16] x) => (float[n, 16] y) {{ a = Exp(x) {} y = Div(a, m) }}"
    original = graph(text.format(MEANS[old].format(1)), opset=old)
    fixed = fix(original, graph(text.format(MEANS[new].format(0)), opset=new), X)
    assert fixed.error_on(x=normal(3, 16)) < 1e-6
    assert fixed.model.opset_import[0].version == new


def test_the_opset_rises_for_an_op_that_the_old_one_lacks(fix):
    text = "(float[n, 16] x) => (float[n, 16] y) {{ a = {}(x) {} y = Sub(a, m) }}"
    original = graph(text.format("Mish", MEANS[18].format(1)), opset=18)
    fixed = fix(original, graph(text.format("Relu", MEANS[17].format(1)), opset=13), X)
    assert fixed.error_on(x=normal(3, 16)) < 1e-6
    assert fixed.model.opset_import[0].version == 18


BRANCHES = """(float[n, 16] x, bool c) => (float[n, 16] y) {
    a = Elu<alpha = 1.0>(x)
    b = If(c) <
        then_branch = one () => (float[n, 16] t) { l = LeakyRelu<alpha = 0.1>(a) t = Sin(l) },
        else_branch = other () => (float[n, 16] e) { e = Cos(a) }
    >
    y = Selu<alpha = 1.5>(b)
}"""


@pytest.mark.parametrize("number", ["1.0", "0.1", "1.5"], ids=["before", "inside", "after"])
def test_an_if_keeps_both_branches(fix, number):
    converted = graph(BRANCHES.replace(number, "0.5"))
    fixed = fix(graph(BRANCHES), converted, X | {"c": np.array(True)})
    for condition in (True, False):
        assert fixed.error_on(**X, c=np.array(condition)) < 1e-6


def test_a_local_function_keeps_its_meaning(fix):
    function = '<domain: "local", opset_import: ["": 17]> F (p) => (q) { r = Tanh(p) q = Neg(r) }'
    text = LAYERS.replace("Tanh", "local.F")
    original, converted = (
        graph(each, WEIGHTS, after=function) for each in (text, text.replace("0.1", "0.3"))
    )
    assert fix(original, converted, X).error_on(**X) < 1e-5


def test_labels_are_not_turned_into_numbers(fix):
    text = """(float[n, 16] x) => (string[n] y, float[n, 2] scores) {{
        a = LeakyRelu<alpha = {}>(x)
        scores = MatMul(a, w)
        best = ArgMax<axis = 1, keepdims = 0>(scores)
        y = ai.onnx.ml.LabelEncoder<keys_int64s = [0, 1], values_strings = ["cat", "dog"]>(best)
    }}"""
    fixed = fix(*(graph(text.format(alpha), {"w": normal(16, 2)}) for alpha in (0.1, 0.9)), X)
    assert 'the labels of "y"' in fixed.text
    assert not fixed.path.exists()


def test_an_old_file_stays_if_nothing_can_agree(fix, tmp_path):
    original = graph("(float[8, 16] x) => (float[8, 16] y) { y = Exp(x) }")
    converted = graph("(float[8, 16] x) => (float16[8, 16] y) { e = Exp(x) y = Cast<to = 10>(e) }")
    (tmp_path / "fixed.onnx").write_text("old")
    fixed = fix(original, converted, {"x": 10 * X["x"]})
    assert fixed.status == 2
    assert "even with every region put back" in fixed.text
    assert fixed.path.read_text() == "old"


def save_with_external_data(model, path):
    location = f"{path.stem}.data"
    onnx.save(model, path, save_as_external_data=True, location=location, size_threshold=0)


@pytest.mark.parametrize("alpha", ["0.1", "0.3"])
def test_external_data_goes_into_the_file(fix, tmp_path, alpha):
    save_with_external_data(layers(), tmp_path / "a.onnx")
    save_with_external_data(layers("0.1", alpha), tmp_path / "b.onnx")
    (tmp_path / "elsewhere").mkdir()
    assert fix(layers(), layers(), X, to="elsewhere/fixed.onnx").error_on(**X) < 1e-5


@pytest.fixture(
    params=["a.onnx", "b.onnx", "sub/../b.onnx", "soft", "hard", "a.data", "sub/up/b.data"]
)
def input_path(request, tmp_path):
    """Some name of a file that belongs to one of the two models."""
    save_with_external_data(layers(), tmp_path / "a.onnx")
    save_with_external_data(layers("0.1", "0.3"), tmp_path / "b.onnx")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/up").symlink_to(tmp_path)
    (tmp_path / "soft").symlink_to("a.onnx")
    os.link(tmp_path / "b.onnx", tmp_path / "hard")
    before = (tmp_path / request.param).read_bytes()
    yield request.param
    assert (tmp_path / request.param).read_bytes() == before


def test_the_command_overwrites_no_input(fix, input_path):
    fixed = fix(layers(), layers(), X, to=input_path)
    assert (fixed.status, fixed.repair) == (2, None)
    assert "would overwrite" in fixed.text


@pytest.mark.python_package
def test_python_overwrites_no_input(tmp_path, input_path):
    import samewise as sw

    with pytest.raises(sw.InvalidArgumentError, match="would overwrite"):
        sw.diff(tmp_path / "a.onnx", X, converted=tmp_path / "b.onnx", fix=tmp_path / input_path)


@pytest.mark.parametrize("path", ["missing/fixed.onnx", "."])
def test_a_path_that_cannot_be_written_is_refused_before_any_work(fix, path):
    fixed = fix(layers(), layers("0.1", "0.3"), X, to=path)
    assert (fixed.status, fixed.repair) == (2, None)
    assert "cannot write" in fixed.text


def test_onnx_runtimes_optimiser_does_not_quantise_a_restored_product_again(fix):
    w = WEIGHTS["w"].copy()
    w[0, 0] = 30
    x = X["x"] * (np.arange(16) > 0)
    text = """(int8[n, 16] x) => (int8[n, 16] y) {
        d = DequantizeLinear(x, step, zero)  v = DequantizeLinear(codes, coarse, zero)
        a = Gemm(d, v)  y = QuantizeLinear(a, step, zero) }"""
    weights = {"codes": np.round(w * 4).astype(np.int8), "zero": np.int8(0)}
    weights |= {"step": np.float32(0.03), "coarse": np.float32(0.25)}
    original = graph("(float[n, 16] x) => (float[n, 16] y) { y = Gemm(x, w) }", {"w": w})
    fixed = fix(original, graph(text, weights), {"x": x})
    session = onnxruntime.InferenceSession(fixed.model.SerializeToString())
    (y,) = session.run(None, {"x": np.round(x / 0.03).astype(np.int8)})
    np.testing.assert_allclose(y * 0.03, x @ w, atol=0.1)


def test_onnx_runtimes_optimiser_does_not_quantise_a_restored_output_again(fix):
    head = "(float[n, 16] x) => (float[n, 16] y, float[16, n] z)"
    text = f"""{head} {{ y = Sigmoid(x)  t = Transpose(y)
        q = QuantizeLinear(t, step, zero)  z = DequantizeLinear(q, step, zero) }}"""
    original = graph(f"{head} {{ y = Tanh(x)  z = Transpose(y) }}")
    fixed = fix(original, graph(text, {"step": np.float32(0.01), "zero": np.int8(0)}), X)
    y, _ = onnxruntime.InferenceSession(fixed.model.SerializeToString()).run(None, X)
    np.testing.assert_allclose(y, np.tanh(X["x"]), atol=1e-5)


def test_an_output_of_another_shape_is_put_back_unless_the_file_declares_that(fix, tmp_path):
    def pooled(stride, size="w"):
        text = f"""(float[1, 8, 16] x) => (float[1, 8, {size}] y) {{
            t = Tanh(x)  a = MaxPool<kernel_shape=[2], strides=[{stride}]>(t)  y = Neg(a) }}"""
        return graph(text)

    x = X["x"][None]
    fixed = fix(pooled(1), pooled(2), {"x": x})
    assert fixed.error_on(x=x) == 0 and fixed.repair["nodes"] == ["a", "y"]
    (tmp_path / "b.onnx").unlink()
    assert 'declares "y" as f32 [1, 8, 8]' in fix(pooled(1), pooled(2, 8), {"x": x}).text


def test_a_lost_last_transpose_is_put_back(fix):
    head = "(float[8, 16] x) => (float[rows, columns] y)"
    original = graph(f"{head} {{ t = Tanh(x)  y = Transpose(t) }}")
    assert fix(original, graph(f"{head} {{ y = Tanh(x) }}"), X).error_on(**X) == 0


def test_a_constant_output_is_named_and_put_back(fix):
    text = "(float[n, 16] x) => (float[16, 16] y, float[n, 16] z) { y = Neg(w)  z = Tanh(x) }"
    fixed = fix(graph(text, {"w": WEIGHTS["w"]}), graph(text, {"w": WEIGHTS["v"]}), X)
    assert fixed.error_on(**X) == 0 and "as a constant" in fixed.text


def test_a_frozen_size_is_put_back_if_one_sample_runs(fix):
    def split(rows):
        text = "(float[n, 16] x) => (float[n, 4, 4] y) { t = Tanh(x)  y = Reshape(t, size) }"
        return graph(text, {"size": np.array([rows, 4, 4])})

    assert "runs on none of the samples" in fix(split(-1), split(1), X).text
    assert fix(split(-1), split(1), X, {"x": X["x"][:1]}).error_on(**X) == 0
