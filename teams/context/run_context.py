"""What all the agents of one run share: the world, the host, names and the trace."""

from collections import Counter, deque
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pydantic import BaseModel

from ...models.metering import current_meter
from ...models.spec import Resolver
from ...protocols.base import Json
from ...protocols.context import Context, change_context
from ...protocols.errors import ModelError, OnbeatError, describe_crash
from ...protocols.events import Event, Fault, Sent
from ...protocols.logs import log
from ...protocols.messages import Delegate, Envelope, Message, Notice, Report
from ...protocols.world import Approver, Journal, World
from ..spec.team import Limits, MissedPolicy
from .budget import Budget, DailySpend
from .calendar_time import DAY
from .hooks import AgentMeter, Hooks
from .rendering import shorten, stamp

NOTICES_KEPT = 500
REQUESTS_KEPT = 30
_NOTICES_JOURNALLED = 100


def same_id(id: str, known: Container[str]) -> str:
    """The id as it is known. Episodes and the first release write `order#1`, and conversations `order-1`."""
    return next((each for each in (id, id.replace("#", "-"), "#".join(id.rsplit("-", 1))) if each in known), id)


@dataclass(frozen=True)
class Host:
    """What whoever runs a team supplies. See `Team.start`."""

    resolve: Resolver | None
    seed: int
    approve: Approver | None
    journal: Journal | None
    on_text: Callable[[str], None] | None
    missed: MissedPolicy
    grace: float
    deps: object = None
    usual_seconds: Mapping[str, float] | None = None
    baselines: bool = False


