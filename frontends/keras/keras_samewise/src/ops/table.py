"""Makes Keras's functions from the array library's, which take fewer kinds of operand."""

from collections.abc import Callable
from typing import Any

import samewise as sw

from ..tensors import convert_to_tensor, floats, is_tensor, operand

Function = Callable[..., Any]
_NARROWER = {"i64": "int32", "u64": "uint32"}


def narrow(result: Any, *operands: Any) -> Any:
    """The library counts and indexes in 64 bits, and Keras in 32 unless an operand has 64."""
    if result.type not in _NARROWER or any(is_tensor(x) and x.type in _NARROWER for x in operands):
        return result
    return result.astype(_NARROWER[result.type])


def of_tensor(function: Function) -> Function:
    """Its first argument is a tensor."""
    return lambda x, *args, **kwargs: function(convert_to_tensor(x), *args, **kwargs)


def of_floats(function: Function) -> Function:
    return lambda x, *args, **kwargs: function(floats(x), *args, **kwargs)


def of_tensors(function: Function) -> Function:
    """Its first argument is a sequence of tensors."""
    return lambda xs, *args, **kwargs: function(list(map(convert_to_tensor, xs)), *args, **kwargs)


def of_pair(function: Function) -> Function:
    """Its first two arguments are tensors or numbers, which the library promotes."""

    def call(x1: Any, x2: Any, *args: Any, **kwargs: Any) -> Any:
        a, b = operand(x1), operand(x2)
        if not isinstance(a, sw.Value) and not isinstance(b, sw.Value):
            a = convert_to_tensor(a)
        return narrow(function(a, b, *args, **kwargs), a, b)

    return call
