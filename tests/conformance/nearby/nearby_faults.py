"""Faults of whole nodes and of fusions: the nodes that show each, how it is planted, and its name.

Tensors are named after their fault, so many faults fit into one model and one run of `diff`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from onnx import helper, numpy_helper, parser, shape_inference


class Graph:
    """Edits the nodes of one fault, which are found by the name of their first result."""

    def __init__(self, graph, planted):
        self.graph, self.planted, self.prefix = graph, planted, ""

    def has_together(self, names):
        """A runtime fuses nodes only if nobody else wants what lies between them."""
        self.prefix = names[0].split("__")[0] + "__"
        exposed = {port.name for port in self.graph.output}
        made = {node.output[0] for node in self.graph.node}
        return set(names) <= made and not set(names[:-1]) & exposed

    def node(self, name="y"):
        return next(node for node in self.graph.node if node.output[0] == self.prefix + name)

    def attribute(self, key, name="y"):
        found = [a for a in self.node(name).attribute if a.name == key]
        return helper.get_attribute_value(found[0]) if found else None

    def set(self, name="y", **attributes):
        """None removes an attribute."""
        node = self.node(name)
        kept = [a for a in node.attribute if a.name not in attributes]
        kept += [helper.make_attribute(k, v) for k, v in attributes.items() if v is not None]
        del node.attribute[:]
        node.attribute.extend(kept)

    def change(self, operand, change, name="y"):
        node = self.node(name)
        old = next(t for t in self.graph.initializer if t.name == node.input[operand])
        array = numpy_helper.to_array(old)
        node.input[operand] = f"planted{len(self.graph.initializer)}"
        new = np.ascontiguousarray(change(array), array.dtype)
        new = new.reshape(array.shape) if new.size == 1 else new
        self.graph.initializer.append(numpy_helper.from_array(new, node.input[operand]))

    def wire(self, operands, name="y", op=None):
        node = self.node(name)
        node.op_type = op or node.op_type
        node.input[:] = [self.prefix + word for word in operands.split()]

    def rewrite(self, text):
        """Puts other nodes in the place of all of the fault's own."""
        places = [i for i, n in enumerate(self.graph.node) if n.output[0].startswith(self.prefix)]
        # The search may have given an operand another value, under another name.
        given = {}
        for place, planted in zip(places, self.planted, strict=False):
            given |= dict(zip(planted.input, self.graph.node[place].input, strict=False))
        for place in reversed(places):
            del self.graph.node[place]
        for node in reversed(nodes_of(text, self.prefix)):
            node.input[:] = [given.get(name, name) for name in node.input]
            self.graph.node.insert(places[0], node)


def nodes_of(text, prefix):
    nodes = list(parser.parse_graph(f"g () => () {{ {text} }}").node)
    for node in nodes:
        for names in (node.input, node.output):
            names[:] = [name and prefix + name for name in names]
        node.name = node.output[0]
    return nodes


@dataclass
class Fault:
    text: str
    plant: Callable
    cause: str  # Its id, and the start of its sentence. Empty if no nearby program may be named.
    inputs: dict
    weights: dict = field(default_factory=dict)
    nodes: list = field(default_factory=list)


FAULTS = {}


def array_of(value, random):
    """A tuple is the shape of noise."""
    if isinstance(value, tuple):
        return random.standard_normal(value).astype(np.float32)
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def fault(name, text, plant, cause, **tensors):
    """Tensors whose names start with x are inputs, and the last node makes y."""
    random = np.random.default_rng(list(name.encode()))
    arrays = {f"{name}__{key}": array_of(value, random) for key, value in tensors.items()}
    inputs = {key: array for key, array in arrays.items() if "__x" in key}
    weights = {key: array for key, array in arrays.items() if key not in inputs}
    nodes = [node.name for node in nodes_of(text, name + "__")]
    FAULTS[name] = Fault(text, plant, cause, inputs, weights, nodes)


