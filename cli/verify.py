"""`onbeat verify`: judge traces or results folders offline."""

import argparse
import json
from collections import Counter

from .options import add_judge_arguments, judge_from
from .terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "traces",
        nargs="+",
        metavar="TRACE",
        help="an onbeat or are_simulation_v1 trace, a folder of them, or a results folder, which is updated",
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each trace, in order")
    add_judge_arguments(parser)
    # `run` gives the judge these when it has none of its own, so they are accepted here too.
    parser.add_argument("--api-base", help=argparse.SUPPRESS)
    parser.add_argument("--api-key-env", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    from ..evaluation.analysis.rejudge import check_paths

    outcomes: Counter[str] = Counter()
    unreadable = 0
    for checked in check_paths(args.traces, judge_from(args)):
        verdict = checked.verdict
        outcomes[verdict.outcome] += 1
        unreadable += checked.unreadable
        if args.json:
            details = verdict.model_dump(include={"reason", "cause", "reward", "matched", "notes"})
            print(json.dumps({"path": checked.path, "verdict": verdict.outcome, **details}), flush=True)
        else:
            lines = [f"{verdict.outcome:<9} {checked.path}", verdict.reason, *verdict.notes]
            print(f"\n{'':10}".join(plain(" ".join(line.splitlines())) for line in lines if line), flush=True)
    if not args.json and outcomes.total() != 1:
        print(", ".join(f"{outcomes[name]} {name}" for name in ("pass", "fail", "undecided", "error")))
    if unreadable and unreadable == outcomes.total():
        return 2
    return 1 if outcomes["error"] else 0
