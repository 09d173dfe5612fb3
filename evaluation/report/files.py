"""The report's folder, and in it a script for each trace that the page loads when the episode is opened."""

import base64
import json
import re
import stat
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from pydantic import Field, ValidationError

from ...protocols.base import Record
from ...protocols.errors import InputError
from ...protocols.files import drafting, read_text
from ...protocols.trace import MAX_TRACE_BYTES, TRACE_VERSION, Trace, TraceHeader
from ..analysis.blaming import Blame, Inquiry, blame
from ..figures.wording import where_it_went
from ..results.metrics import measure

PAGE = "index.html"
_SIGNATURE = '<meta name="generator" content="onbeat">'
_PACKED_NAME = re.compile(r"[0-9a-f]{20}\.js")
_PACKING = 2  # raised when a script's content changes, so that those of an earlier report are written again


class Preface(Record):
    """What the page needs to know of a trace beside its events. It is the first line of the trace's script."""

    start_time: float
    timezone: str | None = None
    """Set for a live conversation, whose times are dates."""
    blame: Blame | None = None
    explanations: dict[str, str] = Field(default_factory=dict[str, str])
    """For each expected write that was late or never made, by its id."""


def digest(*parts: object) -> str:
    return sha256(ascii(parts).encode()).hexdigest()[:20]


def is_private(paths: Iterable[Path]) -> bool:
    """Whether any of these files or folders is closed to other users."""
    for path in paths:
        with suppress(OSError, ValueError):
            if not path.stat().st_mode & stat.S_IROTH:
                return True
    return False


def timezone_of(header: TraceHeader) -> str | None:
    return None if header.scenario_id else str(header.settings.get("timezone") or "UTC")


class ReportFolder:
    """Creating one claims the folder, unless that would replace a file that is no report's.

    A private report's files are their owner's alone from their first byte, whatever the folder around them allows.
    """

    def __init__(self, root: Path, data_files: Sequence[str], *, private: bool) -> None:
        self.root, self.page, self._private = root, root / PAGE, private
        if root.exists() and not root.is_dir():
            raise InputError(f"{root}: this is a file. Give a folder for the report.")
        if not (self.page.is_file() and _SIGNATURE.encode() in self.page.read_bytes()):
            for name in (PAGE, "assets", "episodes", *data_files):
                if (root / name).exists():
                    raise InputError(
                        f"{root / name}: this is no onbeat report's, so it was left as it is. Give another folder."
                    )
            root.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
            self.write(
                PAGE, f"<!doctype html>{_SIGNATURE}This report is unfinished. Write it again with onbeat report."
            )
        for folder in (root / "assets", root / "episodes"):
            folder.mkdir(exist_ok=True)
            if private:
                folder.chmod(0o700)
        self._unused = {path.name for path in (root / "episodes").iterdir() if _PACKED_NAME.fullmatch(path.name)}

    def write(self, name: str, content: str | bytes) -> None:
        with drafting(self.root / name) as draft:
            draft.touch(0o600 if self._private else 0o666)
            draft.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)

    def pack(self, trace: Path) -> tuple[str, Preface]:
        """Copy a trace as a script, the one kind of file that a page opened from disk may load, and give its name.

        A trace that hasn't changed since the last report isn't read again.
        """
        try:
            status = trace.stat()
        except (OSError, ValueError) as error:
            raise InputError(f"{trace.name}: can't read the trace ({getattr(error, 'strerror', error)}).") from None
        facts = status.st_size, status.st_mtime_ns, status.st_ino, self._private
        name = digest(_PACKING, trace.absolute(), *facts)
        self._unused.discard(f"{name}.js")
        opening = f'onbeatEpisode("{name}",'
        with suppress(OSError, ValueError), (self.root / f"episodes/{name}.js").open(encoding="ascii") as file:
            return name, Preface.model_validate_json(file.readline().removeprefix(opening))
        first, _, events = read_text(trace, MAX_TRACE_BYTES).lstrip().partition("\n")
        header = _header(trace, first)
        preface = Preface(start_time=header.start_time, timezone=timezone_of(header))
        with suppress(ValueError, LookupError, TypeError, RecursionError):  # the page says that it is damaged
            if json.loads(events.rstrip().rpartition("\n")[2])["verdict"]["outcome"] != "pass":
                preface = _explained(preface, Trace.load(trace))
        packed = base64.b64encode(zlib.compress(events.encode(), 3)).decode()
        self.write(f"episodes/{name}.js", f'{opening}{json.dumps(preface.model_dump())}\n,"{packed}");\n')
        return name, preface

    def remove_unused(self) -> None:
        for name in self._unused:
            (self.root / "episodes" / name).unlink(missing_ok=True)


def _header(trace: Path, first_line: str) -> TraceHeader:
    """The page reads the events, so that a report needn't validate those of every episode that passed."""
    with suppress(ValidationError):
        header = TraceHeader.model_validate_json(first_line)
        if "format" in header.model_fields_set and header.version <= TRACE_VERSION:
            return header
    return Trace.load(trace).header  # raises, and says what is wrong


def _explained(preface: Preface, trace: Trace) -> Preface:
    inquiry, late = Inquiry(trace), {write.expectation: where_it_went(write) for write in measure(trace).late}
    explanations: dict[str, str] = {}
    for item in trace.verdict.expectations if trace.verdict else ():
        name = f"{item.app}.{item.function}"
        if item.status == "unreached":
            explanations[item.id] = f"{name} was never made, because its turn never began."
        elif item.status == "failed" and (item.id in late or item.time is None):
            what = late.get(item.id, f"{name} was never made.")
            explanations[item.id] = f"{what} {inquiry.write(item).explanation}"
    return preface.model_copy(update={"blame": blame(trace), "explanations": explanations})
