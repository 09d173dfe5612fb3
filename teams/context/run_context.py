"""What all the agents of one run share: the world, the host, names and the trace."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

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
from ..spec.team import MissedPolicy
from .budget import Budget
from .hooks import AgentMeter, Hooks
from .rendering import shorten, stamp

NOTICES_KEPT = 500
REQUESTS_KEPT = 30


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


class RunContext:
    def __init__(self, world: World, host: Host, deps: object = None) -> None:
        self.world, self.host = world, host
        self.clock, self.zone = world.clock, world.timezone
        self.now = self.clock.now
        self.record: Callable[[Event], None] = world.record
        self.for_users_code = Context(deps, "planner", "", self.zone, self.clock)
        self._message_deps: dict[str, object] = {}
        self.apps = list(world.apps)
        self.tools = {tool.name: tool for app in self.apps for tool in app.tools}
        self.notices: deque[tuple[str, Notice]] = deque(maxlen=NOTICES_KEPT)
        self.requests = deque(map(Notice.model_validate, self.load("request").values()), REQUESTS_KEPT)
        """The user's latest messages, shortened."""
        self.last_notified: dict[str, float] = {}
        self.closing = False
        """The run is shutting down, so unfinished work stays in the journal."""
        saved = self.load("state")
        self.task_began: float = saved.get("task_began", self.now())
        self._lasting = Counter[str](self.load("counter"))
        self._counts = Counter[str]()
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

    def keep_notice(self, app: str, notice: Notice) -> str:
        """Remember a notification for orders that are set later, and return its id."""
        self.notices.append((id := self.lasting_id("notice#"), notice))
        self.last_notified[app] = self.now()
        return id

    def close(self) -> None:
        self.closing = True

    def next_id(self, prefix: str) -> str:
        self._counts[prefix] += 1
        return f"{prefix}{self._counts[prefix]}{f'.{self.restarts}' if self.restarts else ''}"

    def lasting_id(self, prefix: str) -> str:
        """An id whose count goes on after a restart."""
        self._lasting[prefix] += 1
        self.save("counter", prefix, self._lasting[prefix])
        return f"{prefix}{self._lasting[prefix]}"

    def record_message(self, sender: str, to: str, message: Message, parent: str | None = None) -> str:
        """Put a message between agents into the trace, and return its envelope's id."""
        id, now, due = self.next_id("m"), self.now(), message.deadline if isinstance(message, Delegate) else None
        envelope = Envelope(id=id, sender=sender, recipient=to, parent=parent, time=now, deadline=due, message=message)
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
