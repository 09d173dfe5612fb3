"""Tools as Python functions: stubs for the sandbox's type checker, and the same in short for a model."""

import builtins
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...protocols.base import Json, JsonObject
from ...protocols.model import Tool
from .shapes import ANY, NONE, Key, Shape, python_name, read_note, read_shape

__all__ = ["Signatures", "python_name"]

_MAX_DESCRIPTION = 300
_MAX_NOTE = 100
# Through their modules, since a tool may well be named `list`.
_STUB_IMPORTS = "import builtins as _b\nimport typing as _t\n"
_TAKEN = frozenset({*(name for name in dir(builtins) if name.islower() or name.endswith("Error")), "Exception"})


@dataclass(frozen=True)
class _Function:
    tool: Tool
    parameters: dict[str, Key]
    """By Python name, the required ones first."""
    takes_more: bool

    @classmethod
    def of(cls, tool: Tool) -> "_Function":
        shape = read_shape(tool.parameters)
        keys = {key.name: key for key in sorted(shape.fields, key=lambda key: not key.is_required)}
        is_plain = shape.kind == "record" or (shape.kind == "map" and "properties" in tool.parameters)
        takes_more = shape.is_open or not is_plain or bool(tool.parameters.get("additionalProperties"))
        return cls(tool, {python: keys[name] for name, python in _python_names(keys).items()}, takes_more)

    @cached_property
    def result(self) -> Shape:
        shape = read_shape(self.tool.result_schema)
        return _titled(shape, self.tool.name.partition("__")[2] or self.tool.name)


class Signatures:
    """The tools that a program may call, as `await App.tool(argument=...)`. No app gets a `reserved` name."""

    def __init__(self, tools: Iterable[Tool], reserved: Iterable[str] = ()) -> None:
        by_app: dict[str, dict[str, Tool]] = {}
        for tool in tools:
            app = tool.app or (tool.name.partition("__")[0] if "__" in tool.name else "Tools")
            by_app.setdefault(app, {})[tool.name.removeprefix(f"{app}__")] = tool
        self.app_names = _python_names(by_app, _TAKEN.union(reserved))
        """Each app's name in Python, by its own."""
        self.apps = {
            self.app_names[app]: {python: own[name] for name, python in _python_names(own).items()}
            for app, own in by_app.items()
        }
        """By the app's name in Python, then the tool's."""
        self._functions: dict[str, _Function] = {}

    def arguments(self, tool: Tool, args: Sequence[Json], kwargs: Mapping[str, Json]) -> JsonObject:
        """A Python call's arguments under their own names. Those that the tool lacks are left for it to refuse."""
        parameters = self._function(tool).parameters
        if len(args) > len(parameters):
            raise TypeError(f"{tool.name} takes at most {len(parameters)} arguments, but {len(args)} were given")
        named = {key.name: value for key, value in zip(parameters.values(), args, strict=False)}
        for python, value in kwargs.items():
            name = parameters[python].name if python in parameters else python
            if name in named:
                raise TypeError(f"{tool.name} got two values for '{python}'")
            named[name] = value
        return named

    def stubs(self) -> str:
        """One global for each app. Results are typed as if nothing were null or missing, so as to refuse less."""
        return self._stubs

    def text(self, *apps: str) -> str:
        """For a model: the tools of these apps, or of all, and then each kind of record that they return, once."""
        records = _Records()
        lines: list[str] = []
        first_with: dict[tuple[str, ...], str] = {}
        for app in dict.fromkeys(self.app_names.get(each, each) for each in apps or self.app_names):
            own = tuple(_described(name, self._function(tool), records) for name, tool in self.apps[app].items())
            if (twin := first_with.setdefault(own, app)) != app:
                lines.append(f"{app} has the same tools as {twin}, for its own data.")
            else:
                lines += [f"{app}.{line}" for line in own]
        for name, record in records.in_turn():
            keys = [_described_key(key, records) for key in record.fields] + ["..."] * record.is_open
            lines.append(f"{name} = {{{', '.join(keys)}}}")
        if any(not key.is_required for _, record in records.in_turn() for key in record.fields):
            lines.append("A key marked ? may be missing.")
        return "\n".join(lines)

    @cached_property
    def _stubs(self) -> str:
        records = _Records()
        lines: list[str] = []
        for app, tools in self.apps.items():
            lines.append(f"class _App_{app}:")
            for name, tool in tools.items():
                function = self._function(tool)
                parameters = [
                    f"{python}: {_accepted(key.shape)}{'' if key.is_required else ' | None = ...'}"
                    for python, key in function.parameters.items()
                ]
                signature = ", ".join(["_self", *parameters, *["**_more: _t.Any"] * function.takes_more])
                lines.append(f"    async def {name}({signature}) -> {_returned(function.result, records)}: ...")
            lines.append(f"{app}: _App_{app}")
        for name, record in records.in_turn():
            keys = ", ".join(f"{key.name!a}: {_returned(key.shape, records)!r}" for key in record.fields)
            lines.append(f"_{name} = _t.TypedDict('_{name}', {{{keys}}})")
        return _STUB_IMPORTS + "\n".join(lines) + "\n"

    def _function(self, tool: Tool) -> _Function:
        if tool.name not in self._functions:
            self._functions[tool.name] = _Function.of(tool)
        return self._functions[tool.name]


