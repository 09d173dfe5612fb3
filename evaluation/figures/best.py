"""Which team is best, and how small a lead a design can show. docs/figures.md gives the method and its error rate."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from .statistics import ALPHA, estimate_difference, t_quantile

_POWER = 0.8


class Standing(NamedTuple):
    leader_wins: bool
    contenders: list[str]
    """The leader's rivals that may yet be the best."""


def standing(leads: Mapping[str, float]) -> Standing:
    """`leads` has the two-sided p-value of the leader's lead over each rival, and 1 where it has no lead.

    Winning takes a lead over every rival, so the tests need no correction: each further one only makes it harder.
    Ruling out one team does need it, since any of the others might have led the best one by chance.
    """
    if all(p_value < ALPHA for p_value in leads.values()):
        return Standing(True, [])
    level = ALPHA / max(1.0, len(leads) / 2)
    return Standing(False, [rival for rival, p_value in leads.items() if p_value >= level])


class Detectable(NamedTuple):
    """The lead in pass@1 that is found four times in five, between teams that pass about half the time."""

    if_independent: float
    """If every episode is a coin toss of its own."""
    if_clustered: float
    """If each family, or each scenario with all its runs, passes or fails as a whole."""


def detectable(splits: Sequence[Sequence[str]], runs: int) -> Detectable | None:
    """`splits` holds each scenario's cluster. None if not even 100% against 0% would make a winner."""
    sizes = [Counter(clusters) for clusters in splits]
    if estimate_difference([{name: [1.0] * count for name, count in size.items()} for size in sizes])[1] >= ALPHA:
        return None
    weights: dict[str, float] = {}
    for size in sizes:
        for name, count in size.items():
            weights[name] = weights.get(name, 0.0) + count / size.total() / len(sizes)
    clusters = 1 / sum(weight**2 for weight in weights.values())
    episodes = runs * len(sizes) ** 2 / sum(1 / size.total() for size in sizes)
    margin = t_quantile(clusters - 1, 1 - ALPHA / 2) + t_quantile(clusters - 1, _POWER)
    return Detectable(*(min(1.0, margin * math.sqrt(0.5 / units)) for units in (episodes, clusters)))
