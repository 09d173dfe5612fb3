"""Arguments such as `{{id}}` and `{{id.key}}`, which stand for an earlier event's result."""

from collections.abc import Container, Mapping
from typing import cast

from ...protocols.base import Json, JsonObject


def placeholder(value: object, ids: Container[str]) -> tuple[str, list[str]] | None:
    """The event and the keys that a value names, if it is a placeholder for one of `ids`."""
    if not isinstance(value, str) or len(value) > 1000:
        return None
    text = value.strip()
    if not (text.startswith("{{") and text.endswith("}}")):
        return None
    parts = text[2:-2].strip().split(".")
    for length in range(len(parts), 0, -1):  # an id may hold dots itself
        if (key := ".".join(parts[:length])) in ids:
            return key, parts[length:]
    return None


def resolve(args: JsonObject, results: Mapping[str, Json]) -> JsonObject:
    """The arguments with each placeholder replaced. One that can't be resolved stays as it is, as in Gaia2."""
    return {name: _resolve(value, results) for name, value in args.items()}


def _resolve(value: Json, results: Mapping[str, Json]) -> Json:
    if (found := placeholder(value, results)) is None:
        return value
    result = results[found[0]]
    for key in found[1]:
        if not isinstance(result, dict) or key not in result:
            return value
        result = cast(JsonObject, result)[key]
    return result
