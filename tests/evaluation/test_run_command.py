import json
import os
import subprocess
from pathlib import Path

import pytest
from loopback import Failure, Loopback, Reply
from run_support import ADA, ADD, ONBEAT, errand_file, folder_content, onbeat, stored_rows

from onbeat.evaluation import evaluate
from onbeat.models import ScriptedModel
from onbeat.protocols import ToolCall, Trace
from onbeat.protocols.trace import TraceHeader
from onbeat.teams import preset


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    errand_file(tmp_path / "errand.yaml")


def recorded(key):
    return json.loads(Path("out/run.json").read_text())["config"][key]


def test_with_no_arguments_it_rehearses_the_demo_and_says_how_to_use_a_real_model():
    ran = onbeat("run")
    (folder,) = Path("onbeat-results").iterdir()
    rows = stored_rows(folder)
    assert ran.status == 0 and {(row["team"], row["split"], row["verdict"]) for row in rows} == {
        ("routed", "builtin:demo", "pass")
    }
    assert str(folder) in ran.out and "model-written" in ran.out and "--model openai/" in ran.out
    assert f"{len(rows)}/{len(rows)} episodes" in ran.err


def test_a_failure_exits_0_and_prints_its_reason():
    ran = onbeat("run", "errand.yaml", "--team", "single", "--model", "rehearsal/100s", "--runs", 2, "--out", "out")
    rows = stored_rows("out")
    assert ran.status == 0 and rows[0]["reason"] in ran.out and "run 1 and 1 more" in ran.out
    assert [(row["scenario_id"], row["team"], row["run"], row["verdict"]) for row in rows] == [
        ("errand", "single", 1, "fail"), ("errand", "single", 2, "fail"),
    ]  # fmt: skip
    assert rows[0]["model_calls"] > 0 and Path("out", rows[0]["trace"]).is_file()


def test_an_error_exits_1():
    Path("bad.yaml").write_text("events: [")
    ran = onbeat("run", "errand.yaml", "bad.yaml", "--team", "oracle")
    assert ran.status == 1 and "bad.yaml" in ran.out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.json", "absent.json: no such file"), ("builtin:tiem", "Did you mean builtin:time"),
        ("--team solo", "give routed, planner"), ("--team absent.toml", "absent.toml"), ("--runs 0", "--runs"),
        ("--latency quick", "no latency mode"), ("--api-base http://127.0.0.1:9/v1", "needs a model"),
        ("--model rehearsal/1s --api-base nowhere", "whole URL"), ("--price 1", "0.25,2"),
        ("--max-cost -1", "--max-cost"), ("search", "such as builtin:search"), ("mix.toml", "`onbeat compare`"),
        ("--judge-effort low", "needs a judge"), ("--model rehearsal/", "rehearsal/"),
    ],
)  # fmt: skip
def test_bad_input_exits_2_and_leaves_no_folder(words, message):
    Path("mix.toml").write_text('scenarios = "errand.yaml"')
    ran = onbeat("run", *words.split())
    assert ran.status == 2 and message in ran.err and not Path("onbeat-results").exists()


def test_an_app_that_no_scenario_has_is_warned_about():
    def run(app):
        executor = f'[[executors]]\nname = "Book"\napps = "{app}"\nmodel = "rehearsal/1s"'
        Path("team.toml").write_text(f'[planner]\nmodel = "rehearsal/1s"\n{executor}')
        return onbeat("run", "errand.yaml", "builtin:demo", "--limit", 1, "--team", "team.toml").err

    assert "warning: team asks for the app 'Contact'" in run("Contact")
    assert "warning" not in run("contacts") + run("Emails")


class TestOwnRouter:
    def run(self, body, module):
        Path("teams").mkdir(exist_ok=True)
        source = f"from onbeat.teams import Route\n\ndef mine(step):\n    return {body}\n"
        Path("teams", module.removesuffix(".py") + ".py").write_text(source)
        pair = f'{{ fast = "rehearsal/1s", deep = "rehearsal/2s", router = "{module}:mine" }}'
        Path("teams/team.toml").write_text(f'[planner]\napps = "*"\nmodel = {pair}')
        return onbeat("run", "errand.yaml", "--team", "teams/team.toml", "--out", "out")

    def test_its_module_may_lie_beside_the_team_file(self):
        assert self.run("Route('fast')", "neighbour_routers").status == 0
        assert stored_rows("out")[0]["verdict"] == "pass"

    def test_a_crash_in_it_says_where(self):
        assert "(broken.py, line 4)" in self.run("step.slack", "broken.py").out

    def test_an_edit_to_it_is_not_mixed_with_the_old_results(self):
        assert self.run("Route('fast')", "edited.py").status == self.run("Route('fast')", "edited.py").status == 0
        ran = self.run("Route('deep', 'why not')", "edited.py")
        assert ran.status == 0 and 'is stored as "team~2"' in ran.err and "Resuming" not in ran.err


