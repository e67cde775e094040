"""What `samewise diff ORIGINAL CONVERTED` prints, writes and refuses."""

import re
import runpy
from pathlib import Path
from xml.etree import ElementTree

import pytest
from onnx import helper

CHAINS = runpy.run_path(str(Path(__file__).with_name("chain_models.py")))
Workplace, chain, row = CHAINS["Workplace"], CHAINS["chain"], CHAINS["row"]
MODELS = "a.onnx", "b.onnx"


@pytest.fixture
def here(tmp_path):
    return Workplace(tmp_path)


def test_the_first_lines_give_the_error_the_cosine_and_the_fault(here):
    report = here.report(*MODELS)
    first, second, *rest = report["text"].splitlines()
    assert [first, second] == report["summary"]
    assert first.startswith("The outputs differ by more than 0.001: the converted model changes")
    assert f" by {report['comparisons'][0]['error']:.2g} of its largest value" in first
    cosine = float(re.search(r"\(cosine ([\d.]+)\)", first)[1])
    assert cosine == pytest.approx(report["conversion"]["cosine"], abs=1e-3) and cosine < 1
    assert second.startswith("The fault is the conversion's: ")
    assert "  at: layer1" in rest and rest[-1].startswith("--fix FILE ")
    assert [region["node"] for region in report["regions"]][1:] == ["layer0", "layer1", "layer2"]


def test_a_copy_agrees_and_gets_no_hint(here):
    text = here.report("a.onnx", "a.onnx", status=0)["text"]
    assert text.splitlines()[1:] == ["No fault was found.", "", "a.onnx: 4 regions."]
    assert "reference" not in text and "(cosine 1)" in text


def test_many_findings_are_a_table_and_all_are_listed_on_request(here):
    here.save("a.onnx", chain(layers=60))
    here.save("b.onnx", chain({i: 0.005 + i / 1e4 for i in range(60)}, layers=60))
    report = here.report(*MODELS)
    nodes = [finding["nodes"][0] for finding in report["findings"]]
    effects = [finding["effect_rms"] for finding in report["findings"]]
    assert len(nodes) > 40 and effects == sorted(effects, reverse=True)
    lines = report["text"].splitlines()
    assert len(lines) <= 40 and max(map(len, lines[2:])) <= 100
    rows = re.findall(r"^ *\d+  .* (layer\d+)(?: \+\d+)?$", report["text"], re.MULTILINE)
    assert len(rows) >= 13 and rows == nodes[: len(rows)]
    assert f"{len(nodes) - len(rows)} more findings (" in report["text"]
    assert re.findall(r"  at: (\w+)", here.diff(*MODELS, "--all").stdout) == nodes


def test_a_long_name_in_the_table_keeps_its_layer_and_its_end(here):
    here.save("a.onnx", chain(layers=5))
    here.save(
        "b.onnx",
        chain(dict.fromkeys(range(5), 0.01), 5, name="/" + "w" * 99 + "/{}/" + "x" * 99 + "/end"),
    )
    rows = re.findall(r"^\d  .* (\d)/x+\.\.\.x+/end$", here.diff(*MODELS).stdout, re.MULTILINE)
    assert sorted(rows) == list("01234")


def test_a_fix_says_what_it_cost_and_leaves_the_exit_status(here):
    report = here.report(*MODELS, "--fix", "fixed.onnx")
    repair = report["conversion"]["repair"]
    assert (repair["written"], repair["nodes"], repair["bytes_after"]) == (True, ["layer1"], 768)
    text = " ".join(report["text"].split())
    assert "Wrote fixed.onnx: 1 region (1 node) put back." in text
    assert "take 768 bytes, as before." in text and "--fix FILE" not in text


def test_a_fix_that_cannot_be_written_exits_with_2(here):
    model = chain()
    model.graph.node[-1].output[0] = "all"
    model.graph.node.append(helper.make_node("Concat", ["all", "all"], ["y"], "twice", axis=0))
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_value = 2
    done = here.diff("a.onnx", here.save("b.onnx", model), "--fix=f.onnx", "--junit=j.xml")
    assert done.returncode == 2 and done.stderr.startswith("samewise: f.onnx was not written: ")
    assert not (here.path / "f.onnx").exists()
    tests = ElementTree.parse(here.path / "j.xml")
    assert tests.find(".//testcase[@name='the fixed model is written']/error") is not None


