"""The functions that stand for NumPy's, whose positional parameters they have."""

from . import _functions, _numpy
from ._value import Value

_NAMESAKES = """
    add all any argmax argmin argsort bitwise_and bitwise_or bitwise_xor broadcast_to ceil clip
    concatenate cos cosh cumprod cumsum divide einsum equal exp expand_dims expm1 flip floor
    floor_divide greater greater_equal isnan less less_equal log log1p matmul max maximum mean min
    minimum moveaxis not_equal ones_like prod remainder repeat reshape sign sin sinh sort split sqrt
    squeeze stack sum swapaxes take take_along_axis tan tanh tile transpose tril triu trunc var
    where zeros_like copysign diagonal exp2 isfinite isinf log2 log10 logaddexp logical_and
    logical_not logical_or logical_xor nan_to_num reciprocal roll signbit square"""

_numpy.FUNCTIONS.update(
    {name: getattr(_functions, name) for name in _NAMESAKES.split()}
    | {
        f"arc{name}": getattr(_functions, f"a{name}")
        for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
    },
    absolute=_functions.abs,
    amax=_functions.max,
    amin=_functions.min,
    invert=_functions.bitwise_not,
    left_shift=_functions.shift_left,
    multiply=_functions.mul,
    negative=_functions.neg,
    power=_functions.pow,
    ravel=Value.flatten,
    right_shift=_functions.shift_right,
    rint=_functions.round,
    round=Value.round,
    std=_functions.stddev,
    subtract=_functions.sub,
)
