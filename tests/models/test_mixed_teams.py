"""Whole teams against the strict stand-ins, which fail a test if they refuse any request."""

import itertools
import json

import pytest
from loopback import PROVIDERS, Loopback, Reply
from office import WAIT, Office, call, prepared, send
from run_support import onbeat, stored_rows

from onbeat.teams import FastDeep, Planner, Team

PAIRS = list(itertools.product(PROVIDERS, repeat=2))
QUICK = {("responses", "anthropic")}


@pytest.mark.parametrize(
    ("fast", "deep"), [pair if pair in QUICK else pytest.param(*pair, marks=pytest.mark.slow) for pair in PAIRS]
)
def test_no_stand_in_refuses_a_pair_over_hand_ups_races_interrupts_and_a_cut(fast, deep, monkeypatch):
    monkeypatch.setattr("onbeat.teams.agents.history.MAX_MESSAGES", 15)
    later = call("schedule", delay=1, calls=prepared(send("prepared")))
    quick_steps = [call("hand_up"), [send("urgent"), WAIT], call("hand_up", due_in=60), call("Mail__list")]
    slow_steps = [[call("Mail__list"), call("Shop__list")], [later, WAIT]]

    def quickly(seen):
        return quick_steps.pop(0) if quick_steps else call("hand_up") if "last one" in seen.text else "Quick."

    def slowly(seen):
        is_first_to_hear = "One more" in seen.text and not any("One more" in each.text for each in slow.requests[:-1])
        return (
            Reply("Too late.", output_tokens=200) if is_first_to_hear else slow_steps.pop(0) if slow_steps else "Slow."
        )

    with Loopback(quickly) as quick, Loopback(slowly) as slow:
        office = Office()
        # Left to judge by 1tok/s, the router would never try the deep model.
        pair = FastDeep(quick.stand_in(fast, latency="3s"), slow.stand_in(deep, latency="1tok/s"), deep_seconds=29)
        office.at(10, office.mail_arrives, "Urgent!").at(300, office.user_says, "One more, soon.")
        office.at(500, office.user_says, "And a last one.").play(Team(Planner(pair, apps="*"), reaction_time=15))
    calls, starts = office.calls(), office.of("call_started")
    assert "failed" not in [outcome for *_, outcome in calls]
    assert "handed_up" in [outcome for *_, outcome in calls]
    assert any("racing" in start.reason for start in starts)
    assert any(tier == "deep" and began < 10 and ended > 13 for tier, began, ended, _ in calls)  # it was interrupted
    assert all("were cut" in server.requests[-1].text for server in (quick, slow))
    assert [text for _, text in office.sent] == ["urgent", "prepared"]


def plays_any_scenario(seen):
    """Hands up, delegates once, reads once and reports. It is no solution, only every kind of turn."""
    replied = [role for role, _ in seen.messages].count("tool")
    if seen.tools == ["verdict"]:
        return call("verdict", verdict="fail", reason="Scripted.")
    if "delegate" in seen.tools and not replied:
        if "hand_up" in seen.tools and "no time to hand up" not in seen.text:
            return call("hand_up")
        return [call("delegate", tasks=[{"id": "a", "executor": "Contacts", "goal": "List the contacts."}]), WAIT]
    return call("Contacts__get_contacts") if "Contacts__get_contacts" in seen.tools and not replied else "Done."


@pytest.mark.slow
@pytest.mark.parametrize("provider", [None, *PROVIDERS])
def test_the_readmes_command_runs_a_gaia2_scenario_to_a_verdict(provider, gaia2, tmp_path):
    """As it stands, with one base URL for all its models; then with each provider in every role."""
    with Loopback(plays_any_scenario) as server:
        deep, fast, address = "anthropic/claude-sonnet-5-5", "openai/gpt-5.6-luna", server.url
        if provider:
            deep, fast, address = PROVIDERS[provider], PROVIDERS[provider], server.stand_in(provider).api_base
        models = "--model", deep, "--fast-model", fast, "--judge", fast
        ran = onbeat("run", gaia2 / "scenarios/time_26_6ko4br.json", *models, "--api-base", address, "--out", tmp_path)
    [row] = stored_rows(tmp_path)
    assert (ran.status, row["verdict"]) == (0, "fail"), (ran.err, json.dumps(row))
    assert {seen.provider for seen in server.requests} == ({provider} if provider else {"anthropic", "responses"})
    assert any("Contacts__get_contacts" in seen.tools for seen in server.requests)
