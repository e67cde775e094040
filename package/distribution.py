"""The Python distribution's name and metadata, from pyproject.toml and CMakeLists.txt."""

import re
import tomllib
from pathlib import Path

from pyproject_metadata import StandardMetadata

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
(VERSION,) = re.findall(r"project\(\w+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
STEM = f"{PROJECT['name']}-{VERSION}"
_FIELDS = {"project": PROJECT | {"version": VERSION, "dynamic": []}}
METADATA = bytes(StandardMetadata.from_pyproject(_FIELDS, ROOT).as_rfc822())


def write_dist_info(parent: Path) -> Path:
    """Writes all of the .dist-info folder that does not depend on the build."""
    folder = parent / f"{STEM}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_bytes(METADATA)
    with (folder / "entry_points.txt").open("w") as file:
        groups = {"console_scripts": PROJECT["scripts"], **PROJECT["entry-points"]}
        for group, targets in groups.items():
            file.write(f"[{group}]\n")
            file.writelines(f"{name} = {target}\n" for name, target in targets.items())
    return folder
