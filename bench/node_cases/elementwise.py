"""Arithmetic, functions, logic, casts and activations."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto as Types

from .case import NEWEST_OPSET, Case, f16, f32, f64, i32, i64, mask, positive, u8, w, x

TOKENS = (1, 256, 768)
MAPS = (1, 64, 56, 56)
PIXELS = (1, 240, 320, 3)

IN_F64 = "Abs Neg Floor Round Sign Sqrt Reciprocal Exp Log Sin Cos Tanh Sigmoid Relu"
ACTIVATIONS = "Celu Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Selu Shrink Softplus Softsign"

BROADCASTS = [
    (TOKENS, (768,)),
    (TOKENS, (1, 256, 1)),
    (MAPS, (64, 1, 1)),
    ((8, 512, 7, 7), (8, 512, 1, 1)),
    (PIXELS, (3,)),
    ((100_000, 4), (100_000, 1)),
    ((500, 1, 2), (1, 400, 2)),
    ((1, 12, 128, 128), (1, 1, 1, 128)),
    ((512, 1), (1, 512)),
    (TOKENS, ()),
]


def arithmetic() -> Iterator[Case]:
    for a, b in BROADCASTS:
        yield Case("Add", x(*a), x(*b))
    for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Mod"):
        for dtype in (f32, f16, f64, i32, i64) if op in ("Add", "Mul", "Div") else (f32, i64):
            options: dict[str, Any] = {"fmod": 1} if op == "Mod" and dtype == f32 else {}
            yield Case(op, x(*TOKENS, dtype=dtype), positive(*TOKENS, dtype=dtype), **options)
    yield Case("Div", x(*PIXELS), positive(3))
    yield Case("Div", positive(*TOKENS, dtype=i64), 7)
    for op in ("Sum", "Mean"):
        yield Case(op, x(*MAPS), x(*MAPS), x(*MAPS))
    for exponent in (2.0, 3.0, 0.5, -1.0, 1.7, positive(*MAPS)):
        yield Case("Pow", positive(*MAPS), exponent)
    yield Case("Pow", positive(*MAPS, dtype=f64), f64(2))
    yield Case("Pow", positive(*MAPS, dtype=i64), 2)


def functions() -> Iterator[Case]:
    for op in f"{IN_F64} Ceil Erf Tan Atan Sinh Cosh Asinh Acosh".split():
        draw = positive if op in ("Sqrt", "Log", "Acosh", "Reciprocal") else x
        for dtype in (f32, f64) if op in IN_F64.split() else (f32,):
            yield Case(op, draw(*TOKENS, dtype=dtype))
    for op in ("Asin", "Acos", "Atanh"):
        yield Case(op, x(*TOKENS, low=-0.9, high=0.9))
    for op in ("Expm1", "Log1p"):
        yield Case(op, positive(*TOKENS), opset=NEWEST_OPSET)
    for op in ("Tanh", "Sigmoid", "Relu", "Erf"):
        yield Case(op, x(*TOKENS, dtype=f16))
    yield Case("Abs", x(*TOKENS, dtype=i64))


def activations() -> Iterator[Case]:
    for op in (*ACTIVATIONS.split(), "ThresholdedRelu"):
        yield Case(op, x(*MAPS))
    yield Case("Gelu", x(*TOKENS), approximate="tanh")
    yield Case("Swish", x(*MAPS), opset=24)
    yield Case("Clip", x(*MAPS), 0.0, 6.0)
    yield Case("Clip", x(*MAPS, dtype=i64), 0, 2)
    yield Case("PRelu", x(*MAPS), w(64, 1, 1))
    yield Case("PRelu", x(*TOKENS), w(1))
    for op in ("SwiGLU", "GeGLU"):
        yield Case(op, x(*TOKENS), x(*TOKENS), opset=NEWEST_OPSET)
    for op in ("Gelu", "QuickGelu"):
        yield Case(f"com.microsoft.{op}", x(*TOKENS))
    for op in ("BiasGelu", "FastGelu"):
        yield Case(f"com.microsoft.{op}", x(*TOKENS), w(768))


def logic() -> Iterator[Case]:
    for op in ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"):
        yield Case(op, x(*TOKENS), x(*TOKENS))
        yield Case(op, x(512, 1, dtype=i64), x(1, 512, dtype=i64))
    yield Case("Equal", x(*TOKENS, dtype=i32), i32(0))
    for op in ("And", "Or", "Xor"):
        yield Case(op, mask(4, 512, 512), mask(4, 1, 512))
        yield Case(f"Bitwise{op}", x(*TOKENS, dtype=i32), x(*TOKENS, dtype=i32))
    yield Case("Not", mask(4, 512, 512))
    yield Case("BitwiseNot", x(*TOKENS, dtype=i32))
    for dtype in (u8, np.uint32):
        yield Case("BitShift", positive(*TOKENS, dtype=dtype), dtype(2), direction="RIGHT")
    yield Case("IsInf", x(*TOKENS))
    yield Case("IsNaN", x(*TOKENS))
    yield Case("Where", mask(*TOKENS), x(*TOKENS), x(*TOKENS))
    yield Case("Where", mask(1, 1, 128, 128), x(1, 12, 128, 128), -1e4)
    yield Case("Where", mask(50_000, 1), x(50_000, 4, dtype=i64), 0)


def casts() -> Iterator[Case]:
    for dtype, targets in [
        (f32, (Types.FLOAT16, Types.DOUBLE, Types.INT32, Types.INT64, Types.UINT8, Types.BOOL)),
        (f16, (Types.FLOAT,)),
        (f64, (Types.FLOAT, Types.INT64)),
        (u8, (Types.FLOAT, Types.INT32)),
        (i32, (Types.FLOAT, Types.INT64)),
        (i64, (Types.FLOAT, Types.INT32, Types.BOOL)),
    ]:
        for to in targets:
            yield Case("Cast", positive(*TOKENS, dtype=dtype), to=to)
    for to in (Types.FLOAT, Types.INT64):
        yield Case("Cast", mask(*TOKENS), to=to)
    yield Case("CastLike", x(*TOKENS), f16(0))
    yield Case("BitCast", x(*TOKENS), to=Types.INT32, opset=26)


def cases() -> list[Case]:
    return [*arithmetic(), *functions(), *activations(), *logic(), *casts()]
