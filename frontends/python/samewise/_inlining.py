"""ONNX models and nodes as parts of a trace, so that they fuse and have gradients."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _eager, _native, _trace
from ._arrays import as_tensor, is_array
from ._options import checked_int
from ._value import Constant, Operand, Value, asarray, edges, require_range
from .errors import InvalidArgumentError


def is_traced(x: Any) -> bool:
    return type(x) is Value


def add_model(model: _native.Model, inputs: Sequence[Any], identity: object) -> list[Value]:
    """`identity` tells the model from every other, for the trace's fingerprint."""
    trace = _trace.current()
    known = [None if is_traced(x) else as_tensor(x) for x in inputs]
    natives = edges([asarray(x) for x in inputs])
    trace.record(identity)
    edges_, guards = _native.add_model(model, trace.graph, natives, known)
    results = list(map(Value, edges_))
    first = len(results) - 2 * len(guards)
    for place, (node, lowest, size) in enumerate(guards):
        least, greatest = results[first + 2 * place : first + 2 * place + 2]
        message = f"{node}: the index {{}} is out of range for an axis of size {size}"
        require_range(least, greatest, (lowest, size - 1), message)
    return results[:first]


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, Constant):
        return as_tensor(value)
    items = value if isinstance(value, list | tuple) else [value]
    plain = [x.item() if isinstance(x, np.generic) else x for x in items]
    if not all(isinstance(x, int | float | str) for x in plain):
        raise InvalidArgumentError(f"{name} must be a number, a text, a list or an array")
    plain = [int(x) if isinstance(x, bool) else x for x in plain]
    return plain if items is value else plain[0]


def _add_node(
    op: str, opset: int, results: int, operands: Sequence[Any], attributes: Sequence[Any]
) -> list[Value]:
    domain, _, name = op.rpartition(".")
    likes = [None if x is None else edges([asarray(x)])[0] for x in operands]
    encoded = {key: _attribute(key, value) for key, value in attributes}
    model = _native.model_of_node(name, domain, opset, likes, results, encoded)
    given = [x for x in operands if x is not None]
    return add_model(model, given, model.files())


def _fixed(x: Any) -> Constant:
    return x if isinstance(x, Constant) else Constant(x)


def onnx_op(
    op: str, /, *operands: Operand | None, opset: int = 23, results: int = 1, **attributes: Any
) -> Any:
    """
    Any ONNX op that Samewise imports, such as "GridSample" or "com.microsoft.BiasGelu", with ONNX's
    operands, attributes and defaults. None leaves an operand out. One that decides a shape must be
    a list or a NumPy array. It gives a tuple if there are several `results`.
    """
    given = [x if x is None or isinstance(x, Value) else _fixed(x) for x in operands]
    named = [
        (key, _fixed(x) if is_array(x) and not isinstance(x, np.generic) else x)
        for key, x in attributes.items()
    ]
    arguments = op, checked_int(opset, "opset"), checked_int(results, "results", 1), given, named
    found = (
        _eager.run(_add_node, *arguments) if _trace.state.trace is None else _add_node(*arguments)
    )
    return found[0] if results == 1 else tuple(found)
