"""Carries out a program's requests, each write and delegation at most once across restarts and mending."""

from collections.abc import Callable

from ...protocols.base import Json
from ...protocols.errors import ToolError
from ...protocols.world import SEND_TO_USER
from ..context.rendering import shorten
from . import mending
from .calls import Request
from .effects import Effects, signature
from .mending import Done
from .saved_run import Run


class Errands:
    def __init__(self, effects: Effects, run: Run, count_firing: Callable[[str], None]) -> None:
        self._effects, self._run, self._count_firing = effects, run, count_firing
        self._owner, self._services = effects.tasks.owner, effects.tasks.services
        self._context, self._gate = self._services.context, self._services.gate

    async def make(self, number: int, request: Request, is_again: bool) -> Json:
        """`is_again` says that it was first asked for before a restart or a replacement."""
        (kind, *arguments), effects, run = request, self._effects, self._run
        if kind in ("judge", "delegate"):
            self._renew_limits()
        if kind in ("read", "read_all", "judge"):
            return await getattr(effects, kind)(*arguments)
        key = run.lineage.write_key(number, mark := signature(*request))
        if is_again:
            await self._gate.settle()
            if receipt := effects.made(key):
                return receipt.result if kind == "write" else None
        recent = max(self._context.task_began, self._context.now() - mending.RECENT_SECONDS)
        if done := mending.take(run.inherited, mark, earliest=recent if run.has_caught_up else 0):
            return self._skip(request, done)
        if kind == "delegate":
            return await self._delegate(arguments, mark, is_again)
        tool, args = arguments if kind == "write" else (SEND_TO_USER, {"content": arguments[0]})
        if not (receipt := effects.adopted(tool, args)):
            self._count_firing(tool)
            if kind == "write":
                receipt = await effects.write(tool, args, key)
            else:
                receipt = await effects.say(arguments[0], arguments[1], key)
        return receipt.result if kind == "write" else None

    def _skip(self, request: Request, done: Done) -> Json:
        if done.is_unknown:
            raise ToolError(f"The outcome of {done.receipt} is unknown, so it was not repeated.", "unknown")
        if request[0] != "delegate":
            tool, args = request[1:] if request[0] == "write" else (SEND_TO_USER, {"content": request[1]})
            detail = f"Not made again: an earlier program of this id made it ({done.receipt})."
            self._gate.hold(self._owner.name, tool, args, "duplicate", detail)
        return None if request[0] == "say" else done.result

    async def _delegate(self, arguments: list[Json], mark: str, is_again: bool) -> Json:
        if is_again:
            raise RuntimeError("This task was interrupted, as by a restart. See in the writes how far it got.")
        self._count_firing(f"delegate to {arguments[0]}")
        report, lineage = await self._effects.delegate(*arguments), self._run.lineage
        if report["status"] == "done":
            lineage.delegated.append(Done(signature=mark, time=self._context.now(), result=shorten(report, 4000)))
            del lineage.delegated[: -mending.DELEGATIONS_KEPT]
        return report

    def _renew_limits(self) -> None:
        """Limits count from the user's message, which a program may outlive by months."""
        context = self._context
        is_at_rest = self._owner.mailbox.rests_until is not None and not self._services.user.owes_answer
        if context.is_live and is_at_rest and context.now() > context.work_began + 60:
            context.begin_work(self._owner.budget)
