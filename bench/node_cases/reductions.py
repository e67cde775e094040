"""Reductions, ordering, softmax and the norms."""

from collections.abc import Iterator

from .case import NEWEST_OPSET, Case, f16, f32, f64, i32, i64, indices, positive, w, x

TOKENS = (1, 256, 768)
MAPS = (1, 64, 56, 56)

AXES = [
    (TOKENS, [2]),
    (TOKENS, [1]),
    (MAPS, [1]),
    ((8, 512, 7, 7), [2, 3]),
    ((8, 32, 28, 28), [0, 2, 3]),
    ((100_000, 3), [1]),
    ((100_000, 3), [0]),
    ((20_000, 16), [1]),
    ((2000, 30, 4), [1]),
    ((300_000,), [0]),
]


def sums() -> Iterator[Case]:
    for op in ("ReduceSum", "ReduceMax"):
        for shape, axes in AXES:
            yield Case(op, x(*shape), axes)
        for dtype in (f16, f64, i32, i64):
            yield Case(op, x(*TOKENS, dtype=dtype), [2])
    yield Case("ReduceSum", x(*TOKENS, dtype=f64), [1])
    yield Case("ReduceMean", x(*TOKENS, dtype=f64), [2])
    yield Case("ReduceMean", x(32, 2048, 7, 7), [2, 3])
    for op in ("Mean", "Min", "Prod", "SumSquare", "L1", "L2", "LogSum", "LogSumExp"):
        for shape, axes in (AXES[0], AXES[2], AXES[5]):
            yield Case(f"Reduce{op}", x(*shape, low=0.9, high=1.1), axes)
    for operand, axis in [
        (x(*TOKENS), 2),
        (x(*TOKENS), 1),
        (x(64, 2048, dtype=i64), 1),
        (x(200_000, dtype=f64), 0),
        (x(50_000, 4), 0),
    ]:
        yield Case("CumSum", operand, axis)
    yield Case("CumProd", x(*TOKENS, low=0.9, high=1.1), 2, opset=26)
    yield Case("LogCumSumExp", x(64, 768), axis=1, opset=NEWEST_OPSET)


def ordering() -> Iterator[Case]:
    for operand, axis in [
        (x(4, 50_257), 1),
        (x(1, 21, 128, 128), 1),
        (x(8400, 80), 1),
        (x(100_000, 3), 1),
        (x(256, 1000, dtype=f64), 1),
        (x(256, 1000, dtype=i32, high=1000), 1),
    ]:
        yield Case("ArgMax", operand, axis=axis)
    yield Case("ArgMin", x(1000, 256), axis=1)
    yield Case("ArgMin", x(1000, 256), axis=0, select_last_index=1)
    for operand, k, axis in [
        (x(1, 50_257), 50, 1),
        (x(1_000_000), 10, 0),
        (x(64, 1000), 5, 1),
        (x(64, 1000), 1, 1),
        (x(4096, 8), 2, 1),
        (x(50_000, 4), 1, 1),
        (x(1, 25_200), 1000, 1),
        (x(20_000), 20_000, 0),
        (x(500, 256), 10, 0),
        (x(64, 1000, dtype=f64), 20, 1),
        (x(64, 1000, dtype=i64, high=100), 20, 1),
    ]:
        yield Case("TopK", operand, [k], axis=axis, outputs=2)


def softmaxes() -> Iterator[Case]:
    for op in ("Softmax", "LogSoftmax"):
        for operand, axis in [
            (x(12, 128, 128), -1),
            (x(4, 50_257), -1),
            (x(1, 21, 128, 128), 1),
            (x(50_000, 2), -1),
            (x(1, 16, 4, 8400), 1),
            (x(256, 1000, dtype=f64), -1),
        ]:
            yield Case(op, operand, axis=axis)
    yield Case("Softmax", x(48, 49, 49))
    yield Case("Softmax", x(12, 128, 128, dtype=f16))
    for op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
        yield Case(op, x(256, 1000), indices(1000, 256))
        yield Case(op, x(2, 21, 64, 64), indices(21, 2, 64, 64))


def norms() -> Iterator[Case]:
    for shape, dtype in [(TOKENS, f32), (TOKENS, f16), (TOKENS, f64), ((10_000, 16), f32)]:
        scale = w(shape[-1], dtype=dtype)
        yield Case("LayerNormalization", x(*shape, dtype=dtype), scale, scale)
        yield Case("RMSNormalization", x(*shape, dtype=dtype), scale, opset=23)
    yield Case("SimplifiedLayerNormalization", x(*TOKENS), w(768), axis=-1, epsilon=1e-5)
    skipped = (x(*TOKENS), x(*TOKENS), w(768))
    yield Case("com.microsoft.SkipLayerNormalization", *skipped, w(768), epsilon=1e-5)
    yield Case("com.microsoft.SkipSimplifiedLayerNormalization", *skipped, epsilon=1e-5)
    for shape, dtype in [(MAPS, f32), ((8, 512, 7, 7), f32), ((4096, 32), f32), (MAPS, f64)]:
        vector = w(shape[1], dtype=dtype, low=0.5, high=2)
        yield Case("BatchNormalization", x(*shape, dtype=dtype), *[vector] * 4)
    for shape in (MAPS, (1, 256, 400), (8, 512, 7, 7)):
        vector = w(shape[1])
        yield Case("InstanceNormalization", x(*shape), vector, vector)
        yield Case("GroupNormalization", x(*shape), vector, vector, num_groups=32)
    yield Case("LRN", x(*MAPS), size=5)
    yield Case("MeanVarianceNormalization", x(4, 16, 56, 56))
    yield Case("LpNormalization", x(*TOKENS))
    yield Case("LpNormalization", x(*MAPS), axis=1)
    yield Case("LpNormalization", positive(50_000, 3), p=1)


def cases() -> list[Case]:
    return [*sums(), *ordering(), *softmaxes(), *norms()]
