"""What a team buys over one agent, by rehearsal on the hard splits: `python benchmarks/teams.py [SPLIT]...`.

Every set-up is offered the same two models. Rehearsal models always decide correctly, so these figures measure
orchestration and say nothing of any real model.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from multiprocessing import get_context
from statistics import fmean, median

from onbeat.environment.simulation.conditions import Conditions
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.results.metrics import calls_of
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.protocols import Tool
from onbeat.protocols.base import to_json
from onbeat.teams import preset

SPLITS = ("agent2agent-hard", "time-hard")
CHARACTERS_PER_TOKEN = 4
TEAM = "`routed`, strong planner, light executors"


@dataclass(frozen=True)
class Outcome:
    passed: bool
    seconds: float
    """From the user's message to the last message to the user."""
    calls: int
    strong_calls: int
    strong_tokens: int
    tokens: int
    largest_prompt: int


def set_ups(strong, light):
    return {
        "`single`, strong": preset("single", strong),
        "`single-batch`, strong": preset("single-batch", strong),
        "`single-timed`, strong": preset("single-timed", strong),
        "`single-timed`, both": preset("single-timed", strong, fast_model=light),
        "`planner`, strong planner, light executors": preset("planner", strong, executor_model=light),
        TEAM: preset("routed", strong, executor_model=light),
        "`routed`, both": preset("routed", strong, fast_model=light),
    }


def prompt_tokens(trace):
    """Each call's whole prompt, with its tools' schemas. One that was cut reports no usage, but was still sent."""
    sizes = {}

    def size(part):
        if id(part) not in sizes:
            if isinstance(part, Tool):
                sizes[id(part)] = len(part.name + part.description + to_json(part.parameters))
            else:
                sizes[id(part)] = len(part.content) + sum(len(c.name + to_json(c.args)) for c in part.tool_calls)
        return sizes[id(part)]

    for call, messages, tools in trace.prompts():
        yield call.id, sum(map(size, [*messages, *tools])) // CHARACTERS_PER_TOKEN


def episode(team, strong, reference):
    # One agent holds every tool, even where the split puts each app behind an agent for a team.
    conditions = Conditions(a2a=0 if team.planner.apps else reference.a2a)
    trace = play(reference.load(), team, conditions=conditions)
    if trace.verdict.outcome == "error":
        raise RuntimeError(f"{reference.id}: {trace.verdict.reason}")
    calls = calls_of(trace)
    prompts = dict(prompt_tokens(trace))
    tokens = Counter()
    for call in calls:
        written = call.ended.reply.usage.output_tokens if call.ended.reply else 0
        tokens[call.started.model] += prompts[call.started.id] + written
    asked = next(action.time for action in trace.actions if action.function == "send_message_to_agent")
    answers = [action.time for action in trace.actions if action.function == "send_message_to_user"]
    return Outcome(
        passed=trace.verdict.outcome == "pass",
        seconds=max(answers, default=asked) - asked,
        calls=len(calls),
        strong_calls=sum(call.started.model == strong for call in calls),
        strong_tokens=tokens[strong],
        tokens=tokens.total(),
        largest_prompt=max(prompts.values()),
    )


def mean(outcomes, field):
    return fmean(getattr(outcome, field) for outcome in outcomes)


def row(name, outcomes):
    waits = [outcome.seconds for outcome in outcomes if outcome.passed]
    cells = [
        name,
        f"{mean(outcomes, 'passed'):.0%}",
        f"{median(waits):.0f} s" if waits else "-",
        f"{mean(outcomes, 'calls'):.1f}",
        f"{mean(outcomes, 'strong_calls'):.1f}",
        *(f"{mean(outcomes, field) / 1000:.1f}k" for field in ("strong_tokens", "tokens", "largest_prompt")),
    ]
    return f"| {' | '.join(cells)} |"


def meets_target(outcomes):
    """At least the pass rate of each strong agent that works alone, on a third of its strong-model tokens."""
    team, is_met = outcomes[TEAM], True
    print(f"\n{TEAM}, against:")
    for name, rival in outcomes.items():
        if name.endswith("`, strong"):
            lead = mean(team, "passed") - mean(rival, "passed")
            share = mean(team, "strong_tokens") / mean(rival, "strong_tokens")
            print(f"- {name}: {100 * lead:+.1f} points, on {share:.1%} of its strong tokens")
            is_met &= lead >= 0 and share <= 1 / 3
    return is_met


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("splits", nargs="*", metavar="SPLIT", help=f"built-in splits (default: {' '.join(SPLITS)})")
    parser.add_argument("--limit", type=int, help="use only the first N scenarios of each split")
    parser.add_argument("--strong", default="20s", help="the strong model's latency (default: 20s)")
    parser.add_argument("--light", default="5s", help="the light model's latency (default: 5s)")
    parser.add_argument("--workers", type=int, help="processes (default: one for each core)")
    args = parser.parse_args()
    if args.strong == args.light:
        parser.error("the models are told apart by their latency, so give two different ones")
    strong, light = f"rehearsal/{args.strong}", f"rehearsal/{args.light}"
    is_met = True
    spawn = get_context("spawn")  # the sandbox hangs in a process forked after it was used
    with ProcessPoolExecutor(args.workers, mp_context=spawn) as pool:
        for split in args.splits or SPLITS:
            references = builtin_scenarios(split)[: args.limit]
            print(f"\n## {split}: {len(references)} scenarios, strong {args.strong}, light {args.light}\n")
            print(
                "| Set-up (rehearsal) | Passed | Time to answer | Calls | Strong calls | Strong tokens | All tokens "
                f"| Largest prompt |\n{'|---' * 8}|"
            )
            outcomes = {}
            for name, team in set_ups(strong, light).items():
                outcomes[name] = list(pool.map(partial(episode, team, strong), references, chunksize=4))
                print(row(name, outcomes[name]), flush=True)
            if split.startswith("agent2agent-hard"):
                is_met &= meets_target(outcomes)
    sys.exit(0 if is_met else "The team missed its target: one agent's pass rate, on a third of its strong tokens.")


if __name__ == "__main__":
    main()
