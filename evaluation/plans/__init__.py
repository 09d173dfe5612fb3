"""A solution to a task as data: what to look up, what to wait for and what to write. It holds no outcome."""

from .direct import play
from .feeds import Event, Feed
from .plan import Call, Plan, Solver
from .values import Moment, Value, compute, earliest, formatted, latest, on_the_clock

__all__ = [
    "Call",
    "Event",
    "Feed",
    "Moment",
    "Plan",
    "Solver",
    "Value",
    "compute",
    "earliest",
    "formatted",
    "latest",
    "on_the_clock",
    "play",
]
