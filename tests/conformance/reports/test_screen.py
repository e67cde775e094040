"""The terminal gets one screen, whatever was found."""

import os
import pty
import re
import shlex
import subprocess
import termios

import pytest

NOTES = [f"Note {number} is long. " * 20 for number in range(50)]


def many(here, subjects, count):
    findings = [
        here.finding(f"Op{n}", f"runtime{s}", f"cause-{n}", "does 漢字 \x1b wrong; " * (n % 40 + 1))
        for s in range(subjects)
        for n in range(count)
    ]
    findings[-1] |= {"harm": "severe", "onnx_op": "Worst"}
    return here.write("many.json", findings, notes=NOTES)


def width_of(line):
    return len(line) + len(re.findall("[漢字]", line))


def on_terminal(here, columns, *arguments):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    process = subprocess.Popen(["samewise", *arguments], cwd=here.path, stdout=theirs)
    os.close(theirs)
    chunks = []
    with open(ours, "rb", buffering=0) as stream, pytest.raises(OSError, match="Input/output"):
        chunks.extend(iter(lambda: stream.read(4096), b""))
    process.wait()
    return b"".join(chunks).decode().replace("\r", "")


@pytest.mark.parametrize(("subjects", "count"), [(1, 400), (9, 50), (60, 2)])
def test_the_summary_and_the_worst_finding_fit_and_the_rest_is_counted(here, subjects, count):
    lines = here.run("merge", many(here, subjects, count)).stdout.splitlines()
    assert len(lines) <= 40
    assert max(map(width_of, lines)) <= 100
    assert lines[0].startswith("runtime0 1.0 does not conform")
    shown = [line for line in lines if line.startswith("drift")]
    assert "Worst" in shown[0]
    assert any(line.startswith("  repro: samewise conform") for line in lines)
    assert lines[-1].startswith(
        f"{subjects * count - len(shown)} more findings, 48 more notes: --all"
    )


def test_all_lists_every_finding_and_note(here):
    shown = here.run("merge", many(here, 2, 30), "--all").stdout
    assert shown.count("  repro: samewise conform") == 60
    assert all(note.strip() in shown for note in NOTES)


def test_a_long_message_does_not_hide_the_pass(here):
    advice = "in the pass Fusion; switch it off with level=basic"
    findings = [here.finding(f"Op{n}", text="raised\n" * 99 + f"; {advice}") for n in range(50)]
    assert f"\n  {advice}\n" in here.run("merge", here.write("pass.json", findings)).stdout


def test_a_few_findings_are_shown_whole(here):
    text = "is wrong in many words " * 30
    shown = here.run("merge", here.write("few.json", [here.finding("A", text=text)])).stdout
    assert text.strip() in " ".join(shown.split())
    assert "--all" not in shown


@pytest.mark.parametrize("columns", [20, 61, 300])
def test_a_terminal_s_width_is_kept_and_a_repro_can_be_pasted(here, columns):
    words = ["plain/" * 9, "it's a name " * 4, "--case", "é\x1b" * 12]
    repro = (
        "printf '%s\\n' "
        + shlex.join(words[:3]).replace('"\'"', r"\'")
        + " $'"
        + "é\\x1b" * 12
        + "'"
    )
    one = here.write("one.json", [here.finding("A", repro=repro)])
    shown = on_terminal(here, columns, "merge", one)
    command = re.search(r"repro: ((?:.*\\\n)*.*)", shown)[1]
    assert subprocess.check_output(["bash", "-c", command], text=True).splitlines() == words
    for text in shown, on_terminal(here, columns, "merge", many(here, 9, 9)):
        assert max(map(width_of, text.splitlines())) <= min(columns, 100)
        assert len(text.splitlines()) <= 40


def test_a_finding_that_only_one_version_has_is_shown_however_slight(here):
    findings = [
        here.finding(f"Op{n}", name, f"cause-{n}") for name in ("rt", "rt@0.9") for n in range(99)
    ]
    findings.append(here.finding("Slight", "rt@0.9", harm="zero_sign"))
    shown = here.run("merge", here.write("versions.json", findings)).stdout
    assert "Findings: 0 only in rt, 1 only in rt@0.9, 99 in both." in shown
    assert "drift  rt, rt@0.9  Op0" in shown
    assert "drift  rt@0.9  Slight   ignores NaN (not in rt)" in shown
