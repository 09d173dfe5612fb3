"""What a conversation has accepted is dealt with, through restarts, limits and faults."""

import sqlite3
from contextlib import closing

import anyio
import pytest
from lasting_support import DAY, START, Lives, news, remind, say, wait, when
from live_support import call, delegate, prompt_text

from onbeat.environment import read
from onbeat.protocols import ModelError, ModelReply, Refused, ToolError, Usage
from onbeat.serving import Policy
from onbeat.teams import CodePlanner, Hook, Limits, PreparedCall, Schedule, Team, Watch
from onbeat.teams.writes import gate, user_channel


@pytest.fixture
def lives(tmp_path):
    return Lives(tmp_path)


def send(to):
    return PreparedCall(tool="Mail__send", args={"to": to})


def sleep(seconds):
    return lambda chat: anyio.sleep(seconds)


def send_and_leave(text, after=0.5):
    async def body(chat):
        id = await chat.send(text)
        await anyio.sleep(after)
        return id

    return body


@pytest.mark.parametrize("has_order", [False, True])
def test_a_message_whose_step_had_not_finished_is_answered_after_a_restart(lives, has_order):
    async def first(chat):
        if has_order:
            await chat.orders.add(Schedule(delay="7d", calls=[send("fern")]))
        return await send_and_leave("Is it late?")(chat)

    id = lives.run(0, first, ["Lost."])
    lives.run(100, sleep(10), ["Not at all."])
    assert lives.replies == [("Not at all.", (id,))]
    assert prompt_text(lives.model.requests[0]).count("Is it late?") == 1


def test_a_message_sent_during_an_approval_outlasts_a_restart(lives):
    async def first(chat):
        await send_and_leave("Write to Kim.", 5)(chat)
        await send_and_leave("Also the dentist.")(chat)

    lives.run(0, first, [call("Mail__send", to="kim")], policy=Policy())
    lives.run(100, sleep(10), lambda request: "Done.", policy=Policy(), on_approval=lambda asked: asked.approve())
    assert "Also the dentist." in prompt_text(lives.model.requests[0]) and lives.mail.sent == [("kim", "")]


def test_an_unread_notification_outlasts_a_restart(lives):
    async def first(chat):
        await chat.notify("Mail", "parcel")
        await anyio.sleep(0.5)

    lives.run(0, first, [wait])
    lives.run(100, sleep(10), [wait])
    assert [line["text"] for line in news(lives.model.requests[0], "notification")] == ["parcel"]


def test_lost_tasks_wake_the_planner_and_a_quiet_stop_leaves_no_trace_in_its_prompt(lives):
    lives.run(0, send_and_leave("Write.", 1.5), {"planner": [delegate("Mail", "Write")], "Mail": ["Lost."]})
    lives.run(100, sleep(10), [call("Mail__send", to="kim"), "Sent."])
    assert news(lives.model.requests[0], "restart") and lives.replies[0][0] == "Sent."
    lives.run(200, lambda chat: chat.ask("Thanks."), ["Welcome."])
    assert [line["type"] for line in news(lives.model.requests[0])] == ["user", "status"]


def test_a_write_that_a_crash_interrupted_is_among_the_next_receipts_as_unknown(lives, tmp_path):
    async def pay() -> None:
        """Pay."""
        with closing(sqlite3.connect(lives.journal)) as database:  # the journal as a crash now would leave it
            database.execute("VACUUM INTO ?", [str(tmp_path / "crashed.sqlite")])

    lives.run(0, lambda chat: chat.ask("Pay."), [call("Tools__pay"), "Paid."], apps=[pay])
    lives.journal = tmp_path / "crashed.sqlite"
    lives.run(100, sleep(10), ["I can't tell."], apps=[pay])
    [reply] = [event for event in lives.events if event.type == "reply"]
    assert [(receipt.tool, receipt.status) for receipt in reply.receipts] == [("Tools__pay", "unknown")]
    assert reply.answers and news(lives.model.requests[0], "restart")[0]["unknown"]


def test_the_planners_own_timer_outlasts_a_restart(lives):
    lives.run(0, send_and_leave("In a minute.", 5), [call("wait", seconds=60)])
    assert lives.idle_until == START + 61
    lives.run(30, sleep(60), ["Now."])
    assert [text for text, _ in lives.replies] == ["Now."]


def on_alerts(**more):
    watch = call("watch", id="alerts", app="Mail", wake="Mail", brief="Answer each alert.", **more)
    answer = when("trigger", [call("Mail__send", to="ops"), wait])
    return {"planner": when("user", [watch, say("Watching.")]), "Mail": answer}


def alert(seconds=60):
    async def body(chat):
        await chat.notify("Mail", "alert")
        await anyio.sleep(seconds)

    return body


