"""A finding's details are data, so baselines and merges do not depend on the wording."""

import json
import subprocess

import pytest

RUNNER = """
import types
import numpy

def prepare(model, device="CPU"):
    return types.SimpleNamespace(run=lambda x: [numpy.where(x[0] < 0, -3 * x[0], x[0])])
"""
CONFORM = ["conform", "--backends", "triples.py", "--case", "abs/f32/random"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("details")
    (path / "triples.py").write_text(RUNNER)
    assert status_of(path, *CONFORM, "--json", "r.json") == 1
    return path


def status_of(folder, *arguments):
    return subprocess.run(["samewise", *arguments], cwd=folder, capture_output=True).returncode


def test_the_pattern_of_an_unknown_cause_is_data(folder):
    (finding,) = json.loads((folder / "r.json").read_text())["findings"]
    pattern = finding["details"]["pattern"]
    assert (finding["cause"]["id"], pattern["inputs"]) == ("unknown", "negative")
    assert pattern["ratio"] == pytest.approx(3)
    assert f"{pattern['wrong']} of {pattern['count']} elements" in finding["cause"]["text"]


@pytest.mark.parametrize(
    ("reworded", "details", "status"),
    [(True, "same", 0), (False, "other", 1), (False, "absent", 0), (True, "absent", 1)],
)
def test_a_baseline_goes_by_the_details_if_it_has_them(folder, reworded, details, status):
    report = json.loads((folder / "r.json").read_text())
    (result,) = report["results"]
    if reworded:
        result["cause"]["text"] = "in other words"
    if details == "other":
        result["details"]["pattern"]["wrong"] -= 1
    if details == "absent":
        del result["details"]
    (folder / "known.json").write_text(json.dumps(report, sort_keys=True))
    assert status_of(folder, *CONFORM, "--baseline", "known.json") == status


@pytest.mark.parametrize("has_field", [True, False])
def test_a_merge_keeps_the_details_and_drops_the_note_of_a_baseline(folder, has_field):
    assert status_of(folder, *CONFORM, "--baseline", "r.json", "--json", "noted.json") == 0
    report = json.loads((folder / "noted.json").read_text())
    assert report["notes"] == [report["baseline_note"]]
    if has_field:
        report |= {"notes": ["In other words."], "baseline_note": "In other words."}
    else:
        del report["baseline_note"]
    (folder / "noted.json").write_text(json.dumps(report))
    assert status_of(folder, "merge", "noted.json", "--json", "merged.json") == 1
    assert (folder / "merged.json").read_text() == (folder / "r.json").read_text()
