"""Answers the requests that runner_worker.py lists, with the module of one runner."""

import importlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx  # isort: skip  # First, since NumPy comes with it if it is missing.

import external_weights
import rewrite_checks
from dirty_memory import fill_new_memory, has_empty_input
from onnx_labels import as_numbers, with_strings
from runner_options import Options, Run
from worker_channel import unpack
from worker_tensors import array_of, fields_of, fields_of_bytes

Fields = Iterator[bytes]


def take_calls(fields: Fields) -> list[list[Any]]:
    counts = unpack(next(fields))
    return [[array_of(next(fields), next(fields)) for _ in range(count)] for count in counts]


def read_model(kind: bytes, content: bytes, with_weights: bool = True) -> onnx.ModelProto:
    if kind == b"model":
        return onnx.load_from_string(content)
    path = Path(os.fsdecode(content))
    model = onnx.load(path, format="protobuf", load_external_data=False)
    if with_weights:
        external_weights.load_into(model, path)
    return model


class Runner:
    def __init__(self, name: str, given: dict[str, str], threads: int) -> None:
        is_file = name.endswith(".py")
        self.module: Any = importlib.import_module("user_file" if is_file else f"{name}_runner")
        if is_file:
            self.options: Options = self.module.start_file(name, given)
            own = self.module.load(self.options["file"])
            self.version = str(getattr(own, "__version__", ""))
            self.is_optimiser: bool = self.module.is_optimiser(own)
        else:
            self.options = self.module.start(given, threads)
            self.version = self.module.VERSION
            self.is_optimiser = hasattr(self.module, "optimize")
        self.device: str = self.options.get("provider") or self.options.get("device", "CPU")
        self.device = "cpu" if self.device == "CPU" else self.device
        self.fills_memory = False
        # The latest request of a sweep or for a rewrite, and what came of it.
        self.latest: tuple[list[bytes], Any] | None = None

    def answer(self, request: list[bytes]) -> list[bytes]:
        verb, disabled = request[0], request[1].decode().splitlines()
        if verb in (b"run", b"sweep"):
            return self.run(request, self.options_without(disabled))
        if verb == b"rewrite":
            rewritten = self.once(request, self.rewrite, self.options_without(disabled))
            return fields_of_bytes(rewritten) if rewritten else []
        if verb == b"passes":
            names = self.module.passes(self.options) if hasattr(self.module, "passes") else []
            kept = [name for name in names if name not in self.options.get("disable", [])]
            return fields_of_bytes("\n".join(kept).encode())
        if verb == b"switch_off":
            return fields_of_bytes(self.module.switch_off(disabled).encode())
        return self.script(iter(request[2:]))

    def options_without(self, passes: list[str]) -> Options:
        # The suite needs the cores between two runs.
        options = self.options | {"shares_cores": True}
        if passes and hasattr(self.module, "without"):
            return dict(self.module.without(options, passes))
        return options | {"disable": options.get("disable", []) + passes} if passes else options

    def once(self, request: list[bytes], work: Any, options: Options) -> Any:
        if self.latest is None or self.latest[0] != request[:4]:
            self.latest = None
            self.latest = request[:4], work(request[2], request[3], options)
        return self.latest[1]

    def sorted_error(
        self, error: Exception, model: onnx.ModelProto, options: Options, is_loading: bool
    ) -> Exception:
        # It lacks ONNX Runtime's own ops, and stumbles on some of ONNX's function bodies.
        checker_errors = onnx.checker.ValidationError, onnx.shape_inference.InferenceError
        if isinstance(error, checker_errors) and rewrite_checks.problem_of(model):
            return NotImplementedError(f"ONNX's checker refuses the model: {error}")
        if isinstance(error, NotImplementedError) or not hasattr(self.module, "verdict_on"):
            return error
        verdict: Exception = self.module.verdict_on(error, model, options, is_loading)
        return verdict

    def prepare(self, kind: bytes, content: bytes, options: Options) -> tuple[onnx.ModelProto, Run]:
        reads_file = kind == b"path" and hasattr(self.module, "READS_FILES")
        model = read_model(kind, content, with_weights=not reads_file)
        if reads_file:
            options = options | {"path": os.fsdecode(content)}
        try:
            return model, self.module.prepare(model, options)
        except Exception as error:
            raise self.sorted_error(error, model, options, is_loading=True) from None

    def run(self, request: list[bytes], options: Options) -> list[bytes]:
        calls = take_calls(iter(request[4:]))
        if self.fills_memory != has_empty_input(calls):
            self.fills_memory = not self.fills_memory
            fill_new_memory(165 if self.fills_memory else 0)
        if request[0] == b"sweep":
            model, run = self.once(request, self.prepare, options)
        else:
            self.latest = None
            model, run = self.prepare(request[2], request[3], options)
        for inputs in calls:
            try:
                outputs = run(with_strings(model, inputs))
            except Exception as error:
                raise self.sorted_error(error, model, options, is_loading=False) from None
        arrays = [a for i, output in enumerate(outputs) for a in as_numbers(model, i, output)]
        return [field for array in arrays for field in fields_of(array)]

    def rewrite(self, kind: bytes, content: bytes, options: Options) -> bytes:
        """Most optimisers change the model that they are given."""
        model = read_model(kind, content)
        if model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
            raise NotImplementedError("the model is larger than a protobuf can hold")
        try:
            rewritten = self.module.optimize(read_model(kind, content), options)
        except Exception as error:
            raise self.sorted_error(error, model, options, is_loading=False) from None
        if not isinstance(rewritten, onnx.ModelProto):
            raise TypeError(f"optimize gave a {type(rewritten).__name__}, and no model")
        if rewritten != model:
            rewrite_checks.check_rewrite(model, rewritten)
        if rewrite_checks.is_unchanged(model, rewritten):
            return b""
        return bytes(rewritten.SerializeToString())

    def script(self, fields: Fields) -> list[bytes]:
        import repro_script

        model = read_model(next(fields), next(fields))
        calls = [with_strings(model, inputs) for inputs in take_calls(fields)]
        texts = [next(fields).decode(errors="replace") for _ in range(5)]
        bounds = [array_of(layout, next(fields)) for layout in fields]
        finding = repro_script.Finding(model, calls, bounds, *texts)
        files = repro_script.write(finding, self.module, self.options, self.is_optimiser)
        return [field for content in files for field in fields_of_bytes(content)]
