import asyncio
import gc
import logging
import threading
import weakref

import anyio
import pytest
from run_support import ADA, ADD, errand, errand_file, errands, punctual, spend, stored_rows, tardy, verdicts

from onbeat.environment import Noise, ScenarioBuilder
from onbeat.environment.formats.sources import ScenarioRef
from onbeat.evaluation import Results, compare, compare_async, evaluate, evaluate_async
from onbeat.models import ModelSpec, ScriptedModel
from onbeat.protocols import Fault, InputError, ModelError, ModelReply, ToolCall, Trace, Usage
from onbeat.teams import Executor, Planner, Team, preset


def test_any_async_function_is_scored_with_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = compare([punctual, tardy], errand(), runs=2)
    assert [(row.team, row.run, row.verdict) for row in results.rows] == [
        ("punctual", 1, "pass"), ("tardy", 1, "fail"), ("punctual", 2, "pass"), ("tardy", 2, "fail"),
    ]  # fmt: skip
    assert results.rows[1].cause == "late" and "15 s late" in results.rows[1].reason
    assert {row.trace for row in results.rows} == {None} and not list(tmp_path.iterdir())


def test_every_team_meets_the_same_seeds_and_every_episode_has_its_own():
    rows = compare({"a": punctual, "b": tardy}, errands(2), runs=2).rows
    seeds = {team: [row.seed for row in rows if row.team == team] for team in "ab"}
    assert seeds["a"] == seeds["b"] and len(set(seeds["a"])) == 4
    assert evaluate(punctual, errands(1), seed=1).rows[0].seed not in seeds["a"]


def test_a_folder_holds_a_judged_trace_for_each_row(tmp_path):
    results = evaluate(tardy, errand(), out=tmp_path)
    trace = Trace.load(tmp_path / results.rows[0].trace)
    assert (trace.header.team, trace.verdict.outcome, trace.header.stand_in) == ("tardy", "fail", False)
    assert trace.header.reference and Results.load(tmp_path).rows == results.rows


@pytest.mark.parametrize(
    ("error", "words"),
    [(KeyError("oops"), "KeyError: 'oops' (test_evaluate.py, line"), (ModelError("down"), "A provider failed"),
     (SystemExit(3), "SystemExit")],
)  # fmt: skip
def test_a_crash_is_an_error_and_keeps_its_trace(tmp_path, error, words):
    async def broken(world):
        await world.call("Contacts__get_contacts")
        raise error

    (row,) = evaluate(broken, errand(), out=tmp_path).rows
    assert row.verdict == "error" and words in row.reason
    assert Trace.load(tmp_path / row.trace).actions[-1].function == "get_contacts"


@pytest.mark.parametrize(
    ("kind", "agent", "verdict"),
    [("provider", tardy, "error"), ("provider", punctual, "pass"), ("limit", tardy, "fail")],
)
def test_a_fault_turns_only_a_failure_into_an_error(kind, agent, verdict):
    async def faulty(world):
        world.record(Fault(time=world.clock.now(), agent="Emails#1", kind=kind, detail="503"))
        await agent(world)

    assert verdicts(evaluate(faulty, errand())) == [verdict]


def test_an_agent_that_does_not_handle_a_tool_error_has_failed():
    async def careless(world):
        await world.call("Contacts__add_contact", ADA)

    (row,) = evaluate(careless, errand()).rows
    assert row.verdict == "fail" and "There is no tool 'Contacts__add_contact'" in row.reason


def test_the_wall_timeout_is_an_error():
    async def stuck(world):
        await world.clock.outside(anyio.sleep_forever, timed=False)

    (row,) = evaluate(stuck, errand(), timeout=0.05).rows
    assert row.verdict == "error" and "0.05 s of wall time" in row.reason


@pytest.mark.slow
def test_an_episode_that_blocks_its_thread_is_abandoned():
    release = threading.Event()

    async def blocking(world):
        release.wait()

    results = compare([blocking, punctual], errand(), timeout=2)
    release.set()
    assert verdicts(results) == ["error", "pass"] and "abandoned" in results.rows[0].reason


def question():
    builder = ScenarioBuilder("question")
    builder.user("Where is the party?")
    builder.reply("It is at the boathouse.")
    return builder.build()


async def paraphrase(world):
    await world.reply("At the boathouse, as far as I can tell.")


