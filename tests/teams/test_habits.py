"""What real models do that stand-ins don't. None of it may lose an answer or a write."""

import json
import logging

import pytest
from office import WAIT, Office, after, call, delegate, lines, prepared, send, task

from onbeat.models import ScriptedModel
from onbeat.protocols import ModelError, ModelReply
from onbeat.teams import FastDeep, Planner, Team, preset


def saying(text, *calls):
    return ModelReply(content=text, tool_calls=calls)


def play(shape, script, office=None, **options):
    model = ScriptedModel(script, latency=1)
    office = (office or Office()).play(preset(shape, model), **options)
    model.assert_done()
    office.requests = model.requests
    return office


@pytest.mark.parametrize("shape", ["routed", "single-batch", "single-timed"])
@pytest.mark.parametrize("wait", [WAIT, call("wait", seconds=0), call("wait", seconds=None)])
@pytest.mark.parametrize("text", ["It is 4.", "The wait is four minutes.", "Il est quatre heures."])
def test_an_answer_beside_wait_reaches_the_user(shape, wait, text):
    assert play(shape, [saying(text, wait)]).said == [(1, text)]


def test_an_answer_beside_a_write_and_wait_follows_the_write():
    office = play("single-timed", [saying("Sent.", send("hi"), WAIT)])
    assert (office.sent, office.said) == ([(1, "hi")], [(1, "Sent.")])


def test_an_executors_text_beside_wait_is_its_report():
    office = play("routed", {"planner": [[delegate(task("Mail")), WAIT], "Ok."], "Mail": [saying("No mail.", WAIT)]})
    assert [(each.status, each.summary) for each in office.messages("report")] == [("done", "No mail.")]


@pytest.mark.parametrize("text", ["I’ll wait for Ann's email.", "Waiting for her reply.", "She hasn't written yet."])
def test_a_remark_about_waiting_does_not_end_the_turn(text):
    office = Office()
    office.at(50, office.mail_arrives, "hi")
    assert play("single-batch", [saying(text, WAIT), "She wrote."], office).said == [(51, "She wrote.")]


def test_text_beside_wait_after_a_notification_is_asked_about_once():
    office = Office()
    for seconds in (10, 20, 30):
        office.at(seconds, office.mail_arrives, "hi")
    script = [WAIT, saying("That is spam.", WAIT), WAIT, saying("Spam again.", WAIT), "Ann wrote."]
    assert play("single-batch", script, office).said == [(31, "Ann wrote.")]


def test_text_beside_wait_is_not_sent_while_an_order_is_open():
    script = [saying("On it.", call("schedule", delay=60, calls=prepared(send("hi"))), WAIT), "Sent."]
    assert play("single-timed", script).said == [(61, "Sent.")]


@pytest.mark.parametrize(
    "text", ["I'll look that up first.", "Sure! Let me check the inbox:", "Got it. I will now send it.", "Searching…"]
)
def test_an_announcement_is_neither_a_report_nor_an_answer(text):
    planner = [text, [delegate(task("Mail")), WAIT], "Sent."]
    office = play("routed", {"planner": planner, "Mail": [text, [send("hi"), call("report", summary="Sent.")]]})
    assert (office.sent, office.said) == ([(4, "hi")], [(5, "Sent.")])


@pytest.mark.parametrize(
    "text",
    [
        "There are two. Let me know which one you want.",
        "I'll remember that.",
        "I need to check with you: which one?",
        "Once you confirm, I'll send it.",
        "I said I'll look it up, and I did. It is 4.",
    ],
)
def test_an_answer_that_only_sounds_like_an_announcement_costs_no_call(text):
    assert play("routed", [text]).said == [(1, text)]


def test_an_executor_that_only_ever_announces_has_not_done_its_task():
    office = play("routed", {"planner": [[delegate(task("Mail")), WAIT], "No."], "Mail": ["I'll check."] * 2})
    assert [each.status for each in office.messages("report")] == ["partial"]


def filled(tool_call, request, blank):
    """The call with every field that it leaves out filled in, as a strict schema forces a model to."""

    def fill(given, schema):
        if "items" in schema:
            return [fill(item, schema["items"]) for item in given or ()]
        if "properties" in schema and (given or blank is not None):
            return {name: fill((given or {}).get(name), own) for name, own in schema["properties"].items()}
        zeros = {"string": "", "number": 0, "integer": 0, "boolean": False, "object": {}}
        return given if given is not None else zeros.get(schema.get("type"), {}) if blank == "zero" else blank

    schema = next(tool.parameters for tool in request.tools if tool.name == tool_call.name)
    return call(tool_call.name, **fill(tool_call.args, schema))


def as_text(tool_call, request, _):
    return call(
        tool_call.name, **{k: json.dumps(v) if type(v) in (list, dict) else v for k, v in tool_call.args.items()}
    )


