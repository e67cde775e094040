"""RNN, LSTM and GRU, with each attribute and operand, against ONNX Runtime."""

from typing import Any

import numpy as np
import onnxruntime
import pytest
import samewise
from numpy.typing import NDArray
from onnx import ModelProto, helper, numpy_helper
from samewise import onnx_backend

Arrays = dict[str, NDArray[Any]]
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
FUNCTIONS = {"RNN": 1, "GRU": 2, "LSTM": 3}
STEPS, BATCH, WIDTH, SIZE = 5, 4, 3, 6


def operands(op: str, directions: int, without: tuple[str, ...]) -> Arrays:
    random = np.random.default_rng(0)
    rows = GATES[op] * SIZE
    shapes = {
        "X": (STEPS, BATCH, WIDTH),
        "W": (directions, rows, WIDTH),
        "R": (directions, rows, SIZE),
        "B": (directions, 2 * rows),
        "h": (directions, BATCH, SIZE),
    }
    if op == "LSTM":
        shapes |= {"c": shapes["h"], "P": (directions, 3 * SIZE)}
    arrays = {name: random.uniform(-0.6, 0.6, s).astype(np.float32) for name, s in shapes.items()}
    every: Arrays = {**arrays, "lengths": np.array([STEPS, 2, 0, 1], np.int32)}
    return {name: array for name, array in every.items() if name not in without}


def model_of(op: str, arrays: Arrays, **attributes: Any) -> tuple[ModelProto, Arrays]:
    """The weights are constants; the rest are inputs, which it also gives."""
    order = ["X", "W", "R", "B", "lengths", "h", "c", "P"][: 8 if op == "LSTM" else 6]
    results = ["Y", "Y_h", "Y_c"][: 3 if op == "LSTM" else 2]
    names = [name if name in arrays else "" for name in order]
    node = helper.make_node(op, names, results, **{"hidden_size": SIZE, **attributes})
    inputs = {name: array for name, array in arrays.items() if name not in ("W", "R", "B", "P")}
    graph = helper.make_graph(
        [node],
        op,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
            for name, a in inputs.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [numpy_helper.from_array(a, name) for name, a in arrays.items() if name not in inputs],
    )
    opsets = [helper.make_opsetid("", 14)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9), inputs


def ours(model: ModelProto, inputs: Arrays, backends: list[str]) -> list[NDArray[Any]]:
    return list(onnx_backend.prepare(model, backends=backends).run(list(inputs.values())))


def theirs(model: ModelProto, inputs: Arrays) -> list[NDArray[Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    y, *states = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    # Its RNN gives arbitrary numbers as the state of an empty sequence; its LSTM and GRU, zeros.
    if model.graph.node[0].op_type == "RNN" and "lengths" in inputs:
        states[0][:, inputs["lengths"] == 0] = 0
    return [y, *states]


def check(op: str, without: tuple[str, ...] = (), **attributes: Any) -> None:
    arrays = operands(op, 2 if attributes.get("direction") == "bidirectional" else 1, without)
    model, inputs = model_of(op, arrays, **attributes)
    expected = theirs(model, inputs)
    # With no list, the best backend here gets the decomposition.
    for backends in (["reference"], []):
        for found, wanted in zip(ours(model, inputs, backends), expected, strict=True):
            np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=2e-6, strict=True)


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("without", [(), ("lengths", "P"), ("B", "lengths", "h", "c", "P")])
def test_directions_and_optional_operands(
    op: str, direction: str, without: tuple[str, ...]
) -> None:
    check(op, without, direction=direction)


@pytest.mark.parametrize("op", GATES)
def test_clip(op: str) -> None:
    check(op, ("lengths",), clip=0.3)


@pytest.mark.parametrize("without", [(), ("lengths", "P")])
def test_coupled_gates_and_the_place_of_the_reset(without: tuple[str, ...]) -> None:
    check("LSTM", without, input_forget=1)
    check("GRU", without, linear_before_reset=1, direction="bidirectional")


@pytest.mark.parametrize("op", GATES)
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", 0),
        ("Sigmoid", 0),
        ("Softsign", 0),
        ("Softplus", 0),
        ("LeakyRelu", 1),
        ("Elu", 1),
        ("ThresholdedRelu", 1),
        ("Affine", 2),
        ("ScaledTanh", 2),
        ("HardSigmoid", 2),
    ],
)
def test_activations(op: str, name: str, parameters: int) -> None:
    lists = {"activation_alpha": [0.3, 0.6], "activation_beta": [0.4, 0.2]}
    check(
        op,
        direction="bidirectional",
        activations=["Sigmoid", "Tanh", name][-FUNCTIONS[op] :] * 2,
        **dict(list(lists.items())[:parameters]),
    )


@pytest.mark.parametrize("op", GATES)
def test_batch_first_layout_is_the_other_one_transposed(op: str) -> None:
    arrays = operands(op, 2, ())
    y, *states = theirs(*model_of(op, arrays, direction="bidirectional"))
    swapped = {n: a.swapaxes(0, 1) if n in ("X", "h", "c") else a for n, a in arrays.items()}
    found = ours(*model_of(op, swapped, direction="bidirectional", layout=1), [])
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-5, atol=2e-6, strict=True)


@pytest.mark.parametrize(
    ("changes", "attributes", "message"),
    [
        ({"lengths": np.array([1, 1, STEPS + 1, 1], np.int32)}, {}, "out of range"),
        ({"lengths": np.array([1, 1, -1, 1], np.int32)}, {}, "out of range"),
        ({"B": np.zeros((1, 5), np.float32)}, {}, "B is f32 1x5, but must be f32 1x36"),
        ({}, {"hidden_size": 2}, "hidden_size is 2, but R has 6 columns"),
        ({}, {"activations": ["Tanh"]}, "it has 1 activations, but needs 2"),
        ({}, {"activations": ["Tanh", "Sinc"]}, '"Sinc" is unknown'),
    ],
)
def test_mistakes_are_named(changes: Arrays, attributes: dict[str, Any], message: str) -> None:
    with pytest.raises(samewise.Error, match=message):
        ours(*model_of("GRU", operands("GRU", 1, ()) | changes, **attributes), ["reference"])
