"""A team at work in one world."""

import math
from typing import Any

import anyio
from anyio.abc import TaskGroup

from ...models.metering import metered_by
from ...protocols.base import JsonObject
from ...protocols.context import using_context
from ...protocols.errors import InputError, Refused
from ...protocols.items import Note
from ...protocols.messages import USER, WORLD, Notice, Receipt, Report
from ...protocols.world import World
from ..context.mailbox import Mailbox, is_news
from ..context.run_context import Host, RunContext
from ..delegation.services import Services
from ..delegation.tasks import Tasks
from ..orders.order_book import AnyOrder, OrderBook
from ..orders.party import Party
from ..spec.order_types import Order
from ..spec.roles import assign_roles
from ..spec.team import Team
from ..thinking.model_pool import ModelPool
from ..writes.baselines import silent_reads
from ..writes.gate import Gate
from ..writes.user_channel import UserChannel
from .dispatcher import Dispatcher
from .loose_ends import LooseEnds
from .readers import Readers
from .recovery import Recovery


class TeamRun:
    def __init__(self, team: Team, world: World, host: Host) -> None:
        self.team = team
        self._context = context = RunContext(world, host, team.deps() if host.deps is None and team.deps else host.deps)
        self._models = ModelPool(context.clock, host.resolve, host.seed, host.usual_seconds)
        self._gate = Gate(context, self._models)
        role = assign_roles(team, context.apps)
        team_budget = context.new_budget(role.name, team.limits, whole_team=True)
        budget = context.new_budget(role.name, team.planner.limits, team_budget)
        writer = self._gate.new_writer(role.name, role, budget)
        self._top = Party(role.name, role, Mailbox(context, role.name, team.reaction_time), writer, budget)
        self._user = UserChannel(context, self._gate, writer)
        self._dispatcher = Dispatcher(context, self._top, team_budget)
        self._book = OrderBook(context, self._gate, self._user, self._dispatcher.claim)
        readers = Readers(team, context, self._models)
        services = Services(context, self._gate, self._book, self._user, readers.for_executor, self._models)
        self._tasks = Tasks(services, self._top)
        self._reader = readers.for_owner(self._tasks)
        self.orders = Orders(self._tasks)
        self._task_scope: anyio.CancelScope | None = None
        self._stopped = anyio.Event()
        self._recovery = Recovery(self._tasks)
        self._loose_ends = LooseEnds(self._tasks, lambda: not self._is_resting) if context.is_live else None

    @property
    def ledger(self) -> list[Receipt]:
        return self._gate.receipts()

    @property
    def owes_answer(self) -> bool:
        return self._user.owes_answer

    @property
    def busy(self) -> bool:
        """Something is being worked on or waited for."""
        waits = self._tasks.open or self._reader.wake_at < math.inf or self._book.orders or self._recovery.approvals
        return bool(self._reader.is_busy or waits or self._has_loose_ends)

    @property
    def backlog(self) -> int:
        """How many messages and notifications nobody has dealt with yet."""
        return self._top.mailbox.backlog

    def idle_until(self) -> float | None:
        """With a journal, when the run must be served again if it ends now. None if that would interrupt something."""
        if not self._is_resting or self._tasks.uses_time or self._recovery.approvals or self._has_loose_ends:
            return None
        moments = [self._top.mailbox.rests_until, *(order.idle_until() for order in self._book.orders.values())]
        deadlines = (task.task.due for task in self._tasks.open.values())
        known = [moment for moment in moments if moment is not None]
        return min([*known, self._reader.wake_at, *deadlines]) if len(known) == len(moments) else None

    @property
    def _is_resting(self) -> bool:
        if self._top.mailbox.rests_until is None or not self._top.can_start:
            return False
        is_put_off = self._top.mailbox.rests_until == self._top.budget.spent_until and not self._user.owes_answer
        return is_put_off or not self._reader.is_busy

    @property
    def _has_loose_ends(self) -> bool:
        return self._dispatcher.is_sorting or bool(self._loose_ends and self._loose_ends.remain)

    def attach_deps(self, message_id: str, deps: object) -> None:
        """Give the work on one message its own `ctx.deps`. Call this before the run hears the `Notice` of that id."""
        self._context.attach_deps(message_id, deps)

    async def serve(self) -> None:
        """Work until the world is over, or until cancelled. No task outlives this call."""
        # Shielded, so that the work learns that this is a shutdown before it is cancelled.
        work, ready = anyio.create_task_group(), anyio.Event()
        work.cancel_scope.shield = True
        async with anyio.create_task_group() as outer:
            try:
                outer.start_soon(self._work, work, ready)
                await ready.wait()
                while notice := await self._context.world.receive():
                    if (refusal := self._let_in(notice)) and notice.from_user:
                        if notice.id:
                            self._user.hear(notice)
                        await self._user.give_up(refusal, answers=[notice.id])
            finally:
                self._context.close()
                work.cancel_scope.cancel()

    def hear(self, notice: Notice) -> None:
        """Take a message or a notification that has an id. When this returns, the journal has been given it."""
        if (refusal := self._let_in(notice)) and notice.from_user:
            self._user.hear(notice, refusal=refusal.summary)
            self._context.on_rest()

    def cancel(self) -> None:
        """Stop the task, every child and every standing order. The team still hears the next message."""
        for order in list(self._book.orders.values()):
            order.cancel("by the user", self._top)
        self._stop_work("The user cancelled everything. Don't take it up again unless asked.", keeps_news=False)

    async def stop(self, *, keep_orders: bool) -> None:
        """Stop the work in hand, and return once it has stopped. A write that has begun is waited for."""
        stopped = self._stopped
        if keep_orders:
            text = "The user stopped the work in hand. Don't take it up again unless asked. Standing orders go on."
            self._stop_work(text, keeps_news=True)
        else:
            self.cancel()
        if self._task_scope and not self._context.closing:
            await stopped.wait()

    def _stop_work(self, note: str, *, keeps_news: bool) -> None:
        mailbox = self._top.mailbox
        for scope in self._recovery.approvals:
            scope.cancel()
        self._user.mark(list(self._user.unanswered), is_read=True)
        mailbox.discard([each for each in mailbox.unread if each.kind == "task" or not keeps_news])
        mailbox.send(Note(text=note))
        self._top.is_ending = True
        if self._task_scope:
            self._task_scope.cancel()

    def _let_in(self, notice: Notice) -> Report | None:
        """A refused notification is dropped. A refused message is answered with the reason, and no model sees it."""
        try:
            with using_context(self._context.context_for(notice)):
                passed = self._top.writer.hooks.on_message(USER if notice.from_user else WORLD, self._top.name, notice)
        except Refused as refusal:
            return Report(status="failed", summary=f"Refused: {refusal}")
        except Exception as error:
            return self._context.fail("hook", error)
        notice = passed if passed.id == notice.id else passed.model_copy(update={"id": notice.id})
        if notice.app is not None:
            return self._dispatcher.hear_app(notice.app, notice, self._book)
        self._context.begin_task(notice)
        self._top.budget.renew(self._context.now())
        self._user.hear(notice)
        self._gate.baselines.hear(notice)
        return self._dispatcher.hear_user(notice)

    async def _work(self, group: TaskGroup, ready: anyio.Event) -> None:
        with using_context(self._context.for_users_code), metered_by(self._top.new_meter(self._context)):
            async with group:
                self._book.open(group, self._tasks)
                if self._dispatcher.has_monitor:
                    group.start_soon(self._dispatcher.monitor, self._models, self._tasks)
                if self._context.host.baselines and (reads := silent_reads(self._top.role)):
                    group.start_soon(self._gate.baselines.keep, reads)
                if self._context.restarts:
                    self._recovery.run(group)
                if self._loose_ends:
                    group.start_soon(self._loose_ends.tie_up)
                ready.set()
                while True:
                    await self._lead()

    async def _lead(self) -> None:
        try:
            with anyio.CancelScope() as self._task_scope:
                report = await self._reader.work()
                self._forget_children()
                await self._give_up(report)
            if self._task_scope.cancel_called:
                self._forget_children()
                if self._user.in_hand:
                    self._user.report(Report(status="cancelled", summary="Cancelled."))
        finally:
            if self._task_scope and (self._task_scope.cancel_called or self._context.closing):
                self._stopped.set()
                self._stopped = anyio.Event()

    async def _give_up(self, report: Report) -> None:
        """The top agent has met a limit or a fault. What it has yet to read is new work, with fresh limits."""
        mailbox, budget = self._top.mailbox, self._top.budget
        if budget.spent_until:  # which nothing renews, so unread messages get this answer too
            mailbox.quieten([each for each in mailbox.waking if each.kind == "task"])
            self._user.mark(list(self._user.unanswered), is_read=True)
            if self._loose_ends:
                self._loose_ends.mark_told_of_limit()
        await self._user.give_up(report)
        budget.renew(self._context.now())

    def _forget_children(self) -> None:
        """Reports of the children that were stopped with the top agent are for the record, not for acting on."""
        mailbox = self._top.mailbox
        mailbox.quieten([each for each in mailbox.waking if each.kind != "task" and not is_news(each)])


