"""A store in one SQLite file, for one process at a time."""

import json
import os
import queue
import sqlite3
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import anyio.to_thread

from ...protocols.clock import REAL_CLOCK, current_clock
from ...protocols.errors import InputError, OnbeatError
from .store import SCHEMA, STORE_VERSION, Store, Transaction, encode

T = TypeVar("T")
_Request: TypeAlias = tuple[Callable[[Transaction], Any], Future[Any]]

_APPLICATION_ID = int.from_bytes(b"onbt")


class SqliteStore(Store):
    """One thread runs the transactions, and those that wait together share one sync to disk.

    On simulated time they run at once and unsynced, so that they take no time and a run can be repeated.
    """

    def __init__(self, path: str | os.PathLike[str], is_simulated: bool, copy_in: Path | None = None) -> None:
        """With the folder `copy_in`, it works on a copy there, and the file itself is only read."""
        super().__init__()
        self.path = file = Path(path)
        self._lock, self._is_closed = threading.RLock(), False
        self._requests = queue.SimpleQueue[_Request | None]()
        with ExitStack() as opened:
            try:
                self.path.parent.mkdir(parents=True, exist_ok=True)
                if not self.path.exists():
                    self.path.touch(0o600)
                self._lock_file(opened)
                if copy_in:
                    with closing(sqlite3.connect(file, timeout=0)) as original:
                        original.execute("SELECT count(*) FROM sqlite_master")  # a backup would wait for ever on a lock
                        with closing(sqlite3.connect(file := copy_in / "copy.sqlite")) as copy:
                            original.backup(copy)
                self._db = sqlite3.connect(file, timeout=0, isolation_level=None, check_same_thread=False)
            except (OSError, sqlite3.Error) as error:
                raise InputError(f"{path}: can't open the journal ({error}). Check the path.") from None
            opened.callback(self._db.close)
            self._prepare("OFF" if is_simulated else "FULL")
            self._opened = opened.pop_all()
        self._thread = None if is_simulated else threading.Thread(target=self._serve, name="onbeat-store", daemon=True)
        if self._thread:
            self._thread.start()

    @classmethod
    async def open(cls, path: str | os.PathLike[str], *, copy_in: Path | None = None) -> "SqliteStore":
        if current_clock() is not REAL_CLOCK:
            return cls(path, True, copy_in)
        return await anyio.to_thread.run_sync(cls, path, False, copy_in)

    def _lock_file(self, opened: ExitStack) -> None:
        """Not SQLite's own lock, which a process loses when it closes any handle on the file, as a backup does."""
        from filelock import FileLock, Timeout

        lock = FileLock(f"{self.path.resolve()}.lock", timeout=0, mode=0o600, thread_local=False)
        try:
            opened.enter_context(lock)
        except Timeout:
            raise self._in_use() from None

    def _in_use(self) -> InputError:
        return InputError(
            f"{self.path}: this journal is already open, here or in another process. Close it there first."
        )

    def _prepare(self, synchronous: str) -> None:
        db = self._db
        try:
            db.execute(f"PRAGMA synchronous = {synchronous}")
            is_new = self._value("SELECT count(*) FROM sqlite_master") == 0
            if not is_new and self._value("PRAGMA application_id") != _APPLICATION_ID:
                raise InputError(f"{self.path}: this database is no onbeat journal. Name a file of its own.")
            if (version := self._value("PRAGMA user_version")) > STORE_VERSION:
                raise InputError(
                    f"{self.path}: journal version {version} is newer than this onbeat reads. Upgrade onbeat."
                )
            db.executescript("PRAGMA journal_mode = WAL; PRAGMA busy_timeout = 5000; BEGIN IMMEDIATE")
            if version < STORE_VERSION:
                for statement in SCHEMA:
                    db.execute(statement)
                db.execute("CREATE INDEX onbeat_due ON onbeat_conversations (wake_at) WHERE wake_at IS NOT NULL")
                if not is_new:
                    self._upgrade_first_version()
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {STORE_VERSION}")
            db.execute("UPDATE onbeat_conversations SET awake = 0, wake_at = 0 WHERE awake = 1")  # their owner is gone
            db.execute("COMMIT")
        except (sqlite3.Error, ValueError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY:
                raise self._in_use() from None
            raise InputError(
                f"{self.path}: can't read it as a journal ({error}). Restore it, or name a new file."
            ) from None

    def _upgrade_first_version(self) -> None:
        """That held one conversation, in the table `entries`."""
        rows = self._db.execute("SELECT kind, key, position, value FROM entries").fetchall()
        id = next((json.loads(value) for kind, key, _, value in rows if (kind, key) == ("conversation", "id")), "chat")
        self._db.execute("INSERT INTO onbeat_conversations (id, wake_at) VALUES (?, 0)", (id,))
        self._db.executemany(
            "INSERT INTO onbeat_entries VALUES (?, ?, ?, ?, ?)",
            [(id, kind, encode(key), position, value) for kind, key, position, value in rows],
        )
        self._db.execute("DROP TABLE entries")

    def _value(self, query: str) -> int:
        return self._db.execute(query).fetchall()[0][0]

    async def only_conversation(self) -> str | None:
        """The id in a file that is one conversation's journal, or None if it is new."""
        ids = await self.conversations()
        if len(ids) > 1:
            raise InputError(f"{self.path}: this is a host's store, with {len(ids)} conversations. Give it to a Host.")
        return ids[0] if ids else None

    async def next_wake_ups(self, limit: int) -> list[tuple[str, float]]:
        query = "SELECT id, wake_at FROM onbeat_conversations WHERE wake_at IS NOT NULL ORDER BY wake_at LIMIT ?"
        return await self.run(lambda db: db.execute(query, (limit,)).fetchall())

    def submit(self, work: Callable[[Transaction], T]) -> Future[T]:
        future = Future[T]()
        future.set_running_or_notify_cancel()
        with self._lock:
            if self._is_closed:
                future.set_exception(OnbeatError(f"{self.path}: the journal has been closed."))
            elif self._thread:
                self._requests.put((work, future))
            else:
                self._run_together([(work, future)])
        return future

    def _serve(self) -> None:
        while True:
            batch = [self._requests.get()]
            while len(batch) < 100 and not self._requests.empty():
                batch.append(self._requests.get())
            self._run_together([request for request in batch if request])
            if batch[-1] is None:
                return self._opened.close()
            del batch

    def _run_together(self, requests: Sequence[_Request]) -> None:
        db, outcomes = self._db, list[Any]()
        try:
            db.execute("BEGIN")
            for work, _ in requests:
                db.execute("SAVEPOINT request")
                try:
                    outcomes.append(work(db))
                except sqlite3.OperationalError:
                    raise
                except Exception as error:
                    db.execute("ROLLBACK TO request")
                    outcomes.append(error)
                db.execute("RELEASE request")
            db.execute("COMMIT")
        except sqlite3.Error as error:
            with suppress(sqlite3.Error):
                db.rollback()
            outcomes[:] = [OnbeatError(f"{self.path}: can't write to the journal ({error}). Check the disk.")] * len(
                requests
            )
        for (_, future), outcome in zip(requests, outcomes, strict=True):
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    async def aclose(self) -> None:
        with self._lock:
            self._is_closed = True
            self._requests.put(None)
        if self._thread:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._thread.join)
        else:
            self._opened.close()
