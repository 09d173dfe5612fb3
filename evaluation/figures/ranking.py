"""Scores every team on every split, compares them in pairs, and gathers the `Figures`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from ..results.rows import Row
from .best import standing
from .conclusion import conclude, notes_on
from .schema import OVERALL, Difference, Figures, Finding, Rate, Score
from .scores import Tallies, samples, score_rows, tally
from .statistics import ALPHA, estimate_difference, holm

_Cell = tuple[str, str]
"""A split and a team."""


def split_name(row: Row) -> str:
    """The split as figures name it, which is never empty and never `overall`."""
    return f"{OVERALL} (split)" if row.split == OVERALL else row.split or "scenarios"


def compute_figures(rows: Sequence[Row], planned: int | None = None) -> Figures:
    """The same rows give the same figures, in whatever order the episodes ended."""
    cells: dict[_Cell, list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: (split_name(row), row.key)):
        cells[split_name(row), row.team].append(row)
    tallies = {cell: [tally(group)] for cell, group in cells.items()}
    k = min((item.runs for (split,) in tallies.values() for item in split.values()), default=1)
    splits = sorted({split for split, _ in cells})
    teams = sorted({team for _, team in cells})
    if len(splits) > 1:
        for team in teams:
            if all((split, team) in cells for split in splits):
                cells[OVERALL, team] = [row for split in splits for row in cells[split, team]]
                tallies[OVERALL, team] = [tallies[split, team][0] for split in splits]
        splits.append(OVERALL)

    scores = [score_rows(team, split, group, tallies[split, team], k) for (split, team), group in cells.items()]
    scores.sort(key=lambda s: (splits.index(s.split), -round(s.pass_at_1.least, 9), -s.pass_at_1.most, s.team))
    # The headline is one family of claims, and what the single splits add is another.
    differences = [
        *_compare_all([score for score in scores if score.split != OVERALL], tallies),
        *_compare_all([score for score in scores if score.split == OVERALL], tallies),
    ]
    headline = splits[-1] if splits else OVERALL
    ranked = [score for score in scores if score.split == headline]
    contenders = _contenders(ranked, differences) if len(ranked) == len(teams) else []
    if len(contenders) == 1:
        differences = _with_winner(differences, ranked[0])
    scores = _with_gains(scores, differences, _baselines(rows))
    answer = conclude(teams, headline, scores, differences, contenders)
    return Figures(
        conclusion=answer.conclusion,
        evidence=answer.evidence,
        winner=answer.winner,
        contenders=tuple(contenders),
        headline_split=headline,
        notes=tuple(notes_on(rows, scores, planned)),
        scores=tuple(scores),
        differences=tuple(differences),
    )


def _contenders(ranked: Sequence[Score], differences: Sequence[Difference]) -> list[str]:
    """The teams that may be the best, with the leader first. Only the leader's own comparisons decide it."""
    if not ranked or any(score.undecided or score.errors for score in ranked):
        return []
    leader, *rivals = ranked
    leads = {item.other: item for item in differences if _is_lead(item, leader) and item.difference.least > 0}
    p_values = {team: 1.0 if item.p_value is None else item.p_value for team, item in leads.items()}
    level = standing({rival.team: p_values.get(rival.team, 1.0) for rival in rivals}).contenders
    return [leader.team, *(team for team in level if team not in leads or leads[team].finding != "better")]


def _is_lead(item: Difference, leader: Score) -> bool:
    return (item.split, item.team) == (leader.split, leader.team)


def _with_winner(differences: Sequence[Difference], winner: Score) -> list[Difference]:
    """The winner's leads are one claim, which is as strong as the weakest of them."""
    weakest = max((item.p_value or 0.0 for item in differences if _is_lead(item, winner)), default=1.0)
    return [
        item.model_copy(update={"finding": "better", "adjusted_p_value": weakest})
        if _is_lead(item, winner) and item.finding != "better"
        else item
        for item in differences
    ]


