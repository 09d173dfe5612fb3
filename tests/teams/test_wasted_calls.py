"""No call is made, and no time is lost, where there is nothing to decide."""

import pytest
from office import START, WAIT, Office, after, call, delegate, lines, prepared, send, task

from onbeat.evaluation import evaluate
from onbeat.models import ModelSpec, ScriptedModel
from onbeat.models.pace import remember_latency
from onbeat.protocols import Trace
from onbeat.teams import Executor, FastDeep, Planner, Step, Team, default_router, preset

REPORT = call("report", summary="Sent.")


def pair(fast, deep, executors=None, **settings):
    """A planner whose quick model hands the request up to a 45 s one."""
    fast, deep = ScriptedModel([call("hand_up"), *fast], latency=2), ScriptedModel(deep, latency=45)
    staff = ScriptedModel(executors or {}, latency=2)
    return Team(Planner(FastDeep(fast, deep)), Executor.per_app(staff), **settings), fast, staff


def test_the_quick_model_says_goodbye_and_the_deep_one_reads_a_look_up():
    plan = [delegate(task("Mail")), WAIT]
    assert Office().play(pair(["Sent."], [plan], {"Mail": [[send("hi"), REPORT]]})[0]).said == [(51, "Sent.")]
    assert Office().play(pair([], [plan, "None."], {"Mail": [REPORT]})[0]).said == [(94, "None.")]


def test_the_report_of_a_timed_write_does_not_wait_behind_a_deep_call():
    plan = [delegate(task("Mail", "a")), delegate(task("Shop", "b")), WAIT]
    staff = {"Mail": [[call("schedule", delay=10, calls=prepared(send("hi"))), REPORT]], "Shop": [REPORT]}
    office = Office().play(pair(["Sent."], [plan, WAIT], staff)[0], until=90)
    assert (office.sent, office.said) == ([(57, "hi")], [(59, "Sent.")])


def test_a_task_that_follows_a_timed_write_is_urgent():
    plan = [delegate(task("Mail", "a"), task("Shop", "b", after=["a"])), WAIT]
    staff = {"Mail": [[call("schedule", delay=200, calls=prepared(send("hi"))), REPORT]], "Shop": [REPORT]}
    team, _, model = pair(["Done."], [plan], staff)
    Office().play(team)
    assert [lines(request, "status")[0].get("reply_within") for request in model.requests] == [None, 20]


def test_an_answer_is_not_held_for_a_watchs_executor():
    watch = call("watch", id="w", app="Mail", times=1, wake="Mail", brief="Reply.")
    plan = [watch, call("schedule", start="task", delay=100), WAIT]
    office = Office()
    office.at(99, office.mail_arrives, "news")
    office.play(
        pair([call("message_user", text="One."), WAIT], [plan], {"Mail": [WAIT, after(5, REPORT)]})[0], until=105
    )
    assert office.said == [(102, "One.")]


def test_an_answer_that_was_held_is_retried_by_the_quick_model():
    answer = call("message_user", text="Started.")
    team, *_ = pair([answer], [[delegate(task("Mail")), answer]], {"Mail": [after(500, REPORT)]})
    assert Office().play(team, until=200).said == [(49, "Started.")]


def test_a_quiet_task_wakes_the_planner_only_if_it_fails_or_is_the_last():
    def wakings(status):
        staff = {"Mail": [call("report", summary="So.", status=status)], "Shop": [after(30, REPORT)]}
        plan = [delegate(task("Mail", "a"), quiet=True), delegate(task("Shop", "b"), quiet=True), WAIT]
        model = ScriptedModel({"planner": lambda request: WAIT if request.messages[2:] else plan, **staff})
        return [start for _, start, *_ in Office().play(preset("routed", model)).calls("planner")]

    assert (wakings("done"), wakings("failed")) == ([0, 30], [0, 0, 30])


def test_a_watchs_last_report_does_not_wake_a_planner_that_has_answered():
    watch = call("watch", id="w", app="Mail", for_seconds=100, wake="Mail", brief="Reply.")
    model = ScriptedModel({"planner": [[watch, WAIT], "Replied."], "Mail": [WAIT, [send("hi"), REPORT]]}, latency=1)
    office = Office()
    office.at(50, office.mail_arrives, "news").play(preset("routed", model))
    assert (office.said, len(office.messages("report"))) == ([(52, "Replied.")], 1)


def test_an_order_that_fires_at_once_does_not_wake_an_executor_that_has_reported():
    staff = [[call("schedule", calls=prepared(send("hi"))), REPORT]]
    model = ScriptedModel({"planner": [[delegate(task("Mail")), WAIT], "Sent."], "Mail": staff}, latency=1)
    assert Office().play(preset("routed", model)).said == [(3, "Sent.")]


def triggers(office, *first, latency=1):
    model = ScriptedModel(lambda request: WAIT if request.messages[2:] else [*first, WAIT], latency=latency)
    office.play(preset("single-timed", model))
    return [line["matches"] for request in model.requests for line in lines(request, "trigger")]


@pytest.mark.parametrize(
    ("change", "by_hand"),
    [
        (lambda items: items.append({"item_id": "id1", "price": 1}), 0),
        (lambda items: items.clear(), 0),
        (lambda items: items[0].update(price=9), 1),
    ],
)
def test_a_watch_does_not_fire_on_the_teams_own_writes(change, by_hand):
    async def take_effect(tool, args):
        if tool == "Shop__buy":
            change(office.items)

    office = Office()
    office.before_call = take_effect
    watch = call("watch", fetch={"tool": "Shop__list"}, poll=5, for_seconds=60)
    assert len(triggers(office, watch, call("Shop__buy", item_id="pen"))) == by_hand


