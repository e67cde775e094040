"""Runs a graph of ATen ops: its segments on Samewise, and the rest on PyTorch."""

import functools
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from ..errors import OutOfRangeError
from ._lowering import DeclinedError, example
from ._options import Options
from ._partition import Partition
from ._program import Program, Programs
from ._reporting import FallbackWarning, left_places, observers, report_left
from ._weights import Weights

IS_WEIGHT = "samewise_is_weight"  # A key of a node's `meta`.
_RARE_SHAPES = "many shapes have been compiled, and these are rare so far"


def compile_graph(
    module: GraphModule, options: Options, declined: Mapping[Node, str] | None = None
) -> Callable[..., Any]:
    """A segment is only compiled when it runs, since that fixes its shapes."""
    partition = Partition(module, declined or {})
    places = left_places(partition.left)
    report_left(places, options.fallback)
    run = partition.joined(lambda graph: _as_function(Segment(graph, options)))

    def observed(*inputs: Any) -> Any:
        if observers.places is not None:
            observers.places += places
        return run(*inputs)

    return observed if places else run


def _as_function(segment: "Segment") -> Callable[..., Any]:
    """FX takes a method's name for that of a global."""

    def samewise_segment(*inputs: Any) -> Any:
        return segment.run(inputs)

    return samewise_segment


def _form(node: Node) -> str:
    """Equal for the nodes that a lowering will likely treat alike."""
    return repr((node.target, map_arg((node.args, node.kwargs), example)))


def _shapes(x: Any) -> object:
    # A float goes as its text, since 0.0 equals -0.0 and NaN equals nothing.
    return (x.shape, x.stride(), x.dtype) if isinstance(x, torch.Tensor) else repr(x)


class Segment:
    def __init__(self, graph: Graph, options: Options) -> None:
        self._graph, self._options = graph, options
        self._is_weight = [bool(n.meta.get(IS_WEIGHT)) for n in graph.find_nodes(op="placeholder")]
        weights = [place for place, is_weight in enumerate(self._is_weight) if is_weight]
        self._others = [place for place, is_weight in enumerate(self._is_weight) if not is_weight]
        new_programs = functools.partial(Programs, options.cached_shapes, not options.fallback)
        self._unpacked = new_programs()
        is_watched = options.weights == "watched"
        self._weights = Weights(weights, is_watched, new_programs) if weights else None
        self._split: Callable[..., Any] | None = None
        self._has_warned = False
        self._lock = threading.Lock()

    @functools.cached_property
    def _module(self) -> GraphModule:
        return GraphModule({}, self._graph)

    def run(self, inputs: Sequence[Any]) -> Any:
        if self._split is None:
            try:
                return self._run_whole(inputs)
            except DeclinedError as error:
                form = _form(error.node)
                alike = [node for node in self._graph.nodes if _form(node) == form]
                declined = dict.fromkeys(alike, str(error))
            with self._lock:
                self._split = self._split or compile_graph(self._module, self._options, declined)
        return self._split(*inputs)

    def _run_whole(self, inputs: Sequence[Any]) -> Any:
        if observers.runner is not None:
            return observers.runner(self._module, self._is_weight, inputs)
        packing = self._weights and self._weights.packing(inputs)
        programs, constants = (
            (packing.programs, packing.constants) if packing else (self._unpacked, {})
        )
        key = tuple([_shapes(inputs[place]) for place in self._others])
        program = programs.get(
            key, lambda: Program(self._graph, inputs, constants, self._options.engine)
        )
        if program is None:
            self._report_rare_shapes()
            return self._module.forward(*inputs)
        if observers.places is not None:
            observers.places += program.places()
        try:
            return program(inputs)
        except OutOfRangeError:
            pass
        # A segment changes nothing, so PyTorch can run it again, and raise its own error.
        return self._module.forward(*inputs)

    def _report_rare_shapes(self) -> None:
        if observers.places is not None:
            ops = [n for n in self._graph.nodes if isinstance(n.target, torch._ops.OpOverload)]
            observers.places += left_places(dict.fromkeys(ops, _RARE_SHAPES))
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(
                "the sizes keep changing, so Samewise leaves new ones to PyTorch until they recur; "
                'pad the inputs to a few sizes, or compile each with options={"fallback": False}',
                FallbackWarning,
                stacklevel=2,
            )
