"""The teams that give the most for their price."""

from collections.abc import Iterable

from .schema import Score


def frontier(priced: Iterable[tuple[float, Score]]) -> set[str]:
    """Those that no other team matches for less, or passes for the same. Only certain passes count."""
    teams: set[str] = set()
    best = -1.0, 0.0
    for price, score in sorted(priced, key=lambda pair: (pair[0], -pair[1].pass_at_1.least)):
        rate = round(score.pass_at_1.least, 9)
        if rate > best[0] or (rate, price) == best:
            teams.add(score.team)
            best = rate, price
    return teams
