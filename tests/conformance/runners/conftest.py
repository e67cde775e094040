"""Runs the command, and the scripts and commands that it writes, in a test's own folder."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest
from onnx import parser

SCRIPTS = Path(__file__).parents[3] / "conformance/subjects/runners/python"


class Folder:
    def __init__(self, path):
        self.path = path

    def call(self, *command, **options):
        return subprocess.run(command, capture_output=True, text=True, cwd=self.path, **options)

    def write(self, name, text):
        (self.path / name).write_text(text)

    def write_model(self, graph):
        model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {graph}')
        (self.path / "m.onnx").write_bytes(model.SerializeToString())

    def read_report(self):
        return json.loads((self.path / "report.json").read_text())

    def report(self, *arguments, status=1):
        flags = "--threads", "1", "--json", "report.json", "--repro", "repros"
        done = self.call("samewise", *arguments, *flags)
        assert done.returncode == status, done.stdout + done.stderr
        return self.read_report()

    def refusal(self, backends):
        done = self.call("samewise", "conform", "--case", "abs/f32/random", "--backends", backends)
        assert done.returncode == 2, done.stdout
        return done.stderr

    def script_of(self, finding):
        return (self.path / finding["repro_file"]).with_name("repro.py")

    def run_script(self, finding):
        return self.call(sys.executable, "-B", self.script_of(finding))

    def run_command(self, finding):
        return self.call(finding["repro"], shell=True).returncode

    def confirm(self):
        return self.call(sys.executable, "-B", SCRIPTS / "confirm.py", "report.json")


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def worker_module(monkeypatch):
    """Imports one into this process, which is much faster than starting a worker."""
    monkeypatch.syspath_prepend(SCRIPTS)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    return importlib.import_module
