"""Gaia2's rules, and what our own scenarios add to them."""

from dataclasses import replace

import anyio
import pytest
from judged_logs import REPLY, answered, log_of, story, verdict_on

from onbeat.protocols import InputError
from onbeat.verifier.reference import Reference, build_reference
from onbeat.verifier.verifier import Verifier

CLOSE, BOOK, MAIL = "Desk.close", "Calendar.add_calendar_event", "Emails.send_email"
MEETING = {"title": "Tea", "start_datetime": "2024-10-16 09:00:00", "end_datetime": "2024-10-16 10:00:00"}


@pytest.mark.parametrize(
    ("window", "sent", "cause"),
    [
        ({"delay": 60}, 50, None),
        ({"delay": 60}, 49.999, "early"),
        ({"delay": 60}, 85, None),
        ({"delay": 60}, 85.001, "late"),
        ({"within": 30}, 0, None),
        ({"within": 30}, 30.5, "late"),
        ({"delay": 60, "early": 0, "within": 2}, 59, "early"),
        ({"delay": 60, "early": 0, "within": 2}, 62.5, "late"),
        ({}, 900, None),
    ],
)
def test_a_window_is_the_events_own(window, sent, cause):
    builder = story()
    builder.expect(CLOSE, {"ticket": "T1"}, **window)
    verdict = verdict_on(builder, (sent, CLOSE, {"ticket": "T1"}))
    assert (verdict.outcome, verdict.cause) == ("fail" if cause else "pass", cause)


@pytest.mark.parametrize(
    ("timing", "outcomes"),
    [
        ({"delay": 60, "comparator": "before"}, ["pass", "pass", "fail"]),
        ({"delay": 60, "comparator": "after"}, ["fail", "pass", "pass"]),
        ({"at": 1728975660}, ["fail", "pass", "fail"]),
        ({"delay": 1}, ["pass", "pass", "pass"]),
    ],
)
def test_comparators_and_absolute_times(timing, outcomes):
    builder = story()
    builder.expect(CLOSE, {"ticket": "T1"})
    scenario = builder.build()
    scenario = replace(scenario, events=(scenario.events[0], replace(scenario.events[1], **timing)))
    verifier = Verifier(build_reference(scenario))
    logs = [log_of(scenario, (sent, CLOSE, {"ticket": "T1"})) for sent in (5, 60, 200)]
    assert [anyio.run(verifier.verdict, log).outcome for log in logs] == outcomes


@pytest.mark.parametrize(
    ("tool", "expected", "change", "outcome"),
    [
        (BOOK, {**MEETING, "attendees": ["Åsa Li"]}, {"attendees": ["asa li", "Ida Berg"]}, "pass"),
        (BOOK, {**MEETING, "attendees": ["Åsa Li"]}, {"attendees": []}, "fail"),
        (BOOK, {**MEETING, "attendees": ["Ida Berg"]}, {"attendees": ["Bo"]}, "pass"),
        (BOOK, MEETING, {"start_datetime": "2024-10-16 9:00:00", "tag": "Fun"}, "pass"),
        (BOOK, MEETING, {"start_datetime": "tomorrow"}, "fail"),
        (BOOK, MEETING, {"location": "The kitchen"}, "pass"),
        (MAIL, {"recipients": ["a@x.io", "b@x.io"]}, {"recipients": ["b@x.io", "a@x.io"], "cc": []}, "pass"),
        (MAIL, {"recipients": ["a@x.io"]}, {"recipients": ["A@x.io"]}, "fail"),
        (MAIL, {"recipients": ["a@x.io"], "content": "Hi"}, {"content": "Hi, [Your Name]"}, "fail"),
        ("Contacts.add_new_contact", {"first_name": "A", "last_name": "B", "phone": "+1 23"}, {"phone": "123"}, "pass"),
        ("Contacts.add_new_contact", {"first_name": "A", "last_name": "B"}, {"phone": "123"}, "fail"),
        ("Files.mkdir", {"path": "Notes"}, {"path": "/Notes/"}, "pass"),
        (CLOSE, {"ticket": "T1"}, {"note": "Not named in the scenario."}, "pass"),
        (CLOSE, {"ticket": "T1", "note": "Fixed"}, {"note": "fixed"}, "fail"),
    ],
)  # fmt: skip
def test_each_argument_has_its_rule(tool, expected, change, outcome):
    builder = story()
    builder.expect(tool, expected)
    assert verdict_on(builder, (5, tool, expected | change)).outcome == outcome


