"""A PyTorch module as the original of `diff`. .ci/test-pytorch runs these."""

import copy
import dataclasses
import functools
import io
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import onnx
import onnx_ir
import pytest
import samewise as sw
import torch
from onnx import numpy_helper
from onnxscript import opset18 as op
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc = nn.Linear(4, 4)

    def forward(self, x):
        return torch.tanh(self.fc(x))


class Net(nn.Module):
    """A Block, and then a function of its result and of the input."""

    def __init__(self, tail=lambda y, x: y):
        super().__init__()
        self.blocks = nn.Sequential(Block())
        self.tail = tail
        self.eval()

    def forward(self, x):
        return self.tail(self.blocks(x), x)


def torchscript_file(module, *args, **options):
    file = io.BytesIO()
    torch.onnx.export(module, args, file, dynamo=False, **options)
    return file.getvalue()


def with_open_batch(module, x):
    return torchscript_file(module, x, input_names=["in"], dynamic_axes={"in": [0]})


def fault_of(report):
    assert report.exit_status == 1, report
    return report.comparisons[0].fault.id


def test_importing_samewise_does_not_import_torch():
    code = "import samewise, sys; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-B", "-c", code], check=True)


def test_the_default_export_agrees_and_one_export_serves_all_sizes(monkeypatch):
    exports, export = [], torch.onnx.export
    monkeypatch.setattr(torch.onnx, "export", lambda *a, **k: exports.append(1) or export(*a, **k))
    report = sw.diff(Net(), [torch.randn(n, 4) for n in (1, 3, 5)])
    assert report.passed, report
    assert (report.samples, len(exports), report.notes) == (3, 1, ())


def test_the_module_its_inputs_and_the_random_state_stay_as_they_are():
    class Restless(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
            self.register_buffer("calls", torch.zeros(()))
            self.lock = threading.Lock()

        def forward(self, x):
            self.calls += 1
            return self.layers(x.mul_(2)) + self.calls

    module, x = Restless(), torch.randn(3, 4)
    before = copy.deepcopy((module.state_dict(), x, torch.get_rng_state()))
    report = sw.diff(module, [(x,), (x + 1,)], tolerance=0)
    torch.testing.assert_close((module.state_dict(), x, torch.get_rng_state()), before)
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert all(weight.requires_grad for weight in module.parameters())
    assert report.comparisons[0].error < 1e-5
    assert any("training mode" in note for note in report.notes)


def test_keywords_numpy_fixed_arguments_and_nested_results():
    @dataclasses.dataclass
    class Result:
        total: torch.Tensor
        rest: dict

    class Nested(nn.Module):
        def forward(self, x, pair, scale=1, *, mask=None):
            y = (x + pair[0] - pair[1]) * scale
            return Result(y * mask, {"same": x, "twice": (y, None, y)})

    x = np.arange(4, dtype=np.float32)
    inputs = {"mask": torch.rand(4), "scale": 3, "pair": [x[::-1], x * x], "x": x}
    assert sw.diff(Nested().eval(), inputs).passed


def test_bf16_has_the_tolerance_of_16_bits():
    report = sw.diff(Net().bfloat16(), torch.randn(2, 4).bfloat16())
    assert report.passed and report.to_dict()["tolerance"] == 5e-2, report


def test_an_exported_program_brings_its_inputs_and_is_held_against_an_onnx_program():
    program = torch.export.export(Net(), (), {"x": torch.randn(2, 4)})
    assert sw.diff(program).passed
    other = torch.onnx.export(Net(), (torch.randn(2, 4),), verbose=False)
    assert fault_of(sw.diff(program, torch.randn(2, 4), converted=other)) == "conversion"


def test_a_file_may_have_other_names_and_lack_inputs_and_outputs():
    class Heads(nn.Module):
        def forward(self, unused, x):
            return {"first": x.sin(), "second": x.cos()}

    class Second(nn.Module):
        def forward(self, x):
            return x.cos()

    x = torch.randn(2, 4)
    file = torchscript_file(Second(), x, input_names=["image"], output_names=["embedding"])
    report = sw.diff(Heads().eval(), (torch.randn(2, 4), x), converted=file)
    assert report.exit_status == 2 and "first" in report.summary[0], report
    assert not report.findings
    misnamed = torchscript_file(Second(), x, output_names=["first"])
    assert not sw.diff(Heads().eval(), (x, x), converted=misnamed).passed


@pytest.mark.parametrize(
    ("names", "status"),
    [
        (("logits", "past_key_values"), 0),
        (("logits", "boxes"), 2),
        (("hidden_states", "logits"), 2),
    ],
)
def test_a_file_may_only_lack_what_exporters_leave_out_on_purpose(names, status):
    def tail(y, x):
        return {name: y if name == "logits" else x.cos() for name in names}

    module, x = Net(tail), torch.randn(2, 4)
    report = sw.diff(module, x, converted=torchscript_file(module.blocks, x))
    assert report.exit_status == status and any("Only Net" in note for note in report.notes), report


def test_a_changed_weight_has_the_module_and_the_line_and_is_repaired(tmp_path):
    module, x = Net(), torch.randn(2, 4)
    model = onnx.load_from_string(torchscript_file(module, x))
    weight = next(w for w in model.graph.initializer if w.name.endswith("weight"))
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).T.copy(), weight.name))
    report = sw.diff(module, x, converted=model, fix=tmp_path / "fixed.onnx")
    assert fault_of(report) == "conversion"
    finding = report.findings[0]
    assert (finding.nodes[0], finding.module) == ("/blocks/blocks.0/fc/Gemm", "blocks.0.fc")
    assert re.fullmatch(r"test_modules.py:\d+: return torch.tanh.*", finding.source_line)
    assert str(Path(__file__).parent) not in report.to_json()
    assert bytes(Path(__file__).parent) not in (tmp_path / "fixed.onnx").read_bytes()
    (fixed,) = sw.load(tmp_path / "fixed.onnx")(x.numpy())
    np.testing.assert_allclose(fixed, module(x).detach(), atol=1e-5)


