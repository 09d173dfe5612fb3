"""Teams: a planner, its executors, and the runtime that keeps them on time."""

from .agents.plan_context import PlanContext
from .spec.files import load_team
from .spec.order_types import On, PreparedCall, Program, Schedule, Watch
from .spec.oversight import Critic, Hook
from .spec.presets import PRESETS, preset
from .spec.routing import FastDeep, Route, Step, default_router
from .spec.team import MECHANISMS, CodePlanner, Executor, ExternalExecutor, Limits, Planner, Team
from .thinking.bounded import bounded_think

__all__ = [
    "MECHANISMS",
    "PRESETS",
    "CodePlanner",
    "Critic",
    "Executor",
    "ExternalExecutor",
    "FastDeep",
    "Hook",
    "Limits",
    "On",
    "PlanContext",
    "Planner",
    "PreparedCall",
    "Program",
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
