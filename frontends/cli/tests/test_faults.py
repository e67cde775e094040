"""A full disk, a closed stdout, Ctrl-C, and plugins that die as they load."""

import contextlib
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx.parser
import pytest
from onnx import helper

PLUGINS = Path(shutil.which("samewise")).parents[1] / "lib/samewise"
REPORT = Path(__file__).parent / "frozen/conform.json"
DIFF = ["diff", "model.onnx", "--input", "x.npy"]


def room_for(size):
    """Past this size a write fails, as on a full disk."""
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


@pytest.fixture(autouse=True)
def remove_empty_openmp_registrations():
    """LLVM's OpenMP leaves one under that limit. The next process with its id dies of SIGBUS."""
    yield
    for path in Path("/dev/shm").glob(f"__KMP_REGISTERED_LIB_*_{os.getuid()}"):
        with contextlib.suppress(FileNotFoundError):
            if path.stat().st_size == 0 and not Path("/proc", path.name.split("_")[-2]).exists():
                path.unlink()


def files_in(folder):
    return {path: path.is_dir() or path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    "command",
    [
        "run model.onnx --input x.npy --output old.npz",
        "bench model.onnx --backends reference --runs 1 --json old.npz",
        "backends --backends legacy --json old.npz",
        "new mine",
    ],
)
def test_a_full_disk_changes_no_file(shell, rounding, command):
    (shell.folder / "old.npz").write_text("old")
    before = files_in(shell.folder)
    done = shell.run(*command.split(), status=2, preexec_fn=room_for(16))
    assert "cannot write it" in done.stderr
    assert files_in(shell.folder) == before


def test_a_full_disk_keeps_the_old_reports_and_repro_and_still_shows_the_findings(shell, rounding):
    flags = ["--json", "r.json", "--junit", "r.xml", "--html", "r.html", "--repro", "repros"]
    flags += ["--backends", "legacy"]
    shell.run(*DIFF, *flags, status=1)
    for path in [*shell.folder.glob("r.*"), *shell.folder.glob("repros/*/*")]:
        path.write_text("old")
    before = files_in(shell.folder)
    done = shell.run(*DIFF, *flags, status=2, preexec_fn=room_for(16))
    assert done.stderr.count("cannot write it") == 3
    assert "rounds ties away" in done.stdout and "There is no repro" in done.stdout
    assert files_in(shell.folder) == before


def test_a_repro_is_not_replaced_in_part(shell):
    model = shell.model([helper.make_node("Round", ["x"], ["y"], name="n" * 5000)], {"x": [1]})
    tensor = helper.make_tensor("x", 1, [1], [2.5])
    (shell.folder / "x.pb").write_bytes(tensor.SerializeToString())
    command = ["diff", model, "--input", "x.pb", "--backends", "legacy", "--repro", "repros"]
    shell.run(*command, status=1)
    for path in shell.folder.glob("repros/*/*"):
        path.write_text("old")
    before = files_in(shell.folder)
    # The tensors fit, and the model does not.
    assert "There is no repro" in shell.run(*command, status=1, preexec_fn=room_for(4000)).stdout
    assert files_in(shell.folder) == before


@pytest.mark.python_package
def test_a_full_disk_changes_no_file_of_python_s(shell):
    script = """if True:
        import resource, sys, numpy, samewise as sw
        report = sw.Report.load(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (16, 16))
        for save in report.save, lambda path: sw.save_safetensors(path, {"w": numpy.ones(9)}):
            try:
                save("old.json")
            except OSError as error:
                print(error)
    """
    (shell.folder / "old.json").write_text("old")
    command = [sys.executable, "-Bc", script, REPORT]
    printed = subprocess.check_output(command, cwd=shell.folder, text=True)
    assert printed.count("old.json: cannot write it") == 2
    assert files_in(shell.folder) == {shell.folder / "old.json": b"old"}


@pytest.mark.parametrize("stdout", [">&-", ">/dev/full"])
@pytest.mark.parametrize("command", ["--version", "backends --backends legacy"])
def test_lost_output_is_an_error(stdout, command):
    done = subprocess.run(f"samewise {command} {stdout}", shell=True, capture_output=True)
    assert (done.returncode, done.stderr) == (2, b"samewise: cannot write to standard output\n")


def test_a_reader_that_leaves_costs_no_report(shell):
    report = json.loads(REPORT.read_text()) | {"notes": ["long " * 9000]}
    (shell.folder / "r.json").write_text(json.dumps(report))
    reader, writer = os.pipe()
    os.close(reader)
    command = ["samewise", "merge", "r.json", "--json", "all.json"]
    assert subprocess.run(command, cwd=shell.folder, stdout=writer).returncode == -signal.SIGPIPE
    os.close(writer)
    assert json.loads((shell.folder / "all.json").read_text())["notes"] == report["notes"]


def test_a_report_to_stdout_is_added_to_the_log_that_it_leads_to(shell, rounding):
    (shell.folder / "log").write_text("earlier\n")
    command = f"samewise {' '.join(DIFF)} --backends legacy --json /dev/stdout >> log"
    subprocess.run(command, shell=True, cwd=shell.folder)
    log = (shell.folder / "log").read_text()
    assert log.startswith("earlier\n{") and "does not conform" in log


