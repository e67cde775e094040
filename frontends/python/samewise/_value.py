"""The values of a traced function, their operators, and adding nodes."""

import math
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeAlias, Union

import numpy as np
from numpy.typing import DTypeLike

from . import _native, _trace
from ._arrays import (
    FLOAT_TYPES,
    Array,
    Data,
    TypeName,
    as_tensor,
    has_type,
    is_array,
    type_name,
    typed,
)
from ._ops import ops
from .errors import InvalidArgumentError, TracingError

Operand: TypeAlias = Union["Value", Data]
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int] | None
_Binary: TypeAlias = Callable[["Value", Operand], "Value"]


def _operator(name: str, reflected: bool = False) -> _Binary:
    def method(self: "Value", other: Operand) -> "Value":
        if has_type(other) and not isinstance(other, Value) and not is_array(other):
            return NotImplemented  # type: ignore[no-any-return]
        result: Value = getattr(_math, name)(*((other, self) if reflected else (self, other)))
        return result

    return method


def _operators(name: str) -> tuple[_Binary, _Binary]:
    return _operator(name), _operator(name, reflected=True)


class Value:
    """An array inside a traced function. It has a type and a shape, but no elements yet."""

    __slots__ = ("_edge", "_label", "_owner", "shape", "type")

    shape: Shape
    type: str
    """Samewise's name for the element type, such as "f32"."""

    def __init__(self, edge: _native.Value) -> None:
        self._edge, self._owner = edge, _trace.current().graph
        self.shape, self.type = edge.shape, TypeName(edge.type)
        self._label: object = _trace.current().record(self.type, self.shape)

    def _native_value(self) -> _native.Value:
        if self._owner is not _trace.current().graph:
            raise TracingError(f"{self!r} is left over from another trace")
        return self._edge

    @property
    def dtype(self) -> np.dtype[Any]:
        return _native.numpy_type(self.type)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> "Value":
        return _movement.transpose(self)

    @property
    def mT(self) -> "Value":
        return _movement.swapaxes(self, -1, -2)

    @property
    def at(self) -> "_indexing.Places":
        """`x.at[index].set(y)` is x with those elements replaced. Also add, multiply, min, max."""
        return _indexing.Places(self)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__ = _operators("floor_divide")
    __mod__, __rmod__ = _operators("remainder")
    __pow__, __rpow__ = _operators("pow")
    __matmul__, __rmatmul__ = _operators("matmul")
    __and__, __rand__ = _operators("bitwise_and")
    __or__, __ror__ = _operators("bitwise_or")
    __xor__, __rxor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__ = _operators("shift_left")
    __rshift__, __rrshift__ = _operators("shift_right")
    __lt__, __gt__ = _operators("less")
    __le__, __ge__ = _operators("less_equal")
    __eq__ = _operator("equal")  # type: ignore[assignment]
    __ne__ = _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> "Value":
        return node("neg", self)

    def __pos__(self) -> "Value":
        return self

    def __abs__(self) -> "Value":
        return node("abs", self)

    def __round__(self, decimals: int | None = None) -> "Value":
        return self.round(decimals or 0)

    def __invert__(self) -> "Value":
        return node("not", self)

    def __getitem__(self, index: Any) -> "Value":
        return _indexing.take_items(self, index)

    def __setitem__(self, index: Any, value: Any) -> NoReturn:
        raise TracingError("a value never changes; write `x = x.at[index].set(y)`")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Value"]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> bool:
        raise TracingError(f"{self!r} has no elements yet; use samewise.where, cond or while_loop")

    def __index__(self) -> int:
        """`int` and `float` come here too."""
        raise TracingError(
            f"{self!r} has no elements yet, so it is no Python number; pass a size, a count or a "
            "slice's bound as an int, and return what you want to read"
        )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        raise TracingError(
            f"{self!r} has no elements yet, so NumPy cannot take it; use Samewise's functions, "
            "and index an array as `samewise.asarray(array)[value]`"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """`array + value` comes here too."""
        from ._numpy import call_ufunc

        return call_ufunc(ufunc, method, operands, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        from ._numpy import call_function

        return call_function(function, arguments, options)

    def __repr__(self) -> str:
        return f"<samewise.{type(self).__name__} {self.type} {list(self.shape)}>"

    def astype(self, dtype: DTypeLike) -> "Value":
        return _math.cast(self, dtype)

    def reshape(self, *shape: Any) -> "Value":
        return _movement.reshape(self, shape[0] if len(shape) == 1 else shape)

    def flatten(self) -> "Value":
        return _movement.reshape(self, self.size)

    def squeeze(self, axis: Axes = None) -> "Value":
        return _movement.squeeze(self, axis)

    def round(self, decimals: int = 0) -> "Value":
        """Half to even. As in NumPy, `decimals` scales, rounds and scales back."""
        if decimals == 0:
            return _math.round(self) if self.type in FLOAT_TYPES else self
        if self.type not in FLOAT_TYPES:
            raise InvalidArgumentError(f"decimals are for floats, not {self.type}")
        scale = 10.0 ** abs(decimals)
        if decimals > 0:
            return _math.round(self * scale) / scale
        return _math.round(self / scale) * scale

    def clip(self, low: Operand | None = None, high: Operand | None = None) -> "Value":
        return _math.clip(self, low, high)

    def transpose(self, *axes: Any) -> "Value":
        return _movement.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        return _reduction.sum(self, axis, keepdims=keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        return _reduction.mean(self, axis, keepdims=keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        return _reduction.max(self, axis, keepdims=keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        return _reduction.min(self, axis, keepdims=keepdims)

    def argmax(self, axis: int | None = None) -> "Value":
        return _reduction.argmax(self, axis)

    def argmin(self, axis: int | None = None) -> "Value":
        return _reduction.argmin(self, axis)


class Constant(Value):
    """A copy of an array, for any number of traces to share. A backend packs it once."""

    __slots__ = ("_elements",)

    def __init__(self, data: Data) -> None:
        tensor = as_tensor(data)
        self._elements = _native.Constant(tensor)
        self.shape, self.type = tensor.shape, TypeName(tensor.type)
        self._label = self.type, self.shape, _native.digest(tensor)

    def _native_value(self) -> _native.Value:
        return _trace.current().graph.constant(self._elements)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return self._elements.read().__array__(dtype, copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant, (np.asarray(self),)


def asarray(data: Operand, dtype: DTypeLike | None = None) -> Value:
    """An array or a number as a constant of the trace. Python's floats are f32 by default."""
    if dtype is not None and not has_type(data):
        data = typed(data, type_name(dtype))
    value = data if isinstance(data, Value) else Value(_trace.current().capture(data))
    return value if dtype is None else _math.cast(value, dtype)


def _refuse_narrowing(numbers: Any, like: Value) -> None:
    """NumPy gives its own scalars, and lists, a type, and computes in one that holds both."""
    if not isinstance(numbers, np.number | list | tuple | range):
        return
    given = np.asarray(numbers)
    if like.type not in FLOAT_TYPES:
        is_wide = like.dtype.itemsize == 8 and not isinstance(numbers, np.number)
        is_safe = is_wide or not given.size or np.can_cast(given.dtype, like.dtype)
        harm = "" if is_safe else "could overflow"
    elif like.type in ("f16", "f32"):
        given = given.astype(np.float64)
        with np.errstate(all="ignore"):
            kept = given.astype(like.dtype)
        is_lost = (kept != given) & (np.isinf(kept) | (kept == 0))
        harm = f"would become {kept[is_lost][0]}" if is_lost.any() else ""
    else:
        return
    if harm:
        raise InvalidArgumentError(
            f"NumPy would widen {like.type} for {reprlib.repr(numbers)}, but here it {harm}; widen "
            f'the array with .astype, or write samewise.asarray(..., "{like.dtype}") to stay narrow'
        )


def alike(*operands: Operand, numpy_widens: bool = True) -> list[Value]:
    """
    As values. Numbers, NumPy's too, and lists take the type of the first array among them.
    `numpy_widens` says that in NumPy they would have a say in the result's type.
    """
    plain = [x.item() if isinstance(x, np.generic) else x for x in operands]
    values = [asarray(x) if has_type(x) else None for x in plain]
    first = next((value for value in values if value is not None), None)
    if first is None:
        fractional = [x for x in operands if np.asarray(x).dtype.kind == "f"]
        first = asarray((fractional or operands)[0])
    pairs = zip(plain, values, strict=True)
    results = [asarray(x, first.type) if value is None else value for x, value in pairs]
    if numpy_widens and any(map(has_type, operands)):
        for operand in operands:
            _refuse_narrowing(operand, first)
    return results


def edges(values: Sequence[Value]) -> list[_native.Value]:
    natives = [value._native_value() for value in values]
    _trace.current().record([value._label for value in values])
    return natives


def apply(op: str, /, *operands: Operand, **attributes: Any) -> tuple[Value, ...]:
    """
    Adds any op, exactly as the op reference spells it: nothing broadcasts, and no attribute has a
    default. A choice is given by its name. It gives all of the op's results.
    """
    row = ops().get(op)
    if row is None:
        raise InvalidArgumentError(f"there is no op {op!r}; samewise.ops() lists them")
    if "control" in row.traits:
        raise InvalidArgumentError(f"{op} has bodies; use samewise.cond, while_loop or scan")
    if attributes.keys() != row.attributes.keys():
        raise InvalidArgumentError(
            f"{op} has the attributes {list(row.attributes)}, but got {list(attributes)}"
        )
    encoded = [row.attributes[name]._encoded(value) for name, value in attributes.items()]
    inputs = edges([asarray(operand) for operand in operands])
    _trace.current().record(op, encoded)
    return tuple(
        map(Value, _trace.current().graph.add(row.id, _trace.user_line(), inputs, encoded))
    )


def node(op: str, /, *operands: Operand, **attributes: Any) -> Value:
    """The first result of `apply`."""
    return apply(op, *operands, **attributes)[0]


# They need all of the above, and the methods above need them.
from . import _indexing, _math, _movement, _reduction  # noqa: E402
