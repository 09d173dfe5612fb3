"""`evaluate` and `compare`, for scripts, notebooks and async programs."""

import asyncio
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias, Unpack, cast

import anyio

from ...protocols.errors import InputError
from ..episodes.entrants import Player, enter
from ..results.results import Results
from .experiment import Experiment
from .plan import Plan, Sources
from .preflight import check_plan
from .progress import RunProgress
from .settings import Options, run_settings
from .sweep import Sweep

Teams: TypeAlias = Iterable[Player] | Mapping[str, Player] | Experiment | str | os.PathLike[str]


def evaluate(team: Player, scenarios: Sources, **options: Unpack[Options]) -> Results:
    """Score a `Team`, any async function of a `World`, or `"oracle"`.

    With `out`, results are stored there as episodes end, and only those that it lacks are played.
    Episodes have their own threads, so this also works where a loop is already running.
    """
    return _run(Plan([enter(team)], scenarios, run_settings(_settings(options))), options)


def compare(teams: Teams, scenarios: Sources | None = None, **options: Unpack[Options]) -> Results:
    """Score several teams on the same scenarios, seeds and judge. With `out`, also write the report.

    `teams` is a list, a mapping by name, an `Experiment` or its file. Other arguments replace an experiment's own.
    """
    if isinstance(teams, str | os.PathLike):
        teams = Experiment.load(teams)
    if isinstance(teams, Experiment):
        plan = teams.replace(**_settings(options)).plan(scenarios)
    elif scenarios is None or not isinstance(teams, Iterable):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise InputError('Give a list of teams and the scenarios, as in compare([one, other], "builtin:time").')
    else:
        named = cast(Mapping[str, Player], teams).items() if isinstance(teams, Mapping) else [(None, t) for t in teams]
        plan = Plan([enter(team, name) for name, team in named], scenarios, run_settings(_settings(options)))
    results = _run(plan, options)
    if results.folder:
        Results.load(results.folder).report()
    return results


async def evaluate_async(team: Player, scenarios: Sources, **options: Unpack[Options]) -> Results:
    """`evaluate` without blocking the loop. Cancelling it stops the run and keeps what is stored."""
    return await _in_thread(lambda stoppable: evaluate(team, scenarios, **stoppable), options)


async def compare_async(teams: Teams, scenarios: Sources | None = None, **options: Unpack[Options]) -> Results:
    """`compare`, likewise."""
    return await _in_thread(lambda stoppable: compare(teams, scenarios, **stoppable), options)


def _settings(options: Options) -> dict[str, object]:
    return {name: value for name, value in options.items() if name not in ("out", "progress")}


def _run(plan: Plan, options: Options) -> Results:
    for warning in check_plan(plan):
        warnings.warn(warning, stacklevel=3)
    out = options.get("out")
    return Sweep(plan).run(None if out is None else Path(out), options.get("progress"))


class _Cancelled(Exception):
    pass


async def _in_thread(run: Callable[[Options], Results], options: Options) -> Results:
    cancelled, report = threading.Event(), options.get("progress")

    def progress(state: RunProgress) -> None:
        if cancelled.is_set():
            raise _Cancelled
        if report:
            report(state)

    work = asyncio.ensure_future(asyncio.to_thread(run, {**options, "progress": progress}))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        cancelled.set()
        with anyio.CancelScope(shield=True), suppress(Exception):
            await work  # so that the folder is free again when the caller goes on
        raise
