"""The `options` of `torch.compile`."""

import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

import torch

from .. import _native
from .._options import Modes, Names, checked_int, make_engine, name_list
from ..errors import InvalidArgumentError

_WEIGHT_MODES = ("watched", "frozen", "inputs")


@dataclasses.dataclass(frozen=True)
class Options:
    backends: Names = None
    threads: int | None = None
    allow: Modes = None
    cached_shapes: int = 64
    weights: str = "watched"
    fallback: bool = True

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        known = [field.name for field in dataclasses.fields(cls)]
        for name in given.keys() - known:
            raise InvalidArgumentError(f"options: {name!r} is none of {', '.join(known)}")
        options = cls(**given)
        checked_int(options.cached_shapes, "cached_shapes", 1)
        if options.weights not in _WEIGHT_MODES:
            raise InvalidArgumentError(
                f"weights: {options.weights!r} is none of {', '.join(_WEIGHT_MODES)}"
            )
        return options

    @functools.cached_property
    def engine(self) -> _native.Engine:
        """Made at the first run, so that `diff` loads no plugin into this process."""
        # Unless they are named, an engine for the host's arrays leaves out a GPU's backends.
        names = self.backends or os.environ.get("SAMEWISE_BACKENDS") or None
        threads = self.threads or torch.get_num_threads()
        return _engine(
            tuple(name_list(names, "backends")), threads, *name_list(self.allow, "allow")
        )


@functools.cache
def _engine(backends: tuple[str, ...], threads: int, *allow: str) -> _native.Engine:
    """Graphs share it, and so its streams' memory."""
    return make_engine(backends, threads, allow).for_arrays(None)
