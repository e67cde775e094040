"""Loading and running models."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import samewise as sw

A, B = np.float32([[5, 7], [1, 2]])


@pytest.fixture(scope="module")
def proto(model_of):
    return model_of("""(float[N] a, float[N] b) => (float[N] less, float[N] more) {
        less = Sub(a, b)
        more = Add(a, b) }""")


def test_a_path_bytes_and_a_proto_all_load_and_pickle(proto, tmp_path):
    path = tmp_path / "mödel one.onnx"
    onnx.save(proto, path)
    for source in path, str(path), path.read_bytes(), memoryview(path.read_bytes()), proto:
        model = pickle.loads(pickle.dumps(sw.load(source, "reference")))
        assert model(A, B)[0].tolist() == [4, 5]
        assert model.inputs == (sw.Port("a", "f32", ("N",)), sw.Port("b", "f32", ("N",)))


@pytest.mark.parametrize("name", ["?", "*", "-1", "None"])
def test_a_placeholder_ties_no_sizes_together(model_of, name):
    proto = model_of("(float[H, W] x) => (float[] y) { y = Transpose(x) }")
    for dimension in proto.graph.input[0].type.tensor_type.shape.dim:
        dimension.dim_param = name
    assert sw.load(proto)([[1, 2, 3]])[0].shape == (3, 1)


def test_inputs_and_outputs_go_by_name_or_position(proto):
    model = sw.load(proto)
    calls = model(A, b=B), model(b=B, a=A), model.run({"b": B, "a": A}), model.run([A, [1, 2]])
    for outputs in calls:
        less, more = pickle.loads(pickle.dumps(outputs))
        assert (less.tolist(), more.tolist()) == ([4, 5], [6, 9])
        assert outputs["more"] is outputs[1] is dict(outputs)["more"]
        assert ("more" in outputs, "most" in outputs) == (True, False)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model(A), '"b" .* is missing'),
        (lambda model: model(A, B, A), "3 inputs were given"),
        (lambda model: model(A, a=A), "'a' is given twice"),
        (lambda model: model(A, c=B), r"no input 'c'(.|\n)* b: f32 \[N\]"),
        (lambda model: model(A, np.float64(B)), "astype"),
        (lambda model: model(A, B[:1]), 'dimension "N"'),
    ],
)
def test_a_wrong_input_is_named(proto, call, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        call(sw.load(proto))
    assert isinstance(caught.value, sw.Error)


def test_python_s_numbers_must_fit_an_integer_input(model_of):
    model = sw.load(model_of("(uint8[2] x) => (uint8[2] y) { y = Add(x, x) }"))
    assert model([1, 2])[0].tolist() == [2, 4]
    for numbers in [1, 256], [-1, 0], [1.5, 2]:
        with pytest.raises(ValueError, match="is no u8"):
            model(numbers)


@pytest.mark.parametrize(
    ("arguments", "kind", "cause"),
    [
        ({"source": "absent.onnx"}, FileNotFoundError, "absent.onnx"),
        ({"source": b"\x08"}, ValueError, "no ONNX model"),
        ({"backends": "absent"}, sw.UnavailableError, "absent"),
        ({"backends": ["reference\0x"]}, ValueError, "NUL"),
        ({"allow": ["fast"]}, ValueError, "tf32"),
        ({"threads": -1}, ValueError, "threads"),
    ],
)
def test_each_error_is_ours_and_python_s(proto, arguments, kind, cause):
    with pytest.raises(kind, match=cause) as caught:
        sw.load(**{"source": proto, **arguments})
    assert isinstance(caught.value, sw.Error)


def test_a_model_keeps_no_array_of_the_caller_s_and_gives_none_of_its_own(model_of):
    model = sw.load(
        model_of("""(float[6] x, int64[2] shape) => (float[A, B] y, int64[2] same, float[1] w)
        <float[1] w = {3}> { y = Reshape(x, shape)  same = Identity(shape) }""")
    )
    x, shape = np.zeros(6, np.float32), np.int64([2, 3])
    first = model(x, shape)
    assert not np.shares_memory(first["same"], shape)
    first["w"][:] = first["same"][:] = 0
    shape[:] = 3, 2
    assert model(x, shape)["y"].shape == (3, 2)
    again = model(x, np.int64([2, 3]))
    assert (again["same"].tolist(), again["w"].tolist()) == ([2, 3], [3])


def test_a_weight_that_is_also_an_input_may_be_replaced(model_of):
    model = sw.load(
        model_of("(float[2] x, float[2] w = {10, 20}) => (float[2] y) { y = Add(x, w) }")
    )
    assert [port.name for port in model.inputs] == ["x"]
    assert [model(A, w=w)[0].tolist() for w in (B, -B)] == [[6, 9], [4, 5]]
    assert model(A)[0].tolist() == [15, 27]


def test_explain_gives_each_node_s_backend_and_the_refusals(model_of):
    proto = model_of("(float[N] x) => (float[N] y) { [a] h = Round(x)  [b] y = Erf(h) }")
    places = sw.load(proto, "legacy,reference").explain(dims={"N": 3})
    assert [place[:3] for place in places] == [("a", "Round", "legacy"), ("b", "Erf", "reference")]
    assert places.backends == {"legacy": 1, "reference": 1}
    assert "legacy declined" in repr(places)
    assert sw.load(proto, "legacy").explain(A)[1].where == "NOWHERE"


def test_threads_share_a_model_while_its_cache_turns_over(proto):
    model = sw.load(proto, threads=1, cached_shapes=2)

    def is_right(number):
        a = np.full(1 + number % 5, number, np.float32)
        return model(a, a)["more"].tolist() == (a * 2).tolist()

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(is_right, range(400)))


def test_backends_and_ops_are_listed():
    found = {backend.name: backend for backend in sw.backends()}
    assert found["reference"].available
    assert found["reference"].devices == ("cpu",)
    assert (found["reference"].default, found["legacy"].default) == (True, False)
    assert "half_to_even" in sw.ops()["round"].attributes["rounding"].choices
    assert "composite" in sw.ops()["softmax"].traits - sw.ops()["add"].traits


def test_a_port_s_type_is_not_ambiguous(model_of):
    (port,) = sw.load(model_of("(int8[1] x) => (int8[1] y) { y = Identity(x) }")).inputs
    assert sw.function(lambda x: x.astype(port.type))(np.float32([1])).dtype == np.int8