class RunContext:
    def __init__(self, world: World, host: Host, deps: object = None) -> None:
        self.world, self.host = world, host
        self.clock, self.zone = world.clock, world.timezone
        self.now = self.clock.now
        self.record: Callable[[Event], None] = world.record
        self.for_users_code = Context(deps, "planner", "", self.zone, self.clock)
        self._message_deps: dict[str, object] = {}
        self.is_live = host.approve is not None or host.journal is not None
        """A host keeps it going for as long as it likes, where an episode ends."""
        self.apps = [app for app in world.apps if app.tools or not self.is_live]
        self.sources = [app.name for app in world.apps if not app.tools and self.is_live]
        """Apps that only notify."""
        self.on_rest: Callable[[], None] = lambda: None
        """Called when an agent or an order begins to wait."""
        self._days: dict[str, DailySpend] = {}
        self.tools = {tool.name: tool for app in self.apps for tool in app.tools}
        self.requests = deque(map(Notice.model_validate, self.load("request").values()), REQUESTS_KEPT)
        """The user's latest messages, shortened."""
        self.last_notified: dict[str, float] = {}
        self.closing = False
        """The run is shutting down, so unfinished work stays in the journal."""
        saved = self.load("state")
        self.task_began: float = saved.get("task_began", self.now())
        self.work_began: float = saved.get("work_began", self.task_began)
        """The user's latest message, or a later firing or notification that began work of its own."""
        self._lasting = Counter[str](self.load("counter"))
        self._counts: dict[str, int] = {}
        self.restarts: int = saved.get("restarts", -1) + 1
        self.save("state", "restarts", self.restarts)

    def stamp(self, moment: float) -> str:
        return stamp(moment, self.zone)

    def begin_task(self, request: Notice) -> None:
        self.task_began = request.time
        if len(self.requests) == REQUESTS_KEPT:
            self.forget("request", self.requests[0].id)
        self.requests.append(
            Notice(id=self.lasting_id("request-"), time=request.time, text=shorten(request.text, 4000))
        )
        self.save("request", self.requests[-1].id, self.requests[-1])
        self.save("state", "task_began", request.time)
        self.work_began = request.time
        self.forget("state", "work_began")

    def begin_work(self, budget: Budget) -> None:
        """A firing or a notification begins work with no user's message in hand, which gets fresh limits."""
        self.work_began = self.now()
        self.save("state", "work_began", self.work_began)
        budget.renew(self.work_began)

    def new_budget(
        self, name: str, limits: Limits, parent: Budget | None = None, *, whole_team: bool = False
    ) -> Budget:
        """All budgets of one name share their limit for the day."""
        name = f"{name}'s team" if whole_team else name
        if limits.cost_per_day and name not in self._days:
            saved, save = self.load("spent").get(name, {}), partial(self.save, "spent", name)
            self._days[name] = DailySpend(limits.cost_per_day, self.now, self.zone, saved, save)
        return Budget(limits, self.now(), parent, whole_team=whole_team, day=self._days.get(name))

    def new_meter(self, agent: str, role: str, budget: Budget, hooks: Hooks) -> AgentMeter:
        outer = current_meter()
        resolve = self.host.resolve or (outer.resolve if outer else None)
        return AgentMeter(self.record, lambda: self.next_id("c"), agent, role, resolve, budget=budget, hooks=hooks)

    def attach_deps(self, message_id: str, deps: object) -> None:
        self._message_deps[message_id] = deps

    def context_for(self, notice: Notice) -> Context:
        deps = self._message_deps.get(notice.id, self.for_users_code.deps)
        return replace(self.for_users_code, deps=deps, task=notice.text if notice.from_user else "")

    def attend_to(self, message: Notice) -> None:
        """From here on, the calling task and what it starts serve this message of the user's."""
        change_context(deps=self._message_deps.pop(message.id, self.for_users_code.deps), task=message.text)

    @cached_property
    def _notices(self) -> deque[tuple[str, Notice]]:
        return deque(((id, Notice.model_validate(saved)) for id, saved in self.load("notice").items()), NOTICES_KEPT)

    @cached_property
    def _journalled_notices(self) -> deque[tuple[str, float]]:
        return deque((id, notice.time) for id, notice in self._notices)

    def keep_notice(self, app: str, notice: Notice) -> str:
        """Remember a notification for orders that are set later, and return its id."""
        id = self.lasting_id("notice#")
        if self.host.journal:
            (kept := self._journalled_notices).append((id, self.now()))
            self.save("notice", id, notice)
            while len(kept) > _NOTICES_JOURNALLED or kept[0][1] < self.now() - DAY:
                self.forget("notice", kept.popleft()[0])
        self._notices.append((id, notice))
        self.last_notified[app] = self.now()
        return id

    def notices_since(self, time: float) -> list[tuple[str, Notice]]:
        return [(id, notice) for id, notice in self._notices if notice.time >= time]

    def find_notice(self, id: str) -> Notice | None:
        notices = dict(self._notices)
        return notices.get(same_id(id, notices))

    def close(self) -> None:
        self.closing = True

    def next_id(self, prefix: str) -> str:
        count = self._counts[prefix] = self._counts.get(prefix, 0) + 1
        return f"{prefix}{count}.{self.restarts}" if self.restarts else f"{prefix}{count}"

    def lasting_id(self, prefix: str) -> str:
        """An id whose count goes on after a restart. A host may put it into a URL."""
        self._lasting[prefix] += 1
        self.save("counter", prefix, self._lasting[prefix])
        return f"{prefix.replace('#', '-') if self.is_live else prefix}{self._lasting[prefix]}"

    def record_message(
        self, sender: str, to: str, message: Message, parent: str | None = None, *, answers: tuple[str, ...] = ()
    ) -> str:
        """Put a message between agents into the trace, and return its envelope's id."""
        id, now, due = self.next_id("m"), self.now(), message.deadline if isinstance(message, Delegate) else None
        envelope = Envelope(
            id=id, sender=sender, recipient=to, parent=parent, time=now, deadline=due, message=message, answers=answers
        )
        self.record(Sent(time=now, envelope=envelope))
        return id

    def fail(self, agent: str, error: Exception) -> Report:
        """Record a fault that nothing made good, and put it into a report."""
        is_provider = isinstance(error, ModelError)
        detail = str(error) if isinstance(error, OnbeatError) else describe_crash(error)
        log.warning("agent failed", agent=agent, error=detail)
        self.record(Fault(time=self.now(), agent=agent, kind="provider" if is_provider else "crash", detail=detail))
        return Report(
            status="failed", summary=f"{'A model call failed' if is_provider else 'Something broke'}: {detail}"
        )

    def save(self, kind: str, key: str, value: Json) -> None:
        if self.host.journal:
            self.host.journal.put(kind, key, value.model_dump(mode="json") if isinstance(value, BaseModel) else value)

    def forget(self, kind: str, key: str) -> None:
        if self.host.journal:
            self.host.journal.delete(kind, key)

    def load(self, kind: str) -> dict[str, Json]:
        return self.host.journal.load(kind) if self.host.journal else {}
