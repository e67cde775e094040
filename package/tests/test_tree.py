"""An installed tree works after a move, with the system's compilers and C++ runtime."""

import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
ENVIRONMENT = Path(sys.executable).parents[1]
GLIBC = r"(libc|libm|libdl|librt|libpthread|libgcc_s|ld-linux[\w-]*)\.so\.\d"


def binaries(folder):
    files = [file for file in folder.rglob("*") if file.is_file() and not file.is_symlink()]
    return [file for file in files if file.read_bytes().startswith(b"\x7fELF")]


def pkg_config(user, tree, name):
    found = user.run(
        "pkg-config", "--cflags", "--libs", name, PKG_CONFIG_PATH=tree / "lib/pkgconfig"
    )
    return shlex.split(found)


def test_nothing_but_glibc_and_libgcc_comes_from_outside(user, tree):
    files = binaries(tree)
    assert len(files) > 10
    loaded = re.findall(r"=> (.*?)(?: \(0x.*)?$", user.run("ldd", *files), re.MULTILINE)
    outside = {Path(path).name for path in loaded if not path.startswith(str(tree))}
    assert [name for name in outside if not re.fullmatch(GLIBC, name)] == []
    paths = re.findall(r"r\w*path: \[(.*)\]", user.run("readelf", "--dynamic", *files))
    assert all(entry.startswith("$ORIGIN") for entry in ":".join(paths).split(":"))


def test_it_has_each_plugin_a_versioned_soname_and_the_licences(user, tree, build):
    def plugins(prefix):
        return sorted(file.name for file in prefix.glob("lib/samewise/*.so"))

    assert plugins(tree) == plugins(build)
    assert "soname: [libsamewise.so.1]" in user.run("readelf", "-d", tree / "lib/libsamewise.so")
    listed = (tree / "share/licenses/samewise/bundled/PACKAGES").read_text()
    assert all(f"\n{name}-" in listed for name in ("onednn", "libopenblas", "libstdcxx", "cli11"))
    assert "\nlibzip-" in listed and "\nopenssl-" in listed
    texts = [file.read_text() for file in tree.glob("share/licenses/samewise/bundled/libstdcxx/*")]
    for title in "GNU GENERAL PUBLIC LICENSE", "GCC RUNTIME LIBRARY EXCEPTION":
        assert any(text.lstrip().startswith(title) for text in texts)
    assert len(list(tree.rglob("COPYING.LIB.libquadmath"))) == len(list(tree.rglob("libquadmath*")))


def test_the_command_reads_and_writes_npz(user, model):
    np.savez_compressed(user.folder / "x.npz", x=np.load(user.folder / "x.npy"))
    user.run("samewise", "run", "model.onnx", "--input", "x.npz", "--output", "y.npz")
    assert np.array_equal(np.load(user.folder / "y.npz")["y"], model)


def test_a_licence_outlives_condas_cache_and_a_missing_one_is_an_error(tmp_path):
    licences = runpy.run_path(str(ROOT / "package/licences.py"))
    cache, environment = tmp_path / "cache", tmp_path / "env"
    (cache / "info/licenses").mkdir(parents=True)
    (cache / "info/licenses/LICENSE").write_text("free")
    (environment / "conda-meta").mkdir(parents=True)
    record = {"name": "cli11", "files": [], "extracted_package_dir": str(cache)}
    (environment / "conda-meta/cli11-2.json").write_text(json.dumps(record))
    licences["keep_licences"](environment)
    shutil.rmtree(cache)
    licences["copy_licences"](environment, set(), tmp_path)
    assert (tmp_path / "cli11/LICENSE").read_text() == "free"
    shutil.rmtree(environment / "share")
    with pytest.raises(SystemExit, match="no licence of cli11-2"):
        licences["copy_licences"](environment, set(), tmp_path)


def test_a_plugin_builds_against_a_prefix_with_a_comma(user, tree):
    prefix = user.folder / "a,b c"
    prefix.symlink_to(tree)
    user.run("samewise", "new", "mine")
    user.build("mine", f"-Dsamewise_DIR={prefix}/lib/cmake/samewise")
    assert "a,b c" in (user.folder / "build/CMakeFiles/samewise_mine.dir/link.txt").read_text()