@pytest.mark.parametrize(("habit", "blank"), [(filled, None), (filled, "zero"), (filled, ""), (as_text, None)])
def test_every_runtime_tool_reads_fillers_and_json_text_as_they_were_meant(habit, blank):
    def played(change):
        def step(*calls):
            return lambda request: [change(each, request, blank) for each in calls]

        script = {
            "planner": [
                step(delegate(task("Shop", "a"), task("Mail", "b", after=["a"], facts={"left": 0})), WAIT),
                step(call("answer", id="b", text="Yes."), WAIT),
                step(call("watch", id="w", app="Mail", calls=prepared(send("seen"))), call("message_user", text="Ok.")),
            ],
            "Shop": [step(call("report", summary="Pens cost 2."))],
            "Mail": [
                step(call("ask", text="Now?")),
                step(call("schedule", delay=30, calls=prepared(send("hi"))), call("report", summary="Sent.")),
            ],
        }
        office = Office()
        play("routed", script, office.at(100, office.mail_arrives, "news"))
        return office.sent, office.said, office.messages("delegate")

    plain = played(lambda each, *_: each)
    assert plain[0] == [(34, "hi"), (100, "seen")] and plain[2][1].facts == {"left": 0, "a": "Pens cost 2."}
    assert played(habit) == plain


ORDER = {"id": "o", "start": "now", "delay": 60, "every": 100, "times": 2, "calls": prepared(send("hi"))}


@pytest.mark.parametrize(
    ("changes", "times"),
    [
        ({"delay": 90}, [90, 190]),
        ({**ORDER, "wake": "", "delay": 90}, [90, 190]),
        (ORDER, [60, 160]),
        ({"delay": 90, "calls": [], "id": ""}, [90, 190]),
        ({"times": 3, "delay": 0, "every": None, "brief": "", "stop_on": {}, "start": ""}, [60, 160, 260]),
        ({"times": 3, "every": 0, "for_seconds": 0, "poll": None}, [60, 160, 260]),
        (json.dumps({"delay": 90}), [90, 190]),
        ({"start": "now"}, [70, 170]),
        ({"start": "now", "delay": 60}, [70, 170]),
        ({"start": "now", "delay": 0}, [11, 110]),
        ({"every": None, "times": None}, [60]),
    ],
)
def test_an_amendment_changes_only_what_it_means_to(changes, times):
    amend = call("amend", id="o", text="", facts={}, due_in=0, changes=changes)
    script = [[call("schedule", **ORDER), call("wait", seconds=9)], [amend, WAIT], "Done."]
    assert [time for time, _ in play("single-timed", script).sent] == times


def test_due_in_counts_from_the_call_and_not_from_its_prompt():
    planner = [after(44, [delegate(task("Mail", due_in=20)), WAIT]), "Sent."]
    office = play("routed", {"planner": planner, "Mail": [after(24, [send("hi"), call("report", summary="Sent.")])]})
    assert office.sent == [(70, "hi")]


@pytest.mark.parametrize("due_in", [0, None, "", "90", "90s"])
def test_a_hand_up_with_a_blank_or_quoted_time_goes_up(due_in):
    pair = FastDeep(ScriptedModel([call("hand_up", due_in=due_in)], latency=1), ScriptedModel(["Deep."], latency=30))
    assert Office().play(Team(Planner(pair))).said == [(31, "Deep.")]


def test_a_refusal_ends_the_task_with_its_reason_and_the_next_message_is_heard():
    refusal = ModelReply(refusal="content filter")
    office = Office()
    office.at(50, office.user_says, "Again.")
    play("routed", {"planner": [[delegate(task("Mail")), WAIT], refusal, "Hello."], "Mail": [refusal]}, office)
    reports = [*office.messages("report"), *office.messages("report", "user")]
    declined = ("failed", "The model declined to answer: content filter")
    assert [(each.status, each.summary) for each in reports] == [declined, declined, ("done", "Hello.")]


@pytest.mark.parametrize(("kind", "said"), [("rate_limit", "Deep."), ("server", "Fast.")])
def test_a_simulated_rate_limit_never_changes_the_model_and_a_fallback_is_logged(kind, said, caplog):
    deep, fast = ScriptedModel([ModelError("No.", kind), "Deep."], name="deep"), ScriptedModel(["Fast."], name="fast")
    with caplog.at_level(logging.WARNING, "onbeat"):
        office = Office().play(Team(Planner(FastDeep(fast, deep, router="always-deep"))))
    assert (office.said[0][1], "falling back" in caplog.text) == (said, kind == "server")


def test_a_prompt_stays_a_prefix_of_the_next():
    deep = ScriptedModel([call("Mail__list"), "Done."], latency=10)
    pair = FastDeep(ScriptedModel([call("hand_up")], latency=3), deep)
    Office().play(Team(Planner(pair, apps="*")))
    first, second = (request.messages for request in deep.requests)
    assert lines(deep.requests[0], "note") and second[: len(first)] == first


def test_every_field_of_a_runtime_tool_is_described_with_its_default():
    def fields(schema):
        schema = schema.get("items", schema)
        for name, own in schema.get("properties", {}).items():
            yield name, own.get("description", ""), name in schema.get("required", ())
            yield from fields(own)

    office = play("routed", {"planner": [[delegate(task("Mail")), WAIT], "Ok."], "Mail": ["Ok."]})
    found = {
        each
        for request in office.requests
        for tool in request.tools
        if not tool.app
        for each in fields(tool.parameters)
    }
    assert len(found) > 40
    assert [name for name, text, required in found if not text or not (required or "Default" in text)] == []


@pytest.mark.parametrize(("window", "told"), [(None, "land at its moment"), ("25s", "land within 25 s of its moment")])
def test_the_timing_window_is_the_teams_setting(window, told):
    model = ScriptedModel(["Ok."])
    Office().play(Team(Planner(model), timing_window=window))
    assert told in model.requests[0].messages[0].content
