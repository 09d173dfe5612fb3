"""What an agent is given to work with, and what the runtime expects of it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ...protocols.messages import Report
from ..context.run_context import RunContext
from ..orders.order_book import OrderBook
from ..orders.party import Party
from ..thinking.model_pool import ModelPool
from ..writes.gate import Gate
from ..writes.user_channel import UserChannel


class Reader(Protocol):
    """Reads one party's mailbox and acts for it: a model, or code."""

    @property
    def is_busy(self) -> bool:
        """It is not just waiting for a timer or a trigger."""
        ...

    async def work(self) -> Report: ...

    def best_so_far(self, why: str, *, timed_out: bool) -> Report:
        """A report from what it had when it was stopped."""
        ...


@dataclass(frozen=True)
class Services:
    context: RunContext
    gate: Gate
    orders: OrderBook
    user: UserChannel
    make_reader: "Callable[[Services, Party], Reader]"
    models: ModelPool
