"""No runtime is imported with its telemetry on. The runtimes here are mocks, which only note it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
NOTE = "import os\ndef note(text): open(os.environ['NOTES'], 'a').write(text + ' ')\n"
MOCKS = {
    "onnxruntime.py": """
note("off" if os.environ.get("ORT_DISABLE_TELEMETRY") == "1" else "on")
__version__ = "1.0"
disable_telemetry_events = set_default_logger_severity = lambda *arguments: None
""",
    "openvino.py": """
try:
    import openvino_telemetry
    note("on")
except ImportError:
    note("off")
get_version = lambda: "1.0"
Core = object
""",
    "openvino_telemetry.py": "",
}
RUNTIMES = ["onnxruntime", "openvino"]


@pytest.fixture
def telemetry_under(tmp_path):
    """Runs a command in a user's environment, and says in which states the runtimes started."""
    for name, source in MOCKS.items():
        (tmp_path / name).write_text(NOTE + source)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NOTES": str(tmp_path / "notes")}
    environment.pop("ORT_DISABLE_TELEMETRY", None)

    def run(*command):
        subprocess.run(command, env=environment, capture_output=True, cwd=tmp_path)
        return set((tmp_path / "notes").read_text().split())

    return run


def conform(backend):
    return "samewise", "conform", "--backends", backend, "--case", "abs/f32/random"


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_built_in_runner(telemetry_under, runtime):
    assert telemetry_under(*conform(runtime)) == {"off"}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_users_runner(telemetry_under, tmp_path, runtime):
    (tmp_path / "mine.py").write_text(f"import {runtime}\nprepare = print\n")
    assert telemetry_under(*conform("mine.py")) == {"off"}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_the_confirmation_of_repros(telemetry_under, tmp_path, runtime):
    repro = tmp_path / "repros" / "01"
    repro.mkdir(parents=True)
    (repro / "repro.py").write_text(f"'A script.'\nimport {runtime}\n")
    finding = {"verdict": "drift", "repro_file": "repros/01/model.onnx"}
    (tmp_path / "report.json").write_text(json.dumps({"findings": [finding]}))
    confirm = ROOT / "conformance/subjects/runners/python/confirm.py"
    assert telemetry_under(sys.executable, "-B", confirm, "report.json") == {"off"}


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_a_repro_script(telemetry_under, tmp_path, runtime):
    (tmp_path / "mine.py").write_text(f"import {runtime}\nprepare = lambda model, device: None\n")
    telemetry_under(*conform("mine.py"), "--repro", "repros")
    (tmp_path / "notes").unlink()
    assert telemetry_under(sys.executable, "-B", *tmp_path.glob("repros/*/repro.py")) == {"off"}


def test_the_projects_own_tests(telemetry_under):
    tests = ROOT / "frontends/onnx/tests/test_recurrent.py"
    assert telemetry_under(sys.executable, "-B", "-m", "pytest", "--collect-only", tests) == {"off"}
