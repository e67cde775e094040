"""Where a module turns a tensor or a size into a Python value, which a trace keeps."""

import linecache
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import torch

from ._native import ReadKind
from ._text import printable

_CONDITIONS = {"__bool__", "is_nonzero", "equal", "allclose", "__contains__"}
_NUMBERS = {"item", "tolist", "numpy", "__array__", "__int__", "__float__", "__index__"}
_PIECES = {"unbind", "split"}  # A loop over a tensor calls the first.
_SIZES = {"size", "shape", "numel", "nelement"}
_LIBRARIES = {"torch", "samewise", "onnxscript", "onnx_ir", "sympy"}


@dataclass
class Read:
    kind: ReadKind
    module: str
    source_line: str
    values: list[Any] = field(default_factory=list)
    """One for each time that the place was reached."""


def user_frame(frames: Iterable[tuple[FrameType, int]]) -> tuple[FrameType, int] | None:
    """The first that is neither PyTorch's, its exporter's nor ours."""
    for frame, line in frames:
        if str(frame.f_globals.get("__name__")).partition(".")[0] not in _LIBRARIES:
            return frame, line
    return None


def line_text(frame: FrameType, number: int) -> str:
    path = frame.f_code.co_filename
    code = linecache.getline(path, number).strip()
    return printable(f"{os.path.basename(path)}:{number}" + (f": {code}" if code else ""))


class ReadWatch(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """
    Records the reads of a run under TorchScript's tracer, in which sizes are tensors too.

    At the places in `frozen` it answers with those values instead, or if there are none, with the
    opposite of each condition.
    """

    def __init__(self, module: Any, frozen: Mapping[str, Sequence[Any]]) -> None:
        super().__init__()
        self.reads: dict[str, Read] = {}
        self._frozen = frozen
        self._paths = {id(part): path for path, part in module.named_modules()}
        self._sizes: dict[int, Any] = {}  # Kept alive, so that their ids stay theirs.

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")  # type: ignore[attr-defined]
        tensors = [arg for arg in args if isinstance(arg, torch.Tensor)]
        of_sizes = bool(tensors) and all(id(tensor) in self._sizes for tensor in tensors)
        if name in _CONDITIONS:
            return self._answer(ReadKind.size_branch if of_sizes else ReadKind.branch, result)
        if name in _NUMBERS or name == "__len__":
            is_size = of_sizes or name == "__len__"
            return self._answer(ReadKind.size if is_size else ReadKind.number, result)
        if name in _PIECES:
            return tuple(result[i] for i in range(self._answer(ReadKind.size, len(result))))
        if name in _SIZES or of_sizes:
            self._sizes.update((id(x), x) for x in _listed(result))
        return result

    def _answer(self, kind: ReadKind, value: Any) -> Any:
        frames = list(traceback.walk_stack(sys._getframe()))
        found = user_frame(frames)
        if found is None:
            return value
        frame, line = found
        place = f"{frame.f_code.co_filename!a}:{line}:{frame.f_lasti}"
        if place not in self.reads:
            owners = (self._paths.get(id(f.f_locals.get("self"))) for f, _ in frames)
            path = next((owner for owner in owners if owner is not None), "")
            self.reads[place] = Read(kind, path, line_text(frame, line))
        seen = self.reads[place].values
        seen.append(value)
        given = self._frozen.get(place)
        if given is None:
            return value
        return given[min(len(seen), len(given)) - 1] if given else not value


def _listed(result: Any) -> Sequence[Any]:
    return result if isinstance(result, tuple) else [result]
