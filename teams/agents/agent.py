"""The one agent loop. Planners, executors and the single-agent baseline differ only in their tools."""

import math
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property, partial

import anyio
import anyio.lowlevel

from ...models.prompt_deltas import LastPrompts
from ...protocols.base import JsonObject
from ...protocols.errors import ModelError, Refused
from ...protocols.events import Fault
from ...protocols.items import Item, OrderNews, WaitOver
from ...protocols.messages import Notice, Report
from ...protocols.model import ChatMessage, ModelReply, ToolCall
from ..context.mailbox import Delivery, is_news, is_notification
from ..context.rendering import present, render, shorten
from ..delegation.tasks import Tasks
from ..spec.routing import Route, StepKind
from ..thinking.call_log import StepLog
from ..thinking.hand_up import OpeningMoves
from ..thinking.thinker import ModelCall, StepRequest
from ..tools.base import Turn
from ..writes.gate import LedgerEntry
from ..writes.user_channel import begin_serving
from . import opening
from .acting import Acting
from .history import History
from .role_setup import RoleSetup
from .situation import status_item, write_items
from .topics import Topic

MAX_CALLS_IN_FLIGHT = 3
MAX_TRIMS = 6
BUDGET_WINDOW = 600.0
BURST_TURNS = 4
"""Turns of the event loop to let by, so that events of one instant share one call."""
RESTED = 60.0
"""After this long at rest, whatever wakes the top agent of a conversation is new work."""
_DECLINED = "(No answer was given to this.)"
_BY_PRIORITY: tuple[StepKind, ...] = ("task", "event", "question", "timer", "report", "follow_up", "check")


@dataclass(eq=False)
class _PendingStep:
    """A step whose reply has not been acted on yet."""

    ask: StepRequest
    log: StepLog
    began: float
    acted_before: int
    is_interrupt: bool
    topic: Topic
    is_opening: bool = False
    """It is either model's share of a step that was handed up with opening moves."""
    task: anyio.TaskHandle[None] = field(init=False)
    result: ModelCall | Exception | None = None

    @property
    def is_urgent(self) -> bool:
        return self.ask.deadline < self.began + self.ask.patience


@dataclass(slots=True)
class _Act:
    call: ToolCall
    step: _PendingStep
    time: float


def _is_routine(delivery: Delivery) -> bool:
    message = delivery.item and delivery.item.message
    if isinstance(message, Report):  # one with no write is a look-up, which the plan has been waiting for
        return message.status == "done" and bool(message.receipts)
    if isinstance(message, OrderNews):
        return message.event.startswith("ended: done")
    return delivery.kind is None or (message is None and delivery.kind in ("follow_up", "check"))


def _is_program_result(delivery: Delivery) -> bool:
    return delivery.kind == "follow_up" and isinstance(delivery.item and delivery.item.message, OrderNews)


