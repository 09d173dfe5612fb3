"""What didn't pass: the episodes most worth a look, and the teams that fall short of a target."""

from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest

from ..results.rows import Row
from .schema import OVERALL, Figures, Score


def telling_failures(rows: Iterable[Row], most: int) -> list[tuple[Row, int]]:
    """Errors first and each reason once, with the teams taking turns. Each comes with how many it stands for."""
    rows = sorted((row for row in rows if row.verdict != "pass"), key=lambda row: row.verdict != "error")
    alike = Counter((row.team, row.reason) for row in rows)
    by_team: dict[str, dict[str, Row]] = {}
    for row in rows:
        by_team.setdefault(row.team, {}).setdefault(row.reason, row)
    turns = (row for turn in zip_longest(*(own.values() for own in by_team.values())) for row in turn if row)
    return [(row, alike[row.team, row.reason]) for row in sorted(turns, key=lambda row: row.verdict != "error")[:most]]


def short_of(figures: Figures, target: float) -> list[Score]:
    """The teams whose certain passes are fewer than `target`, on `overall` or else on each split that they met."""
    overall = {score.team for score in figures.scores if score.split == OVERALL}
    headlines = (score for score in figures.scores if (score.split == OVERALL) == (score.team in overall))
    return [score for score in headlines if score.pass_at_1.least < target - 1e-9]
