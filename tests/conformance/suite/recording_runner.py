"""A runner that declines every case, after it has written down what the nodes use."""

import json
import os

import onnx


def nodes_in(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    bodies = [a.g for node in graph.node for a in node.attribute if a.HasField("g")]
    return [*graph.node, *(node for body in bodies for node in nodes_in(body))]


def prepare(model: onnx.ModelProto, device: str = "CPU") -> None:
    with open(os.environ["RECORDED_NODES"], "a") as file:
        for node in nodes_in(model.graph):
            record = {
                "domain": node.domain,
                "type": node.op_type,
                "attributes": {a.name: hash(a.SerializeToString()) for a in node.attribute},
                "inputs": [bool(name) for name in node.input],
                "outputs": [bool(name) for name in node.output],
            }
            print(json.dumps(record), file=file)
    raise NotImplementedError
