"""Exports networks with an open time axis for shapes.py, which runs this in bench/.env."""

import sys
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import torch
from architectures import Architecture, flat
from dynamo_networks import NETWORKS


def translator() -> Architecture:
    import transformers

    sizes = {"layers": 3, "attention_heads": 4, "ffn_dim": 1024}
    settings: dict[str, Any] = {
        f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in sizes.items()
    }
    network = transformers.BartModel(
        transformers.BartConfig(vocab_size=1000, d_model=256, **settings)
    )

    def call(source: Any, target: Any) -> Any:
        return network(source, decoder_input_ids=target, use_cache=False).last_hidden_state

    lengths = {"source": 16, "target": 9}
    inputs = {name: torch.ones(1, count, dtype=torch.int64) for name, count in lengths.items()}
    return Architecture(flat(network, call), inputs, ["output"])


def export(name: str, path: Path) -> None:
    torch.manual_seed(0)
    network = (NETWORKS | {"translator": translator})[name]()
    partial = path.with_suffix(".partial")
    torch.onnx.export(
        network.module,
        tuple(network.inputs.values()),
        partial,
        input_names=list(network.inputs),
        dynamic_axes={port: {1: f"{port}_length"} for port in network.inputs},
        opset_version=17,
        dynamo=False,
    )
    partial.replace(path)


if __name__ == "__main__":
    with torch.no_grad():
        export(sys.argv[1], Path(sys.argv[2]))
