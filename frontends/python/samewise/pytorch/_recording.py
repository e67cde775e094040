"""A compiled module as the model of `diff`: the segments of one step, joined into one graph."""

import copy
import inspect
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import GraphModule

from .. import _functions as sw
from .. import _native, _trace
from .._call import Call, named_leaves, samples_for
from .._value import Constant, Value, edges
from ..errors import InvalidArgumentError, UnsupportedError
from ._backend import backend
from ._layout import TYPES, shared
from ._lowering import cast
from ._program import traced_input, traced_results
from ._reporting import observing
from ._strided import strided_view


class _Recorder:
    """Runs each segment in PyTorch, since a plugin may crash, and adds it to one trace."""

    def __init__(self) -> None:
        self.trace = _trace.Trace(names_lines=False)
        self.inputs: dict[str, _native.Tensor] = {}
        self._results: dict[int, _Result] = {}  # By their storage.
        self.unread: dict[int, Value] = {}

    def value_of(self, x: Any) -> Value | None:
        """If x is a segment's result or a view of one, and has not changed since."""
        key = x.untyped_storage()._cdata
        result = self._results.get(key)
        if result is None or x.dtype != result.tensor.dtype or not result.is_intact():
            return None
        self.unread.pop(key, None)
        return strided_view(result.memory, x.shape, x.stride(), x.storage_offset())

    def _operand(self, x: Any, is_weight: bool) -> Any:
        if not isinstance(x, torch.Tensor):
            return x
        if is_weight:
            return Constant(shared(x))
        if (value := self.value_of(x)) is None:
            name = f"input_{len(self.inputs)}"
            value, order = traced_input(x, name)
            self.inputs[name] = shared((x if order is None else x.permute(order)).detach().clone())
        return value

    def run(self, module: GraphModule, is_weight: Sequence[bool], inputs: Sequence[Any]) -> Any:
        # A lowering that declines must leave no node behind.
        with _trace.tracing(_trace.Trace(names_lines=False)):
            stand_ins = [traced_input(x)[0] if torch.is_tensor(x) else x for x in inputs]
            traced_results(module.graph, stand_ins)
        with _trace.tracing(self.trace):
            results = traced_results(module.graph, list(map(self._operand, inputs, is_weight)))
        outputs = []
        for x, (memory, shape, strides) in zip(module.forward(*inputs), results, strict=True):
            outputs.append(torch.empty_strided(shape, strides, dtype=x.dtype).copy_(x))
            key = outputs[-1].untyped_storage()._cdata
            self._results[key] = _Result(outputs[-1].detach(), outputs[-1].clone(), memory)
            self.unread[key] = memory
        return outputs


class _Result(NamedTuple):
    tensor: Any
    original: Any
    memory: Value

    def is_intact(self) -> bool:
        now, then = self.tensor, self.original
        return bool(((now == then) | (now != now) & (then != then)).all())


def _own_copy(array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array.detach().clone().requires_grad_(array.requires_grad)
    return torch.from_dlpack(Constant(array)._elements.read()).clone()


def _step(module: Any, call: Call) -> tuple[dict[str, Any], list[Any]]:
    """The outputs; and the gradients, for seeded ones of the outputs."""
    tensors = list(map(_own_copy, call.arrays))
    leaves = [x for x in (*module.parameters(), *tensors) if x.requires_grad]
    # A module may write to its inputs, which a leaf does not allow.
    bound = call.bind([x.clone() for x in tensors])
    result = torch.compile(module, backend=backend)(*bound.args, **bound.kwargs)
    outputs = dict(named_leaves(result, torch.is_tensor))
    trained = [y for y in outputs.values() if y.requires_grad]
    if not trained or not leaves:
        return outputs, []
    seeds = list(map(torch.randn_like, trained))
    gradients = torch.autograd.grad(trained, leaves, seeds, allow_unused=True)
    return outputs, [dx for dx in gradients if dx is not None and dx.layout == torch.strided]


def recorded_model(compiled: Any, inputs: Any) -> tuple[bytes, dict[str, _native.Tensor]]:
    """With its inputs: all that the segments get from PyTorch, but for packed weights."""
    module = copy.deepcopy(getattr(compiled, "_orig_mod", compiled))
    signature = inspect.signature(module.forward)
    samples = [] if inputs is None else samples_for(signature, inputs)
    if len(samples) != 1:
        raise InvalidArgumentError(
            f"a compiled module needs one sample of inputs, not {len(samples)}"
        )
    recorder = _Recorder()
    with torch.random.fork_rng(devices=[]), observing("runner", recorder.run):
        torch.default_generator.manual_seed(0)
        outputs, gradients = _step(module, Call.of(signature, samples[0]))
    with _trace.tracing(recorder.trace) as trace:
        named = {name: recorder.value_of(y) for name, y in outputs.items()}
        # As one output, since a gradient that should be zero is all rounding error.
        if parts := [dx for dx in map(recorder.value_of, gradients) if dx is not None]:
            wide = TYPES[torch.float64 if any(dx.type == "f64" for dx in parts) else torch.float32]
            named["gradients"] = sw.concatenate([cast(dx.flatten(), wide) for dx in parts])
        named |= {f"to_pytorch_{i}": value for i, value in enumerate(recorder.unread.values())}
        found = {name: value for name, value in named.items() if value is not None}
        if not found:
            raise UnsupportedError(f"Samewise would run no part of {type(module).__name__}")
        for name, edge in zip(found, edges(list(found.values())), strict=True):
            trace.graph.output(name, edge)
    return _native.export_own_ops(trace.graph), recorder.inputs
