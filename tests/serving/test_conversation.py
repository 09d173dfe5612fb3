import asyncio
import subprocess
import sys
import threading

import anyio
import pytest
from live_support import Mail, call, delegate, desk, prompt_text
from loopback import Loopback
from pydantic import BaseModel, field_validator

from onbeat.cli import main as onbeat
from onbeat.environment import read, simulate, write
from onbeat.models import ScriptedModel
from onbeat.protocols import CallStarted, InputError, ModelError, OnbeatError, OrderChanged, Report, Sent, Trace
from onbeat.serving import Conversation, Policy, Reply, Skipped, Text, ask
from onbeat.teams import Executor, Planner, PreparedCall, Schedule, Team, preset

ALLOW = Policy(allow="*")
START = 1_800_000_000.0  # 2027-01-15 08:00 UTC
SEND = {"tool": "Mail__send", "args": {"to": "kim@example.com"}}


def alone(script, latency=1):
    model = ScriptedModel(script, latency=latency)
    return Team(Planner(model, apps="*")), model


def converse(team, apps, body, **options):
    async def main():
        async with Conversation(team, apps, **{"policy": ALLOW, **options}) as chat:
            return await body(chat)

    return simulate(main, start=START)


def test_a_turn_streams_the_whole_tree_and_ends_with_the_reply():
    model = ScriptedModel(
        {"planner": [delegate("Mail", "Write to Kim"), "Sent."], "Mail": [call("Mail__send", to="kim"), "Done."]}
    )

    async def body(chat):
        return [event async for event in chat.stream("Write to Kim.")]

    events = converse(preset("routed", model), [Mail()], body)
    assert {event.agent for event in events if isinstance(event, CallStarted)} == {"planner", "Mail#1"}
    assert [event.text for event in events if isinstance(event, Text)] == ["Sent."]
    assert (events[-1].text, [receipt.result for receipt in events[-1].receipts]) == ("Sent.", ["mail-1"])


def test_a_message_in_the_middle_of_a_task_reaches_the_planner_while_its_executor_works():
    model = ScriptedModel(
        {
            "planner": [
                delegate("Mail", "Write soon"),
                [call("amend", id="write", text="To Lee."), call("wait")],
                "Sent.",
            ],
            "Mail": [call("wait", seconds=60), call("Mail__send", to="lee"), "Done."],
        },
        latency=1,
    )
    mail = Mail()

    async def body(chat):
        chat.send("Write to Kim in a minute.")
        await anyio.sleep(10)
        return await chat.ask("Make that Lee, and now.")

    reply = converse(preset("routed", model), [mail], body)
    assert mail.sent == [("lee", "")] and reply.receipts[0].time < START + 20
    model.assert_done()


class Count(BaseModel):
    unread: int

    @field_validator("unread")
    @classmethod
    def not_13(cls, value):
        if value == 13:
            raise ValueError("unlucky")
        return value


def test_a_typed_answer_is_repaired_validated_and_asked_for_only_once():
    team, _ = alone(["Three.", '{"unread": 3}', "Hello.", '{"unread": 13}'])

    async def body(chat):
        return await chat.ask("Count.", result=Count), await chat.ask("Hi."), await chat.ask("Again.", result=Count)

    typed, untyped, refused = converse(team, [], body)
    assert (typed.result, untyped.result) == (Count(unread=3), None)
    assert (refused.status, refused.result) == ("failed", None) and "unlucky" in refused.text


def test_a_typed_answer_outlasts_a_question():
    team, _ = alone([call("message_user", text="Which folder?", question=True), '{"unread": 2}'])

    async def body(chat):
        return await chat.ask("Count.", result=Count), await chat.ask("The inbox.")

    question, answer = converse(team, [], body)
    assert (question.status, answer.result) == ("question", Count(unread=2))


def test_cancel_stops_every_child_and_order_and_the_conversation_goes_on():
    model = ScriptedModel(
        {
            "planner": [[*delegate("Mail", "Write later"), call("schedule", delay=50, calls=[SEND])], "Hello."],
            "Mail": [call("wait", seconds=50), call("Mail__send", to="kim")],
        },
        latency=1,
    )
    mail = Mail()

    async def body(chat):
        turn = chat.stream("Go.")
        await anyio.sleep(10)
        assert chat.busy and len(chat.orders.list()) == 1
        await chat.cancel()
        assert not chat.busy
        after = await chat.ask("Hi.")
        await anyio.sleep(600)
        return [event async for event in turn], after

    events, after = converse(preset("routed", model), [mail], body)
    reports = [e.envelope for e in events if isinstance(e, Sent) and isinstance(e.envelope.message, Report)]
    assert [(r.sender, r.message.status) for r in reports] == [("Mail#1", "cancelled"), ("planner", "cancelled")]
    assert (events[-1].status, after.text, mail.sent) == ("cancelled", "Hello.", [])


