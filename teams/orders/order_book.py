"""All the standing orders of a run: sets, finds, amends and restores them."""

import math
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches

from anyio.abc import TaskGroup
from pydantic import ValidationError

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import ToolError
from ...protocols.files import explain
from ...protocols.model import Tool
from ...protocols.world import SEND_TO_USER
from ..context.rendering import read_stamp
from ..context.run_context import RunContext
from ..spec.order_types import On, Order, PreparedCall, Schedule, Watch
from ..writes.gate import Gate, LedgerEntry
from ..writes.user_channel import UserChannel
from .party import OpenTasks, Party
from .standing_order import OrderServices, OrderState, StandingOrder

MAX_ORDERS = 200
SETTLE_SECONDS = 1.0
"""How long setting an order waits for approval and its baseline, before its owner goes on without them."""
_ANCHORS = (
    'Use "task", "now", "last_write", a write tool, the id of a receipt, notification, order or open task, or a time.'
)


class OrderBook:
    _group: TaskGroup
    is_open = False

    def __init__(self, context: RunContext, gate: Gate, user: UserChannel, claim: Callable[[str], None]) -> None:
        self._context, self._gate = context, gate
        self._services = OrderServices(context, gate, user, claim, lambda id: bool(self.followers(id)), self._remove)
        gate.listeners.append(self._hear_write)
        self.orders: dict[str, StandingOrder] = {}
        self.last_set = -math.inf
        self._ended: OrderedDict[str, float] = OrderedDict()

    def open(self, group: TaskGroup) -> None:
        """The top agent's orders run in `group`, so that they outlast a limit or a fault that ends its loop."""
        self._group, self.is_open = group, True

    def known_to(self, agent: Party) -> list[StandingOrder]:
        return [order for order in self.orders.values() if order.owner is agent or order.target is agent]

    async def set(self, tasks: OpenTasks, spec: Order, seen_at: float) -> StandingOrder:
        """Validate an order and start holding it. `seen_at` is what `now` means: the time that its author saw."""
        if spec.id in self.orders:
            raise ToolError(f"An order named {spec.id!r} is already set. Amend it, or choose another id.", "invalid")
        if len(self.orders) >= MAX_ORDERS:
            raise ToolError(f"{MAX_ORDERS} orders are already set. Cancel some first.")
        key = self._context.lasting_id("order#")
        spec = self._checked(tasks, spec.model_copy(update={"id": spec.id or key}))
        owner, anchor = tasks.owner, self._anchor(tasks, spec.start, seen_at)
        target = tasks.to_wake(spec) if spec.wake not in ("", "me") else owner if spec.wake or not spec.calls else None
        served = (target or owner).task
        purpose = to_json([served.request.goal, served.request.facts]) if served else spec.brief
        order = StandingOrder(self._services, spec, OrderState(key=key, anchor=anchor, context=purpose), tasks, target)
        order.log("set", order.describe())
        return await self._begin(order)

    async def amend(self, old: StandingOrder, changes: JsonObject, seen_at: float) -> StandingOrder:
        """Change some fields. What has fired stays fired, and the new calls need approval again."""
        if fixed := {"id", "wake"} & changes.keys():
            raise ToolError(f"An order's {min(fixed)} can't be amended. Cancel it and set a new one.", "invalid")
        while old.firing:  # or its writes would be made again by its successor
            await old.firing.wait()
        if old.is_over:
            raise ToolError(f"Order {old.id} has just ended.")
        try:
            spec = self._checked(old.tasks, type(old.spec).model_validate({**old.spec.model_dump(), **changes}))
        except ValidationError as error:
            raise ToolError(f"Wrong changes: {explain(error)}", "invalid") from None
        state = old.state.model_copy(deep=True, update={"key": self._context.lasting_id("order#"), "approved": 0})
        if "start" in changes:
            state.anchor, state.armed = self._anchor(old.tasks, spec.start, seen_at), False
        elif state.armed:
            for firing in state.due:
                firing.time += _first_or_gap(spec, state.fired) - _first_or_gap(old.spec, state.fired)
        heard_until = self._context.now() if isinstance(spec, Watch) or state.armed else old.heard_until
        old.hand_over()
        order = replace(old, spec=spec, state=state, heard_until=heard_until)
        order.log("amended", order.describe())
        return await self._begin(order)

    def restore(self, top: OpenTasks) -> None:
        """After a restart the executors are gone, so every order answers to the top agent."""
        for saved in self._context.load("order").values():
            spec = (Watch if saved["kind"] == "Watch" else Schedule).model_validate(saved["spec"])
            state, target = (
                OrderState.model_validate(saved["state"]),
                top.owner if spec.wake or not spec.calls else None,
            )
            order = StandingOrder(self._services, spec, state, top, target, is_restored=True)
            order.log("set", f"restored: {order.describe()}")
            self._hold(order)
        starts = {order.spec.start for order in self.orders.values()} - self.orders.keys()
        self.release(self.followers(*(start for start in starts if not self._is_a_write(start))), None)

    def _remove(self, id: str, ended_at: float | None) -> None:
        """`ended_at` is None if the order didn't run its course, and then those that follow it can't either."""
        del self.orders[id]
        self._ended.pop(id, None)
        if ended_at is not None:
            self._ended[id] = ended_at
            if len(self._ended) > MAX_ORDERS:
                self._ended.popitem(last=False)
        self.release(self.followers(id), ended_at)
        self._context.forget("order", id)

    def _hear_write(self, entry: LedgerEntry) -> None:
        for order in list(self.orders.values()):
            order.hear_write(entry)
        self.release(self.followers(entry.receipt.tool), entry.receipt.time)

    def followers(self, *ids: str) -> list[StandingOrder]:
        """The orders whose start is the end of one of these orders or tasks."""
        return [order for order in self.orders.values() if order.state.anchor is None and order.spec.start in ids]

    def release(self, followers: list[StandingOrder], ended_at: float | None) -> None:
        for order in followers:
            if ended_at is None:
                order.cancel(f"it follows {order.spec.start}, which did not run its course")
            else:
                order.follow(ended_at)

    def _is_a_write(self, name: str) -> bool:
        return name in self._context.tools and self._context.tools[name].writes

    def _hold(self, order: StandingOrder) -> None:
        self.orders[order.id] = order
        self.last_set = self._context.now()
        start = self._group.start_soon if order.owner.role.is_top else order.owner.start
        if order.owner.writer.reviewer and not order.is_restored:
            start(order.review)  # first, so that a review that takes no time is over before the order can fire
        start(order.run)

    async def _begin(self, order: StandingOrder) -> StandingOrder:
        order.save()
        self._hold(order)
        await order.confirm(SETTLE_SECONDS)
        return order

    def _checked(self, tasks: OpenTasks, spec: Order) -> Order:
        owner = tasks.owner
        reach = {tool.name: tool for app in owner.role.reach for tool in app.tools}
        changes: JsonObject = {"calls": tuple(self._prepare(owner, call, reach) for call in spec.calls)}
        if isinstance(spec, Watch):
            self._check_app(spec.app)
            if spec.fetch:
                task = tasks.executor_of(spec.wake)
                woken = task.role if task else owner.role.staff.get(spec.wake)
                theirs = {tool.name: tool for app in (woken.reach if woken else ()) for tool in app.tools}
                changes["fetch"] = fetch = self._prepare(owner, spec.fetch, {**reach, **theirs})
                if self._context.tools[fetch.tool].writes:
                    raise ToolError(f"fetch must be a read, and {fetch.tool} is a write.", "invalid")
        for name in ("stop_on", "reset_on"):
            on: On | None = getattr(spec, name, None)
            if on:
                self._check_app(on.app)
                changes[name] = on.model_copy(update={"tool": on.tool and _find_tool(on.tool, self._context.tools)})
        return spec.model_copy(update=changes)

    def _check_app(self, app: str) -> None:
        names = [known.name for known in self._context.apps if known.access != "system"]
        if app and app.casefold() not in map(str.casefold, names):
            raise ToolError(f"There is no app {app!r}. The apps are: {', '.join(names)}.", "invalid")

    def _prepare(self, owner: Party, call: PreparedCall, reach: dict[str, Tool]) -> PreparedCall:
        if owner.role.is_top and call.tool in ("message_user", SEND_TO_USER):
            name, args = SEND_TO_USER, {"content": call.args.get("text", call.args.get("content"))}
        else:
            name, args = _find_tool(call.tool, reach), call.args
        try:
            return PreparedCall(tool=name, args=self._context.world.check(name, args))
        except ToolError as error:
            schema = to_json(self._context.tools[name].parameters.get("properties", {}))
            raise ToolError(f"{call.tool}: {error} Its parameters: {schema}", "invalid") from None

    def _anchor(self, tasks: OpenTasks, start: str, seen_at: float) -> float | None:
        context, owner = self._context, tasks.owner
        if start in ("now", "task"):
            return seen_at if start == "now" else owner.task.task_began if owner.task else context.task_began
        if start == "last_write":
            if not owner.writer.receipts:
                raise ToolError("start is last_write, but you have made no write yet.", "invalid")
            return owner.writer.receipts[-1].time
        if start in self.orders or tasks.executor_of(start) or self._is_a_write(start):
            return None
        receipt = self._gate.find(id=start)
        notice = next((notice for id, notice in context.notices if id == start), None)
        moment = self._ended.get(start) or (receipt and receipt.time) or (notice and notice.time)
        if moment := moment or read_stamp(start, context.zone, context.now()):
            return moment
        raise ToolError(f"start {start!r} names no moment. {_ANCHORS}", "invalid")


def _first_or_gap(spec: Order, fired: int) -> float:
    """The field that decides when the next firing is due."""
    return (spec.every or 0.0) if isinstance(spec, Schedule) and fired else spec.delay


def _find_tool(name: str, tools: dict[str, Tool]) -> str:
    found = [known for known in tools if name in (known, known.partition("__")[2], known.replace("__", "."))]
    if len(found) == 1 or name in tools:
        return name if name in tools else found[0]
    close = found or get_close_matches(name, tools, 3)
    hint = f"Did you mean {' or '.join(close)}?" if close else "Have the executor that holds its app set the order."
    raise ToolError(f"Your orders can't use {name!r}. {hint}", "invalid")
