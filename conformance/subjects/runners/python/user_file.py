"""A user's .py file, as a runner's module. runner_options.py says what one gives."""

import functools
import importlib.util
import inspect
import os
import sys
from collections.abc import Mapping
from typing import Any

import onnx
from runner_options import Options, Run, check_keys, disabled_in

# So that the runtimes which it may import do not report to their makers.
os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]


@functools.cache
def load(path: str) -> Any:
    sys.path.insert(0, os.path.dirname(os.path.realpath(path)))
    spec = importlib.util.spec_from_file_location("samewise_runner", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def prepare(model: onnx.ModelProto, options: Options) -> Run:
    keywords = options["keywords"]
    if "disable" in options:
        keywords = keywords | {"disable": options["disable"]}
    prepared = load(options["file"]).prepare(model, options["device"], **keywords)

    def run(inputs: list[Any]) -> list[Any]:
        outputs = prepared.run(inputs)
        if isinstance(outputs, Mapping):
            return [outputs[port.name] for port in model.graph.output]
        return [outputs] if hasattr(outputs, "dtype") else list(outputs)

    return run


def optimize(model: onnx.ModelProto, options: Options) -> Any:
    keywords = options["keywords"]
    if "disable" in options:
        keywords = keywords | {"disable": options["disable"]}
    return load(options["file"]).optimize(model, **keywords)


def is_optimiser(module: Any) -> bool:
    return not callable(getattr(module, "prepare", None))


def parameters_of(module: Any) -> Mapping[str, inspect.Parameter]:
    return inspect.signature(module.optimize if is_optimiser(module) else module.prepare).parameters


def passes(options: Options) -> list[str]:
    module = load(options["file"])
    if not hasattr(module, "PASSES") or "disable" not in parameters_of(module):
        return []
    return list(module.PASSES)


def switch_off(names: list[str]) -> str:
    return f"disable={names}"


def start_file(path: str, given: dict[str, str]) -> Options:
    options: Options = {"file": os.path.abspath(path), "keywords": dict(given)}
    module = load(options["file"])
    if not is_optimiser(module):
        options["device"] = options["keywords"].pop("device", "CPU")
    elif not callable(getattr(module, "optimize", None)):
        raise TypeError("it defines no prepare(model, device), and no optimize(model)")
    parameters = list(parameters_of(module).values()) if options["keywords"] else []
    if not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        known = [parameter.name for parameter in parameters[1 if is_optimiser(module) else 2 :]]
        check_keys(options["keywords"], *known)
    if passes(options):
        options["keywords"].pop("disable", None)
        options |= disabled_in(given, lambda: passes(options))
    return options
