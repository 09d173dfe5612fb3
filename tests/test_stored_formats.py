"""What users stored with a release opens, whole, in every later one. Add samples to `released/`, and never edit one."""

import json
import shutil
import tomllib
from pathlib import Path

import anyio
import pydantic_monty
import pytest
from live_support import Mail, prompt_text
from run_support import onbeat, stored_rows

from onbeat.environment import load_scenario, simulate
from onbeat.evaluation import Results, compare, evaluate, replay
from onbeat.models import ScriptedModel
from onbeat.protocols import ToolCall, Trace
from onbeat.serving import Conversation, Host, Policy
from onbeat.teams import Executor, Planner, Team, load_team

SAMPLES = Path(__file__).parent / "released/v1"
TRACES = ["results/traces/mine/errand.run1.jsonl", "results/traces/single/errand.run1.jsonl", "chat.jsonl"]
CHAT_START = 1_800_000_000.0


@pytest.fixture(autouse=True)
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "samples"))


def lost(stored, loaded, place="$"):
    """The places at which what was stored is missing or different. What was loaded may have more fields."""
    if isinstance(stored, dict) and isinstance(loaded, dict):
        return [each for key in stored for each in lost(stored[key], loaded.get(key, ...), f"{place}.{key}")]
    if isinstance(stored, list) and isinstance(loaded, list) and len(stored) == len(loaded):
        return [each for n, pair in enumerate(zip(stored, loaded, strict=True)) for each in lost(*pair, f"{place}.{n}")]
    return [] if stored == loaded else [place]