@pytest.mark.parametrize("left_after", [60, 0.5], ids=["at rest", "at work"])
def test_an_executor_is_briefed_again_and_each_firing_is_acted_on_once(lives, left_after):
    lives.run(0, send_and_leave("Watch.", 10), on_alerts())
    assert lives.idle_until == float("inf")
    lives.run(100, alert(left_after), on_alerts())
    lives.run(200, sleep(60), on_alerts())
    lives.run(300, alert(), on_alerts())
    assert lives.mail.sent == [("ops", "")] * 2
    assert [line["type"] for line in news(lives.model.requests[0]) if line["type"] != "write"] == [
        "task",
        "trigger",
        "status",
    ]
    assert len(lives.model.requests) == 1


def test_an_amendment_to_a_task_is_in_its_new_briefing(lives):
    async def first(chat):
        await chat.ask("Watch.")
        await chat.ask("Be polite.")
        await anyio.sleep(10)

    script = on_alerts()
    amend = [call("amend", id="alerts", text="Be polite."), say("I will.")]
    lives.run(0, first, script | {"planner": lambda r: amend if "polite" in prompt_text(r) else script["planner"](r)})
    lives.run(100, alert(), script)
    assert news(lives.model.requests[0], "amendment") == [{"type": "amendment", "text": "Be polite."}]


def test_a_task_can_be_amended_and_cancelled_after_its_executor_is_gone(lives):
    lives.run(0, send_and_leave("Watch.", 10), on_alerts())
    amend = when("user", [call("amend", id="alerts", text="Be polite."), say("I will.")])
    lives.run(100, send_and_leave("Be polite.", 10), on_alerts() | {"planner": amend})
    lives.run(200, alert(), on_alerts())
    assert news(lives.model.requests[0], "amendment") and len(lives.mail.sent) == 1
    lives.run(300, lambda chat: chat.ask("Stop."), [[call("cancel", id="alerts"), say("Stopped.")]])
    assert lives.orders == []


def test_a_firing_whose_write_awaited_approval_at_a_restart_is_asked_about_once(lives):
    asked = []

    async def approve(approval):
        asked.append(approval.id)
        await anyio.sleep(20)
        approval.approve()

    def executor(request):
        return wait if news(request, "approval") else on_alerts()["Mail"](request)

    lives.run(0, send_and_leave("Watch.", 10), on_alerts())
    lives.run(100, alert(10), on_alerts(), policy=Policy())
    lives.run(200, sleep(100), on_alerts() | {"Mail": executor}, policy=Policy(), on_approval=approve)
    assert asked == ["approval-1"] and len(lives.mail.sent) == 1


@pytest.mark.parametrize(("skips", "calls"), [(False, 2), (True, 1)])
def test_an_executor_with_nothing_to_prepare_is_first_called_at_the_firing(lives, skips, calls):
    async def body(chat):
        await send_and_leave("Watch.", 10)(chat)
        await alert()(chat)

    lives.run(0, body, on_alerts(skip_preparation=skips))
    assert sum(request.agent != "planner" for request in lives.model.requests) == calls and len(lives.mail.sent) == 1


@pytest.mark.parametrize("trouble", ["fault", "stop", "time"])
def test_a_watch_outlasts_its_executor(lives, trouble):
    script, faults = on_alerts(), [ModelError("down", "request")] * (trouble == "fault")

    def executor(request):
        if faults and news(request, "trigger"):
            raise faults.pop()
        return script["Mail"](request)

    async def body(chat):
        await send_and_leave("Watch.", 10)(chat)
        await alert(0.5)(chat)
        if trouble == "stop":
            await chat.stop()
        await anyio.sleep(DAY)
        lives.mail.sent.clear()
        await alert()(chat)

    lives.run(0, body, script | {"Mail": executor}, limits=Limits(seconds=300))
    assert len(lives.mail.sent) == 1 and lives.replies[1:] == []


@pytest.mark.parametrize("ending", ["restart", "stop"])
def test_an_executors_own_order_fires_days_later_and_the_request_is_acknowledged_now(lives, ending):
    later = call("schedule", delay=3 * DAY, calls=[send("kim").model_dump()])
    script = {"planner": when("user", delegate("Mail", "Write")), "Mail": [[later, call("report", summary="Planned.")]]}

    async def body(chat):
        reply = await chat.ask("Write in three days.")
        assert (reply.text, reply.time) == ("Planned.", START + 2)
        if ending == "stop":
            await chat.stop()
            await anyio.sleep(4 * DAY)

    lives.run(0, body, script)
    lives.run(2 * DAY if ending == "restart" else 5 * DAY, sleep(2 * DAY), script)
    assert lives.mail.sent == [("kim", "")]
    if ending == "restart":
        assert news(lives.model.requests[0], "order")[0]["note"] == "Its executor had reported: Planned."


