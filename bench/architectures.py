"""Pretrained PyTorch networks, each as a module over a flat list of tensors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import no_telemetry  # noqa: F401
import torch

Axes = dict[str, dict[int, str]]


@dataclass
class Architecture:
    module: Any
    inputs: dict[str, Any]  # An example of each.
    outputs: list[str]
    open_axes: Axes = field(default_factory=dict)


def flat(network: Any, call: Callable[..., Any]) -> Any:
    """A module that owns the network's weights, and whose forward is `call`."""
    module = type("Flat", (torch.nn.Module,), {"forward": lambda _, *xs: call(*xs)})()
    module.network = network
    return module.eval()


def with_input(network: Any, call: Callable[..., Any], example: Any) -> Architecture:
    """The batch norms get the statistics of noise, or the signal would fade into subnormals."""
    module = flat(network, call)
    torch.optim.swa_utils.update_bn([torch.randn(2, *example.shape[1:])], module)
    return Architecture(module, {"input": example}, ["output"])


def pretrained(kind: str, name: str) -> Any:
    import transformers

    return getattr(transformers, kind).from_pretrained(name).eval()


def timm_classifier(name: str) -> Architecture:
    """A name with no tag, such as "densenet121", gets seeded random weights."""
    import timm

    torch.manual_seed(0)
    network = timm.create_model(name, pretrained="." in name).eval()
    image = torch.zeros(1, *network.pretrained_cfg["input_size"])
    if "." not in name:
        # With their first statistics the batch norms would let the signal fade into subnormals.
        for weight in network.parameters():
            weight += 0.02 * torch.randn_like(weight)
        torch.optim.swa_utils.update_bn([torch.randn(4, *image.shape[1:])], network)
    return Architecture(network, {"image": image}, ["logits"], {"image": {0: "batch"}})


def vit() -> Architecture:
    network = pretrained("ViTForImageClassification", "google/vit-base-patch16-224")
    module = flat(network, lambda image: network(image).logits)
    inputs = {"image": torch.zeros(1, 3, 224, 224)}
    return Architecture(module, inputs, ["logits"], {"image": {0: "batch"}})


def detr() -> Architecture:
    network = pretrained("DetrForObjectDetection", "facebook/detr-resnet-50")
    module = flat(network, lambda image: network(image).to_tuple()[:2])
    axes = {"image": {0: "batch", 2: "height", 3: "width"}}
    return Architecture(module, {"image": torch.zeros(1, 3, 320, 416)}, ["logits", "boxes"], axes)


def text_encoder(kind: str, name: str, has_token_types: bool = False) -> Architecture:
    network = pretrained(kind, name)
    module = flat(network, lambda *ids: network(*ids).last_hidden_state)
    ones = torch.ones(1, 16, dtype=torch.int64)
    inputs = {"input_ids": ones, "attention_mask": ones.clone()}
    if has_token_types:
        inputs["token_type_ids"] = 0 * ones
    axes = {name: {0: "batch", 1: "tokens"} for name in inputs}
    return Architecture(module, inputs, ["last_hidden_state"], axes)


def whisper_encoder() -> Architecture:
    network = pretrained("WhisperModel", "openai/whisper-tiny").encoder
    module = flat(network, lambda features: network(features).last_hidden_state)
    inputs = {"features": torch.zeros(1, 80, 3000)}
    return Architecture(module, inputs, ["encoded"], {"features": {0: "batch"}})


def whisper_decoder() -> Architecture:
    network = pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny")

    def call(tokens: Any, encoded: Any) -> Any:
        mask = torch.ones_like(tokens)
        state = network.model.decoder(tokens, mask, encoded, use_cache=False)
        return network.proj_out(state.last_hidden_state)

    inputs = {
        "input_ids": torch.ones(1, 4, dtype=torch.int64),
        "encoded": torch.zeros(1, 1500, 384),
    }
    axes = {"input_ids": {0: "batch", 1: "tokens"}, "encoded": {0: "batch"}}
    return Architecture(flat(network, call), inputs, ["logits"], axes)


def distilgpt2() -> Architecture:
    from transformers import DynamicCache

    network = pretrained("GPT2LMHeadModel", "distilbert/distilgpt2")

    def call(tokens: Any, mask: Any, positions: Any, *past: Any) -> Any:
        cache = DynamicCache(list(zip(past[::2], past[1::2], strict=True)))
        result = network(tokens, past_key_values=cache, attention_mask=mask, position_ids=positions)
        return result.logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

    slots = [f"{i}.{part}" for i in range(network.config.n_layer) for part in ("key", "value")]
    inputs = {
        "input_ids": torch.ones(1, 3, dtype=torch.int64),
        "attention_mask": torch.ones(1, 5, dtype=torch.int64),
        "position_ids": torch.tensor([[2, 3, 4]]),
    } | {f"past.{slot}": torch.zeros(1, 12, 2, 64) for slot in slots}
    axes = {
        "input_ids": {0: "batch", 1: "tokens"},
        "attention_mask": {0: "batch", 1: "all_tokens"},
        "position_ids": {0: "batch", 1: "tokens"},
    } | {f"past.{slot}": {0: "batch", 2: "past_tokens"} for slot in slots}
    outputs = ["logits", *(f"present.{slot}" for slot in slots)]
    return Architecture(flat(network, call), inputs, outputs, axes)


BUILDERS: dict[str, Callable[[], Architecture]] = {
    "resnet50": lambda: timm_classifier("resnet50.a1_in1k"),
    "mobilenetv2": lambda: timm_classifier("mobilenetv2_100.ra_in1k"),
    "vit": vit,
    "minilm": lambda: text_encoder(
        "BertModel", "sentence-transformers/all-MiniLM-L6-v2", has_token_types=True
    ),
    "whisper_encoder": whisper_encoder,
    "whisper_decoder": whisper_decoder,
    "distilgpt2": distilgpt2,
    "detr": detr,
    "distilbert": lambda: text_encoder("DistilBertModel", "distilbert/distilbert-base-uncased"),
    "t5_encoder": lambda: text_encoder("T5EncoderModel", "google-t5/t5-small"),
    "bert": lambda: text_encoder("BertModel", "google-bert/bert-base-uncased", True),
}


def build(name: str) -> Architecture:
    """One of BUILDERS, or else a timm model."""
    return BUILDERS[name]() if name in BUILDERS else timm_classifier(name)
