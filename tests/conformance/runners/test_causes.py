"""What is said of one small model on a runner whose arithmetic the test spells out."""

import json
import subprocess

import numpy as np
import pytest
from onnx import parser

# Models that the test does not list the ops of, such as the steps of a lowering, run as ONNX says.
RUNNER = """
import numpy as np
import onnx.reference

class prepare:
    def __init__(self, model, device):
        self.ops = [node.op_type for node in model.graph.node]
        self.names = [port.name for port in model.graph.input]
        self.evaluator = onnx.reference.ReferenceEvaluator(model)

    def run(self, inputs):
        x, f16, f64 = inputs[0], np.float16, np.float64
        with np.errstate(all="ignore"):
            for ops, formula in {{{formulas}}}.items():
                if self.ops == ops.split():
                    return [np.asarray(formula()).astype(x.dtype)]
            return self.evaluator.run(None, dict(zip(self.names, inputs)))
"""


@pytest.fixture
def findings(tmp_path):
    def run(graph, inputs, formulas):
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 23]> g {graph}')
        (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
        np.savez(tmp_path / "inputs.npz", **inputs)
        table = ", ".join(f"{ops!r}: lambda: {formula}" for ops, formula in formulas.items())
        (tmp_path / "mine.py").write_text(RUNNER.format(formulas=table))
        flags = ["--input", "inputs.npz", "--backends", "mine.py", "--json", "report.json"]
        done = subprocess.run(
            ["samewise", "diff", "m.onnx", *flags], cwd=tmp_path, capture_output=True, text=True
        )
        assert done.returncode in (0, 1), done.stderr
        report = json.loads((tmp_path / "report.json").read_text())
        return [(f["verdict"], f["cause"]["id"]) for f in report["findings"]], done.stdout

    return run


RMS_IN_F16 = "x / np.sqrt((x * x).mean(-1, keepdims=True, dtype=f16) + f16(1e-5)) * inputs[1]"


def test_a_norm_that_overflows_to_zeros_drifts(findings):
    found, _ = findings(
        "(float16[1, 4] x, float16[4] s) => (float16[1, 4] y) { y = RMSNormalization(x, s) }",
        {"x": np.float16([[300, 1, 2, 3]]), "s": np.ones(4, "f2")},
        {"RMSNormalization": RMS_IN_F16},
    )
    assert found == [("drift", "accumulates-in-f16")]


def test_that_norm_fails_conform_too(tmp_path):
    (tmp_path / "mine.py").write_text(
        RUNNER.format(formulas=f"'RMSNormalization': lambda: {RMS_IN_F16}")
    )
    flags = ["--backends", "mine.py", "--case", "rms_norm/f16/rows/narrow_overflow"]
    done = subprocess.run(["samewise", "conform", *flags], cwd=tmp_path, capture_output=True)
    assert done.returncode == 1 and b"drift  mine  RMSNormalization" in done.stdout


@pytest.mark.parametrize(
    ("operands", "top", "verdict"),
    [
        ("x, low", "np.finfo('f4').max", "open"),
        ("x, low", "1e30", "drift"),
        ("x, low, high", "np.finfo('f4').max", "drift"),
    ],
)
def test_only_a_missing_bound_of_clip_may_be_the_last_finite_value(
    findings, operands, top, verdict
):
    found, _ = findings(
        "(float[3] x, float low, float high) => (float[3] y) { y = Clip(" + operands + ") }",
        {"x": np.float32([-1, 2, np.inf]), "low": np.float32(0), "high": np.float32(np.inf)},
        {"Clip": f"np.clip(x, inputs[1], {top})"},
    )
    assert [verdict for verdict, _ in found] == [verdict]


@pytest.mark.parametrize("others", [{}, {"Exp": "np.exp(x) * 1.0001"}], ids=["alone", "coarse_exp"])
def test_a_log_sum_exp_that_overflows_is_named_for_that(findings, others):
    found, text = findings(
        "(float[3, 2] x) => (float[3, 1] y) <int64[1] axes = {1}> { y = ReduceLogSumExp(x, axes) }",
        {"x": np.float32([[100, 101]] * 3)},
        {"ReduceLogSumExp": "np.log(np.exp(x).sum(1, keepdims=True))"} | others,
    )
    assert found == [("drift", "formula-overflows")]
    assert "ReduceLogSumExp(" in text


def test_a_softmax_of_an_unrounded_sum_is_within_a_runners_bounds(findings):
    a, b = np.random.default_rng(0).normal(0, 3, (2, 8, 64)).astype("f2")
    found, _ = findings(
        "(float16[8, 64] a, float16[8, 64] b) => (float16[8, 64] y)"
        "{ s = Add(a, b)\n y = Softmax(s) }",
        {"a": a, "b": b},
        {
            "Softmax": "(e := np.exp(f64(x))) / e.sum(-1, keepdims=True)",
            "Add Softmax": "(e := np.exp(f64(x) + inputs[1])) / e.sum(-1, keepdims=True)",
        },
    )
    assert found == []
