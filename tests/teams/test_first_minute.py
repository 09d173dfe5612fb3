"""While the deep model plans, the quick one makes the opening moves, and silent apps are read for a baseline."""

from office import WAIT, Office, call, delegate, errors, lines, send, task

from onbeat.models import ScriptedModel
from onbeat.teams import Executor, FastDeep, Planner, Team

HAND_UP = call("hand_up")


def pair(fast, deep, staff=None, enabled=("programs",)):
    fast, deep = ScriptedModel(fast, latency=5), ScriptedModel(deep, latency=45)
    planner = Planner(FastDeep(fast, deep, deep_seconds=45), apps=() if staff else "*")
    executors = Executor.per_app(ScriptedModel(staff, latency=5)) if staff else ()
    return Team(planner, executors, enabled=enabled), fast, deep


def test_moves_beside_a_hand_up_are_made_at_once_and_the_deep_model_sees_them():
    team, _, deep = pair(
        [[HAND_UP, send("now"), call("Shop__list")]], [[send("later"), call("message_user", text="Ok.")]]
    )
    office = Office().play(team)
    assert (office.sent, office.said) == ([(5, "now"), (50, "later")], [(50, "Ok.")])
    assert {"result": [{"item_id": "pen", "price": 2}]} in lines(deep.requests[0])
    assert not errors(deep.requests[0])


def test_the_quick_model_finishes_what_it_promised_while_the_deep_one_thinks():
    quick = [[call("hand_up", meanwhile="Buy the pen."), call("Shop__list")], [call("Shop__buy", item_id="pen"), WAIT]]
    team, fast, deep = pair(quick, [[send("later"), call("message_user", text="Ok.")]])
    office = Office().play(team)
    assert [write["at"] for write in office.writes] == [10, 50, 50]
    assert lines(deep.requests[0], "opening")[0]["meanwhile"] == "Buy the pen."
    assert not office.of("held")
    assert fast.requests[0].tools == fast.requests[1].tools, "the cached prefix must hold"


def test_an_opening_move_that_the_deep_model_repeats_is_made_once():
    team, *_ = pair(
        [call("hand_up", meanwhile="Say hi."), [send("hi"), WAIT]], [[send("hi"), call("message_user", text="Ok.")]]
    )
    office = Office().play(team)
    assert (office.sent, office.said) == ([(10, "hi")], [(50, "Ok.")])


def test_a_look_up_by_an_executor_does_not_wait_behind_the_deep_call():
    opening = [call("hand_up", meanwhile="Mail what it finds."), delegate(task("Shop", "a"))]
    quick = [opening, WAIT, [delegate(task("Mail", "b")), WAIT], WAIT]
    staff = {"Shop": [call("report", summary="A pen.")], "Mail": [[send("pen"), call("report", summary="Sent.")]]}
    assert Office().play(pair(quick, ["Ok."], staff)[0]).sent == [(20, "pen")]


def test_an_opening_programs_result_costs_no_call_after_the_plan():
    look = call("run_program", code="return await Shop.list()")
    plan = call("run_program", code="await sleep_until(task_began + 90)\nawait message_user('Ok.')")
    team, fast, deep = pair([[look, HAND_UP]], [[plan, WAIT]])
    assert Office().play(team).said == [(90, "Ok.")]
    assert len(fast.requests) == 1 and "pen" in str(lines(deep.requests[0]))


def test_a_look_up_that_the_plan_has_passed_on_does_not_wake_the_planner():
    plan = [delegate(task("Mail", "b", after=["a"])), WAIT]
    shop = [call("wait", seconds=60), call("report", summary="A pen.")]
    staff = {"Shop": shop, "Mail": [[send("pen"), call("report", summary="Sent.")]]}
    team, fast, deep = pair([[HAND_UP, delegate(task("Shop", "a"))], "Ok."], [plan, "Ok."], staff)
    office = Office().play(team)
    assert office.sent == [(80, "pen")] and len(fast.requests) + len(deep.requests) == 3
    assert office.said[0][0] > 80


def test_a_quick_model_that_stands_in_for_an_overdue_plan_is_told_that_none_will_come():
    fast = ScriptedModel([[HAND_UP, send("now")], "Ok."], latency=5)
    planner = Planner(FastDeep(fast, ScriptedModel(["Late."], latency=500), deep_seconds=45), apps="*")
    [(_, said)] = Office().play(Team(planner, enabled=["programs"])).said
    assert said == "Ok." and "no other plan will come" in fast.requests[1].messages[-1].content


def test_a_failed_opening_move_is_made_good_by_the_quick_model():
    team, _, deep = pair([[HAND_UP, call("Mail__send")], [send("hi"), WAIT]], ["Ok."])
    assert Office().play(team).sent == [(10, "hi")]
    assert "failed" in lines(deep.requests[0], "opening")[0]["meanwhile"]


def test_without_programs_a_hand_up_still_stands_alone():
    team, *_ = pair([[HAND_UP, send("now")]], ["Ok."], enabled=())
    office = Office().play(team)
    assert (office.sent, office.said) == ([], [(50, "Ok.")])


class SilentShop(Office):
    @property
    def apps(self):
        return [app.model_copy(update={"silent": "prices" * (app.name == "Shop")}) for app in super().apps]


def baseline_reads(request, enabled=("programs",), **host):
    office, reads = SilentShop(), []

    async def note(tool, args):
        reads.append((office.now, tool))

    office.before_call = note
    office.play(Team(Planner(ScriptedModel([WAIT], latency=45), apps="*"), enabled=enabled), request=request, **host)
    return reads


def test_a_baseline_is_taken_only_for_a_timed_request_and_where_it_is_allowed():
    timed = "Buy whatever gets cheaper in the next 5 minutes."
    assert baseline_reads(timed) == [(0, "Shop__list")]
    assert baseline_reads("Buy a pen.") == baseline_reads(timed, ()) == baseline_reads(timed, baselines=False) == []
