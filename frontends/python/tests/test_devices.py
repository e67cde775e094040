"""Arrays on a device go in and out through DLPack: in the streams' order, and without copies."""

import copy
import gc
import importlib.util
import pickle
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import samewise as sw

_spec = importlib.util.spec_from_file_location("gpu", Path(__file__).with_name("gpu_library.py"))
library = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(library)
Produced, Consumed = library.Produced, library.Consumed

pytestmark = pytest.mark.skipif(not library.PLUGIN.exists(), reason="it needs the simulated GPU")
CARD = str(library.PLUGIN)
X = np.arange(24, dtype=np.float32).reshape(4, 6) - 5
NEW = {"max_version": (1, 0)}
doubled = sw.function(lambda x: x + x, backends=CARD)


@pytest.fixture(scope="module")
def shared_gpu():
    return library.Gpu()


@pytest.fixture
def gpu(shared_gpu):
    faults = shared_gpu.call("fault_count")
    yield shared_gpu
    sw.asarray(0, device=CARD).wait()
    assert shared_gpu.call("fault_count") == faults


@pytest.fixture(params=["function", "model", "state"])
def twice(request, model_of):
    """Gives x + x, in each of the ways to call."""
    if request.param == "function":
        return doubled
    if request.param == "model":
        model = sw.load(model_of("(float[N, M] x) => (float[N, M] y) { y = Add(x, x) }"), CARD)
        return lambda x: model(x)[0]
    graph = """(float[N, M] x, float[1] past) => (float[N, M] y, float[1] present) {
        y = Add(x, x)
        present = Neg(past) }"""
    state = sw.load(model_of(graph), CARD).stateful()
    return lambda x: state(x)[0]


@pytest.mark.parametrize("is_old", [False, True])
def test_a_call_follows_the_producer_and_neither_copies_nor_waits(gpu, twice, is_old, request):
    is_state = request.node.callspec.params["twice"] == "state"
    kernels = 2 if is_state else 1
    for _ in range(2):
        twice(Produced(gpu, X)).wait()
    x, stream = Produced(gpu, X, is_old=is_old), gpu.call("new_stream")
    copies, launches = gpu.copies(), gpu.count("cudaLaunchKernel")
    y = twice(x)
    assert gpu.copies() == copies and gpu.count("cudaLaunchKernel") - launches <= kernels
    assert isinstance(y, sw.Array) and y.__dlpack_device__() == (library.CUDA, 0)
    assert library.name_of(x.capsules[0]).startswith(b"used_")
    # Nothing has run yet: a consumer that orders nothing still finds fresh memory. Only a state
    # waits, since any stream may read its cache next.
    assert np.isnan(Consumed(gpu, y, -1, reads_on=stream).read()).all() != is_state
    assert np.array_equal(Consumed(gpu, y, stream).read(), X * 2)
    assert gpu.copies() == copies + 2  # The consumers' own.


@pytest.mark.parametrize("options", [{}, NEW])
@pytest.mark.parametrize(("stream", "reads_on"), [(None, 1), (1, 1), (2, 2)])
def test_a_default_stream_follows_the_work(gpu, stream, reads_on, options):
    y = doubled(Produced(gpu, X))
    waits = gpu.count("cudaStreamSynchronize")
    consumed = Consumed(gpu, y, stream, reads_on=reads_on, **options)
    assert gpu.count("cudaStreamSynchronize") == waits
    assert np.array_equal(consumed.read(), X * 2)
    consumed.drop()


def test_what_the_protocol_forbids_is_refused(gpu):
    y = sw.asarray(X, device=CARD)
    for options in (
        {"stream": 0},
        {"stream": -2},
        {"dl_device": (library.CUDA, 1)},
        {"dl_device": (1, 0), "copy": False},
        {"dl_device": (1, 0), "stream": 1},
    ):
        with pytest.raises(BufferError):
            y.__dlpack__(**options)
    with gpu.on(1):
        elsewhere = gpu.call("new_stream")
    with pytest.raises(sw.BackendError, match="the stream is of device 1"):
        y.__dlpack__(stream=elsewhere)


