"""The options that many functions take, checked and put as the native module wants them."""

import errno
import operator
import os
from collections.abc import Iterable
from typing import TypeAlias

from . import _native
from ._plugins import context
from .errors import InvalidArgumentError, MissingFileError

PathLike: TypeAlias = str | os.PathLike[str]
Names: TypeAlias = PathLike | Iterable[PathLike] | None
Modes: TypeAlias = str | Iterable[str] | None

_MODE_BITS = {"tf32": 1, "bf16": 2, "transforms": 4, "nondeterministic": 8, "int8": 16}


def name_list(names: Names, what: str) -> list[str]:
    """One string may hold several names, split by commas, as on the command line."""
    if names is None:
        return []
    if isinstance(names, str):
        names = names.split(",")
    elif isinstance(names, os.PathLike):
        names = [names]
    listed = [name if isinstance(name, str) else os.path.abspath(name) for name in names]
    if any(not name or "\0" in name for name in listed):
        raise InvalidArgumentError(f"{what}: a name is empty or holds a NUL, in {listed!r}")
    return listed


def allow_bits(modes: Modes) -> int:
    bits = 0
    for mode in name_list(modes, "allow"):
        if mode not in _MODE_BITS:
            raise InvalidArgumentError(f"allow: {mode!r} is none of {', '.join(_MODE_BITS)}")
        bits |= _MODE_BITS[mode]
    return bits


def checked_int(number: int, what: str, least: int = 0, most: int = 2**63 - 1) -> int:
    if not least <= operator.index(number) <= most:
        raise InvalidArgumentError(f"{what} must be from {least} to {most}, but is {number}")
    return operator.index(number)


def thread_count(threads: int | None) -> int:
    return checked_int(threads or 0, "threads", most=4096)


def path_bytes(path: PathLike) -> bytes:
    encoded = os.fsencode(path)
    if not encoded or b"\0" in encoded:
        raise InvalidArgumentError(f"the path {path!r} is empty or holds a NUL")
    return encoded


def existing_path(path: PathLike) -> bytes:
    encoded = path_bytes(path)
    if not os.path.exists(encoded):
        raise MissingFileError(errno.ENOENT, os.strerror(errno.ENOENT), os.fspath(path))
    return encoded


def make_engine(backends: Names, threads: int | None, allow: Modes) -> _native.Engine:
    names = name_list(backends, "backends")
    return _native.Engine(context(), names, thread_count(threads), allow_bits(allow))
