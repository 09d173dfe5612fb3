"""Delegated tasks as their owner holds them, each from its `Delegate` to its one `Report`."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import anyio

from ...models.metering import metered_by
from ...protocols.base import JsonObject, to_json
from ...protocols.context import current_context, using_context
from ...protocols.errors import Refused, ToolError
from ...protocols.items import Note
from ...protocols.messages import Amend, Answer, Cancel, Delegate, Report
from ...protocols.world import SEND_TO_USER
from ..context.assignment import WATCH_ENDED, Assignment
from ..context.mailbox import Mailbox
from ..context.rendering import present, shorten
from ..orders.order_book import AnyOrder
from ..orders.party import Briefing, Party
from ..spec.order_types import OrderSpec
from ..spec.roles import Role
from ..spec.team import CodePlanner, ExternalExecutor, Limits
from ..writes.gate import note_of_cut
from ..writes.user_channel import serving
from .plans import Outcome, Plan
from .services import Services

OPEN_TASKS = "task"
"""The journal's kind for the goals of open tasks, so that a restart knows which it has lost."""
ENDED_KEPT = 10
_STOPPED_FROM_ABOVE = Report(status="cancelled", summary="Stopped with the task above it.")


class Tasks:
    """One agent's open delegations."""

    def __init__(self, services: Services, owner: Party) -> None:
        self.services, self.owner = services, owner
        self.open: dict[str, Delegation] = {}
        self._held: list[Delegation] = []
        self._ended: deque[Outcome] = deque(maxlen=ENDED_KEPT)

    def add(self, role: Role, id: str, request: Delegate, plan: Plan, *, repeats: bool = False) -> "Delegation":
        """It is held until `start`, so that the executor's first prompt has the orders that are set meanwhile."""
        self._held.append(task := Delegation(self, role, id, request, plan, repeats=repeats))
        self.open[id] = task
        self.services.context.save(OPEN_TASKS, task.executor.name, {"id": id, "goal": shorten(request.goal)})
        return task

    def start(self) -> None:
        while self._held and self.owner.can_start:
            self.owner.start(self._held.pop(0).run)

    def remove(self, id: str) -> None:
        if task := self.open.pop(id, None):
            self._ended.appendleft(task.outcome)

    def outcome_of(self, id: str) -> Outcome | None:
        """Also of one that has just ended, since a plan may name a task that was open when its author last looked."""
        return self.open[id].outcome if id in self.open else next((each for each in self._ended if each.id == id), None)

    def executor_of(self, id: str) -> Party | None:
        return self.open[id].executor if id in self.open else None

    def to_wake(self, order: OrderSpec) -> Party | Briefing:
        staff = self.owner.role.staff
        role, task = staff.get(order.wake), self.open.get(order.wake)
        if task is None and role and not order.brief:
            task = next((own for own in reversed(self.open.values()) if own.role is role), None)
        if isinstance((task.role if task else role or self.owner.role).member, ExternalExecutor):
            raise ToolError(f"{order.wake} can't be woken. Wake yourself, and delegate to it then.", "invalid")
        if task:
            task.mark_watching()
            return task.executor
        if role is None or not order.brief or order.id in self.open:
            choices = ", ".join([*self.open, *staff])
            raise ToolError(
                f'wake must be "me", an open task, or an executor with a brief and a new id: {choices}.', "invalid"
            )
        request, above = role.typed(Delegate(goal=order.brief)), self.owner.task
        if order.skip_preparation:
            began = (above or self.services.context).task_began
            return Briefing(id=order.id, role=role.path, request=request, task_began=began)
        task = self.add(role, order.id, request, Plan([order.id]))
        task.mark_watching()
        return task.executor

    def brief_again(self, briefing: Briefing, *, interrupted_at: float = math.inf) -> Party | None:
        """With `interrupted_at`, a write that its predecessor made from then on is held if it is made again."""
        if briefing.id in self.open:
            return self.open[briefing.id].executor
        depth = len(self.owner.role.path)
        if not (role := briefing.model_copy(update={"role": briefing.role[depth:]}).role_under(self.owner.role)):
            return None
        delegation = self.add(role, briefing.id, briefing.request, Plan([briefing.id]))
        delegation.mark_watching()
        task, executor, book = delegation.task, delegation.executor, self.services.orders
        task.path, task.task_began, task.amendments = briefing.role, briefing.task_began, list(briefing.amendments)
        task.serves = list(dict.fromkeys(id for order in book.of_task(task.id) for id in order.state.serves))
        for text in briefing.amendments:
            executor.mailbox.send(Amend(text=text))
        if interrupted_at < math.inf:
            executor.mailbox.send(Note(text="A restart interrupted this work. See in the writes what is done."))
        self.services.gate.inherit(executor.writer, role.name, interrupted_at)
        book.attach(executor, self.owner)
        return executor

    @property
    def uses_time(self) -> bool:
        return any(not task.is_parked for task in self.open.values())


