"""tract. runner_options.py says what a runner's module gives."""

import functools
import os
import re
import tempfile
from typing import Any

import onnx
import tract
from runner_options import Options, Run, check_keys, raised_in

VERSION: str = tract.version()


def prepare(model: onnx.ModelProto, options: Options) -> Run:
    @functools.cache
    def runnable(*facts: str) -> Any:
        with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
            onnx.save(model, file.name)
            loaded = tract.onnx().load(file.name)
        for place, fact in enumerate(facts):
            loaded.set_input_fact(place, fact)
        return loaded.into_model().into_runnable()

    def run(inputs: list[Any]) -> list[Any]:
        return [array_of(y) for y in runnable(*map(fact_of, inputs)).run(inputs)]

    return run


def array_of(y: Any) -> Any:
    try:
        return y.to_numpy()
    except tract.TractError:  # A size has a type of its own, which NumPy is not given.
        return y.convert_to(tract.DatumType.I64).to_numpy()


def fact_of(x: Any) -> str:
    """Such as "2,3,f32"."""
    if x.dtype.isbuiltin != 1 or x.dtype.kind not in "biuf":
        raise NotImplementedError(f"its Python binding takes no {x.dtype}")
    kind = "bool" if x.dtype == bool else f"{x.dtype.kind}{8 * x.itemsize}"
    return ",".join([*map(str, x.shape), kind])


REFUSAL = re.compile(
    r"unimplemented|not (yet )?(implemented|supported)|unsupported|(n't|not) support|only support",
    re.IGNORECASE,
)


def verdict_on(
    error: Exception, model: onnx.ModelProto, options: Options, is_loading: bool
) -> Exception:
    """It loads a model at the first call, and has one type of error for everything."""
    message = str(error)
    has_loaded = not raised_in(error, "runnable")
    is_fault = has_loaded and not REFUSAL.search(message)
    return RuntimeError(message) if is_fault else NotImplementedError(message)


def start(given: dict[str, str], threads: int) -> Options:
    check_keys(given)
    os.environ["RUST_LIB_BACKTRACE"] = "0"  # One for each refusal would cost more than the cases.
    return {}
