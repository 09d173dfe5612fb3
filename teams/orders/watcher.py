"""For one watch, matches notifications, or polls a read tool, and fetches what changed."""

import math
from collections.abc import Callable
from typing import cast

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.errors import ToolError
from ...protocols.items import Baseline, Item, Match
from ...protocols.messages import Notice
from ..context.rendering import show_item
from ..context.run_context import RunContext
from ..spec.order_types import Watch, notice_matches
from ..writes.changes import Change, Snapshot, mentioned
from ..writes.gate import Gate
from .party import Party

FETCH_TRIES = 4
FAILED_POLLS = 5
_BOOKKEEPING = ("last_updated", "updated_at", "updated", "is_read")


class Watcher:
    """The journal holds its last result, so that what changes while no process runs is still news."""

    def __init__(
        self, spec: Watch, context: RunContext, gate: Gate, owner: Party, listener: Callable[[], Party]
    ) -> None:
        self._spec, self._context, self._gate, self._owner, self._listener = spec, context, gate, owner, listener
        self._baseline: Snapshot | None = None
        self._latest: tuple[Json, float] | None = None
        self._began = self._polled = self._looked_before = -math.inf
        self._failures = 0
        self._is_ahead = False
        """The last fetch found more records than there were notifications, so the next may be about one of them."""

    @property
    def has_begun(self) -> bool:
        return self._began > -math.inf

    def matches(self, notice: Notice) -> bool:
        spec = self._spec
        return bool(spec.app) and notice_matches(notice, spec.app, "" if spec.poll else spec.match)

    def as_match(self, id: str, notice: Notice) -> Match:
        return Match(time=notice.time, notice=show_item(Item(message=notice, about=id), self._context.zone))

    def look_early(self) -> None:
        self._polled = -math.inf
        self._save()

    async def begin(self, anchor: float, is_late: Callable[[], bool]) -> None:
        """Take the baseline. If a notification is already waiting it is too late for one, and all is shown."""
        self._began = anchor
        if self._spec.fetch and not is_late():
            result = await self._fetch()
            if not is_late():
                self._advance(result, paged=False)
            if self._spec.poll and self._context.now() - anchor > self._spec.poll:
                self._listener().mailbox.send(Baseline(order=self._spec.id, result=result), "follow_up")
                self.share_with_listener()
        self._save()

    def next_poll(self, closes: float) -> float:
        if not self._spec.poll or self._polled >= closes:
            return math.inf
        return min(self._polled + self._spec.poll, closes)

    def go_on_from(self, old: "Watcher") -> None:
        """Its order has been amended, and still makes the same read."""
        if old._latest or not self._spec.fetch:
            self._baseline, self._latest, self._is_ahead = old._baseline, old._latest, old._is_ahead
            self._began, self._polled = old._began, old._polled

    def restore(self) -> None:
        saved = self._context.load(self._kind)
        if looks := saved.get("looks"):
            self._began, self._failures, self._is_ahead = looks["began"], looks["failures"], looks["is_ahead"]
            self._polled = looks["polled"] or -math.inf
            if "result" in saved:
                self._baseline, self._latest = Snapshot(saved["result"]), (saved["result"], looks["fetched"])

    def forget(self) -> None:
        for key in ("looks", "result"):
            self._context.forget(self._kind, key)

    @property
    def _kind(self) -> str:
        return f"watcher/{self._spec.id}"

    def _save(self) -> None:
        if self._spec.fetch and self.has_begun and self._context.host.journal:
            looks = {"began": self._began, "polled": max(self._polled, 0), "fetched": self._latest and self._latest[1]}
            self._context.save(self._kind, "looks", looks | {"failures": self._failures, "is_ahead": self._is_ahead})

    def share_with_listener(self) -> None:
        """The woken agent has now seen this read, as far as the stale check is concerned."""
        if self._spec.fetch and self._latest:
            self._listener().writer.reads.remember(self._spec.fetch.tool, self._spec.fetch.args, *self._latest)

    async def read_news(self, matches: list[Match]) -> list[Match]:
        """The notifications with what the fetch has found, or none if it shows that they bring nothing new."""
        if not self._spec.fetch:
            return matches
        try:
            changes = self._advance(result := await self._fetch(), paged=True)
        except ToolError as error:
            found: JsonObject = {"fetch_failed": str(error)}
        else:
            found = self._since_the_start(result) if changes is None else {"changes": changes}
            was_shown, self._is_ahead = self._is_ahead, len(found.get("changes", ())) > len(matches)
            self._save()
            # A plain listing that shows nothing new may just be the wrong read, so then the notification still counts.
            is_query = self._context.tools[self._spec.fetch.tool].parameters.get("required")
            if found.get("changes") == [] and (is_query or (was_shown and self._spec.count == 1)):
                return []
        return [matches[0].model_copy(update={"found": found}), *matches[1:]]

    def _since_the_start(self, result: Json) -> JsonObject:
        """With no baseline to compare with, only a record's own time can tell that it is new."""
        everything = Snapshot(result).changes_since(Snapshot([]))
        if any(_time_of(change) is not None for change in everything):
            dated = [change for change in everything if _time_of(change) is not None and self._is_news(change)]
            return {"changes": [change.shown() for change in dated]}
        return {"result": result, "note": "This is the whole read, old records too. Only some of it is new."}

    async def poll(self) -> list[Match]:
        try:
            changes = self._advance(await self._fetch(), paged=False) or []
        except ToolError:
            self._failures += 1
            self._save()
            if self._failures >= FAILED_POLLS:
                raise
            return []
        self._failures, wanted = 0, self._spec.match.casefold()
        self._save()
        now = self._context.now()
        found = [change for change in changes if wanted in to_json(change).casefold()]
        return [Match(time=now, found={"changes": [change]}) for change in found]

    def _advance(self, result: Json, *, paged: bool) -> list[JsonObject] | None:
        earlier, self._baseline = self._baseline, Snapshot(result)
        self._context.save(self._kind, "result", result)
        return earlier and [
            change.shown() for change in self._baseline.changes_since(earlier, paged=paged) if self._is_news(change)
        ]

    def _is_news(self, change: Change) -> bool:
        """Not a page's own figures, an old item that has moved onto the page, or a message that the team sent."""
        record, time = change.entry.value, _time_of(change)
        if change.kind != "added" or time is None:
            return not change.entry.path.endswith("/metadata") and not self._is_our_doing(change)
        ours = [receipt.args for receipt in self._gate.receipts() if abs(receipt.time - time) < 1]
        texts = {value for value in cast(JsonObject, record).values() if isinstance(value, str) and value}
        return time >= self._began - 1 and not (texts - change.entry.ids) & mentioned(ours)

    def _is_our_doing(self, change: Change) -> bool:
        """A write of the team's since the last look made the record, or named it and set what has changed in it."""
        assert self._spec.fetch
        app, entry = self._context.tools[self._spec.fetch.tool].app, change.entry
        own_ids = entry.ids - {str(id) for id in entry.parents.values()}
        for made in reversed(self._gate.entries):
            receipt = made.receipt
            if receipt.time < self._looked_before:
                break
            if made.app != app or not own_ids & mentioned([receipt.args, receipt.result]):
                continue
            if change.kind != "changed" or not isinstance(cast(object, change.was), dict):
                return True
            # Someone else may have changed the same record, so every new value must be explained.
            given = to_json(receipt.args)
            new = {key: entry.value.get(key) for key in cast(JsonObject, change.was)}
            if all(key in _BOOKKEEPING or to_json(value) in given for key, value in new.items()):
                return True
        return False

    async def _fetch(self) -> Json:
        assert self._spec.fetch
        self._polled = self._context.now()
        self._looked_before = self._latest[1] if self._latest else self._began
        tries = FETCH_TRIES
        while True:
            try:
                result = await self._owner.writer.reads.fetch(self._spec.fetch.tool, self._spec.fetch.args)
            except ToolError:
                if not (tries := tries - 1):
                    raise
            else:
                self._latest = result, self._context.now()
                return result


def _time_of(change: Change) -> float | None:
    record = change.entry.value
    time = cast(JsonObject, record).get("timestamp") if isinstance(record, dict) else None
    return time if isinstance(time, int | float) else None
