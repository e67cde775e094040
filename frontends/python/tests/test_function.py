"""Tracing and its cache, control flow, gradients and donation."""

import collections
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import samewise as sw

X = np.float32([1, -2, 3])
Pair = collections.namedtuple("Pair", "left right")


def test_it_compiles_once_for_each_shape_and_forgets_the_oldest(programs):
    traces = []

    @sw.function(cached_shapes=2)
    def total(x):
        traces.append(len(x))
        return x.sum()

    for size, compiled in (1, 1), (2, 2), (1, 2), (2, 2), (1, 2), (3, 3), (1, 3), (2, 4):
        assert total(np.ones(size, np.float32)) == size
        assert len(programs) == compiled
    # After a compilation, a known shape is traced once more.
    assert traces == [1, 2, 1, 3, 1, 2]


def test_threads_that_meet_a_new_shape_together_trace_it_once():
    traces = []

    @sw.function(threads=1)
    def slow(x):
        traces.append(time.sleep(0.05))
        return x + 1

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(slow, np.arange(64))) == list(range(1, 65))
    assert len(traces) == 1


def test_nests_keep_their_form_and_other_arguments_are_fixed():
    @sw.function
    def scaled(pair, *, by):
        return {"pair": Pair(pair.left[0] * by, None), "by": by, "list": [pair.right]}

    result = scaled(Pair([X], "text"), by=0.0)
    assert (result["pair"].right, result["by"], result["list"]) == (None, 0.0, ["text"])
    assert not np.signbit(result["pair"].left[0])
    assert np.signbit(scaled(Pair([X], "text"), by=-0.0)["pair"].left[0])


def test_a_method_is_traced_and_an_inner_function_becomes_a_part():
    class Layer:
        def __init__(self, gain):
            self.gain = sw.Constant(np.float32(gain))

        @sw.function
        def __call__(self, x):
            return x * self.gain

    assert sw.function(lambda x: Layer(2)(Layer(3)(x)))(X).tolist() == (X * 6).tolist()
    assert Layer(5)(X).tolist() == (X * 5).tolist()


def test_a_captured_array_is_copied_as_it_is_at_each_use():
    scratch = np.ones(3, np.float32)

    @sw.function
    def body(x):
        x = x + scratch
        scratch[:] = 10
        return x + scratch

    body(X)
    scratch[:] = 100
    assert body(X).tolist() == (X + 11).tolist()


def test_a_value_means_nothing_outside_its_trace():
    leaked = []
    sw.function(lambda x: leaked.append(x) or x)(X)
    for misuse in (
        lambda: leaked[0] + 1,
        lambda: sw.function(lambda x: x + leaked[0])(X),
        lambda: sw.function(lambda x: x)(leaked[0]),
        lambda: sw.function(lambda x: types.SimpleNamespace(y=x))(X),
        lambda: sw.function(lambda x: float(x[0]))(X),
        lambda: sw.function(lambda x, n: x[n:])(X, np.int64(1)),
        lambda: sw.function(lambda x: None)(X),
    ):
        with pytest.raises(sw.TracingError):
            misuse()


def test_explain_gives_each_line_s_backend_and_the_refusals():
    places = sw.function(lambda x: sw.erf(sw.round(x)), backends="legacy,reference").explain(X)
    assert [(place.op, place.where) for place in places] == [
        ("round", "legacy"),
        ("erf", "reference"),
    ]
    assert places[0].node.startswith("test_function.py:")
    assert "legacy declined" in repr(places)


def test_a_mean_of_integers_says_what_to_do():
    with pytest.raises(sw.InvalidArgumentError, match=r"not i64; use \.astype"):
        sw.function(sw.mean)(np.int64([1, 2]))


def test_cond_runs_one_branch():
    @sw.function
    def body(x):
        return sw.cond(x.sum() > 0, lambda y: {"a": y, "b": x[0]}, lambda y: {"b": 0, "a": -y}, x)

    assert (body(X)["a"].tolist(), body(X)["b"]) == (X.tolist(), 1)
    assert (body(-X)["a"].tolist(), body(-X)["b"]) == (X.tolist(), 0)


