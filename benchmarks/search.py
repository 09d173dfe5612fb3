"""How often the search finds the best team of a 5x5 grid of rehearsal models, beside simpler ways to spend as much.

The grid's episodes are played once. Each seeded search is the product's own, and is answered from those rows.
Rehearsal models on model-written scenarios: this measures the search, and says nothing about any real model.
"""

import argparse
import statistics
import time
from pathlib import Path
from random import Random

from onbeat.evaluation import Experiment
from onbeat.evaluation.mixes.concluding import run_search
from onbeat.evaluation.mixes.racing import Case, Goal
from onbeat.evaluation.sweeps.sweep import Sweep

# The dearer, the slower and the more careful, so that no model is best at everything and price doesn't give it away.
MODELS = {
    "tiny": {"name": "rehearsal/1s?slip=0.4&sigma=0.3", "input_price": 0.05, "output_price": 0.4},
    "small": {"name": "rehearsal/3s?slip=0.25&sigma=0.3", "input_price": 0.25, "output_price": 2},
    "medium": {"name": "rehearsal/6s?slip=0.15&sigma=0.3", "input_price": 1, "output_price": 5},
    "large": {"name": "rehearsal/12s?slip=0.07&sigma=0.3", "input_price": 3, "output_price": 15},
    "huge": {"name": "rehearsal/25s?slip=0.02&sigma=0.3", "input_price": 5, "output_price": 25},
}
SHARE, POINTS, TARGET = 0.3, 3, 0.9


class Grid:
    def __init__(self, rows):
        self.rows = {(row.team, row.split, row.scenario_id): row for row in rows}
        self.mixes = {row.team: {"planner": row.planner_model, "executors": row.executor_model} for row in rows}
        self.cases = sorted({Case(row.split, row.scenario_id, row.family) for row in rows})
        self.rates = {team: self.rate(team, self.cases) for team in self.mixes}
        self.cost = sum(row.spent for row in rows)

    def play(self, teams, cases):
        return [self.rows[team, case.split, case.scenario_id] for team in teams for case in cases]

    def rate(self, team, cases):
        return statistics.fmean(row.verdict == "pass" for row in self.play([team], cases))

    def effect(self, role, model):
        own = [rate for team, rate in self.rates.items() if self.mixes[team][role] == model]
        return statistics.fmean(own) - statistics.fmean(self.rates.values())

    def regret(self, team):
        return 100 * (max(self.rates.values()) - self.rates[team])


def random_search(grid, chance, dollars, scenarios):
    """Teams in random order, each on the same `scenarios` random scenarios, until the money is gone."""
    cases, tried, episodes = chance.sample(grid.cases, scenarios), [], 0
    for team in chance.sample(list(grid.mixes), len(grid.mixes)):
        dollars -= sum(row.spent for row in grid.play([team], cases))
        if dollars < 0 and tried:
            break
        tried.append(team)
        episodes += scenarios
    return max(tried, key=lambda team: grid.rate(team, cases)), episodes


def even_split(grid, chance, dollars):
    """Every team on the same random scenarios, until the money is gone."""
    cases = []
    for case in chance.sample(grid.cases, len(grid.cases)):
        dollars -= sum(row.spent for row in grid.play(grid.mixes, [case]))
        if dollars < 0 and cases:
            break
        cases.append(case)
    teams = chance.sample(list(grid.mixes), len(grid.mixes))
    return max(teams, key=lambda team: grid.rate(team, cases)), len(cases) * len(teams)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=40, help="scenarios of each of the two splits")
    # Routed teams hide a slow planner, so that many of them tie for the lead and any way of searching does well.
    parser.add_argument("--shape", default="planner", choices=["planner", "routed"])
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--out", type=Path, help="keep the grid's episodes here, and reuse them")
    args = parser.parse_args()
    experiment = Experiment(
        scenarios=["builtin:time", "builtin:agent2agent"],
        limit=args.limit,
        models=MODELS,
        grid={"shapes": args.shape, "planner_models": list(MODELS), "executor_models": list(MODELS)},
    )
    grid = Grid(Sweep(experiment.plan()).run(args.out).rows)
    size = len(grid.rows)
    print(f"Rehearsal, model-written scenarios. {size:,} episodes, ${grid.cost:.2f} on paper. Pass rates in percent:")
    print(f"{'planner, executors':20}" + "".join(f"{model:>8}" for model in MODELS))
    rates = {tuple(mix.values()): grid.rates[team] for team, mix in grid.mixes.items()}
    for planner in MODELS:
        print(f"{planner:20}" + "".join(f"{100 * rates[planner, executor]:8.1f}" for executor in MODELS))
    close = sum(grid.regret(team) <= POINTS for team in grid.mixes)
    print(f"{close} of {len(grid.mixes)} teams are within {POINTS} points of the best.\n")

    picks, covered = {}, []
    for seed in range(args.seeds):
        goal = Goal(budget=SHARE * grid.cost, max_episodes=int(SHARE * size), seed=seed)
        found = run_search(grid.mixes, grid.cases, grid.play, goal)
        covered += [abs(each.effect - grid.effect(each.role, each.model)) <= each.margin for each in found.effects]
        # The rivals get every dollar that the search spent, also those for its held-out score.
        for name, pick in {
            "onbeat search": (found.chosen, found.episodes),
            "random teams, every scenario": random_search(grid, Random(seed), found.spent, len(grid.cases)),
            "random teams, half the scenarios": random_search(grid, Random(seed), found.spent, len(grid.cases) // 2),
            "every team, random scenarios": even_split(grid, Random(seed), found.spent),
        }.items():
            picks.setdefault(name, []).append(pick)
    print(f"{'':34}{f'within {POINTS} points':>16}{'mean gap':>10}{'worst':>7}{'episodes: mean':>16}{'most':>6}")
    hits = {}
    for name, own in picks.items():
        gaps, shares = [grid.regret(team) for team, _ in own], [episodes / size for _, episodes in own]
        hits[name] = sum(gap <= POINTS for gap in gaps)
        print(
            f"{name:34}{f'{hits[name]} of {args.seeds}':>16}{statistics.fmean(gaps):10.1f}{max(gaps):7.1f}"
            f"{statistics.fmean(shares):16.0%}{max(shares):6.0%}"
        )
    print(f"\nThe 95% margins of the roles' effects held the whole grid's in {statistics.fmean(covered):.0%} of cases.")
    print(f"CPU: {time.process_time():.0f} s")
    is_cheap = max(episodes for _, episodes in picks["onbeat search"]) <= SHARE * size
    return int(hits["onbeat search"] < TARGET * args.seeds or not is_cheap)


if __name__ == "__main__":
    raise SystemExit(main())
