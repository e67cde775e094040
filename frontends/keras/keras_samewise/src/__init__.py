"""What Keras takes from a backend."""

import samewise as sw
from keras.src.backend.common.keras_tensor import KerasTensor
from keras.src.backend.common.name_scope import name_scope
from samewise import _trace, _value

from . import ops, random, rnn
from .node_names import node_name
from .ops.core import compute_output_spec, device_scope
from .tensors import Variable

IS_THREAD_SAFE = True
SUPPORTS_COMPLEX_DTYPES = False
SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = False
SUPPORTS_SPARSE_TENSORS = False
distribution_lib = None

__all__ = [
    "IS_THREAD_SAFE",
    "SUPPORTS_COMPLEX_DTYPES",
    "SUPPORTS_GRADIENT",
    "SUPPORTS_RAGGED_TENSORS",
    "SUPPORTS_SPARSE_TENSORS",
    "Variable",
    "compute_output_spec",
    "device_scope",
    "distribution_lib",
    "name_scope",
    "ops",
    "random",
    "rnn",
]

# Layers apply Python's operators to tensors of mixed types, on any thread.
sw.set_promotion("narrow")
_value.foreign_operands.extend((Variable, KerasTensor))
_trace.node_namers["keras_samewise"] = _trace.node_namers["keras"] = node_name
