"""ATen's matrix products and convolutions."""

from typing import Any

from torch.fx import Node

from .. import _functions as sw
from .._value import Value
from ._lowering import cast, lowers, reshaped

lowers("mm bmm mv dot")(lambda _, a, b: a @ b)


@lowers("addmm baddbmm")
def _addmm(_: Node, addend: Value, a: Value, b: Value, beta: float, alpha: float) -> Value:
    product = cast(a @ b, addend.type)
    product = product if alpha == 1 else product * alpha
    return product if beta == 0 else product + (addend if beta == 1 else addend * beta)


def per_axis(numbers: list[int], count: int) -> list[int]:
    return list(numbers) * (count // len(numbers))


def per_channel(vector: Value, x: Value) -> Value:
    return reshaped(vector, vector.shape + (1,) * (x.ndim - 2))


def spatial_letters(count: int) -> str:
    return "DHW"[3 - count :]


def _geometry(x: Value, strides: Any, padding: Any, dilations: Any, groups: int) -> dict[str, Any]:
    count = x.ndim - 2
    return {
        "strides": per_axis(strides, count),
        "padding": [(n, n) for n in per_axis(padding, count)],
        "dilations": per_axis(dilations, count),
        "groups": groups,
    }


@lowers("convolution")
def _convolution(_: Node, x: Value, w: Value, bias: Value | None, *options: Any) -> Value:
    strides, padding, dilations, is_transposed, extra, groups = options
    geometry = _geometry(x, strides, padding, dilations, groups)
    if is_transposed:
        lists = [per_axis(n, x.ndim - 2) for n in (strides, padding, dilations, extra)]
        sizes = [
            (size - 1) * stride - 2 * pad + dilation * (taps - 1) + more + 1
            for size, taps, stride, pad, dilation, more in zip(
                x.shape[2:], w.shape[2:], *lists, strict=True
            )
        ]
        y = sw.conv_transpose(x, w, sizes, **geometry)
    else:
        y = sw.conv(x, w, **geometry)
    return y if bias is None else y + per_channel(bias, y)


@lowers("convolution_backward")
def _convolution_backward(_: Node, dy: Value, x: Value, w: Value, *options: Any) -> Any:
    _bias_shape, strides, padding, dilations, is_transposed, _extra, groups, _wanted = options
    geometry = _geometry(x, strides, padding, dilations, groups)
    letters, pads = spatial_letters(x.ndim - 2), per_axis(padding, x.ndim - 2)

    def by_x() -> Value:
        if is_transposed:
            return sw.conv(dy, w, **geometry)
        return sw.conv_transpose(dy, w, x.shape[2:], **geometry)

    def by_w() -> Value:
        wide, narrow = (dy, x) if is_transposed else (x, dy)
        steps = geometry["strides"], geometry["dilations"], pads, pads
        layouts = f"NC{letters}", f"OI{letters}"
        return sw.conv_weight_grad(
            wide, narrow, *layouts, *steps, groups, False, w.shape[2:], w.type
        )

    return by_x, by_w, lambda: sw.sum(dy, [0, *range(2, dy.ndim)])
