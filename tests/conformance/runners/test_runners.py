"""Runners, as `samewise conform` meets them."""

import importlib.util
import json
import os
import subprocess

import pytest

TIES = "round/f32/half_to_even/ties"
RUNNER = """
import os, time
import numpy as np
import onnx

__version__ = "3.1"

class Prepared:
    def run(self, inputs):
        x = inputs[0]
        {run}

def prepare(model, device="CPU"):
    onnx.checker.check_model(model, full_check=True)
    {prepare}
    return Prepared()
"""


def conform(folder, backend, *flags, **environment):
    path = folder / "report.json"
    done = subprocess.run(
        ["samewise", "conform", "--backends", str(backend), "--json", str(path), *flags],
        capture_output=True,
        text=True,
        env=os.environ | environment,
    )
    return done, json.loads(path.read_text()) if path.exists() else None


def write_runner(folder, run, prepare="pass"):
    path = folder / "my runner.py"
    path.write_text(RUNNER.format(run=run, prepare=prepare))
    return path


def verdicts(report):
    return {result["verdict"] for result in report["results"]} - {"declined"}


def test_a_correct_runner_conforms_on_every_type_and_stride(tmp_path):
    runner = write_runner(tmp_path, "print('noise'); return [np.abs(x)]")
    done, report = conform(tmp_path, runner, "--ops", "abs", "--strict")
    assert done.returncode == 0
    assert verdicts(report) == {"exact"}
    assert report["subjects"][0] | {"name": "my runner", "version": "3.1"} == report["subjects"][0]


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        ("return [np.trunc(x + np.copysign(np.float32(0.5), x))]", "drift"),
        ("return [np.round(x).astype(np.float64)]", "drift"),
        ("return []", "drift"),
        ("return None", "error"),
        ("raise ValueError('no')", "error"),
        ("os.abort()", "crash"),
        ("time.sleep(60)", "hang"),
    ],
)
def test_a_fault_of_a_runner_is_a_verdict(tmp_path, run, verdict):
    timeout = "1" if verdict == "hang" else "60"
    done, report = conform(
        tmp_path, write_runner(tmp_path, run), "--case", TIES, "--timeout", timeout
    )
    assert done.returncode == 1
    assert verdicts(report) == {verdict}


def test_what_onnx_leaves_open_fails_only_under_strict(tmp_path):
    runner = write_runner(tmp_path, "return [np.fmax(x, x.dtype.type(0))]")
    done, report = conform(tmp_path, runner, "--case", "relu/f32")
    assert done.returncode == 0
    assert verdicts(report) == {"exact", "open"}
    assert conform(tmp_path, runner, "--case", "relu/f32", "--strict")[0].returncode == 1


def test_a_runner_that_declines_everything_has_not_conformed(tmp_path):
    runner = write_runner(tmp_path, "pass", prepare="raise NotImplementedError")
    assert conform(tmp_path, runner, "--case", TIES)[0].returncode == 2


def test_every_model_that_a_runner_gets_passes_the_onnx_checker(tmp_path):
    runner = write_runner(tmp_path, "pass", prepare="raise NotImplementedError('checked')")
    _, report = conform(tmp_path, runner)
    assert sum(result["reason"] == "checked" for result in report["results"]) > 1000
    assert verdicts(report) == set()
    refused = {r["case"].split("/")[2] for r in report["results"] if "checker" in r["reason"]}
    # The first is ONNX Runtime's; the checker fails on ONNX's own body of the second.
    assert {name.split("-")[0] for name in refused} == {
        "SimplifiedLayerNormalization",
        "MeanVarianceNormalization",
    }


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_runtime", "-m pip install no_such_runtime"),
        ("x = 1", "defines no prepare"),
        ("def prepare(:", "SyntaxError"),
        (None, "No such file"),
    ],
)
def test_a_runner_that_cannot_start_is_unavailable_with_the_cause(tmp_path, source, cause):
    path = tmp_path / "broken.py"
    if source is not None:
        path.write_text(source)
    done, _ = conform(tmp_path, path, "--case", TIES)
    assert done.returncode == 2
    assert "is unavailable" in done.stderr
    assert cause in done.stderr


def test_a_missing_python_is_named(tmp_path):
    done, _ = conform(tmp_path, "onnxruntime", "--case", TIES, SAMEWISE_PYTHON="no-such-python")
    assert done.returncode == 2
    assert "no-such-python" in done.stderr


def test_openvino_is_imported_without_its_telemetry(tmp_path):
    package = tmp_path / "openvino"
    (package / "tools").mkdir(parents=True)
    (package / "tools" / "ovc.py").write_text("raise RuntimeError('it called home')")
    (package / "__init__.py").write_text(
        "try:\n    import openvino.tools.ovc\nexcept ImportError:\n    pass\n"
        "get_version = lambda: '1.0-mock'\nCore = object\n"
    )
    done, report = conform(tmp_path, "openvino", "--case", TIES, PYTHONPATH=str(tmp_path))
    assert "called home" not in done.stderr
    assert report["subjects"][0]["version"] == "1.0"


@pytest.mark.parametrize("name", ["onnxruntime", "openvino"])
def test_a_real_runtime_computes_cases_or_says_how_to_install_it(tmp_path, name):
    done, report = conform(tmp_path, name, "--case", "cast/bf16/to_f32")
    if importlib.util.find_spec(name) is None:
        assert done.returncode == 2
        assert f"-m pip install --no-deps {name}" in done.stderr
    else:
        assert "exact" in verdicts(report)


@pytest.mark.parametrize(
    ("case", "verdict"),
    [
        ("group_norm/f32/nchw/large_mean", "drift"),
        ("reduce/i64/sum/rows/random", "drift"),
        ("softplus/f16/special", "drift"),
        ("div/i32/truncate/by_minus_one", "crash"),
        ("div/i32/truncate/by_zero", "open"),
        ("onnx/f32/Clip-13/only_min/infinities", "open"),
    ],
)
def test_the_known_faults_of_onnx_runtime_are_found(tmp_path, case, verdict):
    assert verdicts(conform(tmp_path, "onnxruntime", "--case", case)[1]) == {verdict}


def test_a_worker_that_dies_leaves_no_registration_of_llvms_openmp(tmp_path):
    register = f"""path = f"/dev/shm/__KMP_REGISTERED_LIB_{{os.getpid()}}_{{os.getuid()}}"
        open(path, "a").close()
        print(path, file=open({str(tmp_path / "paths")!r}, "a"), flush=True)
        os.kill(os.getpid(), 9)"""
    _, report = conform(tmp_path, write_runner(tmp_path, register), "--case", TIES)
    assert verdicts(report) == {"crash"}
    paths = (tmp_path / "paths").read_text().split()
    assert paths and not any(map(os.path.exists, paths))


def test_two_copies_of_a_runner_give_the_report_of_one(tmp_path):
    flags = "--ops", "add,sub,mul,reduce,select,exp,log,maximum,minimum,pad,max_pool"
    reports = [conform(tmp_path, "onnxruntime", *flags, "--threads", n)[1] for n in "12"]
    assert len(reports[0]["results"]) > 1000 and reports[0]["findings"]
    one, two = (
        (
            [(result["case"], result["verdict"]) for result in report["results"]],
            [(finding["cause"]["id"], finding["cases"]) for finding in report["findings"]],
        )
        for report in reports
    )
    assert one == two
