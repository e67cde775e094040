"""Colours, resizing and warps. Each works on a batch with the channels last."""

import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import samewise as sw
from keras.src.backend.common.standardization import standardize_data_format

from .. import random
from ..tensors import convert_to_tensor, floats, is_float, known, unsupported
from .linalg import solve
from .numpy import FOLDS
from .windows import depthwise_conv

scale_and_translate, sobel_edges = map(unsupported, ("scale_and_translate", "sobel_edges"))


def _cubic(x: Any) -> Any:
    near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
    return np.where(x < 1, near, far * (x < 2))


_KERNELS: dict[str, Any] = {
    "nearest": None,
    "bilinear": lambda x: np.maximum(1 - x, 0),
    "bicubic": _cubic,
    "lanczos3": lambda x: np.sinc(x) * np.sinc(x / 3) * (x < 3),
    "lanczos5": lambda x: np.sinc(x) * np.sinc(x / 5) * (x < 5),
}
_ORDERS = {"nearest": 0, "bilinear": 1}
_FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")


def _require(name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise ValueError(
            f"Invalid value for argument `{name}`. Expected one of {list(choices)}. "
            f"Received: {name}={value}"
        )


def _on_batch(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the last parameter `data_format`, and takes a single image too."""
    count = len(inspect.signature(function).parameters) - 1

    def call(images: Any, *args: Any, data_format: str | None = None, **kwargs: Any) -> Any:
        x = convert_to_tensor(images)
        if x.ndim not in (3, 4):
            raise ValueError(
                "Invalid images rank: expected rank 3 (single image) or rank 4 (batch of images). "
                f"Received input with shape: images.shape={x.shape}"
            )
        data_format = args[count] if len(args) > count else data_format
        is_first = standardize_data_format(data_format) == "channels_first"
        batch = x if x.ndim == 4 else x[None]
        y = function(sw.moveaxis(batch, 1, 3) if is_first else batch, *args[:count], **kwargs)
        y = sw.moveaxis(y, 3, 1) if is_first else y
        return y if x.ndim == 4 else y[0]

    return call


@_on_batch
def rgb_to_grayscale(x: Any) -> Any:
    if x.shape[-1] not in (1, 3):
        raise ValueError(f"Invalid channel size: expected 3 (RGB) or 1 (Grayscale), not {x.shape}")
    if x.shape[-1] == 1:
        return x
    return sw.sum(floats(x) * [0.2989, 0.587, 0.114], -1, keepdims=True).astype(x.dtype)


def _colours(x: Any) -> list[Any]:
    if not is_float(x):
        raise ValueError(f"Invalid images dtype: expected float dtype. Received: {x.dtype}")
    return sw.split(x, 3, -1)


@_on_batch
def rgb_to_hsv(x: Any) -> Any:
    red, green, blue = _colours(x)
    value = sw.max(x, -1, keepdims=True)
    spread = value - sw.min(x, -1, keepdims=True)
    unit = sw.where(spread > 0, spread, 1)
    others = sw.where(value == green, (blue - red) / unit + 2, (red - green) / unit + 4)
    hue = sw.where(value == red, (green - blue) / unit, others) / 6
    saturation = sw.where(value > 0, spread / sw.where(value > 0, value, 1), 0)
    return sw.concatenate([sw.where(hue < 0, hue + 1, hue), saturation, value], -1)


@_on_batch
def hsv_to_rgb(x: Any) -> Any:
    hue, saturation, value = _colours(x)
    sector = (hue * 6 + [5, 3, 1]) % 6
    return value * (1 - saturation * sw.clip(sw.minimum(sector, 4 - sector), 0, 1))


def _resize_axis(x: Any, axis: int, size: int, interpolation: str, antialias: bool) -> Any:
    ratio = x.shape[axis] / size
    centres = (np.arange(size) + 0.5) * ratio
    if interpolation == "nearest":
        return sw.take(x, centres.astype(np.int32), axis, out_of_range="clamp")
    distances = abs(centres[:, None] - 0.5 - np.arange(x.shape[axis]))
    weights = _KERNELS[interpolation](distances / (max(ratio, 1) if antialias else 1))
    # Only the taps that count are read, so that a NaN stays local and the work is linear.
    is_tap = weights != 0
    taps = np.argsort(~is_tap, 1, kind="stable")[:, : is_tap.sum(1).max()]
    shares = np.take_along_axis(weights / weights.sum(1, keepdims=True), taps, 1)
    read = sw.take(x, np.where(shares != 0, taps, taps[:, :1]), axis, out_of_range="clamp")
    return sw.sum(read * convert_to_tensor(shares[(..., *[None] * (3 - axis))], x.dtype), axis + 1)


@_on_batch
def resize(
    x: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
) -> Any:
    _require("interpolation", interpolation, _KERNELS)
    _require("fill_mode", fill_mode, ["constant"])
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError(
            "Only one of `pad_to_aspect_ratio` & `crop_to_aspect_ratio` can be `True`."
        )
    height, width = map(int, known(size, "image.resize"))
    fitting = x.shape[2] * height // width, x.shape[1] * width // height
    x = x if interpolation == "nearest" else floats(x)
    for axis, target, wanted in zip((1, 2), (height, width), fitting, strict=True):
        spare = x.shape[axis] - max(wanted, 1)
        if crop_to_aspect_ratio and spare > 0:
            x = sw.slice(x, axis, spare // 2, x.shape[axis] - spare)
        if pad_to_aspect_ratio and spare < 0:
            widths = [(-spare // 2 * (a == axis),) * 2 for a in range(4)]
            x = sw.pad(x, widths, convert_to_tensor(fill_value, x.dtype))
        if x.shape[axis] != target:
            x = _resize_axis(x, axis, target, interpolation, antialias)
    return x


def _sample(x: Any, coordinates: Sequence[Any], order: int, fill_mode: str, fill: Any) -> Any:
    """x at places along its first axes. Integer coordinates are taken to be in range."""
    _require("fill_mode", fill_mode, _FILL_MODES)
    fold = FOLDS[
        {"wrap": "wrap", "mirror": "reflect", "reflect": "symmetric"}.get(fill_mode, "edge")
    ]
    taps = []
    for place, size in zip(coordinates, x.shape, strict=False):
        if not is_float(place):
            taps.append([(place, 1, True)])
            continue
        low = sw.floor(place) if order else sw.round(place, "half_away_from_zero")
        weights = [1 - (place - low), place - low] if order else [1]
        indices = [low.astype("int32") + step for step in range(order + 1)]
        pairs = zip(indices, weights, strict=True)
        taps.append([(fold(i, size), weight, (i >= 0) & (i < size)) for i, weight in pairs])
    trailing = (..., *[None] * (x.ndim - len(taps)))
    terms = []
    for corner in itertools.product(*taps):
        indices, weights, inside = map(list, zip(*corner, strict=True))
        read = sw.index(x, ",".join("?" * len(taps)), *indices, out_of_range="clamp")
        if fill_mode == "constant":
            is_inside = functools.reduce(sw.logical_and, inside)
            read = sw.where(is_inside[trailing], read, convert_to_tensor(fill, x.dtype))
        terms.append(read * functools.reduce(sw.mul, weights)[trailing] if order else read)
    total = functools.reduce(sw.add, terms)
    return convert_to_tensor(total if is_float(x) else sw.round(total, "half_up"), x.dtype)


def map_coordinates(
    inputs: Any, coordinates: Any, order: int, fill_mode: str = "constant", fill_value: Any = 0.0
) -> Any:
    x, places = convert_to_tensor(inputs), floats(coordinates)
    _require("order", order, (0, 1))
    if places.ndim < 2 or len(places) != x.ndim:
        raise ValueError(f"Invalid coordinates of shape {places.shape} for inputs of {x.shape}")
    return _sample(x, list(places), order, fill_mode, fill_value)


def _warp(x: Any, rows: Any, columns: Any, interpolation: str, fill_mode: str, fill: Any) -> Any:
    _require("interpolation", interpolation, _ORDERS)
    samples = sw.arange(len(x), dtype="int32")[:, None, None]
    return _sample(x, [samples, rows, columns], _ORDERS[interpolation], fill_mode, fill)


def _pixels(x: Any) -> tuple[Any, Any]:
    return sw.arange(x.shape[1], dtype="f32")[:, None], sw.arange(x.shape[2], dtype="f32")


def _project(
    x: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: Any = 0,
) -> Any:
    transform = convert_to_tensor(transform, "float32")
    if transform.ndim not in (1, 2) or transform.shape[-1] != 8:
        raise ValueError(f"Invalid transform shape: expected (8,) or (N, 8), not {transform.shape}")
    a0, a1, a2, b0, b1, b2, c0, c1 = transform.reshape(-1, 8).T[..., None, None]
    row, column = _pixels(x)
    depth = c0 * column + c1 * row + 1
    source = (b0 * column + b1 * row + b2) / depth, (a0 * column + a1 * row + a2) / depth
    return _warp(x, *source, interpolation, fill_mode, fill_value)


affine_transform = _on_batch(_project)


def compute_homography_matrix(start_points: Any, end_points: Any) -> Any:
    """The eight numbers of the projection that takes each end point to its start point."""
    start, end = (convert_to_tensor(x, "float32") for x in (start_points, end_points))
    plane = sw.concatenate([end, sw.ones_like(end[..., :1])], -1)
    zeros = sw.zeros_like(plane)
    for_x = sw.concatenate([plane, zeros, -start[..., :1] * end], -1)
    for_y = sw.concatenate([zeros, plane, -start[..., 1:] * end], -1)
    wanted = sw.concatenate([start[..., 0], start[..., 1]], -1)
    return solve(sw.concatenate([for_x, for_y], -2), wanted)


@_on_batch
def perspective_transform(
    x: Any, start_points: Any, end_points: Any, interpolation: str = "bilinear", fill_value: Any = 0
) -> Any:
    transform = compute_homography_matrix(start_points, end_points)
    return _project(x, transform, interpolation, "constant", fill_value)


@_on_batch
def gaussian_blur(x: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0)) -> Any:
    y, sigmas = floats(x), floats(sigma)
    for axis, size in enumerate(map(int, known(kernel_size, "image.gaussian_blur"))):
        weights = sw.softmax(-sw.square((sw.arange(size) - (size - 1) / 2) / sigmas[axis]) / 2)
        shape = (size, 1) if axis == 0 else (1, size)
        kernel = sw.broadcast_to(weights.reshape(*shape, 1, 1), (*shape, x.shape[-1], 1))
        y = depthwise_conv(y, kernel.astype(y.dtype), 1, "same", "channels_last")
    return convert_to_tensor(y, x.dtype)


@_on_batch
def elastic_transform(
    x: Any,
    alpha: Any = 20.0,
    sigma: Any = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: Any = 0.0,
    seed: Any = None,
) -> Any:
    sigma = float(known(sigma, "image.elastic_transform's sigma"))
    noise = random.normal((*x.shape[:3], 2), stddev=sigma, dtype="float32", seed=seed)
    size = int(6 * sigma) | 1
    shifts = floats(alpha) * gaussian_blur(noise, (size, size), (sigma, sigma), "channels_last")
    row, column = _pixels(x)
    source = row + shifts[..., 0], column + shifts[..., 1]
    return _warp(x, *source, interpolation, fill_mode, fill_value)
