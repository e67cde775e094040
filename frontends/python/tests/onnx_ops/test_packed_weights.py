"""Quantised weights reach the backends as codes, and give what their floats would."""

from itertools import product

import numpy as np
import pytest
import samewise
from onnx import TensorProto, helper, numpy_helper

DEPTH, WIDTH = 300, 224  # Blocks of 32 do not fill the depth.
RANGES = {"INT4": (-8, 8), "UINT4": (0, 16), "INT8": (-128, 128), "UINT8": (0, 256)}


def stored(name, kind, numbers):
    return helper.make_tensor(name, getattr(TensorProto, kind), numbers.shape, numbers.flatten())


def weights_only(draw, kind, grain, has_zeros, is_transposed, quantises_x=False):
    """Gives a model, and its weights as floats of shape [DEPTH, WIDTH]."""
    shape = {"tensor": (), "columns": (WIDTH,), "rows": (DEPTH,), "blocks": (10, WIDTH)}[grain]
    codes, scales = draw.ints(*RANGES[kind], DEPTH, WIDTH), draw.scales(*shape)
    zeros = draw.ints(*RANGES[kind], *shape) * has_zeros
    spread = {"rows": lambda p: p[:, None], "blocks": lambda p: np.repeat(p, 32, 0)[:DEPTH]}
    each = spread.get(grain, np.asarray)
    floats = (codes - each(zeros)) * each(scales)
    turned = np.transpose if is_transposed else np.asarray
    options = {"axis": int((grain == "columns") != is_transposed)}
    options |= {"block_size": 32} if grain == "blocks" else {}
    weights = [stored("q", kind, turned(codes)), numpy_helper.from_array(turned(scales), "s")]
    weights += [stored("z", kind, turned(np.asarray(zeros)))] * has_zeros
    nodes = [helper.make_node("DequantizeLinear", [w.name for w in weights], ["w"], **options)]
    x = "x"
    if quantises_x:
        weights.append(numpy_helper.from_array(np.float32(0.125), "step"))
        nodes.append(helper.make_node("QuantizeLinear", ["x", "step"], ["xq"]))
        nodes.append(helper.make_node("DequantizeLinear", ["xq", "step"], [x := "xd"]))
    op, attributes = ("Gemm", {"transB": 1}) if is_transposed else ("MatMul", {})
    nodes.append(helper.make_node(op, [x, "w"], ["y"], **attributes))
    x_port, y_port = (helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in "xy")
    graph = helper.make_graph(nodes, "weights only", [x_port], [y_port], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)]), floats


def stays_packed(proto, x):
    """openblas takes a product of floats, but leaves one with codes to the reference."""
    product = samewise.load(proto, backends=["openblas", "reference"]).explain(x)[-1]
    return "openblas" not in product.backends


@pytest.mark.parametrize("kind", RANGES)
@pytest.mark.parametrize("grain", ["tensor", "columns", "blocks", "rows"])
def test_dequantised_weights_give_their_product(draw, kind, grain):
    x = draw(3, DEPTH)
    for has_zeros, is_transposed in product([False, True], repeat=2):
        proto, floats = weights_only(draw, kind, grain, has_zeros, is_transposed)
        (y,) = samewise.load(proto)(x)
        np.testing.assert_allclose(y, x @ floats, atol=1e-5 * np.abs(x @ floats).max())
        # A scale for each term is no scale of a block.
        assert stays_packed(proto, x) == (grain != "rows")


def test_a_product_of_two_quantised_operands_is_not_one_with_packed_weights(draw):
    proto, _ = weights_only(draw, "INT8", "columns", False, False, quantises_x=True)
    assert not stays_packed(proto, draw(3, DEPTH))
