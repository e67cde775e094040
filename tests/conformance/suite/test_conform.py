"""`samewise conform`, as a user runs it."""

import json
import os
import subprocess
from pathlib import Path

import pytest


def conform(*arguments: str | Path, **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["samewise", "conform", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )


@pytest.mark.parametrize("isa", ["ALL", "AVX2"])
def test_onednn_conforms(isa: str) -> None:
    result = conform("--backends", "onednn", ONEDNN_MAX_CPU_ISA=isa)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "conforms" in result.stdout


def test_legacy_drifts_and_its_repro_shows_it_again(tmp_path: Path) -> None:
    path = tmp_path / "report.json"
    result = conform("--backends", "legacy", "--ops", "round,exp", "--json", path)
    assert result.returncode == 1
    assert result.stdout.count("round(2.5) gave 3, expected 2") == 1

    report = json.loads(path.read_text())
    header = {"format": "samewise-report", "version": 1, "command": "conform", "level": "quick"}
    assert report.items() >= (header | {"seed": 0, "shard": None, "allow": []}).items()
    assert report["subjects"] == [{"name": "legacy", "version": "1.0", "device": "cpu"}]
    results = {entry["case"]: entry for entry in report["results"]}
    assert results["round/f32/half_to_even/ties"]["cause"] == {
        "id": "ties-away-from-zero",
        "text": "rounds ties away from zero; half to even was asked",
    }
    assert results["exp/f32/random"]["verdict"] == "declined"

    (finding,) = report["findings"]
    assert finding["inputs"][0]["elements"] == ["2.5"]
    again = conform(*finding["repro"].split()[2:])
    assert again.returncode == 1
    assert "round(2.5)" in again.stdout


def test_a_backend_that_declines_everything_has_not_conformed() -> None:
    result = conform("--backends", "legacy", "--ops", "exp,resize")
    assert result.returncode == 2
    assert "nothing was compared for legacy" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["--ops", "roudn"], "roudn"),
        (["--case", "round/f33"], "round/f33"),
        (["--level", "slow"], "slow"),
        (["--timeout", "0"], "--timeout"),
        (["--timeout", "nan"], "--timeout"),
        (["--backends", "nothing"], "nothing"),
        (["--backends", "legacy,legacy"], "legacy"),
    ],
)
def test_bad_usage_is_named(arguments: list[str], named: str) -> None:
    result = conform(*arguments)
    assert result.returncode == 2
    assert named in result.stderr


def test_levels_only_add_cases() -> None:
    quick, full, exhaustive = (
        set(conform("--list", "--level", level).stdout.split())
        for level in ("quick", "full", "exhaustive")
    )
    assert quick < full < exhaustive


def test_every_16_bit_value_goes_through_a_function() -> None:
    result = conform("--backends", "onednn", "--case", "tanh/f16/every_value")
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    ("environment", "verdict"), [({}, "drift"), ({"HALVING_ABORTS": "1"}, "crash")]
)
def test_a_composite_is_not_blamed_for_the_op_that_core_built_it_from(
    tmp_path: Path, environment: dict[str, str], verdict: str
) -> None:
    plugin = Path(os.environ["SAMEWISE_TEST_PLUGIN_DIR"]) / "libsamewise_halving.so"
    path = tmp_path / "report.json"
    case = "attention/f32/none/square/random"
    conform("--backends", plugin, "--case", case, "--json", path, **environment)
    (finding,) = json.loads(path.read_text())["findings"]
    assert (finding["verdict"], finding["op"], finding["cases"]) == (verdict, "softmax", [case])
    assert finding["example"].startswith("softmax(") and "axis=3" in finding["example"]
