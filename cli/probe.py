"""`onbeat probe`: try, for a few cents, what a run will need from its models."""

import argparse
from typing import TYPE_CHECKING

from .options import add_judge_arguments, add_team_arguments, entrant_from, judge_from
from .terminal import plain

if TYPE_CHECKING:
    from ..evaluation.analysis.probing import Check, Probed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_team_arguments(parser)
    add_judge_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..evaluation.analysis.probing import Probe

    probe = Probe(entrant_from(args).player, judge_from(args))
    checks: list[Check] = []
    for check in probe.checks():
        if not checks or checks[-1].subject != check.subject:
            print(plain(check.subject))
        _print_check(check)
        checks.append(check)
    if answering := [model for model in probe.models if model.seconds]:
        print("\nLatency, on short prompts")
        for model in answering:
            _print_latency(model)
    if advice := probe.advice():
        print(advice)
    tried = [check for check in checks if check.outcome != "not tried"]
    failed = sum(check.outcome == "fails" for check in tried)
    print(f"\n{len(tried) - failed} of {len(tried)} checks passed.")
    return 1 if failed else 0


def _print_check(check: "Check") -> None:
    outcome = check.outcome.upper() if check.outcome == "fails" else check.outcome
    print(plain(f"  {outcome:<10} {check.name}{': ' * bool(check.problem)}{check.problem}"), flush=True)
    if check.fix:
        print(f"  {'':<10} Fix: {check.fix}", flush=True)


def _print_latency(model: "Probed") -> None:
    known = [cost for cost in model.costs if cost is not None]
    cost = f"${sum(known):.4f}" if len(known) == len(model.costs) else "price unknown"
    seconds = f"median {model.usual_seconds:.1f} s, slowest {max(model.seconds):.1f} s"
    print(plain(f"  {model.label}: {seconds}; {len(model.seconds)} calls, {cost}"))
