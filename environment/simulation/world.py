"""Plays a scenario against an agent, on the current clock."""

import itertools
import random
from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import UTC, tzinfo
from typing import Any, Literal, TypeAlias

import anyio
import anyio.lowlevel

from ...protocols.base import Json, JsonObject
from ...protocols.clock import Clock, current_clock
from ...protocols.errors import OnbeatError, ToolError
from ...protocols.events import Action, Event, Fault, Sent
from ...protocols.messages import USER, WORLD, Envelope, Notice
from ...protocols.world import SEND_TO_USER, AppInfo, TurnGate, World
from ..app import Operation
from ..file_content import FileContent
from ..instances import external_files
from ..phone import AppCrash, Phone, suggest
from ..scenarios.placeholders import resolve
from ..scenarios.scenario import SYSTEM_APP, Scenario, ScenarioEvent
from ..validation import check_structure
from ..values import to_plain
from .conditions import Conditions
from .inbox import Inbox
from .noise import stray_events
from .notifications import notice_for
from .offer import Offer
from .people import Connect, People
from .reference import failed_checks
from .timeline import Timeline

EndReason: TypeAlias = Literal["answered", "duration", "refused", "returned", "fault"]

# Calls take no simulated time, so an agent that polls without sleeping would never reach the end.
MAX_CALLS_AT_ONE_INSTANT = 100_000
_STEPS_TO_WIND_DOWN = 50
_WAIT = f"{SYSTEM_APP}__wait_for_notification"