class Orders:
    """A run's standing orders, from Python. Those added here belong to the top agent."""

    def __init__(self, top: Tasks) -> None:
        self._top, self._book, self._now = top, top.services.orders, top.services.context.now

    def list(self) -> list[JsonObject]:
        """Every order in the team: `id`, `owner`, `when`, and where they apply `calls`, `wakes`, `next`, `ends`."""
        return [{**order.shown(), "owner": order.owner.name} for order in self._book.orders.values()]

    async def add(self, order: Order) -> str:
        """Validate and set an order, and return its id. Raises `ToolError` if it is wrong or denied."""
        if not self._book.is_open:
            raise InputError("Orders can be added once the run is being served.")
        with using_context(self._top.services.context.for_users_code):
            try:
                return (await self._book.set(self._top, order, self._now(), by_host=True)).id
            finally:
                self._top.start()

    async def amend(self, id: str, **changes: Any) -> None:
        with using_context(self._top.services.context.for_users_code):
            await self._book.amend(self._find(id), changes, self._now(), by_host=True)

    def cancel(self, id: str) -> None:
        self._find(id).cancel("by the host")

    def _find(self, id: str) -> AnyOrder:
        if not (order := self._book.find(id)):
            raise InputError(f"There is no standing order {id!r}. Set now: {', '.join(self._book.orders) or 'none'}.")
        return order
