"""Tells whether two teams are the same one, by everything that they hold: settings, code, closures and state."""

import copyreg
import dataclasses
import inspect
import logging
import site
import sys
import sysconfig
import threading
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from enum import Enum
from functools import cache, cached_property
from hashlib import sha256
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, Literal, NamedTuple, TypeAlias, cast

from pydantic import BaseModel

from ...models import ModelSpec, ScriptedModel

Holds: TypeAlias = Literal["data", "code", "state", "unknown"]
"""The most that a team holds: settings alone, functions that stand alone, captured values, or something unreadable."""

_ORDER: tuple[Holds, ...] = ("data", "code", "state", "unknown")
_MOST_VALUES = 500_000
_MOST_REMEMBERED = 2000
_PLAIN = (type(None), bool, int, float, complex, str, bytes, type(...))
_INERT = (type(threading.Lock()), type(threading.RLock()), logging.Logger, ContextVar)
_CLASS_MACHINERY = ("_abc_impl", "model_fields", "model_computed_fields")


class Identity(NamedTuple):
    digest: str
    """The same in every process. Code counts by its bytecode, so it changes with Python's minor version."""
    holds: Holds
    unreadable: str = ""
    """What could not be compared, if `holds` is `unknown`."""


_played: dict[str, tuple[list[object], Identity]] = {}
"""By what a team turned into while it played: the objects that hold its state, and who it was before."""


def identify(team: object) -> Identity:
    identity, holders = _read(team)
    same_holders, before = _played.get(identity.digest, (None, identity))
    return before if same_holders is not None and [*map(id, same_holders)] == [*map(id, holders)] else identity


def note_played(team: object, before: Identity) -> None:
    """A counter or a cache that the team's own episodes filled doesn't make it another team in this process."""
    if before.holds == "state" and (after := _read(team))[0].digest != before.digest:
        _played[after[0].digest] = after[1], before
        if len(_played) > _MOST_REMEMBERED:
            del _played[next(iter(_played))]


def _read(team: object) -> tuple[Identity, list[object]]:
    reader = _Reader()
    try:
        digest = reader.read(team)
    except (RecursionError, OverflowError):
        return Identity(_digest([type(team).__qualname__]), "unknown", "more objects than can be compared"), []
    return Identity(digest, reader.holds, reader.unreadable), reader.holders


