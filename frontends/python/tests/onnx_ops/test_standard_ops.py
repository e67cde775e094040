"""What ONNX's node tests lack: older opsets, other types, empty tensors and mixed attributes."""

from itertools import product

import numpy as np
import pytest
from onnx.numpy_helper import from_array

f16, f32, f64, i32, i64, u8 = np.float16, np.float32, np.float64, np.int32, np.int64, np.uint8


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bhqd,bhkd->bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("...ij,...jk", [(2, 1, 3, 4), (5, 4, 2)]),
        ("ij,kl,jk->li", [(2, 3), (4, 5), (3, 4)]),
        ("iji,jk->ki", [(3, 2, 3), (2, 4)]),
        ("iii", [(3, 3, 3)]),
        ("b A a", [(2, 3, 4)]),
        ("i,j->ji", [(3,), (4,)]),
        ("ij,ij->i", [(3, 1), (3, 4)]),
        ("i...j,j->...i", [(2, 3, 4, 5), (5,)]),
        (",ab->b", [(), (2, 3)]),
        ("ij,jk", [(2, 0), (0, 3)]),
        ("ii->i", [(0, 0)]),
    ],
)
def test_einsum_is_numpy_s(node, draw, equation, shapes):
    for dtype in (f32, i64):
        operands = [draw.ints(-9, 9, *shape, dtype=dtype) for shape in shapes]
        node("Einsum", *operands, equation=equation).gives(np.einsum(equation, *operands))


@pytest.mark.parametrize("equation", ["ij,jk->ii", "ij,jk->z", "i.j,jk", "ijk,jk", "ij", "ij,ik"])
def test_a_wrong_equation_is_an_error(node, draw, equation):
    node("Einsum", draw(2, 3), draw(3, 4), equation=equation).is_refused("Einsum")


def test_det_pivots(node, draw):
    for x in (draw(2, 3, 7, 7), draw(1, 1), draw(0, 3, 3), f32([[0, 1], [1, 0]]), draw(4, 4) * 0):
        node("Det", x).gives(np.linalg.det(x))
    node("Det", np.diag(f32([1e30, 1e30, 1e-30, 1e-30]))).gives(f32(1))


def test_gemm_scales_before_it_rounds_to_f16(node):
    x = f16([[300, 300]])
    node("Gemm", x, x, transB=1, alpha=2.0**-4).gives(f16([[11250]]), tolerance=0)


def test_integer_products_take_every_shape_of_zero_point(node, draw):
    a, b = draw.ints(0, 256, 2, 3, 4, dtype=u8), draw.ints(0, 256, 2, 4, 5, dtype=u8)
    for left, right in [((), (5,)), ((3,), ()), ((2, 3, 1), (2, 1, 5)), ((3,), (2, 1, 5))]:
        p, q = draw.ints(0, 256, *left, dtype=u8), draw.ints(0, 256, *right, dtype=u8)
        centred = a.astype(i32) - (p[:, None] if p.ndim == 1 else p)
        node("MatMulInteger", a, b, p, q).gives(centred @ (b.astype(i32) - q))
    node("MatMulInteger", a, b[0]).gives(a.astype(i32) @ b[0])


@pytest.mark.parametrize("dtype", [u8, np.int8])
def test_qlinear_products(node, draw, dtype):
    def quantised(*shape, each=()):
        low = -60 if dtype == np.int8 else 0  # Small, since the runtime's 8-bit pairs saturate.
        zero = np.full(each, 3, dtype)
        return draw.ints(low, low + 120, *shape, dtype=dtype), draw.scales(*each), zero

    result = f32(0.3), dtype(7)
    node(
        "QLinearMatMul", *quantised(2, 3, 8), *quantised(8, 5, each=(5,)), *result
    ).matches_runtime()
    operands = *quantised(2, 4, 6, 5), *quantised(6, 2, 3, 3, each=(6,)), *result
    bias = draw.ints(-999, 999, 6, dtype=i32)
    node("QLinearConv", *operands, bias, group=2, pads=[1, 0, 2, 1]).matches_runtime()


def test_dynamic_quantisation(node, draw):
    for x in (draw(5, 9), abs(draw(7)), -abs(draw(7)), draw(3) * 0, f32(2)):
        node("DynamicQuantizeLinear", x, outputs=3).matches_runtime(tolerance=0)


@pytest.mark.parametrize("kind", [17, 19])
def test_quantising_to_8_bit_floats_may_overflow(node, kind):
    x = f32([1, 3, 1e6, -1e6])
    y = node("QuantizeLinear", x, f32(2), output_dtype=kind, saturate=0).run()[0].astype(f32)
    beyond = [np.nan, np.nan] if kind == 17 else [np.inf, -np.inf]
    np.testing.assert_array_equal(y, [0.5, 1.5, *beyond])


