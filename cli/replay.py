"""`onbeat replay`: play a recorded episode again."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from .terminal import plain

if TYPE_CHECKING:
    from ..evaluation.episodes.entrants import Player


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 if the episode goes as recorded, 1 if it diverges, 2 for bad input."
    add_recording_arguments(parser)


def add_recording_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("trace", metavar="TRACE", help="a file under a results folder's traces/, or a live trace")
    parser.add_argument(
        "--team",
        metavar="PRESET|FILE.toml|FILE.py:NAME",
        help="the team as it is now (default: the one that the trace records); a preset gets the recorded models",
    )
    parser.add_argument("--scenario", metavar="SCENARIO", help="the scenario (default: the results folder's copy)")


def team_from(args: argparse.Namespace) -> Player | None:
    from ..teams import PRESETS, load_team

    return args.team if args.team in (None, *PRESETS, "oracle") else load_team(args.team)


def run(args: argparse.Namespace) -> int:
    from ..evaluation.analysis.replaying import replay
    from ..evaluation.results.metrics import calls_of
    from ..protocols.trace import Trace

    if "conversation" in Trace.load(args.trace).header.settings:
        return _replay_conversation(args)
    replayed = replay(args.trace, team_from(args), args.scenario)
    if replayed.divergence:
        print(plain(f"The replay diverges from the trace.\n  {replayed.divergence}"))
        return 1
    trace = replayed.trace
    print(f"The replay matches the trace: {len(calls_of(trace))} model calls and {len(trace.actions)} actions.")
    if trace.verdict:
        print(plain(f"Recorded verdict: {trace.verdict.outcome}. {trace.verdict.reason}".strip()))
    return 0


def _replay_conversation(args: argparse.Namespace) -> int:
    from ..protocols.errors import InputError
    from ..serving import replay_conversation
    from ..teams import Team

    if not isinstance(team := team_from(args), Team):
        raise InputError(
            f"{args.trace}: this is a live trace. Give the team to play it as --team FILE.toml|FILE.py:NAME."
        )
    replayed = replay_conversation(args.trace, team)
    print(
        plain("\n".join(replayed.differences) or f"The team makes the same writes, in {len(replayed.replies)} replies.")
    )
    return int(bool(replayed.differences))
