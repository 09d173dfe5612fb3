"""What a program follows: an app's notifications, or the changes in what a read returns."""

import math
from collections.abc import Awaitable, Callable

from pydantic import BaseModel, Field

from ....protocols.base import Json, JsonObject
from ....protocols.errors import Refused, ToolError
from ....protocols.messages import Notice, Receipt
from ...context.run_context import RunContext
from ...writes.gate import Gate
from ...writes.pages import read_pages
from .. import limits
from .news import Comparison, id_argument
from .records import Found, is_one_record, records

FAILED_LOOKS = 5
SILENT_POLL, OTHER_POLL, LATER_POLL = 5.0, 30.0, 60.0
"""The seconds between looks where the program names none: by the app, and then after the feed's first hour."""
Fetch = Callable[[str, JsonObject], Awaitable[Json]]


class FeedState(BaseModel, defer_build=True):
    app: str
    since: float
    tool: str = ""
    """Empty for a feed of notifications."""
    args: JsonObject = Field(default_factory=dict)
    inside: str = ""
    every: float | None = None
    known: dict[str, Found] | None = None
    looked: float | None = None
    """When the last whole look began."""
    items: list[JsonObject] = Field(default_factory=list[JsonObject])
    taken: int = 0
    """How many items came before `items`."""
    error: str = ""


class Feed:
    def __init__(
        self, state: FeedState, context: RunContext, gate: Gate, fetch: Fetch, save: Callable[[], None]
    ) -> None:
        self.state, self._context, self._gate, self._fetch, self._save = state, context, gate, fetch, save
        self.is_looking = False
        self.claimed_early: list[Notice] = []
        """Notifications from before its first look that no agent has read. The look leaves those it can't explain."""
        self._is_stale, self._tried, self._failures = True, -math.inf, 0
        self._pages: list[Json] | None = None

    def hear(self, notice: Notice) -> bool:
        """Whether the notification is this feed's."""
        state = self.state
        if (notice.app or "").casefold() != state.app.casefold() or notice.time < state.since or self._is_paused:
            return False
        if state.tool:
            self._is_stale = True
        else:
            state.items.append({"app": notice.app, "text": notice.text, "data": notice.data, "time": notice.time})
            self._save()
        return True

    @property
    def _is_paused(self) -> bool:
        return bool(self.state.error) or len(self.state.items) >= limits.FEED_BACKLOG

    @property
    def is_behind(self) -> bool:
        """A look is under way, or has failed and will be tried again."""
        return self.is_looking or (bool(self._failures) and not self._is_paused)

    def next_look(self, until: float) -> float:
        """`until` is the earliest end of a wait on it, which needs one last look."""
        state = self.state
        if not state.tool or self.is_looking or self._is_paused:
            return math.inf
        if self._failures:
            return self._tried + limits.SHORTEST_POLL * self._failures**2
        if self._is_stale:
            return min(state.since, until) if state.looked is None else -math.inf
        is_silent = any(app.name == state.app and app.silent for app in self._context.apps)
        usual = LATER_POLL if self._tried > state.since + 3600 else SILENT_POLL if is_silent else OTHER_POLL
        return min(self._tried + (state.every or usual), until if self._tried < until - 1e-5 else math.inf)

    def drop_before(self, taken: int) -> None:
        """The program's saved state has these items, so they are needed no longer."""
        if taken > self.state.taken:
            del self.state.items[: taken - self.state.taken]
            self.state.taken = taken
            self._save()

    def answer(self, taken: int, until: float) -> tuple[JsonObject | Exception | None] | None:
        """What `next` gives, if that is known yet."""
        state = self.state
        if taken < state.taken:  # another task has moved on, and the library asks again
            return (None,)
        if taken - state.taken < len(state.items):
            item = state.items[taken - state.taken]
            if item["time"] <= until:
                return (item,)
        elif state.error:
            return (RuntimeError(state.error),)
        looked = self._context.now() if not state.tool or self._is_paused else state.looked or -math.inf
        return (None,) if looked >= until - 1e-5 and not self.is_looking else None

    async def look(self) -> None:
        state, context = self.state, self._context
        began = self._tried = context.now()
        self._is_stale = False
        try:
            pages = await self._read()
            if pages != self._pages:
                await self._gate.settle()  # or a write that is on its way would look like someone else's
                if len(pages) > 1 and (self._earlier(began) or {}).keys() - self._records(pages).keys():
                    pages = await self._read()  # a record that moves between two pages' reads is in neither
                    await self._gate.settle()
                self._compare(pages, began)
                self._pages, state.looked = pages, began
                self._save()
            state.looked, self._failures = began, 0
        except (ToolError, ValueError) as error:
            self._failures += 1
            if self._failures >= FAILED_LOOKS or not isinstance(error, ToolError) or error.kind == "invalid":
                state.error = f"changes({state.tool.replace('__', '.')}): {error}"
                self._save()
        finally:
            self.is_looking = False

    async def _read(self) -> list[Json]:
        """A read of one record, such as the current ride, fails while there is none.

        A failure is read that way only if the record was absent before, or the app or the team has just acted.
        """
        state, tool = self.state, self._context.tools[self.state.tool]
        try:
            return await read_pages(self._fetch, tool, state.args)
        except ToolError as error:
            looked = state.looked or state.since
            has_acted = self._context.last_notified.get(state.app, 0) >= looked or bool(self._ours(looked))
            is_absent = error.kind == "failed" and not isinstance(error, Refused) and (has_acted or not state.known)
            if is_absent and is_one_record(tool.result_schema, tool.name) and not (state.args and state.known is None):
                return []
            raise

    def _ours(self, since: float) -> list[Receipt]:
        entries = self._gate.entries
        return [each.receipt for each in entries if each.app == self.state.app and each.receipt.time >= since - 1]

    def _records(self, pages: list[Json]) -> dict[str, Found]:
        return records(pages, self.state.tool.partition("__")[2], self.state.inside)

    def _earlier(self, began: float) -> dict[str, Found] | None:
        """The records of the last look, or else those of the baseline."""
        state = self.state
        if state.known is not None or state.since >= began:
            return state.known
        baseline = self._gate.baselines.pages(state.tool, state.args, state.since)
        return None if baseline is None else self._records(baseline)

    def _compare(self, pages: list[Json], began: float) -> None:
        state = self.state
        new, old, earlier = self._records(pages), self._earlier(began), state.looked or state.since
        if state.known is None and old is not None:
            earlier = min(earlier, self._context.task_began)
        heard = [notice for _, notice in self._context.notices_since(earlier) if notice.app == state.app]
        lists_all = id_argument(state.tool.partition("__")[2], state.args)
        comparison = Comparison(state.since, began, self._ours(earlier), heard, lists_all)
        state.items += comparison.news(old, new)
        unexplained = comparison.unexplained(new) if old is None else []
        self.claimed_early = [notice for notice in self.claimed_early if notice in unexplained]
        state.known = new