def test_an_order_whose_app_is_absent_waits_and_says_so(lives):
    lives.run(0, lambda chat: chat.orders.add(Schedule(id="bill", delay=1000, calls=[send("kim")])))
    lives.run(100, sleep(10), ["Mail is away."], apps=[])
    assert "Mail__send is not there" in news(lives.model.requests[0], "order")[0]["event"]
    lives.run(200, sleep(10), apps=[])
    assert lives.orders[0]["waits_for"] == ["Mail__send"] and not lives.model.requests
    lives.run(300, sleep(1000), lambda request: wait)
    assert lives.mail.sent == [("kim", "")]


def test_a_poll_notices_what_changed_while_no_process_ran(lives):
    class Shop:
        def __init__(self):
            self.items = [{"id": "old"}]

        @read
        async def list_items(self) -> list[dict[str, str]]:
            return self.items

    shop, watch = Shop(), Watch(fetch=PreparedCall(tool="Shop__list_items"), poll="1h")
    lives.run(0, lambda chat: chat.orders.add(watch), apps=[shop])
    shop.items.append({"id": "new"})
    lives.run(600, sleep(3600), [wait], apps=[shop])
    [trigger] = news(lives.model.requests[0], "trigger")
    assert trigger["matches"] == [{"at": "2027-01-15 09:00:00", "changes": [{"added": {"id": "new"}}]}]


def test_a_watch_journals_each_match_once_and_a_missed_firing_shows_them(lives):
    async def first(chat):
        await chat.orders.add(Watch(app="Mail", collect=True, for_seconds="1h"))
        for number in range(3):
            await chat.notify("Mail", f"reading {number}")

    lives.run(0, first)
    assert "reading" not in str(lives.entries("order")) and str(lives.entries("match/%")).count("reading") == 3
    lives.run(DAY, sleep(10), ["Too late."])
    assert len(news(lives.model.requests[0], "order")[0]["matches"]) == 3 and not lives.entries("match/%")


def test_a_watch_can_be_set_on_a_source_that_has_no_tools_and_has_never_notified(lives):
    async def body(chat):
        await chat.orders.add(Watch(app="Doorbell", calls=[send("kim")]))
        with pytest.raises(ToolError, match="The apps are: Mail, Doorbell"):
            await chat.orders.add(Watch(app="Dorbell"))
        await chat.notify("Doorbell", "ring")
        await chat.ask("Hello?")

    lives.run(0, body, ["Hello."], apps={"Mail": lives.mail, "Doorbell": []})
    assert len(lives.mail.sent) == 1 and "watched: Doorbell" in lives.model.requests[0].messages[0].content


@pytest.mark.parametrize("answer", ["deny", "approve", "approve after a restart", "invalid"])
def test_an_amendment_is_all_or_nothing(lives, answer):
    policy = Policy(allow=lambda write: write.args["to"] == "kim", timeout="1d")

    async def first(chat):
        await chat.orders.add(Schedule(id="daily", delay=100, every=100, times=3, calls=[send("kim")]))
        await anyio.sleep(150)
        if answer == "invalid":
            with pytest.raises(ToolError, match="Wrong changes"):
                await chat.orders.amend("daily", calls=[send("lee")], every=0)
            return
        await chat.orders.amend("daily", calls=[send("lee")])
        await anyio.sleep(100)
        if answer != "approve after a restart":
            getattr(chat.approvals[0], answer)()
        await anyio.sleep(5)

    async def second(chat):
        await anyio.sleep(1)
        for approval in chat.approvals:
            approval.approve()
        await anyio.sleep(600)

    lives.run(0, first, lambda request: wait, policy=policy)
    lives.run(160 if answer == "invalid" else 260, second, lambda request: wait, policy=policy)
    assert [to for to, _ in lives.mail.sent] == ["kim", "kim", "lee" if "approve" in answer else "kim"]


def test_an_order_refuses_a_placeholder(lives):
    async def body(chat):
        with pytest.raises(ToolError, match=r"nothing fills in \{\{ sender \}\}"):
            await chat.orders.add(Watch(app="Mail", calls=[send("{{ sender }}")]))

    lives.run(0, body)
    assert lives.orders == []


@pytest.mark.parametrize(("kind", "tries"), [("failed", [0, 0, 100]), ("unknown", [0, 100])])
def test_only_a_write_that_provably_had_no_effect_is_tried_again(lives, kind, tries):
    made = []

    async def pay() -> None:
        """Pay."""
        made.append(lives.now())
        if len(made) == 1:
            raise ToolError("The bank is busy.", kind)

    async def body(chat):
        await chat.orders.add(Schedule(every=100, times=2, calls=[PreparedCall(tool="Tools__pay")]))
        await anyio.sleep(300)

    lives.run(0, body, lambda request: wait, apps=[pay])
    assert made == tries


