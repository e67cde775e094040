"""A channels-first image meets layers that read it as channels-last (Theano 5284)."""

import keras
import numpy as np
from keras import layers

image = np.ones((1, 1, 512, 512), np.float32)
for data_format in ("channels_last", "channels_first"):
    conv = layers.Conv2D(1, 5, data_format=data_format)
    model = keras.Sequential([conv, layers.MaxPooling2D(3, data_format=data_format)])
    try:
        print(data_format, "gives", model.predict(image, verbose=0).shape)
    except ValueError as error:
        print(error)
