"""Serves many conversations from one store."""

import math
import os
import tempfile
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from types import TracebackType
from typing import Self, TypeAlias, cast

import anyio
from anyio.abc import TaskStatus

from ...environment.live.apps import Apps
from ...environment.live.world import open_apps, unwrapped_task_group
from ...protocols.clock import REAL_CLOCK, current_clock
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError, OnbeatError, require
from ..conversations.event_log import check_count
from ..conversations.home_loop import HomeLoop
from ..conversations.inputs import check_id
from ..stores.signals import WRONG_LOOP
from ..stores.sqlite import SqliteStore
from ..stores.store import Store
from .attendant import Attendants, Factory
from .hosted import HostedConversation
from .local_waker import wake_locally

_Waker: TypeAlias = Callable[[Attendants, anyio.Event], Awaitable[None]]


class Host:
    """Keeps conversations in a store, and opens each only while it has something to do.

    `conversation(id)` makes one, not yet opened, with that user's apps. It is called at each wake-up, and may be async.
    `store` is a SQLite file, or a PostgreSQL URL that any number of replicas share.
    `shared` are apps that every conversation gets, opened once, such as an MCP server with one connection for all.
    """

    _home: HomeLoop

    def __init__(
        self,
        conversation: Factory,
        store: str | os.PathLike[str] = "onbeat.sqlite",
        *,
        shared: Apps = (),
        idle_timeout: float | str = "1m",
        max_awake: int = 200,
    ) -> None:
        if not callable(cast(object, conversation)):
            raise InputError("A Host takes a function that makes a Conversation: Host(lambda id: Conversation(team)).")
        check_count("max_awake", max_awake, 1)
        self._create, self._location, self._shared = conversation, os.fspath(store), shared
        self._idle_timeout = math.inf if idle_timeout == math.inf else parse_duration(idle_timeout)
        self._max_awake = max_awake
        self._attendants: Attendants | None = None
        self._lifetime: AbstractAsyncContextManager[None] | None = None

    async def __aenter__(self) -> Self:
        if self._attendants:
            raise OnbeatError("This Host is already open.")
        self._home, self._lifetime = HomeLoop(), self._live()
        await self._lifetime.__aenter__()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> bool | None:
        assert self._lifetime
        return await self._lifetime.__aexit__(kind, error, traceback)

    @asynccontextmanager
    async def _live(self) -> AsyncGenerator[None]:
        store, wake = await open_store(self._location)
        stop = anyio.Event()

        async def work(*, task_status: TaskStatus[Attendants]) -> None:
            with anyio.CancelScope() as scope:
                async with open_apps(self._shared) as shared:
                    attendants = Attendants(self._create, store, shared, self._idle_timeout, self._max_awake)
                    scope.shield = True  # the shared apps outlast every write that has begun
                    task_status.started(attendants)
                    await wake(attendants, stop)

        try:
            async with unwrapped_task_group() as tasks:
                try:
                    self._attendants = cast(Attendants, await tasks.start(work))
                    yield
                finally:
                    self._attendants = None
                    stop.set()
        finally:
            await store.aclose()
            store.signals.send_to_all()  # whoever still waits finds it closed

    @property
    def store(self) -> Store:
        if self._attendants is None:
            raise OnbeatError("This Host is not open. Use it inside `async with Host(...) as host:`.")
        if not self._home.is_here:
            raise OnbeatError(WRONG_LOOP)
        return self._attendants.store

    def conversation(self, id: str) -> HostedConversation:
        """The conversation with this id, which begins with its first input. Whoever has the id can reach it."""
        return HostedConversation(self.store, check_id(id, "conversation"))

    async def conversations(self) -> list[str]:
        """The ids of all in the store."""
        return await self.store.conversations()

    @property
    def awake(self) -> int:
        """How many conversations are in this process's memory."""
        return len(self._attendants.at_work) if self._attendants else 0

    async def import_journal(self, path: str | os.PathLike[str], *, id: str | None = None) -> str:
        """Take in the conversation of a journal that is not open, and return its id. The file is left as it is."""
        return await import_journal(self.store, Path(path), id)


async def import_journal(store: Store, path: Path, id: str | None = None) -> str:
    if not path.is_file():
        raise InputError(f"{path}: there is no such journal. Check the path.")
    with tempfile.TemporaryDirectory() as folder:
        copy = await SqliteStore.open(path, copy_in=Path(folder))
        try:
            old_id = await copy.only_conversation()
            if old_id is None:
                raise InputError(f"{path}: this journal is empty.")
            id = check_id(id or (await copy.entries(old_id, "conversation")).get("id", old_id), "conversation")
            await store.copy_from(copy, old_id, id)
        finally:
            await copy.aclose()
    return id


async def open_store(location: str) -> tuple[Store, _Waker]:
    scheme, is_url, _ = location.partition("://")
    if not is_url:
        sqlite = await SqliteStore.open(location)
        return sqlite, partial(wake_locally, sqlite)
    if scheme not in ("postgres", "postgresql"):
        raise InputError(f"A store is a SQLite file's path or a postgresql:// URL, and not a {scheme[:30]}:// URL.")
    if current_clock() is not REAL_CLOCK:
        raise InputError("PostgreSQL keeps real time. Under simulate, give the Host a SQLite file.")
    require("procrastinate", "postgres")
    from ..stores.postgres import PostgresStore
    from .engine import wake_with_engine

    postgres = await PostgresStore.open(location)
    return postgres, partial(wake_with_engine, postgres)
