"""Nests of tuples, lists and dicts, as a list of leaves and a hashable structure."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeAlias

from .errors import InvalidArgumentError

# None for a leaf. Else the type, and the children, the keys and children, or the fixed value.
Structure: TypeAlias = tuple[Any, ...] | None


def _is_sequence(kind: type) -> bool:
    return kind is tuple or kind is list or (issubclass(kind, tuple) and hasattr(kind, "_make"))


def flatten(tree: Any, is_leaf: Callable[[Any], bool], leaves: list[Any]) -> Structure:
    """Appends the leaves. What is neither a leaf nor a nest becomes part of the structure."""
    kind = type(tree)
    if _is_sequence(kind):
        return kind, tuple([flatten(child, is_leaf, leaves) for child in tree])
    if isinstance(tree, dict):
        children = [flatten(child, is_leaf, leaves) for child in tree.values()]
        return dict, tuple(children), tuple(tree)
    if is_leaf(tree):
        leaves.append(tree)
        return None
    # 0.0 equals -0.0, and a NaN nothing.
    return kind, tree.hex() if kind is float else tree


def unflatten(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, content = structure[:2]
    if kind is dict:
        return dict(zip(structure[2], [unflatten(child, leaves) for child in content], strict=True))
    if _is_sequence(kind):
        children = [unflatten(child, leaves) for child in content]
        return kind(children) if kind is tuple or kind is list else kind._make(children)
    return float.fromhex(content) if kind is float else content


def leaves_like(structure: Structure, tree: Any, what: str) -> list[Any]:
    """The leaves of a tree that must have that structure, though its dicts may be in any order."""
    if structure is None:
        return [tree]
    kind, content = structure[:2]
    pairs: list[tuple[Structure, Any]]
    if kind is dict and isinstance(tree, dict) and tree.keys() == set(structure[2]):
        pairs = [(child, tree[key]) for child, key in zip(content, structure[2], strict=True)]
    elif _is_sequence(kind) and _is_sequence(type(tree)) and len(tree) == len(content):
        pairs = list(zip(content, tree, strict=True))
    elif type(tree) is kind and isinstance(tree, Hashable) and tree == content:
        pairs = []
    else:
        wanted = unflatten(structure, iter(lambda: ..., None))
        raise InvalidArgumentError(f"{what} must be like {wanted!r}, but is {tree!r}")
    return [leaf for child, part in pairs for leaf in leaves_like(child, part, what)]
