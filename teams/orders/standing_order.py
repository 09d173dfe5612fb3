"""Holds one standing order: keeps its time, and fires it with no model call."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from pydantic import BaseModel, Field

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import ToolError
from ...protocols.events import OrderChange, OrderChanged
from ...protocols.items import Match, OrderNews, OrderRead, Trigger
from ...protocols.messages import Notice
from ...protocols.world import SEND_TO_USER, WriteRequest
from ..context.mailbox import Wakeup
from ..context.rendering import present, shorten
from ..context.run_context import RunContext
from ..spec.order_types import On, Order, PreparedCall, Schedule, Watch, notice_matches
from ..writes.gate import Gate, LedgerEntry
from ..writes.user_channel import UserChannel
from .party import OpenTasks, Party
from .watcher import Watcher


class Firing(BaseModel, defer_build=True):
    time: float
    matches: list[Match] = Field(default_factory=list[Match])


class OrderState(BaseModel, defer_build=True):
    """All that must survive a restart."""

    key: str
    anchor: float | None
    """None until the order that it follows has ended."""
    approved: int = 0
    """How many of its calls the host has approved."""
    armed: bool = False
    fired: int = 0
    due: list[Firing] = Field(default_factory=list[Firing])
    collected: list[Match] = Field(default_factory=list[Match])
    context: str = ""
    """The task that it serves, for whoever inherits it after a restart."""


@dataclass(frozen=True)
class OrderServices:
    context: RunContext
    gate: Gate
    user: UserChannel
    claim: Callable[[str], None]
    """Says that an order has taken this notification, so that it need not wake the top agent."""
    has_follower: Callable[[str], bool]
    ended: Callable[[str, float | None], None]


@dataclass(eq=False)
class StandingOrder:
    _services: OrderServices
    spec: Order
    state: OrderState
    tasks: OpenTasks
    """Its owner's."""
    target: Party | None
    """Whom it wakes."""
    is_restored: bool = False
    is_troubled: bool = False
    """A firing failed or was missed, so nothing may follow it."""
    heard_until: float | None = None
    """After an amendment, the moment up to which events have been dealt with."""

    def __post_init__(self) -> None:
        spec, self.id, self.owner = self.spec, self.spec.id, self.tasks.owner
        self._context, self._gate = self._services.context, self._services.gate
        self.ready = anyio.Event()
        self._refusal: str | None = None
        self.is_over = self._setter_waits = False
        self.firing: anyio.Event | None = None
        self._scope = anyio.CancelScope()
        self._review_scope = anyio.CancelScope()
        self._wakeup = Wakeup()
        self._stopped_by: str | None = None
        self._listener = listener = self.target or self.owner
        is_watch = isinstance(spec, Watch)
        self._watcher = Watcher(spec, self._context, self._gate, self.owner, listener) if is_watch else None

    def shown(self) -> JsonObject:
        spec, state = self.spec, self.state
        return present(
            id=self.id,
            when=spec.in_words(spec.start if state.anchor is None else self._context.stamp(state.anchor)),
            calls=[call.tool for call in spec.calls],
            wakes=self.target and self.target.name,
            next=self._context.stamp(state.due[0].time) if state.due else None,
            ends=self._context.stamp(self._closes) if self._closes < math.inf else None,
            fired=state.fired or None,
            **{"stop_on" if is_stop else "reset_on": present(**on.model_dump()) for on, is_stop in self._signals()},
        )

    def describe(self) -> str:
        does = [call.tool for call in self.spec.calls] + ([f"wake {self.target.name}"] if self.target else [])
        return f"{self.spec.in_words(self.spec.start)}: {', '.join(does)}"

    def log(self, change: OrderChange, detail: str = "") -> None:
        self._context.record(
            OrderChanged(time=self._context.now(), id=self.id, owner=self.owner.name, change=change, detail=detail)
        )

    def save(self) -> None:
        if self._context.host.journal and not self.is_over:
            spec = self.spec.model_dump(mode="json", exclude_defaults=True)
            saved = {"kind": type(self.spec).__name__, "spec": spec, "state": self.state.model_dump(mode="json")}
            self._context.save("order", self.id, saved)

    @property
    def _closes(self) -> float:
        if self.state.anchor is None or self.spec.for_seconds is None:
            return math.inf
        return self.state.anchor + self.spec.for_seconds

    async def run(self) -> None:
        try:
            with self._scope:
                await checkpoint_if_cancelled()
                await self._get_approval()
                while self.state.anchor is None:
                    self.ready.set()
                    await self._wakeup.wait()
                await self._arm(self.state.anchor)
                self.ready.set()
                await self._hold()
        except ToolError as error:
            self._refusal = str(error)
            self._end("failed", self._refusal, wakes=not self._setter_waits)
        except Exception as error:
            self._end("failed", self._context.fail(self.owner.name, error).summary, wakes=True)
        finally:
            self.ready.set()
            if self.owner.task and not self.is_over:
                self.owner.task.dropped_orders.append(self.describe())
            if not (self._context.closing and self._context.host.journal):
                self.cancel("the run ended" if self._context.closing else "its owner's task ended")

    async def review(self) -> None:
        """Show its prepared writes to the team's review, while the order is already set. Its first firing ends that."""
        reviewer, calls = self.owner.writer.reviewer, self.spec.calls
        assert reviewer
        unseen = [
            WriteRequest(id=self.id, agent=self.owner.name, tool=call.tool, args=call.args, order=self.describe())
            for call in calls
            if self._context.tools[call.tool].writes and call.tool != SEND_TO_USER
        ]
        try:
            with self._review_scope:
                while unseen:
                    await self._gate.review(self.owner.writer, unseen[0])
                    del unseen[0]
        except Exception as error:
            self._refusal = str(error) if isinstance(error, ToolError) else self._context.fail("critic", error).summary
            self._end("failed", self._refusal, wakes=not self._setter_waits)
            self.ready.set()
        else:
            for write in unseen if self.state.fired or self.firing else ():
                reviewer.skipped(write, "ran out of time")

    async def confirm(self, seconds: float) -> None:
        """Wait at most this long for approval and the baseline. A refusal meanwhile is raised, and wakes nobody."""
        self._setter_waits = True
        try:
            with anyio.move_on_after(seconds):
                await self.ready.wait()
        finally:
            self._setter_waits = False
        if self._refusal:
            raise ToolError(f"The order was not set. {self._refusal}")

    async def _get_approval(self) -> None:
        calls = list(self.spec.calls)
        for index in range(self.state.approved, len(calls) if self._context.host.approve else 0):
            if self._context.tools[calls[index].tool].writes:
                request = WriteRequest(
                    id=f"{self.state.key}.{index}",
                    agent=self.owner.name,
                    tool=calls[index].tool,
                    args=calls[index].args,
                    order=self.describe() + (f" ({self.spec.times} times)" if self.spec.times else ""),
                )
                calls[index] = PreparedCall(tool=request.tool, args=await self._gate.approve(request))
            self.spec, self.state.approved = self.spec.model_copy(update={"calls": tuple(calls)}), index + 1
            self.save()

    async def _arm(self, anchor: float) -> None:
        state = self.state
        if isinstance(self.spec, Schedule) and not state.armed:
            state.due = [Firing(time=anchor + self.spec.delay)]
        since, self.heard_until, state.armed = self.heard_until or anchor, None, True
        for id, notice in list(self._context.notices):
            if notice.time > since or (notice.time == since == anchor and not state.fired):
                self.hear(id, notice)
        for entry in list(self._gate.entries):
            if entry.receipt.time > since:
                self.hear_write(entry)
        self.save()
        if self._watcher:
            await self._watcher.begin(anchor)

    def hear(self, id: str, notice: Notice) -> None:
        if not self.state.armed or self.state.anchor is None or notice.time > self._closes:
            return
        takes_it = self._watcher is not None and self._watcher.hear(id, notice)
        if notice.time > self.state.anchor:
            for on, is_stop in self._signals():
                if on.app and notice_matches(notice, on.app, on.match):
                    self._signal(is_stop, notice.time, f"notification {id}")
                    takes_it = takes_it or is_stop
        if takes_it:
            self._services.claim(id)
            self._wakeup.wake()

    def hear_write(self, entry: LedgerEntry) -> None:
        receipt = entry.receipt
        for on, is_stop in self._signals() if self.state.armed and receipt.order != self.id else ():
            if on.tool == receipt.tool and on.match.casefold() in to_json(receipt.args).casefold():
                self._signal(is_stop, receipt.time, f"write {receipt.id}")

    def _signals(self) -> list[tuple[On, bool]]:
        reset_on = self.spec.reset_on if isinstance(self.spec, Schedule) else None
        return [(on, is_stop) for on, is_stop in ((self.spec.stop_on, True), (reset_on, False)) if on]

    def _signal(self, is_stop: bool, time: float, cause: str) -> None:
        if is_stop:
            self._stopped_by = cause
        else:
            self.state.due = [Firing(time=max([time + self.spec.delay, *(firing.time for firing in self.state.due)]))]
            self.save()
        self._wakeup.wake()

    def follow(self, time: float) -> None:
        """The order that this one follows has ended."""
        self.state.anchor = time
        self.save()
        self._wakeup.wake()

    async def _hold(self) -> None:
        spec, state, watcher = self.spec, self.state, self._watcher
        while not self._stopped_by:
            await checkpoint_if_cancelled()
            now = self._context.now()
            next_look = watcher.next_look(self._closes) if watcher else math.inf
            next_firing = state.due[0].time if state.due else math.inf
            if next_firing <= now:
                self.firing = done = anyio.Event()
                try:
                    await self._fire(state.due[0])
                finally:
                    self.firing = None
                    done.set()
            elif state.fired >= (spec.most_firings or math.inf) or not (watcher or state.due):
                return self._finish(f"done after {state.fired} firing(s)", is_news=not self.target)
            elif watcher and next_look <= now:
                self._count(await watcher.look())
            elif now >= self._closes and not state.due:
                if not (isinstance(spec, Watch) and spec.collect):
                    return self._finish(f"its time is up, after {state.fired} firing(s)", is_news=True)
                state.due, state.collected = [Firing(time=self._closes + spec.delay, matches=state.collected)], []
            else:
                await self._wakeup.wait(
                    min(next_firing, next_look, self._closes if self._closes > now else math.inf) - now
                )
        self._end("ended", f"stopped by {self._stopped_by}, after {state.fired} firing(s)", wakes=True)

    def _count(self, matches: list[Match]) -> None:
        spec, state = self.spec, self.state
        assert isinstance(spec, Watch)
        for match in matches:
            state.collected.append(match)
            has_room = state.fired + len(state.due) < (spec.most_firings or math.inf)
            if not spec.collect and len(state.collected) >= spec.count and has_room:
                state.due.append(Firing(time=match.time + spec.delay, matches=state.collected))
                state.collected = []
        if matches:
            self.save()

    async def _fire(self, firing: Firing) -> None:
        context, state = self._context, self.state
        late = context.now() - firing.time
        if self.is_restored and late > context.host.grace and context.host.missed != "fire" and not self._has_begun():
            self._miss(firing)
        else:
            self._review_scope.cancel()
            self.log("fired", f"due {context.stamp(firing.time)}")
            if await self._make_calls() and self.target:
                self._wake(firing)
        state.fired += 1
        state.due = [other for other in state.due if other is not firing]
        if isinstance(self.spec, Schedule) and self.spec.every and state.fired < (self.spec.times or math.inf):
            # On the grid of the first firing, and skipping ticks that are past: never a burst to catch up.
            time = firing.time + self.spec.every * (max(0, context.now() - firing.time) // self.spec.every + 1)
            state.due = state.due or ([Firing(time=time)] if time <= self._closes else [])
        self.save()

    def _has_begun(self) -> bool:
        return any(entry.key.startswith(f"{self.state.key}/{self.state.fired}/") for entry in self._gate.entries)

    def _miss(self, firing: Firing) -> None:
        detail = f"was due at {self._context.stamp(firing.time)}, while the assistant was not running, and did not fire"
        self.log("missed", detail)
        self.is_troubled = True
        calls = tuple(call.model_dump() for call in self.spec.calls)
        advice = "Tell the user, and ask before doing it late." if self._context.host.missed == "ask" else ""
        news = OrderNews(id=self.id, event=detail, calls=calls, task=self.state.context, note=advice)
        self.owner.mailbox.send(news, "report" if advice else None)

    async def _make_calls(self) -> bool:
        for index, call in enumerate(self.spec.calls):
            try:
                await self._make_call(call, f"{self.state.key}/{self.state.fired}/{index}")
            except ToolError as error:
                await checkpoint_if_cancelled()
                self.log("failed", f"{call.tool}: {error}")
                self.is_troubled = True
                rest = tuple(shorten(later.model_dump()) for later in self.spec.calls[index:])
                self._alert(OrderNews(id=self.id, event="failed", error=str(error), not_done=rest))
                return False
        await checkpoint_if_cancelled()  # a write outlasts a cancel, but nothing after it may
        return True

    async def _make_call(self, call: PreparedCall, key: str) -> None:
        if not self._context.tools[call.tool].writes:
            result = await self.owner.writer.reads.read(call.tool, call.args)
            self._listener.mailbox.send(OrderRead(order=self.id, tool=call.tool, result=result))
        elif earlier := self.is_restored and self._gate.find(key=key):
            if earlier.status == "unknown":
                raise ToolError(
                    f"A restart hid the outcome of {earlier.id}: it is unknown, and was not repeated.", "unknown"
                )
        elif call.tool == SEND_TO_USER:
            await self._services.user.say(call.args["content"], order=self.id, key=key)
        else:
            await self._gate.write(self.owner.writer, call.tool, call.args, order=self.id, key=key, approved=True)

    def _wake(self, firing: Firing) -> None:
        woken, brief = self._listener, self.spec.brief
        is_briefed = woken is not self.owner and woken.task is not None and woken.task.request.goal == brief
        trigger = Trigger(
            order=self.id,
            due=firing.time,
            brief="" if is_briefed else brief,
            task=self.state.context if self.is_restored else "",
            matches=tuple(firing.matches) if self._watcher else None,
        )
        if self._watcher:
            self._watcher.share_with_listener()
        woken.mailbox.send(trigger, "event", since=firing.time)

    def _alert(self, news: OrderNews) -> None:
        if self.owner.task:
            self.owner.task.withdraw()
        self.owner.mailbox.send(news, "event", since=self._context.now())

    def _finish(self, detail: str, *, is_news: bool) -> None:
        """The order has run its course. Whoever would otherwise wait for ever is woken."""
        went_well = not self.is_troubled
        has_follower = self._services.has_follower(self.id)
        spoke = bool(self.spec.calls) and self.spec.calls[-1].tool == SEND_TO_USER and self.state.fired > 0
        self._close("ended", detail, ended_at=self._context.now() if went_well else None)
        listener = self._listener
        has_report = listener.task is not None and listener.task.has_report
        wakes = is_news and went_well and not (has_report or has_follower or spoke)
        if is_news:
            news = OrderNews(id=self.id, event=f"ended: {detail}")
            listener.mailbox.send(news, "timer" if wakes else None, since=self._context.now() if wakes else None)

    def _end(self, change: OrderChange, detail: str, *, wakes: bool) -> None:
        if self.is_over:
            return
        self._close(change, detail, ended_at=None)
        if change == "failed":
            self.log("cancelled", "it could not go on")
        if wakes:
            self._alert(OrderNews(id=self.id, event=f"{change}: {detail}"))
        self._release_target(detail)

    def cancel(self, reason: str, by: Party | None = None) -> None:
        if not self.is_over:
            self._close("cancelled", reason, ended_at=None)
            if by is not self.owner:
                self.owner.mailbox.send(OrderNews(id=self.id, event=f"cancelled: {reason}"))
            if by is not self.target:
                self._release_target(reason)

    def _release_target(self, why: str) -> None:
        target = self.target
        if target and target is not self.owner and target.task and not target.task.has_report:
            target.mailbox.send(OrderNews(id=self.id, event=f"ended: {why}"), "timer")

    def hand_over(self) -> None:
        """Stop without a word, because an amended order takes this one's place."""
        self.is_over = True
        self._scope.cancel()
        self._review_scope.cancel()

    def _close(self, change: OrderChange, detail: str, *, ended_at: float | None) -> None:
        self.hand_over()
        self.log(change, detail)
        self._services.ended(self.id, ended_at)
        self.owner.mailbox.wake()
        self._listener.mailbox.wake()
