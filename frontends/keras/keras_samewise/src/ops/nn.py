"""Activations, norms, attention and losses."""

import math
from typing import Any

import samewise as sw
from keras.src.backend import config
from keras.src.backend.common.dtypes import standardize_dtype

from ..tensors import convert_to_tensor, floats, refuse, unsupported
from .control import scan
from .table import of_floats, of_tensor
from .windows import *  # noqa: F403
from .windows import reshaped, with_channel_layout


def _elu(x: Any, alpha: float = 1.0) -> Any:
    return sw.where(x > 0, x, alpha * sw.expm1(sw.where(x > 0, 0, x)))


def _relu6(x: Any) -> Any:
    return sw.where(x >= 6, 6, sw.relu(x))


def _glu(x: Any, axis: int = -1) -> Any:
    if x.shape[axis] % 2:
        raise ValueError(f"axis size must be divisible by 2. Received: x.shape={x.shape}, {axis=}")
    linear, gate = sw.split(x, 2, axis)
    return linear * sw.sigmoid(gate)


def _along(function: Any) -> Any:
    """Keras also takes several axes, or None for all."""

    def call(x: Any, axis: Any = -1) -> Any:
        if isinstance(axis, int):
            return function(x, axis)
        axes = sorted(a % x.ndim for a in (range(x.ndim) if axis is None else axis))
        order = [a for a in range(x.ndim) if a not in axes] + axes
        moved = x.transpose(order)
        rows = moved.reshape(*moved.shape[: -len(axes)], math.prod(moved.shape[-len(axes) :]))
        back = [order.index(a) for a in range(x.ndim)]
        return function(rows, -1).reshape(moved.shape).transpose(back)

    return of_floats(call)


def _sparsemax(x: Any, axis: int) -> Any:
    rows = sw.moveaxis(x, axis, -1)
    counts = sw.arange(1, rows.shape[-1] + 1, dtype=x.dtype)
    thresholds = (sw.cumsum(sw.sort(rows, descending=True), -1) - 1) / counts
    return sw.moveaxis(sw.relu(rows - sw.max(thresholds, -1, keepdims=True)), -1, axis)


relu = of_tensor(sw.relu)
relu6 = of_tensor(_relu6)
sigmoid = of_floats(sw.sigmoid)
tanh = of_floats(sw.tanh)
softplus = of_floats(sw.softplus)
silu = of_floats(sw.silu)
elu = of_floats(_elu)
glu = of_floats(_glu)
selu = of_floats(lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772))
celu = of_floats(lambda x, alpha=1.0: alpha * _elu(x / alpha))
gelu = of_floats(lambda x, approximate=True: sw.gelu(x, "tanh" if approximate else "erf"))
leaky_relu = of_floats(lambda x, negative_slope=0.2: sw.leaky_relu(x, float(negative_slope)))
log_sigmoid = of_floats(lambda x: -sw.softplus(-x))
softsign = of_floats(lambda x: x / (abs(x) + 1))
tanh_shrink = of_floats(lambda x: x - sw.tanh(x))
soft_shrink = of_floats(lambda x, threshold=0.5: x - sw.clip(x, -threshold, threshold))
hard_shrink = of_floats(lambda x, threshold=0.5: sw.where(abs(x) > threshold, x, 0))
hard_sigmoid = of_floats(lambda x: _relu6(x + 3) / 6)
hard_silu = of_floats(lambda x: x * hard_sigmoid(x))
hard_tanh = of_tensor(lambda x: sw.clip(x, -1, 1))
sparse_sigmoid = of_floats(lambda x: sw.clip((x + 1) / 2, 0, 1))
sparse_plus = of_floats(lambda x: sw.where(x >= 1, x, sw.square(sw.relu(x + 1)) / 4))
threshold = of_tensor(lambda x, threshold, default_value: sw.where(x > threshold, x, default_value))
softmax, log_softmax, sparsemax = _along(sw.softmax), _along(sw.log_softmax), _along(_sparsemax)
ctc_decode = unsupported("ctc_decode")


def one_hot(x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: Any = None) -> Any:
    if sparse:
        refuse("one_hot", " with sparse=True")
    x = convert_to_tensor(x)
    classes = x if x.type == "i64" else x.astype("int32")
    return sw.one_hot(classes, num_classes, axis, standardize_dtype(dtype))


