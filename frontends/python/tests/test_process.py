"""Sharing a process: signals, forks, threads at exit, and other packages. Each has its own."""

import itertools
import os
import shutil
import subprocess
import sys
import textwrap

import pytest
import samewise

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import samewise as sw

@sw.function(threads=1)
def count_to(limit):
    return sw.while_loop(lambda i: i != limit, lambda i: i + 1, 0)

NEVER = np.int64(-1)

def interrupted(work, when=lambda: time.sleep(0.2)):
    '''Gives the exception. The signal comes from a thread, so the work must release the GIL.'''
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=lambda: (when(), os.killpg(0, signal.SIGINT))).start()
    try:
        work()
    except KeyboardInterrupt as error:
        return error
    sys.exit("it ran to its end")

def assert_no_workers():
    try:
        os.waitpid(-1, os.WNOHANG)
    except ChildProcessError:
        return
    sys.exit("a worker is left")

def hanging():
    while not os.path.exists("hanging"):
        time.sleep(0.01)
"""

# It floors, and hangs from the call that is given.
RUNNER = """
import itertools, pathlib, time, types, numpy
calls = itertools.count()
def run(inputs):
    if next(calls) >= {}:
        pathlib.Path("hanging").touch()
        time.sleep(600)
    return [numpy.floor(inputs[0])]
def prepare(model, device):
    return types.SimpleNamespace(run=run)
