"""The lines of the episode list."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ...protocols.events import CallEnded, CallStarted, Fault, Sent
from ...protocols.files import read_text
from ...protocols.messages import Notice
from ...protocols.trace import MAX_TRACE_BYTES, Trace
from ..analysis.blaming import Blame
from ..figures.ranking import split_name
from ..results.metrics import measure
from ..results.rows import Row
from .files import ReportFolder, digest, timezone_of

_MOST_REASON_CHARACTERS = 300  # the list must stay small; the episode's own file has all of it


class Entry(NamedTuple):
    """A line of the episode list. The page gets it as an array, with these names once."""

    id: str
    """The same wherever the folder is copied to."""
    team: str
    split: str
    scenario: str
    run: int
    verdict: str
    cause: str
    reason: str
    calls: int
    cost: float | None
    seconds: float
    stand_in: bool
    model_written: bool
    file: str | None
    problem: str = ""
    """Why there is no timeline."""
    blame: str = ""
    """The kind of blame, for an episode that failed."""
    trace: str = ""
    """Its path in the results folder, if there is a call to fork at."""
    began: str = ""
    """The date and time, for a live conversation."""
    crashes: tuple[str, ...] = ()
    earlier: bool = False
    """It is from the results that these are compared against, and only shown beside one of these."""


def _shorten(text: str) -> str:
    return text if len(text) <= _MOST_REASON_CHARACTERS else text[: _MOST_REASON_CHARACTERS - 1] + "…"


def episode_id(row: Row, earlier: bool = False) -> str:
    return digest(*row.key, *["earlier"] * earlier)[:12]


def entry_of_row(
    row: Row, folder: Path | None, report: ReportFolder, *, earlier: bool = False
) -> tuple[Entry, Blame | None]:
    file, problem, found = None, "No trace was kept for this episode.", None
    if folder and row.trace:
        try:
            if Path(row.trace).is_absolute() or ".." in Path(row.trace).parts:
                raise InputError(f"{row.trace}: the trace lies outside the results folder, so it was left out.")
            file, preface = report.pack(folder / row.trace)
            problem, found = "", preface.blame if row.verdict == "fail" else None
        except InputError as error:
            problem = str(error)
    if row.verdict == "fail" and found is None:
        found = Blame(kind="unclear", explanation="Its trace can't be read.")
    return Entry(
        id=episode_id(row, earlier),
        team=row.team,
        split=split_name(row),
        scenario=row.scenario_id,
        run=row.run,
        verdict=row.verdict,
        cause=(row.cause or "other") if row.verdict == "fail" else "",
        reason=_shorten(row.reason) if file else row.reason,
        calls=row.model_calls,
        cost=row.metrics.cost,
        seconds=row.metrics.seconds,
        stand_in=row.stand_in,
        model_written=row.model_written,
        file=file,
        problem=problem,
        blame=found.kind if found else "",
        trace=(row.trace or "") if found and found.call else "",
        earlier=earlier,
    ), found


def entry_of_trace(path: Path, name: str) -> Entry:
    """For a trace with no row. A live conversation has no verdict, so its first message stands as the reason."""
    trace, is_cut = _load_whole_lines(path)
    header, verdict, metrics = trace.header, trace.verdict, measure(trace)
    notices = (event.envelope.message for event in trace.events if isinstance(event, Sent))
    opening = next((notice.text for notice in notices if isinstance(notice, Notice) and notice.from_user), "")
    zone = timezone_of(header)
    return Entry(
        id=digest(name)[:12],
        team=header.team,
        split="",
        scenario=header.scenario_id or path.stem,
        run=header.run,
        verdict=verdict.outcome if verdict else "",
        cause=(verdict.cause or "") if verdict else "",
        reason=_shorten(verdict.reason if verdict else opening),
        calls=metrics.model_calls,
        cost=metrics.cost,
        seconds=metrics.seconds,
        stand_in=header.stand_in,
        model_written=False,
        file=None,
        began="" if zone is None or verdict else _date(header.start_time, zone),
        crashes=() if verdict else _crashes(trace, is_cut, zone or "UTC"),
    )


def _load_whole_lines(path: Path) -> tuple[Trace, bool]:
    """The trace, and whether its last line was left out, as one that a killed process did not finish."""
    try:
        return Trace.load(path), False
    except InputError as error:
        whole, _, rest = read_text(path, MAX_TRACE_BYTES).rpartition("\n")
        if not whole or not rest:
            raise
        with TemporaryDirectory() as folder:
            (copy := Path(folder, path.name)).write_text(whole, encoding="utf-8")
            try:
                return Trace.load(copy), True
            except InputError:
                raise error from None


def _date(moment: float, timezone: str) -> str:
    try:
        zone: tzinfo = ZoneInfo(timezone)
    except (KeyError, ValueError, OSError):
        zone = UTC
    try:
        return datetime.fromtimestamp(moment, zone).strftime("%Y-%m-%d %H:%M %Z")
    except (OverflowError, ValueError, OSError):
        return ""


def _crashes(trace: Trace, is_cut: bool, zone: str) -> tuple[str, ...]:
    faults = [event for event in trace.events if isinstance(event, Fault) and event.kind != "limit"]
    crashes = [_shorten(f"{_date(f.time, zone)}: {f.kind} fault in {f.agent}: {f.detail}") for f in faults]
    ended = {event.id for event in trace.events if isinstance(event, CallEnded)}
    if is_cut or any(isinstance(event, CallStarted) and event.id not in ended for event in trace.events):
        last = max((event.time for event in trace.events), default=trace.header.start_time)
        crashes.append(f"{_date(last, zone)}: the trace breaks off. The process was killed, or is still running.")
    return tuple(crashes)


def episode_index(entries: Sequence[Entry]) -> JsonObject:
    return {"columns": Entry._fields, "rows": entries}
