"""The values of a traced function, their operators, and calls of the array library."""

import functools
import math
import operator
import reprlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, SupportsIndex, TypeAlias, Union

import numpy as np
from numpy.typing import DTypeLike

from . import _native, _numpy, _promotion, _trace
from ._arrays import (
    FLOAT_TYPES,
    Data,
    NumpyArray,
    TypeName,
    as_tensor,
    has_type,
    is_array,
    type_name,
    typed,
    unmasked,
)
from ._ops import ops, parameters
from .errors import InvalidArgumentError, TracingError

Operand: TypeAlias = Union["Value", Data]
Shape: TypeAlias = tuple[int, ...]
Sizes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
Axes: TypeAlias = Sizes | None
Padding: TypeAlias = SupportsIndex | Sequence[Sizes]
_Binary: TypeAlias = Callable[["Value", Operand], "Value"]

# In NumPy too, a scalar or a list has no say in the type of these functions' results.
_NEVER_WIDENED = _promotion.COMPARISONS | {"pad", "update_slice", "index_update"}

foreign_operands: list[type] = []
"""A framework's types that look like arrays, but whose own operators must be used."""


class Eager:
    """What takes the place of `call` and of other tracing outside a trace. _eager.py fills it."""

    call: Callable[[str, Sequence[Any]], list["Value"]]
    run: Callable[..., list["Value"]]


def _operator(name: str, reflected: bool = False) -> _Binary:
    def method(self: "Value", other: Operand) -> "Value":
        is_usual = isinstance(other, (Value, float, int))
        if not is_usual and (
            (has_type(other) and not is_array(other)) or isinstance(other, tuple(foreign_operands))
        ):
            return NotImplemented  # type: ignore[no-any-return]
        return (call(name, other, self) if reflected else call(name, self, other))[0]

    return method


def _operators(name: str) -> tuple[_Binary, _Binary]:
    return _operator(name), _operator(name, reflected=True)


