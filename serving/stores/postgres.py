"""A store in PostgreSQL, which many replicas share. Each wake-up is a Procrastinate job, deferred in the same
transaction as the change that calls for it."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import UTC, datetime
from typing import Any, LiteralString, TypeVar, cast

import anyio
import anyio.to_thread
import procrastinate
import psycopg
import tenacity
from procrastinate.exceptions import ConnectorException
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from ...protocols.errors import InputError, OnbeatError
from .signals import Topic
from .store import SCHEMA, STORE_VERSION, Rows, Store, Transaction

T = TypeVar("T")

QUEUE = "onbeat"
TASK = "onbeat.attend"
PATIENCE_SECONDS = 30.0
"""How long a transaction is tried again while the database is away."""
_APPLICATION, _STALL = "onbeat", "8s"
END_STALLED_TRANSACTIONS = f"""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = session_user AND application_name = '{_APPLICATION}'
    AND xact_start IS NOT NULL AND wait_event_type = 'Client' AND state_change < now() - interval '{_STALL}'
"""
"""The server's own timeout doesn't run while a client is in the middle of a statement or of its results."""
_CONNECTIONS = 6
_ROWS_AT_ONCE = 500
_CHANNEL = "onbeat"
_SETUP_LOCK = int.from_bytes(b"onbeat")
_LOST_CONNECTION = (psycopg.OperationalError, psycopg.errors.IdleInTransactionSessionTimeout)
_OWN_SCHEMA = (
    f"CREATE TABLE onbeat_version AS SELECT {STORE_VERSION} AS version",
    # Without it, when many jobs fall due at once, each fetch compares every one of them with every sleeping job.
    "CREATE INDEX onbeat_job_locks ON procrastinate_jobs (lock)",
)
_CONNECTION_DEFAULTS = {"connect_timeout": 5, "keepalives_idle": 5, "keepalives_interval": 2, "tcp_user_timeout": 15000}


class _Transaction:
    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self.connection = connection

    def execute(self, sql: str, parameters: Sequence[Any] = (), /) -> Rows:
        return self.connection.execute(cast(LiteralString, sql.replace("?", "%s")), parameters)

    def executemany(self, sql: str, parameters: Sequence[Sequence[Any]], /) -> None:
        """An insert's rows go in one statement, which costs far less than one each."""
        head, _, rest = sql.partition(" VALUES ")
        if not rest:
            return self.connection.cursor().executemany(cast(LiteralString, sql.replace("?", "%s")), parameters)
        row, tail = rest[: rest.index(")") + 1], rest[rest.index(")") + 1 :]
        for first in range(0, len(parameters), _ROWS_AT_ONCE):
            rows = parameters[first : first + _ROWS_AT_ONCE]
            self.execute(f"{head} VALUES {', '.join([row] * len(rows))}{tail}", [each for row in rows for each in row])


