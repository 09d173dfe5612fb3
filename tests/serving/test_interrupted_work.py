"""What the 90-day simulation has found: work that is taken up again, much later, must repeat and lose nothing."""

import shutil

import anyio
import pytest
from lasting_support import DAY, START, Lives, news, say, wait
from live_support import call, delegate, prompt_text

from onbeat.models import ScriptedModel
from onbeat.serving import Policy
from onbeat.teams import Executor, Planner, Program, Team, Watch


@pytest.fixture
def lives(tmp_path):
    return Lives(tmp_path)


def sleep(chat):
    return anyio.sleep(60)


@pytest.mark.parametrize("asks_meanwhile", [False, True])
def test_an_executor_that_takes_up_a_firing_days_later_sees_its_writes_and_is_held(lives, asks_meanwhile):
    def script(request):
        if request.agent == "planner":
            return "Hello." if news(request, "user") else wait
        return call("Mail__send", to="ops") if news(request, "trigger") else wait

    async def first(chat):
        await chat.orders.add(Watch(app="Mail", wake="Mail", brief="Tell ops.", skip_preparation=True))
        await chat.notify("Mail", "alert")
        await anyio.sleep(1.2)
        if asks_meanwhile:
            await chat.send("Hello?")
        await anyio.sleep(0.3)

    lives.run(0, first, script)
    assert lives.mail.sent == [("ops", "")]
    lives.run(2 * DAY, sleep, script)
    briefed = next(request for request in lives.model.requests if request.agent != "planner")
    assert [line["args"] for line in news(briefed, "write")] == [{"to": "ops"}]
    assert lives.mail.sent == [("ops", "")]


def with_programs(script):
    return Team(Planner(ScriptedModel(script, latency=1), apps="*"), enabled=["programs"])


SEND = f"await sleep_until({START + 5})\nawait Mail.send(to='kim')\n"


@pytest.mark.parametrize("left_after", [5.5, 60], ids=["news unread", "news read"])
def test_a_program_that_is_mended_days_later_repeats_no_write(lives, left_after):
    async def first(chat):
        await chat.orders.add(Program(id="greet", code=SEND + "raise ValueError"))
        await anyio.sleep(left_after)

    lives.run(0, first, team=with_programs([wait]))
    mend = call("run_program", id="greet", code=SEND + "await Mail.send(to='lee')")
    lives.run(9 * DAY, lambda chat: chat.ask("Go on."), team=with_programs([mend, "Done.", "Done."]))
    assert lives.mail.sent == [("kim", ""), ("lee", "")]


def test_a_cancelled_programs_id_is_free_for_a_new_task_after_a_day(lives):
    async def add(chat):
        await chat.orders.add(Program(id="greet", code=SEND + "await asyncio.sleep(600)"))
        await anyio.sleep(60)
        chat.orders.cancel("greet")

    for day in (0, 3):
        lives.run(day * DAY, add, team=with_programs(lambda request: wait))
    assert lives.mail.sent == [("kim", "")] * 2


def test_a_program_that_crashes_hands_back_what_its_feed_still_held(lives):
    requests = []

    async def flood(chat):
        code = "feed = notifications('Mail')\nawait feed.next()\nawait sleep_until(now() + 5)\nraise ValueError"
        await chat.orders.add(Program(code=code))
        await anyio.sleep(1)
        for number in range(150):
            await chat.notify("Mail", f"alert{number}.")
        await anyio.sleep(60)

    lives.run(0, flood, team=with_programs(lambda request: requests.append(request) or wait))
    assert all(f"alert{number}." in prompt_text(requests[0]) for number in range(150))


def test_a_flood_that_the_monitor_is_still_sorting_reaches_the_planner_whole(lives):
    def sort(request):
        return call("sort", urgent=[line["id"] for line in news(request, "notification")], later=[])

    async def flood(chat):
        await chat.notify("Mail", "first")
        await anyio.sleep(0.5)
        for number in range(230):
            await chat.notify("Mail", f"alert{number}")
        await anyio.sleep(60)

    planner = ScriptedModel(lambda request: wait, latency=1)
    lives.run(0, flood, team=Team(Planner(planner, apps="*"), monitor=ScriptedModel(sort, latency=1)))
    assert len({line["text"] for request in planner.requests for line in news(request, "notification")}) == 231


def test_tasks_that_are_given_out_one_by_one_after_a_restart_still_lead_to_the_answer(lives):
    async def first(chat):
        id = await chat.send("Write to Kim and to Lee.")
        await anyio.sleep(1.5)
        return id

    def planner(request):
        if len(news(request, "report")) == 1 and not news(request, "status")[0].get("open_tasks"):
            return say("Both are sent.")
        return steps.pop(0) if steps else wait

    steps = [delegate("Mail", "Kim")[:1], delegate("Mail", "Lee")]
    id = lives.run(0, first, {"planner": [delegate("Mail", "Both")], "Mail": ["Lost."]})
    staff = [Executor("Mail", ScriptedModel(lambda request: "Sent.", latency=10))]
    lives.run(100, sleep, team=Team(Planner(ScriptedModel(planner, latency=3)), staff))
    assert lives.replies == [("Both are sent.", (id,))]


def test_a_message_whose_write_still_awaits_approval_is_not_answered_by_the_reply_to_another(lives):
    async def first(chat):
        id = await chat.send("Write to Kim.")
        await anyio.sleep(5)
        return id

    async def second(chat):
        reply = await chat.ask("Is it late?")
        await anyio.sleep(60)
        chat.approvals[0].approve()
        await anyio.sleep(60)
        return reply.answers[-1]

    to_kim = lives.run(0, first, [call("Mail__send", to="kim")], policy=Policy())
    is_late = lives.run(100, second, ["No.", "Sent."], policy=Policy())
    assert lives.replies == [("No.", (is_late,)), ("Sent.", (to_kim,))]


def test_the_planner_hears_of_an_executors_unknown_write_though_the_user_has_never_written(lives, tmp_path):
    async def send(to: str) -> None:
        """Send an email."""
        for suffix in ("", "-wal"):  # all that a crash would leave
            shutil.copy(f"{lives.journal}{suffix}", tmp_path / f"crashed.sqlite{suffix}")

    async def first(chat):
        await chat.orders.add(Watch(app="Mail", wake="Mail", brief="Tell ops.", skip_preparation=True))
        await chat.notify("Mail", "alert")
        await anyio.sleep(60)

    def run(at, body, script):
        model = ScriptedModel(script, latency=1)
        lives.run(at, body, apps={"Mail": [send]}, team=Team(Planner(model), [Executor("Mail", model)]))
        return model.requests

    run(0, first, {"Mail": [call("Mail__send", to="ops"), wait]})
    lives.journal = tmp_path / "crashed.sqlite"
    [told] = [line for request in run(100, sleep, lambda request: wait) for line in news(request, "restart")]
    assert [each["args"] for each in told["unknown"]] == [{"to": "ops"}]