class Value:
    """
    An array inside a traced function. It has a type and a shape, but no elements yet. An `Array`
    and a `Constant` are values that do have them.
    """

    # A framework may hang its own attributes on a value, as Keras does a mask.
    __slots__ = ("__dict__", "__weakref__", "_edge", "_label", "_owner", "shape", "type")

    shape: Shape
    type: str
    """Samewise's name for the element type, such as "f32"."""

    def __init__(self, edge: _native.Value) -> None:
        self._edge, self._owner = edge, _trace.current().graph
        self.shape, self.type = edge.shape, TypeName(edge.type)
        self._label: object = _trace.current().record(self.type, self.shape)

    def _native_value(self) -> _native.Value:
        edge = _trace.current().reach(self._edge, self._owner)
        if edge is None:
            raise TracingError(f"{self!r} is left over from another trace")
        return edge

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
        return self.transpose()

    @property
    def mT(self) -> "Value":
        return _first("swapaxes", self, -1, -2)

    @property
    def at(self) -> "_Indexer":
        """`x.at[index].set(y)` is x with those elements replaced. Also add, multiply, min, max."""
        return _Indexer(self)

    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("sub")
    __mul__, __rmul__ = _operators("mul")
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
        return _first("neg", self)

    def __pos__(self) -> "Value":
        return self

    def __abs__(self) -> "Value":
        return _first("abs", self)

    def __round__(self, decimals: int | None = None) -> "Value":
        return self.round(decimals or 0)

    def __invert__(self) -> "Value":
        return _first("bitwise_not", self)

    def __getitem__(self, index: Any) -> "Value":
        return _first("index", self, *_encode_index(index), "error")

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

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NumpyArray:
        raise TracingError(
            f"{self!r} has no elements yet, so NumPy cannot take it; use Samewise's functions, "
            "and index an array as `samewise.asarray(array)[value]`"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        """`array + value` comes here too."""
        return _numpy.call_ufunc(ufunc, method, operands, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return _numpy.call_function(function, arguments, options)

    def __repr__(self) -> str:
        return f"<samewise.{type(self).__name__} {self.type} {list(self.shape)}>"

    def astype(self, dtype: DTypeLike) -> "Value":
        return _first("cast", self, dtype, None, None)

    def reshape(self, *shape: Any) -> "Value":
        return _first("reshape", self, shape[0] if len(shape) == 1 else shape)

    def flatten(self) -> "Value":
        return self.reshape(self.size)

    def squeeze(self, axis: Axes = None) -> "Value":
        return _first("squeeze", self, axis)

    def round(self, decimals: int = 0) -> "Value":
        """Half to even. As in NumPy, `decimals` scales, rounds and scales back."""
        if decimals == 0:
            return _first("round", self, "half_to_even") if self.type in FLOAT_TYPES else self
        if self.type not in FLOAT_TYPES:
            raise InvalidArgumentError(f"decimals are for floats, not {self.type}")
        scale = 10.0 ** abs(decimals)
        return (self * scale).round() / scale if decimals > 0 else (self / scale).round() * scale

    def clip(self, low: Operand | None = None, high: Operand | None = None) -> "Value":
        return _first("clip", self, low, high)

    def transpose(self, *axes: Any) -> "Value":
        return _first("transpose", self, axes[0] if len(axes) == 1 else axes or None)

    def sum(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        return _first("sum", self, axis, keepdims)

    def mean(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        return _first("mean", self, axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        return _first("max", self, axis, keepdims)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> "Value":
        return _first("min", self, axis, keepdims)

    def argmax(self, axis: int | None = None) -> "Value":
        return _first("argmax", self, axis, "first")

    def argmin(self, axis: int | None = None) -> "Value":
        return _first("argmin", self, axis, "first")


class _Indexer:
    def __init__(self, x: Value) -> None:
        self._x = x

    def __getitem__(self, index: Any) -> "Update":
        return Update(self._x, *_encode_index(index))


class Update:
    """Each method gives a new value. Of equal indices, `set` keeps the last; the rest take all."""

    def __init__(self, x: Value, items: str, arrays: list[Any]) -> None:
        self._x, self._items, self._arrays = x, items, arrays

    def _combine(self, reduction: str, y: Operand) -> Value:
        return _first("index_update", self._x, self._items, y, self._arrays, reduction, "error")

    set = functools.partialmethod(_combine, "replace")
    add = functools.partialmethod(_combine, "sum")
    multiply = functools.partialmethod(_combine, "product")
    min = functools.partialmethod(_combine, "min")
    max = functools.partialmethod(_combine, "max")


def _encode_index(index: Any) -> tuple[str, list[Any]]:
    """As the library's `index` takes it."""
    items: list[str] = []
    arrays: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        if item is None or item is ... or type(item) is int:
            items.append("..." if item is ... else str(item))
        elif isinstance(item, slice):
            bounds = item.start, item.stop, item.step
            items.append(":".join("" if n is None else str(operator.index(n)) for n in bounds))
        elif isinstance(item, Value):
            items.append("?")
            arrays.append(item)
        elif (array := np.asarray(unmasked(item))).dtype.kind not in "biuf":
            raise IndexError(f"indices must be integers, not {array.dtype}")
        elif array.ndim == 0 and array.dtype.kind in "iu":
            items.append(str(array))
        else:
            items.append("?")
            arrays.append(array)
    return ",".join(items), arrays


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

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NumpyArray:
        return self._elements.read().__array__(dtype, copy)

    def __reduce__(self) -> tuple[Any, ...]:
        return Constant, (np.asarray(self),)


def asarray(data: Operand, dtype: DTypeLike | None = None) -> Value:
    """An array or a number as a constant of the trace. Python's floats are f32 by default."""
    if dtype is not None and not has_type(data):
        data = typed(data, type_name(dtype))
    value = data if isinstance(data, Value) else Value(_trace.current().capture(data))
    return value if dtype is None or type_name(dtype) == value.type else value.astype(dtype)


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


def _with_one_type(operands: list[Any], numpy_widens: bool) -> list[Any]:
    """Lists and NumPy's scalars take the type of the arrays, as the library's numbers do."""
    plain = [x.item() if isinstance(x, np.generic) else x for x in operands]
    typed = [asarray(x) if x is not None and has_type(x) else x for x in plain]
    like = next((x for x in reversed(typed) if isinstance(x, Value)), None)
    given = [x for x in operands if x is not None]
    if like is None:
        like = asarray(next((x for x in given if np.asarray(x).dtype.kind == "f"), given[0]))
    if numpy_widens and any(map(has_type, given)):
        for operand in given:
            _refuse_narrowing(operand, like)
    pairs = zip(operands, typed, strict=True)
    return [
        x if _passes_as_it_is(operand) or isinstance(x, Value) else asarray(x, like.type)
        for operand, x in pairs
    ]


def _promoted(function: str, operands: list[Any], rule: str) -> tuple[str, list[Any]]:
    """The function to call, or "" if the operand is the result, and its operands in one type."""
    given = [x if _is_no_array(x) else asarray(x) for x in operands]
    name = _promotion.computing_type(function, [x for x in given if x is not None], rule)
    if name is None:
        return function, operands
    is_whole = name not in FLOAT_TYPES
    if (is_whole and function in _promotion.ROUNDINGS) or (name == "bool" and function == "abs"):
        return "", [asarray(given[0], name)]
    if name == "bool":
        function = _promotion.FOR_BOOLS.get(function, function)
    # `pow` takes the exponent of an integer only as a number.
    kept = 1 if function == "pow" and isinstance(given[1], int | np.integer) else None
    return function, [
        None if x is None else int(x) if place == kept else asarray(x, name)
        for place, x in enumerate(given)
    ]


def _is_no_array(operand: Any) -> bool:
    return operand is None or isinstance(operand, np.generic) or not has_type(operand)


def _with_own_type(operand: Any) -> Value:
    """A list that holds traced values is one of indices."""
    if isinstance(operand, list | tuple) and any(isinstance(x, Value) for x in operand):
        return _first("stack", [asarray(x, "i64") for x in operand], 0)
    return asarray(operand)


def _passes_as_it_is(operand: Any) -> bool:
    """The library would get an int beyond 64 bits as a float, which may round into i64's range."""
    if type(operand) is int:
        return -(2**63) <= operand < 2**64
    return operand is None or type(operand) in (bool, float) or isinstance(operand, Value)


def call(function: str, *arguments: Any) -> list[Value]:
    """A function of the array library, with an argument for each parameter."""
    trace = _trace.state.trace
    if trace is None:
        return Eager.call(function, arguments)
    given: list[Any] = []
    sharing: list[int] = []
    for parameter, argument in zip(parameters(function), arguments, strict=True):
        if parameter.kind != "value":
            given.append(parameter._encoded(argument))
            continue
        for operand in argument if parameter.is_list else (argument,):
            if not parameter.has_own_type:
                sharing.append(len(given))
            elif not _passes_as_it_is(operand):
                operand = _with_own_type(operand)
            given.append(operand)
    operands = [given[i] for i in sharing]
    if operands and _trace.state.promotion != "strict":
        function, operands = _promoted(function, operands, _trace.state.promotion)
        if not function:
            return operands
    if not all(map(_passes_as_it_is, operands)):
        operands = _with_one_type(operands, function not in _NEVER_WIDENED)
    for i, operand in zip(sharing, operands, strict=True):
        given[i] = operand
    natives = [x._native_value() if isinstance(x, Value) else x for x in given]
    line = _trace.user_line()
    trace.record(function, [{"value": x._label} if isinstance(x, Value) else x for x in given])
    results, checks = trace.graph.call(function, line, natives)
    for edge, least, most, message in checks:
        indices = Value(edge)
        extremes = (indices.min(), indices.max()) if indices.ndim else (indices, indices)
        require_range(*extremes, (least, most), f"{line}: {message}" if line else message)
    return list(map(Value, results))


def require_range(least: Value, greatest: Value, limits: tuple[int, int], message: str) -> None:
    """Has the extremes of some indices checked after the run."""
    extremes = _first("stack", (greatest, ~least), 0)._edge
    _trace.current().checks.append(_trace.Check(extremes, (limits[1], ~limits[0]), message))


def _first(function: str, *arguments: Any) -> Value:
    return call(function, *arguments)[0]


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
    encoded = [(key, a.kind, a._encoded(attributes[key])) for key, a in row.attributes.items()]
    if _trace.state.trace is None:
        return tuple(Eager.run(_add_op, row.id, operands, encoded))
    return tuple(_add_op(row.id, operands, encoded))


def _add_op(op: int, operands: Sequence[Operand], attributes: Sequence[Any]) -> list[Value]:
    inputs = edges([asarray(operand) for operand in operands])
    _trace.current().record(op, attributes)
    return list(map(Value, _trace.current().graph.add(op, _trace.user_line(), inputs, attributes)))
