"""The ops of neural networks, with this frontend's defaults. Channels come first by default."""

import math
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from numpy.typing import DTypeLike

from ._arrays import type_name
from ._math import unary
from ._movement import Sizes, as_shape, axis_in, broadcast_to, common_shape
from ._value import Operand, Value, apply, asarray, node
from .errors import InvalidArgumentError

__all__ = [
    "attention",
    "avg_pool",
    "batch_norm",
    "batch_norm_training",
    "conv",
    "conv_transpose",
    "dropout",
    "gelu",
    "group_norm",
    "gru",
    "layer_norm",
    "leaky_relu",
    "log_softmax",
    "lstm",
    "max_pool",
    "normal",
    "relu",
    "rms_norm",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "uniform",
]

PerAxis: TypeAlias = int | Sequence[int]
Padding: TypeAlias = int | Sequence[int | tuple[int, int]]

relu = unary("relu")
sigmoid = unary("sigmoid")
silu = unary("silu")
softplus = unary("softplus")


def leaky_relu(x: Operand, alpha: float = 0.01) -> Value:
    return node("leaky_relu", x, alpha=alpha)


def gelu(x: Operand, form: Literal["erf", "tanh"] = "erf") -> Value:
    return node("gelu", x, form=form)


def softmax(x: Operand, axis: int = -1) -> Value:
    x = asarray(x)
    return node("softmax", x, axis=axis_in(x.ndim, axis))


def log_softmax(x: Operand, axis: int = -1) -> Value:
    x = asarray(x)
    return node("log_softmax", x, axis=axis_in(x.ndim, axis))


def _layout(given: str | None, leading: str, x: Value) -> str:
    return given or leading + "DHW"[max(5 - x.ndim, 0) :]


def _per_axis(given: Any, x: Value) -> list[Any]:
    return list(given) if isinstance(given, Sequence) else [given] * (x.ndim - 2)


def _sliding(x: Value, strides: PerAxis, padding: Padding, dilations: PerAxis) -> dict[str, Any]:
    if isinstance(padding, str):
        raise InvalidArgumentError(
            "padding is a count, or a count or (before, after) for each axis"
        )
    pads = [pad if isinstance(pad, Sequence) else (pad, pad) for pad in _per_axis(padding, x)]
    return {
        "strides": _per_axis(strides, x),
        "dilations": _per_axis(dilations, x),
        "pad_low": [low for low, _ in pads],
        "pad_high": [high for _, high in pads],
    }


def _convolved(
    op: str, x: Value, w: Operand, layouts: tuple[str | None, str | None], **attributes: Any
) -> Value:
    data, kernel = _layout(layouts[0], "NC", x), _layout(layouts[1], "OI", x)
    result_type = "i32" if x.type in ("i8", "u8") else x.type
    return node(
        op, x, w, data_layout=data, kernel_layout=kernel, result_type=result_type, **attributes
    )


def conv(
    x: Operand,
    w: Operand,
    *,
    strides: PerAxis = 1,
    padding: Padding = 0,
    dilations: PerAxis = 1,
    groups: int = 1,
    flip: bool = False,
    layout: str | None = None,
    kernel_layout: str | None = None,
) -> Value:
    """A correlation, or with `flip` a true convolution. Layouts are like "NHWC" and "HWIO"."""
    x = asarray(x)
    sliding = _sliding(x, strides, padding, dilations)
    return _convolved("conv", x, w, (layout, kernel_layout), groups=groups, flip=flip, **sliding)


def conv_transpose(
    x: Operand,
    w: Operand,
    output_size: PerAxis,
    *,
    strides: PerAxis = 1,
    padding: Padding = 0,
    dilations: PerAxis = 1,
    groups: int = 1,
    flip: bool = False,
    layout: str | None = None,
    kernel_layout: str | None = None,
) -> Value:
    """The transpose of the `conv` that has these options and maps `output_size` to x's size."""
    x = asarray(x)
    options = _sliding(x, strides, padding, dilations)
    options.update(groups=groups, flip=flip, output_size=_per_axis(output_size, x))
    return _convolved("conv_transpose", x, w, (layout, kernel_layout), **options)


def _pooling(x: Value, window: PerAxis, layout: str | None) -> dict[str, Any]:
    return {
        "window": _per_axis(window, x),
        "layout": _layout(layout, "NC", x),
        "overhang": _per_axis(0, x),
    }


def max_pool(
    x: Operand,
    window: PerAxis,
    *,
    strides: PerAxis | None = None,
    padding: Padding = 0,
    dilations: PerAxis = 1,
    layout: str | None = None,
) -> Value:
    """By default the strides are the window."""
    x = asarray(x)
    sliding = _sliding(x, window if strides is None else strides, padding, dilations)
    return node("max_pool", x, **_pooling(x, window, layout), **sliding)


def avg_pool(
    x: Operand,
    window: PerAxis,
    *,
    strides: PerAxis | None = None,
    padding: Padding = 0,
    dilations: PerAxis = 1,
    layout: str | None = None,
    count_padding: bool = False,
) -> Value:
    x = asarray(x)
    sliding = _sliding(x, window if strides is None else strides, padding, dilations)
    return node(
        "avg_pool", x, count_padding=count_padding, **_pooling(x, window, layout), **sliding
    )


