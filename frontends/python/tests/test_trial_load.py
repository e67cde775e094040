"""A plugin that crashes or hangs as it loads is named, and takes no program with it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from onnx import helper

BREAKER = Path(os.environ["SAMEWISE_TEST_PLUGIN_DIR"], "libsamewise_breaker.so")
SCRIPT = "import samewise, sys; print(samewise.load('m.onnx', sys.argv[1:])([2])[0])"
COMMANDS = {
    "run": ["samewise", "run", "m.onnx", "--input", "x.pb"],
    "explain": ["samewise", "explain", "m.onnx"],
    "python": [sys.executable, "-c", SCRIPT],
}
FAULTS = {
    "abort-at-load": "it crashed with SIGABRT as it loaded",
    "abort-in-constructor": "it crashed with SIGABRT as it loaded",
    "exit-at-load": "it ended the process as it loaded",
    "crash-at-count": "it crashed with SIGSEGV as it loaded",
}


@pytest.fixture
def run(tmp_path, model_of):
    model = model_of("(float[1] x) => (float[1] y) { y = Neg(x) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "x.pb").write_bytes(helper.make_tensor("x", 1, [1], [2]).SerializeToString())
    shutil.copy(BREAKER, tmp_path)

    def run(command, fault):
        env = os.environ | {"SAMEWISE_PLUGIN_PATH": str(tmp_path), "BREAKER_FAULT": fault}
        options = {"capture_output": True, "text": True, "timeout": 60}
        return subprocess.run(command, cwd=tmp_path, env=env, **options)

    return run


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("command", COMMANDS)
def test_the_other_backends_run_the_model(run, command, fault):
    done = run(COMMANDS[command], fault)
    assert done.returncode == 0
    assert f'backend "breaker" is unavailable: {FAULTS[fault]}' in done.stderr
    assert ("Neg" if command == "explain" else "-2") in done.stdout


@pytest.mark.parametrize("name", ["breaker", "./libsamewise_breaker.so"])
def test_to_name_it_is_an_error(run, name):
    done = run([*COMMANDS["run"], "--backends", name], "abort-at-load")
    assert done.returncode == 2 and "breaker" in done.stderr and "SIGABRT" in done.stderr
    done = run([*COMMANDS["python"], name], "abort-at-load")
    assert done.returncode == 1 and "UnavailableError" in done.stderr


def test_one_that_hangs_is_left_out(run):
    done = run(COMMANDS["python"], "hang-at-load")
    assert done.stdout == "[-2.]\n" and '"breaker" is unavailable: it did not load' in done.stderr


def test_a_sound_one_is_used_without_a_word(run):
    done = run([*COMMANDS["python"], "breaker"], "")
    assert (done.stdout, done.stderr) == ("[-2.]\n", "")