def model_of(names):
    nodes = [node for name in names for node in nodes_of(FAULTS[name].text, name + "__")]
    inputs = {key: array for name in names for key, array in FAULTS[name].inputs.items()}
    weights = {key: array for name in names for key, array in FAULTS[name].weights.items()}
    ports = [
        helper.make_tensor_value_info(key, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for key, x in inputs.items()
    ]
    results = [name for node in nodes for name in node.output if "__y" in name]
    outputs = [helper.make_empty_tensor_value_info(name) for name in results]
    stored = [numpy_helper.from_array(array, key) for key, array in weights.items()]
    graph = helper.make_graph(nodes, "faults", ports, outputs, stored)
    opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
    opsets.append(helper.make_opsetid("ai.onnx.ml", 3))
    model = helper.make_model(graph, opset_imports=opsets, ir_version=11)
    model = shape_inference.infer_shapes(model)
    for port in model.graph.output:  # ONNX does not know the ops of com.microsoft.
        port.type.tensor_type.elem_type = port.type.tensor_type.elem_type or 1
    return model, inputs


def blocks(order):
    def permuted(w):
        runs = w.reshape(w.shape[0], -1, len(order), 3, *w.shape[2:])
        return runs[:, :, order].reshape(w.shape)

    return permuted


def exchange_perms(graph):
    first, second = graph.attribute("perm", "t"), graph.attribute("perm")
    graph.set("t", perm=second)
    graph.set(perm=first)


def skip_first_node(graph):
    graph.node().input[0] = graph.prefix + "x"


def one_trip_ahead(graph):
    body = graph.attribute("body")
    for node in body.node:
        if node.output[0] == body.output[-1].name:
            node.input[0] = body.output[1].name
    graph.set(body=body)


def by_sign_of_score(graph):
    node = graph.node()
    label, scores = node.output[0], node.output[1] or "scores"
    node.name, node.output[:] = "unread", ["unread", scores]
    text = f"""one = Constant<value_int = 1>()  zero = Constant<value_float = 0.0>()
        second = Gather<axis = 1>({scores}, one)  above = Greater(second, zero)
        {label} = Cast<to = 7>(above)"""
    place = list(graph.graph.node).index(node) + 1
    for step in reversed(nodes_of(text, "")):
        graph.graph.node.insert(place, step)


IMAGE = {"x": (1, 2, 6, 6), "w": (3, 2, 3, 3), "b": (3,)}
CELL = {"x": (4, 2, 3), "w": (1, 12, 3), "r": (1, 12, 3), "b": (1, 24)}
HEADS = {"xq": (1, 4, 3, 8), "xk": (1, 2, 5, 8), "xv": (1, 2, 5, 8)}
BYTES = np.random.default_rng(0).integers(0, 256, (4, 2, 8), np.uint8)

# fmt: off
# Attributes.
fault("dilations", "y = LpPool<kernel_shape = [2, 2], dilations = [2, 2]>(x)",
      lambda g: g.set(dilations=None), "attribute-ignored: ignores `dilations`", x=(1, 2, 6, 6))
fault("same_shape", "y = LpPool<kernel_shape = [2], strides = [2]>(x)",
      lambda g: g.rewrite("p = LpPool<kernel_shape = [2]>(x)  s = Constant<value_ints = [4, 3]>()"
                          "  y, rest = Split<axis = 2>(p, s)"),
      "attribute-ignored: ignores `strides`", x=(1, 2, 8))
fault("last_axis", "y = LpNormalization<axis = 1>(x)", lambda g: g.set(axis=2),
      "attribute-ignored: ignores `axis`, as if it were the default, -1", x=(3, 4, 5))
fault("next_axis", "y = Hardmax<axis = 1>(x)",
      lambda g: g.set(axis=min((g.attribute("axis") or 0) + 1, 2)),
      "wrong-axis: works along the wrong axis: it takes `axis` as 2 (one more) instead of 1",
      x=(3, 4, 5))
fault("pads", "y = LpPool<kernel_shape = [4, 4], pads = [2, 0, 1, 3], p = 1>(x)",
      lambda g: g.set(pads=np.int64(g.attribute("pads") or [0] * 4)[[2, 3, 0, 1]]),
      "attribute-misread: takes `pads` as [1, 3, 2, 0] (with its halves swapped)", x=(1, 2, 6, 6))
fault("mode", 'y = GridSample<padding_mode = "reflection">(x, grid)',
      lambda g: g.set(padding_mode="border"),
      "attribute-misread: takes `padding_mode` as border instead of reflection",
      x=(1, 2, 3, 4), grid=(1, 4, 4, 2))
fault("factors", "y = Gemm<alpha = 0.5, beta = 3.0>(x, w, c)", lambda g: g.set(alpha=3.0, beta=0.5),
      "attributes-swapped: swaps `alpha` and `beta`", x=(3, 4), w=(4, 5), c=(5,))
fault("slope", "y = HardSigmoid(x)", lambda g: g.set(alpha=1 / 6),
      "attribute-misread: takes `alpha` as 0.1667 instead of 0.2", x=(20,))
fault("old_hardmax", "y = Hardmax<axis = 1>(x)",
      lambda g: g.rewrite("f = Flatten(x)  p = Hardmax(f)  s = Shape(x)  y = Reshape(p, s)"),
      "wrong-opset: gives Hardmax the meaning that it has before opset 13", x=(2, 3, 4))
fault("two_attributes", "y = CumSum<exclusive = 1, reverse = 1>(x, a)",
      lambda g: g.set(exclusive=None, reverse=None),
      "two-faults: has two faults: it ignores `exclusive`",
      x=(3, 5), a=1)
fault("diagonal", "y = Trilu(x, k)", lambda g: g.change(1, lambda k: -k),
      "constant-misread: computes as if `k` were -2 (negated) instead of 2", x=(5, 5), k=2)

# Operands.
fault("first_state", 'y = LSTM<hidden_size = 3>(x, w, r, b, "", h)', lambda g: g.wire("x w r b"),
      "operand-ignored: ignores `initial_h`", h=(1, 2, 3), **CELL)
fault("gates", "y = LSTM<hidden_size = 3>(x, w, r, b)",
      lambda g: [g.change(i, blocks([0, 3, 1, 2])) for i in (1, 2, 3)],
      "blocks-misordered: reads the gates in the order i, f, c, o instead of i, o, f, c", **CELL)
fault("heads", "y = Attention(xq, xk, xv)",
      lambda g: g.rewrite("k = Concat<axis = 1>(xk, xk)  v = Concat<axis = 1>(xv, xv)"
                          "  y = Attention(xq, k, v)"),
      "tiled-not-repeated: tiles the key and value heads", **HEADS)
fault("added_mask", "y = Attention(xq, xk, xv, m)",
      lambda g: g.rewrite("f = Cast<to = 1>(m)  y = Attention(xq, xk, xv, f)"),
      "mask-misread: reads `attn_mask` as 0 and 1", m=np.tri(3, 5, dtype=bool), **HEADS)
fault("causal", "y = Attention<is_causal = 1>(xq, xk, xv)",
      lambda g: g.rewrite("m = Constant<value = bool[3, 5] {1,1,1,0,0, 1,1,1,1,0, 1,1,1,1,1}>()"
                          "  y = Attention(xq, xk, xv, m)"),
      "causal-mask-misaligned: ", **HEADS)
fault("first_scale", "y = DequantizeLinear<axis = 0>(x, s)",
      lambda g: g.change(1, lambda s: np.full_like(s, s[0])),
      "first-reused: reads only the first element of `x_scale`",
      x=BYTES[:, 0].view(np.int8), s=[0.5, 0.25, 2, 3])
fault("unsigned", "y = DequantizeLinear(x, s, z)",
      lambda g: g.rewrite("u = Cast<to = 2>(x)  v = Cast<to = 2>(z)"
                          "  y = DequantizeLinear(u, s, v)"),
      "signedness-misread: ", x=BYTES[:, 0].view(np.int8), s=0.5, z=np.int8(3))
fault("nibbles", "y = com.microsoft.MatMulNBits<K = 32, N = 4, block_size = 16>(x, w, s)",
      lambda g: g.change(1, lambda w: w >> 4 | w << 4), "nibbles-swapped: swaps the two 4-bit",
      x=(2, 32), w=BYTES, s=(4, 2))
fault("negative", "y = Gather(w, x)",
      lambda g: g.rewrite("z = Sub(x, x)  i = Max(x, z)  y = Gather(w, i)"),
      "negative-index-mishandled: does not count negative entries of `indices` from the end",
      x=[1, -1, 3, -2], w=(5, 3))
fault("slope_axis", "y = PRelu(x, s)", lambda g: g.change(1, lambda s: s.ravel()),
      "broadcast-misaligned: broadcasts `slope` wrongly", x=(1, 4, 4, 4), s=(4, 1, 1))
fault("grid", "y = GridSample(x, grid)", lambda g: g.change(1, lambda grid: grid[..., ::-1]),
      "operand-reordered: reads `grid` backward along axis 3", x=(1, 2, 3, 4), grid=(1, 3, 4, 2))
fault("scale_and_bias", "y = InstanceNormalization(x, g, h)", lambda g: g.wire("x h g"),
      "operands-swapped: swaps `scale` and `B`", x=(2, 3, 5), g=(3,), h=(3,))

fault("no_zeros", "y = com.microsoft.MatMulNBits<K = 32, N = 4, block_size = 16>(x, w, s)",
      lambda g: g.wire("x w s z") or g.graph.initializer.append(
          numpy_helper.from_array(np.zeros(4, np.uint8), "no_zeros__z")),
      "operand-misread: takes absent `zero_points` as 0", x=(2, 32), w=BYTES, s=(4, 2))
fault("same_5", 'y = Conv<auto_pad = "SAME_UPPER", strides = [4]>(x, w)',
      lambda g: g.set(auto_pad=None, pads=[2, 2]),
      "same-padding-miscounted: works out the padding of `auto_pad` as if the strides were 1",
      x=(1, 2, 8), w=(3, 2, 5))
fault("negative_pad", 'y = Conv<auto_pad = "SAME_UPPER", strides = [4]>(x, w)',
      lambda g: g.rewrite("p = Constant<value_ints = [0, 0, -1, 0, 0, 0]>()  q = Pad(x, p)"
                          "  y = Conv<strides = [4]>(q, w)"),
      "same-padding-miscounted: works out the padding of `auto_pad` as if it could be negative",
      x=(1, 2, 8), w=(3, 2, 1))
fault("one_direction", 'y = RNN<hidden_size = 3, direction = "bidirectional">(x, w, r, b)',
      lambda g: g.change(3, lambda b: b * [[1], [0]]),
      "partly-wrong: ignores `B`, but only in the reverse direction",
      x=(4, 2, 3), w=(2, 3, 3), r=(2, 3, 3), b=(2, 6))

fault("lengths", 'y = GRU<hidden_size = 3, direction = "reverse">(x, w, r, b, xl)',
      lambda g: g.wire("x w r b"), "operand-ignored: ignores `sequence_lens`",
      x=(4, 2, 3), w=(1, 9, 3), r=(1, 9, 3), b=(1, 18), xl=np.int32([4, 2]))
fault("boxes", "y = NonMaxSuppression<center_point_box = 1>(x, xs, n, t)",
      lambda g: g.set(center_point_box=None), "attribute-ignored: ignores `center_point_box`",
      x=np.random.default_rng(0).uniform(1, 4, (1, 12, 4)), xs=(1, 1, 12), n=[10], t=[0.2])
fault("large", "y = Gemm<alpha = 0.5>(x, w, c)", lambda g: g.set(beta=g.attribute("alpha")),
      "attributes-swapped: uses `alpha` for `beta` too", x=(96, 256), w=(256, 256), c=(256,))

# Ops.
fault("sibling", "y = ReduceL2(x, a)", lambda g: g.wire("x a", op="ReduceSumSquare"),
      "wrong-op: computes ReduceSumSquare in place of ReduceL2", x=(4, 5), a=[1])
fault("step", "y = Mish(x)", lambda g: g.rewrite("t = Tanh(x)  y = Mul(x, t)"),
      "step-changed: leaves out the Softplus", x=(12,))

fault("softcap", "y = Attention<softcap = 2.0>(xq, xk, xv, m)",
      lambda g: g.rewrite("k = Transpose<perm = [0, 1, 3, 2]>(xk)  s = MatMul(xq, k)"
                          "  c = Constant<value_float = 2.0>()  u = Div(s, c)  v = Add(u, m)"
                          "  w = Div(v, c)  h = Tanh(w)  i = Mul(h, c)  p = Softmax(i)"
                          "  y = MatMul(p, xv)"),
      "step-changed: adds the mask before it applies `softcap`",
      xq=(1, 2, 3, 4), xk=(1, 2, 5, 4), xv=(1, 2, 5, 4), m=(3, 5))

# Parts of operands, stages and regions.
fault("first_tap", "y = Conv(x, w)",
      lambda g: g.change(1, lambda w: np.broadcast_to(w[:, :, :1, :1], w.shape)),
      "first-reused: reads only the first tap of each kernel of `W`", **IMAGE)
fault("group_bias", "y = ConvTranspose<group = 2>(x, w, b)",
      lambda g: g.change(2, lambda b: np.tile(b[: len(b) // 2], 2)),
      "first-reused: reads only the first group's part of `B`", x=(1, 4, 3), w=(4, 3, 2), b=(6,))
fault("late_bias", "y = com.microsoft.SkipSimplifiedLayerNormalization(x, xs, g, b)",
      lambda g: g.rewrite("n = com.microsoft.SkipSimplifiedLayerNormalization(x, xs, g)"
                          "  y = Add(n, b)"),
      "operand-misplaced: applies `bias` to the result", x=(1, 3, 8), xs=(1, 3, 8), g=(8,), b=(8,))
fault("added_rows",
      "y = ConvTranspose<strides = [2], pads = [1, 1], output_padding = [1]>(x, w, b)",
      lambda g: g.rewrite("c = ConvTranspose<strides = [2], pads = [1, 1]>(x, w)"
                          "  p = Constant<value_ints = [0, 0, 0, 0, 0, 1]>()  q = Pad(c, p)"
                          "  s = Constant<value_ints = [-1, 1]>()  r = Reshape(b, s)"
                          "  y = Add(q, r)"),
      "partly-wrong: computes as if `X` were all zeros, and gives just the bias, but only in the "
      "rows and columns that `output_padding` adds", x=(1, 2, 4), w=(2, 3, 3), b=(3,))
fault("flat_pad", 'y = Pad<mode = "reflect">(x, pads)',
      lambda g: g.rewrite('s = Constant<value_ints = [-1]>()  f = Reshape(x, s)'
                          '  p = Constant<value_ints = [3, 3]>()  r = Pad<mode = "reflect">(f, p)'
                          '  t = Constant<value_ints = [-1, 3]>()  y = Reshape(r, t)'),
      "axes-flattened: works on flattened axes", x=(4, 3), pads=[1, 0, 1, 0])
fault("unclamped", 'y = Resize<nearest_mode = "floor">(x, "", s)',
      lambda g: g.rewrite("t = Constant<value_ints = [-1]>()  f = Reshape(x, t)"
                          "  i = Constant<value = int64[3, 6] {-1,0,0,1,1,2, 2,3,3,4,4,5,"
                          "  5,6,6,7,7,8}>()  y = Gather(f, i)"),
      "wrong-elements-read: reads the wrong elements of `X`, only up to index 0 along axis 1 of "
      "the result: it does not clamp the index -1", x=(3, 3), s=[1.0, 2.0])
fault("half_squares", "y = LRN<size = 3, alpha = 3.0, beta = 0.5>(x)",
      lambda g: g.rewrite("w = Cast<to = 1>(x)  a = Constant<value_ints = [1]>()"
                          "  m = Mul(w, w)  n = Cast<to = 10>(m)  u = Cast<to = 1>(n)"
                          "  s = ReduceSum(u, a)  h = Cast<to = 10>(s)"
                          "  f = Cast<to = 1>(h)  o = Constant<value_float = 1.0>()  t = Add(f, o)"
                          "  r = Sqrt(t)  q = Div(w, r)  y = Cast<to = 10>(q)"),
      "step-narrowed: keeps intermediate results in f16, where its squares and sums overflow",
      x=np.random.default_rng(0).uniform(100, 300, (1, 2, 4, 4)).astype(np.float16))

# Bodies and classifiers.
fault("late_scan", """y, y2 = Loop(n, go, x) <body = body (int64 i, bool c, float[3] h)
      => (bool d, float[3] k, float[3] s) { d = Identity(c)  k = Sin(h)  s = Identity(h) }>""",
      one_trip_ahead, "loop-misrun: runs the loop wrongly: it reads a carried value for a scan "
      "output after it is updated", n=3, go=True, x=(3,))
fault("threshold", """y, y2 = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s = [0, 1],
      class_ids = [0, 0], class_nodeids = [1, 2], class_treeids = [0, 0],
      class_weights = [0.2, 0.9], nodes_nodeids = [0, 1, 2], nodes_treeids = [0, 0, 0],
      nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], nodes_featureids = [0, 0, 0],
      nodes_values = [0.0, 0.0, 0.0], nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"]>(x)""",
      by_sign_of_score, "label-threshold: picks the second of two labels where its score is "
      "above 0,", x=(16, 1))

# Groups.
fault("joined_axes", "r = ReduceSum<keepdims = 0>(x, a)  y = ReduceSum<keepdims = 0>(r, b)",
      lambda g: g.rewrite("c = Concat<axis = 0>(a, b)  y = ReduceSum<keepdims = 0>(x, c)"),
      "merged-wrongly: merges two ReduceSum nodes wrongly: it joins their axes",
      x=(3, 3, 3, 3), a=[0], b=[1])
# Joined axes give the same as this, until one of the axes is another.
fault("one_sum", "r = ReduceMean<keepdims = 0>(x, a)  y = ReduceMean<keepdims = 0>(r, b)",
      skip_first_node,
      "op-skipped: drops the first ReduceMean", x=(2, 3, 4, 5), a=[-1], b=[-1])
fault("early_pad", "s = Add(x, f)  y = Conv<pads = [1, 1, 1, 1]>(s, w)",
      lambda g: g.rewrite("p = Constant<value_ints = [0, 0, 1, 1, 0, 0, 1, 1]>()  q = Pad(x, p)"
                          "  s = Add(q, f)  y = Conv(s, w)"),
      "padded-too-early: pads before the Add", f=(2, 1, 1), **IMAGE)
fault("float_weights", "d = DequantizeLinear(x, s)  y = MatMul(d, w)",
      lambda g: g.change(1, lambda w: np.round(w / 0.02) * 0.02),
      "input-quantised: quantises MatMul's `B` to 8 bits", x=BYTES[0].reshape(8, 2), s=0.5,
      w=[[0.0, 5.1], [1.234, 0.507]])
fault("gate", "a, b = Split<axis = 1, num_outputs = 2>(x)  s = Sigmoid(b)  y = Mul(a, s)",
      lambda g: g.wire("b s"),
      "wrong-source: gives the Mul the second result of the Split in place of the first", x=(3, 8))
fault("eight_bits", "d = DequantizeLinear(w, s)  y = MatMul(x, d)",
      lambda g: g.rewrite("d = DequantizeLinear(w, s)  a = Abs(x)  m = ReduceMax(a)"
                          "  k = Constant<value_float = 127.0>()  t = Div(m, k)  u = Div(x, t)"
                          "  r = Round(u)  q = Mul(r, t)  y = MatMul(q, d)"),
      "input-quantised: quantises MatMul's `A` to 8 bits",
      x=(1, 4), w=BYTES[:, 0].view(np.int8), s=0.5)
fault("fitted", "p = MatMul(x, w)  y = Mul(p, c)", lambda g: g.change(1, lambda c: 0.7),
      "constant-misread: computes as if Mul's constant were 0.7 instead of 3",
      x=(3, 4), w=(4, 5), c=3.0)
fault("private", "p = MatMul(x, w)  y = Div(p, c)", lambda g: g.change(1, lambda c: 0.71828),
      "constant-misread: computes as if Div's constant were about 0.7 instead of about 3",
      x=(3, 4), w=(4, 5), c=3.14159)
fault("pair", "q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s)",
      lambda g: g.rewrite("y = Identity(x)"), "op-skipped: drops both", x=(12,), s=0.25)
fault("order", "s = Add(x, b)  y = Relu(s)", lambda g: g.rewrite("r = Relu(x)  y = Add(r, b)"),
      "nodes-reordered: applies the Relu before the Add", x=(3, 4), b=(4,))
fault("quotient", "r = Div(one, x)  y = Mul(r, xu)", lambda g: g.rewrite("y = Div(xu, x)"),
      "nodes-reordered: applies the Mul before the Div", one=1, x=[2, 3, 5, 4, 1, 7],
      xu=[20, 31, 47, 12, 9, 55])
fault("transposes", "t = Transpose<perm = [1, 0, 2]>(x)  y = Transpose<perm = [0, 2, 1]>(t)",
      exchange_perms,
      "nodes-reordered: merges two Transpose nodes in the wrong order", x=(3, 3, 3))
fault("reader", "c = Conv(x, w)  r = Relu(c)  y = Add(r, c)", lambda g: g.wire("r r"),
      "live-value-overwritten: overlooks a second reader", x=(1, 2, 4, 4), w=(2, 2, 1, 1))
fault("fold", "c = Conv(x, w, b)  y = Mul(c, f)",
      lambda g: g.rewrite("c = Conv(x, w)  m = Mul(c, f)  s = Shape(f)  d = Reshape(b, s)"
                          "  y = Add(m, d)"),
      "bias-not-folded: adds Conv's `B` only after the Mul", f=(3, 1, 1), **IMAGE)
fault("pad_value", "p = Pad(x, pads, v)  y = Conv(p, w)", lambda g: g.wire("x pads", "p"),
      "operand-ignored: ignores Pad's `constant_value`", pads=[0, 0, 1, 1] * 2, v=2.0, **IMAGE)
fault("pad_pool", "p = Pad(x, pads)  y = AveragePool<kernel_shape = [3]>(p)",
      lambda g: g.rewrite("y = AveragePool<kernel_shape = [3], pads = [1, 1]>(x)"),
      "pad-folded-into-pool: folds the Pad", x=(1, 3, 5), pads=[0, 0, 1] * 2)
fault("requantise", "d = DequantizeLinear(x, s)  t = Transpose(d)  y = QuantizeLinear(t, u)",
      lambda g: g.rewrite("y = Transpose(x)"), "op-skipped: drops both the DequantizeLinear",
      x=BYTES[:, 0], s=0.25, u=0.4)
fault("similar", "a = LeakyRelu<alpha = 0.3>(x)  b = LeakyRelu<alpha = 0.6>(x)  y = Mul(a, b)",
      lambda g: g.set("b", alpha=0.3), "nodes-confused: gives the second LeakyRelu", x=(12,))
fault("usual_epsilon", "s = Mul(x, x)  m = ReduceMean(s, a)  p = Add(m, e)  r = Sqrt(p)"
      "  y = Div(x, r)", lambda g: g.change(1, lambda e: 1e-5, "p"),
      "constant-misread: computes as if Add's constant were 1e-05 (a usual epsilon)",
      x=(3, 4), a=[-1], e=0.1)

fault("slices", "s = Slice(x, a, end, axes, step)  y = Slice(s, b, end, axes)",
      lambda g: g.rewrite("f = Add(a, b)  y = Slice(x, f, end, axes, step)"),
      "merged-wrongly: merges two Slice nodes", x=(20,), a=[1], b=[2], step=[2], end=[99], axes=[0])
fault("two_pads", 'p = Pad<mode = "reflect">(x, pads)  y = Pad<mode = "reflect">(p, pads)',
      lambda g: g.rewrite('s = Add(pads, pads)  y = Pad<mode = "reflect">(x, s)'),
      "merged-wrongly: merges two Pad nodes", x=(3, 6), pads=[0, 1, 0, 2])

# No nearby program computes these, though some come close.
fault("nearly_ceil", "y = Round(x)",
      lambda g: g.rewrite("h = Constant<value_float = 0.5>()  s = Add(x, h)  y = Floor(s)"), "",
      x=[0.5, 2.5, 4.5, 6.5])
fault("zeros", "y = Gemm(x, w)", lambda g: g.change(1, np.zeros_like), "", x=(3, 4), w=(4, 5))
fault("one_weight", "y = Conv(x, w, b)", lambda g: g.change(2, lambda b: b * [0, 0, 0.1]), "",
      **IMAGE)
fault("border", "y = AveragePool<kernel_shape = [3], pads = [1, 1]>(x)",
      lambda g: g.rewrite("p = AveragePool<kernel_shape = [3], pads = [1, 1]>(x)  s = Sin(p)"
                          "  m = Constant<value = bool[6] {1, 0, 0, 0, 0, 1}>()"
                          "  y = Where(m, s, p)"), "", x=(2, 3, 6))
# fmt: on
