"""What each plot shows, as plain data. `charts.js` draws it."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from ...protocols.base import JsonObject
from ..figures import wording
from ..figures.frontier import frontier
from ..figures.ranking import split_name
from ..figures.schema import OVERALL, Figures, Score
from ..results.rows import Row

_CURVE_POINTS = 120
_NO_EXECUTORS = "no executors"
_BUDGETS: dict[str, Callable[[Row], float | None]] = {
    "US dollars": lambda row: (
        row.metrics.cost if row.has_price or (row.has_price is None and row.metrics.cost) else None
    ),
    "tokens": lambda row: row.metrics.tokens if row.model_calls or row.metrics.tokens else None,
    "model calls": lambda row: row.model_calls,
}


def chart_data(figures: Figures, rows: Sequence[Row]) -> dict[str, JsonObject]:
    """Every plot's data, by split."""
    examples = {row.team: row for row in rows}
    cells: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for row in rows:
        cells[split_name(row), row.team].append(row)
        cells[OVERALL, row.team].append(row)
    charts: dict[str, JsonObject] = {}
    for split in dict.fromkeys(score.split for score in figures.scores):
        scores = [score for score in figures.scores if score.split == split]
        charts[split] = {
            "heatmap": heat_map(scores, examples),
            "cost": _cost_plot(scores),
            "latency": [
                pareto("seconds per decision", scores, lambda s: s.seconds_per_decision, wording.seconds),
                pareto("seconds per episode", scores, lambda s: s.seconds_per_episode, wording.seconds),
            ],
            "budget": [
                *_limit_curves(scores, examples),
                *budget_curves({score.team: cells[split, score.team] for score in scores}),
            ],
            "causes": [_causes(score) for score in scores],
            "lateness": [_lateness(score) for score in scores if score.lateness],
        }
    return charts


def _rate_text(score: Score) -> str:
    return f"pass@1 {wording.percent(score.pass_at_1)} ({wording.interval(score.pass_at_1)})"


def _varying(rows: Sequence[Row], *labels: str) -> Callable[[Row], str]:
    """Names a row by those of its labels that differ among `rows`."""
    telling = [label for label in labels if len({getattr(row, label) for row in rows} - {""}) > 1]
    # A mode or a budget that only some teams have also tells them apart.
    telling += [
        label
        for label in labels
        if label in ("latency", "budget") and label not in telling and len({getattr(row, label) for row in rows}) > 1
    ]
    return lambda row: ", ".join(
        f"fast {value}" if label == "fast_model" else value for label in telling if (value := getattr(row, label))
    )


def heat_map(scores: Sequence[Score], examples: Mapping[str, Row]) -> JsonObject:
    """Planner models down, executor models across. Teams that differ in more get rows of their own.

    Where no executor has a model of its own, that map would be one diagonal, so the shapes go across instead.
    """
    members = [(score, examples[score.team]) for score in scores if examples[score.team].planner_model]
    rows = [row for _, row in members]
    mixed = any(row.executor_model not in ("", row.planner_model) for row in rows)
    variant = _varying(rows, *["shape"] * mixed, "fast_model", "latency", "budget")
    places = [
        ((variant(row), row.planner_model), (row.executor_model or _NO_EXECUTORS) if mixed else row.shape)
        for row in rows
    ]
    crowded = {place for place, count in Counter(places).items() if count > 1}
    places = [
        ((score.team, place[0][1]), place[1]) if place in crowded else place
        for (score, _), place in zip(members, places, strict=True)
    ]
    planners = sorted({planner for planner, _ in places})
    executors = sorted({executor for _, executor in places}, key=lambda name: (name == _NO_EXECUTORS, name))
    return {
        "planners": [{"model": model, "variant": variant} for variant, model in planners],
        "executors": executors,
        "across": "executors" if mixed else "shape (executors share the planner's model)",
        "cells": [
            {
                "team": score.team,
                "row": planners.index(planner),
                "column": executors.index(executor),
                "value": score.pass_at_1.least,
                "label": wording.percent(score.pass_at_1),
                "text": _rate_text(score),
            }
            for (score, _), (planner, executor) in zip(members, places, strict=True)
        ],
    }


def _cost_plot(scores: Sequence[Score]) -> list[JsonObject]:
    tokens = pareto("tokens per episode", scores, lambda score: score.tokens_per_episode, wording.quantity)
    dollars = pareto("US dollars per episode", scores, lambda score: score.cost_per_episode, wording.dollars)
    return [dollars, tokens] if any(score.cost_per_episode for score in scores) else [tokens]


