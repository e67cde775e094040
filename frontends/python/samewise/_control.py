"""Branches and loops. Each body is traced once, and may use any value of the function around it."""

from collections.abc import Callable, Iterable
from typing import Any

from . import _native
from ._arrays import has_type
from ._options import whole
from ._tree import Structure, flatten, leaves_like, unflatten
from ._value import Operand, Value, asarray, edges
from .errors import InvalidArgumentError


def values_of(tree: Any) -> tuple[list[Value], Structure]:
    """Each leaf but None, as a value."""
    leaves: list[Any] = []
    structure = flatten(tree, lambda leaf: leaf is not None, leaves)
    return [asarray(leaf) for leaf in leaves], structure


def nest_of(structure: Structure, natives: Iterable[_native.Value]) -> Any:
    return unflatten(structure, map(Value, natives))


def _edges_like(
    models: list[Value], structure: Structure, tree: Any, what: str
) -> list[_native.Value]:
    """A Python number takes the type of the value whose place it has."""
    pairs = zip(leaves_like(structure, tree, what), models, strict=True)
    return edges([asarray(leaf, None if has_type(leaf) else model.type) for leaf, model in pairs])


def cond(
    predicate: Operand, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """Runs one of two functions on the operands. Their results have the same types and shapes."""
    values: list[Value] = []
    structure: Structure = None

    def first(_: list[_native.Value]) -> list[_native.Value]:
        nonlocal values, structure
        values, structure = values_of(if_true(*operands))
        return edges(values)

    def second(_: list[_native.Value]) -> list[_native.Value]:
        return _edges_like(values, structure, if_false(*operands), "the second branch's result")

    results = _native.cond(edges([asarray(predicate)])[0], first, second)
    return nest_of(structure, results)


def while_loop(
    condition: Callable[[Any], Operand], step: Callable[[Any], Any], initial: Any
) -> Any:
    """Replaces the state by `step(state)` while `condition(state)` holds. It has no gradient."""
    values, structure = values_of(initial)

    def test(state: list[_native.Value]) -> list[_native.Value]:
        return edges([asarray(condition(nest_of(structure, state)))])

    def body(state: list[_native.Value]) -> list[_native.Value]:
        return _edges_like(values, structure, step(nest_of(structure, state)), "the step's result")

    return nest_of(structure, _native.while_loop(edges(values), test, body))


def scan(
    step: Callable[[Any, Any], tuple[Any, Any]],
    initial: Any,
    sequences: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """
    For each row along the sequences' first axis, `step(state, row)` gives the next state and an
    output. The result is the last state and the stacked outputs. With no sequence, give `length`.
    """
    values, structure = values_of(initial)
    rows, row_structure = values_of(sequences)
    if length is None and not rows:
        raise InvalidArgumentError("a scan needs a sequence or a length")
    output_structure: Structure = None

    def body(given: list[_native.Value]) -> list[_native.Value]:
        nonlocal output_structure
        result = step(nest_of(structure, given), nest_of(row_structure, given[len(values) :]))
        if not isinstance(result, tuple) or len(result) != 2:
            raise InvalidArgumentError(f"the step must give (state, output), but gave {result!r}")
        outputs, output_structure = values_of(result[1])
        return _edges_like(values, structure, result[0], "the step's state") + edges(outputs)

    steps = len(rows[0]) if length is None else whole(length, "length")
    results = _native.scan(edges(values), edges(rows), body, bool(reverse), steps)
    return nest_of(structure, results), nest_of(output_structure, results[len(values) :])
