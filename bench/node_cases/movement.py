"""Shapes, movement, indexing and encoding."""

from collections.abc import Iterator

import numpy as np

from .case import Case, distinct, f16, given, i32, i64, indices, mask, u8, w, x

MAPS = (1, 64, 56, 56)
END = 1 << 40


def shapes() -> Iterator[Case]:
    yield Case("Identity", x(*MAPS))
    yield Case("Flatten", x(*MAPS))
    yield Case("Reshape", x(*MAPS), [64, -1])
    yield Case("Squeeze", x(*MAPS), [0])
    yield Case("Unsqueeze", x(*MAPS), [0])
    yield Case("ConstantOfShape", given(np.array(MAPS)))
    yield Case("Range", 0, given(np.array(100_000)), 1)
    yield Case("Expand", x(1, 1, 768), [4, 128, 768])
    yield Case("Expand", x(50_000, 1), [50_000, 4])
    yield Case("Expand", x(1, 4, 1, 256, 64), [1, 4, 3, 256, 64])
    yield Case("Expand", mask(2, 1, 1, 256), [2, 4, 256, 256])
    yield Case("Tile", x(1, 64, 768), [4, 1, 1])
    yield Case("Tile", x(20_000, 3), [1, 4])
    yield Case("Tile", x(1, 16, 32, 32), [1, 1, 4, 4])


def transposes() -> Iterator[Case]:
    for operand, perm in [
        (x(1024, 1024), [1, 0]),
        (x(1, 84, 8400), [0, 2, 1]),
        (x(700, 300, dtype=i64), [1, 0]),
        (x(768, 512, dtype=f16), [1, 0]),
        (x(100_000, 2), [1, 0]),
        (x(*MAPS), [0, 2, 3, 1]),
        (x(1, 56, 56, 64, dtype=u8, low=0), [0, 3, 1, 2]),
        (x(1, 3, 480, 640), [0, 2, 3, 1]),
        (x(1, 480, 640, 3), [0, 3, 1, 2]),
        (x(1, 480, 640, 3, dtype=u8, low=0), [0, 3, 1, 2]),
        (x(1, 3, 480, 640, dtype=u8, low=0), [0, 2, 3, 1]),
        (x(2, 128, 12, 64), [0, 2, 1, 3]),
        (x(2, 128, 12, 64), [0, 2, 3, 1]),
        (x(1, 2, 58, 28, 28), [0, 2, 1, 3, 4]),
        (x(1, 3, 85, 40, 40), [0, 1, 3, 4, 2]),
        (x(1, 8, 7, 8, 7, 96), [0, 1, 3, 2, 4, 5]),
        (x(200, 300, 4), [1, 0, 2]),
    ]:
        yield Case("Transpose", operand, perm=perm)
    for mode in ("DCR", "CRD"):
        yield Case("DepthToSpace", x(1, 64, 64, 64), blocksize=2, mode=mode)
    yield Case("DepthToSpace", x(1, 27, 120, 160), blocksize=3, mode="CRD")
    yield Case("SpaceToDepth", x(1, 3, 320, 320), blocksize=2)


def pieces() -> Iterator[Case]:
    yield Case("Concat", x(*MAPS), x(*MAPS), axis=1)
    yield Case("Concat", x(1, 12, 511, 64), x(1, 12, 1, 64), axis=2)
    yield Case("Concat", x(1, 12, 256, 32), x(1, 12, 256, 32), axis=-1)
    yield Case("Concat", *[x(50_000, 1)] * 4, axis=1)
    yield Case("Concat", x(25_200, 2), x(25_200, 2), x(25_200, 81), axis=1)
    yield Case("Concat", x(200_000, 3), x(200_000, 1), axis=1)
    yield Case("Split", x(1, 128, 2304), axis=2, num_outputs=3, outputs=3)
    yield Case("Split", x(50_000, 4), axis=1, num_outputs=4, outputs=4)
    yield Case("Slice", x(*MAPS), [16], [48], [1])
    yield Case("Slice", x(*MAPS), [1, 1], [-1, -1], [2, 3])
    yield Case("Slice", x(1, 3, 640, 640), [0, 1], [END, END], [2, 3], [2, 2])
    yield Case("Slice", x(25_200, 85), [0], [4], [1])
    yield Case("Slice", x(480, 640, 3, dtype=u8, low=0), [-1], [-END], [2], [-1])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield Case("Pad", x(*MAPS), [0, 0, 1, 1, 0, 0, 1, 1], mode=mode)
    for mode in ("constant", "reflect"):
        yield Case("Pad", x(1, 224, 224, 3), [0, 3, 3, 0, 0, 3, 3, 0], mode=mode)
        yield Case("Pad", x(1, 1, 160_000), [0, 0, 200, 0, 0, 200], mode=mode)
    yield Case("Pad", x(100_000, 3), [0, 0, 0, 1])
    yield Case("CenterCropPad", x(256, 340, 3), [224, 224], axes=[0, 1])
    yield Case("Trilu", x(512, 512))
    yield Case("Trilu", x(12, 128, 128, dtype=i64), upper=0)
    yield Case("ReverseSequence", x(100, 8, 256), indices(100, 8))


