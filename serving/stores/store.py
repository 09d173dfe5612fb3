"""What is kept of each conversation, and the transactions on it. The SQL is common to SQLite and PostgreSQL.

Each transaction that changes a conversation first updates its row, which puts them in one order. Each may be run
again after a lost connection, with the same effect.
"""

import asyncio
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

import anyio.lowlevel

from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError, OnbeatError
from .signals import Signals, Topic

T = TypeVar("T")

STORE_VERSION = 2
MAILBOX_SIZE = 1000
EVENTS_KEPT = 2000
"""Of each conversation, beside its history."""
INPUTS_KEPT = 2000
"""How far back a repeated id is recognised."""
SUMMARY = "summary"
"""The kind of the entries that tell of a conversation without waking it."""

SCHEMA = (
    """CREATE TABLE onbeat_conversations (
        id TEXT PRIMARY KEY, epoch BIGINT NOT NULL DEFAULT 0, awake INTEGER NOT NULL DEFAULT 0,
        wake_at DOUBLE PRECISION, job BIGINT, events BIGINT NOT NULL DEFAULT 0, inputs BIGINT NOT NULL DEFAULT 0
    )""",
    """CREATE TABLE onbeat_entries (
        conversation TEXT, kind TEXT, key TEXT, position BIGINT NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (conversation, kind, key)
    )""",
    """CREATE TABLE onbeat_inputs (
        conversation TEXT, position BIGINT, id TEXT NOT NULL, after BIGINT NOT NULL, value TEXT, outcome TEXT,
        PRIMARY KEY (conversation, position), UNIQUE (conversation, id)
    )""",
    "CREATE INDEX onbeat_waiting ON onbeat_inputs (conversation, position) WHERE outcome IS NULL",
    """CREATE TABLE onbeat_events (
        conversation TEXT, position BIGINT, is_history INTEGER NOT NULL, value TEXT NOT NULL,
        PRIMARY KEY (conversation, position)
    )""",
)

Entries: TypeAlias = dict[tuple[str, str], tuple[int, str]]
"""By kind and key: the position of the key's first put, and the value as JSON."""


class MailboxFull(OnbeatError):
    def __init__(self) -> None:
        super().__init__(f"{MAILBOX_SIZE} messages are waiting for the team, so this one is refused. Send it later.")


class IdTaken(InputError):
    pass


class NotOwner(OnbeatError):
    def __init__(self) -> None:
        super().__init__("Another process has taken this conversation over.")


class Rows(Protocol):
    @property
    def rowcount(self) -> int: ...

    def fetchall(self) -> list[Any]: ...


class Transaction(Protocol):
    """Parameters are marked with `?`."""

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows: ...

    def executemany(self, sql: str, parameters: Sequence[Sequence[Any]], /) -> object: ...


@dataclass(frozen=True)
class Input:
    """A message, a notification or a request, which waits until it has an outcome."""

    position: int
    id: str
    value: JsonObject


@dataclass(frozen=True)
class Claim:
    """A conversation as its new owner finds it. Only the latest `epoch` may change it."""

    conversation: str
    epoch: int
    entries: Entries
    cursor: int
    inputs: list[Input]


@dataclass
class Changes:
    """What an owner commits at once."""

    entries: dict[tuple[str, str], tuple[int, str] | None] = field(default_factory=dict)
    events: list[tuple[int, bool, str]] = field(default_factory=list)
    """Each with its cursor, and whether it belongs to the history."""
    outcomes: dict[str, str] = field(default_factory=dict)


def encode(value: Json) -> str:
    return json.dumps(value, default=str)  # ASCII, since databases refuse lone surrogates and NUL


