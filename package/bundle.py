"""Makes installed files independent of the conda environment that they were built in.

Each library that they need from it is copied under a private soname. So a process that has already
loaded another libstdc++, OpenMP runtime or protobuf is not taken to have ours.
"""

import argparse
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

from elf import Elf, is_elf
from licences import copy_licences

# What libgcc_s has on every system with glibc 2.28.
COMMON_LIBGCC = (7, 0, 0)


def find_library(folder: Path, soname: str) -> Path | None:
    """The file that really has that soname, if there is one.

    conda-forge links libgomp.so.1 to LLVM's runtime, which aborts a process that starts two copies
    of it. GNU's own, which lies beside it, has no such rule.
    """
    if not (folder / soname).exists():
        return None
    files = [path.resolve() for path in [folder / soname, *sorted(folder.glob(f"{soname}.*"))]]
    return next((file for file in files if is_elf(file) and Elf(file).soname == soname), files[0])


def set_search_path(patchelf: Path, file: Path, folders: set[Path]) -> None:
    entries = sorted(f"$ORIGIN/{os.path.relpath(folder, file.parent)}" for folder in folders)
    change = ["--force-rpath", "--set-rpath", ":".join(entries)] if entries else ["--remove-rpath"]
    subprocess.run([patchelf, *change, file], check=True)


class Bundle:
    def __init__(self, environment: Path, strip: str, folder: Path, installed: list[Path]) -> None:
        self.environment = environment
        self.strip = strip
        self.folder = folder
        self.own = {file.name: file for file in installed}
        self.copies: dict[Path, Path] = {}  # By their source.

    def relink(self, file: Path, soname: str = "") -> None:
        """Points the file at private copies of the environment's libraries, and makes those."""
        elf = Elf(file)
        elf.weaken_unique_symbols()
        changes = ["--set-soname", soname] if soname else []
        folders = set()
        for name in elf.needed:
            # An exception must not meet two unwinders, so the system's is used where it will do.
            if name == "libgcc_s.so.1" and elf.newest_version("GCC") <= COMMON_LIBGCC:
                continue
            if name in self.own:
                folders.add(self.own[name].parent)
            elif source := find_library(self.environment / "lib", name):
                changes += ["--replace-needed", name, self.copy(source, name).name]
                folders.add(self.folder)
        patchelf = self.environment / "bin" / "patchelf"
        if changes:
            subprocess.run([patchelf, *changes, file], check=True)
        set_search_path(patchelf, file, folders)

    def copy(self, source: Path, soname: str) -> Path:
        if source not in self.copies:
            mark = hashlib.sha256(source.read_bytes()).hexdigest()[:8]
            copy = self.folder / soname.replace(".so", f"-samewise-{mark}.so", 1)
            self.copies[source] = copy
            subprocess.run([self.strip, "--strip-unneeded", "-o", copy, source], check=True)
            copy.chmod(0o755)
            self.relink(copy, copy.name)
        return self.copies[source]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environment", type=Path, required=True)
    parser.add_argument("--strip", required=True, help="the strip program")
    parser.add_argument("--libraries", type=Path, required=True, help="a folder to replace")
    parser.add_argument("--licences", type=Path, required=True, help="a folder to replace")
    parser.add_argument("installed", type=Path, nargs="+")
    given = parser.parse_args()

    for folder in (given.libraries, given.licences):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    binaries = sorted({file for file in given.installed if is_elf(file)})
    bundle = Bundle(given.environment, given.strip, given.libraries, binaries)
    for file in binaries:
        bundle.relink(file)
    copy_licences(given.environment, set(bundle.copies), given.licences)


if __name__ == "__main__":
    main()
