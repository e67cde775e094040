"""The libraries export the ABI and nothing else."""

import re
import shutil
import subprocess
from pathlib import Path

INCLUDE = Path(__file__).parents[1] / "include"
LIB = Path(shutil.which("dense_layer")).parents[1] / "lib"


def binutils(tool, *arguments):
    program = shutil.which(f"x86_64-conda-linux-gnu-{tool}") or tool
    return subprocess.check_output([program, *arguments], text=True)


def exports(library):
    lines = binutils("nm", "--dynamic", "--defined-only", library).splitlines()
    return {line.split()[2].split("@")[0] for line in lines if line.split()[1] != "A"}


def test_core_exports_exactly_the_declared_functions():
    headers = "".join(path.read_text() for path in INCLUDE.glob("samewise/*.h"))
    declared = set(re.findall(r"^SW_EXPORT [^(]*\b(sw_\w+)\(", headers, re.MULTILINE))
    assert exports(LIB / "libsamewise.so") == declared - {"sw_plugin_entry"}


def test_core_loads_libzip_and_its_openssl_only_when_they_are_used():
    loaded = subprocess.check_output(["ldd", LIB / "libsamewise.so"], text=True)
    assert "libstdc++" in loaded and "libzip" not in loaded and "libcrypto" not in loaded


def test_a_plugin_exports_one_symbol_and_does_not_link_core():
    plugins = list(LIB.glob("samewise/*.so"))
    assert len(plugins) >= 2
    for plugin in plugins:
        assert exports(plugin) == {"sw_plugin_entry"}
        assert "libsamewise.so" not in binutils("readelf", "--dynamic", plugin)


def test_no_library_is_looked_for_in_the_working_directory():
    for file in [LIB / "libsamewise.so", *LIB.glob("samewise/*.so"), shutil.which("samewise")]:
        (path,) = re.findall(r"Library r\w*path: \[(.*)\]", binutils("readelf", "--dynamic", file))
        assert all(entry.startswith(("/", "$ORIGIN")) for entry in path.split(":"))
