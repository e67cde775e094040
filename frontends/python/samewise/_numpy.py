"""What NumPy's own functions do with a traced value: those that Samewise also has add nodes."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import _trace
from .errors import TracingError

# By NumPy's names. _numpy_names.py fills it.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
# Those that an operator with a NumPy array on its left calls.
OPERATORS = frozenset(
    """add subtract multiply divide floor_divide remainder power matmul bitwise_and bitwise_or
    bitwise_xor left_shift right_shift less less_equal greater greater_equal equal not_equal
    """.split()  # noqa: SIM905
)


def call_ufunc(
    ufunc: np.ufunc, method: str, operands: tuple[Any, ...], options: Mapping[str, Any]
) -> Any:
    name = ufunc.__name__
    if "out" in options:
        raise TracingError("a traced value cannot be written into an array; write `a = a + value`")
    if method != "__call__" or options or name not in FUNCTIONS:
        raise TracingError(f"this use of numpy.{name} cannot be traced; use Samewise's functions")
    # A comparison hands NumPy's scalar over as an array, and a number must keep having no type.
    numbers = (x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in operands)
    return FUNCTIONS[name](*numbers)


def _check_arguments(name: str, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> None:
    try:
        inspect.signature(FUNCTIONS[name]).bind(*arguments, **options)
    except TypeError as error:
        raise TracingError(f"this use of numpy.{name} cannot be traced: {error}") from None


def call_function(
    function: Callable[..., Any], arguments: tuple[Any, ...], options: Mapping[str, Any]
) -> Any:
    name, is_tracing = function.__name__, _trace.state.trace is not None
    if is_tracing and function.__module__ == "numpy" and name in FUNCTIONS:
        _check_arguments(name, arguments, options)
        return FUNCTIONS[name](*arguments, **options)
    # NumPy's own code reads a shape or a Constant, and says so if it needs a value's elements.
    return np.empty(0).__array_function__(function, (np.ndarray,), arguments, options)
