"""A worker process for a runtime with ONNX's backend interface.

usage: runner_worker.py onnxruntime|openvino|FILE.py THREADS

conformance/subjects/workers/message.hpp has the protocol. A request is "model" and the bytes of
an ONNX file, or "path" and where one is; whether the prepared model may be shared, and the number
of inputs of each call; then those tensors. The reply has the last call's outputs.
"""

import importlib
import importlib.util
import os
import shlex
import struct
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import peer_telemetry

SOCKET = 3
BUILT_IN = {"onnxruntime": "onnxruntime_runner", "openvino": "openvino_runner"}
# The low byte of an sw_dtype, and how NumPy's names start. The next byte is the width.
TYPE_CODES = {0: "int", 1: "uint", 2: "float", 4: "bfloat"}
TYPE_NAMES = {0x0806: "bool", 0x080A: "float8_e4m3fn", 0x080C: "float8_e5m2"} | {
    bits << 8 | code: f"{name}{bits}"
    for code, name in TYPE_CODES.items()
    for bits in (8, 16, 32, 64)
}
TYPES = {name: dtype for dtype, name in TYPE_NAMES.items()}


def pack(numbers: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}q", *numbers)


def unpack(field: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(field) // 8}q", field)


class Channel:
    def __init__(self) -> None:
        os.set_inheritable(SOCKET, False)  # A child that kept it would hide a crash.
        self.reader: BinaryIO = os.fdopen(SOCKET, "rb")
        self.writer: BinaryIO = os.fdopen(os.dup(SOCKET), "wb")

    def receive(self) -> list[bytes]:
        """No fields if the suite has finished."""
        count = unpack(self.reader.read(8))
        sizes = unpack(self.reader.read(8 * count[0])) if count else ()
        return [self.reader.read(size) for size in sizes]

    def send(self, *fields: str | bytes) -> None:
        parts = [f.encode(errors="replace") if isinstance(f, str) else f for f in fields]
        self.writer.write(pack([len(parts), *map(len, parts)]))
        self.writer.writelines(parts)
        self.writer.flush()


def array_of(layout: bytes, data: bytes) -> Any:
    import numpy as np

    code, offset, *rest = unpack(layout)
    dtype = np.dtype(TYPE_NAMES[code])  # Importing onnx has taught NumPy the narrow floats.
    shape, strides = rest[: len(rest) // 2], rest[len(rest) // 2 :]
    if 0 in shape:
        return np.empty(shape, dtype)
    return np.ndarray(shape, dtype, data, offset, [s * dtype.itemsize for s in strides]).copy()


def fields_of(output: Any) -> list[bytes]:
    import numpy as np

    array = np.asarray(output)
    if array.dtype.name not in TYPES:
        raise TypeError(f"an output has the type {array.dtype}")
    array = array.astype(array.dtype.newbyteorder("="), order="C", copy=False)
    strides = [int(np.prod(array.shape[axis + 1 :])) for axis in range(array.ndim)]
    return [pack([TYPES[array.dtype.name], 0, *array.shape, *strides]), array.tobytes()]


def is_refusal(error: Exception) -> bool:
    """Besides Python's own, these are what ONNX Runtime and ONNX's test runner raise."""
    names = {kind.__name__ for kind in type(error).__mro__}
    return bool(names & {"NotImplementedError", "NotImplemented", "SkipTest"})


def summary(error: BaseException) -> str:
    return " ".join(str(error).split())[:600]


class Runner:
    def __init__(self, argument: str, threads: int) -> None:
        importlib.import_module("onnx")
        self.name = argument
        self.options = {"threads": threads} if argument in BUILT_IN else {}
        if argument in BUILT_IN:
            self.module = importlib.import_module(BUILT_IN[argument])
        else:
            self.load_file(Path(argument))
        self.latest: tuple[list[bytes], Any, Any] | None = None

    def load_file(self, path: Path) -> None:
        self.name = path.stem
        sys.path.insert(0, str(path.resolve().parent))
        spec = importlib.util.spec_from_file_location("samewise_runner", path)
        assert spec is not None and spec.loader is not None
        self.module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        if not callable(getattr(self.module, "prepare", None)):
            raise TypeError("it defines no prepare(model, device)")

    def prepared(self, source: list[bytes], is_shared: bool) -> tuple[Any, Any]:
        """The model and what `prepare` made of it. A sweep sends the same one many times."""
        if not is_shared:
            self.latest = None
            return self.prepare(*source)
        if self.latest is None or self.latest[0] != source:
            self.latest = None
            self.latest = source, *self.prepare(*source)
        return self.latest[1:]

    def prepare(self, kind: bytes, content: bytes) -> tuple[Any, Any]:
        import external_weights
        import onnx

        if kind == b"path":
            path = os.fsdecode(content)
            model = onnx.load(path, format="protobuf", load_external_data=False)
            if self.options and hasattr(self.module, "prepare_file"):
                return model, self.module.prepare_file(path, **self.options)
            external_weights.load_into(model, Path(path))
        else:
            model = onnx.load_from_string(content)
        return model, self.module.prepare(model, "CPU", **self.options)

    def answer(self, request: list[bytes]) -> Sequence[str | bytes]:
        from onnx_labels import as_numbers, with_strings

        is_shared, *counts = unpack(request[2])
        tensors = (array_of(*request[i : i + 2]) for i in range(3, len(request), 2))
        calls = [[next(tensors) for _ in range(count)] for count in counts]
        try:
            model, prepared = self.prepared(request[:2], bool(is_shared))
            for inputs in calls:
                outputs = prepared.run(with_strings(model, inputs))
            if isinstance(outputs, Mapping):
                outputs = [outputs[port.name] for port in model.graph.output]
            elif hasattr(outputs, "dtype"):
                outputs = [outputs]
            arrays = [a for i, output in enumerate(outputs) for a in as_numbers(model, i, output)]
            return ["ran", *(field for array in arrays for field in fields_of(array))]
        except Exception as error:
            if is_refusal(error):
                return ["declined", "", summary(error) or "it is not implemented"]
            return ["error", "", f"raised {type(error).__name__}: {summary(error)}"]


def why_unavailable(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        command = f"{shlex.quote(sys.executable)} -m pip install {package}"
        return f"the Python package {package} is missing; install it with `{command}`"
    return f"{type(error).__name__}: {summary(error)}"


def main() -> None:
    peer_telemetry.disable()
    channel = Channel()
    try:
        runner = Runner(sys.argv[1], int(sys.argv[2]))
    except Exception as error:
        return channel.send("unavailable", why_unavailable(error))
    channel.send("ready", runner.name, str(getattr(runner.module, "__version__", "")), "cpu")
    while request := channel.receive():
        channel.send(*runner.answer(request))


if __name__ == "__main__":
    main()
