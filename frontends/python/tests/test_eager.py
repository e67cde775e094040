"""Outside a trace, the array library computes at once, and gives what it gives inside one."""

import copy
import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import samewise as sw

X = np.random.default_rng(0).standard_normal((2, 3, 4)).astype(np.float32)
SPECIAL = np.float32([-np.inf, -8, -0.0, 0, 0.5, 1000, 1024, np.inf, np.nan])


def both_ways(body, *arrays):
    """The eager result, once it is known to equal the traced one."""
    eager = body(*map(sw.asarray, arrays))
    assert isinstance(eager, sw.Array)
    np.testing.assert_array_equal(eager.numpy(), sw.function(body)(*arrays), strict=True)
    return eager.numpy()


EXPRESSIONS = """
    m.square(s); m.reciprocal(s); m.isinf(s); m.isfinite(s); m.isfinite(i); m.signbit(s); m.exp2(x)
    m.signbit(i); m.copysign(s[:, None], s[:-1]); m.logaddexp(s[:, None], s); m.nan_to_num(s)
    m.nan_to_num(s.astype("float16"), nan=2, neginf=-3); m.logical_and(s[:, None], i)
    m.logical_or(s, 0); m.logical_xor(x > 0, 2); m.logical_not(s); m.roll(x, 5); m.roll(x, -7, 1)
    m.roll(x, (1, 2), (0, -1)); m.roll(x, 1, (1, 2)); m.roll(x[:0], 1, 0); m.diagonal(x)
    m.diagonal(x, 1, 2, 1); m.diagonal(x, -1, 0, 2); m.diagonal(x, 2, 1, 2); m.diagonal(x, 9)
    m.std(x); m.std(x, 1, ddof=1); m.var(x, (0, 2), keepdims=True, ddof=1); m.var(x, 0, ddof=2)
    m.searchsorted(s, s[::-1]); m.searchsorted(s[:5], x); m.searchsorted(s[:0], x); m.log2(s)
    m.floor(m.log10(s)); m.eye(3, 4, -1, "int32"); m.linspace(-1, 0.3, 7, dtype="float32")
    m.linspace(-3, 2, 4, False, dtype="int32"); m.linspace(1, 2, 1, dtype="float64")
    x[1, ::-2, [0, 3]]; x[..., i % 4]; X + x; 2 - x; x.reshape(np.array([6, 4])); m.stack([x, X])
    m.full((2, 1), 7, "int8"); m.einsum("abc,abd->cd", x, x); m.pad(x, 1); m.tile(i, (2, 2))
"""


@pytest.mark.parametrize("text", EXPRESSIONS.strip().replace("\n", ";").split(";"), ids=str.strip)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_expression_gives_what_numpy_gives(text):
    def body(x, s, i, module=sw):
        return eval(text.strip(), {"m": module, "np": np, "X": X, "x": x, "s": s, "i": i})

    arrays = X, SPECIAL, np.int32([-3, 0, 2])
    expected = np.asarray(body(*arrays, np))
    np.testing.assert_allclose(both_ways(body, *arrays), expected, 1e-5, 1e-7, strict=True)


def test_the_functions_that_numpy_spells_otherwise():
    windows = np.lib.stride_tricks.sliding_window_view(X, 2, 2)[:, :, ::2]
    for body, expected in [
        (lambda x: sw.sliding_windows(x, 2, step=2), windows),
        (lambda x: sw.sliding_windows(x.mT, 2, 1, 2), windows.transpose(0, 2, 1, 3)),
        (lambda x: sw.tensordot(x, x.T, [0, -1], [2, 0]), np.tensordot(X, X.T, ([0, 2], [2, 0]))),
        (lambda x: sw.tensordot(x[0, 0], x, [], []), np.tensordot(X[0, 0], X, 0)),
        (lambda x: sw.one_hot([2, -1, 0, 3], 3, 0), [[0, 0, 1, 0], [0] * 4, [1, 0, 0, 0]]),
        (lambda x: sw.searchsorted(SPECIAL, SPECIAL, right=True), [1, 2, 4, 4, 5, 6, 7, 8, 9]),
        (lambda x: sw.std(np.float16([-300, 300])), 300),
    ]:
        np.testing.assert_allclose(both_ways(body, X), expected, 1e-5, 1e-6)


