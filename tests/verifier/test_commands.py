"""`onbeat verify` and `onbeat export`."""

import gzip
import json
from pathlib import Path

import pytest
from judged_logs import story
from loopback import Failure, Loopback

from onbeat.cli import main
from onbeat.environment import ScenarioBuilder
from onbeat.evaluation import Results, evaluate
from onbeat.evaluation.analysis.rejudge import rejudge
from onbeat.evaluation.export.are_trace import untie
from onbeat.evaluation.results.store import locked
from onbeat.models import ScriptedModel
from onbeat.protocols import Action, Fault, ToolCall, Trace
from onbeat.protocols.verdict import Expectation

PASS, FAIL = (ToolCall(name="verdict", args={"reason": "So.", "verdict": word}) for word in ("pass", "fail"))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def question(name, answer="3", turns=1):
    builder = ScenarioBuilder(name, tags=["Search"])
    for _ in range(turns):
        builder.user("How many?")
        builder.reply(answer)
    return builder.build()


async def says_three(world):
    while await world.receive():
        await world.reply("Three.")


def verify(capsys, *words):
    status = main(["verify", "--json", *map(str, words)])
    return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def stored(folder):
    rows = Results.load(folder).rows
    assert [row.verdict for row in rows] == [Trace.load(folder / row.trace).verdict.outcome for row in rows]
    return {row.scenario_id: row.verdict for row in rows}


@pytest.fixture
def results(tmp_path):
    evaluate(says_three, [question("same", "three"), question("reworded")], out=tmp_path / "results")
    return tmp_path / "results"


def test_a_line_per_path_in_order_and_bad_files_dont_stop_the_rest(results, tmp_path, capsys):
    traces = {row.scenario_id: results / row.trace for row in Results.load(results).rows}
    (tmp_path / "cut.jsonl").write_bytes(traces["same"].read_bytes()[:-30])
    (tmp_path / "other.json").write_text("[1, 2]")
    (tmp_path / "wide.jsonl").write_text(traces["same"].read_text(), encoding="utf-16")
    paths = [traces["reworded"], *(tmp_path / name for name in ("cut.jsonl", "absent", "other.json", "wide.jsonl"))]
    status, lines = verify(capsys, *paths)
    assert [line["path"] for line in lines] == list(map(str, paths))
    assert [line["verdict"] for line in lines] == ["undecided", "error", "error", "error", "pass"]
    assert all(line["path"] in line["reason"] for line in lines[1:4])
    assert (status, lines[-1]["reward"]) == (1, 1)
    assert verify(capsys, tmp_path / "absent")[0] == 2


def test_ares_traces_are_judged(gaia2, tmp_path, capsys):
    scenario = json.loads((gaia2 / "scenarios/time_26_6ko4br.json").read_bytes())
    rows = [json.loads(line) for line in (gaia2 / "verdicts/time_26_6ko4br.jsonl").read_bytes().splitlines()[:10]]
    for number, row in enumerate(rows):
        (tmp_path / f"{number}.json").write_text(json.dumps(scenario | row))
    status, lines = verify(capsys, tmp_path)
    assert (status, [line["verdict"] for line in lines]) == (0, ["pass" if r["are_passes"] else "fail" for r in rows])


def test_a_folder_is_judged_again_through_a_real_endpoint(results, capsys):
    with Loopback([PASS]) as server:
        spec = server.spec("openai")
        judge = ["--judge", spec.name, "--judge-api-base", spec.api_base]
        assert verify(capsys, results, *judge, "--judge-temperature", 0)[0] == 0
        assert verify(capsys, results, *judge, "--judge-temperature", 0)[0] == 0
        assert [seen.body["temperature"] for seen in server.requests] == [0]
    assert stored(results) == {"same": "pass", "reworded": "pass"}
    assert json.loads((results / "run.json").read_text())["config"]["judge"]["name"] == spec.name
    verify(capsys, results)
    assert stored(results)["reworded"] == "pass"


def test_a_judge_that_never_answers_leaves_the_folder_as_it_was(results, capsys):
    before = {path: path.read_bytes() for path in results.rglob("*.json*")}
    with Loopback([Failure(401)]) as server:
        spec = server.spec("openai")
        status, lines = verify(capsys, results, "--judge", spec.name, "--judge-api-base", spec.api_base)
    assert (status, sorted(line["verdict"] for line in lines)) == (1, ["error", "pass"])
    assert before == {path: path.read_bytes() for path in results.rglob("*.json*")}


def test_a_folder_in_use_is_refused(results, capsys):
    with locked(results):
        status, [line] = verify(capsys, results)
    assert status == 2
    assert "another run is writing" in line["reason"]


