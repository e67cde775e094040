"""The ops of com.microsoft, against ONNX Runtime, which defines them."""

from itertools import product

import numpy as np
import pytest

f32, i8, i32, i64, u8 = np.float32, np.int8, np.int32, np.int64, np.uint8


@pytest.fixture
def ms(node):
    return lambda op, *operands, **rest: node(f"com.microsoft.{op}", *operands, **rest)


def quantised(draw, *shape, dtype=u8, each=()):
    """The range is small, since the runtime's 8-bit pairs saturate without VNNI."""
    low = -60 if dtype == i8 else 0
    numbers = draw.ints(low, low + 120, *shape, dtype=dtype)
    return numbers, draw.scales(*each), draw.ints(0, 40, *each, dtype=dtype)


def masks(draw, queries, keys):
    flags = draw.ints(0, 2, 2, queries, keys, dtype=i32)
    flags[..., 0] = 1
    return [None, i32([keys, 2]), i32([keys, 2, 0, 0]), flags[:, 0].copy(), flags]


def test_activations(ms, draw):
    x, bias = draw(2, 3, 8) * 3, draw(8)
    for op, *operands in [("Gelu",), ("BiasGelu", bias), ("FastGelu",), ("FastGelu", bias)]:
        ms(op, x, *operands).matches_runtime(tolerance=2e-6)
    ms("QuickGelu", x).matches_runtime()
    ms("QuickGelu", x, alpha=1.0).matches_runtime()


def test_fused_products(ms, draw):
    for a, b, batch_a, batch_b in product([0, 1], repeat=4):
        flags = {"transA": a, "transB": b, "transBatchA": batch_a, "transBatchB": batch_b}
        ms("FusedMatMul", draw(3, 3, 3, 3), draw(3, 3, 3, 3), alpha=0.3, **flags).matches_runtime()
    ms("TransposeMatMul", draw(2, 3, 4), draw(5, 4), transB=1).matches_runtime()
    operands = draw(1, 4, 5, 5), draw(6, 2, 3, 3), draw(6), draw(1, 6, 3, 3)
    plain = [("Relu", []), ("Tanh", []), ("Sigmoid", []), ("LeakyRelu", [0.1])]
    for name, numbers in [*plain, ("Clip", [-1.0, 2.0]), ("HardSigmoid", [0.1, 0.4])]:
        options = {"activation_params": numbers} if numbers else {}
        ms("FusedConv", *operands, activation=name, group=2, **options).matches_runtime()
    for name, numbers in [
        ("Softplus", {}),
        ("Softsign", {}),
        ("Elu", {"alpha": 0.5}),
        ("ThresholdedRelu", {"alpha": 0.5}),
        ("Selu", {"alpha": 0.5, "gamma": 2.0}),
        ("HardSigmoid", {"alpha": 0.1, "beta": 0.4}),
    ]:
        options = {f"activation_{key}": value for key, value in numbers.items()}
        operands = draw(3, 4), draw(5, 4), draw(5)
        ms("FusedGemm", *operands, transB=1, beta=0.5, activation=name, **options).matches_runtime()


def test_norms(ms, draw):
    x, gamma = draw(2, 3, 8), draw(8)
    for skip, bias in product([draw(2, 3, 8), draw(3, 8)], [None, draw(8)]):
        beta = draw.one_of(None, draw(8))
        ms("SkipLayerNormalization", x, skip, gamma, beta, bias, outputs=(0, 3)).matches_runtime()
        simplified = ms("SkipSimplifiedLayerNormalization", x, skip, gamma, bias, epsilon=0.1)
        simplified.matches_runtime()


def test_embeddings(ms, draw):
    words, segments = draw.ints(0, 9, 2, 4, dtype=i32), draw.ints(0, 2, 2, 4, dtype=i32)
    tables, norm = (draw(9, 8), draw(6, 8)), (draw(8), draw(8))
    mask, places = i32([[1, 1, 1, 0], [1, 0, 0, 0]]), draw.ints(0, 6, 1, 4, dtype=i32)
    op = "EmbedLayerNormalization"
    ms(op, words, segments, *tables, draw(2, 8), *norm, mask, places, outputs=3).matches_runtime()
    ms(op, words, None, *tables, None, *norm, outputs=2).matches_runtime()
    ms(op, words + 9, None, *tables, None, *norm, outputs=2).is_refused("out of range")
    stored = [quantised(draw, *shape) for shape in [(9, 8), (6, 8), (2, 8), (8,), (8,)]]
    numbers, scales, zeros = zip(*stored, strict=True)
    ms("Q" + op, words, segments, *numbers, mask, *scales, *zeros, outputs=2).matches_runtime()


