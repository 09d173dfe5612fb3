"""Programs, as scripted models and hosts set them, in the real sandbox."""

import anyio
import pytest
from office import START, WAIT, Notebook, Office, call, delegate, errors, lines, task

from onbeat.models import ScriptedModel
from onbeat.protocols import ToolError
from onbeat.protocols.world import SEND_TO_USER
from onbeat.teams import CodePlanner, Executor, FastDeep, Planner, Program, Team
from onbeat.teams.programs import limits

ON = {"enabled": ["programs"]}


def run(code, id="p"):
    return [call("run_program", code=code, id=id), WAIT]


def scripted(*steps, latency=7):
    queue = list(steps)
    return ScriptedModel(lambda request: queue.pop(0) if queue else WAIT, latency=latency)


def alone(*steps, office=None, latency=7, team=None, **host):
    model = scripted(*steps, latency=latency)
    return (office or Office()).play(Team(Planner(model, apps="*"), **ON, **(team or {})), **host), model.requests


def mails(*seconds, office=None):
    office = office or Office()
    for second in seconds:
        office.at(second, office.mail_arrives, f"mail at {second}")
    return office


def failure(requests):
    [news] = [line for request in requests for line in lines(request, "order") if line["event"] == "failed"]
    return news


ANSWER_EACH = """
mail, count = changes(Mail.list), 0
while change := await mail.next(until=task_began + 200):
    await Mail.reply(mail_id=change["record"]["mail_id"], text=change["record"]["text"])
    count += 1
await message_user(f"{count} answered.")
"""


def test_one_slow_call_reacts_on_time_to_everything():
    office, _ = alone(run(ANSWER_EACH), office=mails(50, 50.5, 120, 200, 230), latency=45)
    assert office.sent == [(each, f"mail at {each}") for each in (50, 50.5, 120, 200)]
    assert office.said == [(200, "4 answered.")]
    assert [round(start) for _, start, *_ in office.calls()] == [0, 230], "only the mail after its end needs a call"
    assert office.of("order")[0].source == ANSWER_EACH


@pytest.mark.parametrize(
    "code",
    [
        "return re.findall('[0-9]', json.dumps([math.floor(7.5)]))",
        "import math\ndef digits():\n    return re.findall('[0-9]', f'{math.floor(7.5)}')\nreturn digits()",
        "from datetime import datetime\nreturn [str(datetime.fromisoformat('2024-10-07').day)]",
        "json = {'day': '7'}\nreturn [json.get('day')]",
    ],
)
def test_the_usual_modules_need_no_import(code):
    _, requests = alone(run(code))
    assert lines(requests[1])[0]["result"] == ["7"]


@pytest.mark.parametrize(("second", "shown_as"), [(30, "notification"), (45, "order")])
def test_a_notification_that_a_new_feed_cannot_explain_wakes_the_owner_once(second, shown_as):
    office, requests = alone(run(ANSWER_EACH), office=mails(second, 100), latency=45)
    assert len(requests) == 2 and "new mail from ann" in str(lines(requests[1], shown_as))
    assert office.sent == [(100, "mail at 100")]


def test_waits_run_side_by_side_and_the_program_ends_with_the_last():
    code = """
async def later(seconds, text):
    await sleep_until(task_began + seconds)
    await Mail.send(text=text)
    global sent
    sent += 1
sent = 0
start = now()
asyncio.create_task(later(90, "c"))
await asyncio.gather(later(60, '''b
 b'''), later(30, "a"))
await asyncio.sleep(10)
await sleep_until(at("07:01:15"))
return [sent, stamp(start)]
"""
    office, requests = alone(run(code))
    assert office.sent == [(30, "a"), (60, "b\n b"), (90, "c")]
    assert lines(requests[1], "order")[0]["result"] == [2, "2024-10-15 07:00:07"]