class Delegation:
    def __init__(self, tasks: Tasks, role: Role, id: str, request: Delegate, plan: Plan, *, repeats: bool) -> None:
        self._tasks, self.role, self.id, self._plan = tasks, role, id, plan
        owner, context = self._owner, self._context = tasks.owner, tasks.services.context
        self._book, name = tasks.services.orders, context.next_id(f"{role.name}#")
        above = (
            context.new_budget(role.name, role.team.limits, owner.budget, whole_team=True)
            if role.plans
            else owner.budget
        )
        limits = Limits() if isinstance(role.member, ExternalExecutor) else role.member.limits
        budget = context.new_budget(
            role.name, limits.model_copy(update={"steps": 50}) if role.is_expert else limits, above
        )
        self.task = Assignment(
            context,
            id,
            request,
            name,
            owner.mailbox,
            owner.task,
            owner.writer.hooks,
            role.result_type,
            path=role.path,
            serves=list(owner.task.serves if owner.task else serving()),
        )
        writer = tasks.services.gate.new_writer(
            name, role, budget, owner.writer, self.task, receipts=self.task.receipts, repeats=repeats
        )
        self.executor = Party(
            name, role, Mailbox(context, name, role.team.reaction_time, id), writer, budget, self.task
        )
        if context.is_live:
            self.executor.mailbox.on_change = self._keep_time
        self._reader = tasks.services.make_reader(tasks.services, self.executor)
        self._inputs: Sequence[Outcome] = ()
        self.outcome, self._scope = Outcome(id, plan), anyio.CancelScope()
        self._has_watched = self._was_parked = False

    @property
    def is_cancelled(self) -> bool:
        return self.task.is_cancelled

    @property
    def is_parked(self) -> bool:
        """In a conversation, it only waits for a standing order. That uses no time, and needs no process."""
        if not self._context.is_live or self.executor.mailbox.rests_until != math.inf or self.is_working:
            return False
        below = self.below
        return (
            bool(below or self._book.known_to(self.executor))
            and all(task.is_parked for task in below)
            and not self.task.question
        )

    @property
    def below(self) -> "list[Delegation]":
        tasks: Tasks | None = getattr(self._reader, "tasks", None)
        return list(tasks.open.values()) if tasks else []

    def _keep_time(self) -> None:
        if self._was_parked and self.executor.mailbox.rests_until is None:
            self.executor.budget.restart_clock(self._context.now())
        self._was_parked = self.is_parked
        if self._was_parked and self.task.held_report:
            self._book.note_change(self.task)
        self._set_cut_off()
        self._owner.mailbox.on_change()
        self._owner.mailbox.wake()

    @property
    def watches(self) -> list[AnyOrder]:
        """The owner's orders that wake this executor. The task stays open while there is one."""
        return [order for order in self._book.known_to(self.executor) if order.owner is not self.executor]

    @property
    def holds_the_answer(self) -> bool:
        """An answer to the user should wait for its report. What a watch's executor does is told by its writes."""
        return not (self.watches or self._has_watched or self.task.question or self.is_cancelled)

    def mark_watching(self) -> None:
        self._has_watched = True

    def _timed_until(self) -> float:
        last = self.task.receipts[-1] if self.task.receipts else None
        return last.time + self.role.team.reaction_time if last and (self._has_watched or last.order) else -math.inf

    @property
    def is_working(self) -> bool:
        return self._reader.is_busy or not self.task.envelope

    def shown(self) -> JsonObject:
        own = [order.shown() for order in self._book.known_to(self.executor) if order.owner is self.executor]
        goal = shorten(self.task.request.goal, 80)
        return present(id=self.id, executor=self.role.name, goal=goal, asks=self.task.question, its_orders=own)

    def follow(self, inputs: Sequence[Outcome]) -> None:
        """Begin only when these are done, with their results among the facts."""
        self._inputs = inputs
        for earlier in inputs:
            if earlier.plan is not self._plan:
                earlier.plan.followed.add(earlier.id)

    async def run(self) -> Report:
        report = _STOPPED_FROM_ABOVE
        try:
            own = replace(current_context(), agent=self.executor.name, task=self.task.request.goal)
            with self._scope, using_context(own), metered_by(self.executor.new_meter(self._context)):
                self._set_cut_off()
                report = await self._work()
            if self._scope.cancelled_caught:
                timed_out = self._reader.best_so_far("Ran past its deadline.", timed_out=True)
                report = Report(status="cancelled", summary="Cancelled.") if self.is_cancelled else timed_out
        except Exception as error:
            report = self._context.fail(self.executor.name, error)
        finally:
            report = self._close(report)
        return report

    async def _work(self) -> Report:
        if self._inputs and (failure := await self._take_inputs()):
            return failure
        now, reaction_time = self._context.now(), self.role.team.reaction_time
        is_urgent = now < self._plan.urgent_until and (bool(self._inputs) or self._plan.urgent_until < math.inf)
        if self.task.hooks.has("on_message") and not self.task.envelope:
            try:
                self.task.pass_hooks()
            except Refused as refusal:
                return Report(status="failed", summary=f"Not started. Refused: {refusal}")
            self._set_cut_off()
        self.task.announce()
        deadline = now + reaction_time if is_urgent else math.inf
        self.executor.mailbox.send(self.task.request, "task", deadline=deadline)
        return await self._reader.work()

    async def _take_inputs(self) -> Report | None:
        """Wait for the earlier tasks, and add their results to the facts. A report says why this one can't start."""
        for earlier in self._inputs:
            await earlier.wait()
        now, plan = self._context.now(), self._plan
        if plan.urgent_until > -math.inf or any(now < earlier.timed_until for earlier in self._inputs):
            plan.urgent_until = max(plan.urgent_until, now + 2 * self.role.team.reaction_time)
        passed: JsonObject = {}
        for earlier in self._inputs:
            if not (report := earlier.report) or report.status != "done":
                return Report(status="failed", summary=f"Not started, because {earlier.id} did not finish.")
            passed[earlier.id] = report.result if report.result or earlier.is_typed else report.summary
        if self.role.task_type:  # a typed task takes only the results that its fields name
            passed = {id: value for id, value in passed.items() if id in self.role.task_type.model_fields}
        self.task.add_facts(passed)
        try:
            self.role.with_instance(self.task.request)
        except ToolError as error:
            return Report(status="failed", summary=f"Not started. {error}")
        return None

    def _set_cut_off(self) -> None:
        # The deadline is what thinking aims at. A write that lands just after it is still better than none.
        cut_off = min(
            self.task.due + self._owner.role.team.reaction_time,
            math.inf if self._was_parked else self.executor.budget.ends,
        )
        if min(cut_off, self._scope.deadline) < math.inf:
            self._scope.deadline = anyio.current_time() + cut_off - self._context.now()

    def _pass_hooks(self, report: Report) -> Report:
        try:
            return self.task.hooks.on_message(self.executor.name, self._owner.name, report)
        except Refused as refusal:
            return Report(status="failed", summary=f"Its report was refused: {refusal}")
        except Exception as error:  # a task must still end in one report
            return self._context.fail(self.executor.name, error)

    def _close(self, report: Report) -> Report:
        report = self._pass_hooks(report)
        summary, owner, plan, book, now = report.summary, self._owner, self._plan, self._book, self._context.now()
        if self.task.dropped_orders:
            summary += f" Its standing orders were cancelled with it: {'; '.join(self.task.dropped_orders)}."
        summary += note_of_cut(self.executor.writer.count - len(self.executor.writer.receipts))
        if (unread := self.executor.mailbox.close()) and self._context.is_live and not self.is_cancelled:
            summary += f" It did not get to {unread} firing(s)."
        if summary != report.summary or report.receipts or self.task.receipts:
            report = report.model_copy(update={"summary": summary, "receipts": tuple(self.task.receipts)})
        self._tasks.remove(self.id)
        self.outcome.settle(report, is_typed=bool(self.task.request.result_schema), timed_until=self._timed_until())
        if self._context.closing and self._context.host.journal:  # the next run takes up its orders
            self._context.record_message(self.executor.name, owner.name, report, self.task.announce())
            return report
        self._context.forget(OPEN_TASKS, self.executor.name)
        # In a conversation a fault or a limit ends one firing's work, and the next firing briefs a new executor.
        goes_on = self._context.is_live and not self.is_cancelled and now < self.task.due and bool(self.task.envelope)
        for order in self.watches:
            if goes_on:
                order.target = None
            else:
                order.cancel(f"its task {self.id} ended")
        is_for_code = isinstance(owner.role.member, CodePlanner)
        if plan.is_awaited or (self.role.is_expert and not is_for_code):  # it is waited for as a tool's result is
            self._context.record_message(self.executor.name, owner.name, report, self.task.announce())
            return report
        sent = owner.mailbox.send(
            report, about=self.id, sender=(self.executor.name, self.task.announce()), serves=self.task.serves
        )
        followers = [
            own for own in book.followers(*plan.ids) if own.owner is owner and own.spec.start not in book.orders
        ]
        is_last, went_well = len(plan.reported) == len(plan.ids), report.status == "done"
        if (is_last or not went_well) and not (goes_on and owner.is_ending and book.of_task(self.id)):
            book.release(followers, now if went_well else None)
        # With an order set to follow the tasks, the owner has already decided what comes next.
        wakes = (not went_well or (is_last and not followers)) and not (self.is_cancelled and len(plan.ids) == 1)
        wakes = is_for_code or (wakes and not (went_well and self._leaves_nothing_to_decide(report)))
        is_urgent = wakes and now < max(plan.urgent_until, self.outcome.timed_until)
        owner.mailbox.promote(sent, "report" if wakes else None, now if is_urgent else None)
        if wakes and owner.task:
            owner.task.withdraw()
        return report

    def _leaves_nothing_to_decide(self, report: Report) -> bool:
        services, owner = self._tasks.services, self._owner
        if self._plan.is_quiet and (self._tasks.open or any(order.wakes for order in self._book.known_to(owner))):
            return True
        if self._plan.followed and self._plan.look_ups <= self._plan.followed and self._tasks.open:
            return True
        if not (owner.role.is_top and self._has_watched and report.receipts) or services.user.owes_answer:
            return False
        # The user has had an answer since its last write, and its report only says the same.
        said = (each for each in reversed(services.gate.receipts()) if each.tool == SEND_TO_USER)
        return any(each.time >= report.receipts[-1].time for each in said) and report.summary.startswith(WATCH_ENDED)

    @property
    def _from_owner(self) -> tuple[str, str]:
        return self._owner.name, self.task.announce()

    def amend(self, text: str, facts: JsonObject, deadline: float | None) -> None:
        if isinstance(self.role.member, ExternalExecutor):
            raise ToolError(f"{self.role.name} can't take changes. Cancel the task and delegate it again.")
        if facts:
            self.role.with_instance(
                self.task.request.model_copy(update={"facts": {**self.task.request.facts, **facts}})
            )
        amendment = Amend(text=text, facts=facts, deadline=deadline)
        amendment = self.task.hooks.on_message(self._owner.name, self.executor.name, amendment)
        self.executor.mailbox.send(
            amendment, "event", sender=self._from_owner, since=self._context.now(), corrects=True
        )
        if amendment.deadline:
            self.task.set_deadline(amendment.deadline)
            self._set_cut_off()
        self.task.withdraw()
        self.task.forget_question()
        self._note_change(" ".join(filter(None, [amendment.text, to_json(amendment.facts) if amendment.facts else ""])))

    def _note_change(self, text: str) -> None:
        task, waiting = self.task, self._tasks.services.user.unanswered
        task.amendments += [text] if text else []
        task.serves[:] = [id for id in waiting if id in task.serves or id in serving()]
        self._book.note_change(task)

    def answer(self, text: str) -> None:
        if self.task.question is None:
            raise ToolError(f"Task {self.id} has asked nothing. Use amend to tell it something.")
        answer = self.task.hooks.on_message(self._owner.name, self.executor.name, Answer(text=text))
        self._note_change(f"You asked: {self.task.question} The answer: {answer.text}")
        self.task.forget_question()
        self.executor.mailbox.send(answer, "follow_up", sender=self._from_owner)

    def cancel(self, reason: str) -> None:
        self._context.record_message(self._owner.name, self.executor.name, Cancel(reason=reason), self.task.announce())
        self.task.is_cancelled = True
        self._scope.cancel()
