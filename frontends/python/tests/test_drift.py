"""Inputs of the kinds on which users found backends to disagree, through the ONNX interface.

An elementwise case runs for each type that it names, in the body and in the tail of a vector, with
each operand as a scalar, and with its operands as inputs and as constants.
"""

from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest
import samewise
from onnx import ValueInfoProto, helper, numpy_helper, parser
from samewise import onnx_backend

f16, bf16, f32, f64 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64
i8, i32, i64, u8, u32 = np.int8, np.int32, np.int64, np.uint8, np.uint32
FLOATS = [f16, bf16, f32, f64]
SIGNED = [i8, np.int16, i32, i64]
UNSIGNED = [u8, np.uint16, u32, np.uint64]
NAN, INF = np.nan, np.inf


def type_number(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def same(got, expected, rtol=0.0):
    """With no tolerance, the sign of a zero counts too."""
    expected = np.asarray(expected)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    if got.dtype.kind in "biu":
        return np.testing.assert_array_equal(got, expected)
    np.testing.assert_allclose(got.astype(f64), expected.astype(f64), rtol)
    zeros = (expected == 0) & (rtol == 0)
    assert (np.signbit(got.astype(f64)) == np.signbit(expected.astype(f64)))[zeros].all()


class Backend:
    def __init__(self, names):
        self.names = names

    def prepare(self, text):
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 22]> g {text}')
        return onnx_backend.prepare(model, backends=self.names)

    def all(self, op, *operands, constant=(), outputs=1, **attributes):
        names = ["" if x is None else f"x{i}" for i, x in enumerate(operands)]
        arrays = {n: np.asarray(x) for n, x in zip(names, operands, strict=True) if n}
        weights = [numpy_helper.from_array(arrays.pop(names[i]), names[i]) for i in constant]
        ports = [
            helper.make_tensor_value_info(name, type_number(x.dtype), x.shape)
            for name, x in arrays.items()
        ]
        results = [f"y{i}" for i in range(outputs)]
        nodes = [helper.make_node(op, names, results, **attributes)]
        ends = [ValueInfoProto(name=name) for name in results]
        model = helper.make_model(helper.make_graph(nodes, op, ports, ends, weights))
        return onnx_backend.run_model(model, arrays, backends=self.names)

    def __call__(self, op, *operands, **options):
        return self.all(op, *operands, **options)[0]

    def each(self, op, operands, expected, rtol=0.0, **attributes):
        """The operands and the result are vectors of one length."""
        long = [np.resize(x, 67) for x in operands]
        for constant in ((), range(len(operands))):
            got = self(op, *long, constant=constant, **attributes)
            same(got, np.resize(expected, 67), rtol)
        for scalar in range(len(operands) if len(operands) > 1 else 0):
            for i, right in enumerate(expected):
                mixed = [np.full(() if k == scalar else 19, x[i]) for k, x in enumerate(operands)]
                got = self(op, *mixed, constant=[scalar] * (i % 2), **attributes)
                same(got, np.full(19, right), rtol)


@pytest.fixture(params=["reference", "onednn,reference"])
def run(request):
    names = request.param.split(",")
    if names[0] not in {backend.name for backend in samewise.backends()}:
        pytest.skip(f"{names[0]} is not built")
    return Backend(names)


def of(dtype, *numbers):
    return np.array(numbers, dtype)


# Rounding, casts and integers.


@pytest.mark.parametrize("t", FLOATS)
def test_ties_go_to_even_and_zeros_keep_their_sign(run, t):
    run.each("Round", [of(t, 0.5, 2.5, -1.5, -0.25, -0.5)], of(t, 0, 2, -2, -0.0, -0.0))
    run.each("Ceil", [of(t, -0.25, NAN)], of(t, -0.0, NAN))
    run.each("Neg", [of(t, 0, -0.0)], of(t, -0.0, 0))
    run.each("Reciprocal", [of(t, -0.0, 0, -INF)], of(t, -INF, INF, -0.0))


def test_rounding_adds_no_half(run):
    run.each("Round", [of(f32, 0.49999997, 2**23 + 1)], of(f32, 0, 2**23 + 1))
    inverse = run.prepare("(float[1] x) => (float[1] y) { r = Round(x) y = Reciprocal(r) }")
    same(inverse.run([of(f32, -0.25)])[0], of(f32, -INF))


