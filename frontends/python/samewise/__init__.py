"""Samewise makes a tensor graph mean the same on every backend, and proves it."""

from . import _interpreter  # noqa: F401

# isort: split
from . import _functions, _native, _numpy_names, errors, nn, onnx_backend, testing  # noqa: F401
from ._conformance import conform, diff
from ._control import cond, scan, while_loop
from ._explanation import Explanation, Place
from ._function import Function, function
from ._functions import *  # noqa: F403
from ._gradients import grad, stop_gradient, value_and_grad  # type: ignore[assignment]
from ._model import Model, Outputs, Port, load
from ._native import Tensor
from ._ops import Attribute, Op, ops
from ._plugins import Backend, backends, prefix
from ._report import Cause, Finding, Report, Result, Subject, merge
from ._safetensors import load_safetensors, save_safetensors
from ._value import Constant, Value, apply, asarray, full
from .errors import (
    BackendError,
    Error,
    FileError,
    InternalError,
    InvalidArgumentError,
    MissingFileError,
    OutOfMemoryError,
    OutOfRangeError,
    TracingError,
    UnavailableError,
    UnsupportedError,
)

__all__ = [
    "Attribute",
    "Backend",
    "BackendError",
    "Cause",
    "Constant",
    "Error",
    "Explanation",
    "FileError",
    "Finding",
    "Function",
    "InternalError",
    "InvalidArgumentError",
    "MissingFileError",
    "Model",
    "Op",
    "OutOfMemoryError",
    "OutOfRangeError",
    "Outputs",
    "Place",
    "Port",
    "Report",
    "Result",
    "Subject",
    "Tensor",
    "TracingError",
    "UnavailableError",
    "UnsupportedError",
    "Value",
    "apply",
    "asarray",
    "backends",
    "cond",
    "conform",
    "diff",
    "errors",
    "full",
    "function",
    "grad",
    "load",
    "load_safetensors",
    "merge",
    "nn",
    "onnx_backend",
    "ops",
    "prefix",
    "save_safetensors",
    "scan",
    "stop_gradient",
    "testing",
    "value_and_grad",
    "while_loop",
]
__all__ += _functions.__all__

__version__: str = _native.version
