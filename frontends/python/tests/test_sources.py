"""Findings give the module and the line that a file's own metadata has."""

import numpy as np
import onnx.helper
import pytest
import samewise as sw

X = np.float32([0.5, 2.5])
OWN_FRAME = """File "/env/site-packages/torch/nn/modules/linear.py", line 134, in forward
    return F.linear(input, self.weight, self.bias)"""
STACK = f"""File "/home/me/torch/net.py", line 7, in forward
    return self.encoder(x)
  File "C:\\Users\\me\\layers.py", line 42, in forward
    y = self.fc(x)
  {OWN_FRAME}"""


def model_with(model_of, op, name, stack=None):
    model = model_of(f"(float[2] x) => (float[2] y) {{ y = {op}(x) }}")
    model.graph.node[0].name = name
    if stack is not None:
        entries = {"name_scopes": "['', 'encoder', 'encoder.fc', 'linear']", "stack_trace": stack}
        named = {f"pkg.torch.onnx.{key}": value for key, value in entries.items()}
        onnx.helper.set_metadata_props(model.graph.node[0], named)
    return model


@pytest.mark.parametrize(
    ("name", "stack", "module", "line"),
    [
        ("n", STACK, "encoder.fc", "layers.py:42: y = self.fc(x)"),
        ("n", 'File "/home/me/torch/net.py", line 7, in forward', "encoder.fc", "net.py:7"),
        ("n", OWN_FRAME, "encoder.fc", None),
        ("/encoder/layer.0/Round", None, "encoder.layer.0", None),
        ("/layer1/layer1.0/down/down.1/Round", None, "layer1.0.down.1", None),
        ("/Round", None, None, None),
    ],
)
def test_a_backends_finding_has_its_source(model_of, name, stack, module, line):
    report = sw.diff(model_with(model_of, "Round", name, stack), X, "legacy")
    assert (report.findings[0].module, report.findings[0].source_line) == (module, line)
    assert "/home/me" not in report.to_json() and "Users" not in report.to_json()


def test_a_conversion_without_metadata_has_the_originals_source(model_of):
    original, converted = model_with(model_of, "Sin", "n", STACK), model_with(model_of, "Cos", "m")
    finding = sw.diff(original, X, converted=converted).findings[0]
    assert (finding.module, finding.source_line) == ("encoder.fc", "layers.py:42: y = self.fc(x)")
