"""`onbeat export`: write a results folder in the formats of ARE and the Gaia2 leaderboard."""

import argparse

from .terminal import plain, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a results folder")
    parser.add_argument(
        "--out", metavar="OUT", help="a new or empty folder, or an earlier export (default: DIR/export)"
    )


def run(args: argparse.Namespace) -> int:
    import shlex

    from ..evaluation.export.leaderboard import export

    exports = export(args.folder, args.out)
    for each in exports:
        print(plain(f"{each.team}: {each.traces} of {each.episodes} traces and the statistics are in {each.folder}"))
        for label in each.labels:
            print(plain(f"  {label}"))
        for problem in each.problems:
            warn(problem)
    if folders := exports[0].trace_folders:
        print(plain(f"To judge the traces of {exports[0].team} with ARE:"))
    for split in folders:
        place = f"-d {shlex.quote(str(split.parent))} --config {split.name} --split hf"
        print(plain(f"  are-benchmark judge {place} --executor_type thread"))
    return 1 if any(each.problems for each in exports) else 0
