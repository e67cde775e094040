"""Norms and linear systems, which are ops; and factorisations, which NumPy computes on the host."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import samewise as sw
from keras.src import tree

from ..tensors import convert_to_tensor, floats, known, unsupported
from .control import scan
from .table import of_floats


def _factorisation(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, *args: Any, **kwargs: Any) -> Any:
        x = floats(x)
        matrices = np.asarray(known(x, f"linalg.{name}"), np.float64)
        result = function(matrices, *known(args, f"linalg.{name}"), **kwargs)
        return tree.map_structure(
            lambda part: convert_to_tensor(part, x.dtype if part.dtype.kind == "f" else None),
            tuple(result) if isinstance(result, tuple) else result,
        )

    return call


cholesky = _factorisation("cholesky", lambda a, upper=False: np.linalg.cholesky(a, upper=upper))
eigh = _factorisation("eigh", np.linalg.eigh)
qr = _factorisation("qr", np.linalg.qr)
svd = _factorisation("svd", np.linalg.svd)
pinv = _factorisation("pinv", np.linalg.pinv)
lstsq = _factorisation("lstsq", lambda a, b, rcond=None: np.linalg.lstsq(a, b, rcond)[0])
det = of_floats(lambda a: sw.onnx_op("Det", a))
eig, jvp, lu_factor, matrix_rank = map(unsupported, ("eig", "jvp", "lu_factor", "matrix_rank"))


def solve(a: Any, b: Any) -> Any:
    """Gauss and Jordan's elimination, with the largest pivot of each column."""
    a, b = floats(a), floats(b)
    if b.ndim == a.ndim - 1:
        return solve(a, b[..., None])[..., 0]
    size = a.shape[-1]
    rows = sw.arange(size)[:, None]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    system = sw.concatenate([sw.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b)], -1)

    def eliminate(system: Any, k: Any) -> tuple[Any, None]:
        def line(x: Any, axis: int) -> Any:
            return sw.take(x, k[None], axis, out_of_range="clamp")

        best = sw.argmax(sw.where(rows >= k, abs(line(system, -1)), -1), -2)[..., None]
        pivot = sw.take_along_axis(system, best, -2, out_of_range="clamp")
        system = sw.where(rows == best, line(system, -2), system)
        pivot /= line(pivot, -1)
        return sw.where(rows == k, pivot, system - line(system, -1) * pivot), None

    return scan(eliminate, system, rows[:, 0])[0][..., size:]


def inv(a: Any) -> Any:
    a = floats(a)
    return solve(a, sw.broadcast_to(sw.eye(a.shape[-1], dtype=a.dtype), a.shape))


def solve_triangular(a: Any, b: Any, lower: bool = False) -> Any:
    return solve((sw.tril if lower else sw.triu)(floats(a)), b)


def cholesky_inverse(a: Any, upper: bool = False) -> Any:
    inverse = inv(sw.triu(floats(a)).mT if upper else sw.tril(floats(a)))
    return inverse.mT @ inverse


def matrix_power(a: Any, n: int) -> Any:
    a = convert_to_tensor(a)
    if n == 0:
        return sw.broadcast_to(sw.eye(a.shape[-1], dtype=a.dtype), a.shape)
    if n < 0:
        return matrix_power(inv(a), -n)
    if n == 1:
        return a
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = floats(x)
    axes = list(range(x.ndim)) if axis is None else np.atleast_1d(axis).tolist()
    extreme = sw.max if isinstance(ord, str) or (ord or 0) > 0 else sw.min
    if ord is None or (ord, len(axes)) in (("fro", 2), (2, 1)):
        found = sw.sqrt(sw.sum(x * x, axes, keepdims=True))
    elif len(axes) == 2 and ord in (1, -1, math.inf, -math.inf):
        summed, compared = axes if abs(ord) == 1 else axes[::-1]
        found = extreme(sw.sum(abs(x), summed, keepdims=True), compared, keepdims=True)
    elif len(axes) == 2 and ord in (2, -2, "nuc"):
        elements = known(x, "linalg.norm by singular values")
        found = convert_to_tensor(np.linalg.norm(elements, ord, tuple(axes), True), x.dtype)
    elif len(axes) != 1 or isinstance(ord, str):
        raise ValueError(f"Invalid `ord` argument for a norm over the axes {axes}: {ord}")
    elif math.isinf(ord):
        found = extreme(abs(x), axes, keepdims=True)
    elif ord == 0:
        found = sw.sum((x != 0).astype(x.dtype), axes, keepdims=True)
    else:
        found = sw.sum(abs(x) ** ord, axes, keepdims=True) ** (1 / ord)
    return found if keepdims else sw.squeeze(found, axes)
