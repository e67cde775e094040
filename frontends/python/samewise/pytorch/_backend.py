"""What Dynamo calls. AOTAutograd turns its graph into functional ATen, forward and backward."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._decomp import core_aten_decompositions, get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.fx import GraphModule

from ..errors import InvalidArgumentError

# Importing a family of ops adds it to the table.
from . import (  # noqa: F401
    _attention,
    _dropout,
    _elementwise,
    _indexing,
    _movement,
    _norms,
    _products,
    _reductions,
    _strided,
    _windows,
)
from ._layout import is_static
from ._lowering import LOWERINGS
from ._options import Options
from ._rms_norm import join_rms_norms
from ._segment import IS_WEIGHT, compile_graph

aten = torch.ops.aten

# Beyond Core ATen's own.
_DECOMPOSED = "addmv linalg_vector_norm narrow_copy permute_copy view_copy"


@functools.cache
def _decompositions() -> dict[Any, Callable[..., Any]]:
    others = get_decompositions([getattr(aten, name) for name in _DECOMPOSED.split()])
    table = {**core_aten_decompositions(), **others}
    table.pop(aten.bernoulli.default, None)  # It would draw other numbers than the kernel.
    return {op: f for op, f in table.items() if str(op) not in LOWERINGS} | _dropout.DECOMPOSITIONS


def _mark_weights(module: GraphModule) -> None:
    """Parameters and buffers that the graph does not change, and its own constants."""
    facts = TracingContext.get().fw_metadata
    inputs = module.graph.find_nodes(op="placeholder")
    for place in set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices):
        inputs[place].meta[IS_WEIGHT] = is_static(inputs[place].meta.get("val"))
    for node in module.graph.find_nodes(op="get_attr"):
        node.meta[IS_WEIGHT] = is_static(node.meta.get("val"))


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """For `torch.compile(model, backend=backend)`, which also knows it as "samewise"."""
    if mode is not None:
        raise InvalidArgumentError(f"mode={mode!r} is Inductor's; Samewise takes options={{...}}")
    checked = Options.of(options or {})
    # Dynamo would keep this graph after `module.double()`. It reads this later, to make its guards.
    torch._dynamo.config.skip_tensor_guards_with_matching_dict_tags = False

    def for_training(graph: GraphModule, _inputs: object) -> Callable[[list[Any]], Any]:
        join_rms_norms(graph.graph)
        run = compile_graph(graph, checked)

        def boxed(inputs: list[Any]) -> Any:
            return run(*inputs)

        boxed._boxed_call = True  # type: ignore[attr-defined]
        return boxed

    def for_inference(graph: GraphModule, inputs: object) -> Callable[[list[Any]], Any]:
        if checked.weights != "inputs":
            _mark_weights(graph)
        return for_training(graph, inputs)

    compiler = aot_autograd(
        fw_compiler=for_training, inference_compiler=for_inference, decompositions=_decompositions()
    )
    return compiler(module, example_inputs)
