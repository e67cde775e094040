"""Common kinds of network with seeded random weights, for PyTorch's dynamo exporter."""

from collections.abc import Callable
from functools import partial
from typing import Any

import no_telemetry  # noqa: F401
import torch
from architectures import Architecture, flat, timm_classifier, with_input
from dynamo_designs import crnn, deepspeech, ecapa, enet, fpn, quartznet, tasnet
from torch import nn


def conv_block(before: int, after: int, side: int, stride: int = 1, last: Any = nn.SiLU) -> Any:
    conv = nn.Conv2d(before, after, side, stride, side // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after), last())


def split_block(before: int, after: int, depth: int) -> Any:
    """YOLOv8's C2f: half of the channels go through residual pairs, and all results are joined."""
    half = after // 2
    pairs = [nn.Sequential(*(conv_block(half, half, 3) for _ in range(2))) for _ in range(depth)]
    first, last = conv_block(before, after, 1), conv_block((2 + depth) * half, after, 1)

    def call(x: Any) -> Any:
        parts = list(first(x).chunk(2, 1))
        for pair in pairs:
            parts.append(parts[-1] + pair(parts[-1]))
        return last(torch.cat(parts, 1))

    return flat(nn.ModuleList([first, *pairs, last]), call)


def yolo() -> Architecture:
    widths = [64, 128, 256]

    def stage(width: int, depth: int) -> Any:
        return nn.Sequential(conv_block(width // 2, width, 3, 2), split_block(width, width, depth))

    def head(width: int) -> Any:
        return nn.Sequential(conv_block(width, 80, 3), conv_block(80, 80, 3), nn.Conv2d(80, 84, 1))

    stem = nn.Sequential(conv_block(3, 16, 3, 2), stage(32, 1))
    stages = [stage(width, depth) for width, depth in zip(widths, [2, 2, 1], strict=True)]
    narrow, widen = conv_block(256, 128, 1), conv_block(512, 256, 1)
    necks = [split_block(3 * width, width, 1) for width in widths[:2]]
    heads = [head(width) for width in widths]

    def call(image: Any) -> Any:
        x = stem(image)
        levels = [x := layers(x) for layers in stages]
        pooled = [narrow(x)]
        for _ in range(3):
            pooled.append(nn.functional.max_pool2d(pooled[-1], 5, 1, 2))
        levels[2] = widen(torch.cat(pooled, 1))
        for i in (1, 0):
            coarse = nn.functional.interpolate(levels[i + 1], scale_factor=2)
            levels[i] = necks[i](torch.cat([coarse, levels[i]], 1))
        found = torch.cat([f(level).flatten(2) for f, level in zip(heads, levels, strict=True)], 2)
        return torch.cat([found[:, :4], found[:, 4:].sigmoid()], 1)

    network = nn.ModuleList([stem, *stages, narrow, widen, *necks, *heads])
    return with_input(network, call, torch.zeros(1, 3, 416, 416))


def unet() -> Architecture:
    def pair(before: int, after: int) -> Any:
        return nn.Sequential(*(conv_block(c, after, 3, last=nn.ReLU) for c in (before, after)))

    widths = [32, 64, 128, 256]
    downs = [pair(*sizes) for sizes in zip([3, *widths], widths, strict=False)]
    ups = [nn.ConvTranspose2d(2 * width, width, 2, 2) for width in widths[:-1]]
    merges = [pair(2 * width, width) for width in widths[:-1]]
    classify = nn.Conv2d(widths[0], 2, 1)

    def call(image: Any) -> Any:
        skips = [downs[0](image)]
        for down in downs[1:]:
            skips.append(down(nn.functional.max_pool2d(skips[-1], 2)))
        x = skips.pop()
        for up, merge, skip in reversed(list(zip(ups, merges, skips, strict=True))):
            x = merge(torch.cat([skip, up(x)], 1))
        return classify(x)

    network = nn.ModuleList([*downs, *ups, *merges, classify])
    return with_input(network, call, torch.zeros(1, 3, 160, 160))


def segmenter(name: str) -> Architecture:
    import torchvision

    network = torchvision.models.get_model(name, weights_backbone=None)
    return with_input(network, lambda image: network(image)["out"], torch.zeros(1, 3, 384, 384))


def from_config(kind: str, config: str, shape: tuple[int, ...], **settings: Any) -> Architecture:
    import transformers

    network = getattr(transformers, kind)(getattr(transformers, config)(**settings))

    def call(x: Any) -> Any:
        result = network(x)
        return getattr(result, "logits", result)

    return with_input(network, call, torch.zeros(shape))


def tagger(kind: Any, batch: int) -> Architecture:
    embed, classify = nn.Embedding(10000, 128), nn.Linear(512, 20)
    layers = kind(128, 256, num_layers=2, bidirectional=True, batch_first=True)
    network = nn.ModuleList([embed, layers, classify])
    module = flat(network, lambda words: classify(layers(embed(words))[0]).log_softmax(-1))
    return Architecture(module, {"words": torch.ones(batch, 64, dtype=torch.int64)}, ["tags"])


NETWORKS: dict[str, Callable[[], Architecture]] = {
    "mobilenetv3": partial(timm_classifier, "mobilenetv3_large_100"),
    "efficientnet": partial(timm_classifier, "efficientnet_b0"),
    "convnext": partial(timm_classifier, "convnext_pico"),
    "regnet": partial(timm_classifier, "regnety_008"),
    "densenet": partial(timm_classifier, "densenet121"),
    "yolo": yolo,
    "unet": unet,
    "segformer": partial(
        from_config, "SegformerForSemanticSegmentation", "SegformerConfig", (1, 3, 384, 384)
    ),
    "deeplab": partial(segmenter, "deeplabv3_mobilenet_v3_large"),
    "wav2vec2": partial(
        from_config, "Wav2Vec2ForCTC", "Wav2Vec2Config", (1, 32000), num_hidden_layers=4
    ),
    "conformer": partial(
        from_config,
        "Wav2Vec2BertForCTC",
        "Wav2Vec2BertConfig",
        (1, 250, 160),
        vocab_size=128,
        hidden_size=256,
        output_hidden_size=256,
        intermediate_size=1024,
        num_attention_heads=4,
        num_hidden_layers=6,
    ),
    "vocoder": partial(
        from_config,
        "SpeechT5HifiGan",
        "SpeechT5HifiGanConfig",
        (1, 100, 80),
        upsample_initial_channel=128,
        initializer_range=0.05,
    ),
    "lstm": partial(tagger, nn.LSTM, 1),
    "lstm_batch16": partial(tagger, nn.LSTM, 16),
    "gru": partial(tagger, nn.GRU, 1),
    "gru_batch16": partial(tagger, nn.GRU, 16),
    "resnext": partial(timm_classifier, "resnext50_32x4d"),
    "res2net": partial(timm_classifier, "res2net50_26w_4s"),
    "ghostnet": partial(timm_classifier, "ghostnet_100"),
    "mobilevit": partial(timm_classifier, "mobilevit_xs"),
    "swin": partial(timm_classifier, "swin_tiny_patch4_window7_224"),
    "inception": partial(timm_classifier, "inception_v3"),
    "enet": enet,
    "ecapa": ecapa,
    "tasnet": tasnet,
    "crnn": crnn,
    # Held out: a kernel that is tuned on one of these spoils the set.
    "repvgg": partial(timm_classifier, "repvgg_a0"),
    "rexnet": partial(timm_classifier, "rexnet_100"),
    "edgenext": partial(timm_classifier, "edgenext_x_small"),
    "fpn": fpn,
    "lraspp": partial(segmenter, "lraspp_mobilenet_v3_large"),
    "quartznet": quartznet,
    "deepspeech": deepspeech,
}
