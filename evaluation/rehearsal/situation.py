"""One agent's share of the plan at one moment: what is open, how soon it is needed, and who can do it."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

from ...protocols.base import Json
from ...protocols.model import ModelRequest, ToolCall
from ...teams.context.rendering import present
from ..plans.observations import Look
from ..plans.parts import Outline, Part, Step, unsettled
from ..plans.progress import Progress
from .first_minute import ON_TIME, wanted_from
from .memory import EXPERT, Memory

CALLS_TO_DELEGATE = 3
"""From a delegation to the write that needs its look-up: a read, a report, and the writer's own call."""


def call(name: str, /, **args: Json) -> ToolCall:
    return ToolCall(name=name, args=present(**args))


def stamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).isoformat()


@dataclass
class Timer:
    """A schedule: one that is set already, or one of this reply."""

    steps: list[Step]
    time: float
    """Of its last firing."""
    start: "str | Timer" = ""
    delay: float = 0.0
    every: float | None = None
    stop_on: Json = None
    set_as: str | None = None
    wakes: bool = False

    @property
    def id(self) -> str:
        return self.set_as or f"write {','.join(step.key for step in self.steps)}"


class Situation:
    def __init__(
        self, outline: Outline, memory: Memory, request: ModelRequest, now: float, latency: float, ready: float = 0.0
    ) -> None:
        """With `ready`, a program should take over at that time, and this agent only bridges the wait for it."""
        self.outline, self.is_bridging = outline, bool(ready)
        self.memory, self.seen, self.brief = memory, memory.seen, memory.brief
        self.tools = {tool.name for tool in request.tools}
        self.has_orders = "schedule" in self.tools
        self.latency, self.landing = latency, now + latency
        self.progress = Progress(outline, self.seen, self.landing)
        keys = (*self.brief.feeds, *self.brief.goals) if self.brief else ("0",)
        self.horizon = max(ready, now + ON_TIME * (now > ready)) if ready else math.inf
        """Nothing that it sets going lasts beyond this."""
        if ready:
            keys = [key for key, time in wanted_from(outline, self.seen.asked[0]).items() if time < self.horizon]
        self.goals = [self.progress.at(key) for key in keys]
        self.open_tasks = [task["id"] for task in memory.status.open_tasks]
        self.open_orders = [order["id"] for order in memory.status.orders]
        briefs = [memory.given[id] for id in self.open_tasks if id in memory.given]
        self.handed_out = {key for brief in briefs for key in (brief.feeds if brief.read_after else ())}
        self.handed_out |= {key for brief in briefs if not brief.feeds for key in brief.goals}
        self.open = list(unsettled(*self.goals, skip=lambda part: part.key in self.handed_out))
        self.steps = [step for part in self.open if not part.is_pattern and (step := part.step)]
        self.triggered = [step.key for step in self.steps if step.due]
        if self.is_lookout:
            self._keep_to_reactions()
        self.timers: dict[Step, Timer | None] = {}
        """The writes that this agent has in hand. Those with no timer are made when this reply lands."""
        self.reading: set[str] = set()
        """The looks that it has in hand."""
        self.wake_at = math.inf
        """When its next call must begin."""
        if ready:
            self._keep_to_the_bridge(ready)

    @property
    def is_lookout(self) -> bool:
        return bool(self.brief and self.brief.feeds)

    def _keep_to_reactions(self) -> None:
        assert self.brief
        given = {member.key for goal in self.goals for member in goal.members()} - self.memory.left
        self.steps = [
            step
            for step in self.steps
            if step.key in given and step.due and step.due.time <= self.landing and not step.unless
            if step.tool in self.tools or self.holder(step.write.app)
        ]
        wanted = set(unsettled(*(self.progress.parts[step.key] for step in self.steps)))
        self.open = [part for part in self.open if part.key in self.brief.feeds or (part in wanted and not part.stream)]

    def _keep_to_the_bridge(self, ready: float) -> None:
        """A program that is overdue may land at any moment, so then no write is scheduled ahead."""
        is_overdue = self.seen.now > ready
        last = self.landing + 1 if is_overdue else ready - 1
        later = [step for step in self.steps if step.due and max(step.due.time, self.landing) > last]
        self.steps = [step for step in self.steps if step not in later]
        self.wake_by(self.horizon + 1)
        for due in (step.due for step in later if is_overdue and step.due and not step.due.steps):
            self.wake_by(due.time - self.latency)

    def wake_by(self, time: float) -> None:
        self.wake_at = min(self.wake_at, time)

    def can_make(self, step: Step) -> bool:
        return "message_user" in self.tools if step.write.is_message_to_user else step.tool in self.tools

    def can_order(self, app: str, tool: str) -> bool:
        """Whether this agent's orders may call a tool."""
        staff = self.memory.staff
        is_below = app not in staff.closed and any(app in apps for apps in staff.executors.values())
        return self.has_orders and (tool in self.tools or is_below)

    def holder(self, *apps: str) -> str | None:
        """The executor, or the tool of the app agent, that has all these apps."""
        if len(apps) == 1 and apps[0] + EXPERT in self.tools:
            return apps[0] + EXPERT
        return next((name for name, own in self.memory.staff.executors.items() if set(apps) <= set(own)), None)

    def needed_by(self, step: Step) -> float:
        """When the words want a write. One that waits for an event may be wanted at any moment."""
        if step.write.at is None:
            return step.deadline or math.inf
        if step.due:
            return step.due.time
        feeds = [part for part in unsettled(self.progress.parts[step.key]) if part.stream and part.stream.since]
        if any(part.is_behind and part.stream and not part.stream.needs_baseline for part in feeds):
            return self.seen.now
        return self.seen.now + ON_TIME if feeds else math.inf

    @cached_property
    def urgency(self) -> dict[Part, float]:
        """For each open part, when the first write that rests on it is wanted."""
        timed = [(self.needed_by(step), part) for part in self.open if (step := part.step)]
        urgency: dict[Part, float] = {}
        for time, root in sorted(timed, key=lambda pair: pair[0]):
            urgency.update(dict.fromkeys(unsettled(root, skip=urgency.__contains__), time))
        return urgency

    def is_pressed(self, part: Part) -> bool:
        """Delegating this look-up would make a write late."""
        return self.urgency.get(part, math.inf) < self.landing + CALLS_TO_DELEGATE * self.latency

    @property
    def looks(self) -> list[tuple[Part, Look]]:
        """The most urgent first."""
        found = [(part, need) for part in self.open for need in part.needs if isinstance(need, Look)]
        return sorted(found, key=lambda pair: pair[1].at or self.urgency.get(pair[0], math.inf))

    @cached_property
    def is_timed(self) -> bool:
        steps = (step for part in self.open if (step := part.step))
        return any(step.write.at is not None or step.write.by is not None for step in steps)
