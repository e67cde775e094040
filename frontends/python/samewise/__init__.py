"""Samewise makes a tensor graph mean the same on every backend, and proves it."""

from . import _interpreter  # noqa: F401

# isort: split
# `name as name` tells a type checker that the name is public.
from . import _functions, _gradients, _native, _numpy_names  # noqa: F401
from . import errors as errors
from . import nn as nn
from . import onnx_backend as onnx_backend
from . import testing as testing
from ._conformance import conform as conform
from ._conformance import diff as diff
from ._control import cond as cond
from ._control import scan as scan
from ._control import while_loop as while_loop
from ._device_array import Array as Array
from ._eager import asarray as asarray
from ._eager import from_dlpack as from_dlpack
from ._eager import full as full
from ._engines import default_device as default_device
from ._explanation import Explanation as Explanation
from ._explanation import Place as Place
from ._function import Function as Function
from ._function import function as function
from ._gradients import custom_gradient as custom_gradient
from ._gradients import grad as grad
from ._gradients import stop_gradient as stop_gradient
from ._gradients import value_and_grad as value_and_grad
from ._inlining import onnx_op as onnx_op
from ._model import Model as Model
from ._model import Outputs as Outputs
from ._model import Port as Port
from ._model import State as State
from ._model import load as load
from ._native import Tensor as Tensor
from ._ops import Attribute as Attribute
from ._ops import Op as Op
from ._ops import ops as ops
from ._plugins import Backend as Backend
from ._plugins import backends as backends
from ._plugins import prefix as prefix
from ._promotion import promotion as promotion
from ._promotion import result_type as result_type
from ._promotion import set_promotion as set_promotion
from ._report import Cause as Cause
from ._report import Conversion as Conversion
from ._report import Finding as Finding
from ._report import Region as Region
from ._report import Repair as Repair
from ._report import Report as Report
from ._report import Result as Result
from ._report import Subject as Subject
from ._report import merge as merge
from ._safetensors import load_safetensors as load_safetensors
from ._safetensors import save_safetensors as save_safetensors
from ._trace import eager as eager
from ._value import Constant as Constant
from ._value import Value as Value
from ._value import apply as apply
from .errors import *  # noqa: F403

# isort: split
from ._functions import *  # type: ignore[assignment]  # noqa: F403

stop_gradient = _gradients.stop_gradient  # noqa: F811  # Unlike the library's, it takes nests.
std = _functions.stddev
__version__: str = _native.version
# Set in this way since a type checker cannot read a computed list, and would hide every name.
globals()["__all__"] = [name for name in globals() if not name.startswith("_")]