def test_the_archive_holds_the_same_tree(new_user, tree, build, tmp_path):
    command = ["cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path / "packed"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    user = new_user(tmp_path)
    user.shell("tar xf packed/samewise-*.tar.gz && rm -r packed")
    (unpacked,) = tmp_path.iterdir()
    assert {file.relative_to(unpacked) for file in unpacked.rglob("*")} == {
        file.relative_to(tree) for file in tree.rglob("*")
    }
    user.run(
        unpacked / "bin/samewise", "conform", "--backends", "onednn,openblas", "--ops", "matmul"
    )
    shutil.rmtree(unpacked)


def test_a_host_with_the_systems_cpp_runtime_loads_every_plugin_and_runs_a_model(user, tree, model):
    user.build(Path(__file__).parent / "host")
    backends = ["onednn", "openblas", "legacy"]
    printed = user.run("build/host", "model.onnx", "x.npy", *backends)
    assert printed.count(" loaded\n") == len(list(tree.glob("lib/samewise/*.so")))
    assert re.search("caught .*absent.onnx", printed)
    assert re.search(r" /usr/lib\S*/libstdc\+\+\.so", printed)
    assert str(ENVIRONMENT.resolve()) not in printed
    for backend in backends:
        assert np.array_equal(np.load(user.folder / f"{backend}.npy"), model)


@pytest.mark.parametrize("order", ["theirs.so ours.so", "ours.so theirs.so"])
def test_two_cpp_runtimes_that_cannot_see_each_other_keep_their_streams(user, tree, order):
    """As when Python imports NumPy and Samewise."""
    source = """#include <sstream>
    extern "C" int works() {
      std::ostringstream narrow; std::wostringstream wide;
      narrow << 1.5 << 7; wide << 2.5;
      return narrow.str() == "1.57" && wide.str() == L"2.5";
    }"""
    (user.folder / "streams.cpp").write_text(source)
    (runtime,) = tree.glob("lib/samewise/bundled/libstdc++*")
    user.run("c++", "-shared", "-fPIC", "streams.cpp", "-o", "theirs.so")
    ours = [runtime, f"-Wl,-rpath,{runtime.parent}"]
    user.run("cc", "-shared", "-fPIC", "streams.cpp", *ours, "-o", "ours.so")
    script = "import ctypes, sys; print([ctypes.CDLL('./' + f).works() for f in sys.argv[1:] * 2])"
    assert user.run("python3", "-c", script, *order.split()) == "[1, 1, 1, 1]\n"


def test_a_c_frontend_builds_with_pkg_config_and_with_cmake(user, tree):
    source = ROOT / "examples/dense_layer.c"
    user.run("cc", source, *pkg_config(user, tree, "samewise"))
    (user.folder / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.20)\nproject(dense C)\nfind_package(samewise REQUIRED)\n"
        f'add_executable(dense "{source}")\ntarget_link_libraries(dense samewise::samewise)\n'
    )
    user.build(".")
    assert user.run("./a.out") == user.run("build/dense") == "y = [14, 0]\n"


@pytest.mark.parametrize("backend", ["onednn", "openblas", "reference"])
def test_a_c_program_forks_after_a_threaded_run(user, tree, backend):
    """The tree has GNU's OpenMP, which unlike the build's does nothing about a fork by itself."""
    assert list(tree.glob("lib/samewise/bundled/libgomp*"))
    user.run("cc", Path(__file__).parent / "host/forking.c", *pkg_config(user, tree, "samewise"))
    assert user.run("./a.out", backend).split() == ["256"] * 5


def test_a_plugin_that_crashes_in_the_trees_own_folder_is_only_unavailable(user, tree):
    (user.folder / "crash.c").write_text("void* sw_plugin_entry(void) { __builtin_trap(); }")
    user.run("cc", ROOT / "examples/dense_layer.c", *pkg_config(user, tree, "samewise"))
    plugin = tree / "lib/samewise/libsamewise_crash.so"
    user.run("cc", "-shared", "-fPIC", "crash.c", "-o", plugin)
    try:
        printed = user.shell("./a.out 2>&1")
    finally:
        plugin.unlink()
    assert '"crash" is unavailable: it crashed with SIGILL' in printed and "[14, 0]" in printed


# Makes a process read its /proc/self/cgroup and mountinfo from the working folder.
MOCK_CGROUP = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>
void* fopen(const char* path, const char* mode) {
  if (!strcmp(path, "/proc/self/cgroup") || !strcmp(path, "/proc/self/mountinfo")) path += 11;
  return ((void* (*)(const char*, const char*))dlsym(RTLD_NEXT, "fopen"))(path, mode);
}
void* fopen64(const char* path, const char* mode) { return fopen(path, mode); }
"""
COUNT_THREADS = """
import os, numpy, samewise
before = len(os.listdir("/proc/self/task"))
for backend in "onednn", "openblas", "reference":
    samewise.function(lambda x: x @ x, backends=backend)(numpy.ones((256, 256), "f"))
