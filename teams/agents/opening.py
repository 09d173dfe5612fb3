"""Shares a step between the quick model, which makes the opening moves, and the deep one, which plans the rest."""

from ...protocols.items import Opening
from ..spec.routing import Route
from ..thinking.hand_up import OpeningMoves

DEEP = Route("deep", "handed up, with opening moves")
QUICK = Route("fast", "the opening moves, while deep plans", final=True)

_TO_DEEP = "For the stronger model: the quick model made the calls above, and this step is now yours. Plan the rest."
_LEAVE_OUT = " It is now doing what `meanwhile` says, so leave that out. A program finds those writes in writes()."
_TO_QUICK = "For the quick model: the stronger one is planning the rest. Do only what `meanwhile` says, then wait."


def what_is_left(moves: OpeningMoves, *, acted: bool, failed: bool) -> str:
    """What the quick model still has to do, if anything."""
    left = [moves.meanwhile] if moves.meanwhile else []
    if failed:
        left.append("Make good the opening calls that failed.")
    if moves.is_pressing and not (left or acted):
        left.append("Make the writes that fall due within deep_seconds.")
    return " ".join(left)


def for_deep(meanwhile: str) -> Opening:
    return Opening(role="deep", text=_TO_DEEP + (_LEAVE_OUT if meanwhile else ""), meanwhile=meanwhile)


def for_quick(meanwhile: str) -> Opening:
    return Opening(role="quick", text=_TO_QUICK, meanwhile=meanwhile)
