"""
Branches and loops. Keras assigns to variables inside them, so a body that does is traced again,
with those variables among its results.
"""

import builtins
import functools
from collections.abc import Callable, Sequence
from typing import Any

import samewise as sw
from keras.src import tree
from samewise import _trace

from .. import recording
from ..tensors import Variable, convert_to_tensor, is_traced

__all__ = [
    "associative_scan",
    "cond",
    "fori_loop",
    "map",
    "scan",
    "switch",
    "vectorized_map",
    "while_loop",
]
Body = Callable[..., Any]


def _leaves(nest: Any, like: Sequence[Any] | None = None) -> list[Any]:
    """As tensors. A Python number takes the type of the tensor whose place it has."""
    leaves = tree.flatten(nest)
    return [
        x
        if x is None
        else convert_to_tensor(x, None if model is None or hasattr(x, "dtype") else model.dtype)
        for x, model in zip(leaves, like or [None] * len(leaves), strict=True)
    ]


class _Assignments:
    """The variables that the bodies of one branch or loop assign to."""

    def __init__(self) -> None:
        self._known: list[Variable] = []
        self._found: dict[int, Variable] = {}

    def values(self) -> list[Any]:
        return [variable.uncast_value() for variable in self._known]

    def _set(self, values: Sequence[Any]) -> None:
        for variable, value in zip(self._known, values, strict=True):
            variable.assign(value)

    def body(self, values: Sequence[Any], function: Body, *arguments: Any) -> tuple[Any, list[Any]]:
        """The result with the variables at those values, and their values afterwards."""
        with recording.undoing_assignments() as assigned:
            self._set(values)
            result = function(*arguments), self.values()
        self._found |= {key: variable for key, (variable, _) in assigned.items()}
        return result

    def run(self, control: Callable[[], tuple[Any, Sequence[Any]]]) -> Any:
        """`control` gives its result, and the last `values`."""
        checks = list(_trace.current().checks)
        result, values = control()
        while len(self._found) > len(self._known):
            self._known, _trace.current().checks = list(self._found.values()), list(checks)
            result, values = control()
        self._set(values)
        return result


def _select(predicate: Any, if_true: Body, if_false: Body) -> Any:
    return tree.map_structure(
        lambda a, b: sw.where(predicate, a, b), if_true(), if_false(), none_is_leaf=False
    )


def cond(pred: Any, true_fn: Body, false_fn: Body) -> Any:
    predicate = pred.value if isinstance(pred, Variable) else pred
    if not is_traced(predicate):
        return true_fn() if predicate else false_fn()
    predicate = convert_to_tensor(predicate, "bool").reshape(())
    assignments = _Assignments()
    first: list[Any] = []

    def branch(function: Body) -> tuple[list[Any], list[Any]]:
        result, values = assignments.body(assignments.values(), function)
        leaves = _leaves(result, first[1] if first else None)
        first[:] = first or [result, leaves]
        return [*leaves, predicate], values  # A branch must give something.

    choose = _select if recording.state.unrolls else sw.cond
    leaves = assignments.run(
        lambda: choose(predicate, lambda: branch(true_fn), lambda: branch(false_fn))
    )
    return tree.pack_sequence_as(first[0], leaves[:-1])


def switch(index: Any, branches: Sequence[Body], *operands: Any) -> Any:
    index = convert_to_tensor(index, "int32")
    if not is_traced(index):
        return branches[min(max(int(index), 0), len(branches) - 1)](*operands)

    def among(first: int, last: int) -> Any:
        if first == last:
            return branches[first](*operands)
        middle = (first + last) // 2
        return cond(index <= middle, lambda: among(first, middle), lambda: among(middle + 1, last))

    return among(0, len(branches) - 1)


def _unrolled(step: Body, state: Any, rows: list[Any], *, length: int, reverse: bool) -> Any:
    outputs = []
    for t in reversed(range(length)) if reverse else range(length):
        state, output = step(state, [None if x is None else x[t] for x in rows])
        outputs.append(output)
    columns = zip(*outputs[:: -1 if reverse else 1], strict=True)
    return state, [None if column[0] is None else sw.stack(column) for column in columns]