def test_each_mistranslated_operation_is_the_exporters_fault_and_no_other_is(monkeypatch):
    table = {
        torch.ops.aten.tanh.default: lambda self: op.Sigmoid(self),
        torch.ops.aten.sin.default: lambda self: op.Cos(self),
    }
    module, x = Net(lambda y, x: (y * x).sin().exp()), torch.randn(2, 4)
    right = torchscript_file(module, x)
    export = functools.partial(torch.onnx.export, custom_translation_table=table)
    monkeypatch.setattr(torch.onnx, "export", export)
    report = sw.diff(module, x)
    assert fault_of(report) == "exporter"
    assert re.search(r"aten.tanh.default.*Sigmoid", report.summary[1])
    found = {(f.cause.id, f.onnx_op, f.module) for f in report.findings}
    assert found == {("mistranslated", "Sigmoid", "blocks.0"), ("mistranslated", "Cos", None)}
    # A file that gives PyTorch's outputs is not held against the faulty export.
    report = sw.diff(module, x, converted=right)
    assert report.passed and not report.findings, report


def test_code_that_only_an_export_runs_is_not_passed():
    module = Net(lambda y, x: y + 1 if torch.onnx.is_in_onnx_export() else y)
    assert fault_of(sw.diff(module, torch.randn(2, 4))) == "exporter"


def test_a_fault_that_only_the_optimised_export_has_is_the_optimisers(monkeypatch):
    def optimize(program):
        next(node for node in program.model.graph if node.op_type == "Tanh").op_type = "Sigmoid"

    monkeypatch.setattr(torch.onnx.ONNXProgram, "optimize", optimize)
    module, x = Net(), torch.randn(2, 4)
    for converted in None, torch.onnx.export(module, (x,), verbose=False):
        report = sw.diff(module, x, converted=converted)
        assert (fault_of(report), report.findings[0].module) == ("optimiser", "blocks.0")


def test_an_optimised_export_that_cannot_run_is_the_optimisers_fault(monkeypatch):
    def optimize(program):
        program.model.graph.inputs[0].shape = onnx_ir.Shape([2, 4])

    monkeypatch.setattr(torch.onnx.ONNXProgram, "optimize", optimize)
    assert fault_of(sw.diff(Net(), SAMPLES)) == "optimiser"


def test_a_module_that_amplifies_its_own_rounding_blames_that():
    module = Net(lambda y, x: (y * 3e6).sin())
    assert fault_of(sw.diff(module, torch.randn(64, 4))) == "rounding"


def test_a_kernel_is_the_backends_fault():
    report = sw.diff(Net(lambda y, x: x.round()), torch.full((2, 4), 2.5), backends="legacy")
    faults = {c.backend: c.fault and c.fault.id for c in report.comparisons}
    assert faults == {"conversion": None, "legacy": "backend"}
    assert "self.tail(" in report.findings[0].source_line


def branch_on_data(y, x):
    if x.sum() > 0:
        return y + 1
    return y * 2


