"""Traced code means what it means in NumPy."""

import operator

import numpy as np
import pytest
import samewise as sw

RNG = np.random.default_rng(0)
X = RNG.standard_normal((2, 3, 4)).astype(np.float32)


def traced(body, *arrays):
    return sw.function(body, backends="reference", threads=1)(*arrays)


def assert_same(actual, expected, tolerance=0):
    np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance, strict=True)


ARITHMETIC = ["add", "sub", "mul", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, np.float32) for name in [*ARITHMETIC, "truediv"]]
    + [(name, np.int32) for name in [*ARITHMETIC, "and_", "or_", "xor", "lshift", "rshift"]],
)
def test_an_operator_broadcasts_and_takes_numbers_and_arrays_on_either_side(name, dtype):
    apply = getattr(operator, name)
    a = np.array([-7, -2, -1, 0, 1, 2, 7], dtype)[:, None]
    b = np.array([-3, 0, 2, 7], dtype)
    if dtype == np.float32:
        a, b = (np.append(x, [0.1, np.inf, np.nan]).astype(dtype) for x in (a, b))
        a = a[:, None]
    elif name == "mod":
        a, b = a[a[:, 0] != 0], b[b != 0]  # x % 0 is x here, and 0 in NumPy.
    if "shift" in name:
        a, b = abs(a), abs(b)

    def forms(x, y):
        return apply(x, y), apply(x, 2), apply(2, y), apply(a, y), apply(x, b)

    with np.errstate(all="ignore"):
        for actual, expected in zip(traced(forms, a, b), forms(a, b), strict=True):
            assert_same(actual, expected)


EXPRESSIONS = """
    -x; abs(x); ~(x > 0); x ** 2; abs(x) ** 1.5; 2 ** x; x.astype("int32") ** 5; x.T; x.mT
    x.reshape(-1, 6); x.reshape((24,)); x.transpose(1, -1, 0); x.sum(); x.mean((0, -1))
    x.max(1, keepdims=True); x.min(0); x.argmax(); x.argmin(-1); (x > 0).sum(1)
    x @ x.mT; x @ x[0, 0]; x[0, :, 0] @ x; x[0, 0] @ x[0, 1]; x[:, None] @ x.mT; x @ x[0].T
    m.where(x > 0, x, 0); m.where(x > 0, 1, 0); m.clip(x, -0.5, 0.5); m.clip(x, None, 0)
    m.maximum(x, x[0]); m.round(x * 4); m.floor(x); m.ceil(x); m.trunc(x); m.isnan(x); m.tanh(x)
    m.concatenate([x, x[:, :1]], -2); m.stack([x, x * 2], -1); m.split(x, 2, -1)[1]
    m.split(x, [1, 2], 1)[2]; m.flip(x, (0, 2)); m.expand_dims(x, (0, -1)); m.squeeze(x[:1, :1], 0)
    m.swapaxes(x, 0, -1); m.broadcast_to(x[0], (5, 3, 4)); m.pad(x, [(0, 1), (2, 0), (1, 1)])
    m.take(x, [3, -1, 0], 2); m.take(x, [[23]]); m.take_along_axis(x, m.argsort(x, 1)[:1], 1)
    m.sort(x); m.cumsum(x, 1); m.cumprod(x); m.prod(x, 2); m.var(x, 1); m.any(x > 1, 0); m.all(x, 1)
    m.arange(9, 0, -4); m.zeros_like(x); m.ones((2, 0), "uint8"); m.full(3, 2**62 + 1, "int64")
    m.stack(list(x)); x.flatten(); x[:0].flatten(); x[:1].squeeze(); x.clip(0, 1); (x * 4).round()
    (x * 40).round(-1); x.round(2); x.argmax().round(); m.sum(x); m.mean(x, axis=1, keepdims=True)
    m.tile(x, (2, 1)); m.tile(x[0], (2, 1, 2)); m.repeat(x, 2, 1); m.repeat(x, 3); m.tril(x)
    m.triu(x, -1); m.moveaxis(x, 0, -1); m.einsum("abc,adc->bd", x, x); m.split(x, [3, -3, 9], 2)[2]
    m.pad(x, (1, 2)); m.pad(x, [[1], [0], [2]]); x[10**30 : -(10**30) : -(10**30)]; x[[]]
    x.astype("int32") @ x.mT.astype("int32"); x[np.eye(2, 3) > 0]; x[..., np.eye(3, 4) > 0]
    m.pow(np.int32([2, 3]), 3) + x.astype("int32").max()
    np.exp(x); np.arctan2(x, 2); np.ravel(x); np.round(x, 1); np.square(x); np.amax(x, 0)
    np.float32(0) < x; np.float32(2) * x; np.float32([1, 2, 3, 4]) >= x; x * np.shape(x)[1]
"""


