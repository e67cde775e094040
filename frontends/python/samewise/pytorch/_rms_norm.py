"""Puts RMS norms together again. On the CPU, PyTorch has them only as separate ops."""

from typing import Any

import torch
from torch.fx import Graph, Node

from .. import _functions as sw
from .._value import Value
from ._lowering import example, lowers

aten = torch.ops.aten


@lowers("rms_norm")
def _rms_norm(_: Node, x: Value, shape: list[int], scale: Value | None, epsilon: float) -> Value:
    return sw.rms_norm(x, sw.ones(shape, x.type) if scale is None else scale, epsilon=epsilon)


def _operands(node: Any, *targets: Any) -> tuple[Any, ...]:
    """Empty unless it is one of those ops, and has one reader."""
    fits = isinstance(node, Node) and node.target in targets and len(node.users) == 1
    return node.args if fits and not node.kwargs else ()


def _epsilon(x: Node, factor: Any) -> float | None:
    """If the factor is rsqrt(mean(x ** 2, -1) + epsilon)."""
    (total,) = _operands(factor, aten.rsqrt.default) or [None]
    match _operands(total, aten.add.Tensor, aten.add.Scalar):
        case (mean, float(epsilon)) if epsilon >= 0:
            match _operands(mean, aten.mean.dim):
                case (squares, [axis], True) if axis in (-1, example(x).ndim - 1):
                    return epsilon if _operands(squares, aten.pow.Tensor_Scalar) == (x, 2) else None
    return None


def _is_scale(node: Any, x: Any) -> bool:
    scale = example(node)
    is_vector = torch.is_tensor(scale) and scale.ndim == 1 and scale.dtype == x.dtype
    return is_vector and type(scale.shape[0]) is int and scale.shape[0] == x.shape[-1]


def _erase_unread(node: Node) -> None:
    sources = node.all_input_nodes
    node.graph.erase_node(node)
    for source in sources:
        if not source.users:
            _erase_unread(source)


def join_rms_norms(graph: Graph) -> None:
    """Not one whose parts the backward graph reads."""
    for node in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        x, factor = node.args  # Both are None once the node is erased.
        traced = example(x)
        if not torch.is_tensor(traced) or traced.dtype not in (torch.float32, torch.float64):
            continue
        if not traced.ndim or type(traced.shape[-1]) is not int:
            continue
        if (epsilon := _epsilon(x, factor)) is None:
            continue
        scale = None
        if len(node.users) == 1 and (reader := next(iter(node.users))).target is aten.mul.Tensor:
            other = reader.args[reader.args[0] is node]
            node, scale = (reader, other) if _is_scale(other, traced) else (node, None)
        with graph.inserting_before(node):
            norm = graph.call_function(
                aten.rms_norm.default, (x, [traced.shape[-1]], scale, epsilon)
            )
        node.replace_all_uses_with(norm, propagate_meta=True)
        _erase_unread(node)
