"""Samewise as a backend of Keras, which imports `src` when KERAS_BACKEND is "samewise"."""