def indexing() -> Iterator[Case]:
    yield Case("Gather", w(8000, 384), indices(8000, 4, 128))
    yield Case("Gather", x(256, 1000), indices(1000, 300), axis=1)
    yield Case("Gather", x(100_000), indices(100_000, 100_000))
    yield Case("Gather", x(50_000, 3), indices(50_000, 50_000, dtype=i32))
    yield Case("Gather", x(25_200, 85), 4, axis=1)
    yield Case("Gather", x(3, 1, 12, 197, 64), 1)
    yield Case("Gather", x(240, 320, 3), [2, 1, 0], axis=2)
    yield Case("GatherElements", x(256, 1000), indices(1000, 256, 500), axis=1)
    yield Case("GatherElements", x(1000, 256), indices(1000, 500, 256), axis=0)
    yield Case("GatherElements", x(1, 8400, 80), indices(8400, 1, 300, 80), axis=1)
    yield Case("GatherElements", x(512, 4000), indices(4000, 512, 1), axis=1)
    yield Case("GatherElements", x(1000, 1000), indices(1000, 1000, 1000), axis=1)
    yield Case("GatherND", x(64, 64, 256), indices(64, 2000, 2))
    yield Case("GatherND", x(300, 300), indices(300, 50_000, 2))
    yield Case("GatherND", x(8, 512, 128), indices(512, 8, 100, 1), batch_dims=1)
    for reduction in ("none", "add", "max"):
        rows = distinct(4000, 1000, 1)
        yield Case("ScatterND", x(4000, 128), rows, x(1000, 128), reduction=reduction)
    yield Case("ScatterND", x(300_000), distinct(300_000, 50_000, 1), x(50_000))
    yield Case("ScatterND", x(4000, 128), distinct(4000, 8, 1), x(8, 128), reduction="add")
    yield Case("ScatterElements", x(256, 1000), indices(1000, 256, 50), x(256, 50), axis=1)
    edges = indices(2000, 5000, 64)
    yield Case("ScatterElements", x(2000, 64), edges, x(5000, 64), reduction="add")
    yield Case("ScatterElements", x(2000, 256), indices(2000, 10, 256), x(10, 256))
    yield Case("Scatter", x(256, 1000), indices(1000, 256, 50), x(256, 50), axis=1, opset=10)
    yield Case("TensorScatter", x(1, 8, 512, 64), x(1, 8, 1, 64), indices(500, 1), opset=24)


def encoding() -> Iterator[Case]:
    yield Case("OneHot", indices(1000, 256), 1000, [0.0, 1.0])
    yield Case("OneHot", indices(5, 50_000), 5, [0.0, 1.0])
    yield Case("EyeLike", x(512, 512))
    yield Case("Hardmax", x(256, 1000))
    yield Case(
        "TfIdfVectorizer",
        indices(1000, 16, 100),
        mode="TF",
        min_gram_length=1,
        max_gram_length=2,
        max_skip_count=0,
        ngram_counts=[0, 1000],
        ngram_indexes=list(range(1500)),
        pool_int64s=list(range(1000)) * 2,
    )


def by_data() -> Iterator[Case]:
    yield Case("NonZero", mask(300, 400))
    yield Case("NonZero", x(100_000))
    yield Case("Compress", x(8400, 84), mask(8400), axis=0)
    yield Case("Compress", x(100_000, 4), mask(100_000), axis=0)
    yield Case("Compress", x(100_000), mask(100_000))
    yield Case("Unique", indices(1000, 20_000), outputs=4)
    boxes = x(1, 3000, 4, low=20, high=400)
    yield Case("NonMaxSuppression", boxes, x(1, 4, 3000), [100], [0.5], [1.0], center_point_box=1)


def cases() -> list[Case]:
    return [*shapes(), *transposes(), *pieces(), *indexing(), *encoding(), *by_data()]
