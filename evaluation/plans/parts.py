"""The parts of a plan at one moment: what each has come to, and what it is still waiting for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import TypeAlias

from ...protocols.base import Json, JsonObject
from .feeds import EachEvent
from .observations import Look
from .plan import Block, Loop, Plan, Write
from .streams import Change, Stream
from .values import ForEach, Node, Variable


class Open(Enum):
    PENDING = "not known yet"
    NEVER = "never to be known"


PENDING, NEVER = Open.PENDING, Open.NEVER


@dataclass(frozen=True)
class When:
    """The time of a moment, which may lie ahead."""

    time: float
    steps: "tuple[Step, ...]" = ()
    """The writes that have to be made first. With any, the time is a forecast."""
    is_sure: bool = True
    """False if an event may yet prevent it."""


@dataclass(eq=False)
class Step:
    """A write that has not been made."""

    key: str
    write: Write
    tool: str
    args: JsonObject | None = None
    due: When | None = None
    deadline: float | None = None
    is_ready: bool = False
    """Its arguments and its time are known, and nothing that has been seen stands against it."""
    is_fixed: bool = False
    """Its time doesn't move with the writes before it."""
    unless: "Part | None" = None
    """The event that would prevent it, if that has not happened."""
    is_in_doubt: bool = False
    """That event can still come in time."""


@dataclass(frozen=True)
class Alarm:
    """A time at which more will be known."""

    time: float
    steps: tuple[Step, ...] = ()
    """The writes that the time is a forecast from."""


@dataclass(frozen=True)
class LaterLook:
    """A read whose arguments or time are not known yet."""

    app: str


@dataclass(frozen=True)
class UserMessage:
    pass


Need: TypeAlias = Look | LaterLook | Step | Stream | Alarm | UserMessage


@dataclass
class Followed:
    """A feed's events so far."""

    stream: Stream
    events: list[Change]
    closed: When | None = None


@dataclass(eq=False)
class Part:
    """One node of the plan, for one item of each loop that it depends on."""

    key: str
    node: Node
    outcome: Json = PENDING
    inputs: "list[Part]" = field(default_factory=list["Part"])
    needs: list[Need] = field(default_factory=list[Need])
    """What it waits for itself, apart from its inputs."""
    is_settled: bool = False

    @property
    def is_pattern(self) -> bool:
        """It stands for the items that a loop has yet to get."""
        return "?" in self.key

    @property
    def step(self) -> Step | None:
        return next((need for need in self.needs if isinstance(need, Step)), None)

    @property
    def stream(self) -> Stream | None:
        return next((need for need in self.needs if isinstance(need, Stream)), None)

    def members(self) -> "Iterator[Part]":
        """This part, and the steps inside it."""
        yield self
        steps = self.node.steps if isinstance(self.node, Block) else []
        for part in self.inputs:
            if part.node in steps:
                yield from part.members()

    @property
    def is_behind(self) -> bool:
        """It is a feed in which something may have happened that is not understood yet."""
        stream = self.stream
        is_undecided = stream and stream.since is not None and self.outcome is PENDING
        return bool(stream and (stream.unread or stream.needs_baseline or is_undecided))


def unsettled(*parts: Part, skip: Callable[[Part], bool] = lambda part: False) -> Iterator[Part]:
    """Each open part among these and their inputs, once, and after its inputs."""
    visited: set[Part] = set()

    def visit(part: Part) -> Iterator[Part]:
        if not (part.is_settled or part in visited or skip(part)):
            visited.add(part)
            for other in part.inputs:
                yield from visit(other)
            yield part

    for part in parts:
        yield from visit(part)


def needs_of(*parts: Part, skip: Callable[[Part], bool] = lambda part: False) -> list[Need]:
    return [need for part in unsettled(*parts, skip=skip) for need in part.needs]


class Outline:
    """Numbers a plan's nodes, so that agents can name them to each other, and finds the loops that each is in."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.nodes: list[Node] = []
        self.numbers: dict[Node, int] = {}
        self.variables: dict[Node, tuple[Node, ...]] = {}
        self.lists: dict[Node, Node] = {}
        """What each loop's variable ranges over."""
        self._visit(plan.root)

    def _visit(self, node: Node) -> tuple[Node, ...]:
        if node not in self.numbers:
            self.numbers[node] = len(self.nodes)
            self.nodes.append(node)
            if isinstance(node, Loop | ForEach):
                self.lists[node.item] = node.over if isinstance(node, Loop) else node.items
            found = [variable for part in node.parts() for variable in self._visit(part)]
            if isinstance(node, Variable | EachEvent):
                found = [*self._visit(self.lists[node]), node]
            bound = node.item if isinstance(node, Loop | ForEach) else None
            self.variables[node] = tuple(variable for variable in dict.fromkeys(found) if variable is not bound)
        return self.variables[node]
