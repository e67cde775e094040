"""What ONNX has corrected, in its texts or its evaluator, for opsets that already existed."""

from itertools import product

import numpy as np
import pytest

f16, f32, f64, i64 = np.float16, np.float32, np.float64, np.int64
Q, K = np.zeros((1, 1, 1, 1), f32), np.zeros((1, 1, 3, 1), f32)
V = f32([10, 20, 30]).reshape(K.shape)


def test_causal_queries_end_at_the_length_of_the_cache(node):
    for length, mean in [(3, 20), (2, 15), (1, 10), (0, 0)]:
        cached = node("Attention", Q, K, V, None, None, None, i64([length]), is_causal=1, opset=24)
        cached.gives(Q + mean)


@pytest.mark.parametrize("opset", [23, 24, 25])
def test_a_query_that_sees_no_key_gives_zeros(node, opset):
    for mask in (np.zeros((1, 3), bool), np.full((1, 3), -np.inf, f32)):
        node("Attention", Q, K, V, mask, opset=opset).gives(Q)
        weights = node(
            "Attention", Q, K, V, mask, opset=opset, outputs=[0, 3], qk_matmul_output_mode=3
        )
        weights.gives(Q, np.zeros((1, 1, 1, 3), f32))
    # Only the mask and the causal limit together hide them all.
    node("Attention", Q, K, V, np.array([[False, True, True]]), is_causal=1, opset=opset).gives(Q)


def test_a_nan_in_the_mask_hides_no_row(node):
    node("Attention", Q, K, V, f32([[-np.inf, np.nan, -np.inf]]), opset=23).gives(Q + np.nan)


def test_attention_mixes_windows_lengths_and_masks(node, draw):
    for _ in range(80):
        past, queries, keys = draw.one_of(0, 0, 2), draw.one_of(1, 4), draw.one_of(3, 5)
        qkv = draw(2, 4, queries, 6), draw(2, 2, keys, 6), draw(2, 2, keys, 4)
        cache = (draw(2, 2, past, 6), draw(2, 2, past, 4))
        if not past:
            cache = draw.one_of((), (None, None, draw.ints(0, keys + 1, 2)))
        mask = draw.one_of(None, draw(queries, past + keys), draw(4, queries, past + keys) > 0.5)
        options = {"is_causal": draw.one_of(0, 1), "softcap": draw.one_of(0.0, 0.0, 1.5)}
        options |= {f"{side}_window_size": draw.one_of(-1, 0, 2) for side in ("left", "right")}
        options |= draw.one_of({}, {"outputs": 4, "qk_matmul_output_mode": draw.one_of(1, 2, 3)})
        node("Attention", *qkv, mask, *cache, opset=25, **options).matches_reference()
    node("Attention", *qkv, left_window_size=-2, opset=25).is_refused("at least -1")
    node("Attention", *qkv, left_window_size=1, opset=24).is_refused("left_window_size")


def test_resize_aligns_the_corners_of_the_result(node):
    x = f32([1, 2, 3, 4, 5])
    for mode, mapping in product(
        ["linear", "cubic", "nearest"], ["align_corners", "tf_crop_and_resize"]
    ):
        options = {"mode": mode, "coordinate_transformation_mode": mapping}
        node("Resize", x, [0.0, 1.0], [0.5], **options).gives(f32([1, 5]))
        node("Resize", x, [0.0, 1.0], [0.7], **options).gives(f32([1, 3, 5]))


def test_unpooling_s_indices_are_into_the_output_shape(node):
    x, options = f32([[[[5]]]]), {"kernel_shape": [2, 2], "strides": [2, 2]}
    for index in (3, 8):
        expected = 5 * (np.arange(9) == index).astype(f32).reshape(1, 1, 3, 3)
        node("MaxUnpool", x, i64([[[[index]]]]), [1, 1, 3, 3], **options).gives(expected)
    node("MaxUnpool", x, i64([[[[9]]]]), [1, 1, 3, 3], **options).is_refused("out of range")


def test_a_crop_may_reach_into_the_other_side_s_padding(node):
    node("Pad", f32([1, 2]), [-3, 4], f32(7)).gives(f32([7, 7, 7]))
    node("Pad", f32([1, 2]), [-3, 4], mode="edge").is_refused("remove all")
    node("Pad", f32([1, 2]), [-3, 0]).is_refused("remove all")


@pytest.mark.parametrize(
    ("dtype", "exponents"), [(f32, [-140, -80, 0, 80, 124]), (f64, [-1060, -600, 600, 1020])]
)
def test_norms_keep_their_squares_in_range(node, dtype, exponents):
    for exponent in exponents:
        x = np.ldexp(dtype([3, -4, 0]), exponent)
        node("ReduceL2", x, keepdims=0).gives(np.ldexp(dtype(5), exponent), tolerance=0)
        node("LpNormalization", x).gives(dtype([0.6, -0.8, 0]))
    node("LpNormalization", np.full(4, np.finfo(dtype).max), p=1).gives(np.full(4, 0.25, dtype))
    node("ReduceL2", dtype([[np.inf, 1], [np.nan, 1], [0, 0]]), [1]).gives(
        dtype([[np.inf], [np.nan], [0]])
    )


def test_rms_normalisation_rounds_to_the_scale_s_type_alone(node):
    x, scale = f16([3, 4]), f32([1e5, 1])
    expected = f32(x / np.sqrt(f64(12.5) + 1e-5) * scale)
    node("RMSNormalization", x, scale, opset=23).gives(expected, tolerance=1e-6)


def test_the_evaluator_s_other_corrections_hold(node, draw):
    x = draw(2, 3, 7)
    for corrected in [
        node("OneHot", i64([3, -4, -3]), i64(3), f32([-np.inf, 1])),
        node("NonZero", f32(2)),
        node("Unique", f32([[2, 1], [2, 0]]), sorted=0, outputs=4),
        node("Gather", x, np.zeros((0, 2), i64), axis=1),
        node("Shape", x, end=-9),
        node("ReduceMax", np.zeros((2, 0), bool), [1]),
        node("LRN", x, size=3),
        node("AveragePool", x, kernel_shape=[3], dilations=[2], strides=[2], auto_pad="SAME_LOWER"),
        node("Mod", f32([-3, 3, 0, 1]), f32([2, -2, -1, -np.inf]), opset=28),
        node("NegativeLogLikelihoodLoss", x[0], i64([-1, 2, 0]), ignore_index=-1),
        node("Einsum", x, equation="aBA"),
        node("Elu", f32([-1e-9])),
        node(
            "TensorScatter", draw(5, 2, 1), draw(5, 1, 1), i64([3] * 5), mode="circular", opset=24
        ),
    ]:
        corrected.matches_reference()
