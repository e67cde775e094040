"""Segmenting, speech and recurrent networks that no installed library has, after their papers."""

from typing import Any

import no_telemetry  # noqa: F401
import torch
from architectures import Architecture, flat, with_input
from torch import nn


def normed(conv: Any, last: Any = nn.ReLU) -> Any:
    norm = nn.BatchNorm1d if isinstance(conv, nn.Conv1d) else nn.BatchNorm2d
    return nn.Sequential(conv, norm(conv.out_channels), last())


def residual(body: Any, last: Any, skip: Any = None) -> Any:
    skip = skip or nn.Identity()
    return flat(nn.ModuleList([body, last, skip]), lambda x: last(body(x) + skip(x)))


def enet() -> Architecture:
    """Narrow bottlenecks with PReLU, around plain, dilated and asymmetric filters."""

    def block(conv: Any) -> Any:
        return normed(conv, lambda: nn.PReLU(conv.out_channels))

    def bottleneck(before: int, after: int, first: Any, *middle: Any, skip: Any = None) -> Any:
        layers = [first or nn.Conv2d(before, after // 4, 1), *middle]
        expand = normed(nn.Conv2d(after // 4, after, 1), nn.Identity)
        return residual(nn.Sequential(*map(block, layers), expand), nn.PReLU(after), skip)

    def plain(width: int, gap: int = 1) -> Any:
        return bottleneck(width, width, None, nn.Conv2d(width // 4, width // 4, 3, 1, gap, gap))

    def asymmetric() -> Any:
        halves = [nn.Conv2d(32, 32, side, padding="same") for side in ((5, 1), (1, 5))]
        return bottleneck(128, 128, None, *halves)

    def down(before: int, after: int) -> Any:
        skip = nn.Sequential(nn.MaxPool2d(2), nn.ZeroPad3d((0, 0, 0, 0, 0, after - before)))
        middle = nn.Conv2d(after // 4, after // 4, 3, padding=1)
        return bottleneck(before, after, nn.Conv2d(before, after // 4, 2, 2), middle, skip=skip)

    def up(before: int, after: int) -> Any:
        skip = nn.Sequential(nn.Conv2d(before, after, 1), nn.Upsample(scale_factor=2))
        middle = nn.ConvTranspose2d(after // 4, after // 4, 3, 2, 1, 1)
        return bottleneck(before, after, None, middle, skip=skip)

    stem = nn.Conv2d(3, 13, 3, 2, 1)
    layers = [nn.BatchNorm2d(16), nn.PReLU(16), down(16, 64), *(plain(64) for _ in range(4))]
    layers.append(down(64, 128))
    for gap in (2, 8, 2, 8):
        layers += [plain(128), plain(128, gap), asymmetric(), plain(128, 2 * gap)]
    layers += [up(128, 64), plain(64), plain(64), up(64, 16), plain(16)]
    body = nn.Sequential(*layers, nn.ConvTranspose2d(16, 12, 2, 2))

    def call(image: Any) -> Any:
        return body(torch.cat([stem(image), nn.functional.max_pool2d(image, 2)], 1))

    return with_input(nn.ModuleList([stem, body]), call, torch.zeros(1, 3, 384, 384))


def fpn() -> Architecture:
    """Panoptic FPN's semantic branch, on ResNet-18."""
    import timm

    def head(level: int) -> Any:
        layers: list[Any] = []
        for i in range(max(level, 1)):
            layers += [nn.Conv2d(64 if i else 128, 64, 3, 1, 1), nn.GroupNorm(32, 64), nn.ReLU()]
            layers += [nn.Upsample(scale_factor=2, mode="bilinear")] * (level > 0)
        return nn.Sequential(*layers)

    backbone = timm.create_model("resnet18", features_only=True, out_indices=(1, 2, 3, 4))
    laterals = [nn.Conv2d(width, 128, 1) for width in (64, 128, 256, 512)]
    heads = [head(level) for level in range(4)]
    classify = nn.Sequential(nn.Conv2d(64, 19, 1), nn.Upsample(scale_factor=4, mode="bilinear"))

    def call(image: Any) -> Any:
        levels = [f(x) for f, x in zip(laterals, backbone(image), strict=True)]
        for i in (2, 1, 0):
            levels[i] = levels[i] + nn.functional.interpolate(levels[i + 1], scale_factor=2)
        return classify(sum(f(x) for f, x in zip(heads, levels, strict=True)))

    network = nn.ModuleList([backbone, *laterals, *heads, classify])
    return with_input(network, call, torch.zeros(1, 3, 256, 256))


def ecapa() -> Architecture:
    """A speaker's embedding: Res2Net blocks along time, and attentive statistics."""

    def layer(before: int, after: int, taps: int = 1, gap: int = 1) -> Any:
        conv = nn.Conv1d(before, after, taps, padding="same", dilation=gap)
        return nn.Sequential(conv, nn.ReLU(), nn.BatchNorm1d(after))

    def block(gap: int) -> Any:
        first, last = layer(256, 256), layer(256, 256)
        scales = [layer(32, 32, 3, gap) for _ in range(7)]
        gate = nn.Sequential(nn.Conv1d(256, 64, 1), nn.ReLU(), nn.Conv1d(64, 256, 1), nn.Sigmoid())

        def call(x: Any) -> Any:
            parts = list(first(x).chunk(8, 1))
            for i, scale in enumerate(scales, 1):
                parts[i] = scale(parts[i] + parts[i - 1] if i > 1 else parts[i])
            y = last(torch.cat(parts, 1))
            return x + y * gate(y.mean(2, keepdim=True))

        return flat(nn.ModuleList([first, last, *scales, gate]), call)

    stem, blocks, join = layer(80, 256, 5), [block(gap) for gap in (2, 3, 4)], layer(768, 768)
    attend = nn.Sequential(layer(768, 128), nn.Tanh(), nn.Conv1d(128, 768, 1), nn.Softmax(2))
    embed = nn.Linear(1536, 192)

    def call(features: Any) -> Any:
        x = stem(features)
        x = join(torch.cat([x := f(x) for f in blocks], 1))
        shares = attend(x)
        mean = (shares * x).sum(2)
        spread = ((shares * x * x).sum(2) - mean * mean).clamp(min=1e-4).sqrt()
        return embed(torch.cat([mean, spread], 1))

    network = nn.ModuleList([stem, *blocks, join, attend, embed])
    return with_input(network, call, torch.zeros(1, 80, 300))


def tasnet() -> Architecture:
    """Conv-TasNet separates two voices with dilated depthwise filters and global norms."""

    def block(gap: int) -> Any:
        convs = nn.Conv1d(64, 256, 1), nn.Conv1d(256, 256, 3, 1, gap, gap, groups=256)
        layers = [f for conv in convs for f in (conv, nn.PReLU(), nn.GroupNorm(1, 256))]
        return residual(nn.Sequential(*layers, nn.Conv1d(256, 64, 1)), nn.Identity())

    encode, decode = nn.Conv1d(1, 256, 16, 8), nn.ConvTranspose1d(256, 1, 16, 8)
    layers = [nn.GroupNorm(1, 256), nn.Conv1d(256, 64, 1), *(block(2**i) for i in range(8))]
    masks = nn.Sequential(*layers, nn.PReLU(), nn.Conv1d(64, 512, 1), nn.Sigmoid())

    def call(sound: Any) -> Any:
        x = encode(sound).relu()
        return decode((masks(x).unflatten(1, (2, 256)) * x[:, None]).flatten(0, 1))

    return with_input(nn.ModuleList([encode, masks, decode]), call, torch.zeros(1, 1, 16000))


def quartznet() -> Architecture:
    """A recogniser of speech, with long depthwise filters along time."""

    def separable(before: int, after: int, taps: int, stride: int = 1, last: Any = nn.ReLU) -> Any:
        along = nn.Conv1d(before, before, taps, stride, taps // 2, groups=before, bias=False)
        return nn.Sequential(along, normed(nn.Conv1d(before, after, 1), last))

    def block(before: int, after: int, taps: int) -> Any:
        layers = [separable(before, after, taps), separable(after, after, taps)]
        body = nn.Sequential(*layers, separable(after, after, taps, last=nn.Identity))
        return residual(body, nn.ReLU(), normed(nn.Conv1d(before, after, 1), nn.Identity))

    sizes = (256, 256, 33), (256, 256, 39), (256, 512, 51), (512, 512, 63), (512, 512, 75)
    network = nn.Sequential(
        separable(64, 256, 33, 2),
        *(block(*size) for size in sizes),
        normed(nn.Conv1d(512, 1024, 1)),
        nn.Conv1d(1024, 29, 1),
        nn.LogSoftmax(1),
    )
    return with_input(network, network, torch.zeros(1, 64, 500))


def transcriber(convs: Any, layers: Any, classes: int, example: Any) -> Architecture:
    """Convolutions, and then recurrent layers along the last axis."""
    classify = nn.Linear(2 * layers.hidden_size, classes)

    def call(x: Any) -> Any:
        return classify(layers(convs(x).flatten(1, 2).permute(2, 0, 1))[0]).log_softmax(-1)

    return with_input(nn.ModuleList([convs, layers, classify]), call, example)


def crnn() -> Architecture:
    """Reads a line of text."""
    convs = nn.Sequential()
    for before, after, pool in (1, 32, 2), (32, 64, 2), (64, 128, (2, 1)), (128, 128, (2, 1)):
        convs.extend([normed(nn.Conv2d(before, after, 3, 1, 1)), nn.MaxPool2d(pool)])
    layers = nn.LSTM(256, 128, num_layers=2, bidirectional=True)
    return transcriber(convs, layers, 96, torch.zeros(1, 1, 32, 256))


def deepspeech() -> Architecture:
    first = nn.Conv2d(1, 32, (41, 11), 2, (20, 5))
    second = nn.Conv2d(32, 32, (21, 11), (2, 1), (10, 5))
    convs = nn.Sequential(*(normed(conv, lambda: nn.Hardtanh(0, 20)) for conv in (first, second)))
    layers = nn.GRU(32 * 20, 256, num_layers=3, bidirectional=True)
    return transcriber(convs, layers, 29, torch.zeros(1, 1, 80, 160))
