"""`samewise findings` lists each confirmed fault once."""

import pytest


def test_a_row_is_one_confirmed_fault(here):
    def finding(op, cause, **more):
        return here.finding(op, cause=cause, text=f"does {cause}", **{"confirmed": True} | more)

    findings = [
        finding("Add", "as-f32"),
        finding("Mul", "as-f32"),
        finding("Conv", "ignores", details={"variant": "dilations"}),
        finding("Conv", "ignores", details={"variant": "strides"}),
        finding("Pad", "unknown"),
        finding("Tile", "unknown", harm="severe"),
        finding("Exp", "doubtful", confirmed=False),
        finding("Log", "untried", confirmed=None),
        finding("Min", "allowed", verdict="open"),
        finding("Abs", "", verdict="error") | {"cause": {"text": "<b>|raised in /home/me/a.py"}},
    ]
    page = here.run("findings", here.write("r.json", findings, ops=["onnx"])).stdout
    summary, faults = page.split("## mine 1.0")
    assert (
        "| mine | 1.0 | cpu | quick, seed 0, ops onnx | 10 | 0 | 9 | 7 | 2 of 8 (25%) | 6 |"
        in summary
    )
    rows = [line.split(" | ") for line in faults.splitlines()[4:]]
    assert [row[1] for row in rows] == ["Tile", "Add, Mul", "Conv", "Conv", "Pad", "Abs"]
    assert rows[-1][3] == r"\<b>\|raised in a.py"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"command": "diff"}, "of diff"),
        ({"interrupted": True}, "interrupted"),
        ({"shard": {"index": 1, "count": 2}}, "one shard"),
    ],
)
def test_part_of_a_run_is_refused(here, change, cause):
    done = here.run("findings", here.write("part.json", [here.finding("A")], **change))
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
