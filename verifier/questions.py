"""A question that someone answered is no extra write. It may still be an expected one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations, islice

from ..protocols.events import Action
from .reference import Reference, ends_turn

_MOST_READINGS = 64


def readings(reference: Reference, log: Sequence[Action]) -> Iterator[list[Action]]:
    """The log without its questions, but for each choice of those that may stand for missing writes."""
    plain = [action for action in log if not action.asked]
    turns = sum(map(ends_turn, plain))
    missing = Counter(
        reference.tool(step) for step in reference.steps if step.kind == "expected" and step.turn < turns
    ) - Counter(reference.tool(action) for action in plain if action.source == "agent")
    questions = [each for each in log if each.asked and not ends_turn(each) and reference.tool(each) in missing]
    wanted = missing & Counter(map(reference.tool, questions))
    for chosen in islice(combinations(questions, wanted.total()), _MOST_READINGS):
        ids = {action.id for action in chosen}
        yield [action for action in log if not action.asked or action.id in ids]
