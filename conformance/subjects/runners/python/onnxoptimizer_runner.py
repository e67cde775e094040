"""The optimiser onnxoptimizer. runner_options.py says what a runner's module gives."""

from typing import Any

import onnx
import onnxoptimizer
from runner_options import Options, check_keys, disabled_in

VERSION: str = onnxoptimizer.__version__


def optimize(model: onnx.ModelProto, options: Options) -> Any:
    if "disable" in options:
        kept = [name for name in passes(options) if name not in options["disable"]]
        return onnxoptimizer.optimize(model, kept)
    return onnxoptimizer.optimize(model)


def passes(options: Options) -> list[str]:
    return list(onnxoptimizer.get_fuse_and_elimination_passes())


def switch_off(names: list[str]) -> str:
    return f"optimize(model, [p for p in get_fuse_and_elimination_passes() if p not in {names}])"


def start(given: dict[str, str], threads: int) -> Options:
    check_keys(given, "disable")
    return disabled_in(given, lambda: passes({}))