def _compare_all(scores: Sequence[Score], tallies: Mapping[_Cell, Sequence[Tallies]]) -> list[Difference]:
    """Every pair of teams on each split, corrected together."""
    pairs = [
        (first, second, pair.difference, pair.sure_p_value if pair.is_settled else None)
        for first, second in combinations(scores, 2)
        if first.split == second.split
        and (pair := paired(tallies[first.split, first.team], tallies[second.split, second.team]))
    ]
    # An unsettled pair keeps its place in the family, so that settling it can't weaken the other findings.
    adjusted = holm([1.0 if p_value is None else p_value for *_, p_value in pairs])
    return [
        Difference(
            split=first.split,
            team=first.team,
            other=second.team,
            difference=difference,
            p_value=p_value,
            adjusted_p_value=None if p_value is None else adjusted_p,
            finding="unsettled" if p_value is None else _finding(difference.least, adjusted_p),
            stand_in=first.stand_in or second.stand_in,
            model_written=first.model_written or second.model_written,
        )
        for (first, second, difference, p_value), adjusted_p in zip(pairs, adjusted, strict=True)
    ]


def _finding(difference: float, p_value: float) -> Finding:
    return "indistinguishable" if p_value >= ALPHA else "better" if difference > 0 else "worse"


class Pair(NamedTuple):
    difference: Rate
    sure_p_value: float | None
    """With every open episode counted against the difference. None if that could turn it round."""
    is_settled: bool


def paired(first: Sequence[Tallies], second: Sequence[Tallies]) -> Pair | None:
    """The difference per shared scenario. None if some split has none."""
    least, most = samples(
        [
            (
                a.cluster,
                [(a.passed * b.runs - (b.passed + b.open) * a.runs) / (a.runs * b.runs)],
                [((a.passed + a.open) * b.runs - b.passed * a.runs) / (a.runs * b.runs)],
            )
            for scenario, a in ours.items()
            if (b := theirs.get(scenario))
        ]
        for ours, theirs in zip(first, second, strict=True)
    )
    if not all(least):
        return None
    settled = not any(item.open for split in (*first, *second) for item in split.values())
    lower, p_value = estimate_difference(least)
    upper, upper_p_value = (lower, p_value) if settled else estimate_difference(most)
    difference = Rate(
        least=lower.value,
        most=upper.value,
        low=min(lower.low, upper.low),
        high=max(lower.high, upper.high),
        of=sum(len(values) for split in least for values in split.values()),
    )
    sure = p_value if settled or lower.value > 0 else upper_p_value if upper.value < 0 else None
    return Pair(difference, sure, settled)


def _baselines(rows: Sequence[Row]) -> dict[str, str]:
    """For each team, the single agent that had its planner's model, its latency mode and its budget."""
    examples = sorted({row.team: row for row in rows if row.planner_model}.items(), reverse=True)
    singles = {
        (row.planner_model, row.latency, row.budget): team
        for team, row in examples
        # In Agent2Agent even a single agent meets app agents, and those must be on the same model too.
        if row.shape == "single" and row.executor_model in ("", row.planner_model)
    }
    return {
        team: single
        for team, row in examples
        if row.shape != "single" and (single := singles.get((row.planner_model, row.latency, row.budget)))
    }


def _with_gains(scores: Sequence[Score], differences: Sequence[Difference], baselines: dict[str, str]) -> list[Score]:
    gains: dict[_Cell, Rate] = {}
    for item in differences:
        rate = item.difference
        if baselines.get(item.team) == item.other:
            gains[item.split, item.team] = rate
        elif baselines.get(item.other) == item.team:
            flipped = Rate(least=0 - rate.most, most=0 - rate.least, low=-rate.high, high=-rate.low, of=rate.of)
            gains[item.split, item.other] = flipped
    return [
        score.model_copy(update={"baseline": baselines[score.team], "gain": gain})
        if (gain := gains.get((score.split, score.team)))
        else score
        for score in scores
    ]
