"""How often teams are on time, by rehearsal: `python benchmarks/timing.py [PART]... [--full]`.

Rehearsal models always decide correctly, so these figures measure orchestration and say nothing of any real model.
"""

import argparse
import gc
import os
import sys
from bisect import bisect_left
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from onbeat.environment import load_scenario
from onbeat.environment.simulation.conditions import Conditions
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.protocols import CallStarted
from onbeat.teams import MECHANISMS, FastDeep, Planner, preset

ROOT = Path(__file__).parent.parent
FIXTURE = ROOT / os.environ.get("ONBEAT_SHARED", "../shared") / "gaia2/scenarios/time_26_6ko4br.json"
LATENCIES = (2, 6, 13, 27, 45, 90)
SLOW, DEEP, FAST = 45, 60, 5
SAMPLE, SMALL_SAMPLE = 40, 20
PLAIN = "`routed` without `programs`"


@dataclass
class Tally:
    episodes: int = 0
    passed: int = 0
    calls: int = 0
    questions: int = 0
    """The calls that answer a program's `judge`."""

    def __add__(self, other):
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def __str__(self):
        return f"{self.passed}/{self.episodes} ({self.rate:.0%}) | {self.calls / self.episodes:.1f}"

    @property
    def rate(self):
        return self.passed / self.episodes


def episode(team, a2a, reference):
    trace = play(reference.load(), team, conditions=Conditions(a2a=a2a))
    # A slip that garbles free text is `undecided` with no judge. It counts as not passed.
    if trace.verdict.outcome == "error":
        raise RuntimeError(f"{reference.id}: {trace.verdict.reason}")
    calls = [event for event in trace.events if isinstance(event, CallStarted)]
    questions = sum(call.reason == "a program's question" for call in calls)
    return Tally(1, trace.verdict.outcome == "pass", len(calls), questions)


