import json
import random
import re
from collections import Counter
from dataclasses import replace

import anyio
import pytest
from worlds import START, actions, gaia2_data, offered, run, two_turns

from onbeat.environment import Noise, load_scenario
from onbeat.environment.formats.gaia2 import from_gaia2
from onbeat.protocols import InputError, ToolError

CALM = Noise(failure_rate=0)


def with_material(**augmentation):
    return from_gaia2({**gaia2_data(), "augmentation": augmentation})


def inbox(count):
    emails = [{"sender": f"{n}@example.com", "recipients": [], "subject": "", "content": "Hi"} for n in range(count)]
    return {"name": "Emails", "app_state": {"folders": {"INBOX": {"emails": emails}}}}


def strays(scenario, seed=0, noise=CALM):
    played = run(scenario, lambda world: anyio.sleep_forever(), seed=seed, noise=noise)
    return [action for action in actions(played).values() if action.source == "noise"]


@pytest.mark.parametrize(("share", "count"), [(0, 0), (0.49, 1), (0.5, 2), (1, 4)])
@pytest.mark.parametrize("mode", ["typed", "benchmark"])
def test_agent2agent_picks_apps_as_gaia2_does(share, count, mode):
    apps = offered(replace(two_turns(), seed=3), a2a=share, a2a_mode=mode)
    picked = random.Random(3).sample(["Emails", "Calendar", "Shopping", "Contacts"], count)
    assert {name for name, app in apps.items() if app.access == mode} == set(picked)
    assert {name for name, app in apps.items() if app.access == "system"} == {"AgentUserInterface", "SystemApp"}


def failures(seed, other_calls=0):
    failed = []

    async def agent(world):
        for number in range(1000):
            for tool in ["SystemApp__get_current_time"] * other_calls + ["Calendar__add_calendar_event"]:
                try:
                    await world.call(tool)
                except ToolError:
                    failed.extend([number] * tool.startswith("Calendar"))

    played = run(two_turns(), agent, seed=seed, noise=Noise())
    assert len(played.apps["Calendar"].state["events"]) == 1000 - len(failed)
    return failed


def test_one_call_in_ten_fails_without_effect_and_by_the_seed_alone():
    failed = failures(seed=1)
    assert 70 < len(failed) < 130
    assert failed == failures(seed=1, other_calls=1) != failures(seed=2)


def test_a_failed_message_to_the_user_does_not_end_the_turn():
    async def agent(world):
        with pytest.raises(ToolError):
            await world.reply("Asked.")
        await anyio.sleep_forever()

    played = run(two_turns(), agent, noise=Noise(failure_rate=0.9999))
    assert (played.end_reason, "answer" in actions(played)) == ("duration", False)


def test_renamed_tools_are_valid_unique_and_logged_under_their_real_names():
    scenario = with_material(
        tool_names_mapping={
            "Emails__send_email": "Emails__dispatchMail",
            "Emails__forward_email": "Emails__dispatchMail",
            "Emails__move_email": "Emails__delete_email",
            "Emails__list_emails": "show my mail.",
            "Emails__search_emails": "x" * 200,
            "Emails__gone": "Emails__other",
            "SystemApp__get_current_time": "SystemApp__now",
        },
        tool_descriptions_mapping={"Emails__send_email": "Posts a letter."},
    )
    apps, plain = offered(scenario, noise=CALM), offered(scenario)
    tools = {tool.name: tool for tool in apps["Emails"].tools}
    assert len(tools) == len(plain["Emails"].tools)
    assert all(re.fullmatch(r"Emails__\w{1,56}", name) for name in tools)
    assert {"Emails__forward_email", "Emails__move_email", "Emails__show_my_mail"} < tools.keys()
    assert tools["Emails__dispatchMail"].description == "Posts a letter."
    assert apps["SystemApp"] == plain["SystemApp"]
    assert offered(scenario, noise=Noise(rename=False)) == plain

    async def agent(world):
        await world.call("Emails__dispatchMail", {"recipients": ["a@b.c"]})
        with pytest.raises(ToolError, match="no tool"):
            await world.call("Emails__send_email", {})

    played = run(scenario, agent, noise=CALM)
    assert actions(played)["agent-1"].function == "send_email"
    assert played.offered_name("Emails", "send_email") == "Emails__dispatchMail"


def test_stray_events_come_at_about_ten_a_minute_by_the_seed():
    scenario = with_material(apps=[inbox(500)])
    events = strays(scenario)
    assert 50 <= len(events) <= 70  # seven minutes
    assert all(action.error is None and START < action.time < START + 420 for action in events)
    assert events == strays(scenario) != strays(scenario, seed=1)
    assert strays(scenario, noise=None) == strays(scenario, noise=Noise(events_per_minute=0)) == []


def test_bad_noise_material_is_named():
    with pytest.raises(InputError, match="augmentation, app 'Emails'"):
        strays(with_material(apps=[{"name": "Emails", "app_state": {"folders": 3}}]))


def test_real_material_gives_every_kind_of_stray_event(gaia2):
    scenario = load_scenario(gaia2 / "scenarios/real_shapes.json")
    events = [action for seed in range(8) for action in strays(scenario, seed)]
    assert [action.error for action in events if action.error] == []
    assert Counter(action.function for action in events).keys() == {
        *("create_and_add_message", "create_and_add_email", "add_new_apartment"),
        *("add_product", "add_item_to_product", "add_discount_code"),
    }
    assert "InternalContacts" not in json.dumps([app.model_dump() for app in offered(scenario, noise=CALM).values()])
