"""The optimiser onnxsim. runner_options.py says what a runner's module gives."""

import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnx
import onnxsim
from runner_options import Options, check_keys, disabled_in

VERSION: str = onnxsim.__version__
STAGES = ["shape_inference", "constant_folding"]


def optimize(model: onnx.ModelProto, options: Options) -> Any:
    if "disable" in options:
        return onnxsim.simplify(model, **skipping(options["disable"]))[0]
    return onnxsim.simplify(model)[0]


def skipping(names: list[str]) -> Options:
    others = [name for name in names if name not in STAGES]
    stages = {f"skip_{name}": True for name in names if name in STAGES}
    return stages | ({"skipped_optimizers": others} if others else {})


def passes(options: Options) -> list[str]:
    return [*STAGES, *onnxsim.onnx_simplifier.C._list_optimizers()]


def switch_off(names: list[str]) -> str:
    return f"onnxsim.simplify(model, {', '.join(f'{k}={v}' for k, v in skipping(names).items())})"


def start(given: dict[str, str], threads: int) -> Options:
    check_keys(given, "disable")
    return disabled_in(given, lambda: passes({}))
