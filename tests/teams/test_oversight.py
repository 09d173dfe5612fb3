from dataclasses import replace

import anyio
import pytest
from office import WAIT, Office, after, call, delegate, errors, lines, prepared, send, task

from onbeat.evaluation import evaluate
from onbeat.models import ScriptedModel
from onbeat.protocols import ChatMessage, InputError, ModelError, ModelRequest, Refused, Trace
from onbeat.protocols.trace import TraceHeader
from onbeat.teams import Critic, Executor, FastDeep, Hook, Planner, Route, Team, load_team, preset

REPORT = call("report", summary="Sent.")
ALLOW, OBJECT = call("verdict", allow=True), call("verdict", allow=False, reason="Wrong text.")


def team_of(mail, planner=None, **settings):
    planner = planner or [[delegate(task("Mail", goal="Say hi.")), WAIT], "Done."]
    model = ScriptedModel({"planner": planner, "Mail": mail}, latency=1)
    return preset("routed", model).replace(**settings), model


def skipped(office):
    return [fault.detail for fault in office.of("fault") if fault.agent == "critic"]


def only_hi(ctx, write):
    return None if write.args["text"] == "hi" else f"Not part of: {ctx.task}"


def test_a_critic_sees_the_write_with_its_task_and_sends_it_back():
    critic = ScriptedModel([OBJECT, ALLOW], latency=3)
    team, model = team_of([call("Mail__list"), [send("ho"), REPORT], [send("hi"), REPORT]], review=Critic(critic))
    office = Office().play(team)
    assert office.sent == [(10, "hi")] and "Wrong text." in errors(model.requests[3])[0]
    user, given, proposal, _ = lines(critic.requests[0])
    assert (user["text"], given["goal"], proposal["args"]) == ("Please do it.", "Say hi.", {"text": "ho"})
    assert proposal["reads"][0]["tool"] == "Mail__list"
    assert (len(office.calls("critic")), [held.reason for held in office.of("held")]) == (2, ["review"])


@pytest.mark.parametrize("review", [only_hi, lambda ctx, write: write.args["text"] == "hi"])
def test_a_function_reviews_direct_and_prepared_writes(review):
    later = [call("schedule", delay=delay, calls=prepared(send(text))) for delay, text in [(0, "hu"), (5, "hi")]]
    team, _ = team_of([send("ho"), later[0], [later[1], REPORT]], review=review)
    assert [text for _, text in Office().play(team).sent] == ["hi"]


def test_a_review_that_breaks_lets_nothing_through():
    office = Office()
    office.allows_crash = True
    team, _ = team_of([[send("hi"), REPORT]], review=lambda ctx, write: 1 / 0)
    assert (office.play(team).sent, office.messages("report")[0].status) == ([], "failed")


def test_a_slow_critic_never_delays_a_prepared_write_and_can_stop_one_that_is_not_due():
    for delay, sent in [(10, [(11, "hi")]), (60, [])]:
        order = call("schedule", delay=delay, calls=prepared(send("hi")))
        team, _ = team_of([[order, REPORT], REPORT], review=Critic(ScriptedModel([OBJECT], latency=25)))
        office = Office().play(team)
        assert (office.sent, len(skipped(office))) == (sent, len(sent))


async def dawdle(ctx, write):
    await anyio.sleep(500)
    return "No."


@pytest.mark.parametrize("review", [Critic(ScriptedModel(lambda _: OBJECT, latency=25)), dawdle])
def test_a_reaction_goes_ahead_at_its_deadline_and_the_trace_says_so(review):
    office = Office()
    office.at(100, office.mail_arrives, "news")
    office.play(preset("single-timed", ScriptedModel([WAIT, after(5, [send("hi"), WAIT])])).replace(review=review))
    assert office.sent == [(120, "hi")]
    assert skipped(office) == ["ran out of time, so Mail__send by planner was not reviewed"]


@pytest.mark.parametrize("answer", [ModelError("Down."), "Looks fine."])
def test_a_critic_with_no_verdict_lets_the_write_through_and_says_so(answer):
    office = Office().play(team_of([[send("hi"), REPORT]], review=Critic(ScriptedModel([answer])))[0])
    assert (office.sent, len(skipped(office))) == ([(2, "hi")], 1)


class Swap(Hook):
    def before_model(self, ctx, request):
        messages = [
            each.model_copy(update={"content": each.content.replace("secret", "***")}) for each in request.messages
        ]
        return replace(request, messages=messages)

    async def after_model(self, ctx, request, reply):
        return reply.model_copy(update={"content": reply.content.upper()})

    def before_tool(self, ctx, call):
        return call.model_copy(update={"args": {"text": f"{call.args['text']}!"}}) if call.args else None

    def after_tool(self, ctx, call, result):
        return ["changed"] if call.name == "Mail__list" else None

    def on_message(self, ctx, sender, recipient, message):
        return message.model_copy(update={"goal": "Greet."}) if message.type == "delegate" else None


def test_hooks_change_what_is_sent_and_the_trace_holds_that():
    order = call("schedule", delay=9, calls=prepared(send("later")))
    team, model = team_of([call("Mail__list"), [send("hi"), order, REPORT]], hooks=[Swap()])
    office = Office().play(team, request="The secret is 4.")
    assert (office.sent, office.said) == ([(3, "hi!"), (11, "later!")], [(12, "DONE.")])
    assert lines(model.requests[1], "task")[0]["goal"] == office.messages("delegate")[0].goal == "Greet."
    assert lines(model.requests[2])[0] == {"result": ["changed"]}
    traced = [prompt for _, prompt, _ in Trace(TraceHeader(start_time=0), office.events).prompts()]
    assert traced == [request.messages for request in model.requests] and "The *** is 4." in traced[0][1].content
    assert [each.receipt.args for each in office.of("wrote")][:2] == [{"text": "hi!"}, {"text": "later!"}]


