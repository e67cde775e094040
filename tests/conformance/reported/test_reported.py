"""Ten faults from public bug reports: both commands catch and name each, and clear its twin."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

EXAMPLES = runpy.run_path(str(Path(__file__).with_name("reported_models.py")))["EXAMPLES"]
RUNNER = str(Path(__file__).with_name("reported_runner.py"))
# The cases that `conform` runs, to be quick; the cause; and words of its sentence.
EXPECTED = {
    "norm_over_last_axis": ("pattern/f32/layer_norm", "wrong-axis", "the last axis"),
    "default_attention_scale": ("pattern/f32/attention", "constant-misread", "default scale"),
    "relu_dropped": ("pattern/i8/activation_then_quantise", "op-skipped", "drops the Relu"),
    "int4_unsigned": ("DequantizeLinear", "signedness-misread", "sign of int4"),
    "large_blocks_give_zeros": ("MatMulNBits", "gives-zeros", "zeros"),
    "mask_inverted": ("onnx/f32/Attention-23", "mask-inverted", "true is taken as hidden"),
    "squares_in_f16": ("RMSNormalization", "accumulates-in-f16", "f16"),
    "state_kept": ("GRU", "state-carried", "from one call to the next"),
    "backward_slice_early": ("onnx/f32/Slice-13", "slice-start-off-by-one", "off by one"),
    "missing_goes_false": ("TreeEnsembleRegressor", "attribute-ignored", "the false branch"),
}


@pytest.fixture(params=EXPECTED)
def fault(request):
    return request.param


@pytest.fixture
def samewise(fault, tmp_path):
    def run(*arguments, **environment):
        done = subprocess.run(
            ["samewise", *arguments, "--backends", RUNNER, "--json", "r.json"],
            cwd=tmp_path,
            env=os.environ | {"FAULT": fault} | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode in (0, 1), done.stdout + done.stderr
        return done.returncode, json.loads((tmp_path / "r.json").read_text())["findings"]

    return run


def is_named(finding, fault):
    _, cause, words = EXPECTED[fault]
    return finding["cause"]["id"] == cause and words in finding["cause"]["text"]


def test_diff_locates_and_names_it_and_clears_the_twin(fault, samewise, tmp_path):
    example = EXAMPLES[fault]
    onnx.save(example.model(), tmp_path / "m.onnx")
    np.savez(tmp_path / "x.npz", **example.inputs)
    status, findings = samewise("diff", "m.onnx", "--input", "x.npz")
    assert status == 1
    assert [set(finding["nodes"]) for finding in findings] == [example.nodes]
    assert is_named(findings[0], fault), findings[0]["cause"]
    assert samewise("diff", "m.onnx", "--input", "x.npz", TWIN="1")[0] == 0


def test_conform_catches_and_names_it(fault, samewise):
    cases = EXPECTED[fault][0]
    status, findings = samewise("conform", "--case" if "/" in cases else "--ops", cases, QUICK="1")
    assert status == 1
    drifts = [finding for finding in findings if finding["verdict"] == "drift"]
    assert any(is_named(finding, fault) for finding in drifts), [f["cause"] for f in drifts]
