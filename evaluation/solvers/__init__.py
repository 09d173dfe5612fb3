"""A solver for each built-in family, which sees only the task's words. Each is named after its family."""

from ...environment.scenarios.scenario import Scenario
from ..plans import Solver, play
from . import across_apps, hard, surprises, time_reactions, time_schedules, time_silent, untimed

__all__ = ["play", "solver_for"]
_MODULES = (time_reactions, time_schedules, time_silent, across_apps, untimed, surprises)


def solver_for(scenario: Scenario) -> Solver | None:
    """None for a scenario from outside the built-in suite."""
    if not (scenario.source.startswith("builtin:") and scenario.family):
        return None
    basic = (found for module in _MODULES if (found := getattr(module, scenario.family, None)))
    return next(basic, None) or hard.solver_for(scenario.family)
