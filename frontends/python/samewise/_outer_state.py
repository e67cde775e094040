"""What a traced function can read from outside, and whether that has changed since its trace."""

import collections
import dis
import functools
import gc
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import Stored
from ._value import Value
from .errors import Error

_ABSENT = object()
_SCALARS = (bool, int, float, complex, str, bytes, np.generic)
# Of a longer one only the length is guarded, since each call checks each guard.
_LONGEST_CONTAINER = 4096
# Code calls special methods without spelling them out. These read every field, and compute nothing.
_IGNORED_METHODS = frozenset(
    ("__repr__", "__str__", "__eq__", "__hash__", "__getstate__", "__del__")
)
# Where the containers that `collections` writes in Python keep what they hold.
_BACKING_ATTRIBUTES = (
    (collections.ChainMap, "maps"),
    (collections.UserDict | collections.UserList, "data"),
)
# What these types hold is reached through attributes that no code names.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class _Guard(NamedTuple):
    """The trace is valid while `read(owner, key)` gives `value`."""

    read: Callable[[Any, Any], Any]
    owner: Any
    key: Hashable
    value: Any


def _variable(cell: types.CellType, _: None) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _entry(mapping: dict[Any, Any], key: Hashable) -> Any:
    return dict.get(mapping, key, _ABSENT)


def _attribute(owner: Any, name: str) -> Any:
    """Its own attribute, read without running a property or `__getattr__`."""
    return owner.__dict__.get(name, _ABSENT)


def _slot(owner: Any, descriptor: Any) -> Any:
    try:
        return descriptor.__get__(owner)
    except AttributeError:
        return _ABSENT


def _item(items: list[Any], index: int) -> Any:
    return items[index] if index < len(items) else _ABSENT


def _length(container: Any, _: None) -> int:
    return len(container)


def _attribute_count(owner: Any, _: None) -> int:
    return len(owner.__dict__)


def _members(container: Any, _: None) -> tuple[Any, ...]:
    """In their order. Those of a dict are its keys."""
    if isinstance(container, np.ndarray):
        return tuple(container.ravel().tolist())
    return tuple(container)


def _contents(array: Any, _: None) -> Hashable:
    try:
        if isinstance(array, np.ndarray):
            elements = np.asarray(array).ravel("K").view(np.uint8)
            return array.shape, array.strides, array.dtype, _native.digest(elements)
        return _native.digest(array.detach() if hasattr(array, "requires_grad") else array)
    except (Error, BufferError, RuntimeError, TypeError, ValueError):
        return object()  # A GPU's memory, say. It equals nothing, so it counts as changed.


def _may_change(array: Any) -> bool:
    if not isinstance(array, np.ndarray):
        return not isinstance(array, Stored)
    if array.flags.writeable or isinstance(array.base, np.ndarray):
        return array.flags.writeable or _may_change(array.base)
    return array.base is not None and not isinstance(array.base, bytes)


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> tuple[frozenset[str], ...]:
    """The globals that it reads, the attributes, and the modules that it imports."""
    variables, attributes, modules = set(), set(), set()
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            variables.add(instruction.argval)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"):
            attributes.add(instruction.argval)
        elif instruction.opname == "IMPORT_NAME":
            modules.add(instruction.argval)
    if "getattr" in variables:
        attributes |= {text for text in code.co_consts if isinstance(text, str)}
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            variables |= _names_in(constant)[0]
            attributes |= _names_in(constant)[1]
            modules |= _names_in(constant)[2]
    return frozenset(variables), frozenset(attributes), frozenset(modules)


def _special_methods(owner: Any) -> set[str]:
    functions = {name for name, x in vars(owner).items() if isinstance(x, types.FunctionType)}
    return {name for name in functions if name.startswith("__")} - _IGNORED_METHODS