def multi_hot(
    x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: Any = None
) -> Any:
    hot = one_hot(x, num_classes, axis, dtype, sparse)
    return sw.max(hot, 1 if hot.ndim > 2 else 0)


def _widened(x: Any) -> Any:
    return convert_to_tensor(x, "float64" if x.type == "f64" else "float32")


def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> Any:
    if synchronized:
        refuse("moments", " with synchronized=True")
    x = floats(x)
    found = (function(_widened(x), axes, keepdims=keepdims) for function in (sw.mean, sw.var))
    if x.type == "f16":
        return tuple(sw.cast(each, "f16", overflow="saturate") for each in found)
    return tuple(convert_to_tensor(each, x.dtype) for each in found)


def _parameter(given: Any, default: float, shape: Any, like: Any) -> Any:
    dtype = "float64" if like.type == "f64" else "float32"
    if given is None:
        return sw.broadcast_to(convert_to_tensor(default, dtype), shape)
    given = convert_to_tensor(given, dtype)
    return (
        reshaped(given, shape) if given.size == math.prod(shape) else sw.broadcast_to(given, shape)
    )


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    axis: int,
    offset: Any = None,
    scale: Any = None,
    epsilon: float = 1e-3,
) -> Any:
    x = floats(x)
    given = (scale, 1), (offset, 0), (mean, 0), (variance, 1)
    parameters = (_parameter(value, default, [x.shape[axis]], x) for value, default in given)
    folded, layout = with_channel_layout(x, axis)
    return reshaped(sw.batch_norm(folded, *parameters, epsilon=epsilon, layout=layout), x.shape)


def _norm(function: Any, x: Any, axis: Any, epsilon: float, *given: tuple[Any, float]) -> Any:
    """The op takes the last axes."""
    x = x if x.ndim else x[None]
    axes = sorted(a % x.ndim for a in ([axis] if isinstance(axis, int) else axis or range(x.ndim)))
    order = [a for a in range(x.ndim) if a not in axes] + axes
    parameters = [_parameter(*each, [x.shape[a] for a in axes], x) for each in given]
    if order == sorted(order):
        return function(x, *parameters, epsilon=epsilon)
    y = function(x.transpose(order), *parameters, epsilon=epsilon)
    return y.transpose([order.index(a) for a in range(x.ndim)])


def layer_normalization(x: Any, gamma: Any, beta: Any, axis: Any, epsilon: float) -> Any:
    return _norm(sw.layer_norm, x, axis, epsilon, (gamma, 1), (beta, 0))


def rms_normalization(x: Any, scale: Any, axis: Any, epsilon: float) -> Any:
    return _norm(sw.rms_norm, x, axis, epsilon, (scale, 1))


