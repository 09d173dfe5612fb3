# pyright: reportPrivateUsage=false
"""What a conversation needs of a team's run."""

import math

import anyio

from ...protocols.messages import Envelope, Notice
from ...teams.runtime.run import TeamRun


class Bridge:
    def __init__(self, run: TeamRun) -> None:
        self._run = run
        self._open: list[str] = run._context.load("summary").get("open", [])

    def hear(self, notice: Notice) -> None:
        if notice.from_user:
            self._open.append(notice.id)
            self._run._context.save("summary", "open", self._open)
        self._run._hear(notice)

    def answering(self, envelope: Envelope) -> Envelope:
        entries = self._run._gate.entries
        if entries and entries[-1].receipt.order and entries[-1].receipt.time >= envelope.time - 0.01:
            return envelope
        answers, self._open = tuple(self._open), []
        self._run._context.save("summary", "open", self._open)
        return envelope.model_copy(update={"answers": answers})

    @property
    def backlog(self) -> int:
        return len(self._run._top.mailbox._unread)

    @property
    def owes_reply(self) -> bool:
        return bool(self._open)

    def idle_until(self) -> float | None:
        top, orders = self._run._reader, self._run._book.orders.values()
        if top.is_busy or self._run._tasks.open or top.wake_at < math.inf:
            return None
        if any(order.firing or order._watcher or not order.state.armed for order in orders):
            return None
        return min((firing.time for order in orders for firing in order.state.due), default=math.inf)

    async def stop(self, keep_orders: bool) -> None:
        run = self._run
        scope, orders = run._task_scope, run._book.orders
        if keep_orders:
            run._book.orders = {}
        run.cancel()
        run._book.orders = orders
        while run._task_scope is scope and not run._context.closing:
            await anyio.sleep(0.001)
