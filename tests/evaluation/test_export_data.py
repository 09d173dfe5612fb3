import csv
import gzip
import json
import os
import subprocess

import pytest
from loopback_hub import LoopbackHub
from run_support import ONBEAT, errand, onbeat

from onbeat.evaluation import Results, compare
from onbeat.evaluation.results.metrics import calls_of
from onbeat.protocols import CallStarted, Trace
from onbeat.teams import preset

TEAMS = {
    "routed": preset("routed", "rehearsal/30s", fast_model="rehearsal/3s"),
    "slow": preset("planner", "rehearsal/50s"),
}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return compare(TEAMS, errand(delay=20), out=tmp_path_factory.mktemp("study")).folder


def traces(folder):
    return {row.team: Trace.load(folder / row.trace) for row in Results.load(folder).rows}


def test_each_reply_that_was_acted_on_is_in_its_roles_file_with_tools_and_reward(study, tmp_path):
    ran = onbeat("export", study, "--format", "trajectories", "--out", tmp_path)
    assert ran.status == 0 and "Gaia2" in ran.err and "don't train" in ran.err and "Stand-in" in ran.err
    lines = {path.stem: [*map(json.loads, path.read_text().splitlines())] for path in tmp_path.glob("*.jsonl")}
    assert {"planner", "Contacts"} <= lines.keys()
    for team, trace in traces(study).items():
        own = [line for role in lines.values() for line in role if line["metadata"]["team"] == team]
        used = [call for call in calls_of(trace) if call.outcome in ("used", "overtaken")]
        assert sum(len(line["metadata"]["models"]) for line in own) == len(used)
        assert {line["reward"] for line in own} == {trace.verdict.reward}
        assert sum(line["metadata"]["blamed"] for line in own) == (team == "slow")
    assert len([line for line in lines["planner"] if line["metadata"]["team"] == "slow"]) == 1
    for line in (line for role in lines.values() for line in role):
        messages, offered = line["messages"], {tool["function"]["name"] for tool in line["tools"]}
        assert (messages[0]["role"], messages[-1]["role"]) == ("system", "assistant")
        made = [call for message in messages for call in message.get("tool_calls", ())]
        assert all(call["id"] and call["function"]["name"] in offered for call in made)
        assert all(isinstance(json.loads(call["function"]["arguments"]), dict) for call in made)
        answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
        assert answered == [call["id"] for call in made][: len(answered)]


def test_each_routed_step_is_a_line_with_the_routers_features_and_the_outcome(tmp_path):
    folder = compare(TEAMS, errand(delay=20), out=tmp_path).folder
    row = next(row for row in Results.load(folder).rows if row.team == "routed")
    trace = Trace.load(folder / row.trace)
    first = next(event for event in trace.events if isinstance(event, CallStarted))
    told = {"deep_seconds": 30, "kind": "=1+1"}
    trace.events[trace.events.index(first)] = first.model_copy(update={"routing": told})
    trace.save(folder / row.trace)
    assert onbeat("export", folder, "--format", "routing").status == 0
    lines = list(csv.DictReader((folder / "routing/routing.csv").read_text().splitlines()))
    steps = {call.started.step for call in calls_of(trace) if call.started.tier in ("fast", "deep")}
    assert sorted(line["step"] for line in lines) == sorted(steps)
    wanted = {"call": first.id, "tier": first.tier, "router_deep_seconds": "30", "router_kind": "'=1+1"}
    assert lines[0].items() >= {**wanted, "verdict": row.verdict, "team": "routed"}.items()
    assert "No router" in onbeat("export", folder, "--format", "routing", "--team", "slow").err


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--team", "fast"], "It has 'routed' and 'slow'"),
        (["--public"], "needs --upload"),
        (["--format", "routing", "--upload", "ada/results"], "Leave out --format"),
        (["--upload", "ada/results"], "--team routed"),
    ],
)
def test_bad_input_is_named(study, flags, problem):
    ran = onbeat("export", study, *flags)
    assert ran.status == 2 and problem in ran.err


def upload(hub, study, tmp_path, *flags, token="hf_loopback"):
    # Large files go by Git LFS, as they do without Xet. The loopback Hub has no Xet storage.
    env = os.environ | hub.env(tmp_path) | {"HF_TOKEN": token, "HF_HUB_DISABLE_IMPLICIT_TOKEN": "0"}
    words = ["export", study, "--team", "routed", "--out", tmp_path / "out", "--upload", *flags]
    return subprocess.run([*ONBEAT, *words], env=env | {"HF_HUB_DISABLE_XET": "1"}, capture_output=True, text=True)


@pytest.mark.slow
def test_an_upload_is_the_leaderboards_layout_and_private_unless_asked(study, tmp_path):
    with LoopbackHub({}) as hub:
        assert "(private)" in upload(hub, study, tmp_path, "ada/results").stdout
        dataset = tmp_path / "out/leaderboard"
        files = {path.relative_to(dataset).as_posix(): path.read_bytes() for path in dataset.rglob("*.*")}
        assert hub.repos == {"ada/results": files} and hub.private == {"ada/results"}
        (table,) = [data for name, data in files.items() if name.endswith("validation.jsonl.gz")]
        assert json.loads(gzip.decompress(table))["task_id"] == "errand" and "README.md" in files
        assert upload(hub, study, tmp_path, "ada/open", "--public").returncode == 0
        assert hub.repos["ada/open"].keys() == files.keys() and hub.private == {"ada/results"}


@pytest.mark.slow
def test_nothing_is_sent_to_a_public_repository_unasked_and_a_refusal_is_explained(study, tmp_path):
    with LoopbackHub({"ada/open": {}}) as hub:
        ran = upload(hub, study, tmp_path, "ada/open")
        assert ran.returncode == 2 and "is public" in ran.stderr
        ran = upload(hub, study, tmp_path, "ada/new", token="hf_wrong")
        assert ran.returncode == 2 and "HF_TOKEN" in ran.stderr
        assert "hf_wrong" not in ran.stderr and "Traceback" not in ran.stderr and hub.repos == {"ada/open": {}}