def test_free_text_goes_to_the_judge_whose_cost_is_counted_apart():
    answer = ModelReply(content='{"verdict": "pass"}', usage=Usage(cost=0.25))
    judge = ScriptedModel(lambda request: answer)
    (row,) = evaluate(paraphrase, question(), judge=judge).rows
    assert (row.verdict, row.metrics.cost, row.judge_cost) == ("pass", 0, 0.25 * len(judge.requests))
    assert judge.requests and verdicts(evaluate(paraphrase, question())) == ["undecided"]


def test_a_judge_that_fails_or_hangs_is_an_error():
    async def never(request):
        await anyio.sleep_forever()

    assert verdicts(evaluate(paraphrase, question(), judge=ScriptedModel(lambda _: ModelError("down")))) == ["error"]
    (row,) = evaluate(paraphrase, question(), judge=ScriptedModel(never), timeout=0.2).rows
    assert row.verdict == "error" and "wall time" in row.reason


def test_an_unreadable_scenario_is_bad_input_alone_and_an_error_row_in_a_batch(tmp_path):
    (bad := tmp_path / "bad.json").write_text('{"metadata": {"defin')
    with pytest.raises(InputError, match=r"bad\.json"):
        evaluate(punctual, bad, out=tmp_path / "alone")
    assert not (tmp_path / "alone").exists()
    rows = evaluate(punctual, [bad, errand()], runs=2, out=tmp_path / "batch").rows
    assert [row.verdict for row in rows] == ["error", "error", "pass", "pass"] and "bad.json" in rows[0].reason


def test_scenarios_that_share_an_id_are_kept_apart_and_one_named_twice_runs_once(tmp_path):
    one, other = errand_file(tmp_path / "a.yaml"), errand_file(tmp_path / "b.yaml", delay=100)
    rows = evaluate(punctual, [one, other, one], out=tmp_path / "out").rows
    assert [(row.scenario_id, row.verdict) for row in rows] == [("errand", "pass"), ("errand~2", "fail")]
    assert len({row.trace for row in rows}) == len({row.scenario_file for row in rows}) == 2


def test_any_name_gives_files_inside_the_folder(tmp_path):
    ids = ["../../up", "Case", "case", "nul", "день", "x" * 150]
    rows = compare({"../a": punctual, "../A": punctual}, [errand(id) for id in ids], out=tmp_path / "out").rows
    assert [row.scenario_id for row in rows[::2]] == ids and len({row.trace.lower() for row in rows}) == 12
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_rows_say_the_conditions_and_the_departures_from_the_paper():
    team = preset("single", "rehearsal/1s")
    (typed,) = evaluate(team, "builtin:agent2agent", limit=1, notifications="high").rows
    assert (typed.a2a, typed.a2a_mode, typed.shape, typed.stand_in, typed.model_written) == (1, "typed", "single", 1, 1)
    assert [text.partition(":")[0] for text in typed.departures] == [
        "models", "runs", "notifications", "agent2agent", "judge",
    ]  # fmt: skip
    row = evaluate(team, "builtin:agent2agent", limit=1, a2a_mode="benchmark", runs=3).rows[0]
    assert (row.verdict, row.a2a_mode, row.departures) == ("pass", "benchmark", ("models: stand-ins", "judge: none"))


def test_a_team_built_by_hand_is_labelled_with_its_models():
    team = Team(Planner("rehearsal/2s"), Executor.per_app("rehearsal/1s", Contacts="rehearsal/3s"))
    rows = compare([team, preset("planner", "rehearsal/1s"), preset("planner", "rehearsal/2s")], errand()).rows
    assert (rows[0].shape, rows[0].planner_model) == ("custom", "rehearsal/2s")
    assert rows[0].executor_model == "rehearsal/1s+rehearsal/3s"
    assert [row.team for row in rows] == ["team", "planner rehearsal/1s", "planner rehearsal/2s"]


def test_a_scripted_model_marks_its_rows_as_stand_ins():
    model = ScriptedModel([ToolCall(name=ADD, args=ADA), "Done."], latency=55)
    (row,) = evaluate(preset("single", model), errand()).rows
    assert (row.verdict, row.model_calls, row.stand_in) == ("pass", 2, True)


@pytest.mark.parametrize("split", ["time", "agent2agent", "adaptability", "noise"])
def test_the_oracle_passes_built_in_scenarios_also_when_most_calls_fail(split):
    results = evaluate("oracle", f"builtin:{split}", limit=4, noise=Noise(failure_rate=0.7))
    assert verdicts(results) == ["pass"] * 4


