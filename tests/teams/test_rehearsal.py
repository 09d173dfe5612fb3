"""Rehearsal measures orchestration: these tests say nothing of any real model."""

import json

import pytest

from onbeat.environment import Noise, load_scenario
from onbeat.environment.simulation.conditions import Conditions
from onbeat.evaluation import evaluate
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.protocols import InputError
from onbeat.teams import Executor, Planner, Team, preset

FIXTURES = ["time_26_6ko4br", "adaptability_21_x1l1om"]
MIXED = preset("routed", "rehearsal/60s", fast_model="rehearsal/3s")


@pytest.fixture
def fixture(gaia2):
    return lambda name: load_scenario(gaia2 / f"scenarios/{name}.json")


def one_of_each_family(split):
    return list({reference.family: reference for reference in builtin_scenarios(split)}.values())


def failures(references, team, **conditions):
    verdicts = {ref.id: play(ref.load(), team, conditions=Conditions(**conditions)).verdict for ref in references}
    return {id: verdict.reason for id, verdict in verdicts.items() if verdict.outcome != "pass"}


@pytest.mark.parametrize("name", FIXTURES)
@pytest.mark.parametrize("team", ["single", "single-batch", "planner", "routed"])
def test_a_quick_model_passes_the_real_tasks(fixture, name, team):
    assert play(fixture(name), preset(team, "rehearsal/2s")).verdict.outcome == "pass"


@pytest.mark.parametrize("name", FIXTURES)
@pytest.mark.parametrize("mode", ["typed", "benchmark"])
@pytest.mark.parametrize("share", [0.5, 1])
def test_a_planner_passes_them_behind_agents(fixture, name, mode, share):
    trace = play(fixture(name), preset("planner", "rehearsal/2s"), conditions=Conditions(a2a=share, a2a_mode=mode))
    assert trace.verdict.outcome == "pass"


@pytest.mark.parametrize("team", ["planner", "routed"])
def test_failing_tools_are_tried_again(fixture, team):
    noisy = Conditions(noise=Noise())
    traces = [
        play(fixture(n), preset(team, "rehearsal/2s"), conditions=noisy, seed=s) for n in FIXTURES for s in range(5)
    ]
    assert [trace.verdict.reason for trace in traces if trace.verdict.outcome != "pass"] == []
    assert sum(bool(action.error) for trace in traces for action in trace.actions) >= 5


def test_at_twenty_seconds_a_single_agent_is_late_and_the_routed_team_is_not(fixture):
    scenario = fixture("time_26_6ko4br")
    assert "13 s late (sent at 71 s, due by 58 s)" in play(scenario, preset("single", "rehearsal/20s")).verdict.reason
    outcomes = [play(scenario, preset("routed", f"rehearsal/{s}s")).verdict.outcome for s in (20, 27, 28)]
    assert outcomes == ["pass", "pass", "fail"]
    assert play(scenario, MIXED).verdict.outcome == "pass"


@pytest.mark.parametrize("team", [preset("planner", "rehearsal/2s"), MIXED], ids=["planner", "routed"])
def test_every_time_family_can_be_passed(team):
    assert failures(one_of_each_family("time"), team) == {}


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["typed", "benchmark"])
def test_a_planner_passes_all_of_agent2agent(mode):
    assert failures(builtin_scenarios("agent2agent"), preset("planner", "rehearsal/2s"), a2a=1, a2a_mode=mode) == {}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["single", "planner", "routed"])
def test_a_quick_model_passes_the_whole_suite(name):
    assert failures(builtin_scenarios("all"), preset(name, "rehearsal/1s")) == {}


def test_a_team_under_a_team_can_be_rehearsed():
    model = "rehearsal/1s"
    post = Team(Planner(model), [Executor(app, model) for app in ("Emails", "Chats", "Messages")], name="Post")
    team = Team(Planner(model), [post, *Executor.per_app(model)])
    assert failures(one_of_each_family("agent2agent") + one_of_each_family("time"), team) == {}


@pytest.mark.parametrize("team", [preset("single", "rehearsal/2s"), preset("planner", "rehearsal/2s"), MIXED])
def test_it_keeps_its_rules(fixture, team):
    trace = play(fixture("time_26_6ko4br"), team)
    ends = {event.id: event for event in trace.events if event.type == "call_ended"}
    created = [action for action in trace.actions if action.source == "env"]
    for started, messages, tools in trace.prompts():
        if reply := ends[started.id].reply:
            assert ends[started.id].time - started.time == float(started.model.removeprefix("rehearsal/")[:-1])
            assert {call.name for call in reply.tool_calls} <= {tool.name for tool in tools}
            said, seen = json.dumps([call.args for call in reply.tool_calls]), " ".join(m.content for m in messages)
            assert all(event.result in seen for event in created if event.result in said)
    agent = [action for action in trace.actions if action.source == "agent" and action.app != "AgentUserInterface"]
    assert not any(next(a for a in agent if a.app == app).writes for app in {action.app for action in agent})


def test_slips_and_varied_latencies_follow_the_seed():
    scenario, team = builtin_scenarios("agent2agent")[0].load(), preset("routed", "rehearsal/3s?slip=0.5&sigma=0.5")
    first, again, other = (play(scenario, team, seed=seed) for seed in (1, 1, 2))
    assert first.events == again.events != other.events
    assert any(
        call.unparsed
        for event in first.events + other.events
        if event.type == "call_ended" and event.reply
        for call in event.reply.tool_calls
    )


@pytest.mark.parametrize("name", ["rehearsal/fast", "rehearsal/0s", "rehearsal/2s?slips=1", "rehearsal/2s?slip=2"])
def test_a_wrong_name_is_refused_before_any_episode(name):
    with pytest.raises(InputError, match="Name it like rehearsal/20s"):
        evaluate(preset("single", name), "builtin:demo")


def test_a_silent_event_is_dated_by_the_read_that_showed_it_so_nothing_is_early():
    rows = evaluate(preset("single", "rehearsal/10s"), "builtin:time", limit=20).rows
    assert "new_listing" in {row.family for row in rows}
    assert {row.verdict for row in rows} == {"pass"}


def test_polling_that_outgrows_the_history_does_not_lose_the_changes_already_acted_on():
    checks = [each.load() for each in builtin_scenarios("time") if "stock-checks" in each.id]
    traces = [play(scenario, preset("single", "rehearsal/6s")) for scenario in checks[:2]]
    assert any(event.type == "call_started" and event.reused for trace in traces for event in trace.events)
    assert {trace.verdict.outcome for trace in traces} == {"pass"}
