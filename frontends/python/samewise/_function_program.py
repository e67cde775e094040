"""A traced function as the model, or the original, of `diff`."""

import inspect
from collections.abc import Sequence
from typing import Any

from . import _native
from ._arrays import as_tensor, is_array
from ._call import Call, check_alike, named_leaves, samples_for
from ._function import Function, exported
from .errors import InvalidArgumentError


class FunctionProgram:
    """What conformance/conversion/framework/program.hpp asks for. The reference runs it."""

    framework = "the function"

    def __init__(self, function: Function, inputs: Any, file_inputs: Sequence[str]) -> None:
        if inputs is None:
            raise InvalidArgumentError("a function needs inputs: none can be made up")
        self._function = Function(function._body, "reference")
        self.label = str(getattr(function, "__name__", "function"))
        signature = inspect.signature(function._body)
        self.calls = [
            Call.of(signature, sample, file_inputs) for sample in samples_for(signature, inputs)
        ]
        check_alike(self.calls)
        self.input_names = self.calls[0].names
        self.inputs = [[as_tensor(array) for array in call.arrays] for call in self.calls]
        bound = [call.bind(call.arrays) for call in self.calls]
        results = [dict(named_leaves(self._function(*b.args, **b.kwargs), is_array)) for b in bound]
        self.output_names = list(results[0])
        if any(list(result) != self.output_names for result in results):
            raise InvalidArgumentError("the function must give the same outputs for each sample")
        self.outputs = [list(result.values()) for result in results]

    def export(self, sample: int) -> _native.Model:
        return _native.Model.parse(exported(self._function, self.calls[sample]), self.label)

    def optimised_export(self) -> None:
        return None

    def notes(self, of_export: bool) -> list[str]:
        return []

    def wide_outputs(self, sample: int) -> list[Any]:
        return []

    def node_values(self, exported_for: int, sample: int) -> dict[str, Any]:
        return {}

    def reads(self, sample: int) -> list[Any]:
        """A traced value cannot be read, so no `replay` is needed."""
        return []
