"""Today's headers and library keep each frozen ABI, and plugins of other ages work."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from record import (
    BASELINE,
    CLANG,
    CORE,
    CURRENT,
    GCC,
    build_outline,
    freeze,
    headers,
    include_all,
    probe,
    probe_source,
    version_of,
    without_new_fields,
)

HERE = Path(__file__).parent
FROZEN = sorted(path.parent for path in CORE.glob(f"abi/*/{BASELINE}"))
LIB = Path(shutil.which("samewise")).parents[1] / "lib"
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic-errors"]

each_frozen = pytest.mark.parametrize("frozen", FROZEN, ids=lambda path: path.name)
needs_abidiff = pytest.mark.skipif(not shutil.which("abidiff"), reason="needs abigail-tools")


def run(*command, status=0, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def abidiff_report(frozen, include, folder):
    outline = build_outline(without_new_fields(include, frozen, folder / "as-seen"), folder)
    command = ["abidiff", "--no-added-syms", frozen / BASELINE, outline]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode & 3 == 0, done.stderr  # The bits of abidiff's own failures.
    return done.stdout if done.returncode != 0 else ""


def changed_facts(frozen, include, folder):
    source = probe_source(frozen)
    before = probe(source, frozen, folder)
    assert "offset of sw_view.rank: 12" in before and "SW_OP_ADD: 100" in before
    return sorted(set(probe(source, include, folder)) - set(before))


def edited_headers(folder, pattern, replacement):
    """A copy of the first frozen headers, in which the pattern is replaced."""
    shutil.copytree(FROZEN[0] / "samewise", folder / "samewise")
    changes = 0
    for header in headers(folder):
        text, count = re.subn(pattern, replacement, header.read_text(), flags=re.MULTILINE)
        header.write_text(text)
        changes += count
    assert changes > 0
    return folder


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    """The headers of some later release: each struct is longer, and the versions are higher."""
    folder = edited_headers(tmp_path_factory.mktemp("grown"), r"^} sw_", "uint64_t later[3];} sw_")
    for header in headers(folder):
        header.write_text(re.sub(r"(define SW_(OPSET|ABI_MINOR)) \d+", r"\1 9", header.read_text()))
    return folder


def build_plugin(path, *flags, include=CURRENT):
    path.parent.mkdir(exist_ok=True)
    command = [GCC, "-std=c11", *STRICT, "-shared", "-fPIC", f"-I{include}", HERE / "plugin.c"]
    run(*command, *flags, "-o", path)
    return path


@needs_abidiff
@each_frozen
def test_abidiff_finds_no_break(frozen, tmp_path):
    assert abidiff_report(frozen, CURRENT, tmp_path) == ""


@each_frozen
def test_fields_and_enum_values_are_as_they_were(frozen, tmp_path):
    assert changed_facts(frozen, CURRENT, tmp_path) == []


@each_frozen
def test_the_library_has_each_frozen_symbol_in_its_version(frozen):
    found = re.findall(r"<elf-symbol name='(\w+)' version='(.*?)'", (frozen / BASELINE).read_text())
    wanted = {f"{name}@@{version}" for name, version in found if name != "sw_plugin_entry"}
    exported = run(GCC.removesuffix("gcc") + "nm", "--dynamic", LIB / "libsamewise.so.1").split()
    assert len(wanted) > 50 and wanted <= set(exported)


def declarations(include):
    text = "".join(header.read_text() for header in headers(include))
    return re.findall(r"\w+|\S", re.sub(r"/\*.*?\*/", " ", text, flags=re.DOTALL))


@each_frozen
def test_an_addition_raises_the_minor_version(frozen):
    assert version_of(CURRENT) != frozen.name or declarations(CURRENT) == declarations(frozen)


def test_a_frozen_version_is_not_frozen_again(tmp_path):
    (tmp_path / version_of(CURRENT)).mkdir()
    with pytest.raises(SystemExit, match="raise SW_ABI_MINOR"):
        freeze(tmp_path)


BREAKS = {
    "a parameter": (r"sw_op_at\(uint64_t", "sw_op_at(uint32_t", True),
    "a function": (r"^SW_EXPORT uint32_t sw_opset.*", "", True),
    "a field in the middle": (r"^  int64_t byte_offset;", r"int64_t more;\g<0>", True),
    "a callback": (r"\(\*log\)\(uint32_t", "(*log)(uint64_t", True),
    "an enum value": ("SW_OP_REM = 104", "SW_OP_REM = 114", False),
    "a limit": ("SW_MAX_RANK 16", "SW_MAX_RANK 8", False),
}


@pytest.mark.parametrize("name", BREAKS)
def test_the_checks_notice_a_change_of(name, tmp_path):
    pattern, replacement, is_in_binary = BREAKS[name]
    include = edited_headers(tmp_path, pattern, replacement)
    assert changed_facts(FROZEN[0], include, tmp_path) != []
    if is_in_binary and shutil.which("abidiff"):
        assert abidiff_report(FROZEN[0], include, tmp_path) != ""


def test_the_checks_let_structs_grow(grown, tmp_path):
    assert changed_facts(FROZEN[0], grown, tmp_path) == []
    if shutil.which("abidiff"):
        assert abidiff_report(FROZEN[0], grown, tmp_path) == ""


def test_each_struct_starts_with_its_size_and_has_no_padding():
    """A field that was added into padding would not change `struct_size`."""
    text = "".join(header.read_text() for header in headers(CURRENT))
    assert set(re.findall(r"struct sw_\w+ {\s*(.*?);", text)) == {"uint64_t struct_size"}
    flags = ["-xc", "-fsyntax-only", "-Wpadded", "-Werror", f"-I{CURRENT}", "-"]
    run(GCC, *flags, input=include_all(CURRENT))


@pytest.mark.parametrize("language", ["-xc -std=c11", "-xc++ -std=c++20"])
@pytest.mark.parametrize("compiler", [[GCC], CLANG], ids=["gcc", "clang"])
def test_each_header_compiles_alone(compiler, language):
    flags = [*language.split(), *STRICT, "-Wconversion", "-Wshadow", "-fsyntax-only"]
    for header in headers(CURRENT):
        run(*compiler, *flags, f"-I{CURRENT}", "-", input=f"#include <samewise/{header.name}>\n")


@pytest.mark.parametrize("age", [*(path.name for path in FROZEN), "shorter", "longer"])
def test_a_plugin_and_a_frontend_of_another_age_work(age, grown, tmp_path):
    include, flags = {"shorter": (FROZEN[0], ["-DSHORT"]), "longer": (grown, ["-DGROWN"])}.get(
        age, (CORE / "abi" / age, [])
    )
    plugin = build_plugin(tmp_path / "libsamewise_negator.so", *flags, include=include)
    assert "conforms" in run("samewise", "conform", "--ops", "neg", "--backends", plugin)
    link = [f"-L{LIB}", "-lsamewise", f"-Wl,-rpath,{LIB},--allow-shlib-undefined"]
    run(
        GCC,
        "-std=c11",
        *STRICT,
        f"-I{include}",
        HERE / "frontend.c",
        *link,
        "-o",
        tmp_path / "frontend",
    )
    assert run(tmp_path / "frontend", plugin) == "-0 -2 -2 reference negator"


def test_each_fault_of_a_plugin_has_its_message_and_the_others_still_work(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    helper = tmp_path / "libhelper.so"
    run(GCC, "-xc", "-shared", "-", "-o", helper, input="int helper_function(void) { return 0; }")
    for name, flags in {
        "major": ["-DMAJOR=2"],
        "library": ["-DNEEDS_HELPER", f"-L{tmp_path}", "-lhelper"],
        "symbol": ["-DNEEDS_HELPER"],
        "null": ["-DNO_RUN"],
        "negator": [],
    }.items():
        build_plugin(first / f"libsamewise_{name}.so", *flags)
    build_plugin(second / "libsamewise_negator.so")
    searching = {"env": os.environ | {"SAMEWISE_PLUGIN_PATH": f"{first}:{second}"}}

    run("samewise", "backends", "--json", tmp_path / "list.json", **searching)
    listed = json.loads((tmp_path / "list.json").read_text())["backends"]
    reasons = {entry["name"]: entry["reason"] for entry in listed if not entry["available"]}
    for name, words in {
        "major": r"built for ABI 2\.\d+, but this Samewise has ABI 1\.",
        "library": r"libhelper\.so: cannot open .* install that library",
        "symbol": "undefined symbol: helper_function; link the plugin",
        "null": 'its table has no "run"',
        "negator": "second/libsamewise_negator.so is hidden by .*first/libsamewise_negator.so",
    }.items():
        assert re.search(words, reasons[name])
    run("samewise", "conform", "--ops", "neg", "--backends", "major", status=2, **searching)
    assert "conforms" in run("samewise", "conform", "--ops", "neg", **searching)
    assert "conforms" in run(
        "samewise", "conform", "--ops", "neg", "--backends", "negator", **searching
    )
