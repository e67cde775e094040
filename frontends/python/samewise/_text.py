"""Showing text that came from a model, a plugin or a file."""

from collections.abc import Iterable


def printable(line: str) -> str:
    """Control codes, and marks that reorder text, become escapes such as \\x1b."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)


def joined_lines(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))
