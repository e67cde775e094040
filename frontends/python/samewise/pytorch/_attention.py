"""The op that `scaled_dot_product_attention` becomes on the CPU, and its backward."""

import math
from typing import Any

from torch.fx import Node

from .. import _functions as sw
from .._value import Value
from ._lowering import cast, lowers, require, widened


def _for_each_query_head(x: Value, q: Value) -> Value:
    return x if x.shape[1] == q.shape[1] else sw.repeat(x, q.shape[1] // x.shape[1], 1)


def _scale(q: Value, given: float | None) -> float:
    return 1 / math.sqrt(max(q.shape[-1], 1)) if given is None else given


def _causal(scores: Value, q: Value, k: Value) -> Value:
    seen = sw.arange(k.shape[-2]) <= sw.arange(q.shape[-2])[:, None]
    return sw.where(seen, scores, -math.inf)


def _scores(q: Value, k: Value, is_causal: bool, mask: Value | None, scale: float) -> Value:
    scores = widened(q) @ widened(k).mT * scale
    scores = scores if mask is None else scores + cast(mask, scores.type)
    return _causal(scores, q, k) if is_causal else scores


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(_: Node, q: Value, k: Value, v: Value, *options: Any) -> Any:
    rate, is_causal, mask, scale = options
    require(rate == 0, "no dropout")
    k, v, scale = _for_each_query_head(k, q), _for_each_query_head(v, q), _scale(q, scale)
    bias = None if mask is None else cast(mask, q.type)
    y = sw.attention(q, k, v, bias, scale=scale, causal="top_left" if is_causal else "none")
    if bias is not None:
        # A query that sees no key gives zeros in PyTorch, and NaN here.
        largest = sw.max(_causal(bias, q, k) if is_causal else bias, -1, keepdims=True)
        y = sw.where(largest == -math.inf, 0, y)

    def log_sums() -> Value:
        sums = sw.logsumexp(_scores(q, k, is_causal, mask, scale), -1)
        return sw.where(sums == -math.inf, 0, sums)

    return y, log_sums


@lowers("_scaled_dot_product_flash_attention_for_cpu_backward")
def _attention_backward(_: Node, *arguments: Any) -> Any:
    dy, q, k, v, y, log_sums = map(widened, arguments[:6])
    _rate, is_causal, mask, scale = arguments[6:]
    batch, heads = k.shape[:2]
    k, v, scale = _for_each_query_head(k, q), _for_each_query_head(v, q), _scale(q, scale)
    weights = sw.exp(_scores(q, k, is_causal, mask, scale) - log_sums[..., None])
    by_scores = weights * (dy @ v.mT - sw.sum(dy * y, -1, keepdims=True)) * scale

    def for_each_key_head(x: Value) -> Value:
        if x.shape[1] == heads:
            return x
        return sw.sum(x.reshape(batch, heads, x.shape[1] // heads, *x.shape[2:]), 2)

    return by_scores @ k, for_each_key_head(by_scores.mT @ q), for_each_key_head(weights.mT @ dy)
