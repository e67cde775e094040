"""The methods that this backend replaces in a few of Keras's layers."""

import functools
from collections.abc import Callable
from typing import Any

import samewise as sw

from . import recording, rnn
from .ops import windows
from .tensors import convert_to_tensor, is_traced

Method = Callable[..., Any]


def _convolution_output_shape(inherited: Method, layer: Any, input_shape: Any) -> Any:
    """Keras refuses a shape before a backend sees it. Core's check also tells a layout mix-up."""
    try:
        return inherited(layer, input_shape)
    except ValueError as error:
        if None in input_shape[1:] or len(input_shape) != layer.rank + 2:
            raise
        channels = input_shape[-1 if layer.data_format == "channels_last" else 1]
        try:
            with recording.recording(recording.Recording()):
                x = sw.zeros((input_shape[0] or 1, *input_shape[1:]))
                kernel = sw.zeros((*layer.kernel_size, channels // layer.groups, layer.filters))
                options = layer.strides, layer.padding, layer.data_format, layer.dilation_rate
                windows.conv(x, kernel, *options)
        except sw.InvalidArgumentError as ours:
            raise sw.InvalidArgumentError(f"{ours}\nKeras: {error}") from None
        raise


def _batch_norm_call(
    inherited: Method, layer: Any, inputs: Any, training: Any = None, mask: Any = None
) -> Any:
    """Keras asks for the statistics and the result apart. One op gives both, with one gradient."""
    if not (training and layer.trainable) or mask is not None or layer.renorm or layer.synchronized:
        return inherited(layer, inputs, training, mask)
    x = convert_to_tensor(inputs)
    wide = "float64" if x.type == "f64" else "float32"
    size = x.shape[layer.axis]
    scale = convert_to_tensor(layer.gamma, wide) if layer.scale else sw.ones(size, wide)
    bias = convert_to_tensor(layer.beta, wide) if layer.center else sw.zeros(size, wide)
    folded, layout = windows.with_channel_layout(convert_to_tensor(x, wide), layer.axis)
    y, *statistics = sw.batch_norm_training(
        folded, scale, bias, epsilon=layer.epsilon, layout=layout
    )
    for average, new in zip((layer.moving_mean, layer.moving_variance), statistics, strict=True):
        old = convert_to_tensor(average, wide)
        average.assign(old * layer.momentum + new * (1.0 - layer.momentum))
    return convert_to_tensor(windows.reshaped(y, x.shape), layer.compute_dtype)


def _conv_lstm_loop(
    inherited: Method, layer: Any, sequences: Any, initial_state: Any, mask: Any, training: Any = 0
) -> Any:
    """One convolution for the inputs of all times, and one at each time, where Keras has eight."""
    cell = layer.cell
    if type(cell).__name__ != "ConvLSTMCell" or (
        training and (cell.dropout or cell.recurrent_dropout)
    ):
        return inherited(layer, sequences, initial_state, mask, training)
    axis = -1 if cell.data_format == "channels_last" else 1
    frames = sw.swapaxes(convert_to_tensor(sequences), 0, 1)
    times, batch = frames.shape[:2]
    options = cell.strides, cell.padding, cell.data_format, cell.dilation_rate
    inputs = windows.conv(frames.reshape(times * batch, *frames.shape[2:]), cell.kernel, *options)
    if cell.use_bias:
        inputs += cell.bias.value.reshape(-1, *[1] * (cell.rank if axis == 1 else 0))
    kernel = cell.recurrent_kernel.value

    def step(x: Any, states: Any) -> tuple[Any, list[Any]]:
        gates = x + windows.conv(states[0], kernel, 1, "same", cell.data_format)
        i, f, g, o = sw.split(gates, 4, axis)
        c = cell.recurrent_activation(f) * states[1]
        c += cell.recurrent_activation(i) * cell.activation(g)
        h = cell.recurrent_activation(o) * cell.activation(c)
        return h, [h, c]

    last, outputs, states = rnn.rnn(
        step,
        inputs.reshape(times, batch, *inputs.shape[1:]),
        initial_state,
        layer.go_backwards,
        None if mask is None else sw.swapaxes(convert_to_tensor(mask), 0, 1),
        unroll=layer.unroll,
        time_major=True,
        zero_output_for_mask=layer.zero_output_for_mask,
        return_all_outputs=layer.return_sequences,
    )
    return last, sw.swapaxes(outputs, 0, 1), states


_REPLACED: dict[str, tuple[str, Method]] = {
    "convolutional.base_conv.BaseConv": ("compute_output_shape", _convolution_output_shape),
    "normalization.batch_normalization.BatchNormalization": ("call", _batch_norm_call),
    "preprocessing.image_preprocessing.aug_mix.AugMix": (
        "_is_tracing",
        lambda inherited, layer, x: is_traced(x) or inherited(layer, x),
    ),
    "rnn.conv_lstm.ConvLSTM": ("inner_loop", _conv_lstm_loop),
}


class BackendLayer:
    """The first base of every layer."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        found = _REPLACED.get(f"{cls.__module__}.{cls.__name__}".removeprefix("keras.src.layers."))
        if found is None:
            return
        name, replacement = found
        inherited = getattr(cls, name)

        @functools.wraps(inherited)  # Keras reads the signature.
        def method(*args: Any, **kwargs: Any) -> Any:
            return replacement(inherited, *args, **kwargs)

        setattr(cls, name, method)
