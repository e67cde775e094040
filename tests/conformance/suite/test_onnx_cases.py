"""The cases that are written as ONNX text: what they cover, their format, and their selection."""

import json
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

import onnx.defs
import pytest

ROOT = Path(__file__).parents[3]
RECORDER = Path(__file__).with_name("recording_runner.py")
Nodes = list[dict[str, Any]]

# "Op.attribute" or "Op.operand", or the name alone for every op, with the reason.
NOT_VARIED = {
    "round_mode": "It is for a type that is not imported.",
    "is_test": "It ended with opset 6, and such versions are at `full`.",
    "Constant.sparse_value": "The text syntax has no sparse tensors.",
    "Constant.value_string": "Strings are not imported.",
    "Constant.value_strings": "Strings are not imported.",
    "TfIdfVectorizer.pool_strings": "Strings are not imported.",
}


def conform(*arguments: str | Path, **environment: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["samewise", "conform", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )


def imported_ops() -> list[tuple[str, str]]:
    """Domains and types, from the page that a test of the importer holds to its table."""
    page = (ROOT / "docs/onnx-ops.md").read_text()
    tables = page[page.index("## The standard domain") : page.index("## Where ONNX leaves it open")]
    ops = []
    for row, names in re.findall(r"^\| (.+?) \| (.+) \|$", tables, re.MULTILINE):
        domain = row.split(":")[0] if re.match(r"(com|ai)\.", row) else ""
        ops += [(domain, name) for name in re.findall(r"\b[A-Z]\w+", names) if name != "Ops"]
    return ops


@pytest.fixture(scope="module")
def nodes(tmp_path_factory: pytest.TempPathFactory) -> dict[tuple[str, str], Nodes]:
    """Each op's nodes, in all that a runner gets of the seeds at `quick`."""
    path = tmp_path_factory.mktemp("recorded") / "nodes.jsonl"
    done = conform("--backends", RECORDER, "--ops", "onnx", RECORDED_NODES=str(path))
    assert "every case was declined" in done.stderr
    by_op = defaultdict(list)
    for node in map(json.loads, path.read_text().splitlines()):
        by_op[node["domain"], node["type"]].append(node)
    return by_op


def is_varied(nodes: Nodes, attribute: str) -> bool:
    """It has two values. Where the schema has no default, as for a body or a tree, one will do."""
    values = {node["attributes"].get(attribute) for node in nodes}
    op = nodes[0]["type"], nodes[0]["domain"]
    known = onnx.defs.get_schema(*op).attributes.get(attribute) if onnx.defs.has(*op) else None
    return len(values) > 1 or (values != {None} and bool(known and not known.default_value.type))


def never_varied(schema: onnx.defs.OpSchema, nodes: Nodes) -> list[str]:
    names = [name for name in schema.attributes if not is_varied(nodes, name)]
    for kind, parameters in (("inputs", schema.inputs), ("outputs", schema.outputs)):
        for place, parameter in enumerate(parameters):
            is_optional = parameter.option == schema.FormalParameterOption.Optional
            if is_optional and len({any(node[kind][place : place + 1]) for node in nodes}) < 2:
                names.append(parameter.name)
    return names


def test_each_imported_op_has_a_case(nodes: dict[tuple[str, str], Nodes]) -> None:
    assert len(imported_ops()) > 250
    missing = [op for op in imported_ops() if not nodes.get(op)]
    assert not missing, f"these need a seed: {missing}"


def test_each_attribute_and_optional_operand_is_varied(nodes: dict[tuple[str, str], Nodes]) -> None:
    missing = []
    for (domain, op), own in nodes.items():
        if not onnx.defs.has(op, domain) or (domain, op) not in imported_ops():
            continue
        names = never_varied(onnx.defs.get_schema(op, domain), own)
        missing += [f"{op}.{name}" for name in names if name not in NOT_VARIED]
    unexplained = sorted(set(missing) - set(NOT_VARIED))
    assert not unexplained, f"no seed varies {unexplained}"
    assert [name for name in NOT_VARIED if "." in name and name not in missing] == []


def test_each_attribute_that_the_importer_reads_is_varied(
    nodes: dict[tuple[str, str], Nodes],
) -> None:
    """By name alone, since a lowering may serve many ops. This reaches ops without a schema."""
    readers = "integer|real|text|ints|reals|texts|dtype|positive_integer|choice|flag|reals_if_any"
    read = {
        name
        for path in (ROOT / "frontends/onnx/src").glob("*/*.cpp")
        if path.name != "early_opsets.cpp"  # Those versions are at `full`.
        for name in re.findall(rf'\b(?:call|c|node)\.(?:{readers})\("(\w+)"[,)]', path.read_text())
    }
    assert len(read) > 100
    used = {(op, name) for op, own in nodes.items() for node in own for name in node["attributes"]}
    varied = {name for op, name in used if is_varied(nodes[op], name)}
    unexplained = sorted(read - varied - {name.split(".")[-1] for name in NOT_VARIED})
    assert not unexplained, f"no seed varies {unexplained}"


def test_each_written_case_is_valid_and_has_an_id_that_needs_no_quotes() -> None:
    listed = conform("--list", "--ops", "onnx,pattern")
    assert (listed.returncode, listed.stderr) == (0, "")
    ids = listed.stdout.splitlines()
    assert len(set(ids)) == len(ids)
    assert [case for case in ids if not re.fullmatch(r"[\w/.,=+-]+", case)] == []
    assert {
        "onnx/f32/AveragePool-11/ceil_mode/pads_0",
        "onnx/f32/MaxPool-22/ceil_mode/pads_1",
    } <= set(ids)


def conform_on(folder: Path, text: str, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    (folder / "cases.txt").write_text(text)
    return conform(*arguments, SAMEWISE_CASES=str(folder))


SEEDS = """
op Trilu
size M=2 N=3
fixed types data operands
input T[M,N] x
weight int64[] k = 1
  y = Trilu(x, k)

op com.microsoft.Gelu
fixed types data operands calls
input T[3] x
  y = com.microsoft.Gelu(x)

pattern shifted
fixed contexts
vary last = Neg | Trilu
vary axis = 0 | 1 | full -1
cross last axis
never last=Trilu axis=1
input T[2,3] x
  s = Softmax<axis = $axis>(x)
  y = $last(s)
"""


def test_a_seed_is_varied_from_its_schema(tmp_path: Path) -> None:
    listed = conform_on(tmp_path, SEEDS, "--list", "--case", "onnx/f32/Trilu-14").stdout.split()
    assert {case.removeprefix("onnx/f32/Trilu-14/") for case in listed if "+" not in case} == {
        *("base", "upper=0", "k=absent", "calls=values", "calls=sizes", "history=emptied"),
        *("sizes=ones", "sizes=large", "sizes=equal", "sizes=M1"),
    }
    assert any({"calls=values", "k=absent"} <= settings_of(case) for case in listed)


def settings_of(case: str) -> set[str]:
    return set(case.rsplit("/", 1)[1].split("+"))


MIXED = """
op Gemm
attr alpha = - | 0.5 | 2.0
attr beta = - | 0.5 | 2.0
attr transA = - | 1
attr transB = - | 1
vary c = 3 | 1 | 3,1
vary a = square: 3,3 | wide: 2,3
pairs c : alpha beta a
fixed types data operands calls versions optional
input T[$a] x
weight T[3,3] w
weight T[$c] c
  y = Gemm(x, w, c)
"""


def test_mixes_hold_each_valid_pair_in_fewer_cases(tmp_path: Path) -> None:
    def listed(text: str, level: str = "quick") -> list[set[str]]:
        done = conform_on(tmp_path, text, "--list", "--ops", "Gemm", "--level", level)
        return [settings_of(case) for case in done.stdout.split()]

    pairs = [case for case in listed(MIXED + "fixed mixes") if len(case) == 2]
    mixes = [case for case in listed(MIXED) if len(case) > 1]
    assert len(mixes) < len(pairs) == 15
    assert [pair for pair in pairs if not any(pair <= mix for mix in mixes)] == []
    at_full = listed(MIXED, "full")
    assert [case for case in pairs + mixes if case not in at_full] == []
    assert max(len(case) for case in listed(MIXED + "apart transB=1") if "transB=1" in case) == 2


def test_chains_put_each_step_beside_each_kind(tmp_path: Path) -> None:
    text = """
        pattern chain
        fixed contexts
        steps sign_neg: & = Neg(@) | sign_abs: & = Abs(@) | product: & = MatMul(@, &_w)
        around product : sign
        input T[2,2] x
        weight T[2,2] &_w
    """
    listed = conform_on(tmp_path, text, "--list", "--ops", "pattern").stdout.split()
    chains = {tuple(re.findall(r"=(\w+)", case)) for case in listed}
    steps = ["sign_neg", "sign_abs", "product"]
    sandwiches = {("product", step, "product") for step in steps[:2]}
    assert chains == {(a, b) for a in steps for b in steps} | sandwiches


def test_a_pattern_is_put_into_contexts(tmp_path: Path) -> None:
    text = "pattern p\ninput T[2,3] x\nweight T[3] k\nm = Mul(x, k)\ny = Relu(m)"
    listed = conform_on(tmp_path, text, "--list", "--ops", "pattern").stdout.split()
    assert {case.removeprefix("pattern/f32/p/") for case in listed} == {
        *("base", "history=values+sharing=constants", "history=resized"),
        *("tapped=m_output", "tapped=m_read"),
    }
    path = tmp_path / "nodes.jsonl"
    flags = "--backends", RECORDER, "--case", "pattern/f32/p/history=values+sharing=constants"
    conform(*flags, SAMEWISE_CASES=str(tmp_path), RECORDED_NODES=str(path))
    nodes = map(json.loads, path.read_text().splitlines())
    assert [node["type"] for node in nodes] == ["Mul", "Relu", "Mul"]


def test_only_a_runner_is_spared_gradients_and_only_unasked(tmp_path: Path) -> None:
    def has_gradients(*flags: str) -> bool:
        return "\ngradient/" in conform_on(tmp_path, "", "--list", "--backends", *flags).stdout

    assert not has_gradients("onnxruntime")
    assert has_gradients("onnxruntime", "--ops", "gradient")
    assert has_gradients("onnxruntime,onednn")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["--ops", "pattern"], ["base", "last=Trilu", "axis=1"]),
        (["--ops", "Neg", "--level", "full"], ["base", "axis=1", "axis=-1"]),
        (["--case", "pattern/f32/shifted/last=Trilu+axis=-1"], ["last=Trilu+axis=-1"]),
    ],
)
def test_a_pattern_is_varied_as_it_says(
    tmp_path: Path, flags: list[str], expected: list[str]
) -> None:
    listed = conform_on(tmp_path, SEEDS, "--list", *flags).stdout.split()
    assert listed == [f"pattern/f32/shifted/{name}" for name in expected]


