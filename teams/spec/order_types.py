"""Standing orders as data: when, do and until. The same types are the models' tools and the Python API."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from typing import TYPE_CHECKING, Self, TypedDict, Unpack

from pydantic import Field, field_validator, model_validator

from ...protocols.base import JsonObject, Settings
from ...protocols.durations import Seconds
from ...protocols.messages import Notice

SHORTEST_INTERVAL = 1.0
MAX_CODE_CHARS = 30_000


class PreparedCall(Settings):
    tool: str = Field(description="As App__tool.")
    args: JsonObject = Field(default_factory=dict, description="Its exact arguments. Default: none.")


class On(Settings):
    """A notification from `app` that contains `match`, or a write by the team with `tool`."""

    app: str = Field(default="", description="A notification from this app. Give app or tool. Default: none.")
    match: str = Field(default="", description="Text that it must contain. Default: any.")
    tool: str = Field(default="", description="A write by the team with this tool. Default: none.")

    @model_validator(mode="after")
    def _names_one_source(self) -> Self:
        if bool(self.app) == bool(self.tool):
            raise ValueError("give either app (a notification) or tool (a write)")
        return self


def notice_matches(notice: Notice, app: str, match: str) -> bool:
    text = f"{notice.text} {' '.join(map(str, notice.data.values()))}"
    return (notice.app or "").casefold() == app.casefold() and match.casefold() in text.casefold()


class _OrderArguments(TypedDict, total=False):
    """For type checkers: what may be passed is wider than what is kept."""

    id: str
    start: str | datetime | time
    delay: float | str | timedelta
    calls: Sequence[PreparedCall]
    wake: str
    brief: str
    times: int | None
    skip_preparation: bool
    for_seconds: float | str | timedelta | None
    stop_on: On | None


class OrderSpec(Settings):
    """What every kind of order has."""

    id: str = Field(default="", description="Your name for it. Default: one is made.")
    start: str = Field(
        default="now",
        description='The moment that it counts from: "task", "now", "last_write", a write tool, a time, or the id of '
        'a receipt, notification, order or open task. Default: "now".',
    )
    delay: Seconds = Field(default=0.0, description="Seconds from start, or from a match, to firing. Default: 0.")
    calls: Sequence[PreparedCall] = Field(default=(), description="Made in order on each firing. Default: none.")
    wake: str = Field(
        default="",
        description='Who is woken after the calls: "me", an open task\'s id or an executor\'s name. Default: "me" if '
        "there are no calls, and otherwise nobody.",
    )
    brief: str = Field(default="", description="What the woken agent is to do. Default: nothing new.")
    skip_preparation: bool = Field(
        default=False,
        description="The executor has nothing to look up beforehand, so it starts at the firing. Default: false.",
    )
    times: int | None = Field(default=None, gt=0, description="End after this many firings. Default: no limit.")
    for_seconds: Seconds | None = Field(default=None, description="End this long after start. Default: never.")
    stop_on: On | None = Field(default=None, description="End when this happens. Default: nothing ends it.")

    @field_validator("calls")
    @classmethod
    def _freeze(cls, calls: Sequence[PreparedCall]) -> Sequence[PreparedCall]:
        return tuple(calls)

    @field_validator("start", mode="before")
    @classmethod
    def _spell_out(cls, start: object) -> object:
        if isinstance(start, time):
            return start.isoformat("seconds")
        return start.isoformat() if isinstance(start, date) else start

    @property
    def most_firings(self) -> int | None:
        return self.times

    def in_words(self, start: str) -> str:
        return f"from {start}"


class Schedule(OrderSpec):
    """Fires `delay` seconds after `start`, and then `every` so many seconds without drift, or else by `cron`."""

    every: Seconds | None = Field(
        default=None, ge=SHORTEST_INTERVAL, description="Seconds between further firings. Default: it fires once."
    )
    cron: str = Field(
        default="", description='Calendar times in place of every, such as "0 9 * * mon-fri". Default: none.'
    )
    reset_on: On | None = Field(default=None, description="Begin the delay again when this happens. Default: never.")

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            every: float | str | timedelta | None = None,
            cron: str = "",
            reset_on: On | None = None,
            **shared: Unpack[_OrderArguments],
        ) -> None: ...

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, cron: str) -> str:
        if cron:
            from cronsim import CronSim, CronSimError

            try:
                if len(cron.split()) != 5:
                    raise CronSimError("Wrong number of fields")
                next(CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC)))
            except (CronSimError, StopIteration) as error:
                problem = str(error) or "No such day"
                raise ValueError(f'{problem}. Write minute, hour, day, month and weekday: "0 9 * * mon-fri"') from None
        return cron

    @model_validator(mode="after")
    def _can_repeat(self) -> Self:
        if self.cron and (self.every or self.reset_on):
            raise ValueError("cron says when it fires, so leave out every and reset_on")
        if (self.times or 1) > 1 and not (self.every or self.cron):
            raise ValueError("times needs every, the seconds between firings")
        if self.for_seconds is not None and self.for_seconds < self.delay:
            raise ValueError("for_seconds is shorter than delay, so this would never fire")
        return self

    @property
    def most_firings(self) -> int | None:
        return self.times if self.every or self.cron else 1

    def in_words(self, start: str) -> str:
        if self.cron:
            return f"at {self.cron!r} from {f'{self.delay:g} s after ' if self.delay else ''}{start}"
        return f"{self.delay:g} s after {start}{f', then every {self.every:g} s' if self.every else ''}"


class Watch(OrderSpec):
    """Fires on an app's notifications from `start` on, or on changes in what `fetch` returns when it is polled."""

    app: str = Field(default="", description="The app whose notifications are watched. Default: none, if you poll.")
    match: str = Field(default="", description="Text that a notification must contain. Default: every one matches.")
    fetch: PreparedCall | None = Field(
        default=None, description="A read whose new items go to whoever is woken. Default: none."
    )
    poll: Seconds | None = Field(
        default=None,
        ge=SHORTEST_INTERVAL,
        description="Repeat fetch every so many seconds (5 is usual), and match each change. Default: no polling.",
    )
    count: int = Field(default=1, gt=0, description="Fire only after this many matches. Default: 1.")
    collect: bool = Field(
        default=False, description="Fire once, when for_seconds ends, with all the matches or none. Default: false."
    )

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            app: str = "",
            match: str = "",
            fetch: PreparedCall | None = None,
            poll: float | str | timedelta | None = None,
            count: int = 1,
            collect: bool = False,
            **shared: Unpack[_OrderArguments],
        ) -> None: ...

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


class Program(OrderSpec):
    """Runs `code` in a sandbox, from `start` on. It says for itself what to wait for and what to call."""

    code: str = Field(min_length=1, max_length=MAX_CODE_CHARS, description="Python, with top-level await.")

    if TYPE_CHECKING:

        def __init__(
            self,
            *,
            code: str,
            id: str = "",
            brief: str = "",
            start: str | datetime | time = "now",
            for_seconds: float | str | timedelta | None = None,
            stop_on: On | None = None,
        ) -> None: ...

    @model_validator(mode="after")
    def _says_it_in_code(self) -> Self:
        if given := [name for name in ("delay", "calls", "wake", "times", "skip_preparation") if getattr(self, name)]:
            raise ValueError(f"a program takes no {given[0]}: write that in its code")
        return self


Order = Schedule | Watch | Program
