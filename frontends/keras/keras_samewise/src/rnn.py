"""Recurrent layers."""

from collections.abc import Callable
from typing import Any, NoReturn

import samewise as sw
from keras.src import tree

from . import recording
from .ops.control import scan
from .tensors import convert_to_tensor


def _swap_time(x: Any) -> Any:
    return sw.swapaxes(convert_to_tensor(x), 0, 1)


def _where_present(present: Any, new: Any, old: Any) -> Any:
    return sw.where(present.reshape(*present.shape, *[1] * (new.ndim - present.ndim)), new, old)


def rnn(
    step_function: Callable[[Any, Any], tuple[Any, Any]],
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: int | None = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> tuple[Any, Any, Any]:
    """At a masked time the states stay, and the output is the one before it, or zeros."""
    inputs = tree.map_structure(convert_to_tensor if time_major else _swap_time, inputs)
    if mask is not None:
        mask = convert_to_tensor(mask if time_major else _swap_time(mask), "bool")
    if go_backwards:
        inputs, mask = tree.map_structure(
            lambda x: sw.flip(x, 0), (inputs, mask), none_is_leaf=False
        )

    def advance(x: Any, states: list[Any]) -> tuple[Any, list[Any]]:
        nested = tree.pack_sequence_as(initial_states, states)
        output, new = step_function(x, (*nested, *constants) if constants else nested)
        pairs = zip(tree.flatten(new), states, strict=True)
        return output, [convert_to_tensor(state, old.dtype) for state, old in pairs]

    def step(carried: Any, row: Any) -> tuple[Any, Any]:
        (states, before), (x, present) = carried, row
        output, new = advance(x, states)
        if present is not None:
            new = [_where_present(present, *pair) for pair in zip(new, states, strict=True)]
            fill = tree.map_structure(lambda _: 0, output) if before is None else before
            output = tree.map_structure(lambda *ys: _where_present(present, *ys), output, fill)
        return (new, None if before is None else output), output

    states = [convert_to_tensor(state) for state in tree.flatten(initial_states)]
    before = None
    if mask is not None and not zero_output_for_mask:
        with recording.undoing_assignments():  # Only the output's shape is wanted.
            output, _ = advance(tree.map_structure(lambda x: x[0], inputs), states)
        before = tree.map_structure(sw.zeros_like, output)
    (states, _), outputs = scan(step, (states, before), (inputs, mask), unroll=bool(unroll))
    last = tree.map_structure(lambda y: y[-1], outputs)
    if not return_all_outputs:
        outputs = tree.map_structure(lambda y: y[None], last)
    if not time_major:
        outputs = tree.map_structure(_swap_time, outputs)
    return last, outputs, tree.pack_sequence_as(initial_states, states)


def cudnn_ok(*args: Any, **kwargs: Any) -> bool:
    return False


def _use_the_cell(*args: Any, **kwargs: Any) -> NoReturn:
    """Keras catches this, and calls `rnn` with the layer's cell."""
    raise NotImplementedError


bidirectional_lstm = bidirectional_gru = _use_the_cell


def _run(
    step: Callable[[Any, Any], tuple[Any, Any]],
    inputs: Any,
    kernel: Any,
    bias: Any,
    states: list[Any],
    **options: Any,
) -> tuple[Any, Any, Any]:
    """One product serves the inputs of all times."""
    projected = _swap_time(inputs) @ convert_to_tensor(kernel)
    if bias is not None:
        projected += convert_to_tensor(bias)
    last, outputs, states = rnn(step, projected, states, time_major=True, **options)
    return last, _swap_time(outputs), states


def lstm(
    inputs: Any,
    initial_state_h: Any,
    initial_state_c: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Any,
    recurrent_activation: Any,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
) -> tuple[Any, Any, Any]:
    if mask is not None:  # Keras does not say here what a masked time gives.
        _use_the_cell()
    weights = convert_to_tensor(recurrent_kernel)

    def step(x: Any, states: Any) -> tuple[Any, list[Any]]:
        i, f, g, o = sw.split(x + states[0] @ weights, 4, -1)
        c = recurrent_activation(f) * states[1] + recurrent_activation(i) * activation(g)
        h = recurrent_activation(o) * activation(c)
        return h, [h, c]

    options = {"go_backwards": go_backwards, "unroll": unroll}
    states = [initial_state_h, initial_state_c]
    return _run(step, inputs, kernel, bias, states, return_all_outputs=return_sequences, **options)


def gru(
    inputs: Any,
    initial_state: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: Any,
    recurrent_activation: Any,
    return_sequences: bool = False,
    go_backwards: bool = False,
    unroll: bool = False,
    reset_after: bool = True,
) -> tuple[Any, Any, Any]:
    if mask is not None or not reset_after:
        _use_the_cell()
    weights = convert_to_tensor(recurrent_kernel)
    bias, recurrent_bias = (None, None) if bias is None else convert_to_tensor(bias)

    def step(x: Any, states: Any) -> tuple[Any, list[Any]]:
        inner = states[0] @ weights
        xz, xr, xn = sw.split(x, 3, -1)
        hz, hr, hn = sw.split(inner if bias is None else inner + recurrent_bias, 3, -1)
        z = recurrent_activation(xz + hz)
        h = z * states[0] + (1 - z) * activation(xn + recurrent_activation(xr + hr) * hn)
        return h, [h]

    options = {"go_backwards": go_backwards, "unroll": unroll}
    states = [initial_state]
    return _run(step, inputs, kernel, bias, states, return_all_outputs=return_sequences, **options)
