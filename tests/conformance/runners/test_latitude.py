"""What `conform` allows a runner on ONNX nodes: another formula passes, and a fault does not."""

import json
import os
import re
import subprocess

import pytest

# It is ONNX Runtime, but for a model whose output and inputs have the names of a change.
RUNNER = """
import types, numpy as np, onnxruntime

CHANGES = {changes}

def prepare(model, device="CPU"):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    names = [port.name for port in session.get_inputs()]
    change = CHANGES.get((model.graph.output[0].name, *names))

    def run(inputs):
        ys = session.run(None, dict(zip(names, inputs)))
        if change:
            with np.errstate(all="ignore"):
                known = dict(zip(names, inputs), y=ys[0], np=np)
                ys[0] = np.asarray(eval(change, known)).astype(ys[0].dtype)
        return ys

    return types.SimpleNamespace(run=run)
"""

QUANTISED_SUM = """
    input uint8[4000] a all
    input uint8[4000] b all
    weight float[] s = 0.1
    weight float[] t = 0.2
    weight uint8[] z = 0
    p = DequantizeLinear(a, s, z)
    q = DequantizeLinear(b, s, z)
    total = Add(p, q)
    y = QuantizeLinear(total, t, z)
"""
TIES = """
    input float[64] x integers 0 99
    weight float[] s = 2
    weight uint8[] z = 0
    y = QuantizeLinear(x, s, z)
"""
NORM = """
    opset 23
    input float16[2,1024] x {data}
    weight float16[1024] w = 1
    y = RMSNormalization(x, w)
"""
WRITTEN_NORM = """
    input float16[4,64] x {data}
    weight int64[1] axes = -1
    wide = Cast<to = 1>(x)
    squares = Mul(wide, wide)
    mean = ReduceMean(squares, axes)
    root = Sqrt(mean)
    unit = Div(wide, root)
    y = Cast<to = 10>(unit)
"""
SUMS_IN_F16 = "x / np.sqrt(np.cumsum(x * x, -1, np.float16)[:, -1:] / x.shape[-1])"
NORMAL = "input float[4096] x\ny = RandomNormalLike<mean = 0.5, scale = 2.0>(x)"
DROPOUT = """
    input float[4096] x = 3
    weight float[] ratio = 0.5
    weight bool[] training = 1
    y = Dropout(x, ratio, training)
"""
DRAW = "np.random.default_rng(1)"
ELU = "input float[999] x uniform -0.01 0\ny = Elu<alpha = 1.5>(x)"
PICKED = """
    input float[64] x uniform 1 2
    input int64[8] at indices 64
    y = Gather(x, at)
"""
# The first row's two largest are equal but for rounding, which leaves the other rows decided.
LABELS = """
    input float[3,2] x = 0.3, 0.3, 0.1, 0.9, 0.8, 0.2
    weight float[2] labels = 10, 20
    odds = Exp(x)
    best = ArgMax<axis = 1, keepdims = 0>(odds)
    y = Gather(labels, best)
"""
SAFE_SOFTMAX = """
    input float[4,8] x
    weight float[8] mask = 0, 0, 0, -3.4028234e38
    weight float[] scale = 0.3
    weight float[] zero = 0
    scaled = Mul(x, scale)
    masked = Add(scaled, mask)
    odds = Softmax(masked)
    lost = IsNaN(odds)
    y = Where(lost, zero, odds)
"""
BEST = """
    input float[4,8] x
    weight int64[1] k = 2
    odds = Softmax(x)
    values, y = TopK(odds, k)
    output y
"""
GATED = "input float[99] x uniform -20 -9\ngate = Sigmoid(x)\ny = Mul(x, gate)"
ZERO_ROW = "input float[2,2] x = 0, 0, 3, 4\ny = LpNormalization(x)"
EIGHT_BITS = """
    opset 21
    weight float8e4m3fn[8] codes uniform 1 9
    input float[] x = 0.3
    y = DequantizeLinear(codes, x)
"""

