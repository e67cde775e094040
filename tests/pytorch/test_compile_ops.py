"""Each op of the table gives eager's values, types, strides and gradients."""

import math

import pytest
import torch
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

SPECIAL = [0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -2.5, 1, -1, 0.1, 30, -30, math.inf, math.nan]
UNARY = """abs acos acosh asin asinh atan atanh cos cosh erf erfinv exp exp2 expm1 log log10 log1p
    log2 neg reciprocal relu rsqrt sigmoid sin sinh sqrt tan tanh ceil floor round trunc sign isnan
    isinf signbit logical_not"""
BINARY = """add sub mul div atan2 maximum minimum fmod remainder floor_divide pow copysign eq ne lt
    le gt ge logical_and logical_or logical_xor"""
CASES = {}


def case(*inputs):
    """An input is a shape, for floats that get a gradient, or a tensor."""
    return lambda function: CASES.setdefault(function.__name__, (function, inputs))


def ints(high, *shape, dtype=torch.int64):
    return torch.randint(high, shape, dtype=dtype, generator=torch.Generator().manual_seed(1))


@case(torch.tensor(SPECIAL))
def special_values(x):
    column = x[:, None]
    layers = F.silu, F.hardswish, F.hardsigmoid, F.elu, F.softplus, F.leaky_relu, F.relu6
    return (
        [getattr(torch, name)(x) for name in UNARY.split()],
        [getattr(torch, name)(column, x) for name in BINARY.split()],
        [layer(x) for layer in layers],
        [(-x) ** 0.5, (-x) ** -0.5, x**3, 2**x, torch.div(column, x, rounding_mode="trunc")],
        [x.clamp(1, 0), x.clamp(min=column), x.clamp_max(1), x.sort()[0], x.max(0), x.argmin()],
    )