def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Any:
    """`flash_attention` changes nothing: a backend chooses its own kernel for the op."""
    if attn_logits_soft_cap is not None:
        refuse("dot_product_attention", " with attn_logits_soft_cap")
    given = [floats(x) for x in (query, key, value)]
    if any(x.ndim != 4 for x in given):
        raise ValueError(f"`dot_product_attention` only supports 4D inputs, but got {given}")
    dtype = sw.result_type(*given)
    q, k, v = (sw.swapaxes(convert_to_tensor(x, dtype), 1, 2) for x in given)
    if 1 < k.shape[1] < q.shape[1]:
        k, v = (sw.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
    bias = None if bias is None else convert_to_tensor(bias, dtype)
    if mask is not None:
        seen = convert_to_tensor(mask, "bool")
        if is_causal:
            seen &= sw.tril(sw.ones((q.shape[2], k.shape[2]), "bool"))
        # As on Keras's other backends, a query that sees no key takes the mean of the values.
        sees_any = sw.any(seen, -1, keepdims=True)
        q = sw.where(sees_any, q, 0)
        hidden = sw.where(sees_any, convert_to_tensor(-math.inf, dtype), 0)
        bias = sw.where(seen, 0 if bias is None else bias, hidden)
    causal: Any = "top_left" if is_causal and mask is None else "none"
    scale = None if scale is None else float(scale)
    return sw.swapaxes(sw.attention(q, k, v, bias, scale=scale, causal=causal), 1, 2)


def _require_same_shape(target: Any, shape: Any, output: Any, which: str = "") -> None:
    if target.shape != shape:
        raise ValueError(
            f"Arguments `target` and `output` must have the same shape{which}. "
            f"Received: target.shape={target.shape}, output.shape={output.shape}"
        )


def _probabilities(x: Any) -> Any:
    return sw.clip(x, config.epsilon(), 1 - config.epsilon())


def _log_probabilities(output: Any, from_logits: bool, axis: int) -> Any:
    if output.ndim < 1:
        raise ValueError(f"Argument `output` must be at least rank 1, but is {output}")
    if from_logits:
        return sw.log_softmax(output, axis)
    return sw.log(_probabilities(output / sw.sum(output, axis, keepdims=True)))


def categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Any:
    target, output = convert_to_tensor(target), floats(output)
    _require_same_shape(target, output.shape, output)
    logs = _log_probabilities(output, from_logits, axis)
    return -sw.sum(target * logs, axis)


def sparse_categorical_crossentropy(
    target: Any, output: Any, from_logits: bool = False, axis: int = -1
) -> Any:
    """A class that is out of range costs nothing."""
    target, output = convert_to_tensor(target, "int32"), floats(output)
    logs = sw.moveaxis(_log_probabilities(output, from_logits, axis), axis, -1)
    if target.ndim == output.ndim and target.shape[axis] == 1:
        target = sw.squeeze(target, axis)
    _require_same_shape(target, logs.shape[:-1], output, " up until the last dimension")
    picked = sw.take_along_axis(logs, target[..., None], -1, out_of_range="fill")[..., 0]
    return sw.where(target < 0, 0, -picked)


def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Any:
    output = floats(output)
    target = convert_to_tensor(target, output.dtype)
    _require_same_shape(target, output.shape, output)
    if from_logits:
        return target * sw.softplus(-output) + (1 - target) * sw.softplus(output)
    output = _probabilities(output)
    return -(target * sw.log(output) + (1 - target) * sw.log(1 - output))


def ctc_loss(
    target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0
) -> Any:
    """Graves's forward recursion, over the labels with a blank before, between and after them."""
    labels, logs = convert_to_tensor(target, "int32"), sw.log_softmax(_widened(floats(output)))
    impossible = -1e5  # Finite, so that no gradient is NaN.
    batch, times, _ = logs.shape
    pairs = sw.stack([sw.zeros_like(labels) + mask_index, labels], -1).reshape(batch, -1)
    states = sw.pad(pairs, [(0, 0), (0, 1)], mask_index)

    def earlier(x: Any, distance: int, fill: float) -> Any:
        return sw.pad(x, [(0, 0), (distance, 0)], fill)[:, : x.shape[1]]

    may_skip = states != earlier(states, 2, mask_index)
    lengths = convert_to_tensor(output_length, "int32").reshape(batch, 1)

    def step(paths: Any, row: Any) -> tuple[Any, None]:
        skipping = sw.where(may_skip, earlier(paths, 2, impossible), impossible)
        ways = sw.stack([paths, earlier(paths, 1, impossible), skipping])
        return sw.where(row[1] < lengths, sw.logsumexp(ways, 0) + row[0], paths), None

    places = sw.arange(states.shape[1])
    emitted = sw.take_along_axis(logs, states[:, None], -1, out_of_range="clamp")
    first = sw.where(places == 0, sw.zeros(states.shape, logs.dtype), impossible)
    paths, _ = scan(step, first, (sw.swapaxes(emitted, 0, 1), sw.arange(times)))
    last = 2 * convert_to_tensor(target_length, "int32").reshape(batch, 1)
    return -sw.logsumexp(sw.where((places == last) | (places == last - 1), paths, impossible), -1)


def psnr(x1: Any, x2: Any, max_val: Any) -> Any:
    a, b = floats(x1), floats(x2)
    if a.shape != b.shape:
        raise ValueError(f"Input shapes {a.shape} and {b.shape} must match for PSNR calculation.")
    return 20 * sw.log10(convert_to_tensor(max_val, a.dtype)) - 10 * sw.log10(sw.mean((a - b) ** 2))