@pytest.mark.parametrize("to", SIGNED + UNSIGNED)
def test_floats_saturate_to_integers(run, to):
    low, high = np.iinfo(to).min, np.iinfo(to).max
    for t in FLOATS:
        numbers = [NAN, INF, -INF, 2.75, -0.75, -3, 300] + [3e9, 2.0**63, 2.0**64] * (t != f16)
        x = of(t, *numbers)
        right = [0, high, low] + [min(max(int(n), low), high) for n in x[3:].astype(f64)]
        run.each("Cast", [x], of(to, *right), to=type_number(to))


@pytest.mark.parametrize(
    ("x", "right"),
    [
        (of(f32, 1.005859375, 1.00390625), of(bf16, 1.0078125, 1)),
        (of(u32, 0x7F800001, 0xFFFFFFFF).view(f32), of(bf16, NAN, NAN)),
        (of(f64, 2049.0000001, 2049), of(f16, 2050, 2048)),
        (of(f64, 257.0000001), of(bf16, 258)),
        (of(f32, 65519, 65520, -65520, 2**-24, 2**-25), of(f16, 65504, INF, -INF, 2**-24, 0)),
        (of(f64, 1e39, 2.0**-149), of(f32, INF, 2.0**-149)),
        (of(i64, 2**60 + 2**36 + 1), of(f32, 2.0**60 + 2.0**37)),
        (of(i32, 2**24 + 2**16 + 1), of(bf16, 2**24 + 2**17)),
        (of(np.uint64, 2**64 - 1), of(f32, 2.0**64)),
        (of(u32, 2**32 - 1), of(f64, 2**32 - 1)),
        (of(f32, 2**32), of(i64, 2**32)),
        (of(i64, 2**32 + 5, -1), of(i32, 5, -1)),
        (of(i32, 300, -1), of(u8, 44, 255)),
        (of(f32, NAN, -0.0, 0.25, 2.0**-149), of(bool, True, False, True, True)),
        (of(i64, 2**32, 256), of(bool, True, True)),
    ],
)
def test_casts_round_once(run, x, right):
    run.each("Cast", [x], right, to=type_number(right.dtype))


@pytest.mark.parametrize("q", [i8, u8, np.int16, np.uint16])
def test_quantising_rounds_before_the_zero_point(run, q):
    x = np.resize(of(f32, 0.5, 2.5, 1.5, -0.5, INF, -INF, NAN, 3e9), 67)
    low, high = np.iinfo(q).min, np.iinfo(q).max
    for constant in ((), (1, 2)):
        got = run("QuantizeLinear", x, f32(1), q(1), constant=constant)
        same(got, np.resize(of(q, 1, 3, 3, 1, high, low, 1, high), 67))


@pytest.mark.parametrize("size", [1, 40])
def test_8_bit_pairs_do_not_saturate(run, size):
    a, b = np.full((size, 2 * size), 200, u8), np.full((2 * size, size), 100, i8)
    right = np.full((size, size), 40000 * size, i32)
    for constant in ((), (1,)):
        same(run("MatMulInteger", a, b, constant=constant), right)
        images, filters = a[..., None, None], b.T[..., None, None]
        same(run("ConvInteger", images, filters, constant=constant), right[..., None, None])
    operands = a, f32(1), u8(0), b, f32(1), i8(0), f32(200 * size), u8(0)
    same(run("QLinearMatMul", *operands), np.full((size, size), 200, u8))


@pytest.mark.parametrize("t", SIGNED)
def test_integer_division(run, t):
    low, high = np.iinfo(t).min, np.iinfo(t).max
    operands = [of(t, -9, -7, 7, 6, low, high), of(t, 4, 4, -4, 0, -1, 1)]
    run.each("Div", operands, of(t, -2, -1, -1, 0, low, high))
    run.each("Mod", operands, of(t, 3, 1, -1, 6, 0, 0))
    run.each("Mod", operands, of(t, -1, -3, 3, 6, 0, 0), fmod=1)
    run.each("Abs", [of(t, low, -high)], of(t, low, high))