class Simulation:
    """One run of a scenario. Make it before the clock starts, since that may fetch file content."""

    def __init__(
        self,
        scenario: Scenario,
        conditions: Conditions | None = None,
        seed: int = 0,
        gate: TurnGate | None = None,
        on_event: Callable[[Event], None] | None = None,
        connect: Connect | None = None,
    ) -> None:
        """Without a `gate`, each message to the user opens the next turn. `connect` gives the people their models."""
        self.events: list[Event] = []
        self.end_reason: EndReason | None = None
        self._scenario = scenario
        self._conditions = conditions or Conditions()
        self._seed = seed
        self._gate = gate
        self._on_event = on_event
        self._graph = check_structure(scenario)
        self._offer = Offer(scenario, self._conditions)
        noise = self._conditions.noise
        self._background = [
            *scenario.background,
            *stray_events(scenario, noise.events_per_minute if noise else 0, seed),
        ]
        files = FileContent(self._conditions.files)
        files.prefetch(external_files(scenario.apps))
        self._phone = Phone(scenario, lambda: self._time, files)
        self._people = People(scenario.people, self._phone, connect, self._record)
        self._answer_ids: set[str] = set()
        self._time = scenario.start_time  # of the latest action
        self._log: list[Action] = []
        self._by_id: dict[str, Action] = {}
        self._ids = (key for number in itertools.count(1) if (key := f"agent-{number}") not in self._graph.events)
        self._dice: dict[str, random.Random] = {}
        self._calls_now = 0
        self._turns_ended = 0
        self._turns_judged = 0
        self._ended_at: list[int] = []  # the log's length at the end of each turn
        self._started = False

    @property
    def apps(self) -> Mapping[str, Any]:
        """The app objects by name."""
        return self._phone

    def offered_name(self, app: str, function: str) -> str:
        """The tool name that the agent sees, which noise may have changed."""
        return self._offer.names.get((app, function), f"{app}__{function}")

    def failed_state_checks(self) -> list[str]:
        return failed_checks(self._scenario.final, self._phone)

    def close(self) -> None:
        """Let go of the apps and the scenario."""
        self._phone.close()
        del self._phone, self._scenario, self._people

    async def run(self, agent: Callable[[World], Awaitable[object]]) -> None:
        """Run until the last turn's message, the duration, a refused gate or the agent's return."""
        self._begin()
        failure: Exception | None = None
        agent_done = False
        zone = self._phone.zone or UTC

        async def play() -> None:
            nonlocal failure, agent_done
            try:
                await agent(
                    _World(self._clock, zone, self._offer.apps, self._check, self._call, self._receive, self._note)
                )
            except Exception as error:
                if not (self.end_reason and _is_tool_error(error)):  # a call that came too late is no crash
                    failure = error
            agent_done = True
            self._end("returned")

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(play)
            try:
                await self._drive()
            except Exception as error:
                failure = error
                self._end("fault")
            for _ in range(_STEPS_TO_WIND_DOWN):  # so that the agent can record its last receipt
                if not agent_done:
                    await anyio.lowlevel.checkpoint()
            tasks.cancel_scope.cancel()
        if failure:
            raise failure

    def _begin(self) -> None:
        if self._started:
            raise OnbeatError("A Simulation runs once. Make another for the next run.")
        self._started = True
        self._clock = current_clock()
        self._time = self._clock.now()
        self._deadline = round(self._time + self._scenario.duration, 6)
        self._timeline = Timeline(self._graph, self._background, self._time, self._time - self._scenario.start_time)
        self._inbox = Inbox()
        self._changed = anyio.Event()
        self._catch_up()

    async def _drive(self) -> None:
        while not self.end_reason:
            if self._turns_judged < self._turns_ended:
                await self._open_next_turn()
            elif self._clock.now() >= self._deadline:
                self._catch_up()
                self._end("duration")
            else:
                wait = round(min(self._timeline.next_due, self._deadline) - self._clock.now(), 6)
                with anyio.move_on_after(wait):
                    await self._changed.wait()
                self._catch_up()

    def _wake(self) -> None:
        self._changed.set()
        self._changed = anyio.Event()

    def _end(self, reason: EndReason) -> None:
        if not self.end_reason:
            self.end_reason = reason
            self._inbox.close()
            self._wake()

    async def _open_next_turn(self) -> None:
        turn = self._turns_judged
        matches: dict[str, str] | None = {}
        if self._gate:
            try:
                matches = await self._gate(turn, self._log[: self._ended_at[turn]])
            except Exception as error:
                self._fault("crash", f"The gate after turn {turn + 1} broke: {type(error).__name__}: {error}")
                return self._end("fault")
        if matches is None:
            return self._end("refused")
        matched = {key: self._by_id[action] for key, action in matches.items() if action in self._by_id}
        self._timeline.turn_ended(turn, self._clock.now(), matched)
        self._turns_judged += 1
        self._catch_up()
        self._wake()

    def _catch_up(self) -> None:
        """Run what is due, so that the world always moves before the agent at the same instant."""
        now = self._clock.now()
        while not self.end_reason and self._timeline.next_due <= min(now, self._deadline):
            self._time, event = self._timeline.pop()
            self._happen(event)
        if now > self._deadline:
            self._end("duration")

    def _happen(self, event: ScenarioEvent) -> None:
        operation = self._phone.operations(event.app)[event.function]
        is_answer = event.id in self._answer_ids  # whose text is never a placeholder
        args, result, error = event.args if is_answer else resolve(event.args, self._timeline.results), None, None
        try:
            args = operation.bind(args, self._phone.zone)
            result = self._timeline.results[event.id] = self._invoke(event.app, operation, args)
        except ToolError as failure:
            error = str(failure)
        source = "noise" if event.id not in self._graph.events else "user" if event.kind == "user" else "env"
        call: JsonObject = {"app": event.app, "function": event.function, "args": args}
        action = self._add(Action(time=self._time, id=event.id, source=source, result=result, error=error, **call))
        self._timeline.happened(event.id, self._time)
        if notice := notice_for(action, operation, self._conditions.notifications):
            sender, key = USER if notice.from_user else WORLD, f"notice-{self._inbox.count + 1}"
            envelope = Envelope(id=key, sender=sender, recipient="planner", time=self._time, message=notice)
            self._record(Sent(time=self._time, envelope=envelope))
            self._inbox.put(notice)

    def _invoke(self, app: str, operation: Operation, args: JsonObject) -> Json:
        try:
            return self._phone.invoke(app, operation, args)
        except AppCrash as crash:
            self._fault("crash", str(crash))
            raise ToolError(f"{app} broke down while it handled the call.", "unknown") from crash

    def _find(self, tool: str) -> tuple[str, Operation]:
        if tool not in self._offer.tools:
            raise ToolError(f"There is no tool '{tool:.100}'. {suggest(tool, self._offer.tools)}", "invalid")
        return self._offer.tools[tool]

    def _check(self, tool: str, args: JsonObject) -> JsonObject:
        return self._find(tool)[1].bind(args, self._phone.zone)

    async def _call(self, tool: str, args: JsonObject, agent: str) -> Json:
        await anyio.lowlevel.checkpoint()
        self._start_call()
        app, operation = self._find(tool)
        result, failure = None, None
        try:
            args = operation.bind(args, self._phone.zone)
            self._maybe_fail(app, operation)
            result = None if tool == _WAIT else self._invoke(app, operation, args)
        except ToolError as error:
            failure = error
        asked = await self._ask_people(app, operation.name, args, result) if operation.writes and not failure else ()
        action = Action(
            time=self._time,
            id=next(self._ids),
            source="agent",
            agent=agent,
            app=app,
            function=operation.name,
            args=_loggable(args) if failure else args,
            writes=operation.writes,
            result=to_plain(result) if operation.writes else None,
            error=None if failure is None else str(failure),
            asked=asked or None,
        )
        self._add(action)
        if failure:
            raise failure
        if tool == _WAIT:
            return await self._inbox.wait(args.get("timeout") or 0)
        if tool != SEND_TO_USER and operation.writes:
            self._after_write(action)
        elif tool == SEND_TO_USER and not asked:
            await self._end_turn()
        return result

    async def _ask_people(self, app: str, function: str, args: JsonObject, result: Json) -> tuple[str, ...]:
        if not self._scenario.people:
            return ()
        answers: dict[str, ScenarioEvent] = {}
        with anyio.CancelScope(shield=True):  # the write is made, so it must reach the log
            answers = await self._people.answers_to(app, function, args, result)
        for answer in answers.values():
            self._answer_ids.add(answer.id)
            self._timeline.add(answer, self._clock.now())
            self._wake()
        return tuple(answers)

    def _start_call(self) -> None:
        self._catch_up()
        self._calls_now = self._calls_now + 1 if self._clock.now() == self._time else 0
        if self._calls_now > MAX_CALLS_AT_ONE_INSTANT and not self.end_reason:
            self._fault("limit", f"{MAX_CALLS_AT_ONE_INSTANT:,} calls with no time passing. Sleep between polls.")
            self._end("fault")
        if self.end_reason:
            raise ToolError("The episode is over.")
        self._time = self._clock.now()

    def _maybe_fail(self, app: str, operation: Operation) -> None:
        if not (noise := self._conditions.noise):
            return
        # Dice for each tool, so that teams which make different calls elsewhere still meet the same failures.
        if (key := f"{app}__{operation.name}") not in self._dice:
            self._dice[key] = random.Random(f"{self._seed}/{self._scenario.id}/{key}")
        if self._dice[key].random() < noise.failure_rate:
            raise ToolError("The service is briefly unavailable, and the call had no effect. Try it again.")

    def _after_write(self, action: Action) -> None:
        next_due = self._timeline.next_due
        self._timeline.agent_wrote(action, self._turns_ended)
        if self._timeline.next_due != next_due:
            self._wake()

    async def _end_turn(self) -> None:
        self._turns_ended += 1
        self._ended_at.append(len(self._log))
        if (ended := self._turns_ended) >= self._graph.turns:
            return self._end("answered")
        self._wake()
        while self._turns_judged < ended and not self.end_reason:
            await self._changed.wait()

    async def _receive(self) -> Notice | None:
        await anyio.lowlevel.checkpoint()
        self._catch_up()
        return await self._inbox.receive()

    def _add(self, action: Action) -> Action:
        self._log.append(action)
        self._by_id[action.id] = action
        self._record(action)
        return action

    def _fault(self, kind: Literal["crash", "limit"], detail: str) -> None:
        self._record(Fault(time=self._clock.now(), agent=WORLD, kind=kind, detail=detail))

    def _note(self, event: Event) -> None:
        if isinstance(event, Action):
            raise OnbeatError("Only the world records actions, since verdicts rest on them. Use world.call().")
        self._record(event)

    def _record(self, event: Event) -> None:
        self.events.append(event)
        if self._on_event:
            self._on_event(event)


