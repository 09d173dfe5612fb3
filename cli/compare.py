"""`onbeat compare`: run an experiment file and write its report."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from . import options, sweeping
from .terminal import plain, warn

if TYPE_CHECKING:
    from ..evaluation.sweeps.plan import Plan


def _swap(text: str) -> tuple[str, str]:
    alias, equals, model = text.partition("=")
    if not (alias and equals and model):
        raise argparse.ArgumentTypeError("write KEY=MODEL, as in strong=rehearsal/40s")
    return alias, model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Flags replace the experiment's own settings."
    parser.add_argument("experiment", metavar="EXPERIMENT.toml")
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="print the episode count, a rough cost and the lead it can detect, and stop",
    )
    parser.add_argument("--brief", action="store_true", help="print one line for each team, and end with the answer")
    parser.add_argument("--scenarios", nargs="+", metavar="SCENARIO", help="files, folders or splits")
    parser.add_argument(
        "--model",
        action="append",
        type=_swap,
        metavar="KEY=MODEL",
        help="another model for a key under [models], without that key's settings; may be repeated",
    )
    parser.add_argument("--judge", metavar="M", help="a key under [models], a LiteLLM name, or none")
    sweeping.add_run_arguments(parser)
    sweeping.add_target_argument(parser)


def run(args: argparse.Namespace) -> int:
    from ..evaluation.figures.table import format_brief
    from ..evaluation.results.results import Results
    from ..evaluation.sweeps.experiment import Experiment
    from ..protocols.errors import InputError

    flags = options.given(args, "scenarios", "judge") | options.given_settings(args)
    experiment = Experiment.load(args.experiment).replace(models=dict(args.model or []), **flags)
    try:
        plan = experiment.plan()
    except InputError as error:
        raise InputError(f"{args.experiment}: {error}") from None
    if args.dry_run:
        _print_estimate(plan)
        return 0
    results = sweeping.carry_out(plan, args.out, prints=not args.brief)
    stored = Results.load(results.folder or args.out)
    print(f"Report: {plain(str(stored.report()))}")
    if args.brief:
        print(f"\n{format_brief(stored.figures())}")
    return sweeping.exit_status(results, args.fail_under)


def _print_estimate(plan: Plan) -> None:
    from ..evaluation.figures.wording import dollars
    from ..evaluation.sweeps.estimate import detection, estimate
    from ..evaluation.sweeps.preflight import check_keys, check_plan
    from ..protocols.errors import InputError

    for warning in check_plan(plan, keys=False):
        warn(warning)
    try:
        check_keys(plan.real_specs)
    except InputError as error:
        warn(str(error))
    estimates = estimate(plan)
    factors = f"teams: {len(estimates)}, scenarios: {len(plan.entries)}, runs: {plan.settings.runs}"
    print(f"{plan.size:,} episodes ({factors})\n")
    width = max(len(plain(item.team)) for item in estimates)
    for item in estimates:
        cost = f"unknown: {item.note}" if item.cost is None else dollars(item.cost)
        print(f"  {plain(item.team):{width}}  {item.episodes:,} episodes  {plain(cost)}")
    known = [item.cost for item in estimates if item.cost is not None]
    rest = "" if len(known) == len(estimates) else ", and more for the teams whose cost is unknown"
    print(f"\nRough cost: {dollars(sum(known))}{rest}." if known else "\nRough cost: unknown.")
    if any(known):
        print(
            "That is the tokens of a rehearsal on a few scenarios, at each model's price, without the judge.\n"
            "Real models look up more and reason, so expect several times as much. --max-cost sets a cap."
        )
    if len(plan.entrants) > 1:
        text, can_detect = detection(plan)
        if can_detect:
            print(f"\n{text}")
        else:
            warn(text)
