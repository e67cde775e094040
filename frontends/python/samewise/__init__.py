"""Samewise makes a tensor graph mean the same on every backend, and proves it."""

from . import _native, onnx_backend
from ._model import Model, Outputs, Port, load
from ._native import Tensor
from ._plugins import Backend, backends, prefix
from .errors import Error, InvalidArgumentError, UnsupportedError

__version__: str = _native.version
