"""Teams: a planner, its executors, and the runtime that keeps them on time."""

from .spec.files import load_team
from .spec.order_types import On, PreparedCall, Schedule, Watch
from .spec.presets import PRESETS, preset
from .spec.routing import FastDeep, Route, Step, default_router
from .spec.team import MECHANISMS, Executor, ExternalExecutor, Limits, Planner, Team
from .thinking.bounded import bounded_think

__all__ = [
    "MECHANISMS",
    "PRESETS",
    "Executor",
    "ExternalExecutor",
    "FastDeep",
    "Limits",
    "On",
    "Planner",
    "PreparedCall",
    "Route",
    "Schedule",
    "Step",
    "Team",
    "Watch",
    "bounded_think",
    "default_router",
    "load_team",
    "preset",
]