@pytest.mark.parametrize(("causal", "cached"), list(product([0, 1], [0, 2])))
def test_attention(ms, draw, causal, cached):
    options = {"num_heads": 2, "unidirectional": causal, "outputs": 2 if cached else 1}
    past = draw(2, 2, 2, cached, 4) if cached else None
    for mask in masks(draw, 3, 3 + cached):
        bias = None if cached else draw(1, 2, 3, 3)
        operands = draw(2, 3, 6), draw(6, 24), draw(24), mask, past, bias
        ms("Attention", *operands, scale=draw.one_of(0.0, 0.3), **options).matches_runtime()
    (x, x_scale, x_zero), (w, w_scale, w_zero) = quantised(draw, 2, 3, 8), quantised(draw, 8, 24)
    operands = x, w, draw(24), x_scale, w_scale, i32([3, 2]), x_zero, w_zero, past
    ms("QAttention", *operands, **options).matches_runtime()


def test_attention_has_its_own_sizes_and_penalty(ms, draw):
    operands = draw(2, 3, 6), draw(6, 20), draw(20), i32([3, 3, 1, 2])
    options = {"num_heads": 2, "qkv_hidden_sizes": [8, 8, 4], "mask_filter_value": -1.0}
    ms("Attention", *operands, **options).matches_runtime()


@pytest.mark.parametrize(("causal", "cached"), list(product([0, 1], [0, 2])))
def test_multi_head_attention(ms, draw, causal, cached):
    past = (draw(2, 2, cached, 4), draw(2, 2, cached, 4)) if cached else ()
    for mask in masks(draw, 3, 3 + cached):
        if mask is not None and mask.shape == (4,):
            continue
        operands = draw(2, 3, 8), draw(2, 3, 8), draw(2, 3, 8), draw(24), mask
        bias = draw.one_of(None, draw(2, 1, 3, 3 + cached))
        options = {"num_heads": 2, "unidirectional": causal, "outputs": 3 if cached else 1}
        ms("MultiHeadAttention", *operands, bias, *past, **options).matches_runtime()


def test_multi_head_attention_takes_each_layout(ms, draw):
    op, q = "MultiHeadAttention", draw(2, 3, 8)
    ms(op, q, draw(2, 5, 8), draw(2, 5, 6), draw(22), num_heads=2).matches_runtime()
    ms(op, q, draw(2, 2, 5, 4), draw(2, 2, 5, 4), draw(24), num_heads=2).matches_runtime()
    past = draw(2, 2, 2, 4), draw(2, 2, 2, 4)
    scored = ms(op, q, q, q, None, None, draw(1, 2, 3, 5), *past, num_heads=2, outputs=4)
    scored.model.graph.output[3].type.tensor_type.elem_type = 1
    scored.matches_runtime()
    # The runtime's CPU kernels lack the packed layouts, so they are held against the plain one.
    packed = draw(2, 3, 2, 3, 4)
    parts = [packed[:, :, :, i].reshape(2, 3, 8) for i in range(3)]
    expected = ms(op, *parts, num_heads=2).runtime_outputs()
    ms(op, packed, num_heads=2).gives(*expected)
    ms(op, parts[0], packed[:, :, :, 1:], num_heads=2).gives(*expected)


