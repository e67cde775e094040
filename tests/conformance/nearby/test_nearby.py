"""`samewise diff` names the nearby program that a runner computes, and no other."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

PLANTED = runpy.run_path(str(Path(__file__).with_name("nearby_faults.py")))
FAULTS, model_of = PLANTED["FAULTS"], PLANTED["model_of"]
RUNNER = Path(__file__).with_name("planting_runner.py")
ALONE = [name for name in FAULTS if len(FAULTS[name].nodes) == 1]
FUSED = [name for name in FAULTS if name not in ALONE]


def diff(folder, names, *flags):
    model, inputs = model_of(names)
    onnx.save(model, folder / "m.onnx")
    np.savez(folder / "m.npz", **inputs)
    command = ["samewise", "diff", "m.onnx", "--input", "m.npz", "--threads", "1"]
    done = subprocess.run(
        [*command, "--backends", RUNNER, "--json", "m.json", *flags],
        cwd=folder,
        env=os.environ | {"FAULT": " ".join(names)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stdout + done.stderr
    return json.loads((folder / "m.json").read_text())


def causes_in(report, name):
    own = [r for r in report["results"] if r["nodes"] and r["nodes"][0].startswith(f"{name}__")]
    return [f"{r['cause']['id']}: {r['cause']['text']}" for r in own if r["verdict"] == "drift"]


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """One run for many faults, since most of a run is the start of its runner."""
    batches = [ALONE, *(FUSED[i : i + 4] for i in range(0, len(FUSED), 4))]
    reports = [diff(tmp_path_factory.mktemp("diff"), b, "--include-data") for b in batches]
    return {"results": [result for each in reports for result in each["results"]]}


@pytest.mark.parametrize("name", [name for name in FAULTS if FAULTS[name].cause])
def test_a_planted_fault_is_named(report, name):
    (cause,) = causes_in(report, name)
    assert cause.startswith(FAULTS[name].cause)


@pytest.mark.parametrize("name", [name for name in FAULTS if not FAULTS[name].cause])
def test_a_program_that_only_comes_close_is_not_named(report, name):
    own = [r for r in report["results"] if r["nodes"] == [f"{name}__y"]]
    named = {planted.cause.split(":")[0] for planted in FAULTS.values()}
    assert [r["cause"]["id"] in named for r in own] == [False]


def test_an_unknown_cause_says_where_the_whole_case_is_wrong(tmp_path):
    (finding,) = diff(tmp_path, ["border"])["findings"]
    assert finding["cause"]["id"] == "unknown"
    assert "lie only in the windows that reach into the padding" in finding["cause"]["text"]
    assert "12 of 36 elements" in finding["cause"]["text"]


def test_a_sentence_has_only_the_first_digit_of_a_constant(tmp_path):
    text = json.dumps(diff(tmp_path, ["private"]))
    assert "constant-misread" in text
    assert "3.1415" not in text and "3.142" not in text and "0.7182" not in text