def _is_tool_error(error: Exception) -> bool:
    return ExceptionGroup("", [error]).split(ToolError)[1] is None


def _loggable(args: object) -> JsonObject:
    try:
        copy = to_plain(args)
    except ValueError:
        copy = None
    return copy if type(copy) is dict else {}  # pyright: ignore[reportUnknownVariableType]


class _World(World):
    """Holds plain functions and data, so that no attribute leads an agent to the scenario and its oracle."""

    def __init__(
        self,
        clock: Clock,
        timezone: tzinfo,
        apps: Sequence[AppInfo],
        check: Callable[[str, JsonObject], JsonObject],
        call: Callable[[str, JsonObject, str], Awaitable[Json]],
        receive: Callable[[], Awaitable[Notice | None]],
        record: Callable[[Event], None],
    ) -> None:
        self._clock = clock
        self._timezone = timezone
        self._apps = apps
        self._check: Callable[[str, JsonObject], JsonObject] = lambda tool, args: check(tool, args)
        self._call: Callable[[str, JsonObject, str], Awaitable[Json]] = lambda tool, args, who: call(tool, args, who)
        self._receive = lambda: receive()
        self._record: Callable[[Event], None] = lambda event: record(event)

    @property
    def clock(self) -> Clock:
        return self._clock

    @property
    def timezone(self) -> tzinfo:
        return self._timezone

    @property
    def apps(self) -> Sequence[AppInfo]:
        return self._apps

    def check(self, tool: str, args: JsonObject) -> JsonObject:
        return self._check(tool, args)

    async def call(self, tool: str, args: JsonObject | None = None, *, agent: str = "agent") -> Json:
        return await self._call(tool, {} if args is None else args, agent)

    async def receive(self) -> Notice | None:
        return await self._receive()

    def record(self, event: Event) -> None:
        self._record(event)
