"""Installs an environment file with py-rattler, for machines that have no conda of any kind.

usage: create_environment.py FILE PREFIX
"""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import yaml
from rattler import VirtualPackage, install, solve


def match_spec(dependency: str) -> str:
    """Rewrites conda's "name=1.2=build" as "name 1.2.* build"."""
    name, *rest = dependency.split("=")
    if rest:
        rest[0] = rest[0].removesuffix(".*") + ".*"
    return " ".join([name, *rest])


async def create(file: Path, prefix: Path) -> None:
    environment = yaml.safe_load(file.read_text())
    dependencies = environment["dependencies"]
    records = await solve(
        environment["channels"],
        [match_spec(dependency) for dependency in dependencies if isinstance(dependency, str)],
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, target_prefix=prefix, show_progress=sys.stderr.isatty())
    for section in dependencies:
        if isinstance(section, dict):
            pip = [prefix / "bin" / "python", "-m", "pip", "install", "--quiet", *section["pip"]]
            subprocess.run(pip, check=True)


if __name__ == "__main__":
    asyncio.run(create(Path(sys.argv[1]), Path(sys.argv[2])))
    # The library's threads can still be running, and would crash the interpreter's shutdown.
    os._exit(0)
