"""Models, arrays and text as Python source. Whatever they hold stays data."""

import io
import textwrap
from typing import Any

import numpy as np
import onnx
from external_weights import tensors_in
from numpy.typing import NDArray


def long_string(text: str) -> str:
    escaped = "".join(c if c == "\n" else repr(c)[1:-1] for c in text)
    return '"""' + escaped.replace('"""', '\\"\\"\\"') + '\n"""'


def elements_of(array: NDArray[Any]) -> str:
    if array.ndim > 0:
        return f"[{', '.join(elements_of(array[i, ...]) for i in range(len(array)))}]"
    if array.dtype.kind in "biuO":
        return repr(array.item())
    if not np.isfinite(array):
        return "np.nan" if np.isnan(array) else "np.inf" if array > 0 else "-np.inf"
    # The shortest text that gives this element again.
    for digits in range(1, 18):
        number = float(f"{float(array):.{digits}g}")
        with np.errstate(over="ignore"):
            if np.array(number, array.dtype) == array:
                break
    return repr(number)


def meaning_of(model: onnx.ModelProto) -> tuple[str, list[bytes], list[Any]]:
    """With the numbers that an old onnx rounds as it prints them."""
    tensors = [onnx.numpy_helper.to_array(tensor) for tensor in tensors_in(model)]
    floats = [(a.f, list(a.floats)) for node in model.graph.node for a in node.attribute]
    data = [repr(x.tolist()).encode() if x.dtype == object else x.tobytes() for x in tensors]
    return onnx.printer.to_text(model), data, floats


class Literals:
    """What has more than `most_elements` is left to the files of the repro's folder."""

    def __init__(self, most_elements: int) -> None:
        self.most_elements = most_elements
        self.stored: dict[str, Any] = {}

    def array(self, array: NDArray[Any]) -> str:
        is_builtin = array.dtype.isbuiltin == 1
        dtype = f'"{array.dtype.name}"'
        if array.size == 0:
            return f"np.empty({array.shape}, {dtype})"
        if array.size <= self.most_elements or array.dtype == object:
            return f"np.array({elements_of(array)}, {dtype})"
        name = f"array_{len(self.stored)}"
        self.stored[name] = array if is_builtin else array.astype(np.float32)
        return f'arrays["{name}"]' + ("" if is_builtin else f".astype({dtype})")

    def input(self, array: NDArray[Any]) -> str:
        """A fault may need a NaN's own bits."""
        nans = array[array != array]
        if nans.size == 0 or nans.tobytes() == np.full(nans.size, np.nan, array.dtype).tobytes():
            return self.array(array)
        return f'{self.array(array.view(f"u{array.itemsize}"))}.view("{array.dtype.name}")'

    def model(self, model: onnx.ModelProto) -> str:
        if model.ByteSize() <= 16 * self.most_elements + 2000:
            try:
                text = onnx.printer.to_text(model)
                if meaning_of(onnx.parser.parse_model(text)) == meaning_of(model):
                    return f"onnx.parser.parse_model({long_string(chr(10) + text.strip())})"
            except Exception:  # ONNX's syntax cannot say all that a file can.
                pass
        return 'onnx.load(Path(__file__).with_name("model.onnx"))'

    def file(self) -> bytes:
        file = io.BytesIO()
        if self.stored:
            np.savez(file, **self.stored)
        return file.getvalue()


def listed(items: list[str], indent: str = "", brackets: str = "[]") -> str:
    """On one line if they fit. A line is only broken outside of strings."""
    if len(line := ", ".join(items)) < 84 - len(indent) and "\n" not in line:
        return brackets[0] + line + brackets[1]
    inner = indent + "    "
    fill = textwrap.TextWrapper(
        100, inner, inner + "    ", break_long_words=False, break_on_hyphens=False
    ).fill
    rows = [inner + item if "\n" in item or '"object"' in item else fill(item) for item in items]
    return brackets[0] + "\n" + "".join(f"{row},\n" for row in rows) + indent + brackets[1]
