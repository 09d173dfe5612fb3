"""Tells what others have changed between two looks at the same records."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import cast

from ....protocols.base import Json, JsonObject, to_json
from ....protocols.messages import Notice, Receipt
from ...writes.changes import mentioned
from .records import Found, entries

_BOOKKEEPING = ("last_updated", "updated_at", "updated", "is_read")
_BIRTHS = ("timestamp", "created_at", "createdAt", "received_at", "sent_at")
_WRITE_SECONDS = 10.0


@dataclass(frozen=True)
class Comparison:
    since: float
    now: float
    ours: Sequence[Receipt]
    """The team's writes to this app since the earlier look."""
    notices: Sequence[Notice]
    """The app's notifications since then."""
    lists_all: str = ""
    """If the read shows every record of a kind, the argument by which a write names one: see `id_argument`."""

    def news(self, old: Mapping[str, Found] | None, new: Mapping[str, Found]) -> list[JsonObject]:
        """Oldest first. With no earlier look, only its date or a notification can tell that a record is new."""
        found = list(self._first(new) if old is None else self._between(old, new))
        return sorted(found, key=lambda change: change["time"])

    def unexplained(self, new: Mapping[str, Found]) -> list[Notice]:
        """The notifications whose change a first look can't find, since they name no record and no record is dated."""
        if not new or any(_birth(each.record) is not None for each in new.values()):
            return []
        return [notice for notice in self.notices if not _ids_in(notice) & {each.id for each in new.values()}]

    def _first(self, new: Mapping[str, Found]) -> Iterator[JsonObject]:
        for each in new.values():
            born = _birth(each.record)
            if (self._notified(each) is not None if born is None else born >= self.since) and not self._we_added(each):
                yield self._change("added", each, born)

    def _between(self, old: Mapping[str, Found], new: Mapping[str, Found]) -> Iterator[JsonObject]:
        grown = {each.parent_id for key, each in new.items() if key not in old and _birth(each.record) is not None}
        for key, each in new.items():
            if key not in old:
                born = _birth(each.record)
                if (born is None or born >= self.since - 1) and not self._we_added(each):
                    yield self._change("added", each, born)
            elif each.record != old[key].record:
                before = old[key].record
                names = [name for name in {**before, **each.record} if before.get(name) != each.record.get(name)]
                if any(not self._we_changed(each, name, before.get(name)) for name in names):
                    yield {**self._change("changed", each), "was": {name: before.get(name) for name in names}}
        for key, each in old.items():
            is_pushed_out = each.parent_id and each.parent_id in grown  # of a list that shows only the latest
            if key not in new and not is_pushed_out and not self._naming(each.id) and not self._has_blind_write:
                yield self._change("removed", each)

    def _change(self, kind: str, found: Found, born: float | None = None) -> JsonObject:
        time = min(born or self._notified(found) or self.now, self.now)
        return {"kind": kind, "record": found.record, "was": {}, "parent": found.parent, "time": time}

    def _notified(self, found: Found) -> float | None:
        return next((each.time for each in self.notices if found.id in _ids_in(each)), None)

    def _naming(self, *ids: str) -> list[Receipt]:
        return [each for each in self.ours if mentioned([each.args, each.result]) & {*filter(None, ids)}]

    @property
    def _has_blind_write(self) -> bool:
        """A write such as cancelling the current ride, or checking out, names nothing."""
        return any(not any(each.args.values()) for each in self.ours)

    def _we_added(self, found: Found) -> bool:
        if (born := _birth(found.record)) is None:
            # The team may have acted on someone else's new record, as by saving a flat, before this look.
            creates = re.compile(rf"__(create|add|put|insert|upsert)_(new_)?{self.lists_all.removesuffix('_id')}$")
            named = self._naming(found.id)
            return any(each.args.get(self.lists_all) != found.id or creates.search(each.tool) for each in named)
        texts = mentioned(found.record)
        for receipt in self.ours:
            if found.id in mentioned(receipt.result):
                return True
            # A message's id isn't returned, so it is known by its words.
            words = [value for key, value in receipt.args.items() if isinstance(value, str) and "id" not in key[-3:]]
            if words and -1 <= born - receipt.time <= _WRITE_SECONDS and max(words, key=len) in texts:
                return found.id not in mentioned(receipt.args)
        return False

    def _we_changed(self, found: Found, name: str, before: Json) -> bool:
        """Someone else may have changed the same record, so a write must explain this very field."""
        value = found.record.get(name)
        if name in _BOOKKEEPING:
            return True
        if isinstance(value, list | dict) and isinstance(before, list | dict):
            parts = cast("tuple[Json, Json]", (before, value))
            old, new = ({id: Found(id, _fields(entry)) for id, entry in entries(part, name)} for part in parts)
            return not any(self._between(old, new))
        named = self._naming(found.id, found.parent_id)
        is_a_switch = isinstance(value, bool) or name.endswith(("status", "quantity"))
        if is_a_switch and self._has_blind_write:
            return True
        return any(is_a_switch or to_json(value) in to_json(each.args) for each in named)


def id_argument(read: str, args: JsonObject) -> str:
    """`apartment_id` for `search_apartments()`. Empty for a part of a collection, which a write may add a record to."""
    whole = re.fullmatch(r"(?:list|search|get)_(?:all_)?([a-z]+)s", read)
    return f"{whole[1]}_id" if whole and not args.keys() - {"offset", "limit"} else ""


def _ids_in(notice: Notice) -> set[str]:
    return {*mentioned(notice.data), *notice.text.strip(".").split()}


def _fields(entry: Json) -> JsonObject:
    return cast(JsonObject, entry) if isinstance(entry, dict) else {"value": entry}


def _birth(record: JsonObject) -> float | None:
    value = next((record[key] for key in _BIRTHS if key in record), None)
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        return moment.timestamp() if moment.tzinfo else None
    return (value / 1000 if value > 1e11 else value) if isinstance(value, int | float) else None
