"""Two models and several samples from Python, and reports of them that are read back."""

import json
import pickle
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
import samewise as sw
from samewise.testing import assert_agrees

CHAINS = runpy.run_path(str(Path(__file__).with_name("chain_models.py")))
chain, row = CHAINS["chain"], CHAINS["row"]
ZERO = np.zeros((1, 8), np.float32)


def diff(inputs=None, **options):
    return sw.diff(chain(), inputs, converted=chain({0: 0.01, 1: 0.05}), threads=1, **options)


def edited(report, change):
    fields = report.to_dict()
    change(fields)
    return sw.Report.from_json(json.dumps(fields))


def test_the_report_has_the_conversion_and_its_repair(tmp_path):
    report = diff(fix=tmp_path / "fixed.onnx")
    first, second = report.findings
    assert (first.nodes, first.original_nodes, first.module) == (("layer1",), ("layer1",), None)
    assert first.effect_rms > second.effect_rms > 0
    assert report.exit_status == 1 and 0.9 < report.conversion.cosine < 1
    assert report.conversion.regions[2].own_error > report.conversion.regions[3].own_error
    assert report.conversion.repair.written and report.conversion.repair.regions == 2
    assert assert_agrees(chain(), converted=sw.load(tmp_path / "fixed.onnx")).samples == 1
    assert pickle.loads(pickle.dumps(report)).to_text() == report.to_text()
    assert sw.Report.from_json(report.to_json()).to_json() == report.to_json()


def test_an_assertion_fails_with_the_verdict_and_a_hint_for_python():
    with pytest.raises(AssertionError, match=r"(?s)^The outputs differ.*conversion's.*fix=PATH"):
        assert_agrees(chain(), converted=chain({1: 0.05}))


@pytest.mark.parametrize("form", [lambda x: {"bias": ZERO, "x": x}, lambda x: (x, ZERO)])
def test_a_list_of_dicts_or_of_tuples_is_several_samples(form):
    report = diff([form(ZERO), form(row())])
    assert (report.passed, report.samples, report.worst_sample) == (False, 2, "inputs[1]")


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, tuple])
def test_a_list_with_an_entry_for_each_input_stays_one_sample(form):
    assert diff([form(row(rows=2)), form(row(rows=2))]).samples == 1


def test_samples_are_made_up():
    assert diff(samples=3).samples == 3


def test_bad_arguments_are_refused(tmp_path):
    with pytest.raises(sw.InvalidArgumentError, match="converted="):
        sw.diff(chain(), fix=tmp_path / "fixed.onnx")
    with pytest.raises(sw.InvalidArgumentError, match=r"inputs\[1\] gives \['bias'\]"):
        diff([{"x": ZERO}, {"bias": ZERO}])
    with pytest.raises(sw.InvalidArgumentError, match=r'^inputs\[1\]: .*"x" must be f32'):
        diff([(ZERO,), (ZERO.astype(np.float64),)])
    diff().save(known := tmp_path / "known.json")
    with pytest.raises(sw.InvalidArgumentError, match="would overwrite the baseline"):
        diff(baseline=known, fix=known)
    (tmp_path / "01-old").mkdir()
    with pytest.raises(sw.InvalidArgumentError, match="could overwrite"):
        diff(repro=tmp_path, fix=tmp_path / "01-old/model.onnx")


def test_a_stored_order_and_an_infinite_effect_are_kept():
    def change(fields):
        fields["findings"].reverse()
        fields["findings"][1]["effect_rms"] = None

    report = edited(diff(), change)
    assert [finding.nodes[0] for finding in report.findings] == ["layer0", "layer1"]
    assert report.to_dict()["findings"][1]["effect_rms"] is None


def test_any_culprit_and_a_findings_source_are_shown():
    def change(fields):
        fields["comparisons"][0]["fault"] = {"id": "exporter", "text": "it froze a branch"}
        fields["findings"][0] |= {"module": "encoder.mlp", "source_line": "m.py:4: y = a < b"}

    report = edited(diff(), change)
    assert report.summary[1] == "The fault is the exporter's: it froze a branch."
    assert report.findings[0].source_line == "m.py:4: y = a < b"
    assert "module: encoder.mlp" in repr(report) and "source: m.py:4: y = a < b" in repr(report)
    for page in report.to_html(), report.to_junit():
        assert "encoder.mlp" in page and "y = a &lt; b" in page


def test_findings_within_the_tolerance_do_not_look_like_failures(tmp_path):
    diff().save(tmp_path / "known.json")
    report = diff(tolerance=0.1, baseline=tmp_path / "known.json")
    assert report.passed and {finding.verdict for finding in report.findings} == {"within_bound"}
    assert report.to_dict()["baseline"] == {"new": 0, "fixed": 2, "known": 0}
    report = diff(tolerance=0.1)
    assert "2 differences within the tolerance" in repr(report) and "1. ok " in repr(report)
    assert not any(word in repr(report) for word in ("drift", "finding", "conform", "fix="))
    assert "<failure" not in report.to_junit()
    assert 'class="tag bad"' not in report.to_html() and 'class="wrong"' not in report.to_html()


@pytest.mark.parametrize("name", ["a.onnx", "a.bin", "b.onnx"])
def test_a_repair_overwrites_no_model_after_a_change_of_folder(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    onnx.save(chain(), "a.onnx", save_as_external_data=True, location="a.bin", size_threshold=0)
    onnx.save(chain({1: 0.05}), "b.onnx")
    original, converted, before = sw.load("a.onnx"), sw.load("b.onnx"), Path(name).read_bytes()
    monkeypatch.chdir(tmp_path.parent)
    try:
        refusal = sw.diff(original, converted=converted, fix=tmp_path / name).to_text()
    except sw.InvalidArgumentError as error:
        refusal = str(error)
    assert (tmp_path / name).read_bytes() == before
    assert "would overwrite" in " ".join(refusal.split())


def test_a_model_that_needs_no_repair_may_be_written_twice(tmp_path):
    for _ in range(2):
        assert sw.diff(chain(), converted=chain(), fix=tmp_path / "fixed.onnx").passed
