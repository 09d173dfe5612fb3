import asyncio

import pytest
from run_support import ADA, ADD, errand, onbeat, punctual

from onbeat.evaluation import blame, evaluate, fork, replay
from onbeat.evaluation.results.metrics import calls_of
from onbeat.models import ModelSpec, ScriptedModel
from onbeat.protocols import InputError, ToolCall, Trace
from onbeat.teams import preset

SLOW = preset("planner", "rehearsal/1s", executor_model="rehearsal/50s")


def record(folder, team, scenario=None, **options):
    return folder / evaluate(team, scenario or errand(delay=10), out=folder, **options).rows[0].trace


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    return record(tmp_path_factory.mktemp("late"), SLOW)


def clerk(request):
    """Spells the name right only if its system prompt tells it to."""
    if request.messages[-1].role == "tool" or any(message.tool_calls for message in request.messages):
        return "Done."
    return ToolCall(name=ADD, args=ADA if "Mind the y." in request.messages[0].content else {**ADA, "last_name": "Bi"})


@pytest.mark.parametrize("change", [{"model": "rehearsal/2s"}, {"latency": "2s"}], ids=["model", "latency"])
def test_a_quicker_executor_from_its_first_call_on_turns_the_failure_into_a_pass(late, change):
    recorded = Trace.load(late)
    at = next(call.started for call in calls_of(recorded) if call.started.role == "Contacts")
    forked = fork(late, at.id, **change)
    assert (recorded.verdict.outcome, forked.verdict.outcome) == ("fail", "pass")
    before = recorded.events.index(at)
    assert before and forked.events[:before] == recorded.events[:before]
    taken = {(call.started.role, call.started.model, round(call.seconds)) for call in calls_of(forked)}
    assert taken == {("planner", "rehearsal/1s", 1), ("Contacts", change.get("model", "rehearsal/50s"), 2)}


@pytest.mark.slow
def test_a_fork_that_changes_nothing_goes_as_recorded_from_every_call(tmp_path):
    path = record(tmp_path, preset("routed", "rehearsal/30s", fast_model="rehearsal/3s"), "builtin:demo", limit=1)
    recorded = Trace.load(path)
    for call in calls_of(recorded)[::3]:
        assert fork(path, call.started.id).actions == recorded.actions, call.started.id


def test_a_fork_at_a_programs_question_runs_the_recorded_program_with_the_new_answer(tmp_path):
    code = "await Contacts.add_new_contact(first_name='Ada', last_name=await judge('Her surname?', 'Ada', answer=str))"
    steps = [[ToolCall(name="run_program", args={"code": code})], '"Biron"', "Done."]
    team = preset("single-timed", ScriptedModel(steps, latency=2))
    path = record(tmp_path, team)
    forked = fork(path, blame(path).call, model=ScriptedModel(['"Byron"', "Done."], latency=2), team=team)
    assert (blame(path).call, forked.verdict.outcome) == ("c2", "pass")


def test_a_prompt_reaches_the_model_and_the_trace_and_earlier_calls_reach_no_model(tmp_path):
    model = ScriptedModel(clerk, latency=5)
    team = preset("single", model)
    path = record(tmp_path, team)
    forked = fork(path, blame(path).call, prompt="Mind the y.", team=team)
    assert forked.verdict.outcome == "pass"
    assert [messages for _, messages, _ in forked.prompts()] == [request.messages for request in model.requests[2:]]
    model.requests.clear()
    assert fork(path, "c2", prompt="Mind the y.", team=team).verdict.outcome == "fail" and len(model.requests) == 1


def test_the_command_writes_a_new_trace_each_time(late, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        ran = onbeat("fork", late, "--at", "c2", "--latency", "instant")
        assert ran.status == 0 and "Recorded: fail" in ran.out and "Forked at c2: pass" in ran.out
    first, _ = sorted(tmp_path.iterdir())
    assert Trace.load(first).header.settings["fork"]["at"] == "c2"
    assert onbeat("verify", first).status == 0 and "this is a fork" in onbeat("replay", first).err


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--at", "c99"], "Its calls are c1 to"),
        (["--at", "c1", "--latency", "soon"], "no latency mode"),
        (["--at", "c1", "--model", "rehearsal/fast"], "Name it like"),
        (["--at", "c1", "--out", "."], "a new file"),
        (["--at", "c3", "--team", "routed"], "goes another way before c3"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(late, tmp_path, monkeypatch, flags, problem):
    monkeypatch.chdir(tmp_path)
    ran = onbeat("fork", late, *flags)
    assert ran.status == 2 and problem in ran.err and not list(tmp_path.iterdir())


def test_a_fork_and_a_replay_work_where_a_loop_is_running(late):
    async def notebook():
        return fork(late, "c2", latency=1).verdict.outcome, replay(late).divergence

    assert asyncio.run(notebook()) == ("pass", None)


def test_a_function_has_no_call_to_fork_at(tmp_path):
    with pytest.raises(InputError, match="It has none"):
        fork(record(tmp_path, punctual), "c1", team=punctual)


@pytest.mark.parametrize("latency", ["2s", "instant", "5tok/s"])
def test_a_replay_notices_a_changed_latency(late, latency):
    changed = preset("planner", "rehearsal/1s", executor_model=ModelSpec(name="rehearsal/50s", latency=latency))
    replayed = replay(late, changed)
    assert f"is now {latency}" in replayed.divergence and replayed.trace.verdict is None
    assert replay(late, SLOW).divergence is None


def test_a_replay_notices_a_model_objects_changed_latency(tmp_path):
    path = record(tmp_path, preset("single", ScriptedModel(clerk, latency=5)))
    assert replay(path, preset("single", ScriptedModel(clerk, latency=5))).divergence is None
    for latency in (0, 50):
        assert (
            "was 5.0 s in call c1" in replay(path, preset("single", ScriptedModel(clerk, latency=latency))).divergence
        )
