"""Values and moments that are not known when a plan is made.

A value is worked out only if a write needs it. One that rests on something that never happens is never known, and a
write that needs it is left out.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NoReturn, TypeAlias, cast

from ...protocols.base import Json, JsonObject

Function: TypeAlias = (
    Callable[[Json], Json]
    | Callable[[Json, Json], Json]
    | Callable[[Json, Json, Json], Json]
    | Callable[[Json, Json, Json, Json], Json]
)
"""Plain Python on JSON data. It may close over what the task's words say, and gets any other value as an argument."""


class Node:
    def parts(self) -> Iterator["Node"]:
        """The nodes that this one is made from."""
        return nodes_in(list(vars(self).values()))

    def __bool__(self) -> NoReturn:
        raise TypeError("This is not known while the plan is made. Use plan.only_if, or pass it to compute.")

    def __format__(self, spec: str) -> NoReturn:
        raise TypeError("This is not known while the plan is made. Use formatted('{}', value).")


def nodes_in(data: Json) -> Iterator[Node]:
    if isinstance(data, Node):
        yield data
    elif isinstance(data, dict | list | tuple):
        for item in cast(JsonObject, data).values() if isinstance(data, dict) else cast("list[Json]", data):
            yield from nodes_in(item)


class Value(Node):
    __iter__ = None

    def __getitem__(self, key: str | int) -> "Value":
        return self.map(lambda whole: whole[key])

    def map(self, function: Function, *others: Json, free_text: bool = False) -> "Value":
        return compute(function, self, *others, free_text=free_text)

    def where(self, test: Function, *others: Json, free_text: bool = False) -> "Value":
        """The items of this list for which `test(item, *others)` holds."""
        holds = cast("Callable[..., Json]", test)

        def sift(items: list[Json], known: list[Json]) -> list[Json]:
            return [item for item in items if holds(item, *known)]

        return Sifted(sift, (self, others), free_text)

    def only(self) -> "Value":
        """The one item of this list."""
        return self.map(the)

    def each(self, look_up: Callable[["Value"], Json]) -> "Value":
        """A list with a value for each item of this one, where that value takes a look-up of its own."""
        item = Variable()
        return ForEach(self, item, look_up(item))


def the(matches: Json) -> Json:
    """A second match means that the task is ambiguous, which must not go unnoticed."""
    found = list(matches)
    if len(found) != 1:
        raise LookupError(f"one should fit, and {len(found)} do: {found}"[:500])
    return found[0]


@dataclass(eq=False)
class Computed(Value):
    function: Callable[..., Json]
    inputs: tuple[Json, ...]
    free_text: bool


class Sifted(Computed):
    """A few items of a list that may be long."""


def compute(function: Function, *inputs: Json, free_text: bool = False) -> Value:
    """`function(*inputs)`, once the values among the inputs are known, in lists and dicts too.

    `free_text` marks a function that stands for understanding what someone wrote, which only a model can do.
    """
    return Computed(function, inputs, free_text)


def formatted(template: str, *inputs: Json) -> Value:
    return compute(lambda known: template.format(*known), inputs)


@dataclass(eq=False)
class Variable(Value):
    """Each item of a list in turn."""


@dataclass(eq=False)
class ForEach(Value):
    items: Value
    item: Variable
    value: Json


@dataclass(eq=False)
class Read(Value):
    """What one read returns, as soon as its arguments are known, or else at a moment."""

    app: str
    function: str
    args: JsonObject
    at: "Moment | None" = None


@dataclass(eq=False)
class Pages(Value):
    """The records of every page of a read that takes an `offset`."""

    app: str
    function: str
    args: JsonObject
    field: str
    """Where a page holds its records. Empty if the page is itself the list."""
    size: int = 10
    enough: Callable[[Json], Json] | None = None
    """Says, of the records so far, that no further page is needed."""


@dataclass(eq=False)
class Sought(Value):
    """A value that is known in advance, and may be used only once a look-up has shown it or all have been tried."""

    value: str
    places: tuple[Value, ...]
    after: "Moment"
    """When the user asks for it. No look-up can begin sooner."""


class Moment(Node):
    def __add__(self, seconds: float) -> "Moment":
        return Later(self, seconds)

    @property
    def happened(self) -> Value:
        """True once it has, and False once it no longer can."""
        return Happened(self)


@dataclass(eq=False)
class Happened(Value):
    moment: Moment


@dataclass(eq=False)
class Asked(Moment):
    """When a message of the user's came."""

    number: int


@dataclass(eq=False)
class OnTheClock(Moment):
    time: float


@dataclass(eq=False)
class Later(Moment):
    moment: Moment
    seconds: float


@dataclass(eq=False)
class Latest(Moment):
    moments: tuple[Moment, ...]


@dataclass(eq=False)
class Earliest(Moment):
    moments: tuple[Moment, ...]


def on_the_clock(timestamp: float) -> Moment:
    return OnTheClock(timestamp)


def latest(*moments: Moment) -> Moment:
    """When all have happened. Never, if one of them never does."""
    return moments[0] if len(moments) == 1 else Latest(moments)


def earliest(*moments: Moment) -> Moment:
    """When the first has happened."""
    return moments[0] if len(moments) == 1 else Earliest(moments)
