"""`onbeat search`: find the best mix of models for a budget."""

from __future__ import annotations

import argparse
import shlex
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from . import options, sweeping
from .terminal import plain

if TYPE_CHECKING:
    from ..evaluation.sweeps.progress import RunProgress

_SECONDS_BETWEEN_LINES = 5.0


def _app(text: str) -> tuple[str, list[str]]:
    app, _, models = text.partition("=")
    if not (app.strip() and models.strip()):
        raise argparse.ArgumentTypeError("write APP=MODEL,MODEL, as in Emails=light,strong")
    return app.strip(), models.split(",")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A model is a LiteLLM name, rehearsal/20s, or a key under the experiment's [models]."
    parser.add_argument(
        "sources",
        nargs="+",
        metavar="EXPERIMENT.toml|SCENARIO",
        help="an experiment file, whose grid names the candidates; or scenario files, folders and splits",
    )
    aim = parser.add_argument_group("aim")
    aim.add_argument("--budget", required=True, type=float, metavar="USD", help="what the search's episodes may cost")
    aim.add_argument("--max-episodes", type=int, metavar="N", help="a further limit, for models that cost nothing")
    aim.add_argument("--within", type=float, metavar="POINTS", help="choose the cheapest team this close to the best")
    aim.add_argument(
        "--holdout", type=float, metavar="SHARE", help="the scenarios kept for scoring the choice (default: 0.25)"
    )
    roles = parser.add_argument_group("candidates")
    roles.add_argument("--planner", nargs="+", metavar="M", help="for the planner")
    roles.add_argument("--executors", nargs="+", metavar="M", help="for all executors (default: the planner's)")
    roles.add_argument("--fast", nargs="+", metavar="M", help="for the fast model; none is a candidate too")
    roles.add_argument("--app", action="append", type=_app, metavar="APP=M,M", help="for one app; may be repeated")
    roles.add_argument("--shape", metavar="PRESET", help="routed (default), planner, single or single-batch")
    options.add_judge_arguments(parser)
    options.add_condition_arguments(parser)
    sweeping.add_run_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from ..evaluation.mixes.findings import TEAM_FILE
    from ..evaluation.mixes.searching import search
    from ..evaluation.results.store import fresh_folder
    from ..protocols.errors import InputError

    settings = options.given_settings(args)
    if args.judge is not None:
        settings["judge"] = options.judge_from(args)
    sources: list[str] = args.sources
    if len(sources) > 1 and any(source.lower().endswith(".toml") for source in sources):
        raise InputError("Give one experiment file, or else scenarios. An experiment names its own.")
    names = "planner", "executors", "fast", "shape", "within", "holdout", "max_episodes"
    folder = fresh_folder(sweeping.DEFAULT_PARENT) if args.out is None else Path(args.out)
    try:
        found = search(
            sources[0] if len(sources) == 1 else sources,
            budget=args.budget,
            apps=dict(args.app or []),
            out=folder,
            progress=_Progress().show,
            **options.given(args, *names),
            **settings,
        )
    except BaseException:
        if folder.is_dir() and any(folder.iterdir()):
            print(plain(f"To go on, give --out {shlex.quote(str(folder))}"), file=sys.stderr)
        elif args.out is None:
            folder.rmdir()
        raise
    print(plain(str(found)))
    print(plain(f"\nTeam: {folder / TEAM_FILE}\nReport: {folder / 'report' / 'index.html'}"))
    return int(found.findings.errors > 0)


class _Progress:
    def __init__(self) -> None:
        self._shown_at = time.monotonic()

    def show(self, state: RunProgress) -> None:
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES:
            self._shown_at = time.monotonic()
            line = f"{state.done}/{state.total} episodes of this round; the folder's have cost ${state.cost:.2f}"
            print(line, file=sys.stderr)
