"""Files that the first release wrote, which every later one must open. Never write them anew."""

import json
from pathlib import Path

import numpy as np
import pytest
import samewise as sw
from onnx import helper

FROZEN = Path(__file__).parent / "frozen"
CASE = "round/f32/half_to_even/ties"


def is_part_of(old, new):
    """A later release may add fields."""
    if isinstance(old, dict):
        return all(key in new and is_part_of(old[key], new[key]) for key in old)
    if isinstance(old, list):
        return len(old) == len(new) and all(map(is_part_of, old, new))
    return old == new


@pytest.mark.parametrize("name", ["conform.json", "diff.json"])
def test_a_report_opens_with_every_field(name):
    report = sw.Report.load(FROZEN / name)
    assert is_part_of(json.loads((FROZEN / name).read_bytes()), report.to_dict())
    assert [finding.cause.id for finding in report.findings] == ["ties-away-from-zero"]


def test_a_report_of_conform_merges_and_is_a_baseline(shell):
    old = FROZEN / "conform.json"
    assert "rounds ties away from zero" in shell.run("merge", old, status=1).stdout
    shell.run("merge", old, "--baseline", old)
    shown = shell.run("conform", "--backends", "legacy", "--case", CASE, "--baseline", old).stdout
    assert "(in the baseline)" in shown


def test_a_report_of_diff_is_a_baseline(shell):
    model = shell.model([helper.make_node("Round", ["x"], ["y"])], {"x": [1]})
    np.save(shell.folder / "x.npy", np.float32([2.5]))
    flags = ["--input", "x.npy", "--backends", "legacy", "--baseline", FROZEN / "diff.json"]
    assert "(in the baseline)" in shell.run("diff", model, *flags).stdout
    assert "report of diff" in shell.refusal("merge", FROZEN / "diff.json")


def test_weights_open():
    arrays, metadata = sw.load_safetensors(FROZEN / "weights.safetensors", with_metadata=True)
    assert metadata == {"note": "é"}
    assert {name: (str(array.dtype), array.tolist()) for name, array in arrays.items()} == {
        "layer.weight": ("float32", [[1.5, -2], [0.25, 3]]),
        "layer.bias": ("float16", [0.5, -1]),
        "optimiser.steps": ("int64", 7),
    }
