"""Imported first: says so if the native module is for another Python, which Python itself would
report as a circular import."""

import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

_folder = Path(__file__).parent
if not any((_folder / f"_native{suffix}").exists() for suffix in EXTENSION_SUFFIXES):
    _found = ", ".join(sorted(file.name for file in _folder.glob("_native*.so")))
    raise ImportError(
        f"{_folder} was not built for Python {sys.version_info.major}.{sys.version_info.minor}: "
        f"it has {_found or 'no native module'}. Install Samewise with this Python's pip"
    )
