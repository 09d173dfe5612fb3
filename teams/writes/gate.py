"""The one gate that every write passes, and the ledger that it keeps."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

import anyio
import anyio.lowlevel

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.errors import Refused, ToolError
from ...protocols.events import Held, HoldReason, Wrote
from ...protocols.messages import Receipt
from ...protocols.world import SEND_TO_USER, WriteRequest
from ..context.assignment import MAX_RECEIPTS, Assignment
from ..context.budget import Budget
from ..context.hooks import Hooks
from ..context.rendering import json_line, stamp
from ..context.run_context import RunContext, same_id
from ..spec.roles import Role
from ..thinking.model_pool import ModelPool
from .baselines import Baselines
from .reads import Reads
from .review import Case, Reviewer

LEDGER_SIZE = 500
_SAME_WORK_SECONDS = 3600.0


def note_of_cut(count: int) -> str:
    """For a report that has more writes than it lists."""
    return f" ({count} earlier writes are not among the receipts.)" if count > 0 else ""


class HeldError(ToolError):
    """The gate stopped a write before it was made."""


@dataclass(eq=False)
class Writer:
    """Whoever writes: an agent on one task, and its standing orders."""

    name: str
    reads: Reads
    hooks: Hooks
    reviewer: Reviewer | None
    task: Assignment | None
    parent: "Writer | None" = None
    checks_stale: bool = False
    checks_duplicates: bool = False
    flagged: set[str] = field(default_factory=set[str])
    """The receipts whose repeats it has been warned of."""
    receipts: deque[Receipt] = field(default_factory=lambda: deque(maxlen=MAX_RECEIPTS))
    """Its own writes and those made under it."""
    count: int = 0
    interrupted_at: float = math.inf
    """When the work began that it takes up after a restart. Writes from then on belong to its task, however old."""


@dataclass(slots=True)
class LedgerEntry:
    receipt: Receipt
    app: str
    key: str = ""
    """Names a write that must happen at most once, across restarts too."""
    writer: Writer | None = None


class Gate:
    def __init__(self, context: RunContext, models: ModelPool) -> None:
        self._context, self._models = context, models
        self.entries: deque[LedgerEntry] = deque()
        self.count = 0
        self.baselines = Baselines(context)
        self.listeners: list[Callable[[LedgerEntry], None]] = []
        self._latest: dict[str, LedgerEntry] = {}
        self._in_flight: dict[str, anyio.Event] = {}
        self._asking: list[str] = []
        self._interrupted: list[LedgerEntry] = []
        self._place = 0
        """Counts the writes that have ended, across restarts. The journal has them in the order in which they began."""
        for saved in sorted(context.load("write").values(), key=lambda saved: saved.get("place") or 0):
            entry = LedgerEntry(Receipt.model_validate(saved["receipt"]), saved["app"], saved["key"])
            if (place := saved.get("place", 0)) is None:
                self._interrupted.append(entry)
            else:
                self._enter(entry)
                self._place = place

    def publish_interrupted(self) -> list[Receipt]:
        """The writes that were under way when the last process died enter the ledger, as unknown."""
        interrupted, self._interrupted = self._interrupted, []
        for entry in interrupted:
            self._publish(entry)
        return [entry.receipt for entry in interrupted]

    def new_writer(
        self,
        name: str,
        role: Role,
        budget: Budget,
        parent: Writer | None = None,
        task: Assignment | None = None,
        *,
        receipts: deque[Receipt] | None = None,
        repeats: bool = False,
    ) -> Writer:
        hooks, review = Hooks(role.team.hooks), role.team.review
        reads = Reads(self._context, name, self.receipts, hooks)
        reviewer = Reviewer(self._context, self._models, review, budget, hooks) if review else None
        checks = role.uses("stale_check"), role.uses("duplicate_check") and not repeats
        if receipts is None:  # the top agent lasts for months, and no report lists its writes
            receipts = deque(maxlen=MAX_RECEIPTS if parent else 1)
        return Writer(name, reads, hooks, reviewer, task, parent, *checks, receipts=receipts)

    def inherit(self, writer: Writer, role: str, before: float = math.inf) -> None:
        """What this role wrote before a restart counts as this writer's own, which it may repeat."""
        writer.interrupted_at = before
        for entry in self.entries:
            if entry.writer is None and entry.receipt.time < before and entry.receipt.agent.partition("#")[0] == role:
                entry.writer = writer

    def awaits_approval(self, order_key: str) -> bool:
        return any(id.startswith(f"{order_key}.") for id in self._asking)

    def is_asking(self, id: str) -> bool:
        return id in self._asking

    async def settle(self) -> None:
        """Wait for the writes that are on their way now."""
        for done in list(self._in_flight.values()):
            await done.wait()

    def receipts(self) -> list[Receipt]:
        """The team's latest writes, oldest first."""
        return [entry.receipt for entry in self.entries]

    def since(self, count: int) -> list[LedgerEntry]:
        return list(islice(reversed(self.entries), self.count - count))[::-1] if count < self.count else []

    def count_before(self, time: float) -> int:
        return self.count - sum(entry.receipt.time >= time for entry in self.entries)

    def find(self, *, key: str = "", id: str = "") -> Receipt | None:
        id = id and same_id(id, {entry.receipt.id for entry in self.entries})
        found = (entry for entry in reversed(self.entries) if (key and entry.key == key) or entry.receipt.id == id)
        return next((entry.receipt for entry in found), None)

    async def write(
        self,
        writer: Writer,
        tool: str,
        args: JsonObject,
        *,
        order: str | None = None,
        key: str = "",
        approved: bool = False,
        due: float = math.inf,
    ) -> Receipt:
        """Make a write once, or raise `ToolError`. Once it has begun, a cancel waits for its outcome.

        An `approved` write has been through review and approval already. A review may take until `due`.
        """
        args = self._context.world.check(tool, args)
        if tool != SEND_TO_USER:
            if writer.hooks.has("before_tool") and (order or not approved):
                args = await self._pass_hooks(writer, tool, args)
            if writer.reviewer and not approved:
                await self._hold_if_doubtful(writer, tool, args, order)  # spares the critic a call
                await self.review(writer, WriteRequest(id=key, agent=writer.name, tool=tool, args=args), due)
            await self._hold_if_doubtful(writer, tool, args, order)
            if self._context.host.approve and not approved:
                id = self._context.lasting_id("approval#")
                return await self.write_if_approved(
                    writer, WriteRequest(id=id, agent=writer.name, tool=tool, args=args)
                )
        await anyio.lowlevel.checkpoint_if_cancelled()
        return await self._make(writer, tool, args, order, key)

    async def _pass_hooks(self, writer: Writer, tool: str, args: JsonObject) -> JsonObject:
        try:
            args = await writer.hooks.before_tool(tool, args)
        except Refused as refusal:
            raise self.hold(writer.name, tool, args, "denied", f"Refused, and not made: {refusal}") from None
        return self._context.world.check(tool, args)

    async def review(self, writer: Writer, write: WriteRequest, due: float = math.inf) -> None:
        """Raise `HeldError` if the team's review sends the write back."""
        if writer.reviewer:
            task = writer.task
            made = [each for each in self.receipts() if each.time >= (task or self._context).task_began]
            case = Case(write, task and task.request, writer.reads.latest(), made)
            if reason := await writer.reviewer.objection(case, min(due, task.due if task else math.inf)):
                detail = f"Sent back by the review, and not made: {reason}"
                raise self.hold(writer.name, write.tool, write.args, "review", detail)

    async def write_if_approved(self, writer: Writer, request: WriteRequest) -> Receipt:
        self._context.save("approval", request.id, request)
        try:
            args = await self.approve(request)
            return await self.write(writer, request.tool, args, key=request.id, approved=True)
        finally:
            if not self._context.closing:
                self._context.forget("approval", request.id)

    async def approve(self, request: WriteRequest) -> JsonObject:
        """The arguments as the host allows them."""
        if not self._context.host.approve or request.tool == SEND_TO_USER:
            return request.args
        self._asking.append(request.id)
        try:
            return self._context.world.check(request.tool, await self._context.host.approve(request))
        except ToolError as denial:
            detail = f"Denied, and not made: {denial} Don't look for another way to do it."
            raise self.hold(request.agent, request.tool, request.args, "denied", detail) from None
        finally:
            self._asking.remove(request.id)

    def hold(self, agent: str, tool: str, args: JsonObject, reason: HoldReason, detail: str) -> HeldError:
        self._context.record(
            Held(time=self._context.now(), agent=agent, tool=tool, args=args, reason=reason, detail=detail)
        )
        return HeldError(detail)

    async def _hold_if_doubtful(self, writer: Writer, tool: str, args: JsonObject, order: str | None) -> None:
        app = self._context.tools[tool].app
        if writer.checks_stale and (changes := await writer.reads.changes_under(app, args)):
            shown = json_line({"changes": changes}, 4000)
            detail = f"Held: this has changed since you read it. Call again if it is still right. {shown}"
            raise self.hold(writer.name, tool, args, "stale", detail)
        signature = to_json([tool, args])
        while twin := self._in_flight.get(signature):
            await twin.wait()
        earlier = self._latest.get(signature)
        if earlier is None:
            return
        receipt, context = earlier.receipt, self._context
        if order is not None and receipt.order == order and context.is_live:
            return  # a later firing is no second try at an earlier one
        made = f"{receipt.agent} made this very write at {stamp(receipt.time, self._context.zone)} ({receipt.id})"
        if receipt.status == "unknown" and not (
            receipt.id in writer.flagged and writer.reads.has_read(app, receipt.time)
        ):
            writer.flagged.add(receipt.id)
            detail = f"Held: {made}, with an unknown outcome. Read the app to see if it happened, or tell the user."
            raise self.hold(writer.name, tool, args, "duplicate", detail)
        # A program has a writer of its own, under its owner's name. It may repeat its owner's writes, as any order may.
        is_owners = earlier.writer is writer.parent and receipt.agent == writer.name
        is_own = earlier.writer is writer or (order is not None and (receipt.order == order or is_owners))
        is_this_task = receipt.time >= max(
            context.task_began, min(context.work_began, context.now() - _SAME_WORK_SECONDS)
        )
        is_this_task |= earlier.writer is None and receipt.time >= writer.interrupted_at
        if writer.checks_duplicates and is_this_task and not is_own and receipt.id not in writer.flagged:
            writer.flagged.add(receipt.id)
            detail = f"Held: {made}. Call again only if the task needs it done twice."
            raise self.hold(writer.name, tool, args, "duplicate", detail)

    async def _make(self, writer: Writer, tool: str, args: JsonObject, order: str | None, key: str) -> Receipt:
        context, signature = self._context, to_json([tool, args])
        intent = Receipt(
            id=context.lasting_id("write#"),
            time=context.now(),
            agent=writer.name,
            tool=tool,
            args=args,
            status="unknown",
            order=order,
        )
        entry = LedgerEntry(intent, context.tools[tool].app, key, writer)
        self._save(entry, None)  # first, so that a crash leaves "unknown" and never a write that nobody knows of
        done = self._in_flight[signature] = anyio.Event()
        happened = True
        try:
            with anyio.CancelScope(shield=True):
                result: Json = await context.world.call(tool, args, agent=writer.name)
                entry.receipt = intent.model_copy(update={"status": "done"})
                try:
                    result = result if tool == SEND_TO_USER else await writer.hooks.after_tool(tool, args, result)
                except ToolError as refusal:  # too late to stop the write, so only its result is kept back
                    result = f"The write was made, and its result is withheld: {refusal}"
                entry.receipt = entry.receipt.model_copy(update={"result": result})
            return entry.receipt
        except ToolError as error:
            happened = error.kind == "unknown"
            if happened:
                raise ToolError(
                    f"{error} Its outcome is unknown ({intent.id}): don't just repeat it.", "unknown"
                ) from None
            raise
        finally:
            self._in_flight.pop(signature, None)
            done.set()
            if happened:
                self._publish(entry)
            else:
                context.forget("write", intent.id)

    def _publish(self, entry: LedgerEntry) -> None:
        self._enter(entry)
        writer = entry.writer
        while writer:
            writer.receipts.append(entry.receipt)
            writer.count += 1
            writer = writer.parent
        self._context.record(Wrote(time=self._context.now(), receipt=entry.receipt))
        self._place += 1
        self._save(entry, self._place)
        for listener in list(self.listeners):
            listener(entry)

    def _enter(self, entry: LedgerEntry) -> None:
        self.entries.append(entry)
        self.count += 1
        self._latest[to_json([entry.receipt.tool, entry.receipt.args])] = entry
        if len(self.entries) > LEDGER_SIZE:
            old = self.entries.popleft()
            self._context.forget("write", old.receipt.id)
            if self._latest.get(signature := to_json([old.receipt.tool, old.receipt.args])) is old:
                del self._latest[signature]

    def _save(self, entry: LedgerEntry, place: int | None) -> None:
        if self._context.host.journal:
            receipt = entry.receipt.model_dump(mode="json")
            saved = {"receipt": receipt, "app": entry.app, "key": entry.key, "place": place}
            self._context.save("write", entry.receipt.id, saved)
