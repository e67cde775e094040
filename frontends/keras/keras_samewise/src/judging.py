"""A model's step as a traced function, which `samewise.diff` can judge."""

from collections import defaultdict
from typing import Any

import numpy as np
import samewise as sw
from keras.src import tree
from samewise import _trace

from . import recording
from .step import trace_lock, value_and_grad
from .tensors import convert_to_tensor, is_float, narrowed


class _Given(recording.Recording):
    """Inside a function's trace. A variable whose value is not given is a constant."""

    def __init__(self, values: dict[int, Any]) -> None:
        super().__init__()
        self.trace, self._given = _trace.current(), values

    def first_value_of(self, variable: Any) -> sw.Value:
        return self._given.get(id(variable), variable.array).reshape(variable.shape)


def _has_targets(model: Any, data: Any) -> bool:
    """A tuple is (x, y), as in a dataset, unless it is just what the model takes."""
    inputs = getattr(model, "_inputs", None) or []
    return isinstance(data, tuple) and model.compiled and len(tree.flatten(data)) != len(inputs)


def _projected(outputs: Any) -> Any:
    """A stand-in for a loss. A plain sum would give a softmax no gradient."""
    numbers = np.random.default_rng(0)
    terms = (
        y * numbers.standard_normal(y.shape, "f") for y in tree.flatten(outputs) if is_float(y)
    )
    return sum(map(sw.sum, terms), sw.zeros(()))


def _by_layer(weights: list[Any], gradients: list[Any]) -> dict[str, Any]:
    """Alone, a gradient that is only rounding, as of a bias before a norm, would never agree."""
    parts = defaultdict(list)
    for weight, gradient in zip(weights, gradients, strict=True):
        if gradient is not None:
            parts[weight.path.rpartition("/")[0] or weight.path].append(gradient.flatten())
    return {layer: sw.concatenate(flat) for layer, flat in parts.items()}


def step_of(model: Any, data: Any, has_gradients: bool) -> tuple[sw.Function, Any]:
    """The function, and its sample. The model stays as it is."""
    if data is None:
        raise sw.InvalidArgumentError("a Keras model needs inputs: none can be made up")
    data = tree.map_structure(lambda x: narrowed(np.asarray(x)), data, none_is_leaf=False)
    is_training = has_gradients and _has_targets(model, data)
    model._build_for("test" if is_training else "predict", data if is_training else (data,))
    trained = model.trainable_weights if has_gradients else []

    def forward(data: Any) -> tuple[Any, dict[str, Any]]:
        if not is_training:
            outputs = model.predict_step((data,))
            return _projected(outputs), {"outputs": outputs}
        model.reset_metrics()
        loss, outputs = model._loss_and_outputs(data, training=True)
        return loss, {"outputs": outputs, "metrics": model._logs(data, loss, outputs)}

    def step(data: Any, weights: list[Any]) -> Any:
        record = _Given(dict(zip(map(id, trained), weights, strict=True)))
        # The nodes of a body would not be judged one by one.
        with trace_lock, recording.recording(record), recording.setting(unrolls=True):
            try:
                (_, results), gradients = value_and_grad(lambda: forward(data), trained)
            finally:
                model._clear_losses()
            results = tree.map_structure(convert_to_tensor, results, none_is_leaf=False)
            return results | {"gradients": _by_layer(trained, gradients)} if trained else results

    step.__name__ = model.name
    return sw.Function(step), {"data": data, "weights": [weight.numpy() for weight in trained]}
