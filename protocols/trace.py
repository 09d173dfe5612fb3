"""The one trace format: a header line, a line per event, and a last line with the verdict."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from .base import JsonObject, Record, to_json
from .errors import InputError
from .events import Action, CallStarted, Event
from .files import explain, read_text, write_whole
from .model import ChatMessage, Tool
from .verdict import Verdict

TRACE_VERSION = 1
MAX_TRACE_BYTES = 512 * 2**20


class TraceHeader(Record):
    format: Literal["onbeat-trace"] = "onbeat-trace"
    version: int = TRACE_VERSION
    start_time: float
    scenario_id: str = ""
    """Empty for a live conversation."""
    team: str = ""
    run: int = 1
    seed: int = 0
    stand_in: bool = False
    """A rehearsal or scripted model took part, so the trace shows orchestration and not model quality."""
    settings: JsonObject = Field(default_factory=dict)
    """What the runner needs to play the episode again."""
    reference: JsonObject | None = None
    """What the verifier needs to judge it again. It is added after the episode, so no team can see it."""


class _Ending(Record):
    type: Literal["verdict"] = "verdict"
    verdict: Verdict


@cache
def _line_reader() -> TypeAdapter[Event | _Ending]:
    return TypeAdapter(Annotated[Event | _Ending, Field(discriminator="type")])


def trace_line(record: Record) -> bytes:
    """One line of a trace file."""
    if type(record) is CallStarted and record.tools:
        tools = _tools_as_json(record.tools, *map(id, record.tools))
        return b'%b,"tools":[%b]}\n' % (_as_json(record, {"tools"})[:-1], tools)
    return _as_json(record) + b"\n"


@lru_cache(maxsize=128)
def _tools_as_json(tools: tuple[Tool, ...], *ids: int) -> bytes:
    """A role's tools are most of its first line in each run. `ids` tells equal tools apart, whose text may differ."""
    return b",".join(map(_as_json, tools))


def _as_json(record: Record, without: set[str] | None = None) -> bytes:
    try:
        return record.__pydantic_serializer__.to_json(record, exclude=without, exclude_none=True, fallback=str)
    except ValueError:  # a lone surrogate in someone's text
        return to_json(record.model_dump(exclude=without, exclude_none=True)).encode(errors="replace")


@dataclass
class Trace:
    header: TraceHeader
    events: list[Event] = field(default_factory=list[Event])
    verdict: Verdict | None = None

    @property
    def actions(self) -> list[Action]:
        return [event for event in self.events if isinstance(event, Action)]

    def prompts(self) -> Iterator[tuple[CallStarted, tuple[ChatMessage, ...], tuple[Tool, ...]]]:
        """Each model call with its whole prompt and its tools."""
        seen: dict[str | None, tuple[tuple[ChatMessage, ...], tuple[Tool, ...]]] = {}
        for event in self.events:
            if isinstance(event, CallStarted):
                messages, tools = seen.get(event.base, ((), ()))
                prompt = [*messages[: event.kept], *event.messages]
                for at, start, count in event.reused or ():
                    prompt[at:at] = messages[start : start + count]
                seen[event.id] = tuple(prompt), tools if event.tools is None else event.tools
                yield event, *seen[event.id]

    def to_bytes(self) -> bytes:
        ending = [_Ending(verdict=self.verdict)] if self.verdict else []
        return b"".join(map(trace_line, [self.header, *self.events, *ending]))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the file whole or not at all."""
        write_whole(Path(path), self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Trace":
        if Path(path).is_dir():
            found = next(Path(path).glob("traces/*/*.jsonl"), "one under a results folder's traces/")
            raise InputError(f"{path}: this is a folder. Give one trace, such as {found}")
        # Not splitlines(): JSON text may hold U+2028 and its like unescaped.
        first, *lines = read_text(path, MAX_TRACE_BYTES).lstrip().split("\n")
        trace = cls(_read_header(path, first))
        for number, line in enumerate(lines, start=2):
            if not line.strip():
                continue
            try:
                item = _line_reader().validate_json(line)
            except ValidationError as error:
                raise InputError(
                    f"{path}, line {number}: {explain(error)}. The trace is damaged or cut short; "
                    "remove that line to read the rest."
                ) from None
            if isinstance(item, _Ending):
                trace.verdict = item.verdict
            else:
                trace.events.append(item)
        return trace


def _read_header(path: str | os.PathLike[str], line: str) -> TraceHeader:
    try:
        header = TraceHeader.model_validate_json(line)
    except ValidationError:
        header = None
    if header is None or "format" not in header.model_fields_set:
        raise InputError(f"{path}, line 1: this is no onbeat trace. Give a file from a results folder's traces/.")
    if header.version > TRACE_VERSION:
        raise InputError(f"{path}: trace version {header.version} is newer than this onbeat reads. Upgrade onbeat.")
    return header