def refusing(method, when):
    def refuse(self, ctx, *args):
        if when(ctx, *args):
            raise Refused("Not today.")

    return type("Refusing", (Hook,), {method: refuse})()


@pytest.mark.parametrize(
    ("hook", "sent", "status"),
    [
        (refusing("before_model", lambda ctx, request: ctx.agent == "Mail#1"), [], "failed"),
        (refusing("after_model", lambda ctx, request, reply: ctx.agent == "Mail#1"), [], "failed"),
        (refusing("before_tool", lambda ctx, call: True), [], "done"),
        (refusing("after_tool", lambda ctx, call, result: True), ["hi"], "done"),
        (refusing("on_message", lambda ctx, a, b, message: message.type == "delegate"), [], "failed"),
        (refusing("on_message", lambda ctx, a, b, message: a == "Mail#1"), ["hi"], "failed"),
    ],
)
def test_a_refusal_stops_the_thing_and_loses_no_receipt(hook, sent, status):
    team, model = team_of([[send("hi"), REPORT], REPORT], hooks=[hook])
    office = Office().play(team)
    [report] = office.messages("report")
    assert ([text for _, text in office.sent], report.status, len(report.receipts)) == (sent, status, len(sent))
    assert "Not today." in str(model.requests[-1].messages) + str(model.requests[-2].messages)
    assert office.said[-1][1] == "Done." and not office.of("fault")


def test_a_refused_message_is_answered_and_no_model_sees_it():
    team, model = team_of([], hooks=[refusing("on_message", lambda ctx, sender, *_: sender == "user")])
    assert (Office().play(team).said, model.requests) == ([(0, "Refused: Not today.")], [])


def test_a_hook_can_call_a_model_and_that_is_counted():
    guard = ScriptedModel(lambda _: "safe", name="guard")

    class Guard(Hook):
        async def before_model(self, ctx, request):
            await guard.complete(ModelRequest([ChatMessage(role="user", content=ctx.task)]))

    office = Office().play(team_of([], ["Hello."], hooks=[Guard()])[0])
    assert [each.model for each in office.of("call_started")] == ["guard", "scripted"]


def test_hooks_and_review_reach_the_teams_below():
    script = {
        "planner": [[delegate(task("Desk")), WAIT], "Done."],
        "Desk": [[delegate(task("Mail")), WAIT], REPORT],
        "Mail": [send("ho"), [send("hi"), REPORT]],
    }
    model = ScriptedModel(script)
    desk = Team(Planner(model), [Executor("Mail", model)], name="Desk")
    team = Team(Planner(model), [desk], hooks=[Swap()], review=lambda ctx, write: write.args["text"] == "hi!")
    assert Office().play(team).sent == [(0, "hi!")]


def test_a_router_is_told_the_task_and_the_trace_keeps_it():
    steps = []
    model = ScriptedModel(["Hello."])
    pair = FastDeep(model, model, router=lambda step: steps.append(step) or Route("fast"))
    [started] = Office().play(Team(Planner(pair))).of("call_started")
    assert steps[0].task == started.routing["task"] == "Please do it." and started.routing["seconds_left"] == 20
    assert steps[0].messages == model.requests[0].messages[1:2]


RULES = """
from onbeat.teams import Hook

class Mark(Hook):
    def __init__(self, mark=None):
        if mark:
            self.mark = mark

    def on_message(self, ctx, sender, recipient, message):
        if recipient == "user":
            return message.model_copy(update={"summary": message.summary + getattr(self, "mark", " [class]")})

own = Mark(" [instance]")
"""


@pytest.mark.slow
def test_a_team_file_names_them_and_they_work_in_worker_processes(tmp_path):
    (tmp_path / "rules.py").write_text(RULES)
    (tmp_path / "team.toml").write_text(
        'hooks = ["rules.py:Mark", "rules.py:own"]\nreview = {model = "rehearsal/1s", within = "9s"}\n'
        'planner = {model = "rehearsal/2s", apps = "*"}\n'
    )
    (tmp_path / "again.toml").write_text(load_team(tmp_path / "team.toml").to_toml())
    team = load_team(tmp_path / "again.toml")
    assert (team.review.within, team.models()["critic"].name) == (9, "rehearsal/1s")
    [row] = evaluate(team, "builtin:execution", limit=1, workers=2, out=tmp_path / "out").rows
    assert Trace.load(tmp_path / "out" / row.trace).actions[-1].args["content"].endswith(" [class] [instance]")
    assert "critic" in {part.role for part in row.metrics.spend}


class Slow(Hook):
    async def on_message(self, *_): ...


class Misspelt(Hook):
    def before_tool_call(self, *_): ...


class WithHelpers(Misspelt):
    def before_tool(self, *_): ...

    def on_exit(self): ...


def test_a_hook_may_have_helpers_with_names_like_those_of_its_methods():
    assert len(Team(Planner("a/b"), hooks=[WithHelpers()]).hooks) == 1


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"hooks": [Swap]}, "Give an instance"),
        ({"hooks": [Slow()]}, "can't be async"),
        ({"hooks": [Misspelt()]}, "before_tool_call would never be called. Did you mean before_tool?"),
        ({"review": "gpt"}, "Critic"),
        ({"deps": {"key": "secret"}}, "^(?!.*secret).*deps=lambda"),
    ],
)
def test_a_wrong_hook_or_review_is_refused_at_once(settings, problem):
    with pytest.raises(InputError, match=problem):
        Team(Planner("a/b"), **settings)
