"""What each command prints, writes and exits with."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from onnx import helper

REPOSITORY = Path(__file__).parents[3]


@pytest.mark.parametrize("command", ["backends", "ops", "run", "explain", "bench"])
def test_help_has_an_example(shell, command):
    assert command in shell.run("--help").stdout
    assert f"Example: samewise {command}" in shell.run(command, "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "SUBCOMMANDS"),
        (["frobnicate"], "frobnicate"),
        (["run"], "MODEL is required"),
        (["ops", "nonesuch"], 'no op "nonesuch"; `samewise ops`'),
        (["ops", "Conv"], 'did you mean "conv"?'),
        (["ops", "BatchNormalization"], 'did you mean "batch_norm"?'),
        (["ops", "model.onnx"], "name the backends"),
        (["ops", "conv", "--dim", "n=1"], "need a model"),
        (["new", "../up"], "letters, digits"),
        (["new", "reference"], "has that name"),
        (["bench", "model.onnx", "--threads", "-1"], "whole number from 1"),
        (["bench", "model.onnx", "--seed", "1.5"], "whole number"),
        (["bench", "model.onnx", "--allow", "fast"], '"fast" is not tf32'),
        (["bench", "model.onnx", "--dim", "batch"], "NAME=N"),
        (["bench", "model.onnx", "--dim", "time=3"], 'there are "batch"'),
        (["bench", "model.onnx", "--dim", f"batch={2**62}"], "cannot be made up"),
        (["bench", "model.onnx", "--backends", "nonesuch"], "nonesuch"),
        (["run", "model.onnx"], "x  f32 [batch, 3]"),
        (["run", "model.onnx", "--input", "x.npy", "--output", "y.npy"], "use .npz"),
        (
            ["run", "model.onnx", "--input", "x.npy", "--output", "no/y.npz"],
            "cannot write no/y.npz",
        ),
        (["run", "model.onnx", "--input", "x.npy", "--backends", "legacy"], "squash"),
    ],
)
def test_bad_usage_exits_with_2_and_names_the_cause(shell, rounding, arguments, cause):
    assert cause in shell.refusal(*arguments)


def test_backends_says_why_a_file_is_no_plugin(shell):
    (shell.folder / "libsamewise_junk.so").write_text("not a library")
    environment = os.environ | {"SAMEWISE_PLUGIN_PATH": str(shell.folder)}
    assert "unavailable" in shell.run("backends", "--json", "b.json", env=environment).stdout
    listed = {b["name"]: b for b in json.loads((shell.folder / "b.json").read_text())["backends"]}
    assert listed["reference"]["available"] and listed["reference"]["reason"] is None
    assert not listed["junk"]["available"] and listed["junk"]["reason"]
    assert "junk" in shell.refusal("backends", "--backends", "./libsamewise_junk.so")


def test_ops_says_who_supports_an_op(shell):
    rows = {
        line.split()[0]: line
        for line in shell.run("ops", "--backends", "legacy,reference")
        .stdout.split("\n\n")[0]
        .splitlines()
    }
    assert rows["conv"].split()[-3:] == ["no", "all", "types"]
    assert "f32" in rows["round"]
    details = shell.run("ops", "round").stdout
    assert "half_away_from_zero" in details
    assert ["reference", "all", "types"] in [line.split() for line in details.splitlines()]


def test_ops_says_what_to_write_next(shell):
    advice = shell.run("ops", "--backends", "legacy,reference").stdout.split("\n\n")[1:]
    assert len(advice) == 1 and advice[0].startswith("legacy lacks")
    assert any(row.startswith("exp ") and " softmax" in row for row in advice[0].splitlines())


def test_ops_lists_only_the_primitives_that_a_model_lacks(shell):
    nodes = [
        helper.make_node("Round", ["x"], ["r"]),
        helper.make_node("Sigmoid", ["r"], ["s"]),
        helper.make_node("Exp", ["s"], ["y"]),
    ]
    model = shell.model(nodes, {"x": [3]})
    lines = shell.run("ops", model, "--backends", "legacy").stdout.splitlines()
    rows = {line.split()[0]: line.split()[1:4] for line in lines[2:]}
    assert rows["exp"] == ["2", "f32", "sigmoid"]
    assert "div" in rows and not {"round", "add", "sigmoid"} & set(rows)
    assert "no further" in shell.run("ops", model, "--backends", "legacy,reference").stdout


def test_new_writes_a_whole_project_and_replaces_nothing(shell):
    shell.run("new", "my-own")
    files = {file.name: file.read_text() for file in (shell.folder / "my-own").iterdir()}
    assert sorted(files) == ["CMakeLists.txt", "backend.c", "pyproject.toml"]
    assert all("my-own" in text and "@" not in text for text in files.values())
    assert "already exists" in shell.refusal("new", "my-own")
    assert [file.name for file in shell.folder.iterdir()] == ["my-own"]


def test_a_partial_backend_that_was_not_named_does_not_fail_a_run(shell):
    assert "openblas is not judged" in shell.run("conform", "--ops", "neg").stdout
    assert "nothing was compared" in shell.refusal(
        "conform", "--ops", "neg", "--backends", "openblas"
    )


def test_the_op_reference_is_current(shell):
    assert shell.run("ops", "--markdown").stdout == (REPOSITORY / "docs" / "ops.md").read_text(), (
        "run `./dev run ops --markdown > docs/ops.md`"
    )


def test_the_order_of_backends_is_the_order_of_placement(shell, rounding):
    def rounded(backends):
        return shell.run("run", "--backends", backends, "--input", "x.npy", rounding).stdout

    assert "[0, 2, -2]" in rounded("reference,legacy")
    assert "[1, 3, -2]" in rounded("legacy,reference")


def test_without_a_list_run_says_which_backends_it_used(shell, rounding):
    assert (
        "computed nodes fell to the reference"
        in shell.run("run", rounding, "--input", "x.npy").stderr
    )
    assert shell.run("run", rounding, "--input", "x.npy", "--backends", "reference").stderr == ""


def test_explain_gives_each_place_and_refusal(shell, rounding):
    lines = shell.run(
        "explain", rounding, "--backends", "legacy,reference", "--dim", "batch=7"
    ).stdout.splitlines()
    assert lines[1].split() == ["to", "whole", "Round", "f32", "7x3", "legacy"]
    assert lines[2].split() == ["squash", "Erf", "f32", "7x3", "reference"]
    assert "legacy declined erf: " in lines[3]
    assert "1 of 2 computed nodes fell to the reference" in lines[-1]
    assert "NOWHERE" in shell.run("explain", rounding, "--backends", "legacy", status=2).stdout


def test_bench_writes_its_figures(shell, rounding):
    shell.run("bench", rounding, "--backends", "reference", "--runs", 5, "--json", "b.json")
    figures = json.loads((shell.folder / "b.json").read_text())
    assert figures["runs"] == 5
    assert figures["compile_ms"] > 0
    assert 0 < figures["min_ms"] <= figures["median_ms"] <= figures["max_ms"]


def test_bench_profiles_each_kernel_against_its_roofline(shell):
    nodes = [
        helper.make_node("MatMul", ["x", "x"], ["square"], name="product"),
        helper.make_node("Erf", ["square"], ["y"], name="squash"),
    ]
    model = shell.model(nodes, {"x": [32, 32]})
    flags = ["--runs", 3, "--profile", "--trace", "t.json", "--json", "b.json"]
    shown = shell.run("bench", model, "--backends", "reference", *flags).stdout
    assert "OF ROOF" in shown
    assert "squash" in shown
    figures = json.loads((shell.folder / "b.json").read_text())
    product, squash = figures["kernels"]
    assert (product["nodes"], product["ops"], product["calls"]) == (["product"], ["matmul"], 1)
    assert product["flops"] == figures["flops"] == 2 * 32**3
    assert squash["bytes"] == 2 * 4 * 32**2
    assert 0 < squash["roofline_ms"] == squash["bytes"] / figures["bandwidth_gb_per_s"] / 1e6
    first, second = json.loads((shell.folder / "t.json").read_text())["traceEvents"]
    assert (first["name"], first["ph"], second["name"]) == ("matmul", "X", "erf")
    assert 0 < first["ts"] + first["dur"] <= second["ts"]
    assert second["args"] == {"nodes": ["squash"], "ops": ["erf"]}


def test_bench_checks_its_report_paths_before_it_runs(shell, rounding):
    before = (shell.folder / rounding).read_bytes()
    assert "overwrite the model" in shell.refusal("bench", rounding, "--json", f"./{rounding}")
    assert (shell.folder / rounding).read_bytes() == before
    done = shell.run("bench", rounding, "--trace", "missing/t.json", status=2)
    assert ("cannot write" in done.stderr, done.stdout) == (True, "")


def test_two_backends_of_one_name_are_refused(shell, rounding):
    flags = ["--backends", "reference,reference"]
    assert "both called reference" in shell.refusal("explain", rounding, *flags)


def test_long_work_shows_progress_on_a_terminal_alone(shell):
    model = shell.model([helper.make_node("Erf", ["x"], ["y"])], {"x": [10_000]})
    command = ["samewise", "bench", model, "--backends", "reference"]
    near, far = pty.openpty()
    on_terminal = subprocess.Popen(command, cwd=shell.folder, stdout=subprocess.DEVNULL, stderr=far)
    os.close(far)
    assert shell.run(*command[1:]).stderr == ""
    assert on_terminal.wait() == 0
    assert b"timing [" in os.read(near, 4096)
    os.close(near)


def test_names_reach_the_terminal_as_text(shell):
    name = "é\x1b[2J\r\x9b\u202e"
    shown = "é\\x1b[2J\\x0d\\xc2\\x9b\\xe2\\x80\\xae"
    model = shell.model([helper.make_node("Neg", ["x"], ["y"], name=name + "\n")], {"x": [1]})
    assert shown + "\\x0a" in shell.run("explain", model).stdout
    model = shell.model([helper.make_node("Det", ["x"], ["y"], name=name)], {"x": [1]})
    assert shown in shell.refusal("explain", model)


def test_a_full_disk_is_an_error(shell, rounding):
    with open("/dev/full", "w") as full:
        assert subprocess.run(["samewise", "backends"], stdout=full).returncode == 2
    assert "No space left" in shell.refusal("backends", "--json", "/dev/full")


@pytest.mark.parametrize("architecture", ["squeezenet", "shufflenet"])
@pytest.mark.python_package
def test_a_classifier_gives_the_logits_of_onnx_runtime(shell, architecture):
    def script(name, *arguments):
        command = [sys.executable, "-B", REPOSITORY / "bench" / name, *arguments]
        return subprocess.run(
            command, cwd=shell.folder, check=True, capture_output=True, text=True
        ).stdout

    model = script("fill_light.py", architecture, "--folder", ".").strip()
    assert script("check.py", model, "--no-diff").endswith(" ok\n")
