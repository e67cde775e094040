"""--shard, merge, and what an interrupted run keeps."""

import json
import os
import signal
import subprocess
import time

import pytest

SELECTION = ["--backends", "legacy,reference", "--ops", "round,neg,abs,sign"]
SHARDS = ["1.json", "2.json", "3.json"]


def samewise(*arguments, cwd):
    return subprocess.run(["samewise", *arguments], capture_output=True, text=True, cwd=cwd)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("shards")
    samewise("conform", *SELECTION, "--json", "whole.json", cwd=path)
    statuses = [
        samewise("conform", *SELECTION, "--shard", f"{i}/3", "--json", name, cwd=path).returncode
        for i, name in enumerate(SHARDS, 1)
    ]
    # A backend that declines all of one shard has not failed by that.
    assert sorted(statuses) == [0, 0, 1]
    return path


def test_the_shards_hold_each_case_once_and_are_of_like_size(tmp_path):
    def listed(*flags):
        return samewise("conform", "--list", *flags, cwd=tmp_path).stdout.split()

    shards = [listed("--shard", f"{index}/3") for index in (1, 2, 3)]
    assert sorted(case for shard in shards for case in shard) == sorted(listed())
    assert max(map(len, shards)) < 2 * min(map(len, shards))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_merged_shards_are_the_whole_report_byte_for_byte(folder, encoding):
    (folder / "saved.json").write_text((folder / "2.json").read_text(), encoding, newline="\r\n")
    done = samewise("merge", "3.json", "saved.json", "1.json", "--json", "all.json", cwd=folder)
    assert done.returncode == 1
    assert (folder / "all.json").read_bytes() == (folder / "whole.json").read_bytes()
    assert samewise("merge", *SHARDS, "--baseline", "whole.json", cwd=folder).returncode == 0


@pytest.mark.parametrize(
    ("reports", "cause"),
    [
        (SHARDS[1:2], "missing: 1/3, 3/3"),
        ([*SHARDS, "2.json"], "shard 2/3 of legacy is given twice"),
        ([*SHARDS, "whole.json"], "number of shards"),
        (["whole.json", "whole.json"], "legacy is given twice"),
        (["absent.json"], "absent.json"),
    ],
)
def test_missing_and_doubled_shards_are_refused(folder, reports, cause):
    done = samewise("merge", *reports, "--json", "refused.json", cwd=folder)
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
    assert not (folder / "refused.json").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "the seed is 0 in 1.json, but 1 in odd.json"),
        ({"level": "full"}, "the level"),
        ({"allow": ["tf32"]}, "allowed modes"),
        ({"suite_version": 999}, "suite version"),
        ({"interrupted": True}, "interrupted"),
        ({"command": "diff"}, "of diff"),
        (
            {
                "subjects": [
                    {"name": "legacy", "version": "9", "device": "cpu"},
                    {"name": "reference"},
                ]
            },
            "but 9 on cpu",
        ),
        ({"subjects": [{"name": "legacy"}]}, 'result of "reference", which is not among'),
        ({"findings": [{"backend": "ghost", "verdict": "drift"}]}, 'finding of "ghost"'),
        ({"shard": {"index": 4, "count": 3}}, "cannot be"),
        ({"shard": {"index": 3, "count": 2**32 + 3}}, "wrong type"),
        ({"findings": 7}, "wrong type"),
    ],
)
def test_a_mismatched_shard_is_refused(folder, change, cause):
    (folder / "odd.json").write_text(
        json.dumps(json.loads((folder / "3.json").read_text()) | change)
    )
    done = samewise("merge", "1.json", "2.json", "odd.json", cwd=folder)
    assert done.returncode == 2
    assert cause in done.stderr


def test_a_shard_of_other_cases_is_refused(folder):
    samewise("conform", *SELECTION[:3], "neg", "--shard", "3/3", "--json", "neg.json", cwd=folder)
    assert "different cases" in samewise("merge", *SHARDS[:2], "neg.json", cwd=folder).stderr


def test_machines_with_their_own_backends_or_hardware_merge(folder):
    for name in "legacy", "reference":
        flags = ["--backends", name, *SELECTION[2:], "--json", f"{name}.json"]
        samewise("conform", *flags, cwd=folder)
    samewise("merge", "legacy.json", "reference.json", "--json", "both.json", cwd=folder)
    assert (folder / "both.json").read_bytes() == (folder / "whole.json").read_bytes()
    (folder / "arm.json").write_text((folder / "legacy.json").read_text().replace('"cpu"', '"arm"'))
    shown = samewise("merge", "legacy.json", "arm.json", cwd=folder).stdout
    assert shown.count("does not conform") == 2
    assert ", arm)" in shown


def test_a_backend_that_nobody_named_is_dropped_only_if_it_is_idle_in_every_shard(tmp_path):
    flags = ["conform", "--ops", "neg,abs"]
    samewise(*flags, "--json", "whole.json", cwd=tmp_path)
    for index in 1, 2:
        samewise(*flags, "--shard", f"{index}/2", "--json", f"{index}.json", cwd=tmp_path)
    assert samewise("merge", *SHARDS[:2], "--json", "all.json", cwd=tmp_path).returncode == 0
    assert (tmp_path / "all.json").read_text() == (tmp_path / "whole.json").read_text()


def test_a_finding_that_two_shards_show_is_listed_once(folder):
    reports = [json.loads((folder / name).read_text()) for name in SHARDS]
    reports.sort(key=lambda report: not report["findings"])
    (finding,) = reports[0]["findings"]
    reports[1]["findings"] = [finding | {"cases": ["graph/f16/x"], "types": ["f16"]}]
    for number, report in enumerate(reports):
        (folder / f"two{number}.json").write_text(json.dumps(report))
    samewise("merge", "two2.json", "two1.json", "two0.json", "--json", "two.json", cwd=folder)
    assert json.loads((folder / "two.json").read_text())["findings"] == [
        finding | {"cases": [*finding["cases"], "graph/f16/x"], "types": [*finding["types"], "f16"]}
    ]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "1", "1/", "-1/2", "1/2/3", "a/b", ""])
def test_a_bad_shard_is_refused(tmp_path, shard):
    done = samewise("conform", "--list", "--shard", shard, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_ends_its_workers_and_writes_the_results_so_far(tmp_path, stop):
    (tmp_path / "stuck.py").write_text(
        "import os, time\n"
        "def prepare(model, device):\n"
        "    if 'Exp' not in [n.op_type for n in model.graph.node]: raise NotImplementedError\n"
        "    os.symlink(str(os.getpid()), 'hanging')\n"
        "    time.sleep(600)\n"
    )
    flags = ["--backends", "legacy,stuck.py", "--ops", "round,exp", "--timeout", "500"]
    with subprocess.Popen(
        ["samewise", "conform", *flags, "--json", "r.json", "--junit", "r.xml"],
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not (tmp_path / "hanging").is_symlink() and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, stop)
        shown = process.communicate(timeout=60)[0]
    assert process.returncode == -stop
    assert not os.path.exists(f"/proc/{os.readlink(tmp_path / 'hanging')}")
    report = json.loads((tmp_path / "r.json").read_text())
    assert report["interrupted"]
    assert "interrupted" in shown
    assert "interrupted" in (tmp_path / "r.xml").read_text()
    assert [f["cause"]["id"] for f in report["findings"]] == ["ties-away-from-zero"]
    assert {r["verdict"] for r in report["results"] if r["backend"] == "stuck"} == {"declined"}
