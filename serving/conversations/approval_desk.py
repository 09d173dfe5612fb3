"""The `Approver` that a conversation gives its team."""

import copy
from collections.abc import Callable
from dataclasses import asdict
from typing import Literal

import anyio

from ...protocols.base import JsonObject
from ...protocols.errors import InputError, ToolError
from ...protocols.events import ApprovalChanged
from ...protocols.world import Journal, World, WriteRequest
from .approval import UNANSWERED, Approval, PendingApproval, Policy

ASKED = "asked"
"""The kind of the journal's entries that hold each request, and its answer once there is one."""
_ANSWERS_KEPT = 20
_DENIED_BY_POLICY = "The approval policy forbids this write. Tell the user."


def waiting_in(asked: JsonObject, now: float) -> list[PendingApproval]:
    requests = (PendingApproval(**saved["request"]) for saved in asked.values() if "answer" not in saved)
    return [request for request in requests if request.expires > now]


class ApprovalDesk:
    """Applies the policy and holds the open requests. An answer is journalled, so nobody is asked twice.

    With `resumes`, a request that comes back from the journal keeps its expiry, and is no news to readers.
    """

    def __init__(
        self,
        policy: Policy,
        world: World,
        announce: Callable[[Approval, bool], None],
        journal: Journal | None,
        *,
        resumes: bool,
    ) -> None:
        self._policy, self._world, self._announce, self._journal = policy, world, announce, journal
        self._resumes = resumes
        self._asked: JsonObject = journal.load(ASKED) if journal else {}
        self.pending: dict[str, Approval] = {}
        self.is_closing = False

    async def __call__(self, request: WriteRequest) -> JsonObject:
        decision = self._policy.decide(request)
        if decision == "allow":
            return request.args
        if decision == "deny":
            raise ToolError(_DENIED_BY_POLICY)
        saved: JsonObject = self._asked.get(request.id, {})
        if saved and (saved["request"]["tool"], saved["request"]["args"]) != (request.tool, request.args):
            saved = {}
        answer: JsonObject | str
        answer = saved["answer"] if "answer" in saved else await self._ask(request, saved if self._resumes else {})
        if isinstance(answer, str):
            raise ToolError(f"{answer} Don't repeat it unchanged.")
        self._record(request, answer, "approved" if answer == request.args else "edited")
        return answer

    async def _ask(self, request: WriteRequest, saved: JsonObject) -> JsonObject | str:
        now = self._world.clock.now()
        expires = saved["request"]["expires"] if saved else now + self._policy.timeout

        def on_answer(answer: JsonObject | str) -> None:
            self._save(request.id, {"request": asdict(approval.described()), "answer": answer})

        approval = Approval(request, expires, lambda args: self._vet(request, args), on_answer)
        if saved and expires <= now:
            on_answer(UNANSWERED)
            return UNANSWERED
        self.pending[request.id] = approval
        try:
            if not saved:
                self._save(request.id, {"request": asdict(approval.described())})
                self._record(request, request.args, "asked")
            self._announce(approval, not saved)
            return await approval._wait(expires - now)  # pyright: ignore[reportPrivateUsage]
        except anyio.get_cancelled_exc_class():
            if not self.is_closing:
                self._forget(request.id)
            raise
        finally:
            self.pending.pop(request.id, None)

    async def find(self, id: str) -> Approval | None:
        """Just after a wake-up, the team needs a moment to ask again."""
        id = next((known for known in self._asked if known.replace("#", "-") == id.replace("#", "-")), id)
        with anyio.move_on_after(5):
            while id not in self.pending and any(each.id == id for each in self.waiting()):
                await anyio.sleep(0.01)
        return self.pending.get(id)

    def waiting(self) -> list[PendingApproval]:
        return waiting_in(self._asked, self._world.clock.now())

    def _save(self, id: str, saved: JsonObject) -> None:
        if self._journal:
            self._asked[id] = saved
            self._journal.put(ASKED, id, saved)
            waiting = {id, *(each.id for each in self.waiting())}
            for old in [known for known in self._asked if known not in waiting][:-_ANSWERS_KEPT]:
                self._forget(old)

    def _forget(self, id: str) -> None:
        if self._journal:
            self._asked.pop(id, None)
            self._journal.delete(ASKED, id)

    def _record(self, request: WriteRequest, args: JsonObject, change: Literal["asked", "approved", "edited"]) -> None:
        now, args = self._world.clock.now(), copy.deepcopy(args)  # the host's readers get this event too
        self._world.record(
            ApprovalChanged(time=now, id=request.id, agent=request.agent, tool=request.tool, args=args, change=change)
        )

    def _vet(self, request: WriteRequest, args: JsonObject) -> JsonObject:
        try:
            args = self._world.check(request.tool, args)
        except ToolError as error:
            raise InputError(f"The edited call is invalid: {error}") from None
        if self._policy.decide(request.model_copy(update={"args": args})) == "deny":
            raise InputError("The policy denies the edited call. Edit it differently, or deny it.")
        return args