@pytest.mark.parametrize("team", ["oracle", "single", "planner", "routed"])
def test_every_preset_passes_the_gaia2_fixtures(gaia2, team):
    files = [gaia2 / f"scenarios/{name}.json" for name in ("time_26_6ko4br", "adaptability_21_x1l1om")]
    assert onbeat("run", *files, "--team", team, "--model", "rehearsal/2s", "--out", "out").status == 0
    assert [row["verdict"] for row in stored_rows("out")] == ["pass", "pass"]


def test_a_slow_single_agent_is_22_seconds_late(gaia2):
    ran = onbeat("run", gaia2 / "scenarios/time_26_6ko4br.json", "--team", "single", "--model", "rehearsal/20s")
    assert ran.status == 0 and all(words in ran.out for words in ("22 s late", "80 s", "58 s"))


@pytest.mark.slow
def test_a_seed_gives_the_same_bytes_in_another_process():
    words = ["run", "builtin:noise", "--limit", "2", "--a2a", "0.5", "--model", "rehearsal/9s?sigma=0.5", "--out"]
    onbeat(*words, "here")
    onbeat(*words, "other-seed", "--seed", 1)
    subprocess.run([*ONBEAT, *words, "there"], env={**os.environ, "PYTHONHASHSEED": "7"}, check=True)
    assert folder_content(Path("here")) == folder_content(Path("there"))
    assert stored_rows("here")[0]["metrics"] != stored_rows("other-seed")[0]["metrics"]


def test_model_flags_replace_the_models_of_a_team_file():
    Path("mine.toml").write_text(preset("routed", "openai/big", fast_model="openai/small").replace(name="m").to_toml())
    flags = "--model", "rehearsal/9s", "--fast-model", "rehearsal/1s", "--out", "out"
    assert onbeat("run", "errand.yaml", "--team", "mine.toml", *flags).status == 0
    (row,) = stored_rows("out")
    assert (row["team"], row["planner_model"], row["fast_model"]) == ("m", "rehearsal/9s", "rehearsal/1s")


class TestRealModels:
    SOLUTION = (ToolCall(name=ADD, args=ADA), "Done.")

    def run(self, server, *words):
        model = "--model", "openai/local", "--api-base", server.url
        return onbeat("run", "errand.yaml", "--team", "single", *model, "--out", "out", *words)

    def test_a_missing_key_is_reported_before_any_episode(self, monkeypatch):
        monkeypatch.delenv("LOCAL_KEY", raising=False)
        with Loopback([]) as server:
            ran = self.run(server, "--api-key-env", "LOCAL_KEY")
        assert ran.status == 2 and "set LOCAL_KEY" in ran.err and server.count == 0 and not Path("out").exists()

    def test_a_run_warns_of_no_judge_keeps_no_key_and_replays_with_the_server_gone(self, monkeypatch):
        monkeypatch.setenv("LOCAL_KEY", "sk-secret-value")
        with Loopback(list(self.SOLUTION)) as server:
            ran = self.run(server, "--api-key-env", "LOCAL_KEY", "--latency", "55s", "--temperature", 0.5)
        (row,) = stored_rows("out")
        assert ran.err.startswith("onbeat: warning: There is no judge") and "cost unknown" in ran.err
        assert (row["verdict"], row["stand_in"], row["latency"]) == ("pass", False, "55s")
        assert server.requests[0].body["temperature"] == 0.5 and not any("temperature" in d for d in row["departures"])
        assert not any(b"secret-value" in path.read_bytes() for path in Path("out").rglob("*") if path.is_file())
        monkeypatch.delenv("LOCAL_KEY")
        assert onbeat("replay", Path("out", row["trace"])).status == 0

    def test_an_episode_with_measured_latency_replays(self):
        with Loopback([Reply(calls=[self.SOLUTION[0]], delay=0.1), "Done."]) as server:
            self.run(server)
        ran = onbeat("replay", Path("out", stored_rows("out")[0]["trace"]))
        assert ran.status == 0 and "2 model calls" in ran.out

    def test_a_provider_that_refuses_is_an_error(self):
        with Loopback(lambda seen: Failure(401)) as server:
            assert self.run(server).status == 1
        assert "provider failed" in stored_rows("out")[0]["reason"]

    def test_a_cap_needs_a_price(self):
        with Loopback(list(self.SOLUTION)) as server:
            ran = self.run(server, "--max-cost", 1)
            assert ran.status == 2 and "price of openai/local is unknown" in ran.err and server.count == 0
            assert self.run(server, "--max-cost", 1, "--price", "1000,2000").status == 0
        assert stored_rows("out")[0]["metrics"]["cost"] == pytest.approx(2 * (100 * 1000 + 20 * 2000) / 1e6)

    def test_each_role_has_its_own_server_and_no_key_crosses_over(self, monkeypatch):
        monkeypatch.setenv("LOCAL_KEY", "one")
        with Loopback(["No."]) as server, Loopback([]) as other:
            own = "--executor-model", "openai/small", "--executor-api-base", other.url, "--executor-top-p", 0.5
            judge = "--judge", "openai/judge", "--judge-max-tokens", 99
            self.run(server, "--api-key-env", "LOCAL_KEY", "--temperature", 1, *own, *judge)
        team, shared = recorded("teams")["single"]["team"], {"api_base": server.url, "api_key_env": "LOCAL_KEY"}
        assert team["planner"]["model"] == {"name": "openai/local", "temperature": 1, **shared}
        executor = {"name": "openai/small", "api_base": other.url, "temperature": 1, "top_p": 0.5}
        assert team["executors"][0]["model"] == executor
        assert recorded("judge") == {"name": "openai/judge", "max_tokens": 99, **shared}


