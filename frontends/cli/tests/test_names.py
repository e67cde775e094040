"""A user's text stays text, in the terminal and in every file."""

import json
import os
import re
import subprocess
import zipfile
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import samewise as sw
from onnx import helper

# "QQ" becomes two bytes that are not UTF-8.
NAME = "../é'\"<b>&\x1b[2J\r\x9b\u202e\u200f\uffffQQ$(touch ran)\nforged"
RAW = ["\x1b", "\r", "\x9b", "\u202e", "\u200f", "\nforged", "\udcff"]


def assert_is_text(shown):
    assert "forged" in shown
    assert [part for part in RAW if part in shown] == []


def output_of(shell, *arguments):
    done = subprocess.run(["samewise", *arguments], cwd=shell.folder, capture_output=True)
    return (done.stdout + done.stderr).decode()


def named_model(shell, op="Round"):
    """Its node, input, output and dimension have the name."""
    node = helper.make_node(op, [NAME], [NAME + "y"], name=NAME)
    path = shell.folder / shell.model([node], {NAME: [NAME]}, outputs=[NAME + "y"])
    path.write_bytes(path.read_bytes().replace(b"QQ", b"\xff\xfe"))
    np.save(shell.folder / "x.npy", np.float32([2.5]))
    return path


@pytest.mark.parametrize(
    "command",
    [
        "run --input x.npy",
        "run",
        "run --input other=x.npy",
        "explain --dim n=1",
        "explain --backends openblas",
        "run --input x.npy --backends openblas",
    ],
)
def test_in_the_commands_that_take_a_model(shell, command):
    assert_is_text(output_of(shell, *command.split(), named_model(shell)))


def test_in_arguments_and_unknown_ops(shell):
    for arguments in ["ops", NAME[3:]], ["run", NAME], ["new", NAME], [NAME], ["merge", NAME]:
        assert_is_text(output_of(shell, *arguments))
    assert_is_text(output_of(shell, "backends", "--backends", NAME))
    assert_is_text(output_of(shell, "explain", named_model(shell, NAME)))


def test_in_python(shell):
    model = sw.load(named_model(shell))
    assert_is_text(f"{model!r} {model.inputs[0]}")
    assert_is_text(repr(model.explain()))
    for call in model, lambda: model(np.zeros(1)), lambda: sw.load(named_model(shell, NAME))([1]):
        with pytest.raises(sw.Error) as raised:
            call()
        assert_is_text(str(raised.value))


def test_in_a_trace_and_a_profile(shell):
    flags = ["--backends", "reference", "--runs", "1", "--trace", "t.json"]
    assert_is_text(output_of(shell, "bench", named_model(shell), *flags))
    (event,) = json.loads((shell.folder / "t.json").read_text())["traceEvents"]
    assert event["args"]["nodes"] == [NAME.replace("QQ", "\ufffd\ufffd")]


def test_in_reports_and_in_a_repro_which_runs_as_it_is_printed(shell):
    folder = NAME[3:]
    flags = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--repro", folder]
    model = named_model(shell)
    shown = output_of(shell, "diff", model, "--input", "x.npy", "--backends", "legacy", *flags)
    assert_is_text(shown)
    (finding,) = json.loads((shell.folder / "r.json").read_text())["findings"]
    assert finding["nodes"] == [NAME.replace("QQ", "\ufffd\ufffd")]
    ElementTree.parse(shell.folder / "r.xml")
    page, tags, parser = (shell.folder / "r.html").read_bytes().decode(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    parser.feed(page)
    assert "b" not in tags
    assert_is_text(page.replace("\n", ""))

    (command,) = re.findall(r" repro: ((?:.*\\\n)*.*)", shown)
    again = subprocess.run(["bash", "-c", command], cwd=shell.folder, capture_output=True)
    assert again.returncode == 1, again.stderr
    assert b"rounds ties away" in again.stdout
    made = {folder, "model.onnx", "x.npy", "r.json", "r.xml", "r.html"}
    assert set(os.listdir(shell.folder)) == made


def test_an_archive_s_entries_stay_in_its_folder_and_go_in_again(shell):
    names = ["/layer/out:0", "../up", "a\0b"]
    nodes = [helper.make_node("Neg", ["x"], [name]) for name in names]
    np.save(shell.folder / "x.npy", np.float32([1]))
    written = shell.outputs(shell.model(nodes, {"x": [1]}, names), "--input", "x.npy")
    assert list(written) == ["/layer/out:0", "%2E%2E/up", "a%00b"]
    os.rename(shell.folder / "out.npz", shell.folder / "in.npz")
    total = shell.model([helper.make_node("Sum", names, ["y"])], {name: [1] for name in names})
    assert shell.outputs(total, "--input", "in.npz")["y"] == -3
    shell.outputs(named_model(shell), "--input", "x.npy")
    assert zipfile.ZipFile(shell.folder / "out.npz").testzip() is None


def test_in_merge_and_its_refusals(shell):
    report = shell.folder / "r.json"
    report.write_text(
        (Path(__file__).parent / "frozen/conform.json")
        .read_text()
        .replace('"legacy"', json.dumps(NAME))
    )
    assert_is_text(output_of(shell, "merge", report))
    refusal = output_of(shell, "merge", report, report)
    assert_is_text(refusal)
    assert refusal.count("\n") == 1