def test_a_consumer_gets_a_copy_only_if_it_asks(gpu):
    x, stream = Produced(gpu, X, flags=library.READ_ONLY), gpu.call("new_stream")
    y = sw.from_dlpack(x, device=CARD)
    for wish in None, False, True:
        consumed = Consumed(gpu, y, stream, copy=wish, dl_device=(library.CUDA, 0), **NEW)
        assert consumed.managed.flags == (library.IS_COPIED if wish else library.READ_ONLY)
        assert (consumed.address != x.address) == bool(wish)
        assert np.array_equal(consumed.read(), X)
    with pytest.raises(BufferError, match="read-only"):
        y.__dlpack__()
    assert np.array_equal(np.from_dlpack(y + y, device="cpu"), X * 2)
    with pytest.raises(ValueError, match="needs a copy"):
        np.asarray(y, copy=False)


def test_an_input_lives_until_its_work_is_done(gpu, twice):
    x = Produced(gpu, X)
    x.frees = True
    y = twice(x)
    gc.collect()
    assert np.array_equal(y, X * 2)
    assert x.exports == 0


@pytest.mark.parametrize("stream", [None, 1, 2])
def test_a_result_lives_until_the_consumer_s_work_is_done(gpu, stream):
    y = doubled(Produced(gpu, X)).wait()
    consumed = Consumed(gpu, y, stream or gpu.call("new_stream"), **NEW)
    del y
    with ThreadPoolExecutor(1) as pool:
        pool.submit(consumed.drop).result()
    doubled(Produced(gpu, X)).wait()
    assert np.array_equal(consumed.read(), X * 2)


def test_cupy_s_stream_lives_as_long_as_the_loan(gpu, monkeypatch):
    stream = object()
    current = types.SimpleNamespace(get_current_stream=lambda: stream)
    monkeypatch.setitem(sys.modules, "cupy.cuda", current)
    holders = sys.getrefcount(stream)
    consumed = Consumed(gpu, sw.asarray(X, device=CARD), gpu.call("new_stream"))
    assert sys.getrefcount(stream) == holders + 1
    consumed.drop()