class ModelAgent:
    def __init__(self, tasks: Tasks, setup: RoleSetup) -> None:
        party, services = self._party, self._services = tasks.owner, tasks.services
        self.tasks = self._tasks = tasks
        self._setup, self._context, self._gate = setup, services.context, services.gate
        self._role, self._budget, self._mailbox, self._task = party.role, party.budget, party.mailbox, party.task
        self._shown: list[Delivery] = []
        """What is in a prompt, and would be delivered again after a restart."""
        self._pending: list[_PendingStep] = []
        self._acted: list[_Act] = []
        """Its acting calls since the oldest pending step began."""
        self._planning: _PendingStep | None = None
        """The deep model's step, if the quick one has opening moves left to make beside it."""
        self._errors = 0
        self._has_unread_results = False
        self._has_new_task = True
        saved = self._context.load("state") if party.role.is_top else {}
        self.wake_at: float = saved.get("wake_at") or math.inf
        self._wakes_on_write = self._is_acting = self._owes_retry = False
        self._last_words, self._last_step = "", -math.inf
        self._last_read: JsonObject = {}
        ids = [entry.receipt.id for entry in reversed(self._gate.entries)] if "last_write_seen" in saved else []
        if (seen := saved.get("last_write_seen")) in ids:
            self._ledger_seen = self._gate.count - ids.index(seen)
        else:
            self._ledger_seen = self._gate.count_before(self._context.task_began)
        self._thinking: deque[tuple[float, float]] = deque(maxlen=200)
        self._prompts = LastPrompts(setup.openings)

    @cached_property
    def _history(self) -> History:
        """Read when a step needs it, since a conversation that wakes for a prepared call takes none."""
        return History(journal=self._context.host.journal if self._role.is_top else None)

    @property
    def is_busy(self) -> bool:
        return bool(self._pending or self._is_acting or self._mailbox.waking)

    async def work(self) -> Report:
        """Think and act until there is a report to give. The top agent returns only at a limit or a fault."""
        self._gate.listeners.append(self._hear_write)
        if (interrupted_at := self._party.writer.interrupted_at) < math.inf:
            self._ledger_seen = min(self._ledger_seen, self._gate.count_before(interrupted_at))
        if self._setup.kept_history:
            self._history = History(self._setup.kept_history)
        try:
            return await self._party.supervise(self._context, self._loop)
        finally:
            self._gate.listeners.remove(self._hear_write)
            for step in list(self._pending):
                self._drop(step)
            self.wake_at, self._wakes_on_write = math.inf, False
            if not self._context.closing:
                self._commit_inputs()
                self._save_timer()
            if self._task:
                self._setup.keep(self._history.messages)

    async def _loop(self) -> Report:
        self._tasks.start()
        while True:
            now = self._context.now()
            if now >= self.wake_at:
                self._mailbox.send(WaitOver(), "timer", since=self.wake_at)
                self.wake_at = math.inf
                self._save_timer()
            waking = self._mailbox.waking
            if waking and self._pending and any(item.corrects for item in waking):
                for step in list(self._pending):
                    if not step.topic.is_aside:
                        self._drop(step)
            if self._pending and (landed := self._first_landed()):
                if refused := await self._take(landed):
                    return refused
            elif waking and (tomorrow := self._budget.spent_until) and self._can_put_off(waking):
                self._mailbox.rest(tomorrow)
                await self._mailbox.wait(min(tomorrow, self.wake_at) - now)
            elif waking and (not self._pending or now >= self._next_interrupt(waking)):
                if self._begins_own_work(waking):
                    self._context.begin_work(self._budget)
                if self._role.is_top and not self._is_in_hand(waking):
                    self._budget.restart_clock(now)  # the hours since the last answer were nobody's working time
                if used_up := self._budget.used_up(now):
                    return self._stop_at(used_up)
                for _ in range(BURST_TURNS if any(item.kind == "event" for item in waking) else 0):
                    await anyio.lowlevel.checkpoint()
                if self._mailbox.waking:
                    self._begin_step()
            elif not self._pending and (report := self._settle()):
                return report
            elif now >= (limit := self._budget.ends if self._pending or self._tasks.uses_time else math.inf):
                return self._stop_at("time")
            else:
                if not self._pending:
                    self._save_timer()
                    self._mailbox.rest(self.wake_at)
                await self._mailbox.wait(min(self.wake_at, limit, self._next_interrupt(waking)) - now)

    def _first_landed(self) -> _PendingStep | None:
        for step in self._pending:
            if step.result:
                return step
        return None

    def _save_timer(self) -> None:
        if self._role.is_top and self._context.host.journal:
            self._context.save("state", "wake_at", self.wake_at if self.wake_at < math.inf else None)

    def _commit_inputs(self) -> None:
        """The history gains them in the commit in which the mailbox loses them."""
        if self._shown:
            self._history.save()
            self._mailbox.handled(self._shown)
            self._shown = []
            if self._role.is_top and self._context.host.journal:
                seen = self._gate.since(self._ledger_seen - 1)[:1] if self._ledger_seen else []
                self._context.save("state", "last_write_seen", seen[0].receipt.id if seen else None)

    def _begins_own_work(self, waking: list[Delivery]) -> bool:
        """A firing or a notification, with no user's message in hand. An executor's order sees to this for it."""
        if not self._role.is_top or self._services.user.owes_answer:
            return False
        is_rested = (
            self._context.is_live and not self._is_in_hand(waking) and self._context.now() > self._last_step + RESTED
        )
        return is_rested or any(map(is_news, waking))

    def _can_put_off(self, waking: list[Delivery]) -> bool:
        """When the day's money is spent, work that nobody waits for keeps until the next day."""
        if self._pending or any(item.kind in ("follow_up", "check") and not item.item for item in waking):
            return False
        return not self._services.user.owes_answer if self._role.is_top else any(map(is_news, waking))

    def _settle(self) -> Report | None:
        """The final report, if the agent, now idle, has nothing left to wait for."""
        orders = self._services.orders.known_to(self._party)
        if not self._task or self._tasks.open or any(order.owner is self._party for order in orders):
            return None
        return self._task.settle(is_watching=bool(orders))

    def _is_in_hand(self, waking: list[Delivery]) -> bool:
        goes_on = any(item.kind in ("follow_up", "check") for item in waking)
        return bool(goes_on or self._pending or self._tasks.uses_time or self._services.user.owes_answer)

    def _next_interrupt(self, waking: list[Delivery]) -> float:
        if not waking or len(self._pending) >= MAX_CALLS_IN_FLIGHT or not self._role.uses("interrupts"):
            return math.inf
        if self._budget.used_up(self._context.now()):
            return math.inf
        if self._pending == [self._planning] and any(item.kind != "event" for item in waking):
            return -math.inf
        planned_by = self._planned_by()
        return min(max(item.interrupts_at, planned_by if is_notification(item) else -math.inf) for item in waking)

    def _planned_by(self) -> float:
        """Notifications wait for a lone model's plan, unless it is overdue: the plan's watches hear the past too."""
        thinker = self._setup.thinker
        if thinker.fast or not self._role.uses("standing_orders"):
            return -math.inf
        began = max((step.began for step in self._pending if step.ask.kind == "task"), default=-math.inf)
        return began + 2 * thinker.main.health.seconds

    def _begin_step(self) -> None:
        now = self._last_step = self._context.now()
        items, topic = Topic.take(self._party, self._services.user)
        self._shown += items
        self._mailbox.begin_work()
        rank, deadline = len(_BY_PRIORITY), self.wake_at
        news: list[Item] = []
        for each in items:
            deadline = min(deadline, each.deadline)
            if each.kind:
                rank = min(rank, _BY_PRIORITY.index(each.kind))
            if each.item:
                news.append(each.item)
                self._has_new_task |= each.kind == "task"
                if each.kind == "task" and isinstance(each.item.message, Notice):
                    self._context.attend_to(each.item.message)
        kind = _BY_PRIORITY[rank]
        self.wake_at, self._wakes_on_write = math.inf, False
        route = opening.QUICK if self._planning in self._pending and kind != "task" else None
        if route:
            deadline = min(deadline, now + self._role.team.reaction_time)
        is_routine = not self._has_unread_results and all(map(_is_routine, items))
        self._has_unread_results = False
        step = self._ask(news, kind, deadline, topic, route, is_routine)
        step.is_opening = route is not None and kind != "event"

    def _ask(
        self, items: list[Item], kind: StepKind, due: float, topic: Topic, route: Route | None, is_routine: bool = False
    ) -> _PendingStep:
        now = self._context.now()
        patience = self._patience(now)
        limit = min(self._budget.ends, self._task.due if self._task else math.inf)
        deadline = min(now + patience, limit, due)
        self._budget.take_step()
        writes, self._ledger_seen = self._gate.since(self._ledger_seen), self._gate.count
        status = status_item(self._tasks, self._setup.thinker, deadline, topic, [each.topic for each in self._pending])
        shown = [*items, *write_items(self._tasks, writes), status]
        self._history.add(render(shown, self._context.zone), is_task=kind == "task" and not route, is_input=True)
        ask = StepRequest(
            self._history.prompt(),
            self._setup.toolset.tools,
            deadline,
            limit,
            self._party.name,
            kind,
            self._errors,
            self._budget.tokens_left,
            self._context.host.on_text if self._role.is_top else None,
            patience,
            has_status=True,
            is_routine=is_routine,
            route=route,
        )
        if not self._pending:
            self._acted.clear()
        step_log = StepLog(self._context, self._role.name, kind, self._budget, self._prompts)
        step = _PendingStep(ask, step_log, now, len(self._acted), bool(self._pending), topic)
        self._pending.append(step)
        step.task = self._party.start(self._think, step)
        return step

    def _ask_deep(self, step: _PendingStep, moves: OpeningMoves, meanwhile: str) -> None:
        """The opening moves have been made, so the deep model sees their results, and no other step need read them."""
        self._mailbox.quieten([each for each in self._mailbox.waking if _is_program_result(each)])
        deep = self._ask(
            [Item(message=opening.for_deep(meanwhile))], step.ask.kind, moves.deadline, step.topic, opening.DEEP
        )
        deep.is_opening, self._has_unread_results = True, False
        if meanwhile:
            self._planning = deep
            self._mailbox.send(opening.for_quick(meanwhile), "follow_up", interrupts=True, serves=step.topic.serves)

    def _patience(self, now: float) -> float:
        """In a task with standing orders the clock matters, so the time that planning takes is rationed."""
        team = self._role.team
        if not self._role.plans or self._services.orders.last_set < self._context.task_began:
            return team.patience
        spent = sum(
            seconds for time, seconds in self._thinking if time > max(now - BUDGET_WINDOW, self._context.task_began)
        )
        return min(team.patience, max(team.reaction_time, team.thinking_budget - spent))

    async def _think(self, step: _PendingStep) -> None:
        try:
            step.result = await self._think_within_context(step)
        except Exception as error:
            step.result = error
        if step not in self._pending and isinstance(step.result, ModelCall):  # dropped in the instant it landed
            step.log.ended(step.result, "cut")
        self._mailbox.wake()

    async def _think_within_context(self, step: _PendingStep) -> ModelCall:
        if self._has_new_task:
            self._history.system = await self._setup.system_for_task(self._task, self._context.requests)
            self._has_new_task = False
        if step.ask.messages[0] is not self._history.system:
            step.ask.messages = (self._history.system, *step.ask.messages[1:])
        for _ in range(MAX_TRIMS):
            try:
                return await self._setup.thinker.think(step.ask, step.log)
            except ModelError as error:
                if error.kind != "overflow" or not self._history.halve():
                    raise
                step.ask.messages = self._history.prompt()
        return await self._setup.thinker.think(step.ask, step.log)

    def _drop(self, step: _PendingStep) -> None:
        self._pending.remove(step)
        step.task.cancel()
        if isinstance(step.result, ModelCall):
            step.log.ended(step.result, "cut")

    async def _take(self, step: _PendingStep) -> Report | None:
        """Act on a reply. A refusal ends the task instead, since asking again would only be refused again."""
        has_newer = step is not self._pending[-1]
        self._pending.remove(step)
        self._commit_inputs()
        if isinstance(step.result, Refused):
            self._history.add(ChatMessage(role="assistant", content=_DECLINED))
            return Report(status="failed", summary=f"Refused: {step.result}")
        if not isinstance(step.result, ModelCall):
            raise step.result or RuntimeError("a step was taken before it landed")
        self._thinking.append((now := self._context.now(), now - step.began))
        if step.result.reply and (refusal := step.result.reply.refusal):
            step.log.ended(step.result, "used")
            self._history.add(ChatMessage(role="assistant", content=_DECLINED))
            return Report(status="failed", summary=f"The model declined to answer: {refusal}")
        if not has_newer and (notes := step.result.request.messages[len(step.ask.messages) :]):
            self._history.add(*notes)  # a provider's cache and reasoning hold only while the prompt stays whole
        acted_before = len(self._acted)
        follow_up = await self._act(step, step.result)
        if (moves := step.result.opening) and not self._budget.used_up(self._context.now()):
            left = opening.what_is_left(moves, acted=len(self._acted) > acted_before, failed=bool(self._errors))
            self._ask_deep(step, moves, left)
        elif follow_up:
            # An urgent matter stays urgent over the calls that it takes, though not for ever.
            deadline = step.ask.deadline
            is_urgent = step.is_urgent and self._context.now() < deadline + self._role.team.reaction_time
            if self._owes_retry:  # what was held was ready to go, and may have been on time
                deadline, is_urgent = min(deadline, self._context.now() + self._role.team.reaction_time), True
            interrupts = step.is_interrupt and not has_newer
            self._mailbox.send(
                None,
                follow_up,
                deadline=deadline if is_urgent else math.inf,
                interrupts=interrupts,
                serves=step.topic.serves,
            )
        return None

    async def _act(self, step: _PendingStep, call: ModelCall) -> StepKind | None:
        assert call.reply
        is_reaction = step.ask.kind in ("event", "timer", "report") and step.is_urgent
        turn = Turn(
            self._tasks, step.began, is_reaction, not call.reply.tool_calls, bool(self._pending), step.ask.deadline
        )
        if self._role.is_top and (self._context.is_live or step.topic.in_hand):
            turn.answers, turn.is_aside = partial(self._answered_by, step.topic), step.topic.is_aside
            begin_serving(turn.answers())
        since, agreed, turn.reacted_at = self._acted_since(step, call.reply)
        turn.hands_up, began = call.opening is not None, self._context.now()
        acting = Acting(turn, self._setup.toolset, call.reply, call.id, parallel_calls=call.request.parallel_calls)
        is_overtaken = acting.prepare(step.ask.kind, self._errors, since, agreed)
        step.log.ended(call, "overtaken" if is_overtaken else "used")
        self._last_words, self._is_acting = call.reply.content.strip() or self._last_words, True
        try:
            follow_up = await acting.play(self._history)
        finally:
            self._is_acting, self._last_read = False, acting.last_read or self._last_read
        for done in acting.acted:
            self._acted.append(_Act(done, step, began))
        self._has_unread_results |= acting.failed or acting.has_findings
        self._owes_retry = acting.was_held and not self._errors
        self._errors = self._errors + 1 if acting.failed else 0
        self.wake_at = min(self.wake_at, turn.wake_at)
        self._wakes_on_write |= turn.wakes_on_write
        for entry in self._gate.since(self._ledger_seen) if turn.wakes_on_write else ():
            self._hear_write(entry)
        return follow_up

    def _acted_since(self, step: _PendingStep, reply: ModelReply) -> tuple[list[ToolCall], list[ToolCall], float]:
        """The calls that may have overtaken a reply, those among them that were agreed, and when the rest began."""
        if not (since := self._acted[step.acted_before :]):
            return [], [], math.inf
        since = [act for act in since if step.topic.minds(reply, act.call, act.step.topic)]
        # What it cancelled on older information is no reason to hold this reply.
        since = [act for act in since if act.call.name != "cancel" or act.step.began > step.began]
        agreed = [act.call for act in since if step.is_opening and act.step.is_opening]
        reacted_at = min((act.time for act in since if act.call not in agreed), default=math.inf)
        return [act.call for act in since], agreed, reacted_at

    def _answered_by(self, topic: Topic) -> list[str]:
        at_work = [task.task.serves for task in self._tasks.open.values() if task.holds_the_answer]
        at_work.append(list(self._services.user.awaiting_approval))
        return topic.answers(
            {id for ids in (*at_work, *(step.topic.serves or () for step in self._pending)) for id in ids}
        )

    def _hear_write(self, entry: LedgerEntry) -> None:
        if self._wakes_on_write and entry.writer is not self._party.writer:
            self._wakes_on_write = False
            self._mailbox.send(None, "event", since=entry.receipt.time)

    def _stop_at(self, limit: str) -> Report:
        self._context.record(
            Fault(
                time=self._context.now(), agent=self._party.name, kind="limit", detail=f"reached its limit of {limit}"
            )
        )
        return self.best_so_far(f"Stopped at the limit of {limit}.", timed_out=limit == "time")

    def best_so_far(self, why: str, *, timed_out: bool) -> Report:
        summary = f"{why} {self._last_words}".strip()
        found = present(last_read=shorten(self._last_read.get("result"), 500, 10))
        return Report(status="timed_out" if timed_out else "partial", summary=summary, result=found or None)