def test_attention_mixes_its_options(node, draw):
    for _ in range(40):
        shared, past, keys = draw.one_of(1, 2, 4), draw.one_of(0, 0, 3), draw.one_of(3, 5)
        qkv = draw(2, 4, 3, 6), draw(2, shared, keys, 6), draw(2, shared, keys, 4)
        cache = (draw(2, shared, past, 6), draw(2, shared, past, 4)) if past else ()
        mask = draw.one_of(None, draw(3, past + keys), draw(2, 1, 3, past + keys - 1))
        options = {"is_causal": draw.one_of(0, 1), "softcap": draw.one_of(0.0, 1.5)}
        options |= draw.one_of({}, {"outputs": 4, "qk_matmul_output_mode": draw.one_of(1, 2, 3)})
        node("Attention", *qkv, mask, *cache, opset=24, **options).matches_reference()


def test_attention_broadcasts_a_mask_of_one_key_before_opset_24(node, draw):
    qkv = [draw(1, 2, 3, 4) for _ in range(3)]
    node("Attention", *qkv, draw(3, 1), opset=23).gives(*node("Attention", *qkv, opset=23).run())


def test_positions_out_of_range_are_errors(node, draw):
    table = draw(5, 2)
    for at in (5, -1):
        rotation = node("RotaryEmbedding", draw(1, 1, 1, 4), table, table, i64([[at]]), opset=23)
        rotation.is_refused("out of range")
        cache = draw(1, 5, 2)
        node("TensorScatter", cache, cache[:, :1], i64([at]), opset=24).is_refused("out of range")
    node("ReverseSequence", table, i64([6, 1])).is_refused("out of range")
    node("NegativeLogLikelihoodLoss", table, i64([0, 1, 2, 0, 0])).is_refused("out of range")


def test_powers(node):
    base, exponent = i64([3, -1, 2, 7, 1, -1, 0]), i64([100, 65, 64, 2**40 + 1, -3, -3, 0])
    wrapped = [pow(int(b), int(e), 2**64) for b, e in zip(base, abs(exponent), strict=True)]
    node("Pow", base, exponent).gives(np.uint64(wrapped).view(i64))
    node("Pow", i32([2, -3, 5]), [-1]).gives(i32([0, 0, 0]))
    node("Pow", f16([-2, 3]), [3]).gives(f16([-8, 27]))
    node("Pow", f32([-1]), i64([2**24 + 1])).gives(f32([-1]))


def test_integer_types(node, draw):
    node("ReduceMean", i32([2**31 - 1, 2**31 - 3]), keepdims=0).gives(i32(2**31 - 2))
    x = draw.ints(-9, 9, 20, dtype=i32)
    node("Shrink", x, lambd=2.5, bias=1.0).matches_runtime()
    node("EyeLike", x.reshape(4, 5), k=-2).matches_runtime()
    node("Erf", i32([0, 9, -9]), opset=9).gives(i32([0, 1, -1]))


@pytest.mark.parametrize(("opset", "axis"), list(product([11, 13], [0, 1, -1])))
def test_rows_are_flattened_before_opset_13(node, draw, opset, axis):
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        node(op, draw(2, 3, 4), opset=opset, axis=axis).matches_runtime()


def test_one_hot(node):
    for axis in (0, 1, -1):
        node("OneHot", i64([[0, -1], [3, -4]]), i64(3), f32([-2, 5]), axis=axis).matches_runtime()
    node("OneHot", f32([1.9]), f32(2.5), f32([-np.inf, 0])).gives(f32([[-np.inf, 0]]))


def test_older_norms(node, draw):
    x, each = draw(4, 6, 2), [abs(draw(6, 2)) for _ in range(4)]
    node("BatchNormalization", x, *each, opset=7, spatial=0).matches_runtime()
    scale, bias, mean, variance = (p[:, 0].copy() for p in each)
    rest = (0, 2)
    trained = node("BatchNormalization", x, scale, bias, mean, variance, opset=9, outputs=5)
    y = (x - x.mean(rest)[:, None]) / np.sqrt(x.var(rest) + 1e-5)[:, None]
    running = 0.9 * mean + 0.1 * x.mean(rest), 0.9 * variance + 0.1 * x.var(rest)
    trained.gives(y * scale[:, None] + bias[:, None], *running, x.mean(rest), x.var(rest))
    node("LayerNormalization", x, *each[:2], opset=12, axis=1, outputs=3).matches_runtime()
    node("SimplifiedLayerNormalization", x, each[0][0], opset=14).matches_runtime()
    per_channel = node(
        "GroupNormalization", x, scale[:3].repeat(2), bias[:3].repeat(2), num_groups=3
    )
    per_group = node("GroupNormalization", x, scale[:3], bias[:3], num_groups=3, opset=18)
    per_group.gives(*per_channel.runtime_outputs())


