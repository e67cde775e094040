"""ONNX's own test runner drives the backend. The whole node suite is with the ONNX frontend."""

import unittest
import warnings

import numpy as np
import onnx.backend.test
import pytest
import samewise
from onnx import helper, parser
from samewise import onnx_backend

SUBTRACT = parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
    g (float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }""")


def test_onnx_s_runner_drives_it(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_HOME", str(tmp_path))
    with warnings.catch_warnings(action="ignore"):
        runner = onnx.backend.test.BackendTest(onnx_backend, __name__)
    runner.include(
        r"^test_(add|round|softmax_axis_0|single_relu_model|cast_FLOAT_to_BFLOAT16)_cpu$"
    )
    result = runner.test_suite.run(unittest.TestResult())
    assert result.errors + result.failures == []
    assert result.testsRun - len(result.skipped) == 5


def test_prepare_takes_backends_threads_and_modes():
    a, b = np.float32([[5, 7], [1, 2]])
    prepared = onnx_backend.prepare(SUBTRACT, backends=["reference"], threads=1, allow=["tf32"])
    assert prepared.run([a, b])[0].tolist() == [4, 5]
    assert onnx_backend.run_model(SUBTRACT, [b, a])["y"].tolist() == [-4, -5]


def test_run_node_takes_left_out_and_repeated_inputs():
    x = np.float32([-3, 0, 3])
    clip = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert onnx_backend.run_node(clip, [x, np.float32(1)])[0].tolist() == [-3, 0, 1]
    square = helper.make_node("Mul", ["x", "x"], ["y"])
    assert onnx_backend.run_node(square, [x])[0].tolist() == [9, 0, 9]
    old = helper.make_node("Clip", ["x"], ["y"], min=-1.0)
    assert onnx_backend.run_node(old, [x], opset_version=7)[0].tolist() == [-1, 0, 3]


def test_it_declines_with_not_implemented_error():
    foreign = parser.parse_model("""<ir_version: 9, opset_import: ["": 18, "acme": 1]>
        g (float[1] x) => (float[1] y) { y = acme.Frobnicate(x) }""")
    with pytest.raises(NotImplementedError, match="Frobnicate"):
        onnx_backend.prepare(foreign)
    assert not onnx_backend.is_compatible(foreign)
    assert onnx_backend.is_compatible(SUBTRACT)
    with pytest.raises(NotImplementedError, match="legacy"):
        onnx_backend.run_node(
            helper.make_node("Erf", ["x"], ["y"]), [np.float32([1])], backends=["legacy"]
        )


def test_it_knows_its_devices():
    assert onnx_backend.supports_device("CPU")
    assert not any(map(onnx_backend.supports_device, ["TPU", "CUDA:999", "CUDA:x", ""]))
    with pytest.raises(samewise.errors.UnavailableError, match="TPU"):
        onnx_backend.prepare(SUBTRACT, "TPU")
