"""Weights in safetensors files."""

from collections.abc import Mapping
from typing import Literal, overload

from . import _native
from ._arrays import Data, NumpyArray, as_tensor
from ._options import PathLike, existing_path, path_bytes


def save_safetensors(
    path: PathLike, arrays: Mapping[str, Data], metadata: Mapping[str, str] | None = None
) -> None:
    """Whatever fails, the path holds either its old content or all of the new."""
    tensors = {name: as_tensor(array) for name, array in arrays.items()}
    _native.save_safetensors(path_bytes(path), tensors, dict(metadata or {}))


@overload
def load_safetensors(path: PathLike) -> dict[str, NumpyArray]: ...
@overload
def load_safetensors(
    path: PathLike, *, with_metadata: Literal[True]
) -> tuple[dict[str, NumpyArray], dict[str, str]]: ...
def load_safetensors(path: PathLike, *, with_metadata: bool = False) -> object:
    """The arrays by name; with `with_metadata`, those and the file's metadata."""
    tensors, metadata = _native.load_safetensors(existing_path(path))
    arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
    return (arrays, metadata) if with_metadata else arrays
