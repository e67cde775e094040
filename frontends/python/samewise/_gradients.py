"""Reverse-mode gradients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from . import _functions, _native
from ._arrays import FLOAT_TYPES
from ._control import nest_of, values_of
from ._function import Function
from ._tree import unflatten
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
    stopped = [_functions.stop_gradient(x) if x.type in FLOAT_TYPES else x for x in values]
    return unflatten(structure, iter(stopped))
