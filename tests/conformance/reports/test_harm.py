"""Findings come in order of harm, and show their nodes as ONNX spells them."""

import json

import numpy as np
import onnx
import pytest

FAULTS = {
    "Neg": "np.where(y == 0, 0, y)",
    "Abs": "y * np.float32(1.0001) if y.size > 9 and np.all((y > 1e-9) & (y < 1e9)) else y",
    "Sqrt": "np.where(np.isinf(x), 0, y)",
    "Round": "y + 1 if y.dtype == np.float64 else y",
    "Sign": "np.where(x > 1, -y, y)",
}
FLAGS = ["--backends", "faulty.py", "--ops", "neg,abs,sqrt,round,sign"]


@pytest.fixture(scope="module")
def findings(here):
    here.runner("faulty", **FAULTS)
    here.run("conform", *FLAGS, "--json", "r.json")
    return here.read("r.json")["findings"]


def test_a_large_error_on_ordinary_data_comes_first_and_the_sign_of_a_zero_last(findings):
    harms = {}
    for finding in findings:
        harms.setdefault(finding["op"], finding["harm"])
    assert harms == {
        "sign": "severe",
        "round": "special",
        "sqrt": "special",
        "abs": "small",
        "neg": "zero_sign",
    }
    assert list(dict.fromkeys(harms.values())) == ["severe", "special", "small", "zero_sign"]
    small = next(finding for finding in findings if finding["op"] == "abs")
    assert small["relative_error"] == pytest.approx(1e-4, rel=0.01)


def test_a_merge_puts_them_in_that_order_again(here, findings):
    turned = here.read("r.json") | {"findings": findings[::-1]}
    (here.path / "turned.json").write_text(json.dumps(turned))
    here.run("merge", "turned.json", "--json", "merged.json")
    merged = here.read("merged.json")["findings"]
    assert [f["harm"] for f in merged] == [f["harm"] for f in findings]
    assert all(finding in merged for finding in findings)


def test_an_example_has_onnx_s_names_and_the_page_has_the_model(here):
    nodes = "y = Slice(x, a, b, c, d)"
    weights = "int64[1] a = {11}, int64[1] b = {0}, int64[1] c = {0}, int64[1] d = {-1}"
    text = f'<ir_version: 10, opset_import: ["": 20]> g (float[12] x) => (float[11] y) <{weights}>'
    onnx.save(onnx.parser.parse_model(f"{text} {{ {nodes} }}"), here.path / "m.onnx")
    np.save(here.path / "x.npy", np.arange(12, dtype="f") + 7301)
    runner = here.runner("early", Slice="x[10::-1] if x.shape == (12,) and y.size == 11 else y")
    flags = ["--input", "x.npy", "--backends", runner, "--html", "d.html", "--junit", "d.xml"]
    shown = here.run("diff", "m.onnx", *flags, "--all").stdout
    assert "drift  early  Slice  f32" in shown
    assert "Slice(x f32[12], starts=[11], ends=[0], steps=[-1])[" in shown
    page = (here.path / "d.html").read_text()
    assert "y = Slice(x, a, b, " in page
    assert "7311" not in page
    assert 'classname="early.Slice"' in (here.path / "d.xml").read_text()