@pytest.mark.parametrize("text", EXPRESSIONS.strip().replace("\n", ";").split(";"), ids=str.strip)
def test_an_expression_gives_what_numpy_gives(text):
    expected = np.asarray(eval(text.strip(), {"m": np, "np": np, "x": X}))

    def body(x, module):
        return eval(text.strip(), {"m": module, "np": np, "x": x})

    assert_same(traced(lambda x: body(x, sw), X), expected, 1e-6)
    # NumPy's own functions take a value too.
    if "m." in text and "x" in text and "m.pad" not in text:
        assert_same(traced(lambda x: body(x, np), X), expected, 1e-6)


@pytest.mark.parametrize("n", [None, 2, 67, 128])
def test_fft_is_numpy_s(n):
    signal = X.astype(np.float64) + 1j * X[::-1]
    for inverse, expected in (False, np.fft.fft(signal, n, 1)), (True, np.fft.ifft(signal, n, 1)):
        parts = traced(lambda *z, i=inverse: sw.fft(*z, n, 1, inverse=i), signal.real, signal.imag)
        assert_same(parts[0] + 1j * parts[1], expected, 1e-12)


def test_logsumexp_does_not_overflow():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf]])
    assert_same(traced(lambda x: sw.logsumexp(x, 1), x), np.logaddexp(*x.T), 1e-6)


def test_python_s_round_takes_ties_to_even():
    assert traced(round, np.float32([0.5, 1.5, 2.5])).tolist() == [0, 2, 2]


def test_a_numpy_scalar_on_the_left_takes_the_value_s_type():
    assert_same(traced(lambda x: (np.float64(2) * x, np.float64(0) < x), X)[1], X > 0)


