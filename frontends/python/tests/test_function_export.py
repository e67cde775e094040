"""A traced function as an ONNX model, and as the model or the original of `diff`."""

import numpy as np
import onnx.parser
import onnxruntime
import pytest
import samewise as sw

TABLE = sw.Constant(np.arange(12, dtype=np.float32).reshape(4, 3))
X = np.float32([[0.5, 1.5, 2.5]])


@sw.function
def embed(ids, x, scale=1.0):
    return {"rows": TABLE[ids] * scale, "rounded": sw.round(x)}


def test_an_export_has_the_names_and_holds_for_other_indices(tmp_path):
    embed.export(tmp_path / "embed.onnx", x=X, ids=np.int64([0, 1]), scale=2.0)
    session = onnxruntime.InferenceSession(tmp_path / "embed.onnx")
    rows, rounded = session.run(["rows", "rounded"], {"ids": np.int64([-1, 2]), "x": X})
    assert rows.tolist() == [[18, 20, 22], [12, 14, 16]]
    assert rounded.tolist() == [[0, 2, 2]]


def test_what_onnx_cannot_express_writes_no_file(tmp_path):
    assign = sw.function(lambda x, i: x.at[i].set(0.0))
    with pytest.raises(sw.UnsupportedError):
        assign.export(tmp_path / "assign.onnx", X[0], np.int64([1]))
    assert not list(tmp_path.iterdir())


def test_a_backend_is_judged_on_a_function():
    report = sw.diff(embed, (np.int64([0, 1]), X), "legacy")
    assert report.findings[0].cause.id == "ties-away-from-zero"
    with pytest.raises(sw.InvalidArgumentError, match="same shapes"):
        sw.diff(embed, [(np.int64([0, 1]), X), (np.int64([0]), X)], "legacy")


def test_a_graph_that_onnx_cannot_express_is_judged_on_its_own_ops():
    @sw.custom_gradient
    def rounded(x):
        return sw.round(x), lambda dy: dy

    report = sw.diff(sw.function(lambda x: rounded(x) + sw.expm1(x)), X, "legacy")
    assert report.findings[0].cause.id == "ties-away-from-zero"
    loop = sw.function(lambda x: sw.scan(lambda total, row: (total + row, None), x[0], x)[0])
    with pytest.raises(sw.UnsupportedError, match="scan"):
        sw.diff(loop, X, "legacy")


def one_own_op(node):
    text = f"""<ir_version: 10, opset_import: ["": 21, "samewise": 1]>
        g (float[1, 3] x) => (y) {{ {node} }}"""
    return sw.load(onnx.parser.parse_model(text))(X)[0]


def test_a_node_of_our_own_domain_is_the_op_of_its_name():
    assert one_own_op("y = samewise.reshape <shape = [3]> (x)").tolist() == X[0].tolist()


@pytest.mark.parametrize(
    "node",
    [
        "y = samewise.reshape (x)",
        "y = samewise.reshape <shape = 3.0> (x)",
        "y = samewise.neg <more = 1> (x)",
        "y = samewise.round <rounding = 99> (x)",
        "y = samewise.add (x)",
        "z, y = samewise.neg (x)",
        "y = samewise.constant ()",
        "y = samewise.cond (x)",
        "y = samewise.no_such_op (x)",
    ],
)
def test_a_wrong_node_of_our_own_domain_is_refused(node):
    with pytest.raises((sw.InvalidArgumentError, sw.UnsupportedError)):
        one_own_op(node)


def test_a_function_is_the_original_of_a_file(tmp_path):
    ids, path = np.int64([3, 1]), tmp_path / "embed.onnx"
    embed.export(path, ids, X, 2.0)
    assert sw.diff(embed, (ids, X, 2.0), converted=path).passed
    report = sw.diff(embed, [(ids, X, 2.0), (ids, X, 3.0)], converted=path)
    assert (report.comparisons[0].fault.id, report.worst_sample) == ("conversion", "inputs[1]")
    assert report.findings[0].onnx_op == "Mul"
    report = sw.diff(embed, [(ids, X, 2.0), (ids[:1], X, 2.0)], converted=path)
    assert report.findings[0].cause.id == "frozen-size"


def test_a_file_with_one_of_the_outputs_is_held_against_that_one(tmp_path):
    both = sw.function(lambda x: (sw.sin(x), sw.cos(x)))
    sw.function(lambda image: {"y": sw.cos(image)}).export(tmp_path / "cos.onnx", X)
    report = sw.diff(both, X, converted=tmp_path / "cos.onnx")
    assert not report.passed and not report.findings
    assert 'no output for the original\'s "output.0"' in str(report)
    sw.function(lambda image: {"y": sw.exp(image)}).export(tmp_path / "exp.onnx", X)
    assert not sw.diff(both, X, converted=tmp_path / "exp.onnx").passed