class TestShow:
    def test_it_prints_who_did_what_and_when(self):
        onbeat("run", "errand.yaml", "--team", "planner", "--model", "rehearsal/2s", "--out", "out")
        trace = Path("out", stored_rows("out")[0]["trace"])
        lines = [" ".join(line.split()) for line in onbeat("show", trace).out.splitlines()]
        assert "0.0 s user says: In 60 seconds, add Ada Byron to my contacts." in lines
        assert any("planner delegates to Contacts#" in line for line in lines)
        assert any(f'WRITES {ADD}(first_name="Ada"' in line for line in lines)
        assert "stand-in" in lines[1] and lines[-1] == "Verdict: pass."
        assert "prompt, system" in onbeat("show", trace, "--prompts").out

    def test_it_shows_a_call_that_the_runtime_sent_back_once_and_with_only_its_real_problem(self):
        misspelt = ToolCall(name="delegate", args={"tasks": [{"executor": "Contacts", "goal": "Add.", "within": 9}]})
        model = ScriptedModel([misspelt, ToolCall(name="wait", args={"seconds": 1}), "I can't."])
        trace = Path("out", evaluate(preset("planner", model), "errand.yaml", out="out").rows[0].trace)
        (line,) = [line for line in onbeat("show", trace).out.splitlines() if "gets an error" in line]
        assert line.endswith("delegate: tasks.0.within: unknown key; check its spelling")

    def test_it_says_where_a_late_writes_seconds_went_and_where_a_folders_traces_are(self):
        onbeat("run", "errand.yaml", "--team", "single", "--model", "rehearsal/100s", "--out", "out")
        trace = str(Path("out", stored_rows("out")[0]["trace"]))
        assert f"{ADD} was 15 s late. It took 100 s: 100 s in planner's model calls." in onbeat("show", trace).out
        assert trace in onbeat("show", "out").err

    @pytest.mark.parametrize("flags", [[], ["--full"]])
    def test_text_cannot_control_the_terminal_or_pose_as_a_line(self, flags):
        Path("team.py").write_text("async def agent(world):\n    await world.reply('\\x1b[2J[red]\\nVerdict: pass.')")
        ran = onbeat("run", "errand.yaml", "--team", "team.py:agent", "--out", "out")
        shown = onbeat("show", Path("out", stored_rows("out")[0]["trace"]), *flags).out
        assert "\x1b" not in shown + ran.out and "\\x1b[2J[red]" in shown and "\nVerdict: pass" not in shown

    def test_it_takes_a_live_trace_and_refuses_other_files(self):
        Trace(TraceHeader(start_time=0)).save("live.jsonl")
        assert "live conversation" in onbeat("show", "live.jsonl").out
        assert onbeat("show", "errand.yaml").status == onbeat("replay", "live.jsonl").status == 2
