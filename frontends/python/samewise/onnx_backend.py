"""ONNX's backend interface, so that `onnx.backend.test.BackendTest` can drive Samewise.

What Samewise cannot compute raises `UnsupportedError`, which is a `NotImplementedError`. Graphs
are compiled for the shapes that they meet, so `run` may raise it as well as `prepare`.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ._model import Inputs, Model, Outputs, Source
from ._options import Modes, Names, name_list
from ._plugins import backends as found_backends
from .errors import InvalidArgumentError, UnavailableError, UnsupportedError

if TYPE_CHECKING:
    import onnx

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]


def _backends_of(device: str) -> list[str]:
    """The default backends for one of ONNX's devices; none if there is no such device."""
    kind, _, index = device.partition(":")
    usable = [backend for backend in found_backends() if backend.default]
    on_host = [backend.name for backend in usable if backend.devices[:1] == ("cpu",)]
    if kind == "CPU" and index in ("", "0"):
        return on_host
    cards = sum(len(backend.devices) for backend in usable if backend.name == "cuda")
    if kind == "CUDA" and (index or "0") in map(str, range(cards)):
        return [f"cuda:{index or 0}", *on_host]
    return []


def supports_device(device: str) -> bool:
    """Whether there is a backend for "CPU", "CUDA" or "CUDA:1"."""
    return bool(_backends_of(device))


def prepare(
    model: Source,
    device: str = "CPU",
    *,
    backends: Names = None,
    threads: int | None = None,
    allow: Modes = None,
    rtol: float | None = None,
    atol: float | None = None,
) -> Model:
    """
    Gives an object whose `run(inputs)` maps a list of arrays to the outputs. `backends` takes the
    place of `device`. ONNX's test runner passes on its `rtol` and `atol`, which have no effect.
    """
    names = name_list(backends, "backends") or _backends_of(device)
    if not names:
        raise UnavailableError(f"no backend is available for the device {device!r}")
    return Model(model, names, threads=threads, allow=allow)


def is_compatible(model: Source, device: str = "CPU", **options: Any) -> bool:
    """Whether every op and type of the model can be imported."""
    try:
        prepare(model, device, **options)
    except UnsupportedError:
        return False
    return True


def run_model(model: Source, inputs: Inputs, device: str = "CPU", **options: Any) -> Outputs:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: "onnx.NodeProto",
    inputs: Sequence[Any] | Mapping[str, Any],
    device: str = "CPU",
    outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> Outputs:
    """Runs one node, by default in the newest opset. The types of its outputs are worked out."""
    from onnx import ValueInfoProto, defs, helper

    names = [name for name in node.input if name]
    if not isinstance(inputs, Mapping):
        given = [data for data in inputs if data is not None]
        if len(given) != len(names):
            names = list(dict.fromkeys(names))
        if len(given) != len(names):
            raise InvalidArgumentError(f"the node has the inputs {names}, but got {len(given)}")
        inputs = dict(zip(names, given, strict=True))
    arrays = {name: np.asarray(data) for name, data in inputs.items()}
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in arrays.items()
    ]
    results = [ValueInfoProto(name=name) for name in node.output if name]
    opsets = {"": defs.onnx_opset_version()}
    opsets[node.domain] = opset_version or opsets.get(node.domain, 1)
    model = helper.make_model(
        helper.make_graph([node], node.op_type, ports, results),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
    )
    return run_model(model, arrays, device, **options)
