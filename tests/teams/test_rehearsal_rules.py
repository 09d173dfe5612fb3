"""What a rehearsal must pay for. Each rule is checked in traces, on every built-in family."""

import ast
import json
import re
from collections import defaultdict
from dataclasses import replace

import pytest

from onbeat.environment.simulation.conditions import Conditions
from onbeat.evaluation.episodes import episode
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.rehearsal import Rehearsal
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.teams import preset

LATENCY = 1
IDENTIFIER = re.compile(
    r"[0-9a-f]{32}|[0-9a-f]{8}-[0-9a-f-]{27}|[\w.]+@[\w.]+\w|\+\d{9,}|\d+ [A-Z][a-z]+ [A-Z][a-z]+(?=, )|[A-Z]{5}\d{3}"
)


def one_of_each_family(*splits):
    references = [reference for split in splits for reference in reversed(builtin_scenarios(split))]
    return sorted({reference.family: reference for reference in references}.values(), key=lambda each: each.id)


PLAIN, HARD = one_of_each_family("all"), one_of_each_family("time-hard", "agent2agent-hard")
QUICK = [*PLAIN[::2], *HARD[::16]]


def rehearse(scenario, team="routed", **conditions):
    return play(scenario, preset(team, f"rehearsal/{LATENCY}s"), conditions=Conditions(**conditions))


def calls_of(trace):
    """Each call's start, all the text that its agent had been shown by then, and its reply."""
    ends = {event.id: event for event in trace.events if event.type == "call_ended"}
    shown = defaultdict(dict)
    for started, messages, tools in trace.prompts():
        shown[started.agent].update({message.content: None for message in messages if message.role != "assistant"})
        if reply := ends[started.id].reply:
            assert f"rehearsal/{ends[started.id].time - started.time:g}s" == started.model
            assert {call.name for call in reply.tool_calls} <= {tool.name for tool in tools}
            is_a_question = not tools  # of a program, and it stands alone
            yield (
                started,
                "\n".join([each.content for each in messages] if is_a_question else shown[started.agent]),
                reply,
            )


def unseen_identifiers(trace):
    """Those that an agent wrote, or passed on, before it had been shown them."""
    return {
        value
        for _, shown, reply in calls_of(trace)
        for value in IDENTIFIER.findall(json.dumps([reply.content, *(call.args for call in reply.tool_calls)]))
        if value not in shown
    }


def unread_texts(scenario, trace):
    """Emails and messages that were answered with no call that began after they came, and showed them."""
    events, calls = {event.id: event for event in scenario.events}, list(calls_of(trace))
    came = {action.id: action.time for action in trace.actions}
    for expectation in trace.verdict.expectations:
        write = events[expectation.id]
        for cause in (events[id] for id in write.after):
            if cause.kind == "env" and "content" in cause.args and write.delay <= 2 and len(write.after) == 1:
                text = max(re.findall(r"[\w ,.]+", cause.args["content"]), key=len)
                if not any(came[cause.id] <= c.time <= expectation.time - LATENCY and text in s for c, s, _ in calls):
                    yield text


def orders_of(trace):
    replies = (reply for _, _, reply in calls_of(trace))
    return [call for reply in replies for call in reply.tool_calls if call.name in ("schedule", "watch")]


@pytest.fixture
def blindfolded(monkeypatch):
    """Rehearsal gets a scenario with no events, no solution, no windows and no apps."""
    monkeypatch.setattr(episode, "Rehearsal", lambda whole, *rest: Rehearsal(replace(whole, events=(), apps=()), *rest))


def check_rules(reference, team, **conditions):
    scenario = reference.load()
    trace = rehearse(scenario, team, **conditions)
    assert trace.verdict.outcome == "pass", trace.verdict.reason
    assert unseen_identifiers(trace) == set()
    assert list(unread_texts(scenario, trace)) == []
    return trace


@pytest.mark.usefixtures("blindfolded")
@pytest.mark.parametrize(
    "reference",
    [pytest.param(each, id=each.family, marks=() if each in QUICK else pytest.mark.slow) for each in PLAIN + HARD],
)
def test_it_solves_each_family_from_the_words_and_what_it_has_read(reference):
    check_rules(reference, "routed", a2a=reference.a2a)


@pytest.mark.slow
@pytest.mark.usefixtures("blindfolded")
@pytest.mark.parametrize("reference", PLAIN + HARD[::4], ids=lambda each: each.family)
def test_a_single_agent_keeps_the_same_rules(reference):
    check_rules(reference, "single-batch")


@pytest.mark.usefixtures("blindfolded")
@pytest.mark.parametrize(
    "reference",
    [
        pytest.param(each, id=each.family, marks=() if each in QUICK[::4] else pytest.mark.exhaustive)
        for each in PLAIN + HARD
    ],
)
def test_with_no_notifications_it_polls(reference):
    trace = check_rules(reference, "single-timed", notifications="low")
    assert all("poll" in order.args for order in orders_of(trace) if order.name == "watch")


def test_with_more_notifications_it_polls_less():
    scenario = builtin_scenarios("time-new-listing-01")[0].load()
    for level, polls in (("medium", True), ("high", False)):
        trace = rehearse(scenario, notifications=level)
        assert trace.verdict.outcome == "pass"
        assert {"poll" in order.args for order in orders_of(trace) if order.name == "watch"} == {polls}


@pytest.mark.parametrize(
    ("id", "fields"),
    [
        ("time-repeat-01", {"every"}),
        ("time-remind-until-01", {"every", "stop_on"}),
        ("time-timeout-01", {"stop_on"}),
        ("time-quorum-01", {"count", "match"}),
        ("time-collect-01", {"collect", "match"}),
        ("time-each-email-01", {"match"}),
    ],
)
def test_it_uses_the_whole_of_schedule_and_watch(id, fields):
    trace = rehearse(builtin_scenarios(id)[0].load(), "single-timed")
    assert trace.verdict.outcome == "pass"
    assert fields <= {field for order in orders_of(trace) for field in order.args}


