"""
Branches and loops. Each body is traced once, and may use any value of the function around it.
Outside a trace they are Python's own.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import _bounds, _native, _trace
from ._arrays import has_type
from ._eager import asarray
from ._options import checked_int
from ._tree import Structure, flatten, leaves_like, unflatten
from ._value import Operand, Value, call, edges
from .errors import InvalidArgumentError


def values_of(tree: Any) -> tuple[list[Value], Structure]:
    """Each leaf but None, as a value."""
    leaves: list[Any] = []
    structure = flatten(tree, lambda leaf: leaf is not None, leaves)
    return [asarray(leaf) for leaf in leaves], structure


def _values(natives: Iterable[_native.Value]) -> list[Value]:
    return list(map(Value, natives))


def nest_of(structure: Structure, natives: Iterable[_native.Value]) -> Any:
    return unflatten(structure, map(Value, natives))


def _values_like(models: list[Value], structure: Structure, tree: Any, what: str) -> list[Value]:
    """A Python number takes the type of the value whose place it has."""
    pairs = zip(leaves_like(structure, tree, what), models, strict=True)
    return [asarray(leaf, None if has_type(leaf) else model.type) for leaf, model in pairs]


def _edges_like(
    models: list[Value], structure: Structure, tree: Any, what: str
) -> list[_native.Value]:
    return edges(_values_like(models, structure, tree, what))


def cond(
    predicate: Operand, if_true: Callable[..., Any], if_false: Callable[..., Any], *operands: Any
) -> Any:
    """Runs one of two functions on the operands. Their results have the same types and shapes."""
    if _trace.state.trace is None:
        values, structure = values_of((if_true if predicate else if_false)(*operands))
        return unflatten(structure, iter(values))
    (chooser,) = edges([asarray(predicate)])
    first = _native.Body(_trace.current().graph)
    with _bounds.collecting() as first_checks:
        values, structure = values_of(if_true(*operands))
    second = _native.Body(_trace.current().graph)
    with _bounds.collecting() as second_checks:
        others = _edges_like(values, structure, if_false(*operands), "the second branch's result")
    first.give(edges(values))
    second.give(others)
    for body, checks in (first, first_checks), (second, second_checks):
        body.give(edges(_bounds.extremes_of(checks)))
        (second if body is first else first).give(edges([_bounds.no_extremes() for _ in checks]))
    results = _native.control("cond", [chooser], [first, second], {})
    _bounds.pass_on(first_checks + second_checks, _values(results[len(values) :]))
    return nest_of(structure, results)


def while_loop(
    condition: Callable[[Any], Operand], step: Callable[[Any], Any], initial: Any
) -> Any:
    """Replaces the state by `step(state)` while `condition(state)` holds. It has no gradient."""
    values, structure = values_of(initial)
    if _trace.state.trace is None:
        while condition(state := unflatten(structure, iter(values))):
            values = _values_like(values, structure, step(state), "the step's result")
        return state
    test = _native.Body(_trace.current().graph)
    with _bounds.collecting() as test_checks:
        goes_on = asarray(condition(nest_of(structure, test.parameters(edges(values), 0))))
    body = _native.Body(_trace.current().graph)
    with _bounds.collecting() as checks:
        result = step(nest_of(structure, body.parameters(edges(values), 0)))
        body.give(_edges_like(values, structure, result, "the step's result"))
    # The step's extremes are carried too. The loop stops at a bad index, or it might never end.
    extremes = edges([_bounds.no_extremes() for _ in checks])
    body.give(edges(_bounds.extremes_of(checks)))
    body.parameters(extremes, 0)
    stoppers = test_checks + _bounds.with_extremes(checks, _values(test.parameters(extremes, 0)))
    if stoppers and goes_on.type == "bool":
        goes_on &= _bounds.all_pass(stoppers)
    test.give(edges([goes_on]))
    carried = edges(values) + extremes
    results = _native.control("while", carried, [test, body], {"carried": len(carried)})
    _bounds.pass_on(checks, _values(results[len(values) :]))
    if test_checks:  # Only the last test can have met a bad index. This adds its checks out here.
        condition(nest_of(structure, results))
    return nest_of(structure, results)


def _checked(result: Any) -> tuple[Any, Any]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise InvalidArgumentError(f"the step must give (state, output), but gave {result!r}")
    return result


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
    steps = len(rows[0]) if length is None else checked_int(length, "length")
    if _trace.state.trace is None:
        if steps == 0 or any(len(row) != steps for row in rows):
            raise InvalidArgumentError("outside a trace, a scan needs one length of at least 1")
        given = []
        for t in reversed(range(steps)) if reverse else range(steps):
            place = np.array(t)  # As a number, it would take a program for each step.
            row = unflatten(row_structure, (call("take", x, place, 0, "clamp")[0] for x in rows))
            state, output = _checked(step(unflatten(structure, iter(values)), row))
            values = _values_like(values, structure, state, "the step's state")
            given.append(values_of(output))
        columns = zip(*(outputs for outputs, _ in given[:: -1 if reverse else 1]), strict=True)
        stacks = (call("stack", column, 0)[0] for column in columns)
        return unflatten(structure, iter(values)), unflatten(given[0][1], stacks)
    attributes = {"carried": len(values), "sequences": len(rows), "length": steps}
    attributes["reverse"] = 1 if reverse else 0
    _trace.current().record("scan", attributes)
    body = _native.Body(_trace.current().graph)
    state = nest_of(structure, body.parameters(edges(values), 0))
    with _bounds.collecting() as checks:
        result = _checked(step(state, nest_of(row_structure, body.parameters(edges(rows), 1))))
    outputs, output_structure = values_of(result[1])
    outputs += _bounds.extremes_of(checks)
    body.give(_edges_like(values, structure, result[0], "the step's state") + edges(outputs))
    results = _native.control("scan", edges(values + rows), [body], attributes)
    _bounds.pass_on(
        checks, [each.max(0) for each in _values(results[len(results) - len(checks) :])]
    )
    return nest_of(structure, results), nest_of(output_structure, results[len(values) :])