@pytest.mark.parametrize(
    ("new", "room", "totals"),
    [(4, 0, [4, 4]), (4, 6, [4, 4]), (1, 5, [6, 3]), (1, 9, [6, 4]), (3, 4, [7])],
    ids=["prompt", "prompt_into_a_buffer", "token", "token_into_a_buffer", "later_prompt"],
)
def test_group_query_attention(ms, draw, new, room, totals):
    batch, total = len(totals), max(totals)
    for _ in range(10):
        qkv = draw(batch, new, 64), draw(batch, new, 32), draw(batch, new, 32)
        qkv = draw.one_of(qkv, (np.concatenate(qkv, 2), None, None))
        past = draw(batch, 2, room, 16), draw(batch, 2, room, 16)
        rotates = draw.one_of(0, 1)
        tables = (draw(12, 8), draw(12, 8)) if rotates else (None, None)
        extras = None, draw.one_of(None, draw(1, 4, new, total)), draw.one_of(None, draw(4))
        options = {"do_rotary": rotates, "rotary_interleaved": draw.one_of(0, 1)}
        options |= {"softcap": draw.one_of(0.0, 2.0), "local_window_size": draw.one_of(-1, 2)}
        options |= {"smooth_softmax": draw.one_of(0, 1), "num_heads": 4, "kv_num_heads": 2}
        operands = *qkv, *past, i32(totals) - 1, i32(total), *tables, *extras
        ms("GroupQueryAttention", *operands, outputs=3, **options).matches_runtime()


def test_rotary_embedding(ms, draw):
    for interleaved, places in product([0, 1], [i64([2]), draw.ints(0, 9, 2, 3)]):
        for x, pairs, options in [
            (draw(2, 3, 16), 4, {}),
            (draw(2, 2, 3, 8), 4, {}),
            (draw(2, 3, 16), 2, {"num_heads": 2, "rotary_embedding_dim": 4}),
        ]:
            operands = x, places, draw(9, pairs), draw(9, pairs)
            ms("RotaryEmbedding", *operands, interleaved=interleaved, **options).matches_runtime()


