"""Writes repro.py: a finding as a script that needs only the runtime, onnx and NumPy."""

import copy
import pprint
import textwrap
from types import ModuleType
from typing import Any, NamedTuple

import calling_code
import dirty_memory
import numpy as np
import onnx
import onnx_labels
import repro_parts
import rewrite_checks
from numpy.typing import NDArray
from repro_literals import Literals, listed, long_string
from runner_options import Options

MOST_INLINE_ELEMENTS = 600
# onnx.reference loops in Python.
MOST_WITNESSED_ELEMENTS = 20000

WITNESS = """\
try:
    witness = {outputs}
    print("onnx.reference", "agrees" if is_right(witness, expected, bounds) else "differs")
except Exception:
    print("onnx.reference fails")
"""
RUNNER = """\
print("expected:", expected, flush=True)
run = prepare(model, options)
for inputs in calls:  # Only the last call is judged.
    actual = {outputs}
print("actual:  ", actual)
sys.exit(0 if is_right(actual, expected, bounds) else 1)
"""
OPTIMISER = """\
print("expected:", expected, flush=True)
rewritten = optimize(onnx.load_from_string(model.SerializeToString()), options)
before = {before}
actual = {after}
print("before:  ", before)
print("actual:  ", actual)
is_as_before = is_right(actual, before, [(np.nan, np.nan)] * len(before))
sys.exit(0 if is_as_before or is_right(actual, expected, bounds) else 1)
"""
# The rewrite itself fails, so nothing need run the model.
FAILING_OPTIMISER = """\
print("expected: a valid model with the same inputs and outputs", flush=True)
rewritten = optimize(onnx.load_from_string(model.SerializeToString()), options)
check_rewrite(model, rewritten)
"""


class Finding(NamedTuple):
    model: onnx.ModelProto
    calls: list[list[NDArray[Any]]]
    bounds: list[NDArray[Any]]  # As script_bounds.hpp says.
    title: str
    example: str
    switch_off: str
    verdict: str
    seconds: str  # After which the run counted as a hang.


def arrays_of(model: onnx.ModelProto, call: str) -> str:
    """The source of a call's outputs, as the suite holds them."""
    types = {port.type.tensor_type.elem_type for port in model.graph.output}
    if not types & {onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING}:
        return f"[np.asarray(y) for y in {call}]"
    return f"[y for i, output in enumerate({call}) for y in as_numbers(model, i, output)]"


def evaluator_for(finding: Finding, rewritten: onnx.ModelProto) -> str:
    """One that gives the expected values before the rewrite, and can run the model after it."""
    expected = finding.bounds[::3]
    bounds = list(zip(finding.bounds[1::3], finding.bounds[2::3], strict=True))
    able = []
    for evaluate in repro_parts.on_reference, repro_parts.on_onnxruntime:
        try:
            before = [np.asarray(y) for y in evaluate(finding.model, finding.calls[-1])]
            evaluate(rewritten, finding.calls[-1])
            able.append(evaluate.__name__)
            if repro_parts.is_right(before, expected, bounds):
                return evaluate.__name__
        except Exception:
            continue
    return able[0] if able else "on_reference"


def optimiser_main(finding: Finding, module: Any, options: Options) -> str:
    model = finding.model
    if finding.verdict in ("crash", "hang"):
        return FAILING_OPTIMISER
    try:
        rewritten = module.optimize(copy.deepcopy(model), options)
        rewrite_checks.check_rewrite(model, rewritten)
    except Exception:
        return FAILING_OPTIMISER
    evaluate = evaluator_for(finding, rewritten)
    return OPTIMISER.format(
        before=arrays_of(model, f"{evaluate}(model, calls[-1])"),
        after=arrays_of(model, f"{evaluate}(rewritten, calls[-1])"),
    )


def bounds_text(literals: Literals, want: NDArray[Any], low: Any, high: Any) -> str:
    if np.isnan(low).all():
        return "(np.nan, np.nan)"
    # The ends are values of the output's type.
    dtype = np.float32 if want.dtype.kind not in "biu" and want.itemsize <= 4 else np.float64
    return listed([literals.array(end.astype(dtype)) for end in (low, high)], "    ", "()")


def data_of(finding: Finding, literals: Literals, options: Options, main: str) -> str:
    outputs = [finding.bounds[i : i + 3] for i in range(0, len(finding.bounds), 3)]
    lines = [
        f"options = {pprint.pformat(options, width=90, sort_dicts=False)}",
        f"model = {literals.model(finding.model)}",
    ]
    if "calls" in main:
        calls = [listed([literals.input(x) for x in inputs], "    ") for inputs in finding.calls]
        lines += [
            f"calls = {listed(calls)}",
            f"expected = {listed([literals.array(y) for y in finding.bounds[::3]])}",
            "# The lowest and highest values of each output. NaN allows only the expected one.",
            f"bounds = {listed([bounds_text(literals, *output) for output in outputs])}",
        ]
    if literals.stored:
        lines.insert(2, 'arrays = np.load(Path(__file__).with_name("arrays.npz"))')
    return "\n".join(lines)


def docstring_of(finding: Finding) -> str:
    paragraphs = [textwrap.fill(text, 96) for text in (finding.title, finding.example) if text]
    if finding.switch_off:
        paragraphs.append(f"It is right with this switched off:\n    {finding.switch_off}")
    paragraphs.append("This script fails while the fault shows, and exits with 0 once it is fixed.")
    return long_string("\n\n".join(paragraphs))


def write(
    finding: Finding, module: ModuleType, options: Options, is_optimiser: bool
) -> tuple[bytes, bytes]:
    """The script, and the arrays.npz that it reads, if any."""
    model = finding.model
    elements = sum(x.size for arrays in [*finding.calls, finding.bounds] for x in arrays)
    if is_optimiser:
        main = optimiser_main(finding, module, options)
    else:
        main = RUNNER.format(outputs=arrays_of(model, "run(inputs)"))
        if dirty_memory.has_empty_input(finding.calls):
            main = "fill_new_memory(165)\n" + main
    if finding.verdict == "hang":
        limit = f"faulthandler.dump_traceback_later({finding.seconds}, exit=True)  # It hangs.\n"
        main = limit + main
    if "calls" in main and elements + model.ByteSize() // 4 <= MOST_WITNESSED_ELEMENTS:
        main = WITNESS.format(outputs=arrays_of(model, "on_reference(model, calls[-1])")) + main
    if hasattr(module, "VERSION"):
        main = 'print("version", VERSION)\n' + main
    literals = Literals(MOST_INLINE_ELEMENTS if elements <= MOST_INLINE_ELEMENTS else 16)
    data = data_of(finding, literals, options, main)
    modules = [module, dirty_memory, rewrite_checks, onnx_labels, repro_parts]
    imports, definitions = calling_code.source_for(
        data + "\n" + main, modules, {"model": model, "options": options}
    )
    script = f"{docstring_of(finding)}\n\n{imports}\n\n{data}\n\n\n{definitions}\n\n\n{main}"
    return script.encode(), literals.file()
