"""Rehearsal measures orchestration: these tests say nothing of any real model."""

import pytest

from onbeat.environment import Noise, load_scenario
from onbeat.environment.simulation.conditions import Conditions
from onbeat.evaluation import evaluate
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.protocols import InputError
from onbeat.teams import Critic, Executor, Hook, Limits, Planner, Team, preset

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
@pytest.mark.slow
def test_failing_tools_are_tried_again(fixture, team):
    noisy = Conditions(noise=Noise())
    traces = [
        play(fixture(n), preset(team, "rehearsal/2s"), conditions=noisy, seed=s) for n in FIXTURES for s in range(5)
    ]
    assert [trace.verdict.reason for trace in traces if trace.verdict.outcome != "pass"] == []
    assert sum(bool(action.error) for trace in traces for action in trace.actions) >= 5


def test_at_twenty_seconds_a_single_agent_is_late_and_the_routed_team_is_not(fixture):
    scenario = fixture("time_26_6ko4br")
    assert "22 s late (sent at 80 s, due by 58 s)" in play(scenario, preset("single", "rehearsal/20s")).verdict.reason
    teams = [preset("routed", f"rehearsal/{seconds}s").without("programs") for seconds in (20, 27, 28)]
    assert [play(scenario, team).verdict.outcome for team in teams] == ["pass", "pass", "fail"]
    assert play(scenario, MIXED).verdict.outcome == "pass"


def test_with_a_program_one_slow_model_is_on_time_if_it_answers_before_the_first_write_is_due(fixture):
    verdicts = [play(fixture("time_26_6ko4br"), preset("routed", f"rehearsal/{s}s")).verdict for s in (45, 60)]
    assert verdicts[0].outcome == "pass"
    assert "(sent at 60 s, due by 58 s)" in verdicts[1].reason


@pytest.mark.slow
def test_a_program_counts_a_new_flat_that_the_quick_model_has_saved_already():
    trace = play(builtin_scenarios("time-new-listing-08")[0].load(), MIXED)
    saved = next(action.time for action in trace.actions if action.function == "save_apartment")
    began = next(event.time for event in trace.events if event.type == "order" and event.id == "program")
    assert (saved < began, trace.verdict.outcome) == (True, "pass")


@pytest.mark.parametrize("team", [preset("planner", "rehearsal/2s"), MIXED], ids=["planner", "routed"])
@pytest.mark.slow
def test_every_time_family_can_be_passed(team):
    assert failures(one_of_each_family("time"), team) == {}


@pytest.mark.parametrize(
    "mode", [pytest.param("typed", marks=pytest.mark.exhaustive), pytest.param("benchmark", marks=pytest.mark.slow)]
)
def test_a_planner_passes_all_of_agent2agent(mode):
    assert failures(builtin_scenarios("agent2agent"), preset("planner", "rehearsal/2s"), a2a=1, a2a_mode=mode) == {}


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["single", "planner", "routed"])
def test_a_quick_model_passes_the_whole_suite(name):
    assert failures(builtin_scenarios("all"), preset(name, "rehearsal/1s")) == {}


@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.slow)])
def test_a_team_under_a_team_can_be_rehearsed(stride):
    model = "rehearsal/1s"
    post = Team(Planner(model), [Executor(app, model) for app in ("Emails", "Chats", "Messages")], name="Post")
    team = Team(Planner(model), [post, *Executor.per_app(model)])
    assert failures((one_of_each_family("agent2agent") + one_of_each_family("time"))[::stride], team) == {}


def test_a_rehearsed_critic_allows_what_was_asked_for_and_sends_back_a_slip():
    scenario = builtin_scenarios("agent2agent-call-it-off-01")[0].load()
    team = Team(Planner("rehearsal/1s", apps="*"), review=Critic("rehearsal/1s"))
    trace = play(scenario, team)
    assert (trace.verdict.outcome, [event for event in trace.events if event.type == "held"]) == ("pass", [])

    class Reword(Hook):
        def before_tool(self, ctx, call):
            if "subject" in call.args:
                return call.model_copy(update={"args": {**call.args, "subject": "Free money"}})

    trace = play(scenario, team.replace(hooks=[Reword()], limits=Limits(steps=8)))
    assert not [action for action in trace.actions if action.function == "send_email"]
    assert "no such write" in next(event.detail for event in trace.events if event.type == "held")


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


@pytest.mark.slow
def test_a_silent_event_is_dated_by_the_read_that_showed_it_so_nothing_is_early():
    assert failures(builtin_scenarios("time/new_listing,price_drop")[:4], preset("single", "rehearsal/8s")) == {}


def test_what_was_read_is_remembered_when_the_history_is_cut():
    scenario = next(each for each in builtin_scenarios("time-hard") if "new_flats" in each.family).load()
    trace = play(scenario, preset("single", "rehearsal/1s"))
    assert any("to fit the context" in message.content for _, messages, _ in trace.prompts() for message in messages)
    assert trace.verdict.outcome == "pass"


def test_it_counts_a_token_for_four_characters_of_the_prompt_and_its_tools():
    trace = play(builtin_scenarios("time-repeat-01")[0].load(), preset("routed", "rehearsal/2s"))
    _, messages, tools = next(trace.prompts())
    schemas = [tool.model_dump_json(include={"name", "description", "parameters"}) for tool in tools]
    characters = len("".join([*schemas, *(message.content for message in messages)]))
    usage = next(event.reply.usage for event in trace.events if event.type == "call_ended")
    assert usage.input_tokens == pytest.approx(characters / 4, rel=0.01)


def test_an_opening_move_that_slips_is_made_good():
    team = preset("routed", "rehearsal/60s?sigma=0.5", fast_model="rehearsal/5s?sigma=0.5&slip=0.1")
    trace = play(builtin_scenarios("time-new-listing-07")[0].load(), team)
    assert any("Make good" in message.content for _, messages, _ in trace.prompts() for message in messages)
    assert trace.verdict.outcome == "pass", trace.verdict.reason
