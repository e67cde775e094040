"""The hooks through which pip builds Samewise (PEP 517).

PyPI has neither the compiler nor the libraries, so they come from conda-forge, as for ./dev. The
wheel carries what it needs of them, and the environment is not used again.
"""

import io
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from distribution import METADATA, ROOT, STEM, write_dist_info


def environment_file() -> str:
    """environment.yml without the tools for tests, and with the Python that is being served."""
    text = (ROOT / "environment.yml").read_text()
    for_building = text[: text.index("  # Tests and checks.")]
    (numpy,) = re.findall(r"^  - numpy\b.*\n", text, re.MULTILINE)
    return f"{for_building}{numpy}  - python={sys.version_info.major}.{sys.version_info.minor}\n"


def make_environment() -> Path:
    wanted = environment_file()

    def is_ready(folder: Path) -> bool:
        record = folder / "environment.yml"
        return record.exists() and record.read_text() == wanted

    folder = ROOT / ".env"
    if folder.exists() and not is_ready(folder):  # It is ./dev's.
        folder = ROOT / "build" / "wheel-environment"
    if not is_ready(folder):
        shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(ROOT / "build" / "wheel", ignore_errors=True)
        with tempfile.NamedTemporaryFile("w", suffix=".yml") as file:
            print(wanted, file=file, flush=True)
            script = ROOT / "cmake" / "create_environment.py"
            subprocess.run([sys.executable, script, file.name, folder], check=True)
        subprocess.run([sys.executable, "-B", ROOT / "package" / "licences.py", folder], check=True)
        (folder / "environment.yml").write_text(wanted)
    return folder


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    found = f"{platform.python_implementation()} on {platform.system()} {platform.machine()}"
    if found != "CPython on Linux x86_64":
        sys.exit(f"Samewise needs CPython on Linux x86_64, but this is {found}")
    # pip points these at its own packages, which the environment's Python must not see.
    variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    variables |= {"SAMEWISE_ENV": str(make_environment()), "SAMEWISE_PRESET": "wheel"}
    command = ["bash", str(ROOT / "dev"), "wheel", wheel_directory]
    return Path(subprocess.check_output(command, env=variables, text=True).strip()).name


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    return write_dist_info(Path(metadata_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Packs the files that git tracks."""
    names = subprocess.check_output(["git", "ls-files", "-z"], cwd=ROOT, text=True).split("\0")
    path = Path(sdist_directory, f"{STEM}.tar.gz")
    with tarfile.open(path, "w:gz") as archive:
        for name in filter(None, names):
            archive.add(ROOT / name, f"{STEM}/{name}")
        entry = tarfile.TarInfo(f"{STEM}/PKG-INFO")
        entry.size = len(METADATA)
        archive.addfile(entry, io.BytesIO(METADATA))
    return path.name
