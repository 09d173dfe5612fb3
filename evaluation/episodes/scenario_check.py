"""Proves that a scenario can be passed, by letting its oracle play it as an agent would."""

from pathlib import Path

from ...environment.scenarios.graph import graph_of
from ...environment.scenarios.scenario import Scenario
from ...environment.simulation.conditions import Conditions, Noise
from ...environment.simulation.reference import has_solution, reference_run
from ...environment.simulation.world import Simulation
from .episode import play


def replay_oracle(scenario: Scenario, files: Path | None = None) -> str:
    """Return a summary, or raise `InputError` at the first thing that would spoil a run."""
    reference_run(scenario, files)
    # A run builds only the apps that it uses, and reads noise material only under noise.
    list(Simulation(scenario, Conditions(files=files, noise=Noise())).apps.values())
    graph = graph_of(scenario)
    expected = sum(event.kind == "expected" for event in graph.order)
    counts = f"events: {len(graph.order) - expected}, expected writes: {expected}, turns: {graph.turns}."
    if not has_solution(scenario):
        return f"{counts} It is judged by its final state alone, so there is no oracle to replay."
    verdict = play(scenario, "oracle", conditions=Conditions(files=files)).verdict
    assert verdict
    if verdict.outcome in ("fail", "error"):
        raise scenario.error(f"its own oracle doesn't pass. {verdict.reason}")
    return f"{counts} The oracle passes{'' if verdict.outcome == 'pass' else ' every check that needs no judge'}."
