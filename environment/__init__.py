"""Apps, scenarios, and the simulated world in which they are played."""

from .app import App, event, read, write
from .formats.builder import ScenarioBuilder
from .formats.sources import load_scenario
from .scenarios.scenario import Scenario
from .simulation.clock import SimulationStopped, simulate
from .simulation.conditions import Noise
from .simulation.world import Simulation

__all__ = [
    "App",
    "Noise",
    "Scenario",
    "ScenarioBuilder",
    "Simulation",
    "SimulationStopped",
    "event",
    "load_scenario",
    "read",
    "simulate",
    "write",
]
