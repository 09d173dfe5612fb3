"""Gets one reply for one step, in time: routing, handing up, racing and falling back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random

import anyio
from anyio.abc import TaskGroup

from ...models.metering import complete_whole, metered
from ...protocols.clock import REAL_CLOCK, Clock
from ...protocols.context import current_context
from ...protocols.errors import InputError, ModelError
from ...protocols.events import CallOutcome, Tier
from ...protocols.items import Item, Note
from ...protocols.logs import log
from ...protocols.model import ChatMessage, Effort, Model, ModelReply, ModelRequest, Tool
from ..context.rendering import render
from ..spec.routing import Route, Router, Step, StepKind
from ..spec.team import Mechanism
from .hand_up import HAND_UP, HAND_UP_AND_OPEN, NO_HAND_UP, PLAN_IS_YOURS, HandUp, OpeningMoves, read_hand_up
from .health import Health

RACE_MARGIN = 1.5
"""A racer starts this many of its usual latencies before the deadline."""
RECENT_MESSAGES = 6
TOKENS_PER_SECOND = 80
FEWEST_TOKENS = 2048
"""A cap below this cuts reasoning models off before they have said anything."""


@dataclass(slots=True)
class Candidate:
    tier: Tier
    model: Model
    health: Health
    is_named: bool = True
    """The team gave a name for it, not an object."""


@dataclass(slots=True)
class StepRequest:
    """One step's question to the models."""

    messages: Sequence[ChatMessage]
    tools: Sequence[Tool]
    deadline: float
    """When the reply should be there. The fast model may move it, up to `limit`."""
    limit: float = math.inf
    """The deadline of the task, which nothing moves."""
    agent: str = ""
    kind: StepKind = "task"
    errors: int = 0
    tokens_left: float = math.inf
    on_text: Callable[[str], None] | None = None
    patience: float = math.inf
    """The most that a step may take when nothing is due."""
    has_status: bool = False
    """The messages end with the time, which a later call must be told has moved on."""
    is_routine: bool = False
    route: Route | None = None
    """Settled already, by a hand-up with opening moves."""

    def move_deadline(self, deadline: float) -> None:
        self.deadline = deadline


@dataclass(slots=True, eq=False)
class ModelCall:
    candidate: Candidate
    request: ModelRequest
    reason: str
    began: float
    deadline: float
    id: str = ""
    reply: ModelReply | None = None
    error: Exception | None = None
    opening: OpeningMoves | None = None
    """Its other calls are opening moves, and the deep model's step is to follow them."""


class CallLog:
    """Hears of every call. The call that wins is not ended here: only the agent knows what became of it."""

    def routed(self, step: Step) -> None: ...

    def started(self, call: ModelCall) -> str:
        """Returns the call's id."""
        return ""

    async def complete(self, call: ModelCall) -> ModelReply:
        model, resolves = call.candidate.model, not call.candidate.is_named
        return await metered(model.name, call.request, lambda sent: complete_whole(model, sent, resolves=resolves))

    def ended(self, call: ModelCall, outcome: CallOutcome) -> None: ...


@dataclass
class Thinker:
    """The models of one role, and the rules for using them."""

    role: str
    plans: bool
    clock: Clock
    main: Candidate
    """The only model, or the deep one."""
    fast: Candidate | None
    fallback: Candidate | None
    router: Router
    uses: Callable[[Mechanism], bool]
    parallel_calls: bool = True
    chance: Random = field(default_factory=Random)

    async def think(self, ask: StepRequest, log: CallLog) -> ModelCall:
        """The one call whose reply is to be acted on. Every other call has been closed."""
        calls = _StepCalls(self, ask, log)
        try:
            result = await (calls.walk_over() if self.fast is None and self.fallback is None else calls.hold())
            if isinstance(result, Exception):
                raise result
            calls.open.remove(result)
            return result
        finally:
            for call in calls.open:
                call.candidate.health.was_cut(self.clock.now() - call.began)
                log.ended(call, "cut")

    def route(self, ask: StepRequest, fast: Candidate, log: CallLog) -> Route:
        now = self.clock.now()
        step = Step(
            role=self.role,
            plans=self.plans,
            kind=ask.kind,
            seconds_left=ask.deadline - now,
            fast_seconds=fast.health.seconds,
            deep_seconds=self.main.health.seconds,
            errors=ask.errors,
            fast_failing=self.uses("fallback") and fast.health.is_failing,
            deep_failing=self.uses("fallback") and self.main.health.is_failing,
            chance=self.chance.random(),
            routine=ask.is_routine,
            task=current_context().task,
            messages=tuple(message for message in ask.messages[-RECENT_MESSAGES:] if message.role != "system"),
        )
        log.routed(step)
        route = self.router(step)
        if getattr(route, "tier", None) not in ("fast", "deep"):
            raise InputError(f"The router returned {route!r}. It must return Route('fast') or Route('deep').")
        return route


