"""A runner's strings and maps are compared as the tensors that Samewise holds them as."""

import json
import subprocess

from onnx import TensorProto, helper


def test_a_classifier_with_string_labels_and_a_zip_map_is_compared_whole(tmp_path):
    classes = {"classlabels_strings": ["pear", "apple", "fig"], "domain": "ai.onnx.ml"}
    weights = {"coefficients": [1.0, -1, -1, 1, 0.5, 0.5], "intercepts": [0.0, 0.25, 0.5]}
    nodes = [
        helper.make_node("LinearClassifier", ["x"], ["label", "scores"], **classes, **weights),
        helper.make_node("ZipMap", ["scores"], ["maps"], **classes),
    ]
    score = helper.make_tensor_type_proto(TensorProto.FLOAT, [])
    maps = helper.make_sequence_type_proto(helper.make_map_type_proto(TensorProto.STRING, score))
    graph = helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [16, 2])],
        [
            helper.make_tensor_value_info("label", TensorProto.STRING, [16]),
            helper.make_value_info("maps", maps),
        ],
    )
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    command = ["samewise", "diff", "m.onnx", "--backends", "onnxruntime", "--json", "report.json"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "report.json").read_text())["results"]
    assert {r["verdict"] for r in results if not r["nodes"]} in ({"exact"}, {"within_bound"})
