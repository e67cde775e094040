"""PyTorch layers on Samewise's named weights, with its random draws and a model of rounding."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import torch.nn.functional as functional
from numpy.typing import NDArray

Tensor = Any
Tensors = dict[str, Tensor]


def philox(key: int, draw: int, step: int, count: int) -> NDArray[np.uint64]:
    """The words of Philox 4x32-10, from the counter (0, 0, draw, step)."""
    low = np.uint64(0xFFFFFFFF)
    a: NDArray[Any] = np.arange((count + 3) // 4, dtype=np.uint64)
    b, c, d = (a * 0 + word for word in (0, draw, step))
    for turn in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a = (second >> 32) ^ b ^ np.uint64((key + turn * 0x9E3779B9) % 2**32)
        c = (first >> 32) ^ d ^ np.uint64(((key >> 32) + turn * 0xBB67AE85) % 2**32)
        b, d = second & low, first & low
    return np.stack([a, b, c, d], axis=1).reshape(-1)[:count]


def key_for(scope: str) -> int:
    """The key of a trainer of that scope, with the seed 0."""
    key = 0
    for byte in scope.encode():
        key = (key + byte) * 0x100000001B3 % 2**64
    return key


@dataclass
class Twin:
    weights: Tensors
    stored: Any  # The type that Samewise's program trained in.
    unit: float = 0  # The unit roundoff to imitate, or 0 for none.
    training: bool = True
    key: int = 0
    step: int = 0
    draws: int = 0
    most_positions: int = 0  # The terms in the longest sum that gives a weight's gradient.
    first_gradients: Tensors = field(default_factory=dict)

    def shaken(self, x: Tensor, terms: int) -> Tensor:
        """x, with the error that sums of so many terms typically have."""
        if self.unit == 0:
            return x
        size = self.unit * math.sqrt(terms) * x.detach().square().mean().sqrt()
        return x + size * torch.randn(x.shape)

    def rounded(self, x: Tensor, terms: int, terms_back: int) -> Tensor:
        """A layer's result, shaken; its gradient will be too."""
        x = self.shaken(x, terms)
        if self.unit != 0 and x.requires_grad:
            x.register_hook(lambda gradient: self.shaken(gradient, terms_back))
        return x

    def linear(self, op: Any, name: str, x: Tensor, flip: bool = False, **options: Any) -> Tensor:
        w = self.weights[f"{name}.weight"]
        w = w.flip(list(range(2, w.dim()))) if flip else w
        y = op(x, w, self.weights.get(f"{name}.bias"), **options)
        self.most_positions = max(self.most_positions, y.numel() // y.shape[1])
        return self.rounded(y, w.numel() // y.shape[1], w.numel() // x.shape[1])

    def conv(self, name: str, x: Tensor, **options: Any) -> Tensor:
        return self.linear(functional.conv2d, name, x, **options)

    def norm(self, name: str, x: Tensor) -> Tensor:
        parts = ("running_mean", "running_var", "weight", "bias")
        y = functional.batch_norm(x, *(self.weights[f"{name}.{p}"] for p in parts), self.training)
        return self.rounded(y, 8, 8)

    def uniform(self, like: Tensor, dtype: Any) -> Tensor:
        is_wide = dtype == torch.float64
        words = philox(self.key, self.draws, self.step, like.numel() * (2 if is_wide else 1))
        self.draws += 1
        if is_wide:
            numbers = words[::2] * 2.0**-32 + (words[1::2] >> 11) * 2.0**-53
        else:
            numbers = (words >> 8) * 2.0**-24
        return torch.from_numpy(numbers).reshape(like.shape).to(like.dtype)

    def parameters(self, scope: str = "") -> Tensors:
        return {n: w for n, w in self.weights.items() if w.requires_grad and n.startswith(scope)}

    def descend(self, optimiser: Any, loss: Tensor, scope: str = "") -> float:
        parameters = self.parameters(scope)
        gradients = torch.autograd.grad(loss, list(parameters.values()))
        for (name, weight), gradient in zip(parameters.items(), gradients, strict=True):
            self.first_gradients.setdefault(name, gradient.clone())
            weight.grad = gradient
        optimiser.step()
        for weight in parameters.values():
            weight.grad = None
            weight.data = self.shaken(weight.data, 1)
        self.draws = 0
        return float(loss.detach())
