import json
from collections import defaultdict

import anyio
import pytest
from office import START, WAIT, Office, after, call, delegate, errors, lines, prepared, send, task

from onbeat.models import ScriptedModel
from onbeat.protocols import ModelError, ToolError
from onbeat.teams import Executor, On, Planner, PreparedCall, Schedule, Team, Watch, preset

MAIL = {"tool": "Mail__list"}
PING = prepared(send("ping"))


def alone(*steps, office=None, latency=7, **host):
    """One agent that holds every app. When its steps run out, it waits."""
    queue = list(steps)
    model = ScriptedModel(lambda request: queue.pop(0) if queue else WAIT, latency=latency)
    return (office or Office()).play(Team(Planner(model, apps="*")), **host), model.requests


def times(office):
    return [time for time, _ in office.sent]


def mails(*seconds, office=None):
    office = office or Office()
    for second in seconds:
        office.at(second, office.mail_arrives, f"mail at {second}")
    return office


def triggers(requests):
    return [line for request in requests for line in lines(request, "trigger")]


@pytest.mark.parametrize("latency", [1, 40])
@pytest.mark.parametrize(("start", "due"), [("task", 60), ("now", 60), ("07:01:00", 120), ("2024-10-15 07:02:00", 180)])
def test_thinking_time_never_shifts_an_offset(start, due, latency):
    office, _ = alone([call("schedule", start=start, delay=60, calls=PING), WAIT], latency=latency)
    assert times(office) == [due]


def test_offsets_from_a_receipt_a_notification_and_another_order():
    office, _ = alone(
        [send("first"), call("schedule", id="a", start="last_write", delay=30, calls=PING), WAIT],
        [
            call("schedule", start="notice#1", delay=100, calls=prepared(send("after mail"))),
            call("schedule", start="write#1", delay=50, calls=prepared(send("after first"))),
            call("schedule", start="a", delay=5, calls=prepared(send("after ping"))),
            WAIT,
        ],
        office=mails(10),
    )
    assert office.sent == [(7, "first"), (37, "ping"), (42, "after ping"), (57, "after first"), (110, "after mail")]


def test_a_repeat_does_not_drift_when_its_calls_are_slow():
    office = Office()
    office.before_call = lambda tool, args: anyio.sleep(4)
    alone([call("schedule", delay=30, every=30, times=4, calls=PING), WAIT], office=office)
    assert times(office) == [30, 60, 90, 120]
    assert office.orders() == ["set", *["fired"] * 4, "ended"]


@pytest.mark.parametrize(
    ("until", "expected"),
    [({"for_seconds": 90}, [30, 60, 90]), ({"stop_on": {"app": "Mail", "match": "ann"}}, [30, 60])],
)
def test_a_repeat_ends_at_a_time_or_an_event(until, expected):
    office, _ = alone([call("schedule", delay=30, every=30, calls=PING, **until), WAIT], office=mails(75))
    assert times(office) == expected


def test_an_event_during_thinking_stops_the_order_that_it_was_meant_to_stop():
    order = call("schedule", delay=30, calls=PING, stop_on={"app": "Mail"})
    office, _ = alone([order, WAIT], office=mails(3))
    assert (office.sent, office.orders()) == ([], ["set", "ended"])


@pytest.mark.parametrize("reset_on", [{"app": "Mail"}, {"tool": "Shop__buy"}])
def test_a_resettable_timer_runs_from_the_last_of_a_series(reset_on):
    buy = call("watch", app="Mail", calls=prepared(call("Shop__buy", item_id="pen")))
    office, _ = alone([buy, call("schedule", delay=60, reset_on=reset_on, calls=PING), WAIT], office=mails(40, 90))
    assert office.sent == [(40, "pen"), (90, "pen"), (150, "ping")]


def test_a_watch_fires_on_each_match_with_overlapping_delays_and_no_model_call():
    office = mails(20, 30, 100)
    office.at(25, office.mail_arrives, "decoy", "bob")
    _, requests = alone(
        [call("watch", app="Mail", match="ANN", delay=45, for_seconds=60, calls=PING), WAIT], office=office
    )
    assert times(office) == [65, 75]
    assert [line["text"] for line in lines(requests[1], "notification")] == ["new mail from ann", "new mail from bob"]