def _python_names(names: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """Distinct identifiers, in the same order. A name that is one already is never taken by another."""
    found, taken = dict.fromkeys(names, ""), set(reserved)
    for name in sorted(found, key=lambda name: python_name(name) != name):
        found[name] = python_name(name, taken)
        taken.add(found[name])
    return found


def _titled(shape: Shape, title: str) -> Shape:
    """An outermost record with no title is called after its tool."""
    if shape.kind == "record":
        return shape if shape.name else replace(shape, name=f"{title}_result")
    return replace(shape, parts=tuple(_titled(part, title) for part in shape.parts))


class _Records:
    """Gives each distinct record one name."""

    def __init__(self) -> None:
        self._names: dict[Shape, str] = {}
        self._in_order: list[tuple[str, Shape]] = []

    def name(self, record: Shape) -> str:
        if record not in self._names:
            words = python_name(record.name[:40]).split("_")
            name = stem = "".join(word[:1].upper() + word[1:] for word in words)
            taken, number = {"Any", *self._names.values()}, 1
            while name in taken:
                name = f"{stem}{(number := number + 1)}"
            self._names[record] = name
            self._in_order.append((name, record))
        return self._names[record]

    def in_turn(self) -> list[tuple[str, Shape]]:
        """A list that grows as the records inside these are named, so one loop reaches all."""
        return self._in_order


def _accepted(shape: Shape) -> str:
    """An argument's type, loose inside containers: the tool checks each call again."""
    match shape.kind:
        case "scalar" if shape.choices:
            return f"_t.Literal[{', '.join(map(ascii, shape.choices))}]"
        case "scalar":
            return "None" if shape == NONE else f"_b.{shape.name}"
        case "list":
            return "_b.list[_t.Any] | _b.tuple[_t.Any, ...]"
        case "map" | "record":
            return "_t.Mapping[_t.Any, _t.Any]"
        case "union":
            return " | ".join(dict.fromkeys(map(_accepted, shape.parts)))
        case "any":
            return "_t.Any"


def _returned(shape: Shape, records: _Records) -> str:
    match shape.kind:
        case "scalar":
            return "None" if shape == NONE else f"_b.{shape.name}"
        case "list":
            return f"_b.list[{_returned(shape.parts[0], records)}]"
        case "map":
            return f"_b.dict[_b.str, {_returned(shape.parts[0], records)}]"
        case "record":
            return "_b.dict[_b.str, _t.Any]" if shape.is_open else f"_{records.name(shape)}"
        case "union" if shape.parts[1:] == (NONE,):
            return _returned(shape.parts[0], records)
        case _:
            return "_t.Any"


def _described(name: str, function: _Function, records: _Records) -> str:
    tool = function.tool
    parameters = [
        f"{python}: {_shown(key.shape, None)}{'' if key.is_required else ' = ' + (key.default[:40] or 'None')}"
        for python, key in function.parameters.items()
    ]
    signature = ", ".join([*parameters, *["**more"] * function.takes_more])
    notes = ["Writes." if tool.writes else "", _cut(tool.description, _MAX_DESCRIPTION)]
    notes += [f"{python}: {_cut(key.note, _MAX_NOTE)}" for python, key in function.parameters.items() if key.note]
    if note := read_note(tool.result_schema):
        notes.append(f"Result: {_cut(note, _MAX_NOTE)}")
    comment = " ".join(filter(None, notes))
    return f"{name}({signature}) -> {_shown(function.result, records)}" + (f"  # {comment}" if comment else "")


def _described_key(key: Key, records: _Records | None) -> str:
    name = (key.name if key.name.isidentifier() else repr(key.name)) + ("" if key.is_required else "?")
    return f"{name}: {_shown(key.shape, records)}" + (f" ({_cut(key.note, _MAX_NOTE)})" if key.note else "")


def _shown(shape: Shape, records: _Records | None) -> str:
    """A type as a model reads it. Without `records`, a record is written out in place."""
    match shape.kind:
        case "scalar":
            return "|".join(map(repr, shape.choices)) or shape.name
        case "list":
            return f"list[{_shown(shape.parts[0], records)}]"
        case "map":
            return "dict" if shape.parts == (ANY,) else f"dict[str, {_shown(shape.parts[0], records)}]"
        case "record" if records:
            return records.name(shape)
        case "record":
            return f"{{{', '.join(_described_key(key, None) for key in shape.fields)}}}"
        case "union":
            return "|".join(_shown(part, records) for part in shape.parts)
        case "any":
            return "Any"


def _cut(text: str, limit: int) -> str:
    """On one line, so that a server's text can't pose as another tool."""
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 3].rpartition(" ")[0] + "..."
