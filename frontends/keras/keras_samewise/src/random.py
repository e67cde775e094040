"""Random numbers. A seed's two words are Philox's key, so every backend draws the same bits."""

import math
from typing import Any

import numpy as np
import samewise as sw
from keras.src.backend.common.dtypes import standardize_dtype
from keras.src.random.seed_generator import SeedGenerator as SeedGenerator
from keras.src.random.seed_generator import draw_seed as draw_seed
from keras.src.random.seed_generator import make_default_seed as make_default_seed

from .tensors import convert_to_tensor, floats, is_tensor, known, operand

# Each is accepted with a probability of at least 0.95.
_GAMMA_TRIES = 8


def seed_dtype() -> str:
    return "uint32"


def _key(seed: Any) -> Any:
    return convert_to_tensor(seed if is_tensor(seed) else draw_seed(seed), "uint32")


def _counter(stream: int = 0) -> sw.Constant:
    return sw.Constant(np.array([0, 0, 0, stream], np.uint32))


def _draw(op: str, key: Any, shape: Any, dtype: Any = "float32", stream: int = 0) -> Any:
    """In at least f32, so that scaling rounds once."""
    wide = "f64" if standardize_dtype(dtype) == "float64" else "f32"
    sizes = [int(size) for size in known(shape, "a random tensor's shape")]
    return sw.apply(op, key, _counter(stream), type=wide, shape=sizes, offset=0)[0]


def _in(x: Any, dtype: Any) -> Any:
    return convert_to_tensor(x, standardize_dtype(dtype))


def normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    return _in(_draw("normal", _key(seed), shape, dtype) * operand(stddev) + operand(mean), dtype)


def uniform(
    shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    low, high = operand(minval), operand(maxval)
    return _in(_draw("uniform", _key(seed), shape, dtype) * (high - low) + low, dtype)


def truncated_normal(
    shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None
) -> Any:
    shares = (_draw("uniform", _key(seed), shape, dtype) * 2 - 1) * math.erf(math.sqrt(2))
    standard = sw.clip(sw.erfinv(shares) * math.sqrt(2), -2, 2)
    return _in(standard * operand(stddev) + operand(mean), dtype)


def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Any = None) -> Any:
    low, high = convert_to_tensor(minval, "int64"), convert_to_tensor(maxval, "int64")
    sizes = [int(size) for size in known(shape, "randint")]
    (words,) = sw.apply("random_bits", _key(seed), _counter(), shape=[2, *sizes], offset=0)
    words = words.astype("int64")
    return _in(((words[0] >> 1 << 32) | words[1]) % sw.maximum(high - low, 1) + low, dtype)


def categorical(logits: Any, num_samples: int, dtype: Any = "int32", seed: Any = None) -> Any:
    logits = floats(logits)[..., None, :]
    shares = _draw("uniform", _key(seed), (*logits.shape[:-2], num_samples, logits.shape[-1]))
    return _in(sw.argmax(logits - sw.log(-sw.log(shares)), -1), dtype)


def dropout(inputs: Any, rate: Any, noise_shape: Any = None, seed: Any = None) -> Any:
    x, rate = convert_to_tensor(inputs), operand(rate)
    if not is_tensor(rate) and rate in (0, 1):
        return sw.zeros_like(x) if rate else x
    x, key = floats(x), _key(seed)
    if noise_shape is None and not is_tensor(rate):
        return sw.apply("dropout", x, key, _counter(), rate=rate, offset=0)[0]
    wanted = x.shape if noise_shape is None else noise_shape
    pairs = zip(wanted, x.shape[x.ndim - len(wanted) :], strict=True)
    shares = _draw("uniform", key, [whole if size is None else size for size, whole in pairs])
    return _in(sw.where(shares >= rate, x / (1 - rate), 0), x.dtype)


def shuffle(x: Any, axis: int = 0, seed: Any = None) -> Any:
    x = convert_to_tensor(x)
    order = sw.argsort(_draw("uniform", _key(seed), [x.shape[axis]], "float64"))
    return sw.take(x, order, axis, out_of_range="clamp")


def _log_gamma(key: Any, shape: Any, alpha: Any, stream: int) -> Any:
    """Marsaglia and Tsang's method for alpha + 1, times u^(1 / alpha)."""
    alpha = convert_to_tensor(alpha, "float32")
    d = alpha + 2 / 3
    x = _draw("normal", key, (_GAMMA_TRIES, *shape), stream=stream)
    u = 1 - _draw("uniform", key, (_GAMMA_TRIES + 1, *shape), stream=stream + 1)
    v = (1 + x * sw.rsqrt(9 * d)) ** 3
    is_accepted = sw.log(u[1:]) < x * x / 2 + d * (1 - v + sw.log(v))
    first = sw.argmax(is_accepted.astype("int32"), 0)[None]
    chosen = sw.take_along_axis(sw.where(is_accepted, v, 1), first, 0, out_of_range="clamp")[0]
    return sw.log(d * chosen) + sw.log(u[0]) / alpha


def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Any = None) -> Any:
    return _in(sw.exp(_log_gamma(_key(seed), shape, alpha, 0)), dtype)


def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Any = None) -> Any:
    key = _key(seed)
    return _in(
        sw.sigmoid(_log_gamma(key, shape, alpha, 0) - _log_gamma(key, shape, beta, 2)), dtype
    )


def binomial(
    shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Any = None
) -> Any:
    key, counts, probabilities = known((_key(seed), counts, probabilities), "random.binomial")
    draws = np.random.default_rng(key).binomial(np.int64(counts), probabilities, shape)
    return _in(draws, dtype)
