"""Changes in an app that a plan follows, and the events among them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ...protocols.base import Json, JsonObject
from .values import Function, Moment, Node, Value, compute, earliest


@dataclass(eq=False)
class Source(Node):
    """The read that shows a kind of change, and the notification that announces it."""

    app: str
    function: str
    args: JsonObject
    id_field: str
    """The read's records are the objects that have this field. Each also gets the ids of the objects around it."""
    shows: Literal["dated", "new", "changed", "gone", "state"]
    """Which records are changes: those with a `timestamp` from `since` on; those that are new, changed or gone
    since the first read; or each state in which a record is seen, the first included."""
    notifies: Literal["medium", "high"] | None = None
    """The lowest level at which there is a notification. Below it the read is polled."""
    match: Json = None
    """Text that each of those notifications holds."""
    notice_suffices: bool = False
    """A notification that holds `match` is the whole event, and needs no read."""
    narrows: Callable[[JsonObject], Json] | None = None
    """What `args` do, as a test on each record of the same read without them."""


@dataclass(eq=False)
class Filter(Node):
    test: Callable[..., Json]
    """Gets a record and the inputs."""
    inputs: tuple[Json, ...]
    free_text: bool = False
    distinct: str = ""
    """A field in which a record must differ from those kept before it."""
    gives_meaning: bool = False

    def keeps(self, record: JsonObject, kept: list[JsonObject], *known: Json) -> Json:
        is_new = not self.distinct or all(record[self.distinct] != other[self.distinct] for other in kept)
        return is_new and self.test(record, *known)


@dataclass(eq=False)
class Feed(Node):
    source: Source
    since: Moment
    closes: Moment | None = None
    filters: tuple[Filter, ...] = ()

    def where(self, test: Function, *others: Json, free_text: bool = False) -> "Feed":
        """Only the records for which `test(record, *others)` holds."""
        return replace(self, filters=(*self.filters, Filter(test, others, free_text)))

    def understood(self, meaning: Function, *others: Json) -> "Feed":
        """Only the records whose text has a `meaning(record, *others)`, which each then holds as "meaning"."""
        return replace(self, filters=(*self.filters, Filter(meaning, others, free_text=True, gives_meaning=True)))

    def distinct(self, field: str) -> "Feed":
        """Only the first record with each value of a field, as for counting people."""
        return replace(self, filters=(*self.filters, Filter(bool, (), distinct=field)))

    def until(self, moment: Moment) -> "Feed":
        """Up to a moment or an event, which is included."""
        return replace(self, closes=moment if self.closes is None else earliest(self.closes, moment))

    def first(self) -> "Event":
        return self.nth(1)

    def nth(self, count: int) -> "Event":
        return Event(self, count)

    def when(self, test: Function, *others: Json) -> "Event":
        """The first event at which `test(the records so far, *others)` holds, as for a total."""
        return Event(self, 1, test, others)

    def all(self) -> Value:
        """Every record, oldest first, once the feed has closed."""
        return Gathered(self)


@dataclass(eq=False)
class Gathered(Value):
    feed: Feed


class Occurrence(Moment):
    """When a change happened, and what it was."""

    __iter__ = None

    @property
    def so_far(self) -> Value:
        """The feed's records up to this one, which is the last."""
        return SoFar(self)

    @property
    def record(self) -> Value:
        return self.so_far[-1]

    def __getitem__(self, field: str) -> Value:
        return compute(lambda records: records[-1][field], self.so_far)


@dataclass(eq=False)
class SoFar(Value):
    occurrence: Occurrence


@dataclass(eq=False)
class Event(Occurrence):
    """It never happens if its feed closes first."""

    feed: Feed
    count: int
    test: Callable[..., Json] | None = None
    inputs: tuple[Json, ...] = ()


@dataclass(eq=False)
class EachEvent(Occurrence):
    """Each event of a feed in turn."""

    feed: Feed