def test_losses_leave_out_what_is_ignored(node, draw):
    scores, labels = draw(3, 4, 2), i32([[0, -100], [3, 1], [-100, 2]])
    for reduction, weights in product(["none", "sum", "mean"], [None, abs(draw(4))]):
        options = {"ignore_index": -100, "reduction": reduction, "outputs": 2}
        node("SoftmaxCrossEntropyLoss", scores, labels, weights, **options).matches_reference()
    logs = f32([[-np.inf, -1], [-2, -3]])
    node("NegativeLogLikelihoodLoss", logs, i64([9, 1]), ignore_index=9).gives(f32(3))


def test_counted_grams_are_weighted(node, draw):
    pool = {"pool_int64s": [0, 1, 0, 1, 2, 2, 1, 0, 2], "ngram_counts": [0, 2, 6]}
    pool |= {"ngram_indexes": [4, 0, 2, 1, 3], "weights": [0.5, 2.0, 3.0, 4.0, 5.0]}
    for mode, (least, most) in product(["TF", "IDF", "TFIDF"], [(1, 3), (2, 2)]):
        lengths = {"min_gram_length": least, "max_gram_length": most, "max_skip_count": 2}
        node(
            "TfIdfVectorizer", draw.ints(0, 3, 2, 9), mode=mode, **pool, **lengths
        ).matches_runtime()


@pytest.mark.parametrize("length", [1, 2, 63, 67, 128, 400, 2 * 101, 1031, 2**13])
def test_transforms_of_any_length_are_numpy_s(node, draw, length):
    def parts(z):
        return np.stack([z.real, z.imag], -1).astype(f32)

    x = draw(2, length, 2)
    z = x[..., 0].astype(f64) + 1j * x[..., 1]
    close = {"tolerance": 3e-6}
    node("DFT", x).gives(parts(np.fft.fft(z)), **close)
    node("DFT", x, inverse=1).gives(parts(np.fft.ifft(z)), **close)
    longer = i64(length + 3)
    node("DFT", x[..., :1], longer, onesided=1).gives(parts(np.fft.rfft(z.real, longer)), **close)
    real = np.fft.irfft(z, length + 1)[..., None].astype(f32)
    node("DFT", x, i64(length + 1), inverse=1, onesided=1).gives(real, **close)


def test_signals(node, draw):
    for axis in (0, 1, -3):
        node("DFT", draw(3, 4, 5, 2), i64(3), axis=axis, opset=17).matches_reference()
    node("STFT", draw(2, 999, 1), i64(160), draw(400), i64(400)).matches_runtime(tolerance=1e-4)
    node("STFT", draw(1, 40, 2), i64(7), None, i64(16), onesided=0).matches_reference()
    node("MelWeightMatrix", i64(40), i64(400), i64(16000), f32(20), f32(7600)).matches_runtime()
    for window, periodic in product(["Hann", "Hamming", "Blackman"], [0, 1]):
        node(f"{window}Window", i64(9), periodic=periodic, output_datatype=11).matches_reference()


@pytest.mark.parametrize("aggregate", range(4))
def test_tree_ensembles(node, draw, aggregate):
    x = np.where(draw(60, 3) > 1, np.nan, draw.ints(0, 3, 60, 3, dtype=f32))
    targets, weights = draw.ints(0, 3, 10).tolist(), from_array(draw(10))

    def ensemble(true_ids, transform=0):
        trees = node(
            "ai.onnx.ml.TreeEnsemble",
            x,
            tree_roots=[0, 3, 5],
            nodes_modes=from_array(u8([0, 1, 2, 3, 4, 5, 0])),
            nodes_splits=from_array(np.ones(7, f32)),
            nodes_featureids=[0, 1, 2, 1, 0, 2, 1],
            nodes_missing_value_tracks_true=[1, 0, 1, 0, 1, 0, 0],
            nodes_truenodeids=true_ids,
            nodes_trueleafs=[0, 0, 1, 1, 1, 0, 1],
            nodes_falsenodeids=[1, 2, 3, 4, 6, 7, 9],
            nodes_falseleafs=[1, 1, 1, 0, 1, 1, 1],
            leaf_targetids=targets,
            leaf_weights=weights,
            n_targets=3,
            aggregate_function=aggregate,
            post_transform=transform,
        )
        trees.model.opset_import[0].version = 5
        return trees

    valid = [1, 2, 0, 4, 5, 6, 8]
    ensemble(valid).matches_runtime()
    # The runtime does not number the transforms as the specification does.
    powers = np.exp(ensemble(valid).runtime_outputs()[0])
    ensemble(valid, 1).gives(powers / powers.sum(1, keepdims=True))
    ensemble(valid, 2).gives(powers / (1 + powers))
    ensemble([1, 0, 0, 4, 5, 6, 8]).is_refused("cycle")
    ensemble([1, 7, 0, 4, 5, 6, 8]).is_refused("does not exist")


