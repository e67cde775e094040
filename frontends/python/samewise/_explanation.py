"""Where the nodes of a model or a function run."""

import collections
from typing import NamedTuple

from ._text import joined_lines, printable


class Place(NamedTuple):
    node: str
    """The model's name for the node, or the line of Python that added it."""
    op: str
    where: str
    """In words: a backend, "a view", "folded into a constant", ..."""
    backends: tuple[str, ...]
    """Those that compute some of it in each run."""
    refusals: tuple[str, ...]
    """Why earlier backends declined it."""


class Explanation(tuple[Place, ...]):
    """The places in the graph's order. It prints as a table."""

    padding: str = ""
    """For a model that was given all its inputs: how a run on them is padded now, or why not."""

    @property
    def backends(self) -> dict[str, int]:
        """How many nodes each backend computes in a run."""
        return dict(collections.Counter(name for place in self for name in place.backends))

    def __repr__(self) -> str:
        rows = [Place("NODE", "OP", "PLACE", (), ()), *self]
        node_width = min(max(len(printable(row.node)) for row in rows), 48)
        op_width = max(len(row.op) for row in rows)
        lines = []
        for row in rows:
            lines.append(f"{printable(row.node):{node_width}}  {row.op:{op_width}}  {row.where}")
            lines += [f"    {refusal}" for refusal in row.refusals]
        shares = ", ".join(f"{name} ({count})" for name, count in self.backends.items())
        lines += ["", *([printable(self.padding)] if self.padding else [])]
        return joined_lines([*lines, f"backends: {shares or 'none computes a node in a run'}"])