def test_it_sets_every_reminder_that_may_be_needed():
    scenario = builtin_scenarios("time-remind-until-01")[0].load()
    first = next(order for order in orders_of(rehearse(scenario, "single-timed")) if "every" in order.args)
    assert first.args["times"] == 5 > sum(event.function == "send_message" for event in scenario.events)


PROGRAMMER = preset("routed", "rehearsal/8s", fast_model=f"rehearsal/{LATENCY}s")
TIMED = one_of_each_family("time", "time-hard")


def program_of(trace):
    (code,) = (call.args["code"] for *_, reply in calls_of(trace) for call in reply.tool_calls if "code" in call.args)
    return code


def texts_in_code(node):
    """Where a program uses what someone wrote, other than to put it to the quick model."""
    if isinstance(node, ast.Constant) and node.value in ("content", "subject", "description"):
        yield node.lineno
    elif isinstance(node, ast.Dict):  # its keys name a write's arguments
        yield from (line for value in node.values for line in texts_in_code(value))
    elif not (isinstance(node, ast.Call) and ast.unparse(node.func) == "ask"):
        yield from (line for child in ast.iter_child_nodes(node) for line in texts_in_code(child))


@pytest.mark.usefixtures("blindfolded")
@pytest.mark.parametrize(
    "reference",
    [
        pytest.param(each, id=each.family, marks=pytest.mark.exhaustive if number % 3 else pytest.mark.slow)
        for number, each in enumerate(TIMED)
    ],
)
def test_its_programs_keep_the_same_rules(reference):
    """A program knows only its source, its reads and the answers to its questions."""
    trace = play(reference.load(), PROGRAMMER)
    assert trace.verdict.outcome == "pass", trace.verdict.reason
    assert unseen_identifiers(trace) == set()
    assert list(texts_in_code(ast.parse(program_of(trace)))) == []


@pytest.mark.slow
def test_twins_get_the_same_program_and_it_makes_other_writes():
    traces = [play(each.load(), PROGRAMMER) for each in builtin_scenarios("time-hard/chase_tell")[:2]]
    assert [trace.verdict.outcome for trace in traces] == ["pass", "pass"]
    assert len({program_of(trace) for trace in traces}) == 1
    first, second = (
        [each.function for each in trace.actions if each.source == "agent" and each.writes] for trace in traces
    )
    assert first != second


def test_a_programs_reaction_to_free_text_waits_for_a_whole_call():
    trace = play(builtin_scenarios("time-order-on-request-01")[0].load(), preset("routed", "rehearsal/45s"))
    ordered = next(action.time for action in trace.actions if action.function == "add_to_cart")
    asked = {action.args["content"]: action.time for action in trace.actions if action.source == "env"}
    read = [
        call.time
        for call, shown, _ in calls_of(trace)
        for text, came in asked.items()
        if text in shown and call.time >= came
    ]
    assert ordered == pytest.approx(max(time for time in read if time < ordered) + 45)
    assert "s late" in trace.verdict.reason


def without_its_solver(reference):
    return replace(reference.load(), source="mine.toml")


def with_other_windows(scenario, *rest):
    events = tuple(replace(event, early=1000.0, late=1000.0) for event in scenario.events)
    return Rehearsal(replace(scenario, events=events), *rest)


@pytest.mark.parametrize(
    "reference",
    [pytest.param(each, id=each.family, marks=() if each in QUICK[::3] else pytest.mark.slow) for each in PLAIN],
)
def test_on_the_reference_solutions_path_it_pays_for_look_ups_and_ignores_windows(reference, monkeypatch):
    scenario = without_its_solver(reference)
    trace = rehearse(scenario)
    assert trace.verdict.outcome == "pass", trace.verdict.reason
    assert unseen_identifiers(trace) == set()
    assert list(unread_texts(scenario, trace)) == []
    monkeypatch.setattr(episode, "Rehearsal", with_other_windows)
    assert rehearse(scenario).events == trace.events


@pytest.mark.parametrize("id", ["time-follow-up-01", pytest.param("time-quorum-01", marks=pytest.mark.slow)])
def test_a_program_for_that_path_pays_for_look_ups_and_ignores_windows(id, monkeypatch):
    scenario = without_its_solver(builtin_scenarios(id)[0])
    trace = play(scenario, PROGRAMMER)
    assert (trace.verdict.outcome, unseen_identifiers(trace)) == ("pass", set())
    assert list(texts_in_code(ast.parse(program_of(trace)))) == []
    monkeypatch.setattr(episode, "Rehearsal", with_other_windows)
    assert play(scenario, PROGRAMMER).events == trace.events


@pytest.mark.parametrize("team", ["single", "routed"])
def test_the_trace_names_a_value_that_no_read_can_find(team):
    scenario, stranger = without_its_solver(builtin_scenarios("agent2agent-cab-expenses-01")[0]), "nobody@far.example"
    events = tuple(
        replace(event, args={**event.args, "recipients": [stranger]}) if event.function == "send_email" else event
        for event in scenario.events
    )
    trace = rehearse(replace(scenario, events=events), team)
    assert (trace.verdict.outcome, unseen_identifiers(trace)) == ("pass", {stranger})
    notes = {reply.content for _, _, reply in calls_of(trace) if reply.content}
    assert notes == {f'No read showed these values, so they come from the reference solution: ["{stranger}"]'}
