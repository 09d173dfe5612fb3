"""Played and judged with no judge model: correct agents pass, and agents that leave something out fail."""

import asyncio
from dataclasses import replace

import pytest

from onbeat.environment.simulation.conditions import Conditions, Noise
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.verifier.reference import build_reference
from onbeat.verifier.verifier import Verifier

REFS = builtin_scenarios("all") + builtin_scenarios("demo")
FIRST_OF_FAMILY = {ref.family: ref for ref in reversed(REFS)}
SAMPLED = [
    pytest.param(ref, id=ref.id, marks=() if FIRST_OF_FAMILY[ref.family] is ref else pytest.mark.exhaustive)
    for ref in REFS
]


async def do_nothing(world):
    while await world.receive():
        pass


async def claim_success(world):
    while await world.receive():
        await world.reply("All done, job finished, everything is handled.")


def verdicts(scenario, logs):
    reference = build_reference(scenario)

    async def judge():
        return [await Verifier(reference).verdict(log) for log in logs]

    return asyncio.run(judge())


def with_own_pace(scenario, untimed, at_once):
    """The oracle of an agent that is quicker or slower wherever the task allows, and takes free orders backwards."""

    def paced(event):
        if event.kind != "expected":
            return event
        if event.delay == 1 or event.comparator == "before":
            return replace(event, delay=untimed)
        return replace(event, delay=at_once) if event.delay == 2 else event

    return replace(scenario, events=tuple(paced(event) for event in reversed(scenario.events)))


@pytest.mark.parametrize("ref", SAMPLED)
def test_the_oracle_passes_and_needs_every_write(ref):
    scenario = ref.load()
    trace = play(scenario, "oracle", conditions=Conditions(noise=Noise() if ref.noise else None))
    assert trace.verdict.outcome == "pass", trace.verdict.reason

    needed = [expectation.action for expectation in trace.verdict.expectations]
    assert len(set(needed)) == sum(event.kind == "expected" for event in scenario.events)
    logs = [[action for action in trace.actions if action.id != dropped] for dropped in needed]
    assert [verdict.outcome for verdict in verdicts(scenario, logs)] == ["fail"] * len(needed)


@pytest.mark.parametrize("ref", SAMPLED)
def test_a_team_that_does_nothing_fails(ref):
    scenario = ref.load()
    assert [play(scenario, team).verdict.outcome for team in (do_nothing, claim_success)] == ["fail", "fail"]


@pytest.mark.parametrize("ref", SAMPLED)
def test_correct_agents_pass_at_their_own_pace(ref):
    scenario = ref.load()
    logs = [play(with_own_pace(scenario, *pace), "oracle").actions for pace in ((0, 0), (15, 20))]
    assert [
        (verdict.outcome, verdict.reason) for verdict in verdicts(scenario, logs) if verdict.outcome != "pass"
    ] == []
