"""Finds the records in a read's result, whatever its shape."""

from dataclasses import dataclass, field
from typing import cast

from ....protocols.base import Json, JsonObject, to_json

_OF_OTHERS = ("sender", "parent", "user", "owner", "author")


@dataclass(frozen=True, slots=True)
class Found:
    id: str
    """Its own id. For a record with none, its whole value."""
    record: JsonObject
    parent_id: str = ""
    parent: JsonObject = field(default_factory=dict[str, Json])


def entries(page: Json, name: str) -> list[tuple[str, Json]]:
    """The outermost things in a page, each with its id. `name` is that of the tool or field that gave them."""
    if isinstance(page, str) and "\n" in page:
        page = page.splitlines()
    if isinstance(page, list):
        return [(_own_id(item, name) or to_json(item), item) for item in cast("list[Json]", page)]
    if not isinstance(page, dict):
        return [] if page is None else [("", page)]
    fields = cast(JsonObject, page)
    if id := _own_id(fields, name):
        return [(id, fields)]
    content = {key: part for key, part in fields.items() if key != "metadata" and not key.endswith("range")}
    held = [key for key, part in content.items() if isinstance(part, list | dict)]
    if len(held) == 1:
        is_a_page = len(content) < len(fields) or any(key.startswith("total") for key in fields)
        if is_a_page or _holds_records(fields[held[0]]):
            part = fields[held[0]]
            return _by_key(cast(JsonObject, part)) if isinstance(part, dict) else entries(part, held[0])
    return _by_key(fields) if len(held) == len(fields) else [("", fields)]


def _by_key(held: JsonObject) -> list[tuple[str, Json]]:
    return [(key, part if isinstance(part, dict) else {"key": key, "value": part}) for key, part in held.items()]


def is_one_record(schema: JsonObject | None, name: str) -> bool:
    """Whether a read with this result gives one thing that has an id."""
    return bool(_own_id(dict.fromkeys((schema or {}).get("properties", ()), "?"), name))


def records(pages: list[Json], name: str, inside: str = "") -> dict[str, Found]:
    """By a key that stays the same while a record changes. Raises `ValueError` if no record has the field `inside`."""
    outer = [Found(id, _as_record(entry)) for page in pages for id, entry in entries(page, name)]
    if inside and not any(isinstance(page, dict) and inside in page and not _own_id(page, name) for page in pages):
        if outer and not any(inside in each.record for each in outer):
            raise ValueError(f"inside={inside!r} names no field of these records: {', '.join(outer[0].record)}.")
        outer = [found for holder in outer for found in _inside(holder, inside)]
    return {f"{each.parent_id}/{each.id}": each for each in outer}


def _inside(holder: Found, name: str) -> list[Found]:
    parent = {key: value for key, value in holder.record.items() if key != name}
    return [Found(id, _as_record(entry), holder.id, parent) for id, entry in entries(holder.record.get(name), name)]


def _as_record(entry: Json) -> JsonObject:
    return cast(JsonObject, entry) if isinstance(entry, dict) else {"value": entry}


def _holds_records(part: Json) -> bool:
    items = cast("list[Json]", list(cast(JsonObject, part).values()) if isinstance(part, dict) else part)
    return all(isinstance(item, dict) for item in items)


def _own_id(item: Json, name: str) -> str:
    """A record also holds the ids of others, so the one that is named like its collection comes first."""
    fields = cast(JsonObject, item) if isinstance(item, dict) else {}
    ids = [
        key for key, id in fields.items() if (key == "id" or key.endswith(("_id", "Id"))) and isinstance(id, str | int)
    ]
    ids.sort(key=lambda key: (key != "id", key.startswith(_OF_OTHERS), key[:-2].strip("_").lower() not in name.lower()))
    return str(fields[ids[0]]) if ids and not (ids[0].startswith(_OF_OTHERS) and ids[0][:4] not in name) else ""
