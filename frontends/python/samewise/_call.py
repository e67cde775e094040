"""One sample of `diff` as the arguments of a call, for an original that is no ONNX model."""

import dataclasses
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ._arrays import Stored, as_tensor, is_array
from ._model import split_inputs
from ._samples import split_samples
from ._tree import Structure, flatten, unflatten
from ._value import Value
from .errors import InvalidArgumentError


class Call:
    """Its arrays, in the order of the parameters, are the inputs of an export."""

    def __init__(self, bound: inspect.BoundArguments) -> None:
        self._signature = bound.signature
        self.arrays: list[Any] = []
        self.names: list[str] = []
        self.fixed: dict[str, Any] = {}
        """The arguments that hold no array."""
        self._structures: dict[str, Structure] = {}
        for name, value in bound.arguments.items():
            count = len(self.arrays)
            self._structures[name] = flatten(value, _is_input, self.arrays)
            is_keywords = self._signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
            for key, part in (value if is_keywords else {name: value}).items():
                self.names += _leaf_names(key, part)
            if len(self.arrays) == count:
                self.fixed[name] = value

    @classmethod
    def of(
        cls, signature: inspect.Signature, sample: Any, file_inputs: Sequence[str] = ()
    ) -> "Call":
        """The sample may also go by the names that a converted model has for its inputs."""
        args, kwargs = split_inputs(sample)
        try:
            return cls(signature.bind(*args, **kwargs))
        except TypeError as error:
            if kwargs and set(kwargs) == set(file_inputs):
                return cls.of(signature, tuple(kwargs[name] for name in file_inputs))
            raise InvalidArgumentError(
                f"the inputs do not fit the parameters ({', '.join(signature.parameters)}): "
                f"{error}. Several samples are a list of dicts, or of tuples: [(a,), (b,)]."
            ) from None

    def bind(
        self, arrays: Iterable[Any], replaced: Mapping[str, Any] | None = None
    ) -> inspect.BoundArguments:
        """With other arrays, and some other fixed arguments."""
        leaves = iter(arrays)
        arguments = {name: unflatten(kept, leaves) for name, kept in self._structures.items()}
        bound = self._signature.bind_partial()
        bound.arguments.update(arguments | dict(replaced or {}))
        return bound

    def defaults(self) -> dict[str, Any]:
        """The fixed arguments, with those that are left to their defaults."""
        bound = self.bind(self.arrays)
        bound.apply_defaults()
        return Call(bound).fixed

    def has_form_of(self, other: "Call") -> bool:
        """Whether the two differ only in the elements of their arrays."""
        forms = [[(x.type, x.shape) for x in map(as_tensor, c.arrays)] for c in (self, other)]
        return forms[0] == forms[1] and self._structures == other._structures


def samples_for(signature: inspect.Signature, inputs: Any) -> list[Any]:
    """Where only one argument fits, a list of arrays is several samples too."""
    if isinstance(inputs, list) and len(inputs) > 1 and all(map(is_array, inputs)):
        try:
            signature.bind_partial(*inputs[:2])
        except TypeError:
            return inputs
    return split_samples(inputs)


def _is_input(leaf: Any) -> bool:
    return isinstance(leaf, Stored) or (is_array(leaf) and not isinstance(leaf, Value))


def _leaf_names(name: str, value: Any) -> list[str]:
    leaves: list[Any] = []
    if flatten(value, _is_input, leaves) is None:
        return [name]
    return [f"{name}_{index}" for index in range(len(leaves))]


def named_leaves(
    result: Any, is_leaf: Callable[[Any], bool], name: str = ""
) -> Iterator[tuple[str, Any]]:
    """The arrays of a result, named by the keys and the positions that lead to them."""
    parts: Iterable[tuple[Any, Any]] = ()
    if isinstance(result, Mapping):
        parts = result.items()
    elif isinstance(result, tuple) and hasattr(result, "_fields"):
        parts = zip(result._fields, result, strict=True)
    elif not isinstance(result, tuple | list) and is_leaf(result):
        yield name or "output", result
    elif dataclasses.is_dataclass(result):
        parts = vars(result).items()
    elif isinstance(result, Iterable) and not isinstance(result, str | bytes):
        parts, name = enumerate(result), name or "output"
    for key, part in parts:
        yield from named_leaves(part, is_leaf, f"{name}.{key}" if name else str(key))


def check_alike(calls: Sequence[Call]) -> None:
    if not calls[0].arrays:
        raise InvalidArgumentError("the inputs hold no array")
    for index, call in enumerate(calls):
        if call.names != calls[0].names:
            raise InvalidArgumentError(
                f"inputs[0] gives {calls[0].names}, but inputs[{index}] gives {call.names}; "
                "each sample needs the same inputs"
            )
