"""Change feeds on the built-in apps: all that others do, once each, and nothing that the team does."""

from collections import Counter

import pytest
from office import WAIT, call

from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.models import ScriptedModel
from onbeat.teams import Planner, Team

LATENCY, POLL = 45, 10
FEEDS = {
    "Emails": ["list_emails"],
    "Chats": ["list_recent_conversations, inside='messages'"],
    "Messages": ["list_recent_conversations, inside='messages'"],
    "Calendar": [
        "get_calendar_events_from_to, start_datetime='2024-01-01 00:00:00', end_datetime='2026-01-01 00:00:00'"
    ],
    "RentAFlat": ["list_all_apartments"],
    "Shopping": ["search_product, product_name='', inside='variants'", "list_orders"],
    "Cabs": ["get_current_ride_status"],
    "Contacts": ["get_contacts"],
}
SEEN_AS = {
    **dict.fromkeys(["send_email_to_user_only", "create_and_add_email", "reply_to_email_from_user"], "added"),
    **dict.fromkeys(["create_and_add_message", "add_calendar_event_by_attendee", "add_new_apartment"], "added"),
    **dict.fromkeys(["update_apartment", "update_item", "update_order_status", "cancel_order"], "changed"),
    **dict.fromkeys(["cancel_ride", "end_ride"], "removed"),
    "update_ride_status": "changed",
    **dict.fromkeys(["delete_apartment", "delete_calendar_event_by_attendee"], "removed"),
    "add_item_to_product": "added",
}
WRITE = """
await sleep_until({0.time})
try:
    await {0.app}.{0.function}(**{0.args!r})
except RuntimeError:
    pass
"""
REPORT = """
seen = []
for app, feed in feeds:
    for each in await feed.all({0}):
        if not each["was"] or [name for name in each["was"] if "delay" not in name]:  # a read changes a cab's delay
            seen.append([app, each["kind"]])
return seen
"""
FAMILIES = {ref.family: ref for name in ("time", "time-hard") for ref in reversed(builtin_scenarios(name))}


def follower(trace, apps, ends):
    """A program that makes a run's writes at their times, and reports all that its feeds show."""
    feeds = ", ".join(f"({app!r}, changes({app}.{read}, every={POLL}))" for app in apps for read in FEEDS.get(app, ()))
    writes = [each for each in trace.actions if each.source == "agent" and each.writes and each.time < ends]
    moves = [WRITE.format(each) for each in writes if each.app != "AgentUserInterface"]
    return f"feeds = [{feeds}]{''.join(moves)}{REPORT.format(ends)}"


def seen_and_happened(scenario):
    oracles = play(scenario, "oracle")
    ends = scenario.start_time + 250.25
    replies = [
        [
            call("run_program", code=follower(oracles, {app.name for app in scenario.apps}, ends)),
            WAIT,
        ]
    ]
    model = ScriptedModel(lambda request: replies.pop() if replies else WAIT, latency=LATENCY)
    trace = play(scenario, Team(Planner(model, apps="*"), enabled=["programs"]))
    items = [item.message for request in model.requests for item in request.messages[-1].items]
    [seen] = [each.result for each in items if each.type == "order" and each.result is not None]
    happened = Counter(
        (each.app, SEEN_AS[each.function])
        for each in trace.actions
        if each.source in ("env", "noise") and each.time <= ends and not each.error and each.function in SEEN_AS
        # Only a read with an argument shows an item, and such a read has no baseline.
        if each.function != "update_item" or each.time > scenario.start_time + LATENCY
    )
    return Counter(map(tuple, seen)), happened


SAMPLED = ("timeout", "stock_checks", "new_flats_fork_viewing", "settle_cab_tell")


@pytest.mark.parametrize(
    "family",
    [pytest.param(each, marks=pytest.mark.slow if each in SAMPLED else pytest.mark.exhaustive) for each in FAMILIES],
)
def test_a_program_that_starts_late_sees_what_others_did_and_nothing_else(family):
    seen, happened = seen_and_happened(FAMILIES[family].load())
    assert seen == happened
