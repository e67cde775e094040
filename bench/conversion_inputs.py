"""Writes real inputs for the conversions: tokenised sentences, and crops of photographs.

Samewise is given MODEL.given.N.npz. MODEL.held_out.N.npz test its repairs on what it never saw.
"""

import argparse
from pathlib import Path
from typing import Any

import no_telemetry  # noqa: F401
import numpy as np
import skimage.data
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from PIL import Image
from tokenizers import Tokenizer

Sample = dict[str, NDArray[Any]]

# Each list is one batch, so the shorter sentences in it are padded.
GIVEN = [
    ["The ferry left the harbour before dawn, and most of its passengers slept until noon."],
    ["Please send me the invoice for March by Friday; our auditors arrive on the 14th."],
    ["A heron stood in the shallows, waiting for the tide to bring small fish.", "Is it raining?"],
]
HELD_OUT = [
    ["Knead the dough for ten minutes, then leave it to rise in a warm place."],
    ["Why does my laptop lose its network connection whenever the lid is closed?"],
    ["The council voted 7 to 2 to rebuild the bridge, which floods destroyed in 1987.", "Thanks!"],
    ["She tuned the cello, nodded to the pianist, and began the slow movement from memory."],
    ["Vaccines train the immune system to recognise a virus without causing the disease."],
]
TOKENIZERS = {
    "t5_encoder": "google-t5/t5-small",
    "minilm": "Xenova/all-MiniLM-L6-v2",
    "bert": "google-bert/bert-base-uncased",
}
LONG_TOKENS = 128

# These come with scikit-image.
PHOTOS = {
    "given": ["chelsea.png", "coffee.png", "rocket.jpg"],
    "held_out": ["astronaut.png", "motorcycle_left.png", "camera.png", "coins.png", "brick.png"],
}
CROPS_TO_CALIBRATE = 8  # Of each given photograph.
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def tokenised(model: str, sentences: list[str]) -> Sample:
    tokenizer = Tokenizer.from_file(hf_hub_download(TOKENIZERS[model], "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(LONG_TOKENS)
    rows = tokenizer.encode_batch(sentences)
    sample = {
        "input_ids": np.array([row.ids for row in rows], np.int64),
        "attention_mask": np.array([row.attention_mask for row in rows], np.int64),
    }
    if model != "t5_encoder":
        sample["token_type_ids"] = np.zeros_like(sample["input_ids"])
    return sample


def cropped(photo: str, share: float = 0.95, x: float = 0.5, y: float = 0.5) -> NDArray[Any]:
    """A square with that share of the shorter side. x and y place it, from 0 to 1."""
    image = Image.open(Path(skimage.data.__file__).with_name(photo)).convert("RGB")
    side = share * min(image.size)
    left, top = x * (image.width - side), y * (image.height - side)
    pixels = np.asarray(image.resize((224, 224), box=(left, top, left + side, top + side))) / 255
    normalised = (pixels - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[None], np.float32)


def calibration_images() -> list[Sample]:
    random = np.random.default_rng(0)
    return [
        {"image": cropped(photo, random.uniform(0.5, 1), random.random(), random.random())}
        for photo in PHOTOS["given"] * CROPS_TO_CALIBRATE
    ]


def samples() -> dict[str, Sample]:
    made: dict[str, Sample] = {}
    for use, batches in {"given": GIVEN, "held_out": HELD_OUT}.items():
        for model in TOKENIZERS:
            made |= {f"{model}.{use}.{i}": tokenised(model, x) for i, x in enumerate(batches)}
        made |= {f"resnet18.{use}.{i}": {"image": cropped(x)} for i, x in enumerate(PHOTOS[use])}
    text = " ".join(sentence for batch in GIVEN + HELD_OUT for sentence in batch)
    made["bert.long.0"] = tokenised("bert", [text])
    return made | {f"resnet18.calibration.{i}": x for i, x in enumerate(calibration_images())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder / "inputs"
    folder.mkdir(parents=True, exist_ok=True)
    for name, sample in samples().items():
        np.savez(folder / f"{name}.npz", allow_pickle=False, **sample)


if __name__ == "__main__":
    main()
