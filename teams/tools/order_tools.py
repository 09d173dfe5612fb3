"""Tools that set standing orders."""

from ...protocols.base import JsonObject
from ..context.rendering import present
from ..spec.order_types import Order, Schedule, Watch
from .base import RuntimeTool, Turn

_UNCONFIRMED = "Not confirmed yet, perhaps for want of approval. You are woken if it fails."


async def _set_order(turn: Turn, spec: Order) -> JsonObject:
    order = await turn.services.orders.set(turn.tasks, spec, turn.began)
    return present(set=order.id, next=order.shown().get("next"), note=None if order.ready.is_set() else _UNCONFIRMED)


_SCHEDULE = "Set a standing order that fires at a moment, once or again and again."
SCHEDULE = RuntimeTool("schedule", _SCHEDULE, Schedule, _set_order, lambda role: role.uses("standing_orders"))

_WATCH = (
    "Set a standing order that fires on each notification of an app from start on, past ones too. A notification has "
    "at most a sender's address or an id, never a name or the content. Some lack even the sender, such as a reply to "
    "an email, so a match would miss them: if unsure, leave match out and give fetch. For changes that don't notify, "
    "give fetch and poll."
)
WATCH = RuntimeTool("watch", _WATCH, Watch, _set_order, SCHEDULE.is_for)
