"""A sum of no terms may leave its output unwritten, which the zeros of a new process hide."""

import ctypes
from typing import Any


def has_empty_input(calls: list[list[Any]]) -> bool:
    return any(x.size == 0 for x in calls[-1])


def fill_new_memory(byte: int) -> None:
    """As MALLOC_PERTURB_ does, so that a result that is never written shows. 0 stops it."""
    getattr(ctypes.CDLL(None), "mallopt", lambda *_: None)(-6, byte)
