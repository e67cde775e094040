"""Scores the suite, at `quick`, on the mutants and their twins. `pytest -s` prints the score."""

import json
import os
import subprocess
import tomllib
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import pytest

MUTANTS = Path(__file__).resolve().parent
PASSING = {"exact", "within_bound"}
# These say that something is wrong, but not what. They are no name, right or wrong.
UNNAMED = {"unknown", "several", "excess-error", "biased-rounding", "crash", "hang", "error"}


@dataclass(frozen=True)
class Mutant:
    name: str
    ops: list[str]
    fault: str
    causes: list[str]


@dataclass
class Outcome:
    """What the suite said of one subject."""

    passed: int = 0
    # A case for each thing that was said: a cause's id, or crash, hang or error.
    said: dict[str, str] = field(default_factory=dict)


Outcomes = dict[str, Outcome]
MANIFEST = [
    Mutant(name, **entry)
    for name, entry in tomllib.loads((MUTANTS / "manifest.toml").read_text()).items()
]


def judge(names: list[str], ops: tuple[str, ...], report: Path) -> Outcomes:
    folder = Path(os.environ["SAMEWISE_TEST_PLUGIN_DIR"]) / "mutants"
    backends = ",".join(str(folder / f"libsamewise_{name}.so") for name in names)
    command = ["samewise", "conform", "--level", "quick", "--ops", ",".join(ops)]
    command += ["--backends", backends, "--json", str(report)]
    # Only the mutant that hangs gets a short timeout, so that a busy machine fails no twin.
    if any(mutant.name in names and "hang" in mutant.causes for mutant in MANIFEST):
        command += ["--timeout", "2"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode in (0, 1), done.stderr
    outcomes = {name: Outcome() for name in names}
    for result in json.loads(report.read_text())["results"]:
        outcome = outcomes[result["backend"]]
        if result["verdict"] in PASSING:
            outcome.passed += 1
        elif result["verdict"] != "declined":
            cause = (result.get("cause") or {}).get("id", "unknown")
            if cause == "unknown" and result["verdict"] != "drift":
                cause = result["verdict"]
            outcome.said.setdefault(cause, result["case"])
    return outcomes


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory: pytest.TempPathFactory) -> Outcomes:
    """Subjects with the same ops share a run, and so the reference's results."""
    runs = defaultdict(list)
    for mutant in MANIFEST:
        runs[tuple(mutant.ops), "hang" in mutant.causes].append(mutant.name)
        runs[tuple(mutant.ops), False].append(f"{mutant.name}_twin")
    found: Outcomes = {}
    for (ops, _), names in runs.items():
        found |= judge(names, ops, tmp_path_factory.mktemp(ops[0]) / "report.json")
    return found


def wrong_names(mutant: Mutant, outcome: Outcome) -> dict[str, str]:
    allowed = {*UNNAMED, *mutant.causes}
    return {cause: case for cause, case in outcome.said.items() if cause not in allowed}


def test_every_mutant_is_caught(outcomes: Outcomes) -> None:
    missed = [f"{m.name}: {m.fault}" for m in MANIFEST if not outcomes[m.name].said]
    print(f"\ncaught: {len(MANIFEST) - len(missed)} of {len(MANIFEST)}")
    assert not missed, "\n".join(missed)


def test_nine_in_ten_are_named_rightly(outcomes: Outcomes) -> None:
    unnamed = [
        f"{m.name}: {m.fault}"
        for m in MANIFEST
        if not outcomes[m.name].said.keys() & m.causes or wrong_names(m, outcomes[m.name])
    ]
    print(f"\nnamed rightly: {len(MANIFEST) - len(unnamed)} of {len(MANIFEST)}; not:")
    print(*unnamed, sep="\n")
    assert len(unnamed) * 10 <= len(MANIFEST)


def test_none_is_named_wrongly(outcomes: Outcomes) -> None:
    wrong = [
        f"{m.name} is called {cause} in {case}"
        for m in MANIFEST
        for cause, case in wrong_names(m, outcomes[m.name]).items()
    ]
    assert not wrong, "\n".join(wrong)


def test_every_twin_runs_and_raises_no_alarm(outcomes: Outcomes) -> None:
    twins = {m.name: outcomes[f"{m.name}_twin"] for m in MANIFEST}
    alarms = [
        f"{name}_twin: {twin}" for name, twin in twins.items() if twin.said or not twin.passed
    ]
    assert not alarms, "\n".join(alarms)


def test_the_manifest_uses_documented_causes() -> None:
    documented = (MUTANTS.parents[1] / "docs" / "causes.md").read_text()
    used = {cause for mutant in MANIFEST for cause in mutant.causes} - UNNAMED
    assert not {cause for cause in used if f"| `{cause}` |" not in documented}
