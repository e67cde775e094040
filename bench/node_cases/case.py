"""A model of one node, and its operands. No elements are made until it is built."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]

f16, f32, f64 = np.float16, np.float32, np.float64
i8, u8, i32, i64 = np.int8, np.uint8, np.int32, np.int64

USUAL_OPSET = 21
NEWEST_OPSET = 29
OTHER_DOMAINS = {
    "com.microsoft": 1,
    "ai.onnx.ml": 3,
    "ai.onnx.preview": 1,
    "ai.onnx.preview.training": 1,
}


@functools.cache
def _uniform_numbers() -> Array:
    return np.random.default_rng(0).random(1 << 23, f32)


@dataclass(frozen=True)
class Operand:
    shape: tuple[int, ...]
    dtype: DTypeLike
    make: Callable[[Array], Array]
    """From numbers between 0 and 1, of that shape."""
    is_weight: bool = False
    indexed: int | None = None
    """For indices, the size of their axis, which multiplies what `make` gives."""

    def elements(self, position: int) -> Array:
        numbers = _uniform_numbers()[position * 1009 :][: math.prod(self.shape)]
        made = np.asarray(self.make(numbers.reshape(self.shape))).reshape(self.shape)
        if self.indexed is not None:
            made = made.astype(f64) * self.indexed
        return made.astype(self.dtype)

    def __str__(self) -> str:
        name = "" if self.dtype == f32 else np.dtype(self.dtype).name
        return f"{name}[{','.join(map(str, self.shape))}]"


def x(*shape: int, dtype: DTypeLike = f32, low: float = -3, high: float = 3) -> Operand:
    """An input, from `low` to below `high`."""
    rounded = np.asarray if np.dtype(dtype).kind == "f" else np.floor
    return Operand(shape, dtype, lambda u: rounded(u * (high - low) + low))


def w(*shape: int, dtype: DTypeLike = f32, low: float = -0.1, high: float = 0.1) -> Operand:
    """A weight."""
    return replace(x(*shape, dtype=dtype, low=low, high=high), is_weight=True)


def positive(*shape: int, dtype: DTypeLike = f32) -> Operand:
    return x(*shape, dtype=dtype, low=1, high=9)


def mask(*shape: int) -> Operand:
    return x(*shape, dtype=bool, low=0, high=2)


def indices(size: int, *shape: int, dtype: DTypeLike = i64) -> Operand:
    return Operand(shape, dtype, lambda u: u, indexed=size)


def distinct(size: int, *shape: int) -> Operand:
    """Indices that do not repeat."""
    return Operand(shape, i64, lambda u: (np.argsort(u, axis=None) + 0.5) / u.size, indexed=size)


def given(elements: Array) -> Operand:
    """An input with these elements."""
    return Operand(elements.shape, elements.dtype, lambda _: elements)


def _as_weight(value: Any) -> Array:
    array = np.asarray(value)
    return array.astype(f32) if array.dtype == f64 and not hasattr(value, "dtype") else array


class Case:
    def __init__(
        self,
        op: str,
        *operands: Any,
        outputs: int = 1,
        captured: int = 0,
        opset: int = USUAL_OPSET,
        is_random: bool = False,
        is_coarse: bool = False,
        **attributes: Any,
    ) -> None:
        """
        An operand is an `Operand`, None, or the elements of a weight. They are named x0, x1 and so
        on, and only the node's bodies read the last `captured`. An attribute's name may end in "_".
        """
        self.op, self.operands = op, operands
        self.attributes = {name.rstrip("_"): value for name, value in attributes.items()}
        self.outputs, self.captured, self.opset = outputs, captured, opset
        self.is_random, self.is_coarse = is_random, is_coarse

    @property
    def label(self) -> str:
        shown = (Operand, list) if len(self.operands) > 2 else (Operand, list, int, float)
        words = [str(item) for item in self.operands if isinstance(item, shown)][:3]
        for name, value in self.attributes.items():
            if isinstance(value, onnx.GraphProto):
                words.append(value.name)
            elif not self.op.startswith("ai.onnx.ml."):
                words.append(f"{name}={str(value)[:24]}")
        return " ".join([self.op, *(word.replace(" ", "") for word in words)])[:110]

    def build(self) -> tuple[bytes, dict[str, Array]]:
        inputs, weights, names = {}, [], []
        for position, operand in enumerate(self.operands):
            names.append("" if operand is None else f"x{position}")
            if operand is None:
                continue
            is_drawn = isinstance(operand, Operand)
            elements = operand.elements(position) if is_drawn else _as_weight(operand)
            if is_drawn and not operand.is_weight:
                inputs[names[-1]] = elements
            else:
                weights.append(onnx.numpy_helper.from_array(elements, names[-1]))
        helper = onnx.helper
        domain, _, op = self.op.rpartition(".")
        results = [f"y{position}" for position in range(self.outputs)]
        del names[len(names) - self.captured :]
        graph = helper.make_graph(
            [helper.make_node(op, names, results, domain=domain, **self.attributes)],
            "node",
            [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape
                )
                for name, array in inputs.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in results],
            weights,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        if domain:
            version = 5 if op == "TreeEnsemble" else OTHER_DOMAINS[domain]
            opsets.append(helper.make_opsetid(domain, version))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        return model.SerializeToString(), inputs
