"""Finds what changed between two results of one read tool, whatever their shape."""

from dataclasses import dataclass
from typing import Literal, cast

from ...protocols.base import Json, JsonObject, to_json


@dataclass(frozen=True, slots=True)
class Entry:
    """A record (an object with an id), without the records inside it; or a loose value, in a result with none."""

    value: Json
    parents: JsonObject
    ids: frozenset[str]
    """Its own ids and its parents'."""
    path: str = ""


@dataclass(frozen=True, slots=True)
class Change:
    kind: Literal["added", "changed", "removed"]
    entry: Entry
    was: Json = None

    def shown(self) -> JsonObject:
        was = {"was": self.was} if self.kind == "changed" else {}
        return {self.kind: self.entry.value, **was, **({"in": self.entry.parents} if self.entry.parents else {})}


class Snapshot:
    def __init__(self, result: Json) -> None:
        self.records: dict[str, Entry] = {}
        self._loose: dict[str, Entry] = {}
        self._walk(result, "", {})

    @property
    def ids(self) -> set[str]:
        return {found for entry in self.records.values() for found in entry.ids}

    def changes_since(self, earlier: "Snapshot", *, paged: bool = False) -> list[Change]:
        """With `paged`, records that new ones pushed off the page don't count as removed."""
        has_records = bool(self.records or earlier.records)
        new, old = (self.records, earlier.records) if has_records else (self._loose, earlier._loose)
        added = [Change("added", entry) for key, entry in new.items() if key not in old]
        removed = [Change("removed", entry) for key, entry in old.items() if key not in new]
        changed = [
            Change("changed", entry, _difference(old[key].value, entry.value))
            for key, entry in new.items()
            if key in old and old[key].value != entry.value
        ]
        if not has_records and (added or removed):
            changed = []  # totals and page ranges, which only repeat the news
        return [*added, *changed, *([] if paged and added else removed)]

    def _walk(self, value: Json, path: str, parents: JsonObject) -> bool:
        """Collect the entries under `value`, and say whether any was a record."""
        if isinstance(value, dict):
            return self._walk_object(cast(JsonObject, value), path, parents)
        if isinstance(value, str) and "\n" in value and not path:
            value = value.splitlines()
        if isinstance(value, list) and not all(isinstance(item, int | float) for item in cast("list[Json]", value)):
            found = False
            for item in cast("list[Json]", value):
                if isinstance(item, dict | list) and self._walk(item, f"{path}/", parents):
                    found = True
                elif not parents:
                    self._add_loose(f"{path}={to_json(item)}", path, item)
            return found
        if not parents and "//" not in f"{path}/"[1:] and value != []:
            self._add_loose(path, path, value)
        return False

    def _walk_object(self, value: JsonObject, path: str, parents: JsonObject) -> bool:
        own = {key: item for key, item in value.items() if _is_id(key) and isinstance(item, str | int)}
        inside = {**parents, **own}
        holders = [
            key
            for key, item in value.items()
            if (not inside or isinstance(item, dict | list)) and self._walk(item, f"{path}/{key}", inside)
        ]
        if own:
            fields = {key: item for key, item in value.items() if key not in holders and item not in ([], {})}
            self.records[to_json(inside)] = Entry(fields, parents, frozenset(map(str, inside.values())), path)
        return bool(own or holders)

    def _add_loose(self, key: str, path: str, value: Json) -> None:
        self._loose[key] = Entry({path.strip("/"): value} if path.strip("/") else value, {}, frozenset())


def _is_id(key: str) -> bool:
    return key == "id" or str(key).endswith(("_id", "Id"))


def _difference(old: Json, new: Json) -> Json:
    if isinstance(old, dict) and isinstance(new, dict):
        before, after = cast(JsonObject, old), cast(JsonObject, new)
        return {key: before.get(key) for key in {**before, **after} if before.get(key) != after.get(key)}
    return cast(Json, old)


def mentioned(value: Json) -> set[str]:
    """Every string and whole number in a call's arguments, any of which may be an id."""
    if isinstance(value, dict):
        pairs = cast(JsonObject, value).items()
        value = [item for key, item in pairs if not isinstance(item, int) or _is_id(key)]
    if isinstance(value, list):
        return {found for item in cast("list[Json]", value) for found in mentioned(item)}
    return {str(value)} if isinstance(value, str | int) else set()


def targets(args: JsonObject) -> set[str]:
    """What a write is aimed at: its ids, recipients, paths or title."""
    aimed = ("ids", "recipients", "path", "paths", "title", "name")
    keys = [key for key in args if (_is_id(key) or key.endswith(aimed)) and "folder" not in key and args[key]]
    return mentioned([args[key] for key in keys])