"""


@pytest.fixture
def script(tmp_path):
    def run(code, prelude=PRELUDE):
        done = subprocess.run(
            [sys.executable, "-c", prelude + textwrap.dedent(code)],
            capture_output=True,
            text=True,
            cwd=tmp_path,
            timeout=120,
            start_new_session=True,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run


def test_ctrl_c_ends_an_endless_loop_and_leaves_the_function_usable(script):
    script("""
        count_to(np.int64(1))
        interrupted(lambda: count_to(NEVER))
        assert count_to(np.int64(5)) == 5
    """)


def test_ctrl_c_ends_an_endless_loop_of_a_model(script, model_of, tmp_path):
    model = model_of("""(float[1] x, bool go) => (float[1] y) {
        y = Loop("", go, x) <body = b (int64 i, bool on, float[1] a) => (bool still, float[1] b) {
            still = Identity(on)
            b = Neg(a) }> }""")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    script("interrupted(lambda: sw.load('m.onnx', threads=1)([1], True))")


def test_ctrl_c_ends_an_endless_loop_that_decides_a_shape(script, model_of, tmp_path):
    model = model_of("""(float[1] x) => (float[N] y) <bool go = {1}, int64[1] one = {1}> {
        n = Loop("", go, one) <body = b (int64 i, bool on, int64[1] a) => (bool still, int64[1] b) {
            b = Abs(a)
            still = Equal(a, b) }>
        y = Expand(x, n) }""")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    script("interrupted(lambda: sw.load('m.onnx', threads=1)([1]))")


def test_ctrl_c_ends_a_compile(script):
    script("""
        traced = threading.Event()

        @sw.function(backends="reference", threads=1)
        def folded():
            x = sw.Constant(np.ones((512, 512)))
            for _ in range(5000):
                x = sw.sin(x) @ x
            traced.set()
            return x

        interrupted(folded.explain, lambda: (traced.wait(), time.sleep(0.1)))
    """)


def test_ctrl_c_ends_conform_and_its_workers_and_keeps_the_results(script, tmp_path):
    (tmp_path / "stuck.py").write_text(RUNNER.format(0))
    script("""
        work = lambda: sw.conform("legacy,stuck.py", case="round/f32/half_to_even", timeout=500)
        report = interrupted(work, hanging).report
        assert_no_workers()
        assert report.interrupted and not report.passed
        assert [result.backend for result in report.results] == ["legacy"], report
    """)


def test_ctrl_c_ends_diff_and_its_workers(script, model_of, tmp_path):
    (tmp_path / "stuck.py").write_text(RUNNER.format(1))
    model = model_of("(float[4] x) => (float[4] y) { h = Floor(x)  y = Neg(h) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    script("""
        work = lambda: sw.diff("m.onnx", backends="stuck.py", timeout=500)
        assert not interrupted(work, hanging).report.passed
        assert_no_workers()
    """)


def test_a_forked_child_runs_on_several_threads_after_its_parent_did(script):
    script("""
        import multiprocessing

        @sw.function(threads=2)
        def product(x):
            return (sw.exp(x) @ (x + 1))[0, 0]

        x = np.zeros((512, 512), np.float32)
        assert product(x) == 512
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.map_async(product, [x, x[:256, :256]]).get(60) == [512, 256]
        assert product(x) == 512
    """)


def test_a_daemon_thread_in_a_run_does_not_spoil_the_exit(script):
    script("""
        count_to(np.int64(1))
        threading.Thread(target=count_to, args=[NEVER], daemon=True).start()
        time.sleep(0.1)
    """)


@pytest.mark.parametrize(
    "order", list(itertools.permutations(["samewise", "onnx", "onnxruntime"])), ids="-".join
)
def test_it_shares_a_process_with_onnx_and_onnxruntime(script, model_of, tmp_path, order):
    model = model_of("(float[2] x) => (float[2] y) { y = Relu(x) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    uses = {
        "samewise": "assert samewise.load('m.onnx').run(feed)[0].tolist() == [0, 2]",
        "onnx": "onnx.checker.check_model('m.onnx', full_check=True)",
        "onnxruntime": "assert onnxruntime.InferenceSession('m.onnx').run(None, feed)[0][1] == 2",
    }
    lines = [f"import {name}; {uses[name]}" for name in order] + list(uses.values())
    script("\n".join(lines), "import numpy; feed = {'x': numpy.float32([-1, 2])}\n")


def test_numpy_is_all_that_it_needs(script):
    blocked = "import sys; sys.modules.update(onnx=None, ml_dtypes=None, ray=None, pytest=None)\n"
    script(
        """
        assert sw.function(lambda x: (x.astype("bf16") * 1.5).astype("f32"))(np.float32(2)) == 3
        for work, kind, cure in [
            (lambda: sw.function(lambda: sw.ones(1, "bf16"))(), ImportError, "ml_dtypes"),
            (lambda: sw.conform(executor="ray"), sw.UnavailableError, "samewise[ray]"),
        ]:
            try:
                sys.exit(f"no error: {work()}")
            except kind as error:
                assert cure in str(error)
        """,
        blocked + PRELUDE,
    )


def test_a_wheel_s_plugin_is_found_by_its_entry_point(script, tmp_path):
    (tmp_path / "acme").mkdir()
    (tmp_path / "acme/__init__.py").write_text("raise SystemExit('it was imported')")
    plugin = os.path.join(os.environ["SAMEWISE_TEST_PLUGIN_DIR"], "libsamewise_breaker.so")
    shutil.copy(plugin, tmp_path / "acme")
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text(
        "[samewise.backends]\nbreaker = acme\ngone = no.such.package\n"
    )
    script("""
        import warnings
        with warnings.catch_warnings(record=True) as caught:
            assert "breaker" in [backend.name for backend in sw.backends() if backend.available]
        assert '"gone"' in str(caught[0].message)
    """)
    command = [sys.executable, "-m", "samewise", "backends", "--backends", "breaker"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0


def test_the_stub_declares_what_the_native_module_has():
    stub = {}
    with open(os.path.join(os.path.dirname(samewise.__file__), "_native.pyi")) as file:
        exec("from __future__ import annotations\n" + file.read().replace("list[Value]", "0"), stub)

    def public(thing):
        return {name for name in vars(thing) if name[0] != "_"}

    for name in public(samewise._native) - stub["__annotations__"].keys():
        assert name in stub
        if isinstance(stub[name], type):
            assert public(stub[name]) == public(getattr(samewise._native, name))


def test_a_package_for_another_python_says_so(tmp_path):
    package = tmp_path / "samewise"
    shutil.copytree(samewise.__path__[0], package, ignore=shutil.ignore_patterns("*.so"))
    (package / "_native.cpython-37-x86_64-linux-gnu.so").touch()
    command = [sys.executable, "-c", "import samewise"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert "was not built for Python 3." in done.stderr and "_native.cpython-37" in done.stderr
