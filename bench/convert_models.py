"""Converts exported models with the usual tools, at their default settings.

MODEL.onnx becomes MODEL.CONVERSION.onnx. The quantisers to int8 also work outside bench/.env.
"""

import argparse
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import onnx
from onnxruntime import quantization


def to_f16(source: Path, target: Path, keep_io_types: bool = True) -> None:
    from onnxruntime.transformers import float16, onnx_model

    model = float16.convert_float_to_float16(onnx.load(source), keep_io_types=keep_io_types)
    onnx_model.OnnxModel(model).save_model_to_file(str(target))  # This sorts the appended casts.


def slim(source: Path, target: Path) -> None:
    import onnxslim

    onnxslim.slim(str(source), str(target))


def fuse(source: Path, target: Path) -> None:
    from onnxruntime.transformers import optimizer

    optimizer.optimize_model(str(source), "bert").save_model_to_file(str(target))


def to_int4(source: Path, target: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(onnx.load(source))
    quantiser.process()
    quantiser.model.save_model_to_file(str(target))


def to_dynamic_int8(source: Path, target: Path, excluded: Sequence[str] = ()) -> None:
    quantization.quantize_dynamic(onnx.load(source), target, nodes_to_exclude=list(excluded))


def calibrate_and_quantise(
    source: Path, target: Path | str, form: str, samples: Iterable[Any], **options: Any
) -> None:
    rest = iter(samples)
    quantization.quantize_static(
        source,
        target,
        type("Reader", (), {"get_next": lambda _: next(rest, None)})(),
        quantization.QuantFormat[form],
        calibration_cache_path=source.with_suffix(".ranges.json"),
        **options,
    )


def to_static_int8(source: Path, target: Path, form: str, excluded: Sequence[str] = ()) -> None:
    paths = sorted(source.parent.glob(f"inputs/{source.stem}.calibration.*.npz"))
    samples = (dict(np.load(path)) for path in paths)
    calibrate_and_quantise(source, target, form, samples, nodes_to_exclude=list(excluded))


CONVERSIONS: dict[str, Callable[..., None]] = {
    "f16": to_f16,
    "f16_io": partial(to_f16, keep_io_types=False),
    "slim": slim,
    "fused": fuse,
    "int4": to_int4,
    "int8": to_dynamic_int8,
    "qdq": partial(to_static_int8, form="QDQ"),
    "qoperator": partial(to_static_int8, form="QOperator"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", help=f"MODEL.CONVERSION, of: {' '.join(CONVERSIONS)}")
    arguments = parser.parse_args()
    for name in arguments.names:
        model, conversion = name.split(".")
        unfinished = arguments.folder / f"{name}.partial.onnx"
        CONVERSIONS[conversion](arguments.folder / f"{model}.onnx", unfinished)
        print(unfinished.replace(arguments.folder / f"{name}.onnx"), flush=True)


if __name__ == "__main__":
    main()
