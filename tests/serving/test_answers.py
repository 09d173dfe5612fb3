"""Every reply goes to its own question."""

import asyncio

import anyio
import pytest
from lasting_support import DAY, START, Lives, news, remind, say, wait, when
from live_support import call, delegate
from pydantic import BaseModel

from onbeat.serving import Policy
from onbeat.teams import CodePlanner, Schedule, Team


class Advice(BaseModel):
    coat: bool


@pytest.fixture
def lives(tmp_path):
    return Lives(tmp_path)


@pytest.mark.parametrize("due", [0, 4, 5, 6, 14], ids=lambda due: f"reminder at {due}")
@pytest.mark.parametrize("order", [{"calls": [remind("Tea.")]}, {"brief": "Say tea."}], ids=["prepared", "woken"])
def test_a_reminder_is_no_answer_and_is_not_lost(lives, order, due):
    async def body(chat):
        await chat.orders.add(Schedule(delay=due, **order))
        await anyio.sleep(5)
        reply = await chat.ask("A coat?", result=Advice)
        await anyio.sleep(60)
        return reply

    def script(request):
        return '{"coat": true}' if news(request, "user") else "Tea." if news(request, "trigger") else wait

    reply = lives.run(0, body, script, latency=10)
    assert reply.result == Advice(coat=True) and sorted(lives.replies) == [("Tea.", ()), (reply.text, reply.answers)]


def test_a_quick_answer_and_a_reminder_leave_a_slow_question_open(lives):
    def planner(request):
        if user := news(request, "user"):
            return delegate("Mail", "Count") if user[0]["text"] == "How many?" else "Hello."
        return "Tea." if news(request, "trigger") else "Three."

    async def body(chat):
        await chat.orders.add(Schedule(delay=20, brief="Say tea."))
        slow = await chat.send("How many?")
        await anyio.sleep(5)
        quick = await chat.send("Hello?")
        await anyio.sleep(100)
        return slow, quick

    slow, quick = lives.run(0, body, {"planner": planner, "Mail": [call("wait", seconds=60), "3"]})
    assert lives.replies == [("Hello.", (quick,)), ("Tea.", ()), ("Three.", (slow,))]


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (call("schedule", delay=3 * DAY, calls=[remind("Tea.").model_dump()]), "It is next due at 2027-01-18 08:00:00"),
        (call("watch", app="Mail"), "That is set."),
        (call("schedule", start="Mail__send"), "That is set."),
        (call("wait", seconds=DAY), "It is next due at 2027-01-16 08:00:01"),
    ],
)
def test_a_request_for_something_far_away_is_acknowledged_now_with_no_further_call(lives, reply, text):
    answer = lives.run(0, lambda chat: chat.ask("Later."), [[reply, wait]])
    assert text in answer.text and (answer.status, answer.time) == ("done", START + 1)


def test_one_for_something_soon_is_answered_when_it_is_done(lives):
    order = call("schedule", delay=60, calls=[{"tool": "Mail__send", "args": {"to": "kim"}}])
    answer = lives.run(0, lambda chat: chat.ask("In a minute."), [[order, wait], "Sent."])
    assert (answer.text, [receipt.id for receipt in answer.receipts]) == ("Sent.", ["write-1"])


def test_an_order_is_not_acknowledged_before_it_is_approved(lives):
    async def body(chat):
        answer = asyncio.ensure_future(chat.ask("In a week."))
        await anyio.sleep(60)
        chat.approvals[0].deny("No.")
        return await answer

    order = call("schedule", delay=7 * DAY, calls=[{"tool": "Mail__send", "args": {"to": "kim"}}])
    assert lives.run(0, body, [[order, wait], "Then not."], policy=Policy()).text == "Then not."


def test_a_message_that_was_passed_over_is_brought_up_again(lives):
    async def body(chat):
        await chat.orders.add(Schedule(delay=20, brief="Say tea."))
        return await chat.ask("Tell me when it is tea time.")

    answer = lives.run(0, body, [wait, "Tea.", "As I said."])
    assert answer.text == "As I said." and "still waits" in news(lives.model.requests[-1], "note")[0]["text"]


def test_a_reminder_is_not_held_by_work_for_a_message(lives):
    async def body(chat):
        await chat.orders.add(Schedule(delay=5, brief="Say tea."))
        await chat.ask("Mail Kim.")

    mail = call("Mail__send", to="kim")
    lives.run(0, body, [mail, "Tea.", "Sent."], latency=10)
    assert [text for text, _ in lives.replies] == ["Tea.", "Sent."]
    assert not [event for event in lives.events if event.type == "held"]


def test_a_step_for_the_user_is_not_told_that_a_reminders_reply_will_cover_it(lives):
    async def body(chat):
        await chat.orders.add(Schedule(brief="Say tea."))
        await anyio.sleep(1)
        await chat.ask("Two and two?")

    lives.run(0, body, ["Tea.", "Four."], latency=10)
    [status] = news(lives.model.requests[1], "status")
    assert "also" not in status and "all yours" in status["aside"]


def test_an_order_for_one_of_two_messages_does_not_answer_both(lives):
    async def body(chat):
        await chat.send("Watch my mail.")
        return await chat.ask("Two and two?")

    def script(request):
        return "Watching. Four." if news(request, "note") else [call("watch", app="Mail"), wait]

    assert lives.run(0, body, script).text == "Watching. Four."


def test_a_message_that_a_restart_interrupted_is_brought_up_again(lives):
    async def leave(chat):
        await chat.send("Two and two?")
        await anyio.sleep(1.5)

    lives.run(0, leave, [call("Mail__send", to="kim"), "Four."])
    lives.run(60, lambda chat: anyio.sleep(10), [wait, "Four."])
    assert [(text, len(answers)) for text, answers in lives.replies] == [("Four.", 1)]


def test_each_plan_of_a_code_planner_answers_its_own_message(lives):
    async def plan(ctx):
        await anyio.sleep(int(ctx.text))
        if ctx.text == "20":
            await ctx.ask("Sure?")
        return Advice(coat=True) if ctx.text == "10" else f"After {ctx.text}."

    async def on_event(ctx):
        return "Tea."

    async def body(chat):
        await chat.orders.add(Schedule(delay=1))
        ids = [await chat.send("20"), await chat.send("5")]
        typed = await chat.ask("10", result=Advice)
        assert typed.result == Advice(coat=True)
        await anyio.sleep(30)
        return *ids, *typed.answers, *(await chat.ask("Yes.")).answers

    slow, quick, typed, yes = lives.run(0, body, team=Team(CodePlanner(plan, on_event=on_event, apps="*")))
    assert lives.replies == [
        ("Tea.", ()),
        ("After 5.", (quick,)),
        ('{"coat":true}', (typed,)),
        ("Sure?", (slow,)),
        ("After 20.", (yes,)),
    ]


def test_an_id_in_its_released_spelling_still_works(lives):
    async def body(chat):
        assert await chat.orders.add(Schedule(delay="1d")) == "order-1"
        await chat.ask("Never mind.")

    lives.run(0, body, when("user", [call("cancel", id="order#1"), say("Cancelled.")]))
    assert lives.orders == []
