"""All the standing orders of a run: sets, finds, amends and restores them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup
from pydantic import ValidationError

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import ToolError
from ...protocols.files import explain
from ...protocols.items import OrderNews
from ..context.assignment import Assignment
from ..context.run_context import RunContext, same_id
from ..spec.order_types import OrderSpec
from ..writes.gate import Gate, LedgerEntry
from ..writes.user_channel import UserChannel, serving
from .checks import OrderChecks
from .order_state import OrderServices, OrderState
from .party import Briefing, OpenTasks, Party
from .schedules import ScheduleOrder
from .standing_order import StandingOrder, with_args
from .watches import WatchOrder

AnyOrder: TypeAlias = StandingOrder[Any]
Prepare: TypeAlias = Callable[[AnyOrder], None] | None
"""Is shown a new order before that runs."""
KINDS: dict[str, type[AnyOrder]] = {kind.spec_type.__name__: kind for kind in (ScheduleOrder, WatchOrder)}
"""By the name of the spec's class, which the journal holds. `programs/` adds its own."""
MAX_ORDERS = 200
SETTLE_SECONDS = 1.0
"""How long setting an order waits for approval and its baseline, before its owner goes on without them."""
_ANCHORS = (
    'Use "task", "now", "last_write", a write tool, the id of a receipt, notification, order or open task, or a time.'
)


@dataclass
class _Outcome:
    """Of an amendment, for whoever is still waiting to hear it."""

    known: anyio.Event = field(default_factory=anyio.Event)
    refusal: str | None = None
    is_awaited: bool = False
    prepare: Prepare = None


