import asyncio
import random
from collections import Counter
from contextlib import suppress

import anyio
import pytest
from office import WAIT, Office, after, call, delegate, lines, send, task
from pydantic import BaseModel

from onbeat.environment import ScenarioBuilder, simulate
from onbeat.evaluation import evaluate
from onbeat.models import ScriptedModel
from onbeat.protocols import Progress, Question, ToolError
from onbeat.serving import Conversation
from onbeat.teams import CodePlanner, Executor, Limits, Planner, PreparedCall, Schedule, Team, Watch


class Purchase(BaseModel):
    """Buy this."""

    item: str


class Bought(BaseModel):
    price: int


def shop(*steps, latency=5):
    done = call("report", summary="Bought.", result={"price": 2})
    return Executor(
        "Shop", ScriptedModel(list(steps) or (lambda _: done), latency=latency), task=Purchase, result=Bought
    )


def mail(*steps, latency=5):
    return Executor("Mail", ScriptedModel(steps, latency=latency))


PEN = Purchase(item="pen")


@pytest.mark.parametrize("access", ["open", "typed"])
def test_tasks_run_side_by_side_and_code_gets_instances(access):
    async def plan(ctx):
        bought, sent = await asyncio.gather(ctx.delegate("shop", PEN), ctx.delegate(post, ctx.text, within="60s"))
        assert bought.result == Bought(price=2)
        return f"{bought.result.price} {sent.receipts[0].args['text']}"

    post = mail([send("hi"), call("report", summary="Sent.")])
    office = Office({"Shop": access}).play(Team(CodePlanner(plan), [shop(), post]))
    assert office.said == [(5, "2 hi")] and office.calls("planner") == []
    assert [(each.goal, each.facts) for each in office.messages("delegate")] == [
        ("Buy this.", {"item": "pen"}),
        ("Please do it.", {}),
    ]


def test_an_app_agent_under_gaia2s_conditions_takes_a_task_too():
    async def plan(ctx):
        return (await ctx.delegate("Shop", PEN)).result

    agent = shop(call("final_answer", answer='{"price": 2}'))
    assert Office({"Shop": "benchmark"}).play(Team(CodePlanner(plan), [agent])).said == [(5, '{"price":2}')]


def test_a_task_is_answered_amended_and_cancelled():
    async def plan(ctx):
        job = ctx.start("Mail", "Write.")
        assert await job.next() == Question(text="To whom?")
        job.answer("Ann.")
        assert isinstance(await job.next(), Progress)
        job.amend("Bob too.")
        await anyio.sleep(8)
        job.cancel()
        assert await job.report() == await job.report()
        return (await job.report()).status

    rest = call("wait", seconds=500)
    post = mail(call("ask", text="To whom?"), [call("report", summary="Half.", status="progress"), rest], rest)
    assert Office().play(Team(CodePlanner(plan), [post])).said == [(18, "cancelled")]
    assert lines(post.model.requests[1], "answer")[0]["text"] == "Ann."
    assert lines(post.model.requests[2], "amendment")[0]["text"] == "Bob too."


@pytest.mark.parametrize("relays", [True, False])
def test_a_question_goes_to_the_user_or_is_told_that_nobody_can_answer(relays):
    async def plan(ctx):
        return (await ctx.delegate("Mail", "Write.", on_question=ctx.ask if relays else None)).summary

    office, post = Office(), mail(call("ask", text="To whom?"), lambda request: lines(request, "answer")[0]["text"])
    (office.at(20, office.user_says, "Ann.") if relays else office).play(Team(CodePlanner(plan), [post]))
    assert office.said == [(5, "To whom?"), (25, "Ann.")] if relays else office.said[0][1].startswith("Nobody can")


def test_a_wait_that_is_given_up_cancels_its_task():
    async def plan(ctx):
        with anyio.move_on_after(2):
            await ctx.delegate("Mail", "Write.")
        return "Too slow."

    office = Office().play(Team(CodePlanner(plan), [mail(send("late"))]))
    assert (office.said, office.sent, office.messages("report")[0].status) == ([(2, "Too slow.")], [], "cancelled")