def test_a_watch_does_not_fire_when_its_search_finds_nothing_new():
    office = Office()
    office.at(10, office.mail_arrives, "spam").at(20, office.mail_arrives, "the lease")
    [[match]] = triggers(office, call("watch", app="Mail", fetch={"tool": "Mail__search", "args": {"query": "lease"}}))
    assert match["changes"] == [{"added": {"mail_id": "m2", "text": "the lease"}}]


def test_a_first_fetch_shows_only_the_records_from_its_start_on():
    def arrive():
        office.mail.append({"mail_id": "new", "timestamp": START + 10})
        office.notify("new mail")

    office = Office()
    office.mail.append({"mail_id": "old", "timestamp": START - 500})
    watch = call("watch", app="Mail", start="task", fetch={"tool": "Mail__list"})
    model = ScriptedModel(lambda request: WAIT if request.messages[2:] else [watch, WAIT], latency=30)
    office.at(10, arrive).play(preset("single-timed", model).without("interrupts"))
    [[match]] = [line["matches"] for request in model.requests for line in lines(request, "trigger")]
    assert [change["added"]["mail_id"] for change in match["changes"]] == ["new"]


def test_the_monitor_sees_old_requests_the_teams_writes_and_its_orders():
    first = [send("hi"), call("schedule", id="later", delay=500, brief="Chase ann."), call("message_user", text="Ok.")]
    model = ScriptedModel(lambda request: "Ok." if request.messages[2:] else first)
    monitor = ScriptedModel([call("sort", urgent=[], later=[])])
    office = Office()
    for number in range(1, 9):
        office.at(number, office.user_says, f"Request {number}.")
    office.at(50, office.mail_arrives, "news").play(Team(Planner(model, apps="*"), monitor=monitor), until=60)
    shown = lines(monitor.requests[0])
    assert shown[0]["text"] == "Please do it." and shown[-1]["orders"][0]["brief"] == "Chase ann."
    assert {"text": "hi"} in [line.get("args") for line in shown]


def first_status(trace):
    return next(trace.prompts())[0].routing


def test_a_prior_is_the_modelled_latency_unless_the_team_gives_its_own(tmp_path):
    priors = []
    for number, settings in enumerate([{}, {"deep_seconds": 7}]):
        models = FastDeep("rehearsal/2s", ModelSpec(name="rehearsal/9s", latency="50s"), **settings)
        [row] = evaluate(Team(Planner(models, apps="*")), "builtin:time", limit=1, out=tmp_path / str(number)).rows
        routing = first_status(Trace.load(tmp_path / str(number) / row.trace))
        priors.append((routing["fast_seconds"], routing["deep_seconds"]))
    assert priors == [(2, 50), (2, 7)]


def test_a_measured_models_prior_is_what_the_process_has_seen():
    deep = ModelSpec(name="seen/before")
    for seconds in (8, 9, 10):
        remember_latency(deep, seconds)
    model = ScriptedModel(["Hello."])
    office = Office().play(Team(Planner(FastDeep(model, deep))), resolve=lambda spec: model)
    assert [(each.tier, each.routing["deep_seconds"]) for each in office.of("call_started")] == [("deep", 10)]


@pytest.mark.parametrize(
    ("access", "offered"), [("open", ["Shop__list"]), ("typed", ["Shop__list"]), ("benchmark", [])]
)
def test_executors_can_read_a_shared_app_unless_the_benchmark_forbids_it(access, offered):
    model = ScriptedModel({"planner": [[delegate(task("Mail")), WAIT], "Ok."], "Mail": [REPORT]})
    Office({"Shop": access}).play(preset("routed", model).replace(shared_apps=["Shop"]))
    planner, mail, _ = ([tool.name for tool in request.tools if tool.app == "Shop"] for request in model.requests)
    assert (planner, mail) == ([], offered)


def test_a_notification_waits_for_the_plan_whose_watch_may_take_it():
    def steps(*plan):
        office = Office()
        office.at(5, office.mail_arrives, "news")
        office.play(preset("routed", ScriptedModel([[*plan, WAIT], WAIT], latency=8)), until=60)
        return [start for _, start, *_ in office.calls("planner")], office.sent

    assert steps(call("watch", app="Mail", start="task", calls=prepared(send("hi")))) == ([0], [(8, "hi")])
    assert steps() == ([0, 8], [])


def test_a_cancelled_task_is_not_shown_as_open():
    watch = call("watch", id="w", app="Mail", wake="Mail", brief="Tell me.")
    planner = [[watch, delegate(task("Shop")), WAIT], [call("cancel", id="w")], "Done."]
    model = ScriptedModel({"planner": planner, "Mail": [WAIT], "Shop": [REPORT]}, latency=1)
    Office().play(preset("routed", model))
    last = [request for request in model.requests if request.agent == "planner"][-1]
    assert not lines(last, "status")[-1].get("open_tasks")


def test_a_cancel_on_older_information_does_not_hold_the_answer():
    watch = call("watch", id="w", app="Mail", wake="me")
    planner = [[watch, delegate(task("Shop")), WAIT], [call("cancel", id="w"), WAIT], "Done."]
    office = Office()
    office.at(25, office.mail_arrives, "news")
    office.play(preset("routed", ScriptedModel({"planner": planner, "Shop": [REPORT]}, latency=10)))
    assert office.said == [(35, "Done.")]


def test_a_deep_call_that_would_lose_to_its_racer_is_not_made():
    def tier(deep_seconds):
        return default_router(Step("planner", True, "report", 20, 5, deep_seconds)).tier

    assert (tier(17), tier(19)) == ("deep", "fast")
