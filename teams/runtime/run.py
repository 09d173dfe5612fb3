"""A team at work in one world."""

import math
from dataclasses import replace
from typing import Any

import anyio
from anyio.abc import TaskGroup

from ...models.metering import metered_by
from ...protocols.base import JsonObject
from ...protocols.context import using_context
from ...protocols.errors import InputError, Refused, ToolError
from ...protocols.items import ApprovalOutcome, Note, Restart
from ...protocols.messages import USER, WORLD, Notice, Receipt, Report
from ...protocols.world import World, WriteRequest
from ..agents.agent import ModelAgent
from ..agents.code_agent import CodeAgent
from ..agents.external import ExternalAgent
from ..agents.role_setup import RoleSetup
from ..context.budget import Budget
from ..context.mailbox import Mailbox
from ..context.run_context import Host, RunContext
from ..delegation.services import Reader, Services
from ..delegation.tasks import Tasks
from ..orders.order_book import OrderBook
from ..orders.party import Party
from ..orders.standing_order import StandingOrder
from ..spec.order_types import Order
from ..spec.roles import Role, assign_roles
from ..spec.team import CodePlanner, ExternalExecutor, Team
from ..thinking.model_pool import ModelPool
from ..writes.gate import Gate
from ..writes.user_channel import UserChannel
from .dispatcher import Dispatcher


