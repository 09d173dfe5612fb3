"""Many models fill every optional field, with null, 0, `""` or `{}`. Such a field counts as left out."""

from typing import cast

from ...protocols.arguments import mend_arguments
from ...protocols.base import Json, JsonObject
from ..context.schemas import compact_schema
from ..spec.order_types import OrderSpec


def without_fillers(args: JsonObject, schema: JsonObject) -> JsonObject:
    """A runtime tool's arguments as they were meant. What is inside a free-form field is the model's own."""
    return _strip(mend_arguments(args, schema), schema)


def _strip(value: Json, schema: JsonObject) -> Json:
    if isinstance(value, list) and "items" in schema:
        items = (_strip(item, schema["items"]) for item in cast("list[Json]", value))
        return [item for item in items if not _is_blank(item, schema["items"])]
    if not isinstance(value, dict) or "properties" not in schema:
        return cast(Json, value)
    kept: JsonObject = {}
    for name, item in cast(JsonObject, value).items():
        own = schema["properties"].get(name, {"type": "unknown"})
        item = _strip(item, own)
        if item is not None and (name in schema.get("required", ()) or not _is_blank(item, own)):
            kept[name] = item
    return kept


def _is_blank(value: Json, schema: JsonObject) -> bool:
    if "properties" in schema and isinstance(value, dict):
        return not any(cast(JsonObject, value).values())
    return value is None or ("type" in schema and not value)


def meant_changes(order: OrderSpec, changes: JsonObject) -> JsonObject:
    """The fields of an amendment that are meant to change the order.

    A blank may be a filler or may clear its field, and `start: "now"` may be repeated or may restart the timer.
    What else the model wrote tells which.
    """
    before, fields = order.model_dump(mode="json"), type(order).model_fields
    given = without_fillers(changes, compact_schema(type(order)))
    new = {name: value for name, value in given.items() if value != before.get(name)}
    blanks = [name for name in changes if name not in given]
    if "start" in given and given.keys() - new.keys() <= {"start", "delay"}:
        new["start"] = given["start"]
    if not all(before.get(name) for name in blanks):  # it also blanks what is blank already, so it fills everything
        return new
    is_alone = not new
    return new | {
        name: fields[name].get_default(call_default_factory=True)
        for name in blanks
        if name not in ("id", "wake", "start")
        and (is_alone or name == "delay" or (changes[name] is None and fields[name].default is None))
    }
