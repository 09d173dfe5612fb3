"""Turns the reads and notifications of one source into its changes, each once and with its time."""

import math
from dataclasses import dataclass, field
from typing import TypeAlias, cast

from ...environment.simulation.notifications import Level
from ...protocols.base import Json, JsonObject, to_json
from ...protocols.messages import Notice
from .feeds import Source
from .observations import Look, Observations, Sight

Change: TypeAlias = tuple[float, JsonObject]
_LEVELS = ("low", "medium", "high")


@dataclass(eq=False)
class Stream:
    source: Source
    look: Look
    match: str
    is_notified: bool
    is_watched: bool
    changes: list[Change] = field(default_factory=list[Change])
    looked: float = -math.inf
    """When it was last read."""
    through: float = -math.inf
    """Every change up to this moment is known."""
    unread: dict[str, Notice] = field(default_factory=dict[str, Notice])
    """Notifications whose changes nobody has read yet."""
    since: float | None = None
    closes: float | None = None
    _latest: dict[str, JsonObject] = field(default_factory=dict[str, JsonObject])
    _has_baseline: bool = False

    @property
    def needs_reads(self) -> bool:
        return bool(self.source.function) and not (self.is_notified and self.source.notice_suffices)

    @property
    def needs_baseline(self) -> bool:
        """Its changes show only against an earlier read, and there has been none."""
        compares = self.source.shows in ("changed", "gone") or not self.is_notified
        is_unread = self.needs_reads and math.isinf(self.looked) and not self.is_watched
        return is_unread and compares and self.source.shows != "dated"

    def summary(self, kept: list[Change]) -> JsonObject | None:
        """What a teammate needs to go on from here."""
        if math.isinf(self.looked):
            return None
        ids = {str(record.get(self.source.id_field)) for _, record in kept}
        compares = self.source.shows in ("new", "changed", "gone")
        latest = {id: record for id, record in self._latest.items() if compares or id in ids}
        known = {} if self.source.shows == "dated" else {"latest": latest, "has_baseline": self._has_baseline}
        return {"looked": self.looked, "changes": kept, **known}

    def resume(self, told: JsonObject) -> None:
        self.looked, self.changes = told["looked"], [(time, record) for time, record in told["changes"]]
        self._latest = {str(record.get(self.source.id_field)): record for _, record in self.changes}
        self._latest.update(told.get("latest", {}))
        self._has_baseline = told.get("has_baseline", False)

    def take(self, sight: Sight, notices: list[Notice]) -> None:
        fresh = [notice for notice in notices if notice.time <= sight.time]
        found = self._compare(sight, fresh) if sight.is_whole else self._pick(sight.data)
        for record in found:
            if self.source.shows == "dated":
                time = record["timestamp"]
            else:
                used = {time for time, _ in self.changes}
                mine = (notice.time for notice in fresh if notice.time not in used and _announces(notice, record))
                time = next(mine, sight.time)
            self.changes.append((time, record))
        self.looked = max(self.looked, sight.time)

    def _compare(self, sight: Sight, notices: list[Notice]) -> list[JsonObject]:
        before, now = self._latest, sight.records(self.source.id_field)
        had_baseline, self._has_baseline = self._has_baseline, True
        self._latest = {**before, **now} if self.source.shows == "dated" else dict(now)
        new = [record for id, record in now.items() if id not in before]
        match self.source.shows:
            case "dated":
                return new
            case "new" if had_baseline:
                return new
            case "new":  # only a notification can say which of them are not old
                return _announced(new, [notice for notice in notices if notice.time >= self.looked])
            case "changed":
                return [record for id, record in now.items() if id in before and _differs(before[id], record)]
            case "gone":
                return [record for id, record in before.items() if id not in now]
            case "state":
                return [record for id, record in now.items() if id not in before or _differs(before[id], record)]

    def _pick(self, shown: list[JsonObject]) -> list[JsonObject]:
        id_field, shows = self.source.id_field, self.source.shows
        kinds = {"changed": ("changed",), "gone": ("removed",), "state": ("added", "changed")}.get(shows, ("added",))
        found: list[JsonObject] = []
        for change in shown:
            kind = next(kind for kind in ("added", "changed", "removed") if kind in change)
            record: Json = change[kind] if id_field else {"result": {kind: change[kind], "in": change.get("in")}}
            if id_field and not (isinstance(record, dict) and id_field in record):
                continue
            id = str(cast(JsonObject, record).get(id_field))
            is_known = kind == "added" and bool(id_field) and id in self._latest
            record = cast(JsonObject, {**self._latest.get(id, {}), **change.get("in", {}), **record})
            self._latest[id] = record
            if kind in kinds and not is_known:
                found.append(record)
        return found


def _differs(old: JsonObject, new: JsonObject) -> bool:
    """A watch leaves out empty fields, so only those that both have are compared."""
    return any(new.get(name, value) != value for name, value in old.items())


def _announces(notice: Notice, record: JsonObject) -> bool:
    text = to_json(record)
    return all(str(value) in text for value in notice.data.values())


def _announced(records: list[JsonObject], notices: list[Notice]) -> list[JsonObject]:
    left = list(records)
    for notice in notices:
        if mine := [record for record in left if _announces(notice, record)]:
            left.remove(mine[-1])
    return [record for record in records if record not in left]


def is_notified(source: Source, level: Level) -> bool:
    return source.notifies is not None and _LEVELS.index(level) >= _LEVELS.index(source.notifies)


def read_stream(source: Source, look: Look, match: str, seen: Observations, told: Json) -> Stream:
    stream = Stream(source, look, match, is_notified(source, seen.level), look.key in seen.watched)
    notices = {
        id: notice
        for id, notice in seen.notices.items()
        if stream.is_notified and notice.app == source.app and match.casefold() in notice.text.casefold()
    }
    if not stream.needs_reads:
        stream.changes = [(notice.time, notice.data) for notice in notices.values()]
        stream.through = seen.now if seen.leads else -math.inf
        return stream
    if told:
        stream.resume(told)
    since = stream.looked
    for sight in seen.sights.get(look.key, ()):
        if sight.time > since:
            stream.take(sight, list(notices.values()))
    stream.changes.sort(key=lambda change: change[0])
    # A read in the very instant of a notification may have come first.
    stream.unread = {id: notice for id, notice in notices.items() if notice.time >= stream.looked}
    if stream.is_notified and seen.leads:
        stream.through = min((notice.time - 1 for notice in stream.unread.values()), default=seen.now)
    else:
        stream.through = seen.now if stream.is_watched else stream.looked
    return stream