def scan(
    f: Body, init: Any, xs: Any = None, length: Any = None, reverse: bool = False, unroll: Any = 1
) -> tuple[Any, Any]:
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    if not isinstance(unroll, int) or (unroll < 1 and unroll is not False):
        raise ValueError(f"`unroll` must be an positive integer or boolean. Received: {unroll}")
    initial, rows = _leaves(init), _leaves(xs)
    if length is None and all(x is None for x in rows):
        raise ValueError("Got no `xs` to scan over and `length` not provided.")
    length = len(next(x for x in rows if x is not None)) if length is None else int(length)
    is_unrolled = length > 0 and (unroll is True or recording.state.unrolls)
    loop: Body = _unrolled if is_unrolled else sw.scan
    loop = functools.partial(loop, length=length, reverse=reverse)
    output_nest = None

    def step(state: list[Any], row: list[Any]) -> tuple[list[Any], list[Any]]:
        nonlocal output_nest
        new, output_nest = f(tree.pack_sequence_as(init, state), tree.pack_sequence_as(xs, row))
        return _leaves(new, initial), _leaves(output_nest)

    def carrying_step(carried: Any, row: list[Any]) -> tuple[Any, list[Any]]:
        (state, outputs), values = assignments.body(carried[1], step, carried[0], row)
        return (state, values), outputs

    def control() -> tuple[Any, list[Any]]:
        (state, values), stacks = loop(carrying_step, (initial, assignments.values()), rows)
        return (state, stacks), values

    if is_unrolled or not recording.is_tracing():
        state, stacks = loop(step, initial, rows)
    else:
        assignments = _Assignments()
        state, stacks = assignments.run(control)
    return tree.pack_sequence_as(init, state), tree.pack_sequence_as(output_nest, stacks)


def map(f: Body, xs: Any) -> Any:
    return scan(lambda _, x: (None, f(x)), None, xs)[1]


def vectorized_map(function: Body, elements: Any) -> Any:
    return map(function, elements)


def while_loop(cond: Body, body: Body, loop_vars: Any, maximum_iterations: Any = None) -> Any:
    is_several = isinstance(loop_vars, tuple | list)
    nest = tuple(loop_vars) if is_several else (loop_vars,)
    initial = _leaves((nest, 0))

    def goes_on(state: list[Any]) -> Any:
        holds = convert_to_tensor(cond(*tree.pack_sequence_as(nest, state[:-1])), "bool")
        if maximum_iterations is None:
            return holds
        return holds & (state[-1] < convert_to_tensor(maximum_iterations))

    def step(state: list[Any]) -> list[Any]:
        return _leaves((body(*tree.pack_sequence_as(nest, state[:-1])), state[-1] + 1), initial)

    def control() -> Any:
        return sw.while_loop(
            lambda carried: assignments.body(carried[1], goes_on, carried[0])[0],
            lambda carried: assignments.body(carried[1], step, carried[0]),
            (initial, assignments.values()),
        )

    if recording.is_tracing():
        assignments = _Assignments()
        state = assignments.run(control)
    else:
        state = sw.while_loop(goes_on, step, initial)
    result = tree.pack_sequence_as(nest, state[:-1])
    return result if is_several else result[0]


def fori_loop(lower: Any, upper: Any, body_fun: Body, init_val: Any) -> Any:
    lower, upper = convert_to_tensor(lower), convert_to_tensor(upper)
    if is_traced(lower) or is_traced(upper):
        start = lower, init_val
        return while_loop(lambda i, _: i < upper, lambda i, x: (i + 1, body_fun(i, x)), start)[1]
    if int(upper) <= int(lower):
        return init_val
    trips = sw.arange(int(lower), int(upper), dtype=lower.dtype)  # A scan has a gradient.
    return scan(lambda x, i: (body_fun(i, x), None), init_val, trips)[0]


def associative_scan(f: Body, elems: Any, reverse: bool = False, axis: int = 0) -> Any:
    """Each round combines every element with the one that is twice as far back as in the last."""
    if not callable(f):
        raise TypeError(f"`f` should be a callable. Received: f={f}")
    leaves = [sw.flip(x, axis) if reverse else x for x in _leaves(elems)]
    length, distance = leaves[0].shape[axis], 1
    if any(x.shape[axis] != length for x in leaves):
        raise ValueError("Array inputs to associative_scan must have the same first dimension.")

    def part(start: int, size: int) -> list[Any]:
        return [sw.slice(x, axis, start, size) for x in leaves]

    while distance < length:
        sides = (part(start, length - distance) for start in (0, distance))
        combined = _leaves(f(*builtins.map(functools.partial(tree.pack_sequence_as, elems), sides)))
        pairs = zip(part(0, distance), combined, strict=True)
        leaves = [sw.concatenate(pair, axis) for pair in pairs]
        distance *= 2
    return tree.pack_sequence_as(elems, [sw.flip(x, axis) if reverse else x for x in leaves])