@pytest.mark.parametrize("name", ["Gelu", "com.microsoft.Gelu"])
def test_a_plugin_gets_an_onnx_op_that_is_named(tmp_path: Path, name: str) -> None:
    report = tmp_path / "report.json"
    done = conform_on(tmp_path, SEEDS, "--backends", "onednn", "--ops", name, "--json", report)
    assert done.returncode == 0, done.stderr
    results = json.loads(report.read_text())["results"]
    assert [result["case"] for result in results] == ["onnx/f32/com.microsoft.Gelu-1/base"]


def test_without_a_name_only_a_runner_gets_them(tmp_path: Path) -> None:
    for backend, is_listed in (("onednn", False), ("onnxruntime", True)):
        listed = conform_on(tmp_path, SEEDS, "--list", "--backends", backend).stdout
        assert ("onnx/f32/Trilu-14/base" in listed) == is_listed


@pytest.mark.parametrize(("given", "meant"), [("Wher", "Where"), ("roudn", "round")])
def test_a_wrong_name_gets_a_suggestion(given: str, meant: str) -> None:
    assert f'did you mean "{meant}"?' in conform("--list", "--ops", given).stderr


# libonnx refuses the first, and the importer the second.
@pytest.mark.parametrize("wrong", ["I=uint8", "index=3"])
def test_an_invalid_combination_is_no_case_and_no_finding(tmp_path: Path, wrong: str) -> None:
    name, value = wrong.split("=")
    text = f"""
        pattern picked
        fixed contexts
        let I = int64
        let index = 0
        vary a = 0 | 1
        vary b = 0 | 1
        input T[3] x
        if a=0: input int64[1] i = 0
        if a=1 b=0: input int64[1] i = 0
        if a=1 b=1: input I[1] i = index
        let {name} = {value}
          y = Gather(x, i)
    """
    report = tmp_path / "report.json"
    done = conform_on(
        tmp_path, text, "--backends", "onnxruntime", "--ops", "pattern", "--json", report
    )
    assert len(json.loads(report.read_text())["results"]) == 3, done.stderr
    alone = conform_on(tmp_path, text, "--list", "--case", "pattern/f32/picked/a=1+b=1")
    assert alone.returncode == 2


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("y = Neg(x", "cases.txt:1"),
        ("y = Softmax<axis = 4>(x)", "axis 4"),
        ("y = $missing(x)", 'no variable or choice "missing"'),
        ("size N", 'cases.txt:3: "" is no whole number'),
        ("pairs a b", '"a" is combined, but is no choice'),
        ("let a = $a\n y = $a", "refers to itself"),
    ],
)
def test_a_mistake_in_a_file_is_named(tmp_path: Path, line: str, said: str) -> None:
    done = conform_on(tmp_path, f"pattern p\ninput T[3] x\n{line}", "--list", "--ops", "pattern")
    assert done.returncode == 2
    assert said in done.stderr


def test_earlier_calls_reach_a_runner_with_other_sizes(tmp_path: Path) -> None:
    runner = tmp_path / "remembers.py"
    runner.write_text(
        "import numpy\n"
        "class Prepared:\n"
        "    rows = None\n"
        "    def run(self, inputs):\n"
        "        self.rows = self.rows or len(inputs[0])\n"
        "        return [-numpy.resize(inputs[0], (self.rows, 3))]\n"
        "def prepare(model, device='CPU'):\n"
        "    return Prepared()\n"
    )
    report = tmp_path / "report.json"
    text = "op Neg\nsize N=2\nfixed types data operands sizes versions\ninput T[N,3] x\ny = Neg(x)"
    conform_on(tmp_path, text, "--backends", runner, "--ops", "Neg", "--json", report)
    results = json.loads(report.read_text())["results"]
    assert {result["case"].split("/")[-1]: result["verdict"] for result in results} == {
        "base": "exact",
        "calls=values": "exact",
        "calls=sizes": "drift",
        "history=emptied": "drift",
    }
