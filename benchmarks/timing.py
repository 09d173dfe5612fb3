"""How often teams are on time, by rehearsal: `python benchmarks/timing.py [fixture|routing|curve|mechanisms]...`.

Rehearsal models always decide correctly, so these figures measure orchestration and say nothing of any real model.
"""

import argparse
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from onbeat.environment import load_scenario
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.protocols import CallStarted
from onbeat.teams import MECHANISMS, FastDeep, Planner, preset

ROOT = Path(__file__).parent.parent
FIXTURE = ROOT / os.environ.get("ONBEAT_SHARED", "../shared") / "gaia2/scenarios/time_26_6ko4br.json"
TEAMS = ("single", "single-batch", "planner", "routed")
LATENCIES = (1, 2, 4, 6, 9, 13, 20, 27, 40, 60, 120)
DEEP, FAST = 60, 3


@dataclass
class Tally:
    episodes: int = 0
    passed: int = 0
    calls: int = 0

    def __add__(self, other):
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def rate(self):
        return self.passed / self.episodes


def episode(team, job):
    reference, seed = job
    trace = play(reference.load(), team, seed=seed)
    # A slip that garbles free text is `undecided` with no judge. It counts as not passed.
    if trace.verdict.outcome == "error":
        raise RuntimeError(f"{reference.id}: {trace.verdict.reason}")
    return Tally(1, trace.verdict.outcome == "pass", sum(isinstance(event, CallStarted) for event in trace.events))


def routed(deep_options="", fast_options=""):
    return preset("routed", f"rehearsal/{DEEP}s{deep_options}", fast_model=f"rehearsal/{FAST}s{fast_options}")


def fixture(score):
    if not FIXTURE.is_file():
        print(f"Skipped: there is no {FIXTURE}. Set ONBEAT_SHARED.")
        return True
    scenario = load_scenario(FIXTURE)

    def passes(team):
        return play(scenario, team).verdict.outcome == "pass"

    print("| Team (rehearsal) | Slowest latency that passes `time_26_6ko4br` |\n|---|---|")
    slowest = {}
    for name in TEAMS:
        failing = next(seconds for seconds in range(1, 121) if not passes(preset(name, f"rehearsal/{seconds}s")))
        slowest[name] = failing - 1
        print(f"| `{name}` | {slowest[name]} s |")
    print(f"\n`routed` with deep {DEEP} s and fast {FAST} s: {'passes' if (mixed := passes(routed())) else 'fails'}")
    return slowest["single"] < 20 <= slowest["routed"] and mixed


def routing(score):
    steady, varied = score(routed()), score(routed("?sigma=0.5", "?sigma=0.5"), seeds=3)
    print("| Latencies (rehearsal) | Episodes | Passed | Calls an episode |")
    print("|---|---|---|---|")
    for label, own in (("fixed", steady), ("log-normal, sigma 0.5", varied)):
        print(f"| {label} | {own.episodes} | {own.rate:.1%} | {own.calls / own.episodes:.1f} |")
    return steady.rate >= 0.95 and varied.rate >= 0.9


def curve(score):
    lines = {name: [score(preset(name, f"rehearsal/{seconds}s")).rate for seconds in LATENCIES] for name in TEAMS}
    helped = (preset("routed", f"rehearsal/{seconds}s", fast_model=f"rehearsal/{FAST}s") for seconds in LATENCIES)
    lines[f"routed, with a {FAST} s fast model"] = [score(team).rate for team in helped]
    print(f"| Team (rehearsal) | {' | '.join(f'{seconds} s' for seconds in LATENCIES)} |")
    print("|---" * (len(LATENCIES) + 1) + "|")
    for name, rates in lines.items():
        print(f"| {name} | {' | '.join(f'{rate:.0%}' for rate in rates)} |")
    draw(lines, ROOT / "docs/timing.png")
    return True


def draw(lines, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, rates), marker in zip(lines.items(), "osD^v", strict=True):
        axes.plot(LATENCIES, [100 * rate for rate in rates], marker=marker, markersize=4, label=name)
    axes.set(xscale="log", xlabel="Seconds per model call", ylabel="Scenarios passed (%)", ylim=(-3, 103))
    axes.set_xticks(LATENCIES, map(str, LATENCIES))
    axes.minorticks_off()
    axes.set_title("Rehearsal on builtin:time (model-written): orchestration, not model quality", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=110)


def mechanisms(score):
    team = routed("?sigma=0.5", "?sigma=0.5&slip=0.1")
    variants = {"nothing": team, **{f"`{name}`": team.without(name) for name in MECHANISMS}}
    pair = team.planner.model
    for router in ("always-fast", "always-deep", "random"):
        planner = Planner(FastDeep(pair.fast, pair.deep, router=router))
        variants[f"the planner's router (`{router}` instead)"] = team.replace(planner=planner)
    print("| Switched off (rehearsal) | Passed | Calls an episode |\n|---|---|---|")
    for label, variant in variants.items():
        own = score(variant, seeds=2)
        print(f"| {label} | {own.rate:.1%} | {own.calls / own.episodes:.1f} |")
    return True


def main():
    parts = {part.__name__: part for part in (fixture, routing, curve, mechanisms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--limit", type=int, help="use only the first N scenarios of builtin:time")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}")
    references = builtin_scenarios("time")[: args.limit]
    missed = []
    with ProcessPoolExecutor() as pool:

        def score(team, seeds=1):
            jobs = [(reference, seed) for reference in references for seed in range(seeds)]
            return sum(pool.map(partial(episode, team), jobs, chunksize=8), Tally())

        for name in args.parts or parts:
            print(f"\n## {name}\n", flush=True)
            missed += [] if parts[name](score) else [name]
    sys.exit(f"\nMissed its target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
