"""`onbeat replay`: play a recorded episode again."""

import argparse

from .terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 if the episode goes as recorded, 1 if it diverges, 2 for bad input."
    parser.add_argument("trace", metavar="TRACE", help="a file under a results folder's traces/")
    parser.add_argument(
        "--team",
        metavar="PRESET|FILE.toml|FILE.py:NAME",
        help="the team as it is now (default: the one that the trace records); a preset gets the recorded models",
    )
    parser.add_argument("--scenario", metavar="SCENARIO", help="the scenario (default: the results folder's copy)")


def run(args: argparse.Namespace) -> int:
    from ..evaluation.analysis.replaying import replay
    from ..evaluation.results.metrics import calls_of
    from ..teams import PRESETS, load_team

    team: str | None = args.team
    is_file = team is not None and team not in (*PRESETS, "oracle")
    replayed = replay(args.trace, load_team(str(team)) if is_file else team, args.scenario)
    if replayed.divergence:
        print(plain(f"The replay diverges from the trace.\n  {replayed.divergence}"))
        return 1
    trace = replayed.trace
    print(f"The replay matches the trace: {len(calls_of(trace))} model calls and {len(trace.actions)} actions.")
    if trace.verdict:
        print(plain(f"Recorded verdict: {trace.verdict.outcome}. {trace.verdict.reason}".strip()))
    return 0
