"""Rewrites a tool's JSON Schema into the forms that every provider takes, with its meaning kept."""

from collections.abc import Iterator
from functools import lru_cache
from typing import cast

import msgspec

from ...protocols.base import Json, JsonObject, to_json
from ..calls import valid_text

_ONE = ("items", "additionalProperties", "contains", "not", "if", "then", "else", "propertyNames")
_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")
_REFUSED_AT_THE_ROOT = ("anyOf", "oneOf", "allOf", "not", "enum", "const")
_DEEPEST_UNION = 8


def portable_schema(schema: JsonObject) -> tuple[JsonObject, str]:
    """A fresh copy of the schema to send, and a sentence for the tool's description about what it can't hold."""
    text, rest = _portable(valid_text(to_json(schema)))
    return msgspec.json.decode(text), rest


@lru_cache(maxsize=2048)
def _portable(text: str) -> tuple[str, str]:
    root: JsonObject = msgspec.json.decode(text)
    root = _resolved(root, root)
    rest = ""
    if refused := {keyword: root[keyword] for keyword in _REFUSED_AT_THE_ROOT if keyword in root}:
        properties, required = _fields(root, root, _DEEPEST_UNION)
        rest = f"The arguments as a whole must also match this JSON Schema: {to_json(refused)}"
        # Both are about the root's own properties, and would shut out those that were lifted from its branches.
        dropped = (*refused, "additionalProperties", "discriminator")
        root = {keyword: value for keyword, value in root.items() if keyword not in dropped}
        root |= {"properties": properties, "required": required}
    root["type"] = "object"
    root.setdefault("properties", {})
    for node in nodes(root):
        _mend_array(node)
    return to_json(root), rest


def nodes(schema: Json) -> Iterator[JsonObject]:
    """A schema and all those inside it. A node may be changed before its children are visited."""
    if not isinstance(schema, dict):
        return
    yield (node := cast(JsonObject, schema))
    for keyword, value in list(node.items()):
        if keyword in _ONE:
            yield from nodes(value)
        elif keyword in _LISTS and isinstance(value, list):
            for child in cast(list[Json], value):
                yield from nodes(child)
        elif keyword in _MAPS and isinstance(value, dict):
            for child in cast(JsonObject, value).values():
                yield from nodes(child)


def has_type(node: JsonObject, name: str) -> bool:
    stated: Json = node.get("type")
    return stated == name or (isinstance(stated, list) and name in stated)


def _mend_array(node: JsonObject) -> None:
    """Every array gets one schema in `items`. A tuple's positions stay in `prefixItems`."""
    if isinstance(node.get("items"), list):  # a tuple, as drafts before 2020 wrote it
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", True)
    if not (has_type(node, "array") or "prefixItems" in node) or isinstance(node.get("items"), dict):
        return
    positions: list[Json] = node.get("prefixItems") or []
    if node.get("items") is False:
        node["maxItems"] = min(len(positions), node.get("maxItems", len(positions)))
    is_closed = node.get("maxItems") in range(len(positions) + 1)
    node["items"] = _any_of(positions) if positions and is_closed else {}


def _any_of(schemas: list[Json]) -> Json:
    distinct = list({to_json(schema): schema for schema in schemas}.values())
    if not all(isinstance(schema, dict) for schema in distinct):
        return {}
    return distinct[0] if len(distinct) == 1 else {"anyOf": distinct}


def _resolved(node: Json, root: JsonObject) -> JsonObject:
    """`node` with a reference to one of the root's definitions written out."""
    if not isinstance(node, dict):
        return {}
    own = cast(JsonObject, node)
    match str(own.get("$ref")).split("/"):
        case ["#", "$defs" | "definitions" as group, name] if isinstance(root.get(group, {}).get(name), dict):
            return root[group][name] | {keyword: value for keyword, value in own.items() if keyword != "$ref"}
        case _:
            return own


def _fields(node: Json, root: JsonObject, depth: int) -> tuple[JsonObject, list[str]]:
    """The properties that any branch of `node` has, and the names that all of them require."""
    own = _resolved(node, root)
    properties: JsonObject = dict(own.get("properties") or {})
    required: list[str] = list(own.get("required") or [])
    for keyword in ("allOf", "anyOf", "oneOf") if depth else ():
        branches = [_fields(branch, root, depth - 1) for branch in own.get(keyword) or ()]
        for name in {name: None for found, _ in branches for name in found if name not in properties}:
            properties[name] = _any_of([found[name] for found, _ in branches if name in found])
        needs = [names for _, names in branches]
        required += [name for names in needs for name in names if keyword == "allOf" or all(name in n for n in needs)]
    return properties, list(dict.fromkeys(required))
