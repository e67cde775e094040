"""Steps for padded_models.py: the layers of speech models, and those that meet a second length.

Each gets a Builder and a tensor of the shape [batch, channels, length], and gives a name and the
result's sizes. None stands for a new open size.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

Result = tuple[str, tuple[int | str | None, ...]]


def window(b: Any) -> dict[str, Any]:
    taps = b.random.randint(1, 3)
    settings = {"kernel_shape": [taps], "strides": [b.random.randint(1, 3)]}
    if b.random.random() < 0.2:
        return settings | {"auto_pad": b.random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    return settings | {"pads": [b.random.randrange(taps), b.random.randrange(taps)]}


def strided_conv(b: Any, x: Any) -> Result:
    name = x.name
    for _ in range(b.random.randint(1, 2)):
        settings = window(b) | {"dilations": [b.random.choice([1, 1, 2])]}
        weights = b.noise(x.shape[1], x.shape[1], *settings["kernel_shape"])
        name = b.op("Conv", name, weights, b.noise(x.shape[1]), **settings)
    return name, (*x.shape[:2], None)


def integer_conv(b: Any, x: Any) -> Result:
    """Its input is a sign, so that rounding before it changes no code."""
    signs = b.op("Cast", b.op("Greater", x, b.noise(1)), to=TensorProto.FLOAT)
    names = [f"q{len(b.nodes)}_{i}" for i in range(3)]
    shifted = b.op("Sub", signs, np.float32([0.3]))
    b.nodes.append(helper.make_node("DynamicQuantizeLinear", [shifted], names))
    codes, scale, zero = names
    settings = window(b)
    weights = np.int8(20 * b.noise(x.shape[1], x.shape[1], *settings["kernel_shape"]))
    if b.random.random() < 0.5:
        y = b.op("ConvInteger", codes, weights, *[zero][: b.random.randrange(2)], **settings)
    else:
        unit, middle = np.array(1, np.float32), np.array(128, np.uint8)
        operands = codes, scale, zero, weights, unit, np.array(0, np.int8), unit, middle
        y = b.op("QLinearConv", *operands, **settings)
    y = b.op("Mul", b.op("Cast", y, to=TensorProto.FLOAT), np.float32([2**-10]))
    return y, (*x.shape[:2], None)


def transposed_conv(b: Any, x: Any) -> Result:
    settings = window(b)
    settings["output_padding"] = [b.random.randrange(*settings["strides"])]
    weights = b.noise(x.shape[1], 2, *settings["kernel_shape"])
    return b.op("ConvTranspose", x, weights, b.noise(2), **settings), (x.shape[0], 2, None)


def down_and_up(b: Any, x: Any) -> Result:
    """As in a U-Net, which crops to the length of its input."""
    weights = b.noise(x.shape[1], x.shape[1], 3)
    down = b.op("Conv", x, weights, strides=[2], pads=[1, 1])
    up = b.op("ConvTranspose", down, weights, strides=[2])
    return b.op("Add", x, b.op("Slice", up, [0], b.size(x, 2), [2])), x.shape


def pool(b: Any, x: Any) -> Result:
    kind = b.random.choice(["Max", "Average", "Average", "Lp"])
    if b.random.random() < 0.2:
        return b.op(f"Global{kind}Pool", x), (*x.shape[:2], 1)
    settings = window(b)
    if "pads" in settings:
        settings["ceil_mode"] = b.random.randrange(2)
    if kind == "Average":
        settings["count_include_pad"] = b.random.randrange(2)
    return b.op(f"{kind}Pool", x, **settings), (*x.shape[:2], None)


def image_window(b: Any, x: Any) -> Result:
    """Over two padded axes, whose paddings meet in a corner."""
    image = b.op("Mul", b.op("Unsqueeze", x, [3]), b.op("Unsqueeze", b.other(), [2]))
    settings = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}
    kind, *weights = b.random.choice(
        [["MaxPool"], ["AveragePool"], ["Conv", b.noise(x.shape[1], x.shape[1], 3, 2)]]
    )
    return b.op(kind, image, *weights, **settings), (*x.shape[:2], None, "S")


def border(b: Any, x: Any) -> Result:
    pads = [0, 0, b.random.randrange(4), 0, b.random.randrange(2), b.random.randrange(4)]
    mode = b.random.choice(["constant", "edge", "reflect", "wrap"])
    return b.op("Pad", x, pads, mode=mode), (x.shape[0], x.shape[1] + pads[4], None)


def stride_as_shape(b: Any, x: Any) -> Result:
    """An exporter works out the length after two strides by itself."""
    y = b.op("MaxPool", x, kernel_shape=[2], strides=[2])
    y = b.op("Slice", y, [0], [2**62], [2], [2])
    frames = b.op("Div", b.op("Add", b.op("Div", b.size(x, 2), [2]), [1]), [2])
    counts = b.op("Range", 0, b.op("Squeeze", frames), 1)
    return b.op("Add", y, b.op("Cast", counts, to=TensorProto.FLOAT)), (*x.shape[:2], None)


def norm_over_time(b: Any, x: Any) -> Result:
    kind = b.random.choice(["Instance", "Group", "Batch"])
    parameters = [b.noise(x.shape[1]), b.noise(x.shape[1])]
    if kind == "Batch":
        parameters += [b.noise(x.shape[1]), b.noise(x.shape[1]) ** 2]
    groups = {"num_groups": b.random.choice([1, 2])} if kind == "Group" else {}
    return b.op(f"{kind}Normalization", x, *parameters, epsilon=0.1, **groups), x.shape


def recurrent(b: Any, x: Any) -> Result:
    """Adds the last h to each step, and in one case of four the last c too."""
    kind, gates = b.random.choice([("RNN", 1), ("GRU", 3), ("LSTM", 4), ("LSTM", 4)])
    direction = b.random.choice(["forward", "reverse", "bidirectional"])
    count, layout = 1 + (direction == "bidirectional"), b.random.randrange(2)
    shapes = (count, 3 * gates, x.shape[1]), (count, 3 * gates, 3), (count, 6 * gates)
    operands = [b.op("Transpose", x, perm=[0, 2, 1] if layout else [2, 0, 1])]
    operands += [b.constant(b.noise(*shape) / 2) for shape in shapes]
    if b.random.random() < 0.3:  # Some of these pass the true length alone.
        operands.append(b.constant(np.int32([b.random.choice([3, 10]), 0][: x.shape[0]])))
    names = [f"r{len(b.nodes)}_{i}" for i in range(2 + (kind == "LSTM"))]
    settings: dict[str, Any] = {"direction": direction, "layout": layout, "hidden_size": 3}
    b.nodes.append(helper.make_node(kind, operands, names, **settings))
    y, *states = names[: 3 if b.random.random() < 0.25 else 2]
    y = b.op("Sum", y, *(b.op("Unsqueeze", state, [layout]) for state in states))
    sizes = (x.shape[0], x.shape[2], count, 3) if layout else (x.shape[2], count, x.shape[0], 3)
    return y, sizes


def einsum(b: Any, x: Any) -> Result:
    batch, channels, length = x.shape
    equation, second, sizes = b.random.choice(
        [
            ("bct,bcs->bts", b.other(), (batch, length, "S")),
            ("bct,bdt->bcd", x, (batch, channels, channels)),
            ("bct, bdt -> dc", x, (channels, channels)),
        ]
    )
    return b.op("Einsum", x, second, equation=equation), sizes


def cross_attention(b: Any, x: Any) -> Result:
    queries, keys = (b.op("Transpose", y, perm=[0, 2, 1]) for y in (x, b.other()))
    if b.random.random() < 0.5:
        y = b.op("Attention", queries, keys, keys, q_num_heads=2, kv_num_heads=2)
    else:
        y = b.op("MatMul", b.op("Softmax", b.op("MatMul", queries, b.other())), keys)
    return y, (x.shape[0], x.shape[2], x.shape[1])


def mixed_lengths(b: Any, x: Any) -> Result:
    """Their sum or their order is a number, but no length."""
    kind = b.random.choice(["Add", "Sub", "Less", "Max", "Mul"])
    number = b.op("Cast", b.op(kind, b.size(x, 2), b.size("z", 2)), to=TensorProto.FLOAT)
    return b.op("Add", x, b.op("Sin", number)), x.shape


LAYERS = [
    strided_conv, integer_conv, transposed_conv, down_and_up, pool, image_window, border,
    stride_as_shape, norm_over_time, recurrent, einsum, cross_attention, mixed_lengths,
]  # fmt: skip
