"""The inputs of `diff`, which are one sample or several."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Data, is_array
from ._model import Definition, Inputs, Port, split_inputs
from .errors import InvalidArgumentError

Samples: TypeAlias = Sequence[Mapping[str, Data] | Sequence[Data]]


def split_samples(inputs: Any, ports: Sequence[Port] | None = None) -> list[Any]:
    """A list of dicts, or of tuples of arrays, is several samples. Anything else is one."""
    if not isinstance(inputs, list) or not inputs or not all(map(_is_sample, inputs)):
        return [inputs]
    # NumPy stacks a tuple of arrays, so such a list may also have an entry for each input.
    if ports is not None and len(inputs) <= len(ports) and all(map(_stacks_to, inputs, ports)):
        return [inputs]
    return inputs


def ordered_samples(model: Definition, inputs: Inputs | Samples | None) -> list[list[Any]]:
    """Each sample's inputs in the model's order, with None for those that are not given."""
    samples = split_samples(inputs, model.inputs)
    ordered = []
    for index, sample in enumerate(samples):
        positional, named = split_inputs(sample)
        if model.replaceable.intersection(named):
            # A runner gets the file, and with it the weights that the file has.
            raise InvalidArgumentError("diff cannot replace a weight; change it in the model")
        try:
            ordered.append(model.order_inputs(positional, named))
        except (ValueError, TypeError) as error:
            if len(samples) > 1:
                error.add_note(f"in the sample inputs[{index}]")
            elif len(positional) > len(model.inputs):
                error.add_note("Several samples are a list of dicts, or of tuples: [(a,), (b,)].")
            raise
        if len(samples) > 1 and _given(ordered[-1], model) != _given(ordered[0], model):
            raise InvalidArgumentError(
                f"inputs[0] gives {_given(ordered[0], model)}, but inputs[{index}] gives "
                f"{_given(ordered[-1], model)}; each sample needs the same inputs"
            )
    return ordered


def _given(ordered: Sequence[Any], model: Definition) -> list[str]:
    return [port.name for port, data in zip(model.inputs, ordered, strict=True) if data is not None]


def _is_sample(item: object) -> bool:
    if isinstance(item, list | tuple):
        return any(is_array(part) and not isinstance(part, np.generic) for part in item)
    return isinstance(item, Mapping)


def _stacks_to(item: Any, port: Port) -> bool:
    if isinstance(item, Mapping) or len(shapes := {tuple(np.shape(part)) for part in item}) > 1:
        return False
    return port.shape is None or len(port.shape) == 1 + len(shapes.pop())
