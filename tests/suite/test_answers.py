"""A task's words and its world determine its writes and their times, for seeds beyond the suite's own too."""

import re

import pytest

from onbeat.environment.scenarios.graph import graph_of
from onbeat.evaluation import solvers
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.solvers.words import SPAN, seconds, stamp
from onbeat.evaluation.suite.catalog import SPLITS, generate

FAMILIES = [
    pytest.param(split, family, id=family.__name__)
    for split in SPLITS
    if split not in ("noise", "demo")  # those two reuse families
    for family in SPLITS[split].families
]


def check_writes(split, scenario):
    trace = play(scenario, solvers.play(solvers.solver_for(scenario)))
    assert trace.verdict.outcome == "pass", (scenario.id, trace.verdict.reason)
    if split == "agent2agent":
        assert len({action.app for action in trace.actions} - {"AgentUserInterface"}) >= 3


def check_times(scenario):
    """Each timed write comes a stated span after a parent or a message, and "at once" is asked for in words."""
    graph = graph_of(scenario)
    task = " ".join(event.args["content"] for event in scenario.events if event.kind == "user")
    stated = {seconds(span) for span in re.findall(SPAN, task)}
    for minutes in re.findall(r"exactly ([\d, and]+) minutes from now", task):
        stated |= {60 * int(minute) for minute in re.findall(r"\d", minutes)}
    messages = [event.id for event in scenario.events if event.kind == "user" or event.ends_turn]
    for event in scenario.events:
        if event.kind != "expected" or event.delay == 1:
            continue
        if event.delay == 2:
            assert re.search("immediately|straight away|at once|right away|As soon as|The moment", task)
            continue
        due = graph.due[event.id]
        spans = {due - graph.due[anchor] for anchor in (*event.after, *messages)}
        assert spans & stated or stamp(scenario.start_time + due)[11:] in task, (event, task)


def check_graph(scenario):
    """The rules that keep a correct agent from failing on counts or on greedy matching."""
    graph = graph_of(scenario)
    ancestors, earliest = {}, {}
    for event in graph.order:
        ancestors[event.id] = set(event.after).union(*(ancestors[parent] for parent in event.after))
        free = event.kind == "expected" and (event.delay <= 2 or event.comparator == "before")
        earliest[event.id] = max((earliest[parent] for parent in event.after), default=0) + (0 if free else event.delay)
    for turn in range(graph.turns):
        events = [event for event in graph.order if graph.turn[event.id] == turn]
        writes = [event for event in events if event.kind == "expected"]
        end = max(earliest[event.id] for event in writes)
        for event in events:
            if event.kind == "env":
                (parent,) = (graph.events[key] for key in event.after)
                assert parent.kind != "expected" or parent.ends_turn
                assert earliest[event.id] <= end - 15 or any(event.id in ancestors[w.id] for w in writes), event
        for index, event in enumerate(writes):
            twins = [
                w for w in writes[:index] if (w.app, w.function, w.args) == (event.app, event.function, event.args)
            ]
            assert all(twin.id in ancestors[event.id] for twin in twins), event
            assert not any(graph.events[parent].ends_turn for parent in event.after)
            for used in re.findall(r"\{\{(.+?)\}\}", str(event.args)):
                assert used in ancestors[event.id]
    assert max(graph.due.values()) <= scenario.duration - 50, "an agent that is a little late still has time"


def check(split, family, numbers):
    for number in numbers:
        scenario = generate(split, family, number)
        check_writes(split, scenario)
        check_times(scenario)
        check_graph(scenario)


@pytest.mark.parametrize(("split", "family"), FAMILIES)
def test_a_second_solver_finds_the_same_answer_and_no_other(split, family):
    check(split, family, range(1, 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("split", "family"), [*FAMILIES, *((s, f) for s in ("noise", "demo") for f in SPLITS[s].families)]
)
def test_the_answer_is_unique_over_many_seeds(split, family):
    check(split, family, range(1, 21))
