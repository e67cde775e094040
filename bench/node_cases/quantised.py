"""Ops on 8-bit and packed numbers."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .case import NEWEST_OPSET, Case, Operand, i8, i32, indices, mask, u8, w, x

MAPS = (1, 64, 56, 56)
SCALED = (0.02, u8(120))
WEIGHT_SCALED = (0.002, i8(0))
RESULT_SCALED = (0.05, u8(128))


def data(*shape: int) -> Operand:
    return x(*shape, dtype=u8, low=0, high=256)


def weights(*shape: int) -> Operand:
    return w(*shape, dtype=i8, low=-63, high=64)


def packed(*shape: int) -> Operand:
    return w(*shape, dtype=u8, low=0, high=256)


def scales(*shape: int) -> Operand:
    return w(*shape, low=0.01, high=0.03)


def conversions() -> Iterator[Case]:
    for domain in ("", "com.microsoft."):
        yield Case(f"{domain}QuantizeLinear", x(*MAPS), *SCALED)
        yield Case(f"{domain}DequantizeLinear", data(*MAPS), *SCALED)
    yield Case("QuantizeLinear", x(*MAPS), scales(64), packed(64))
    yield Case("DequantizeLinear", data(*MAPS), scales(64), packed(64))
    yield Case("DynamicQuantizeLinear", x(*MAPS), outputs=3)
    yield Case("Pack", indices(8, 512, 512, dtype=u8), bits=3, opset=NEWEST_OPSET)
    yield Case("Unpack", data(512, 192), 512, bits=3, opset=NEWEST_OPSET)
    blocks = indices(64, 18 * 4096, dtype=u8)
    yield Case("DequantizePacked", blocks, format="gguf:q4_0", shape=[4096, 32], opset=NEWEST_OPSET)
    table = packed(4000, 192), indices(4000, 1, 128), scales(4000, 12)
    yield Case("com.microsoft.GatherBlockQuantized", *table, bits=4, block_size=32)


def products() -> Iterator[Case]:
    for rows in (1, 128):
        a, b = data(rows, 768), weights(768, 768)
        yield Case("MatMulInteger", a, b, u8(120))
        yield Case("QLinearMatMul", a, *SCALED, b, *WEIGHT_SCALED, *RESULT_SCALED)
        yield Case("com.microsoft.DynamicQuantizeMatMul", x(rows, 768), b, 0.002)
        blocks = x(rows, 768), packed(768, 24, 16), scales(768, 24)
        yield Case("com.microsoft.MatMulNBits", *blocks, K=768, N=768, bits=4, block_size=32)
    yield Case("com.microsoft.MatMulIntegerToFloat", a, b, 0.02, 0.002, u8(120))
    yield Case("com.microsoft.QGemm", a, *SCALED, b, *WEIGHT_SCALED, None, *RESULT_SCALED)
    for image, kernel, group in [
        (data(1, 64, 28, 28), weights(64, 64, 3, 3), 1),
        (data(1, 3, 112, 112), weights(32, 3, 3, 3), 1),
        (data(1, 144, 56, 56), weights(144, 1, 3, 3), 144),
    ]:
        yield Case("ConvInteger", image, kernel, u8(120), group=group, pads=[1] * 4)
        operands = image, *SCALED, kernel, *WEIGHT_SCALED, *RESULT_SCALED
        yield Case("QLinearConv", *operands, group=group, pads=[1] * 4)
    operands = data(1, 56, 56, 64), *SCALED, weights(64, 64, 1, 1), *WEIGHT_SCALED, *RESULT_SCALED
    yield Case("com.microsoft.QLinearConv", *operands, channels_last=1)
    projection = data(1, 128, 256), weights(256, 768), w(768), 0.02, 0.002
    yield Case("com.microsoft.QAttention", *projection, None, u8(120), i8(0), num_heads=4)
    matrix, scaled = weights(1, 128, 512), ([0.002], np.zeros(1, i8))
    cell = x(50, 1, 128), matrix, matrix, *[None] * 5, *scaled, *scaled
    yield Case("com.microsoft.DynamicQuantizeLSTM", *cell, hidden_size=128)


def layers() -> Iterator[Case]:
    a = data(*MAPS), *SCALED
    kinds: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = [
        ("Add", (*a, *a, *RESULT_SCALED), {}),
        ("Mul", (*a, data(1, 64, 1, 1), *SCALED, *RESULT_SCALED), {}),
        ("Sigmoid", (*a, 1 / 256, u8(0)), {}),
        ("LeakyRelu", (*a, *RESULT_SCALED), {"alpha": 0.1}),
        ("Softmax", (data(256, 1000), *SCALED, 1 / 256, u8(0)), {"axis": -1, "opset_": 13}),
        ("AveragePool", (*a, *RESULT_SCALED), {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("GlobalAveragePool", (*a, *RESULT_SCALED), {}),
        ("Concat", (*RESULT_SCALED, *a, *a), {"axis": 1}),
        ("Where", (mask(*MAPS), *a, *a, *RESULT_SCALED), {}),
    ]
    for op, operands, options in kinds:
        yield Case(f"com.microsoft.QLinear{op}", *operands, **options)
    ids = indices(2000, 1, 128, dtype=i32), indices(2, 1, 128, dtype=i32)
    tables = packed(2000, 384), packed(512, 384), packed(2, 384), packed(384), packed(384)
    rest = None, *[0.01] * 5, *[u8(120)] * 5
    yield Case("com.microsoft.QEmbedLayerNormalization", *ids, *tables, *rest, outputs=2)


def cases() -> list[Case]:
    every = [*conversions(), *products(), *layers()]
    for case in every:
        case.is_coarse = True
    return every