def test_a_watch_catches_an_event_that_came_while_it_was_being_thought_of():
    model = ScriptedModel([[call("watch", app="Mail", calls=PING), WAIT]], latency=20)
    office = mails(5).play(Team(Planner(model, apps="*")).without("interrupts"))
    assert (times(office), len(model.requests)) == ([20], 1)


def test_a_woken_agent_is_handed_only_the_new_items():
    office = mails(30)
    office.mail = [{"mail_id": "old", "text": "old"}]
    _, requests = alone([call("watch", app="Mail", fetch=MAIL, brief="Answer it."), WAIT], office=office)
    (trigger,) = triggers(requests)
    assert trigger["brief"] == "Answer it."
    assert trigger["matches"][0]["changes"] == [{"added": {"mail_id": "m2", "text": "mail at 30"}}]


def test_polling_finds_silent_changes():
    office = Office()
    office.at(31, office.items[0].update, {"price": 1}).at(61, office.items.append, {"item_id": "ink"})
    office.at(91, office.items.pop, 0)
    _, requests = alone(
        [call("watch", fetch={"tool": "Shop__list"}, poll=5, for_seconds=100), WAIT], office=office, latency=1
    )
    assert [(match["at"][-5:], match["changes"]) for line in triggers(requests) for match in line["matches"]] == [
        ("00:31", [{"changed": {"item_id": "pen", "price": 1}, "was": {"price": 2}}]),
        ("01:01", [{"added": {"item_id": "ink"}}]),
        ("01:31", [{"removed": {"item_id": "pen", "price": 1}}]),
    ]


def test_a_poll_that_begins_late_shows_its_baseline():
    _, requests = alone([call("watch", fetch={"tool": "Shop__list"}, poll=5, for_seconds=60), WAIT], latency=20)
    assert lines(requests[1], "baseline")[0]["result"] == [{"item_id": "pen", "price": 2}]


def test_a_quorum_fires_once_on_the_nth_match():
    office, _ = alone([call("watch", app="Mail", count=3, calls=PING), WAIT], office=mails(10, 20, 30, 40, 50, 60))
    assert times(office) == [30]


@pytest.mark.parametrize("arrivals", [(), (10, 50)])
def test_a_window_hands_over_what_it_collected_even_if_nothing(arrivals):
    watch = call("watch", app="Mail", fetch=MAIL, collect=True, for_seconds=120, start="task")
    _, requests = alone([watch, WAIT], office=mails(*arrivals))
    (trigger,) = triggers(requests)
    assert (trigger["due"][-8:], len(trigger["matches"]), len(requests)) == ("07:02:00", len(arrivals), 2)


@pytest.mark.parametrize(
    ("order", "problem"),
    [
        (call("schedule", delay=5, calls=prepared(call("Mail__send", body="x"))), 'Its parameters: {"text"'),
        (call("schedule", delay=5, calls=prepared(call("Mail__sned", text="x"))), "Did you mean Mail__send"),
        (call("schedule", start="write#9", calls=PING), "names no moment"),
        (call("schedule", times=3, calls=PING), "times needs every"),
        (call("watch", app="Fax"), "no app 'Fax'"),
        (call("watch", poll=5), "poll needs fetch"),
        (call("watch", app="Mail", fetch=PING[0]), "must be a read"),
        (call("watch", app="Mail", wake="nobody"), "wake must be"),
    ],
)
def test_a_wrong_order_is_refused_when_it_is_set(order, problem):
    office, requests = alone(order)
    assert problem in errors(requests[1])[0]
    assert not office.orders()


def test_a_call_that_fails_on_firing_stops_the_rest_and_wakes_the_owner():
    async def break_down(tool, args):
        if args.get("text") == "two":
            raise ToolError("Mailbox full.")

    office = Office()
    office.before_call = break_down
    first = call("schedule", id="a", delay=30, calls=prepared(send("one"), send("two"), send("three")))
    _, requests = alone([first, call("schedule", id="b", start="a", calls=PING), WAIT], office=office)
    news = lines(requests[1], "order")[0]
    assert (news["error"], len(news["not_done"]), office.sent) == ("Mailbox full.", 2, [(30, "one")])
    assert office.orders("b") == ["set", "cancelled"]