def test_a_read_in_the_solution_is_not_expected():
    builder = story()
    builder.expect(CLOSE, {"ticket": "T1"}, id="close")
    scenario = builder.build()
    task, close = scenario.events
    peek = replace(close, id="peek", function="peek", args={}, delay=40)
    scenario = replace(scenario, events=(task, peek, replace(close, after=("peek",), delay=1)))
    verdict = anyio.run(Verifier(build_reference(scenario)).verdict, log_of(scenario, (41, CLOSE, {"ticket": "T1"})))
    assert (verdict.outcome, [found.closes - scenario.start_time for found in verdict.expectations]) == ("pass", [66])


def test_makedirs_counts_as_mkdir():
    builder = story()
    builder.expect("Files.mkdir", {"path": "Notes"})
    assert verdict_on(builder, (5, "Files.makedirs", {"path": "Notes"})).outcome == "pass"


def test_downloading_a_message_attachment_can_match():
    message = {"message_id": "m", "sender_id": "bo", "attachment": "aGk=", "attachment_name": "a.txt"}
    builder = story()
    builder.app("Chats", state={"conversations": {"c": {"participant_ids": ["bo"], "messages": [message]}}})
    builder.app("Files", state={"files": {"name": "/", "type": "directory", "children": []}})
    args = {"conversation_id": "c", "message_id": "m", "download_path": "/"}
    builder.expect("Chats.download_attachment", args)
    assert verdict_on(builder, (5, "Chats.download_attachment", args)).outcome == "pass"
    assert verdict_on(builder, (5, "Chats.download_attachment", args | {"message_id": "x"})).cause == "arguments"


def test_a_placeholder_takes_this_runs_value():
    builder = story()
    builder.event("Desk.open_ticket", id="opened", delay=10)
    builder.expect(CLOSE, {"ticket": "{{opened.id}}"})
    opened = (10, "opened", {"id": "live"})
    assert verdict_on(builder, opened, (12, CLOSE, {"ticket": "live"})).outcome == "pass"
    assert 'had ticket="old", expected "live"' in verdict_on(builder, opened, (12, CLOSE, {"ticket": "old"})).reason


def test_ending_the_turn_too_soon_is_the_cause_of_what_is_then_missing():
    builder = story()
    builder.event("Desk.open_ticket", id="opened", delay=60)
    builder.expect(CLOSE, {"ticket": "T1"})
    verdict = verdict_on(builder, (8, REPLY, "I'm on it."))
    assert verdict.cause == "early"
    assert "at 8 s ended the turn 52 s early: the event Desk.open_ticket was due at 60 s" in verdict.reason


def test_doing_nothing_fails_on_the_first_missing_write():
    builder = story()
    builder.expect(CLOSE, {"ticket": "T1"})
    builder.reply()
    verdict = verdict_on(builder)
    assert (verdict.cause, verdict.reward, verdict.reason) == ("missing", 0, 'Desk.close(ticket="T1") is missing.')
    assert verdict_on(builder, (2, CLOSE, {"ticket": "T1"})).cause == "unfinished"


def test_greedy_matching_keeps_its_verdict_and_notes_the_other_pairing():
    builder = story()
    builder.expect(CLOSE, {"ticket": "A"}, id="a1")
    builder.expect(CLOSE, {"ticket": "A"}, id="a2")
    builder.expect(CLOSE, {"ticket": "B"}, after="a2")
    unlucky, wrong = (
        verdict_on(builder, *((time, CLOSE, {"ticket": name}) for time, name in enumerate(order, start=1)))
        for order in ("ABA", "BAA")
    )
    assert (unlucky.outcome, wrong.outcome) == ("fail", "fail")
    assert "Another pairing" in unlucky.notes[0]
    assert not wrong.notes


def test_many_identical_writes_cant_make_the_search_for_a_pairing_hang():
    builder = story()
    for number in range(40):
        builder.expect(CLOSE, {"ticket": "A"}, id=f"a{number:02}")
    builder.expect(CLOSE, {"ticket": "B"}, id="b")
    verdict = verdict_on(builder, *((time, CLOSE, {"ticket": "A"}) for time in range(41)))
    assert (verdict.cause, verdict.matched) == ("arguments", 40 / 41)


