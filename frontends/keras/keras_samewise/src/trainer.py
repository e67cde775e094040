"""`fit`, `evaluate` and `predict`."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from keras.src import tree
from keras.src.backend import config
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.callbacks import CallbackList
from keras.src.optimizers import Optimizer
from keras.src.trainers.data_adapters import array_slicing, data_adapter_utils
from keras.src.trainers.epoch_iterator import EpochIterator
from keras.src.trainers.trainer import BaseTrainer, model_supports_jit
from keras.src.utils.python_utils import pythonify_logs
from keras.src.utils.traceback_utils import filter_traceback

from . import step
from .ops.core import compute_output_spec
from .tensors import Variable, convert_to_numpy, convert_to_tensor, dtype_of, narrowed

Logs = dict[str, Any]
unpack = data_adapter_utils.unpack_x_y_sample_weight


def _is_numeric(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.dtype.kind not in "OSU"


def _spec_of(x: Any) -> Any:
    x = narrowed(x) if _is_numeric(x) else x
    return KerasTensor(x.shape, dtype_of(x)) if hasattr(x, "dtype") else x


def _arrays(data: Any) -> Any:
    """What the caller of an `_on_batch` method gave, as a data adapter would give it."""
    return next(data_adapter_utils.get_numpy_iterator([data]))


def _joined(outputs: Sequence[Any]) -> Any:
    return tree.map_structure(lambda *parts: np.concatenate(parts), *outputs, none_is_leaf=False)


class Trainer(BaseTrainer):
    def __init__(self) -> None:
        super().__init__()
        self.train_function: Any = None
        self.test_function: Any = None
        self.predict_function: Any = None

    def value_and_grad(
        self, function: Callable[[], tuple[Any, Any]], variables: Sequence[Variable]
    ) -> tuple[tuple[Any, Any], list[Any]]:
        """For a custom `train_step`. `function()` gives (loss, anything)."""
        return step.value_and_grad(function, variables)

    def _outputs_for(self, x: Any, training: bool) -> Any:
        return self(x, training=training) if self._call_has_training_arg else self(x)

    def _loss_and_outputs(self, data: Any, training: bool) -> tuple[Any, Any]:
        x, y, sample_weight = unpack(data)
        y_pred = self._outputs_for(x, training)
        return self._compute_loss(x, y, y_pred, sample_weight, training), y_pred

    def _logs(self, data: Any, loss: Any, y_pred: Any) -> Logs:
        x, y, sample_weight = unpack(data)
        count = next(leaf for leaf in tree.flatten(x) if leaf is not None).shape[0]
        self._loss_tracker.update_state(loss, sample_weight=count)
        return self.compute_metrics(x, y, y_pred, sample_weight=sample_weight)

    def train_step(self, data: Any) -> Logs:
        def scaled_loss() -> tuple[Any, Any]:
            loss, y_pred = self._loss_and_outputs(data, training=True)
            scaled = loss if self.optimizer is None else self.optimizer.scale_loss(loss)
            return scaled, (loss, y_pred)

        weights = self.trainable_weights
        (_, (loss, y_pred)), gradients = self.value_and_grad(scaled_loss, weights)
        if weights:
            self.optimizer.apply(gradients, weights)
        else:
            warnings.warn("The model does not have any trainable weights.", stacklevel=2)
        return self._logs(data, loss, y_pred)

    def test_step(self, data: Any) -> Logs:
        return self._logs(data, *self._loss_and_outputs(data, training=False))

    def predict_step(self, data: Any) -> Any:
        return self._outputs_for(unpack(data)[0], training=False)

    def _compiles(self) -> bool:
        return not self.run_eagerly and model_supports_jit(self)

    def _function_for(self, body: Callable[[Any], Any]) -> Callable[..., Any]:
        """It takes one batch."""

        def eagerly(data: Any, variant: Hashable = None) -> Any:
            return body(
                tree.map_structure(lambda x: convert_to_tensor(x) if _is_numeric(x) else x, data)
            )

        def traced(data: Any) -> Any:
            try:
                return body(data)
            finally:
                self._clear_losses()  # They are values of this trace.

        return step.Step(traced) if self._compiles() else eagerly

    def make_train_function(self, force: bool = False) -> None:
        if force or self.train_function is None:
            self.train_function = self._function_for(self.train_step)

    def make_test_function(self, force: bool = False) -> None:
        if force or self.test_function is None:
            self.test_function = self._function_for(self.test_step)

    def make_predict_function(self, force: bool = False) -> None:
        with step.trace_lock:
            if force or self.predict_function is None:
                self.predict_function = self._function_for(self.predict_step)

    def _variant(self) -> Hashable:
        """What users change between calls without compiling again."""
        layers = tuple(layer.trainable for layer in self._flatten_layers())
        return layers, tuple((id(variable), variable.trainable) for variable in self.variables)

    def _build_for(self, kind: str, batch: Any) -> None:
        with step.trace_lock:
            if kind != "predict":
                if any(self._get_unbuilt_components()):
                    self._symbolic_build(data_batch=tree.map_structure(_spec_of, batch))
            elif self._compiles() and not all(layer.built for layer in self._flatten_layers()):
                compute_output_spec(self, tree.map_structure(_spec_of, unpack(batch)[0]))

    def _executions(self, kind: str, batches: Any, callbacks: Any) -> Iterator[list[Any]]:
        """Runs an epoch, and gives the results of the steps between two calls of the callbacks."""
        stop = {"train": "stop_training", "test": "stop_evaluating", "predict": "stop_predicting"}
        variant = None
        for begin, end, group in batches:
            getattr(callbacks, f"on_{kind}_batch_begin")(begin)
            if variant is None:
                self._build_for(kind, group[0])
                variant = self._variant()
            getattr(self, f"make_{kind}_function")()
            results = [getattr(self, f"{kind}_function")(batch, variant) for batch in group]
            if kind == "predict":
                results = [_joined(tree.map_structure(_on_host, results))]
            logs = {"outputs": results[0]} if kind == "predict" else results[-1]
            getattr(callbacks, f"on_{kind}_batch_end")(end, logs)
            yield results
            if getattr(self, stop[kind]):
                return

    def _epoch(self, kind: str, batches: Any, callbacks: Any) -> Logs:
        logs: Logs = {}
        for results in self._executions(kind, batches, callbacks):
            logs = results[-1]
        return pythonify_logs(self._get_metrics_result_or_logs(logs))

    def _batches(self, x: Any, **options: Any) -> Any:
        return EpochIterator(x, steps_per_execution=self.steps_per_execution, **options)

    def _build_before_callbacks(self, batches: Any) -> None:
        """Callbacks such as BackupAndRestore need the variables."""
        if any(self._get_unbuilt_components()):
            for _, _, group in batches:
                self._build_for("test", group[0])
                break
            batches.reset()

    def _callbacks(self, callbacks: Any, verbose: Any, batches: Any, **options: Any) -> Any:
        if isinstance(callbacks, CallbackList):
            return callbacks
        options = {"epochs": 1, "verbose": verbose, "steps": batches.num_batches} | options
        return CallbackList(callbacks, add_progbar=verbose != 0, model=self, **options)

    @filter_traceback
    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
    ) -> Any:
        self._assert_compile_called("fit")
        if (most := config.max_epochs()) and epochs > most:
            warnings.warn(f"Limiting epochs to {most}", stacklevel=2)
            epochs = most
        if validation_data is None and validation_split:
            training, validation_data = array_slicing.train_validation_split(
                (x, y, sample_weight), validation_split
            )
            x, y, sample_weight = training
        validation: Logs = {}
        if validation_data is not None:
            validation = dict(
                zip(("x", "y", "sample_weight"), unpack(validation_data), strict=True)
            )
            validation["batch_size"] = validation_batch_size or batch_size
        batches = self._batches(
            x,
            y=y,
            sample_weight=sample_weight,
            batch_size=batch_size,
            steps_per_epoch=steps_per_epoch,
            shuffle=shuffle,
            class_weight=class_weight,
        )
        self._build_before_callbacks(batches)
        callbacks = self._callbacks(callbacks, verbose, batches, epochs=epochs, add_history=True)
        self.stop_training = False
        self.make_train_function()
        callbacks.on_train_begin()
        logs: Logs = {}
        held_out = None  # Made once, since a generator gives up its first batches to make it.
        for epoch in range(self._initial_epoch or initial_epoch, epochs):
            self.reset_metrics()
            callbacks.on_epoch_begin(epoch)
            logs = self._epoch("train", batches, callbacks)
            if validation and self._should_eval(epoch, validation_freq):
                held_out = held_out or self._batches(**validation, steps_per_epoch=validation_steps)
                options = {"steps": validation_steps, "callbacks": callbacks, "return_dict": True}
                found = self.evaluate(**validation, **options, _batches=held_out)
                logs |= {f"val_{name}": value for name, value in found.items()}
            callbacks.on_epoch_end(epoch, logs)
            if self.stop_training:
                break
        if epochs > 0 and isinstance(self.optimizer, Optimizer):
            self.optimizer.finalize_variable_values(self.trainable_weights)
        callbacks.on_train_end(logs)
        return self.history

    @filter_traceback
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        self._assert_compile_called("evaluate")
        batches = kwargs.pop("_batches", None)
        if kwargs:
            raise ValueError(f"Arguments not recognized: {kwargs}")
        if batches is None:
            options = {"batch_size": batch_size, "steps_per_epoch": steps}
            batches = self._batches(x, y=y, sample_weight=sample_weight, **options)
        else:
            batches.reset()
        self._build_before_callbacks(batches)
        callbacks = self._callbacks(callbacks, verbose, batches)
        self.stop_evaluating = False
        callbacks.on_test_begin()
        self.reset_metrics()
        logs = self._epoch("test", batches, callbacks)
        callbacks.on_test_end(logs)
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    @filter_traceback
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        batches = self._batches(x, batch_size=batch_size, steps_per_epoch=steps)
        callbacks = self._callbacks(callbacks, verbose, batches)
        self.stop_predicting = False
        callbacks.on_predict_begin()
        outputs = [results[0] for results in self._executions("predict", batches, callbacks)]
        callbacks.on_predict_end()
        if not outputs:
            raise ValueError("`predict` got no batch: the data is empty.")
        return _joined(outputs)

    def _on_batch(self, kind: str, data: Any) -> Any:
        data = _arrays(data)
        self._build_for(kind, data)
        if kind != "predict":
            self.reset_metrics()
        getattr(self, f"make_{kind}_function")()
        return getattr(self, f"{kind}_function")(data, self._variant())

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        self._assert_compile_called("train_on_batch")
        if class_weight is not None and sample_weight is not None:
            raise ValueError(
                "Arguments `sample_weight` and `class_weight` cannot be specified at the same time."
            )
        if class_weight is not None:
            sample_weight = data_adapter_utils.class_weight_to_sample_weights(y, class_weight)
        logs = pythonify_logs(self._on_batch("train", (x, y, sample_weight)))
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        self._assert_compile_called("test_on_batch")
        logs = pythonify_logs(self._on_batch("test", (x, y, sample_weight)))
        return logs if return_dict else self._flatten_metrics_in_order(logs)

    def predict_on_batch(self, x: Any) -> Any:
        return tree.map_structure(_on_host, self._on_batch("predict", (x,)))


def _on_host(x: Any) -> Any:
    return None if x is None else convert_to_numpy(x)
