"""conform, diff, their reports and the assertions."""

import json
import pickle
import subprocess
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
import samewise as sw

MARKUP = '"><script>alert(1)</script>\x1b[2J'


@pytest.fixture(scope="module")
def drifting():
    return sw.conform("legacy", ops="round")


@pytest.fixture(scope="module")
def rounding(model_of):
    model = model_of("(float[N] x) => (float[N] y) { y = Round(x) }")
    model.graph.node[0].name = MARKUP
    return model


def tags_of(page):
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    return tags


def test_conform_gives_the_command_s_report(drifting, tmp_path):
    flags = ["--backends", "legacy", "--ops", "round", "--json", tmp_path / "r.json"]
    done = subprocess.run(["samewise", "conform", *flags], capture_output=True, text=True)
    assert (f"{drifting}\n", drifting.exit_status) == (done.stdout, done.returncode)
    assert drifting.to_dict() == json.loads((tmp_path / "r.json").read_text())


def test_a_report_can_be_inspected(drifting):
    (finding,) = drifting.findings
    assert not drifting
    assert (finding.op, finding.cause.id) == ("round", "ties-away-from-zero")
    assert {r.case for r in drifting.results if r.verdict == "drift"} == set(finding.cases)
    assert finding.example in str(finding)
    assert drifting.subjects[0].name == "legacy"


def test_a_saved_or_pickled_report_comes_back_whole(drifting, rounding, tmp_path):
    for report in drifting, sw.diff(rounding, [[0.5, 2.5]], "legacy", include_data=True):
        for name in "r.json", "r.html", "r.xml":
            report.save(tmp_path / name)
        for again in sw.Report.load(tmp_path / "r.json"), pickle.loads(pickle.dumps(report)):
            assert (again.to_json(), str(again)) == (report.to_json(), str(report))
            assert again.to_junit() == (tmp_path / "r.xml").read_text()
    with pytest.raises(OSError, match="absent"):
        drifting.save(tmp_path / "absent" / "r.json")


def test_a_baseline_excuses_what_it_has(drifting, tmp_path):
    drifting.save(tmp_path / "known.json")
    report = sw.testing.assert_conforms("legacy", ops="round", baseline=tmp_path / "known.json")
    assert report.findings[0].in_baseline
    assert report.fixed == ()


def test_a_long_report_prints_as_one_screen_and_says_what_was_fixed(drifting, tmp_path):
    fields = drifting.to_dict()
    (finding,) = fields["findings"]
    passing = next(r["case"] for r in fields["results"] if r["verdict"] == "exact")
    fields["findings"] = [finding | {"onnx_op": f"Op{n}", "cases": [passing]} for n in range(50)]
    long = sw.Report.from_json(json.dumps(fields))
    assert (long.findings[7].onnx_op, long.findings[7].harm) == ("Op7", "severe")
    assert len(repr(long).splitlines()) <= 40
    assert long.to_text().count("repro: ") == 50
    long.save(tmp_path / "known.json")
    (fixed, *_) = sw.merge(drifting, baseline=tmp_path / "known.json").fixed
    assert (fixed.cases, str(fixed).split()[2]) == ((passing,), "Op0")


def test_diff_takes_a_proto_a_path_or_a_model_and_makes_up_inputs(rounding, tmp_path):
    onnx.save(rounding, tmp_path / "m.onnx")
    for model in rounding, tmp_path / "m.onnx", sw.load(rounding):
        (finding,) = sw.diff(model, {"x": np.float32([2.5])}, ["legacy"]).findings
        assert (finding.nodes, finding.cause.id) == ((MARKUP,), "ties-away-from-zero")
    assert sw.diff(rounding, backends="legacy", dims={"N": 5})


def test_runners_go_by_name_or_path_and_use_this_interpreter(rounding, tmp_path, monkeypatch):
    runner = tmp_path / "floors.py"
    runner.write_text(
        "import numpy, types\n"
        "def prepare(model, device):\n"
        "    return types.SimpleNamespace(run=lambda inputs: [numpy.floor(inputs[0])])\n"
    )
    monkeypatch.setenv("PATH", "")
    report = sw.diff(rounding, [[0.75, -1.25]], ["onnxruntime", runner])
    assert [subject.name for subject in report.subjects] == ["onnxruntime", "floors"]
    assert {f.backend for f in report.findings if f.verdict == "drift"} == {"floors"}


def test_a_user_s_text_stays_text(rounding):
    fresh = sw.diff(rounding, [[2.5]], "legacy")
    edited = fresh.to_dict()
    edited["findings"][0].update(types=[MARKUP], op=MARKUP, example=MARKUP)
    for report in fresh, sw.Report.from_json(json.dumps(edited)):
        (_, (tag, frame)) = tags_of(report._repr_html_())
        assert (tag, frame["sandbox"]) == ("iframe", None)
        assert "alert(1)" in frame["srcdoc"]
        assert "script" not in dict(tags_of(frame["srcdoc"]))
        assert "\x1b" not in f"{report}{report.findings[0]}"


def test_the_assertions_fail_with_the_finding_s_text(rounding):
    with pytest.raises(AssertionError, match=r"^drift .* rounds ties away from zero"):
        sw.testing.assert_conforms("legacy", ops=["round"])
    with pytest.raises(AssertionError, match=r"Round\(2.5\) gave 3"):
        sw.testing.assert_agrees(rounding, [[2.5]], "legacy")
    with pytest.raises(AssertionError, match=r"^legacy .* computed nothing"):
        sw.testing.assert_conforms("legacy", ops="erf")


def test_progress_is_told_and_may_raise():
    steps = []
    report = sw.conform("legacy", ops="round", progress=lambda *step: steps.append(step))
    assert steps[-1][0] == steps[-1][1] >= len(report.results)
    with pytest.raises(ZeroDivisionError):
        sw.conform("legacy", ops="round", progress=lambda done, total: 1 / 0)


def test_shards_merge_into_the_whole(drifting):
    shards = [sw.conform("legacy", ops="round", shard=(index, 2)) for index in (2, 1)]
    assert sw.merge(shards).to_json() == drifting.to_json()
    with pytest.raises(ValueError, match="missing: 1/2"):
        sw.merge(shards[:1])


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"ops": "rund"}, sw.InvalidArgumentError),
        ({"level": "deep"}, sw.InvalidArgumentError),
        ({"shard": (0, 2)}, sw.InvalidArgumentError),
        ({"timeout": 0}, sw.InvalidArgumentError),
        ({"executor": "slurm"}, sw.InvalidArgumentError),
        ({"backends": "absent"}, sw.UnavailableError),
        ({"baseline": "absent.json"}, FileNotFoundError),
        ({"sead": 1}, TypeError),
    ],
)
def test_a_bad_option_is_refused(options, kind):
    with pytest.raises(kind):
        sw.conform(**{"backends": "legacy", **options})