def test_orders_are_listed_amended_and_cancelled_by_the_model():
    office, requests = alone(
        [call("schedule", id="a", delay=60, calls=PING), call("schedule", id="b", delay=70, calls=PING)],
        [call("amend", id="a", changes={"delay": 90, "calls": prepared(send("pong"))}), call("cancel", id="b"), WAIT],
    )
    assert [(o["id"], o["next"][-8:]) for o in lines(requests[1], "status")[0]["orders"]] == [
        ("a", "07:01:00"),
        ("b", "07:01:10"),
    ]
    assert office.sent == [(90, "pong")]


def test_an_amended_watch_does_not_fire_again_for_old_events():
    office = mails(20, 100)
    office.at(50, lambda: office.run.orders.amend("w", calls=[{"tool": "Mail__send", "args": {"text": "pong"}}]))
    alone([call("watch", id="w", app="Mail", calls=PING), WAIT], office=office)
    assert office.sent == [(20, "ping"), (100, "pong")]


def test_orders_from_python():
    ping = [PreparedCall(tool="Mail__send", args={"text": "ping"})]
    office, listed = mails(50, 200), []
    office.at(10, lambda: office.run.orders.add(Schedule(id="tick", every="30s", calls=ping, stop_on=On(app="Mail"))))
    office.at(100, lambda: office.run.orders.add(Watch(id="eye", app="Mail", calls=ping)))
    office.at(110, lambda: listed.extend(office.run.orders.list())).at(120, lambda: office.run.orders.cancel("eye"))
    alone(office=office)
    assert times(office) == [10, 40]
    assert [(order["id"], order["owner"]) for order in listed] == [("eye", "planner")]


def test_one_reply_sets_a_watch_and_briefs_an_executor_that_acts_with_no_hop_and_no_wait_for_its_call_in_flight():
    watch = call("watch", id="w", app="Mail", fetch=MAIL, for_seconds=120, wake="Mail", brief="Reply OK to Ann.")
    reply = [call("Mail__reply", mail_id="m1", text="OK"), call("report", summary="Replied.")]
    script = {"planner": [[watch, WAIT], WAIT, "All done."], "Mail": [[call("Mail__search", query="Ann"), WAIT], reply]}
    model = ScriptedModel(script, latency=20)
    office = mails(31).play(preset("routed", model))
    model.assert_done()
    assert office.sent == [(51, "OK")]
    assert [start for _, start, *_ in office.calls("planner")] == [0, 51, 120]
    assert office.messages("progress")[0].receipts[0].tool == "Mail__reply"
    assert [report.summary for report in office.messages("report")] == [
        "The watch has ended. The last report was: Replied."
    ]


def test_an_executors_report_waits_for_its_orders_and_lists_their_writes():
    work = [call("schedule", start="task", delay=90, calls=PING), call("report", summary="Sent at 90 s.")]
    model = ScriptedModel({"planner": [[delegate(task("Mail")), WAIT], "Done."], "Mail": [work]}, latency=5)
    office = Office().play(preset("routed", model))
    assert (office.sent, office.said) == ([(90, "ping")], [(95, "Done.")])
    assert office.messages("report")[0].receipts[0].order == "order#1"


@pytest.mark.parametrize(("status", "said"), [("done", (7, "Sent.")), ("failed", (9, "It failed."))])
def test_a_message_can_be_prepared_to_follow_a_task_that_goes_well(status, said):
    tell = call("schedule", start="t", calls=[{"tool": "message_user", "args": {"text": "Sent."}}])
    script = {
        "planner": [[delegate(task("Mail")), tell, WAIT], "It failed."],
        "Mail": [after(3, call("report", summary="", status=status))],
    }
    assert Office().play(preset("routed", ScriptedModel(script, latency=2))).said == [said]


