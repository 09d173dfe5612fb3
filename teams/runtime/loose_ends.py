"""Sees to it that no message of a conversation waits for days, or for ever, for its answer."""

import math
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from typing import TypeAlias

from ...protocols.items import Note
from ...protocols.messages import Report
from ..context.mailbox import Wakeup
from ..delegation.tasks import Delegation, Tasks

FAR_AWAY = 300.0
"""A request whose work will go on for longer than this, with nothing to do meanwhile, is acknowledged now."""
_STILL_WAITING = "The user still waits for an answer to their message of {at}. What you sent since didn't count as one."
_Remedy: TypeAlias = Callable[[], Awaitable[None]]


class LooseEnds:
    def __init__(self, tasks: Tasks, is_thinking: Callable[[], bool]) -> None:
        self._tasks, self._top, self._is_thinking = tasks, tasks.owner, is_thinking
        self._context, self._user, self._book = tasks.services.context, tasks.services.user, tasks.services.orders
        self._wakeup = Wakeup()
        self._context.on_rest = self._wakeup.wake
        self._told_until: float = self._context.load("state").get("told_of_limit_until", 0.0)
        self._is_tying = False

    @property
    def remain(self) -> bool:
        return self._is_tying or self._next() is not None

    async def tie_up(self) -> None:
        while True:
            while remedy := self._next():
                self._is_tying = True
                await remedy()
                self._is_tying = False
            await self._wakeup.wait()

    def mark_told_of_limit(self) -> None:
        if until := self._top.budget.spent_until:
            self._told_until = until
            self._context.save("state", "told_of_limit_until", until)

    def _next(self) -> _Remedy | None:
        for id, message in self._user.unanswered.items():
            if message.refusal:
                return partial(self._say, Report(status="failed", summary=message.refusal), [id])
        if self._is_thinking():
            return None
        if (self._top.budget.spent_until or 0) > self._told_until:
            return self._tell_of_limit
        return next(filter(None, map(self._remedy_for, filter(None, self._user.in_hand))), None)

    def _remedy_for(self, id: str) -> _Remedy | None:
        message, now = self._user.unanswered[id], self._context.now()
        tasks = [task for task in _all_under(list(self._tasks.open.values())) if id in task.task.serves]
        orders = [order for order in self._book.orders.values() if id in order.state.serves]
        if any(task.is_working for task in tasks) or any(order.is_unsettled for order in orders):
            return None
        rests = [party.mailbox.rests_until or math.inf for party in (self._top, *(task.executor for task in tasks))]
        timers = [moment for moment in rests if moment < math.inf]
        ends = [*timers, *(order.ends_at for order in orders if order.state.anchor is not None)]
        only_follows = bool(orders) and not (ends or tasks)  # something else's end, which may never come
        if only_follows or max(ends, default=now) > now + FAR_AWAY:
            served = {each for work in (*(t.task for t in tasks), *(o.state for o in orders)) for each in work.serves}
            if len(served & self._user.unanswered.keys()) > 1 and not message.was_recalled:
                return partial(self._recall, id)  # they were read together, and the work may be for only one of them
            due = min([*timers, *(order.next_firing for order in orders)])
            stock = f"That is set. It is next due at {self._context.stamp(due)}." if due < math.inf else "That is set."
            summary = " ".join(filter(None, (task.task.held_summary for task in tasks))) or stock
            return partial(self._say, Report(status="partial" if message.schema else "done", summary=summary), [id])
        if tasks or orders or timers or id in self._user.awaiting_approval or not message.was_passed_over:
            return None
        if message.was_recalled:
            return partial(self._say, Report(status="partial", summary="I have nothing to add to that."), [id])
        return partial(self._recall, id)

    async def _recall(self, id: str) -> None:
        self._user.mark([id], was_recalled=True)
        text = _STILL_WAITING.format(at=self._context.stamp(self._user.unanswered[id].time))
        self._top.mailbox.send(Note(text=text), "follow_up", serves=[id])

    async def _tell_of_limit(self) -> None:
        self.mark_told_of_limit()
        until = self._context.stamp(self._told_until)
        text = f"Today's limit of cost is reached. Work that needs a model waits until {until}."
        await self._say(Report(status="partial", summary=text), [])

    async def _say(self, report: Report, answers: list[str]) -> None:
        await self._user.say_for_runtime(report, answers=answers)
        if answers and report.status != "failed":
            self._top.mailbox.send(Note(text=f"The user was told, so as not to keep them waiting: {report.summary}"))


def _all_under(tasks: list[Delegation]) -> Iterator[Delegation]:
    for task in tasks:
        yield task
        yield from _all_under(task.below)
