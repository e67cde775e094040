"""Makes the wheel from a finished build, and prints its path.

usage: wheel_file.py BUILD FOLDER, with the Python of the build's environment

The package's folder in the wheel is an installed tree, with the Python files at its top.
"""

import base64
import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from bundle import set_search_path
from distribution import STEM, write_dist_info
from elf import Elf, is_elf

GLIBC = (2, 28)  # That of the environment's sysroot.
PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
TAG = f"{PYTHON}-{PYTHON}-manylinux_{GLIBC[0]}_{GLIBC[1]}_{platform.machine()}"


def install_package(build: Path, package: Path) -> None:
    command = ["cmake", "--install", str(build), "--strip", "--prefix", str(package)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    libraries = package / "lib"
    (libraries / "samewise" / "libsamewise_cuda.so").unlink(missing_ok=True)
    if not (libraries / "python").exists():
        sys.exit(f"{build} was configured without the Python package")
    shutil.copytree(libraries / "python" / "samewise", package, dirs_exist_ok=True)
    shutil.rmtree(libraries / "python")
    for module in package.glob("*.so"):
        patchelf = Path(sys.executable).with_name("patchelf")
        set_search_path(patchelf, module, {libraries, libraries / "samewise" / "bundled"})
    for file in package.rglob("*"):
        if file.is_symlink():  # A wheel holds no links, but the linker reads such a script too.
            target = file.readlink()
            file.unlink()
            file.write_text(f"INPUT({target})\n")
        elif is_elf(file) and Elf(file).newest_version("GLIBC") > GLIBC:
            sys.exit(f"{file.name} needs a newer glibc than {TAG} promises")


def pack(folder: Path, wheel: Path) -> None:
    record = f"{STEM}.dist-info/RECORD"
    lines = []
    with zipfile.ZipFile(wheel, "w") as archive:

        def add(name: str, content: bytes, mode: int) -> None:
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (0o100000 | mode) << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)

        for file in sorted(file for file in folder.rglob("*") if file.is_file()):
            name, content = file.relative_to(folder).as_posix(), file.read_bytes()
            add(name, content, 0o755 if file.stat().st_mode & 0o100 else 0o644)
            digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
            lines.append(f"{name},sha256={digest.decode()},{len(content)}\n")
        add(record, "".join([*lines, f"{record},,\n"]).encode(), 0o644)


def make_wheel(build: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{STEM}-{TAG}.whl"
    with tempfile.TemporaryDirectory(dir=folder, prefix=".wheel-") as scratch:
        content = Path(scratch, "content")
        install_package(build, content / "samewise")
        (write_dist_info(content) / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: samewise\nRoot-Is-Purelib: false\nTag: {TAG}\n"
        )
        pack(content, Path(scratch, wheel.name))
        os.replace(Path(scratch, wheel.name), wheel)
    return wheel


if __name__ == "__main__":
    print(make_wheel(Path(sys.argv[1]), Path(sys.argv[2]).resolve()))