def test_the_oracle_passes_the_gaia2_fixtures(gaia2):
    assert verdicts(evaluate("oracle", gaia2 / "scenarios", runs=2, noise=True)) == ["pass"] * 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"runs": 0}, "runs"), ({"rums": 2}, "rums: unknown key"), ({"a2a": 2}, "a2a"),
        ({"timeout": "soon"}, "timeout"),
        ({"max_cost": float("nan")}, "max_cost"), ({"workers": True}, "workers"),
        ({"files": "no/such"}, "no such folder"),
        ({"judge": "rehearsal/1s"}, "can't be the judge"), ({"runs": 10**6}, "more than the limit"),
    ],
)  # fmt: skip
def test_a_wrong_setting_is_refused_by_name(options, words):
    with pytest.raises(InputError, match=words):
        evaluate(punctual, errands(11), **options)


def test_what_is_no_team_or_no_scenario_is_refused():
    for call, words in [
        (lambda: evaluate("routed", errand()), "is no team"),
        (lambda: evaluate(punctual, []), "no scenario"),
        (lambda: compare([], errand()), "no team"),
        (lambda: compare([punctual]), "and the scenarios"),
        (lambda: evaluate(preset("single", ModelSpec(name="rehearsal/slow")), errand()), "rehearsal/slow"),
    ]:
        with pytest.raises(InputError, match=words):
            call()


def test_both_forms_work_inside_a_running_loop():
    async def notebook():
        return (
            evaluate(punctual, errand()),
            await evaluate_async(tardy, errand()),
            await compare_async([tardy], errand()),
        )

    assert [verdicts(results) for results in asyncio.run(notebook())] == [["pass"], ["fail"], ["fail"]]


def test_cancelling_keeps_what_is_stored_and_frees_the_folder(tmp_path):
    calls, stuck = [], threading.Event()

    async def agent(world):
        calls.append(1)
        if len(calls) == 3:
            stuck.set()
            await world.clock.outside(anyio.sleep_forever, timed=False)
        await punctual(world)

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(lambda: evaluate_async(agent, errands(4), out=tmp_path, concurrency=1))
            await anyio.to_thread.run_sync(stuck.wait)
            tasks.cancel_scope.cancel()
        assert len(stored_rows(tmp_path)) == 2
        return await evaluate_async(agent, errands(4), out=tmp_path)

    assert verdicts(anyio.run(main)) == ["pass"] * 4 and len(calls) == 5


@pytest.mark.slow
def test_200_episodes_run_at_once():
    everyone = threading.Barrier(200, timeout=120)

    async def agent(world):
        everyone.wait()
        await punctual(world)

    assert verdicts(evaluate(agent, errand(), runs=200, concurrency=200)) == ["pass"] * 200


@pytest.mark.slow
def test_scenarios_are_loaded_once_and_let_go(tmp_path):
    loaded, most = [], []

    def load(id):
        gc.collect(0 if len(loaded) % 10 else 2)
        most.append(sum(ref() is not None for ref in loaded))
        loaded.append(weakref.ref(scenario := errand(id)))
        return scenario

    refs = [ScenarioRef(f"s{n}", lambda n=n: load(f"s{n}")) for n in range(31)]
    evaluate(punctual, refs, runs=2, concurrency=2, out=tmp_path)
    assert len(loaded) == 31 and most[-1] <= 4


def test_progress_counts_verdicts_and_money():
    async def agent(world):
        spend(world, 0.5)
        await tardy(world)

    states = []
    evaluate(agent, errands(3), progress=states.append, concurrency=1)
    assert (states[0].done, states[0].total, states[0].seconds_left) == (0, 3, None)
    assert (states[-1].counts, states[-1].cost, states[-1].seconds_left) == ({"fail": 3}, 1.5, 0)


def test_logs_are_tagged_with_the_episode(caplog):
    with caplog.at_level(logging.INFO, "onbeat"):
        evaluate(punctual, errand())
    assert "episode='punctual/errand/1'" in caplog.text


def test_the_printed_table_says_why_episodes_ended_in_error():
    async def broken(world):
        raise KeyError("customer\x1b[2J")

    printed = " ".join(str(evaluate(broken, errand())).split())
    assert "The commonest reason" in printed and "KeyError" in printed and "\x1b" not in printed