class PostgresStore(Store):
    """Messages never hold the URL, which may hold a password."""

    is_shared = True

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            given: dict[str, Any] = conninfo_to_dict(url)
        except psycopg.Error:
            raise InputError(
                "The store's URL is malformed. Write it as postgresql://USER@HOST:PORT/DATABASE."
            ) from None
        # A replica that freezes in a transaction must not keep its locks from the one that takes over.
        options = f"{given.get('options', '')} -c idle_in_transaction_session_timeout={_STALL}"
        own = {"options": options, "application_name": _APPLICATION}
        self.conninfo = make_conninfo("", **{**_CONNECTION_DEFAULTS, **given, **own})
        self._engine = procrastinate.App(connector=procrastinate.SyncPsycopgConnector())  # only on our connections
        self._threads = ThreadPoolExecutor(_CONNECTIONS, "onbeat-store")
        self._connections: dict[int, psycopg.Connection[Any]] = {}

    @classmethod
    async def open(cls, url: str) -> "PostgresStore":
        store = cls(url)
        await anyio.to_thread.run_sync(store._prepare)
        return store

    def _prepare(self) -> None:
        try:
            with psycopg.connect(self.conninfo) as connection:
                db = _Transaction(connection)
                db.execute("SELECT pg_advisory_xact_lock(?)", (_SETUP_LOCK,))
                query = "SELECT to_regclass('procrastinate_jobs'), to_regclass('onbeat_version')"
                [(has_engine, has_tables)] = db.execute(query).fetchall()
                if not has_engine:
                    connection.execute(self._engine.schema_manager.get_schema().encode())
                if not has_tables:
                    for statement in (*SCHEMA, *_OWN_SCHEMA):
                        db.execute(statement)
                [(version,)] = db.execute("SELECT version FROM onbeat_version").fetchall()
        except psycopg.Error as error:
            raise InputError(f"Can't open the store ({_first_line(error)}). Check its URL and the server.") from None
        if version > STORE_VERSION:
            raise InputError(f"The store's version {version} is newer than this onbeat reads. Upgrade onbeat.")

    def submit(self, work: Callable[[Transaction], T]) -> Future[T]:
        give_up = time.monotonic() + PATIENCE_SECONDS
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_LOST_CONNECTION),
            wait=tenacity.wait_exponential(0.05, max=1),
            stop=lambda state: time.monotonic() > give_up and state.attempt_number > 1,
            reraise=True,
        )

        def run() -> T:
            try:
                return retrying(lambda: self._attempt(work))
            except psycopg.Error as error:
                raise OnbeatError(f"The store failed ({_first_line(error)}). Check the database.") from None

        try:
            return self._threads.submit(run)
        except RuntimeError:
            closed = Future[T]()
            closed.set_exception(OnbeatError("The store has been closed."))
            return closed

    def _attempt(self, work: Callable[[Transaction], T]) -> T:
        connection = self._connections.get(thread := threading.get_ident())
        if connection is None or connection.closed:
            connection = self._connections[thread] = psycopg.connect(self.conninfo, autocommit=True)
        try:
            with connection.transaction():
                return work(_Transaction(connection))
        except ConnectorException as error:
            raise error.__cause__ or error from None

    def _schedule(self, db: Transaction, conversation: str, moment: float | None) -> None:
        """A conversation has one job. Under the engine's lock a new job would wait behind a sleeping one."""
        assert isinstance(db, _Transaction)
        [(old,)] = db.execute("SELECT job FROM onbeat_conversations WHERE id = ?", (conversation,)).fetchall()
        if old is not None:
            self._engine.job_manager.cancel_job_by_id(old, delete_job=True, connection=db.connection)
        job = None
        if moment is not None:
            job = self._engine.configure_task(
                TASK,
                queue=QUEUE,
                lock=f"onbeat:{conversation}",
                schedule_at=datetime.fromtimestamp(moment, UTC) if moment else None,
                connection=db.connection,
            ).defer(conversation=conversation)
        update = "UPDATE onbeat_conversations SET awake = 0, wake_at = ?, job = ? WHERE id = ?"
        db.execute(update, (moment, job, conversation))

    async def revoke(self, conversation: str, job: int) -> None:
        """The job's replica is dead. Refuse whatever more comes from it, and have another wake the conversation."""

        def revoke(db: Transaction) -> None:
            update = "UPDATE onbeat_conversations SET epoch = epoch + 1 WHERE id = ? AND job = ?"
            if db.execute(update, (conversation, job)).rowcount:
                self._schedule(db, conversation, 0)
                self._announce(db, "input", conversation)

        await self.run(revoke)

    def _announce(self, db: Transaction, topic: Topic, conversation: str) -> None:
        db.execute("SELECT pg_notify(?, ?)", (_CHANNEL, f"{topic} {conversation}"))

    async def relay_signals(self) -> None:
        """Pass on the other replicas' announcements, for ever."""
        while True:
            try:
                async with await psycopg.AsyncConnection.connect(self.conninfo, autocommit=True) as connection:
                    await connection.execute(f"LISTEN {_CHANNEL}")
                    self.signals.send_to_all()
                    async for note in connection.notifies():
                        topic, _, conversation = note.payload.partition(" ")
                        self.signals.send(topic, conversation)
            except psycopg.Error:
                await anyio.sleep(0.5)

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await anyio.to_thread.run_sync(self._threads.shutdown)
        for connection in self._connections.values():
            connection.close()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
