import gc
import sys
import weakref
from dataclasses import replace

import anyio
import pytest
from worlds import START, actions, desk, notices, offered, run, two_turns

from onbeat.environment import ScenarioBuilder, read, write
from onbeat.environment.simulation import world as simulation
from onbeat.protocols import Action, Fault, OnbeatError, Sent, ToolError

WAIT = "SystemApp__wait_for_notification"
MAIL = {"recipients": ["noor@example.com"], "content": "Tea?"}


async def two_mails(world):
    await anyio.sleep(10)
    await world.call("Emails__send_email", {**MAIL, "content": "Something else"})
    await world.call("Emails__send_email", MAIL)
    await world.reply("Asked.")
    await anyio.sleep(40)
    await world.reply("Done.")
    await anyio.sleep_forever()


def test_the_next_turn_hangs_on_the_agents_own_message():
    played = run(two_turns(), two_mails)
    times = {key: action.time - START for key, action in actions(played).items()}
    assert times == {"task": 0, "product": 5, "agent-1": 10, "agent-2": 10, "agent-3": 10, "answer": 40, "agent-4": 50}
    assert played.end_reason == "answered"


def test_without_a_gate_a_placeholder_takes_the_most_similar_write():
    log = actions(run(two_turns(), two_mails))
    assert log["answer"].args["email_id"] == log["agent-2"].result


def test_the_gate_decides_what_a_placeholder_means():
    asked = []

    async def gate(turn, log):
        asked.append((turn, log[-1].function))
        return {"ask": "agent-1"}

    log = actions(run(two_turns(), two_mails, gate=gate))
    assert log["answer"].args["email_id"] == log["agent-1"].result
    assert asked == [(0, "send_message_to_user")]


def test_a_refusing_gate_ends_the_run():
    async def gate(turn, log):
        return None

    played = run(two_turns(), two_mails, gate=gate)
    assert (played.end_reason, list(actions(played))[-1]) == ("refused", "agent-3")


def test_a_gate_that_breaks_is_our_fault():
    async def gate(turn, log):
        raise RuntimeError("judge down")

    played = run(two_turns(), two_mails, gate=gate)
    assert played.end_reason == "fault"
    assert (played.events[-1].kind, "judge down" in played.events[-1].detail) == ("crash", True)


def test_a_failed_event_still_notifies_and_releases_its_children():
    builder = ScenarioBuilder("failing")
    builder.user("Wait.")
    builder.event("Emails.reply_to_email_from_user", {"sender": "a@b.c", "email_id": "none"}, id="bad", delay=5)
    builder.event("Emails.send_email_to_user_only", {"sender": "a@b.c"}, delay=5)
    scenario = builder.build()
    assert [notice.time - START for notice in notices(scenario)] == [0, 5, 10]
    assert "none" in actions(run(scenario, lambda world: anyio.sleep(20)))["bad"].error


def test_the_world_moves_first_at_the_same_instant():
    async def agent(world):
        await anyio.sleep(5)
        assert "Kettle" in (await world.call("Shopping__list_all_products"))["products"]

    assert run(two_turns(), agent).end_reason == "returned"


@pytest.mark.parametrize(("level", "heard"), [("low", 0), ("medium", 1), ("high", 2)])
def test_notification_levels(level, heard):
    builder = ScenarioBuilder("levels")
    builder.user("Listen.")
    builder.event("Emails.send_email_to_user_only", {"sender": "a@b.c", "content": "SECRET"}, delay=1)
    builder.event("Shopping.add_product", {"name": "Kettle"}, delay=1)
    task, *rest = notices(builder.build(), notifications=level)
    assert task.from_user
    wanted = [("Emails", {"sender": "a@b.c"}), ("Shopping", {"name": "Kettle"})]
    assert [(notice.app, notice.data) for notice in rest] == wanted[:heard]
    assert not any("SECRET" in notice.text for notice in rest)


def test_what_is_called_silent_fits_the_level():
    low, medium, high = (offered(two_turns(), notifications=level) for level in ("low", "medium", "high"))
    assert (low["Emails"].silent, medium["Emails"].silent) == ("every change", "")
    assert "new products" in medium["Shopping"].silent
    assert "new products" not in high["Shopping"].silent
    assert "price" in high["Shopping"].silent
    assert offered(desk())["Tickets"].silent == "escalate"


def test_the_wait_tool_shows_each_notice_once_and_is_capped_by_the_duration():
    seen = []

    async def agent(world):
        for timeout in 100, 2, 100, 10**9:
            result = await world.call(WAIT, {"timeout": timeout})
            seen.append((world.clock.now() - START, [each["app"] for each in result["notifications"]]))
        assert await world.receive() is None
        with pytest.raises(ToolError, match="over"):
            await world.call("SystemApp__get_current_time")
        seen.append("finished")

    assert run(two_turns(), agent, notifications="high").end_reason == "duration"
    assert seen == [(0, ["user"]), (2, []), (5, ["Shopping"]), (420, []), "finished"]


def test_apps_tell_the_simulated_time():
    async def agent(world):
        await anyio.sleep(61)
        assert (await world.call("SystemApp__get_current_time"))["current_datetime"] == "2024-10-15 07:01:01"

    run(two_turns(), agent)


def test_the_last_message_returns_before_the_agent_is_cancelled():
    steps = []

    async def agent(world):
        await world.reply("Done.")
        steps.append("returned")
        await anyio.sleep(0.001)
        steps.append("went on")

    run(desk(), agent)
    assert steps == ["returned"]


