"""Carries a plan out with no model and no latency, which shows whether the plan is right."""

import math
from collections.abc import Awaitable, Callable

import anyio

from ...environment.simulation.notifications import Level
from ...protocols.errors import ToolError
from ...protocols.world import World
from .observations import Look, Made, Observations, Sight
from .parts import Alarm, Need, Outline, Step, needs_of
from .plan import Solver, solve
from .progress import Progress
from .streams import Stream

POLL_SECONDS = 5.0
TRIES = 8
_INSTANT = 0.01


def play(solver: Solver, notifications: Level = "medium") -> Callable[[World], Awaitable[None]]:
    """An agent function. It raises if the solver finds no single answer."""

    async def agent(world: World) -> None:
        await _Player(solver, world, notifications).run()

    return agent


class _Player:
    def __init__(self, solver: Solver, world: World, level: Level) -> None:
        self._solver, self._world = solver, world
        self._seen = Observations(lambda app, function: f"{app}__{function}", level)
        self._messages: list[str] = []
        self._outline: Outline | None = None

    async def run(self) -> None:
        wake = math.inf
        while await self._listen(wake):
            wake = await self._act(self._outline) if self._outline else math.inf

    async def _listen(self, until: float) -> bool:
        seen = self._seen
        with anyio.move_on_after(max(_INSTANT, until - self._world.clock.now())):
            if (notice := await self._world.receive()) is None:
                return False
            if notice.from_user:
                self._messages.append(notice.text)
                seen.asked.append(notice.time)
                self._outline = Outline(solve(self._solver, self._messages, seen.asked[0]))
            else:
                seen.notices[str(len(seen.notices))] = notice
        return True

    async def _act(self, outline: Outline) -> float:
        """Do what is due, and say when to go on."""
        now = self._seen.now = self._world.clock.now()
        progress = Progress(outline, self._seen, now)
        needs = [(_time_for(need, now), need) for need in needs_of(progress.at("0"))]
        due = [need for time, need in needs if time <= now and not isinstance(need, Alarm)]
        looks = [need.look if isinstance(need, Stream) else need for need in due if isinstance(need, Look | Stream)]
        for look in {look.key: look for look in looks}.values():
            self._seen.add_sight(look.key, Sight(now, await self._call(look.tool, look.args)))
        for step in () if looks else (need for need in due if isinstance(need, Step)):
            if step.write.is_message_to_user and progress.errors:
                raise next(iter(progress.errors.values()))
            id, args = str(len(self._seen.made)), step.args or {}
            self._seen.made[id] = Made(id, now, step.tool, args, await self._call(step.tool, args))
        if not needs and progress.errors:
            raise next(iter(progress.errors.values()))
        return now if due else min((time for time, _ in needs if time > now), default=math.inf)

    async def _call(self, tool: str, args: dict[str, object]) -> object:
        for _ in range(TRIES - 1):
            try:
                return await self._world.call(tool, args)
            except ToolError as error:
                if error.kind == "invalid":
                    raise
        return await self._world.call(tool, args)


def _time_for(need: Need, now: float) -> float:
    match need:
        case Look():
            return need.at or now
        case Alarm():
            return need.time
        case Step(is_ready=True, due=due) if due and not due.steps:
            return due.time
        case Stream():
            if need.unread or need.needs_baseline:
                return now
            closes = need.closes if need.closes and need.closes > need.through else math.inf
            return closes if need.is_notified or not need.needs_reads else min(closes, need.looked + POLL_SECONDS)
        case _:
            return math.inf