def test_cancel_straight_after_a_send_and_with_nothing_to_cancel():
    team, _ = alone(lambda request: "Hello.")

    async def body(chat):
        turn = chat.stream("Go.")
        await chat.cancel()
        await chat.cancel()
        return [event async for event in turn][-1].status, (await chat.ask("Hi.")).status

    assert converse(team, [], body) == ("cancelled", "done")


def test_a_pushed_notification_fires_a_watch_with_no_model_call():
    team, model = alone([[call("watch", app="Mail", match="boss", calls=[SEND]), call("message_user", text="Set.")]])
    mail = Mail()

    async def body(chat):
        await chat.ask("When the boss writes, tell Kim.")
        await anyio.sleep(100)
        chat.notify("Mail", "New email", event="new_email", sender="boss@example.com")
        await anyio.sleep(1)

    converse(team, [mail], body)
    assert (mail.sent, len(model.requests)) == ([("kim@example.com", "")], 1)


def test_the_host_can_set_an_order_and_clock_times_are_the_users():
    team, model = alone(lambda request: "Hello.")

    async def body(chat):
        events = chat.events()
        await chat.ask("Hi.")
        await chat.orders.add(Schedule(start="2027-01-15 17:05:00", calls=[PreparedCall(**SEND)]))
        async for event in events:
            if isinstance(event, OrderChanged) and event.change == "fired":
                return event.time

    assert converse(team, [Mail()], body, timezone="Asia/Tokyo") == START + 300
    assert "17:00:00" in prompt_text(model.requests[0])


def test_a_provider_fault_fails_the_turn_and_not_the_conversation():
    team, _ = alone([ModelError("the provider is down", "auth"), "Back."])

    async def body(chat):
        return await chat.ask("Hi."), await chat.ask("Hi again.")

    failed, recovered = converse(team, [], body)
    assert failed.status == "failed" and "the provider is down" in failed.text
    assert recovered.text == "Back."


@pytest.mark.slow
def test_huge_results_and_long_histories_are_cut_and_say_so():
    @read
    async def dump() -> str:
        return "x" * 3_000_000

    team, model = alone([call("Tools__dump"), *["Hello."] * 60])

    async def body(chat):
        for _ in range(60):
            await chat.ask("Say hello. " * 1000)

    converse(team, [dump], body)
    result = next(message.content for message in model.requests[1].messages if message.role == "tool")
    assert len(result) < 100_000 and "cut" in result
    assert len(prompt_text(model.requests[-1])) < 450_000 and "were cut" in prompt_text(model.requests[-1])


@pytest.mark.slow
def test_a_reader_that_falls_behind_is_told_and_loses_no_reply():
    team, _ = alone(lambda request: "Hello.")

    async def body(chat):
        events = chat.events()
        for _ in range(300):
            await chat.ask("Hi.")
        return events

    async def read_all(events):
        return [event async for event in events]

    events = converse(team, [], body)
    unread = simulate(lambda: read_all(events))
    assert isinstance(unread[0], Skipped) and len(unread) <= 1001
    assert sum(isinstance(event, Reply) for event in unread) == 300


def test_the_trace_is_an_episodes_and_opens_in_show_and_the_report(tmp_path, capsys):
    async def body(chat):
        await chat.ask("Write to Kim.")
        return chat.trace_path

    paths = [
        converse(alone([call("Mail__send", to="kim"), "Sent."])[0], [Mail()], body, trace=tmp_path / "chat.jsonl")
        for _ in range(2)
    ]
    assert [path.name for path in paths] == ["chat.jsonl", "chat.2.jsonl"]
    trace = Trace.load(paths[0])
    assert trace.header.stand_in and [action.function for action in trace.actions] == ["send", "send_message_to_user"]
    assert onbeat(["show", str(paths[0])]) == 0 and "Write to Kim." in capsys.readouterr().out
    assert onbeat(["report", str(paths[0]), "--out", str(tmp_path / "report")]) == 0
    assert any(b"Write to Kim." in file.read_bytes() for file in (tmp_path / "report").rglob("*.*"))


