"""ONNX Runtime without its optimiser, with the fault of nearby_faults.py that FAULT names."""

import os
import sys
from pathlib import Path

import onnx
import onnxruntime

sys.path.insert(0, str(Path(__file__).parent))
from nearby_faults import FAULTS, Graph, nodes_of


class Prepared:
    def __init__(self, model):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        self.session = onnxruntime.InferenceSession(model.SerializeToString(), options)

    def run(self, inputs):
        names = [port.name for port in self.session.get_inputs()]
        return self.session.run(None, dict(zip(names, inputs, strict=True)))


def prepare(model, device="CPU"):
    copy = onnx.load_from_string(model.SerializeToString())
    for name in os.environ["FAULT"].split():
        fault = FAULTS[name]
        graph = Graph(copy.graph, nodes_of(fault.text, name + "__"))
        if graph.has_together(fault.nodes):
            fault.plant(graph)
    for port in copy.graph.output:
        port.type.tensor_type.ClearField("shape")
    return Prepared(copy)
