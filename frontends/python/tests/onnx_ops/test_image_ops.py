"""Windows and sampling, with seeded mixes of their attributes."""

from itertools import product

import numpy as np
import pytest

f16, f32, i64, u8 = np.float16, np.float32, np.int64, np.uint8
MAPPINGS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
MAPPINGS += ["asymmetric", "tf_crop_and_resize"]


def windows(draw, axes):
    def each(low, high, count=axes):
        return draw.ints(low, high, count).tolist()

    return {"kernel_shape": each(2, 4), "strides": each(1, 4), "pads": each(0, 2, 2 * axes)}


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_pools(node, draw, axes):
    for _ in range(8):
        x = draw.ints(-3, 3, 2, 3, *[7, 6, 5][:axes], dtype=f32)  # With many ties.
        options = windows(draw, axes) | {"ceil_mode": draw.one_of(0, 1)}
        options["dilations"] = draw.ints(1, 3, axes).tolist()
        order = draw.one_of(0, 1)
        node("MaxPool", x, outputs=2, storage_order=order, **options).matches_runtime()
        node("LpPool", x, p=draw.one_of(1, 2, 3), **options).matches_runtime()
        node("AveragePool", x, **options).matches_runtime()
    node("GlobalLpPool", x, p=3, opset=13).matches_runtime()


def test_the_index_of_a_maximum_is_never_in_the_padding(node):
    x = f32([[[-np.inf, 1, np.nan, 0, -1]]])
    pool = node("MaxPool", x, kernel_shape=[2], strides=[2], pads=[1, 0], outputs=2)
    pool.gives(f32([[[-np.inf, np.nan, 0]]]), i64([[[0, 2, 3]]]))


def test_unpooling_undoes_pooling(node, draw):
    options = {"kernel_shape": [2, 3], "strides": [2, 3]}
    y, places = node("MaxPool", draw(2, 3, 4, 6), outputs=2, **options).run()
    node("MaxUnpool", y, places, **options).matches_runtime()
    node("MaxUnpool", y, places + 99, **options).is_refused("out of range")


def test_transposed_convolutions(node, draw):
    for _ in range(12):
        options = windows(draw, 2)
        x, w = draw(1, 4, 3, 4), draw(4, 3, *options["kernel_shape"])
        options["output_padding"] = [int(draw.ints(0, s)) for s in options["strides"]]
        node("ConvTranspose", x, w, draw(6), group=2, **options).matches_runtime()
    # Some exporters list the batch and the channels too, which the runtime refuses.
    w = draw(4, 2, 3, 3)
    expected = node("ConvTranspose", x, w, output_shape=[4, 5]).runtime_outputs()
    for shape in ([4, 5], [1, 2, 4, 5]):
        node("ConvTranspose", x, w, output_shape=shape).gives(*expected)


def test_columns_and_deformed_windows(node, draw):
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 1, 2]}
    node("Col2Im", draw(2, 12, 12), [5, 6], [2, 3], **options).matches_runtime()
    operands = draw(2, 4, 5, 6), draw(6, 2, 2, 3), draw(2, 24, 3, 4) * 2, draw(6), draw(2, 12, 3, 4)
    node("DeformConv", *operands, group=2, offset_group=2, **options).matches_reference()


@pytest.mark.parametrize(
    ("mode", "mapping"), list(product(["nearest", "linear", "cubic"], MAPPINGS))
)
def test_resize(node, draw, mode, mapping):
    for _ in range(8):
        options = {"mode": mode, "coordinate_transformation_mode": mapping, "axes": [2, 1]}
        options["extrapolation_value"] = 7.0
        if mode == "nearest":
            options["nearest_mode"] = draw.one_of("floor", "ceil", "round_prefer_ceil")
        else:
            options |= {"antialias": draw.one_of(0, 1), "exclude_outside": draw.one_of(0, 1)}
            options["cubic_coeff_a"] = draw.one_of(-0.5, -0.75)
        scales = [draw.one_of(0.375, 0.55, 1.25, 2.0) for _ in range(2)]
        target = draw.one_of((scales,), (None, draw.ints(2, 13, 2).tolist()))
        crop = [0.13, -0.21, 0.87, 1.11]
        resize = node("Resize", draw(2, 8, 7), crop, *target, **options)
        if (mode, mapping) == ("nearest", "pytorch_half_pixel"):
            # From 7 to 9, output 4 lies exactly on element 3. ONNX's evaluator falls short of it.
            resize.matches_runtime()
        else:
            resize.matches_reference()


