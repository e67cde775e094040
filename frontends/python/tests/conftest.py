import pytest
from onnx import parser
from samewise import _native


@pytest.fixture(scope="session")
def model_of():
    """Makes a ModelProto from a graph in ONNX's text syntax."""
    return lambda graph: parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {graph}')


@pytest.fixture
def programs(monkeypatch):
    """Gets an item for each graph that a traced function compiles."""
    made, compile_graph = [], _native.Program
    monkeypatch.setattr(_native, "Program", lambda *args: made.append(1) or compile_graph(*args))
    return made
