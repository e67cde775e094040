"""What the module of a runner gives, and the checks of its options.

A module NAME_runner.py makes NAME a built-in runner. Its calling code also goes into repro
scripts, so that uses nothing of Samewise's.

    VERSION
    prepare(model, options)   calling code: gives a function from a list of inputs to the outputs
    optimize(model, options)  calling code, for an optimiser instead: gives the rewritten model
    start(given, threads)     checks the user's options, and gives those for the calling code
    verdict_on(error, model, options, is_loading)  optional: the exception that the suite gets
    passes(options)           optional: in their order. Those in options["disable"] are left out.
    without(options, passes)  optional: the options that leave them out, if that takes more
    switch_off(passes)        with `passes`: the Python that leaves them out
"""

from collections.abc import Callable, Collection
from traceback import walk_tb
from typing import Any

Options = dict[str, Any]
Run = Callable[[list[Any]], list[Any]]


class OptionError(Exception):
    pass


def check_keys(given: Collection[str], *known: str) -> None:
    """A known key such as "config.KEY" stands for all that start so."""
    for key in given:
        if key not in known and f"{key.partition('.')[0]}.KEY" not in known:
            listed = ", ".join([*known, "python", "name"])
            raise OptionError(f'there is no option "{key}"; it takes {listed}')


def check_choice(key: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise OptionError(f'{key} cannot be "{value}"; the choices are {", ".join(choices)}')
    return value


def with_prefix(given: dict[str, str], prefix: str) -> dict[str, str]:
    return {key.removeprefix(prefix): v for key, v in given.items() if key.startswith(prefix)}


def disabled_in(given: dict[str, str], passes: Callable[[], Collection[str]]) -> Options:
    """The runtimes would ignore a name that they do not know."""
    if "disable" not in given:
        return {}
    known = passes()
    return {"disable": [check_choice("disable", n, known) for n in given["disable"].split("+")]}


def raised_in(error: Exception, function: str) -> bool:
    return any(frame.f_code.co_name == function for frame, _ in walk_tb(error.__traceback__))
