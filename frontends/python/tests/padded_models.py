"""Seeded random models whose inputs share an open length, for test_padding.py."""

import random
import runpy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64
END = 2**63 - 1
LAYERS = runpy.run_path(str(Path(__file__).with_name("padded_layers.py")))["LAYERS"]


@dataclass(frozen=True)
class Item:
    """A tensor of floats. A size that depends on the length is a string, equal for equal sizes."""

    name: str
    shape: tuple[int | str, ...]

    def open_axes(self):
        return [axis for axis, size in enumerate(self.shape) if isinstance(size, str)]


class Builder:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes, self.weights = [], []
        self.batch = self.random.choice([1, 1, 2])
        # A fixed size may equal a capacity, and must not be taken for one.
        self.width = self.random.choice([2, 4, 8])
        self.items = [Item("x", (self.batch, "T", self.width))]

    def op(self, op_type, *inputs, **attributes):
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        self.nodes.append(helper.make_node(op_type, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        if isinstance(value, Item):
            return value.name
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def noise(self, *shape):
        return self.numbers.standard_normal(shape)

    def other(self):
        """[batch, width, a length of its own], with NaN in its padding."""
        return self.op("Mul", "z", self.op("Div", "z", "z"))

    def size(self, x, axis):
        return self.op("Shape", x, start=axis, end=axis + 1)

    def axis(self, x):
        """Mostly an open one."""
        return self.random.choice([*range(len(x.shape)), *x.open_axes() * 3])

    def resized(self, name, x, axis, size=None):
        size = f"size of {name}" if size is None else size
        return Item(name, (*x.shape[:axis], size, *x.shape[axis + 1 :]))


def poison(b, x):
    """Harmless for the true entries, but zeros in the padding become NaN or infinite."""
    ones = b.op("Div", b.op("Abs", "x"), b.op("Abs", "x"))
    if x.shape == b.items[0].shape:
        return Item(b.op("Mul", x, ones), x.shape)
    return Item(b.op("Add", x, b.random.choice([1.0, -3.0])), x.shape)


def unary(b, x):
    return Item(b.op(b.random.choice(["Tanh", "Neg", "Sigmoid", "Identity", "Abs"]), x), x.shape)


def binary(b, x):
    other = b.random.choice([item for item in b.items if item.shape == x.shape])
    return Item(b.op(b.random.choice(["Add", "Sub", "Max"]), x, other), x.shape)


def transpose(b, x):
    order = b.random.sample(range(len(x.shape)), len(x.shape))
    return Item(b.op("Transpose", x, perm=order), tuple(x.shape[axis] for axis in order))


def softmax(b, x):
    y = b.op(b.random.choice(["Softmax", "LogSoftmax"]), x, axis=b.axis(x))
    return Item(y, x.shape)


def reduce(b, x):
    kind = b.random.choice(["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSumExp"])
    axes = sorted({b.axis(x), b.axis(x)})
    keeps = len(axes) == len(x.shape) or b.random.random() < 0.5
    y = b.op("Reduce" + kind, b.op("Tanh", x), axes, keepdims=int(keeps))
    sizes = [1 if i in axes else size for i, size in enumerate(x.shape) if keeps or i not in axes]
    return Item(y, tuple(sizes))


def arg_reduce(b, x):
    axis = b.axis(b.items[0])
    kind = b.random.choice(["ArgMax", "ArgMin"])
    signs = b.op("Sub", b.op("Sign", "x"), b.random.choice([2.0, -2.0]))
    index = b.op(kind, signs, axis=axis, select_last_index=int(b.random.random() < 0.2))
    return b.resized(b.op("Cast", index, to=FLOAT), b.items[0], axis, 1)


def cumulative(b, x):
    flags = {"reverse": b.random.randrange(2), "exclusive": b.random.randrange(2)}
    return Item(b.op("CumSum", x, b.axis(x), **flags), x.shape)


def gram(b, x):
    if len(x.shape) < 2:
        return x
    order = [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2]
    y = b.op("MatMul", b.op("Tanh", x), b.op("Transpose", b.op("Sigmoid", x), perm=order))
    return Item(y, (*x.shape[:-1], x.shape[-2]))


def attention(b, x):
    if len(x.shape) != 3:
        return x
    scores = gram(b, x)
    if b.random.random() < 0.5:  # The first query then sees no key.
        seen = b.op("Trilu", b.op("ConstantOfShape", b.op("Shape", scores), value=ONE), -1, upper=0)
        scores = b.op("Add", scores, b.op("Log", seen))
    weights = b.op("Softmax", scores)
    if b.random.random() < 0.7:
        weights = b.op("Where", b.op("IsNaN", weights), b.random.choice([0.0, 0.0, 1.0]), weights)
    return Item(b.op("MatMul", weights, x), x.shape)


def fused_attention(b, x):
    if len(x.shape) != 3:
        return x
    heads = b.op("Unsqueeze", b.op("Tanh", x), [1])
    mask = b.random.choice([[], [b.op("Unsqueeze", gram(b, x), [1])]])
    y = b.op("Attention", heads, heads, heads, *mask, is_causal=b.random.randrange(2))
    return Item(b.op("Squeeze", y, [1]), x.shape)


def multi_head_attention(b, x):
    if len(x.shape) != 3 or isinstance(x.shape[2], str):
        x = poison(b, b.items[0])
    batch, _, width = x.shape
    q = b.op("Tanh", x)
    is_own = b.random.random() < 0.7
    keys = q if is_own else b.op("Tanh", poison(b, b.items[0]))
    has_past = isinstance(batch, int) and is_own and b.random.random() < 0.5
    bias = b.random.choice(["", b.noise(3 * width)]) if is_own else ""
    signs = b.op("Sign", b.op("ReduceMax", keys, [2], keepdims=0))
    mask = b.random.choice(["", b.op("Cast", signs, to=TensorProto.INT32)])
    scores = b.random.choice(["", b.op("Unsqueeze", gram(b, x), [1])]) if is_own else ""
    rest = [mask, scores]
    if has_past:  # The tokens but for the last two, which are the queries.
        rest = ["", "", *[b.op("Unsqueeze", b.op("Slice", q, [0], [-2], [1]), [1])] * 2]
        q = keys = b.op("Slice", q, [-2], [END], [1])
    flags = {"num_heads": 1, "unidirectional": b.random.randrange(2), "mask_filter_value": -3.0}
    y = b.op("MultiHeadAttention", q, keys, keys, bias, *rest, domain="com.microsoft", **flags)
    return b.resized(y, x, 1, 2 if has_past else x.shape[1])


def rotate(b, x):
    """The positions in the padding are out of range."""
    x, pairs = poison(b, b.items[0]), b.width // 2
    places, tables = b.op("Sub", "ids", 3), [b.noise(2, pairs), b.noise(2, pairs)]
    domain, operands = b.random.choice(
        [
            ("", [*tables, places]),
            ("", [b.op("Slice", x, [0], [pairs], [2])] * 2),
            ("com.microsoft", [places, *tables]),
        ]
    )
    if b.random.random() < 0.5:
        x = Item(b.op("Unsqueeze", x, [1]), (b.batch, 1, "T", b.width))
    return Item(b.op("RotaryEmbedding", x, *operands, domain=domain, num_heads=1), x.shape)


def dense(b, x):
    if isinstance(x.shape[-1], str):
        return x
    rows = b.op("Reshape", x, [-1, x.shape[-1]])
    y = b.op("Gemm", rows, b.noise(x.shape[-1], x.shape[-1]), b.noise(x.shape[-1]))
    return Item(b.op("Reshape", y, b.op("Shape", x)), x.shape)


def norm(b, x):
    if isinstance(x.shape[-1], str):
        return x
    return Item(b.op("LayerNormalization", x, b.noise(x.shape[-1]), epsilon=1.0), x.shape)


def flatten(b, x):
    axis = b.random.randrange(len(x.shape) + 1)
    y = b.op("Flatten", x, axis=axis)
    parts = x.shape[:axis], x.shape[axis:]
    is_open = [any(isinstance(size, str) for size in part) for part in parts]
    return Item(
        y, tuple(str(p) if o else int(np.prod(p)) for p, o in zip(parts, is_open, strict=True))
    )


def slice_axis(b, x):
    axis = b.axis(x)
    last = b.op("Sub", b.size(x, axis), [1])
    start, end = b.random.choice(
        [([1], [END]), ([0], [-1]), ([-1], [END]), (last, [END]), ([0], [11]), ([-9], [END])]
    )
    y = b.op("Slice", x, start, end, [axis], [b.random.choice([1] * 5 + [2, 3, -1])])
    return b.resized(y, x, axis)


def concat(b, x):
    axis = b.axis(x)
    edge = b.op("Neg", b.op("Slice", x, [0], [1], [axis]))
    parts = b.random.choice([(x, edge), (edge, x), (edge, x, edge), (x, x), (x,)])
    return b.resized(b.op("Concat", *parts, axis=axis), x, axis)


def gather(b, x):
    axis = b.axis(x)
    # Some of these are out of range for the true length alone.
    indices = b.random.choice([[-1, 0], [0, -2], [1, 9], [-10, 0]])
    return b.resized(b.op("Gather", x, indices, axis=axis), x, axis, 2)


def reverse(b, x):
    axis = b.axis(x)
    size = b.op("Squeeze", b.size(x, axis), [0])
    indices = b.op("Sub", b.op("Sub", size, 1), b.op("Range", 0, size, 1))
    return Item(b.op("Gather", x, indices, axis=axis), x.shape)


def look_up(b, x):
    ids = b.op("Sub", "ids", 3)  # The padding of these is out of range.
    table = b.noise(2, b.width)
    if b.random.random() < 0.5:
        return Item(b.op("Gather", table, ids), b.items[0].shape)
    return Item(b.op("GatherND", table, b.op("Unsqueeze", ids, [2])), b.items[0].shape)


def gather_elements(b, x):
    indices = b.op("Expand", b.op("Unsqueeze", b.op("Neg", "ids"), [2]), b.op("Shape", "x"))
    return Item(b.op("GatherElements", "x", indices, axis=1), b.items[0].shape)


def positions(b, x):
    """Fails once the length passes the table's."""
    table = b.op("Slice", b.noise(b.random.choice([13, 40]), 1), [0], b.size("x", 1))
    return Item(b.op("Add", "x", table), b.items[0].shape)


def fixed_partner(b, x):
    """Fails for all lengths but one, which is a capacity. So it hides behind a branch."""
    wrong = helper.make_node("Add", ["x", b.constant(b.noise(16, 1))], ["wrong"])
    right = helper.make_node("Neg", ["x"], ["right"])
    bodies = [
        helper.make_graph([node], "body", [], [helper.make_empty_tensor_value_info(node.output[0])])
        for node in (wrong, right)
    ]
    is_long = b.op("Greater", b.size("x", 1), [b.random.choice([12, 30])])
    return Item(b.op("If", is_long, then_branch=bodies[0], else_branch=bodies[1]), b.items[0].shape)


def length_as_data(b, x):
    size = b.size(x, b.axis(x))
    kind = b.random.choice(["Equal", "Less", "Min", "Max", "Div", "Mod", "Mul", "Sub"])
    number = b.op(
        kind, b.op("Mul", size, [b.random.choice([1, 2])]), [b.random.choice([2, 10, 12])]
    )
    return Item(b.op("Add", x, b.op("Sin", b.op("Cast", number, to=FLOAT))), x.shape)


def tile(b, x):
    if len(x.shape) > 3:
        return x
    repeats = b.op("Concat", b.size("x", 1), [1] * len(x.shape), axis=0)
    return Item(b.op("Tile", b.op("Unsqueeze", x, [0]), repeats), ("T", *x.shape))


def convolve(b, x):
    if len(x.shape) != 3 or isinstance(x.shape[1], str):
        x = Item(b.op("Transpose", poison(b, b.items[0]), perm=[0, 2, 1]), (b.batch, b.width, "T"))
    pads = b.random.choice([[1, 1], [2, 0], [0, 2], [0, 1]])
    if b.random.random() < 0.3:
        y = b.op("Pad", b.op("Slice", x, [3], [END], [2]), [0, 0, pads[0], 0, 0, pads[1]])
    else:
        y = b.op("Conv", x, b.noise(x.shape[1], x.shape[1], 3), pads=pads)
    return b.resized(y, x, 2)


def quantise(b, x):
    """Of the input alone, since rounding would magnify the last bits of anything else."""
    shifted = b.op("Add", b.op("Abs", poison(b, b.items[0])), 1.0)
    names = [f"q{len(b.nodes)}_{i}" for i in range(3)]
    b.nodes.append(helper.make_node("DynamicQuantizeLinear", [shifted], names))
    return Item(b.op("DequantizeLinear", *names), b.items[0].shape)


def without_rule(b, x):
    return Item(b.op("LpNormalization", b.op("Sigmoid", x), axis=b.axis(x)), x.shape)


def over_time(layer):
    def step(b, x):
        if x.shape[:2] != (b.batch, b.width) or len(x.shape) != 3:
            given = b.random.choice([poison(b, b.items[0]), b.items[0]])
            x = Item(b.op("Transpose", given, perm=[0, 2, 1]), (b.batch, b.width, "T"))
        name, sizes = layer(b, x)
        return Item(name, tuple(f"size of {name}" if size is None else size for size in sizes))

    step.__name__ = layer.__name__
    return step


ONE = numpy_helper.from_array(np.ones(1, np.float32))
STEPS = [
    *[poison] * 4, unary, binary, transpose, transpose, softmax, reduce, reduce, arg_reduce,
    cumulative, gram, attention, attention, fused_attention, dense, norm, flatten, slice_axis,
    concat, gather, reverse, look_up, gather_elements, positions, fixed_partner, length_as_data,
    tile, convolve, quantise, without_rule, multi_head_attention, rotate, *map(over_time, LAYERS),
]  # fmt: skip


def random_model(seed, only=None, has_two_lengths=False):
    """The model, and a function that gives inputs of a length. `only` names its single step."""
    b = Builder(seed)
    b.items.append(poison(b, b.items[0]))
    steps = [step for step in STEPS if only in (None, step.__name__)]
    for _ in range(1 if only else b.random.randint(2, 5)):
        b.items.append(b.random.choice(steps)(b, b.random.choice(b.items[-2:])))
    inputs = [
        helper.make_tensor_value_info("x", FLOAT, b.items[0].shape),
        helper.make_tensor_value_info("ids", INT64, b.items[0].shape[:2]),
        helper.make_tensor_value_info("z", FLOAT, (b.batch, b.width, "S")),
    ]
    outputs = [helper.make_empty_tensor_value_info(b.op("Identity", x)) for x in b.items[2:]]
    graph = helper.make_graph(b.nodes, "g", inputs, outputs, b.weights)

    def inputs_of(length):
        x = b.noise(b.batch, length, b.width).astype(np.float32)
        z = b.noise(b.batch, b.width, length * 7 % 13 + 1 if has_two_lengths else 3)
        return [x, b.numbers.integers(3, 5, (b.batch, length)), z.astype(np.float32)]

    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets), inputs_of
