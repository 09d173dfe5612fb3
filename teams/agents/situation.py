"""What ends the input of every step: the writes that are new to the agent, and its status."""

import math
from collections.abc import Sequence

from ...protocols.items import Item, Note, Status, WriteMade
from ..context.calendar_time import zone_name
from ..delegation.tasks import Tasks
from ..thinking.thinker import Thinker
from ..writes.gate import LedgerEntry
from .topics import Topic

LEDGER_LINES = 40


def write_items(tasks: Tasks, entries: Sequence[LedgerEntry]) -> list[Item]:
    agent = tasks.owner
    if not entries or agent.role.is_expert:
        return []
    # Under Gaia2's conditions all that is known of an app agent's work is what it says.
    opaque = {app.name for app in tasks.services.context.apps if app.access == "benchmark"}
    shown = [
        Item(message=WriteMade(receipt=entry.receipt))
        for entry in entries
        if (entry.writer is not agent.writer or entry.receipt.order) and entry.app not in opaque
    ]
    cut = len(shown) - LEDGER_LINES
    return [Item(message=Note(text=f"{cut} earlier writes are not shown.")), *shown[cut:]] if cut > 0 else shown


def status_item(tasks: Tasks, thinker: Thinker, deadline: float, topic: Topic, pending: Sequence[Topic]) -> Item:
    agent, context = tasks.owner, tasks.services.context
    now, task, steps_left = context.now(), agent.task, agent.budget.steps_left
    zone, orders = zone_name(context.zone, now), tasks.services.orders.known_to(agent)
    is_beside_asides = bool(pending) and not topic.is_aside and all(each.is_aside for each in pending)
    status = Status(
        now=now,
        task_began=(task or context).task_began,
        task_due=task.due if task and task.due < math.inf else None,
        reply_within=max(0, round(deadline - now)) if deadline < now + agent.role.team.patience else None,
        deep_seconds=round(thinker.main.health.seconds) if thinker.fast else None,
        steps_left=int(steps_left) if steps_left < 3 else None,
        open_tasks=tuple(own.shown() for own in tasks.open.values() if not own.is_cancelled) if tasks.open else (),
        orders=tuple(order.shown() for order in orders) if orders else (),
        is_interrupt=bool(pending) and not is_beside_asides,
        is_beside_asides=is_beside_asides,
        zone=zone if context.is_live or zone != "UTC" else "",
    )
    return Item(message=status)
