"""Cuts a graph into segments for Samewise, with what is left to PyTorch between them.

Views and arithmetic on sizes belong to neither side: each repeats those that it needs. So a segment
gives only dense tensors, and outputs have eager's strides and aliasing.
"""

import collections
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.utils._pytree import tree_leaves

from ._layout import TYPES
from ._lowering import LOWERINGS, example

DRAWS = "its random numbers come from PyTorch's generator"
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)


def _tensor_refusal(node: Node) -> str | None:
    for x in tree_leaves([example(n) for n in (node, *node.all_input_nodes)]):
        if not isinstance(x, torch.Tensor):
            continue
        if x.dtype not in TYPES:
            return f"it has a tensor of {x.dtype}"
        if x.device.type != "cpu":
            return f"it has a tensor on {x.device}"
        if x.layout != torch.strided or x.is_neg() or x._is_zerotensor():
            return "it has a tensor that is sparse or lazy"
    return None


def _is_arithmetic(node: Node) -> bool:
    """Python's own, on numbers."""
    everything = map(example, (node, *node.all_input_nodes))
    is_op = isinstance(node.target, torch._ops.OperatorBase)
    return not is_op and all(isinstance(x, _NUMBERS) for x in everything)


def _refusal(node: Node) -> str | None:
    if torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ()):
        # Attention has the tag for its dropout, which the CPU's kernel refuses.
        if str(node.target) not in LOWERINGS:
            return DRAWS
    elif str(node.target) not in LOWERINGS:
        return "Samewise has no such op"
    return _tensor_refusal(node)


def _computes_nothing(node: Node) -> bool:
    name = str(node.target)
    return bool(
        node.target.is_view or name.startswith(("aten._unsafe_view.", "aten.empty", "aten.sym_"))
    )


class Partition:
    def __init__(self, module: GraphModule, declined: Mapping[Node, str]) -> None:
        self._module = module
        self.left: dict[Node, str] = {}
        """The ops for PyTorch, with the reasons."""
        self._repeated: set[Node] = set()
        # In each stage PyTorch's nodes run first, and then the segment.
        self._segments: dict[int, list[Node]] = collections.defaultdict(list)
        self._stages: dict[Node, int] = {}
        self._lowered: set[Node] = set()
        readable: dict[Node, int] = {}  # The first stage in which PyTorch can read it.
        latest = 0  # PyTorch's ops keep their order, and so their random numbers.
        for node in module.graph.nodes:
            sources = node.all_input_nodes
            stage = max((self._stages[n] for n in sources), default=0)
            ready = max((readable[n] for n in sources), default=0)
            if node.op != "call_function":
                stage = ready
            elif node.target is operator.getitem:
                for kind in (self._lowered, self._repeated):
                    if sources[0] in kind:
                        kind.add(node)
            elif _is_arithmetic(node):
                self._repeated.add(node)
            elif reason := declined.get(node) or _refusal(node):
                self.left[node] = reason
                stage = ready = latest = max(ready, latest)
            elif _computes_nothing(node):
                self._repeated.add(node)
            else:
                self._lowered.add(node)
            if node in self._lowered:
                self._segments[stage].append(node)
                ready = stage + 1
            self._stages[node], readable[node] = stage, ready
        self._readable = readable
        self._places = {node: place for place, node in enumerate(module.graph.nodes)}

    def _closure(self, nodes: Iterable[Node]) -> tuple[list[Node], list[Node]]:
        """The nodes with the repeated ones that they need, and what all those read."""
        members = set(nodes)
        waiting, inputs = list(members), set()
        while waiting:
            for source in waiting.pop().all_input_nodes:
                if source not in members and source in self._repeated:
                    members.add(source)
                    waiting.append(source)
                elif source not in members:
                    inputs.add(source)
        return sorted(members, key=self._places.__getitem__), sorted(
            inputs, key=self._places.__getitem__
        )

    def _cut(self, members: list[Node], inputs: list[Node], outputs: list[Node]) -> Graph:
        graph = Graph()
        copies = {node: graph.placeholder(node.name) for node in inputs}
        for node, copy in copies.items():
            copy.meta = dict(node.meta)
        for node in members:
            copies[node] = graph.node_copy(node, copies.__getitem__)
        graph.output([copies[node] for node in outputs])
        return graph

    def joined(self, compile_segment: Callable[[Graph], Callable[..., Any]]) -> Callable[..., Any]:
        """A function that runs PyTorch's nodes and calls the segments."""
        in_samewise = self._lowered | self._repeated
        own, read = self._closure(n for n in self._module.graph.nodes if n not in in_samewise)
        segments = {stage: self._closure(nodes) for stage, nodes in self._segments.items()}
        exported = set(read).union(*(inputs for _, inputs in segments.values()))
        graph, copies = Graph(), dict[Node, Node]()
        last = self._module.graph.output_node()
        by_stage = collections.defaultdict(list)
        for node in own:
            if node is not last:
                by_stage[self._readable[node]].append(node)
        for stage in sorted({*by_stage, *segments}):
            for node in by_stage[stage]:
                copies[node] = graph.node_copy(node, copies.__getitem__)
            members, inputs = segments.get(stage, ([], []))
            if outputs := [n for n in members if n in exported]:
                run = compile_segment(self._cut(members, inputs, outputs))
                results = graph.call_function(run, tuple(copies[node] for node in inputs))
                for place, node in enumerate(outputs):
                    copies[node] = graph.call_function(operator.getitem, (results, place))
        graph.node_copy(last, copies.__getitem__)
        return GraphModule(self._module, graph).forward  # type: ignore[no-any-return]