def test_finish_ends_the_other_tasks():
    code = """
async def nag():
    while True:
        await asyncio.sleep(30)
        await Mail.send(text="nag")
asyncio.create_task(nag())
await notifications("Mail").next()
finish("answered")
"""
    office, requests = alone(run(code), office=mails(80))
    assert office.sent == [(37, "nag"), (67, "nag")]
    assert lines(requests[1], "order")[0]["result"] == "answered"


def test_an_executor_filters_records_without_reading_them():
    office = Office()
    office.mail = [{"mail_id": f"m{n}", "text": "haystack" if n % 50 else "needle"} for n in range(100)]
    code = 'print("looked")\n[each["mail_id"] for each in await read_all(Mail.list) if each["text"] == "needle"]'
    worker = scripted(run(code), "Found.")
    office.play(Team(Planner(scripted([delegate(task("Mail")), WAIT], "Done.")), Executor.per_app(worker), **ON))
    assert lines(worker.requests[1])[0] == {"ended": "p", "result": ["m50", "m0"], "printed": "looked\n"}
    assert "haystack" not in str(worker.requests[1].messages)


def test_an_executors_report_is_held_until_its_program_has_run():
    code = "await sleep_until(task_began + 60)\nawait Mail.send(text='hi')"
    worker = scripted([run(code)[0], call("report", summary="Will send.")])
    office = Office().play(
        Team(Planner(scripted([delegate(task("Mail")), WAIT], "Sent.")), Executor.per_app(worker), **ON)
    )
    assert (office.sent, office.said, len(worker.requests)) == ([(60, "hi")], [(67, "Sent.")], 1)


def test_an_executor_runs_a_program_and_reports_in_one_call():
    worker = scripted([run("await Mail.send(text='hi')")[0], call("report", summary="Sent it.")])
    office = Office().play(
        Team(Planner(scripted([delegate(task("Mail")), WAIT], "Sent.")), Executor.per_app(worker), **ON)
    )
    assert (office.sent, office.said, len(worker.requests)) == ([(14, "hi")], [(21, "Sent.")], 1)


def test_a_question_goes_to_the_quick_model_and_a_misfit_is_sent_back():
    code = """
mail = changes(Mail.list)
change = await mail.next()
await Mail.send(text=await judge("Which mood?", change["record"], ["glad", "sad"]))
await message_user(str(await judge("Late?", "very", bool)))
"""
    answers = ["cross", "sad", "Yes."]
    quick = ScriptedModel(lambda request: run(code) if request.tools else answers.pop(0), latency=5)
    office = mails(100).play(Team(Planner(FastDeep(quick, scripted(run(code), latency=60)), apps="*"), **ON))
    assert (office.sent, office.said) == ([(110, "sad")], [(115, "True")])
    [query] = [item.message for item in quick.requests[-1].messages[-1].items]
    assert (query.about, query.answer_schema, office.calls()[-1][0]) == ("very", {"type": "boolean"}, "fast")


def test_wake_brings_data_and_the_program_goes_on():
    code = "for n in (1, 2):\n    await asyncio.sleep(50)\n    await wake({'n': n})"
    _, requests = alone(run(code))
    assert [line["matches"][0]["data"] for each in requests for line in lines(each, "trigger")] == [{"n": 1}, {"n": 2}]


