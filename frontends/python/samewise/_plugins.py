"""Finding backends: beside the library, on SAMEWISE_PLUGIN_PATH, and in installed wheels."""

import functools
import importlib.util
import os
import warnings
from dataclasses import dataclass
from pathlib import Path

from . import _native


@dataclass(frozen=True)
class Backend:
    """A plugin that was found. `reason` says why it is unavailable, if it is."""

    name: str
    version: str
    path: str
    devices: tuple[str, ...]
    reason: str | None
    default: bool
    """Whether it is used without being named."""

    @property
    def available(self) -> bool:
        return self.reason is None


def backends() -> list[Backend]:
    """Lists every plugin, the most preferred first. One that crashes as it loads is unavailable."""
    return list(_listed())


@functools.cache
def _listed() -> tuple[Backend, ...]:
    context()  # It fixes which plugins this process finds.
    return tuple(Backend(**fields) for fields in _native.backends())


def prefix() -> Path:
    """The folder that holds Samewise's bin/, lib/ and include/."""
    return Path(os.fsdecode(_native.library_path())).resolve().parents[1]


def _wheel_folders() -> list[str]:
    from importlib.metadata import entry_points  # Slow to import.

    folders: list[str] = []
    for entry in entry_points(group="samewise.backends"):
        try:
            spec = importlib.util.find_spec(entry.module)
        except ImportError:
            spec = None
        library = f"libsamewise_{entry.name}.so"
        places = spec.submodule_search_locations if spec else None
        found = [os.path.abspath(place) for place in places or () if Path(place, library).exists()]
        if not found:
            message = f'backend "{entry.name}" is left out: no package {entry.module} has {library}'
            warnings.warn(message, stacklevel=2)
        folders += found
    return folders


@functools.cache
def add_wheel_plugins() -> None:
    """Extends SAMEWISE_PLUGIN_PATH, which the workers of `conform` and `diff` read too."""
    if folders := _wheel_folders():
        listed = os.environ.get("SAMEWISE_PLUGIN_PATH", "").split(":")
        os.environ["SAMEWISE_PLUGIN_PATH"] = ":".join(dict.fromkeys(filter(None, listed + folders)))


@functools.cache
def context() -> _native.Context:
    add_wheel_plugins()
    return _native.Context()
