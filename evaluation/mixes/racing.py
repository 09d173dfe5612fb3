"""Races teams on shared scenarios, and drops the least promising as fast as the budget demands."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from statistics import fmean
from typing import NamedTuple, TypeAlias

import numpy as np

from ...protocols.errors import InputError
from ..figures.wording import counted, dollars
from ..results.rows import Row
from .belief import Belief, Floats, Mix

_HOPELESS = 0.002  # a team with less chance than this is dropped, whatever the budget
_FEWEST_BEFORE_HOPELESS = 8  # scenarios; on fewer, passes and failures are too far from a normal distribution
_GROWTH = 0.25  # each round adds this share to the scenarios played


class Case(NamedTuple):
    """A scenario, as rows name it."""

    split: str
    scenario_id: str
    family: str


Play: TypeAlias = Callable[[Sequence[str], Sequence[Case]], Sequence[Row]]
"""Gives the rows of these teams on these scenarios."""


@dataclass(frozen=True)
class Goal:
    budget: float
    """US dollars for every episode that the search uses, with their judging."""
    max_episodes: int | None = None
    within: float | None = None
    """Choose the cheapest team whose pass rate is within this share of the best's."""
    holdout: float = 0.25
    runs: int = 1
    seed: int = 0


def divide(cases: Iterable[Case], holdout: float, seed: int) -> tuple[list[Case], list[Case]]:
    """The scenarios to choose on and those held out. Each list, and each start of it, samples the families evenly."""

    def chance(*parts: str) -> float:
        return int.from_bytes(sha256(ascii((seed, *parts)).encode()).digest()[:6]) / 2**48

    def spread(members: Sequence[Case]) -> list[Case]:
        families: dict[tuple[str, str], list[Case]] = defaultdict(list)
        for case in members:
            families[case.split, case.family].append(case)
        places = {
            case: (rank + chance("start", *family)) / len(own)
            for family, own in families.items()
            for rank, case in enumerate(own)
        }
        return sorted(members, key=places.__getitem__)

    ordered = sorted(cases, key=lambda case: (case.split, chance(case.family), chance(case.split, case.scenario_id)))
    if len(ordered) < 2:
        raise InputError("A search needs two scenarios or more: some to choose on, and some to score the choice.")
    count = min(len(ordered) - 1, max(1, round(holdout * len(ordered))))
    held = {ordered[int((number + 0.5) * len(ordered) / count)] for number in range(count)}
    return spread([case for case in ordered if case not in held]), spread([case for case in ordered if case in held])


def _is_capped(row: Row) -> bool:
    return row.verdict == "error" and "spending cap was reached" in row.reason


def _round_size(played: int) -> int:
    return max(1, int(played * _GROWTH))


