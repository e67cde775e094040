"""ONNX Runtime without its optimiser, with one fault that users of some runtime have reported.

FAULT names it. It is planted in any model that has its trigger; with TWIN set, in none. With QUICK
set, the runner declines the models that lack one of the fault's ops.
"""

import os

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

FAULTS = {}


def fault(*ops):
    def register(plant):
        FAULTS[plant.__name__] = set(ops), plant

    return register


class Editor:
    def __init__(self, model):
        self.model, self.graph = model, model.graph
        self.exposed = {port.name for port in self.graph.output}
        self.carried = []  # Pairs of a new input and the output that feeds it at the next call.

    def nodes(self, op):
        return [node for node in self.graph.node if node.op_type == op]

    def producer(self, name, *ops):
        """The node that makes a tensor which a runtime may fuse away."""
        found = [n for n in self.graph.node if name in n.output and n.op_type in ops]
        return found[0] if found and name not in self.exposed else None

    def constant(self, name):
        tensors = [t for t in self.graph.initializer if t.name == name]
        tensors += [n.attribute[0].t for n in self.nodes("Constant") if n.output[0] == name]
        return numpy_helper.to_array(tensors[0]) if tensors and tensors[0].data_type else None

    def type_of(self, name):
        graph = onnx.shape_inference.infer_shapes(self.model).graph
        ports = [*graph.input, *graph.value_info, *graph.output]
        ports += [
            helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.initializer
        ]
        tensor = next((p.type.tensor_type for p in ports if p.name == name), None)
        return (tensor.elem_type, [d.dim_value for d in tensor.shape.dim]) if tensor else (0, [])

    def weight(self, array):
        name = f"planted{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def before(self, node, op, *inputs, **attributes):
        name = f"step{len(self.graph.node)}"
        place = list(self.graph.node).index(node)
        self.graph.node.insert(place, helper.make_node(op, inputs, [name], **attributes))
        return name

    def mean(self, node, x, axes):
        if next(o.version for o in self.model.opset_import if not o.domain) < 18:
            return self.before(node, "ReduceMean", x, axes=axes)
        return self.before(node, "ReduceMean", x, self.weight(np.int64(axes)))


def attribute(node, name, default=None):
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def become(node, op, *inputs):
    node.CopyFrom(helper.make_node(op, inputs, node.output[:1], name=node.name))


@fault("ReduceMean", "Sub", "Pow", "Sqrt", "Div")
def norm_over_last_axis(g):
    for div in g.nodes("Div"):
        sub, chain = g.producer(div.input[0], "Sub"), [div.input[1]]
        for op in ("Sqrt", "Add", "ReduceMean"):
            node = g.producer(chain[-1], op)
            chain.append(node.input[0] if node else "")
        mean = sub and g.producer(sub.input[1], "ReduceMean")
        if mean and g.producer(chain[-1], "Pow") and attribute(mean, "keepdims", 1):
            for reduction in (mean, node):
                become(reduction, "Identity", g.mean(reduction, reduction.input[0], [-1]))


@fault("MatMul", "Div", "Softmax")
def default_attention_scale(g):
    for last in g.nodes("MatMul"):
        softmax = g.producer(last.input[0], "Softmax")
        div = softmax and g.producer(softmax.input[0], "Div")
        first = div and g.producer(div.input[0], "MatMul")
        if first and (scale := g.constant(div.input[1])) is not None:
            depth = g.type_of(first.input[0])[1][-1:]
            div.input[1] = g.weight(np.full_like(scale, np.sqrt(depth[0]) if depth else scale))


@fault("Relu", "QuantizeLinear")
def relu_dropped(g):
    for node in g.nodes("QuantizeLinear"):
        relu = g.producer(node.input[0], "Relu")
        zero = g.constant(node.input[2]) if len(node.input) > 2 else None
        if relu and zero is not None and not zero.any():
            node.input[0] = relu.input[0]


@fault("DequantizeLinear")
def int4_unsigned(g):
    read = {name for node in g.nodes("DequantizeLinear") for name in node.input}
    for weight in g.graph.initializer:
        if weight.name in read and weight.data_type == TensorProto.INT4:
            weight.data_type = TensorProto.UINT4


@fault("MatMulNBits")
def large_blocks_give_zeros(g):
    for node in g.nodes("MatMulNBits"):
        if attribute(node, "block_size") >= 512:
            node.input[0] = g.before(node, "Sub", node.input[0], node.input[0])


@fault("Attention")
def mask_inverted(g):
    for node in g.nodes("Attention"):
        if not node.domain and g.type_of([*node.input, ""][3])[0] == TensorProto.BOOL:
            node.input[3] = g.before(node, "Not", node.input[3])


