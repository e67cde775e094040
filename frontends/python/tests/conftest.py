import pytest
from onnx import parser


@pytest.fixture(scope="session")
def model_of():
    """Makes a ModelProto from a graph in ONNX's text syntax."""
    return lambda graph: parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')
