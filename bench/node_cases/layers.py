"""Products, convolutions, pools, sampling, attention and recurrent layers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .case import (
    NEWEST_OPSET,
    Case,
    Operand,
    distinct,
    f16,
    f64,
    given,
    i32,
    i64,
    indices,
    u8,
    w,
    x,
)

MAPS = (1, 64, 56, 56)


def window(size: int, stride: int = 1, pad: int = 0, rank: int = 2) -> dict[str, Any]:
    return {"kernel_shape": [size] * rank, "strides": [stride] * rank, "pads": [pad] * 2 * rank}


def products() -> Iterator[Case]:
    for a, b in [
        (x(128, 384), w(384, 384)),
        (x(1, 768), w(768, 3072)),
        (x(1, 768), x(768, 768)),
        (x(12, 128, 64), x(12, 64, 128)),
        (x(12, 1, 64), x(12, 64, 512)),
        (x(2000, 512), w(512, 1)),
        (x(2000, 512), x(512)),
        (x(50_000, 3), w(3, 3)),
        (x(10_000, 4, 4), x(10_000, 4, 4)),
        (x(5000, 3, 3), x(5000, 3, 1)),
        (w(256, 256), x(4, 256, 49)),
        (x(128, 384, dtype=f16), w(384, 384, dtype=f16)),
        (x(256, 256, dtype=f64), x(256, 256, dtype=f64)),
        (x(1, 512, dtype=f64), w(512, 512, dtype=f64)),
        (x(2000, 30, dtype=f64), w(30, 3, dtype=f64)),
        (x(128, 128, dtype=i32), x(128, 128, dtype=i32)),
        (x(128, 128, dtype=i64), x(128, 128, dtype=i64)),
    ]:
        yield Case("MatMul", a, b)
    yield Case("Gemm", x(1, 2048), w(1000, 2048), w(1000), transB=1)
    yield Case("Gemm", x(1, 1024), x(1000, 1024), transB=1)
    yield Case("Gemm", x(256, 64), x(256, 256), x(64, 256), transA=1, alpha=0.5, beta=2.0)
    yield Case("Gemm", x(64, 256, dtype=f64), w(256, 256, dtype=f64), w(256, dtype=f64), transB=1)
    yield Case("com.microsoft.FusedGemm", x(64, 512), w(512, 512), w(512), activation="Relu")
    for op in ("FusedMatMul", "TransposeMatMul"):
        yield Case(f"com.microsoft.{op}", x(12, 128, 64), x(12, 128, 64), transB=1, alpha=0.125)
    yield Case("Einsum", x(1, 8, 128, 64), x(1, 8, 128, 64), equation="bhid,bhjd->bhij")
    yield Case("Einsum", x(1, 100, 64), x(1, 64, 48, 48), equation="bqc,bchw->bqhw")
    yield Case("Einsum", x(2000, 128), x(2000, 128), equation="ij,ij->i")
    yield Case("Einsum", x(512), x(512), equation="i,j->ij")
    yield Case("GroupedMatMul", x(64, 256), w(8, 256, 256), indices(8, 64, 2), opset=NEWEST_OPSET)
    yield Case("Det", x(5000, 3, 3))
    yield Case("Det", x(64, 64, low=-0.5, high=0.5))


def convolutions() -> Iterator[Case]:
    for image, kernel, options in [
        (x(1, 3, 224, 224), w(32, 3, 3, 3), window(3, 2, 1)),
        (x(1, 3, 224, 224), w(192, 3, 16, 16), window(16, 16)),
        (x(1, 1, 240, 320), w(16, 1, 3, 3), window(3, 1, 1)),
        (x(1, 1, 240, 320), w(1, 1, 5, 5), window(5, 1, 2)),
        (x(1, 3, 240, 320), w(3, 1, 7, 7), window(7, 1, 3) | {"group": 3}),
        (x(1, 32, 96, 96), w(3, 32, 3, 3), window(3, 1, 1)),
        (x(1, 64, 96, 96), w(1, 64, 1, 1), {}),
        (x(1, 64, 28, 28), w(64, 64, 3, 3), window(3, 1, 1)),
        (x(1, 64, 28, 28), x(64, 64, 3, 3), window(3, 1, 1)),
        (x(1, 64, 28, 28, dtype=f16), w(64, 64, 3, 3, dtype=f16), window(3, 1, 1)),
        (x(1, 32, 28, 28, dtype=f64), w(32, 32, 3, 3, dtype=f64), window(3, 1, 1) | {"opset": 22}),
        (x(*MAPS), w(128, 64, 1, 1), {}),
        (x(1, 144, 56, 56), w(144, 1, 3, 3), window(3, 1, 1) | {"group": 144}),
        (x(1, 32, 56, 56), w(64, 1, 3, 3), window(3, 1, 1) | {"group": 32}),
        (x(1, 128, 28, 28), w(128, 4, 3, 3), window(3, 1, 1) | {"group": 32}),
        (x(1, 1, 16_000), w(128, 1, 10), window(10, 5, rank=1)),
        (x(1, 1, 32_000), w(258, 1, 256), window(256, 128, rank=1)),
        (x(1, 32, 8000), w(1, 32, 7), window(7, 1, 3, rank=1)),
        (x(1, 256, 400), w(256, 1, 31), window(31, 1, 15, rank=1) | {"group": 256}),
        (x(1, 8, 16, 24, 24), w(16, 8, 3, 3, 3), window(3, 1, 1, rank=3)),
    ]:
        yield Case("Conv", image, kernel, **options)
    yield Case("com.microsoft.FusedConv", x(*MAPS), w(64, 64, 1, 1), w(64), activation="Relu")
    for image, kernel, options in [
        (x(1, 1026, 100), w(1026, 1, 1024), window(1024, 256, rank=1)),
        (x(1, 128, 200), w(128, 64, 16), window(16, 8, 4, rank=1)),
        (x(1, 256, 1000), w(256, 1, 16), window(16, 8, rank=1)),
        (x(1, 64, 28, 28), w(64, 32, 2, 2), window(2, 2)),
        (x(1, 16, 128, 128), w(16, 1, 2, 2), window(2, 2)),
        (x(1, 64, 32, 32), w(64, 3, 4, 4), window(4, 2, 1)),
        (x(1, 21, 32, 32), w(21, 1, 16, 16), window(16, 8, 4) | {"group": 21}),
    ]:
        yield Case("ConvTranspose", image, kernel, **options)
    yield Case("CausalConvWithState", x(1, 512, 128), w(512, 1, 4), outputs=2, opset=27)
    yield Case("DeformConv", x(1, 32, 28, 28), w(32, 32, 3, 3), x(1, 18, 28, 28), pads=[1] * 4)
    yield Case("Col2Im", x(1, 32 * 9, 56 * 56), [56, 56], [3, 3], pads=[1] * 4)
    yield Case("Col2Im", x(1, 3 * 256, 196), [224, 224], [16, 16], strides=[16, 16])
    yield Case("Col2Im", x(1, 1024, 200), [1, 51_968], [1, 1024], strides=[1, 256])


def pools() -> Iterator[Case]:
    for op in ("MaxPool", "AveragePool"):
        for image, options in [
            (x(1, 64, 112, 112), window(3, 2, 1)),
            (x(*MAPS), window(2, 2)),
            (x(1, 256, 20, 20), window(5, 1, 2)),
            (x(1, 1, 480, 640), window(9, 1, 4)),
            (x(1, 3, 240, 320), window(2, 2)),
            (x(1, 512, 14, 14), window(7, 7)),
            (x(16, 128, 100), window(100, rank=1)),
            (x(1, 64, 4000), window(4, 4, rank=1)),
            (x(1, 7, 10_000), window(25, 1, 12, rank=1)),
            (x(1, 8, 16, 48, 48), window(2, 2, rank=3)),
        ]:
            yield Case(op, image, **options)
    yield Case("MaxPool", x(*MAPS, dtype=u8, low=0, high=256), **window(3, 2, 1))
    yield Case("MaxPool", x(*MAPS, dtype=f64), **window(2, 2))
    yield Case("MaxPool", x(*MAPS), storage_order=0, outputs=2, **window(2, 2))
    yield Case("MaxUnpool", x(1, 64, 28, 28), distinct(64 * 56 * 56, 1, 64, 28, 28), **window(2, 2))
    yield Case("LpPool", x(*MAPS), **window(3, 2))
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield Case(op, x(*MAPS))
        yield Case(op, x(1, 2048, 7, 7))


def sampling() -> Iterator[Case]:
    for image, scales in [
        (x(1, 128, 20, 20), [1.0, 1.0, 2.0, 2.0]),
        (x(1, 3, 480, 640), [1.0, 1.0, 0.375, 0.375]),
        (x(1, 21, 32, 32), [1.0, 1.0, 8.0, 8.0]),
        (x(1, 120, 160, 3), [1.0, 2.0, 2.0, 1.0]),
        (x(1, 240, 320, 3, dtype=u8, low=0, high=256), [1.0, 1.5, 1.5, 1.0]),
    ]:
        for mode in ("nearest", "linear"):
            yield Case("Resize", image, None, scales, mode=mode, is_coarse=image.dtype == u8)
    yield Case("Resize", x(1, 128, 500), None, [1.0, 1.0, 4.0])
    yield Case("Resize", x(1, 3, 120, 160), None, [1.0, 1.0, 2.0, 2.0], mode="cubic")
    yield Case(
        "Resize", x(1, 3, 480, 640), None, [1.0, 1.0, 0.25, 0.25], mode="linear", antialias=1
    )
    yield Case("Upsample", x(1, 64, 40, 40), [1.0, 1.0, 2.0, 2.0], opset=9)
    for image, places in [(x(1, 3, 128, 160), (1, 128, 160)), (x(8, 32, 40, 40), (8, 300, 4))]:
        for mode in ("linear", "nearest"):
            yield Case("GridSample", image, x(*places, 2, low=-1, high=1), mode=mode)
    yield Case("AffineGrid", x(2, 2, 3), [2, 3, 128, 160])
    corners = np.array([0, 0, 25, 25])
    boxes = Operand((50, 4), np.float32, lambda u: u * 24 + corners)
    for ratio in (2, 0):
        options: dict[str, Any] = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
        yield Case("RoiAlign", x(1, 128, 50, 50), boxes, indices(1, 50), **options)
    regions = Operand((50, 5), np.float32, lambda u: np.insert(u[:, 1:] * 24 + corners, 0, 0, 1))
    yield Case("MaxRoiPool", x(1, 128, 50, 50), regions, pooled_shape=[7, 7])


def attention() -> Iterator[Case]:
    heads, one, cache = x(1, 8, 128, 64), x(1, 8, 1, 64), x(1, 8, 512, 64)
    yield Case("Attention", heads, heads, heads, opset=23)
    yield Case("Attention", heads, heads, heads, is_causal=1, opset=23)
    yield Case("Attention", one, cache, cache, opset=23)
    yield Case("ai.onnx.preview.FlexAttention", heads, heads, heads, opset=26)
    tokens, table = x(1, 128, 256), w(512, 32)
    yield Case("com.microsoft.Attention", tokens, w(256, 768), w(768), num_heads=4)
    yield Case("com.microsoft.MultiHeadAttention", tokens, tokens, tokens, num_heads=4)
    for new, past in ((128, 0), (1, 511)):
        keys, kept = x(1, new, 128), x(1, 2, past, 64) if past else None
        lengths = given(np.array([new + past - 1], i32)), given(np.array(new + past, i32))
        operands = (x(1, new, 512), keys, keys, kept, kept, *lengths)
        options: dict[str, Any] = {"num_heads": 8, "kv_num_heads": 2, "outputs": 3}
        yield Case("com.microsoft.GroupQueryAttention", *operands, **options)
    places = indices(512, 1, 128)
    for interleaved in (0, 1):
        options = {"interleaved": interleaved}
        yield Case("RotaryEmbedding", heads, table, table, places, opset=23, **options)
    yield Case("com.microsoft.RotaryEmbedding", heads, places, table, table)
    small = x(1, 64, 256, low=-0.1, high=0.1)
    gates = x(1, 64, 4, low=-1, high=0), x(1, 64, 4, low=0, high=1)
    options = {"q_num_heads": 4, "kv_num_heads": 4, "outputs": 2, "opset": 27}
    yield Case("LinearAttention", small, small, small, None, *gates, **options)
    ids = indices(2000, 1, 128, dtype=i32), indices(2, 1, 128, dtype=i32)
    tables = w(2000, 384), w(512, 384), w(2, 384), w(384), w(384)
    yield Case("com.microsoft.EmbedLayerNormalization", *ids, *tables, outputs=2)


def recurrent() -> Iterator[Case]:
    for op, gates in (("RNN", 1), ("GRU", 3), ("LSTM", 4)):
        for steps, batch, size, ways in [
            (100, 1, 128, 1),
            (25, 8, 128, 2),
            (200, 1, 32, 1),
            (300, 1, 8, 1),
        ]:
            matrix = w(ways, gates * size, size)
            operands = x(steps, batch, size), matrix, matrix, w(ways, 2 * gates * size)
            direction = "forward" if ways == 1 else "bidirectional"
            yield Case(op, *operands, hidden_size=size, direction=direction)


def cases() -> list[Case]:
    return [*products(), *convolutions(), *pools(), *sampling(), *attention(), *recurrent()]
