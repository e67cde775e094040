"""Tensors and variables. A tensor is a `samewise.Array`, or a traced value."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
import samewise as sw
from keras.src.backend import config
from keras.src.backend.common import variables
from keras.src.backend.common.dtypes import standardize_dtype
from keras.src.backend.common.stateless_scope import get_stateless_scope

from . import recording

_NARROWER = {np.dtype(f"{kind}8"): np.dtype(f"{kind}4") for kind in "iuf"}


def refuse(function: str, why: str = "") -> NoReturn:
    raise sw.UnsupportedError(f"the samewise backend of Keras does not support {function}{why}")


def unsupported(function: str) -> Callable[..., NoReturn]:
    return lambda *args, **kwargs: refuse(function)


def dtype_of(x: Any) -> str:
    return standardize_dtype(x.dtype)


def is_float(x: sw.Value) -> bool:
    return "f" in x.type


def is_traced(x: Any) -> bool:
    return type(x) is sw.Value


def narrowed(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    """Keras computes in 32 bits, unless a type is asked for by name, or integers would wrap."""
    if array.dtype.kind == "c":
        refuse("complex numbers")
    if array.dtype == np.float64 and config.floatx() == "float64":
        return array
    narrow = array.astype(_NARROWER.get(array.dtype, array.dtype), copy=False)
    has_wrapped = narrow is not array and array.dtype.kind in "iu" and np.any(narrow != array)
    return array if has_wrapped else narrow


def _holds_tensor(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(_holds_tensor, x))
    return isinstance(x, sw.Value | Variable)


def convert_to_tensor(x: Any, dtype: Any = None, sparse: Any = None, ragged: Any = None) -> Any:
    if sparse or ragged:
        refuse("convert_to_tensor", " with sparse=True or ragged=True")
    if isinstance(x, Variable):
        x = x.value
    if isinstance(x, sw.Value):
        if dtype is None or x.dtype == (dtype := standardize_dtype(dtype)):
            return x
        return x.astype(dtype)
    if _holds_tensor(x):
        return sw.stack([convert_to_tensor(item, dtype) for item in x])
    array = np.asarray(x)
    if array.dtype.kind in "OSU":
        raise sw.InvalidArgumentError(f"convert_to_tensor takes numbers, but got {x!r:.200}")
    if dtype is None and array.dtype == np.float64 and not hasattr(x, "dtype"):
        dtype = config.floatx()
    array = narrowed(array) if dtype is None else array.astype(standardize_dtype(dtype), copy=False)
    # An Array is a constant of a trace too, and unlike a traced value it can still be read.
    device = "cpu" if recording.is_tracing() else None
    with sw.eager():
        return sw.asarray(array, device=device)


def operand(x: Any) -> Any:
    """A Python number stays one, so that it takes the type of the tensors beside it."""
    return x if x is None or type(x) in (bool, int, float) else convert_to_tensor(x)


def floats(x: Any) -> Any:
    x = convert_to_tensor(x)
    return x if is_float(x) else x.astype(config.floatx())


def convert_to_numpy(x: Any) -> Any:
    if isinstance(x, list | tuple):
        return np.array([convert_to_numpy(item) for item in x])
    return np.array(x)


def is_tensor(x: Any) -> bool:
    return isinstance(x, sw.Value)


def known(x: Any, function: str) -> Any:
    """The elements of an argument that the host needs."""
    if isinstance(x, Variable):
        x = x.value
    if is_traced(x):
        refuse(function, " on a traced value, since it needs the elements on the host")
    if isinstance(x, list | tuple):
        return type(x)(known(item, function) for item in x)
    return x.numpy()[()] if isinstance(x, sw.Array) else x


def on_host(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """NumPy's function, for what no op computes, or whose result's shape depends on elements."""

    def call(*args: Any, **kwargs: Any) -> Any:
        options = {key: known(value, name) for key, value in kwargs.items()}
        result = function(*known(args, name), **options)
        is_several = isinstance(result, tuple)
        return tuple(map(convert_to_tensor, result)) if is_several else convert_to_tensor(result)

    return call


# A step updates its variables in place, so their readers wait for its end. A reader that waits
# holds the door, or the next step could overtake it for ever.
_door = threading.Lock()
_step_ended = threading.Condition()


class Variable(variables.Variable):
    array: Any = None
    """The elements, outside any trace. Other threads read them through `_value` or `lent`."""
    _is_being_updated = False

    @property
    def _value(self) -> Any:
        record = recording.state.recording
        if record is not None and self.array is not None and recording.is_tracing():
            return record.value_of(self)
        with lent([self]) as (array,):
            return array

    @_value.setter
    def _value(self, value: Any) -> None:
        if is_traced(value):
            raise sw.TracingError(
                f"the variable {self.path} cannot keep a traced value; inside samewise.function, "
                "use `stateless_call`, and give a new variable an initializer"
            )
        with _door, _step_ended:
            _step_ended.wait_for(lambda: not self._is_being_updated)
            self.array = value

    def uncast_value(self) -> Any:
        """`value`, without the cast of mixed precision."""
        scope = get_stateless_scope()
        value = None if scope is None else scope.get_current_value(self)
        if value is None:
            value = self._value
        if value is not None:
            return value
        if recording.is_tracing():  # It is being built, where only shapes count.
            return sw.zeros(self.shape, self._dtype)
        return self._initializer(self.shape, dtype=self._dtype)

    @property
    def value(self) -> Any:
        return self._maybe_autocast(self.uncast_value())

    def assign(self, value: Any) -> Any:
        for scope, before in recording.state.journals:
            if scope is get_stateless_scope() and id(self) not in before:
                before[id(self)] = self, self.uncast_value()
        return super().assign(value)

    def _direct_assign(self, value: Any) -> None:
        record = recording.state.recording
        if record is not None and recording.is_tracing():
            record.write(self, value)
        else:
            self._value = value

    def _initialize(self, value: Any) -> None:
        with recording.eager():
            self._value = convert_to_tensor(value, self._dtype)

    def _initialize_with_initializer(self, initializer: Any) -> None:
        with recording.eager():
            super()._initialize_with_initializer(initializer)

    def _convert_to_tensor(self, value: Any, dtype: Any = None) -> Any:
        return convert_to_tensor(value, dtype)


@contextlib.contextmanager
def lent(read: Sequence[Variable], updated: Sequence[Variable] = ()) -> Iterator[list[Any]]:
    """
    The arrays of `read`, as they are between two steps. Nothing else holds those of `updated`, so
    they may be donated; the caller sets each one's `array`.
    """
    with _door, _step_ended:
        _step_ended.wait_for(lambda: not any(v._is_being_updated for v in (*read, *updated)))
        for variable in updated:
            # The variable and the call's argument. An Array must never change for a third holder.
            if sys.getrefcount(variable.array) > 2:
                variable.array = variable.array.copy()
        arrays = [variable.array for variable in read]
        for variable in updated:
            variable._is_being_updated = True
    try:
        yield arrays
    finally:
        if updated:
            with _step_ended:
                for variable in updated:
                    variable._is_being_updated = False
                _step_ended.notify_all()
