"""Runs a race to its end, and draws the findings from it."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..figures import wording
from ..figures.schema import Rate
from ..figures.statistics import estimate_rate
from ..results.rows import Row
from .belief import Belief, Mix
from .findings import Findings, RoleEffect, Standing
from .racing import Case, Goal, Play, Race

_FEW_SCENARIOS = 20


def run_search(mixes: Mapping[str, Mix], cases: Iterable[Case], play: Play, goal: Goal) -> Findings:
    race = Race(mixes, cases, play, goal)
    winner = race.choose()
    belief = Belief(race.mixes, race.outcomes)
    standings = _standings(race, belief, winner)
    held_out = race.score(winner)
    return Findings(
        chosen=race.names[winner],
        within=None if goal.within is None else round(goal.within * 100, 9),
        held_out=_pass_rate(held_out),
        held_out_scenarios=tuple(dict.fromkeys((row.split, row.scenario_id) for row in held_out)),
        budget=goal.budget,
        spent=race.spent,
        episodes=len(race.rows),
        errors=sum(row.verdict == "error" for row in race.rows),
        grid_episodes=len(mixes) * (len(race.cases) + len(race.held_out)) * goal.runs,
        stand_in=any(row.stand_in for row in race.rows),
        model_written=any(row.model_written for row in race.rows),
        standings=standings,
        effects=tuple(_effects(race.mixes, belief)),
        notes=tuple(_notes(race, standings)),
    )


def _pass_rate(rows: Sequence[Row]) -> Rate | None:
    def estimate(*passing: str) -> tuple[float, float, float]:
        clusters: dict[str, list[float]] = defaultdict(list)
        for row in rows:
            clusters[row.family or f"{row.split}/{row.scenario_id}"].append(float(row.verdict in passing))
        return estimate_rate([clusters])

    if not rows:
        return None
    (least, low, _), (most, _, high) = estimate("pass"), estimate("pass", "undecided", "error")
    return Rate(least=least, most=most, low=low, high=high, of=len(rows))


def _standings(race: Race, belief: Belief, winner: int) -> tuple[Standing, ...]:
    teams, prices = range(len(race.names)), race.prices()
    episodes, passes = Counter(r.team for r in race.rows), Counter(r.team for r in race.rows if r.verdict == "pass")
    scenarios = [int(count) for count in (~np.isnan(race.outcomes)).sum(axis=1)]
    level, units = float(race.outcomes[winner].mean()), np.eye(len(teams))
    gaps = [belief.contrast(units[team] - units[winner]) for team in teams]
    # A team that played every scenario needs no estimate.
    rates = [
        float(race.outcomes[team].mean()) if scenarios[team] == race.played else min(1.0, max(0.0, level + gap))
        for team, (gap, _) in enumerate(gaps)
    ]
    frontier: set[int] = set()
    best = 0.0  # a team that never passes is no bargain at any price
    for team in sorted((team for team in teams if prices[team] < math.inf), key=lambda t: (prices[t], -rates[t])):
        if rates[team] > best and passes[race.names[team]]:
            frontier.add(team)
            best = rates[team]
    return tuple(
        Standing(
            team=race.names[team],
            models=dict(race.mixes[team]),
            scenarios=scenarios[team],
            passed=passes[race.names[team]],
            episodes=episodes[race.names[team]],
            estimate=rates[team],
            margin=gaps[team][1],
            cost=float(prices[team]) if prices[team] < math.inf else None,
            frontier=team in frontier,
        )
        for team in sorted(teams, key=lambda team: (team != winner, -scenarios[team], -rates[team]))
    )


def _effects(mixes: Sequence[Mix], belief: Belief) -> Iterator[RoleEffect]:
    for role in mixes[0]:
        models = list(dict.fromkeys(mix[role] for mix in mixes))
        found: list[RoleEffect] = []
        for model in models if len(models) > 1 else ():
            has_it = np.array([float(mix[role] == model) for mix in mixes])
            effect, margin = belief.contrast(has_it / has_it.sum() - 1 / len(mixes))
            found.append(RoleEffect(role=role, model=model, effect=effect, margin=margin))
        yield from sorted(found, key=lambda each: -each.effect)


def _notes(race: Race, standings: Sequence[Standing]) -> Iterator[str]:
    chosen, *others = standings
    verdicts = Counter(row.verdict for row in race.rows)
    if not any(each.passed for each in standings):
        yield "No team passed any scenario that was chosen on, so only the price decided."
    elif rivals := [each.team for each in others if each.estimate + each.margin >= chosen.estimate]:
        yield f"On this evidence, {wording.listed(rivals)} may be as accurate as the chosen team, or more."
    if others and race.played < min(_FEW_SCENARIOS, len(race.cases)) and len(race.finalists) > 1:
        yield f"The budget paid for only {wording.counted(race.played, 'scenario')}. Raise it to go on from here."
    if verdicts["undecided"]:
        yield f"{wording.counted(verdicts['undecided'], 'undecided episode')} counted as not passed. Name a judge."
    if verdicts["error"]:
        yield (
            f"{wording.counted(verdicts['error'], 'episode')} ended in error, and counted as not passed. The same "
            "search in the same folder tries them again; raise the budget if it was used up."
        )
    if unpriced := [each.team for each in standings if each.cost is None]:
        yield f"Left off the frontier, having no known price: {wording.listed(unpriced)}."
    if any(row.stand_in for row in race.rows):
        yield "Rehearsal: stand-in models took part, so this plays out your assumptions and measures no real model."
    if any(row.model_written for row in race.rows):
        yield "The built-in scenarios are model-written, not Gaia2."
