"""The options of runners, several calls, and the list of runners."""

import json
import os
import sys

import numpy as np
import pytest
from onnx import parser

ABS = "conform", "--case", "abs/f32/random"
SCALED = """
import os
import numpy as np

__version__ = os.environ.get("MY_VERSION", "1")

class prepare:
    def __init__(self, model, device, scale="1"):
        self.scale = np.float32(scale if device == "CPU" else device.partition(":")[2])

    def run(self, inputs):
        return [np.abs(inputs[0]) * self.scale]
"""


def verdicts(report):
    return {result["backend"]: result["verdict"] for result in report["results"]}


def test_options_reach_a_users_runner_and_its_repros(folder):
    folder.write("my.py", SCALED)
    report = folder.report(*ABS, "--backends", "my.py:scale=2,my.py:device=GPU:1:name=card")
    assert verdicts(report) == {"my:scale=2": "drift", "card": "exact"}
    (finding,) = report["findings"]
    assert folder.run_command(finding) == 1
    assert folder.run_script(finding).returncode == 1


def test_two_pythons_compare_in_one_run(folder):
    folder.write("my.py", SCALED)
    folder.write("other", f'#!/bin/sh\nMY_VERSION=2 exec "{sys.executable}" "$@"\n')
    (folder.path / "other").chmod(0o755)
    report = folder.report(*ABS, "--backends", "my.py,my.py:python=./other", status=0)
    assert [(s["name"], s["version"]) for s in report["subjects"]] == [("my", "1"), ("my@2", "2")]


@pytest.mark.parametrize(
    ("backend", "message"),
    [
        ("onnxruntime:basic", "is not KEY=VALUE"),
        ("onnxruntime:level=off:level=all", "twice"),
        ("onnxruntime:python=./absent", "cannot start ./absent"),
        ("openvino:precision=bf16", "add `--allow bf16`"),
        ("my.py:size=2", 'no option "size"; it takes scale,'),
    ],
)
def test_a_bad_option_is_an_error(folder, backend, message):
    folder.write("my.py", SCALED)
    assert message in folder.refusal(backend)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"levl": "off"}, 'no option "levl"; it takes level,'),
        ({"level": "fast"}, "the choices are off, basic, extended, all"),
        ({"provider": "cuda"}, "the choices are .*CPUExecutionProvider"),
        ({"provider.tile": "8"}, "takes no provider.KEY"),
        ({"library": "absent.so"}, "absent.so"),
        ({"disable": "Relu"}, "ConstantFolding"),
        ({"config.session.disable_prepackng": "1"}, "no config key"),
    ],
)
def test_onnx_runtime_checks_its_options(worker_module, given, message):
    with pytest.raises(Exception, match=message):
        worker_module("onnxruntime_runner").start(given, 1)


def test_a_plugin_provider_is_given_by_its_device(worker_module):
    """The CPU provider has a device as a plugin's does, so no library is needed."""
    runner = worker_module("onnxruntime_runner")
    options = {"threads": 1, "library": "", "provider": "CPUExecutionProvider"}
    run = runner.prepare(parser.parse_model(runner.PROBE), options | {"provider_options": {}})
    assert run([np.array([-1, 2], "f")])[0].tolist() == [0, 2]


def test_a_node_that_is_left_to_the_cpu_is_not_the_providers_pass(folder):
    """This provider is in every build, and takes none of ONNX's ops."""
    report = folder.report(*ABS, "--backends", "onnxruntime:provider=azure", status=2)
    (result,) = report["results"]
    assert (result["verdict"], "to the CPU provider" in result["reason"]) == ("declined", True)


def test_onnx_runtime_obeys_its_options_and_its_faulty_pass_is_named(folder):
    """It fuses a layer norm whose Pow has another exponent than 2."""
    choices = ":level=off", ":disable=LayerNormFusionL1+LayerNormFusionL2", ":level=basic"
    backends = ",".join(f"onnxruntime{choice}" for choice in choices)
    flags = "--case", "pattern/f32/layer_norm/power=4", "--backends", backends
    report = folder.report("conform", *flags)
    (finding,) = report["findings"]
    assert finding["backend"] == "onnxruntime:level=basic"
    assert "disabled_optimizers=['LayerNormFusionL1']" in folder.script_of(finding).read_text()


def test_a_narrow_precision_excuses_its_rounding_and_no_more(folder):
    folder.write(
        "narrow.py",
        """
import numpy as np, onnx

class prepare:
    def __init__(self, model, device, precision="", shift="0"):
        self.shift = np.float32(shift)

    def run(self, inputs):
        return [np.exp(inputs[0].astype("bfloat16").astype("f") + self.shift)]
""",
    )
    backends = (
        "narrow.py:name=f32,narrow.py:precision=bf16:name=right,"
        "narrow.py:precision=bf16:shift=0.25:name=wrong"
    )
    flags = "--case", "exp/f32/random", "--allow", "bf16", "--backends", backends
    report = folder.report("conform", *flags)
    assert verdicts(report) == {"f32": "drift", "right": "open", "wrong": "drift"}


def test_a_runners_state_does_not_leak_into_the_next_case(folder):
    folder.write(
        "once.py",
        """
import numpy as np

class prepare:
    def __init__(self, model, device):
        self.seen = set()

    def run(self, inputs):
        self.seen.add(inputs[0].tobytes())
        return [np.abs(inputs[0]) + np.float32(len(self.seen) > 1)]
""",
    )
    folder.report("conform", "--case", "abs/f32", "--backends", "once.py", status=0)


def test_backends_lists_runners_without_importing_them(folder):
    (folder.path / "tract-1.5.dist-info").mkdir()
    folder.write("tract-1.5.dist-info/METADATA", "Name: tract\nVersion: 1.5\n")
    folder.write("tract.py", "import os\nos.abort()")
    environment = os.environ | {"PYTHONPATH": str(folder.path)}
    shown = folder.call("samewise", "backends", "--json", "b.json", env=environment).stdout
    listed = {r["name"]: r for r in json.loads((folder.path / "b.json").read_text())["runners"]}
    assert (listed["tract"]["version"], listed["onnxsim"]["kind"]) == ("1.5", "optimiser")
    assert listed["tvm"]["available"] or "-m pip install apache-tvm" in shown
    assert folder.call("samewise", "backends", "--backends", "tract", env=environment).returncode
