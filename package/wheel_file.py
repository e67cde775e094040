"""Makes the wheel from a finished build, and prints its path.

usage: wheel_file.py BUILD FOLDER, with the Python of the build's environment

The package's folder in the wheel is an installed tree, with the Python files at its top.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from bundle import is_elf, newest_version, set_search_path
from distribution import STEM, write_dist_info

GLIBC = (2, 28)  # That of the environment's sysroot.
PYTHON = f"cp{sys.version_info.major}{sys.version_info.minor}"
TAG = f"{PYTHON}-{PYTHON}-manylinux_{GLIBC[0]}_{GLIBC[1]}_{platform.machine()}"


def install_package(build: Path, package: Path) -> None:
    command = ["cmake", "--install", str(build), "--strip", "--prefix", str(package)]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    libraries = package / "lib"
    if not (libraries / "python").exists():
        sys.exit(f"{build} was configured without the Python package")
    shutil.copytree(libraries / "python" / "samewise", package, dirs_exist_ok=True)
    shutil.move(libraries / "python" / "keras_samewise", package.parent)
    shutil.rmtree(libraries / "python")
    for module in package.glob("*.so"):
        set_search_path(module, {libraries, libraries / "samewise" / "bundled"})
    for file in package.rglob("*"):
        if file.is_symlink():  # A wheel holds no links, but the linker reads such a script too.
            target = file.readlink()
            file.unlink()
            file.write_text(f"INPUT({target})\n")
        elif is_elf(file) and newest_version(file, "GLIBC") > GLIBC:
            sys.exit(f"{file.name} needs a newer glibc than {TAG} promises")


def make_wheel(build: Path, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{STEM}-{TAG}.whl"
    with tempfile.TemporaryDirectory(dir=folder, prefix=".wheel-") as scratch:
        content = Path(scratch, "content")
        install_package(build, content / "samewise")
        (write_dist_info(content) / "WHEEL").write_text(
            f"Wheel-Version: 1.0\nGenerator: samewise\nRoot-Is-Purelib: false\nTag: {TAG}\n"
        )
        # A fixed date, so that equal builds give equal wheels.
        os.environ.setdefault("SOURCE_DATE_EPOCH", "0")
        pack = [sys.executable, "-m", "wheel", "pack", "--dest-dir", scratch, str(content)]
        subprocess.run(pack, check=True, stdout=subprocess.DEVNULL)
        os.replace(Path(scratch, wheel.name), wheel)
    return wheel


if __name__ == "__main__":
    print(make_wheel(Path(sys.argv[1]), Path(sys.argv[2]).resolve()))
