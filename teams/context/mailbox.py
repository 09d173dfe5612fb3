"""The one way to reach an agent."""

import asyncio
import math
from dataclasses import dataclass
from typing import cast

from ...protocols.clock import REAL_CLOCK, current_clock
from ...protocols.items import AnyMessage, Item, Note
from ...protocols.messages import Message, Notice
from ..spec.routing import StepKind
from .run_context import RunContext

MAX_QUIET_ITEMS = 100


@dataclass(slots=True, eq=False)
class Delivery:
    """An item in a mailbox, and what it asks of the reader."""

    item: Item | None
    """None asks for a step and has nothing to show."""
    kind: StepKind | None = None
    """The kind of step that it calls for. None makes it quiet: it is shown next time, and wakes nobody."""
    deadline: float = math.inf
    interrupts_at: float = math.inf
    """From when it is worth a new call, beside one that is in flight."""
    corrects: bool = False
    """Changes the task, so that a call in flight is worthless."""


class Wakeup:
    """Wakes one waiting task. It is a bare future, since every step waits here and a cancel scope costs far more."""

    def __init__(self) -> None:
        self._woken: asyncio.Future[None] | None = None

    def wake(self) -> None:
        if self._woken and not self._woken.done():
            self._woken.set_result(None)

    async def wait(self, seconds: float = math.inf) -> None:
        loop = asyncio.get_running_loop()
        self._woken = loop.create_future()
        if math.isinf(seconds):
            return await self._woken
        # In slices on the real clock, which runs on while the machine is suspended and its timers stop.
        longest = 30 if current_clock() is REAL_CLOCK else math.inf
        timer = loop.call_later(min(max(round(seconds, 6), 1e-6), longest), self.wake)
        try:
            await self._woken
        finally:
            timer.cancel()


class Mailbox(Wakeup):
    """What one agent has yet to read. Its reader waits on it, and then takes all that is there."""

    def __init__(self, context: RunContext, name: str, reaction_time: float) -> None:
        super().__init__()
        self._context, self.name, self._reaction_time = context, name, reaction_time
        self._unread: list[Delivery] = []
        self._dropped = 0

    @property
    def waking(self) -> list[Delivery]:
        return [delivery for delivery in self._unread if delivery.kind]

    def send(
        self,
        message: AnyMessage | None,
        kind: StepKind | None = None,
        *,
        about: str = "",
        sender: tuple[str, str] | None = None,
        since: float | None = None,
        deadline: float = math.inf,
        interrupts: bool = False,
        corrects: bool = False,
    ) -> Delivery:
        """With `since` a message is urgent: it interrupts, and has the reaction time from that moment.

        A message from another agent enters the trace. Its `sender` is that agent and the envelope of their task.
        """
        if sender:
            self._context.record_message(sender[0], self.name, cast(Message, message), sender[1])
        if since is not None:
            deadline, interrupts = since + self._reaction_time, True
        item = None if message is None else Item(message=message, about=about)
        return self._put(Delivery(item, kind, deadline, -math.inf if interrupts else math.inf, corrects))

    def promote(self, quiet: Delivery, kind: StepKind | None, since: float | None, *, later: float = 0) -> None:
        """Have a quiet item call for a step after all, unless it has been read. It can wait `later` seconds."""
        if quiet in self._unread:
            self._unread.remove(quiet)
            began = math.inf if since is None else since + later
            interrupts_at = began if later or since is None else -math.inf
            self._put(Delivery(quiet.item, kind, began + self._reaction_time, interrupts_at))

    def quieten(self, deliveries: list[Delivery]) -> None:
        for delivery in deliveries:
            delivery.kind, delivery.deadline = None, math.inf

    def take(self) -> list[Delivery]:
        taken, self._unread = self._unread, []
        if self._dropped:
            taken.insert(0, Delivery(Item(message=Note(text=f"{self._dropped} older notifications are not shown."))))
            self._dropped = 0
        return taken

    def _put(self, delivery: Delivery) -> Delivery:
        is_task = delivery.item is not None and delivery.item.message.type == "delegate"  # read before its amendments
        self._unread.insert(0 if is_task else len(self._unread), delivery)
        if delivery.kind:
            self.wake()
        if len(self._unread) > MAX_QUIET_ITEMS and (oldest := next(filter(is_notification, self._unread), None)):
            self._unread.remove(oldest)
            self._dropped += 1
        return delivery


def is_notification(delivery: Delivery) -> bool:
    message = delivery.item and delivery.item.message
    return isinstance(message, Notice) and not message.from_user
