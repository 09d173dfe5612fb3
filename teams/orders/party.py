"""An agent as the rest of the team knows it, whatever reads its mailbox."""

from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVarTuple

import anyio
from anyio.abc import TaskGroup

from ...protocols.messages import Report
from ..context.assignment import Assignment
from ..context.budget import Budget
from ..context.hooks import AgentMeter
from ..context.mailbox import Mailbox
from ..context.run_context import RunContext
from ..spec.order_types import Order
from ..spec.roles import Role
from ..writes.gate import Writer

_Args = TypeVarTuple("_Args")


def _is_running(task: anyio.TaskHandle[Any]) -> bool:
    return task.status in (anyio.TaskHandle.Status.PENDING, anyio.TaskHandle.Status.CANCELLING)


@dataclass(eq=False)
class Party:
    name: str
    role: Role
    mailbox: Mailbox
    writer: Writer
    budget: Budget
    task: Assignment | None = None
    """None for the top agent."""
    _group: TaskGroup = field(init=False)
    _children: list[anyio.TaskHandle[Any]] = field(default_factory=list[anyio.TaskHandle[Any]])

    def start(self, work: Callable[[*_Args], Coroutine[Any, Any, object]], *args: *_Args) -> anyio.TaskHandle[Any]:
        """Begin a call, a delegation or an order, which ends with this agent's work at the latest."""
        self._children = [*filter(_is_running, self._children), self._group.start_soon(work, *args)]
        return self._children[-1]

    def new_meter(self, context: RunContext) -> AgentMeter:
        return context.new_meter(self.name, self.role.name, self.budget, self.writer.hooks)

    async def supervise(self, context: RunContext, work: Callable[[], Awaitable[Report]]) -> Report:
        """Do the agent's work, and then stop all that it has started."""
        report = Report(status="cancelled")
        async with anyio.create_task_group() as self._group:
            try:
                report = await work()
            except Exception as error:  # nothing that goes wrong here may cost the parent its report
                report = context.fail(self.name, error)
            if any(map(_is_running, self._children)):  # anyio's cancel is slow, even with nothing to cancel
                self._group.cancel_scope.cancel()
        return report


class OpenTasks(Protocol):
    """An agent's delegations, as far as its orders need them."""

    owner: Party

    def executor_of(self, id: str) -> Party | None: ...

    def to_wake(self, order: Order) -> Party:
        """The executor that an order's `wake` names, which gets a task first if it has none."""
        ...
