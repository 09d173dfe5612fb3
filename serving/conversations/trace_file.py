"""Writes a trace as it happens, so that a long conversation holds none of it in memory."""

import contextlib
import itertools
import os
from io import FileIO
from pathlib import Path

from ...protocols.base import Record
from ...protocols.errors import InputError
from ...protocols.logs import log
from ...protocols.trace import TraceHeader, trace_line


class TraceFile:
    def __init__(self, path: str | os.PathLike[str], header: TraceHeader) -> None:
        self.path = reserve(path)
        self._file = FileIO(self.path, "a")
        self._size = 0
        self.write(header)

    def write(self, record: Record) -> None:
        """A full disk ends the trace at its last whole line, and the conversation goes on."""
        if self._file.closed:
            return
        line = trace_line(record)
        try:
            if self._file.write(line) != len(line):
                raise OSError("short write")
            self._size += len(line)
        except OSError as error:
            log.warning("the trace ends here", path=str(self.path), error=str(error))
            with contextlib.suppress(OSError):
                self._file.truncate(self._size)
            self.close()

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._file.close()


def reserve(wanted: str | os.PathLike[str]) -> Path:
    """Create an empty, private file. If `chat.jsonl` exists, as it does after a restart, it is `chat.2.jsonl`."""
    path = first = Path(wanted)
    if first.is_dir():
        raise InputError(f"{wanted}: this is a folder. Name the trace's file, such as {first / 'trace.jsonl'}.")
    try:
        first.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(2):
            with contextlib.suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
                break
            path = first.with_name(f"{first.stem}.{number}{first.suffix}")
    except OSError as error:
        raise InputError(f"{wanted}: can't write the trace there ({error.strerror}). Check the path.") from None
    return path
