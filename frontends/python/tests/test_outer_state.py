"""A traced function gives what plain Python would, also after what it reads has changed."""

import collections
import dataclasses
import functools
import sys
import types

import numpy as np
import pytest
import samewise as sw

GAIN = np.ones(4, np.float32)


def times_gain(x):
    return x * GAIN[0]


class Layer:
    factor = 1.0

    def __init__(self):
        self.parts = {"w": [np.ones(4, np.float32)]}
        self.bias = sw.Constant(np.float32(0))

    @property
    def weights(self):
        return self.parts["w"][0]

    def __call__(self, x):
        return x * self.weights[: len(x)] * self.factor + self.bias


@dataclasses.dataclass(slots=True)
class Slotted:
    w: np.ndarray


def assert_follows(function, change):
    """It multiplies by 1, and after the change by 5: for a shape that it has met, and a new one."""
    assert function(np.ones(2, np.float32)).tolist() == [1, 1]
    change()
    assert [function(np.ones(size, np.float32))[0] for size in (2, 3, 2)] == [5, 5, 5]


@pytest.mark.parametrize(
    "use",
    [
        lambda x, w: (x[:, None] * w).max(1),
        lambda x, w: x * w[: len(x)],
        lambda x, w: x * (w.astype(np.float32) + 0).max(),
        lambda x, w: x * float(w[0]),
    ],
    ids=["whole", "view", "derived", "number"],
)
def test_an_array_that_is_changed_in_place(use):
    w = np.ones(4, np.float32)
    assert_follows(sw.function(lambda x: use(x, w)), lambda: w.fill(5))


def test_a_variable_that_gets_another_array():
    w = np.ones(1, np.float32)

    def change():
        nonlocal w
        w = w * 5

    assert_follows(sw.function(lambda x: x * w), change)


def test_a_global_of_a_helper(monkeypatch):
    function = sw.function(lambda x: times_gain(x))
    assert_follows(function, lambda: monkeypatch.setitem(globals(), "GAIN", GAIN * 5))


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.weights.fill(5),
        lambda layer: layer.parts.update(w=[layer.weights * 5]),
        lambda layer: setattr(layer, "factor", 5.0),
        lambda layer: setattr(layer, "bias", sw.Constant(np.float32(4))),
    ],
)
@pytest.mark.parametrize(
    "wrap",
    [
        sw.function,
        lambda layer: sw.function(layer.__call__),
        lambda layer: functools.partial(sw.function(lambda layer, x: layer(x)), layer),
        lambda layer: sw.function(lambda x, inner=sw.function(layer): inner(x)),  # noqa: B008
    ],
    ids=["object", "method", "argument", "inner function"],
)
def test_an_attribute(wrap, change):
    layer = Layer()
    assert_follows(wrap(layer), lambda: change(layer))


@pytest.mark.parametrize("kind", [Slotted, types.SimpleNamespace])
def test_a_gradient_that_reads_through_a_read_only_view(kind):
    w = np.ones(1, np.float32)
    holder = kind(w=np.broadcast_to(w, 1))
    assert_follows(sw.grad(lambda x: (x * holder.w).sum()), lambda: w.fill(5))


def test_nothing_is_traced_again_for_what_it_does_not_read(monkeypatch):
    state = types.SimpleNamespace(traces=0, loss=0.0, rate=0.5, w=np.ones(1, np.float32))

    @sw.function
    def body(x):
        state.traces += 1
        return {"loss": x * state.w * state.rate, "GAIN": x}

    for step in range(3):
        assert body(np.float32(2))["loss"] == 1
        state.loss, state.rate, state.w[:] = step, float("0.5"), 1
        monkeypatch.setitem(globals(), "GAIN", step)
    assert state.traces == 1


def test_a_shape_that_is_dropped_lets_go_of_what_it_read():
    w = np.ones(1, np.float32)
    holder = types.SimpleNamespace(w=w)
    function = sw.function(lambda x: x * holder.w, cached_shapes=1)
    references = sys.getrefcount(w)
    function(np.float32(1))
    holder.w = w.copy()
    function(np.float32([1, 2]))
    assert sys.getrefcount(w) == references - 1


