"""A run against a baseline says what is new and what was fixed."""

import pytest


def against(here, known, findings, passes=(), **more):
    here.write("known.json", known, **more)
    here.write("now.json", findings, passes)
    flags = ["--baseline", "known.json", "--json", "r.json", "--html", "r.html"]
    return here.run("merge", "now.json", *flags), here.read("r.json")


def test_what_is_new_and_what_is_fixed_come_first(here):
    def run(*flags, **faults):
        runner = here.runner("mine", **faults)
        return here.run("conform", "--backends", runner, "--ops", "neg,abs,sqrt,round", *flags)

    wrong = "np.where(np.isnan(x), 0, y)"
    run("--json", "known.json", Neg=wrong, Abs=wrong, Sqrt=wrong)
    flags = ["--baseline", "known.json", "--json", "r.json", "--html", "r.html"]
    done = run(*flags, Abs=wrong, Sqrt=None, Round=wrong)
    report = here.read("r.json")
    assert {f["op"] for f in report["fixed"]} == {"neg"}
    assert {f["op"] for f in report["findings"] if "in_baseline" not in f} == {"round"}
    first = "Against the baseline known.json: 1 new finding, 1 fixed, 1 known."
    assert report["baseline"] == {"new": 1, "fixed": 1, "known": 1}
    assert (done.returncode, done.stdout.splitlines()[0]) == (1, first)
    places = [done.stdout.index(word) for word in ("NEW", "Round(", "FIXED", "(in the baseline)")]
    assert places == sorted(places)
    page = (here.path / "r.html").read_text()
    assert page.index(first) < page.index("Fixed (1)") < page.index("All findings")


@pytest.mark.parametrize(
    ("passing", "failing", "seed", "fixed"),
    [
        ("ab", "", 0, ["a", "b"]),
        ("a", "", 0, ["a"]),
        ("z", "", 0, None),
        ("a", "b", 0, None),
        ("ab", "", 1, None),
    ],
)
def test_only_what_ran_again_and_passed_is_fixed(here, passing, failing, seed, fixed):
    known = [here.finding("A", cases=["a", "b"])]
    now = [here.finding("A", cause="other", cases=[case]) for case in failing]
    _, report = against(here, known, now, [("mine", case) for case in passing], seed=seed)
    assert [finding["cases"] for finding in report["fixed"]] == ([fixed] if fixed else [])


@pytest.mark.parametrize(
    ("known", "status"),
    [
        ({}, 0),
        ({"details": None}, 0),
        ({"onnx_op": None}, 0),
        ({"details": {"variant": "strides"}}, 1),
        ({"onnx_op": "MaxPool"}, 1),
        ({"onnx_op": None, "cases": ["onnx/f32/MaxPool-12/base"]}, 1),
    ],
)
def test_another_onnx_op_or_attribute_is_a_new_finding(here, known, status):
    finding = here.finding("Conv", details={"variant": "dilations"})
    assert against(here, [finding | known], [finding])[0].returncode == status


@pytest.mark.parametrize(("suite", "error", "status"), [(1, 10, 0), (1, 30, 1), (2, 10, 1)])
def test_an_older_suite_s_unknown_excuses_its_case_once_that_has_a_name(here, suite, error, status):
    known = here.finding("Conv", cause="unknown", error_over_bound=10)
    now = here.finding("Conv", error_over_bound=error)
    assert against(here, [known], [now], suite_version=suite)[0].returncode == status
