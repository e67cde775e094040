"""Prints, as JSON, the outputs of layers with seeded options, and their weights after a step."""

import json
import warnings

import keras
import numpy as np
from keras import layers

warnings.simplefilter("ignore")
numbers = np.random.default_rng(0)


def pick(*choices):
    return choices[numbers.integers(len(choices))]


def window():
    return {
        "padding": pick("same", "valid"),
        "data_format": pick("channels_last", "channels_first"),
    }


def recurrence():
    return {"return_sequences": pick(True, False), "go_backwards": pick(True, False)}


def masked(layer):
    return lambda x: layer(x, mask=keras.ops.not_equal(keras.ops.sign(x[..., 0] + 0.5), -1))


def attention(layer, **options):
    return lambda x: layer(x, x, **options)


SEQUENCES, IMAGES = (3, 5, 4), (2, 7, 6, 6)
ACTIVATIONS = "elu selu celu gelu silu softplus softsign mish relu6 hard_silu log_softmax sparsemax"
CASES = {
    "dense": (SEQUENCES, lambda: layers.Dense(3, pick(*ACTIVATIONS.split()))),
    "conv": (IMAGES, lambda: layers.Conv2D(4, pick(2, 3), pick(1, 2), **window())),
    "causal": (SEQUENCES, lambda: layers.Conv1D(4, 2, 1, "causal", None, 2, groups=pick(1, 2))),
    "separable": (IMAGES, lambda: layers.SeparableConv2D(3, 3, depth_multiplier=2, **window())),
    "transposed": (IMAGES, lambda: layers.Conv2DTranspose(2, pick(1, 3), pick(1, 3), **window())),
    "max_pool": (IMAGES, lambda: layers.MaxPooling2D(pick(2, 3), 2, **window())),
    "average_pool": (IMAGES, lambda: layers.AveragePooling2D(3, 1, **window())),
    "adaptive_pool": (IMAGES, lambda: layers.AdaptiveAveragePooling2D(pick(2, 3))),
    "batch_norm": (IMAGES, lambda: layers.BatchNormalization(pick(-1, 1, 2), scale=pick(0, 1))),
    "layer_norm": (IMAGES, lambda: layers.LayerNormalization(pick(-1, 1, [1, 3]))),
    "group_norm": (IMAGES, lambda: layers.GroupNormalization(pick(2, 3))),
    "resize": (IMAGES, lambda: layers.UpSampling2D(2, interpolation=pick("nearest", "bilinear"))),
    "lstm": (SEQUENCES, lambda: layers.LSTM(3, **recurrence())),
    "gru": (SEQUENCES, lambda: layers.GRU(3, reset_after=pick(True, False), **recurrence())),
    "masked_gru": (SEQUENCES, lambda: masked(layers.GRU(3, **recurrence()))),
    "both_ways": (SEQUENCES, lambda: masked(layers.Bidirectional(layers.LSTM(2, **recurrence())))),
    "conv_lstm": (IMAGES, lambda: layers.ConvLSTM1D(2, 3, **window(), **recurrence())),
    "attention": (
        SEQUENCES,
        lambda: attention(layers.MultiHeadAttention(2, 3), use_causal_mask=pick(True, False)),
    ),
}

results = {}
for name, (shape, make) in CASES.items():
    for draw in range(3):
        # The first layer gets the gradient of the second one's input.
        given = keras.Input(shape[1:])
        model = keras.Model(given, make()(layers.Dense(shape[-1])(given)))
        for weight in model.trainable_weights:
            weight.assign(numbers.uniform(-0.7, 0.7, weight.shape))
        model.compile(keras.optimizers.SGD(1.0), "mse")
        x = numbers.standard_normal(shape, "f")
        y = model.predict_on_batch(x)
        model.train_on_batch(x, numbers.standard_normal(y.shape, "f"))
        results[f"{name} {draw}"] = [each.tolist() for each in (y, *model.get_weights())]
print(json.dumps(results))
