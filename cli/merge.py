"""`onbeat merge`: join results folders."""

import argparse

from .terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folders", nargs="+", metavar="DIR", help="results folders, which are left as they are")
    parser.add_argument("--out", required=True, metavar="DIR", help="a new folder, or a study that takes them in")


def run(args: argparse.Namespace) -> int:
    from ..evaluation.sweeps.merging import merge

    results = merge(args.folders, args.out)
    print(f"{results}\n\nResults: {plain(args.out)}")
    print(f"Report: {plain(str(results.report()))}")
    return 0