@pytest.mark.parametrize(("bits", "depth"), list(product([2, 4, 8], [32, 40])))
def test_matmul_n_bits(ms, draw, bits, depth):
    blocks = -(-depth // 16)
    weights = draw(2, 3, depth), draw.ints(0, 256, 5, blocks, 2 * bits, dtype=u8)
    packed = draw.ints(0, 256, 5, -(-blocks * bits // 8), dtype=u8)
    options = {"K": depth, "N": 5, "bits": bits, "block_size": 16}
    for zeros in [None, packed, *([draw(5, blocks)] if bits == 4 else [])]:
        operands = *weights, draw.scales(5, blocks), zeros, None, draw(5)
        ms("MatMulNBits", *operands, **options).matches_runtime()
    if bits == 4 and depth == 32:
        groups = draw.ints(0, blocks, depth, dtype=i32)
        # With groups the runtime passes over the zero points, so there are none.
        operands = *weights, draw.scales(5, blocks), None, groups
        ms("MatMulNBits", *operands, **options).matches_runtime()


@pytest.mark.parametrize("bits", [4, 8])
def test_gather_block_quantized(ms, draw, bits):
    data, rows = draw.ints(0, 256, 6, 4 * bits, dtype=u8), i64([[5, -2], [0, 0]])
    for zeros in (None, draw.ints(0, 256, 6, bits // 4, dtype=u8)):
        operands = data, rows, draw.scales(6, 2), zeros
        ms("GatherBlockQuantized", *operands, bits=bits, block_size=16).matches_runtime()


@pytest.mark.parametrize(("dtype", "each"), list(product([u8, i8], [(), (5,)])))
def test_quantised_products(ms, draw, dtype, each):
    a, b = quantised(draw, 2, 3, 8), quantised(draw, 8, 5, dtype=dtype, each=each)
    ms("DynamicQuantizeMatMul", draw(2, 3, 8), *b, draw(5)).matches_runtime()
    ms("MatMulIntegerToFloat", a[0], b[0], a[1], b[1], a[2], b[2], draw(5)).matches_runtime()
    operands = *quantised(draw, 8, 3), *b, draw.ints(-999, 999, 5, dtype=i32)
    ms("QGemm", *operands, transA=1, alpha=0.5).matches_runtime()
    ms("QGemm", *operands, f32(0.2), u8(9), transA=1).matches_runtime()


@pytest.mark.parametrize("dtype", [u8, i8])
def test_qlinear_ops_are_within_a_step(ms, draw, dtype):
    def of(*shape):
        return quantised(draw, *shape, dtype=dtype)

    x, result, unit = (
        of(2, 4, 5, 4),
        (f32(0.04), dtype(9)),
        (f32(1 / 256), dtype(np.iinfo(dtype).min)),
    )
    pool = {"kernel_shape": [2, 3], "pads": [1, 1, 0, 1], "strides": [2, 2]}
    for each in [
        ms("QLinearAdd", *x, *of(5, 1), *result),
        ms("QLinearMul", *x, *of(4), *result),
        ms("QLinearSigmoid", *x, *unit),
        ms("QLinearLeakyRelu", *x, *result, alpha=0.3),
        ms("QLinearSoftmax", *x, *unit, axis=1, opset_=13),
        ms("QLinearSoftmax", *x, *unit, axis=2, opset_=11),
        ms("QLinearAveragePool", *x, *result, **pool),
        ms("QLinearAveragePool", *x, *result, channels_last=1, count_include_pad=1, **pool),
        ms("QLinearGlobalAveragePool", *x, *result),
        ms("QLinearGlobalAveragePool", *x, *result, channels_last=1),
        ms("QLinearConcat", *result, *x, *of(2, 4, 2, 4), axis=-2),
        ms("QLinearWhere", draw(5, 4) > 0, *x, *of(4), *result),
        ms("QLinearConv", *x, *of(3, 4, 2, 2), f32(0.5), dtype(9), channels_last=1),
    ]:
        each.matches_runtime(tolerance=1)
    ms("QuantizeLinear", draw(3, 4), *result).matches_runtime()
    ms("DequantizeLinear", *quantised(draw, 3, 4, each=(3,)), axis=0).matches_runtime()


def test_what_is_not_imported_is_refused(ms, draw):
    x = draw(1, 2, 4)
    ms("Gelu", x, x).is_refused("operand 1")
    ms("Attention", x, draw(4, 12), draw(12), num_heads=2, do_rotary=1).is_refused("do_rotary")
    ms("Attention", x, draw(4, 12), draw(12), num_heads=3).is_refused("3 heads")
    ms("QuickGelu", x, alpha="large").is_refused("alpha")


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("each", [(), (20,)], ids=["per_tensor", "per_column"])
def test_dynamic_quantize_lstm(ms, draw, direction, each):
    ways = 2 if direction == "bidirectional" else 1

    def weights(rows):
        numbers = draw.ints(-60, 60, ways, rows, 20, dtype=i8)
        return numbers, draw.scales(ways, *each) / 4, np.zeros((ways, *each), i8)

    (w, *w_steps), (r, *r_steps) = weights(6), weights(5)
    for bias, state in (None, None), (draw(ways, 40), draw(ways, 2, 5)):
        operands = draw(4, 2, 6), w, r, bias, None, state, state, None, *w_steps, *r_steps
        lstm = ms("DynamicQuantizeLSTM", *operands, outputs=3, hidden_size=5, direction=direction)
        lstm.matches_runtime()


def test_attributes_that_the_runtime_fills_in_are_taken_at_their_defaults(ms, draw):
    operands = *[draw(1, 3, 16)] * 3, None, None, i32([2]), i32(3)
    options = {"num_heads": 2, "kv_num_heads": 2, "outputs": 3}
    usual = {"causal": 1, "sliding_window_cache": 0, "qk_norm_epsilon": 1e-6}
    usual |= {"k_quant_type": "NONE", "v_quant_type": "NONE"}
    ms("GroupQueryAttention", *operands, **options, **usual).matches_runtime()
    for name, value in ("causal", 0), ("sliding_window_cache", 1), ("k_quant_type", "PER_TENSOR"):
        ms("GroupQueryAttention", *operands, **options, **{name: value}).is_refused(name)
    operands = draw(2, 16), draw.ints(0, 256, 4, 1, 8, dtype=u8), draw.scales(4)
    options = {"K": 16, "N": 4, "block_size": 16}
    ms("MatMulNBits", *operands, **options, weight_prepacked=0).matches_runtime()
    ms("MatMulNBits", *operands, **options, weight_prepacked=1).is_refused("weight_prepacked")
