"""JUnit, HTML and baselines, through the command line."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

NASTY = "</testcase><script>document.title='ran'</script>&\"\x07"


def conform(*flags, cwd):
    command = ["samewise", "conform", *flags]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Reports on `legacy`, and on a runner whose exp is 1% off and whose log fails rudely."""
    path = tmp_path_factory.mktemp("reports")
    (path / "rude.py").write_text(f"""
import types
import numpy

def prepare(model, device="CPU"):
    ops = [node.op_type for node in model.graph.node]
    if ops == ["Log"]:
        raise RuntimeError({NASTY!r})
    if ops != ["Exp"] or model.graph.input[0].type.tensor_type.elem_type != 1:
        raise NotImplementedError
    return types.SimpleNamespace(run=lambda x: [numpy.exp(x[0]) * numpy.float32(1.01)])
""")
    files = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html"]
    done = conform("--backends", "legacy,rude.py", "--ops", "round,exp,log", *files, cwd=path)
    assert done.returncode == 1, done.stderr
    return path


def test_junit_counts_what_the_json_report_has_and_keeps_text_as_text(folder):
    results = json.loads((folder / "r.json").read_text())["results"]
    root = ElementTree.parse(folder / "r.xml").getroot()
    for attribute, tag, verdict in [("failures", "failure", "drift"), ("errors", "error", "error")]:
        count = sum(result["verdict"] == verdict for result in results)
        assert count > 0
        assert len(root.findall(f".//{tag}")) == count
        assert sum(int(suite.get(attribute)) for suite in root) == count
    assert len(root.findall(".//testcase")) == len(results)
    assert NASTY[:-1] in root.find(".//error").get("message")


def test_the_page_has_the_table_the_inputs_and_a_plot_and_needs_nothing_else(folder):
    page = (folder / "r.html").read_text()
    for part in ["Backends against ops", "rounding=half_to_even", "<svg", 'class="wrong"']:
        assert part in page
    for part in ["<script", "src=", "http:", "https:", "url("]:
        assert part not in page


# Counts the findings that can be seen: at first, after each choice of a menu, and after each link.
FRAME = """<iframe src="r.html" onload="
  const page = this.contentDocument, seen = {};
  const count = () => [...page.querySelectorAll('article')].filter(a => a.offsetHeight).length;
  seen.all = count();
  for (const option of page.querySelectorAll('option[class]')) {
    option.selected = true;
    seen[option.text] = [count()];
    option.form.reset();
    page.location.hash = option.className;
    seen[option.text].push(count());
    page.location.hash = 'findings';
  }
  seen.title = page.title;
  seen.text = page.body.textContent;
  document.body.textContent = encodeURIComponent(JSON.stringify(seen));
"></iframe>"""


def test_a_browser_shows_the_page_with_its_text_as_text_and_filters_it(folder, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("needs Chromium")
    flags = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path}"]
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    (folder / "frame.html").write_text(FRAME)
    page = ["--allow-file-access-from-files", "--dump-dom", (folder / "frame.html").as_uri()]
    dom = subprocess.check_output([browser, *flags, *offline, *page], text=True, timeout=120)
    seen = json.loads(unquote(re.search("<body>(.*)</body>", dom)[1]))
    assert seen.pop("title") == "samewise conform: failures"
    assert NASTY[:-1] in seen.pop("text")
    assert seen.pop("all") == len(json.loads((folder / "r.json").read_text())["findings"])
    assert {"legacy (1)", "ties-away-from-zero (1)", "round (1)"} <= set(seen)
    for choice, counts in seen.items():
        assert counts == 2 * [int(re.search(r"\((\d+)\)$", choice)[1])]


def against(baseline, folder):
    flags = ["--backends", "legacy", "--ops", "round", "--baseline", baseline]
    return conform(*flags, "--junit", "known.xml", cwd=folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_baseline_excuses_the_findings_that_it_has(folder, encoding):
    text = (folder / "r.json").read_text()
    (folder / "saved.json").write_text(text, encoding=encoding, newline="\r\n")
    assert against("saved.json", folder).returncode == 0
    assert ElementTree.parse(folder / "known.xml").find(".//failure") is None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"f64"', '"f16"'),
        ('"legacy"', '"other"'),
        ("ties-away", "ties-astray"),
        ('"drift"', '"open"'),
    ],
)
def test_another_type_backend_or_cause_is_a_new_finding(folder, old, new):
    (folder / "edited.json").write_text((folder / "r.json").read_text().replace(old, new))
    assert against("edited.json", folder).returncode == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not JSON"),
        ("<!DOCTYPE html><p>", "use the file of --json"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        ("[1]", "is not a report"),
        ("[" * 100000, "65 levels of nesting"),
        ('{"format": "samewise-report", "version": 2, "results": []}', "format version 2"),
        ('{"format": "samewise-report", "version": 1, "results": [7]}', "in result 1"),
    ],
    ids=range(7),
)
def test_a_bad_baseline_is_named(folder, text, cause):
    (folder / "bad.json").write_text(text)
    done = against("bad.json", folder)
    assert done.returncode == 2
    assert "bad.json" in done.stderr
    assert cause in done.stderr


def test_a_report_that_cannot_be_written_is_refused_before_the_run(folder):
    done = conform("--backends", "legacy", "--html", "absent/r.html", cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert "absent/r.html" in done.stderr


def test_two_builds_of_one_plugin_are_told_apart_by_path(folder):
    built = Path(shutil.which("samewise")).parents[1] / "lib/samewise/libsamewise_legacy.so"
    shutil.copy(built, folder / "new.so")
    conform("--backends", "legacy,./new.so", "--ops", "round", "--json", "two.json", cwd=folder)
    findings = json.loads((folder / "two.json").read_text())["findings"]
    assert [finding["backend"] for finding in findings] == ["legacy", "./new.so"]
