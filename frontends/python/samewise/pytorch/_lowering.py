"""The table from ATen's ops to the array library, and tracing an FX graph through it."""

import operator
import os
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from .. import _functions as sw
from .. import _native, _trace
from .._value import Value, apply, edges
from ..errors import Error, UnsupportedError
from ._layout import TYPES

Lowering: TypeAlias = Callable[..., Any]
"""
Takes the node, and then every argument of the op's schema by position. Its result is cast to the
node's type. Of several results, one that is seldom read may be a function that makes it.
"""

LOWERINGS: dict[str, Lowering] = {}


class DeclinedError(Exception):
    """The op is in the table, but not with these arguments."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(reason)
        self.node = node


def lowers(names: str) -> Callable[[Lowering], Lowering]:
    """A name is such as "add.Tensor", "relu" for its default overload, or "prims.iota.default"."""

    def register(lowering: Lowering) -> Lowering:
        for name in names.split():
            forms = f"aten.{name}.default", f"aten.{name}", name
            LOWERINGS[forms[name.count(".")]] = lowering
        return lowering

    return register


def require(condition: object, what: str) -> None:
    if not condition:
        raise UnsupportedError(f"it needs {what}")


def example(node: Any) -> Any:
    """The fake tensor, or the symbol, that stood for its result."""
    return node.meta.get("val") if isinstance(node, Node) else node


def type_of(node: Node) -> str:
    return TYPES[example(node).dtype]


def cast(x: Value, name: str) -> Value:
    return x if x.type == name else sw.cast(x, name)


def wide_type(name: str) -> str:
    """Eager computes a 16-bit op in f32, and rounds once."""
    return TYPES[torch.float32] if name in ("f16", "bf16") else name


def widened(x: Value) -> Value:
    return cast(x, wide_type(x.type))


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    return x if x.shape == tuple(shape) else sw.reshape(x, shape)


def permuted(x: Value, order: Sequence[int]) -> Value:
    return x if list(order) == list(range(x.ndim)) else sw.transpose(x, order)


def gradient(function: Callable[[Value], Value], x: Value, dy: Value) -> Value:
    """By Samewise's own rules, for an op whose backward needs no kernel."""
    (variable,) = apply("reshape", x, shape=x.shape)
    (total,) = edges([sw.sum(function(variable) * dy)])
    return Value(_native.grad(total, edges([variable]))[0])


def source_line(node: Node) -> str:
    """The innermost line that is not PyTorch's own."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = os.path.dirname(torch.__file__) + os.sep
    path, line = ([f for f in frames if not f[0].startswith(own)] or frames or [("", "")])[-1]
    name = f"{os.path.basename(path)}:{line}" if path else node.name
    return name.encode(errors="backslashreplace").decode()


def arguments(node: Node) -> list[Any]:
    rest = node.target._schema.arguments[len(node.args) :]
    return [*node.args, *(node.kwargs.get(p.name, p.default_value) for p in rest)]


def _as_traced(result: Any, traced: Any) -> Any:
    if not isinstance(result, Value):
        return result
    expected = tuple(traced.shape)
    pairs = zip(expected, result.shape, strict=False)
    fits = len(expected) == result.ndim and all(type(a) is not int or a == b for a, b in pairs)
    require(fits, f"the shape {expected}, but would give {result.shape}")
    return cast(result, TYPES[traced.dtype])


def _lower_node(node: Node, values: dict[Node, Any]) -> Any:
    if isinstance(node.target, torch._ops.OpOverload):
        return LOWERINGS[str(node.target)](node, *map_arg(arguments(node), values.__getitem__))
    result = node.target(*map_arg(node.args, values.__getitem__))
    return result() if node.target is operator.getitem and callable(result) else result


def lower(graph: Graph, inputs: Sequence[Any]) -> list[Value]:
    """Adds the graph to the current trace. An input is a value, or a number."""
    values = dict(zip(graph.find_nodes(op="placeholder"), inputs, strict=True))
    trace = _trace.current()
    with _trace.setting("promotion", "strict"):
        for node in graph.nodes:
            if node.op != "call_function":
                continue
            trace.line = source_line(node)
            try:
                values[node] = _as_traced(_lower_node(node, values), example(node))
            except (Error, ArithmeticError, LookupError) as error:
                owner = node.args[0] if node.target is operator.getitem else node
                raise DeclinedError(owner, str(error).partition("\n")[0]) from error
    trace.line = ""
    return [values[node] for node in graph.output_node().args[0]]