@pytest.mark.parametrize("flag", ["--fix", "--json"])
@pytest.mark.parametrize("file", [*MODELS, "a.data", "link", "in/1.npz", "known.json", "p.html"])
def test_no_output_replaces_another_file_of_the_run(here, flag, file):
    for name in "ab":
        external = {"save_as_external_data": True, "location": f"{name}.data", "size_threshold": 0}
        here.save(f"{name}.onnx", chain(), **external)
    (here.path / "link").symlink_to("b.data")
    for k in range(2):
        here.save(f"in/{k}.npz", {"x": row(k)})
    (here.path / "known.json").write_text("{}")
    error = here.refusal(
        *MODELS, "--input=in", "--baseline=known.json", "--html=p.html", flag, file
    )
    assert "would overwrite" in error or "would go to p.html" in error


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["a.onnx", "--fix", "f.onnx"], "--fix requires CONVERTED"),
        (["a.onnx", ""], "CONVERTED: it is empty"),
        ([*MODELS, "--fix", ""], "--fix: it is empty"),
        ([*MODELS, "--fix", "absent/f.onnx"], "cannot write absent/f.onnx"),
        (["a.onnx", "01-old/model.onnx", "--repro", "."], "could overwrite 01-old/model.onnx"),
        ([*MODELS, "--fix", "01-old/model.onnx", "--repro", "."], "could overwrite 01-old/model"),
    ],
)
def test_bad_usage_is_refused_before_the_work(here, arguments, error):
    here.save("01-old/model.onnx", chain())
    assert error in here.refusal(*arguments)


def test_backends_are_judged_beside_the_conversion(here):
    report = here.report(*MODELS, "--backends=onednn", "--repro=repros", "--html=p.html")
    assert "; onednn " in report["summary"][0]
    assert re.search(r"^onednn .* conforms: ", report["text"], re.MULTILINE)
    assert "  at: layer1" in report["text"] and not list((here.path / "repros").iterdir())
    assert "Backends against ops" in (here.path / "p.html").read_text()


@pytest.mark.parametrize(
    ("errors", "status", "counts"),
    [
        ({1: 0.05}, 0, {"new": 0, "fixed": 0, "known": 1}),
        ({1: 0.2}, 1, {"new": 1, "fixed": 0, "known": 0}),
        ({1: 0.05, 2: 0.02}, 1, {"new": 1, "fixed": 0, "known": 1}),
        ({0: 0.01, 1: 0.05}, 1, {"new": 1, "fixed": 0, "known": 1}),
        ({2: 0.05}, 1, {"new": 1, "fixed": 1, "known": 0}),
        ({}, 0, {"new": 0, "fixed": 1, "known": 0}),
    ],
)
def test_a_baseline_excuses_a_fault_only_at_its_place_and_size(here, errors, status, counts):
    here.diff(*MODELS, "--json=known.json")
    here.save("b.onnx", chain(errors, name="renamed{}"))
    report = here.report(*MODELS, "--baseline=known.json", "--junit=j.xml", status=status)
    assert report["baseline"] == counts
    failures = ElementTree.parse(here.path / "j.xml").findall(".//failure")
    assert bool(failures) == bool(status)
    assert sum("at: renamed" in (failure.text or "") for failure in failures) == counts["new"]


def test_the_page_plots_each_region_and_keeps_names_as_text(here):
    here.save("b.onnx", chain({1: 0.05}, name="<script>{}"))
    here.diff(*MODELS, "--html=p.html")
    page = (here.path / "p.html").read_text()
    assert "<script" not in page and 'id="finding-1"' in page
    plots = [ElementTree.fromstring(svg) for svg in re.findall(r"<svg.*?</svg>", page, re.DOTALL)]
    assert len(plots) == 2
    for plot in plots:
        (mark,) = plot.findall("a")
        assert mark.get("href") == "#finding-1" and "<script>1 (MatMul)" in mark.findtext("title")
        assert len(plot.findall("rect")) == 4
