import copy
import json
from datetime import datetime

import anyio
import pytest
from live_support import Mail, call, delegate

from onbeat.cli import main as onbeat
from onbeat.environment import read, simulate, write
from onbeat.models import ScriptedModel
from onbeat.protocols import Attachment, Context, InputError, ModelReply, Usage
from onbeat.serving import Approval, Conversation, Host, Policy, Reply, as_json, ask, replay_conversation
from onbeat.teams import Executor, Planner, PreparedCall, Schedule, Team

START = 1_800_000_000.0
TEA = PreparedCall(tool="message_user", args={"text": "Tea time."})
PHOTO = Attachment(data=b"\x89PNG\0\xff", media_type="image/png", name="cat.png")


def alone(script, latency=1):
    return Team(Planner(ScriptedModel(script, latency=latency), apps="*"))


def converse(team, apps, body, at=0, **options):
    async def main():
        async with Conversation(team, apps, **{"policy": Policy(allow="*"), **options}) as chat:
            return await body(chat)

    return simulate(main, start=START + at)


@pytest.fixture(params=["memory", "journal"])
def kept(request, tmp_path):
    return {"journal": tmp_path / "chat.sqlite"} if request.param == "journal" else {}


def test_a_reply_names_its_messages_and_a_reminder_is_no_answer(kept):
    async def body(chat):
        await chat.orders.add(Schedule(delay=3, calls=[TEA]))
        first = await chat.send("Hello?")
        reply = await chat.ask("Anyone?")
        return first, reply, await chat.history()

    first, reply, history = converse(alone(lambda request: "Here.", 10), [], body, **kept)
    assert [said.text for said in history] == ["Hello?", "Anyone?", "Tea time.", "Here."]
    assert (reply.answers, history[2].answers, history[3].id) == ((first, history[1].id), (), reply.id)
    assert [round(said.time - START) for said in history] == [0, 0, 3, 10]
    assert json.dumps(copy.deepcopy(first)) == f'"{first}"'


def test_events_go_on_from_a_cursor_with_no_gap_and_no_repeat(kept):
    async def up_to(kind, events):
        seen = []
        async for event in events:
            seen.append((events.cursor, json.loads(json.dumps(as_json(event)))["type"]))
            if isinstance(event, kind):
                return seen, event

    async def body(chat):
        whole, dropped = chat.events(), chat.events()
        chat.send("Write to Kim.")
        await anext(dropped)
        await anyio.sleep(5)
        resumed = chat.events(after=dropped.cursor)
        before, approval = await up_to(Approval, resumed)
        approval.approve()
        after, _ = await up_to(Reply, resumed)
        return before + after, (await up_to(Reply, whole))[0]

    resumed, whole = converse(alone([call("Mail__send", to="kim"), "Sent."]), [Mail()], body, policy=Policy(), **kept)
    assert resumed == whole[1:]


def test_usage_is_counted_for_each_reply_and_goes_on_after_a_restart(tmp_path):
    def priced(cost, **reply):
        return ModelReply(usage=Usage(input_tokens=100, output_tokens=5, cost=cost), **reply)

    async def body(chat):
        return (await chat.ask("Go.")).usage, chat.usage

    journal, reads = tmp_path / "chat.sqlite", priced(0.25, tool_calls=[call("Mail__list_inbox")])
    first, _ = converse(alone([reads, priced(0.5, content="Empty.")]), [Mail()], body, journal=journal)
    second, total = converse(alone([priced(1, content="Bye.")]), [Mail()], body, 50, journal=journal)
    assert (first.cost, first.input_tokens, second.cost, total.cost, total.output_tokens) == (0.75, 200, 1, 1.75, 15)
    unpriced, total = converse(alone([priced(None, content="Bye.")]), [Mail()], body, 99, journal=journal)
    assert (unpriced.cost, total.cost, total.input_tokens) == (None, None, 400)


def test_stop_ends_the_work_and_the_order_still_fires(kept):
    async def body(chat):
        await chat.orders.add(Schedule(delay=500, calls=[TEA]))
        chat.send("Think hard.")
        await anyio.sleep(5)
        await chat.stop()
        await anyio.sleep(600)
        return await chat.history()

    _, stopped, reminder = converse(alone(["Late."], 100), [], body, **kept)
    assert (stopped.status, reminder.text) == ("cancelled", "Tea time.")


def test_an_answer_to_an_approval_outlasts_a_restart(tmp_path):
    mail, options = Mail(), {"journal": tmp_path / "chat.sqlite", "policy": Policy()}

    async def approve_and_leave(chat):
        chat.send("Write to Kim.")
        await anyio.sleep(5)
        chat.approvals[0].approve(to="lee")

    converse(alone([call("Mail__send", to="kim")]), [mail], approve_and_leave, **options)
    converse(alone(lambda request: "Sent."), [mail], lambda chat: anyio.sleep(30), 50, **options)
    assert mail.sent == [("lee", "")]