print(1 + len(os.listdir("/proc/self/task")) - before)
"""


# A runner that leaves its worker's arguments behind, of which the last is the thread count.
TELLS_THREADS = """
import pathlib
arguments = pathlib.Path("/proc/self/cmdline").read_text().split(chr(0))
pathlib.Path("threads").write_text(arguments[-2])
def prepare(model, device):
    raise NotImplementedError
"""


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_the_default_thread_count_respects_a_cpu_quota(user, tree):
    (user.folder / "mock.c").write_text(MOCK_CGROUP)
    user.run("cc", "-shared", "-fPIC", "-fno-builtin", "mock.c", "-ldl", "-o", "mock.so")
    (user.folder / "cgroup").write_text("0::/\n")
    (user.folder / "mountinfo").write_text("30 20 0:26 / . rw - cgroup2 cgroup2 rw\n")
    user.env.pop("OMP_NUM_THREADS", None)
    user.env |= {"LD_PRELOAD": "./mock.so", "PYTHONPATH": str(tree / "lib/python")}

    def threads(quota, **variables):
        (user.folder / "cpu.max").write_text(f"{quota} 100000\n")
        return int(user.run(sys.executable, "-B", "-c", COUNT_THREADS, **variables))

    assert [threads(100000), threads(150000), threads(100000, OMP_NUM_THREADS=2)] == [1, 2, 2]

    (user.folder / "tells.py").write_text(TELLS_THREADS)
    judge = "import samewise; samewise.conform('tells.py', ops='neg')"
    user.run(sys.executable, "-B", "-c", judge)
    assert (user.folder / "threads").read_text() == "1"


def test_a_plugin_builds_with_pkg_config(user, tree):
    flags = pkg_config(user, tree, "samewise-plugin")
    user.run("cc", "-shared", ROOT / "plugins/examples/legacy.c", *flags, "-lm", "-o", "plain.so")
    assert "conforms" in user.run("samewise", "conform", "--backends", "./plain.so", "--ops", "add")


@pytest.mark.parametrize("compiler", ["c++", "clang"])
def test_the_cpp_headers_compile_cleanly(user, tree, compiler):
    include = tree / "include"
    lines = [f"#include <{file.relative_to(include)}>\n" for file in include.rglob("*.hpp")]
    (user.folder / "all.cpp").write_text("".join(sorted(lines)))
    command = [compiler]
    if compiler == "clang":
        target = ENVIRONMENT / "x86_64-conda-linux-gnu"
        (gcc,) = ENVIRONMENT.glob(f"lib/gcc/{target.name}/*/crtbegin.o")
        command = [ENVIRONMENT / "bin/clang-22", f"--sysroot={target}/sysroot"]
        command.append(f"--gcc-install-dir={gcc.parent}")
    strict = ["-Wall", "-Wextra", "-Wno-missing-field-initializers", "-Werror", "-pedantic-errors"]
    user.run(*command, "-std=c++20", *strict, "-fsyntax-only", f"-I{include}", "all.cpp")


def test_openblas_builds_on_the_installed_sdk_alone(user):
    shutil.copytree(ROOT / "backends/openblas", user.folder / "source")
    user.build("source", f"-DOpenBLAS_ROOT={ENVIRONMENT}")
    plugin = "build/libsamewise_openblas.so"
    assert "conforms" in user.run(
        "samewise", "conform", "--backends", plugin, "--ops", "matmul,conv"
    )


def test_dev_bundles_from_an_environment_outside_the_checkout(new_user, tmp_path):
    (tmp_path / "bin").mkdir()
    for tool in ("cmake", "ninja"):
        (tmp_path / "bin" / tool).write_text('#!/bin/sh\necho "$@"\n')
        (tmp_path / "bin" / tool).chmod(0o755)
    (tmp_path / "checkout").mkdir()
    shutil.copy(ROOT / "dev", tmp_path / "checkout")
    printed = new_user(tmp_path).shell("checkout/dev build 2>&1", SAMEWISE_ENV=tmp_path)
    assert f"-DSAMEWISE_BUNDLE_FROM={tmp_path} " in printed
