"""Exports a pretrained timm image classifier to ONNX. `bench/export` installs what it needs."""

import argparse
from pathlib import Path

import timm
import torch


def export(name: str, path: Path) -> None:
    model = timm.create_model(name, pretrained=True).eval()
    image = torch.zeros(1, *model.pretrained_cfg["input_size"])
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + ".partial")
    torch.onnx.export(
        model,
        (image,),
        str(partial),
        input_names=["image"],
        output_names=["logits"],
        dynamic_axes={"image": {0: "batch"}, "logits": {0: "batch"}},
        opset_version=17,
        dynamo=False,
    )
    partial.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", default="resnet50.a1_in1k", help="timm's name for it")
    parser.add_argument("--output", type=Path, help="default: bench/models/ARCHITECTURE.onnx")
    arguments = parser.parse_args()
    architecture = arguments.name.partition(".")[0]
    path = arguments.output or Path(__file__).parent / "models" / f"{architecture}.onnx"
    export(arguments.name, path)
    print(path)


if __name__ == "__main__":
    main()
