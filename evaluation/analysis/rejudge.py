"""Judges trace files, and whole results folders, without running anything again."""

import json
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import anyio

from ...models.spec import ModelRef, ModelSpec, as_spec
from ...protocols.errors import InputError
from ...protocols.files import write_whole
from ...protocols.trace import Trace
from ...protocols.verdict import Verdict
from ...verifier import Judge, verify
from ...verifier.offline import judge_trace
from ...verifier.verifier import JUDGE_FAILED
from ..episodes.judges import make_judge, user_cache
from ..results.rows import RESULTS_FILE, Row, read_rows
from ..results.store import JUDGE_CACHE, RUN_FILE, inside, locked, read_run, rewrite_rows

_AT_ONCE = 8
_JUDGE_NOTE = {False: "judge: none", True: "judge: onbeat's prompts"}


@dataclass(frozen=True)
class Checked:
    path: str
    verdict: Verdict
    unreadable: bool = False
    """The `error` is the file's, not the episode's or the judge's."""


def check_paths(paths: Sequence[str], judge: ModelRef | None = None) -> Iterator[Checked]:
    """A verdict for each trace, in order. A results folder is updated; any other folder stands for its traces."""
    loose_judge = make_judge(judge, user_cache())
    files: list[str] = []
    for path in paths:
        if (folder := results_folder(path)) is None:
            files += _traces_in(path)
            continue
        yield from _check_all((file, partial(verify, file, loose_judge)) for file in files)
        files = []
        try:
            yield from rejudge(folder, judge)
        except InputError as error:
            yield Checked(path, Verdict(outcome="error", reason=str(error)), unreadable=True)
    yield from _check_all((file, partial(verify, file, loose_judge)) for file in files)


def results_folder(path: str) -> Path | None:
    folder = Path(path).parent if Path(path).name == RESULTS_FILE else Path(path)
    return folder if path and os.path.isfile(folder / RESULTS_FILE) else None


def _traces_in(path: str) -> list[str]:
    try:
        found = sorted(name for name in os.listdir(path) if name.lower().endswith((".json", ".jsonl")))
    except OSError:  # a file, or something that `verify` will report
        found = []
    return [os.path.join(path, name) for name in found] or [path]


def _check_all(jobs: Iterable[tuple[str, Callable[[], Awaitable[Verdict]]]]) -> Iterator[Checked]:
    """A few at a time, so that judge calls overlap and few traces are in memory."""

    async def check(path: str, job: Callable[[], Awaitable[Verdict]], into: dict[int, Checked], place: int) -> None:
        try:
            into[place] = Checked(path, await job())
        except InputError as error:
            into[place] = Checked(path, Verdict(outcome="error", reason=str(error)), unreadable=True)
        except Exception as error:  # one odd trace must not cost the others their verdicts
            reason = f"{path}: onbeat could not judge it ({type(error).__name__}: {error})"
            into[place] = Checked(path, Verdict(outcome="error", reason=reason), unreadable=True)

    async def check_batch(first: int) -> list[Checked]:
        done: dict[int, Checked] = {}
        async with anyio.create_task_group() as group:
            for place, (path, job) in enumerate(queue[first : first + _AT_ONCE]):
                group.start_soon(check, path, job, done, place)
        return [done[place] for place in sorted(done)]

    queue = list(jobs)
    for first in range(0, len(queue), _AT_ONCE):
        yield from anyio.run(check_batch, first)


def rejudge(folder: str | os.PathLike[str], judge: ModelRef | None = None) -> list[Checked]:
    """Judge every episode of a results folder again, and store the verdicts in its rows and traces.

    Nothing is written until every trace has been judged, nor at all if the judge never gave an answer.
    """
    folder = Path(folder)
    reader = make_judge(judge, folder / JUDGE_CACHE)
    with locked(folder):
        rows = read_rows(folder)
        run = read_run(folder) if (folder / RUN_FILE).exists() else None
        paths = [str(folder / (row.trace or RESULTS_FILE)) for row in rows]
        checked = list(_check_all(zip(paths, (partial(_judge_row, folder, row, reader) for row in rows), strict=True)))
        if reader and not reader.has_answered and any(c.verdict.reason.startswith(JUDGE_FAILED) for c in checked):
            return checked
        rewrite_rows(folder, [_store(row, c, bool(reader)) for row, c in zip(rows, checked, strict=True)])
        if run is not None and judge is not None:
            # So that resuming the run under another judge is refused, and never mixes the two.
            is_spec = isinstance(judge, str | ModelSpec)
            run["config"]["judge"] = as_spec(judge).model_dump(exclude_defaults=True) if is_spec else judge.name
            write_whole(folder / RUN_FILE, json.dumps(run, indent=1).encode() + b"\n", sync=True)
    return checked


async def _judge_row(folder: Path, row: Row, judge: Judge | None) -> Verdict:
    if row.trace is None:
        return Verdict(outcome=row.verdict, reason=row.reason, cause=row.cause, reward=row.reward)
    path = inside(folder, row.trace)
    trace = Trace.load(path)
    verdict = await judge_trace(trace, judge, path)
    if judge is None and trace.verdict and _open_texts(verdict) > _open_texts(trace.verdict):
        return trace.verdict  # a judge has settled these, and judging without one must not undo that
    return verdict


def _open_texts(verdict: Verdict) -> int:
    return sum(found.status == "undecided" for found in verdict.expectations)


def _store(row: Row, checked: Checked, has_judge: bool) -> Row:
    if row.trace is None or checked.unreadable:
        return row
    trace = Trace.load(checked.path)
    if trace.verdict != checked.verdict:
        trace = replace(trace, verdict=checked.verdict)
        trace.save(checked.path)
    departures = tuple(_JUDGE_NOTE[True] if has_judge and d == _JUDGE_NOTE[False] else d for d in row.departures)
    return row.with_trace(trace).model_copy(update={"departures": departures})
