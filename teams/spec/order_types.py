"""Standing orders as data: when, do and until. The same types are the models' tools and the Python API."""

from typing import Self

from pydantic import Field, model_validator

from ...protocols.base import JsonObject, Settings
from ...protocols.durations import Seconds
from ...protocols.messages import Notice

SHORTEST_INTERVAL = 1.0


class PreparedCall(Settings):
    tool: str
    args: JsonObject = Field(default_factory=dict)


class On(Settings):
    """A notification from `app` that contains `match`, or a write by the team with `tool`."""

    app: str = ""
    match: str = ""
    tool: str = ""

    @model_validator(mode="after")
    def _names_one_source(self) -> Self:
        if bool(self.app) == bool(self.tool):
            raise ValueError("give either app (a notification) or tool (a write)")
        return self


def notice_matches(notice: Notice, app: str, match: str) -> bool:
    text = f"{notice.text} {' '.join(map(str, notice.data.values()))}"
    return (notice.app or "").casefold() == app.casefold() and match.casefold() in text.casefold()


class _Order(Settings):
    id: str = ""
    start: str = "now"
    """`task`, `now`, `last_write`, a write tool, a time, or the id of a receipt, notification, order or open task."""
    delay: Seconds = 0.0
    calls: tuple[PreparedCall, ...] = ()
    wake: str = ""
    """`me`, a task's id, or an executor's name. With no `calls` it is `me`."""
    brief: str = ""
    times: int | None = Field(default=None, gt=0)
    for_seconds: Seconds | None = None
    stop_on: On | None = None


class Schedule(_Order):
    """Fires `delay` seconds after `start`, and then `every` so many seconds without drift."""

    every: Seconds | None = Field(default=None, ge=SHORTEST_INTERVAL)
    reset_on: On | None = None
    """Begins the delay again."""

    @model_validator(mode="after")
    def _can_repeat(self) -> Self:
        if (self.times or 1) > 1 and not self.every:
            raise ValueError("times needs every, the seconds between firings")
        if self.for_seconds is not None and self.for_seconds < self.delay:
            raise ValueError("for_seconds is shorter than delay, so this would never fire")
        return self

    @property
    def most_firings(self) -> int | None:
        return self.times if self.every else 1

    def in_words(self, start: str) -> str:
        return f"{self.delay:g} s after {start}{f', then every {self.every:g} s' if self.every else ''}"


class Watch(_Order):
    """Fires on an app's notifications from `start` on, or on changes in what `fetch` returns when it is polled."""

    app: str = ""
    match: str = ""
    fetch: PreparedCall | None = None
    poll: Seconds | None = Field(default=None, ge=SHORTEST_INTERVAL)
    count: int = Field(default=1, gt=0)
    collect: bool = False
    """Fire once, at the end of `for_seconds`, with every match, or none."""

    @model_validator(mode="after")
    def _can_fire(self) -> Self:
        if self.poll and not self.fetch:
            raise ValueError("poll needs fetch, the read call to repeat")
        if not self.poll and not self.app:
            raise ValueError("give app to watch its notifications, or fetch and poll to look for silent changes")
        if self.collect and self.for_seconds is None:
            raise ValueError("collect needs for_seconds, the length of the window")
        return self

    @property
    def most_firings(self) -> int | None:
        return 1 if self.collect else self.times or (1 if self.count > 1 else None)

    def in_words(self, start: str) -> str:
        source = f"changes in {self.fetch.tool}" if self.poll and self.fetch else f"{self.app} notifications"
        matching = f" with {self.match!r}" if self.match else ""
        return f"{'collecting' if self.collect else 'on'} {source}{matching} from {start}"


Order = Schedule | Watch