def layer_norm(x: Operand, scale: Operand, bias: Operand, *, epsilon: float = 1e-5) -> Value:
    """Over as many trailing axes as the scale has."""
    x, scale = asarray(x), asarray(scale)
    return node("layer_norm", x, scale, bias, axis=x.ndim - scale.ndim, epsilon=epsilon)


def rms_norm(x: Operand, scale: Operand, *, epsilon: float = 1e-5) -> Value:
    x, scale = asarray(x), asarray(scale)
    return node("rms_norm", x, scale, axis=x.ndim - scale.ndim, epsilon=epsilon)


def group_norm(
    x: Operand,
    scale: Operand,
    bias: Operand,
    groups: int,
    *,
    epsilon: float = 1e-5,
    layout: str | None = None,
) -> Value:
    x = asarray(x)
    return node(
        "group_norm",
        x,
        scale,
        bias,
        layout=_layout(layout, "NC", x),
        groups=groups,
        epsilon=epsilon,
    )


def batch_norm(
    x: Operand,
    scale: Operand,
    bias: Operand,
    mean: Operand,
    variance: Operand,
    *,
    epsilon: float = 1e-5,
    layout: str | None = None,
) -> Value:
    """With given statistics."""
    x = asarray(x)
    options = {"layout": _layout(layout, "NC", x), "epsilon": epsilon, "training": False}
    return node("batch_norm", x, scale, bias, mean, variance, **options)


def batch_norm_training(
    x: Operand, scale: Operand, bias: Operand, *, epsilon: float = 1e-5, layout: str | None = None
) -> tuple[Value, Value, Value]:
    """With the batch's own statistics. Gives the result, the mean and the biased variance."""
    x = asarray(x)
    options = {"layout": _layout(layout, "NC", x), "epsilon": epsilon, "training": True}
    y, mean, variance = apply("batch_norm", x, scale, bias, **options)
    return y, mean, variance


def attention(
    q: Operand,
    k: Operand,
    v: Operand,
    bias: Operand | None = None,
    *,
    scale: float | None = None,
    causal: Literal["none", "top_left", "bottom_right"] = "none",
) -> Value:
    """softmax(scale * q @ k.mT + bias) @ v, where scale is 1 / sqrt(depth) by default."""
    q, k, v = asarray(q), asarray(k), asarray(v)
    if min(q.ndim, k.ndim, v.ndim) < 2:
        raise InvalidArgumentError("q, k and v must each have at least two axes")
    batch = common_shape(q.shape[:-2], k.shape[:-2], v.shape[:-2])
    operands = [broadcast_to(x, batch + x.shape[-2:]) for x in (q, k, v)]
    if bias is not None:
        operands.append(broadcast_to(bias, (*batch, q.shape[-2], k.shape[-2])))
    if scale is None:
        scale = 1 / math.sqrt(max(q.shape[-1], 1))
    return node("attention", *operands, scale=scale, causal=causal)


def lstm(
    x: Operand,
    h: Operand,
    c: Operand,
    w: Operand,
    r: Operand,
    bias: Operand,
    *,
    reverse: bool = False,
) -> tuple[Value, Value, Value]:
    """x is [time, batch, features], and the weights are as PyTorch's. Gives (y, last h, last c)."""
    y, last_h, last_c = apply("lstm", x, h, c, w, r, bias, reverse=reverse)
    return y, last_h, last_c


def gru(
    x: Operand,
    h: Operand,
    w: Operand,
    r: Operand,
    w_bias: Operand,
    r_bias: Operand,
    *,
    reverse: bool = False,
    linear_before_reset: bool = True,
) -> tuple[Value, Value]:
    """As `lstm`. Gives (y, last h)."""
    options = {"reverse": reverse, "linear_before_reset": linear_before_reset}
    y, last_h = apply("gru", x, h, w, r, w_bias, r_bias, **options)
    return y, last_h


def _philox(key: Operand, stream: Operand) -> tuple[Value, Value]:
    """The key's and the counter's words. The stream is the counter's upper half."""

    def words(number: Operand, shifts: list[int]) -> Value:
        return (asarray(number, "u64").reshape(()) >> shifts).astype("u32")

    return words(key, [0, 32]), words(stream, [64, 64, 0, 32])


def _drawn(op: str, key: Operand, stream: Operand, shape: Sizes, dtype: DTypeLike) -> Value:
    return node(op, *_philox(key, stream), type=type_name(dtype), shape=as_shape(shape), offset=0)


def uniform(key: Operand, stream: Operand, shape: Sizes, dtype: DTypeLike = "f32") -> Value:
    """In [0, 1). `key` and `stream` are integers: each pair of them has numbers of its own."""
    return _drawn("uniform", key, stream, shape, dtype)


def normal(key: Operand, stream: Operand, shape: Sizes, dtype: DTypeLike = "f32") -> Value:
    """Standard normal. See `uniform`."""
    return _drawn("normal", key, stream, shape, dtype)


def dropout(x: Operand, rate: float, key: Operand, stream: Operand) -> Value:
    """See `uniform`."""
    return node("dropout", x, *_philox(key, stream), rate=rate, offset=0)