def test_an_attachment_reaches_the_model_also_through_a_store(tmp_path):
    team = alone(lambda request: "A cat.", 0)

    async def hosted():
        async with Host(lambda id: Conversation(team), tmp_path / "store.sqlite") as host:
            await host.conversation("ada").ask("", attachments=[PHOTO])
            return await host.conversation("ada").history()

    assert simulate(hosted, start=START)[0].attachments == (PHOTO,)
    ask(team, "What is this?", attachments=[PHOTO])
    assert [request.messages[-1].attachments for request in team.planner.model.requests] == [(PHOTO,)] * 2
    with pytest.raises(InputError, match=r"Attachment\.from_file"):
        ask(team, "What is this?", attachments=["cat.png"])


def test_a_tools_picture_reaches_the_model_and_is_still_there_after_a_sleep(tmp_path):
    @read
    async def snapshot() -> Attachment:
        """What the camera sees."""
        return PHOTO

    team = alone([call("Tools__snapshot"), "A cat.", "Black."])

    async def hosted():
        async with Host(lambda id: Conversation(team, [snapshot]), tmp_path / "store.sqlite") as host:
            await host.conversation("ada").ask("Who is at the door?")
            await anyio.sleep(3600)
            assert host.awake == 0
            await host.conversation("ada").ask("What colour is it?")

    simulate(hosted, start=START)
    for request in team.planner.model.requests[1:]:
        assert [message.attachments for message in request.messages if message.role == "tool"] == [(PHOTO,)]


def test_deps_are_the_messages_or_else_the_conversations():
    seen = []

    @read
    async def who(ctx: Context) -> None:
        seen.append(ctx.deps)

    async def body(chat):
        await chat.ask("One.", deps="for this message")
        await chat.ask("Two.")

    converse(alone([call("Tools__who"), "Done."] * 2), [who], body, deps="for all")
    assert seen == ["for this message", "for all"]


def test_the_one_call_form_gives_the_answer_and_not_a_later_reminder():
    remind = call("schedule", delay=0.05, calls=[TEA.model_dump()])
    assert ask(alone([[remind, call("message_user", text="Set.")]], 0), "Remind me.").text == "Set."


class Diary:
    def __init__(self):
        self.entries = []

    @read
    async def list_entries(self, limit: int = 10) -> list[str]:
        return self.entries[:limit]

    @write
    async def add(self, title: str, at: datetime, note: str | None = None) -> int:
        self.entries.append(title)
        return len(self.entries)


LIST = call("Diary__list_entries")
ADD, SPAM = (call("Diary__add", title=title, at="2027-01-16 09:00") for title in ("Dentist", "Spam"))


def last_result(request):
    return next(message.content for message in reversed(request.messages) if message.role == "tool")


@pytest.fixture
def recorded(tmp_path):
    async def body(chat):
        await chat.ask("Book the dentist.")
        await anyio.sleep(86400)
        await chat.ask("Add spam.")

    def on_approval(approval):
        approval.deny() if approval.args["title"] == "Spam" else approval.approve(note="Bring the card")

    options = {"trace": tmp_path / "chat.jsonl", "policy": Policy(), "on_approval": on_approval}
    converse(alone([LIST, ADD, LIST, "Booked.", SPAM, "No."]), [Diary()], body, timezone="Europe/Oslo", **options)
    return options["trace"]


def test_a_trace_replays_to_a_slower_team_of_another_shape_with_its_results_edits_and_denials(recorded):
    steps = {
        "planner": [delegate("Diary", "Book it"), "Booked.", delegate("Diary", "Spam it"), "No."],
        "Diary": [LIST, ADD, LIST, last_result, SPAM, "Denied."],
    }
    model = ScriptedModel(steps, latency=8)
    replayed = replay_conversation(recorded, Team(Planner(model), [Executor("Diary", model)]))
    assert (replayed.differences, [reply.text for reply in replayed.replies]) == ([], ["Booked.", "No."])
    first, _, second = (last_result(request) for request in model.requests[2:5])
    assert ("Dentist" in first, "Dentist" in second) == (False, True)


def test_a_replay_tells_how_the_team_differs(recorded, tmp_path):
    wrong = call("Diary__add", title="Dentist", at="2027-01-16 10:00")
    question = call("message_user", text="Why?", question=True)
    replayed = replay_conversation(recorded, alone([call(LIST.name, limit=3), wrong, "Booked.", question]))
    beginnings = ["A read has no rec", "A write is new", "The answer to 'Add spam.' is question", "A write is left out"]
    assert [line[: len(start)] for line, start in zip(replayed.differences, beginnings, strict=True)] == beginnings
    (tmp_path / "old.jsonl").write_text('{"format": "onbeat-trace", "start_time": 0}\n')
    with pytest.raises(InputError, match="no live tools' results"):
        replay_conversation(tmp_path / "old.jsonl", alone([]))


def test_the_replay_command_takes_a_live_trace(recorded, tmp_path, capsys):
    (tmp_path / "idle.py").write_text(
        "from onbeat.models import ScriptedModel\nfrom onbeat.teams import preset\n"
        "team = preset('single', ScriptedModel(lambda request: 'No.'))"
    )
    assert onbeat(["replay", str(recorded)]) == 2 and "--team" in capsys.readouterr().err
    assert onbeat(["replay", str(recorded), "--team", f"{tmp_path / 'idle.py'}:team"]) == 1
    assert "A write is left out: Diary__add" in capsys.readouterr().out
