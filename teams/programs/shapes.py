"""Reads a JSON Schema as a Python type. Schemas come from servers too, so what can't be read is `Any`."""

import keyword
import re
import unicodedata
from collections.abc import Container
from dataclasses import dataclass
from typing import Literal, cast

from ...protocols.base import Json, JsonObject

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_FORMATS = {"date-time": "ISO 8601 time", "date": "YYYY-MM-DD", "time": "HH:MM:SS", "duration": "ISO 8601 duration"}
_MAX_DEPTH = 8
_MAX_NODES = 2000


@dataclass(frozen=True)
class Shape:
    kind: Literal["any", "scalar", "list", "map", "record", "union"] = "any"
    name: str = ""
    """A scalar's Python type, or a record's title."""
    parts: "tuple[Shape, ...]" = ()
    """A list's item, a map's value, or a union's alternatives."""
    fields: "tuple[Key, ...]" = ()
    choices: tuple[str, ...] = ()
    is_open: bool = False
    """A record may have keys besides its fields."""


@dataclass(frozen=True)
class Key:
    name: str
    shape: Shape
    is_required: bool
    note: str = ""
    default: str = ""
    """As Python source."""


ANY, NONE = Shape(), Shape("scalar", "None")


def python_name(name: str, taken: Container[str] = ()) -> str:
    """An identifier like this name: `get-page` becomes `get_page`, and `from` becomes `from_`."""
    ascii_name = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    name = re.sub(r"\W", "_", ascii_name).lstrip("_") or "unnamed"
    name = f"n{name}" if name[0].isdigit() else name
    while keyword.iskeyword(name) or name in taken:
        name += "_"
    return name


def read_shape(schema: JsonObject | None) -> Shape:
    return _Reader(schema or {}).read(schema, "", ())


def read_note(schema: Json) -> str:
    """What a schema says of a value in words, such as the form of a time."""
    for each in (schema, *_part(schema, "anyOf", list), _part(schema, "items", dict)):
        notes = [" ".join(_part(each, "description", str).split()), _FORMATS.get(_part(each, "format", str))]
        if note := "; ".join(filter(None, notes[_is_record(each) :])):
            return note
    return ""


def _is_record(schema: Json) -> bool:
    """Its description is its class's docstring, which was written for programmers."""
    return bool(_part(schema, "properties", dict))


def _part(schema: Json, key: str, kind: type) -> Json:
    part = cast(JsonObject, schema).get(key) if isinstance(schema, dict) else None
    return part if isinstance(part, kind) else kind()


class _Reader:
    def __init__(self, root: JsonObject) -> None:
        self._root = root
        self._nodes = 0

    def read(self, node: Json, name: str, above: tuple[int, ...]) -> Shape:
        """`above` holds the ids of the enclosing nodes, so that a recursive type ends in `Any`."""
        self._nodes += 1
        if not isinstance(node, dict) or len(above) > 2 * _MAX_DEPTH or self._nodes > _MAX_NODES:
            return ANY
        schema = cast(JsonObject, node)
        if id(schema) in above:
            return ANY
        above = (*above, id(schema))
        branches = _part(schema, "anyOf", list) or _part(schema, "oneOf", list)
        merged = _part(schema, "allOf", list)
        if reference := _part(schema, "$ref", str):
            shape = self.read(self._follow(reference), reference.rpartition("/")[2], above)
        elif _is_record(schema):
            is_open = bool(branches or merged or schema.get("additionalProperties") or "patternProperties" in schema)
            shape = Shape("record", _part(schema, "title", str) or name, (), self._keys(schema, above), (), is_open)
        elif branches or len(merged) == 1:
            shape = _union([self.read(each, name, above) for each in branches or merged])
        else:
            kinds = _part(schema, "type", list) or [schema.get("type")]
            shape = _union([self._of_kind(kind, schema, name, above) for kind in kinds])
        is_nullable = schema.get("nullable") is True or (
            shape.kind == "record" and "null" in _part(schema, "type", list)
        )
        return _union([shape, NONE]) if is_nullable else shape

    def _keys(self, schema: JsonObject, above: tuple[int, ...]) -> tuple[Key, ...]:
        required = _part(schema, "required", list)
        return tuple(
            Key(name, self.read(part, name, above), name in required, read_note(part), _default(part))
            for name, part in schema["properties"].items()
        )

    def _of_kind(self, kind: Json, schema: JsonObject, name: str, above: tuple[int, ...]) -> Shape:
        choices = [schema["const"]] if "const" in schema else _part(schema, "enum", list)
        if choices and kind in ("string", None) and all(isinstance(each, str) for each in choices):
            return Shape("scalar", "str", choices=tuple(choices))
        if kind == "array":
            item = None if "prefixItems" in schema else schema.get("items")
            return Shape("list", parts=(self.read(item, name, above),))
        if kind == "object":
            return Shape("map", parts=(self.read(schema.get("additionalProperties"), name, above),))
        return Shape("scalar", _SCALARS[kind]) if isinstance(kind, str) and kind in _SCALARS else ANY

    def _follow(self, reference: str) -> Json:
        origin, *steps = reference.split("/")
        found = self._root if origin == "#" else {}
        for step in steps:
            found = _part(found, step, dict)
        return found


def _default(schema: Json) -> str:
    default = cast(JsonObject, schema).get("default") if isinstance(schema, dict) else None
    return "" if default is None else repr(default)


def _union(shapes: list[Shape]) -> Shape:
    parts = [part for shape in shapes for part in (shape.parts if shape.kind == "union" else [shape])]
    parts = sorted(dict.fromkeys(parts), key=NONE.__eq__)
    if ANY in parts:
        return ANY
    return parts[0] if len(parts) == 1 else Shape("union", parts=tuple(parts))
