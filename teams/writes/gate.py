"""The one gate that every write passes, and the ledger that it keeps."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

import anyio
import anyio.lowlevel

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.errors import ToolError
from ...protocols.events import Held, HoldReason, Wrote
from ...protocols.messages import Receipt
from ...protocols.world import SEND_TO_USER, WriteRequest
from ..context.rendering import json_line, stamp
from ..context.run_context import RunContext
from ..spec.roles import Role
from .reads import Reads

LEDGER_SIZE = 500


class HeldError(ToolError):
    """The gate stopped a write before it was made."""


@dataclass(eq=False)
class Writer:
    """Whoever writes: an agent on one task, and its standing orders."""

    name: str
    reads: Reads
    parent: "Writer | None" = None
    checks_stale: bool = False
    checks_duplicates: bool = False
    flagged: set[str] = field(default_factory=set[str])
    """The receipts whose repeats it has been warned of."""
    receipts: deque[Receipt] = field(default_factory=lambda: deque(maxlen=LEDGER_SIZE))
    """Its own writes and those made under it."""


@dataclass(slots=True)
class LedgerEntry:
    receipt: Receipt
    app: str
    key: str = ""
    """Names a write that must happen at most once, across restarts too."""
    writer: Writer | None = None


class Gate:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.entries: deque[LedgerEntry] = deque()
        self.count = 0
        self.listeners: list[Callable[[LedgerEntry], None]] = []
        self._latest: dict[str, LedgerEntry] = {}
        self._in_flight: dict[str, anyio.Event] = {}
        for saved in context.load("write").values():
            self._enter(LedgerEntry(Receipt.model_validate(saved["receipt"]), saved["app"], saved["key"]))

    def new_writer(self, name: str, role: Role, parent: Writer | None = None, *, repeats: bool = False) -> Writer:
        reads = Reads(self._context, name, self.receipts)
        return Writer(name, reads, parent, role.uses("stale_check"), role.uses("duplicate_check") and not repeats)

    def receipts(self) -> list[Receipt]:
        """The team's latest writes, oldest first."""
        return [entry.receipt for entry in self.entries]

    def since(self, count: int) -> list[LedgerEntry]:
        return list(islice(reversed(self.entries), self.count - count))[::-1]

    def find(self, *, key: str = "", id: str = "") -> Receipt | None:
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
    ) -> Receipt:
        """Make a write once, or raise `ToolError`. Once it has begun, a cancel waits for its outcome."""
        args = self._context.world.check(tool, args)
        if tool != SEND_TO_USER and self._context.host.approve and not approved:
            await self._hold_if_doubtful(writer, tool, args, order)  # spares the host a question
            request = WriteRequest(id=self._context.lasting_id("approval#"), agent=writer.name, tool=tool, args=args)
            return await self.write_if_approved(writer, request)
        if tool != SEND_TO_USER:
            await self._hold_if_doubtful(writer, tool, args, order)
        await anyio.lowlevel.checkpoint_if_cancelled()
        return await self._make(writer, tool, args, order, key)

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
        try:
            return self._context.world.check(request.tool, await self._context.host.approve(request))
        except ToolError as denial:
            detail = f"Denied, and not made: {denial} Don't look for another way to do it."
            raise self.hold(request.agent, request.tool, request.args, "denied", detail) from None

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
        receipt = earlier.receipt
        made = f"{receipt.agent} made this very write at {stamp(receipt.time, self._context.zone)} ({receipt.id})"
        if receipt.status == "unknown" and not (
            receipt.id in writer.flagged and writer.reads.has_read(app, receipt.time)
        ):
            writer.flagged.add(receipt.id)
            detail = f"Held: {made}, with an unknown outcome. Read the app to see if it happened, or tell the user."
            raise self.hold(writer.name, tool, args, "duplicate", detail)
        is_own = earlier.writer is writer or (order is not None and receipt.order == order)
        is_this_task = receipt.time >= self._context.task_began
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
        self._save(entry)  # first, so that a crash leaves "unknown" and never a write that nobody knows of
        done = self._in_flight[signature] = anyio.Event()
        happened = True
        try:
            with anyio.CancelScope(shield=True):
                result: Json = await context.world.call(tool, args, agent=writer.name)
                entry.receipt = intent.model_copy(update={"status": "done", "result": result})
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
            writer = writer.parent
        self._context.record(Wrote(time=self._context.now(), receipt=entry.receipt))
        self._save(entry)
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

    def _save(self, entry: LedgerEntry) -> None:
        if self._context.host.journal:
            receipt = entry.receipt.model_dump(mode="json")
            self._context.save("write", entry.receipt.id, {"receipt": receipt, "app": entry.app, "key": entry.key})
