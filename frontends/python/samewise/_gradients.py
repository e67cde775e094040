"""Reverse-mode gradients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _functions, _native, _trace
from ._arrays import FLOAT_TYPES
from ._control import nest_of, values_of
from ._function import Function, with_values
from ._tree import flatten, leaves_like, unflatten
from ._value import Value, apply, asarray, edges
from .errors import InvalidArgumentError


def _differentiate(
    body: Callable[..., Any],
    argnums: int | Sequence[int],
    has_aux: bool,
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> tuple[Any, Any]:
    places = [argnums] if isinstance(argnums, int) else list(argnums)
    if len(set(places) & set(range(len(args)))) != len(places):
        raise InvalidArgumentError(f"argnums is {argnums}, for {len(args)} positional arguments")
    values, structure = values_of([args[place] for place in places])
    if others := [value for value in values if value.type not in FLOAT_TYPES]:
        raise InvalidArgumentError(f"only floats have gradients, not {others[0]!r}")
    # The same value may also reach the body as another argument, or from outside.
    variables = [apply("reshape", value, shape=value.shape)[0] for value in values]
    replaced = dict(zip(places, unflatten(structure, iter(variables)), strict=True))
    result = body(*(replaced.get(place, arg) for place, arg in enumerate(args)), **kwargs)
    if has_aux and not (isinstance(result, tuple) and len(result) == 2):
        raise InvalidArgumentError(f"with has_aux the result must be a pair, but is {result!r}")
    loss = result[0] if has_aux else result
    if not isinstance(loss, Value | float) or asarray(loss).shape != ():
        raise InvalidArgumentError(f"the function must give a scalar, but gave {loss!r}")
    gradients = nest_of(structure, _native.grad(edges([asarray(loss)])[0], edges(variables)))
    return result, gradients[0] if isinstance(argnums, int) else tuple(gradients)


def _wrapped(derived: Callable[..., Any], body: Callable[..., Any]) -> Function:
    """It runs where the body would."""
    functools.update_wrapper(derived, body, updated=())
    backends, threads, allow = body._options if isinstance(body, Function) else (None,) * 3
    return Function(derived, backends, threads=threads, allow=allow)


def value_and_grad(
    body: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function:
    """As `grad`, but the function gives (the body's result, the gradient)."""

    def derived(*args: Any, **kwargs: Any) -> Any:
        return _differentiate(body, argnums, has_aux, args, kwargs)

    return _wrapped(derived, body)


def grad(
    body: Callable[..., Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Function:
    """
    A function that gives the gradient of the body's scalar result by the positional arguments
    `argnums`, nested as they are. With `has_aux` the body gives (scalar, anything), and the
    function (gradient, anything). Call it on arrays, or inside a traced function.
    """

    def derived(*args: Any, **kwargs: Any) -> Any:
        result, gradients = _differentiate(body, argnums, has_aux, args, kwargs)
        return (gradients, result[1]) if has_aux else gradients

    return _wrapped(derived, body)


def stop_gradient(tree: Any) -> Any:
    """The same values, but no gradient passes back through them."""
    values, structure = values_of(tree)
    if _trace.state.trace is None:
        return unflatten(structure, iter(values))
    stopped = [_functions.stop_gradient(x) if x.type in FLOAT_TYPES else x for x in values]
    return unflatten(structure, iter(stopped))


def _checked_gradients(args: Sequence[Any], given: Any) -> list[Value]:
    """One for each value among the arguments."""
    gradients = (given,) if len(args) == 1 else given
    if not isinstance(gradients, tuple | list) or len(gradients) != len(args):
        raise InvalidArgumentError(
            f"the rule must give a gradient for each of {len(args)} arguments, but gave {given!r}"
        )
    found = []
    for arg, gradient in zip(args, gradients, strict=True):
        values: list[Value] = []
        structure = flatten(arg, lambda leaf: isinstance(leaf, Value), values)
        is_given = values and gradient is not None
        leaves = (
            leaves_like(structure, gradient, "a gradient") if is_given else [None] * len(values)
        )
        for x, leaf in zip(values, leaves, strict=True):
            dx = _functions.zeros(x.shape, x.type) if leaf is None else asarray(leaf, x.type)
            if dx.shape != x.shape:
                raise InvalidArgumentError(f"the rule gave {dx!r} as the gradient of {x!r}")
            found.append(dx)
    return found


def custom_gradient(body: Callable[..., tuple[Any, Callable[[Any], Any]]]) -> Callable[..., Any]:
    """
    A decorator. The body gives (result, rule), and the function only the result. `rule` gets the
    gradient that arrives there, nested as the result is, and may use any value of the body. It
    gives the gradient of the positional argument, or a tuple with one for each; None means zeros.
    No gradient reaches a value that the body takes from elsewhere.
    """

    @functools.wraps(body)
    def function(*args: Any, **kwargs: Any) -> Any:
        outer = _trace.state.trace
        args = args if outer is None else with_values(args)
        pair = body(*args, **kwargs)
        if not isinstance(pair, tuple) or len(pair) != 2 or not callable(pair[1]):
            raise InvalidArgumentError(f"the body must give (result, rule), but gave {pair!r}")
        results, structure = values_of(pair[0])
        if outer is None or not results:
            return unflatten(structure, iter(results))
        arguments: list[Value] = []
        flatten(args, lambda leaf: isinstance(leaf, Value), arguments)
        # The results stand in for their gradients, until those are known.
        operands = edges(results + arguments + results)
        with _trace.tracing(_trace.Trace(outer)) as rule:
            inputs = [Value(rule.graph.input("", x.type, x.shape)) for x in operands]
            given = pair[1](unflatten(structure, iter(inputs[-len(results) :])))
            for edge in edges(inputs[: len(results)] + _checked_gradients(args, given)):
                rule.graph.output("", edge)
        operands += [outside for outside, _ in rule.borrowed.values()]
        return nest_of(structure, _native.custom_gradient(rule.graph, operands, len(results)))

    return function
