"""The Python distribution's name and metadata, from pyproject.toml and CMakeLists.txt."""

import re
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
(VERSION,) = re.findall(r"project\(\w+ VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
STEM = f"{PROJECT['name']}-{VERSION}"


def metadata() -> bytes:
    lines = [
        "Metadata-Version: 2.4",
        f"Name: {PROJECT['name']}",
        f"Version: {VERSION}",
        f"Summary: {PROJECT['description']}",
        f"License-Expression: {PROJECT['license']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        "Description-Content-Type: text/markdown",
        *(f"Requires-Dist: {needed}" for needed in PROJECT["dependencies"]),
    ]
    for extra, requirements in PROJECT["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {needed}; extra == "{extra}"' for needed in requirements]
    return "\n".join([*lines, "", Path(ROOT, PROJECT["readme"]).read_text("utf-8")]).encode()


def write_dist_info(parent: Path) -> Path:
    """Writes all of the .dist-info folder that does not depend on the build."""
    folder = parent / f"{STEM}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_bytes(metadata())
    scripts = "".join(f"{name} = {target}\n" for name, target in PROJECT["scripts"].items())
    (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")
    return folder