def test_older_resizes(node, draw):
    x = draw(1, 2, 5, 7)
    for mode, scales in product(["nearest", "linear"], [[0.6, 0.45], [1.7, 2], [0.6, 1.5]]):
        node("Resize", x, [1.0, 1, *scales], mode=mode, opset=10).matches_runtime()
    node("Upsample", x, scales=[1.0, 1.0, 2.5, 2.0], mode="linear", opset=7).matches_runtime()
    nothing = np.zeros(0, f32)
    old = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "opset": 11}
    node("Resize", x, nothing, nothing, [1, 2, 3, 4], **old).matches_runtime()


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resized_integers_are_rounded(node, draw, mode):
    x = draw.ints(0, 256, 1, 1, 4, 5, dtype=u8)
    node("Resize", x, None, [1.0, 1, 2, 2], mode=mode).matches_reference()


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(node, draw, mode, padding):
    for corners in (0, 1):
        options = {"mode": mode, "padding_mode": padding, "align_corners": corners}
        node("GridSample", draw(2, 3, 4, 5), draw(2, 6, 7, 2) * 2, **options).matches_runtime()
        if (mode, padding) == ("cubic", "border"):
            continue  # The reference clamps the position too. The runtime clamps only the taps.
        node("GridSample", draw(1, 1, 2, 3, 2), draw(1, 2, 2, 2, 3), **options).matches_reference()


def test_a_grid_may_be_infinite(node):
    grid = f32([[[[np.inf, 0], [0, -np.inf], [3e38, 0]]]])
    x = f32([[[[1, 2]]]])
    node("GridSample", x, grid).gives(f32([[[[0, 0, 0]]]]))
    node("GridSample", x, grid, padding_mode="border").gives(f32([[[[2, 1.5, 2]]]]))


def test_affine_grid(node, draw):
    for corners, size in product([0, 1], [[2, 1, 3, 4], [2, 1, 2, 3, 4]]):
        theta = draw(2, len(size) - 2, len(size) - 1)
        node("AffineGrid", theta, size, align_corners=corners, opset=20).matches_runtime()


def regions(draw):
    """Some are reversed, and some reach past the image."""
    corners = draw(12, 2) * 8 + 6
    return np.concatenate([corners, corners + draw(12, 2) * 9 + 9], 1)


@pytest.mark.parametrize(("mode", "ratio"), list(product(["avg", "max"], [0, 2])))
def test_roi_align(node, draw, mode, ratio):
    options = {"mode": mode, "sampling_ratio": ratio, "spatial_scale": 0.5}
    options |= {"output_height": 3, "output_width": 2}
    x, boxes, images = draw(2, 3, 9, 11), regions(draw), draw.ints(0, 2, 12)
    node("RoiAlign", x, boxes, images, opset=10, **options).matches_runtime()
    boxes[:, 2:] = np.maximum(boxes[:, :2], boxes[:, 2:])
    node("RoiAlign", x, boxes, images, opset=16, **options).matches_runtime()
    node("RoiAlign", x, boxes, images + 1, opset=16, **options).is_refused("out of range")


def test_max_roi_pool(node, draw):
    for scale in (0.5, 1.0):
        boxes = np.concatenate([draw.ints(0, 2, 12, 1, dtype=f32), regions(draw)], 1)
        options = {"pooled_shape": [3, 2], "spatial_scale": scale, "opset": 13}
        node("MaxRoiPool", draw(2, 3, 9, 11), boxes, **options).matches_runtime()


def test_f16_is_rounded_once(node, draw):
    x = draw(1, 2, 6, 6, dtype=f16)
    for op, operands, options in [
        ("GridSample", [x, draw(1, 3, 3, 2, dtype=f16)], {"mode": "cubic"}),
        ("Resize", [x, None, [1.0, 1, 1.5, 1.5]], {"mode": "cubic"}),
        ("LpPool", [x * 200], {"kernel_shape": [3, 3]}),
        ("Det", [x], {}),
        ("DFT", [x.reshape(1, 36, 2)], {}),
    ]:
        wide = [o.astype(f32) if isinstance(o, np.ndarray) else o for o in operands]
        expected = node(op, *wide, **options).run()[0].astype(f16)
        np.testing.assert_array_equal(node(op, *operands, **options).run()[0], expected, op)


@pytest.mark.parametrize(("up", "down"), [(1, 3), (2, 3), (3, 5), (4, 5), (7, 10), (11, 10)])
def test_nearest_takes_the_element_that_a_position_is_exactly_on(node, up, down):
    x, i = np.arange(180, dtype=f32), np.arange(180 * up // down)
    # Each position is top / bottom.
    mappings = {"asymmetric": (i * down, up), "half_pixel": ((2 * i + 1) * down - up, 2 * up)}
    for mapping, (top, bottom) in mappings.items():
        for rounding, index in {
            "floor": top // bottom,
            "ceil": -(-top // bottom),
            "round_prefer_ceil": (2 * top + bottom) // (2 * bottom),
            "round_prefer_floor": -((bottom - 2 * top) // (2 * bottom)),
        }.items():
            options = {"coordinate_transformation_mode": mapping, "nearest_mode": rounding}
            for target in ([up / down],), (None, [len(i)]):
                node("Resize", x, None, *target, **options).gives(x[index.clip(0, 179)])
    old = -(-i * down // up) if up < down else i * down // up
    node("Resize", x, [up / down], opset=10).gives(x[old])