@pytest.mark.parametrize("t", UNSIGNED)
def test_unsigned_integers(run, t):
    bits, high = np.iinfo(t).bits, np.iinfo(t).max
    operands = [of(t, 3, high, high, 1), of(t, bits, bits + 1, high, bits - 1)]
    run.each("BitShift", operands, of(t, 0, 0, 0, 1 << (bits - 1)), direction="LEFT")
    run.each("BitShift", operands, of(t, 0, 0, 0, 0), direction="RIGHT")
    run.each("Div", [of(t, 6, high), of(t, 0, 2)], of(t, 0, high // 2))
    run.each("Greater", [of(t, high), of(t, 1)], of(bool, True))
    run.each("Sub", [of(t, 0), of(t, 1)], of(t, high))


def test_integers_do_not_pass_through_a_float(run):
    n = 2**53 + 1
    x = of(i64, n, 0)
    for op in ("ReduceSum", "ReduceMax", "ReduceL1"):
        same(run(op, x), of(i64, n))
    same(run("ReduceProd", of(i64, n, 1)), of(i64, n))
    same(run("ReduceMean", of(i64, n, n)), of(i64, n))
    same(run("CumSum", x, i64(0)), of(i64, n, n))
    same(run("MatMul", x, of(i64, 1, 1)), i64(n))
    same(run("ArgMax", of(i64, n - 1, n)), of(i64, 1))
    same(run("TopK", of(i64, n - 1, n), of(i64, 1), outputs=2), of(i64, n))
    same(run("Clip", of(i64, n + 4), i64(0), i64(n)), of(i64, n))
    same(run("Range", i64(n), i64(n + 2), i64(1)), of(i64, n, n + 1))
    run.each("Pow", [of(i64, 3, n), of(i64, 39, 1)], of(i64, 3**39, n))
    run.each("Equal", [of(i64, n, 2**32), of(i64, n - 1, 0)], of(bool, False, False))
    run.each("Max", [of(i64, n, 2**32), of(i64, n - 1, 1)], of(i64, n, 2**32))
    run.each("Mod", [of(i64, n), of(i64, 2)], of(i64, 1), fmod=1)


# NaN, zeros, subnormals and ties.


@pytest.mark.parametrize("t", FLOATS)
def test_nan_passes_through(run, t):
    nan = of(t, NAN)
    activations = "Relu LeakyRelu Elu Selu Sigmoid HardSigmoid HardSwish Softplus Softsign Mish"
    for op in [*activations.split(), "Gelu", "Sign", "Tanh", "Erf", "Exp", "Abs", "Floor"]:
        run.each(op, [nan], nan)
    for op in ("Max", "Min"):
        run.each(op, [of(t, NAN, 4), of(t, 4, NAN)], of(t, NAN, NAN))
    for constant in ((), (1, 2)):
        got = run("Clip", np.resize(of(t, NAN, 3), 67), t(-2), t(2), constant=constant)
        same(got, np.resize(of(t, NAN, 2), 67))
    run.each("Where", [of(bool, True, False), of(t, 1, NAN), of(t, NAN, 1)], of(t, 1, 1))
    for op in ("LessOrEqual", "GreaterOrEqual", "Equal"):
        run.each(op, [of(t, NAN, NAN), of(t, 1, NAN)], of(bool, False, False))


@pytest.mark.parametrize("t", FLOATS)
@pytest.mark.parametrize("at", [0, 1, 33, 66])
def test_nan_wins_a_reduction(run, t, at):
    x = np.arange(67).astype(t)
    x[at] = NAN
    for op in ("ReduceMax", "ReduceMin", "ReduceSum", "ReduceLogSumExp"):
        same(run(op, x), of(t, NAN))
    for op in ("ArgMax", "ArgMin"):
        same(run(op, x), of(i64, at))
    same(run.all("TopK", x, of(i64, 1), outputs=2)[1], of(i64, at))
    planes = np.broadcast_to(x, (1, 9, 67))
    same(run("GlobalMaxPool", planes), np.full((1, 9, 1), NAN, t))
    same(run("MaxPool", planes, kernel_shape=[67]), np.full((1, 9, 1), NAN, t))


def test_nan_survives_a_fused_activation(run):
    for product, ending in [
        ("Conv", "Relu(c)"),
        ("Conv", "Clip(c, zero, six)"),
        ("MatMul", "Relu(c)"),
    ]:
        model = run.prepare(f"""(float[1, 1, 3, 1] x) => (float[1, 1, 3, 1] y)
            <float[1, 1, 1, 1] w = {{2}}, float zero = {{0}}, float six = {{6}}>
            {{ c = {product}(x, w) y = {ending} }}""")
        same(model.run([of(f32, NAN, 1, 2).reshape(1, 1, 3, 1)])[0].ravel(), of(f32, NAN, 2, 4))


@pytest.mark.parametrize("t", FLOATS)
def test_subnormals_are_kept(run, t):
    tiny = float(ml_dtypes.finfo(t).smallest_subnormal)
    run.each("Mul", [of(t, tiny, 2 * tiny), of(t, 1024, 0.5)], of(t, 1024 * tiny, tiny))
    run.each("Add", [of(t, tiny), of(t, tiny)], of(t, 2 * tiny))
    run.each("Relu", [of(t, tiny)], of(t, tiny))
    run.each("Sign", [of(t, -tiny)], of(t, -1))
    if t != f16:
        run.each("Mul", [of(t, 2.0**-130), of(t, 2.0**100)], of(t, 2.0**-30))


@pytest.mark.parametrize("t", [*FLOATS, i32, u8])
def test_the_first_of_equal_values_wins(run, t):
    for count in (600, 100_000):
        x = np.ones(count, t)
        for op in ("ArgMax", "ArgMin"):
            same(run(op, x), of(i64, 0))
            same(run(op, x, select_last_index=1), of(i64, count - 1))
    same(run.all("TopK", x[:600], of(i64, 3), outputs=2)[1], of(i64, 0, 1, 2))


@pytest.mark.parametrize("t", FLOATS)
def test_softmax_at_infinity(run, t):
    x = np.array([[-INF, -INF], [INF, 1], [-INF, 1], [60000, 60000]], t)
    same(run("Softmax", x), np.array([[NAN, NAN], [NAN, NAN], [0, 1], [0.5, 0.5]], t))
    same(run("LogSoftmax", x[:3]), np.array([[NAN, NAN], [NAN, NAN], [-INF, 0]], t))
    got = run("ReduceLogSumExp", x, of(i64, 1), keepdims=0)
    same(got, of(t, -INF, INF, 1, float(x[3, 0]) + np.log(2)), 1e-6)


# Formulas and hidden precision.


@pytest.mark.parametrize(
    ("op", "x", "right"),
    [
        ("Gelu", [-2.75], [-0.00819435]),
        ("Tanh", [44, 120, -120, INF, 1e-20], [1, 1, -1, 1, 1e-20]),
        ("Sigmoid", [-80, 120, -INF], [1.8048514e-35, 1, 0]),
        ("Softplus", [-75, -12.3392, 200], [2.678637e-33, 4.37676e-6, 200]),
        ("Mish", [200, -30], [200, -2.8072869e-12]),
        ("Elu", [-1e-10, 200], [-1e-10, 200]),
        ("Sinh", [89, 1e-10], [2.2448064e38, 1e-10]),
        ("Cosh", [-89], [2.2448064e38]),
        ("Asinh", [1e30, -1e30, 1e-10], [69.7707, -69.7707, 1e-10]),
        ("Acosh", [1e30, 0.5], [69.7707, NAN]),
        ("Asin", [1.5], [NAN]),
        ("Erf", [1e-10, 30], [1.1283792e-10, 1]),
        ("Sin", [1e10], [-0.48750603]),
        ("Exp", [88.7, 89, -INF], [3.325977e38, INF, 0]),
        ("Log", [0, -1, 2.0**-140], [-INF, NAN, -97.040605]),
    ],
)
def test_formulas_neither_overflow_nor_cancel(run, op, x, right):
    run.each(op, [f32(x)], f32(right), rtol=1e-4)


def test_gelu_has_both_forms(run):
    run.each("Gelu", [of(f32, -2.75)], of(f32, -0.007723), rtol=1e-4, approximate="tanh")


@pytest.mark.parametrize("rows", [1, 63, 64, 130])
def test_products_are_not_narrowed(run, rows):
    for number, factor in [(2049, 1), (1e5, 0.5)]:
        a, b = np.full((rows, 64), number, f32), np.eye(64, dtype=f32) * factor
        for constant in ((), (1,)):
            same(run("MatMul", a, b, constant=constant), a * factor)
            same(run("Gemm", a, b, constant=constant), a * factor)
            image = a.T[None, :, :, None]
            same(run("Conv", image, b[..., None, None], constant=constant), image * factor)


def test_sums_are_wide_and_blocked(run):
    a, b = of(f16, 256, 256), of(f16, 256, -255)
    same(run("MatMul", a, b), f16(256))
    same(run("Einsum", a, b, equation="i,i"), f16(256))
    same(run("Conv", a[None, None], b[None, None]).ravel(), of(f16, 256))
    same(run("ReduceMean", np.full(4096, 60000, f16)), of(f16, 60000))
    same(run("ReduceL2", of(f16, 300, 400)), of(f16, 500))
    same(run("GlobalAveragePool", np.full((1, 1, 99), 60000, f16)).ravel(), of(f16, 60000))
    for t in (f16, bf16):
        same(run("ReduceSum", np.ones(4096, t)), of(t, 4096))
        same(run("CumSum", np.ones(4096, t), i64(0))[-1:], of(t, 4096))
    ones = np.ones(2**25, f32)
    same(run("ReduceSum", ones), of(f32, 2**25))
    same(run("ReduceMean", ones), of(f32, 1))


@pytest.mark.parametrize(
    ("pair", "epsilon", "right"),
    [((30000, 30001), 1e-5, 0.99998), ((-1e-3, 1e-3), 1e-4, 0.0995037)],
)
@pytest.mark.parametrize("length", [2, 66])
def test_variance_takes_two_passes_and_epsilon_is_inside_the_root(
    run, pair, epsilon, right, length
):
    x, y = np.resize(f32(pair), (1, 1, length)), np.resize(of(f32, -right, right), (1, 1, length))
    one, zero = of(f32, 1), of(f32, 0)
    same(run("LayerNormalization", x, np.ones(length, f32), epsilon=epsilon), y, 1e-5)
    same(run("InstanceNormalization", x, one, zero, epsilon=epsilon), y, 1e-5)
    same(run("GroupNormalization", x, one, zero, num_groups=1, epsilon=epsilon), y, 1e-5)
    options = {"training_mode": 1, "outputs": 3, "epsilon": epsilon}
    same(run("BatchNormalization", x, one, zero, zero, one, **options), y, 1e-5)
    same(run("MeanVarianceNormalization", x, axes=[2]), np.sign(y), 1e-5)


def test_the_running_variance_is_biased(run):
    one, zero = of(f32, 1), of(f32, 0)
    options = {"training_mode": 1, "momentum": 0.0, "outputs": 3}
    results = run.all("BatchNormalization", f32([[0], [2]]), one, zero, zero, zero, **options)
    same(results[2], one)


# Windows, layout and indices.


@pytest.mark.parametrize("t", [f16, f32, f64])
def test_windows(run, t):
    def row(*numbers):
        return of(t, *numbers)[None, None]

    x, ones = row(1, 2, 3, 4), row(1, 1, 1)
    same(run("Conv", x, ones, strides=[2], auto_pad="SAME_UPPER"), row(6, 7))
    same(run("Conv", x, ones, strides=[2], auto_pad="SAME_LOWER"), row(3, 9))
    same(run("Conv", row(1, 0), row(2, 3)), row(2))
    same(run("ConvTranspose", row(1, 0), row(2, 3)), row(2, 3, 0))
    ceil = {"kernel_shape": [2], "strides": [2], "ceil_mode": 1}
    same(run("MaxPool", row(1, 2, 3), pads=[1, 1], **ceil), row(1, 3))
    same(run("MaxPool", row(-1, -INF, -INF), pads=[1, 1], **ceil), row(-1, -INF))
    same(run("AveragePool", row(6, 6, 6), count_include_pad=1, **ceil), row(6, 6))
    same(run("AveragePool", row(6, 6, 6), pads=[1, 1], count_include_pad=1, **ceil), row(3, 6))
    same(run("Resize", of(t, 0, 4), None, None, of(i64, 4), mode="linear"), of(t, 0, 1, 3, 4))


def test_strides_are_followed(run):
    x = np.arange(1, 25, dtype=f32).reshape(1, 2, 3, 4)
    channels_last = np.ascontiguousarray(x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2)
    for view in (channels_last, x[..., ::-1], x[..., ::2], np.broadcast_to(x[:, :1], x.shape)):
        same(run("Add", view, f32(0)), view)
        same(run("Conv", view, np.eye(2, dtype=f32)[..., None, None]), view)
        same(run("Flatten", view), view.reshape(1, -1))


@pytest.mark.parametrize("t", [i32, i64])
@pytest.mark.parametrize("constant", [(), (1,)])
def test_indices_count_from_the_end_and_are_checked(run, t, constant):
    x, new = of(f32, 10, 20), of(f32, 5)
    for op, shape, updates, right in [
        ("Gather", 1, (), [20]),
        ("GatherElements", 1, (), [20]),
        ("GatherND", (1, 1), (), [20]),
        ("ScatterElements", 1, (new,), [10, 5]),
        ("ScatterND", (1, 1), (new,), [10, 5]),
    ]:
        same(run(op, x, np.full(shape, -1, t), *updates, constant=constant), f32(right))
        for index in (2, -3, np.iinfo(t).max, np.iinfo(t).min):
            with pytest.raises(ValueError, match="out of range"):
                run(op, x, np.full(shape, index, t), *updates, constant=constant)


@pytest.mark.parametrize("t", [f16, f32, i32])
def test_duplicate_indices_all_count(run, t):
    places, ones = np.zeros(10000, i64), np.ones(10000, t)
    same(run("ScatterElements", of(t, 0), places, ones, reduction="add"), of(t, 10000))
    same(run("ScatterND", of(t, 0), places[:, None], ones, reduction="add"), of(t, 10000))
    same(run("ScatterElements", of(t, 0), places[:999], np.arange(999).astype(t)), of(t, 998))


@pytest.mark.parametrize("t", FLOATS)
def test_empty_sums_give_their_identity(run, t):
    x = np.zeros((2, 0), t)
    identities = {"Mean": NAN, "Sum": 0, "Prod": 1, "Max": -INF, "Min": INF, "LogSumExp": -INF}
    for op, right in identities.items():
        same(run(f"Reduce{op}", x, of(i64, 1), keepdims=0), of(t, right, right))
    same(run("MatMul", x, x.T), np.zeros((2, 2), t))


# Whole graphs.


def test_no_run_reads_what_an_earlier_one_left(run):
    model = run.prepare("""(float[40, 40] a) => (float[40, 40] y)
        { p = MatMul(a, a) y = MatMul(p, a) }""")
    identity = np.eye(40, dtype=f32)
    for _ in range(3):
        model.run([identity * NAN])
        same(model.run([identity])[0], identity)
    same(run("Gemm", identity, identity, identity * NAN, beta=0.0), identity)


def test_each_node_rounds(run):
    x = np.full(67, 4097, f32)
    for body in ("y = Sub(p, c)", "n = Neg(c) y = Add(p, n)"):
        model = run.prepare(f"""(float[67] x) => (float[67] y) <float c = {{16785408}}>
            {{ p = Mul(x, x) {body} }}""")
        same(model.run([x])[0], x * 0)
    for to, given, right in [(f16, 2049, 2048), (bf16, 257, 256), (i32, 2.5, 2), (bool, 3, 1)]:
        model = run.prepare(f"""(float[67] x) => (float[67] y)
            {{ n = Cast<to = {type_number(to)}>(x) y = Cast<to = 1>(n) }}""")
        same(model.run([np.full(67, given, f32)])[0], np.full(67, right, f32))


def test_no_algebra_is_assumed(run):
    x = of(f32, INF, NAN, -0.0, 1e-10)
    for body, right in [
        ("y = Mul(x, zero)", [NAN, NAN, -0.0, 0]),
        ("y = Add(x, zero)", [INF, NAN, 0, 1e-10]),
        ("y = Sub(x, x)", [NAN, NAN, 0, 0]),
        ("y = Div(x, x)", [NAN, NAN, NAN, 1]),
        ("s = Add(x, one) y = Sub(s, one)", [INF, NAN, 0, 0]),
    ]:
        constants = "<float zero = {0}, float one = {1}>"
        model = run.prepare(f"(float[4] x) => (float[4] y) {constants} {{ {body} }}")
        same(model.run([x])[0], f32(right))


def test_rows_of_a_batch_agree(run):
    rng = np.random.default_rng(0)
    row, w = rng.uniform(1, 2, (1, 300)).astype(f32), rng.uniform(1, 2, (300, 70)).astype(f32)
    for batch in (1, 2, 9):
        rows = row.repeat(batch, 0)
        same(run("MatMul", rows, w, constant=[1]), f32(rows.astype(f64) @ w), 300 * 2.0**-24)


def test_concurrent_callers_get_their_own_results(run):
    model = run.prepare("(float[64, 64] a) => (float[64, 64] y) { y = MatMul(a, a) }")

    def work(number):
        for _ in range(10):
            got = model.run([np.full((64, 64), number, f32)])[0]
            same(got, np.full((64, 64), 64 * number**2, f32))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 9)))


def test_a_missing_backend_is_an_error():
    with pytest.raises(samewise.errors.Error, match="absent"):
        Backend(["absent", "reference"])("Relu", of(f32, 1))