def lines(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def test_a_loss_is_noticed():
    assert lost({"a": [1, {"b": None}], "c": 2}, {"a": [1, {}], "c": 3, "d": 4}) == ["$.a.1.b", "$.c"]


def test_rows_load_whole():
    rows = [row.model_dump(mode="json") for row in Results.load("results").rows]
    assert len(rows) == 2 and lost(stored_rows("results"), rows) == []


def test_the_figures_keep_their_fields():
    stored, derived = json.loads(Path("figures.json").read_text()), json.loads(Results.load("results").to_json())
    assert stored.keys() <= derived.keys()
    assert lost(stored["scores"], derived["scores"]) + lost(stored["differences"], derived["differences"]) == []


@pytest.mark.parametrize("path", TRACES)
def test_a_trace_loads_whole_and_is_shown(path):
    Trace.load(path).save("again.jsonl")
    assert lost(lines(path), lines("again.jsonl")) == []
    shown = onbeat("show", path, "--prompts")
    assert shown.status == 0 and ("Noor" in shown.out or "Kim" in shown.out)


def test_a_results_folder_is_judged_reported_and_exported():
    before = [(row["verdict"], row["reason"]) for row in stored_rows("results")]
    for command in (["verify"], ["report"], ["export", "--out", "exported"]):
        assert onbeat(*command, "results").status == 0
    assert [(row["verdict"], row["reason"]) for row in stored_rows("results")] == before
    assert sorted(verdict for verdict, _ in before) == ["fail", "pass"]
    assert "Noor Aziz" in "".join(path.read_text() for path in Path("exported").rglob("*.json"))


@pytest.mark.parametrize("path", TRACES[:2])
def test_a_recording_is_played_on_its_stored_scenario(path):
    """Later prompts may differ from the recorded ones, so the replay may diverge, but only once it has begun."""
    assert replay(path).trace.actions[0] == Trace.load(path).actions[0]


def test_a_scenario_file_means_the_same():
    async def after(seconds, world):
        await anyio.sleep(120 + seconds)
        await world.call("Contacts__add_new_contact", {"first_name": "Noor", "last_name": "Aziz"})
        await world.reply("Noor is in your contacts.")

    teams = {str(seconds): lambda world, seconds=seconds: after(seconds, world) for seconds in (59, 60, 80, 81)}
    rows = compare(teams, [load_scenario("scenario.yaml")]).rows
    assert {row.team: row.cause for row in rows} == {"59": "early", "60": None, "80": None, "81": "late"}


def test_a_team_file_means_the_same():
    team = load_team("team.toml")
    recorded = json.loads(Path("results/run.json").read_text())["config"]["teams"]["mine"]["team"]
    assert lost(recorded, tomllib.loads(team.to_toml())) == []
    assert Team.from_dict(recorded) == team
    assert evaluate(team, "scenario.yaml").rows[0].verdict == "pass"


@pytest.mark.filterwarnings("ignore:.*no price was given")
def test_an_experiment_file_runs_the_same_episodes():
    def episodes(results):
        return [(row.team, row.split, row.scenario_id, row.run, row.seed, row.verdict) for row in results.rows]

    assert episodes(compare("experiment.toml")) == episodes(Results.load("results"))


def test_a_journal_brings_back_the_mailbox_the_briefing_and_the_matches():
    shutil.copy(SAMPLES.parent / "v2/chat.sqlite", "chat.sqlite")
    mail, wait = Mail(), ToolCall(name="wait")
    answer = [[ToolCall(name="Mail__send", args={"to": "ops"}), wait]]
    model = ScriptedModel({"planner": ["Four."], "Mail": answer}, latency=1)
    team = Team(Planner(model), [Executor("Mail", model)])

    async def go_on():
        async with Conversation(team, [mail], journal="chat.sqlite", policy=Policy(allow="*"), timezone="UTC") as chat:
            await chat.notify("Mail", "second")
            await anyio.sleep(2 * 3600)
            return [(said.text, len(getattr(said, "answers", ()))) for said in await chat.history()]

    assert simulate(go_on, start=CHAT_START + 50)[-3:] == [("Two and two?", 0), ("Four.", 1), ("Tea.", 0)]
    [woken] = [prompt_text(request) for request in model.requests if request.agent != "planner"]
    assert mail.sent == [("ops", "")] and all(text in woken for text in ("Tell ops.", "first", "second"))


def test_a_hosts_store_brings_back_each_conversation_with_what_it_waited_for():
    shutil.copy(SAMPLES.parent / "v2/host.sqlite", "host.sqlite")
    mail, models = Mail(), {id: ScriptedModel(lambda request: "Here.") for id in ("ada", "bo", "di")}

    def conversation(id):
        return Conversation(Team(Planner(models[id], apps="*")), [mail], timezone="Europe/Oslo")

    async def go_on():
        async with Host(conversation, "host.sqlite") as host:
            ada, bo, di = map(host.conversation, await host.conversations())
            assert (await ada.ask("I am Ada.", id="hello")).text == "Hello, Ada." and (await ada.usage()).cost == 0.25
            assert [order["id"] for order in await ada.orders.list()] == ["tea"]
            [approval] = await bo.approvals()
            assert await bo.approve(approval.id)
            await anyio.sleep(2 * 3600)
            await ada.ask("Who am I?")
            return [[said.text for said in await chat.history()] for chat in (ada, bo, di)]

    assert simulate(go_on, start=CHAT_START + 200) == [
        ["I am Ada.", "Hello, Ada.", "Tea.", "Who am I?", "Here."],
        ["Write to Lee.", "Here."],
        ["Unread.", "Here."],
    ]
    assert mail.sent == [("lee", "")]
    assert [each.name for message in models["ada"].requests[0].messages for each in message.attachments] == ["note.txt"]


def test_a_journal_brings_back_the_history_the_order_and_the_approval():
    mail, model = Mail(), ScriptedModel(["Lee has it.", "Kim has the second."], latency=1)
    policy = Policy(allow=lambda write: write.args["to"] == "kim")

    async def go_on():
        async with Conversation(Team(Planner(model, apps="*")), [mail], journal="chat.sqlite", policy=policy) as chat:
            await anyio.sleep(1)
            assert chat.id == "sample" and [order["id"] for order in chat.orders.list()] == ["later"]
            [approval] = chat.approvals
            approval.approve()
            await anyio.sleep(600)

    simulate(go_on, start=CHAT_START + 50)
    assert mail.sent == [("lee", "Third."), ("kim", "Second.")]
    assert "I am Ada." in prompt_text(model.requests[0])


def test_a_team_file_keeps_its_programs():
    path = SAMPLES.parent / "v2/programs/team.toml"
    team = load_team(str(path))
    assert team.uses("programs") and lost(tomllib.loads(path.read_text()), tomllib.loads(team.to_toml())) == []


def test_a_trace_with_a_program_loads_whole_and_is_shown():
    path = SAMPLES.parent / "v2/programs/chat.jsonl"
    (trace := Trace.load(path)).save("again.jsonl")
    assert lost(lines(path), lines("again.jsonl")) == []
    assert any("changes(Mail.list_inbox)" in (getattr(event, "source", "") or "") for event in trace.events)
    assert "program count" in onbeat("show", path).out


@pytest.mark.parametrize("is_upgraded", [False, True])
def test_a_journals_waiting_program_goes_on_or_wakes_its_owner(is_upgraded, monkeypatch):
    """It was paused in Monty 1.7.0, after one write and one mail."""
    if is_upgraded:
        monkeypatch.setattr("pydantic_monty.__version__", "99.0")
    shutil.copy(SAMPLES.parent / "v2/programs/chat.sqlite", "chat.sqlite")
    mail, model = Mail(["one", "two"]), ScriptedModel(lambda request: ToolCall(name="wait"), latency=1)
    team = Team(Planner(model, apps="*"), enabled=["programs"])

    async def go_on():
        async with Conversation(team, [mail], journal="chat.sqlite", policy=Policy(allow="*"), timezone="UTC"):
            await anyio.sleep(900)

    simulate(go_on, start=CHAT_START + 100)
    if pydantic_monty.__version__ == "1.7.0":
        assert mail.sent == [("kim", "2 came after mail-1.")]
    else:
        [news] = [item.message for item in model.requests[0].messages[-1].items if item.message.type == "order"]
        assert "changes(Mail.list_inbox)" in news.source and "can't be resumed" in news.error
        assert [receipt.args["text"] for receipt in news.receipts] == ["Counting."] and not mail.sent