def test_while_loop_counts_the_steps_of_collatz():
    def step(state):
        n, count = state
        return sw.cond(n % 2 == 0, lambda: n // 2, lambda: 3 * n + 1), count + 1

    steps = sw.function(lambda n: sw.while_loop(lambda state: state[0] != 1, step, (n, 0))[1])
    assert [steps(np.int64(n)) for n in (1, 27)] == [0, 111]


def test_scan_carries_and_stacks_in_either_direction():
    def running(x, reverse):
        return sw.scan(lambda s, row: (s + row["x"],) * 2, 0.0, {"x": x}, reverse=reverse)

    assert sw.function(running)(X, False)[1].tolist() == [1, -1, 2]
    assert sw.function(running)(X, True)[1].tolist() == [2, 1, 3]
    last, nothing = sw.function(lambda x: sw.scan(lambda s, _: (s * 2, None), x, length=3))(X)
    assert (last.tolist(), nothing) == ((X * 8).tolist(), None)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x: sw.cond(x[0] > 0, lambda: (x, x), lambda: x), "must be like"),
        (lambda x: sw.cond(x[0] > 0, lambda: x, lambda: x[1:]), "cond"),
        (lambda x: sw.scan(lambda s, row: s, x, x), "state, output"),
        (lambda x: sw.scan(lambda s, row: (s, s), x), "length"),
        (lambda x: sw.grad(lambda y: y)(x), "scalar"),
        (lambda x: sw.grad(sw.sum)(x > 0), "only floats"),
        (lambda x: sw.grad(sw.sum, 1)(x), "argnums"),
    ],
)
def test_a_wrong_body_is_named(body, cause):
    with pytest.raises(ValueError, match=cause):
        sw.function(body)(X)


def test_an_exception_of_a_body_passes_through():
    with pytest.raises(ZeroDivisionError):
        sw.function(lambda x: sw.while_loop(lambda s: s[0] > 0, lambda s: 1 / 0, x))(X)


def test_gradients_are_nested_as_their_arguments():
    def loss(weights, x):
        return (sw.tanh(x * weights["w"]) + weights["b"]).sum(), x * 2

    weights = {"w": np.float32(0.5), "b": X}
    (value, twice), (by_weights, by_x) = sw.value_and_grad(loss, (0, 1), has_aux=True)(weights, X)
    slope = 1 - np.tanh(X / 2) ** 2
    np.testing.assert_allclose(value, (np.tanh(X / 2) + X).sum(), 1e-5)
    np.testing.assert_allclose(by_weights["w"], (slope * X).sum(), 1e-5)
    np.testing.assert_allclose(by_x, slope / 2, 1e-5)
    assert (by_weights["b"].tolist(), twice.tolist()) == ([1, 1, 1], (X * 2).tolist())


def test_a_gradient_is_by_its_own_argument_alone_and_may_be_nested():
    assert sw.function(lambda x: sw.grad(lambda a, b: a * b * x)(x, x))(np.float32(3)) == 9
    assert sw.grad(lambda x: x * sw.stop_gradient(x))(np.float32(3)) == 3
    assert sw.grad(sw.grad(lambda x: x * x * x))(2.0) == 12
    assert sw.grad(lambda x: x[[0, 0, 2]].sum())(X).tolist() == [2, 0, 1]


def test_a_gradient_passes_through_scan_and_cond():
    def product_of_magnitudes(x):
        return sw.scan(lambda p, a: (p * sw.cond(a > 0, lambda: a, lambda: -a), None), 1.0, x)[0]

    assert sw.grad(product_of_magnitudes)(X).tolist() == [6, -3, 2]


def test_a_donated_array_is_updated_in_place():
    step = sw.function(lambda w, x: ({"w": w["w"] + x}, x.sum()), donate="w")
    first = X.copy()
    weights = {"w": first}
    for _ in range(3):
        weights, _ = step(weights, X)
    assert weights["w"] is first
    assert first.tolist() == (X * 4).tolist()
    with pytest.raises(ValueError, match="no parameter 'v'"):
        sw.function(lambda w: w, donate="v")


def test_a_donated_array_that_is_read_only_or_also_an_input_stays_as_it_is():
    step = sw.function(lambda w, x: w + x[::-1], donate="w")
    frozen, shared = X.copy(), X.copy()
    frozen.flags.writeable = False
    assert step(frozen, X).tolist() == step(shared, shared).tolist() == [4, -4, 4]
    assert frozen.tolist() == shared.tolist() == X.tolist()