class OrderBook:
    _group: TaskGroup
    _top: OpenTasks
    is_open = False

    def __init__(self, context: RunContext, gate: Gate, user: UserChannel, claim: Callable[[str], bool]) -> None:
        self._context, self._gate, self._user = context, gate, user
        self._services = OrderServices(context, gate, user, claim, self._has_follower, self._remove, self._adopt)
        gate.listeners.append(self._hear_write)
        self.orders: dict[str, AnyOrder] = {}
        self.last_set = -math.inf
        self._ended: dict[str, float] = context.load("ended")
        self.unfinished: dict[str, JsonObject] = context.load("unfinished")
        """What programs that failed or were cancelled leave to the next of the same id."""

    def open(self, group: TaskGroup, top: OpenTasks) -> None:
        """The top agent's orders run in `group`, so that they outlast a limit or a fault that ends its loop."""
        self._group, self._top, self.is_open = group, top, True

    def find(self, id: str) -> AnyOrder | None:
        return self.orders.get(same_id(id, self.orders))

    def known_to(self, agent: Party) -> list[AnyOrder]:
        if not self.orders:
            return []
        return [order for order in self.orders.values() if order.owner is agent or order.target is agent]

    async def set(
        self, tasks: OpenTasks, spec: OrderSpec, seen_at: float, *, by_host: bool = False, prepare: Prepare = None
    ) -> AnyOrder:
        """Validate an order and start holding it. `seen_at` is what `now` means: the time that its author saw."""
        await anyio.lowlevel.checkpoint_if_cancelled()  # an author that was stopped in this instant may not know yet
        if self.find(spec.id):
            raise ToolError(f"An order named {spec.id!r} is already set. Amend it, or choose another id.", "invalid")
        if len(self.orders) >= MAX_ORDERS:
            raise ToolError(f"{MAX_ORDERS} orders are already set. Cancel some first.")
        kind = next(kind for kind in KINDS.values() if isinstance(spec, kind.spec_type))
        key, owner, asked = self._new_key(), tasks.owner, self._asked(seen_at, by_host)
        spec = kind.checked(spec.model_copy(update={"id": spec.id or key}), OrderChecks(self._context, tasks))
        spec, anchor = self._anchored(tasks, spec, seen_at, asked)
        woken = tasks.to_wake(spec) if spec.wake not in ("", "me") else owner if spec.wake or not spec.calls else None
        target, briefing = (None, woken) if isinstance(woken, Briefing) else (woken, None)
        if not briefing and (served := (target or owner).task):
            briefing = Briefing.of(served)
        state = OrderState(key=key, anchor=anchor, context=spec.brief, briefing=briefing, own={"asked": asked})
        if briefing:
            state.context = to_json([briefing.request.goal, briefing.request.facts])
        if not by_host:
            state.serves, state.set_at = list(owner.task.serves if owner.task else serving()), self._context.now()
        order = kind(self._services, spec, state, tasks, target)
        if prepare:
            prepare(order)
        order.log("set", order.describe())
        order.save()
        self._hold(order, reviews=True)
        await order.confirm(SETTLE_SECONDS)
        return order

    async def amend(
        self, old: AnyOrder, changes: JsonObject, seen_at: float, *, by_host: bool = False, prepare: Prepare = None
    ) -> bool:
        """Change some fields, all or none. Until the change is reviewed and approved, the order goes on as it is.

        False if that is still open. Its owner is then woken if the change is refused.
        """
        await anyio.lowlevel.checkpoint_if_cancelled()
        if fixed := {"id", "wake"} & changes.keys():
            raise ToolError(f"An order's {min(fixed)} can't be amended. Cancel it and set a new one.", "invalid")
        try:
            spec = old.spec_type.model_validate({**old.spec.model_dump(), **changes})
        except ValidationError as error:
            raise ToolError(f"Wrong changes: {explain(error)}", "invalid") from None
        spec, asked = type(old).checked(spec, OrderChecks(self._context, old.tasks)), None
        anchor = None
        if "start" in changes:
            spec, anchor = self._anchored(old.tasks, spec, seen_at, asked := self._asked(seen_at, by_host))
        if old.amending:
            old.amending.cancel()
        serves = () if by_host else serving()
        saved = spec.model_dump(mode="json", exclude_defaults=True)
        old.state.amendment = {"key": self._new_key(), "spec": saved, "anchor": anchor, "asked": asked}
        old.state.serves = [id for id in self._user.unanswered if id in serves or id in old.state.serves]
        old.save()
        outcome = self._begin_amending(old)
        outcome.is_awaited, outcome.prepare = True, prepare
        try:
            with anyio.move_on_after(SETTLE_SECONDS):
                await outcome.known.wait()
        finally:
            outcome.is_awaited, outcome.prepare = False, None
        if outcome.refusal:
            raise ToolError(outcome.refusal)
        return outcome.known.is_set()

    def _begin_amending(self, old: AnyOrder) -> _Outcome:
        old.amending, outcome = anyio.CancelScope(), _Outcome()
        self._group.start_soon(self._carry_out_amendment, old, old.amending, outcome)
        return outcome

    async def _carry_out_amendment(self, old: AnyOrder, scope: anyio.CancelScope, outcome: _Outcome) -> None:
        amendment = old.state.amendment
        try:
            with scope:
                if amendment and not scope.cancel_called:
                    spec = await self._vetted(old, amendment)
                    while old.firing:  # or its writes would be made again by its successor
                        await old.firing.wait()
                    if not scope.cancel_called:
                        return self._replace(old, spec, amendment, outcome.prepare)
            if old.is_over:
                outcome.refusal = f"Order {old.id} has just ended."
        except Exception as error:
            reason = str(error) if isinstance(error, ToolError) else self._context.fail(old.owner.name, error).summary
            outcome.refusal = f"The order was not changed, and goes on as it was. {reason}"
            old.state.amendment = old.amending = None
            old.save()
            if not outcome.is_awaited:
                old.alert(OrderNews(id=old.id, event="not amended", error=outcome.refusal))
        finally:
            outcome.known.set()

    async def _vetted(self, old: AnyOrder, amendment: JsonObject) -> OrderSpec:
        spec = old.spec_type.model_validate(amendment["spec"])
        writes = old.prepared_writes(spec, amendment["key"])
        if not amendment.get("is_reviewed"):
            anchor = amendment["anchor"] or old.state.anchor or math.inf
            due = min(old.next_firing, math.inf if old.state.fired else anchor + spec.delay)
            for write in writes.values():
                await self._gate.review(old.owner.writer, write, due if due > self._context.now() else math.inf)
            amendment["is_reviewed"] = True
            old.save()
        for index, write in writes.items():
            spec = with_args(spec, index, await self._gate.approve(write))
        return spec

    def _replace(self, old: AnyOrder, spec: OrderSpec, amendment: JsonObject, prepare: Prepare) -> None:
        """What has fired stays fired."""
        now, restarts = self._context.now(), amendment["asked"] is not None
        state = old.state.model_copy(deep=True, update={"approved": len(spec.calls), "amendment": None})
        if restarts:
            has_heard = state.armed and old.spec_type is WatchOrder.spec_type
            state.own |= {"asked": amendment["asked"], **({"heard_until": now} if has_heard else {})}
            state.anchor, state.armed = amendment["anchor"], False
        old.amending = None
        old.hand_over()
        order = type(old)(self._services, spec, state, old.tasks, old.target)
        order.take_over(old, restarts=restarts)
        if order.next_firing != old.next_firing:  # a moment that the change has put in the past is no miss
            state.ready_at = now
        if prepare:
            prepare(order)
        order.log("amended", order.describe())
        order.save()
        self._hold(order)

    def restore(self) -> None:
        """After a restart the executors are gone, so every order answers to the top agent."""
        for saved in self._context.load("order").values():
            kind = KINDS[saved["kind"]]
            self._hold_for_top(kind, kind.spec_type.model_validate(saved["spec"]), OrderState(**saved["state"]))
        known = {*self.orders, *(order.state.briefing.id for order in self.orders.values() if order.state.briefing)}
        starts = {order.spec.start for order in self.orders.values()} - known
        self.release(self.followers(*(start for start in starts if "__" not in start)), None)

    def _hold_for_top(self, kind: type[AnyOrder], spec: OrderSpec, state: OrderState) -> AnyOrder:
        wakes_top = not state.briefing and (spec.wake or not spec.calls)
        order = kind(self._services, spec, state, self._top, self._top.owner if wakes_top else None, is_restored=True)
        order.save()
        self._hold(order)
        if state.amendment and all(
            call["tool"] in self._context.tools for call in state.amendment["spec"].get("calls", ())
        ):
            self._begin_amending(order)
        return order

    def _adopt(self, id: str) -> bool:
        """An executor's orders outlast it if it was stopped only because the top agent was."""
        old = self.orders[id]
        if not self._context.is_live or self._context.closing or not self._top.owner.is_ending or not old.owner.task:
            return False
        if old.owner.task.is_cancelled:
            return False
        old.hand_over()
        self._hold_for_top(type(old), old.spec, old.state).take_over(old, restarts=False)
        return True

    def note_change(self, task: Assignment) -> None:
        """A task has been amended or handed in, which must outlast its executor."""
        for order in self.of_task(task.id):
            order.state.briefing, order.state.serves = Briefing.of(task), list(task.serves)
            order.save()

    def of_task(self, id: str) -> list[AnyOrder]:
        """The orders that wake this task's executor, or that it has set."""
        return [order for order in self.orders.values() if order.state.briefing and order.state.briefing.id == id]

    def attach(self, executor: Party, owner: Party) -> None:
        """A task has a new executor, which its orders wake from now on."""
        for order in self.of_task(executor.task.id) if executor.task else ():
            if order.wakes and order.owner is owner and not order.target:
                order.target = executor

    def _stands_for(self, order: AnyOrder) -> list[str]:
        """The last order of a task whose executor is gone ends that task as well."""
        briefing = order.state.briefing
        is_gone = briefing and order.owner is self._top.owner and not order.tasks.executor_of(briefing.id)
        return [order.id, *([briefing.id] if briefing and is_gone and self.of_task(briefing.id) == [order] else [])]

    def _has_follower(self, id: str) -> bool:
        return bool(self.followers(*self._stands_for(self.orders[id])))

    def _remove(self, id: str, ended_at: float | None) -> None:
        """`ended_at` is None if the order didn't run its course, and then those that follow it can't either."""
        ids = self._stands_for(self.orders[id])
        del self.orders[id]
        stale = [id, *([next(iter(self._ended))] if len(self._ended) >= MAX_ORDERS else [])]
        for old in stale:
            self._ended.pop(old, None)
            self._context.forget("ended", old)
        if ended_at is not None:
            self._ended[id] = ended_at
            self._context.save("ended", id, ended_at)
        self.release(self.followers(*ids), ended_at)
        self._context.forget("order", id)

    def _hear_write(self, entry: LedgerEntry) -> None:
        for order in list(self.orders.values()):
            order.hear_write(entry)
        self.release(self.followers(entry.receipt.tool), entry.receipt.time)

    def followers(self, *ids: str) -> list[AnyOrder]:
        """The orders whose start is the end of one of these orders or tasks."""
        return [order for order in self.orders.values() if order.state.anchor is None and order.spec.start in ids]

    def release(self, followers: list[AnyOrder], ended_at: float | None) -> None:
        for order in followers:
            if ended_at is None:
                order.cancel(f"it follows {order.spec.start}, which did not run its course")
            else:
                order.follow(ended_at)

    def _hold(self, order: AnyOrder, *, reviews: bool = False) -> None:
        self.orders[order.id] = order
        if not order.is_restored:
            self.last_set = self._context.now()
        start = self._group.start_soon if order.owner.role.is_top else order.owner.start
        if reviews and order.owner.writer.reviewer:
            start(order.review)  # first, so that a review that takes no time is over before the order can fire
        start(order.run)

    def _new_key(self) -> str:
        while self.find(key := self._context.lasting_id("order#")):  # its author may have named an order so
            pass
        return key

    def _asked(self, seen_at: float, by_host: bool) -> float:
        """When the order was asked for: at the message, firing or notification that its author is working on."""
        return seen_at if by_host else max(min(self._context.work_began, seen_at), seen_at - 3600)

    def _anchored(self, tasks: OpenTasks, spec: OrderSpec, seen_at: float, asked: float) -> tuple[Any, float | None]:
        """The spec, with the id in its start as that is stored, and the moment if that is known yet."""
        context, owner, start = self._context, tasks.owner, same_id(spec.start, self.orders)
        if start in ("now", "task"):
            return spec, seen_at if start == "now" else owner.task.task_began if owner.task else context.task_began
        if start == "last_write":
            if not owner.writer.receipts:
                raise ToolError("start is last_write, but you have made no write yet.", "invalid")
            return spec, owner.writer.receipts[-1].time
        is_a_write = start in context.tools and context.tools[start].writes
        if start in self.orders or tasks.executor_of(start) or is_a_write:
            return spec.model_copy(update={"start": start}), None
        receipt, notice = self._gate.find(id=start), context.find_notice(start)
        ended = self._ended.get(same_id(start, self._ended))
        moment = ended or (receipt and receipt.time) or (notice and notice.time)
        if moment := moment or OrderChecks(context, tasks).clock_time(spec, asked):
            return spec, moment
        raise ToolError(f"start {start!r} names no moment. {_ANCHORS}", "invalid")
