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
from ._value import Value
from .errors import Error

_ABSENT = object()
_SCALARS = (bool, int, float, complex, str, bytes, np.generic)
# Each call would look at each item.
_LONGEST_CONTAINER = 4096
# Code calls special methods without spelling them out. These read every field, and compute nothing.
_IDLE_METHODS = frozenset(("__repr__", "__str__", "__eq__", "__hash__", "__getstate__", "__del__"))
# Where the containers that `collections` writes in Python keep what they hold.
_HOLDERS = ((collections.ChainMap, "maps"), (collections.UserDict | collections.UserList, "data"))
# What these types hold is reached through attributes that no code names.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__self__", "__func__"),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}


class _Fact(NamedTuple):
    """`read(owner, key)` gave `value`."""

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
    """Its own, and with no property or `__getattr__` run."""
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
        return True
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
    return {name for name in functions if name.startswith("__")} - _IDLE_METHODS


class _Search:
    """Follows variables, items, and the attributes that the code on the way names."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._names = {"__wrapped__"}

    def facts_from(self, roots: Iterable[Any]) -> list[_Fact]:
        while True:
            known = len(self._names)
            facts: list[_Fact] = []
            seen: dict[int, Any] = {}
            waiting = list(roots)
            while waiting:
                thing = waiting.pop()
                if id(thing) in seen or isinstance(thing, _SCALARS):
                    continue
                seen[id(thing)] = thing
                waiting += self._fixed_parts(thing)
                for read, owner, key in self._places(thing):
                    facts.append(_Fact(read, owner, key, read(owner, key)))
                    if read is not _contents:
                        waiting.append(facts[-1].value)
            if len(self._names) == known:
                return facts

    def _is_library(self, module: Any) -> bool:
        """Its globals are caches and the like, which are no part of the user's function."""
        package = str(module).partition(".")[0]
        if package in sys.stdlib_module_names or package in ("numpy", __package__):
            return True
        file = str(getattr(sys.modules.get(package), "__file__", ""))
        return package != self._package and ("site-packages" in file or "dist-packages" in file)

    def _fixed_parts(self, thing: Any) -> Iterable[Any]:
        if isinstance(thing, tuple):
            return (*thing[:_LONGEST_CONTAINER], type(thing))
        if isinstance(thing, types.FunctionType):
            return thing.__defaults__, thing.__kwdefaults__
        if isinstance(thing, types.MappingProxyType):
            return gc.get_referents(thing)
        if type(thing) in _WRAPPERS:
            return [getattr(thing, name) for name in _WRAPPERS[type(thing)]]
        return thing.__bases__ if isinstance(thing, type) else (type(thing),)

    def _places(self, thing: Any) -> Iterator[tuple[Callable[[Any, Any], Any], Any, Any]]:
        kind = type(thing)
        if isinstance(thing, np.ndarray) and thing.dtype.kind in "OT":
            if thing.size <= _LONGEST_CONTAINER:
                yield _members, thing, None
        elif hasattr(kind, "__dlpack__"):
            if _may_change(thing):
                yield _contents, thing, None
        elif isinstance(thing, dict | list | set | collections.deque):
            if len(thing) > _LONGEST_CONTAINER:
                yield _length, thing, None
            elif isinstance(thing, list):
                yield _length, thing, None
                yield from ((_item, thing, index) for index in range(len(thing)))
            else:
                yield _members, thing, None
                if isinstance(thing, dict):
                    yield from ((_entry, thing, key) for key in list(thing))
        elif isinstance(thing, types.FunctionType):
            yield from ((_variable, cell, None) for cell in thing.__closure__ or ())
            if not self._is_library(thing.__globals__.get("__name__")):
                variables, attributes, modules = _names_in(thing.__code__)
                self._names |= attributes
                used = thing.__globals__.keys() & variables
                yield from ((_entry, thing.__globals__, name) for name in used)
                yield from ((_entry, sys.modules, name) for name in modules)
        elif isinstance(thing, type | types.ModuleType):
            if not self._is_library(
                thing.__module__ if isinstance(thing, type) else thing.__name__
            ):
                names = vars(thing).keys() & self._names | _special_methods(thing)
                yield from ((_attribute, thing, name) for name in names)
            return
        yield from ((_attribute, thing, name) for of, name in _HOLDERS if isinstance(thing, of))
        yield from self._attributes(thing)

    def _attributes(self, thing: Any) -> Iterator[tuple[Callable[[Any, Any], Any], Any, Any]]:
        inherited = {
            name: vars(base)[name]
            for base in reversed(type(thing).__mro__)
            for name in vars(base).keys() & self._names
        }
        if not self._is_library(type(thing).__module__):
            slots = [x for x in inherited.values() if isinstance(x, types.MemberDescriptorType)]
            yield from ((_slot, thing, slot) for slot in slots)
        if type(thing).__dictoffset__:
            # The instance may yet get its own in place of a default of its class.
            defaults = {name for name, x in inherited.items() if not hasattr(type(x), "__get__")}
            names = vars(thing).keys() & self._names | defaults
            yield _attribute_count, thing, None
            yield from ((_attribute, thing, name) for name in names)


def _is_same(fact: _Fact, value: Any) -> bool:
    if fact.read is _contents:
        return bool(value == fact.value)
    if fact.read is _members:
        return len(value) == len(fact.value) and all(map(_is_same_object, value, fact.value))
    return _is_same_object(value, fact.value)


def _is_same_object(a: Any, b: Any) -> bool:
    if a is b or type(a) is not type(b) or not isinstance(a, _SCALARS):
        return a is b
    # 0.0 equals -0.0, and a NaN nothing.
    return bool(a == b if isinstance(a, int) else repr(a) == repr(b))


class OuterState:
    """Made just before a trace. `arguments` holds those that are fixed in it."""

    def __init__(self, body: Callable[..., Any], arguments: Any) -> None:
        self._roots = body, arguments
        self._search = _Search(str(getattr(body, "__module__", "")).partition(".")[0])
        self._facts = self._search.facts_from(self._roots)

    def end_trace(self) -> None:
        """Leaves out what the function itself has changed, such as a counter or a scratch array."""
        before = {(fact.read, id(fact.owner), fact.key): fact for fact in self._facts}

        def is_own_doing(fact: _Fact) -> bool:
            earlier = before.get((fact.read, id(fact.owner), fact.key))
            if type(fact.value) is Value:
                return True
            if earlier is None:
                return fact.read is _item and isinstance(fact.value, (*_SCALARS, types.NoneType))
            if earlier.value is None or earlier.value is _ABSENT:
                return False  # It was set at its first use, and is the user's from now on.
            if fact.read is _contents and type(fact.value) is object:
                return False
            is_data = fact.read in (_contents, _members) or isinstance(fact.value, _SCALARS)
            return is_data and not _is_same(earlier, fact.value)

        facts = self._search.facts_from(self._roots)
        self._facts = [fact for fact in facts if not is_own_doing(fact)]

    def change(self) -> str | None:
        """Names something that has changed, if anything has."""
        for fact in self._facts:
            value = fact.read(fact.owner, fact.key)
            if value is not fact.value and not _is_same(fact, value):
                part = f"{fact.key!r} of " if isinstance(fact.key, str | int) else ""
                return f"{part}the {type(fact.owner).__name__} that it can read may have changed"
        return None
