"""Remembers what an agent has read, so that a write can be checked against what is there now."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.errors import ToolError
from ...protocols.messages import Receipt
from ..context.hooks import Hooks
from ..context.run_context import RunContext
from .changes import Snapshot, mentioned

REMEMBERED = 30
FRESH_SECONDS = 10.0
"""A read that no notification has put in doubt is trusted for this long."""


@dataclass
class _Read:
    app: str
    tool: str
    args: JsonObject
    result: Json
    time: float
    shown: list[JsonObject] = field(default_factory=list[JsonObject])
    """The changes to it that the agent has since been told of."""

    @cached_property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.result)

    @cached_property
    def ids(self) -> set[str]:
        return self.snapshot.ids


class Reads:
    """It uses only what the agent could observe: notifications, the ledger, and the same read made again."""

    def __init__(self, context: RunContext, agent: str, ledger: Callable[[], Iterable[Receipt]], hooks: Hooks) -> None:
        self._context, self._agent, self._ledger, self._hooks = context, agent, ledger, hooks
        self._reads: dict[str, _Read] = {}

    async def read(self, tool: str, args: JsonObject) -> Json:
        began = self._context.now()
        result = await self.fetch(tool, args)
        self.remember(tool, args, result, began)
        return result

    async def fetch(self, tool: str, args: JsonObject) -> Json:
        """A read that is not remembered."""
        hooks = self._hooks
        args = await hooks.before_tool(tool, args) if hooks else args
        result = await self._context.world.call(tool, args, agent=self._agent)
        return await hooks.after_tool(tool, args, result) if hooks else result

    def latest(self, count: int = 5) -> list[JsonObject]:
        return [{"tool": read.tool, "args": read.args, "result": read.result} for read in self._reads.values()][-count:]

    def remember(self, tool: str, args: JsonObject, result: Json, time: float) -> None:
        key = to_json([tool, args])
        self._reads.pop(key, None)
        self._reads[key] = _Read(self._context.tools[tool].app, tool, args, result, time)
        if len(self._reads) > REMEMBERED:
            del self._reads[next(iter(self._reads))]

    def has_read(self, app: str, since: float) -> bool:
        return any(read.app == app and read.time >= since for read in self._reads.values())

    async def changes_under(self, app: str, args: JsonObject) -> list[JsonObject]:
        """What the world has changed in the reads that a write with these arguments rests on."""
        reads = [read for read in reversed(self._reads.values()) if read.app == app]
        if not any(self._is_in_doubt(read) for read in reads):
            return []
        changes: list[JsonObject] = []
        named = unplaced = mentioned(args)
        for read in reads:
            if ids := unplaced & read.ids:  # only the latest read of each record counts
                unplaced = unplaced - ids
                if self._is_in_doubt(read):
                    changes += await self._read_again(read, ids)
        if unplaced == named and self._was_notified(reads[0]) and self._is_query(reads[0]):
            # The write names no record, so it rests on the last query as a whole: a free slot, say.
            changes += await self._read_again(reads[0], None)
        return changes

    def _was_notified(self, read: _Read) -> bool:
        return self._context.last_notified.get(read.app, 0.0) > read.time

    def _is_in_doubt(self, read: _Read) -> bool:
        return self._was_notified(read) or self._context.now() - read.time > FRESH_SECONDS

    def _is_query(self, read: _Read) -> bool:
        return bool(self._context.tools[read.tool].parameters.get("required"))

    async def _read_again(self, read: _Read, ids: set[str] | None) -> list[JsonObject]:
        try:
            result = await self.fetch(read.tool, read.args)
        except ToolError:
            return []  # if the record is gone, the write itself will say so
        receipts = [receipt for receipt in self._ledger() if receipt.time >= read.time]
        ours = mentioned([[receipt.args, receipt.result] for receipt in receipts])
        changes = [
            change.shown()
            for change in Snapshot(result).changes_since(read.snapshot, paged=True)
            if (ids is None or ids & change.entry.ids)
            and not ours & change.entry.ids
            and change.shown() not in read.shown
        ]
        read.shown += changes
        return changes
