"""What NumPy's own functions do with a traced value: those that Samewise also has add nodes."""

import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _math, _movement, _reduction, _trace
from ._value import Value
from .errors import TracingError

# Each has NumPy's name, and its positional parameters mean what NumPy's do.
_NAMESAKES = {
    _math: """add subtract multiply divide floor_divide remainder matmul minimum maximum bitwise_and
        bitwise_or bitwise_xor equal not_equal less less_equal sign sqrt exp expm1 log log1p sin cos
        tan sinh cosh tanh floor ceil trunc isnan where clip""",
    _movement: """broadcast_to concatenate expand_dims flip reshape split squeeze stack swapaxes
        take take_along_axis transpose zeros_like ones_like""",
    _reduction: "all any argmax argmin argsort cumprod cumsum max mean min prod sort sum var",
}

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{
        name: getattr(module, name)
        for module, names in _NAMESAKES.items()
        for name in names.split()
    },
    **{
        f"arc{name}": getattr(_math, f"a{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    "absolute": _math.abs,
    "amax": _reduction.max,
    "amin": _reduction.min,
    "greater": lambda a, b: _math.less(b, a),
    "greater_equal": lambda a, b: _math.less_equal(b, a),
    "invert": operator.invert,
    "left_shift": _math.shift_left,
    "negative": operator.neg,
    "power": _math.pow,
    "ravel": Value.flatten,
    "right_shift": _math.shift_right,
    "rint": _math.round,
    "round": Value.round,
    "square": lambda x: x * x,
}


def call_ufunc(
    ufunc: np.ufunc, method: str, operands: tuple[Any, ...], options: Mapping[str, Any]
) -> Any:
    name = ufunc.__name__
    if "out" in options:
        raise TracingError("a traced value cannot be written into an array; write `a = a + value`")
    if method != "__call__" or options or name not in _FUNCTIONS:
        raise TracingError(f"this use of numpy.{name} cannot be traced; use Samewise's functions")
    # A comparison hands NumPy's scalar over as an array, and a number must keep having no type.
    numbers = (x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in operands)
    return _FUNCTIONS[name](*numbers)


def _check_arguments(name: str, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> None:
    try:
        inspect.signature(_FUNCTIONS[name]).bind(*arguments, **options)
    except TypeError as error:
        raise TracingError(f"this use of numpy.{name} cannot be traced: {error}") from None


def call_function(
    function: Callable[..., Any], arguments: tuple[Any, ...], options: Mapping[str, Any]
) -> Any:
    name, is_tracing = function.__name__, _trace.state.trace is not None
    if is_tracing and function.__module__ == "numpy" and name in _FUNCTIONS:
        _check_arguments(name, arguments, options)
        return _FUNCTIONS[name](*arguments, **options)
    # NumPy's own code reads a shape or a Constant, and says so if it needs a value's elements.
    return np.empty(0).__array_function__(function, (np.ndarray,), arguments, options)