class Store(ABC):
    is_shared = False
    """Other processes use it too, and may take a conversation over."""

    def __init__(self) -> None:
        self.signals = Signals()

    @abstractmethod
    def submit(self, work: Callable[[Transaction], T]) -> Future[T]:
        """Run `work` in a transaction, off the event loop. The result comes once that is on disk. For any thread."""

    @abstractmethod
    async def aclose(self) -> None: ...

    def _schedule(self, db: Transaction, conversation: str, moment: float | None) -> None:
        """Put this moment in the place of the conversation's next wake-up."""
        db.execute("UPDATE onbeat_conversations SET awake = 0, wake_at = ? WHERE id = ?", (moment, conversation))

    def _announce(self, db: Transaction, topic: Topic, conversation: str) -> None:  # noqa: B027
        """Tell the other processes, when the transaction commits."""

    async def run(self, work: Callable[[Transaction], T]) -> T:
        return await finished(self.submit(work))

    def _signalling(self, work: Callable[[Transaction], T], topic: Topic, conversation: str) -> Future[T]:
        def announced(db: Transaction) -> T:
            result = work(db)
            self._announce(db, topic, conversation)
            return result

        future = self.submit(announced)
        future.add_done_callback(lambda _: self.signals.send(topic, conversation))
        return future

    # What anyone may do.

    def add_input(self, conversation: str, id: str, value: JsonObject, *, is_mail: bool) -> Future[int]:
        """Store an input once, and have its conversation woken. Gives the cursor after which its effects come."""
        text = encode(value)

        def add(db: Transaction) -> int:
            _create(db, conversation)
            db.execute("UPDATE onbeat_conversations SET inputs = inputs + 1 WHERE id = ?", (conversation,))
            if known := _all(db, "SELECT after FROM onbeat_inputs WHERE conversation = ? AND id = ?", conversation, id):
                return known[0][0]
            if is_mail and _unhandled(db, conversation) >= MAILBOX_SIZE:
                raise MailboxFull
            [(position, after, awake, wake_at)] = _all(
                db, "SELECT inputs, events, awake, wake_at FROM onbeat_conversations WHERE id = ?", conversation
            )
            db.execute(
                "INSERT INTO onbeat_inputs VALUES (?, ?, ?, ?, ?, NULL)", (conversation, position, id, after, text)
            )
            if position > INPUTS_KEPT:
                db.execute(
                    "DELETE FROM onbeat_inputs WHERE conversation = ? AND position <= ? AND outcome IS NOT NULL",
                    (conversation, position - INPUTS_KEPT),
                )
            if not awake and wake_at != 0:
                self._schedule(db, conversation, 0)
            return after

        return self._signalling(add, "input", conversation)

    async def outcome(self, conversation: str, id: str) -> JsonObject | None:
        query = "SELECT outcome FROM onbeat_inputs WHERE conversation = ? AND id = ? AND outcome IS NOT NULL"
        rows = await self.run(lambda db: _all(db, query, conversation, id))
        return json.loads(rows[0][0]) if rows else None

    async def entries(self, conversation: str, kind: str) -> JsonObject:
        query = "SELECT key, value FROM onbeat_entries WHERE conversation = ? AND kind = ? ORDER BY position"
        rows = await self.run(lambda db: _all(db, query, conversation, kind))
        return {json.loads(key): json.loads(value) for key, value in rows}

    async def note(self, conversation: str, kind: str, key: str, value: Json) -> None:
        """Put an entry of a kind that the owner never touches."""
        await self.run(lambda db: _put(db, conversation, {(kind, key): (0, encode(value))}))

    async def cursor(self, conversation: str) -> int:
        rows = await self.run(lambda db: _all(db, "SELECT events FROM onbeat_conversations WHERE id = ?", conversation))
        return rows[0][0] if rows else 0

    async def events(self, conversation: str, after: int) -> list[tuple[int, str]]:
        """The next page of them, each with its cursor."""
        query = (
            "SELECT position, value FROM onbeat_events WHERE conversation = ? AND position > ? "
            "ORDER BY position LIMIT 200"
        )
        return await self.run(lambda db: _all(db, query, conversation, after))

    async def history(self, conversation: str, limit: int) -> tuple[list[str], list[Input]]:
        """The latest events of the history, oldest first, and the inputs that are yet to enter it."""
        query = (
            "SELECT value FROM onbeat_events WHERE conversation = ? AND is_history = 1 ORDER BY position DESC LIMIT ?"
        )

        def read(db: Transaction) -> tuple[list[str], list[Input]]:
            waiting = _waiting(db, conversation, 0)  # first, so that one taken meanwhile is seen twice and not never
            return [value for (value,) in reversed(_all(db, query, conversation, limit))], waiting

        return await self.run(read)

    async def conversations(self) -> list[str]:
        return [id for (id,) in await self.run(lambda db: _all(db, "SELECT id FROM onbeat_conversations ORDER BY id"))]

    async def copy_from(self, source: "Store", old_id: str, conversation: str) -> None:
        """Take in a conversation of another store, and have it woken, since only its team knows when it is due."""

        def read(db: Transaction) -> tuple[Any, dict[str, list[Any]]]:
            [counts] = _all(db, "SELECT events, inputs FROM onbeat_conversations WHERE id = ?", old_id)
            tables = ("onbeat_entries", "onbeat_inputs", "onbeat_events")
            return counts, {name: _all(db, f"SELECT * FROM {name} WHERE conversation = ?", old_id) for name in tables}

        counts, tables = await source.run(read)

        def write(db: Transaction) -> None:
            if not _create(db, conversation):
                raise IdTaken(f"The store already has a conversation {conversation!r}. Give another id.")
            db.execute("UPDATE onbeat_conversations SET events = ?, inputs = ? WHERE id = ?", (*counts, conversation))
            for name, rows in tables.items():
                if rows:
                    marks = ", ".join("?" * len(rows[0]))
                    db.executemany(f"INSERT INTO {name} VALUES ({marks})", [(conversation, *row[1:]) for row in rows])
            self._schedule(db, conversation, 0)

        await finished(self._signalling(write, "input", conversation))

    # What only an owner does.

    async def claim(self, conversation: str, job: int | None = None) -> Claim | None:
        """Become the owner. None if the engine's `job` has been replaced by a later one."""

        def claim(db: Transaction) -> Claim | None:
            if job is None:
                _create(db, conversation)
            take = "UPDATE onbeat_conversations SET epoch = epoch + 1, awake = 1, wake_at = NULL WHERE id = ?"
            if not db.execute(f"{take} AND coalesce(job, 0) = ?", (conversation, job or 0)).rowcount:
                return None
            [(epoch, cursor)] = _all(db, "SELECT epoch, events FROM onbeat_conversations WHERE id = ?", conversation)
            query = "SELECT kind, key, position, value FROM onbeat_entries WHERE conversation = ? ORDER BY position"
            rows = _all(db, query, conversation)
            entries = {(kind, json.loads(key)): (position, value) for kind, key, position, value in rows}
            return Claim(conversation, epoch, entries, cursor, _waiting(db, conversation, 0))

        return await self.run(claim)

    async def inputs(self, claim: Claim, after: int) -> list[Input]:
        def read(db: Transaction) -> list[Input]:
            if _all(db, "SELECT epoch FROM onbeat_conversations WHERE id = ?", claim.conversation) != [(claim.epoch,)]:
                raise NotOwner
            return _waiting(db, claim.conversation, after)

        return await self.run(read)

    def commit(self, claim: Claim, changes: Changes) -> Future[None]:
        conversation, events = claim.conversation, changes.events

        def commit(db: Transaction) -> None:
            _fence(db, claim, events[-1][0] if events else None)
            _put(db, conversation, {name: entry for name, entry in changes.entries.items() if entry})
            if gone := [(conversation, kind, encode(key)) for (kind, key), kept in changes.entries.items() if not kept]:
                db.executemany("DELETE FROM onbeat_entries WHERE conversation = ? AND kind = ? AND key = ?", gone)
            if changes.outcomes:
                db.executemany(
                    "UPDATE onbeat_inputs SET value = NULL, outcome = ? WHERE conversation = ? AND id = ?",
                    [(outcome, conversation, id) for id, outcome in changes.outcomes.items()],
                )
            if events:
                db.executemany(
                    "INSERT INTO onbeat_events VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                    [(conversation, cursor, int(is_history), value) for cursor, is_history, value in events],
                )
            if events and events[-1][0] > EVENTS_KEPT:
                db.execute(
                    "DELETE FROM onbeat_events WHERE conversation = ? AND position BETWEEN ? AND ? AND is_history = 0",
                    (conversation, events[0][0] - EVENTS_KEPT, events[-1][0] - EVENTS_KEPT),
                )

        return self._signalling(commit, "output", conversation) if events or changes.outcomes else self.submit(commit)

    async def release(self, claim: Claim, wake_at: float, *, seen: int) -> None:
        """Give the conversation up until `wake_at`. An input that came after position `seen` wakes it at once."""

        def release(db: Transaction) -> None:
            _fence(db, claim, None)
            db.execute("UPDATE onbeat_conversations SET epoch = epoch + 1 WHERE id = ?", (claim.conversation,))
            moment = 0 if _waiting(db, claim.conversation, seen) else wake_at
            self._schedule(db, claim.conversation, moment if math.isfinite(moment) else None)

        await self.run(release)