@case(ints(200, 5, dtype=torch.uint8), ints(9, 5) - 20, ints(2, 5).bool(), torch.randn(5).half())
def promotion(u, i, b, h):
    scalar = i.sum().double()
    return (
        [u + u, u + i, u * 0.5, i / 3, b + b, b * b, b + 1, h * scalar, h + i, h * 70000.0 * 0],
        [i // 7, i % 7, torch.fmod(i, 7), u // i, i.div(4, rounding_mode="trunc"), i**2, 3 - i],
        [
            u > 2.5,
            i == -15.5,
            h < i,
            u.sum(),
            b.sum(),
            b.cumsum(0),
            u.cumprod(0),
            i.prod(),
            i.sin(),
        ],
        [~b, ~i, b & b, u | 3, i ^ u, i << 2, i >> 1, i.float().to(torch.uint8), h.bool(), u.any()],
        [torch.where(b, i, 0.5), h.masked_fill(b, 2), i.abs(), i.floor(), i.clamp(-15.5), b.max()],
        [torch.add(i, u, alpha=2), torch.cat([u, h]), torch.stack([i, b]), torch.full_like(i, 2.9)],
    )


@case((2, 3, 4))
def movement(x):
    y = x * 2
    views = (
        y.permute(2, 0, -2), y[0].t(), y.transpose(0, -1), y[:, -2:, ::2], y[:, 5:], y[-1, :, None],
        y[:1].squeeze(), y[:1].squeeze((0, 1)), y[:, :1].expand(2, 2, 5, -1), y.diagonal(1, 1, 2),
        y.unfold(2, 2, 1), *y.unbind(1), *y.split(2, 1), *y.split([1, 3], -1),
        y.as_strided((3, 3), (1, 2), 1), y.as_strided((4, 6), (1, 4)),
        y.as_strided((2, 2), (2, 12), 5),
    )  # fmt: skip
    written = y.clone()
    written[:, 1], written[..., ::3] = x[:, 0], 7
    return (
        [view + 1 for view in views],
        [
            x.flip(0, 2),
            x.roll(1),
            x.roll((1, -1), (0, 2)),
            x.repeat(2, 1, 2, 1),
            x.tril(),
            x.triu(1),
        ],
        [F.pad(x, (1, -1, -1, 2), value=3), F.pad(x, (1, 2), "reflect"), written],
        [torch.cat([x, torch.empty(0), y], -1), torch.arange(5), torch.arange(1, 2, 0.3)],
    )


@case((5, 4), ints(4, 3, 2), ints(2, 5, 4).bool())
def indexing(x, i, mask):
    distinct, y, two = torch.arange(3)[:, None].expand(3, 2), x[:3] * 2, x[2:, 2:]
    put = x.clone()
    put[mask] = 2.0
    return (
        [F.embedding(i, x, padding_idx=1), x.index_select(1, i[0]), x[i - 4], x[i, i], x[:, i[0]]],
        [
            x.gather(1, i),
            x.scatter(0, distinct, two),
            x.scatter(1, i, 2.0),
            x.scatter_add(0, i, two),
        ],
        [x.index_put((i[:, 0],), y, accumulate=True), put, F.cross_entropy(y, i[:, 0])],
        [
            F.nll_loss(y, i[:, 0], x[0].detach(), ignore_index=1, reduction=r)
            for r in ("none", "sum")
        ],
    )


@case(torch.randn(5, 4), ints(4, 3, 4))
def scatters(x, i):
    kinds = "sum", "prod", "mean", "amax", "amin"
    reduced = [x.scatter_reduce(0, i, x, k, include_self=s) for k in kinds for s in (True, False)]
    return reduced, x.masked_scatter(x > 0, x * 2)


@case((3, 4, 5))
def reductions(x):
    return (
        [
            x.sum(),
            x.sum((0, -1), keepdim=True),
            x.mean(),
            x.mean(1),
            x.sum().sum(0),
            x.amax((0, 1)),
        ],
        [x.amin(), x.max(1), x.min(-1, keepdim=True), x.argmax(), x.argmin(1, keepdim=True)],
        [x.var(1), x.std((0, 2), correction=0), torch.var_mean(x, 1), x.norm(dim=1), x.cumsum(1)],
        [(x > 0).any(1), (x > 0).all(), x.sort(1, descending=True), x.topk(2, 1, largest=False)],
        [x.softmax(1), x.log_softmax(-1), x.logsumexp(0), F.gelu(x), F.gelu(x, approximate="tanh")],
    )


@case((2, 4, 7, 6), (4, 2, 3, 2), (4,))
def products(x, w, b):
    m = x[0, 0]
    return (
        [F.conv2d(x, w, b, (2, 1), (1, 0), (1, 2), 2), F.conv1d(x[:, :2, 0], w[..., 0], padding=2)],
        [F.conv_transpose2d(x, w, b, 2, 1, 1, 2), F.conv3d(x[:, None], w[:, None], b)],
        [m @ m.T, x @ x.mT, m @ m[0], torch.addmm(m[0], m.T, m, beta=2, alpha=3)],
    )


@case((2, 3, 7, 6), (2, 2, 3, 2))
def windows(x, grid):
    return (
        [
            F.max_pool2d(x.relu(), 3, 2, 1, return_indices=True),
            F.max_pool2d(x[0], 2, ceil_mode=True),
        ],
        [
            F.max_pool3d(x, 2, 1, dilation=(1, 2, 2)),
            F.avg_pool2d(x, 3, 2, 1, True),
            F.avg_pool3d(x, 2),
        ],
        [F.avg_pool2d(x, (2, 3), 2, 1, True, False), F.adaptive_avg_pool2d(x, (3, 4))],
        [F.adaptive_avg_pool2d(x, (7, 2)), F.grid_sample(x, grid, align_corners=False)],
        [F.interpolate(x, scale_factor=2), F.interpolate(x, (4, 9), mode="bilinear")],
    )


@case((3, 4, 5), (4,), (5,))
def norms(x, scale, last):
    mean, variance = scale.detach() * 2, scale.detach().exp()
    return (
        [F.layer_norm(x, [5], last, -last), F.layer_norm(x, [4, 5]), F.rms_norm(x, [5], last)],
        [F.group_norm(x, 2, scale, -scale), F.instance_norm(x, weight=scale)],
        [
            F.batch_norm(x, mean, variance, scale, -scale),
            F.batch_norm(x, None, None, training=True),
        ],
    )


@case((2, 4, 3, 8), (2, 2, 5, 8), torch.tensor([[0, 0, 0, 0, 0], [1, 0, 1, 1, 0], [0, 1, 1, 1, 1]]))
def attention(q, k, mask):
    attend = F.scaled_dot_product_attention
    return (
        attend(q, k, k.sin(), enable_gqa=True, scale=0.7),
        attend(q[:, :2], k, k.cos(), is_causal=True),
        attend(q[:, 2:], k, k * 2, mask.bool()),
    )


def step(function, inputs):
    torch.manual_seed(0)
    given = [torch.randn(x, requires_grad=True) if type(x) is tuple else x for x in inputs]
    outputs = tree_leaves(function(*given))
    trained = [y for y in outputs if y.requires_grad]
    seeds = [torch.randn(y.shape) for y in trained]
    leaves = [x for x in given if x.requires_grad]
    return outputs, torch.autograd.grad(trained, leaves, seeds) if leaves else ()


@pytest.mark.parametrize("name", CASES)
def test_ops_give_what_eager_gives(name):
    function, inputs = CASES[name]
    compiled = torch.compile(
        function, backend="samewise", fullgraph=True, options={"fallback": False}
    )
    (outputs, gradients), (expected, wanted) = step(compiled, inputs), step(function, inputs)
    for place, (found, right) in enumerate(zip(outputs, expected, strict=True)):
        torch.testing.assert_close(found, right, equal_nan=True, msg=lambda m: f"{place}: {m}")  # noqa: B023
    torch.testing.assert_close(gradients, wanted, atol=1e-4, rtol=1e-4)