def test_a_provider_fault_stays_an_error(tmp_path):
    async def broken(world):
        world.record(Fault(time=world.clock.now(), agent="planner", kind="provider", detail="HTTP 500"))

    evaluate(broken, [question("one")], out=tmp_path / "out")
    [checked] = rejudge(tmp_path / "out", ScriptedModel([]))
    assert stored(tmp_path / "out") == {"one": "error"}
    assert "HTTP 500" in checked.verdict.reason


def test_turns_that_an_earlier_judge_cut_off_are_not_the_teams_failure(tmp_path):
    out = tmp_path / "out"
    evaluate(says_three, [question("two", turns=2)], judge=ScriptedModel([FAIL], name="strict"), out=out)
    assert stored(out) == {"two": "fail"}
    [checked] = rejudge(out, ScriptedModel([PASS], name="mild"))
    assert stored(out) == {"two": "error"}
    assert "never played" in checked.verdict.reason
    rejudge(out, ScriptedModel([], name="strict"))
    assert stored(out) == {"two": "fail"}


def test_an_export_is_labelled_and_its_traces_keep_their_verdicts(tmp_path, capsys):
    evaluate("oracle", ["builtin:time", "builtin:agent2agent"], limit=1, runs=2, out=tmp_path / "results")
    out = tmp_path / "out"
    assert main(["export", str(tmp_path / "results"), "--out", str(out)]) == 0
    assert "STAND-IN" in capsys.readouterr().out
    report = json.loads((out / "benchmark_stats.json").read_text())
    assert report["metadata"]["stand_in"] and report["metadata"]["model_written"]
    assert set(report["statistics"]["per_capability"]) == {"time", "mini_agent2agent"}
    assert report["statistics"]["global"]["macro_success_rate"] == 100
    for name in "submission_summary.md", "leaderboard/README.md", "leaderboard/computed_stats.json":
        assert "STAND-IN" in (out / name).read_text() and "not Gaia2 scores" in (out / name).read_text()
    with gzip.open(out / "leaderboard/mini_a2a/validation.jsonl.gz") as table:
        assert [json.loads(json.loads(line)["data"])["version"] for line in table] == ["are_simulation_v1"] * 2
    lines = verify(capsys, out / "standard/time/hf", out / "agent2agent/mini/hf")[1]
    assert [line["verdict"] for line in lines] == ["pass"] * 4


def test_the_leaderboards_rates_leave_out_undecided_runs_and_say_so(tmp_path):
    async def slips(world):
        await world.receive()

    evaluate(says_three, [question("a", "three"), question("b"), question("c", "three", turns=2)], out=tmp_path / "r")
    evaluate(slips, [question("a")], out=tmp_path / "s")
    rates = []
    for name in "rs":
        assert main(["export", str(tmp_path / name)]) == 0
        report = json.loads((tmp_path / name / "export/benchmark_stats.json").read_text())
        search = report["statistics"]["per_capability"]["search"]
        labelled = any("undecided" in label for label in report["metadata"]["labels"])
        rates.append((search["success_rate"], search["validated_runs"], round(search["pass_k_percent"]), labelled))
    assert rates == [(100, 2, 67, True), (0, 1, 0, False)]


def test_an_export_replaces_only_its_own_files(results, tmp_path, capsys):
    out = tmp_path / "out"
    command = ["export", str(results), "--out", str(out)]
    assert main(command) == 0
    (out / "standard/notes.txt").write_text("mine")
    assert main(command) == 0
    assert (out / "standard/notes.txt").read_text() == "mine"
    assert main(["export", str(results), "--out", str(results)]) == 2
    assert "not empty" in capsys.readouterr().err


def test_a_custom_apps_episode_is_scored_without_a_trace(tmp_path, capsys):
    builder = story()
    builder.reply("Three.")
    evaluate(says_three, [builder.build()], out=tmp_path / "results")
    assert main(["export", str(tmp_path / "results"), "--out", str(tmp_path / "out")]) == 1
    assert "custom app" in capsys.readouterr().err
    line = json.loads(Path(tmp_path / "out/standard/custom/output.jsonl").read_text())
    assert (line["score"], line["trace_id"]) == (1, None)


def test_setting_ties_apart_keeps_a_write_inside_its_window():
    start = 1728975600.0
    times = {"event": 0, "read": 27, "write": 27}
    actions = [Action(time=start + t, id=name, source="agent", app="A", function="f") for name, t in times.items()]
    window = {"action": "write", "time": start + 27, "anchor": start, "closes": start + 27}
    event, read, write = untie(
        actions, [Expectation(id="w", turn=0, app="A", function="f", status="matched", **window)]
    )
    assert event.time < read.time < write.time <= event.time + 27
