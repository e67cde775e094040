"""Convolution and pooling."""

import math
from typing import Any

import numpy as np
import samewise as sw
from keras.src.backend.common import backend_utils
from keras.src.backend.common.standardization import standardize_data_format

from ..tensors import convert_to_tensor, floats

__all__ = [
    "adaptive_average_pool",
    "adaptive_max_pool",
    "average_pool",
    "conv",
    "conv_transpose",
    "depth_to_space",
    "depthwise_conv",
    "fold",
    "max_pool",
    "separable_conv",
    "space_to_depth",
    "unfold",
]


def reshaped(x: Any, shape: Any) -> Any:
    return x if x.shape == tuple(shape) else x.reshape(shape)


def with_channel_layout(x: Any, axis: int) -> tuple[Any, str]:
    """x with at most five axes, and a layout that calls that axis C."""
    axis %= x.ndim
    if axis > 0 and x.ndim <= 5:
        others = "N" + "DHW"[5 - x.ndim :]
        return x, f"{others[:axis]}C{others[axis:]}"
    return x.reshape(
        math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    ), "NCW"


class _Grid:
    """The spatial axes of a batch."""

    def __init__(self, x: Any, data_format: str | None) -> None:
        if not 3 <= x.ndim <= 5:
            raise ValueError(f"Inputs must have 1 to 3 spatial axes, but the shape is {x.shape}")
        is_last = standardize_data_format(data_format) == "channels_last"
        letters = "DHW"[5 - x.ndim :]
        self.layout = f"N{letters}C" if is_last else f"NC{letters}"
        self.kernel_layout = f"{letters}IO"
        self.axes = [self.layout.index(letter) for letter in letters]
        self.sizes = [x.shape[axis] for axis in self.axes]
        self.channels = x.shape[self.layout.index("C")]

    def each(self, option: Any) -> list[int]:
        return [int(n) for n in np.broadcast_to(option, len(self.axes))]

    def padding(self, mode: str, taps: Any, strides: Any, dilations: Any = 1) -> list[Any]:
        if mode.lower() not in ("valid", "same"):
            raise ValueError(f"Invalid padding '{mode}', must be 'same' or 'valid'.")
        rows = zip(self.sizes, *map(self.each, (taps, strides, dilations)), strict=True)
        totals = [max((-(-n // s) - 1) * s + (k - 1) * d + 1 - n, 0) for n, k, s, d in rows]
        return [(n // 2, n - n // 2) if mode.lower() == "same" else (0, 0) for n in totals]


def _in_one_type(inputs: Any, kernel: Any) -> tuple[Any, Any]:
    kernel = floats(kernel)
    return convert_to_tensor(inputs, kernel.dtype), kernel


def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    x, kernel = _in_one_type(inputs, kernel)
    grid = _Grid(x, data_format)
    y = sw.conv(
        x,
        kernel,
        strides=grid.each(strides),
        padding=grid.padding(padding, kernel.shape[:-2], strides, dilation_rate),
        dilations=grid.each(dilation_rate),
        groups=max(grid.channels // max(kernel.shape[-2], 1), 1),
        layout=grid.layout,
        kernel_layout=grid.kernel_layout,
    )
    if x.size and not y.size:
        raise ValueError(f"The convolution of {x.shape} by {kernel.shape} has an empty output.")
    return y


def depthwise_conv(inputs: Any, kernel: Any, *args: Any, **kwargs: Any) -> Any:
    kernel = convert_to_tensor(kernel)
    return conv(inputs, kernel.reshape(*kernel.shape[:-2], 1, -1), *args, **kwargs)


def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    x = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate)
    return conv(x, pointwise_kernel, data_format=data_format)


def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: str = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Any:
    x, kernel = _in_one_type(inputs, kernel)
    grid = _Grid(x, data_format)
    strides, dilations = grid.each(strides), grid.each(dilation_rate)
    # Keras states its rule as the zeros around the spread-out input.
    margins = backend_utils.compute_conv_transpose_padding_args_for_jax(
        x.shape, kernel.shape, strides, padding, output_padding, dilations
    )
    sizes, crops, zeros = [], [], [(0, 0)] * x.ndim
    for i, (before, after) in enumerate(margins):
        reach = (kernel.shape[i] - 1) * dilations[i]
        beyond = max(after - reach - (strides[i] - 1), 0)  # No window of the conv would start here.
        sizes.append((grid.sizes[i] - 1) * strides[i] + 1 + before + after - reach - beyond)
        crops.append((reach - before, max(reach - after, 0)))
        zeros[grid.axes[i]] = 0, beyond
    y = sw.conv_transpose(
        x,
        kernel,
        sizes,
        strides=strides,
        padding=crops,
        dilations=dilations,
        layout=grid.layout,
        kernel_layout=grid.kernel_layout,
    )
    return sw.pad(y, zeros) if any(map(any, zeros)) else y


def _pool(function: Any) -> Any:
    def pool(
        inputs: Any,
        pool_size: Any,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
    ) -> Any:
        x = floats(inputs)
        grid = _Grid(x, data_format)
        window, strides = grid.each(pool_size), grid.each(strides or pool_size)
        pads = grid.padding(padding, window, strides)
        return function(x, window, strides=strides, padding=pads, layout=grid.layout)

    return pool


def _adaptive_pool(is_average: bool) -> Any:
    def pool(inputs: Any, output_size: Any, data_format: str | None = None) -> Any:
        x = floats(inputs)
        grid = _Grid(x, data_format)
        for axis, size, count in zip(grid.axes, grid.sizes, grid.each(output_size), strict=True):
            places = np.arange(count)[:, None]
            starts, ends = places * size // count, -(-(places + 1) * size // count)
            taps = starts + np.arange((ends - starts).max())
            x = sw.take(x, np.minimum(taps, ends - 1), axis, out_of_range="clamp")
            if is_average:
                trailing = (..., *[None] * (x.ndim - axis - 2))
                counts = convert_to_tensor(ends - starts, x.dtype)[trailing]
                x = sw.sum(sw.where((taps < ends)[trailing], x, 0) / counts, axis + 1)
            else:
                x = sw.max(x, axis + 1)
        return x

    return pool


max_pool, average_pool = _pool(sw.max_pool), _pool(sw.avg_pool)
adaptive_max_pool, adaptive_average_pool = _adaptive_pool(False), _adaptive_pool(True)


def unfold(
    input: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    x = convert_to_tensor(input)
    grid = _Grid(x, "channels_first")
    x = sw.pad(x, [(0, 0), (0, 0), *((n, n) for n in grid.each(padding))])
    for axis, k, d, s in zip((2, 3), *map(grid.each, (kernel_size, dilation, stride)), strict=True):
        x = sw.sliding_windows(x, (k - 1) * d + 1, axis, s)[..., ::d]
    return x.transpose(0, 1, 4, 5, 2, 3).reshape(x.shape[0], -1, x.shape[2] * x.shape[3])


def fold(
    x: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1
) -> Any:
    size, taps, dilations, pads, strides = (
        np.broadcast_to(option, 2).tolist()
        for option in (output_size, kernel_size, dilation, padding, stride)
    )
    options = {"dilations": dilations, "pads": pads * 2, "strides": strides}
    return sw.onnx_op("Col2Im", convert_to_tensor(x), size, taps, **options)


def depth_to_space(x: Any, block_size: int, data_format: str = "channels_last") -> Any:
    x, b = convert_to_tensor(x), block_size
    if data_format == "channels_first":
        return sw.onnx_op("DepthToSpace", x, blocksize=b, mode="CRD")
    n, h, w, _ = x.shape
    return sw.swapaxes(x.reshape(n, h, w, b, -1), 2, 3).reshape(n, h * b, w * b, -1)


def space_to_depth(x: Any, block_size: int, data_format: str = "channels_last") -> Any:
    x, b = convert_to_tensor(x), block_size
    if data_format == "channels_first":
        n, c, h, w = x.shape
        blocks = x.reshape(n, c, h // b, b, w // b, b).transpose(0, 1, 3, 5, 2, 4)
        return blocks.reshape(n, -1, h // b, w // b)
    n, h, w, c = x.shape
    return sw.swapaxes(x.reshape(n, h // b, b, w // b, b * c), 2, 3).reshape(n, h // b, w // b, -1)
