import json
import os
import shutil
import signal
import subprocess
import sys
import time

import anyio
import pytest
from run_support import (
    ONBEAT,
    errand,
    errand_file,
    errands,
    folder_content,
    onbeat,
    punctual,
    spend,
    stored_rows,
    verdicts,
)

from onbeat.evaluation import Results, evaluate
from onbeat.evaluation.results.store import stored_scenario
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.protocols import InputError, ModelError


class Counted:
    """An agent that counts its episodes, and crashes in those whose numbers are in `failing`."""

    def __init__(self, failing=(), cost=0.0):
        self.count, self.failing, self.cost = 0, failing, cost

    def __getstate__(self):
        return {"cost": self.cost}  # an outage doesn't make it another team

    async def __call__(self, world):
        self.count += 1
        number = self.count
        spend(world, self.cost)
        if number in self.failing:
            raise ModelError("down")
        await punctual(world)


def test_the_same_call_plays_only_errors_and_leaves_one_row_each(tmp_path):
    first = evaluate(Counted(failing=[2], cost=1), errands(3), out=tmp_path, concurrency=1)
    assert verdicts(first) == ["pass", "error", "pass"]
    again = evaluate(agent := Counted(cost=1), errands(3), out=tmp_path, concurrency=4, timeout=99)
    assert agent.count == 1 and [row.earlier_cost for row in again.rows] == [0, 1, 0]
    assert [(row["scenario_id"], row["verdict"]) for row in stored_rows(tmp_path)] == [
        (f"errand-{number}", "pass") for number in range(3)
    ]


@pytest.mark.parametrize(("cut", "replayed"), [(1, 0), (40, 1)])
def test_a_line_cut_short_and_stray_drafts_are_cleared(tmp_path, cut, replayed):
    evaluate(Counted(), errands(3), out=tmp_path)
    whole = folder_content(tmp_path)
    (tmp_path / "results.jsonl").write_bytes(whole["results.jsonl"][:-cut])
    (tmp_path / "traces/counted/errand-2.run1.jsonl.77.part").write_text("{")
    assert len(Results.load(tmp_path).rows) == 3 - replayed
    evaluate(agent := Counted(), errands(3), out=tmp_path)
    assert agent.count == replayed and folder_content(tmp_path) == whole


def test_an_episode_whose_trace_is_gone_is_played_again(tmp_path):
    rows = evaluate(Counted(), errands(2), out=tmp_path).rows
    (tmp_path / rows[0].trace).unlink()
    assert evaluate(agent := Counted(), errands(2), out=tmp_path).rows == rows and agent.count == 1


def test_a_scenario_that_was_mended_is_played_on_resume(tmp_path):
    good, bad = errand_file(tmp_path / "good.yaml", "good"), tmp_path / "bad.yaml"
    bad.write_text("id: other-id\ntags: [time]\nevents: [")
    assert verdicts(evaluate(Counted(), [good, bad], out=tmp_path / "out")) == ["pass", "error"]
    errand_file(bad, "other-id")
    results = evaluate(agent := Counted(), [good, bad], out=tmp_path / "out")
    assert agent.count == 1 and [(row.scenario_id, row.verdict) for row in results.rows] == [
        ("good", "pass"), ("other-id", "pass"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("team", "scenarios", "options", "words"),
    [
        (punctual, errands(2), {"seed": 1}, "seed is 0 there and 1 here"),
        (punctual, errands(2), {"noise": True}, "noise is unset there"),
        (punctual, [errand("errand-0"), errand("errand-1", delay=90)], {}, "another version of errand-1"),
    ],
)
def test_another_configuration_is_refused_and_nothing_changes(tmp_path, team, scenarios, options, words):
    evaluate(punctual, errands(2), out=tmp_path)
    before = folder_content(tmp_path), (tmp_path / "run.json").read_bytes()
    with pytest.raises(InputError, match=words):
        evaluate(team, scenarios, out=tmp_path, **options)
    assert (folder_content(tmp_path), (tmp_path / "run.json").read_bytes()) == before


def test_an_edited_function_is_another_team(tmp_path):
    (team := tmp_path / "team.py").write_text("async def agent(world):\n    await world.reply('One.')\n")
    words = "run", errand_file(tmp_path / "errand.yaml"), "--team", f"{team}:agent", "--out", tmp_path / "out"
    assert onbeat(*words).status == 0
    team.write_text("async def agent(world):\n    await world.reply('Another.')\n")
    assert "with other code or state" in onbeat(*words).err
    assert [row["team"] for row in stored_rows(tmp_path / "out")] == ["agent", "agent~2"]


def test_a_second_writer_is_refused(tmp_path):
    def intrude(state):
        with pytest.raises(InputError, match="another run is writing"):
            evaluate(punctual, errand(), out=tmp_path)

    assert verdicts(evaluate(punctual, errand(), out=tmp_path, progress=intrude)) == ["pass"]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("run.json", '{"version": 2}', "newer"), ("run.json", "[", "damaged"), ("run.json", None, "no run.json"),
        ("results.jsonl", '{"version": 2}\n', "line 1: row version 2 is newer"), ("results.jsonl", "{\n", "line 1"),
    ],
)  # fmt: skip
def test_a_folder_that_is_damaged_or_newer_is_left_alone(tmp_path, name, content, words):
    evaluate(punctual, errand(), out=tmp_path)
    (tmp_path / name).write_text(content) if content else (tmp_path / name).unlink()
    before = folder_content(tmp_path)
    with pytest.raises(InputError, match=words):
        evaluate(punctual, errand(), out=tmp_path)
    assert folder_content(tmp_path) == before


