"""What a team's runs share, and what they let go of."""

import gc
import weakref

from office import WAIT, Office, call, delegate, send, task

from onbeat.models import ScriptedModel
from onbeat.protocols import ModelReply, Tool, Trace
from onbeat.protocols.trace import TraceHeader
from onbeat.teams import Executor, Planner, Team


class OtherOffice(Office):
    """The same apps, of which Mail has another description or one more tool."""

    def __init__(self, description="", tools=()):
        super().__init__()
        self._changes = description, tools

    @property
    def apps(self):
        description, tools = self._changes
        return [
            app.model_copy(update={"description": description, "tools": (*app.tools, *tools)})
            if app.name == "Mail"
            else app
            for app in super().apps
        ]


def offered(request):
    return {tool.name for tool in request.tools}


def test_each_run_of_one_team_gets_the_tools_and_the_prompt_of_its_own_world():
    model = ScriptedModel(lambda request: "Done.")
    team = Team(Planner(model, apps="*"), [Executor("Shop", model)])
    worlds = [
        Office(),
        OtherOffice(tools=[Tool(name="Mail__archive", app="Mail")]),
        OtherOffice("Letters and parcels."),
        Office({"Shop": "benchmark"}),
        Office(),
    ]
    for world in worlds:
        world.play(team)
    assert ["Mail__archive" in offered(each) for each in model.requests] == [False, True, False, False, False]
    assert ["parcels" in each.messages[0].content for each in model.requests] == [False, False, True, False, False]
    assert ["Shop__buy" in offered(each) for each in model.requests] == [True, True, True, False, True]


def test_each_trace_holds_the_tools_of_its_own_run(tmp_path):
    team = Team(Planner(ScriptedModel(lambda request: "Done."), apps="*"))
    cases = [("", {"a": {"default": 1}, "b": {}}), ("", {"b": {}, "a": {"default": True}}), ("Cut \ud83d", {})]
    for description, properties in cases:
        tool = Tool(name="Mail__file", app="Mail", description=description, parameters={"properties": properties})
        Trace(TraceHeader(start_time=0), OtherOffice(tools=[tool]).play(team).events).save(tmp_path / "t.jsonl")
        [(_, _, tools)] = Trace.load(tmp_path / "t.jsonl").prompts()
        [stored] = [each for each in tools if each.name == tool.name]
        assert (repr(stored.parameters), stored.description[:4]) == (repr(tool.parameters), description[:4])


def test_a_function_for_instructions_is_asked_again_in_each_run():
    model, moods = ScriptedModel(lambda request: "Done."), iter(["Be brief.", "Be warm."])
    team = Team(Planner(model, instructions=lambda ctx: next(moods)))
    for _ in range(2):
        Office().play(team)
    assert [each.messages[0].content.splitlines()[-1] for each in model.requests] == ["Be brief.", "Be warm."]


def test_executors_of_one_name_in_two_teams_keep_their_own_tools():
    def leading(*names):
        return ScriptedModel([[delegate(*(task(name, name) for name in names)), WAIT], "Done."])

    clerks = {app: ScriptedModel(["Done."]) for app in ("Mail", "Shop")}
    desks = [
        Team(Planner(leading("Clerk")), [Executor("Clerk", model, apps=[app])], name=f"{app}Desk")
        for app, model in clerks.items()
    ]
    Office().play(Team(Planner(leading("MailDesk", "ShopDesk")), desks))
    for app, model in clerks.items():
        assert {tool.app for tool in model.requests[0].tools} == {app, ""}


def test_a_team_is_freed_after_its_runs():
    team = Team(Planner(ScriptedModel([[delegate(task("Mail")), WAIT], "Ok."])), [Executor("Mail", Forgetful())])
    assert Office().play(team).said == [(0, "Ok.")]
    left = weakref.ref(team)
    del team
    gc.collect()
    assert left() is None


class Forgetful:
    """Sends one mail, and keeps only a weak reference to what it was told of that."""

    name, result = "forgetful", None

    async def complete(self, request):
        results = [message for message in request.messages if message.role == "tool"]
        if not results:
            return ModelReply(tool_calls=(send("Hi."),))
        self.result = weakref.ref(results[0])
        return ModelReply(content="Sent.")


class UntracedOffice(Office):
    def record(self, event):
        pass


def test_an_executors_history_is_freed_when_its_task_ends_though_its_write_stays_in_the_ledger():
    planner, mail = ScriptedModel([[delegate(task("Mail")), WAIT], call("message_user", text="Ok."), WAIT]), Forgetful()
    seen = []

    def look():
        gc.collect()
        seen.append((mail.result(), office.run.ledger[0].tool))

    office = UntracedOffice().at(60, look)
    office.play(Team(Planner(planner), [Executor("Mail", mail)]))
    assert seen == [(None, "Mail__send")]