def test_a_plan_hears_notifications_and_its_own_orders_while_another_message_is_answered():
    async def plan(ctx):
        if ctx.text == "Ping.":
            return "Pong."
        heard = await ctx.receive()
        await ctx.call("Mail__send", {"text": heard.text})
        await ctx.orders.add(Watch(app="Mail", fetch=PreparedCall(tool="Mail__list"), times=1))
        [match] = (await ctx.receive()).matches
        assert await ctx.receive(within=10) is None
        return match.found["changes"][0]["added"]["text"]

    office = Office()
    office.at(10, office.user_says, "Ping.").at(20, office.notify, "sold", "Shop").at(30, office.mail_arrives, "Hello.")
    office.play(Team(CodePlanner(plan, apps="Mail")))
    assert (office.sent, office.said) == ([(20, "sold")], [(10, "Pong."), (40, "Hello.")])


def test_orders_and_tasks_outlast_their_plan_and_report_to_on_event():
    async def plan(ctx):
        ctx.start("Shop", PEN)
        ticks = await ctx.orders.add(
            Schedule(every="1m", delay=1, calls=[PreparedCall(tool="send", args={"text": "t"})])
        )
        await ctx.orders.amend(ticks, times=2)
        ctx.orders.cancel(await ctx.orders.add(Schedule(delay=9)))
        await ctx.orders.add(Schedule(delay=30, brief="Look."))
        return f"{len(ctx.orders.list())} set."

    async def on_event(ctx):
        event = ctx.message
        return {"report": lambda: repr(event.result), "trigger": lambda: event.brief}.get(event.type, lambda: None)()

    office = Office().play(Team(CodePlanner(plan, on_event=on_event), [shop(), mail()]))
    assert office.said == [(0, "2 set."), (5, "Bought(price=2)"), (30, "Look.")]
    assert office.sent == [(1, "t"), (61, "t")]


def test_a_model_is_asked_under_a_deadline_and_a_limit():
    async def plan(ctx):
        answers = [await ctx.think("Price?", within=20, result=Bought), await ctx.think("Slowly.", within=10)]
        return repr([*answers, await ctx.think("Yes?", within=5, result=bool), await ctx.think("More?", within=5)])

    model = ScriptedModel(["Two.", '```json\n{"price": 2}\n```', after(60, "Late."), "True"], latency=1)
    office = Office().play(Team(CodePlanner(plan, model=model, limits=Limits(steps=4))))
    assert office.said == [(13, "[Bought(price=2), None, True, None]")]
    assert [outcome for *_, outcome in office.calls("planner")] == ["used", "used", "cut", "used"]


def test_it_works_under_a_model_planner():
    async def plan(ctx):
        colour = await ctx.ask("Colour?")
        await ctx.say("Looking.")
        change = await ctx.receive()
        return (await ctx.delegate("Shop", Purchase(item=f"{colour} {ctx.task.item} {change.text}"))).result

    desk = Team(CodePlanner(plan), [shop()], name="Desk", task=Purchase, result=Bought)
    steps = [
        delegate(task("Desk", facts={"item": "pen"})),
        call("answer", id="t", text="red"),
        call("amend", id="t", text="x2"),
    ]
    planner = ScriptedModel([*([step, WAIT] for step in steps), "Done."], latency=1)
    office = Office().play(Team(Planner(planner), [desk]))
    assert office.messages("delegate")[1].facts == {"item": "red pen x2"}
    assert lines(planner.requests[-1], "report")[0]["result"] == {"price": 2}


async def crashes(ctx):
    ctx.start("Mail", "Write.")
    await ctx.delegate(ctx.text, "Go.")


async def gives_a_wrong_task(ctx):
    ctx.start("Mail", "Write.")
    await ctx.delegate("Shop", Bought(price=1))


async def awaits_a_cancelled_future(ctx):
    ctx.start("Mail", "Write.")
    (future := asyncio.Future()).cancel()
    await future


async def fails_in_a_group(ctx):
    async with anyio.create_task_group() as group:
        group.start_soon(ctx.delegate, "Mail", "Write.")
        group.start_soon(ctx.call, "Shop__list")


async def hangs(ctx):
    ctx.start("Mail", "Write.")
    await ctx.receive()


@pytest.mark.parametrize(
    ("plan", "said"),
    [
        (crashes, "There are: Shop, Mail"),
        (gives_a_wrong_task, "takes a Purchase"),
        (hangs, "limit of time"),
        (awaits_a_cancelled_future, "was cancelled"),
        (fails_in_a_group, "no tool"),
    ],
)
def test_a_plan_that_goes_wrong_stops_its_tasks_and_the_next_message_is_heard(plan, said):
    office = Office()
    office.allows_crash = True
    team = Team(CodePlanner(plan, limits=Limits(seconds=3)), [shop(), mail(send("a"), send("b"))])
    office.at(100, office.user_says, "Again.").play(team)
    assert len(office.said) == 2 and all(said in text for _, text in office.said) and office.sent == []


