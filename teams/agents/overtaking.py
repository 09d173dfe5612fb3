"""Checks a reply against what the same agent has done since that reply's prompt."""

from collections.abc import Callable, Sequence

from ...protocols.model import ToolCall
from ..writes.changes import targets

REPEAT = "Skipped: you made this very call while this reply was being written."
CONFLICT = "Held: you acted on newer information while this reply was being written. Call again if it is still right."


def review(
    calls: Sequence[ToolCall],
    since: Sequence[ToolCall],
    agreed: Sequence[ToolCall],
    app_of_write: Callable[[str], str | None],
) -> dict[str, str]:
    """Why some of the acting `calls` must not be made, by call id. `since` are the acting calls made meanwhile.

    Those that are `agreed` are the other model's share of an opening, so they can be repeated but not contradicted.
    """
    held: dict[str, str] = {}
    unseen = list(since)
    for call in calls:
        if twin := next((done for done in unseen if (done.name, done.args) == (call.name, call.args)), None):
            unseen.remove(twin)
            held[call.id] = REPEAT
    unseen = [done for done in unseen if done not in agreed]
    for call in calls:
        if call.name == "run_program":  # it starts from the receipts, and would be costly to write again
            continue
        if call.id not in held and any(_may_conflict(call, done, app_of_write) for done in unseen):
            held[call.id] = CONFLICT
    return held


def _may_conflict(call: ToolCall, done: ToolCall, app_of_write: Callable[[str], str | None]) -> bool:
    app, other_app = app_of_write(call.name), app_of_write(done.name)
    if app is None or other_app is None:  # a delegation, an order or a message: it could touch anything
        return True
    mine, theirs = targets(call.args), targets(done.args)
    return app == other_app and (not mine or not theirs or bool(mine & theirs))