def test_erfinv_inverts_erf_and_has_its_derivative():
    y = np.float64([-3, -1e-9, 0, 0.3, 1, 2.5])
    x = np.float64([math.erf(each) for each in y])
    np.testing.assert_allclose(both_ways(sw.erfinv, x), y, 1e-11)
    slopes = sw.grad(lambda x: sw.erfinv(x).sum())(x)
    np.testing.assert_allclose(slopes, np.exp(y * y) * np.sqrt(np.pi) / 2, 1e-9)
    np.testing.assert_array_equal(sw.erfinv(np.float32([1, -1, 2])), [np.inf, -np.inf, np.nan])


def test_a_call_compiles_once_and_tells_equal_arguments_apart(programs):
    x = sw.asarray(np.ones(37, np.float32))
    for _ in range(2):
        assert [np.signbit(x * zero)[0] for zero in (0.0, -0.0)] == [False, True]
        assert [sw.where(x > 0, one, one).type for one in (1, 1.0, True)] == ["i64", "f32", "bool"]
        assert [(x + np.full(37, n, np.float32))[0].item() for n in (1, 2)] == [2, 3]
    assert len(programs) <= 8
    assert [x.reshape(np.array(shape)).shape for shape in ([1, 37], [37, 1])] == [(1, 37), (37, 1)]


def test_the_cache_of_programs_is_bounded(programs):
    x = sw.asarray(np.uint16(0))
    for number in [*range(1100), 1099, 0]:
        x + number
    assert len(programs) == 1101


def test_an_array_never_changes():
    source = X.copy()
    x = sw.asarray(source)
    source[:] = 0
    assert np.array_equal(x, X) and not x.numpy().flags.writeable
    assert np.shares_memory(sw.from_dlpack(source), source)
    step = sw.function(lambda w: w + 1, donate="w")
    view, twin = np.asarray(x), copy.deepcopy(x)
    y = step(x)
    assert np.array_equal(view, X) and np.array_equal(x, X)
    address = y.numpy().ctypes.data
    assert step(y).numpy().ctypes.data == address
    with pytest.raises(sw.InvalidArgumentError, match="was donated"):
        y.tolist()
    assert np.array_equal(pickle.loads(pickle.dumps(twin)), X)


def test_an_array_is_read_as_python_and_numpy_read_one():
    one, x = sw.asarray(1), sw.asarray(X)
    assert (bool(one), float(one), [5, 6][one], f"{one:03}", one.device) == (1, 1, 6, "001", "cpu")
    assert type(np.exp(x)) is type(np.concatenate([x, x])) is np.ndarray
    assert np.sum(x, dtype=np.float64) == X.sum(dtype=np.float64)
    assert np.array_equal(x[x > 0], X[X > 0])
    assert np.array_equal(x.at[x < 0].set(0), np.maximum(X, 0))
    with pytest.raises(sw.OutOfRangeError, match=r"^the index 2 is out of range"):
        x[one + 1]
    with pytest.raises(sw.InvalidArgumentError, match='whose device is "cpu"'):
        x.to_device("reference")


def test_arrays_pass_through_functions_and_models(model_of):
    x, weights = sw.asarray(X), {"w": sw.asarray(2.0)}
    scaled = sw.function(lambda x: x * weights["w"])
    assert type(scaled(X)) is np.ndarray and type(scaled(x)) is sw.Array
    weights["w"] = weights["w"] + 1
    assert np.array_equal(scaled(x), X * 3)
    (y,) = sw.load(model_of("(float[] x) => (float[] y) { y = Neg(x) }"))(x)
    assert type(y) is sw.Array and np.array_equal(y, -X)

    def first_rows(x):
        with sw.eager():
            count = int(sw.ones(2).sum())
        return x[0, :count]

    assert np.array_equal(sw.function(first_rows)(X), X[0, :2])


def test_control_flow_and_any_op_work_at_once():
    def body(x):
        total, sums = sw.scan(lambda s, row: (s + row.sum(),) * 2, 0.0, x, reverse=True)
        count = sw.while_loop(lambda n: n < 3, lambda n: n + 1, 0).astype("f32")
        (y,) = sw.apply("softmax", sw.stop_gradient(sums), axis=0)
        return sw.cond(total > 100, lambda: y, lambda: y + count)

    np.testing.assert_allclose(body(sw.asarray(X)), sw.function(body)(X), 1e-6)


