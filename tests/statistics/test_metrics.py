import pytest
from made_up import action, call, expected, late_reply, trace_of

from onbeat.evaluation.results.metrics import Metrics, measure


def test_an_empty_trace_counts_nothing():
    assert measure(trace_of([])) == Metrics()


def test_spending_is_split_by_role_model_and_tier():
    metrics = measure(late_reply())
    assert (metrics.model_calls, metrics.tokens, metrics.cost, metrics.seconds) == (4, 330, pytest.approx(0.03), 71)
    assert [(s.role, s.model, s.calls, s.used_calls, s.cut_calls, s.seconds) for s in metrics.spend] == [
        ("planner", "deep-model", 2, 2, 0, 40),
        ("planner", "fast-model", 1, 0, 1, 3),
        ("Emails", "only-model", 1, 1, 0, 20),
    ]


def test_one_unpriced_reply_makes_the_cost_unknown():
    metrics = measure(trace_of([*call("a", "planner", 0, 1), *call("b", "Emails#1", 1, 2, cost=None)]))
    assert (metrics.cost, metrics.known_cost) == (None, 0.01)
    assert [part.cost for part in metrics.spend] == [0.01, None]


def test_a_call_that_never_ended_counts_as_cut():
    started, _ = call("a", "planner", 0, 99)
    (part,) = measure(trace_of([started, action("e", 7, "env", "ping")])).spend
    assert (part.calls, part.cut_calls, part.seconds) == (1, 1, 7)


def test_a_decision_lasts_from_its_first_call_to_the_reply_acted_on():
    handed_up = call("a", "planner", 0, 3, tier="fast", step="s", outcome="handed_up")
    metrics = measure(trace_of([*handed_up, *call("b", "planner", 3, 23, tier="deep", step="s")]))
    assert (metrics.decisions, metrics.decision_seconds) == (1, 23)


def test_a_deadline_is_missed_by_a_late_or_absent_write_and_not_by_a_wrong_or_early_one():
    outcomes = [
        expected("on time", "matched", closes=50, time=40),
        expected("wrong", "failed", cause="arguments", closes=50, time=40),
        expected("early", "failed", cause="early", opens=30, closes=50, time=10),
        expected("late", "failed", cause="late", closes=50, time=51),
        expected("absent", "failed", cause="missing", closes=50),
        expected("untimed", "failed", cause="missing"),
        expected("later turn", "unreached", closes=90),
    ]
    metrics = measure(trace_of([], outcomes))
    assert (metrics.deadlines, metrics.deadlines_missed) == (5, 2)
    assert [late.expectation for late in metrics.late] == ["late"]


def test_a_late_write_is_traced_back_through_the_calls_that_led_to_it():
    trace = late_reply()
    trace.events += call("beside", "Calendar#1", 55, 71)
    (late,) = measure(trace).late
    assert (late.seconds, late.late_by, late.waiting) == (41, 13, 1)
    assert [(d.role, d.tier, d.seconds) for d in late.thinking] == [("Emails", "only", 20), ("planner", "deep", 20)]


def test_thinking_before_the_anchor_is_no_part_of_the_delay():
    events = [*call("a", "planner", 0, 40), *call("b", "planner", 40, 80)]
    (late,) = measure(trace_of(events, [expected("e", "failed", anchor=30, closes=58, time=80)])).late
    assert ([delay.seconds for delay in late.thinking], late.waiting) == ([50], 0)


STEPS = {
    "read": lambda at: action(f"a{at}", at, "agent", "get", writes=False),
    "failed-read": lambda at: action(f"a{at}", at, "agent", "get", writes=False, error="down"),
    "read-elsewhere": lambda at: action(f"a{at}", at, "agent", "get", writes=False, app="Calendar"),
    "change": lambda at: action(f"a{at}", at, "env", "update", item_id="7"),
    "other-change": lambda at: action(f"a{at}", at, "env", "update", item_id="8", note="7"),
    "write": lambda at: action(f"a{at}", at, "agent", "buy", item_ids=["7"]),
}


@pytest.mark.parametrize(
    ("story", "stale"),
    [
        ("read change write", 1),
        ("read change read-elsewhere write", 1),
        ("read change failed-read write", 1),
        ("read change read write", 0),
        ("read other-change write", 0),
        ("change write", 0),
        ("read write change", 0),
    ],
)
def test_a_write_is_stale_if_its_item_changed_after_the_last_read(story, stale):
    metrics = measure(trace_of([STEPS[step](at) for at, step in enumerate(story.split())]))
    assert (metrics.writes, metrics.stale_writes) == (1, stale)


def test_an_interrupt_is_handled_only_if_every_reaction_matched():
    events = [action(name, 1, "env", "ping") for name in ("handled", "half", "open", "decoy")]
    reactions = [
        ("handled", "matched"), ("half", "matched"), ("half", "failed"), ("open", "matched"), ("open", "undecided"),
        ("never happened", "failed"),
    ]  # fmt: skip
    metrics = measure(trace_of(events, [expected("e", status, reacts_to=(event,)) for event, status in reactions]))
    assert (metrics.interrupts, metrics.interrupts_handled, metrics.interrupts_undecided) == (3, 1, 1)