class Race:
    """The same rows always lead to the same next round, so a search is resumed by running it again."""

    def __init__(self, mixes: Mapping[str, Mix], cases: Iterable[Case], play: Play, goal: Goal) -> None:
        self.names, self.mixes, self.goal = list(mixes), list(mixes.values()), goal
        self._play = play
        self.cases, self.held_out = divide(cases, goal.holdout, goal.seed)
        self.rows: list[Row] = []
        """Every row that the search paid for."""
        self.outcomes: Floats = np.full((len(mixes), 0), np.nan)
        self.costs: Floats = np.full((len(mixes), 0), np.nan)
        """Like `outcomes`, by team and scenario. NaN also where an episode broke or its price is unknown."""
        self.finalists = list(range(len(mixes)))
        self._bills: Floats = np.full((len(mixes), 0), np.nan)

    @property
    def spent(self) -> float:
        return sum(row.spent for row in self.rows)

    @property
    def played(self) -> int:
        return self.outcomes.shape[1]

    def choose(self) -> int:
        """Run the race, and return the winner's number."""
        size, least = 1, (len(self.names) + 1) * self.goal.runs
        if self.goal.max_episodes is not None and self.goal.max_episodes < least:
            raise InputError(f"max_episodes: one scenario for every team, and one held out, take {least}. Allow more.")
        while size and self._play_round(size):
            size = self._prune()
        if not self.played:
            raise InputError(
                f"The money ran out before each of {counted(len(self.names), 'team')} had played one scenario. "
                f"Raise the budget of {dollars(self.goal.budget)}, and --max-cost if it is set, or name fewer models."
            )
        rates, prices = self.outcomes[self.finalists].mean(axis=1), self.prices()
        floor = float(rates.max()) - (self.goal.within or 0.0) - 1e-9
        close = [(prices[team], -rate, team) for team, rate in zip(self.finalists, rates, strict=True) if rate >= floor]
        return min(close)[-1]

    def score(self, team: int) -> list[Row]:
        """The team's rows on as many held-out scenarios as the budget still pays for."""
        rows: list[Row] = []
        cases = self.held_out
        while size := min(len(cases), self._affordable(team)):
            size = math.ceil(size / 2)  # the price is an estimate, so look at the bill on the way
            self.rows += (new := self._play([self.names[team]], cases[:size]))
            rows += [row for row in new if not _is_capped(row)]
            cases = [] if any(map(_is_capped, new)) else cases[size:]
        return rows

    def prices(self) -> Floats:
        """Each team's cost for an episode, infinite if unknown."""
        return _per_scenario(self.costs, math.inf)

    def _play_round(self, size: int) -> bool:
        """False if the money ran out on the way. Such a round favours the teams that came first, so it is not used."""
        cases = self.cases[self.played : self.played + size]
        rows = self._play([self.names[team] for team in self.finalists], cases)
        self.rows += rows
        if any(map(_is_capped, rows)):
            return False
        cells: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
        for row in rows:
            cells[row.team, row.split, row.scenario_id].append(row)
        outcomes, costs, bills = (np.full((len(self.names), size), np.nan) for _ in range(3))
        for team in self.finalists:
            for column, case in enumerate(cases):
                runs = cells[self.names[team], case.split, case.scenario_id]
                outcomes[team, column] = fmean(row.verdict == "pass" for row in runs)
                if whole := [row for row in runs if row.verdict != "error"]:
                    bills[team, column] = fmean(row.metrics.known_cost + row.judge_cost for row in whole)
                    if all(row.metrics.cost is not None and row.has_price is not False for row in whole):
                        costs[team, column] = fmean(row.metrics.known_cost for row in whole)
        self.outcomes = np.hstack([self.outcomes, outcomes])
        self.costs, self._bills = np.hstack([self.costs, costs]), np.hstack([self._bills, bills])
        return True

    def _prune(self) -> int:
        """Keep the most promising teams that the budget can take further, and return the next round's size."""
        if self.played == len(self.cases) or len(self.finalists) == 1:
            return 0
        belief = Belief(self.mixes, self.outcomes)
        chances = belief.chances(self.finalists, self.prices(), self.goal.within, self.goal.seed)
        ranked = sorted(zip(chances, belief.mean[self.finalists], self.finalists, strict=True), reverse=True)
        floor = min(_HOPELESS, ranked[0][0]) if self.played >= _FEWEST_BEFORE_HOPELESS else 0.0
        teams = [team for chance, _, team in ranked if chance >= floor]
        bills = _per_scenario(self._bills, None)[teams]
        money, episodes = self._left_for_choosing(float(bills[:2].max()))
        totals = np.cumsum(bills) * self.goal.runs

        def fits(count: int) -> bool:
            rounds = self._rounds_ahead(count)
            is_paid = sum(size * totals[kept - 1] for kept, size in rounds) <= money
            return is_paid and sum(size * kept for kept, size in rounds) * self.goal.runs <= episodes

        count = next((count for count in range(len(teams), 2, -1) if fits(count)), min(2, len(teams)))
        self.finalists = teams[:count]
        if count == 1:
            return 0
        room = min(money / totals[count - 1] if totals[count - 1] else math.inf, episodes / count / self.goal.runs)
        return max(0, int(min(room, _round_size(self.played), len(self.cases) - self.played)))

    def _rounds_ahead(self, count: int) -> list[tuple[int, int]]:
        """Teams and scenarios for each round to come, if the field halves whenever the scenarios played double."""
        rounds: list[tuple[int, int]] = []
        played = self.played
        while played < len(self.cases) and (kept := round(count * self.played / played)) >= 2:
            rounds.append((kept, min(_round_size(played), len(self.cases) - played)))
            played += rounds[-1][1]
        return rounds

    def _left(self) -> tuple[float, float]:
        most = math.inf if self.goal.max_episodes is None else self.goal.max_episodes
        return self.goal.budget - self.spent, most - len(self.rows)

    def _left_for_choosing(self, bill: float) -> tuple[float, float]:
        """Money and episodes, less what scoring the winner will take, which is at most the held-out share."""
        goal, (money, episodes) = self.goal, self._left()
        scoring = min(len(self.held_out) * goal.runs, (goal.max_episodes or math.inf) * goal.holdout)
        return money - min(scoring * bill, goal.budget * goal.holdout), episodes - scoring

    def _affordable(self, team: int) -> int:
        money, episodes = self._left()
        bill = float(_per_scenario(self._bills, None)[team]) * self.goal.runs
        return max(0, int(min(money / bill if bill else math.inf, episodes / self.goal.runs, len(self.held_out))))


def _per_scenario(amounts: Floats, unknown: float | None) -> Floats:
    """Each team's mean amount, scaled as if it had met every scenario that any team did.

    A team with no amount gets `unknown`, or else the highest of the others'.
    """
    is_known = ~np.isnan(amounts)
    if not is_known.any():
        return np.full(len(amounts), unknown or 0.0)
    # The team that went furthest is the yardstick for how dear the scenarios are.
    yardstick: Floats = amounts[int(is_known.sum(axis=1).argmax())]
    yardstick = np.nan_to_num(yardstick, nan=float(np.nanmean(yardstick)))
    yardstick = yardstick / yardstick.mean() if yardstick.all() else np.ones(len(yardstick))
    weights = is_known.astype(np.float64) @ yardstick
    means: Floats = np.nansum(amounts, axis=1) / np.where(weights > 0, weights, np.nan)
    return np.nan_to_num(means, nan=float(np.nanmax(means)) if unknown is None else unknown)
