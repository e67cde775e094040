"""The dependency rules of docs/architecture.md, checked on the sources' text.

CMake cannot enforce them all: the suite's include path is the root of the tree.
"""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BACKENDS = sorted(path.parent.name for path in ROOT.glob("backends/*/CMakeLists.txt"))

ABI = {"core/include"}
SDK = ABI | {"plugins/sdk"}
CPP = ABI | {"frontends/cpp/include"}
ONNX = CPP | {"frontends/onnx/include"}

# What each part may include besides itself. A file belongs to the innermost part that holds it.
PARTS = {
    "core/include": set(),
    "core/src": ABI,
    "plugins/sdk": ABI,
    "plugins/examples": SDK,
    "plugins/template": SDK,
    **{f"backends/{name}": SDK for name in BACKENDS},
    "backends/cuda/hardware": ONNX | {"backends/cuda"},
    "frontends/cpp/include": ABI,
    "frontends/wrappers": ABI,
    "frontends/onnx/include": CPP,
    "frontends/onnx/src": ONNX,
    "conformance": ONNX,
    "tests/mutants": SDK,
    "frontends/cli": ONNX | {"conformance"},
    "frontends/python": ONNX | {"conformance"},
    "examples": ONNX,
}


def part_of(path):
    return max((part for part in PARTS if path.is_relative_to(ROOT / part)), key=len, default=None)


def sources(part):
    """Each file of the part but its tests, with its text without comments."""
    found = {}
    for path in (ROOT / part).rglob("*"):
        is_test = "tests" in path.relative_to(ROOT / part).parts
        if (
            re.fullmatch(r"\.(c|h|cpp|hpp|cu)", path.suffix)
            and not is_test
            and part_of(path) == part
        ):
            pattern = r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/'
            found[path] = re.sub(pattern, r"\1", path.read_text(), flags=re.DOTALL)
    assert found
    return found


def included_file(source, name):
    public = [ROOT / folder for folder in ONNX] + [ROOT / "plugins/sdk/include"]
    around = [folder for folder in source.parents if folder.is_relative_to(ROOT)]
    files = (folder / name for folder in around + public)
    return next((file.resolve() for file in files if file.is_file()), None)


@pytest.mark.parametrize("part", PARTS)
def test_includes_point_one_way(part):
    wrong = []
    for path, code in sources(part).items():
        for mark, name in re.findall(r'^\s*#\s*include\s*(["<])([^">]+)', code, re.MULTILINE):
            file = included_file(path, name)
            is_a_librarys = file is None and mark == "<"
            if not is_a_librarys and (file is None or part_of(file) not in {part, *PARTS[part]}):
                wrong.append(f"{path.relative_to(ROOT)} includes {name}")
    assert wrong == []


@pytest.mark.parametrize("part", ["core/src", "plugins/sdk", "conformance"])
def test_no_backend_is_known_by_name(part):
    names = {*BACKENDS, "legacy"} - ({"reference"} if part == "conformance" else set())
    pattern = rf'"(?:{"|".join(names)})(?::\d+)?"'
    naming = [path.name for path, code in sources(part).items() if re.search(pattern, code)]
    # The parts of a converted model run on a fast backend that is ours, and on no user's plugin.
    assert naming == (["engine.cpp"] if part == "conformance" else [])


def test_the_examples_use_nothing_private():
    assert [path.name for path, code in sources("examples").items() if "detail::" in code] == []
