"""A segment that is compiled for one set of shapes, and the cache of those."""

import collections
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Graph

from .. import _bounds, _native, _trace
from .._explanation import Place
from .._value import Constant, Value, edges
from ._layout import TYPES, dense_order, inverse, shared, strides_like
from ._lowering import DeclinedError, example, lower, permuted

_COMPILES_PER_STEP = 16
_MOST_COUNTED_SHAPES = 4096


def traced_input(x: Any, name: str = "") -> tuple[Value, list[int] | None]:
    """An input in the order of x's memory, seen with x's axes; and that order, if it is another."""
    order = dense_order(x.shape, x.stride()) or list(range(x.ndim))
    edge = _trace.current().graph.input(name, TYPES[x.dtype], [x.shape[axis] for axis in order])
    return permuted(Value(edge), inverse(order)), None if order == sorted(order) else order


def traced_results(graph: Graph, inputs: Sequence[Any]) -> list[tuple[Value, list[int], list[int]]]:
    """Each in the order of its memory, with the shape and the strides that PyTorch expects."""
    results = []
    for node, value in zip(graph.output_node().args[0], lower(graph, inputs), strict=True):
        strides = strides_like(example(node), value.shape)
        if strides is None:
            owner = node if isinstance(node.target, torch._ops.OpOverload) else node.args[0]
            raise DeclinedError(owner, "its result is not dense")
        order = dense_order(value.shape, strides) or []
        results.append((permuted(value, order), list(value.shape), strides))
    return results


class Program:
    def __init__(
        self,
        graph: Graph,
        inputs: Sequence[Any],
        constants: Mapping[int, Constant],
        engine: _native.Engine,
    ) -> None:
        self._engine = engine
        self._fed: list[tuple[int, list[int] | None]] = []
        with _trace.tracing(_trace.Trace(names_lines=False)) as trace:
            values = [constants.get(place, x) for place, x in enumerate(inputs)]
            for place, x in enumerate(values):
                if isinstance(x, torch.Tensor):
                    values[place], order = traced_input(x)
                    self._fed.append((place, order))
            results = traced_results(graph, values)
            self._verifier = _bounds.add_outputs(edges([value for value, _, _ in results]))
        self._layouts = [(shape, strides) for _, shape, strides in results]
        donors = [-1] * (len(results) + bool(self._verifier))
        self._program = _native.Program(engine, trace.graph, donors, [], [])

    def __call__(self, inputs: Sequence[Any]) -> list[Any]:
        fed = [inputs[i] if order is None else inputs[i].permute(order) for i, order in self._fed]
        outputs = self._program.run(self._engine, list(map(shared, fed)))
        if self._verifier is not None:
            self._verifier.verify(outputs.pop())
        # In place, since autograd restricts what may be done to a view.
        return [
            torch._C._from_dlpack(output.__dlpack__()).as_strided_(*layout)
            for output, layout in zip(outputs, self._layouts, strict=True)
        ]

    def places(self) -> list[Place]:
        return list(map(Place._make, self._program.places()))


class Programs:
    """
    By their shapes. After every 16 compiles, a new shape must be met four times as often as before
    to be compiled, so that the count of compiles grows only as the logarithm of the calls.
    """

    def __init__(self, capacity: int, compiles_all: bool) -> None:
        self._capacity, self._compiles_all = capacity, compiles_all
        self._programs: collections.OrderedDict[Hashable, Program] = collections.OrderedDict()
        self._sightings: collections.Counter[Hashable] = collections.Counter()
        self._compiles = 0
        self._lock, self._compiling = threading.Lock(), threading.Lock()

    def _find(self, key: Hashable) -> Program | None:
        with self._lock:
            if (program := self._programs.get(key)) is not None:
                self._programs.move_to_end(key)
            return program

    def get(self, key: Hashable, compile_program: Callable[[], Program]) -> Program | None:
        if (program := self._find(key)) is not None:
            return program
        with self._compiling:
            if (program := self._find(key)) is not None:
                return program
            if len(self._sightings) > _MOST_COUNTED_SHAPES:
                self._sightings.clear()
            self._sightings[key] += 1
            needed = 1 if self._compiles_all else 4 ** (self._compiles // _COMPILES_PER_STEP)
            if self._sightings[key] < needed:
                return None
            program = compile_program()
            del self._sightings[key]
            self._compiles += 1
            with self._lock:
                self._programs[key] = program
                if len(self._programs) > self._capacity:
                    self._programs.popitem(last=False)
            return program
