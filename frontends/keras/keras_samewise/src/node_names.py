"""The names of nodes, which errors and reports show."""

from types import FrameType

from keras.src.backend.common.name_scope import current_path
from samewise import _trace

_LIBRARIES = frozenset(("keras", "keras_samewise", "samewise", "optree", "contextlib"))


def node_name(frame: FrameType) -> str:
    """The user's innermost line, and the path of the layer that is running."""
    while frame.f_back is not None and _trace.package_of(frame) in _LIBRARIES:
        frame = frame.f_back
    return f"{_trace.line_of(frame)} {current_path()}".rstrip()