class TeamRun:
    def __init__(self, team: Team, world: World, host: Host) -> None:
        self.team = team
        self._context = context = RunContext(world, host, team.deps() if host.deps is None and team.deps else host.deps)
        self._models = ModelPool(context.clock, host.resolve, host.seed, host.usual_seconds)
        self._gate = Gate(context, self._models)
        role, team_budget = assign_roles(team, context.apps), Budget(team.limits, context.now(), whole_team=True)
        budget = Budget(team.planner.limits, context.now(), team_budget)
        writer = self._gate.new_writer(role.name, role, budget)
        self._top = Party(role.name, role, Mailbox(context, role.name, team.reaction_time), writer, budget)
        self._user = UserChannel(context, self._gate, writer)
        self._dispatcher = Dispatcher(context, self._top, team_budget)
        self._book = OrderBook(context, self._gate, self._user, self._dispatcher.claim)
        self._services = Services(context, self._gate, self._book, self._user, self._make_reader)
        self._setups: dict[Role, RoleSetup] = {}
        self._tasks = Tasks(self._services, self._top)
        self._reader = self._make_agent(self._tasks)
        self.orders = Orders(self._tasks)
        self._task_scope: anyio.CancelScope | None = None
        self._approvals: list[anyio.CancelScope] = []

    @property
    def ledger(self) -> list[Receipt]:
        return self._gate.receipts()

    @property
    def owes_answer(self) -> bool:
        return self._user.owes_answer

    @property
    def busy(self) -> bool:
        """Something is being worked on or waited for."""
        waits = self._tasks.open or self._reader.wake_at < math.inf or self._book.orders or self._approvals
        return bool(self._reader.is_busy or waits)

    def _make_reader(self, party: Party) -> Reader:
        if isinstance(party.role.member, ExternalExecutor):
            return ExternalAgent(self._services, party, party.role.member)
        return self._make_agent(Tasks(self._services, party))

    def _make_agent(self, tasks: Tasks) -> ModelAgent | CodeAgent:
        role = tasks.owner.role
        if isinstance(role.member, CodePlanner):
            return CodeAgent(tasks, role.member, self._models)
        if role not in self._setups:
            self._setups[role] = RoleSetup(role, self._models)
        return ModelAgent(tasks, self._setups[role])

    def attach_deps(self, message_id: str, deps: object) -> None:
        """Give the work on one message its own `ctx.deps`. Call this before the run hears the `Notice` of that id."""
        self._context.attach_deps(message_id, deps)

    async def serve(self) -> None:
        """Work until the world is over, or until cancelled. No task outlives this call."""
        # Shielded, so that the work learns that this is a shutdown before it is cancelled.
        scope, ready = anyio.CancelScope(shield=True), anyio.Event()
        async with anyio.create_task_group() as outer:
            try:
                outer.start_soon(self._work, scope, ready)
                await ready.wait()
                while notice := await self._context.world.receive():
                    if passed := await self._pass_hooks(notice):
                        self._hear(passed)
            finally:
                self._context.close()
                scope.cancel()

    def cancel(self) -> None:
        """Stop the task, every child and every standing order. The team still hears the next message."""
        for order in list(self._book.orders.values()):
            order.cancel("by the user", self._top)
        for scope in self._approvals:
            scope.cancel()
        self._top.mailbox.take()
        if self._task_scope:
            self._task_scope.cancel()

    async def _pass_hooks(self, notice: Notice) -> Notice | None:
        """A refused notification is dropped. A refused message is answered with the reason, and no model sees it."""
        try:
            with using_context(self._context.context_for(notice)):
                return self._top.writer.hooks.on_message(USER if notice.from_user else WORLD, self._top.name, notice)
        except Refused as refusal:
            report = Report(status="failed", summary=f"Refused: {refusal}")
        except Exception as error:
            report = self._context.fail("hook", error)
        if notice.from_user:
            await self._user.give_up(report)
        return None

    def _hear(self, notice: Notice) -> None:
        if notice.app is not None:
            return self._dispatcher.hear_app(notice.app, notice, self._book)
        self._context.begin_task(notice)
        self._top.budget.renew(self._context.now())
        self._user.hear(notice.result_schema)
        self._dispatcher.hear_user(notice)

    async def _work(self, scope: anyio.CancelScope, ready: anyio.Event) -> None:
        with scope, using_context(self._context.for_users_code), metered_by(self._top.new_meter(self._context)):
            async with anyio.create_task_group() as group:
                self._book.open(group)
                if self._dispatcher.has_monitor:
                    group.start_soon(self._dispatcher.monitor, self._models, self._tasks)
                if self._context.restarts:
                    self._recover(group)
                ready.set()
                while True:
                    await self._lead()

    async def _lead(self) -> None:
        with anyio.CancelScope() as self._task_scope:
            report = await self._reader.work()
            self._forget_children()
            if not self._dispatcher.is_muted:
                if report.status != "failed":
                    self._dispatcher.mute()
                await self._user.give_up(report)
        if self._task_scope.cancel_called:
            self._forget_children()
            self._top.mailbox.send(Note(text="The user cancelled everything. Don't take it up again unless asked."))
            if self._user.owes_answer:
                self._user.report(Report(status="cancelled", summary="Cancelled."))

    def _forget_children(self) -> None:
        """Reports of the children that were stopped with the top agent are for the record, not for acting on."""
        self._top.mailbox.quieten([each for each in self._top.mailbox.waking if each.kind != "task"])

    def _recover(self, group: TaskGroup) -> None:
        context = self._context
        self._book.restore(self._tasks)
        asked = [WriteRequest.model_validate(saved) for saved in context.load("approval").values()]
        for request in asked:
            if self._gate.find(key=request.id):
                context.forget("approval", request.id)
            else:
                self._approvals.append(anyio.CancelScope())
                group.start_soon(self._ask_again, request, self._approvals[-1])
        unknown = tuple(own for own in self.ledger if own.status == "unknown" and own.time >= context.task_began)
        text = (
            "The assistant was restarted. Open tasks were lost; the standing orders in the status go on. See in the "
            "writes what was done, finish the rest, and tell the user of any write whose outcome is unknown."
        )
        waiting = tuple(request.model_dump(include={"tool", "args"}) for request in asked)
        news = Restart(text=text, unknown=unknown, still_awaiting_approval=waiting)
        goes_on_alone = self._book.orders or self._approvals
        self._top.mailbox.send(news, "report" if self._user.owes_answer and not goes_on_alone else None)

    async def _ask_again(self, request: WriteRequest, scope: anyio.CancelScope) -> None:
        writer = replace(self._top.writer, name=request.agent)  # whoever asked is gone, but it is still their write
        with scope:
            try:
                outcome = f"approved and made: {(await self._gate.write_if_approved(writer, request)).id}"
            except ToolError as error:
                outcome = str(error)
            except Exception as error:
                outcome = self._context.fail(self._top.name, error).summary
            self._top.mailbox.send(ApprovalOutcome(tool=request.tool, args=request.args, outcome=outcome), "report")
        self._approvals.remove(scope)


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
                return (await self._book.set(self._top, order, self._now())).id
            finally:
                self._top.start()

    async def amend(self, id: str, **changes: Any) -> None:
        with using_context(self._top.services.context.for_users_code):
            await self._book.amend(self._find(id), changes, self._now())

    def cancel(self, id: str) -> None:
        self._find(id).cancel("by the host")

    def _find(self, id: str) -> StandingOrder:
        if id not in self._book.orders:
            raise InputError(f"There is no standing order {id!r}. Set now: {', '.join(self._book.orders) or 'none'}.")
        return self._book.orders[id]
