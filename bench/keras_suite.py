"""Runs Keras's own tests on the samewise backend, and counts the failures by cause.

usage: keras_suite.py CHECKOUT FOLDER [PATH...]

CHECKOUT is a clone of github.com/keras-team/keras, which alone has the tests. They run on a copy
of the installed Keras in FOLDER. Each PATH is below keras/src. Each failure is tried again on the
JAX backend, which tells the tests that do not fit the installed release.
"""

import argparse
import collections
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

PARTS = ("layers", "losses", "metrics", "optimizers", "trainers")
# It spends minutes inside TensorFlow's own code, where a time-out has to wait.
LEFT_OUT = "aug_mix_test.py::AugMixTest::test_tf_data_compatibility"

CONFTEST = """
import json, os, random
import torch  # It must come before TensorFlow.
import pytest
from keras.src import backend, ops, random as keras_random
from keras.src.backend import common, config
from keras.src.backend.common import dtypes, keras_tensor, masking, standardization

# Tests from before the release use names that it has moved.
for module in (backend.ops, config, common, dtypes, keras_tensor, masking, standardization):
    for name in dir(module):
        if not name.startswith("_") and name != "ops":
            vars(backend).setdefault(name, getattr(module, name))
for name in ("convert_to_tensor", "convert_to_numpy", "numpy", "image", "nn", "math", "core"):
    setattr(backend, name, getattr(backend.ops, name))
ops.random = keras_random
if config.backend() == "jax":
    from keras.src.backend.jax import trainer
    trainer.JAXTrainer = trainer.Trainer

def skip_if_backend(name, reason):
    return pytest.mark.skipif(config.backend() == name, reason=reason)

def pytest_collection_modifyitems(items):
    if path := os.environ.get("ONLY_TESTS"):
        wanted = set(json.load(open(path)))
        items[:] = [item for item in items if item.nodeid in wanted]
    share, numbers = float(os.environ["SHARE"]), random.Random(0)
    items[:] = [item for item in items if numbers.random() < share]
    for item in items:
        if "multi_device" in item.keywords:
            item.add_marker(pytest.mark.skip(reason="Requires multiple devices"))

def pytest_runtest_logreport(report):
    if report.when == "call" or not report.passed:
        pytest_collectreport(report, True)

def pytest_collectreport(report, is_test=False):
    if is_test or report.failed:
        crash = getattr(report.longrepr, "reprcrash", None)
        message = crash.message if crash else report.longreprtext.strip().split("\\n")[-1]
        row = report.nodeid, report.outcome, message, getattr(report, "duration", 0)
        with open(os.environ["RESULTS"], "a") as file:
            print(json.dumps(row), file=file)
"""

Results = dict[str, tuple[str, str]]


def prepare(checkout: Path, folder: Path) -> None:
    installed = importlib.util.find_spec("keras")
    if installed is None or installed.origin is None:
        sys.exit("Keras is not installed")
    shutil.copytree(Path(installed.origin).parent, folder / "keras", dirs_exist_ok=True)
    source = checkout / "keras" / "src"
    for test in (*source.rglob("*_test.py"), *source.glob("testing/test_*.py")):
        copy = folder / test.relative_to(checkout)
        if copy.parent.is_dir():
            # The trainer's tests know only Keras's own backends.
            text = test.read_text().replace(
                'raise ImportError(f"Invalid backend: {backend.backend()}")',
                "from keras_samewise.src.trainer import Trainer",
            )
            copy.write_text(text.replace("CPU_DEVICES[backend.backend()]", '"cpu:0"'))
    (folder / "conftest.py").write_text(CONFTEST)


def run(backend: str, folder: Path, paths: list[str], timeout: int, **settings: str) -> Results:
    log = folder / f"{backend}.jsonl"
    log.write_text("")
    variables = os.environ | settings | {"KERAS_BACKEND": backend, "RESULTS": str(log)}
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", f"--timeout={timeout}"]
    command += ["--continue-on-collection-errors", "--disable-warnings", "--rootdir=.", *paths]
    command += [f"--deselect=keras/src/layers/preprocessing/image_preprocessing/{LEFT_OUT}"]
    with (folder / f"{backend}.log").open("w") as output:
        status = subprocess.call(command, cwd=folder, env=variables, stdout=output, stderr=output)
    if status not in (0, 1):
        sys.exit(f"pytest ended with {status}; see {output.name}")
    results: Results = {}
    for test, outcome, message, _ in map(json.loads, log.read_text().splitlines()):
        if test not in results or outcome == "failed":
            results[test] = outcome, message
    return results


def cause_of(message: str) -> str:
    lines = [line for line in re.sub(r"\x1b\[\d+m", "", message).splitlines() if line.strip()]
    text = " ".join(line for line in lines[:2] if "Exception encountered" not in line)
    return re.sub(r"\d+", "#", text)[:150]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("paths", nargs="*", default=PARTS)
    parser.add_argument("--share", default="1", help="of the tests, drawn with a fixed seed")
    parser.add_argument("--timeout", type=int, default=60, help="seconds for each test")
    parser.add_argument("--no-control", action="store_true", help="do not try JAX")
    options = parser.parse_args()
    folder = options.folder.resolve()
    prepare(options.checkout, folder)
    os.environ["KERAS_ALLOW_UNOFFICIAL_BACKEND"] = "1"
    paths = [f"keras/src/{path}" for path in options.paths]
    results = run("samewise", folder, paths, options.timeout, SHARE=options.share)
    failed = [test for test, (outcome, _) in results.items() if outcome == "failed"]
    (folder / "failed.json").write_text(json.dumps(failed))
    control: Results = {}
    if failed and not options.no_control:
        files = sorted({test.partition("::")[0] for test in failed})
        only = str(folder / "failed.json")
        control = run("jax", folder, files, options.timeout, SHARE="1", ONLY_TESTS=only)

    causes = collections.defaultdict(list)
    for test in failed:
        is_shared = control.get(test, ("",))[0] == "failed"
        causes["fails on JAX too" if is_shared else cause_of(results[test][1])].append(test)
    for cause, tests in sorted(causes.items(), key=lambda item: -len(item[1])):
        print(f"{len(tests):5}  {cause}\n       such as {tests[0]}")
    for part in (*paths, "keras"):
        counts = collections.Counter(row[0] for t, row in results.items() if t.startswith(part))
        share = counts["passed"] / max(counts["passed"] + counts["failed"], 1)
        print(f"{part}: {dict(counts)}; {share:.1%} of those that ran passed")


if __name__ == "__main__":
    main()
