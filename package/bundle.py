"""Makes installed files independent of the conda environment that they were built in.

Each library that they need from it is copied under a private soname. So a process that has already
loaded another libstdc++, OpenMP runtime or protobuf still loads ours. Run it with the environment's
Python.
"""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from elftools.elf.elffile import ELFFile
from elftools.elf.enums import ENUM_ST_INFO_BIND as BINDINGS
from licences import copy_licences

# What libgcc_s has on every system with glibc 2.28.
COMMON_LIBGCC = (7, 0, 0)


def is_elf(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def patchelf(*arguments: str | Path) -> list[str]:
    """Runs the one beside this Python, and gives the lines that it prints."""
    command = [Path(sys.executable).with_name("patchelf"), *arguments]
    return subprocess.check_output(command, text=True).splitlines()


def newest_version(path: Path, family: str) -> tuple[int, ...]:
    """The newest symbol version that it needs: (2, 28) for "GLIBC" and GLIBC_2.28."""
    with path.open("rb") as file:
        tables = ELFFile(file).iter_sections("SHT_GNU_verneed")
        names = [v.name for table in tables for _, needs in table.iter_versions() for v in needs]
    found = re.findall(rf"\b{family}_([\d.]+)", " ".join(names))
    return max((tuple(map(int, version.split("."))) for version in found), default=())


def weaken_unique_symbols(path: Path) -> None:
    """Lets its "unique" symbols follow the ordinary rules of lookup.

    The loader gives a unique symbol one definition in the whole process, even between libraries
    that cannot see each other. Two copies of libstdc++ would then share some of their locale
    facets' ids and not others, and a stream in either would crash.
    """
    with path.open("r+b") as file:
        (table,) = ELFFile(file).iter_sections("SHT_DYNSYM")
        symbols = bytearray(table.data())
        # The binding is the high half of a symbol's fifth byte. STB_LOOS is STB_GNU_UNIQUE.
        for at in range(4, len(symbols), table["sh_entsize"]):
            if symbols[at] >> 4 == BINDINGS["STB_LOOS"]:
                symbols[at] = BINDINGS["STB_WEAK"] << 4 | symbols[at] & 0xF
        file.seek(table["sh_offset"])
        file.write(symbols)


def find_library(folder: Path, soname: str) -> Path | None:
    """The file that really has that soname, if there is one.

    conda-forge links libgomp.so.1 to LLVM's runtime, which aborts a process that starts two copies
    of it. GNU's own, which lies beside it, has no such rule.
    """
    if not (folder / soname).exists():
        return None
    files = [path.resolve() for path in [folder / soname, *sorted(folder.glob(f"{soname}.*"))]]
    named = (file for file in files if is_elf(file) and soname in patchelf("--print-soname", file))
    return next(named, files[0])


def set_search_path(file: Path, folders: set[Path]) -> None:
    entries = sorted(f"$ORIGIN/{os.path.relpath(folder, file.parent)}" for folder in folders)
    change = ["--force-rpath", "--set-rpath", ":".join(entries)] if entries else ["--remove-rpath"]
    patchelf(*change, file)


class Bundle:
    def __init__(self, environment: Path, strip: str, folder: Path, installed: list[Path]) -> None:
        self.environment = environment
        self.strip = strip
        self.folder = folder
        self.own = {file.name: file for file in installed}
        self.copies: dict[Path, Path] = {}  # By their source.

    def relink(self, file: Path, soname: str = "") -> None:
        """Points the file at private copies of the environment's libraries, and makes those."""
        weaken_unique_symbols(file)
        changes = ["--set-soname", soname] if soname else []
        folders = set()
        for name in patchelf("--print-needed", file):
            # An exception must not meet two unwinders, so the system's is used where it will do.
            if name == "libgcc_s.so.1" and newest_version(file, "GCC") <= COMMON_LIBGCC:
                continue
            if name in self.own:
                folders.add(self.own[name].parent)
            elif source := find_library(self.environment / "lib", name):
                changes += ["--replace-needed", name, self.copy(source, name).name]
                folders.add(self.folder)
        if changes:
            patchelf(*changes, file)
        set_search_path(file, folders)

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