async def finished(future: Future[T]) -> T:
    """A cancel ends the wait, and never the transaction."""
    if future.done():
        await anyio.lowlevel.cancel_shielded_checkpoint()
        return future.result()
    return await asyncio.shield(asyncio.wrap_future(future))


def _all(db: Transaction, query: str, *parameters: object) -> list[Any]:
    return db.execute(query, parameters).fetchall()


def _create(db: Transaction, conversation: str) -> bool:
    insert = "INSERT INTO onbeat_conversations (id) VALUES (?) ON CONFLICT DO NOTHING"
    return db.execute(insert, (conversation,)).rowcount > 0


def _fence(db: Transaction, claim: Claim, cursor: int | None) -> None:
    update = "UPDATE onbeat_conversations SET events = coalesce(?, events) WHERE id = ? AND epoch = ?"
    if not db.execute(update, (cursor, claim.conversation, claim.epoch)).rowcount:
        raise NotOwner


def _put(db: Transaction, conversation: str, entries: Entries) -> None:
    if entries:
        db.executemany(
            "INSERT INTO onbeat_entries VALUES (?, ?, ?, ?, ?) "
            "ON CONFLICT (conversation, kind, key) DO UPDATE SET position = excluded.position, value = excluded.value",
            [(conversation, kind, encode(key), *entry) for (kind, key), entry in entries.items()],
        )


def _waiting(db: Transaction, conversation: str, after: int) -> list[Input]:
    query = (
        "SELECT position, id, value FROM onbeat_inputs WHERE conversation = ? AND position > ? AND outcome IS NULL "
        "ORDER BY position"
    )
    return [Input(position, id, json.loads(value)) for position, id, value in _all(db, query, conversation, after)]


def _unhandled(db: Transaction, conversation: str) -> int:
    """The inputs in the store, and those that the team has taken and not yet dealt with."""
    [(waiting, taken)] = _all(
        db,
        "SELECT count(*), (SELECT value FROM onbeat_entries WHERE conversation = ? AND kind = ? AND key = ?) "
        "FROM onbeat_inputs WHERE conversation = ? AND outcome IS NULL",
        *(conversation, SUMMARY, encode("backlog"), conversation),
    )
    return waiting + int(taken or 0)
