"""Takes up from the journal what the last run left. After a quiet stop that costs no model call."""

import math
from dataclasses import replace

import anyio
from anyio.abc import TaskGroup

from ...protocols.base import JsonObject
from ...protocols.errors import ToolError
from ...protocols.items import ApprovalOutcome, Restart
from ...protocols.messages import Receipt
from ...protocols.world import WriteRequest
from ..context.mailbox import BUSY, MAIL
from ..delegation.tasks import OPEN_TASKS, Tasks
from ..orders.party import Briefing

_INTERRUPTED = (
    "The assistant was restarted. Open tasks were lost; the standing orders in the status go on. See in the "
    "writes what was done, finish the rest, and tell the user of any write whose outcome is unknown."
)


class Recovery:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self._top = tasks, tasks.owner
        self._context, self._gate = tasks.services.context, tasks.services.gate
        self.approvals: list[anyio.CancelScope] = []
        """Of the writes that were waiting for approval, and whose writers are gone."""
        self._put_off: JsonObject = {}
        """Triggers whose executors were waiting for those, and would ask again if they were briefed now."""
        self._outcomes: list[ApprovalOutcome] = []
        self._interrupted: list[Receipt] = []

    def run(self, group: TaskGroup) -> None:
        context, services = self._context, self._tasks.services
        busy, open_tasks, mail = self._take(BUSY), self._take(OPEN_TASKS), context.load(MAIL)
        services.orders.restore()
        self._interrupted = self._gate.publish_interrupted()
        asked = self._ask_for_approvals(group)
        services.user.awaiting_approval = set(services.user.in_hand if asked else ())
        waiting_roles = {request.agent.partition("#")[0] for request in asked}
        resumed = {saved["briefing"]["id"] for saved in mail.values() if saved.get("briefing")}
        for key, saved in mail.items():
            if saved.get("briefing") and saved["briefing"]["role"][-1] in waiting_roles:
                self._put_off[key] = saved
            else:
                self._redeliver(key, saved)
        lost = [task for task in open_tasks.values() if not services.orders.of_task(task["id"])]
        at_work = {*busy.values(), *(task["id"] for task in lost)} - resumed
        # The first release kept no account of work in hand.
        if not (at_work or asked or "" in services.user.unanswered):
            self._gate.inherit(self._top.writer, self._top.name)
            if not (resumed and self._unknown()):
                return
        waiting = tuple(request.model_dump(include={"tool", "args"}) for request in asked)
        news = Restart(text=_INTERRUPTED, unknown=self._unknown(), still_awaiting_approval=waiting)
        is_only_waiting = not at_work and services.orders.orders and not self._unknown()
        serves = list(filter(None, services.user.in_hand)) or None  # the lost work was for these
        self._top.mailbox.send(news, None if asked or is_only_waiting else "report", serves=serves)
        if at_work:  # the top agent may think that it answered them before the restart
            services.user.mark(serves or (), was_passed_over=True)

    def _take(self, kind: str) -> JsonObject:
        saved = self._context.load(kind)
        for key in saved:
            self._context.forget(kind, key)
        return saved

    def _unknown(self) -> tuple[Receipt, ...]:
        began = min([self._context.task_began, *(each.time for each in self._interrupted)])
        return tuple(each for each in self._gate.receipts() if each.status == "unknown" and each.time >= began)

    def _redeliver(self, key: str, saved: JsonObject) -> None:
        briefing = Briefing.model_validate(saved["briefing"]) if saved.get("briefing") else None
        due = saved["item"]["message"].get("due", math.inf)
        executor = briefing and self._tasks.brief_again(briefing, interrupted_at=due)
        (executor or self._top).mailbox.redeliver(key, saved)
        if executor:
            for outcome in self._outcomes:
                executor.mailbox.send(outcome)

    def _ask_for_approvals(self, group: TaskGroup) -> list[WriteRequest]:
        asked: list[WriteRequest] = []
        for request in map(WriteRequest.model_validate, self._context.load("approval").values()):
            if self._gate.find(key=request.id):
                self._context.forget("approval", request.id)
            else:
                asked.append(request)
                self.approvals.append(anyio.CancelScope())
                group.start_soon(self._ask_again, request, self.approvals[-1])
        return asked

    async def _ask_again(self, request: WriteRequest, scope: anyio.CancelScope) -> None:
        writer = replace(self._top.writer, name=request.agent)  # whoever asked is gone, but it is still their write
        with scope:
            try:
                outcome = f"approved and made: {(await self._gate.write_if_approved(writer, request)).id}"
            except ToolError as error:
                outcome = str(error)
            except Exception as error:
                outcome = self._context.fail(self._top.name, error).summary
            self._outcomes.append(ApprovalOutcome(tool=request.tool, args=request.args, outcome=outcome))
            self._top.mailbox.send(self._outcomes[-1], "report")
        self.approvals.remove(scope)
        if not self.approvals:
            self._tasks.services.user.awaiting_approval.clear()
        while self._put_off and not self.approvals:
            saved = self._put_off.pop(key := next(iter(self._put_off)))
            if scope.cancel_called:
                self._context.forget(MAIL, key)
            else:
                self._redeliver(key, saved)
        self._tasks.start()
