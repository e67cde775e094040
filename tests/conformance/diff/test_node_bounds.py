"""A runner is held to what an ONNX node means, and not to our lowering of it."""

import subprocess

import numpy as np
import onnx
import pytest

f32, i32, i64 = np.float32, np.int32, np.int64


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype(f32)


def hann(size):
    return f32(0.5 - 0.5 * np.cos(2 * np.pi * np.arange(size) / size))


def single(model_of, call, x, weights, opset=20):
    shape = ", ".join(map(str, x.shape))
    return model_of(f"(float[{shape}] x) => (y) {{ y = {call} }}", weights, opset), {"x": x}


def four_bit_weights(level):
    call = f"""com.microsoft.MatMulNBits
        <K = 64, N = 16, bits = 4, block_size = 32, accuracy_level = {level}>(x, w, scales)"""
    packed = np.random.default_rng(0).integers(0, 256, (16, 2, 16), np.uint8)
    return call, noise(4, 64), {"w": packed, "scales": np.abs(noise(32)) / 8}


NODES = {
    "STFT": ("STFT(x, step, w)", noise(1, 100, 1), {"step": np.array(5), "w": hann(20)}),
    "STFT of 400": ("STFT(x, step, w)", noise(1, 900, 1), {"step": np.array(160), "w": hann(400)}),
    "DFT": ("DFT(x)", noise(3, 20, 1), {}),
    "DFT of a tone": (
        "DFT<inverse = 1>(x)",
        f32(np.cos(np.arange(96) * np.pi / 8))[None, :, None],
        {},
    ),
    "DFT along an axis": ("DFT(x, , axis)", noise(2, 67, 3, 2), {"axis": np.array(1)}),
    "MatMulNBits": four_bit_weights(4),
}


@pytest.mark.parametrize("name", NODES)
def test_a_right_runner_is_cleared_and_a_wrong_one_is_not(ask, model_of, runner, name):
    model, inputs = single(model_of, *NODES[name])
    answer = ask(model, inputs, "onnxruntime", "--strict")
    assert answer.status == 0, answer.text
    op = name.split()[0]
    wrong = runner(op, "y * 1.25" if op == "MatMulNBits" else "y * 1.005")
    assert "drift" in ask(model, inputs, wrong).verdicts


@pytest.mark.parametrize("op", ["BlackmanWindow", "HammingWindow", "HannWindow"])
def test_a_window_may_be_computed_in_f32(ask, model_of, op):
    model = model_of(f"(int64 size) => (y) {{ y = {op}(size) }}")
    answer = ask(model, {"size": np.array(400)}, "onnxruntime", "--strict")
    assert answer.status == 0, answer.text


def test_activations_stay_wide_unless_the_node_allows_less(ask, model_of, runner):
    model, inputs = single(model_of, *four_bit_weights(0))
    assert ask(model, inputs, "onnxruntime").status == 0
    assert "drift" in ask(model, inputs, runner("MatMulNBits", "y + 0.01")).verdicts


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (1.03, 1)])
def test_rounded_activations_hide_no_fusion_fault_in_a_large_model(
    ask, model_of, runner, factor, status
):
    call, x, weights = four_bit_weights(4)
    filler = " ".join(f"n{i + 1} = Neg(n{i})" for i in range(64))
    nodes = f"p = {call} n0 = Add(p, bias) {filler} y = Neg(n64)"
    model = model_of(f"(float[4, 64] x) => (y) {{ {nodes} }}", weights | {"bias": 20 * noise(16)})
    change = f"y * ({factor} if any(n.op_type == 'Add' for n in model.graph.node) else 1)"
    answer = ask(model, {"x": x}, runner("MatMulNBits", change))
    assert answer.status == status, answer.text
    assert [f["nodes"] for f in answer.report["findings"]] == [["p", "n0"]] * status


def test_clip_with_no_limit_may_clip_an_infinity(ask, model_of):
    model, inputs = single(model_of, "Clip(x, low)", f32([np.inf, -1]), {"low": f32(0)}, 13)
    answer = ask(model, inputs, "onnxruntime")
    assert "drift" not in answer.verdicts
    assert "the model's: it depends on what ONNX leaves open" in answer.summary[1]


def padded_attention(model_of, ending):
    model = model_of(
        f"""(float[2, 4, 32] q, float[2, 4, 16] k, float[2, 4, 16] v, int32[2] last) => (y)
        {{ a, keys, values = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>
            (q, k, v, , , last, total) y = {ending} }}""",
        {"total": np.array(4, i32), "tokens": np.array([1], i64)},
    )
    return model, {
        "q": noise(2, 4, 32),
        "k": noise(2, 4, 16),
        "v": noise(2, 4, 16)[::-1].copy(),
        "last": np.array([3, 1], i32),
    }


def test_the_rows_that_pad_a_batch_mean_nothing(ask, model_of, runner):
    model, inputs = padded_attention(model_of, "Add(a, q)")
    answer = ask(model, inputs, "onnxruntime", "--strict")
    assert answer.status == 0, answer.text
    assert "only pad a batch" in answer.text
    wrong = runner("GroupQueryAttention", "y + (np.arange(4) == 1)[:, None]")
    assert "drift" in ask(model, inputs, wrong).verdicts


def test_padding_that_spreads_over_an_output_is_compared(ask, model_of):
    answer = ask(*padded_attention(model_of, "ReduceMean(a, tokens)"), "onnxruntime")
    assert (answer.status, answer.report["comparisons"][0]["fault"]["id"]) == (1, "model")
    assert "drift" not in answer.verdicts


def test_a_runner_that_ignores_the_mean_of_its_random_numbers_drifts(ask, model_of, runner):
    model, inputs = single(model_of, "RandomNormalLike<mean = 1.0>(x)", noise(1024), {})
    assert "drift" in ask(model, inputs, runner("RandomNormalLike", "y - 1")).verdicts


def test_made_up_inputs_have_the_missing_values_that_a_tree_expects(model_of, runner, tmp_path):
    model = model_of(
        """(float[N, 1] x) => (float[N, 1] y) { y = ai.onnx.ml.TreeEnsembleRegressor<
            n_targets = 1, nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2],
            nodes_featureids = [0, 0, 0], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"],
            nodes_values = [0.5, 0.0, 0.0], nodes_truenodeids = [1, 0, 0],
            nodes_falsenodeids = [2, 0, 0], nodes_missing_value_tracks_true = [1, 0, 0],
            target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0],
            target_weights = [1.0, 5.0]>(x) }"""
    )
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
    onnx.save(model, tmp_path / "m.onnx")
    wrong = runner("TreeEnsembleRegressor", "np.where(inputs[0] <= 0.5, 1, 5)")
    for backend, status in (("onnxruntime", 0), (wrong, 1)):
        command = ["samewise", "diff", "m.onnx", "--backends", backend]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == status
