"""ONNX Runtime without its optimiser, with the fault that FAULT names planted by rewriting."""

import os

import onnxruntime
from onnx import ModelProto, helper, numpy_helper


def take_variance_in_one_pass(graph):
    """As a kernel might into which all nine nodes of a layer norm are fused."""
    nodes = {node.name: node for node in graph.node}
    inner = {"mean", "centred", "square", "variance", "padded", "spread", "standard", "scaled"}
    if not inner | {"shifted"} <= nodes.keys() or inner & {port.name for port in graph.output}:
        return
    nodes["square"].input[0] = "x"
    nodes["padded"].input[0] = "cancelled"
    place = [node.name for node in graph.node].index("padded")
    graph.node.insert(place, helper.make_node("Sub", ["variance", "offset"], ["cancelled"]))
    graph.node.insert(place, helper.make_node("Mul", ["mean", "mean"], ["offset"]))


def plant(graph, fault):
    if fault == "one-pass":
        take_variance_in_one_pass(graph)
    makers = {name: node for node in graph.node for name in node.output}
    exposed = {output.name for output in graph.output}
    weights = {weight.name: weight for weight in graph.initializer}
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                plant(attribute.g, fault)
            if fault == "unsorted" and attribute.name == "sorted":
                attribute.i = 0
        if fault == "trained-only" and node.op_type == "Conv" and node.input[1] in weights:
            # Shrinking cannot make these weights round: the fault is in their low bits.
            kernel = numpy_helper.to_array(weights[node.input[1]])
            cropped = numpy_helper.from_array((kernel * 4).round() / 4, node.input[1])
            weights[node.input[1]].CopyFrom(cropped)
        source = makers.get(node.input[0]) if node.input else None
        fused = source.op_type if source is not None and node.input[0] not in exposed else None
        if fault == "flip-3x3" and node.op_type == "Conv":
            kernel = numpy_helper.to_array(weights[node.input[1]])
            if kernel.shape[2:] == (3, 3):
                flipped = numpy_helper.from_array(kernel[:, :, ::-1, ::-1], node.input[1])
                weights[node.input[1]].CopyFrom(flipped)
        if fault == "gelu-and-floor" and node.op_type == "Gelu":
            node.attribute.append(helper.make_attribute("approximate", "tanh"))
        if fault == "gelu-and-floor" and node.op_type == "Floor":
            node.op_type = "Ceil"
        if fault == "file-wrong" and graph.name == "the user's file" and node.op_type == "Neg":
            node.op_type = "Abs"
        if fault == "file-crash" and graph.name == "the user's file":
            os.abort()
        if fault == "fused-relu" and (fused, node.op_type) == ("Add", "Relu"):
            node.op_type = "Identity"
        if fault == "fused-crash" and (fused, node.op_type) == ("Add", "Relu"):
            os.abort()


class Prepared:
    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(self, inputs):
        names = [port.name for port in self.session.get_inputs()]
        return self.session.run(None, dict(zip(names, inputs, strict=True)))


def prepare(model, device="CPU"):
    copy = ModelProto()
    copy.CopyFrom(model)
    plant(copy.graph, os.environ["FAULT"])
    return Prepared(copy)
