"""ATen's normalisations, each as one op."""

import math
from typing import Any

from torch.fx import Node

from .. import _functions as sw
from .._value import Value
from ._lowering import cast, lowers, reshaped, wide_type, widened
from ._products import per_channel


def _parameters(x: Value, shape: Any, scale: Value | None, bias: Value | None) -> list[Value]:
    name = wide_type(x.type)
    return [
        sw.ones(shape, name) if scale is None else cast(scale, name),
        sw.zeros(shape, name) if bias is None else cast(bias, name),
    ]


def _statistics(x: Value, axes: Any, epsilon: float, shape: Any) -> list[Any]:
    """The mean and the inverse deviation, which only the backward graph reads."""
    return [
        lambda: reshaped(sw.mean(widened(x), axes), shape),
        lambda: reshaped(sw.rsqrt(sw.var(widened(x), axes) + epsilon), shape),
    ]


@lowers("native_layer_norm")
def _layer_norm(
    _: Node, x: Value, shape: Any, scale: Value | None, bias: Value | None, epsilon: float
) -> Any:
    y = sw.layer_norm(x, *_parameters(x, shape, scale, bias), epsilon=epsilon)
    kept = x.shape[: -len(shape)] + (1,) * len(shape)
    return y, *_statistics(x, list(range(-len(shape), 0)), epsilon, kept)


def _as_image(x: Value) -> Value:
    """The ops take at most three spatial axes."""
    return x if x.ndim <= 5 else x.reshape(*x.shape[:2], math.prod(x.shape[2:]))


@lowers("native_group_norm")
def _group_norm(_: Node, x: Value, scale: Value | None, bias: Value | None, *sizes: Any) -> Any:
    batch, channels, area, groups, epsilon = sizes
    scale, bias = _parameters(x, [channels], scale, bias)
    y = sw.group_norm(_as_image(x), scale, bias, groups, epsilon=epsilon)
    rows = x.reshape(batch, groups, channels // groups * area)
    return reshaped(y, x.shape), *_statistics(rows, -1, epsilon, (batch, groups))


@lowers("_native_batch_norm_legit_functional")
def _batch_norm(
    _: Node, x: Value, scale: Any, bias: Any, mean: Any, variance: Any, *options: Any
) -> Any:
    is_training, epsilon = options[0], options[2]
    momentum: float = options[1]
    parameters = _parameters(x, x.shape[1:2], scale, bias)
    if not is_training:
        given = [cast(running, parameters[0].type) for running in (mean, variance)]
        y = sw.batch_norm(_as_image(x), *parameters, *given, epsilon=epsilon)
        return reshaped(y, x.shape), lambda: sw.zeros(0), lambda: sw.zeros(0), mean, variance
    y, own_mean, own_variance = sw.batch_norm_training(_as_image(x), *parameters, epsilon=epsilon)
    count = x.size // max(x.shape[1], 1)

    def blended(running: Value, own: Value) -> Value:
        return cast(running, own.type) * (1 - momentum) + own * momentum

    return (
        reshaped(y, x.shape),
        own_mean,
        lambda: sw.rsqrt(own_variance + epsilon),
        lambda: blended(mean, own_mean),
        lambda: blended(variance, own_variance * float(count) / float(count - 1)),
    )


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm_no_training(node: Node, *arguments: Any) -> Any:
    return _batch_norm(node, *arguments[:5], False, *arguments[5:])


@lowers("_native_batch_norm_legit.no_stats")
def _batch_norm_no_statistics(node: Node, x: Value, scale: Any, bias: Any, *options: Any) -> Any:
    return _batch_norm(node, x, scale, bias, None, None, *options)


@lowers("native_batch_norm_backward")
def _batch_norm_backward(_: Node, dy: Value, x: Value, scale: Any, *saved: Any) -> Any:
    mean, variance, own_mean, own_inverse, is_training, epsilon, _wanted = saved
    scale = _parameters(x, x.shape[1:2], scale, scale)[0]
    if is_training:
        # The saved inverse deviation has the epsilon in it.
        given = cast(own_mean, scale.type), 1 / sw.square(cast(own_inverse, scale.type))
        image = _as_image(x)
        layout = "NC" + "DHW"[5 - image.ndim :]
        dx, *others = sw.batch_norm_grad(image, scale, *given, _as_image(dy), layout, 0)
        return reshaped(dx, x.shape), *others
    axes, dy = [0, *range(2, x.ndim)], widened(dy)
    inverse = sw.rsqrt(cast(variance, scale.type) + epsilon)
    return (
        lambda: dy * per_channel(scale * inverse, x),
        lambda: sw.sum(dy * (widened(x) - per_channel(cast(mean, scale.type), x)), axes) * inverse,
        lambda: sw.sum(dy, axes),
    )
