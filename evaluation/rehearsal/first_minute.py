"""Which steps of a plan can't wait for the program that the deep model is writing."""

import math
from functools import cache

from ..plans.feeds import Feed, Gathered
from ..plans.parts import Outline
from ..plans.plan import Block, Loop, Write
from ..plans.values import Asked, Earliest, Later, Node, OnTheClock

ON_TIME = 20.0
"""How soon after its moment a timed write should land, as agents' prompts put it."""


def is_timed(outline: Outline) -> bool:
    return any(node.at is not None or node.by is not None for node in outline.nodes if isinstance(node, Write))


def first_wanted(outline: Outline, began: float) -> float:
    return min(wanted_from(outline, began).values())


def wanted_from(outline: Outline, began: float) -> dict[str, float]:
    """For each outermost step, by its key, the soonest that the words may want one of its writes."""

    @cache
    def soonest(node: Node) -> float:
        """A write that has no moment is left to the program, and so is all that is timed from it."""
        match node:
            case Asked():
                return began
            case OnTheClock():
                return node.time
            case Later():
                return soonest(node.moment) + node.seconds
            case Earliest():
                return min(map(soonest, node.moments))
            case Feed():
                return soonest(node.since)
            case Gathered(feed=feed) | Loop(over=Feed() as feed, quiet=None):
                return math.inf if feed.closes is None else soonest(feed.closes)
            case Loop():
                return soonest(node.over) + (node.quiet or 0)
            case Write(at=None, by=by):
                return math.inf if by is None else soonest(by) - ON_TIME
            case Write(at=at) if at is not None:
                return soonest(at)
            case Block():
                return min(map(soonest, node.steps), default=began)
            case _:
                return max(map(soonest, node.parts()), default=began)

    def wanted(step: Write | Block) -> float:
        return soonest(step) if isinstance(step, Write) else min(map(wanted, step.steps), default=math.inf)

    return {str(outline.numbers[step]): wanted(step) for step in outline.plan.root.steps}