def test_work_that_nobody_asked_for_just_now_gets_fresh_limits(lives):
    async def body(chat):
        await chat.orders.add(Schedule(every="1h", brief="Check."))
        for _ in range(5):
            await anyio.sleep(3000)
            await alert(600)(chat)

    lives.run(0, body, lambda request: wait, limits=Limits(steps=2))
    assert len(lives.model.requests) == 10 and lives.replies == []


def test_the_limit_for_a_day_outlasts_a_restart_and_what_piled_up_is_counted_next_day(lives):
    def costly(request):
        return ModelReply(tool_calls=(wait,), usage=Usage(cost=1.0))

    async def first(chat):
        await chat.orders.add(Schedule(start="08:30", every="1h", brief="Check."))
        await anyio.sleep(4 * 3600)

    async def second(chat):
        refusal = await chat.ask("Hello?")
        assert "limit of cost for a day" in refusal.text and not lives.model.requests
        await anyio.sleep(12 * 3600)

    lives.run(0, first, costly, limits=Limits(cost_per_day=2))
    assert len(lives.model.requests) == 2 and lives.idle_until == START + 4.5 * 3600
    assert lives.replies == [
        ("Today's limit of cost is reached. Work that needs a model waits until 2027-01-16 00:00:00.", ())
    ]
    lives.run(4 * 3600 + 5, second, costly, limits=Limits(cost_per_day=2))
    assert [trigger["count"] for trigger in news(lives.model.requests[0], "trigger")] == [14]


def test_a_flood_reaches_the_planner_whole(lives):
    async def body(chat):
        for number in range(250):
            chat.notify("Mail", f"reading {number}")
        await anyio.sleep(60)

    lives.run(0, body, lambda request: wait)
    assert sum(len(news(request, "notification")) for request in lives.model.requests) == 250


def test_receipts_outlast_the_ledger_and_a_cut_is_told(lives, monkeypatch):
    monkeypatch.setattr(gate, "LEDGER_SIZE", 3)
    monkeypatch.setattr(user_channel, "MAX_RECEIPTS", 5)
    writes = [call("Mail__send", to=str(number)) for number in range(7)]
    reply = lives.run(0, lambda chat: chat.ask("Send."), [writes, "Sent."])
    assert (len(reply.receipts), reply.text) == (5, "Sent. (2 earlier writes are not among the receipts.)")


def test_a_hook_sees_a_conversations_message_and_its_refusal_is_the_answer(lives):
    class Guard(Hook):
        def on_message(self, ctx, sender, recipient, message):
            if sender == "user":
                raise Refused("not today")

    reply = lives.run(0, lambda chat: chat.ask("Hello?"), hooks=[Guard()])
    assert (reply.status, reply.text, lives.model.requests) == ("failed", "Refused: not today", [])


@pytest.mark.parametrize(("writes", "text"), [(False, "Done."), (True, "A restart interrupted this work")])
def test_a_code_planners_plan_runs_again_only_if_that_repeats_nothing(lives, writes, text):
    async def plan(ctx):
        if writes:
            await ctx.call("Mail__send", {"to": "kim"})
        await anyio.sleep(10)
        return "Done."

    team = Team(CodePlanner(plan, apps="*"))
    id = lives.run(0, send_and_leave("Go."), team=team)
    lives.run(100, sleep(60), team=team)
    [(said, answers)] = lives.replies
    assert said.startswith(text) and answers == (id,) and len(lives.mail.sent) == writes


@pytest.mark.slow
def test_the_journal_stops_growing(lives, monkeypatch):
    for name, value in [
        ("writes.gate.LEDGER_SIZE", 10),
        ("agents.history.MAX_MESSAGES", 12),
        ("context.mailbox.MAX_QUIET", 5),
    ]:
        monkeypatch.setattr(f"onbeat.teams.{name}", value)

    async def first(chat):
        await chat.orders.add(Schedule(every="1d", calls=[remind("Tea.")], wake="me"))
        await chat.orders.add(Schedule(every="1d", calls=[send("kim")], wake="Mail", brief="Check."))

    async def a_month(chat):
        for _ in range(30):
            await alert(DAY)(chat)

    sizes = []
    lives.run(0, first, lambda request: wait)
    for month in range(3):
        lives.run(1 + month * 30 * DAY, a_month, lambda request: wait)
        sizes.append(len(lives.entries("%")))
    assert len(lives.mail.sent) == 91 and max(sizes) < 60