def pareto(
    unit: str, scores: Sequence[Score], price: Callable[[Score], float | None], spell: Callable[[float], str]
) -> JsonObject:
    """Pass rate against a price. A team without that figure is listed, and not drawn."""
    known = [(x, score) for score in scores if (x := price(score)) is not None]
    best = frontier(known)
    return {
        "unit": unit,
        "unknown": [score.team for score in scores if price(score) is None],
        "points": [
            {
                "team": score.team,
                "x": x,
                "y": score.pass_at_1.least,
                "low": score.pass_at_1.low,
                "high": score.pass_at_1.high,
                "frontier": score.team in best,
                "text": f"{_rate_text(score)}, {spell(x)}",
            }
            for x, score in known
        ],
    }


def budget_curves(teams: Mapping[str, Sequence[Row]]) -> list[JsonObject]:
    """For each budget, the share of episodes that passed and spent no more. Splits weigh equally."""
    plots: list[JsonObject] = []
    for unit, spent in _BUDGETS.items():
        whole = {team: [spent(row) for row in rows if row.verdict != "error"] for team, rows in teams.items()}
        known = {team: teams[team] for team, own in whole.items() if own and None not in own}
        amounts = sorted({amount for team in known for amount in whole[team] if amount})
        if amounts:
            grid = _thinned(amounts)
            plots.append(
                {
                    "unit": f"{unit} spent per episode",
                    "steps": True,
                    "unknown": [team for team in teams if team not in known],
                    "curves": [{"team": t, "x": grid, "y": _passed_within(r, spent, grid)} for t, r in known.items()],
                }
            )
    return plots


def _thinned(amounts: Sequence[float]) -> list[float]:
    """At most so many budgets, evenly spaced on a log axis, with a margin at each end."""
    low, high = amounts[0], amounts[-1]
    if len(amounts) > _CURVE_POINTS:
        amounts = [*(low * (high / low) ** (step / _CURVE_POINTS) for step in range(_CURVE_POINTS)), high]
    return [low / 1.2, *amounts, high * 1.2]


def _passed_within(rows: Sequence[Row], spent: Callable[[Row], float | None], grid: Sequence[float]) -> list[float]:
    sizes = Counter(row.split for row in rows)
    passes = {
        split: sorted(spent(row) or 0.0 for row in rows if row.split == split and row.verdict == "pass")
        for split in sizes
    }
    return [
        round(sum(bisect_right(passes[split], budget) / size for split, size in sizes.items()) / len(sizes), 5)
        for budget in grid
    ]


def _limit_curves(scores: Sequence[Score], examples: Mapping[str, Row]) -> list[JsonObject]:
    """Where a sweep set several values of one limit, pass@1 at each: there the team knew its budget."""
    name = _varying(list(examples.values()), "shape", "planner_model", "executor_model", "fast_model", "latency")
    limits: dict[str, dict[str, list[tuple[float, float]]]] = defaultdict(lambda: defaultdict(list))
    alike = Counter((name(examples[score.team]), examples[score.team].budget) for score in scores)
    for score in scores:
        row = examples[score.team]
        limit, _, text = row.budget.partition("=")
        try:
            value = float(text)
        except ValueError:  # no limit, or several at once
            continue
        if 0 < value < math.inf and score.errors < score.episodes:
            # Teams that their labels don't tell apart still get a curve each.
            curve = score.team.replace(f" {row.budget}", "") if alike[name(row), row.budget] > 1 else name(row)
            limits[limit][curve or row.shape].append((value, score.pass_at_1.least))
    return [
        {
            "unit": f"limit on {limit} set for the team",
            "steps": False,
            "unknown": [],
            "curves": [
                {"team": team, "x": [x for x, _ in sorted(points)], "y": [y for _, y in sorted(points)]}
                for team, points in curves.items()
            ],
        }
        for limit, curves in limits.items()
        if any(len(points) > 1 for points in curves.values())
    ]


def _causes(score: Score) -> JsonObject:
    counts = {**score.causes, "undecided": score.undecided, "error": score.errors}
    return {"team": score.team, "episodes": score.episodes, "counts": {k: n for k, n in counts.items() if n}}


def _lateness(score: Score) -> JsonObject:
    assert score.lateness
    late = score.lateness
    parts: dict[str, float] = defaultdict(float)
    for delay in late.thinking:
        who = delay.role if delay.role in ("planner", "monitor") else "executors"
        parts[who if delay.tier == "only" else f"{who}, {delay.tier}"] += delay.seconds
    return {
        "team": score.team,
        "parts": {**parts, "waiting": late.waiting},
        "allowed": late.seconds - late.late_by,
        "text": f"{wording.counted(late.writes, 'late write')}, {wording.seconds(late.late_by)} late on average",
    }
