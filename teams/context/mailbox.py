"""The one way to reach an agent. With a journal, what it holds is still there after a restart."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from typing import cast

from ...protocols.base import JsonObject
from ...protocols.clock import REAL_CLOCK, current_clock
from ...protocols.items import AnyMessage, Item, Note, Trigger
from ...protocols.messages import Message, Notice
from ..spec.routing import StepKind
from .run_context import RunContext

MAIL, BUSY = "mail", "busy"
"""The journal's kinds: items that are yet to be handled, and the agents that have work in hand."""
MAX_DISMISSED = MAX_QUIET = 100
NOTIFICATIONS_A_STEP = 100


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
    serves: Sequence[str] | None = None
    """The user's messages that it is about, which may be none. None if nobody can tell."""
    began: float | None = None
    """When code began to handle it."""
    keys: list[str] = field(default_factory=list[str])
    """Its entries in the journal: several, if it was merged with others."""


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
    """What one agent has yet to read. Its reader waits on it, takes what is there, and says when that is handled.

    The journal holds all of the top agent's items. An executor doesn't outlive its process, so of its items the
    journal holds only the triggers, each with what is needed to brief it again.
    """

    def __init__(self, context: RunContext, name: str, reaction_time: float, task_id: str | None = None) -> None:
        super().__init__()
        self._context, self.name, self._reaction_time, self._task_id = context, name, reaction_time, task_id
        self._unread: list[Delivery] = []
        self._inputs: set[Delivery] = set()
        self._dismissed = deque[Delivery]()
        self._in_hand: list[Delivery] = []
        self._dropped: int = context.load("state").get("dropped", 0) if task_id is None else 0
        self.rests_until: float | None = math.inf
        """None while the agent has work in hand, and otherwise the end of its own timer."""
        self.on_change: Callable[[], None] = lambda: None
        """Called when the agent takes up work, and when it comes to rest."""

    @property
    def waking(self) -> list[Delivery]:
        return [delivery for delivery in self._unread if delivery.kind] if self._unread else []

    @property
    def unread(self) -> list[Delivery]:
        return list(self._unread)

    @property
    def backlog(self) -> int:
        """The messages and notifications that nobody has dealt with yet."""
        return len(self._inputs)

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
        serves: Sequence[str] | None = None,
        briefing: JsonObject | None = None,
    ) -> Delivery:
        """With `since` a message is urgent: it interrupts, and has the reaction time from that moment.

        A message from another agent enters the trace. Its `sender` is that agent and the envelope of their task.
        """
        if sender:
            self._context.record_message(sender[0], self.name, cast(Message, message), sender[1])
        if since is not None:
            deadline, interrupts = since + self._reaction_time, True
        item = None if message is None else Item(message=message, about=about)
        delivery = Delivery(item, kind, deadline, -math.inf if interrupts else math.inf, corrects, serves)
        if item and self._is_journalled and (briefing or self._task_id is None):
            delivery.keys.append(self._context.lasting_id("mail-"))
            self._save(delivery, briefing=briefing)
        return self._put(delivery)

    def redeliver(self, key: str, saved: JsonObject) -> None:
        item, is_dismissed = Item.model_validate(saved["item"]), saved.get("dismissed", False)
        delivery = Delivery(item, saved["kind"], serves=saved["serves"], began=saved.get("began"), keys=[key])
        if is_notification(delivery) and not is_dismissed:
            delivery.kind = "event"  # also one that the monitor had yet to sort
        if delivery.kind in ("task", "event"):
            delivery.deadline = self._context.now() + self._reaction_time
        self._put(delivery)
        if is_dismissed:
            self.quieten([delivery])

    def promote(self, quiet: Delivery, kind: StepKind | None, since: float | None, *, later: float = 0) -> None:
        """Have a quiet item call for a step after all, unless it has been read. It can wait `later` seconds."""
        if quiet in self._unread:
            self._unread.remove(quiet)
            began = math.inf if since is None else since + later
            quiet.kind, quiet.deadline = kind, began + self._reaction_time
            quiet.interrupts_at = began if later or since is None else -math.inf
            if not is_notification(quiet):
                self._save(quiet)
            self._put(quiet)

    def quieten(self, deliveries: Iterable[Delivery]) -> None:
        """These need no step. Of such notifications only the latest are kept, and the rest are counted."""
        for delivery in deliveries:
            if delivery not in self._unread:
                continue
            delivery.kind, delivery.deadline = None, math.inf
            self._save(delivery, dismissed=True)
            if delivery in self._inputs and is_notification(delivery):
                self._dismissed.append(delivery)
            self._inputs.discard(delivery)
            if len(self._dismissed) > MAX_DISMISSED:
                self._drop(self._dismissed.popleft())

    def _drop(self, delivery: Delivery) -> None:
        if delivery in self._unread:
            self.discard([delivery])
            self._count_dropped(self._dropped + 1)

    def _count_dropped(self, count: int) -> None:
        self._dropped = count
        if self._task_id is None:
            self._context.save("state", "dropped", count)

    def discard(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            self._unread.remove(delivery)
            self._inputs.discard(delivery)
            self._forget([delivery])

    def take(self, *, leave: Container[Delivery] = ()) -> list[Delivery]:
        """All that is there, except that a flood of notifications is spread over several steps."""
        taken, self._unread = self._unread, []
        if len(self._inputs) > NOTIFICATIONS_A_STEP:
            flood = [each for each in taken if each in self._inputs and is_notification(each)]
            self._unread = sorted(flood, key=lambda each: not each.kind)[NOTIFICATIONS_A_STEP:]  # the urgent go first
            left = set(self._unread)
            taken = [each for each in taken if each not in left]
        self._inputs = set(self._unread)
        if leave:
            self._unread += (each for each in taken if each in leave)
            taken = [each for each in taken if each not in leave]
        self._dismissed.clear()
        if self._dropped:
            taken.insert(0, Delivery(Item(message=Note(text=f"{self._dropped} older notifications are not shown."))))
            self._count_dropped(0)
        return taken

    def mark_begun(self, delivery: Delivery) -> None:
        delivery.began = self._context.now()
        if self._task_id is None:
            self._save(delivery, began=delivery.began)

    def handled(self, deliveries: Iterable[Delivery]) -> None:
        """A restart need not deliver these again. For an executor that holds only once it has come to rest."""
        if self._task_id is None:
            self._forget(deliveries)
        else:
            self._in_hand += (each for each in deliveries if each.keys)

    def begin_work(self) -> None:
        """Until the next `rest`, a restart counts as an interruption."""
        if self.rests_until is not None:
            self.rests_until = None
            if self._is_journalled:
                self._context.save(BUSY, self.name, self._task_id)
            self.on_change()

    def rest(self, until: float = math.inf) -> None:
        """The reader has done all that it can for now."""
        if self.rests_until == until:
            return
        self.rests_until = until
        self._forget(self._in_hand)
        self._in_hand.clear()
        if self._is_journalled and (until == math.inf or self._task_id is None):  # an executor's timer dies with it
            self._context.forget(BUSY, self.name)
        self.on_change()
        self._context.on_rest()

    def close(self) -> int:
        """An executor's task has ended. Returns how many firings it never read."""
        unread = self.take()
        if self._is_journalled:
            self._forget([*self._in_hand, *unread])
            self._context.forget(BUSY, self.name)
        messages = (each.item.message for each in unread if each.item)
        return sum(message.count for message in messages if isinstance(message, Trigger))

    @property
    def _is_journalled(self) -> bool:
        return self._context.host.journal is not None and not self._context.closing

    def _save(self, delivery: Delivery, **more: object) -> None:
        if delivery.item and delivery.keys and self._is_journalled and (self._task_id is None or "briefing" in more):
            item = delivery.item.model_dump(mode="json")
            saved = {"item": item, "kind": delivery.kind, "serves": delivery.serves, **more}
            self._context.save(MAIL, delivery.keys[0], saved)
            while len(delivery.keys) > 1:  # the first entry holds the merged item
                self._context.forget(MAIL, delivery.keys.pop())

    def _forget(self, deliveries: Iterable[Delivery]) -> None:
        for delivery in deliveries:
            while delivery.keys:
                self._context.forget(MAIL, delivery.keys.pop())

    def _put(self, delivery: Delivery) -> Delivery:
        message = delivery.item and delivery.item.message
        if isinstance(message, Trigger) and (earlier := self._merge(message, delivery)):
            delivery = earlier
        else:
            is_task = message is not None and message.type == "delegate"  # read before its amendments
            self._unread.insert(0 if is_task else len(self._unread), delivery)
        if isinstance(message, Notice):
            self._inputs.add(delivery)
        elif not delivery.kind and self._context.is_live and len(self._unread) > MAX_QUIET:
            quiet = [each for each in self._unread if not each.kind and not is_notification(each)]
            if len(quiet) > MAX_QUIET:  # months of reads by an order that wakes nobody
                self._drop(quiet[0])
        if delivery.kind:
            if self._task_id is not None:
                self.begin_work()
            self.wake()
        return delivery

    def _merge(self, new: Trigger, delivery: Delivery) -> Delivery | None:
        """Add a trigger to an unread one of the same order."""
        for earlier in self._unread:
            old = earlier.item and earlier.item.message
            if isinstance(old, Trigger) and (old.order, old.brief) == (new.order, new.brief):
                if len(old.matches or ()) >= NOTIFICATIONS_A_STEP:  # or a prompt's line would have to cut some
                    continue
                matches = None if new.matches is None else (*(old.matches or ()), *new.matches)
                changes = {"due": new.due, "count": old.count + new.count, "matches": matches}
                earlier.item = Item(message=old.model_copy(update=changes))
                earlier.keys += delivery.keys
                if not earlier.kind:
                    earlier.kind, earlier.deadline = delivery.kind, delivery.deadline
                    earlier.interrupts_at = delivery.interrupts_at
                return earlier
        return None


def is_notification(delivery: Delivery) -> bool:
    message = delivery.item and delivery.item.message
    return isinstance(message, Notice) and not message.from_user


def is_news(delivery: Delivery) -> bool:
    """A firing or a notification, which begins work of its own."""
    return is_notification(delivery) or (delivery.item is not None and isinstance(delivery.item.message, Trigger))
