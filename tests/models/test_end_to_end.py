"""Whole teams, through real LiteLLM, against the loopback server."""

import pytest
from loopback import Failure, Loopback, Reply

from onbeat.environment import ScenarioBuilder, Simulation, simulate
from onbeat.evaluation import evaluate
from onbeat.models.replay import Divergence, Replay
from onbeat.protocols import CallEnded, ToolCall, Trace
from onbeat.teams import FastDeep, Planner, Route, Team, preset

pytestmark = pytest.mark.filterwarnings("ignore:.*judge", "ignore:.*shutdown date")

SAVE = ToolCall(name="Contacts__add_new_contact", args={"first_name": "Ada", "last_name": "Quill"})
DELEGATE = ToolCall(name="delegate", args={"tasks": [{"id": "a", "executor": "Contacts", "goal": "Add Ada Quill."}]})


def scenario(within=60, task="Add Ada Quill to my contacts, quickly."):
    story = ScenarioBuilder("add-contact")
    story.user(task)
    story.expect("Contacts.add_new_contact", SAVE.args, within=within)
    story.reply()
    return story.build()


def play(team, tmp_path, **settings):
    [row] = evaluate(team, [scenario(**settings)], out=tmp_path).rows
    return row, Trace.load(tmp_path / row.trace)


@pytest.mark.parametrize("shape", ["planner", "routed"])
def test_a_team_passes(format, shape, tmp_path):
    with Loopback(
        {"lead": [[DELEGATE, ToolCall(name="wait")], "Ada is in your contacts."], "worker": [SAVE, "Added."]}
    ) as server:
        lead, worker = (server.spec(format, name, input_price=1, output_price=5) for name in ("lead", "worker"))
        row, _ = play(preset(shape, lead, executor_model=worker), tmp_path)
    assert (row.verdict, row.model_calls, row.stand_in) == ("pass", 4, False)
    assert row.metrics.cost == pytest.approx(4 * (100 * 1 + 20 * 5) / 1e6)
    assert "Added." in server.requests[-1].text


@pytest.mark.parametrize(("latency", "verdict"), [("measured", "fail"), ("0.1s", "pass")])
def test_a_slow_server_misses_a_deadline_only_when_latency_is_measured(format, latency, verdict, tmp_path):
    with Loopback([Reply(calls=[SAVE], delay=0.9), "Added."]) as server:
        row, _ = play(preset("single", server.spec(format, latency=latency)), tmp_path, within=0.3)
    assert row.verdict == verdict
    assert ("late" in row.reason) == (verdict == "fail")


@pytest.mark.parametrize("shape", ["single", "routed"])
def test_a_server_that_only_fails_is_an_error_and_not_the_teams_failure(format, shape, tmp_path):
    with Loopback(lambda _: Failure(500, "on fire", {"Retry-After": "0"})) as server:
        row, _ = play(preset(shape, server.spec(format)), tmp_path)
    assert row.verdict == "error"
    assert "on fire" in row.reason


def test_a_malformed_call_and_an_overflow_are_recovered_from(tmp_path):
    garbled = ToolCall(name=SAVE.name, unparsed='{"first_name": "Ada')
    steps = [garbled, ToolCall(name="no such tool"), Failure(400, "maximum context length exceeded"), SAVE, "Added."]
    with Loopback(steps) as server:
        row, _ = play(preset("single", server.spec(latency="1s")), tmp_path)
    assert row.verdict == "pass"
    assert "JSON" in server.requests[1].text.removeprefix(server.requests[0].text)


def test_a_team_keeps_claudes_thinking_across_a_switch_of_provider(tmp_path):
    tiers = iter(["deep", "fast", "deep"])
    look = ToolCall(name="Contacts__search_contacts", args={"query": "Ada"})
    with Loopback([look, SAVE, "Added."]) as server:
        deep = server.spec("anthropic", "claude-sonnet-4-5", effort="low", latency="1s")
        pair = FastDeep(server.spec(latency="1s"), deep, router=lambda _: Route(next(tiers), final=True))
        row, _ = play(Team(Planner(pair, apps="*")), tmp_path)
    assert row.verdict == "pass"
    assert [seen.format for seen in server.requests] == ["anthropic", "openai", "anthropic"]
    assert server.requests[2].body["messages"][1]["content"][0]["type"] == "thinking"


def replayed(team, trace, **settings):
    story, replay = scenario(**settings), Replay(trace)
    world = Simulation(story, seed=trace.header.seed)
    run = lambda: world.run(lambda seen: team.run(seen, resolve=replay.resolve, seed=trace.header.seed))  # noqa: E731
    try:
        simulate(run, start=story.start_time)
    finally:
        replay.assert_done()
    return world.events


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Measured latencies, an overflow, and a deep call that a fast one cuts off."""
    overflow = Failure(400, "maximum context length exceeded")
    with Loopback({"fast": [SAVE, overflow, "Added."], "deep": lambda _: Reply("never", delay=60)}) as server:
        pair = FastDeep(server.spec(model="fast"), server.spec(model="deep"), router=lambda _: Route("deep"))
        team = Team(Planner(pair, apps="*"), reaction_time=0.2, patience=0.2)
        row, trace = play(team, tmp_path_factory.mktemp("recording"))
    assert row.verdict == "pass"
    assert {event.outcome for event in trace.events if isinstance(event, CallEnded)} == {"used", "cut", "failed"}
    return team, trace


def test_a_replay_repeats_every_event_with_no_server(recording):
    team, trace = recording

    def outline(events):
        return [(event.type, round(event.time, 3), getattr(event, "outcome", None)) for event in events]

    assert outline(replayed(team, trace)) == outline(trace.events)


def test_a_replay_says_where_it_diverges(recording):
    team, trace = recording
    with pytest.raises(Divergence, match=r"planner diverges at 0\.0 s: in call .*message 2 was .*Quill.* now .*Penn"):
        replayed(team, trace, task="Add Ada Penn to my contacts, quickly.")
    with pytest.raises(Divergence, match="it calls openai/other, and the trace has openai/deep"):
        replayed(team.map_models(lambda _, spec: spec.model_copy(update={"name": "openai/other"})), trace)
    with pytest.raises(Divergence, match="was never made"):
        Replay(trace).assert_done()