def test_random_ops_have_their_distributions(node):
    n = 40000

    def drawn(*args, seed=0.0, **attributes):
        return node(*args, seed=seed, **attributes).run()[0]

    uniform = drawn("RandomUniform", shape=[n], low=2.0, high=3.0, dtype=10)
    assert uniform.dtype == f16 and uniform.min() >= 2 and uniform.max() < 3
    assert uniform.astype(f64).mean() == pytest.approx(2.5, abs=0.01)
    normal = drawn("RandomNormalLike", np.zeros(n, f64), mean=1.0, scale=3.0)
    assert [normal.mean(), normal.std()] == pytest.approx([1, 3], abs=0.06)
    assert drawn("Bernoulli", np.full(n, 0.2, f32)).mean() == pytest.approx(0.2, abs=0.01)
    logits = f32([[0, -np.inf, np.log(3), -np.inf]])
    shares = np.bincount(drawn("Multinomial", logits, sample_size=n)[0]) / n
    assert shares[1] == 0 and shares == pytest.approx([0.25, 0, 0.75], abs=0.01)
    y, kept = node("Dropout", np.ones(n, f32), f32(0.75), np.True_, outputs=2, seed=0).run()
    assert kept.mean() == pytest.approx(0.25, abs=0.01) and (y == 4 * kept).all()
    first, again, other = (drawn("RandomNormal", shape=[9], seed=s) for s in (1.0, 1.0, 2.0))
    assert (first == again).all() and (first != other).all()


def test_an_empty_batch_gives_an_empty_result(node, draw):
    x, none = draw(0, 2, 4, 4), np.zeros(0, i64)
    for empty, shape in [
        (node("MaxPool", x, kernel_shape=[2, 2], outputs=2), (0, 2, 3, 3)),
        (node("LpPool", x, kernel_shape=[2, 2]), (0, 2, 3, 3)),
        (node("Resize", x, None, [1.0, 1, 2, 2], mode="cubic"), (0, 2, 8, 8)),
        (node("GridSample", x, draw(0, 3, 5, 2)), (0, 2, 3, 5)),
        (node("RoiAlign", draw(1, 2, 4, 4), draw(0, 4), none), (0, 2, 1, 1)),
        (node("MaxRoiPool", draw(1, 2, 4, 4), draw(0, 5), pooled_shape=[2, 2]), (0, 2, 2, 2)),
        (node("DeformConv", x, draw(3, 2, 2, 2), draw(0, 8, 3, 3)), (0, 3, 3, 3)),
        (node("Attention", x, x, x, opset=23, softcap=1.0), x.shape),
        (node("Hardmax", x, axis=0), x.shape),
        (node("OneHot", none, i64(3), f32([0, 1])), (0, 3)),
        (node("DFT", draw(0, 134, 2)), (0, 134, 2)),
        (node("ReverseSequence", draw(3, 0), none), (3, 0)),
        (node("DynamicQuantizeLinear", x, outputs=3), x.shape),
    ]:
        assert empty.run()[0].shape == shape, empty.label


@pytest.mark.parametrize("spread", [1, 10**6, 2**59])
def test_lookups_find_keys_that_lie_close_together_or_far_apart(node, draw, spread):
    keys = [key * spread for key in (-3, 5, 0, 2)]
    x = np.append(draw.ints(-4, 7, 40) * spread, [-(2**63), 2**63 - 1])
    node("ai.onnx.ml.OneHotEncoder", x, cats_int64s=keys).matches_runtime()
    pairs = [key for pair in list(product(keys, keys))[::3] for key in pair]
    options = {"min_gram_length": 1, "max_gram_length": 2, "max_skip_count": 1, "mode": "TF"}
    pool = {"pool_int64s": keys + pairs, "ngram_counts": [0, 4], "ngram_indexes": list(range(10))}
    node("TfIdfVectorizer", x.reshape(2, -1), **options, **pool).matches_runtime()


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_a_border_of_any_width_is_numpy_s(node, draw, mode):
    x = draw(4, 5)
    for low, high in product([0, 3, 4, 9], [1, 5]):
        expected = np.pad(x, [(low, high), (high, low)], mode)
        node("Pad", x, [low, high, high, low], mode=mode).gives(expected)


def test_roi_align_takes_many_regions_of_mixed_sizes(node, draw):
    corners = draw.rng.uniform(-2, 20, (30, 2))
    regions = np.hstack([corners, corners + draw.rng.uniform(0, 16, (30, 2))]).astype(f32)
    operands = draw(2, 9, 20, 24), regions, draw.ints(0, 2, 30)
    for ratio in (0, 3):
        options = {"output_height": 3, "output_width": 2, "sampling_ratio": ratio}
        node("RoiAlign", *operands, opset=21, **options).matches_runtime()
