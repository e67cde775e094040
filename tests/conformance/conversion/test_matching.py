"""A fault is found at its own node alone, whatever else the conversion changed."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.transformers import float16


def normal(*shape, seed, scale=1.0):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


X = {"x": normal(12, 32, seed=0)}
WEIGHTS = {
    **{f"w{k}": normal(32, 32, seed=10 + k, scale=0.2) for k in range(8)},
    **{f"b{k}": normal(32, seed=20 + k, scale=0.3) for k in range(8)},
    "last": np.array([-1]),
    "tiny": np.float32(1e-6),
    "half": np.float32(0.5),
}


def blocks(**edits):
    """Four residual blocks behind RMS norms. An edit replaces the node of that name."""
    nodes = {}
    for k in range(4):
        x = f"sum{k - 1}" if k else "x"
        nodes |= {
            f"square{k}": f"Mul({x}, {x})",
            f"mean{k}": f"ReduceMean(square{k}, last)",
            f"floor{k}": f"Add(mean{k}, tiny)",
            f"root{k}": f"Sqrt(floor{k})",
            f"norm{k}": f"Div({x}, root{k})",
            f"up{k}": f"MatMul(norm{k}, w{2 * k})",
            f"biased{k}": f"Add(up{k}, b{k})",
            f"relu{k}": f"Relu(biased{k})",
            f"down{k}": f"MatMul(relu{k}, w{2 * k + 1})",
            f"sum{k}": f"Add({x}, down{k})",
        }
    body = "\n".join(f"{name} = {node}" for name, node in (nodes | edits).items())
    return f"(float[N, 32] x) => (float[N, 32] sum3) {{ {body} }}"


@pytest.mark.parametrize(
    ("edits", "weights", "node"),
    [
        ({"relu1": "Abs(biased1)"}, {}, "relu1"),
        ({"down1": "MatMul(biased1, w3)"}, {}, "down1"),
        ({"up2": "MatMul(sum1, w4)"}, {}, "up2"),
        ({"norm0": "Div(root0, x)"}, {}, "norm0"),
        ({"sum3": "Sub(sum2, down3)"}, {}, "sum3"),
        ({}, {"w2": WEIGHTS["w2"].T}, "up1"),
        ({}, {"w2": WEIGHTS["w2"] * np.float32(1.02)}, "up1"),
        # The block then gives exactly its own input, and the Add exactly its operand.
        ({}, {"w2": 0 * WEIGHTS["w2"], "b1": WEIGHTS["b1"]}, "up1"),
        ({}, {"w3": 0 * WEIGHTS["w3"]}, "down1"),
        ({}, {"b1": 0 * WEIGHTS["b1"]}, "biased1"),
    ],
)
def test_a_fault_paints_nothing_after_it(compare, model_of, renamed, edits, weights, node):
    converted = renamed(model_of(blocks(**edits), WEIGHTS | weights))
    answer = compare(model_of(blocks(), WEIGHTS), converted, X)
    assert answer.status == 1, answer.text
    assert answer.places == [[node]]


def test_a_node_that_is_dropped_before_queries_and_keys_is_one_finding(compare, model_of, renamed):
    def attention(x):
        return model_of(
            f"""(float[12, 32] x) => (float[12, 32] y) {{
                n = Tanh(x)  q = MatMul({x}, w0)  k = MatMul({x}, w1)  v = MatMul({x}, w2)
                t = Transpose(k)  s = MatMul(q, t)  p = Softmax(s)  c = MatMul(p, v)
                y = MatMul(c, w3) }}""",
            WEIGHTS,
        )

    answer = compare(attention("n"), renamed(attention("x")), X)
    assert [sorted(nodes) for nodes in answer.places] == [["k", "q", "v"]]


def test_two_faults_are_ranked_by_their_effects(compare, model_of, renamed):
    slight, gross = WEIGHTS["w0"] * np.float32(1.05), -WEIGHTS["w5"]
    converted = renamed(model_of(blocks(), WEIGHTS | {"w0": slight, "w5": gross}))
    assert compare(model_of(blocks(), WEIGHTS), converted, X).places == [["down2"], ["up0"]]


@pytest.mark.parametrize("wrong", [(0, 1), (1, 3), (1, 4), (3, 4)])
def test_faults_that_are_close_together_stay_apart(compare, model_of, renamed, wrong):
    body = " ".join(f"t{k + 1} = MatMul(t{k}, w{k})" for k in range(5))
    text = f"(float[12, 32] t0) => (float[12, 32] t5) {{ {body} }}"
    noisy = {f"w{k}": WEIGHTS[f"w{k}"] + normal(32, 32, seed=k, scale=0.03) for k in wrong}
    converted = renamed(model_of(text, WEIGHTS | noisy))
    answer = compare(model_of(text, WEIGHTS), converted, {"t0": X["x"]})
    assert sorted(answer.places) == [[f"t{k + 1}"] for k in wrong]


@pytest.mark.parametrize(
    ("edits", "weights"),
    [
        ({"biased1": "Gemm(norm1, w2, b1)"}, {}),
        ({"norm2": "RMSNormalization<epsilon=1e-6>(sum1, ones)"}, {"ones": np.ones(32, "f")}),
        # A scale that moves through the Relu changes three tensors, and then nothing.
        ({}, {"w2": 2 * WEIGHTS["w2"], "b1": 2 * WEIGHTS["b1"], "w3": WEIGHTS["w3"] / 2}),
        ({}, {"w2": WEIGHTS["w2"][:, ::-1], "b1": WEIGHTS["b1"][::-1], "w3": WEIGHTS["w3"][::-1]}),
    ],
)
def test_a_rewrite_is_no_finding_beside_a_fault(compare, model_of, renamed, edits, weights):
    original = model_of(blocks(), WEIGHTS, opset=23)
    honest = compare(original, renamed(model_of(blocks(**edits), WEIGHTS | weights, 23)), X)
    assert (honest.status, honest.places) == (0, [])
    faulty = model_of(blocks(**edits, relu3="Tanh(biased3)"), WEIGHTS | weights, 23)
    assert compare(original, renamed(faulty), X).places == [["relu3"]]


def test_each_norm_that_overflows_is_a_finding_of_its_own(compare, model_of, renamed):
    def in_f16(size):
        weights = WEIGHTS | {f"w{k}": size * WEIGHTS[f"w{k}"] for k in (1, 3, 5, 7)}
        converted = float16.convert_float_to_float16(
            model_of(blocks(), weights), keep_io_types=True
        )
        return compare(model_of(blocks(), weights), renamed(converted), {"x": size * X["x"]})

    assert in_f16(3).status == 0
    answer = in_f16(300)
    assert sorted(nodes[0] for nodes in answer.places) == [f"square{k}" for k in range(4)]
    assert set(answer.causes) == {"overflow"}


IMAGE = {"x": normal(1, 4, 6, 8, seed=1)}
KERNELS = {f"k{k}": normal(4, 4, 3, 3, seed=30 + k, scale=0.25) for k in range(4)}
CONVOLUTIONS = """(float[1, 4, 6, 8] x) => (float[1, 4, 6, 8] c3) {
    c0 = Conv<pads=[1, 1, 1, 1]>(x, k0)   r0 = Relu(c0)
    c1 = Conv<pads=[1, 1, 1, 1]>(r0, k1)  r1 = Relu(c1)
    c2 = Conv<pads=[1, 1, 1, 1]>(r1, k2)  r2 = Relu(c2)
    c3 = Conv<pads=[1, 1, 1, 1]>(r2, k3) }"""


def test_tensors_match_across_a_layout(compare, model_of, renamed):
    def with_channels_last(activation):
        return f"""(float[1, 6, 8, 4] x) => (float[1, 6, 8, 4] y) {{
            first = Transpose<perm=[0, 3, 1, 2]>(x)
            c0 = Conv<pads=[1, 1, 1, 1]>(first, k0)
            to = Transpose<perm=[0, 2, 3, 1]>(c0)  r0 = {activation}(to)
            back = Transpose<perm=[0, 3, 1, 2]>(r0)
            c1 = Conv<pads=[1, 1, 1, 1]>(back, k1)  r1 = Relu(c1)
            c2 = Conv<pads=[1, 1, 1, 1]>(r1, k2)  r2 = Relu(c2)
            c3 = Conv<pads=[1, 1, 1, 1]>(r2, k3)
            y = Transpose<perm=[0, 2, 3, 1]>(c3) }}"""

    original = model_of(CONVOLUTIONS, KERNELS)
    assert compare(original, model_of(with_channels_last("Relu"), KERNELS), IMAGE).status == 0
    answer = compare(original, renamed(model_of(with_channels_last("Elu"), KERNELS)), IMAGE)
    assert [nodes[0] for nodes in answer.places] == ["r0"]


def quantised(model, sample, folder, form=quantization.QuantFormat.QDQ):
    class Calibration(quantization.CalibrationDataReader):
        left = iter([sample])

        def get_next(self):
            return next(self.left, None)

    onnx.save(model, folder / "plain.onnx")
    quantization.quantize_static(folder / "plain.onnx", folder / "q.onnx", Calibration(), form)
    return onnx.load(folder / "q.onnx")


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
def test_the_layer_with_an_outlier_ranks_first(compare, model_of, renamed, tmp_path, form):
    # One channel is 60 times larger, and the next layer scales it back.
    size = np.array([60, 1, 1, 1], np.float32)
    kernels = {"k1": KERNELS["k1"] * size[:, None, None, None]}
    original = model_of(
        CONVOLUTIONS, KERNELS | kernels | {"k2": KERNELS["k2"] / size[:, None, None]}
    )
    answer = compare(original, renamed(quantised(original, IMAGE, tmp_path, form)), IMAGE)
    assert answer.status == 1, answer.text
    assert {"c1", "c1_quant"} & set(answer.places[0])
    effects = [finding["effect_rms"] for finding in answer.report["findings"]]
    assert effects == sorted(effects, reverse=True)
    assert effects[0] > 3 * effects[-1]


def test_coarse_steps_in_a_row_are_no_changed_program(compare, model_of, renamed, tmp_path):
    # One channel of the residual stream is huge, so each quantised sum loses all the others.
    outlier = np.where(np.arange(32) == 5, 400, 1).astype(np.float32)
    original = model_of(
        blocks(), WEIGHTS | {f"w{k}": WEIGHTS[f"w{k}"] * outlier for k in (1, 3, 5)}
    )
    answer = compare(original, renamed(quantised(original, X, tmp_path)), X)
    assert "coarse-step" in answer.causes
    assert set(answer.causes) <= {"coarse-step", "quantisation-noise", "clipped-range"}
    assert all(len(finding.get("original_nodes", [])) <= 2 for finding in answer.report["findings"])


def test_the_worst_of_hundreds_of_regions_is_found(compare, model_of):
    def chain(factor_of):
        body = " ".join(f"t{k + 1} = Mul(t{k}, f{k})" for k in range(300))
        weights = {f"f{k}": factor_of(k) * (1 + normal(32, seed=k, scale=0.1)) for k in range(300)}
        return model_of(f"(float[12, 32] t0) => (float[12, 32] t300) {{ {body} }}", weights)

    noisy = chain(lambda k: 1.2 if k == 170 else 1 + normal(32, seed=1000 + k, scale=1e-3))
    assert compare(chain(lambda k: 1), noisy, {"t0": X["x"]}).places[0] == ["t171"]