class _Reader:
    def __init__(self) -> None:
        self.holds: Holds = "data"
        self.unreadable = ""
        self.holders: list[object] = []
        self._path: dict[int, int] = {}
        self._known: dict[int, tuple[object, str]] = {}  # holds each object, so that its id isn't used again
        self._count = 0

    def read(self, value: Any) -> str:
        self._count += 1
        if self._count > _MOST_VALUES:
            raise OverflowError
        if type(value) in _PLAIN:
            return ascii(value)
        if (key := id(value)) in self._known:
            return self._known[key][1]
        if key in self._path:
            return f"cycle {len(self._path) - self._path[key]}"
        self._path[key] = len(self._path)
        digest = _digest(self._parts(value))
        del self._path[key]
        self._known[key] = value, digest
        return digest

    def _note(self, holds: Holds) -> None:
        self.holds = _ORDER[max(_ORDER.index(self.holds), _ORDER.index(holds))]

    def _named(self, items: Iterable[tuple[str, Any]]) -> list[str]:
        return [f"{name}={self.read(value)}" for name, value in sorted(items, key=lambda item: item[0])]

    def _parts(self, value: Any) -> list[str]:
        kind: type[Any] = value.__class__
        if kind in (list, tuple):
            return [kind.__name__, *map(self.read, value)]
        if kind in (set, frozenset):
            return ["set", *sorted(map(self.read, value))]
        if kind in (dict, MappingProxyType):
            return ["dict", *(f"{self.read(key)}:{self.read(item)}" for key, item in value.items())]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            shape = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount, value.co_kwonlyargcount
            return [value.co_code.hex(), ascii(shape), *map(self.read, value.co_consts)]
        if isinstance(value, type):
            return self._class(value)
        if _is_ours(kind) and (settings := _settings_of(value)) is not None:
            return [kind.__name__, *self._named(settings)]
        self._note("state")
        if not _is_library(kind.__module__) or isinstance(value, ScriptedModel):
            self.holders.append(value)
        return [self.read(kind), *self._state(value)]

    def _function(self, function: FunctionType) -> list[str]:
        self._note("code")
        captured: list[tuple[str, Any]] = [*(function.__kwdefaults__ or {}).items()]
        captured += [(f"default {place}", value) for place, value in enumerate(function.__defaults__ or ())]
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            try:
                captured.append((name, cell.cell_contents))
                self.holders.append(cell)
            except ValueError:  # not assigned yet
                continue
        module = str(function.__globals__.get("__name__"))
        if _is_library(module):
            own = [module.partition(".")[0], function.__qualname__]
            reached = captured
        else:
            names = set(_names_in(function.__code__))
            used = [(name, function.__globals__[name]) for name in names if name in function.__globals__]
            captured += [(name, value) for name, value in vars(function).items() if not name.startswith("__")]
            own = [self.read(function.__code__)]
            reached = [*_through_modules([*captured, *used], names, set())]
            captured += [item for item in used if not _is_imported(item[1])]
        if captured:
            self._note("state")
        return [*own, *self._named(reached)]

    def _class(self, kind: type[Any]) -> list[str]:
        self._note("code")
        if _is_library(kind.__module__):
            return [kind.__module__.partition(".")[0], kind.__qualname__]
        self._note("state")
        if issubclass(kind, Enum):
            return [kind.__name__, *self._named((member.name, member.value) for member in kind)]
        members = [
            (name, value)
            for name, value in vars(kind).items()
            if isinstance(value, FunctionType) or not (name.startswith("__") or name in _CLASS_MACHINERY)
            if not inspect.ismemberdescriptor(value) and not name.startswith("__annotate")
        ]
        if issubclass(kind, BaseModel):
            for name, field in kind.model_fields.items():
                default = None if field.is_required() else (field.default_factory or field.default,)
                members.append((name, (field.annotation, default, field.description, field.alias, field.metadata)))
            members.append(("__doc__", kind.__doc__))
        return [kind.__name__, *map(self.read, kind.__bases__), *self._named(members)]

    def _state(self, value: Any) -> list[str]:
        if isinstance(value, _INERT):
            return []
        if isinstance(value, ModuleType):
            return [value.__name__] if _is_library(value.__name__) else self._unreadable(f"the module {value.__name__}")
        if isinstance(value, MethodType):
            return [self.read(value.__func__), self.read(value.__self__)]
        if isinstance(value, property):
            return [self.read(value.fget)]
        if isinstance(value, cached_property):
            return [self.read(cast(Any, value).func)]
        if isinstance(value, ScriptedModel):  # what it has been asked is a log, and decides nothing
            return self._named(item for item in vars(value).items() if item[0] != "requests")
        kind: type[Any] = value.__class__
        if _is_ours(kind) and isinstance(spec := getattr(value, "spec", None), ModelSpec):
            return [self.read(spec)]
        if _is_library(kind.__module__) and (wrapped := getattr(value, "__wrapped__", None)):
            return [self.read(wrapped)]  # a cache, a static method or a class method
        try:  # what pickle would keep of it
            reduce: Any = copyreg.dispatch_table.get(kind)
            reduced: Any = reduce(value) if reduce else value.__reduce_ex__(4)
            if isinstance(reduced, str):
                return [reduced]
            parts = [list(cast(Any, part)) if isinstance(part, Iterator) else part for part in reduced[1:]]
        except Exception:
            return self._unreadable(f"a {kind.__name__} object")
        return [*map(self.read, parts)]

    def _unreadable(self, what: str) -> list[str]:
        self._note("unknown")
        self.unreadable = self.unreadable or what
        return [what]


def _digest(parts: Iterable[str]) -> str:
    return sha256(ascii(list(parts)).encode()).hexdigest()[:16]


def _settings_of(value: Any) -> list[tuple[str, Any]] | None:
    """The fields that were changed from their defaults, so that a field added to onbeat changes no team."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return [(name, own) for name, own in value if name not in fields or own != fields[name].default]
    if dataclasses.is_dataclass(value):
        return [
            (field.name, own)
            for field in dataclasses.fields(value)
            if field.compare and (own := getattr(value, field.name)) != field.default
        ]
    return None


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _through_modules(items: Iterable[tuple[str, Any]], names: set[str], seen: set[str]) -> Iterator[tuple[str, Any]]:
    """The items, with each of the user's own modules replaced by those of its members that the code names."""
    for name, value in sorted(items, key=lambda item: item[0]):
        if not isinstance(value, ModuleType):
            yield name, value
        elif _is_library(value.__name__):
            yield name, value.__name__
        elif value.__name__ not in seen:
            members = [(f"{name}.{member}", own) for member, own in vars(value).items() if member in names]
            yield from _through_modules(members, names, seen | {value.__name__})


def _is_imported(value: object) -> bool:
    if isinstance(value, ModuleType):
        return _is_library(value.__name__)
    return isinstance(value, type | FunctionType) and _is_library(value.__module__)


def _is_ours(kind: type[Any]) -> bool:
    return kind.__module__.startswith("onbeat.")


@cache
def _is_library(module: str) -> bool:
    """Python itself, onbeat and installed packages count by name. All other code is the user's, and is read."""
    if (package := module.partition(".")[0]) == "onbeat":
        return True
    if file := getattr(sys.modules.get(module), "__file__", None):
        homes = sysconfig.get_path("stdlib"), *site.getsitepackages()
        return module != "__main__" and (str(file).startswith(homes) or "site-packages" in str(file))
    return package in sys.stdlib_module_names