def test_a_numpy_scalar_that_would_spare_numpy_an_overflow_is_refused():
    for body, x in [
        (lambda x: x + np.int64(100), np.uint8([200])),
        (lambda x: np.int64(4) * x, np.int32([2**30])),
        (lambda x: x / np.float32(1e5), np.float16([300])),
        (lambda x: x * np.float32(1e-9), np.float16([1e4])),
        (lambda x: x * [1e5], np.float16([1e-3])),
        (lambda x: x // np.int64(-1), np.int8([-128])),
        (lambda x: x % np.int64(101) * 3, np.uint8([100])),
        (lambda x: (x & np.int64(255)) << 4, np.uint8([200])),
        (lambda x: (x >> np.int64(1)) * 4, np.uint8([200])),
        (lambda x: np.maximum(x, np.int64(3)) * 2, np.uint8([200])),
        (lambda x: np.where(x > 0, x, np.int64(3)) * 2, np.uint8([200])),
        (lambda x: x + [100], np.uint8([200])),  # noqa: RUF005
        (lambda x: np.concatenate([x, [3]]) * 2, np.uint8([200])),
    ]:
        with pytest.raises(sw.InvalidArgumentError, match="NumPy would widen"):
            traced(body, x)
    assert_same(traced(lambda x: x + np.uint8(100), np.int16([200])), np.int16([300]))
    assert_same(traced(lambda x: x / np.sqrt(4), np.float16([3])), np.float16([1.5]))
    assert_same(traced(lambda x: x.at[0].set(np.int64(3)), np.uint8([200])), np.uint8([3]))
    assert_same(traced(lambda x: x > np.int64(3), np.uint8([200])), np.array([True]))


def test_a_product_of_8_bit_integers_is_i32():
    a, b = np.uint8([[200, 100]]), np.int8([-128, 7])
    assert_same(traced(lambda a, b: a @ b, a, b), np.int32(a) @ np.int32(b))


def random_index(rng, shape):
    items, axis = [], 0
    while axis < len(shape) and rng.random() < 0.85:
        size, kind = shape[axis], rng.integers(7)
        if kind == 0:
            items.append(None)
        elif kind == 1 and not any(item is ... for item in items):
            items.append(...)
            axis += rng.integers(len(shape) - axis + 1)
            return items + [int(rng.integers(-n, n)) for n in shape[axis:]]
        elif kind == 2:
            items.append(int(rng.integers(-size, size)))
        elif kind in (3, 4):
            items.append(rng.integers(-size, size, [(), (2,), (3, 1)][rng.integers(3)]))
        elif kind == 5:
            items.append(rng.permutation(size) < 2)
        else:
            ends = [None, *range(-size - 2, size + 2)]
            items.append(slice(*rng.choice(ends, 2), rng.choice([None, 2, -1, -3])))
        axis += kind != 0
    return items


def test_random_indices_pick_and_update_what_numpy_does():
    rng = np.random.default_rng(1)
    x = np.arange(120, dtype=np.int32).reshape(2, 3, 4, 5)

    def pick_and_add(x, index):
        return x[index], x.at[index].add(1000)

    for _ in range(250):
        index = tuple(random_index(rng, x.shape))
        added = x.copy()
        np.add.at(added, index, 1000)
        has_mask = any(getattr(item, "dtype", None) == np.dtype(bool) for item in index)
        runs = [traced(lambda x, index=index: pick_and_add(x, index), x)]
        if not has_mask:
            arrays = [item for item in index if isinstance(item, np.ndarray)]

            def with_traced_indices(x, arrays, index=index):
                return pick_and_add(
                    x, tuple(arrays.pop(0) if isinstance(i, np.ndarray) else i for i in index)
                )

            runs.append(traced(with_traced_indices, x, arrays))
        for picked, updated in runs:
            np.testing.assert_array_equal(picked, x[index], str(index), strict=True)
            np.testing.assert_array_equal(updated, added, str(index), strict=True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int8", "uint16", "int32", "uint32"])
@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod"])
def test_narrow_integers_are_summed_and_multiplied_in_64_bits(name, dtype):
    x = np.full(2, True if dtype == "bool" else np.iinfo(dtype).max, dtype)
    for module in np, sw:
        actual = traced(getattr(module, name), x)
        np.testing.assert_array_equal(actual, getattr(np, name)(x), strict=True)


@pytest.mark.parametrize("name", ["i8", "u8"])
def test_a_type_s_name_that_numpy_reads_otherwise_is_refused(name):
    for body in (
        lambda x: x.astype(name),
        lambda x: sw.asarray(1, name),
        lambda x: sw.zeros(1, name),
        lambda x: sw.arange(1000, dtype=name),
        lambda x: sw.bitcast(x > 0, name),
    ):
        with pytest.raises(sw.InvalidArgumentError, match=r"ambiguous.*int8.*int64"):
            traced(body, np.int32([1000]))


def test_a_value_s_own_type_and_an_op_s_attribute_are_not_ambiguous():
    def body(x):
        return sw.ones(1, x.type), sw.apply("iota", type="i8", shape=[1], axis=0)[0]

    assert [y.dtype for y in traced(body, sw.Tensor(np.uint8([1])))] == [np.uint8, np.int8]


@pytest.mark.parametrize(
    ("body", "kind", "cause"),
    [
        (lambda x: x[2], IndexError, "out of range"),
        (lambda x: x[[0, 2]], IndexError, "out of range"),
        (lambda x: x[0, 0, 0, 0], IndexError, "too many"),
        (lambda x: x[0.5], IndexError, "integers"),
        (lambda x: x[x > 0], IndexError, "where"),
        (lambda x: x[np.ones(3, bool)], IndexError, "mask"),
        (lambda x: x[::0], ValueError, "step is 0"),
        (lambda x: sw.update_slice(x, x, [0.5, 0, 0]), ValueError, "must be integers"),
        (lambda x: sw.einsum("abc,abc", x.astype("f16"), x), ValueError, "f16 and f32"),
        (lambda x: sw.split(x[:0], 2**20 + 1), ValueError, "limit is 1048576"),
        (lambda x: x + x.T, ValueError, "do not broadcast"),
        (lambda x: x + np.ones(4), ValueError, "f64"),
        (lambda x: x.astype("int8") + 128, ValueError, "128 is no i8"),
        (lambda x: x.astype("int64") + (-(2**63) - 1), ValueError, "809 is no i64"),
        (lambda x: x.astype("int8") * 0.5, ValueError, "0.5 is no i8"),
        (lambda x: x.astype("int8") / 2, ValueError, "//"),
        (lambda x: x.sum(3), ValueError, "no axis 3"),
        (lambda x: sw.nn.conv(x[None], x[None], padding=[(1, 0)]), ValueError, "1 entries"),
        (lambda x: sw.pad(x, [1, 2, 3]), ValueError, "a pair for each axis"),
        (lambda x: x.reshape(5, -1), ValueError, "reshape"),
        (lambda x: x if x.sum() > 0 else -x, sw.TracingError, "cond"),
        (lambda x: np.asarray(x), sw.TracingError, "no elements"),
        (lambda x: np.linalg.norm(x), sw.TracingError, "no elements"),
        (lambda x: np.cbrt(x), sw.TracingError, "numpy.cbrt"),
        (lambda x: np.sum(x, where=True), sw.TracingError, "numpy.sum.*'where'"),
        (lambda x: operator.iadd(X.copy(), x), sw.TracingError, "written into an array"),
        (lambda x: sw.round(x, "up"), ValueError, "half_to_even"),
        (lambda x: sw.apply("softmax", x), ValueError, "axis"),
        (lambda x: sw.apply("softmax", x, axis=2**70), ValueError, "axis"),
    ],
)
def test_a_slip_names_its_cause(body, kind, cause):
    with pytest.raises(kind, match=cause):
        traced(body, X)


def test_an_unsigned_position_beyond_i64_does_not_turn_negative():
    def body(x, far):
        return sw.tril(x, far), sw.update_slice(x[0, 0], [7], far[None], out_of_range="clamp")

    lower, updated = traced(body, X, np.array(2**64 - 1, np.uint64))
    assert_same(lower, X)
    assert_same(updated, np.float32([*X[0, 0, :3], 7]))


def test_an_integer_in_the_text_of_an_index_is_clamped_as_an_array_is():
    assert_same(traced(lambda x: sw.index(x, "7, -9", out_of_range="clamp"), X), X[1, 0])


def test_apply_reaches_an_op_with_each_kind_of_attribute():
    def body(x):
        choices = {"interpolation": "nearest", "mapping": "asymmetric", "rounding": "floor"}
        (y,) = sw.apply("resize", x, sizes=[2, 3, 8], scales=[1, 1, 2], antialias=False, **choices)
        return y, sw.apply("iota", type=np.uint8, shape=[3], axis=0)[0], sw.top_k(x, 1)

    y, counted, (largest, places) = traced(body, X)
    assert_same(y, X.repeat(2, -1))
    assert_same(counted, np.uint8([0, 1, 2]))
    assert_same(largest, np.take_along_axis(X, places, -1))
    assert_same(places, X.argmax(-1, keepdims=True))


def test_the_layers_follow_their_formulas():
    w = RNG.standard_normal((5, 3, 2)).astype(np.float32)
    scale, bias = X[0, :, 0], X[1, :, 0]

    def normalised(x, axis):
        return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 1e-5)

    windows = np.lib.stride_tricks.sliding_window_view(np.pad(X, [(0, 0), (0, 0), (1, 0)]), 2, 2)
    weights = np.exp(X @ X.mT / 2)
    grouped = normalised(X, (1, 2)) * scale[:, None] + bias[:, None]
    batched = normalised(X, (0, 2)) * scale[:, None] + bias[:, None]
    for body, expected in [
        (lambda x: sw.nn.conv(x, w, padding=[(1, 0)]), np.einsum("ncwk,ock->now", windows, w)),
        (
            lambda x: sw.nn.conv_transpose(x[..., :1], w[:3], 2),
            np.einsum("no,ock->nck", X[..., 0], w[:3]),
        ),
        (lambda x: sw.nn.max_pool(x, 2), X.reshape(2, 3, 2, 2).max(-1)),
        (lambda x: sw.nn.avg_pool(x, 3, layout="NWC"), X.mean(1, keepdims=True)),
        (lambda x: sw.nn.attention(x, x, x), weights / weights.sum(-1, keepdims=True) @ X),
        (lambda x: sw.nn.softmax(x, 1), np.exp(X) / np.exp(X).sum(1, keepdims=True)),
        (lambda x: sw.nn.layer_norm(x, x[0, 0], x[0, 1]), normalised(X, 2) * X[0, 0] + X[0, 1]),
        (lambda x: sw.nn.rms_norm(x, x[0, 0]), X / np.sqrt((X * X).mean(2)[..., None]) * X[0, 0]),
        (lambda x: sw.nn.group_norm(x, scale, bias, 1), grouped),
        (lambda x: sw.nn.batch_norm_training(x, scale, bias)[0], batched),
        (lambda x: sw.nn.batch_norm(x, scale, bias, X.mean((0, 2)), X.var((0, 2))), batched),
        (lambda x: sw.update_slice(x, -x, [0, x.argmax(), 0], out_of_range="clamp"), -X),
    ]:
        assert_same(traced(body, X), expected, 1e-4)


def test_a_step_of_lstm_and_of_gru_follows_its_formula():
    w, r, bias = (RNG.standard_normal(s).astype(np.float32) for s in [(16, 4), (16, 4), 16])
    x, h = X

    def sigmoid(z):
        return 1 / (1 + np.exp(-z))

    i, f, g, o = np.split(x @ w.T + h @ r.T + bias, 4, 1)
    expected = sigmoid(o) * np.tanh(sigmoid(f) * -h + sigmoid(i) * np.tanh(g))
    assert_same(traced(lambda: sw.nn.lstm(x[None], h, -h, w, r, bias)[1]), expected, 1e-5)
    w, r, biases = w[:12], r[:12], (bias[:12], bias[4:])
    (xr, xz, xn), (hr, hz, hn) = (
        np.split(s, 3, 1) for s in (x @ w.T + bias[:12], h @ r.T + bias[4:])
    )
    expected = (1 - sigmoid(xz + hz)) * np.tanh(xn + sigmoid(xr + hr) * hn) + sigmoid(xz + hz) * h
    assert_same(traced(lambda: sw.nn.gru(x[None], h, w, r, *biases)[1]), expected, 1e-5)


def test_random_numbers_follow_from_the_key_and_the_stream():
    def draw(stream):
        ones = sw.ones(4096)
        return sw.nn.uniform(1, stream, 4096), sw.nn.normal(2**40, stream, 4096), ones

    first, second = (traced(draw, np.int64(stream)) for stream in (0, 1))
    assert_same(first[0], traced(lambda: sw.nn.uniform(1, 0, 4096)))
    assert np.intersect1d(first[0], second[0]).size < 10
    assert abs(first[1].std() - 1) < 0.1
    assert abs((traced(lambda x: sw.nn.dropout(x, 0.25, 1, 0), first[2]) == 0).mean() - 0.25) < 0.05
