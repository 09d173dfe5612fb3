"""Solves the hard splits. A family's name lists its mechanisms, and its task has one paragraph for each."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from ...plans.plan import Plan, Solver
from . import canvassing, errands, hearing, sequels, waiting, watching
from .reading import Reading

_MECHANISMS: dict[str, Callable[[Reading], None]] = {
    mechanism.__name__: mechanism
    for module in (canvassing, waiting, watching, hearing, sequels, errands)
    for mechanism in module.MECHANISMS
}
_NAME = "|".join(_MECHANISMS)
_SEQUEL = "|".join(mechanism.__name__ for mechanism in sequels.MECHANISMS)


def solver_for(family: str) -> Solver | None:
    if not re.fullmatch(rf"(?!(?:{_SEQUEL})_)(?:{_NAME})(?:_(?:{_NAME}))+", family):
        return None
    return partial(_solve, re.findall(rf"(?:^|_)({_NAME})(?=_|$)", family))


def _solve(mechanisms: Sequence[str], plan: Plan) -> None:
    reading = Reading(plan)
    *paragraphs, last = plan.words.split("\n\n")
    for mechanism, paragraph in zip(mechanisms, paragraphs, strict=True):
        reading.turn_to(paragraph)
        _MECHANISMS[mechanism](reading)
    reading.turn_to(last)
    wanted = re.search(r"At the end, tell me|at the end with", last)
    plan.tell(reading.statement() if wanted else "It is all done.").by = reading.deadline