class _GuardFinder:
    """Follows variables, items, and the attributes that the code on the way names."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._names = {"__wrapped__"}

    def guards_from(self, roots: Iterable[Any]) -> list[_Guard]:
        while True:
            known = len(self._names)
            guards: list[_Guard] = []
            seen: dict[int, Any] = {}
            waiting = list(roots)
            while waiting:
                obj = waiting.pop()
                if id(obj) in seen or isinstance(obj, _SCALARS):
                    continue
                seen[id(obj)] = obj
                waiting += self._immutable_parts(obj)
                for read, owner, key in self._reads(obj):
                    guards.append(_Guard(read, owner, key, read(owner, key)))
                    if read is not _contents:
                        waiting.append(guards[-1].value)
            if len(self._names) == known:
                return guards

    def _is_library(self, module: Any) -> bool:
        """Its globals are caches and the like, which are no part of the user's function."""
        package = str(module).partition(".")[0]
        if package in sys.stdlib_module_names or package in ("numpy", __package__):
            return True
        file = str(getattr(sys.modules.get(package), "__file__", ""))
        return package != self._package and ("site-packages" in file or "dist-packages" in file)

    def _immutable_parts(self, obj: Any) -> Iterable[Any]:
        if isinstance(obj, tuple):
            return (*obj[:_LONGEST_CONTAINER], type(obj))
        if isinstance(obj, types.FunctionType):
            return obj.__defaults__, obj.__kwdefaults__
        if isinstance(obj, types.MappingProxyType):
            return gc.get_referents(obj)
        if type(obj) in _WRAPPERS:
            return [getattr(obj, name) for name in _WRAPPERS[type(obj)]]
        return obj.__bases__ if isinstance(obj, type) else (type(obj),)

    def _reads(self, obj: Any) -> Iterator[tuple[Callable[[Any, Any], Any], Any, Any]]:
        kind = type(obj)
        if isinstance(obj, np.ndarray) and obj.dtype.kind in "OT":
            if obj.size <= _LONGEST_CONTAINER:
                yield _members, obj, None
        elif hasattr(kind, "__dlpack__"):
            if _may_change(obj):
                yield _contents, obj, None
        elif isinstance(obj, dict | list | set | collections.deque):
            if len(obj) > _LONGEST_CONTAINER:
                yield _length, obj, None
            elif isinstance(obj, list):
                yield _length, obj, None
                yield from ((_item, obj, index) for index in range(len(obj)))
            else:
                yield _members, obj, None
                if isinstance(obj, dict):
                    yield from ((_entry, obj, key) for key in list(obj))
        elif isinstance(obj, types.FunctionType):
            yield from ((_variable, cell, None) for cell in obj.__closure__ or ())
            if not self._is_library(obj.__globals__.get("__name__")):
                variables, attributes, modules = _names_in(obj.__code__)
                self._names |= attributes
                used = obj.__globals__.keys() & variables
                yield from ((_entry, obj.__globals__, name) for name in used)
                yield from ((_entry, sys.modules, name) for name in modules)
        elif isinstance(obj, type | types.ModuleType):
            if not self._is_library(obj.__module__ if isinstance(obj, type) else obj.__name__):
                names = vars(obj).keys() & self._names | _special_methods(obj)
                yield from ((_attribute, obj, name) for name in names)
            return
        yield from (
            (_attribute, obj, name) for of, name in _BACKING_ATTRIBUTES if isinstance(obj, of)
        )
        yield from self._attributes(obj)

    def _attributes(self, obj: Any) -> Iterator[tuple[Callable[[Any, Any], Any], Any, Any]]:
        inherited = {
            name: vars(base)[name]
            for base in reversed(type(obj).__mro__)
            for name in vars(base).keys() & self._names
        }
        if not self._is_library(type(obj).__module__):
            slots = [x for x in inherited.values() if isinstance(x, types.MemberDescriptorType)]
            yield from ((_slot, obj, slot) for slot in slots)
        if type(obj).__dictoffset__:
            # The instance may yet get its own in place of a default of its class.
            defaults = {name for name, x in inherited.items() if not hasattr(type(x), "__get__")}
            names = vars(obj).keys() & self._names | defaults
            yield _attribute_count, obj, None
            yield from ((_attribute, obj, name) for name in names)


def _is_same(guard: _Guard, value: Any) -> bool:
    if guard.read is _contents:
        return bool(value == guard.value)
    if guard.read is _members:
        return len(value) == len(guard.value) and all(map(_is_same_object, value, guard.value))
    return _is_same_object(value, guard.value)


def _is_same_object(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b) or not isinstance(a, _SCALARS):
        return a is b
    # 0.0 equals -0.0, and a NaN nothing.
    return bool(a == b if isinstance(a, int) else repr(a) == repr(b))


class OuterState:
    """Made just before a trace. `arguments` holds those that are fixed in it."""

    def __init__(self, body: Callable[..., Any], arguments: Any) -> None:
        self._roots = body, arguments
        self._finder = _GuardFinder(str(getattr(body, "__module__", "")).partition(".")[0])
        self._guards = self._finder.guards_from(self._roots)

    def end_trace(self) -> None:
        """Leaves out what the function itself has changed, such as a counter or a scratch array."""
        before = {(guard.read, id(guard.owner), guard.key): guard for guard in self._guards}

        def was_changed_by_trace(guard: _Guard) -> bool:
            earlier = before.get((guard.read, id(guard.owner), guard.key))
            if type(guard.value) is Value:
                return True
            if earlier is None:
                return guard.read is _item and isinstance(guard.value, (*_SCALARS, types.NoneType))
            if earlier.value is None or earlier.value is _ABSENT:
                return False  # It was set at its first use, and is the user's from now on.
            if guard.read is _contents and type(guard.value) is object:
                return False
            is_data = guard.read in (_contents, _members) or isinstance(guard.value, _SCALARS)
            return is_data and not _is_same(earlier, guard.value)

        guards = self._finder.guards_from(self._roots)
        self._guards = [guard for guard in guards if not was_changed_by_trace(guard)]

    def change(self) -> str | None:
        """Names something that has changed, if anything has."""
        for guard in self._guards:
            value = guard.read(guard.owner, guard.key)
            if value is not guard.value and not _is_same(guard, value):
                part = f"{guard.key!r} of " if isinstance(guard.key, str | int) else ""
                return f"{part}the {type(guard.owner).__name__} that it can read may have changed"
        return None