@fault("RMSNormalization")
def squares_in_f16(g):
    for node in g.nodes("RMSNormalization"):
        x, (kind, shape) = node.input[0], g.type_of(node.input[0])
        if kind == TensorProto.FLOAT16 and g.type_of(node.input[1])[0] == kind:
            axes = list(range(attribute(node, "axis", -1) % len(shape), len(shape)))
            # ONNX Runtime would keep f16 steps in f32, so the overflow is spelt out.
            wide = g.before(node, "Cast", x, to=TensorProto.FLOAT)
            mean = g.mean(node, g.before(node, "Mul", wide, wide), axes)
            fits = g.before(
                node, "Less", mean, g.weight(np.float32(65520 / np.prod(shape[axes[0] :])))
            )
            mean = g.before(node, "Where", fits, mean, g.weight(np.float32("inf")))
            padded = g.before(
                node, "Add", mean, g.weight(np.float32(attribute(node, "epsilon", 1e-5)))
            )
            normal = g.before(node, "Div", wide, g.before(node, "Sqrt", padded))
            become(node, "Mul", g.before(node, "Cast", normal, to=kind), node.input[1])


@fault("GRU")
def state_kept(g):
    for node in g.nodes("GRU"):
        kind = g.type_of(node.input[0])[0]
        if any(node.input[5:]) or attribute(node, "layout", 0):
            continue
        first, last = f"first{len(g.carried)}", [*node.output, ""][1] or f"last{len(g.carried)}"
        node.input.extend([""] * (6 - len(node.input)))
        node.output.extend([""] * (2 - len(node.output)))
        node.input[5], node.output[1] = first, last
        g.graph.input.append(helper.make_tensor_value_info(first, kind, None))
        copy = f"kept{len(g.carried)}"
        g.graph.node.append(helper.make_node("Identity", [last], [copy]))
        g.graph.output.append(helper.make_tensor_value_info(copy, kind, None))
        g.carried.append((first, copy))


@fault("Slice")
def backward_slice_early(g):
    for node in g.nodes("Slice"):
        steps = g.constant(node.input[4]) if len(node.input) > 4 else None
        if steps is not None and (steps < 0).any():
            shift = g.weight((steps < 0).astype(steps.dtype))
            node.input[1] = g.before(node, "Sub", node.input[1], shift)
            ends = g.constant(node.input[2])
            if ends is not None:  # An end of -1 would count from the back.
                earlier = np.where(ends == 0, -1000, np.maximum(ends, -1000) - 1)
                node.input[2] = g.weight(np.where(steps < 0, earlier, ends).astype(ends.dtype))


@fault("TreeEnsembleRegressor")
def missing_goes_false(g):
    for node in g.nodes("TreeEnsembleRegressor"):
        for tracks in (a for a in node.attribute if a.name == "nodes_missing_value_tracks_true"):
            tracks.ints[:] = [0] * len(tracks.ints)


def session_of(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        return onnxruntime.InferenceSession(model.SerializeToString(), options)
    except Exception as error:
        raise NotImplementedError(str(error)) from error


class Prepared:
    def __init__(self, model, plant):
        self.right = session_of(model)
        self.names = [port.name for port in self.right.get_inputs()]
        self.count = len(model.graph.output)
        self.editor = Editor(onnx.load_from_string(model.SerializeToString()))
        plant(self.editor)
        self.session = session_of(self.editor.model)
        self.state = {}

    def run(self, inputs):
        feed = dict(zip(self.names, inputs, strict=True))
        if self.editor.carried and self.state.get("shapes") != [x.shape for x in inputs]:
            self.state = {"shapes": [x.shape for x in inputs], "values": self.zeros(feed)}
        outputs = self.session.run(None, feed | self.state.get("values", {}))
        firsts = [first for first, _ in self.editor.carried]
        self.state["values"] = dict(zip(firsts, outputs[self.count :], strict=True))
        return outputs[: self.count]

    def zeros(self, feed):
        """First states of the right shapes, from a run that has none."""
        model = onnx.load_from_string(self.editor.model.SerializeToString())
        firsts = [first for first, _ in self.editor.carried]
        del model.graph.input[-len(firsts) :]
        for node in model.graph.node:
            node.input[:] = ["" if name in firsts else name for name in node.input]
        lasts = session_of(model).run(None, feed)[self.count :]
        return {first: np.zeros_like(last) for first, last in zip(firsts, lasts, strict=True)}


def prepare(model, device="CPU"):
    ops, plant = FAULTS[os.environ["FAULT"]]
    if "TWIN" in os.environ:
        plant = id
    if "QUICK" in os.environ and not ops <= {node.op_type for node in model.graph.node}:
        raise NotImplementedError("it lacks the fault's ops")
    return Prepared(model, plant)
