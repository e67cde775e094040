"""The optimiser onnxslim. runner_options.py says what a runner's module gives."""

import functools
import importlib.util
import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxslim
from runner_options import Options, check_keys, disabled_in

VERSION: str = onnxslim.__version__


def optimize(model: onnx.ModelProto, options: Options) -> Any:
    if "disable" in options:
        skipped = options["disable"]
        return onnxslim.slim(model, skip_optimizations=skipped, skip_fusion_patterns=skipped)
    return onnxslim.slim(model)


def stages() -> list[str]:
    return list(importlib.import_module("onnxslim.core").OptimizationSettings.keys())


def passes(options: Options) -> list[str]:
    patterns = importlib.import_module("onnxslim.core.pattern.registry").get_fusion_patterns()
    return [n for stage in stages() for n in [stage, *(patterns if "fusion" in stage else [])]]


def switch_off(names: list[str]) -> str:
    skipped = {
        "skip_optimizations": [name for name in names if name in stages()],
        "skip_fusion_patterns": [name for name in names if name not in stages()],
    }
    return f"onnxslim.slim(model, {', '.join(f'{k}={v}' for k, v in skipped.items() if v)})"


def start(given: dict[str, str], threads: int) -> Options:
    check_keys(given, "disable")
    if importlib.util.find_spec("onnxruntime"):
        # It folds constants on ONNX Runtime, which would take every core.
        runtime: Any = importlib.import_module("onnxruntime")
        settings = runtime.SessionOptions()
        settings.intra_op_num_threads = threads
        runtime.InferenceSession.__init__ = functools.partialmethod(
            runtime.InferenceSession.__init__, sess_options=settings
        )
    return disabled_in(given, lambda: passes({}))
