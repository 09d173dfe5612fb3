"""Tools that set standing orders."""

from ...protocols.base import JsonObject
from ..context.rendering import present
from ..spec.order_types import Order, Schedule, Watch
from .base import RuntimeTool, Turn

_UNCONFIRMED = "Not confirmed yet, perhaps for want of approval. You are woken if it fails."


async def _set_order(turn: Turn, spec: Order) -> JsonObject:
    order = await turn.services.orders.set(turn.tasks, spec, turn.began)
    return present(set=order.id, next=order.shown().get("next"), note=None if order.ready.is_set() else _UNCONFIRMED)


_SCHEDULE = "Fire `delay` seconds after start, then `every` so many seconds. reset_on begins the delay again."
SCHEDULE = RuntimeTool("schedule", _SCHEDULE, Schedule, _set_order, lambda role: role.uses("standing_orders"))

_WATCH = (
    "Fire on each notification of `app` from start on (past ones too) that contains `match`. A notification has at "
    "most a sender's address or an id, never a name or content: omit match if unsure, and give fetch, a read whose "
    "new items go to whoever is woken. For changes that don't notify, `poll` repeats fetch every so many seconds (5 "
    "is usual). count: fire after that many matches. collect: fire once, when for_seconds ends, with all the matches "
    "or none. delay: fire that long after each match."
)
WATCH = RuntimeTool("watch", _WATCH, Watch, _set_order, SCHEDULE.is_for)
