"""One conversation's durable state, in one SQLite file."""

import json
import os
import sqlite3
from pathlib import Path

from ...protocols.base import Json
from ...protocols.errors import InputError, OnbeatError

JOURNAL_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"onbt")

_SCHEMA = f"""
CREATE TABLE entries (
    position INTEGER PRIMARY KEY, kind TEXT NOT NULL, key TEXT NOT NULL, value TEXT NOT NULL, UNIQUE (kind, key)
);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {JOURNAL_VERSION};
"""


class SqliteJournal:
    """Holds SQLite's exclusive lock while it is open. The system drops that lock when the process dies."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            # Never open an existing file here: closing any descriptor would drop this process's lock on it.
            if not self.path.exists():
                self.path.touch(0o600)
            self._db = sqlite3.connect(self.path, timeout=0, isolation_level=None)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{path}: can't open the journal ({error}). Check the path.") from None
        try:
            self._claim()
        except BaseException:
            self._db.close()
            raise

    def _claim(self) -> None:
        try:
            self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
            self._db.executescript("BEGIN EXCLUSIVE; COMMIT")
            if self._value("SELECT count(*) FROM sqlite_master") == 0:
                self._db.executescript(f"BEGIN; {_SCHEMA} COMMIT")
            if self._value("PRAGMA application_id") != _APPLICATION_ID:
                raise InputError(f"{self.path}: this database is no onbeat journal. Name a file of its own.")
            if (version := self._value("PRAGMA user_version")) > JOURNAL_VERSION:
                raise InputError(
                    f"{self.path}: journal version {version} is newer than this onbeat reads. Upgrade onbeat."
                )
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise InputError(
                    f"{self.path}: this conversation is already open, here or in another process. Close it there first."
                ) from None
            raise self._unreadable(error) from None

    def _value(self, query: str) -> int:
        return self._db.execute(query).fetchone()[0]

    def _unreadable(self, error: Exception) -> InputError:
        return InputError(f"{self.path}: can't read it as a journal ({error}). Restore it, or name a new file.")

    def put(self, kind: str, key: str, value: Json) -> None:
        self._change(
            "INSERT INTO entries (kind, key, value) VALUES (?, ?, ?) "
            "ON CONFLICT (kind, key) DO UPDATE SET value = excluded.value",
            kind,
            key,
            json.dumps(value, default=str),  # ASCII, since SQLite refuses lone surrogates
        )

    def delete(self, kind: str, key: str) -> None:
        self._change("DELETE FROM entries WHERE kind = ? AND key = ?", kind, key)

    def load(self, kind: str) -> dict[str, Json]:
        try:
            rows = self._db.execute("SELECT key, value FROM entries WHERE kind = ? ORDER BY position", (kind,))
            return {key: json.loads(value) for key, value in rows}
        except (sqlite3.Error, ValueError) as error:
            raise self._unreadable(error) from None

    def _change(self, statement: str, *values: str) -> None:
        try:
            self._db.execute(statement, values)
        except sqlite3.Error as error:
            raise OnbeatError(f"{self.path}: can't write to the journal ({error}). Check the disk.") from None

    def close(self) -> None:
        self._db.close()
