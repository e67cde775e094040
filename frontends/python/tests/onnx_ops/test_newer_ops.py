"""The ops and forms of opsets 28 and 29, beyond what ONNX's node tests hold."""

from itertools import product

import numpy as np
import pytest

f16, f32, f64, i32, i64, u8 = np.float16, np.float32, np.float64, np.int32, np.int64, np.uint8

# Elements and bytes of a block.
BLOCKS = {"q1_0": (128, 18), "q2_0": (64, 18), "q4_0": (32, 18), "q4_1": (32, 20)}
BLOCKS |= {"q5_0": (32, 22), "q5_1": (32, 24), "q8_0": (32, 34), "q8_1": (32, 36)}
BLOCKS |= {"q2_k": (256, 84), "q3_k": (256, 110), "q4_k": (256, 144), "q5_k": (256, 176)}
BLOCKS |= {"q6_k": (256, 210), "q8_k": (256, 292), "iq4_nl": (32, 18), "iq4_xs": (256, 136)}
BLOCKS |= {"tq1_0": (256, 54), "tq2_0": (256, 66), "mxfp4": (32, 17), "nvfp4": (64, 36)}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", BLOCKS)
def test_gguf_blocks_decode_exactly(node, draw, name):
    elements, size = BLOCKS[name]
    options = {"format": f"gguf:{name}", "shape": [100, 3 * elements], "opset": 29}
    x = draw.ints(0, 256, 300 * size, dtype=u8)
    node("DequantizePacked", x, **options).matches_reference(tolerance=0)
    node("DequantizePacked", x[1:], **options).is_refused("must have the shape")


def test_a_gguf_format_with_a_codebook_is_refused(node):
    options = {"format": "gguf:iq2_xxs", "shape": [256], "opset": 29}
    node("DequantizePacked", np.zeros(66, u8), **options).is_refused("iq2_xxs")


@pytest.mark.parametrize("words", [2, 12])
def test_unpacking_undoes_packing(node, draw, words):
    groups = [(3, 5), (2, 62), (255, 7), (5, 1), (6, 13), (256, 4), (16, 2)]
    layouts = [({"bits": bits}, 2**bits) for bits in range(1, 9)]
    layouts += [({"radix": radix, "group_size": size}, radix) for radix, size in groups]
    for (layout, limit), count in product(layouts, [0, 1, 131]):
        codes = draw.ints(0, limit, 2, count, 3, dtype=u8)
        pack = node("Pack", codes, axis=1, output_type=words, opset=29, **layout)
        pack.matches_reference()
        node("Unpack", *pack.run(), i64(count), axis=-2, opset=29, **layout).gives(codes)
    node("Unpack", u8([1, 2]), i64(9), bits=2, opset=29).is_refused("9 codes take 3 words")
    node("Pack", u8([1]), radix=256, group_size=8, opset=29).is_refused("63 bits")
    node("Pack", u8([1]), bits=1, radix=2, group_size=1, opset=29).is_refused("either")


def test_a_scattered_mean_does_not_overflow(node):
    def mean(x, updates):
        at = np.zeros(len(updates), i64)
        return node("ScatterElements", x, at, updates, reduction="mean", opset=29)

    for dtype in (np.int8, i64, np.uint64):
        top = np.iinfo(dtype).max
        mean(dtype([top, 5]), dtype([top, top - 1])).gives(dtype([top - 1, 5]))
    mean(i32([-1]), i32([-2])).gives(i32([-2]))
    for dtype in (f16, f32, f64):
        large = np.finfo(dtype).max * dtype(0.75)
        mean(dtype([large, 1]), dtype([large] * 3)).gives(dtype([large, 1]), tolerance=1e-15)


def test_an_empty_index_tuple_addresses_the_whole_tensor(node, draw):
    operands = draw(2, 3), np.zeros((2, 0), i32), draw(2, 2, 3)
    node("ScatterND", *operands, reduction="add", opset=29).gives(operands[0] + operands[2].sum(0))


def test_log_cum_sum_exp_keeps_small_prefixes(node, draw):
    x = f32([-2000, -2000, 0, 3000, np.inf, 1, np.inf, np.nan, 0])
    expected = f32([-2000, np.log(2) - 2000, 0, 3000, np.inf, np.inf, np.inf, np.nan, np.nan])
    node("LogCumSumExp", x, opset=29).gives(expected, tolerance=1e-7)
    x = draw(3, 1001, 2) * 20
    expected = f32(np.logaddexp.accumulate(f64(x), 1))
    node("LogCumSumExp", x, axis=-2, opset=29).gives(expected, tolerance=1e-6)


@pytest.mark.parametrize("rows", [1, 9])
def test_grouped_matmul_reads_only_the_chosen_weights(node, draw, rows):
    x, w, bias, chosen = draw(rows, 3), draw(5, 4, 3), draw(5, 4), draw.ints(0, 4, rows, 2)
    w[4] = np.nan
    expected = np.einsum("mk,msnk->msn", x, w[chosen]) + bias[chosen]
    node("GroupedMatMul", x, w, chosen, bias, transB=1, opset=29).gives(expected)
    node("GroupedMatMul", x, w, chosen - 4, transB=1, opset=29).is_refused("out of range")


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention(node, draw, rule):
    for length, (queries, values) in product([0, 1, 5], [(4, 0), (2, 6)]):
        heads = values or 2
        qkv = draw(2, length, queries * 3), draw(2, length, 6) / 2, draw(2, length, heads * 4)
        decay = -abs(draw(2, length, heads * draw.one_of(1, 3))) if "gated" in rule else None
        beta = abs(draw(2, length, draw.one_of(1, heads))) if "delta" in rule else None
        past = draw.one_of(None, draw(2, heads, 3, 4))
        options = {"q_num_heads": queries, "kv_num_heads": 2, "v_num_heads": values}
        options |= {"update_rule": rule, "outputs": 3, "opset": 29}
        node("LinearAttention", *qkv, past, decay, beta, **options).matches_reference()


def test_an_older_opset_keeps_its_own_form(node, draw):
    node("Gemm", draw(2, 3, 4), draw(4, 5), opset=28).is_refused("not a matrix")
    node("Expm1", draw(2), opset=28).is_refused("Expm1 in opset 28")
    for opset, first in [(28, 4 / 46), (29, 0.08)]:
        assert node("HammingWindow", i64(4), opset=opset).run()[0][0] == pytest.approx(first)
