"""An agent as the rest of the team knows it, whatever reads its mailbox."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Protocol, TypeVarTuple

import anyio
from anyio.abc import TaskGroup

from ...protocols.base import Record
from ...protocols.messages import Delegate, Report
from ..context.assignment import Assignment
from ..context.budget import Budget
from ..context.hooks import AgentMeter
from ..context.mailbox import Mailbox
from ..context.run_context import RunContext
from ..spec.order_types import OrderSpec
from ..spec.roles import Role
from ..writes.gate import Writer

_Args = TypeVarTuple("_Args")
_CANCELLED = Report(status="cancelled")


class Briefing(Record):
    """All that is needed to give a task to a new executor."""

    id: str
    role: tuple[str, ...]
    """The names of the roles from the top agent's executor down."""
    request: Delegate
    task_began: float
    amendments: tuple[str, ...] = ()
    report: str = ""
    """What its executor has handed in, which is held until its orders have run."""

    @classmethod
    def of(cls, task: Assignment) -> "Briefing":
        return cls(
            id=task.id,
            role=task.path,
            request=task.request,
            task_began=task.task_began,
            amendments=tuple(task.amendments),
            report=task.held_report,
        )

    def role_under(self, top: Role) -> Role | None:
        role: Role | None = top
        for name in self.role:
            role = role and next((each for each in role.staff.values() if each.name == name), None)
        return role


@dataclass(eq=False)
class Party:
    name: str
    role: Role
    mailbox: Mailbox
    writer: Writer
    budget: Budget
    task: Assignment | None = None
    """None for the top agent."""
    can_start: bool = False
    is_ending: bool = False
    """Its work is being stopped, with all that it has started."""
    _group: TaskGroup = field(init=False)
    _running: int = 0

    def start(self, work: Callable[[*_Args], Awaitable[object]], *args: *_Args) -> anyio.TaskHandle[None]:
        """Begin a call, a delegation or a plan, which ends with this agent's work at the latest."""
        self._running += 1
        return self._group.create_task(self._counted(work, args), name=self.name)

    async def _counted(self, work: Callable[[*_Args], Awaitable[object]], args: tuple[*_Args]) -> None:
        try:
            await work(*args)
        finally:
            self._running -= 1

    def new_meter(self, context: RunContext) -> AgentMeter:
        return context.new_meter(self.name, self.role.name, self.budget, self.writer.hooks)

    async def supervise(self, context: RunContext, work: Callable[[], Awaitable[Report]]) -> Report:
        """Do the agent's work, and then stop all that it has started."""
        report = _CANCELLED
        async with anyio.create_task_group() as self._group:
            self.can_start, self.is_ending = True, False
            try:
                report = await work()
            except Exception as error:  # nothing that goes wrong here may cost the parent its report
                report = context.fail(self.name, error)
            finally:
                self.can_start, self.is_ending = False, True
            if self._running:  # anyio's cancel is slow, even with nothing to cancel
                self._group.cancel_scope.cancel()
        return report


class OpenTasks(Protocol):
    """An agent's delegations, as far as its orders need them."""

    owner: Party

    def executor_of(self, id: str) -> Party | None: ...

    def start(self) -> None: ...

    def to_wake(self, order: OrderSpec) -> Party | Briefing:
        """The executor that an order's `wake` names, which gets a task first if it has none, or else at the firing."""
        ...

    def brief_again(self, briefing: Briefing) -> Party | None:
        """The executor of this task, which is a new one if it is gone. None if the team no longer has its role."""
        ...
