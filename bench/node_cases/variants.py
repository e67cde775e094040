"""Other shapes for a case, drawn from a seed.

It knows few ops. Equal sizes stay equal, wherever they occur, and the caller skips the variants
that break an op's other rules.
"""

import copy
import math
import random
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from .case import Case, Operand

ATTEMPTS = 24
NARROW = (1, 2, 3, 4, 5, 7, 9, 12, 17)
# A smaller number in a list or an attribute is more often an axis or a flag than a size.
LEAST_NAMED_SIZE = 5
SIZE_ATTRIBUTES = ("kernel_shape", "group")


def _drawn_operands(case: Case) -> list[Operand]:
    return [item for item in case.operands if isinstance(item, Operand)]


def _draw_sizes(case: Case, rng: random.Random) -> dict[int, int]:
    """A new size for each of the case's. A multiple of another size mostly stays one."""
    sizes = sorted({size for item in _drawn_operands(case) for size in item.shape} - {1})
    drawn: dict[int, int] = {}
    for size in sizes:
        factors = [other for other in drawn if size % other == 0 and 8 <= other >= size // 8]
        kind = rng.random()
        if factors and rng.random() < 0.6:
            drawn[size] = size // factors[-1] * drawn[factors[-1]]
        elif kind < (0.6 if size < 8 else 0.15):
            drawn[size] = size
        elif kind < 0.3 or size < 8:
            drawn[size] = rng.choice(NARROW)
        else:
            multiple = rng.choice((1, 1, 8, 32))
            drawn[size] = math.ceil(size * 2 ** rng.uniform(-2, 2) / multiple) * multiple
    # What a narrow axis loses, the longest gains, so that there is still work to time.
    growth = math.prod(new / old for old, new in drawn.items())
    if growth < 1 / 8:
        longest = max(drawn, key=lambda size: drawn[size])
        drawn[longest] = round(drawn[longest] / growth / 4)
    return drawn


def _resized(value: Any, sizes: dict[int, int], least: int = LEAST_NAMED_SIZE) -> Any:
    if isinstance(value, Operand):
        shape = tuple(sizes.get(size, size) for size in value.shape)
        indexed = value.indexed and sizes.get(value.indexed, value.indexed)
        return replace(value, shape=shape, indexed=indexed)
    if isinstance(value, list) and len(value) <= 8:
        return [_resized(item, sizes, least) for item in value]
    return sizes.get(value, value) if type(value) is int and value >= least else value


def _draw_axes(case: Case, rng: random.Random) -> None:
    first, *rest = case.operands
    rank = len(first.shape)
    if "axis" in case.attributes:
        case.attributes["axis"] = rng.randrange(rank)
    if "perm" in case.attributes:
        case.attributes["perm"] = rng.sample(range(rank), rank)
    if case.op.startswith("Reduce"):
        case.operands = (first, sorted(rng.sample(range(rank), rng.randint(1, max(rank - 1, 1)))))
    elif case.op.startswith("Cum"):
        case.operands = (first, rng.randrange(rank))
    elif case.op == "TopK":
        case.operands = (first, [math.ceil(rest[0][0] * 2 ** rng.uniform(-3, 1))])


def _elements(case: Case) -> int:
    return max((math.prod(item.shape) for item in _drawn_operands(case)), default=0)


def variants(case: Case, seed: int) -> Iterator[Case]:
    """Several candidates, and last the case itself."""
    rng = random.Random(f"{seed} {case.label}")
    for _ in range(ATTEMPTS):
        sizes = _draw_sizes(case, rng)
        variant = copy.copy(case)
        variant.operands = tuple(_resized(item, sizes) for item in case.operands)
        variant.attributes = {
            name: _resized(value, sizes, 2 if name in SIZE_ATTRIBUTES else LEAST_NAMED_SIZE)
            for name, value in case.attributes.items()
        }
        if case.operands and isinstance(case.operands[0], Operand) and rng.random() < 0.5:
            _draw_axes(variant, rng)
        growth = math.prod(new / old for old, new in sizes.items())
        if (
            growth <= 4
            and _elements(variant) <= 4 * _elements(case)
            and variant.label != case.label
        ):
            yield variant
    yield case
