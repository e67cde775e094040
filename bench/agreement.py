"""When two runtimes' outputs for a whole model count as the same."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray


def tolerance_for(has_coarse_steps: bool) -> float:
    """In 8 or 16 bits, one allowed f32 rounding moves a value by a whole step, and that spreads."""
    return 5e-2 if has_coarse_steps else 1e-4


def error_of(got: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    """The largest error of any output, over that output's largest value."""
    if [x.shape for x in got] != [x.shape for x in expected]:
        return math.inf
    errors = [
        np.abs(ours - theirs).max() / np.abs(theirs).max()
        for ours, theirs in zip(got, expected, strict=True)
        if not np.array_equal(ours, theirs)
    ]
    return float(np.max(errors, initial=0))