class Settings:
    def __init__(self, entries):
        self._entries = entries

    def __getattr__(self, name):
        return self._entries[name]

    def __mul__(self, x):
        return x * self._entries["w"]


class Layers(list):
    pass


def with_attribute(owner, w):
    owner.w = w
    return owner


def in_object_array(w):
    array = np.empty(1, object)
    array[0] = w
    return array


@pytest.mark.parametrize(
    ("hold", "use"),
    [
        (lambda w: collections.UserDict(w=w), lambda held, x: x * held["w"]),
        (lambda w: collections.ChainMap({}, {"w": w}), lambda held, x: x * held["w"]),
        (lambda w: types.MappingProxyType({"w": w}), lambda held, x: x * held["w"]),
        (lambda w: collections.deque([w]), lambda held, x: x * held[0]),
        (in_object_array, lambda held, x: x * held[0]),
        (lambda w: w.view([("w", "f4")]), lambda held, x: x * held["w"]),
        (lambda w: Settings({"w": w}), lambda held, x: x * held.w),
        (lambda w: Settings({"w": w}), lambda held, x: held * x),
        (lambda w: with_attribute(Layers(), w), lambda held, x: x * held.w),
        (lambda w: with_attribute(lambda: None, w), lambda held, x: x * held.w),
    ],
)
def test_an_array_in_any_kind_of_holder(hold, use):
    w = np.ones(1, np.float32)
    held = hold(w)
    assert_follows(sw.function(lambda x: use(held, x)), lambda: w.fill(5))


def test_a_member_or_an_attribute_that_appears_later():
    flags, late = set(), types.SimpleNamespace()
    assert_follows(sw.function(lambda x: x * 5 if "on" in flags else x), lambda: flags.add("on"))
    assert_follows(sw.function(lambda x: x * getattr(late, "k", 1)), lambda: setattr(late, "k", 5))


def test_a_number_that_the_function_sets_at_its_first_use():
    lazy = types.SimpleNamespace(k=None)

    def body(x):
        lazy.k = lazy.k or 1
        return x * lazy.k

    assert_follows(sw.function(body), lambda: setattr(lazy, "k", 5))


def test_a_module_that_is_imported_inside(monkeypatch):
    monkeypatch.setitem(sys.modules, "gains", with_attribute(types.ModuleType("gains"), 1))

    def body(x):
        from gains import w

        return x * w

    assert_follows(sw.function(body), lambda: with_attribute(sys.modules["gains"], 5))


@pytest.mark.parametrize(
    "use",
    [
        lambda x, k: x * k,
        lambda x, k: x * sw.Constant(np.float32(k)),
        lambda x, k: sw.nn.leaky_relu(-x, k),
        lambda x, k: (x + x, x * 5)[k == 5],
        lambda x, k: sw.scan(lambda s, row: (s + row, s), 0.0, x, reverse=k == 5)[1],
    ],
    ids=["number", "constant", "attribute", "choice", "direction"],
)
def test_all_shapes_follow_a_change_that_only_a_trace_can_see(use, tmp_path):
    path = tmp_path / "k"
    function = sw.function(lambda x: use(x, int(path.read_text())))
    path.write_text("1")
    x = np.ones(2, np.float32)
    before = function(x).tolist()
    path.write_text("5")
    function(np.ones(3, np.float32))
    assert function(x).tolist() == sw.function(lambda x: use(x, 5))(x).tolist() != before


def test_a_function_that_draws_or_keeps_values_settles(programs):
    rng, kept = np.random.default_rng(0), types.SimpleNamespace()

    @sw.function
    def body(x):
        kept.last = x
        return kept.last * rng.random()

    results = [body(np.ones(size, np.float32))[0] for size in (1, 2) * 3]
    assert results == results[:2] * 3
    assert len(programs) == 2


def test_an_unread_entry_compiles_nothing_and_is_named_if_it_keeps_changing(programs):
    settings = {"scale": 2.0, "step": 0}
    function = sw.function(lambda x: x * settings["scale"])
    with pytest.warns(RuntimeWarning, match="'step' of the dict") as warnings:
        for settings["step"] in range(30):
            assert function(np.float32(1)) == 2
    assert [warning.filename for warning in warnings] == [__file__]
    assert len(programs) == 1