VIEWS = {
    "offset": lambda x: x[1:],
    "transposed": lambda x: x.T,
    "reversed": lambda x: x[::-1, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[2], (3, 6)),
    "empty": lambda x: x[:0],
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_any_view_is_read_on_the_device(gpu, twice, view):
    assert np.array_equal(twice(Produced(gpu, X, view)), view(X) * 2)
    same = sw.function(lambda x: sw.scan(lambda s, _: (s, None), x, length=1)[0], backends=CARD)
    assert np.array_equal(same(Produced(gpu, X, view)), view(X))
    assert np.array_equal(sw.from_dlpack(Produced(gpu, X, view), device=CARD), view(X))


def test_host_arrays_join_those_on_a_device(gpu, model_of):
    model = sw.load(
        model_of("(float[4, 6] a, float[6] b) => (float[4, 6] y) { y = Sub(a, b) }"), CARD
    )
    for call in sw.function(lambda a, b: [a - b], backends=CARD), model:
        for a, b in (Produced(gpu, X), X[0]), (sw.asarray(X, device="cpu"), Produced(gpu, X[0])):
            (y,) = call(a, b)
            assert y.device == "shared-gpu" and np.array_equal(y, X - X[0])
        assert type(call(X, X[0])[0]) is np.ndarray
    assert {place.where for place in model.explain([Produced(gpu, X)])} >= {"shared-gpu"}


def test_the_wrong_card_is_named(gpu):
    first, second = (sw.asarray(X, device=name) for name in (CARD, f"{CARD}:1"))
    for call, cause in (
        (lambda: doubled(Produced(gpu, X, card=1)), r"device 1 .* \(shared-gpu\)"),
        (lambda: doubled(second), "on shared-gpu:1, but the backends are shared-gpu"),
        (lambda: first + second, "on shared-gpu and shared-gpu:1"),
        (lambda: sw.function(sw.neg, backends="reference")(Produced(gpu, X)), "reference"),
        (lambda: sw.Tensor(Produced(gpu, X)), "not in host memory"),
    ):
        with pytest.raises(sw.InvalidArgumentError, match=cause):
            call()
    assert np.array_equal(first + (second * 2).to_device(first.device), X * 3)


def test_the_default_backends_follow_the_array(gpu, monkeypatch):
    monkeypatch.setenv("SAMEWISE_BACKENDS", f"{CARD},reference")
    negated = sw.function(sw.neg)
    y = negated(Produced(gpu, X, card=1))
    assert y.device == "shared-gpu:1" and np.array_equal(y, -X)
    for x, backend in (X, "shared-gpu"), (sw.asarray(X, device="cpu"), "reference"):
        assert backend in [place.where for place in negated.explain(x)]


def test_new_arrays_are_on_the_first_default_backend(monkeypatch):
    monkeypatch.setenv("SAMEWISE_BACKENDS", CARD)
    code = "import samewise as sw; y = sw.ones(2) + sw.asarray([1.0, 2]); print(y.device, y)"
    assert subprocess.check_output([sys.executable, "-c", code]) == b"shared-gpu [2. 3.]\n"


def test_a_donated_array_s_memory_is_reused(gpu):
    step = sw.function(lambda w, x: w + x, backends=CARD, donate="w")
    given, x, stream = Produced(gpu, X), sw.asarray(X, device=CARD), gpu.call("new_stream")
    old = step(given, x)
    allocations = gpu.count("cudaMallocFromPoolAsync")
    w = step(old, x)
    assert gpu.count("cudaMallocFromPoolAsync") == allocations
    with pytest.raises(sw.InvalidArgumentError, match="was donated"):
        old + 1
    consumed = Consumed(gpu, w, stream)
    assert consumed.address == given.address
    # While another library has it, it stays as it is. Once it is back, the update comes last.
    assert np.array_equal(step(w, x), X * 4) and np.array_equal(w, X * 3)
    consumed.drop()
    assert np.array_equal(step(w, x), X * 4) and np.array_equal(consumed.read(), X * 3)
    assert np.array_equal(given.read(), X * 4)


def test_a_donated_array_that_cannot_be_overwritten_stays_as_it_is(gpu):
    step = sw.function(lambda w, x: w + x.max(), backends=CARD, donate="w")
    frozen, turned = Produced(gpu, X, flags=library.READ_ONLY), Produced(gpu, X, np.transpose)
    on_host, one = X.copy(), sw.asarray(1.0, device=CARD)
    for w, expected in (frozen, X), (turned, X.T), (on_host, X):
        assert np.array_equal(step(w, one), expected + 1)
    assert np.array_equal([frozen.read(), turned.read(), on_host], [X] * 3)


def test_what_a_model_reads_of_an_input_is_complete(gpu, model_of):
    graph = """(float[4, 6] x, int64[2] shape, bool flag) => (float[A, B] y, int64[2, K] z) {
        r = Reshape(x, shape)
        y = If(flag) <then_branch = t () => (float[A, B] a) { a = Neg(r) },
                      else_branch = e () => (float[A, B] b) { b = Abs(r) }>
        z = NonZero(y) }"""
    model = sw.load(model_of(graph), [CARD, "reference"])
    for shape, flag in ([3, 8], False), ([2, 12], True):
        y, z = model(*(Produced(gpu, x) for x in (X, shape, flag)))
        expected = (-X if flag else abs(X)).reshape(shape)
        assert np.array_equal(y, expected) and np.array_equal(z, np.nonzero(expected))


def test_a_branch_waits_for_its_condition(gpu, model_of):
    graph = """(float[4, 6] x, bool flag) => (float[4, 6] y) {
        y = If(flag) <then_branch = t () => (float[4, 6] a) { a = Neg(x) },
                      else_branch = e () => (float[4, 6] b) { b = Abs(x) }> }"""
    model = sw.load(model_of(graph), CARD)
    for flag in False, True, False:
        assert np.array_equal(model(X, Produced(gpu, flag))[0], -X if flag else abs(X))


def test_an_index_on_the_device_is_checked(gpu):
    x = sw.asarray(X, device=CARD)
    assert np.array_equal(x[sw.asarray([3, -1], device=CARD)], X[[3, -1]])
    with pytest.raises(sw.OutOfRangeError, match="index 4"):
        sw.function(lambda x, i: x[i], backends=CARD)(x, Produced(gpu, [4]))


def test_a_cache_of_a_fixed_size_stays_where_the_first_call_left_it(gpu, model_of):
    graph = """(float[6] x, float[6] past) => (float[1] y, float[6] present) {
        present = Add(past, x)
        y = ReduceSum(present) }"""
    state = sw.load(model_of(graph), CARD).stateful()
    state(Produced(gpu, X[1]))
    assert state.cache()["past"].tolist() == X[1].tolist()
    fork = copy.copy(state)
    for x in X[2], Produced(gpu, X[3]):
        (y,) = state(x)
        assert y.device == "shared-gpu"
    assert (y.item(), fork(X[0])[0].item()) == (X[1:].sum(), X[:2].sum())
    state.reset()
    assert type(state(X[0])[0]) is np.ndarray
    (y,) = state(Produced(gpu, X[1]))
    assert (y.device, y.item()) == ("shared-gpu", X[:2].sum())


def test_a_cache_that_grows_is_updated_in_place_with_no_copy_of_a_token(gpu, model_of):
    graph = """(float[1, N] x, float[1, P] past) => (float[1, 1] y, float[1, T] present) {
        present = Concat <axis = 1> (past, x)
        y = ReduceSum(present) }"""
    state = sw.load(model_of(graph), CARD).stateful()
    rows = [Produced(gpu, row[None]) for row in X]
    results = [state(row)[0] for row in rows[:2]]
    copies = gpu.copies()
    results += [state(row)[0] for row in rows[2:]]
    assert gpu.copies() - copies == 2  # The length of each call.
    assert state.padding.startswith("in place")
    assert [y.device for y in results] == ["shared-gpu"] * 4 and results[-1].item() == X.sum()


def test_a_padded_input_and_result_of_a_state_may_be_on_the_device(gpu, model_of):
    graph = """(float[1, 1] x, float[1, T] mask, float[1, P] past)
               => (float[1, T] y, float[1, T] present) {
        present = Concat <axis = 1> (past, x)
        y = Mul(present, mask) }"""
    state = sw.load(model_of(graph), CARD).stateful()
    for length in range(1, 6):
        (y,) = state(Produced(gpu, X[1:2, length - 1 : length]), Produced(gpu, X[2:3, :length]))
        assert y.device == "shared-gpu" and np.array_equal(y, X[1:2, :length] * X[2:3, :length])
    assert state.padding.startswith("in place")


def test_a_cache_is_complete_when_its_update_follows_the_last_copy_to_the_host(gpu, model_of):
    graph = """(float[1, 1] x, float[1, P] past) => (bool small, float[1, T] present) {
        sum = ReduceSum <keepdims = 0> (x)
        limit = Constant <value = float {2.5}> ()
        small = Less(sum, limit)
        new = If(small) <then_branch = a () => (float[1, 1] p) { p = Abs(x) },
                         else_branch = b () => (float[1, 1] q) { q = Neg(x) }>
        present = Concat <axis = 1> (past, new) }"""
    state = sw.load(model_of(graph), CARD).stateful()
    for x in 1, 2, 3:
        state([[x]])
    assert state.padding.startswith("in place")
    assert copy.copy(state).cache()["past"].tolist() == [[1, 2, -3]]


def test_eager_calls_stay_on_the_device(gpu):
    def compute(x):
        return (sw.tanh(x * 0.5) @ x.T)[1:].sum(0) + sw.arange(4, dtype="f32")

    x = sw.asarray(X, device=CARD)
    compute(x)
    with sw.default_device(CARD):
        made = sw.ones(3)
    copies, y = gpu.copies(), sw.tanh(x * 0.5) @ x.T
    assert gpu.copies() == copies and y.device == made.device == "shared-gpu"
    np.testing.assert_allclose(compute(x), compute(sw.asarray(X, device="cpu")), 1e-5)
    assert np.array_equal(pickle.loads(pickle.dumps(x)), X) and np.array_equal(x[x > 0], X[X > 0])


def test_threads_share_a_device_s_arrays(gpu):
    x = doubled(Produced(gpu, X))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: (doubled(x) - x).tolist(), range(40)))
    assert results == [(X * 2).tolist()] * 40