def test_a_file_is_no_results_folder(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(InputError, match="can't keep results there"):
        evaluate(punctual, errand(), out=tmp_path / "file")


def test_the_run_records_its_versions_and_revisions(tmp_path):
    evaluate("oracle", "builtin:time", limit=2, runs=2, out=tmp_path)
    run = json.loads((tmp_path / "run.json").read_text())
    assert (run["version"], run["episodes"], run["config"]["runs"]) == (1, 4, 2)
    assert run["revisions"] == {"builtin:time": builtin_scenarios("time")[0].revision}
    assert {"onbeat", "python", "litellm"} <= run["versions"].keys()


def test_each_scenario_is_stored_whole_and_a_shared_world_once(tmp_path):
    ref = builtin_scenarios("noise")[0]
    rows = evaluate("oracle", [ref, *errands(3)], runs=2, out=tmp_path).rows
    original, copy = ref.load(), stored_scenario(tmp_path, rows[0])
    assert {**vars(copy), "source": ""} == {**vars(original), "source": ""}
    states = {app.state for scenario in (original, errand()) for app in (*scenario.apps, *scenario.noise.apps)}
    assert len(list((tmp_path / "scenarios/states").iterdir())) == len(states)
    with pytest.raises(InputError, match="outside"):
        stored_scenario(tmp_path, rows[0].model_copy(update={"scenario_file": "../elsewhere.json"}))


def test_the_cap_stops_the_run_counts_earlier_spending_and_can_be_raised(tmp_path):
    def run(cap):
        agent = Counted(cost=1)
        with pytest.warns(UserWarning, match="counts only the costs that Counted records"):
            return evaluate(agent, errands(10), out=tmp_path, max_cost=cap, concurrency=1), agent

    results, agent = run(3.5)
    assert agent.count == 4 and verdicts(results) == ["pass"] * 3 + ["error"] * 7
    assert all("spending cap" in row.reason for row in results.rows[3:])
    assert run(3.5)[1].count == 0 and len(stored_rows(tmp_path)) == 10
    results, agent = run(20)
    assert agent.count == 7 and verdicts(results) == ["pass"] * 10 and sum(row.spent for row in results.rows) == 11


@pytest.mark.filterwarnings("ignore:The spending cap counts only")
def test_the_cap_stops_episodes_that_are_running():
    async def spendthrift(world):
        for number in range(1000):
            spend(world, 1, f"call-{number}")
            await anyio.sleep(1)

    rows = evaluate(spendthrift, errands(20), max_cost=50, concurrency=20).rows
    assert 50 <= sum(row.spent for row in rows) <= 54  # at most one more call for each that was running


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
@pytest.mark.slow
def test_a_full_disk_loses_nothing(tmp_path):
    import resource

    words = ["run", errand_file(tmp_path / "errand.yaml"), "--team", "oracle", "--runs", "30", "--out"]
    full = subprocess.run(
        [*ONBEAT, *words, tmp_path / "full"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
        env={**os.environ, "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert full.returncode == 1 and "stored so far are safe" in full.stderr and "Traceback" not in full.stderr
    assert 0 < (kept := len(stored_rows(tmp_path / "full"))) < 30
    assert f"Resuming: {kept} of 30" in onbeat(*words, tmp_path / "full").err
    onbeat(*words, tmp_path / "unbroken")
    assert folder_content(tmp_path / "full") == folder_content(tmp_path / "unbroken")


@pytest.mark.slow
def test_ctrl_c_says_how_to_go_on(tmp_path):
    words = ["run", errand_file(tmp_path / "errand.yaml"), "--team", "oracle", "--runs", "100000"]
    # A shell's background job ignores Ctrl-C, and so would its children.
    options = {"text": True, "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with subprocess.Popen([*ONBEAT, *words], cwd=tmp_path, stderr=subprocess.PIPE, **options) as process:
        folder = tmp_path / process.stderr.readline().removeprefix("Writing to ").strip()
        while process.poll() is None and len(list(folder.glob("traces/*/*.jsonl"))) < 3:
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        message = process.stderr.read()
    assert process.returncode == 130 and f"--out onbeat-results/{folder.name}" in message and "Traceback" not in message
    assert len(stored_rows(folder)) >= 2


def test_a_folder_can_be_moved_and_resumed(tmp_path):
    evaluate(Counted(failing=[1]), errands(2), out=tmp_path / "here", concurrency=1)
    shutil.move(tmp_path / "here", tmp_path / "there")
    assert verdicts(evaluate(Counted(), errands(2), out=tmp_path / "there")) == ["pass", "pass"]
