"""What `diff` answers: whether the outputs agree, whose fault it is, and the exit status."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
import samewise as sw

f16, f32 = np.float16, np.float32
WAVE = np.sin(np.arange(1, 65, dtype=f32) ** 2)
NEG = "(float[N] x) => (float[N] y) { y = Neg(x) }"
RMS = """square = Mul(x, x)
    mean = ReduceMean(square)
    root = Sqrt(mean)
    y = Div(x, root)"""


def test_the_first_lines_say_that_the_outputs_agree(ask, model_of):
    answer = ask(model_of(NEG), {"x": WAVE}, "onednn,onnxruntime")
    assert answer.status == 0
    assert answer.summary[0].startswith("The outputs agree within 0.001")
    assert answer.summary[1] == "No fault was found."
    assert answer.report["summary"] == answer.summary


def test_a_model_that_a_runner_cannot_load_is_not_compared(ask, model_of, tmp_path):
    model = model_of("(double[2] x) => (double[2] y) { s = Add(x, x) y = Acos(s) }")
    inputs = {"x": np.array([0.1, 0.2])}
    for flags in [], ["--tolerance", "1"]:
        answer = ask(model, inputs, "onnxruntime", "--junit", "r.xml", *flags)
        assert answer.status == 2
        assert answer.summary[0].startswith("The outputs could not be compared")
        assert "conforms" not in answer.text
        assert ElementTree.parse(tmp_path / "r.xml").find(".//error") is not None
    with pytest.raises(AssertionError, match="could not be compared"):
        sw.testing.assert_agrees(model, inputs, "onnxruntime")


@pytest.mark.parametrize("backend", ["onednn", "onnxruntime"])
def test_an_overflow_is_named_with_its_node_and_its_value(ask, model_of, backend, tmp_path):
    model = model_of(f"(float16[4] x) => (float16[4] y) {{ {RMS} }}")
    answer = ask(model, {"x": f16([300, 1, 2, 3])}, backend, "--junit", "r.xml")
    assert answer.status == 1
    assert answer.summary[1].startswith(
        'The fault is the model\'s: it overflows f16 at node "square" (Mul), which reaches 90000'
    )
    assert answer.report["overflow"] == {"node": "square", "op": "Mul", "type": "f16", "value": 9e4}
    assert "drift" not in answer.verdicts
    assert ElementTree.parse(tmp_path / "r.xml").find(".//failure[@type='overflow']") is not None
    assert ask(model, {"x": f16([30, 1, 2, 3])}, backend).status == 0


@pytest.mark.parametrize(
    "mask",
    ["mask = Log(keep)", "one = Sub(keep, ones) mask = Mul(one, huge) twice = Add(mask, mask)"],
)
def test_a_mask_s_infinity_is_harmless_and_hides_no_overflow(ask, model_of, mask):
    last = mask.split(" = ")[-2].split()[-1]
    model = model_of(
        f"""(float16[4] x, float16[4] keep) => (float16[4] p, float16[4] y)
        {{ {mask} p = Softmax({last}) {RMS} }}""",
        {"ones": f16([1]), "huge": f16([60000])},
    )
    keep = f16([1, 1, 0, 1])
    answer = ask(model, {"x": f16([300, 1, 2, 3]), "keep": keep}, "onednn")
    assert answer.status == 1
    assert answer.report["first_non_finite"] == answer.report["overflow"]["node"] == "square"
    answer = ask(model, {"x": f16([3, 1, 2, 3]), "keep": keep}, "onednn")
    assert (answer.status, answer.report["overflow"]) == (0, None)


def test_a_harmless_infinity_hides_no_nan(ask, model_of):
    model = model_of("""(float[2] x, float[2] keep) => (float[2] p, float[2] y)
        { mask = Log(keep) p = Softmax(mask) y = Sqrt(x) }""")
    answer = ask(model, {"x": f32([1, -1]), "keep": f32([1, 0])}, "onednn")
    assert answer.report["first_non_finite"] == "y"


@pytest.mark.parametrize(
    ("kind", "x", "body", "node"),
    [
        ("float16", f16([300, 400]), "s = Mul(x, x) t = ReduceSum(s) y = Div(x, t)", "s"),
        ("float", f32([1e5, 1]), "h = Cast<to = 10>(x) y = Cast<to = 1>(h)", "h"),
        ("float", f32([1000, 1]), "e = Exp(x) t = ReduceSum(e) y = Div(e, t)", "e"),
        ("double", np.array([1e200, 1]), RMS, "square"),
        ("float", f32([1000, 1]), "e = Exp(x) t = Add(e, x) y = Reciprocal(t)", None),
        ("float", f32([0, 1]), "y = Reciprocal(x)", None),
    ],
)
def test_only_an_overflow_that_changes_the_outputs_fails(model_of, kind, x, body, node):
    report = sw.diff(model_of(f"({kind}[2] x) => ({kind}[2] y) {{ {body} }}"), [x], "reference")
    assert (report.overflow and report.overflow.node) == node
    assert report.passed == (node is None)


def test_an_overflow_inside_a_loop_is_found(model_of):
    model = model_of(f"""(float16[2, 4] rows) => (float16[2, 4] all)
        {{ all = Scan<num_scan_inputs = 1, body = b (float16[4] x) => (float16[4] y)
            {{ {RMS} }}>(rows) }}""")
    report = sw.diff(model, [f16([[1, 1, 2, 3], [300, 1, 2, 3]])], "reference")
    assert (report.exit_status, report.overflow.op, report.overflow.value) == (1, "Mul", 9e4)


def test_a_runner_is_not_held_against_itself(ask, model_of, runner):
    model = model_of(
        """(float[2] x) => (float[2] y) { n = Neg(x) text = Cast<to = 8>(n)
            both = StringConcat(text, digit) y = Cast<to = 1>(both) }""",
        {"digit": np.array("5", object)},
    )
    inputs, wrong = {"x": f32([1, 2])}, runner("StringConcat", "y + 1")
    answer = ask(model, inputs, wrong)
    assert answer.status == 2
    assert "cannot be imported" in answer.summary[0]
    answer = ask(model, inputs, f"{wrong},onnxruntime")
    assert answer.status == 1
    assert answer.summary[1].startswith("The fault is not known")


def test_outputs_that_differ_fail_though_onnx_leaves_them_open(ask, model_of):
    model = model_of("(float[2] x) => (uint8[2] y) { y = Cast<to = 2>(x) }")
    answer = ask(model, {"x": f32([-1, 300])}, "onnxruntime")
    assert (answer.status, answer.verdicts) == (1, {"open"})
    assert answer.summary[0].startswith("The outputs differ")
    assert "the model's: it depends on what ONNX leaves open" in answer.summary[1]


def test_a_runner_gets_the_user_s_own_bytes(model_of, tmp_path):
    (tmp_path / "picky.py").write_text(
        "import types\n"
        "def prepare(model, device):\n"
        "    sign = 1 if model.doc_string == 'mine' else -1\n"
        "    return types.SimpleNamespace(run=lambda inputs: [sign * inputs[0]])\n"
    )
    model = model_of(NEG)
    model.doc_string = "mine"
    for given in model, model.SerializeToString(), sw.load(model):
        (whole,) = sw.diff(given, [WAVE], tmp_path / "picky.py").comparisons
        assert (whole.outputs, whole.fault.id) == ("differ", "backend")


def test_with_a_tolerance_only_the_outputs_decide(ask, model_of, runner, tmp_path):
    model, off = model_of(NEG), runner("Neg", "y * 1.01")
    assert ask(model, {"x": WAVE}, off).status == 1
    answer = ask(model, {"x": WAVE}, off, "--tolerance", "0.02", "--strict", "--junit", "r.xml")
    assert answer.status == 0
    assert answer.summary[1] == 'The fault is mine\'s: it drifts at node "y".'
    assert ElementTree.parse(tmp_path / "r.xml").find(".//failure") is None
    assert ask(model, {"x": WAVE}, off, "--tolerance", "0.005").status == 1
    assert sw.diff(model, [WAVE], tmp_path / off, tolerance=0.02).passed
    assert not sw.diff(model, [WAVE], tmp_path / off, tolerance=0.005).passed

    rounded = model_of("(float[N] x) => (float[N] y) { y = Tanh(x) }")
    answer = ask(rounded, {"x": WAVE}, "onnxruntime", "--tolerance", "0")
    assert (answer.status, answer.report["comparisons"][0]["fault"]["id"]) == (1, "model")
    assert "1 differs" in answer.text
    overflowing = model_of(f"(float16[4] x) => (float16[4] y) {{ {RMS} }}")
    assert sw.diff(overflowing, [f16([300, 1, 2, 3])], "onednn", tolerance=0.1).passed


@pytest.mark.parametrize("tolerance", ["-1", "nan", "inf"])
def test_a_bad_tolerance_is_refused(ask, model_of, tolerance):
    answer = ask(model_of(NEG), {"x": WAVE}, "onednn", f"--tolerance={tolerance}")
    assert (answer.status, "from 0 up" in answer.text) == (2, True)
    with pytest.raises(ValueError, match="from 0 up"):
        sw.diff(model_of(NEG), [WAVE], "onednn", tolerance=float(tolerance))


@pytest.mark.parametrize(
    ("body", "tolerance"),
    [
        ("w = Cast<to = 1>(half) y = Mul(x, w)", 1e-3),
        ("h = Cast<to = 10>(x) p = Mul(h, half) y = Cast<to = 1>(p)", 5e-2),
        ("q, s, z = DynamicQuantizeLinear(x) y = DequantizeLinear(q, s, z)", 5e-2),
    ],
)
def test_the_default_tolerance_follows_what_the_model_computes_in(model_of, body, tolerance):
    model = model_of(f"(float[N] x) => (float[N] y) {{ {body} }}", {"half": f16([3])})
    assert sw.diff(model, [WAVE], "reference").to_dict()["tolerance"] == tolerance


def test_a_large_label_that_is_off_by_one_is_another_answer(model_of):
    model = model_of(
        "(float[N] x) => (int64[N] y) { t = Tanh(x) s = Mul(t, big) y = Cast<to = 7>(s) }",
        {"big": f32([2**24])},
    )
    (whole,) = sw.diff(model, [WAVE], "onnxruntime").comparisons
    assert (whole.outputs, whole.fault.id) == ("differ", "model")
    assert whole.error < 1e-6


def test_a_partial_plugin_runs_the_whole_model_with_the_reference_behind_it(ask, model_of):
    model = model_of("(float[2] x) => (float[2] y) { a = Abs(x) r = Round(a) y = Erf(r) }")
    answer = ask(model, {"x": f32([0.25, -1.25])}, "legacy")
    assert answer.status == 0
    assert "1 of the 3 nodes were its own" in answer.summary[0]
    answer = ask(model, {"x": f32([0.5, -1.25])}, "legacy")
    assert (answer.status, answer.report["comparisons"][0]["outputs"]) == (1, "differ")
    assert ask(model_of(NEG), {"x": WAVE}, "legacy").status == 2


def test_a_plugin_is_judged_on_the_part_of_a_node_that_it_takes(ask, model_of):
    model = model_of("(float[N] x) => (float[N] y) { y = HardSigmoid(x) }")
    answer = ask(model, {"x": WAVE}, "legacy")
    assert (answer.status, answer.verdicts) == (0, {"exact"})


@pytest.mark.parametrize("op", ["Neg", "Erf"])
def test_a_baseline_excuses_an_unexplained_drift_only_up_to_its_size(
    ask, model_of, runner, tmp_path, op
):
    model = model_of(NEG.replace("Neg", op))
    wobble = "y * (1 + {} * np.cos(1000 * y))"
    first = ask(model, {"x": WAVE}, runner(op, wobble.format(0.004)))
    assert first.report["findings"][0]["cause"]["id"] in ("unknown", "approximation-too-coarse")
    shutil.copy(tmp_path / "r.json", tmp_path / "known.json")
    for size, status in (0.004, 0), (0.003, 0), (0.009, 1), (0.5, 1):
        grown = runner(op, wobble.format(size))
        assert ask(model, {"x": WAVE}, grown, "--baseline", "known.json").status == status


def test_a_baseline_of_conform_does_so_too(runner, tmp_path):
    def judged(size, **options):
        path = tmp_path / runner(
            "Neg", f"y * (1 + {size} * np.cos(np.arange(y.size)).reshape(y.shape))"
        )
        return sw.conform(path, case="neg/f32", **options)

    first = judged(0.01)
    assert "unknown" in {finding.cause.id for finding in first.findings}
    first.save(tmp_path / "known.json")
    assert judged(0.01, baseline=tmp_path / "known.json").passed
    assert not judged(0.4, baseline=tmp_path / "known.json").passed


def test_a_baseline_excuses_the_overflow_that_it_has(model_of, tmp_path):
    model, x = model_of(f"(float16[4] x) => (float16[4] y) {{ {RMS} }}"), f16([300, 1, 2, 3])
    for name, values in ("fine.json", x / 8), ("known.json", x):
        sw.diff(model, [values], "onednn").save(tmp_path / name)
    assert sw.Report.load(tmp_path / "known.json").exit_status == 1
    assert sw.diff(model, [x], "onednn", baseline=tmp_path / "known.json").passed
    assert not sw.diff(model, [x], "onednn", baseline=tmp_path / "fine.json").passed


def test_a_wrong_shape_is_given_with_the_right_one(ask, model_of, runner):
    answer = ask(model_of(NEG), {"x": WAVE}, runner("Neg", "y[1:]"))
    assert 'gives the output "y" as f32 63, not f32 64' in answer.summary[0]
    assert "f32 63, not f32 64" in answer.report["findings"][0]["effect_text"]


def test_a_shape_that_no_memory_holds_is_refused_with_its_node(ask, model_of):
    model = model_of("""(float[2] x) => (float[1, 1] y)
        { size = Cast<to = 7>(x) first = ReduceMax(x)
          all = Expand(first, size) y = ReduceSum(all) }""")
    answer = ask(model, {"x": f32([3e6, 3e6])}, "onednn")
    assert answer.status == 2
    assert 'node "all" gives f32 3000000x3000000' in answer.text
