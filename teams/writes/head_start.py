"""What the team wrote while a program was being written, which that program must not write again."""

from ...protocols.base import JsonObject
from ...protocols.messages import Receipt
from ...protocols.world import SEND_TO_USER
from ..context.run_context import RunContext
from .changes import targets
from .gate import Gate


class HeadStart:
    """A new program catches up on events that the quick model may have reacted to, in words of its own."""

    def __init__(
        self, gate: Gate, context: RunContext, order: str, *, seen_at: float, reacted_at: float, patience: float
    ) -> None:
        """Its author saw the writes before `seen_at`, and was told of those to come before `reacted_at`."""
        self._gate, self._context, self._order = gate, context, order
        self._seen_at, self._reacted_at, self._ends = seen_at, reacted_at, context.now() + patience
        self._adopted: set[str] = set()

    def adopt(self, agent: str, tool: str, args: JsonObject) -> Receipt | None:
        """The receipt that stands for this write, if there is one. Each stands for one write only."""
        if self._context.now() > self._ends:
            return None
        unseen = [
            receipt
            for receipt in self._gate.receipts()
            if receipt.tool == tool and receipt.time > self._seen_at
            if receipt.order != self._order and receipt.id not in self._adopted
        ]
        same = [receipt for receipt in unseen if receipt.args == args]
        aim = targets(args) if tool != SEND_TO_USER else None
        alike = [
            receipt for receipt in unseen if aim and receipt.time >= self._reacted_at and targets(receipt.args) == aim
        ]
        if (receipt := next(iter(same + alike), None)) is not None:
            self._adopted.add(receipt.id)
            detail = f"Not made again: {receipt.agent} made it while the program was being written ({receipt.id})."
            self._gate.hold(agent, tool, args, "duplicate", detail)
        return receipt
