"""Makes constants of the weights that do not change, and notices when one does.

A tensor's version misses a write through `.data` or by a fused optimiser, and reading the elements
would cost as much as the run. So a weight's storage is marked copy-on-write. PyTorch removes that
mark whenever it gives anyone a pointer to write through, and copies nothing, as there is no twin.
"""

import threading
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import torch

from .._value import Constant
from ._layout import shared

_T = TypeVar("_T")
_CALLS_BEFORE_PACKING = 64  # About as many as repay a compile.
_BYTES_WORTH_A_WARNING = 2**20
_UNWATCHABLE = (
    "Samewise cannot notice a change to these weights, so it does not pack them, which is slower: "
    "their memory is mapped from a file, shared, or has another holder. Give each its own with "
    '`p.data = p.data.clone()`, or promise that they stay with options={"weights": "frozen"}'
)

_address = torch._C._data_address
_offset = torch.Tensor.storage_offset
_is_marked = torch._C._is_cow_tensor
_lock = threading.RLock()


class _Snapshot:
    """A weight's elements. Whoever marks its storage again must first see that they still hold."""

    marks = 0
    """How many have been set. While it stays, a mark that is there has never been removed."""
    latest: "weakref.WeakValueDictionary[tuple[int, bool], _Snapshot]" = (
        weakref.WeakValueDictionary()
    )

    def __init__(self, x: Any) -> None:
        self.storage, self.form = weakref.ref(x.untyped_storage()), _form(x)
        self.has_version, self.version = not x.is_inference(), _version(x)
        self.constant = Constant(shared(x))


def _form(x: Any) -> object:
    return _address(x), x.storage_offset(), x.shape, x.stride(), x.dtype


def _version(x: Any) -> int:
    return 0 if x.is_inference() else x._version


def _has_alias(x: Any) -> bool:
    """Another holder, such as a NumPy array, may have a pointer already."""
    # The tensor and the storage's Python object each count once.
    return bool(torch._C._storage_Use_Count(x.untyped_storage()._cdata) > 2 or x._use_count() > 1)


def _mark(x: Any) -> bool:
    if _has_alias(x):
        return False
    _Snapshot.marks += 1
    try:
        torch._lazy_clone(x.detach())
    except RuntimeError:  # The memory is not PyTorch's own: it is mapped, shared or NumPy's.
        return False
    return True


def _snapshot(x: Any, is_watched: bool, may_copy: bool) -> _Snapshot | None:
    storage = x.untyped_storage()
    key = storage._cdata, is_watched
    known = _Snapshot.latest.get(key)
    if known is not None and known.storage() is storage and known.form == _form(x):
        version = _version(x)
        if known.version == version and (not is_watched or _is_marked(x)):
            return known
        if known.constant._elements.holds(shared(x)) and (not is_watched or _mark(x)):
            known.version = version
            return known
    _Snapshot.latest.pop(key, None)
    if not may_copy or (is_watched and not _mark(x)):
        return None
    made = _Snapshot(x)
    if is_watched and not _mark(x):  # Reading it removed the mark.
        return None
    _Snapshot.latest[key] = made
    return made


class Packing(Generic[_T]):
    """The constants for some of a segment's inputs, and the programs that hold them."""

    def __init__(self, snapshots: dict[int, _Snapshot], is_watched: bool, programs: _T) -> None:
        self.constants = {place: snapshot.constant for place, snapshot in snapshots.items()}
        self.programs = programs
        self._snapshots, self._is_watched = snapshots, is_watched
        self._versioned = [place for place, snapshot in snapshots.items() if snapshot.has_version]
        self._checked: object = None

    def holds(self, inputs: Sequence[Any]) -> bool:
        """The caller has compared the addresses, and Dynamo the types, shapes and strides."""
        weights = [inputs[place] for place in self._snapshots]
        seen = list(map(_offset, weights)), [inputs[place]._version for place in self._versioned]
        is_marked = not self._is_watched or all(map(_is_marked, weights))
        if is_marked and self._checked == (_Snapshot.marks, seen):
            return True
        with _lock:
            # Every weight is looked at, so that no stale snapshot stays.
            found = [_snapshot(x, self._is_watched, may_copy=False) for x in weights]
            if found != list(self._snapshots.values()):
                return False
            self._checked = _Snapshot.marks, seen
        return True


class _Instance(Generic[_T]):
    """One set of weights. All modules of a class share a graph."""

    def __init__(self, wait: int, storages: list[Any]) -> None:
        self.packing: Packing[_T] | None = None
        self.calls = 0
        """Since it was packed, or changed."""
        self.wait = wait
        self.versions: list[int] | None = None
        self.storages = storages


class Weights(Generic[_T]):
    """Decides when a segment's weights are packed. One that changes is an input for a while."""

    def __init__(
        self, places: Sequence[int], is_watched: bool, new_programs: Callable[[], _T]
    ) -> None:
        self._places, self._is_watched, self._new_programs = places, is_watched, new_programs
        self._instances: dict[tuple[int, ...], _Instance[_T]] = {}
        self._first_wait = 0

    def packing(self, inputs: Sequence[Any]) -> Packing[_T] | None:
        key = tuple([_address(inputs[place]) for place in self._places])
        instance = self._instances.get(key)
        packing = None if instance is None else instance.packing
        if instance is not None and packing is not None and packing.holds(inputs):
            instance.calls += 1
            return packing
        with _lock:
            return self._update(self._instances.get(key) or self._add(key, inputs), inputs)

    def _add(self, key: tuple[int, ...], inputs: Sequence[Any]) -> _Instance[_T]:
        instances = self._instances

        def forget(_storage: object) -> None:
            instances.pop(key, None)

        storages = [weakref.ref(inputs[place].untyped_storage(), forget) for place in self._places]
        instance = instances[key] = _Instance(self._first_wait, storages)
        # A caller may bring new weights each time, so later ones must show that they stay.
        self._first_wait = _CALLS_BEFORE_PACKING
        return instance

    def _update(self, instance: _Instance[_T], inputs: Sequence[Any]) -> Packing[_T] | None:
        if instance.packing is not None:
            if instance.packing.holds(inputs):  # Another thread has packed them meanwhile.
                return instance.packing
            has_paid = instance.calls >= _CALLS_BEFORE_PACKING
            instance.wait = max(_CALLS_BEFORE_PACKING, 0 if has_paid else 4 * instance.wait)
            instance.packing, instance.calls = None, 0
        if 0 < instance.calls < instance.wait:
            instance.calls += 1
            return None
        versions = [_version(inputs[place]) for place in self._places]
        if instance.calls < instance.wait:
            instance.calls, instance.versions = 1, versions
            return None
        compared = zip(self._places, versions, instance.versions or versions, strict=True)
        steady = [place for place, now, before in compared if now == before]
        found = {
            place: _snapshot(inputs[place], self._is_watched, may_copy=True) for place in steady
        }
        snapshots = {place: snapshot for place, snapshot in found.items() if snapshot is not None}
        packed, refused = (
            sum(inputs[p].nbytes for p in found if (p in snapshots) == is_in)
            for is_in in (True, False)
        )
        # A buffer or two would not repay a compile, and would keep the rest from another try.
        if packed > refused:
            instance.packing = Packing(snapshots, self._is_watched, self._new_programs())
        else:
            instance.wait = max(instance.wait, _CALLS_BEFORE_PACKING)
            if refused >= _BYTES_WORTH_A_WARNING:
                warnings.warn(_UNWATCHABLE, RuntimeWarning, stacklevel=1)
        instance.calls = 0
        return instance.packing