def test_cancelling_a_task_cancels_its_orders():
    script = {
        "planner": [[delegate(task("Mail")), call("wait", seconds=30)], [call("cancel", id="t"), WAIT]],
        "Mail": [[call("schedule", delay=90, calls=PING), WAIT]],
    }
    office = Office().play(preset("routed", ScriptedModel(script)))
    assert (office.sent, office.orders()) == ([], ["set", "cancelled"])


def test_switched_off_there_are_no_order_tools():
    model = ScriptedModel(["Hello."])
    Office().play(Team(Planner(model), Executor.per_app(model)).without("standing_orders"))
    assert not {"schedule", "watch"} & {tool.name for tool in model.requests[0].tools}
    assert "standing orders" not in model.requests[0].messages[0].content


def test_an_amendment_during_a_firing_waits_for_it_and_repeats_nothing():
    office = Office()
    office.before_call = lambda tool, args: anyio.sleep(4)
    office.at(32, lambda: office.run.orders.amend("a", every=100))
    alone([call("schedule", id="a", delay=30, every=30, times=2, calls=PING), WAIT], office=office)
    assert times(office) == [30, 130]


def test_the_planner_is_told_of_orders_that_ended_with_a_broken_executor():
    script = {
        "planner": [[delegate(task("Mail")), WAIT], "It failed."],
        "Mail": [call("schedule", delay=90, calls=PING), ModelError("down")],
    }
    (report,) = Office().play(preset("routed", ScriptedModel(script))).messages("report")
    assert report.summary.endswith("cancelled with it: 90 s after now: Mail__send.")


class Notebook:
    def __init__(self):
        self.pages = defaultdict(dict)

    def put(self, kind, key, value):
        self.pages[kind][key] = json.loads(json.dumps(value))

    def delete(self, kind, key):
        self.pages[kind].pop(key, None)

    def load(self, kind):
        return dict(self.pages[kind])


@pytest.mark.parametrize(
    ("back_at", "missed", "expected"),
    [(80, "ask", [90, 120]), (100, "ask", [100, 120]), (200, "fire", [200, 210]), (200, "skip", [200])],
)
def test_a_repeat_goes_on_after_a_restart(back_at, missed, expected):
    journal = Notebook()
    before, _ = alone([call("schedule", delay=30, every=30, times=4, calls=PING), WAIT], journal=journal, until=70)
    later, _ = alone(journal=journal, begin=back_at, request=None, missed=missed)
    assert (times(before), times(later)) == ([30, 60], expected)
    assert not journal.load("order")


def test_a_timer_can_start_from_a_write_that_is_yet_to_come():
    buy = call("watch", app="Mail", calls=prepared(call("Shop__buy", item_id="pen")))
    office, _ = alone([buy, call("schedule", start="Shop__buy", delay=30, calls=PING), WAIT], office=mails(100))
    assert office.sent == [(100, "pen"), (130, "ping")]


def test_old_items_that_move_onto_the_page_and_the_teams_own_messages_are_no_news():
    office = Office()
    items = [("old", -9000, "long ago"), ("ours", 7, "ping"), ("theirs", 30, "hello")]
    records = [{"mail_id": id, "timestamp": START + at, "text": text} for id, at, text in items]
    office.at(30, office.mail.extend, records).at(30, office.notify, "new mail")
    _, requests = alone([send("ping"), call("watch", app="Mail", fetch=MAIL), WAIT], office=office)
    assert triggers(requests)[0]["matches"][0]["changes"] == [{"added": records[2]}]


@pytest.mark.parametrize("turns", range(12))
def test_no_order_of_a_reply_outlives_a_cancel_in_the_same_instant(turns):
    async def cancel():
        for _ in range(turns):
            await anyio.lowlevel.checkpoint()
        office.run.cancel()

    reply = [*(call("schedule", delay=10, calls=prepared(send(text))) for text in "ab"), WAIT]
    office = Office().at(5, cancel)
    office.play(Team(Planner(ScriptedModel([after(5, reply)]), apps="*")))
    assert office.sent == []
