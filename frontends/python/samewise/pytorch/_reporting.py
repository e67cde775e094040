"""Says what is left to PyTorch, and where the rest runs."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch.fx import GraphModule, Node

from .._explanation import Explanation, Place
from ..errors import UnsupportedError
from ._lowering import source_line
from ._partition import DRAWS


class FallbackWarning(UserWarning):
    """PyTorch runs a part of a compiled graph."""


class _Observers(threading.local):
    places: list[Place] | None = None
    """Gets the places of all that this thread runs."""
    runner: Callable[[GraphModule, list[bool], Any], Any] | None = None
    """Runs each segment in Samewise's stead, given which inputs are weights, and the inputs."""


observers = _Observers()


@contextlib.contextmanager
def observing(name: str, observer: object) -> Iterator[None]:
    outer = getattr(observers, name)
    setattr(observers, name, observer)
    try:
        yield
    finally:
        setattr(observers, name, outer)


def left_places(left: Mapping[Node, str]) -> list[Place]:
    return [
        Place(source_line(node), str(node.target), "PyTorch", ("pytorch",), (reason,))
        for node, reason in left.items()
    ]


def _is_no_gap(place: Place) -> bool:
    """Drawing, reading a number and asserting are PyTorch's by design."""
    kinds = (
        "aten._assert",
        "aten.sym_",
        "aten._local_scalar_dense.",
        "run_and_save_rng",
        "run_with_rng",
    )
    return place.refusals == (DRAWS,) or place.op.startswith(kinds)


def report_left(places: list[Place], is_allowed: bool) -> None:
    firsts = {(p.op, p.refusals): p for p in reversed(places) if not _is_no_gap(p)}
    listed = "".join(f"\n  {p.op} at {p.node}: {p.refusals[0]}" for p in reversed(firsts.values()))
    if listed and not is_allowed:
        raise UnsupportedError(f"fallback is off, but PyTorch would have to run:{listed}")
    if listed:
        warnings.warn(f"Samewise leaves to PyTorch:{listed}", FallbackWarning, stacklevel=2)


def explain(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Explanation:
    """
    Calls the function, and says where each node of the compiled graphs ran, and why. It may be a
    compiled module, or any code that calls some, such as a training step.
    """
    places: list[Place] = []
    with observing("places", places):
        function(*args, **kwargs)
    return Explanation(places)
