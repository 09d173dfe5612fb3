"""Hard scenarios, played and judged with no judge model. The quick suite takes a sample that has every mechanism."""

from dataclasses import replace
from functools import lru_cache

import anyio
import pytest
from suite.test_verdicts import claim_success, do_nothing, verdicts, with_own_pace

from onbeat.evaluation import solvers
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.evaluation.suite.catalog import HARD_SPLITS
from onbeat.protocols.errors import ToolError

REFS = {ref.id: ref for name in HARD_SPLITS for ref in builtin_scenarios(name)}


def families_that_cover_every_mechanism():
    left = {family.name: {m.__name__ for m in family.mechanisms} for _, each in HARD_SPLITS.values() for family in each}
    while any(left.values()):
        best = max(left, key=lambda name: len(left[name]))
        left = {name: mechanisms - left[best] for name, mechanisms in left.items()}
        yield best


SAMPLE = set(families_that_cover_every_mechanism())
EVERY = [
    pytest.param(key, marks=() if ref.family in sorted(SAMPLE)[::4] else pytest.mark.slow)
    if key.endswith("01a")
    else pytest.param(key, marks=pytest.mark.exhaustive)
    for key, ref in sorted(REFS.items())
]
SAMPLED = [key for key, ref in REFS.items() if ref.family in SAMPLE and key.endswith("01a")]


@lru_cache(2 * len(SAMPLE))
def oracles_run(key):
    scenario = builtin_scenarios(key)[0].load()
    return scenario, play(scenario, "oracle")


def replaying(trace):
    """An agent that knows one run's writes and their times by heart."""

    async def agent(world):
        for action in (action for action in trace.actions if action.source == "agent"):
            await anyio.sleep(max(0, action.time - world.clock.now()))
            try:
                await world.call(f"{action.app}__{action.function}", action.args)
            except ToolError:
                continue

    return agent


def check_oracle(scenario, trace):
    """It passes, and needs every write."""
    assert trace.verdict.outcome == "pass", trace.verdict.reason
    needed = {expectation.action for expectation in trace.verdict.expectations}
    assert len(needed) == sum(event.kind == "expected" for event in scenario.events)
    logs = [[action for action in trace.actions if action.id != dropped] for dropped in needed]
    assert {verdict.outcome for verdict in verdicts(scenario, logs)} == {"fail"}
    assert trace.actions[-1].time - scenario.start_time <= scenario.duration - 120, "a slow opening leaves time"


def check_solver(scenario):
    trace = play(scenario, solvers.play(solvers.solver_for(scenario)))
    assert trace.verdict.outcome == "pass", (scenario.id, trace.verdict.reason)
    # Far closer than the verifier asks, so the words state each time. A poll takes up to 5 s, and "at once" is 2 s.
    for write in trace.verdict.expectations:
        assert write.opens is None or -2.5 <= write.time - (write.opens + 10) <= 5, (scenario.id, write)
    if scenario.id.startswith("agent2agent"):
        assert len({action.app for action in trace.actions if action.source == "agent"} - {"AgentUserInterface"}) >= 3


@pytest.mark.parametrize("key", EVERY)
def test_the_oracle_and_the_solver_pass_and_idleness_a_dropped_write_and_the_twins_solution_fail(key):
    scenario, trace = oracles_run(key)
    check_oracle(scenario, trace)
    check_solver(scenario)
    assert play(scenario, do_nothing).verdict.outcome == "fail"
    _, twins_run = oracles_run(key[:-1] + {"a": "b", "b": "a"}[key[-1]])
    assert play(scenario, replaying(twins_run)).verdict.outcome == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("split", HARD_SPLITS)
def test_the_solver_passes_on_a_fresh_seed(split):
    for ref in builtin_scenarios(f"{split}@fresh")[:12]:
        check_solver(ref.load())


@pytest.mark.parametrize("key", ["time-hard-invoices-fork-01b", "agent2agent-hard-dues-bill-pass-on-tidy-02a"])
def test_a_replayed_solution_passes_its_own_scenario_and_a_bare_claim_of_success_does_not(key):
    scenario, trace = oracles_run(key)
    assert [play(scenario, team).verdict.outcome for team in (replaying(trace), claim_success)] == ["pass", "fail"]


@pytest.mark.slow
@pytest.mark.parametrize("key", SAMPLED)
def test_correct_agents_pass_at_their_own_pace(key):
    scenario, _ = oracles_run(key)
    logs = [play(with_own_pace(scenario, *pace), "oracle").actions for pace in ((0, 0), (15, 20))]
    assert [verdict.reason for verdict in verdicts(scenario, logs) if verdict.outcome != "pass"] == []


def test_a_deadline_holds_however_the_work_is_paced():
    scenario, trace = oracles_run("agent2agent-hard-dropouts-cab-tell-01a")
    *work, report = trace.actions
    logs = [[*work, report.model_copy(update={"time": scenario.start_time + second})] for second in (60, 200, 210)]
    assert [(verdict.outcome, verdict.cause) for verdict in verdicts(scenario, logs)] == [
        ("pass", None),
        ("pass", None),
        ("fail", "late"),
    ]


def reworded(scenario, reword):
    def changed(event):
        if event.kind != "expected" or "content" not in event.args:
            return event
        subject = {"subject": "Quick note"} if "subject" in event.args else {}
        return replace(event, args={**event.args, **subject, "content": reword(event)})

    return replace(scenario, events=tuple(map(changed, scenario.events)))


@pytest.mark.slow
@pytest.mark.parametrize("key", SAMPLED)
def test_other_words_pass_and_each_missing_fact_fails(key):
    scenario, _ = oracles_run(key)

    def in_other_words(event):
        fact = event.args["content"].partition("Just so you know: ")[2].removesuffix(".")
        return f"Hi there,\n\nI hope that you're well. It's **{fact}**, as of 14 January at 9 am.\n\nBest wishes"

    actions = play(reworded(scenario, in_other_words), "oracle").actions
    (verdict,) = verdicts(scenario, [actions])
    assert verdict.outcome == "pass", verdict.reason
    factual = [action for action in actions if action.source == "agent" and "It's **" in action.args.get("content", "")]
    logs = [
        [a.model_copy(update={"args": {**a.args, "content": "It's 9999."}}) if a is wrong else a for a in actions]
        for wrong in factual
        if "****" not in wrong.args["content"]
    ]
    assert all(verdict.outcome == "fail" for verdict in verdicts(scenario, logs))
