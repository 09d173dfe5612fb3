"""All that someone who follows a plan has seen so far."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import cast
from zlib import crc32

from ...environment.simulation.notifications import Level
from ...protocols.base import Json, JsonObject, to_json
from ...protocols.messages import Notice


@dataclass(frozen=True)
class Look:
    """One read, not to be made before `at`."""

    app: str
    tool: str
    args: JsonObject
    at: float | None = None

    @cached_property
    def key(self) -> str:
        """Short enough to be part of an order's id."""
        return f"{self.tool}#{crc32(to_json(self.args).encode()):x}"


@dataclass
class Sight:
    """What a read returned, or only how that had changed, in the form in which a watch shows it."""

    time: float
    data: Json
    is_whole: bool = True
    _records: dict[str, dict[str, JsonObject]] = field(default_factory=dict[str, dict[str, JsonObject]])

    def records(self, id_field: str) -> dict[str, JsonObject]:
        """A whole result's records by id. With no `id_field`, the result is the one record."""
        if id_field not in self._records:
            found = records_in(self.data, id_field, {}) if id_field else [{"result": self.data}]
            self._records[id_field] = {str(record.get(id_field)): record for record in found}
        return self._records[id_field]


def records_in(data: Json, id_field: str, ids: JsonObject) -> Iterator[JsonObject]:
    if isinstance(data, dict):
        whole = cast(JsonObject, data)
        if id_field in whole:
            yield {**ids, **whole}
            return
        ids = {**ids, **{key: value for key, value in whole.items() if key.endswith("_id")}}
        data = list(whole.values())
    if isinstance(data, list):
        for item in cast("list[Json]", data):
            if isinstance(item, dict | list):
                yield from records_in(item, id_field, ids)


@dataclass(frozen=True)
class Made:
    id: str
    time: float
    tool: str
    args: JsonObject
    result: Json
    is_own: bool = True


@dataclass
class Observations:
    tool_name: Callable[[str, str], str]
    """The name under which an app's function is on offer."""
    level: Level = "medium"
    now: float = 0.0
    asked: list[float] = field(default_factory=list[float])
    leads: bool = True
    """This observer hears every notification, and answers for every write."""
    notices: dict[str, Notice] = field(default_factory=dict[str, Notice])
    sights: dict[str, list[Sight]] = field(default_factory=dict[str, list[Sight]])
    """By the key of the look, oldest first."""
    unreadable: set[str] = field(default_factory=set[str])
    """Looks that keep failing."""
    watched: set[str] = field(default_factory=set[str])
    """Looks that a watch repeats for this observer, who is told of any change."""
    made: dict[str, Made] = field(default_factory=dict[str, Made])
    told: JsonObject = field(default_factory=dict[str, object])
    """What others have worked out, by the key of that part of the plan."""

    def add_sight(self, key: str, sight: Sight) -> None:
        self.sights.setdefault(key, []).append(sight)
