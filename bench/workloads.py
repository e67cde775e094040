"""What is run on each model: seeded inputs, or a decoder's loop over its cache."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]
# Maps the inputs, by name and in the model's order, to its outputs.
Run = Callable[[Arrays], list[NDArray[Any]]]

MODELS = Path(__file__).parent / "models"
PHOTO = "photo.npz"
# Statically quantised networks: the original, ONNX Runtime's name of the form, and whether the
# activations are unsigned and the weights have a scale for each channel.
STATIC_INT8 = {
    f"{model}_{form.lower()}{suffix}": (model, form, bool(suffix))
    for model in ("resnet50", "mobilenetv2")
    for form in ("QDQ", "QOperator")
    for suffix in ("", "_u8")
}


@dataclass(frozen=True)
class Workload:
    model: str
    inputs: Callable[[], Arrays]
    decodes: bool = False  # The inputs are then a prompt's.
    is_quantised: bool = False


def noise(*shape: int) -> NDArray[Any]:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


def ids(count: int, low: int, high: int) -> NDArray[Any]:
    return np.random.default_rng(0).integers(low, high, (1, count))


def sentence(tokens: int) -> Arrays:
    words = ids(tokens, 1000, 30000)
    words[0, [0, -1]] = 101, 102  # [CLS] and [SEP].
    return {
        "input_ids": words,
        "attention_mask": np.ones_like(words),
        "token_type_ids": np.zeros_like(words),
    }


def masked_words(tokens: int) -> Arrays:
    return {name: x for name, x in sentence(tokens).items() if name != "token_type_ids"}


def prompt() -> Arrays:
    tokens = np.array([[464, 3616, 286, 1204, 318]])
    empty = np.zeros((1, 12, 0, 64), np.float32)
    return {
        "input_ids": tokens,
        "attention_mask": np.ones_like(tokens),
        "position_ids": np.arange(tokens.size)[None],
    } | {f"past.{layer}.{part}": empty for layer in range(6) for part in ("key", "value")}


def speech() -> Arrays:
    phonemes = ids(41, 3, 120)
    return {
        "input": phonemes,
        "input_lengths": np.array([phonemes.size]),
        "scales": np.array([0, 1, 0], np.float32),  # No noise, in the sound or in the durations.
    }


def next_token_inputs(inputs: Arrays, outputs: list[NDArray[Any]]) -> Arrays:
    """Greedy decoding: the likeliest token, with the cache that the last step gave."""
    logits, *cache = outputs
    length = inputs["attention_mask"].shape[1]
    head = [logits[:, -1:].argmax(-1), np.ones((1, length + 1), np.int64), np.array([[length]])]
    return dict(zip(inputs, [*head, *cache], strict=True))


def decode(run: Run, inputs: Arrays, steps: int) -> Iterator[list[NDArray[Any]]]:
    """The outputs of each step."""
    outputs = run(inputs)
    yield outputs
    for _ in range(steps - 1):
        inputs = next_token_inputs(inputs, outputs)
        outputs = run(inputs)
        yield outputs


WORKLOADS = {
    "resnet50": Workload("resnet50", lambda: {"image": noise(1, 3, 224, 224)}),
    "resnet50_batch16": Workload("resnet50", lambda: {"image": noise(16, 3, 224, 224)}),
    "vit": Workload("vit", lambda: {"image": noise(1, 3, 224, 224)}),
    "minilm_16": Workload("minilm", lambda: sentence(16)),
    "minilm_128": Workload("minilm", lambda: sentence(128)),
    "whisper_encoder": Workload("whisper_encoder", lambda: {"features": noise(1, 80, 3000) / 2}),
    "distilgpt2": Workload("distilgpt2", prompt, decodes=True),
    "minilm_quantised": Workload("minilm_quantised", lambda: sentence(128), is_quantised=True),
    "whisper_decoder": Workload(
        "whisper_decoder",
        lambda: {
            "input_ids": np.array([[50258, 50259, 50359, 50363, 440, 1002]]),
            "encoded": noise(1, 1500, 384),
        },
    ),
    "detr": Workload("detr", lambda: {"image": noise(1, 3, 480, 640)}),
    "piper": Workload("piper", speech),
    "distilbert": Workload("distilbert", lambda: masked_words(128)),
    "t5_encoder": Workload("t5_encoder", lambda: masked_words(128)),
    "bert": Workload("bert", lambda: sentence(128)),
}


# The networks of dynamo_networks.py.
GROUPS = {
    "dynamo": [
        *("mobilenetv3", "efficientnet", "convnext", "regnet", "densenet", "yolo"),
        *("unet", "segformer", "deeplab", "wav2vec2", "conformer", "vocoder"),
        *("lstm", "lstm_batch16", "gru", "gru_batch16"),
        *("resnext", "res2net", "ghostnet", "mobilevit", "swin", "inception"),
        *("enet", "ecapa", "tasnet", "crnn"),
    ],
    "held_out": ["repvgg", "rexnet", "edgenext", "fpn", "lraspp", "quartznet", "deepspeech"],
}


def expand_groups(names: list[str]) -> list[str]:
    return [member for name in names for member in GROUPS.get(name, [name])]


def find(name: str, folder: Path) -> tuple[Workload, Path]:
    """One of WORKLOADS or STATIC_INT8, or else any model, by file or name, with open sizes of 1."""
    stem = WORKLOADS[name].model if name in WORKLOADS else name
    path = Path(name) if name.endswith(".onnx") else folder / f"{stem}.onnx"
    if not path.is_file():
        raise SystemExit(f"{path} is missing; bench/export makes it")
    if name in STATIC_INT8:
        # Noise gives scores so small that one step of the output would pass the tolerance.
        return Workload(name, lambda: dict(np.load(folder / PHOTO)), is_quantised=True), path
    return WORKLOADS.get(name) or Workload(name, lambda: inputs_for(path)), path


def inputs_for(path: Path) -> Arrays:
    """Noise in the shapes that the model declares, or small ids where it takes integers."""
    import onnx

    def made_up(tensor: Any) -> NDArray[Any]:
        shape = [size.dim_value or 1 for size in tensor.shape.dim]
        if tensor.elem_type == onnx.TensorProto.INT64:
            return ids(math.prod(shape), 0, 100).reshape(shape)
        return noise(*shape)

    graph = onnx.load(path, load_external_data=False).graph
    weights = {weight.name for weight in graph.initializer}
    return {p.name: made_up(p.type.tensor_type) for p in graph.input if p.name not in weights}