class _StepCalls:
    """The calls of one step."""

    def __init__(self, thinker: Thinker, ask: StepRequest, log: CallLog) -> None:
        self._thinker, self._ask, self._log = thinker, ask, log
        self._clock, self._began = thinker.clock, thinker.clock.now()
        self.open: list[ModelCall] = []
        self._landed: list[ModelCall] = []
        self._signal: anyio.Event | None = None
        self._may_race = self._offers_hand_up = self._may_hand_up = False
        self._spares: list[Candidate] = []
        self._racer: tuple[float, Candidate] | None = None
        self._speaker: ModelCall | None = None

    async def hold(self) -> ModelCall | Exception:
        result: ModelCall | Exception = RuntimeError("the step was cut short")
        async with anyio.create_task_group() as group:
            result = await self._referee(group)
            group.cancel_scope.cancel()
        return result

    async def _referee(self, group: TaskGroup) -> ModelCall | Exception:
        try:
            self._launch(group, *self._opening())
        except Exception as error:  # a user's router; kept out of the task group's exception group
            return error
        while True:
            call = await self._next_landed()
            if call is None:
                assert self._racer
                racer = self._racer[1]
                self._launch(group, racer, f"racing {self.open[0].candidate.tier}, which has not answered yet")
            elif call.error:
                if failure := self._recover(group, call):
                    return failure
            elif (hand_up := self._hands_up(call)) and not self._opens(call, hand_up):
                self._hand_up(group, call, hand_up.due_in)
            else:
                return call

    async def walk_over(self) -> ModelCall | Exception:
        call = self._prepare(self._thinker.main, "the role's only model")
        await self._make(call)
        if call.error:
            self._close(call, "failed")
        return call.error or call

    def _opening(self) -> tuple[Candidate, str]:
        thinker = self._thinker
        first, reason = thinker.main, "the role's only model"
        self._may_race = True
        if thinker.fast:
            route = self._ask.route or thinker.route(self._ask, thinker.fast, self._log)
            first, reason = thinker.fast if route.tier == "fast" else thinker.main, route.reason
            self._may_race = not route.final
            self._offers_hand_up = (not route.final or bool(self._ask.route)) and thinker.uses("hand_up")
            longest = min(self._ask.patience, self._ask.limit - self._clock.now())
            has_time = thinker.main.health.seconds < longest
            self._may_hand_up = self._offers_hand_up and has_time and not self._ask.route
        if thinker.uses("fallback"):
            others = [thinker.fast, thinker.fallback, thinker.main]
            # The first choice comes round again at the end, and then gets all its retries.
            self._spares = [*(other for other in others if other and other is not first), first]
            if thinker.fallback and first.health.is_failing:
                self._spares.remove(thinker.fallback)
                return thinker.fallback, f"{first.model.name} is failing"
        return first, reason

    def _launch(self, group: TaskGroup, candidate: Candidate, reason: str) -> None:
        group.start_soon(self._make, self._prepare(candidate, reason))
        self._racer = self._plan_racer() if len(self.open) == 1 else None

    def _plan_racer(self) -> tuple[float, Candidate] | None:
        thinker, leader = self._thinker, self.open[0]
        if leader.candidate is thinker.main and thinker.fast and thinker.uses("racing") and self._may_race:
            return self._ask.deadline - RACE_MARGIN * thinker.fast.health.seconds, thinker.fast
        if thinker.fallback and leader.candidate is not thinker.fallback:
            # A provider that hangs is failing too, but one that is merely as slow as usual is not.
            overdue = leader.began + 2 * leader.candidate.health.seconds
            return max(overdue, self._ask.deadline - RACE_MARGIN * thinker.fallback.health.seconds), thinker.fallback
        return None

    def _prepare(self, candidate: Candidate, reason: str) -> ModelCall:
        ask, now = self._ask, self._clock.now()
        messages, tools = ask.messages, ask.tools
        notes: list[str] = []
        if candidate.tier == "fast" and self._offers_hand_up:
            # The tool stays on offer even when it can't be used, so that the cached prefix holds.
            tools = (*tools, HAND_UP_AND_OPEN if self._thinker.uses("programs") else HAND_UP)
            notes += [] if self._may_hand_up or (ask.route and ask.route.final) else [NO_HAND_UP]
        if candidate.tier == "fast" and ask.route and ask.route.tier == "deep":
            notes.append(PLAN_IS_YOURS)
        if ask.has_status and now - self._began >= 1:
            left = max(0, ask.deadline - now)
            notes.append(f"{now - self._began:.0f} s have passed since that status. Reply within {left:.0f} s.")
        if notes:
            note = Note(text=" ".join(notes), no_hand_up=NO_HAND_UP in notes)
            messages = (*messages, render([Item(message=note)]))
        effort, tokens = self._caps(candidate, ask.deadline - now)
        request = ModelRequest(
            messages=messages,
            tools=tools,
            agent=ask.agent,
            parallel_calls=self._thinker.parallel_calls,
            max_effort=effort,
            max_tokens=tokens,
            deadline=None if math.isinf(ask.limit) else ask.limit,
            attempts=1 if self._spares else None,
            on_text=ask.on_text and (lambda text: self._speak(call, text)),
        )
        call = ModelCall(candidate, request, reason, now, ask.deadline)
        self.open.append(call)
        call.id = self._log.started(call)
        return call

    def _speak(self, call: ModelCall, text: str) -> None:
        self._speaker = self._speaker if self._speaker in self.open else call
        if self._speaker is call and self._ask.on_text:
            self._ask.on_text(text)

    def _caps(self, candidate: Candidate, slack: float) -> tuple[Effort | None, int | None]:
        effort: Effort | None = None
        tokens = self._ask.tokens_left
        room = slack / max(candidate.health.seconds, 0.1)
        if room < 2 and self._thinker.uses("effort_caps"):
            effort = "medium" if room >= 1.25 else "low"
            if not self._ask.errors:  # the cap may be what spoiled the last reply
                tokens = min(tokens, slack * TOKENS_PER_SECOND)
        return effort, None if math.isinf(tokens) else max(int(tokens), FEWEST_TOKENS)

    async def _make(self, call: ModelCall) -> None:
        try:
            call.reply = await self._log.complete(call)
            call.candidate.health.answered(self._clock.now() - call.began)
        except Exception as error:
            call.error = error
        self._landed.append(call)
        if self._signal:
            self._signal.set()

    async def _next_landed(self) -> ModelCall | None:
        """None when it is time to start the racer."""
        if not self._landed:
            self._signal = anyio.Event()
            with anyio.move_on_after(self._racer and self._racer[0] - self._clock.now()):
                await self._signal.wait()
        return self._landed.pop(0) if self._landed else None

    def _close(self, call: ModelCall, outcome: CallOutcome) -> None:
        self.open.remove(call)
        self._log.ended(call, outcome)

    def _recover(self, group: TaskGroup, call: ModelCall) -> Exception | None:
        self._close(call, "failed")
        if not isinstance(call.error, ModelError) or call.error.kind == "overflow":
            return call.error
        if call.error.kind == "rate_limit" and self._clock is not REAL_CLOCK:
            # An account's quota says nothing of a team, and another model's answer would be scored as this one's.
            self._spares = [call.candidate] if call.request.attempts else []
        else:
            call.candidate.health.failed()
            self._may_hand_up &= call.candidate is not self._thinker.main
        busy = [other.candidate for other in self.open]
        spare = next((spare for spare in self._spares if all(spare is not other for other in busy)), None)
        if spare is None:
            return None if self.open else call.error
        self._spares.remove(spare)
        if spare is not call.candidate:
            log.warning("falling back", agent=self._ask.agent, failed=call.candidate.model.name, to=spare.model.name)
        self._launch(group, spare, f"{call.candidate.model.name} failed: {call.error.kind}")
        return None

    def _hands_up(self, call: ModelCall) -> HandUp | None:
        assert call.reply
        return read_hand_up(call.reply) if call.candidate.tier == "fast" and self._may_hand_up else None

    def _opens(self, call: ModelCall, hand_up: HandUp) -> bool:
        """Whether a hand-up comes with opening moves. The agent then makes them, and asks the deep model itself."""
        thinker, ask, now = self._thinker, self._ask, self._clock.now()
        if not (hand_up.has_moves and ask.has_status and thinker.uses("programs") and self.open == [call]):
            return False
        # The quick model sees to what is due sooner, so the plan gets the time that it takes.
        asked = call.began + min(hand_up.due_in, ask.patience)
        least = now + RACE_MARGIN * (thinker.main.health.seconds + call.candidate.health.seconds)
        is_pressing = asked - now < thinker.main.health.seconds
        call.opening = OpeningMoves(min(max(asked, least), ask.limit), hand_up.meanwhile, is_pressing)
        return True

    def _hand_up(self, group: TaskGroup, call: ModelCall, due_in: float) -> None:
        thinker, ask, now = self._thinker, self._ask, self._clock.now()
        self._close(call, "handed_up")
        self._may_hand_up = False
        deadline = min(call.began + min(due_in, ask.patience), ask.limit)
        if self.open:
            ask.move_deadline(deadline)
            self._racer = self._plan_racer()
        elif deadline - now >= thinker.main.health.seconds:
            ask.move_deadline(deadline)
            self._launch(group, thinker.main, f"handed up, with {deadline - now:.0f} s to think")
        else:
            self._launch(group, call.candidate, f"handed up, but {deadline - now:.0f} s is too short for deep")
