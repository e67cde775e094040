"""What explains or excuses a difference covers only the outputs it reaches, and only its size."""

import shutil

import numpy as np
import pytest

f16, f32 = np.float16, np.float32
X = np.random.default_rng(0).normal(size=(4, 8)).astype(f32)
PAIR = "(float[N, 8] x) => (float[N, 8] y, float[N, 8] z)"
# Only the user's own file has an open dimension.
IS_FILE = "any(port.type.tensor_type.shape.dim[0].dim_param for port in model.graph.input)"


def only_in_file(change):
    return f"{change} if {IS_FILE} else y"


def fault_of(answer):
    return answer.report["comparisons"][0]["fault"]["id"]


@pytest.mark.parametrize("factor", ["np.nan", "1.1"])
def test_a_known_drift_excuses_no_larger_error(ask, model_of, runner, tmp_path, factor):
    model = model_of("(float[N, 8] x) => (float[N, 8] y) { t = Tanh(x) y = Relu(t) }")
    known = runner("Tanh", "y * 1.01")
    assert ask(model, {"x": X}, known).status == 1
    shutil.copy(tmp_path / "r.json", tmp_path / "known.json")
    assert ask(model, {"x": X}, known, "--baseline", "known.json").status == 0
    worse = runner("Tanh", f"y * ({factor} if len(model.graph.node) > 1 else 1.01)")
    assert ask(model, {"x": X}, worse, "--baseline", "known.json").status == 1


def test_a_known_drift_excuses_no_other_output(ask, model_of, runner, tmp_path):
    model = model_of(PAIR + "{ y = Neg(x) z = Round(x) }")
    inputs = {"x": np.full((4, 8), 0.5, f32)}
    away = "y + 1 if len(model.graph.node) == 1 else [{}, rest.append(rest.pop() + 1)][0]"
    known = runner("Round", away.format("y"))
    assert ask(model, inputs, known).status == 1
    shutil.copy(tmp_path / "r.json", tmp_path / "known.json")
    assert ask(model, inputs, known, "--baseline", "known.json").status == 0
    worse = runner("Round", away.format("y * 1.1"))
    assert ask(model, inputs, worse, "--baseline", "known.json").status == 1


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(f32).min])
def test_a_mask_hides_no_drift(ask, model_of, runner, mask):
    model = model_of(
        "(float[N, 8] x) => (float[N, 8] y) { all = MatMul(x, w) y = Where(keep, all, mask) }",
        {"w": X.T @ X / 64, "keep": np.arange(8) < 7, "mask": np.array(mask, f32)},
    )
    assert ask(model, {"x": X}, "onnxruntime,onednn").status == 0
    answer = ask(model, {"x": X}, runner("Where", only_in_file("np.where(y > -99, y * 0.9, y)")))
    assert (answer.status, fault_of(answer)) == (1, "backend")


def test_a_mask_hides_no_fusion_fault_in_a_long_model(ask, model_of, runner):
    chain = " ".join(f"t{i + 1} = Neg(t{i})" for i in range(66))
    model = model_of(
        f"(float[N, 8] x) => (float[N, 8] y) {{ t0 = Tanh(x) {chain} y = Add(t66, mask) }}",
        {"mask": f32([0] * 7 + [-1e9])},
    )
    fusing = runner("Add", "np.where(y > -99, -y, y) if len(model.graph.node) > 1 else y")
    answer = ask(model, {"x": X}, fusing)
    assert answer.status == 1
    assert answer.report["findings"][0]["nodes"] == ["t66", "y"]


def test_an_overflow_takes_no_blame_for_another_output(ask, model_of, runner):
    model = model_of(PAIR.replace("float", "float16") + "{ y = Neg(x) z = Mul(x, x) }")
    inputs = {"x": f16(X * 400)}
    answer = ask(model, inputs, runner("Neg", "-y if len(model.graph.node) > 1 else y"))
    assert fault_of(answer) == "backend"
    assert answer.report["overflow"]["node"] == "z"
    assert "drift" not in ask(model, inputs, "onnxruntime").verdicts


@pytest.mark.parametrize("flags", [[], ["--tolerance", "0.001"]])
def test_an_output_beside_a_random_one_is_compared(ask, model_of, runner, flags):
    model = model_of(PAIR + "{ y = Neg(x) z = RandomNormalLike(x) }")
    assert ask(model, {"x": X}, "onnxruntime", *flags).status == 2
    answer = ask(model, {"x": X}, runner("Neg", only_in_file("y + 5")), *flags)
    assert (answer.status, fault_of(answer)) == (1, "backend")
    assert 'changes the output "y"' in answer.summary[0]


def test_a_random_output_must_have_its_shape(ask, model_of, runner):
    model = model_of(PAIR + "{ y = RandomNormalLike(x) z = Neg(x) }")
    answer = ask(model, {"x": X}, runner("RandomNormalLike", "y[1:]"))
    assert (answer.status, fault_of(answer)) == (1, "backend")


def test_a_random_shape_is_no_fault(ask, model_of):
    model = model_of("(float[N, 8] x) => (int64[2, M] y) { b = Bernoulli(x) y = NonZero(b) }")
    assert ask(model, {"x": np.full((64, 8), 0.5, f32)}, "onnxruntime").status == 2


@pytest.mark.parametrize(
    ("change", "fault"), [(None, "model"), ("y[:, ::-1]", "backend"), ("y + 1", "backend")]
)
def test_an_unsorted_top_k_may_give_its_pairs_in_any_order(ask, model_of, runner, change, fault):
    model = model_of(
        "(float[4, 8] x) => (float[4, 3] v, int64[4, 3] i) { v, i = TopK<sorted = 0>(x, k) }",
        {"k": np.array([3])},
    )
    answer = ask(model, {"x": X}, runner("TopK", change) if change else "onnxruntime")
    assert fault_of(answer) == fault
    assert ("drift" in answer.verdicts) == (fault == "backend")


@pytest.mark.parametrize(
    ("kind", "rest", "outputs"),
    [
        ("int32[N]", "a = ArgMax<axis = 1, keepdims = 0>(d) y = Cast<to = 6>(a)", "differ"),
        ("uint8[N, 100]", "y = QuantizeLinear(d, step)", "agree"),
    ],
)
def test_a_quantised_model_s_labels_are_exact(ask, model_of, runner, kind, rest, outputs):
    model = model_of(
        f"""(float[N, 100] x) => ({kind} y)
            {{ q = QuantizeLinear(x, step) d = DequantizeLinear(q, step) {rest} }}""",
        {"step": np.array(0.05, f32)},
    )
    x = np.linspace(0, 8, 200, dtype=f32).reshape(2, 100)
    answer = ask(model, {"x": x}, runner("QuantizeLinear", only_in_file("y + 1")))
    assert answer.report["comparisons"][0]["outputs"] == outputs
