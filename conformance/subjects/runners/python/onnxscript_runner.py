"""The optimiser of onnxscript. runner_options.py says what a runner's module gives."""

import sys
from typing import Any
from unittest import mock

import onnx
import onnxscript.optimizer
from runner_options import Options, check_keys, disabled_in

VERSION: str = onnxscript.__version__


def optimize(model: onnx.ModelProto, options: Options) -> Any:
    if "disable" in options:
        return optimize_without(model, options["disable"])
    return onnxscript.optimizer.optimize(model)


def name_of(rule: Any) -> str:
    """A rule without a name goes by the variable that holds it, or a form that it commutes to."""
    modules = [m for name, m in list(sys.modules.items()) if name.startswith("onnxscript.rewriter")]
    names = (name for m in modules for name, value in vars(m).items() if value is rule)
    return rule.name or next(names, f"{rule._target_pattern.outputs[0].producer().op}_commuted")


RULES = [(name_of(rule), rule) for rule in onnxscript.rewriter._DEFAULT_REWRITE_RULES]


def optimize_without(model: onnx.ModelProto, names: list[str]) -> Any:
    """It has no argument that leaves out a rule."""
    kept = onnxscript.rewriter.RewriteRuleSet([rule for _, rule in RULES])
    kept.rules = [rule for name, rule in RULES if name not in names]  # It cannot be made empty.
    with mock.patch.object(onnxscript.rewriter, "_DEFAULT_REWRITE_RULES", kept):
        return onnxscript.optimizer.optimize(model)


def passes(options: Options) -> list[str]:
    return list(dict.fromkeys(name for name, _ in RULES))


def switch_off(names: list[str]) -> str:
    return f"remove {', '.join(names)} from onnxscript.rewriter._DEFAULT_REWRITE_RULES"


def start(given: dict[str, str], threads: int) -> Options:
    check_keys(given, "disable")
    return disabled_in(given, lambda: passes({}))
