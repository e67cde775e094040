"""Downloads or exports real models. `bench/export` installs what it needs.

Each becomes NAME.onnx. For the benchmark's PyTorch, a network also becomes NAME.pt, and
NAME.source says how to build it again. Those of dynamo_networks.py have neither.
"""

import argparse
import shutil
from collections.abc import Callable
from pathlib import Path

import no_telemetry  # noqa: F401
import numpy as np
import onnx
import torch
from architectures import BUILDERS, build
from conversion_inputs import PHOTOS, calibration_images, cropped
from convert_models import calibrate_and_quantise
from dynamo_networks import NETWORKS
from huggingface_hub import hf_hub_download
from onnxruntime.quantization import QuantType
from workloads import PHOTO, STATIC_INT8, expand_groups

# These are published as ONNX files.
DOWNLOADS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_quantised": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
}


def write_whole(path: Path, write: Callable[[str], object]) -> None:
    partial = path.with_name(path.name + ".partial")
    write(str(partial))
    print(partial.replace(path), flush=True)


def quantise(name: str, path: Path) -> None:
    model, form, is_unsigned = STATIC_INT8[name]
    source = path.with_stem(model)
    if not source.is_file():
        export(model, path.parent)
    options = {"activation_type": QuantType.QUInt8, "per_channel": True} if is_unsigned else {}
    np.savez(path.with_name(PHOTO), allow_pickle=False, image=cropped(PHOTOS["given"][0]))
    images = calibration_images()
    write_whole(path, lambda to: calibrate_and_quantise(source, to, form, images, **options))


def export_by_dynamo(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    network = NETWORKS[name]()
    examples = tuple(network.inputs.values())
    program = torch.onnx.export(network.module, examples, dynamo=True, verbose=False)
    write_whole(folder / f"{name}.onnx", lambda to: onnx.save(program.model_proto, to, "protobuf"))


def export(name: str, folder: Path) -> None:
    if name in NETWORKS:
        return export_by_dynamo(name, folder)
    path = folder / f"{name.partition('.')[0]}.onnx"
    if name in STATIC_INT8:
        quantise(name, path)
        return
    if name in DOWNLOADS:
        write_whole(path, lambda to: shutil.copyfile(hf_hub_download(*DOWNLOADS[name]), to))
        if name not in BUILDERS:
            return
    network = build(name)
    examples = tuple(network.inputs.values())
    if name not in DOWNLOADS:
        options = {
            "input_names": list(network.inputs),
            "output_names": network.outputs,
            "dynamic_axes": network.open_axes,
            "opset_version": 17,
            "dynamo": False,
        }
        write_whole(path, lambda to: torch.onnx.export(network.module, examples, to, **options))
    traced = torch.jit.trace(network.module, examples, check_trace=False)
    write_whole(path.with_suffix(".pt"), traced.save)
    path.with_suffix(".source").write_text(name)


def main() -> None:
    known = list(BUILDERS | DOWNLOADS | STATIC_INT8)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        help=f"timm's names, dynamo, held_out, or of: {' '.join(known)} (default)",
    )
    parser.add_argument("--folder", type=Path, default=Path(__file__).parent / "models")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with torch.no_grad():
        for name in expand_groups(arguments.names) or known:
            export(name, arguments.folder)


if __name__ == "__main__":
    main()
