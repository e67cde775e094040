"""Shows that where Samewise gives another value than a node test expects, the test is off."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pytest
import samewise
from onnx.backend.test.case.test_case import TestCase
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

LISTED = Path(__file__).with_name("node_exceptions.txt").read_text().split()
Array = np.ndarray[Any, Any]


class Example:
    def __init__(self, case: TestCase) -> None:
        assert case.model is not None
        assert case.data_sets is not None
        self.case, self.model = case, case.model
        [(inputs, [self.expected, *_])] = case.data_sets
        self.feed = dict(zip((port.name for port in self.model.graph.input), inputs, strict=True))

    def ours(self) -> Array:
        return np.asarray(samewise.load(self.model, backends=["reference"]).run(self.feed)[0])

    def evaluated(self, *ops: type[OpRun]) -> Array:
        return np.asarray(ReferenceEvaluator(self.model, new_ops=[*ops]).run(None, self.feed)[0])

    def accepts(self, result: Array) -> bool:
        return bool(np.allclose(result, self.expected, self.case.rtol, self.case.atol))


@pytest.fixture(scope="module")
def listed() -> dict[str, Example]:
    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    wanted = [case for case in cases if f"node/{case.name}" in LISTED]
    return {case.name: Example(case) for case in wanted}


def matching(listed: dict[str, Example], word: str, count: int) -> list[Example]:
    found = [example for name, example in listed.items() if word in name]
    assert len(found) == count
    return found


def test_the_inverse_transforms_expect_their_own_rounding_error(listed: dict[str, Example]) -> None:
    for example in matching(listed, "dft_inverse", 2):
        x = example.feed["x"].astype(np.float64)
        z = np.fft.ifft(x[..., 0] + 1j * x[..., 1], axis=1)
        true = np.stack([z.real, z.imag], -1)
        assert not example.accepts(true)
        np.testing.assert_allclose(example.ours(), true, 1e-5, 1e-6)


def test_the_expanded_log_softmax_cannot_give_what_it_expects(listed: dict[str, Example]) -> None:
    for example in matching(listed, "logsoftmax", 18):
        assert not example.accepts(example.evaluated())
        np.testing.assert_array_equal(example.ours(), example.evaluated())


def test_the_average_pool_counts_padding_that_is_not_there(listed: dict[str, Example]) -> None:
    [example] = matching(listed, "averagepool", 1)
    assert "pads" not in {attribute.name for attribute in example.model.graph.node[0].attribute}
    runtime = onnxruntime.InferenceSession(example.model.SerializeToString())
    np.testing.assert_allclose(example.ours(), runtime.run(None, example.feed)[0], 1e-5, 1e-6)
    example.feed["x"] = np.ones_like(example.feed["x"])
    assert (example.ours() == 1).all()
    assert example.evaluated().min() < 0.9


class Softmax(OpRun):
    def _run(self, x: Array, axis: int = -1) -> tuple[Array]:
        powers = np.exp(x.astype(np.float64))
        return ((powers / powers.sum(axis, keepdims=True)).astype(x.dtype),)


def test_the_f16_attention_refuses_a_correctly_rounded_softmax(listed: dict[str, Example]) -> None:
    [example] = matching(listed, "attention", 1)
    assert not example.accepts(example.evaluated(Softmax))
    np.testing.assert_array_equal(example.ours(), example.evaluated(Softmax))
