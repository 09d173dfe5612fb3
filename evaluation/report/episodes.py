"""The episode list, and a file per trace that the page loads when the episode is opened."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from pydantic import ValidationError

from ...protocols.atomic import write_whole
from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ...protocols.events import Sent
from ...protocols.files import read_text
from ...protocols.messages import Notice
from ...protocols.trace import MAX_TRACE_BYTES, TRACE_VERSION, Trace, TraceHeader
from ..figures.ranking import split_name
from ..figures.wording import where_it_went
from ..results.metrics import Metrics, measure
from ..results.rows import Row

_MOST_REASON_CHARACTERS = 300  # the list must stay small; the episode's own file has all of it
_MOST_LATE_WRITES = 2
_PACKED_NAME = re.compile(r"[0-9a-f]{20}\.js")


class Entry(NamedTuple):
    """A line of the episode list. The page gets it as an array, with these names once."""

    id: str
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
    late: str
    """Where the seconds of its late writes went."""
    file: str | None
    problem: str = ""
    """Why there is no timeline."""


class TracePacker:
    """Copies traces into `folder` as scripts, the one kind of file that a page opened from disk may load."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._unused = {path.name for path in folder.iterdir() if _PACKED_NAME.fullmatch(path.name)}

    def pack(self, trace: Path) -> str:
        """The script's name. A trace that hasn't changed since the last report isn't read again."""
        try:
            status = trace.stat()
        except (OSError, ValueError) as error:
            raise InputError(f"{trace.name}: can't read the trace ({getattr(error, 'strerror', error)}).") from None
        name = _digest(trace.absolute(), status.st_size, status.st_mtime_ns, status.st_ino)
        script = self._folder / f"{name}.js"
        if not script.exists():
            first, _, events = read_text(trace, MAX_TRACE_BYTES).lstrip().partition("\n")
            start = _start_time(trace, first)
            packed = base64.b64encode(zlib.compress(events.encode(), 3)).decode()
            write_whole(script, f'onbeatEpisode("{name}",{json.dumps(start)},"{packed}");\n')
        self._unused.discard(script.name)
        return name

    def remove_unused(self) -> None:
        for name in self._unused:
            (self._folder / name).unlink(missing_ok=True)


def _start_time(trace: Path, first_line: str) -> float:
    """Only the header is parsed here. The page reads the events, so that a report needn't validate them all."""
    with suppress(ValidationError):
        header = TraceHeader.model_validate_json(first_line)
        if "format" in header.model_fields_set and header.version <= TRACE_VERSION:
            return header.start_time
    return Trace.load(trace).header.start_time  # raises, and says what is wrong


def _digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:20]


def _shorten(text: str) -> str:
    return text if len(text) <= _MOST_REASON_CHARACTERS else text[: _MOST_REASON_CHARACTERS - 1] + "…"


def _late(metrics: Metrics) -> str:
    return "\n".join(map(where_it_went, metrics.late[:_MOST_LATE_WRITES]))


def entry_of_row(row: Row, folder: Path | None, packer: TracePacker) -> Entry:
    file, problem = None, "No trace was kept for this episode."
    if folder and row.trace:
        try:
            if Path(row.trace).is_absolute() or ".." in Path(row.trace).parts:
                raise InputError(f"{row.trace}: the trace lies outside the results folder, so it was left out.")
            file, problem = packer.pack(folder / row.trace), ""
        except InputError as error:
            problem = str(error)
    return Entry(
        id=_digest(*row.key)[:12],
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
        late=_late(row.metrics),
        file=file,
        problem=problem,
    )


def entry_of_trace(path: Path) -> Entry:
    """For a trace with no row. A live conversation has no verdict, so its first message stands as the reason."""
    trace = Trace.load(path)
    header, verdict, metrics = trace.header, trace.verdict, measure(trace)
    notices = (event.envelope.message for event in trace.events if isinstance(event, Sent))
    opening = next((notice.text for notice in notices if isinstance(notice, Notice) and notice.from_user), "")
    return Entry(
        id=_digest(path.absolute())[:12],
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
        late=_late(metrics),
        file=None,
    )


def episode_index(entries: Sequence[Entry]) -> JsonObject:
    return {"columns": Entry._fields, "rows": entries}
