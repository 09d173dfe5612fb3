"""Reads a code planner's mailbox: runs its function for each message, and hands the rest to the plans that run."""

# The underscored methods of `PlanContext` are for this module, and kept out of users' sight.
# pyright: reportPrivateUsage=false

import inspect
import math
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import anyio
import anyio.lowlevel

from ...protocols.errors import OnbeatError, ToolError
from ...protocols.events import Fault
from ...protocols.items import AnyMessage, Note, Trigger
from ...protocols.messages import Amend, Answer, Delegate, Notice, Question, Report
from ..context.mailbox import Delivery
from ..delegation.tasks import Tasks
from ..spec.roles import Role
from ..spec.team import CodePlanner
from ..thinking.model_pool import ModelPool
from ..writes.user_channel import SEND_TRIES, begin_serving, serving
from .asking import ModelAsker
from .external import as_report
from .plan_context import NO_ANSWER, Inbound, PlanContext, with_instance


class CodeAgent:
    wake_at = math.inf

    def __init__(self, tasks: Tasks, planner: CodePlanner, models: ModelPool) -> None:
        self._tasks, self._planner, self._party, self._services = tasks, planner, tasks.owner, tasks.services
        self.tasks = tasks
        self._context, self._mailbox, self._task = tasks.services.context, tasks.owner.mailbox, tasks.owner.task
        self._asker = ModelAsker(self._context, self._party, models, planner.model)
        self._plans: list[PlanContext] = []
        self._asking = deque[tuple[Inbound[str], list[str]]]()
        """The plans that wait for an answer from above, oldest first, each with the messages that it serves."""
        self._outcome: Report | None = None
        self._left_running: dict[str, Role] = {}
        """Tasks whose plan has returned."""
        self._in_hand: set[Delivery] = set()
        """What the running plans were begun for."""

    @property
    def is_busy(self) -> bool:
        return bool(self._plans or self._mailbox.waking)

    def best_so_far(self, why: str, *, timed_out: bool) -> Report:
        return Report(status="timed_out" if timed_out else "partial", summary=why)

    async def work(self) -> Report:
        try:
            return await self._party.supervise(self._context, self._loop)
        finally:
            self._plans.clear()
            self._left_running.clear()
            if not self._context.closing:
                self._mailbox.handled(self._in_hand)
            self._in_hand.clear()

    async def _loop(self) -> Report:
        self._tasks.start()
        while True:
            for delivery in self._mailbox.take():
                if delivery.began is not None and self._has_acted_since(delivery.began):
                    self._give_up_on(delivery)
                else:
                    self._hear(delivery)
                if delivery not in self._in_hand:
                    self._mailbox.handled([delivery])
            if self._task and not self._plans and (report := self._settle()):
                return report
            if not self._mailbox.waking:
                if not self._plans:
                    self._mailbox.rest()
                await self._mailbox.wait()

    def _has_acted_since(self, time: float) -> bool:
        """A plan that a restart interrupted runs again only if that can repeat nothing."""
        wrote = any(each.time >= time and not each.order for each in self._services.gate.receipts())
        has_ordered = any(order.state.set_at >= time for order in self._services.orders.orders.values())
        return wrote or has_ordered or bool(self._context.load("approval"))

    def _give_up_on(self, delivery: Delivery) -> None:
        async def tell(plan: PlanContext) -> Report:
            return Report(status="partial", summary="A restart interrupted this work, and it was not begun again.")

        assert delivery.item
        self._begin(tell, delivery.item.message, delivery)

    def _settle(self) -> Report | None:
        """A report is held until the planner's tasks and orders have run, as a model's is."""
        is_failure = self._outcome is not None and self._outcome.status != "done"
        waits = self._tasks.open or self._services.orders.known_to(self._party)
        return self._outcome if is_failure or not waits else None

    def _hear(self, delivery: Delivery) -> None:
        if delivery.item is None or isinstance(message := delivery.item.message, Note):
            return
        about = delivery.item.about
        if isinstance(message, Answer) or (isinstance(message, Notice) and message.from_user):
            if isinstance(message, Notice):
                self._services.user.mark([message.id], is_read=True)
            if self._asking:
                answer, serves = self._asking.popleft()
                serves += delivery.serves or ()
                answer.put(message.text)
            elif isinstance(message, Notice):
                self._context.attend_to(message)
                self._begin(self._planner.plan, message, delivery)
        elif isinstance(message, Delegate):
            self._begin(self._planner.plan, self._party.role.with_instance(message), delivery)
        elif isinstance(message, Notice | Amend):
            # A quiet notification has been taken by an order.
            if delivery.kind or self._party.role.team.monitor:
                for plan in self._plans:
                    plan._events.put(message)
                self._on_event(message, delivery)
        elif not any(plan._hear(message, about) for plan in self._plans):
            if isinstance(message, Trigger) and self._task:  # from an order of the planner above
                for plan in self._plans:
                    plan._events.put(message)
            self._on_event(self._for_code(message, about), delivery)
        if isinstance(message, Question) and not any(about in plan._started for plan in self._plans):
            with suppress(KeyError, ToolError):  # the task has ended, or has been answered
                self._tasks.open[about].answer(NO_ANSWER)

    def _for_code(self, message: AnyMessage, about: str) -> AnyMessage:
        role = self._left_running.pop(about, None) if isinstance(message, Report) else None
        return with_instance(message, role) if role and isinstance(message, Report) else message

    def _on_event(self, message: AnyMessage, delivery: Delivery) -> None:
        if self._planner.on_event and not isinstance(message, Question):
            self._begin(self._planner.on_event, message, delivery)

    def _begin(self, function: Callable[[Any], Awaitable[object]], message: AnyMessage, delivery: Delivery) -> None:
        if self._task is None and not self._plans:
            self._party.budget.renew(self._context.now())  # an event is new work, as a message is
        self._plans.append(plan := PlanContext[Any](self._tasks, message, self._asker, self))
        self._in_hand.add(delivery)
        self._mailbox.begin_work()
        if delivery.began is None:
            self._mailbox.mark_begun(delivery)
        self._party.start(self._run, function, plan, delivery)

    async def _run(self, function: Callable[[Any], Awaitable[object]], plan: PlanContext, delivery: Delivery) -> None:
        begin_serving(list(delivery.serves or ()))
        is_request = isinstance(plan.message, Delegate) or (isinstance(plan.message, Notice) and plan.message.from_user)
        report = await self._outcome_of(function, plan)
        plan._close(cancels=report.status != "done")
        self._left_running |= {id: self._tasks.open[id].role for id in plan._started if id in self._tasks.open}
        try:
            await self._reply(report, is_request=is_request)
        except Exception as error:  # a hook's
            await self._reply(self._context.fail(self._party.name, error), is_request=is_request)
        finally:
            if not self._context.closing:
                self._mailbox.handled([delivery])
            self._in_hand.discard(delivery)
            self._plans.remove(plan)
            self._mailbox.wake()

    async def _outcome_of(self, function: Callable[[Any], Awaitable[object]], plan: PlanContext) -> Report:
        name = self._party.name
        try:
            with anyio.move_on_after(self._party.budget.ends - self._context.now()):
                answer = function(plan)
                return as_report(await answer if inspect.isawaitable(answer) else answer)
        except anyio.get_cancelled_exc_class():
            await anyio.lowlevel.checkpoint_if_cancelled()
            return self._context.fail(name, OnbeatError("The plan awaited something that was cancelled."))
        except Exception as error:
            if isinstance(cause := _first_cause(error), ToolError):  # tools fail by design, so this is no crash
                return Report(status="failed", summary=str(cause))
            return self._context.fail(name, cause)
        self._context.record(
            Fault(time=self._context.now(), agent=name, kind="limit", detail="reached its limit of time")
        )
        return self.best_so_far("Stopped at the limit of time.", timed_out=True)

    async def _reply(self, report: Report, *, is_request: bool) -> None:
        user, answers = self._services.user, serving()
        if self._task and is_request:
            self._outcome = self._task.checked(report)[0]
        elif self._task:
            if report.summary:
                self._task.progress(report)
        elif report.status != "done":
            await user.give_up(report, answers=answers)
        elif report.summary:
            for _ in range(SEND_TRIES):  # the first mismatch with a schema is sent back, and sending can fail
                with suppress(ToolError):
                    await user.say(report.summary, checked=is_request, answers=answers)
                    return
            user.report(
                Report(status="failed", summary=f"The reply could not be sent: {report.summary}"), answers=answers
            )
        elif is_request and user.owes_answer and not user.is_aside(answers):
            user.report(report, answers=answers)

    async def say(self, text: str) -> None:
        if self._task:
            self._task.progress(Report(summary=text))
        else:
            await self._services.user.say(text, answers=self._services.user.untyped(serving()))

    async def ask(self, text: str) -> str:
        answer, serves = Inbound[str](), serving()
        self._asking.append(asking := (answer, serves if isinstance(serves, list) else []))
        try:
            if self._task:
                self._task.ask(text)
            else:
                await self._services.user.say(text, is_question=True, answers=serves)
            return await answer.get()
        finally:
            if asking in self._asking:
                self._asking.remove(asking)


def _first_cause(error: Exception) -> Exception:
    """Plans that run tasks side by side raise exception groups."""
    while inner := getattr(error, "exceptions", None):
        error = inner[0]
    return error
