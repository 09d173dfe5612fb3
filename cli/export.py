"""`onbeat export`: write a results folder for ARE and the Gaia2 leaderboard, or as data to learn from."""

import argparse

from .terminal import plain, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="a results folder")
    parser.add_argument(
        "--format",
        choices=["leaderboard", "trajectories", "routing"],
        default="leaderboard",
        help="ARE's and the leaderboard's layout (default), each role's chat messages, or the router's decisions",
    )
    parser.add_argument("--team", metavar="NAME", help="only this team (default: every team)")
    parser.add_argument(
        "--out",
        metavar="OUT",
        help="a new or empty folder, or an earlier export (default: DIR/export, DIR/trajectories or DIR/routing)",
    )
    parser.add_argument("--upload", metavar="REPO", help="send the leaderboard's dataset to OWNER/NAME on the Hub")
    parser.add_argument("--public", action="store_true", help="let everyone see the upload (default: private)")


def run(args: argparse.Namespace) -> int:
    from ..protocols.errors import InputError

    if args.public and args.upload is None:
        raise InputError("--public needs --upload REPO.")
    if args.format == "leaderboard":
        return _export_leaderboard(args)
    if args.upload is not None:
        raise InputError(f"--upload sends the leaderboard's layout. Leave out --format {args.format}.")
    return _export_training(args)


def _export_training(args: argparse.Namespace) -> int:
    from ..evaluation.export.training import export_routing, export_trajectories

    export = export_routing if args.format == "routing" else export_trajectories
    written = export(args.folder, args.out, args.team)
    for path, count in sorted(written.lines.items()):
        print(plain(f"{path}: {count:,} line{'s' * (count != 1)}"))
    if not written.lines:
        print("Nothing was written: no judged episode has a model call.")
    for warning in [*written.warnings, *written.problems]:
        warn(warning)
    return int(bool(written.problems))


def _export_leaderboard(args: argparse.Namespace) -> int:
    import shlex

    from ..evaluation.export.leaderboard import export
    from ..evaluation.export.upload import upload
    from ..protocols.errors import InputError

    exports = export(args.folder, args.out, args.team)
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
    if args.upload is not None:
        if len(exports) > 1:
            example = shlex.quote(exports[0].team)
            raise InputError(f"A dataset holds one team, so nothing was sent. Choose one, as in --team {example}.")
        address = upload(exports[0], args.upload, public=args.public)
        print(plain(f"Uploaded to {address}" + ("" if args.public else " (private)")))
    return 1 if any(each.problems for each in exports) else 0