def test_the_environment_sets_the_order_of_placement(monkeypatch):
    monkeypatch.setenv("SAMEWISE_BACKENDS", "legacy,reference")
    body = lambda x: sw.erf(sw.round(x))  # noqa: E731
    assert [place.where for place in sw.function(body).explain(X)] == ["legacy", "reference"]
    assert sw.function(body, backends="reference").explain(X)[0].where == "reference"
    monkeypatch.setenv("SAMEWISE_BACKENDS", "absent")
    with pytest.raises(sw.UnavailableError, match='SAMEWISE_BACKENDS: backend "absent"'):
        sw.function(body)(X)


TYPES = ["?", "u1", "i1", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
OPERANDS = [np.ones(2, name) for name in TYPES]


@pytest.mark.parametrize(
    "name",
    [
        "add",
        "multiply",
        "divide",
        "floor_divide",
        "maximum",
        "less",
        "arctan2",
        "logaddexp",
        "matmul",
    ],
)
def test_promotion_gives_numpy_s_types(name):
    function = getattr(np, name)
    others = [True, 3, 2.5, np.int16(3), np.float64(3), [1, 2]] if name != "matmul" else []
    pairs = list(itertools.product(OPERANDS, OPERANDS + others))
    if name == "matmul":  # Here, 8-bit integers give i32.
        pairs = [(a, b) for a, b in pairs if np.result_type(a, b).itemsize > 1]
    with sw.promotion("numpy"):
        results = sw.function(lambda: [function(sw.asarray(a), b) for a, b in pairs])()
    for (a, b), result in zip(pairs, results, strict=True):
        expected = function(a, b)
        assert result.dtype == expected.dtype, (a, b)
        np.testing.assert_allclose(result, expected, 2e-3)


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "sqrt",
        "mean",
        "std",
        "floor",
        "abs",
        "square",
        "sum",
        "isnan",
        "isinf",
        "log2",
        "cumsum",
    ],
)
def test_promotion_gives_numpy_s_type_for_one_operand(name):
    with sw.promotion("numpy"):
        for x in OPERANDS:
            expected = np.asarray(getattr(np, name)(x))
            actual = getattr(sw, name)(x).numpy()
            np.testing.assert_allclose(actual, expected, 2e-3, strict=True, err_msg=str(x.dtype))


def test_the_narrow_rule_widens_no_float_for_an_integer():
    i, h, b = np.int64([3]), np.float16([2]), np.ones(1, ml_dtypes.bfloat16)
    with sw.promotion("narrow"):
        for body, expected in [
            (lambda i, h, b: i / 2, np.float32([1.5])),
            (lambda i, h, b: i * h * np.sqrt(4), np.float16([12])),
            (lambda i, h, b: h + b, np.float32([3])),
            (lambda i, h, b: sw.sqrt(i + 1), np.float32([2])),
            (lambda i, h, b: i**2 + (i > 0), np.int64([10])),
            (lambda i, h, b: sw.where(i > 0, i, 0.5), np.float32([3])),
            (lambda i, h, b: h.at[0].set(i[0]), np.float16([3])),
            (lambda i, h, b: i.astype("uint8") > -1, np.array([True])),
        ]:
            np.testing.assert_array_equal(both_ways(body, i, h, b), expected, strict=True)
        assert sw.result_type(i, "bf16", 1.5) == b.dtype
    assert sw.result_type(i, h) == np.float64


def test_a_rule_holds_only_where_it_is_set():
    halved, x = sw.function(lambda x: x / 2), sw.asarray([3])
    with sw.promotion("numpy"), ThreadPoolExecutor(1) as pool:
        assert halved(x).item() == (x / 2).item() == 1.5
        assert pool.submit(halved, x).exception() is not None
        sw.set_promotion("narrow")
        try:
            assert pool.submit(halved, x).result().type == "f32"
        finally:
            sw.set_promotion("strict")
    for body in halved, lambda x: x / 2:
        with pytest.raises(sw.InvalidArgumentError, match="it is for floats"):
            body(x)