def test_the_hosts_own_errors_are_not_wrapped_and_a_closed_conversation_says_so():
    chats = []

    async def body(chat):
        chats.append(chat)
        raise KeyError("mine")

    with pytest.raises(KeyError):
        converse(alone([])[0], [], body)
    with pytest.raises(OnbeatError, match="not open"):
        chats[0].send("Hi.")


@pytest.mark.parametrize(
    ("team", "options", "message"),
    [
        (lambda world: None, {}, "needs a Team"),
        (preset("single", "rehearsal/2s"), {}, "real model"),
        (alone([])[0], {"missed": "later"}, "ask"),
        (alone([])[0], {"tool_timeout": "soon"}, "no length of time"),
    ],
)
def test_what_cannot_run_is_refused_before_the_first_message(team, options, message):
    with pytest.raises(InputError, match=message):
        ask(team, "Hi.", **options)


def test_the_one_call_form_waits_for_its_orders_and_works_under_a_running_loop():
    mail = Mail()
    team, _ = alone([[call("schedule", delay=0.2, calls=[SEND]), call("message_user", text="Soon.")], "Sent."], 0)

    async def in_a_notebook():
        return ask(team, "Write to Kim soon.", [mail], policy=ALLOW)

    reply = asyncio.run(in_a_notebook())
    assert (len(mail.sent), len(reply.receipts), reply.text) == (1, 1, "Sent.")


def test_closing_waits_for_a_write_that_has_begun():
    paid = []

    @write
    async def pay() -> None:
        await anyio.sleep(10)
        paid.append(True)

    async def body(chat):
        chat.send("Pay.")
        await anyio.sleep(5)

    converse(alone([call("Tools__pay")])[0], [pay], body)
    assert paid == [True]


def test_importing_the_package_imports_no_extra():
    code = (
        "import sys, onbeat.serving; print(*{'a2a', 'mcp', 'opentelemetry', 'uvicorn', 'litellm'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "\n"


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_real_providers_text_arrives_in_pieces():
    with Loopback(["The sky is clear over Oslo today."]) as server:
        async with Conversation(preset("routed", server.spec())) as chat:
            events = [event async for event in chat.stream("Weather?")]
    pieces = [event.text for event in events if isinstance(event, Text)]
    assert len(pieces) > 1 and "".join(pieces) == events[-1].text


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize(
    ("how", "told"),
    [("die", "'Desk' failed during the call"), ("hang", "no answer within 5 s"), ("flood", "returned 50 MB")],
)
async def test_a_server_that_dies_hangs_or_floods_fails_its_executor_and_the_conversation_goes_on(tmp_path, how, told):
    def give_up(request):
        return call("report", status="failed", summary=request.messages[-2].content)

    model = ScriptedModel(
        {
            "planner": [delegate("Desk", "Read"), "It failed.", delegate("Desk", "Add"), "Added."],
            "Desk": [call("Desk__bad_read", how=how), give_up, call("Desk__add_note", text="milk"), "Done."],
        }
    )
    team = Team(Planner(model), Executor.per_app(model))
    async with Conversation(team, {"Desk": desk(tmp_path, timeout=5)}, policy=ALLOW) as chat:
        assert (await chat.ask("Read.")).text == "It failed."
        assert told in prompt_text(model.requests[-1])
        assert [receipt.result for receipt in (await chat.ask("Add milk.")).receipts] == ["added"]


@pytest.mark.parametrize("method", ["send", "notify"])
def test_another_thread_wakes_a_conversation_that_sleeps(method):
    model = ScriptedModel(["Heard."])

    async def main():
        async with Conversation(Team(Planner(model, apps="*")), [Mail()]) as chat:
            events, words = chat.events(), ["Mail", "Kim wrote."] if method == "notify" else ["Kim wrote."]
            threading.Timer(0.05, getattr(chat, method), words).start()
            async for event in events:
                if isinstance(event, Reply):
                    break
            with pytest.raises(OnbeatError, match="event loop that opened"):
                await asyncio.to_thread(asyncio.run, chat.ask("Hello?"))

    anyio.run(main)
    assert "Kim wrote." in prompt_text(model.requests[0])


@pytest.mark.parametrize(
    ("members", "words"), [([], "reaches no app"), (["Mial"], "asks for the app 'Mial'.*The apps are: Mail")]
)
def test_a_team_that_cannot_reach_its_apps_is_warned_about(members, words):
    model = ScriptedModel(["Hello."])
    with pytest.warns(UserWarning, match=words):
        ask(Team(Planner(model), [Executor(name, model) for name in members]), "Hi.", [Mail()])