# The model, what the runner gives for `y`, and the verdict.
TRIALS = {
    "integer_kernel": (QUANTISED_SUM, "(a.astype(int) + b + 1) // 2", "within_bound"),
    "a_step_too_low": (QUANTISED_SUM, "(a.astype(int) + b - 1) // 2", "drift"),
    "exact_ties_go_up": (TIES, "np.floor(x / 2 + 0.5)", "drift"),
    "eight_bit_floats": (EIGHT_BITS, "y * 2", "drift"),
    "other_formula": (ELU, "1.5 * (np.exp(x) - 1)", "within_bound"),
    "other_function": (GATED, "x * (np.tanh(x / 2) + 1) / 2", "within_bound"),
    "norm_overflows": (NORM.format(data="normal and 2000"), SUMS_IN_F16, "drift"),
    "norm_sums_in_f16": (NORM.format(data="uniform 1.1 1.2"), SUMS_IN_F16, "drift"),
    "written_norm_overflows": (WRITTEN_NORM.format(data="normal and 2000"), SUMS_IN_F16, "drift"),
    "norm_of_zeros": (ZERO_ROW, "x / np.hypot(*x.T)[:, None]", "drift"),
    "other_numbers": (NORMAL, f"{DRAW}.normal(0.5, 2, x.shape)", "within_bound"),
    "mean_ignored": (NORMAL, f"{DRAW}.normal(0, 2, x.shape)", "drift"),
    "scale_ignored": (NORMAL, f"{DRAW}.normal(0.5, 1, x.shape)", "drift"),
    "other_mask": (DROPOUT, f"6 * ({DRAW}.random(x.shape) < 0.5)", "within_bound"),
    "other_ratio": (DROPOUT, f"4 * ({DRAW}.random(x.shape) < 0.75)", "drift"),
    "certain_draws": ("input float[4] x = 0, 1\ny = Bernoulli(x)", "1 - x", "drift"),
    "either_of_two_equals": (LABELS, "np.resize([20, 20, 10], y.shape)", "within_bound"),
    "a_tie_frees_no_other_row": (LABELS, "y * 0 + 10", "drift"),
    "indices_of_inexact_values": (BEST, "y[:, ::-1]", "drift"),
    "a_mask_and_a_test_for_nan": (SAFE_SOFTMAX, "y * 0.9", "drift"),
    "a_copy_is_rounded": (PICKED, "y.astype(np.float16)", "drift"),
    "unique_nans": ("input float[4] x = nan, 1, nan, 0\ny = Unique(x)", "np.sort(x)", "open"),
    "unique_numbers": ("input float[4] x = 2, 1, 2, 0\ny = Unique(x)", "np.sort(x)", "drift"),
    "nan_excuses_no_exception": ("input float[2] x = nan, 1\ny = Relu(x)", "1 / 0", "error"),
}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    folder = tmp_path_factory.mktemp("latitude")
    text = ""
    changes = {}
    for name, (lines, change, _) in TRIALS.items():
        text += f"pattern {name}\nfixed contexts\n" + re.sub(r"\by\b", name, lines) + "\n"
        changes[name, *re.findall(r"input \S+ (\w+)", lines)] = change
    (folder / "cases.txt").write_text(text)
    (folder / "mine.py").write_text(RUNNER.format(changes=changes))
    command = ["samewise", "conform", "--backends", "mine.py", "--ops", "pattern"]
    done = subprocess.run(
        [*command, "--threads", "1", "--json", "report.json"],
        cwd=folder,
        env=os.environ | {"SAMEWISE_CASES": str(folder)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1, done.stderr
    results = json.loads((folder / "report.json").read_text())["results"]
    return {result["case"].split("/")[2]: result["verdict"] for result in results}


@pytest.mark.parametrize("name", TRIALS)
def test_the_verdict(verdicts: dict[str, str], name: str) -> None:
    assert verdicts[name] == TRIALS[name][2]
