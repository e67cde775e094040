"""Where the nodes of a model or a function run."""

import collections
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ._text import joined_lines, printable

_KINDS = {1: "computed", 2: "folded", 3: "view", 4: "nowhere", 5: "copy", 6: "control"}


@dataclass(frozen=True)
class Place:
    """One op. A node of a model may become several, or none if it is shape arithmetic."""

    node: str
    """The model's name for the node, or the line of Python that added it."""
    op: str
    kind: str
    """One of "computed", "folded" (done once), "view", "copy", "control" and "nowhere"."""
    backend: str
    depth: int
    """How many branches and loops it is inside."""
    refusals: Mapping[str, str]
    """Why each earlier backend declined it."""


class Explanation(tuple[Place, ...]):
    """The places in the graph's order. It prints as a table."""

    @classmethod
    def of(cls, entries: Iterable[tuple[Any, ...]]) -> "Explanation":
        return cls(
            Place(node, op, _KINDS.get(kind, "unknown"), backend, depth, dict(refusals))
            for node, op, kind, backend, depth, refusals in entries
        )

    @property
    def backends(self) -> dict[str, int]:
        """How many ops each backend computes in a run."""
        return dict(collections.Counter(p.backend for p in self if p.kind == "computed"))

    def __repr__(self) -> str:
        nodes = ["  " * place.depth + printable(place.node) for place in self]
        node_width = min(max(map(len, ["NODE", *nodes])), 48)
        op_width = max((len(place.op) for place in self), default=0)
        lines = [f"{'NODE':{node_width}}  {'OP':{op_width}}  PLACE"]
        for node, place in zip(nodes, self, strict=True):
            where = place.backend if place.kind == "computed" else place.kind
            lines.append(f"{node:{node_width}}  {place.op:{op_width}}  {where}")
            lines += [f"    {name} declined: {why}" for name, why in place.refusals.items()]
        shares = ", ".join(f"{name} ({count})" for name, count in self.backends.items())
        return joined_lines([*lines, "", f"backends: {shares or 'none computes an op in a run'}"])