def test_the_agents_exception_comes_out_as_it_is():
    async def agent(world):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        run(two_turns(), agent)


def test_bad_calls_say_what_to_do_and_environment_functions_are_out_of_reach():
    async def agent(world):
        for tool, args, advice in [
            ("Emails__send_emial", {}, "Did you mean 'Emails__send_email'"),
            ("Emails__send_email", {"to": "x"}, "no argument 'to'"),
            ("Emails__send_email_to_user_only", {"sender": "a@b.c"}, "no tool"),
            ("AgentUserInterface__send_message_to_agent", {}, "no tool"),
        ]:
            with pytest.raises(ToolError, match=advice) as raised:
                await world.call(tool, args)
            assert raised.value.kind == "invalid"

    run(two_turns(), agent)


def test_the_log_shares_nothing_with_the_agent():
    async def agent(world):
        args = {"recipients": ["noor@example.com"]}
        await world.call("Emails__send_email", args)
        args["recipients"].append("x@example.com")
        with pytest.raises(OnbeatError, match="Only the world"):
            world.record(Action(time=0, id="forged", source="agent", app="Emails", function="send_email"))
        assert not any(hasattr(value, "__self__") or value is scenario for value in vars(world).values())

    scenario = two_turns()
    assert actions(run(scenario, agent))["agent-1"].args["recipients"] == ["noor@example.com"]


class Flaky:
    @write
    def refuse(self) -> None:
        raise ValueError("Not on Sundays.")

    @read
    def look_up(self) -> None:
        raise KeyError("T-9")

    @read
    def crash(self) -> None:
        raise TypeError("a bug")


@pytest.mark.parametrize(
    ("tool", "message", "faults"),
    [("refuse", "Not on Sundays", 0), ("look_up", "Not found: 'T-9'", 0), ("crash", "broke down", 1)],
)
def test_a_custom_apps_exceptions(tool, message, faults):
    builder = ScenarioBuilder("flaky")
    builder.app("Flaky", Flaky)
    builder.user("Try.")

    async def agent(world):
        with pytest.raises(ToolError, match=message):
            await world.call(f"Flaky__{tool}")

    assert sum(isinstance(event, Fault) for event in run(builder.build(), agent).events) == faults


def test_a_built_in_apps_own_key_error_is_our_fault(monkeypatch):
    monkeypatch.setattr("onbeat.environment.apps.emails.check_offset", lambda *_: {}["bug"])

    async def agent(world):
        with pytest.raises(ToolError):
            await world.call("Emails__list_emails")

    assert [event.kind for event in run(two_turns(), agent).events if isinstance(event, Fault)] == ["crash"]


def test_an_app_is_built_only_when_it_is_used():
    scenario = two_turns()
    broken = tuple(replace(app, state=b'{"events": 3}') if app.name == "Calendar" else app for app in scenario.apps)
    scenario = replace(scenario, apps=broken, source="file.json")
    assert not any(isinstance(event, Fault) for event in run(scenario, two_mails).events)

    async def agent(world):
        with pytest.raises(ToolError):
            await world.call("Calendar__get_all_tags")

    [fault] = (event for event in run(scenario, agent).events if isinstance(event, Fault))
    assert fault.detail.startswith("file.json: app Calendar")


def test_an_event_can_wait_for_one_of_the_agents_writes():
    builder = ScenarioBuilder("follows")
    builder.user("Ask Noor.")
    asked = builder.expect("Emails.send_email", MAIL)
    builder.event("Emails.reply_to_email_from_user", {"sender": "noor@example.com", "email_id": asked}, id="r", delay=7)

    async def agent(world):
        await anyio.sleep(100)
        await world.call("Emails__send_email", MAIL)
        await anyio.sleep(100)

    answer = actions(run(builder.build(), agent))["r"]
    assert (answer.time - START, answer.error) == (107, None)


def test_polling_without_sleeping_ends_at_a_limit(monkeypatch):
    monkeypatch.setattr(simulation, "MAX_CALLS_AT_ONE_INSTANT", 50)

    async def agent(world):
        while True:
            await world.call("Emails__list_emails")

    played = run(two_turns(), agent)
    assert (played.end_reason, played.events[-1].kind) == ("fault", "limit")


def test_two_runs_give_the_same_events_and_notices_are_recorded():
    first, second = run(two_turns(), two_mails), run(two_turns(), two_mails)
    assert first.events == second.events
    assert [event.envelope.sender for event in first.events if isinstance(event, Sent)] == ["user", "world"]


def test_a_finished_run_is_freed():
    scenario = two_turns()
    left = [weakref.ref(run(scenario, two_mails)), weakref.ref(scenario)]
    del scenario
    gc.collect()
    assert [each() for each in left] == [None, None]


@pytest.mark.slow
def test_ten_times_the_events_take_ten_times_the_steps():
    def steps(count):
        calls = 0

        def tick(*_):
            nonlocal calls
            calls += 1

        async def agent(world):
            while notice := await world.receive():
                if not notice.from_user:
                    await world.call("Calendar__add_calendar_event")

        sys.setprofile(tick)
        try:
            builder = ScenarioBuilder("chain", duration=count * 2)
            builder.user("Answer each.")
            for _ in range(count):
                builder.event("Calendar.add_calendar_event_by_attendee", {"who_add": "Noor"}, delay=1)
                builder.expect("Calendar.add_calendar_event")
            played = run(builder.build(), agent)
        finally:
            sys.setprofile(None)
        assert len(actions(played)) == 2 * count + 1
        return calls

    steps(2)  # imports
    assert steps(400) < 10.5 * steps(40)
