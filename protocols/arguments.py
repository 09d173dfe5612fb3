"""Mends the slips that models make in a tool call's arguments, wherever the schema leaves only one reading."""

import json
from contextlib import suppress
from typing import cast

from .base import Json, JsonObject

_TYPE_NAMES: dict[type, str] = {type(None): "null", str: "string", list: "array", dict: "object"}
_MAX_DEPTH = 32


def mend_arguments(args: JsonObject, schema: JsonObject, *, drop_blanks: bool = False) -> JsonObject:
    """The arguments as they were meant, at any depth. The input is not changed, and nothing is validated.

    A list or object sent as JSON text is decoded where the schema takes no text. An optional field is left out if it
    holds null, `""`, `[]` or `{}` and its schema takes no such type; with `drop_blanks`, also if the schema does.
    """
    if all(map(_is_settled, args.values())):
        return dict(args)
    return _Mender(schema, drop_blanks).mend(args, [schema], 0)


class _Mender:
    def __init__(self, root: JsonObject, drop_blanks: bool) -> None:
        self._root = root
        self._drop_blanks = drop_blanks

    def mend(self, value: Json, schemas: list[Json], depth: int) -> Json:
        """`schemas` are the alternatives that the value may fit."""
        if value is None or _is_settled(value) or depth > _MAX_DEPTH:
            return value
        options = self._options(schemas)
        if isinstance(value, str) and not _taking(options, value):
            with suppress(ValueError, RecursionError):
                decoded = json.loads(value)
                if isinstance(decoded, list | dict) and _taking(options, decoded):
                    value = cast(Json, decoded)
        if isinstance(value, str) or not (options := _taking(options, value)):
            return value
        if isinstance(value, dict):
            return self._object(cast(JsonObject, value), options, depth + 1)
        return [
            self.mend(item, [_item_schema(option, index) for option in options], depth + 1)
            for index, item in enumerate(value)
        ]

    def _object(self, value: JsonObject, options: list[JsonObject], depth: int) -> JsonObject:
        mended: JsonObject = {}
        for name, item in value.items():
            if _is_settled(item):
                mended[name] = item
                continue
            naming = [option for option in options if name in _part(option, "properties", dict)]
            schemas = [each["properties"][name] for each in naming]
            item = self.mend(item, schemas or [each.get("additionalProperties") for each in options], depth)
            is_optional = naming and not all(name in _part(option, "required", list) for option in naming)
            if not (is_optional and not item and (self._drop_blanks or not _taking(self._options(schemas), item))):
                mended[name] = item
        return mended

    def _options(self, schemas: list[Json], seen: tuple[str, ...] = ()) -> list[JsonObject]:
        """The alternatives with references followed and unions spread. What can't be read takes anything."""
        options: list[JsonObject] = []
        for each in schemas:
            schema = cast(JsonObject, each) if isinstance(each, dict) else {}
            branches = _part(schema, "anyOf", list) or _part(schema, "oneOf", list)
            if not branches and len(_part(schema, "allOf", list)) == 1:
                branches = schema["allOf"]
            if isinstance(reference := schema.get("$ref"), str) and reference not in seen:
                options += self._options([self._follow(reference)], (*seen, reference))
            elif branches and "type" not in schema and "properties" not in schema:
                options += self._options(branches, seen)
            else:
                options.append(schema)
        return options

    def _follow(self, reference: str) -> Json:
        origin, *steps = reference.split("/")
        found: Json = self._root if origin == "#" else {}
        for step in steps:
            found = _part(found, step, dict)
        return found


def _is_settled(value: Json) -> bool:
    """It is no blank, no container and no JSON text, so no schema could give it another reading."""
    if type(value) is str:
        return bool(value) and not value.lstrip().startswith(("[", "{"))
    return type(value) not in _TYPE_NAMES


def _part(schema: JsonObject, key: str, kind: type) -> Json:
    """Schemas come from servers that we don't control, so a part of the wrong type counts as empty."""
    return part if isinstance(part := schema.get(key), kind) else kind()


def _taking(options: list[JsonObject], value: Json) -> list[JsonObject]:
    """The alternatives that take a value of this type."""
    name = _TYPE_NAMES[type(value)]  # pyright: ignore[reportUnknownArgumentType]
    return [
        option
        for option in options
        if option.get("type", name) == name
        or name in _part(option, "type", list)
        or (value is None and option.get("nullable") is True)
    ]


def _item_schema(schema: JsonObject, index: int) -> Json:
    fixed = _part(schema, "prefixItems", list)
    return fixed[index] if index < len(fixed) else schema.get("items")
