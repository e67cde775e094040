"""Custom gradients, and ONNX's models and ops as parts of a trace."""

import numpy as np
import pytest
import samewise as sw

X = np.float32([1, -2, 3])


@sw.custom_gradient
def clipped_backward(x, limit):
    return x, lambda dy: (sw.clip(dy, -limit, limit), None)


@sw.custom_gradient
def softplus(x):
    return sw.log1p(sw.exp(x)), lambda dy: dy * sw.sigmoid(x)


def test_a_rule_replaces_the_gradient_but_not_the_result():
    def loss(x):
        return (clipped_backward(x, 2.5) * X).sum() + x[0]

    value, gradient = sw.value_and_grad(loss)(X)
    assert (value, gradient.tolist()) == (15, [2, -2, 2.5])
    assert sw.function(loss)(X) == loss(sw.asarray(X)).item() == 15


def test_a_rule_works_in_a_loop_and_can_be_differentiated():
    def loss(x):
        return sw.scan(lambda s, row: (s + softplus(row), None), 0.0, x)[0]

    assert sw.grad(loss)(np.float32([0, 200])).tolist() == [0.5, 1]
    assert sw.grad(sw.grad(softplus))(0.0) == 0.25


def test_a_rule_s_arguments_and_results_may_be_nested():
    @sw.custom_gradient
    def swapped(pair, count):
        def rule(dy):
            tripled = sw.scan(lambda s, _: (s + dy["b"], None), dy["b"], length=2)[0]
            return {"b": None, "a": tripled * count.astype("f32")}, None

        return {"a": pair["b"], "b": pair["a"]}, rule

    def loss(pair):
        return swapped(pair, np.int64(2))["b"].sum()

    gradients = sw.grad(loss)({"a": X, "b": X})
    assert (gradients["a"].tolist(), gradients["b"].tolist()) == ([6] * 3, [0] * 3)
    assert sw.function(loss).explain({"a": X, "b": X})


def test_a_change_of_a_rule_compiles_again():
    gain = [2.0]
    body = sw.grad(sw.custom_gradient(lambda x: (x, lambda dy: dy * gain[0])))
    assert body(np.float32(1)) == 2
    gain[0] = 3.0
    assert body(np.float32(1)) == 3


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x, y: x, r"\(result, rule\)"),
        (lambda x, y: (x, lambda dy: dy), "each of 2 arguments"),
        (lambda x, y: (x, lambda dy: (dy[1:], dy)), "as the gradient of"),
    ],
)
def test_a_wrong_rule_is_named(body, cause):
    with pytest.raises(sw.InvalidArgumentError, match=cause):
        sw.function(sw.custom_gradient(body))(X, X)


LAYER = """(float[N] x, int64[K] i) => (float[K] y) <float[3] w = {2, 3, 4}> {
    p = Mul(x, w)
    r = Relu(p)
    y = Gather(r, i) }"""


def test_a_gradient_passes_through_a_model_to_its_inputs_and_weights(model_of):
    model = sw.load(model_of(LAYER))
    by_x = sw.grad(lambda x, i: model(x, i)["y"].sum())
    assert by_x(X, np.int64([0, 1, -1, 0])).tolist() == [4, 0, 4]
    by_weights = sw.grad(lambda weights: model(X, [2, 2], **weights)[0].sum())
    assert by_weights(model.weights())["w"].tolist() == [0, 0, 6]
    with pytest.raises(sw.OutOfRangeError, match=r"Gather.*index 3"):
        by_x(X, np.int64([3]))


def test_a_model_s_branch_follows_a_traced_input(model_of):
    graph = """(float[3] x, bool flag) => (float[3] y) {
        y = If(flag) <then_branch = t () => (float[3] a) { a = Neg(x) },
                      else_branch = e () => (float[3] b) { b = Mul(x, x) }> }"""
    model = sw.load(model_of(graph))
    slopes = sw.grad(lambda x: model(x, x[0] > 0)[0].sum())
    assert (slopes(X).tolist(), slopes(-X).tolist()) == ([-1] * 3, (-2 * X).tolist())


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x: sw.onnx_op("NonZero", x), "needs the elements"),
        (lambda x: sw.onnx_op("Reshape", x, x.argmax()[None] + 1), "decides a shape"),
        (lambda x: sw.onnx_op("Absent", x), "Absent"),
    ],
)
def test_what_no_graph_can_hold_is_refused(body, cause):
    with pytest.raises(sw.Error, match=cause):
        sw.function(body)(X)


def test_an_onnx_op_takes_traced_values_and_arrays_alike():
    def body(x):
        padded = sw.onnx_op("Pad", x, [2, 1], None, mode="reflect")
        largest, _ = sw.onnx_op("TopK", sw.onnx_op("Elu", padded, alpha=2.0), [6], results=2)
        return largest + sw.onnx_op("ConstantOfShape", [6], value=np.float32([1]))

    padded = np.pad(X, (2, 1), "reflect")
    expected = np.sort(np.where(padded > 0, padded, 2 * np.expm1(padded)))[::-1] + 1
    for result in sw.function(body)(X), body(sw.asarray(X)):
        np.testing.assert_allclose(result, expected, 1e-6)
    slopes = sw.grad(lambda x: body(x).sum())(X)
    np.testing.assert_allclose(slopes, [1, 6 * np.exp(-2), 2], 1e-6)
