"""Reports of released formats stay readable. Never write the files in `stored` anew."""

import json
import subprocess
from pathlib import Path

import pytest

each_stored = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("stored/*.json")), ids=lambda path: path.stem
)
CONFORM = ["conform", "--backends", "legacy", "--case", "round/f32/half_to_even/ties"]


def status_of(*arguments):
    return subprocess.run(["samewise", *arguments]).returncode


def fields(value, path=""):
    if isinstance(value, dict):
        return {path}.union(*(fields(item, f"{path}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(fields(item, f"{path}[]") for item in value))
    return {f"{path}: {type(value).__name__}"}


@each_stored
def test_it_is_still_a_baseline(stored):
    assert status_of(*CONFORM, "--baseline", stored) == 0


@each_stored
def test_merge_reads_it(stored, tmp_path):
    assert status_of("merge", stored, "--html", tmp_path / "page.html") == 1
    assert "rounds ties away from zero" in (tmp_path / "page.html").read_text()


@each_stored
def test_a_new_report_has_all_its_fields(stored, tmp_path):
    assert status_of(*CONFORM, "--json", tmp_path / "new.json") == 1
    old, new = (fields(json.loads(path.read_text())) for path in (stored, tmp_path / "new.json"))
    assert old - new == set()
