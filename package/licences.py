"""Gathers the licences of the conda packages whose code an installed tree holds.

As a program, `licences.py ENVIRONMENT` copies every package's into a new environment, since most
are only in conda's cache, which may be cleaned.
"""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

# These are compiled into Samewise's own files.
COMPILED_IN = {"cli11", "dlpack", "libboost-headers", "nanobind", "nlohmann_json", "numpy"}
# GCC's packages hold only the exception to the GPL that their runtime libraries have.
GPL = Path(__file__).with_name("GPL-3.0.txt")
# One of them, which OpenBLAS needs through libgfortran, has another licence than its package says.
QUADMATH_LICENCE = Path(__file__).with_name("LGPL-2.1.txt")


def kept_folder(environment: Path, package: dict[str, Any]) -> Path:
    return environment / "share" / "samewise-licences" / str(package["name"])


def cached_folder(package: dict[str, Any]) -> Path | None:
    unpacked = package.get("extracted_package_dir") or package.get("link", {}).get("source")
    return folder if unpacked and (folder := Path(unpacked, "info", "licenses")).is_dir() else None


def keep_licences(environment: Path) -> None:
    for record in (environment / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if folder := cached_folder(package):
            shutil.copytree(folder, kept_folder(environment, package), dirs_exist_ok=True)


def licence_files(environment: Path, package: dict[str, Any]) -> dict[Path, Path]:
    """By their names in the package's folder of licences."""
    kept = kept_folder(environment, package)
    if folder := kept if kept.is_dir() else cached_folder(package):
        return {file.relative_to(folder): file for file in folder.rglob("*") if file.is_file()}
    listed = [Path(name) for name in package["files"] if "license" in name.lower()]
    return {Path(name.name): environment / name for name in listed}


def copy_licences(environment: Path, libraries: set[Path], folder: Path) -> None:
    lines = [
        "Samewise holds code of these conda-forge packages, whose recipes name its source.",
        "",
    ]
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        files = [environment / name for name in package["files"] if ".so" in name]
        bundled = [file for file in files if not file.is_symlink() and file.resolve() in libraries]
        if not bundled and package["name"] not in COMPILED_IN:
            continue
        lines.append(f"{record.stem}: {package.get('license')}")
        texts = licence_files(environment, package)
        if not texts:
            sys.exit(
                f"error: no licence of {record.stem} was found, so it may not be bundled; "
                f"remove {environment}, and it is made anew with the licences"
            )
        if "GPL-3.0" in str(package.get("license")):
            texts[Path("COPYING3")] = GPL
        if any(file.name.startswith("libquadmath") for file in bundled):
            texts[Path("COPYING.LIB.libquadmath")] = QUADMATH_LICENCE
        for name, source in texts.items():
            target = folder / package["name"] / name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    (folder / "PACKAGES").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    keep_licences(Path(sys.argv[1]))
