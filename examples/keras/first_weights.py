"""Each backend of Keras has its own random numbers. Weights from NumPy are the same on all."""

import math
from typing import Any

import numpy as np


def with_first_weights(model: Any, seed: int = 0) -> Any:
    numbers = np.random.default_rng(seed)
    for weight in model.trainable_weights:
        if weight.name in ("kernel", "recurrent_kernel", "embeddings"):
            limit = math.sqrt(3 / math.prod(weight.shape[:-1]))
            weight.assign((numbers.random(weight.shape, np.float32) * 2 - 1) * limit)
    return model
