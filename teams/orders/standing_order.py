"""What every kind of standing order shares: approval, firing, news of its end, and its place in the journal."""

import math
from typing import ClassVar, Generic, TypeVar

import anyio
from anyio.lowlevel import checkpoint_if_cancelled

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import Refused, ToolError
from ...protocols.events import OrderChange, OrderChanged
from ...protocols.items import OrderNews, OrderRead, Trigger
from ...protocols.messages import Notice
from ...protocols.world import SEND_TO_USER, WriteRequest
from ..context.mailbox import Wakeup
from ..context.rendering import present, shorten
from ..spec.order_types import On, OrderSpec, PreparedCall, notice_matches
from ..spec.routing import StepKind
from ..writes.gate import HeldError, LedgerEntry
from .checks import OrderChecks
from .order_state import Firing, OrderServices, OrderState
from .party import OpenTasks, Party

RETRY_PAUSES = (0.0, 1.0, 4.0)
"""Seconds before each further try of a prepared write that provably had no effect."""
LOOK_FOR_APP_SECONDS = 3600.0
Spec = TypeVar("Spec", bound=OrderSpec)


class StandingOrder(Generic[Spec]):
    """A kind of order says when it fires, in `_arm` and `_hold`, and when it needs a process, in `_next_moment`."""

    spec_type: ClassVar[type[OrderSpec]]

    def __init__(
        self,
        services: OrderServices,
        spec: Spec,
        state: OrderState,
        tasks: OpenTasks,
        target: Party | None,
        *,
        is_restored: bool = False,
    ) -> None:
        self._services, self._context, self._gate = services, services.context, services.gate
        self.spec, self.state, self.id = spec, state, spec.id
        self.tasks, self.owner = tasks, tasks.owner
        self.target = target
        """Whom it wakes. None also while that executor is gone, until the next firing briefs it again."""
        self.is_restored = self._may_have_begun = is_restored
        self.ready = anyio.Event()
        self.firing: anyio.Event | None = None
        self.amending: anyio.CancelScope | None = None
        self.is_over = self._setter_waits = self._is_waiting = False
        self._refusal: str | None = None
        self._scope, self._review_scope = anyio.CancelScope(), anyio.CancelScope()
        self._wakeup = Wakeup()
        self._set_up()

    # For a kind of order to fill in.

    @classmethod
    def checked(cls, spec: Spec, checks: OrderChecks) -> Spec:
        """The spec with its names in full. Raises `ToolError` if it can't be set."""
        return spec.model_copy(update={"calls": tuple(map(checks.call, spec.calls)), **checks.signals(spec)})

    def _set_up(self) -> None:
        """Make what it holds in memory, from `state` and the journal."""

    async def _arm(self, anchor: float) -> None:
        """It is approved and its start is known. After a restart, `state.armed` is set already."""
        self._catch_up(anchor)

    async def _hold(self) -> None:
        """Fire when due, sleeping with `_wait_until`, and end with `_finish`."""
        raise NotImplementedError

    def _next_moment(self) -> float | None:
        """While it waits, when it must next run. None if it needs its process meanwhile."""
        return math.inf

    def take_over(self, old: "StandingOrder[Spec]", *, restarts: bool) -> None:
        """It is the amended form of `old`. With `restarts`, its start was given anew."""

    def forget(self) -> None:
        """It is over, so remove whatever else it has in the journal."""

    @property
    def next_firing(self) -> float:
        return math.inf

    @property
    def ends_at(self) -> float:
        """When it will have run its course, as far as that is known."""
        return self._closes

    def needs(self) -> list[str]:
        """The tools that it calls."""
        return [call.tool for call in self.spec.calls]

    # What the book and the agents use.

    @property
    def wakes(self) -> bool:
        return bool(self.spec.wake or not self.spec.calls)

    @property
    def is_unsettled(self) -> bool:
        """It is firing, or it or a change to it may yet be refused."""
        return bool(self.firing or self.amending or not self.ready.is_set())

    def idle_until(self) -> float | None:
        """When it must run again if its process ends now, or None if that would interrupt it."""
        if self.state.lacks:
            return self._context.now() + LOOK_FOR_APP_SECONDS
        if self._gate.awaits_approval(self.state.key):
            return math.inf
        amendment = self.state.amendment if self.amending else None
        is_amending = amendment and not self._gate.awaits_approval(amendment["key"])
        if not self._is_waiting or self.state.stopped_by or is_amending:
            return None
        return math.inf if self.state.anchor is None else self._next_moment()

    def shown(self) -> JsonObject:
        spec, state, stamp = self.spec, self.state, self._context.stamp
        return present(
            id=self.id,
            when=spec.in_words(spec.start if state.anchor is None else stamp(state.anchor)),
            calls=[call.tool for call in spec.calls],
            about=shorten(self._about, 100) if self._context.is_live else None,
            wakes=self._woken_name,
            next=stamp(self.next_firing) if self.next_firing < math.inf else None,
            ends=stamp(self._closes) if self._closes < math.inf else None,
            fired=state.fired or None,
            waits_for=state.lacks,
            **{"stop_on" if is_stop else "reset_on": present(**on.model_dump()) for on, is_stop in self._signals()},
        )

    def describe(self, spec: OrderSpec | None = None) -> str:
        spec, woken = spec or self.spec, self._woken_name
        does = [call.tool for call in spec.calls] + ([f"wake {woken}"] if woken else [])
        return f"{spec.in_words(spec.start)}: {', '.join(does)}"

    def log(self, change: OrderChange, detail: str = "") -> None:
        self._context.record(
            OrderChanged(time=self._context.now(), id=self.id, owner=self.owner.name, change=change, detail=detail)
        )

    def save(self) -> None:
        if self._context.host.journal and not self.is_over:
            spec = self.spec.model_dump(mode="json", exclude_defaults=True)
            state = self.state.model_dump(mode="json", exclude_defaults=True)
            self._context.save("order", self.id, {"kind": self.spec_type.__name__, "spec": spec, "state": state})

    async def run(self) -> None:
        try:
            with self._scope:
                await checkpoint_if_cancelled()
                await self._wait_for_apps()
                await self._get_approval()
                while self.state.anchor is None:
                    self.ready.set()
                    await self._wait_until(math.inf)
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
            is_kept = self._context.closing and self._context.host.journal
            if not (self.is_over or is_kept or self._services.orphaned(self.id)):
                if self.owner.task:
                    self.owner.task.dropped_orders.append(self.describe())
                self.cancel("the run ended" if self._context.closing else "its owner's task ended")

    def prepared_writes(self, spec: OrderSpec, key: str) -> dict[int, WriteRequest]:
        """The writes among a spec's calls, by their place, as approval and review see them."""
        words = self.describe(spec) + (f" ({spec.times} times)" if spec.times else "")
        return {
            index: WriteRequest(id=f"{key}.{index}", agent=self.owner.name, tool=call.tool, args=call.args, order=words)
            for index, call in enumerate(spec.calls)
            if self._context.tools[call.tool].writes and call.tool != SEND_TO_USER
        }

    async def review(self) -> None:
        """Show its prepared writes to the team's review, while the order is already set. Its first firing ends that."""
        reviewer, unseen = self.owner.writer.reviewer, list(self.prepared_writes(self.spec, self.state.key).values())
        assert reviewer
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

    def hear(self, id: str, notice: Notice) -> None:
        if not self.state.armed or self.state.anchor is None or notice.time > self._closes:
            return
        for on, is_stop in self._signals() if notice.time > self.state.anchor else ():
            if on.app and notice_matches(notice, on.app, on.match):
                self._signal(is_stop, notice.time, f"notification {id}")
                if is_stop:
                    self._services.claim(id)

    def hear_write(self, entry: LedgerEntry) -> None:
        receipt = entry.receipt
        for on, is_stop in self._signals() if self.state.armed and receipt.order != self.id else ():
            if on.tool == receipt.tool and on.match.casefold() in to_json(receipt.args).casefold():
                self._signal(is_stop, receipt.time, f"write {receipt.id}")

    def follow(self, time: float) -> None:
        """The order that this one follows has ended."""
        self.state.anchor = time
        self.save()
        self._wake_up()

    def cancel(self, reason: str, by: Party | None = None) -> None:
        if not self.is_over:
            self._close("cancelled", reason, ended_at=None)
            if by is not self.owner:
                self.owner.mailbox.send(OrderNews(id=self.id, event=f"cancelled: {reason}"))
            if by is not self.target:
                self._release_target(reason)

    def hand_over(self) -> None:
        """Stop without a word, because another object takes this one's place."""
        self.is_over = True
        for scope in filter(None, (self._scope, self._review_scope, self.amending)):
            scope.cancel()

    def alert(self, news: OrderNews) -> None:
        """Wake its owner with bad news."""
        if self.owner.task:
            self.owner.task.withdraw()
        self._tell(self.owner, news, "event", since=self._context.now())

    # What the kinds build on.

    @property
    def _listener(self) -> Party:
        return self.target or self.owner

    @property
    def _about(self) -> str:
        return next((call.args["content"] for call in self.spec.calls if call.tool == SEND_TO_USER), self.spec.brief)

    @property
    def _woken_name(self) -> str | None:
        if self.target or not self.wakes:
            return self.target and self.target.name
        return self.state.briefing.role[-1] if self.state.briefing else self.owner.name

    @property
    def _closes(self) -> float:
        if self.state.anchor is None or self.spec.for_seconds is None:
            return math.inf
        return self.state.anchor + self.spec.for_seconds

    async def _wait_until(self, moment: float) -> None:
        """It may return early, so look again at what is due."""
        self._is_waiting = True
        self._context.on_rest()
        try:
            await self._wakeup.wait(moment - self._context.now())
        finally:
            self._is_waiting = False

    def _wake_up(self) -> None:
        self._is_waiting = False
        self._wakeup.wake()

    async def _wait_for_apps(self) -> None:
        """A run's apps are fixed, so an order that lacks one waits for the next run."""
        lacks = [tool for tool in dict.fromkeys(self.needs()) if tool not in self._context.tools]
        briefing = self.state.briefing if self.is_restored and self.wakes else None
        if briefing and not briefing.role_under(self.owner.role):
            lacks.append(briefing.role[-1])
        if lacks != self.state.lacks:
            self.state.lacks = lacks
            self.save()
            if lacks:
                detail = f"waits, because {' and '.join(lacks)} is not there. It goes on once the app is back"
                self.log("failed", detail)
                self._tell(self.owner, OrderNews(id=self.id, event=detail, note="Tell the user."), "report")
        if lacks:
            self.ready.set()
            await anyio.sleep_forever()

    async def _get_approval(self) -> None:
        if self.state.approved >= len(self.spec.calls) or not self._context.host.approve:
            return
        for index, request in self.prepared_writes(self.spec, self.state.key).items():
            if index >= self.state.approved:
                self.spec = with_args(self.spec, index, await self._gate.approve(request))
                self.state.approved = index + 1
                self.save()

    def _catch_up(self, anchor: float) -> None:
        """Hear what has happened since its start, once. From here on it hears things as they happen."""
        state = self.state
        if not state.armed:
            since = state.own.pop("heard_until", anchor)
            state.armed, state.ready_at = True, self._context.now()
            for id, notice in self._context.notices_since(since):
                if notice.time > since or (since == anchor and not state.fired):
                    self.hear(id, notice)
            for entry in list(self._gate.entries) if self._signals() else ():
                if entry.receipt.time > since:
                    self.hear_write(entry)
            self.save()

    def _signals(self) -> list[tuple[On, bool]]:
        """What it listens for, and whether that stops it."""
        return [(self.spec.stop_on, True)] if self.spec.stop_on else []

    def _signal(self, is_stop: bool, time: float, cause: str) -> None:
        self.state.stopped_by = cause if is_stop else self.state.stopped_by
        self.save()
        self._wake_up()

    def _end_if_stopped(self) -> bool:
        if cause := self.state.stopped_by:
            self._end("ended", f"stopped by {cause}, after {self.state.fired} firing(s)", wakes=True)
        return self.is_over

    async def _fire(self, firing: Firing) -> None:
        """Make the calls and wake whoever is to be woken, or report a miss. Save before the next await."""
        context, state = self._context, self.state
        if self._is_missed(firing):
            self._miss(firing)
        else:
            self.firing = done = anyio.Event()
            try:
                self._review_scope.cancel()
                self.log("fired", f"due {self._when(firing)}")
                if await self._make_calls() and self.wakes:
                    self._wake(firing)
            finally:
                self.firing = None
                done.set()
            state.ready_at = context.now()
        state.fired += 1
        self._may_have_begun = False

    @property
    def _too_late_before(self) -> float:
        return self._context.now() - max(self._context.host.grace, 1)

    def _is_missed(self, firing: Firing) -> bool:
        is_late = self._context.is_live and max(firing.time, self.state.ready_at) < self._too_late_before
        return is_late and self._context.host.missed != "fire" and not self._has_begun()

    def _when(self, firing: Firing) -> str:
        return self._context.stamp(firing.time) + (f" and {firing.skipped} more time(s)" if firing.skipped else "")

    def _has_begun(self) -> bool:
        prefix = f"{self.state.key}/{self.state.fired}/"
        return self._may_have_begun and any(entry.key.startswith(prefix) for entry in self._gate.entries)

    def _miss(self, firing: Firing) -> None:
        detail = f"was due at {self._when(firing)}, while the assistant was not running, and did not fire"
        self.log("missed", detail)
        self.state.is_troubled = True
        calls = tuple(call.model_dump() for call in self.spec.calls)
        advice = "Tell the user, and ask before doing it late." if self._context.host.missed == "ask" else ""
        news = OrderNews(
            id=self.id, event=detail, calls=calls, task=self.state.context, note=advice, matches=tuple(firing.matches)
        )
        self._tell(self.owner, news, "report" if advice else None)

    async def _make_calls(self) -> bool:
        for index, call in enumerate(self.spec.calls):
            try:
                await self._make_call(call, f"{self.state.key}/{self.state.fired}/{index}")
            except ToolError as error:
                await checkpoint_if_cancelled()
                self.log("failed", f"{call.tool}: {error}")
                self.state.is_troubled = True
                rest = tuple(shorten(later.model_dump()) for later in self.spec.calls[index:])
                self.alert(OrderNews(id=self.id, event="failed", error=str(error), not_done=rest))
                return False
        await checkpoint_if_cancelled()  # a write outlasts a cancel, but nothing after it may
        return True

    async def _make_call(self, call: PreparedCall, key: str) -> None:
        """A write with the same `key` is made at most once, across restarts too."""
        if not self._context.tools[call.tool].writes:
            result = await self.owner.writer.reads.read(call.tool, call.args)
            self._woken().mailbox.send(OrderRead(order=self.id, tool=call.tool, result=result))
        elif earlier := self._may_have_begun and self._gate.find(key=key):
            if earlier.status == "unknown":
                raise ToolError(
                    f"A restart hid the outcome of {earlier.id}: it is unknown, and was not repeated.", "unknown"
                )
        else:
            for pause in RETRY_PAUSES:
                try:
                    return await self._write(call, key)
                except ToolError as error:
                    if error.kind != "failed" or isinstance(error, HeldError | Refused):
                        raise
                await anyio.sleep(pause)
            await self._write(call, key)

    async def _write(self, call: PreparedCall, key: str) -> None:
        if call.tool == SEND_TO_USER:
            await self._services.user.say_for_order(call.args["content"], self.id, key, self.state.serves)
        else:
            await self._gate.write(self.owner.writer, call.tool, call.args, order=self.id, key=key, approved=True)

    def _woken(self) -> Party:
        """Whom it wakes. An executor that is gone is briefed again, and if that can't be done the owner stands in."""
        if self.wakes and not self.target and self.state.briefing:
            self.target = self.tasks.brief_again(self.state.briefing)
        return self._listener

    def _wake(self, firing: Firing, *, has_matches: bool = False) -> None:
        woken, brief = self._woken(), self.spec.brief
        is_briefed = woken is not self.owner and woken.task is not None and woken.task.request.goal == brief
        trigger = Trigger(
            order=self.id,
            due=firing.time,
            count=1 + firing.skipped,
            brief="" if is_briefed else brief,
            task=self.state.context if self.is_restored and not woken.task else "",
            matches=tuple(firing.matches) if has_matches else None,
        )
        if woken.task and woken.mailbox.rests_until is not None and not self._services.user.owes_answer:
            self._context.begin_work(woken.budget)
        briefing = self.state.briefing if woken.task and self._context.host.journal else None
        saved = briefing and briefing.model_dump(mode="json")
        woken.mailbox.send(trigger, "event", since=firing.time, serves=self.state.serves, briefing=saved)
        self.tasks.start()

    def _tell(self, party: Party, news: OrderNews, kind: StepKind | None, since: float | None = None) -> None:
        party.mailbox.send(news, kind, since=since, serves=self.state.serves)

    def _finish(self, detail: str, *, is_news: bool) -> None:
        """The order has run its course. Whoever would otherwise wait for ever is woken."""
        went_well, calls = not self.state.is_troubled, self.spec.calls
        has_follower = self._services.has_follower(self.id)
        spoke = bool(calls) and calls[-1].tool == SEND_TO_USER and self.state.fired > 0
        spoke = spoke and not self._services.user.unanswered.keys() & {*filter(None, self.state.serves)}
        self._close("ended", detail, ended_at=self._context.now() if went_well else None)
        listener = self._listener
        has_report = listener.task is not None and listener.task.has_report
        wakes = is_news and went_well and not (has_report or has_follower or spoke)
        if is_news:
            news = OrderNews(id=self.id, event=f"ended: {detail}")
            if self.is_restored and not listener.task:
                report = self.state.briefing and self.state.briefing.report
                note = f"Its executor had reported: {report}" if report else ""
                news = news.model_copy(update={"task": self.state.context, "note": note})
            self._tell(listener, news, "timer" if wakes else None, since=self._context.now() if wakes else None)

    def _end(self, change: OrderChange, detail: str, *, wakes: bool) -> None:
        if self.is_over:
            return
        self._close(change, detail, ended_at=None)
        if change == "failed":
            self.log("cancelled", "it could not go on")
        if wakes:
            self.alert(OrderNews(id=self.id, event=f"{change}: {detail}"))
        self._release_target(detail)

    def _release_target(self, why: str) -> None:
        target = self.target
        if target and target is not self.owner and target.task and not target.task.has_report:
            target.mailbox.send(OrderNews(id=self.id, event=f"ended: {why}"), "timer")

    def _close(self, change: OrderChange, detail: str, *, ended_at: float | None) -> None:
        self.hand_over()
        self.log(change, detail)
        self.forget()
        self._services.ended(self.id, ended_at)
        self.owner.mailbox.wake()
        self._listener.mailbox.wake()
        self._context.on_rest()


def with_args(spec: Spec, index: int, args: JsonObject) -> Spec:
    """The spec with one call's arguments as the host has approved them."""
    calls = list(spec.calls)
    calls[index] = PreparedCall(tool=calls[index].tool, args=args)
    return spec.model_copy(update={"calls": tuple(calls)})
