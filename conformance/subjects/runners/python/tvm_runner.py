"""Apache TVM's Relax frontend and LLVM. runner_options.py says what a runner's module gives."""

import functools
from typing import Any

import numpy as np
import onnx
import tvm
from runner_options import Options, Run, check_keys, raised_in
from tvm.relax.frontend.onnx import from_onnx

VERSION: str = tvm.__version__


@functools.lru_cache(maxsize=8)  # Many cases differ only in their data.
def compiled(source: bytes, shapes: tuple[tuple[int, ...], ...]) -> Any:
    model = onnx.load_from_string(source)
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [port.name for port in model.graph.input if port.name not in weights]
    module = from_onnx(model, dict(zip(names, map(list, shapes), strict=True)))
    return tvm.compile(tvm.relax.transform.DecomposeOpsForInference()(module), "llvm")


def prepare(model: onnx.ModelProto, options: Options) -> Run:
    source = model.SerializeToString()

    @functools.cache
    def machine(*shapes: tuple[int, ...]) -> Any:
        return tvm.relax.VirtualMachine(compiled(source, shapes), tvm.cpu())

    def run(inputs: list[Any]) -> list[Any]:
        result = machine(*(x.shape for x in inputs))["main"](*map(tvm.runtime.tensor, inputs))
        outputs = result if len(model.graph.output) > 1 else [result]
        return [array_of(y) for y in outputs]

    return run


def array_of(y: Any) -> Any:
    """The result of Shape is a tuple, and a sequence is a list."""
    if hasattr(y, "numpy"):
        return y.numpy()
    if isinstance(y, int | float) or all(isinstance(item, int) for item in y):
        return np.array(y, np.float32 if isinstance(y, float) else np.int64)
    return [array_of(item) for item in y]


def verdict_on(
    error: Exception, model: onnx.ModelProto, options: Options, is_loading: bool
) -> Exception:
    """It compiles a model at the first call, and asserts where it lacks a form of an op."""
    return NotImplementedError(error) if raised_in(error, "machine") else error


def start(given: dict[str, str], threads: int) -> Options:
    check_keys(given)
    return {}
