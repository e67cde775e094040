"""A PyTorch module as the original of `diff`. It only runs and exports; the suite judges."""

import contextlib
import copy
import hashlib
import inspect
import pickle
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import torch

from . import _native
from ._arrays import as_tensor
from ._call import Call, check_alike, named_leaves, samples_for
from ._model import saved_model
from ._torch_export import (
    aten_values,
    export_with_dynamo,
    export_with_torchscript,
    failure_text,
    quietly,
    root_cause,
)
from ._torch_reads import Read, ReadWatch
from .errors import InvalidArgumentError, UnsupportedError

_ARGUMENT = "argument "  # The place of an argument that is no tensor is this and its name.


class TorchProgram:
    """What conformance/conversion/framework/program.hpp asks for. Each run gets a fresh copy."""

    framework = "PyTorch"

    def __init__(self, source: Any, inputs: Any, file_inputs: Sequence[str]) -> None:
        if isinstance(source, torch.jit.ScriptModule):
            raise UnsupportedError("a ScriptModule cannot be exported; give the module itself")
        source = getattr(source, "_orig_mod", source)  # What torch.compile wraps.
        self._exported = source if isinstance(source, torch.export.ExportedProgram) else None
        with quietly():
            self._module = source if self._exported is None else source.module()
        self.label = type(source).__name__
        signature = inspect.signature(self._module.forward)
        samples = samples_for(signature, inputs)
        self._calls = [self._call_of(signature, sample, file_inputs) for sample in samples]
        check_alike(self._calls)
        self.input_names = self._calls[0].names
        self.inputs = [_samewise_tensors(call.arrays) for call in self._calls]
        results = [self._checked_run(index) for index in range(len(samples))]
        self.output_names = list(results[0])
        if any(list(result) != self.output_names for result in results):
            raise InvalidArgumentError("the module must give the same outputs for each sample")
        self.outputs = [_samewise_tensors(result.values()) for result in results]
        self._onnx_programs: dict[int, Any] = {}
        self._refusal: Exception | None = None
        self._reads: dict[int, dict[str, Read]] = {}

    def export(self, sample: int) -> _native.Model | int:
        """Or the earlier sample whose export must be the same."""
        call = self._calls[sample]
        for earlier in self._onnx_programs:
            # torch.export has shown that no branch depends on the elements.
            if self._exported is not None or call.has_form_of(self._calls[earlier]):
                return earlier
        label = f"the export of {self.label}"
        with quietly():
            if self._refusal is None:
                try:
                    source = self._flattening_copy() if self._exported is None else self._exported
                    program = export_with_dynamo(source, call, _clones(call), self._calls)
                except Exception as error:
                    self._refusal = error
                else:
                    self._onnx_programs[sample] = program
                    return saved_model(program.save, label)
            return saved_model(lambda path: self._trace_to_file(call, path), label)

    def optimised_export(self) -> _native.Model | None:
        if 0 not in self._onnx_programs:
            return None
        with quietly():
            self._onnx_programs[0].optimize()
            return saved_model(self._onnx_programs[0].save, f"the optimised export of {self.label}")

    def notes(self, of_export: bool) -> list[str]:
        notes = []
        if self._exported is None and any(part.training for part in self._module.modules()):
            notes.append("The module is in training mode, so a copy in eval mode was compared.")
        if of_export and self._refusal is not None and 0 not in self._onnx_programs:
            notes.append(
                f"PyTorch's default exporter fails ({failure_text(self._refusal)}), so the export "
                "is the TorchScript exporter's, which keeps only the first sample's path."
            )
        return notes

    def wide_outputs(self, sample: int) -> list[_native.Tensor]:
        call = self._calls[sample]
        tensors = [x.double() if x.is_floating_point() else x for x in _clones(call)]
        with contextlib.suppress(Exception), quietly():
            return _samewise_tensors(self._run(self._copy().double(), call.bind(tensors)).values())
        return []

    def node_values(self, exported_for: int, sample: int) -> dict[str, _native.Tensor]:
        call = self._calls[sample]
        with contextlib.suppress(Exception), quietly(), torch.no_grad():
            values = aten_values(self._onnx_programs[exported_for], call.bind(_clones(call)))
            return dict(zip(values, _samewise_tensors(values.values()), strict=True))
        return {}

    def reads(self, sample: int) -> list[tuple[str, _native.ReadKind, str, str, str]]:
        if sample not in self._reads:
            self._reads[sample] = self._traced_run(sample, {}, {})[1]
        found = [
            (place, read.kind, _digest(read.values), read.module, read.source_line)
            for place, read in self._reads[sample].items()
        ]
        for name, value in self._calls[sample].defaults().items():
            found.append((_ARGUMENT + name, _native.ReadKind.argument, ascii(value), "", name))
        return found

    def replay(self, sample: int, places: list[str], donor: int | None) -> list[_native.Tensor]:
        if donor is None:
            return self._traced_run(sample, dict.fromkeys(places, ()), {})[0]
        frozen = {p: read.values for p, read in self._reads[donor].items() if p in places}
        fixed = self._calls[donor].defaults().items()
        return self._traced_run(
            sample, frozen, {k: v for k, v in fixed if _ARGUMENT + k in places}
        )[0]

    def _call_of(self, signature: inspect.Signature, sample: Any, names: Sequence[str]) -> Call:
        if sample is None:
            if self._exported is None or self._exported.example_inputs is None:
                raise InvalidArgumentError("a PyTorch module needs inputs: none can be made up")
            args, kwargs = self._exported.example_inputs
            call = Call(signature.bind(*args, **kwargs))
        else:
            call = Call.of(signature, sample, names)
        call.arrays = [_torch_tensor(array) for array in call.arrays]
        return call

    def _copy(self) -> Any:
        try:
            module = copy.deepcopy(self._module)
        except Exception:
            # Such as a lock, or the weight that weight_norm computes. The copy shares those.
            held = (item for part in self._module.modules() for item in vars(part).items())
            shared = {id(v): v for name, v in held if name != "_modules" and not _can_copy(v)}
            module = copy.deepcopy(self._module, shared)
        module = module.cpu().requires_grad_(False)
        return module.eval() if self._exported is None else module

    def _flattening_copy(self) -> Any:
        module = self._copy()
        module.register_forward_hook(lambda _m, _args, out: tuple(x for _, x in _tensors_in(out)))
        return module

    def _run(self, module: Any, bound: inspect.BoundArguments) -> dict[str, Any]:
        # An ExportedProgram's hook would insist on the keywords that it was exported with.
        function = module if self._exported is None else module.forward
        with torch.no_grad():
            return dict(_tensors_in(function(*bound.args, **bound.kwargs)))

    def _checked_run(self, sample: int) -> dict[str, Any]:
        call = self._calls[sample]
        with quietly():
            module, state = self._copy(), torch.get_rng_state()
            try:
                result = self._run(module, call.bind(_clones(call)))
            except Exception as error:
                which = f"inputs[{sample}]" if len(self._calls) > 1 else "the inputs"
                raise InvalidArgumentError(f"{self.label} fails on {which}: {error}") from error
            if not result:
                raise InvalidArgumentError(f"{self.label} returns no tensor")
            if not torch.equal(state, torch.get_rng_state()):
                again = self._run(self._copy(), call.bind(_clones(call)))
                if not all(map(_are_equal, result.values(), again.values())):
                    raise UnsupportedError(
                        f"{self.label} draws random numbers even in eval mode, so its outputs "
                        "cannot be compared; give it the noise as an input"
                    )
        return result

    def _trace_to_file(self, call: Call, path: str) -> None:
        assert self._refusal is not None
        try:
            export_with_torchscript(self._flattening_copy(), call, _clones(call), self._calls, path)
        except Exception:
            reason = str(root_cause(self._refusal)).strip().partition("\n")[0]
            raise UnsupportedError(
                f"PyTorch cannot export {self.label} ({failure_text(self._refusal)}): {reason}"
            ) from self._refusal

    def _traced_run(
        self, sample: int, frozen: Mapping[str, Sequence[Any]], arguments: Mapping[str, Any]
    ) -> tuple[list[_native.Tensor], dict[str, Read]]:
        """The outputs, or none if the run fails; and the reads."""
        call, module = self._calls[sample], self._copy()
        watch = ReadWatch(module, frozen)
        outputs: list[Any] = []

        def run(*tensors: Any) -> Any:
            with watch:
                outputs[:] = self._run(module, call.bind(tensors, arguments)).values()
            return tensors[0]

        if self._exported is None:
            with contextlib.suppress(Exception), quietly():
                torch.jit.trace(run, tuple(_clones(call)), check_trace=False)
        return _samewise_tensors(outputs), watch.reads


def _tensors_in(result: Any) -> Iterator[tuple[str, Any]]:
    for name, tensor in named_leaves(result, torch.is_tensor):
        yield name, torch.view_as_real(tensor) if tensor.is_complex() else tensor


def _torch_tensor(array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array.detach().cpu().resolve_neg()
    return torch.from_dlpack(_native.Constant(as_tensor(array)).read()).clone()


def _samewise_tensors(tensors: Iterable[Any]) -> list[_native.Tensor]:
    return [_native.Tensor(tensor.detach().resolve_neg().contiguous()) for tensor in tensors]


def _clones(call: Call) -> list[Any]:
    """A module may write to its inputs, and an exporter takes one tensor for one input."""
    return [tensor.clone() for tensor in call.arrays]


def _are_equal(a: Any, b: Any) -> bool:
    return a.shape == b.shape and bool(((a == b) | (a != a) & (b != b)).all())


def _can_copy(value: Any) -> bool:
    with contextlib.suppress(Exception):
        copy.deepcopy(value)
        return True
    return False


def _digest(values: Any) -> str:
    return hashlib.sha256(pickle.dumps(values)).hexdigest()
