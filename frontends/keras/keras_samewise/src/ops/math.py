"""Segments, ranks, special functions and Fourier transforms."""

import math
from typing import Any

import numpy as np
import samewise as sw

from ..tensors import convert_to_tensor, floats, is_float, known, unsupported
from .numpy import pad
from .table import of_floats, of_tensor

logsumexp = of_floats(lambda x, axis=None, keepdims=False: sw.logsumexp(x, axis, keepdims=keepdims))
rsqrt = of_floats(sw.rsqrt)
erf = of_floats(sw.erf)
erfinv = of_floats(sw.erfinv)
logdet = of_floats(lambda x: sw.log(sw.onnx_op("Det", x)))
extract_sequences = of_tensor(
    lambda x, sequence_length, sequence_stride: sw.sliding_windows(
        x, sequence_length, -1, sequence_stride
    )
)
erfc, gammainc, istft = map(unsupported, ("erfc", "gammainc", "istft"))


def _segments(reduction: str) -> Any:
    def reduce(data: Any, segment_ids: Any, num_segments: Any = None, sorted: bool = False) -> Any:
        x, ids = convert_to_tensor(data), convert_to_tensor(segment_ids, "int32")
        if num_segments is None:
            num_segments = np.max(known(ids, f"segment_{reduction} without num_segments")) + 1
        limits = (-math.inf, math.inf) if is_float(x) else _limits(x.dtype)
        neutral = {"sum": 0, "product": 1, "max": limits[0], "min": limits[1]}[reduction]
        start = sw.full((int(num_segments), *x.shape[ids.ndim :]), neutral, x.dtype)
        options = {"axis": 0, "batch_dims": 0, "reduction": reduction, "out_of_range": "drop"}
        return sw.apply("scatter", start, ids, x, **options)[0]

    return reduce


def _limits(dtype: Any) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


segment_sum, segment_prod = _segments("sum"), _segments("product")
segment_max, segment_min = _segments("max"), _segments("min")


def top_k(x: Any, k: int, sorted: bool = True, is_stable: bool = True) -> tuple[Any, Any]:
    values, indices = sw.top_k(convert_to_tensor(x), k)
    return values, indices.astype("int32")


def in_top_k(targets: Any, predictions: Any, k: int) -> Any:
    scores, classes = convert_to_tensor(predictions), convert_to_tensor(targets, "int32")
    own = sw.take_along_axis(scores, classes[..., None], -1, out_of_range="clamp")
    is_valid = (classes < scores.shape[-1]) & (own == own)[..., 0]
    return is_valid & (sw.sum(scores > own, -1) < k)


def cdist(x: Any, y: Any) -> Any:
    return sw.sqrt(sw.sum(sw.square(floats(x)[..., None, :] - floats(y)[..., None, :, :]), -1))


def _transform(x: Any, axes: tuple[int, ...], inverse: bool = False) -> Any:
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise ValueError(f"Input `x` should be a tuple of two tensors, real and imaginary: {x}")
    parts = tuple(map(floats, x))
    for axis in axes:
        parts = tuple(sw.fft(parts[0], parts[1], axis=axis, inverse=inverse))
    return parts


def fft(x: Any) -> Any:
    return _transform(x, (-1,))


def fft2(x: Any) -> Any:
    return _transform(x, (-1, -2))


def ifft2(x: Any) -> Any:
    return _transform(x, (-1, -2), inverse=True)


def rfft(x: Any, fft_length: int | None = None) -> Any:
    x = floats(x)
    length = fft_length or x.shape[-1]
    return tuple(part[..., : length // 2 + 1] for part in sw.fft(x, n=length))


def irfft(x: Any, fft_length: int | None = None) -> Any:
    real, imaginary = map(floats, x)
    length = fft_length or 2 * (real.shape[-1] - 1)
    # A frequency also stands for its mirror image, unless it is its own.
    bins = np.arange(real.shape[-1])
    counts = convert_to_tensor(
        (2 * bins <= length) * 1 + (bins > 0) * (2 * bins < length), real.dtype
    )
    return sw.fft(real * counts, imaginary * counts, n=length, inverse=True)[0]


def stft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: Any = "hann",
    center: bool = True,
) -> Any:
    x = floats(x)
    if fft_length < sequence_length:
        raise ValueError(f"{fft_length=} must equal or be larger than {sequence_length=}")
    if isinstance(window, str):
        if window not in ("hann", "hamming"):
            raise ValueError(f'A named `window` must be "hann" or "hamming". Received: {window}')
        window = (np.hanning if window == "hann" else np.hamming)(sequence_length + 1)[:-1]
    if center:
        x = pad(x, [(0, 0)] * (x.ndim - 1) + [(fft_length // 2,) * 2], "reflect")
    frames = sw.sliding_windows(x, fft_length, -1, sequence_stride)
    if window is not None:
        spare = fft_length - sequence_length
        frames *= sw.pad(convert_to_tensor(window, x.dtype), [(spare // 2, spare - spare // 2)])
    return rfft(frames)
