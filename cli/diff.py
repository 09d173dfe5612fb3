"""`onbeat diff`: what changed between two results folders."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", metavar="OLD", help="a results folder, or its results.jsonl")
    parser.add_argument("new", metavar="NEW", help="another")
    parser.add_argument(
        "--fail-on-regression", action="store_true", help="exit with 1 if a team dropped by more than chance explains"
    )
    parser.add_argument("--json", action="store_true", help="print the comparison as JSON")


def run(args: argparse.Namespace) -> int:
    from ..evaluation.figures.diff import diff

    found = diff(args.old, args.new)
    print(found.model_dump_json(indent=1) if args.json else found)
    return int(args.fail_on_regression and found.regressed)