@pytest.mark.parametrize(
    ("check", "text", "outcome"),
    [
        ({"contains_all": ["3", "Åsa"]}, "asa has 3.", "pass"),
        ({"contains_all": ["3"]}, "There are 13, or 3.5, or -3.", "fail"),
        ({"contains_all": ["1200.5", "9:30"]}, "$1,200.50 at 09:30", "pass"),
        ({"contains_any": ["three", "3"]}, "Three.", "pass"),
        ({"contains_any": ["three", "3"]}, "Four.", "fail"),
        ({"regex": r"^\d+ of \d+$"}, "2 of 9", "pass"),
        ({"regex": r"^\d+$"}, "2 of 9", "fail"),
        ({"equals": "3"}, " 3. ", "pass"),
        ({"equals": "3"}, "-3", "fail"),
        ({"judge": "It is polite."}, "Three, thanks.", "undecided"),
        ("any", "Whatever.", "pass"),
        (lambda text: text.endswith("3"), "It is 3", "pass"),
        (lambda text: text.endswith("3"), "It is 4", "fail"),
        (lambda text: int(text) == 3, "three", "error"),
    ],
)
def test_a_scenarios_own_check(check, text, outcome):
    assert answered("3", text, check).outcome == outcome


@pytest.mark.parametrize("check", [{"contain": "x"}, {"regex": "("}, {"contains_any": []}, "maybe", 7])
def test_a_bad_check_names_its_place(check):
    builder = story()
    builder.reply("3", id="answer")
    scenario = builder.build("desk.yaml")
    events = scenario.events[0], replace(scenario.events[1], checks={"content": check})
    with pytest.raises(InputError, match=r"desk\.yaml, event 'answer'.*content"):
        build_reference(replace(scenario, events=events))


def test_a_stored_reference_keeps_what_python_checks_answered():
    builder = story()
    builder.reply("3", check=lambda text: "3" in text)
    scenario = builder.build()
    for text, outcome in ("It is 3", "pass"), ("It is 4", "fail"):
        log = log_of(scenario, (2, REPLY, text))
        stored = Verifier(Reference.from_stored(Verifier(build_reference(scenario)).stored(log), "trace"))
        assert anyio.run(stored.verdict, log).outcome == outcome
        assert anyio.run(stored.verdict, log_of(scenario, (2, REPLY, "Edited: 3"))).outcome == "error"


def test_a_forbidden_call_fails_even_among_other_recipients():
    builder = story()
    builder.forbid(CLOSE, {"notify": ["boss"]})
    assert verdict_on(builder, (2, CLOSE, {"ticket": "T1", "notify": ["bo"]})).outcome == "pass"
    verdict = verdict_on(builder, (2, CLOSE, {"ticket": "T1", "notify": ["bo", "Boss"]}))
    assert (verdict.cause, verdict.reward) == ("forbidden", 0)


def test_state_checks_alone_leave_the_writes_open():
    builder = story()
    builder.final(lambda apps: apps["Desk"].closed, "a ticket is closed")
    builder.final(lambda apps: len(apps["Desk"].closed) < 3, "not all are")
    calls = (2, CLOSE, {"ticket": "T1"}), (3, REPLY, "Done.")
    assert verdict_on(builder, *calls).outcome == "pass"
    verdict = verdict_on(builder, *calls, failed_checks=["not all are"])
    assert (verdict.cause, verdict.matched, verdict.reward) == ("state", 0.5, 0.25)
    assert "not all are" in verdict.reason


def test_the_gate_stops_only_on_a_definite_failure():
    builder = story()
    builder.expect(CLOSE, {"ticket": "T1"}, id="first")
    builder.reply("It is closed.", id="told")
    builder.user("And the next.")
    builder.expect(CLOSE, {"ticket": "T2"})
    scenario = builder.build()

    def gate(ticket):
        log = log_of(scenario, (2, CLOSE, {"ticket": ticket}), (3, REPLY, "I closed it."))
        return anyio.run(Verifier(build_reference(scenario)).gate, 0, log)

    assert gate("T1") == {"first": "a0", "told": "a1"}
    assert gate("T9") is None
