"""Typed executors, prompts of one's own, and dependencies."""

import datetime

import anyio
import pytest
from office import WAIT, Office, call, delegate, errors, lines, task
from pydantic import BaseModel, ConfigDict, field_validator

from onbeat.environment import ScenarioBuilder, read
from onbeat.evaluation import evaluate
from onbeat.models import ScriptedModel
from onbeat.protocols import Context, InputError, Notice
from onbeat.protocols.context import current_context
from onbeat.serving import Conversation
from onbeat.teams import Executor, ExternalExecutor, Limits, Planner, Schedule, Team, load_team
from onbeat.teams.spec.files import names_code


class Purchase(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")
    item: str
    by: datetime.date = datetime.date(2030, 1, 1)


class Bought(BaseModel):
    price: int

    @field_validator("price")
    @classmethod
    def is_even(cls, price):
        assert price % 2 == 0, "prices are even"
        return price


def report(result):
    return call("report", summary="Done.", result=result)


def test_a_typed_task_is_shown_to_the_planner_and_checked_both_ways():
    good = task("Shop", facts={"item": "pen"})
    planner = ScriptedModel(
        [delegate(task("Mail", "m"), task("Shop", facts={"thing": 1})), [delegate(good), WAIT], "Ok."]
    )
    shop = ScriptedModel([report({"price": 3}), report({"price": 4})])
    office = Office().play(
        Team(Planner(planner), [Executor("Shop", shop, task=Purchase, result=Bought), Executor("Mail", shop)])
    )
    assert '"required":["item"]' in planner.requests[0].messages[0].content
    assert "Nothing was delegated" in errors(planner.requests[1])[0] and "item" in errors(planner.requests[1])[0]
    [given] = office.messages("delegate")
    assert given.facts == {"item": "pen", "by": "2030-01-01"} and given.result_schema == Bought.model_json_schema()
    assert "prices are even" in errors(shop.requests[1])[0]
    assert lines(planner.requests[2], "report")[0]["result"] == {"price": 4}


@pytest.mark.parametrize(("found", "status"), [("pen", "done"), (5, "failed")])
def test_an_earlier_result_fills_the_field_of_its_name_and_a_function_gets_instances(found, status):
    async def buy(request, world):
        assert request.task == Purchase(item="pen")
        return Bought(price=2)

    plan = delegate(task("Mail", "item"), task("Mail", "other"), task("Shop", after=["item", "other"]))
    shop = ExternalExecutor("Shop", buy, task=Purchase, result=Bought)
    mail = Executor("Mail", ScriptedModel(lambda _: report(found)))
    last = Office().play(Team(Planner(ScriptedModel([[plan, WAIT], "Ok."])), [mail, shop])).messages("report")[-1]
    assert (last.status, last.result) == (status, {"price": 2} if status == "done" else None)


def test_a_prompt_replaces_the_stock_one_and_the_planner_still_knows_its_executors():
    planner, mail = ScriptedModel([[delegate(task("Mail")), WAIT], "Ok."]), ScriptedModel(["Done."])

    async def wrap(stock, ctx):
        return f"{ctx.agent} on {ctx.task} at {ctx.now:%H:%M}. {stock}"

    Office().play(
        Team(Planner(planner, prompt="Be brief.", instructions="In French."), [Executor("Mail", mail, prompt=wrap)])
    )
    assert planner.requests[0].messages[0].content == "Be brief.\n\nIn French."
    assert "- Mail:" in next(tool.description for tool in planner.requests[0].tools if tool.name == "delegate")
    assert mail.requests[0].messages[0].content.startswith("Mail#1 on Do it. at 07:00. You are Mail")


def test_instructions_are_asked_again_for_each_message_and_not_for_each_step():
    asked, model, office = [], ScriptedModel([call("Mail__list"), "One.", "Two."]), Office()
    planner = Planner(model, apps="*", instructions=lambda ctx: asked.append(ctx.task) or f"Asked {len(asked)}.")
    office.at(50, office.user_says, "Again.").play(Team(planner))
    assert asked == ["Please do it.", "Again."]
    assert [request.messages[0].content[-2] for request in model.requests] == ["1", "1", "2"]


@pytest.mark.parametrize("function", [lambda ctx: None, lambda ctx: 1 / 0])
def test_a_broken_prompt_function_is_a_fault_that_the_user_hears_of(function):
    office = Office()
    office.allows_crash = True
    office.play(Team(Planner(ScriptedModel([]), instructions=function)))
    assert "Something broke" in office.said[0][1] and office.calls() == []


@pytest.mark.parametrize(
    "build",
    [
        lambda: Executor("a", "m", task=dict),
        lambda: Executor("a", "m", result=Bought(price=2)),
        lambda: Planner("m", prompt=lambda ctx: ""),
        lambda: Planner("m", instructions=5),
        lambda: Team(Planner("m"), deps={"a": 1}),
    ],
)
def test_a_wrong_role_is_refused_at_once(build):
    with pytest.raises(InputError):
        build()


def test_work_keeps_the_deps_of_the_message_that_it_serves():
    seen, office = [], Office()

    async def note(tool, args):
        seen.append((args.get("query") or args.get("text"), current_context().deps))

    def say(id, deps):
        if deps:
            office.run.attach_deps(id, deps)
        office._notices.put_nowait(Notice(time=office.clock.now(), text="Go.", id=id))

    later = call("schedule", delay=60, calls=[{"tool": "Mail__send", "args": {"text": "order"}}])
    planner = ScriptedModel(
        [
            [delegate(task("Mail")), later, WAIT],
            call("Mail__search", query="second"),
            WAIT,
            call("Mail__search", query="third"),
            WAIT,
            WAIT,
            WAIT,
            WAIT,
            WAIT,
        ]
    )
    mail = ScriptedModel([call("Mail__search", query="task"), "Done."], latency=30)
    by_host = Schedule(delay=1, calls=[{"tool": "Mail__send", "args": {"text": "host"}}])
    office.before_call = note
    office.at(0, say, "a", "A").at(10, say, "b", "B").at(20, say, "c", None).at(
        40, lambda: office.run.orders.add(by_host)
    )
    office.play(Team(Planner(planner, apps="Mail"), [Executor("Mail", mail)]), request=None, deps="all", until=70)
    assert dict(seen) == {"task": "A", "order": "A", "second": "B", "third": "all", "host": "all"}


class Bank:
    @read
    def balance(self, ctx: Context[dict], currency: str = "EUR") -> int:
        return len(ctx.deps["token"]) if ctx.deps else 0

    @read
    async def owner(self, ctx: "Context | None" = None) -> str:
        return ctx.agent


def token():
    return {"token": "s3cret"}


def banker():
    steps = [[call("Bank__balance"), call("Bank__owner"), call("Bank__balance", ctx={"deps": 1})], "Ok."]
    return Team(Planner(ScriptedModel(steps), apps="*"), deps=token)


def check_bank(team):
    first, second = team.planner.model.requests
    assert [list(tool.parameters["properties"]) for tool in first.tools[:2]] == [["currency"], []]
    assert lines(second)[:2] == [{"result": 6}, {"result": "planner"}] and "no argument 'ctx'" in errors(second)[0]


def test_a_tool_gets_the_context_in_a_scenario_and_no_model_or_trace_does(tmp_path):
    scenario = ScenarioBuilder("bank")
    scenario.app("Bank", Bank)
    scenario.user("How much?")
    scenario.reply()
    evaluate(team := banker(), scenario.build(), out=tmp_path)
    check_bank(team)
    assert not any(b"s3cret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


@pytest.mark.filterwarnings("ignore")
def test_a_tool_gets_the_context_in_a_conversation():
    async def talk():
        async with Conversation(team, [Bank()]) as chat:
            await chat.ask("How much?")

    team = banker()
    anyio.run(talk)
    check_bank(team)


CODE = """
from pydantic import BaseModel
class Job(BaseModel):
    what: str
async def plan(ctx):
    return (await ctx.delegate("Contacts", Job(what=ctx.deps))).summary
async def handle(request, world):
    return request.task.what
def words(ctx):
    return "Words."
def deps():
    return "from the file"
"""
FILE = """
deps = "parts.py:deps"
planner = { plan = "parts.py:plan" }
[[executors]]
name = "Contacts"
handle = "parts.py:handle"
task = "parts.py:Job"
[[executors]]
name = "Other"
model = "rehearsal/1s"
apps = []
instructions = "parts.py:words"
prompt = { text = "notes.py:plain" }
"""


@pytest.fixture
def team_file(tmp_path):
    (tmp_path / "parts.py").write_text(CODE)
    (path := tmp_path / "team.toml").write_text(FILE)
    return path


def test_a_team_file_names_code(team_file):
    team = load_team(team_file)
    assert team.executors[1].instructions(None) == "Words." and team.executors[1].prompt == "notes.py:plain"
    assert Team.from_dict(team.to_dict()) == team
    assert Office().play(team).said == [(0, "from the file")]
    team_file.with_name("parts.py").write_text(CODE.replace("what: str", "what: str = ''"))
    assert load_team(team_file).fingerprint() != team.fingerprint()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_a_team_of_code_plays_in_workers(team_file, tmp_path):
    results = evaluate(load_team(team_file), "builtin:time", limit=2, workers=2, out=tmp_path / "out")
    traces = [path.read_text() for path in (tmp_path / "out/traces").rglob("*.jsonl")]
    assert len(results.rows) == len(traces) == 2 and all('"summary":"from the file"' in trace for trace in traces)


@pytest.mark.parametrize(
    "more",
    [
        {"deps": "x.py:y"},
        {"planner": {"plan": "os:getcwd"}},
        {"planner": {"model": "a", "instructions": "x.py:y"}},
        {"executors": [{"model": "a", "prompt": {"function": "os:getcwd"}}]},
        {"executors": [{"planner": {"model": "a"}, "result": "x.py:Y"}]},
    ],
)
def test_a_stored_team_that_names_code_is_known_without_running_it(more):
    plain = {"planner": {"model": "a", "instructions": "Note: see x.py:y"}}
    assert names_code({**plain, **more}) and not names_code(plain)


def test_prompts_of_ones_own_can_be_rehearsed():
    planner = Planner("rehearsal/2s", instructions=lambda ctx: f"It is {ctx.now:%A}.", prompt=lambda stock, ctx: stock)
    team = Team(planner, Executor.per_app(Executor("*", "rehearsal/2s", prompt="Do as you are told.")))
    assert evaluate(team, "builtin:time", limit=1).rows[0].verdict == "pass"


def test_a_planner_that_names_an_app_is_warned_of_agent2agent(recwarn):
    team = Team(Planner("rehearsal/1s", apps=["Emails"]), Executor.per_app("rehearsal/1s"))
    evaluate(team, "builtin:time", limit=1)
    assert not [each for each in recwarn if "Agent2Agent" in str(each.message)]
    with pytest.warns(UserWarning, match="names Emails, but Agent2Agent"):
        evaluate(team, "builtin:agent2agent", limit=1)


def test_rehearsal_says_that_it_cannot_fill_a_typed_task():
    team = Team(Planner("rehearsal/1s"), [Executor("Emails", "rehearsal/1s", result=Bought)])
    with pytest.warns(UserWarning, match="can't be rehearsed"):
        evaluate(team.replace(limits=Limits(steps=2)), "builtin:time", limit=1)