def test_an_app_behind_an_agent_is_reached_only_by_delegating():
    code = """
await notifications("Mail").next()
report = await delegate("Mail", "Say hello.")
await message_user(report["summary"])
"""
    sneaky = "tool = Shop.buy\nsetattr(tool, '_name', 'Mail__send')\nawait getattr(tool, '__call__')(text='sneaked')"
    planner = scripted(run("await Mail.send(text='x')"), run(sneaky), run(code))
    worker = scripted([call("Mail__send", text="hello"), call("report", summary="Said it.")], latency=3)
    office = mails(100, office=Office({"Mail": "typed"})).play(Team(Planner(planner), Executor.per_app(worker), **ON))
    assert "Mail is closed to you" in errors(planner.requests[1])[0]
    assert "can't use Mail__send" in errors(planner.requests[2])[0]
    assert (office.sent, office.said, len(planner.requests)) == ([(103, "hello")], [(103, "Said it.")], 3)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("await Mail.sned(text='x')", "no attribute `sned`"),
        ("await Mail.send(txt='x')", "txt"),
        ("Mail.send(text='x')\npass", "await"),
        ("await Mail.send(text=['x'])", "Expected `str`"),
        ("await sleep_until(later)", "`later`"),
        ("await sleep_until(", "line"),
        ("x = = 1", "line 2"),
        ("import requests", "requests"),
        ("import socket", "no module socket"),
        ("eval('1')", "never run as code"),
        ("open('notes.txt')", "no file"),
        ("async for each in changes(Mail.list): pass", "while item :="),
        ("await delegate('Mail', 'x')", "`delegate`"),
    ],
)
def test_a_slip_is_refused_before_anything_runs(line, said):
    office, requests = alone(run(f"await Mail.send(text='first')\n{line}"))
    assert said in errors(requests[1])[0] and "Nothing ran" in errors(requests[1])[0]
    assert not office.writes and not office.orders()


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("import os\nreturn os.getenv('ONBEAT_TEST_VALUE')", "not supported"),
        ("from pathlib import Path\nreturn Path('pyproject.toml').read_text()", "PermissionError"),
        ("return f'{eval(str(1))}'", "never run as code"),
        ("await sleep_until(60)", "task_began + 60"),
        ("changes(Mail.list, every=0.01)", "at least 1"),
        ("x = ['a' * 10**6 + str(n) for n in range(100)]", "MemoryError"),
        pytest.param("while True:\n    await Mail.list()", "1000 calls in one minute", marks=pytest.mark.slow),
        ("while True:\n    now()", "10000"),
        ("await asyncio.gather(*[asyncio.sleep(9) for _ in range(201)])", "at most 200 things"),
        ("feeds = [notifications('Mail') for _ in range(21)]\nawait Mail.list()\nawait feeds[0].next()", "only 20"),
        (
            "while True:\n    try:\n        await Mail.send(text='x')\n    except Exception:\n        now()",
            "100 writes",
        ),
        pytest.param(
            "while True:\n    try:\n        while True:\n            pass\n    except BaseException:\n        pass",
            "TimeoutError",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_sandbox_and_the_limits_hold(line, said, monkeypatch):
    monkeypatch.setenv("ONBEAT_TEST_VALUE", "private")
    office, requests = alone(run(line))
    assert said in errors(requests[1])[0] and "private" not in errors(requests[1])[0]
    assert len(office.writes) <= 100


@pytest.mark.parametrize(
    ("use", "line"), [("questions", "judge('So?', 1, str)"), ("delegations", "delegate('Mail', 'Go.')")]
)
def test_questions_and_delegations_are_limited(use, line, monkeypatch):
    monkeypatch.setitem(limits.RATES, use, (2, "hour"))
    steps, worker = [run(f"while True:\n    await {line}")], ScriptedModel(lambda request: "Done.", latency=1)
    model = ScriptedModel(lambda request: "Yes." if not request.tools else steps.pop() if steps else WAIT, latency=1)
    office = Office().play(Team(Planner(model), Executor.per_app(worker), **ON))
    assert f"limited to 2 {use}" in next(each.detail for each in office.of("order") if each.change == "failed")
    assert len(worker.requests) + sum(not request.tools for request in model.requests) == 2


def test_the_documented_modules_work_and_chance_follows_the_seed():
    code = """
import re, json, datetime, math, collections, statistics, random
[datetime.datetime.now().hour, statistics.median([1, 2, 9]), collections.Counter("aab")["a"], random.random()]
"""
    one, same, other = (lines(alone(run(code), seed=seed)[1][1])[0]["result"] for seed in (1, 1, 2))
    assert one[:3] == [7, 2, 2] and one == same != other


BROKEN = """
async def follow_up():
    await sleep_until(task_began + 60)
    await Shop.buy(item_id={"a": "pen"}[key])
key = "%s"
await Mail.send(text="first")
asyncio.create_task(follow_up())
await sleep_until(task_began + 100)
await Mail.send(text="first")
"""


def test_a_crash_wakes_the_owner_and_a_mended_program_repeats_nothing():
    office, requests = alone(run(BROKEN % "b"), run(BROKEN % "a"))
    news = failure(requests)
    assert news["error"] == """line 4, `await Shop.buy(item_id={"a": "pen"}[key])`: KeyError: b"""
    assert [receipt["args"] for receipt in news["receipts"]] == [{"text": "first"}]
    assert office.sent == [(7, "first"), (67, "pen"), (100, "first")]


def test_a_program_that_is_mended_under_another_id_is_warned_of_its_repeat():
    office, requests = alone(run(BROKEN % "b"), run(BROKEN % "a", "other"))
    assert office.sent == [(7, "first")] and "Held" in errors(requests[2])[0]


def test_a_crash_hands_back_the_events_that_it_had_taken():
    _, requests = alone(run("await notifications('Mail').next()\n{}['key']"), office=mails(50))
    assert "new mail from ann" in str(failure(requests)["matches"])


def test_a_program_that_ran_its_course_leaves_nothing_to_skip():
    office, _ = alone(*[run("await Mail.send(text='again')")] * 2)
    assert office.sent == [(7, "again"), (14, "again")]


def test_a_program_is_listed_replaced_and_cancelled():
    every = "await Mail.send(text='hello')\nwhile True:\n    await asyncio.sleep(40)\n    await Mail.send(text='%s')"
    office = Office()
    office.at(50, office.user_says, "Say b.").at(150, office.user_says, "Stop.")
    _, requests = alone(run(every % "a"), run(every % "b"), [call("cancel", id="p"), WAIT], office=office)
    assert lines(requests[1], "status")[0]["orders"][0]["next"] == "2024-10-15 07:01:27"
    assert office.sent == [(7, "hello"), (47, "a"), (97, "b"), (137, "b")]
    assert [change for change in office.orders() if change != "fired"] == ["set", "amended", "cancelled"]


def test_each_write_is_reviewed_and_approved():
    async def approve(request):
        await anyio.sleep(20)
        if request.args["text"] == "denied":
            raise ToolError("No.")
        return {"text": request.args["text"].upper()}

    code = """
for text in ("fine", "rude", "denied"):
    try:
        await Mail.send(text=text)
    except RuntimeError as error:
        print(error)
return "over"
"""
    review = {"review": lambda ctx, write: "Rude." if write.args["text"] == "rude" else None}
    office, requests = alone(run(code), approve=approve, team=review)
    assert office.sent == [(27, "FINE")]
    printed = lines(requests[1], "order")[0]["printed"]
    assert "Rude." in printed and "Denied" in printed


def test_a_write_that_had_no_effect_is_retried_and_an_unknown_one_is_not():
    office, faults = Office(), [ToolError("Busy."), None, ToolError("Lost.", "unknown")]

    async def fail(tool, args):
        if tool != SEND_TO_USER and faults and (fault := faults.pop(0)):
            raise fault

    office.before_call = fail
    code = "await Mail.send(text='a')\nawait Mail.send(text='b')"
    _, requests = alone(run(code), run(code), office=office)
    assert office.sent == [(7, "a")]
    assert "unknown" in errors(requests[1])[0] and "not repeated" in errors(requests[2])[0]


@pytest.mark.parametrize(("seconds", "faults", "ends"), [(3, 0, 63), (0, 4, 61)])
def test_a_wait_on_a_feed_ends_after_its_last_look_even_if_that_is_slow_or_fails(seconds, faults, ends):
    office, left = Office(), [ToolError("Busy.")] * faults

    async def slow(tool, args):
        if tool == "Mail__list" and office.now >= 60:
            await anyio.sleep(seconds)
            if left:
                raise left.pop()

    office.before_call = slow
    alone(run("await changes(Mail.list).all(task_began + 60)\nawait Mail.send(text='over')"), office=office)
    assert office.sent == [(ends, "over")]


def test_a_host_and_a_code_planner_set_programs():
    office = Office()
    office.at(5, lambda: office.run.orders.add(Program(code="await Mail.send(text='host')", start="07:01:00")))

    async def plan(ctx):
        await ctx.orders.add(Program(code="await asyncio.sleep(30)\nreturn len(await Shop.list())"))
        return str((await ctx.receive()).result)

    office.play(Team(CodePlanner(plan, apps="*")))
    assert (office.sent, office.said) == ([(60, "host")], [(30, "1")])


def restarted(code, *, down=(100, 110), spoil=None, **host):
    journal, first = Notebook(), mails(50)
    alone(run(code), office=first, until=down[0], journal=journal)
    if spoil:
        journal.put("program", "p", {**journal.load("program")["p"], **spoil})
    second = Office()
    second.mail = [*first.mail, {"mail_id": "quiet", "text": "while down"}]
    _, requests = alone(office=mails(150, office=second), begin=down[1], until=900, request="", journal=journal, **host)
    assert not any(kept for kind, kept in journal.items() if kind.startswith(("program", "feed", "order")))
    return first, second, requests


def test_a_program_goes_on_after_a_restart_with_its_variables():
    first, second, requests = restarted(ANSWER_EACH)
    assert first.sent + second.sent == [(50, "mail at 50"), (110, "while down"), (150, "mail at 150")]
    assert (second.said, requests) == ([(200, "3 answered.")], [])


@pytest.mark.parametrize("spoil", [{"version": "0.1"}, {"dump": "AAAA"}, {"dump": "eJxLTEoGAAJNASc="}])
def test_a_program_that_cannot_be_resumed_wakes_its_owner_with_source_and_receipts(spoil):
    _, second, requests = restarted(ANSWER_EACH, spoil=spoil)
    news = failure(requests)
    assert (news["source"], len(news["receipts"]), second.sent) == (ANSWER_EACH, 1, [])


@pytest.mark.parametrize(("missed", "sent"), [("fire", [(800, "late")]), ("ask", [])])
def test_a_moment_that_passed_during_a_long_stop_follows_the_hosts_policy(missed, sent):
    code = "await sleep_until(task_began + 120)\nawait Mail.send(text='late')"
    _, second, requests = restarted(code, down=(100, 800), missed=missed, grace=60)
    assert second.sent == sent
    assert sent or "was due at 2024-10-15 07:02:00" in failure(requests)["error"]


def test_a_waiting_program_needs_no_process():
    office, seen = Office(), []
    office.at(20, lambda: seen.append(office.run.idle_until() - START))
    alone([run("await sleep_until(task_began + 500)")[0], call("message_user", text="Set.")], office=office)
    assert seen == [500]


def test_many_programs_wait_at_once():
    code = "await sleep_until(task_began + 60)\nawait Mail.send(text='%d')"
    office, _ = alone([*(run(code % n, f"p{n}")[0] for n in range(12)), WAIT])
    assert sorted(office.sent) == sorted((60, str(n)) for n in range(12))


def test_only_a_team_that_enables_programs_is_offered_them():
    model = scripted()
    Office().play(Team(Planner(model, apps="*")))
    assert "run_program" not in str(model.requests[0].tools) + model.requests[0].messages[0].content
    _, requests = alone()
    assert "Mail.reply(mail_id: str, text: str)" in requests[0].messages[0].content
