"""ATen's ops that read or write at computed indices."""

from typing import Any

from torch.fx import Node

from .. import _functions as sw
from .._inlining import onnx_op
from .._value import Value, require_range
from ._elementwise import filled
from ._lowering import cast, gradient, lowers, require, reshaped, widened


def _checked(indices: Value, size: int) -> Value:
    """For the ops in which, unlike in NumPy, an index does not count from the end."""
    if indices.size:
        wide = cast(indices, "i64")
        require_range(wide.min(), wide.max(), (0, size - 1), "the index {} is out of range")
    return indices


def _take(x: Value, indices: Value, axis: int) -> Value:
    return sw.gather(x, _checked(indices, x.shape[axis]), axis % x.ndim)


lowers("embedding")(lambda _, table, indices, *_training: _take(table, indices, 0))


@lowers("index_select")
def _index_select(_: Node, x: Value, axis: int, indices: Value) -> Value:
    require(x.ndim, "an operand that is no scalar")
    return _take(x, reshaped(indices, [indices.size]), axis)


def _index_of(indices: list[Value | None]) -> tuple[Any, ...]:
    is_mask = any(i is not None and i.type in ("bool", "u8") for i in indices)
    require(not is_mask, "indices, since a mask gives a shape that depends on its elements")
    return tuple(slice(None) if i is None else i for i in indices)


lowers("index.Tensor _unsafe_index.Tensor")(lambda _, x, indices: x[_index_of(indices)])


@lowers("index_put _unsafe_index_put")
def _index_put(_: Node, x: Value, indices: list[Value | None], y: Value, adds: bool) -> Value:
    y, mask = cast(y, x.type), indices[-1]
    if (
        mask is not None
        and mask.type == "bool"
        and y.size == 1
        and all(i is None for i in indices[:-1])
    ):
        mask = reshaped(mask, mask.shape + (1,) * (x.ndim - len(indices) + 1 - mask.ndim))
        return sw.where(mask, x + reshaped(y, ()) if adds else reshaped(y, ()), x)
    update = x.at[_index_of(indices)]
    return update.add(y) if adds else update.set(y)


def _corner(x: Value, shape: Any) -> Value:
    return x if x.shape == tuple(shape) else x[tuple(map(slice, shape))]


@lowers("gather")
def _gather(_: Node, x: Value, axis: int, indices: Value, _sparse: bool) -> Value:
    require(x.ndim and x.ndim == indices.ndim, "operands of one rank above 0")
    shape = list(indices.shape)
    shape[axis] = x.shape[axis]
    checked = _checked(indices, x.shape[axis])
    return sw.take_along_axis(_corner(x, shape), checked, axis, out_of_range="clamp")


@lowers("nll_loss_forward nll_loss2d_forward")
def _nll_loss(node: Node, x: Value, targets: Value, weights: Value | None, *options: int) -> Any:
    reduction, ignored = options
    axis, counts = min(x.ndim - 1, 1), cast(targets, "i64") != ignored
    classes = sw.where(counts, cast(targets, "i64"), 0)
    shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    chosen = reshaped(
        widened(_gather(node, x, axis, reshaped(classes, shape), False)), counts.shape
    )
    factors = sw.ones_like(chosen) if weights is None else widened(_take(weights, classes, 0))
    losses, total = sw.where(counts, -chosen * factors, 0), sw.sum(sw.where(counts, factors, 0))
    if reduction == 0:
        return reshaped(losses, losses.shape if axis else ()), sw.zeros(()) if axis else total
    return losses.sum() / total if reduction == 1 else losses.sum(), total


def _scatter(x: Value, axis: int, indices: Value, y: Value, reduction: str = "none") -> Value:
    require(x.ndim and x.ndim == indices.ndim, "operands of one rank above 0")
    operands = x, _checked(indices, x.shape[axis]), _corner(y, indices.shape)
    result: Value = onnx_op("ScatterElements", *operands, axis=axis, reduction=reduction)
    return result


lowers("scatter.src")(lambda _, *arguments: _scatter(*arguments))
lowers("scatter_add")(lambda _, x, axis, indices, y: _scatter(x, axis, indices, y, "add"))


@lowers("scatter.value")
def _scatter_value(node: Node, x: Value, axis: int, indices: Value, number: float) -> Value:
    return _scatter(x, axis, indices, filled(node, indices.shape, number))


@lowers("scatter_reduce.two")
def _scatter_reduce(
    node: Node, x: Value, axis: int, indices: Value, y: Value, kind: str, includes_x: bool
) -> Value:
    reduction = {"prod": "mul", "amax": "max", "amin": "min"}.get(kind, "add")
    if not includes_x:
        # For an extreme, any one of the updates is as good a start as the identity.
        starts = {"add": sw.zeros_like(y), "mul": sw.ones_like(y)}
        x = _scatter(x, axis, indices, starts.get(reduction, y))
    result = _scatter(x, axis, indices, y, reduction)
    if kind != "mean":
        return result
    counts = _scatter(filled(node, x.shape, includes_x), axis, indices, sw.ones_like(y), "add")
    divide = sw.floor_divide if x.type[0] in "iu" else sw.divide
    return divide(result, sw.maximum(counts, 1))


@lowers("masked_scatter")
def _masked_scatter(_: Node, x: Value, mask: Value, source: Value) -> Value:
    x, mask = sw.broadcast_arrays(x, mask)
    places = sw.maximum(sw.cumsum(mask.flatten()) - 1, 0)
    return sw.where(mask, _take(source.flatten(), places, 0).reshape(x.shape), x)


@lowers("grid_sampler_2d")
def _grid_sample(_: Node, x: Value, grid: Value, mode: int, padding: int, aligns: bool) -> Any:
    return onnx_op(
        "GridSample",
        x,
        grid,
        mode=("linear", "nearest", "cubic")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=aligns,
    )


@lowers("grid_sampler_2d_backward")
def _grid_sample_backward(node: Node, dy: Value, x: Value, grid: Value, *options: Any) -> Any:
    return (
        lambda: gradient(lambda x: _grid_sample(node, x, grid, *options[:3]), x, dy),
        lambda: gradient(lambda grid: _grid_sample(node, x, grid, *options[:3]), grid, dy),
    )