def test_the_user_can_cancel_a_plan():
    async def plan(ctx):
        return "Here." if ctx.text == "Hi." else (await ctx.delegate("Mail", "Write.")).summary

    office = Office()
    office.at(2, lambda: office.run.cancel()).at(9, office.user_says, "Hi.").play(
        Team(CodePlanner(plan), [mail(send("a"))])
    )
    assert (office.sent, office.said) == ([], [(9, "Here.")])
    assert [report.status for report in office.messages("report", "user")] == ["cancelled", "done"]


def test_it_is_scored_and_gives_typed_answers_live():
    async def plan(ctx):
        return Bought(price=len(ctx.text)) if ctx.text != "Hush." else None

    scenario = ScenarioBuilder("price")
    scenario.user("Price?")
    scenario.reply()
    [row] = evaluate(Team(CodePlanner(plan)), scenario.build()).rows
    assert (row.verdict, row.shape) == ("pass", "custom")

    async def talk():
        async with Conversation(Team(CodePlanner(plan))) as chat:
            return (await chat.ask("Price?", result=Bought)).result, (await chat.ask("Hush.")).text

    assert simulate(talk) == (Bought(price=6), "")


def test_each_message_has_its_own_deps_in_a_conversation():
    async def plan(ctx):
        return f"{ctx.deps} {(await ctx.delegate('Echo', 'Go.')).summary}"

    async def talk():
        echo = Executor(
            "Echo", ScriptedModel(lambda request: request.messages[0].content), apps=(), prompt=lambda _, ctx: ctx.deps
        )
        async with Conversation(Team(CodePlanner(plan), [echo], deps=lambda: "team"), deps="chat") as chat:
            return [(await chat.ask("Hi.", deps=deps)).text for deps in ("mine", None)]

    assert simulate(talk) == ["mine mine", "chat chat"]


def test_an_order_from_above_wakes_a_plan():
    async def plan(ctx):
        return (await ctx.receive()).matches[0].notice["text"]

    watch = call("watch", id="w", app="Mail", wake="Desk", brief="Tell me.", times=1)
    office, desk = Office(), Team(CodePlanner(plan), name="Desk")
    office.at(9, office.notify, "news").play(Team(Planner(ScriptedModel([[watch, WAIT], "Done."])), [desk]))
    assert [report.summary for report in office.messages("report")] == ["news"]


@pytest.mark.parametrize("seed", range(20))
def test_whatever_plans_do_each_task_gets_one_report_and_nothing_crashes(seed):
    dice = random.Random(seed)

    async def act(ctx):
        executor = dice.choice(ctx.executors)
        match dice.randrange(7):
            case 0:
                await ctx.delegate(executor, "Go.", within=dice.choice([None, 2]))
            case 1:
                job = ctx.start(executor, "Go.")
                await anyio.sleep(dice.randrange(6))
                dice.choice([job.cancel, lambda: job.amend("More."), lambda: None])()
            case 2:
                with suppress(ToolError):
                    await ctx.orders.add(Watch(app="Mail", wake=dice.choice(["", executor]), brief="Act.", times=1))
            case 3:
                await ctx.receive(within=9)
            case 4:
                with anyio.move_on_after(20):
                    await ctx.ask("Well?")
            case 5:
                await ctx.say("So.")
            case 6:
                raise ToolError("No.")

    async def plan(ctx):
        await asyncio.gather(*(act(ctx) for _ in range(dice.randrange(1, 4))), return_exceptions=dice.random() < 0.5)
        return "Done."

    steps = [call("ask", text="Who?"), send("a"), "Done.", call("report", summary="Half.", status="progress")]
    post = Executor("Mail", ScriptedModel(lambda _: dice.choice(steps), latency=3), limits=Limits(steps=5))
    office, desk = Office(), Team(CodePlanner(plan), [post], name="Desk")
    for happen, *args in (
        [(office.user_says, "More.")] * 4 + [(office.notify, "news")] * 3 + [(lambda: office.run.cancel(),)]
    ):
        office.at(dice.randrange(1, 60), happen, *args)
    office.play(Team(CodePlanner(plan), [post, desk]), until=200)
    sent = [event.envelope for event in office.of("sent") if event.envelope.recipient != "user"]
    given = Counter(each.id for each in sent if each.message.type == "delegate")
    assert given == Counter(each.parent for each in sent if each.message.type == "report")
