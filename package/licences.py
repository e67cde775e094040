"""Gathers the licences of the conda packages whose code an installed tree holds."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

# These are compiled into Samewise's own files.
COMPILED_IN = {"cli11", "dlpack", "libboost-headers", "nanobind", "nlohmann_json", "numpy"}


def licence_files(environment: Path, package: dict[str, Any]) -> dict[Path, Path]:
    """By their names in the package's folder of licences. Most are only in conda's cache."""
    unpacked = package.get("extracted_package_dir") or package.get("link", {}).get("source")
    if unpacked and (folder := Path(unpacked, "info", "licenses")).is_dir():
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
        is_bundled = any(not file.is_symlink() and file.resolve() in libraries for file in files)
        if not is_bundled and package["name"] not in COMPILED_IN:
            continue
        lines.append(f"{record.stem}: {package.get('license')}")
        texts = licence_files(environment, package)
        if not texts:
            print(f"warning: conda's cache has no licence of {record.stem}", file=sys.stderr)
        for name, source in texts.items():
            target = folder / package["name"] / name
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    (folder / "PACKAGES").write_text("\n".join(lines) + "\n")
