"""The code of the README and the guides is built and run, on an installed tree."""

import re
import shlex
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
GUIDE = "docs/writing-a-backend.md"
# Their `c` and `cpp` blocks are whole programs. In a `console` block, each line that follows a
# command is part of its output. Commands and `python` blocks find model.onnx and x.npy at hand.
PAGES = ["README.md", "docs/abi.md", "docs/install.md"]


def blocks(page, *languages):
    found = re.findall(
        r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL
    )
    return [(language, code) for language, code in found if language in languages]


def test_the_guides_first_steps_give_a_plugin_that_conforms(user):
    ((_, steps),) = blocks(GUIDE, "sh")
    printed = user.shell(steps)
    assert "mine 0.1.0 conforms" in printed and "Write these next" in printed
    assert "100% tests passed" in user.run("ctest", "--test-dir", "mine/build")
    assert len((user.folder / "mine/backend.c").read_text().splitlines()) <= 100


def test_each_backend_of_the_guide_conforms(user):
    project = ["cmake_minimum_required(VERSION 3.20)", "project(guide C CXX)"]
    project += ["find_package(samewise REQUIRED)", "add_compile_options(-Wall -Werror)"]
    project += ["link_libraries(m)"]
    names = []
    for _, code in blocks(GUIDE, "c", "cpp"):
        file, name = re.match(r"// ((\w+)\.c(?:pp)?)\n", code).groups()
        names.append(name)
        (user.folder / file).write_text(code)
        project.append(f"samewise_add_plugin({name} {file})")
    (user.folder / "CMakeLists.txt").write_text("\n".join(project))
    user.build(".")
    found = {"SAMEWISE_PLUGIN_PATH": user.folder / "build"}
    ops = "neg,add,mul,relu,leaky_relu,round,transpose,matmul,fusion,graph"
    chosen = ["--backends", ",".join(names), "--ops", ops]
    assert user.run("samewise", "conform", *chosen, **found).count(" conforms") == len(names) == 5


def test_two_plugins_whose_classes_have_one_name_stay_apart(user, tree):
    """Built with none of our flags, so that they export all that they can."""
    for name in ("one", "two"):
        (user.folder / "plugin.cpp").write_text(blocks(GUIDE, "cpp")[0][1].replace("strided", name))
        flags = ["-std=c++20", "-shared", "-fPIC", f"-I{tree}/include"]
        user.run("c++", *flags, "plugin.cpp", "-o", f"{name}.so")
    listed = user.run("samewise", "backends", "--backends", "./one.so,./two.so")
    assert [line.split()[0] for line in listed.splitlines()[1:]] == ["one", "two"]


def check_console(user, session, variables):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", session, re.MULTILINE):
        script = command.replace("./dev run", "samewise") + " 2>&1 || test $? = 1"
        printed = " ".join(user.shell(script, **variables).split())
        for line in shown.splitlines():
            assert line.strip() == "..." or " ".join(line.split()) in printed


@pytest.mark.parametrize("page", PAGES)
def test_the_code_of(page, user, tree, model):
    variables = {
        "SAMEWISE_PYTHON": sys.executable,
        "PYTHONPATH": tree / "lib/python",
        "PYTHONDONTWRITEBYTECODE": 1,
        "PKG_CONFIG_PATH": tree / "lib/pkgconfig",
    }
    flags = shlex.split(user.run("pkg-config", "--cflags", "--libs", "samewise-onnx", **variables))
    found = blocks(page, "c", "cpp", "python", "console")
    assert found
    for language, code in found:
        if language == "console":
            check_console(user, code, variables)
        elif language == "python":
            user.run(sys.executable, "-c", code, **variables)
        else:
            (user.folder / f"main.{language}").write_text(code)
            compiler = ["c++", "-std=c++20"] if language == "cpp" else ["cc", "-std=c11"]
            user.run(*compiler, "-Wall", "-Werror", f"main.{language}", *flags)
            user.run("./a.out")