def interrupted(shell, *arguments, once):
    """Presses Ctrl-C once the condition holds for the process, and gives its stdout."""
    with subprocess.Popen(
        ["samewise", *arguments],
        cwd=shell.folder,
        env=os.environ | {"TMPDIR": str(shell.folder)},
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not once(process.pid):
            time.sleep(0.01)
        os.killpg(process.pid, signal.SIGINT)
        shown = process.communicate(timeout=60)[0]
    assert process.returncode == -signal.SIGINT
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    return shown


def test_ctrl_c_ends_diff_and_its_workers_and_keeps_the_findings_so_far(shell, rounding):
    (shell.folder / "stuck.py").write_text(
        "import time\n"
        "def prepare(model, device):\n"
        "    if [n.op_type for n in model.graph.node] != ['Erf']: raise NotImplementedError\n"
        "    open('hanging', 'w')\n"
        "    time.sleep(600)\n"
    )
    flags = ["--input", "x.npy", "--backends", "legacy,stuck.py", "--timeout", "500"]
    hanging = shell.folder / "hanging"
    expected = {*shell.folder.iterdir(), hanging, shell.folder / "r.json"}
    shown = interrupted(
        shell, "diff", rounding, *flags, "--json", "r.json", once=lambda _: hanging.exists()
    )
    report = json.loads((shell.folder / "r.json").read_text())
    assert report["interrupted"] and "interrupted" in shown
    assert [finding["nodes"] for finding in report["findings"]] == [["to whole"]]
    assert set(shell.folder.iterdir()) == expected


def test_ctrl_c_ends_bench_with_the_runs_so_far(shell, rounding):
    def is_timing(pid):
        caught = Path(f"/proc/{pid}/status").read_text().split("SigCgt:")[1].split()[0]
        return int(caught, 16) >> (signal.SIGINT - 1) & 1

    before = files_in(shell.folder)
    flags = ["--backends", "reference", "--runs", "4000000000", "--json", "b.json"]
    assert "median" in interrupted(shell, "bench", rounding, *flags, once=is_timing)
    assert files_in(shell.folder) == before


def test_ctrl_c_ends_run_and_keeps_the_old_output(shell):
    graph = """<ir_version: 10, opset_import: ["": 21]> g () => (float y) {
        x = Constant<value = float {1}>()  yes = Constant<value = bool {1}>()
        y = Loop("", yes, x) <body = b (int64 i, bool c, float a) => (bool d, float e) {
            d = Identity(c)  e = Neg(a) }> }"""
    onnx.save(onnx.parser.parse_model(graph), shell.folder / "endless.onnx")
    (shell.folder / "y.npz").write_text("old")
    before = files_in(shell.folder)

    def has_loaded(pid):
        return "libsamewise_reference" in Path(f"/proc/{pid}/maps").read_text()

    interrupted(shell, "run", "endless.onnx", "--output", "y.npz", once=has_loaded)
    assert files_in(shell.folder) == before


@pytest.fixture
def breaking(shell):
    """Gives an environment in which a plugin on the path has that fault."""
    built = Path(os.environ["SAMEWISE_TEST_PLUGIN_DIR"], "libsamewise_breaker.so")
    shutil.copy(built, shell.folder)
    paths = {"SAMEWISE_PLUGIN_PATH": str(shell.folder)}
    return lambda fault: os.environ | paths | {"BREAKER_FAULT": fault}


@pytest.mark.parametrize("fault", ["abort-at-load", "abort-in-constructor"])
def test_a_plugin_that_dies_as_it_loads_is_only_unavailable(shell, breaking, fault):
    env = breaking(fault)
    shell.run("backends", "--json", "b.json", env=env)
    listed = {b["name"]: b for b in json.loads((shell.folder / "b.json").read_text())["backends"]}
    assert listed["reference"]["available"] and not listed["breaker"]["available"]
    assert "SIGABRT" in listed["breaker"]["reason"]
    assert listed["breaker"]["path"] == str(shell.folder / "libsamewise_breaker.so")
    named = shell.run("backends", "--backends", "breaker", status=2, env=env).stderr
    assert '"breaker" is unavailable' in named and "SIGABRT" in named
    shell.run("new", "mine", env=env)


@pytest.mark.python_package
def test_the_other_backends_are_used_beside_one_that_dies_as_it_loads(shell, rounding, breaking):
    env = breaking("abort-at-load")
    assert "breaker is not judged" in shell.run(*DIFF, env=env).stdout
    assert "reference" in shell.run("ops", "neg", env=env).stdout
    script = "import samewise; print({b.name: b.reason for b in samewise.backends()}['breaker'])"
    assert b"SIGABRT" in subprocess.check_output([sys.executable, "-c", script], env=env)


def test_a_plugin_that_hangs_as_it_loads_is_only_unavailable(shell, breaking):
    shown = shell.run("backends", "--timeout", 0.5, env=breaking("hang-at-load")).stdout
    (row,) = [line for line in shown.splitlines() if line.startswith("breaker")]
    assert row.endswith("unavailable: it did not start within 0.5 s")


def test_a_file_has_one_name_however_it_is_opened(shell, rounding):
    shutil.copy(PLUGINS / "libsamewise_legacy.so", shell.folder / "libsamewise_older.so")
    env = os.environ | {"SAMEWISE_PLUGIN_PATH": str(shell.folder)}
    for backend in "older", "./libsamewise_older.so":
        listed = shell.run("backends", "--backends", backend, env=env).stdout
        judged = shell.run(*DIFF, "--backends", backend, status=1, env=env).stdout
        assert listed.splitlines()[-1].split()[0] == "older"
        assert "The fault is older's" in judged
