"""Functions of each element."""

import math
from typing import Any

import numpy as np
import samewise as sw

from ...tensors import convert_to_tensor, floats, is_float, on_host, operand, unsupported
from ..table import narrow, of_floats, of_pair, of_tensor


def _power(x1: Any, x2: Any) -> Any:
    """The library raises an integer only to a number."""
    if isinstance(x2, sw.Value) and (dtype := sw.result_type(x1, x2)).kind in "iu":
        return sw.round(sw.pow(convert_to_tensor(x1, "float64"), x2)).astype(dtype)
    return sw.pow(x1, x2)


def _isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: Any = False) -> Any:
    a, b = floats(a), floats(b)
    is_close = (a == b) | (sw.isfinite(b) & (sw.abs(a - b) <= atol + rtol * sw.abs(b)))
    return is_close | (sw.isnan(a) & sw.isnan(b)) if equal_nan else is_close


def _divide_no_nan(a: Any, b: Any) -> Any:
    if not isinstance(b, sw.Value):
        return sw.zeros_like(a / 1) if b == 0 else a / b
    return sw.where(b == 0, 0, a / sw.where(b == 0, 1, b))


def _sinc(x: Any) -> Any:
    angle = sw.where(x == 0, 1, x) * math.pi
    return sw.where(x == 0, 1, sw.sin(angle) / angle)


add = of_pair(sw.add)
subtract = of_pair(sw.sub)
multiply = of_pair(sw.mul)
divide = true_divide = of_pair(sw.divide)
divide_no_nan = of_pair(_divide_no_nan)
floor_divide = of_pair(sw.floor_divide)
mod = of_pair(sw.remainder)
power = of_pair(_power)
maximum = of_pair(sw.maximum)
minimum = of_pair(sw.minimum)
arctan2 = of_pair(sw.atan2)
copysign = of_pair(sw.copysign)
logaddexp = of_pair(sw.logaddexp)
logaddexp2 = of_pair(lambda a, b: sw.logaddexp(a * math.log(2), b * math.log(2)) / math.log(2))
ldexp = of_pair(lambda a, b: floats(a) * sw.exp2(floats(b)))
heaviside = of_pair(lambda a, b: sw.where(sw.equal(a, 0), b, sw.relu(sw.sign(floats(a)))))
equal = of_pair(sw.equal)
not_equal = of_pair(sw.not_equal)
less = of_pair(sw.less)
less_equal = of_pair(sw.less_equal)
greater = of_pair(sw.greater)
greater_equal = of_pair(sw.greater_equal)
isclose = of_pair(_isclose)
logical_and = of_pair(sw.logical_and)
logical_or = of_pair(sw.logical_or)
logical_xor = of_pair(sw.logical_xor)
bitwise_and = of_pair(sw.bitwise_and)
bitwise_or = of_pair(sw.bitwise_or)
bitwise_xor = of_pair(sw.bitwise_xor)
left_shift = bitwise_left_shift = of_pair(sw.shift_left)
right_shift = bitwise_right_shift = of_pair(sw.shift_right)

abs = absolute = of_tensor(sw.abs)
negative = of_tensor(sw.neg)
sign = of_tensor(sw.sign)
square = of_tensor(lambda x: sw.square(x.astype("int32") if x.type == "bool" else x))
trunc = of_tensor(sw.trunc)
logical_not = of_tensor(sw.logical_not)
bitwise_not = bitwise_invert = of_tensor(sw.bitwise_not)
conj = conjugate = real = of_tensor(lambda x: x)
imag = of_tensor(sw.zeros_like)
isreal = of_tensor(lambda x: sw.ones(x.shape, "bool"))
isnan = of_floats(sw.isnan)
isinf = of_floats(sw.isinf)
isfinite = of_floats(sw.isfinite)
isposinf = of_floats(lambda x: x == math.inf)
isneginf = of_floats(lambda x: x == -math.inf)
signbit = of_floats(sw.signbit)
floor = of_floats(sw.floor)
ceil = of_floats(sw.ceil)
sqrt = of_floats(sw.sqrt)
reciprocal = of_floats(sw.reciprocal)
exp = of_floats(sw.exp)
exp2 = of_floats(sw.exp2)
expm1 = of_floats(sw.expm1)
log = of_floats(sw.log)
log1p = of_floats(sw.log1p)
log2 = of_floats(sw.log2)
log10 = of_floats(sw.log10)
sin = of_floats(sw.sin)
cos = of_floats(sw.cos)
tan = of_floats(sw.tan)
sinc = of_floats(_sinc)
sinh = of_floats(sw.sinh)
cosh = of_floats(sw.cosh)
tanh = of_floats(sw.tanh)
arcsin = of_floats(sw.asin)
arccos = of_floats(sw.acos)
arctan = of_floats(sw.atan)
arcsinh = of_floats(sw.asinh)
arccosh = of_floats(sw.acosh)
arctanh = of_floats(sw.atanh)
i0, lcm, nextafter, vectorize = map(unsupported, ("i0", "lcm", "nextafter", "vectorize"))


def round(x: Any, decimals: int = 0) -> Any:
    """Half to even."""
    x = convert_to_tensor(x)
    if is_float(x) or decimals < 0:
        return convert_to_tensor(floats(x).round(decimals), x.dtype)
    return x


def clip(x: Any, x_min: Any, x_max: Any) -> Any:
    given = convert_to_tensor(x), operand(x_min), operand(x_max)
    return narrow(sw.clip(*given), *given)


def nan_to_num(x: Any, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = convert_to_tensor(x)
    return sw.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf) if is_float(x) else x


def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    if x1 is None and x2 is None:
        return on_host(np.nonzero, "where with one argument")(condition)
    return of_pair(lambda a, b: sw.where(convert_to_tensor(condition, "bool"), a, b))(x1, x2)


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


def view(x: Any, dtype: Any = None) -> Any:
    x = convert_to_tensor(x)
    if dtype is None or np.dtype(dtype).itemsize == x.dtype.itemsize:
        return x if dtype is None else sw.bitcast(x, dtype)
    return on_host(lambda elements: elements.view(dtype), "view as a type of another width")(x)