def branch_on_size(y, x):
    if x.shape[0] > 2:
        return y + 1
    return y * 2


def item(y, x):
    scale = x.abs().max().item()
    return y / scale


def loop_over_size(y, x):
    for row in range(x.shape[0]):
        y = y + x[row]
    return y


def loop_over_rows(y, x):
    for row in x:
        y = y + row
    return y


def size_as_number(y, x):
    y = y.reshape(x.shape[0], -1)
    return y / int(x.shape[0])


SAMPLES = [(torch.ones(2, 4),), (torch.full((3, 4), -2.0),)]
FROZEN = [
    (branch_on_data, "frozen-branch", "if x.sum() > 0:"),
    (branch_on_size, "frozen-branch", "if x.shape[0] > 2:"),
    (item, "frozen-value", "scale = x.abs().max().item()"),
    (loop_over_size, "frozen-size", "for row in range(x.shape[0]):"),
    (loop_over_rows, "frozen-size", "for row in x:"),
    (size_as_number, "frozen-size", "return y / int(x.shape[0])"),
]


@pytest.mark.parametrize(("tail", "cause", "line"), FROZEN)
@pytest.mark.parametrize("exporter", ["default", "torchscript"])
def test_what_tracing_froze_is_named_with_its_line(exporter, tail, cause, line):
    module = Net(tail)
    file = with_open_batch(module, *SAMPLES[0]) if exporter == "torchscript" else None
    report = sw.diff(module, SAMPLES, converted=file)
    if tail is item and file is None:
        assert report.passed, report  # torch.export keeps it in the graph.
        return
    assert (fault_of(report), report.worst_sample) == ("exporter", "inputs[1]")
    found = [(f.cause.id, f.source_line.split(": ", 1)[1]) for f in report.findings]
    assert found == [(cause, line)]


def test_a_frozen_branch_shows_on_one_sample_that_goes_the_other_way():
    module = Net(branch_on_data)
    report = sw.diff(module, SAMPLES[1], converted=with_open_batch(module, *SAMPLES[0]))
    assert report.findings[0].cause.id == "frozen-branch"


def test_a_branch_that_is_not_at_fault_is_not_named():
    file = with_open_batch(Net(branch_on_data), *SAMPLES[0])
    report = sw.diff(Net(branch_on_data), SAMPLES, converted=file)
    assert fault_of(report) == "conversion"
    assert not any(finding.cause.id.startswith("frozen") for finding in report.findings)


def test_a_size_of_one_that_the_export_kept_is_pointed_out(monkeypatch):
    export, frozen = torch.onnx.export, {"dynamic_shapes": None}
    monkeypatch.setattr(torch.onnx, "export", lambda *a, **k: export(*a, **k | frozen))
    report = sw.diff(Net(), [torch.ones(1, 4), torch.ones(3, 4)])
    assert fault_of(report) == "exporter" and "size of 1" in report.summary[1]


def test_an_argument_that_is_no_tensor_is_frozen_too():
    class Scaled(nn.Module):
        def forward(self, x, scale=2.0):
            return x * scale

    x = torch.randn(4)
    report = sw.diff(Scaled().eval(), [(x,), (x, 3.0)])
    assert fault_of(report) == "exporter" and '"scale"' in report.findings[0].cause.text


@pytest.mark.parametrize(
    ("tail", "inputs", "error", "message"),
    [
        (lambda y, x: y, None, sw.InvalidArgumentError, "needs inputs"),
        (lambda y, x: y, (torch.ones(4),) * 2, sw.InvalidArgumentError, "Several samples are"),
        (lambda y, x: y, np.ones(4), sw.InvalidArgumentError, "Net fails on the inputs.*Double"),
        (lambda y, x: None, torch.ones(4), sw.InvalidArgumentError, "returns no tensor"),
        (lambda y, x: torch.rand(4), torch.ones(4), sw.UnsupportedError, "random numbers"),
        (lambda y, x: y.digamma(), torch.ones(4), sw.UnsupportedError, "cannot export.*digamma"),
    ],
)
def test_what_cannot_be_compared_is_refused_with_the_reason(tail, inputs, error, message):
    with pytest.raises(error, match=message):
        sw.diff(Net(tail), inputs)


def test_the_examples_of_the_manual_run(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "pytorch.md"
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "model.py"
    script.write_text("".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)))
    assert "sw.diff" in script.read_text()
    exec(compile(script.read_text(), script, "exec"), {"__name__": "model"})
