"""The forms that ops had before opset 7, which few runtimes still load."""

import numpy as np
import pytest

f32, i32 = np.float32, np.int32


@pytest.mark.parametrize("opset", [1, 6])
def test_the_second_operand_starts_at_the_axis(node, draw, opset):
    a, b = abs(draw(3, 3, 3)), draw(3)
    ops = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}
    for op, function in (ops | {"Pow": np.power, "Less": np.less}).items():
        node(op, a, b, broadcast=1, axis=0, opset=opset).gives(function(a, b[:, None, None]))
        node(op, a, b, broadcast=1, opset=opset).gives(function(a, b))
    node("And", a > 1, b > 0, broadcast=1, axis=1, opset=opset).gives((a > 1) & (b > 0)[:, None])
    node("Add", a, draw(3, 3), broadcast=1, axis=2, opset=opset).is_refused("does not fit")
    node("PRelu", -a, b, opset=opset).gives(-a * b[:, None])
    node("Gemm", a[0], a[1], b, broadcast=1, opset=opset).gives(a[0] @ a[1] + b)


def test_is_test_chooses_the_mode(node, draw):
    x, (scale, bias, mean, variance) = draw(8, 3), abs(draw(4, 3))
    for is_test, centre, spread in [(1, mean, variance), (0, x.mean(0), x.var(0))]:
        norm = node("BatchNormalization", x, scale, bias, mean, variance, is_test=is_test, opset=6)
        norm.gives((x - centre) / np.sqrt(spread + 1e-5) * scale + bias)
    node("Dropout", x, is_test=1, opset=6).gives(x)
    y, kept = node("Dropout", np.ones(40000, f32), ratio=0.75, outputs=2, opset=6).run()
    assert kept.mean() == pytest.approx(0.25, abs=0.02) and (y == 4 * kept).all()


def test_first_forms(node, draw):
    x = draw(1, 2, 2, 3)
    node("Relu", x, consumed_inputs=[0], opset=1).gives(np.maximum(x, 0))
    node("Selu", f32([1]), opset=1).gives(f32([1.0507]), tolerance=0)
    node("Clip", f32([-np.inf, 2]), max=1.0, opset=1).gives(f32([-np.inf, 1]))
    node("Cast", x * 9, to="INT32", opset=1).gives((x * 9).astype(i32))
    node("Concat", x, x, opset=1).gives(np.concatenate([x, x], 1))
    node("Reshape", x, shape=[0, -1], opset=1).gives(x.reshape(1, 12))
    node("Reshape", [1, 2], shape=[2, 1], opset=1).gives(np.int64([[1], [2]]))
    node("Pad", f32([1]), paddings=[1, 2], value=7.0, opset=1).gives(f32([7, 1, 7, 7]))
    node("Tile", x, f32(2), f32(3), opset=1).gives(np.tile(x, 2))
    node("Split", x, f32([1, 2]), axis=3, outputs=2, opset=1).gives(x[..., :1], x[..., 1:])
    node("Upsample", x, height_scale=2.0, width_scale=1.0, opset=1).gives(x.repeat(2, 2))
    node("GlobalLpPool", x, p=1.0, opset=1).gives(abs(x).sum((2, 3), keepdims=True))
    node("GlobalLpPool", x, p=1.5, opset=1).is_refused("whole number")
    pool = {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}
    for op in ("AveragePool", "LpPool"):
        node(op, x, opset=1, **pool).gives(*node(op, x, **pool).runtime_outputs())


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(node, draw, op, gates):
    operands = draw(3, 2, 4), draw(1, gates * 5, 4), draw(1, gates * 5, 5)
    early = node(op, *operands, hidden_size=5, output_sequence=1, outputs=2, opset=1)
    early.gives(*node(op, *operands, hidden_size=5, outputs=2).runtime_outputs())
