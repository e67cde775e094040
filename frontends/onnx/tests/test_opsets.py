"""Which opset a model is read in, and the 4-bit models that ONNX Runtime's quantisers write."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import samewise
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

Array = np.ndarray[Any, Any]
X = np.array([[[0, 0], [0, 0]]], np.float32)


def model_of(nodes: str, imports: str, functions: str = "") -> onnx.ModelProto:
    graph = f"g (float[1,2,2] x) => (float[1,2,2] y) {{ {nodes} }}"
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]>{graph}{functions}")


def command(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["samewise", *arguments], cwd=folder, capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("imports", ['"": 11, "": 13', '"": 13, "": 11', '"": 11, "ai.onnx": 13'])
def test_the_highest_import_of_a_domain_counts(imports: str) -> None:
    assert (samewise.load(model_of("y = Softmax (x)", imports)).run([X])[0] == 0.5).all()
    function = f'<domain: "local", opset_import: [{imports}]> f (a) => (b) {{ b = Softmax (a) }}'
    for own in ('"local": 1', '"local": 1, "": 13'):
        assert (samewise.load(model_of("y = local.f (x)", own, function)).run([X])[0] == 0.5).all()


@pytest.mark.filterwarnings("error")
def test_what_the_installed_onnx_makes_by_default_runs_with_no_assumption() -> None:
    model = helper.make_model(model_of("y = Relu (x)", '"": 13').graph)
    assert (samewise.load(model).run([X - 1])[0] == 0).all()


def test_a_later_opset_runs_and_says_what_is_assumed(tmp_path: Path) -> None:
    model = model_of("y = Softmax (x)", '"": 31')
    with pytest.warns(UserWarning, match="opset 31.*assumed"):
        assert (samewise.load(model).run([X])[0] == 0.5).all()
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    for arguments in (["run"], ["diff", "--backends", "reference"]):
        done = command(tmp_path, *arguments, "m.onnx", "--input", "x.npy")
        assert done.returncode == 0, done.stderr
        assert "opset 31" in done.stdout + done.stderr
        assert "assumed" in done.stdout + done.stderr


@pytest.mark.filterwarnings("ignore:.*assumed")
@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Relu <slope = 2.0> (x)", "may have changed after opset 29.*slope"),
        ("y = Relu (x, x)", "may have changed after opset 29"),
        ("y, z = Relu (x)", "may have changed after opset 29"),
        ('y = Gelu <approximate = "sigmoid"> (x)', "sigmoid"),
        ("y = Frobnicate (x)", "Frobnicate"),
    ],
)
def test_what_is_new_in_a_later_opset_is_refused(nodes: str, cause: str) -> None:
    with pytest.raises(samewise.errors.UnsupportedError, match=cause):
        samewise.load(model_of(nodes, '"": 31')).run([X])


def test_each_op_of_the_installed_onnx_takes_its_attributes_at_their_defaults() -> None:
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain or schema.since_version < 25:
            continue
        node = helper.make_node(schema.name, ["x"] * len(schema.inputs), [])
        node.output.extend(["y", *(f"y{i}" for i in range(1, len(schema.outputs)))])
        for name, declared in schema.attributes.items():
            attribute = node.attribute.add(name=name, type=int(declared.type))
            attribute.MergeFrom(declared.default_value)
        if any(attribute.type not in (1, 2, 3, 6, 7, 8) for attribute in node.attribute):
            continue  # A graph, a tensor or a type, none of which is new.
        model = model_of("y = Relu (x)", f'"": {schema.since_version}')
        model.graph.node[0].CopyFrom(node)
        assert samewise.load(model).outputs[0].name == "y", schema.name


def packed(name: str, kind: int, numbers: Array, raw: bool = True) -> TensorProto:
    typed = numbers.astype(helper.tensor_dtype_to_np_dtype(kind))
    if raw:
        return numpy_helper.from_array(typed, name)
    return helper.make_tensor(name, kind, typed.shape, typed)


def with_weights(text: str, *weights: TensorProto) -> onnx.ModelProto:
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": 25, "com.microsoft": 1]> g {text}'
    )
    model.graph.initializer.extend(weights)
    return model


RANGES = {
    TensorProto.INT4: (-8, 8),
    TensorProto.UINT4: (0, 16),
    TensorProto.INT2: (-2, 2),
    TensorProto.UINT2: (0, 4),
}


@pytest.mark.parametrize("kind", RANGES)
@pytest.mark.parametrize("place", ["raw", "typed", "constant", "file", "beside"])
def test_packed_weights_are_dequantised(tmp_path: Path, kind: int, place: str) -> None:
    rng = np.random.default_rng(kind)
    model = with_weights(
        """() => (float[99,45] y, float[99,45] z) {
          y = DequantizeLinear <axis = 0, block_size = 16> (w, scale, zero)
          z = Cast <to = 1> (w) }""",
        numpy_helper.from_array(rng.random((7, 45), np.float32), "scale"),
        packed("zero", kind, rng.integers(*RANGES[kind], (7, 45)), place != "typed"),
        packed("w", kind, rng.integers(*RANGES[kind], (99, 45)), place != "typed"),
    )
    expected = ReferenceEvaluator(model).run(None, {})
    if place == "constant":
        value = model.graph.initializer.pop()
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], value=value))
    path = tmp_path / "m.onnx"
    onnx.save(model, path, save_as_external_data=place == "beside", size_threshold=0)
    got = samewise.load(path if place in ("file", "beside") else model).run([])
    for ours, theirs in zip(got, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("kind", [TensorProto.INT4, TensorProto.UINT4])
@pytest.mark.parametrize(("gathered", "blocked"), [(0, 1), (1, 0), (0, 0), (1, 1)])
@pytest.mark.parametrize("zero", ["", ", zero"])
def test_packed_rows_are_gathered(kind: int, gathered: int, blocked: int, zero: str) -> None:
    rng = np.random.default_rng(kind)
    blocks = (3, 35) if blocked == 0 else (37, 3)
    model = with_weights(
        f"""(int64[2,2] at) => (float[A,B,C] y) {{ y = com.microsoft.GatherBlockQuantized
          <gather_axis = {gathered}, quantize_axis = {blocked}, block_size = 16>
          (w, at, scale{zero}) }}""",
        packed("w", kind, rng.integers(*RANGES[kind], (37, 35))),
        numpy_helper.from_array(rng.random(blocks, np.float32), "scale"),
        *[packed("zero", kind, rng.integers(*RANGES[kind], blocks))][: len(zero)],
    )
    feed = {"at": np.array([[0, 34], [-1, 17]])}
    [expected] = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    np.testing.assert_array_equal(samewise.load(model).run(feed)[0], expected, strict=True)


@pytest.mark.parametrize(
    "nodes",
    [
        "q = QuantizeLinear (x, x, w)  y = DequantizeLinear (q, x, w)",
        "q = CastLike (x, w)  y = Cast <to = 1> (q)",
    ],
)
def test_nothing_is_computed_in_a_widened_type(nodes: str) -> None:
    weight = packed("w", TensorProto.INT4, np.array(1))
    model = with_weights(f"(float x) => (float y) {{ {nodes} }}", weight)
    with pytest.raises(samewise.errors.UnsupportedError, match="INT4"):
        samewise.load(model).run([np.float32(100)])


def test_packed_weights_are_dequantised_once(tmp_path: Path) -> None:
    model = with_weights(
        "() => (float[256,256] y) { y = DequantizeLinear <block_size = 32> (w, scale, zero) }",
        packed("w", TensorProto.INT4, np.ones((256, 256))),
        packed("zero", TensorProto.INT4, np.ones((256, 8))),
        numpy_helper.from_array(np.ones((256, 8), np.float32), "scale"),
    )
    onnx.save(model, tmp_path / "m.onnx")
    assert "256x256  folded" in command(tmp_path, "explain", "m.onnx").stdout


def test_packed_weights_that_are_cut_short_are_an_error() -> None:
    weight = packed("w", TensorProto.INT4, np.arange(5))
    weight.raw_data = weight.raw_data[:2]
    with pytest.raises(samewise.errors.InvalidArgumentError, match=r'"w".*3 bytes'):
        samewise.load(with_weights("() => (float[5] y) { y = Cast <to = 1> (w) }", weight))


@pytest.mark.parametrize("kind", ["QInt4", "QUInt4"])
def test_the_runtime_s_4_bit_models_run_and_are_compared(tmp_path: Path, kind: str) -> None:
    from onnxruntime import quantization

    rng = np.random.default_rng(0)
    feed = {"x": rng.standard_normal((2, 33), np.float32)}
    model = with_weights(
        "(float[2,33] x) => (float[2,5] y) { y = MatMul (x, w) }",
        numpy_helper.from_array(rng.standard_normal((33, 5), np.float32), "w"),
    )

    class Reader:
        feeds = iter([feed])

        def get_next(self) -> dict[str, Array] | None:
            return next(self.feeds, None)

    path = tmp_path / "m.onnx"
    quantization.quantize_static(
        model,
        path,
        Reader(),
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        weight_type=quantization.QuantType[kind],
    )
    kinds = {weight.data_type for weight in onnx.load(path).graph.initializer}
    assert kinds & {TensorProto.INT4, TensorProto.UINT4}
    [expected] = ReferenceEvaluator(str(path)).run(None, feed)
    np.testing.assert_allclose(samewise.load(path).run(feed)[0], expected, 1e-6)
    np.savez(tmp_path / "in.npz", **feed)
    done = command(tmp_path, "diff", "m.onnx", "--input", "in.npz", "--backends", "onnxruntime")
    assert done.returncode == 0, done.stdout + done.stderr
