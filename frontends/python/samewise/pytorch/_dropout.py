"""Dropout with eager's random numbers: PyTorch draws the mask, and Samewise applies it."""

from typing import Any

import torch

aten = torch.ops.aten

# The functional form of `bernoulli_` draws in row-major order, where eager may follow the strides.
_library = torch.library.Library("samewise", "FRAGMENT")
_library.define("bernoulli(Tensor like, float p) -> Tensor", tags=torch.Tag.nondeterministic_seeded)
_library.impl(
    "bernoulli", lambda x, p: torch.empty_like(x).bernoulli_(p), "CompositeExplicitAutograd"
)


def _bernoulli(x: Any, p: float = 0.5, *, generator: Any = None) -> Any:
    # `empty_like` decomposes into an op that does not read x, so all draws can precede a segment.
    return NotImplemented if generator else torch.ops.samewise.bernoulli(torch.empty_like(x), p)


def _dropout(x: Any, rate: float, train: bool | None) -> Any:
    if x.device.type != "cpu" or train is False:
        return NotImplemented
    if rate == 1:
        return x * 0, torch.zeros_like(x, dtype=torch.bool)
    kept = _bernoulli(torch.empty_like(x, dtype=torch.bool), 1 - rate)
    return x * kept * (1 / (1 - rate)), kept


DECOMPOSITIONS = {aten.native_dropout.default: _dropout, aten.bernoulli.p: _bernoulli}
