"""Strings and maps, which a model takes and gives as numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._arrays import NumpyArray
from .errors import InvalidArgumentError

OBJECT_TYPES = ("STRING", "SEQUENCE")


class StringCodes:
    """The indices of a model's own strings, and further ones for the others that one run meets."""

    def __init__(self, known: Mapping[str, int]) -> None:
        self._known = known
        self._others: dict[str, int] = {}

    def encode(self, data: Any, port: str) -> NumpyArray:
        texts = np.asarray(data, object)
        return np.array([self._code(t, port) for t in texts.flat], np.int64).reshape(texts.shape)

    def decode(self, codes: NumpyArray) -> NumpyArray:
        table = np.array([*self._known, *self._others], object)
        return table[codes.ravel()].reshape(codes.shape)

    def _code(self, text: object, port: str) -> int:
        if not isinstance(text, str):
            raise InvalidArgumentError(f"the input {port} must hold str, not {type(text).__name__}")
        if text in self._known:
            return self._known[text]
        return self._others.setdefault(text, len(self._known) + len(self._others))


def maps_from(keys: Sequence[int | str], matrix: NumpyArray) -> list[dict[int | str, float]]:
    # A list for each row would keep the garbage collector busy.
    values = iter(matrix.ravel().tolist())
    return [dict(zip(keys, values, strict=False)) for _ in range(len(matrix))]