def sample(references, size):
    """The same number from each family. It takes other variants from each, and so both sides of the twins."""
    families = {}
    for reference in references:
        families.setdefault(reference.family, []).append(reference)
    each = max(1, size // len(families))
    return [own[(number * each + n) % len(own)] for number, own in enumerate(families.values()) for n in range(each)]


def alone(name, seconds):
    return preset(name, f"rehearsal/{seconds}s")


def paired(name="routed", deep_options="", fast_options=""):
    return preset(name, f"rehearsal/{DEEP}s{deep_options}", fast_model=f"rehearsal/{FAST}s{fast_options}")


def rivals(options=""):
    routed = paired("routed", options, options)
    return {
        "`routed`": routed,
        PLAIN: routed.without("programs"),
        "`single-timed`": paired("single-timed", options, options),
        "`single-batch`, on the fast model alone": preset("single-batch", f"rehearsal/{FAST}s{options}"),
    }


def table(title, teams, score):
    print(f"| {title} | Passed | Calls an episode |\n|---|---|---|")
    tallies = {}
    for label, team in teams.items():
        tallies[label] = score(team)
        print(f"| {label} | {tallies[label]} |", flush=True)
    print()
    return tallies


def fixture(score):
    """The slowest model with which each team passes a real Gaia2 scenario."""
    if not FIXTURE.is_file():
        print(f"Skipped: there is no {FIXTURE}. Set ONBEAT_SHARED.")
        return True
    scenario = load_scenario(FIXTURE)

    def passes(team):
        return play(scenario, team).verdict.outcome == "pass"

    def slowest(team_at):
        return bisect_left(range(1, 64), True, key=lambda seconds: not passes(team_at(seconds)))

    teams = {f"`{name}`": partial(alone, name) for name in ("single", "single-batch", "planner", "single-timed")}
    teams |= {PLAIN: lambda seconds: alone("routed", seconds).without("programs"), "`routed`": partial(alone, "routed")}
    print("| Team (rehearsal) | Slowest latency that passes `time_26_6ko4br` |\n|---|---|")
    for label, team_at in teams.items():
        print(f"| {label} | {slowest(team_at)} s |", flush=True)
    tried = {f"{SLOW} s": alone("routed", SLOW), f"{DEEP} s": alone("routed", DEEP), f"{DEEP} s and {FAST} s": paired()}
    outcomes = {label: passes(team) for label, team in tried.items()}
    print("\n`routed`", ", ".join(f"{'passes' if ok else 'fails'} at {label}" for label, ok in outcomes.items()))
    return list(outcomes.values()) == [True, False, True]  # the first write is due by 58 s


def routing(score):
    """A deep and a fast model on `builtin:time`, when latencies vary."""
    title = f"{DEEP} s and {FAST} s, log-normal, on `builtin:time` (rehearsal)"
    return table(title, rivals("?sigma=0.5"), partial(score, size=SMALL_SAMPLE))["`routed`"].rate >= 0.85


def slow(score):
    """One slow model on all of `builtin:time`."""
    routed = alone("routed", SLOW)
    title = f"{SLOW} s alone, on `builtin:time` (rehearsal)"
    tallies = table(title, {"`routed`": routed, PLAIN: routed.without("programs")}, partial(score, size=None))
    table(
        f"{title}, sampled",
        {"`routed`": routed, "`single-timed`": alone("single-timed", SLOW)},
        partial(score, size=SMALL_SAMPLE),
    )
    return tallies["`routed`"].rate >= 0.7


def hard(score):
    """A deep and a fast model on `builtin:time-hard`, with apps open and behind agents."""
    met = []
    for a2a, how, target in ((0, "", 0.9), (1, ", every app behind an agent", 0.8)):
        title = f"{DEEP} s and {FAST} s, on `builtin:time-hard`{how} (rehearsal)"
        tallies = table(title, rivals(), partial(score, split="time-hard", a2a=a2a))
        own, plain = tallies["`routed`"], tallies[PLAIN]
        print(f"With programs, `routed` takes {own.calls / plain.calls:.0%} of the calls. The aim is 50% or less.")
        print(f"Of its calls, {own.questions / own.episodes:.1f} an episode are questions about free text.\n")
        met.append(own.rate >= target)
    return all(met)


def curve(score):
    """Pass rates on `builtin:time` against the latency. It draws docs/timing.png."""
    teams = {
        "single-batch": partial(alone, "single-batch"),
        "planner": partial(alone, "planner"),
        "routed without programs": lambda seconds: alone("routed", seconds).without("programs"),
        "routed": partial(alone, "routed"),
        f"routed, with a {FAST} s fast model": lambda seconds: preset(
            "routed", f"rehearsal/{seconds}s", fast_model=f"rehearsal/{FAST}s"
        ),
    }
    print(f"| Team (rehearsal) | {' | '.join(f'{seconds} s' for seconds in LATENCIES)} |")
    print("|---" * (len(LATENCIES) + 1) + "|")
    lines = {}
    for name, team_at in teams.items():
        lines[name] = [score(team_at(seconds), size=SMALL_SAMPLE).rate for seconds in LATENCIES]
        print(f"| {name} | {' | '.join(f'{rate:.0%}' for rate in lines[name])} |", flush=True)
    draw(lines, ROOT / "docs/timing.png")
    return True


def draw(lines, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for (name, rates), marker in zip(lines.items(), "os^Dv", strict=True):
        axes.plot(LATENCIES, [100 * rate for rate in rates], marker=marker, markersize=4, label=name)
    axes.set(xscale="log", xlabel="Seconds per model call", ylabel="Scenarios passed (%)", ylim=(-3, 103))
    axes.set_xticks(LATENCIES, map(str, LATENCIES))
    axes.minorticks_off()
    axes.set_title("Rehearsal on a sample of builtin:time: orchestration, not model quality", fontsize=11)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower left")
    figure.savefig(path, dpi=110)


def mechanisms(score):
    """Each mechanism switched off in turn, with varied latencies and a fast model that slips."""
    team = paired("routed", "?sigma=0.5", "?sigma=0.5&slip=0.1")
    variants = {
        "Nothing": team,
        **{f"`{name}`": team.without(name) for name in MECHANISMS},
    }
    pair = team.planner.model
    for router in ("always-fast", "always-deep", "random"):
        planner = Planner(FastDeep(pair.fast, pair.deep, router=router))
        variants[f"The planner's router, for `{router}`"] = team.replace(planner=planner)
    table("Switched off (rehearsal)", variants, score)
    return True


def main():
    parts = {part.__name__: part for part in (fixture, slow, routing, hard, curve, mechanisms)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}; all by default")
    parser.add_argument("--full", action="store_true", help="play whole splits, and not samples of them")
    parser.add_argument("--limit", type=int, help="play only the first N of those scenarios")
    parser.add_argument("--workers", type=int, help="how many processes play; by default one a core")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}")
    missed = []
    spawn = get_context("spawn")  # the sandbox hangs in a process forked after it was used
    with ProcessPoolExecutor(args.workers, initializer=partial(gc.set_threshold, 100_000), mp_context=spawn) as pool:

        def score(team, split="time", a2a=0, size=SAMPLE):
            references = builtin_scenarios(split)
            references = references if args.full or not size else sample(references, size)
            return sum(pool.map(partial(episode, team, a2a), references[: args.limit], chunksize=2), Tally())

        for name in args.parts or parts:
            print(f"\n## {name}\n", flush=True)
            missed += [] if parts[name](score) else [name]
    sys.exit(f"\nMissed its target: {', '.join(missed)}" if missed else 0)


if __name__ == "__main__":
    main()
