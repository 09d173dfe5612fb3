"""The journal of a conversation that this process owns: read from memory, and written behind the event loop."""

import asyncio
import json
import os
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress

import anyio

from ...protocols.base import Json, JsonObject
from ...protocols.errors import OnbeatError
from ...protocols.logs import log
from .sqlite import SqliteStore
from .store import Changes, Claim, Store, encode

FRESH_SECONDS = 4.0
"""How long a commit proves ownership. It is well under the silence after which a replica counts as dead."""


class StoredJournal:
    """Changes made between two awaits are committed together or not at all, and commits keep their order.

    A commit that fails is tried again with the next one.
    """

    def __init__(self, store: Store, claim: Claim) -> None:
        self.store, self.claim = store, claim
        self.before_commit: Callable[[], None] = lambda: None
        self.on_commit: Callable[[BaseException | None], None] = lambda failure: None
        self._kinds: dict[str, dict[str, tuple[int, str]]] = {}
        for (kind, key), entry in claim.entries.items():
            self._kinds.setdefault(kind, {})[key] = entry
        self._position = max((position for position, _ in claim.entries.values()), default=0)
        claim.entries.clear()
        self._changes = Changes()
        self._waiting: list[Callable[[BaseException | None], None]] = []
        self._is_due = self._is_committing = False
        self._loop = asyncio.get_running_loop()

    def put(self, kind: str, key: str, value: Json) -> None:
        entries, text = self._kinds.setdefault(kind, {}), encode(value)
        self._position += 1
        position, old = entries.get(key, (self._position, None))
        if text != old:
            entries[key] = self._changes.entries[kind, key] = position, text
            self._commit_soon()

    def delete(self, kind: str, key: str) -> None:
        if self._kinds.get(kind, {}).pop(key, None):
            self._changes.entries[kind, key] = None
            self._commit_soon()

    def load(self, kind: str) -> dict[str, Json]:
        return {key: json.loads(text) for key, (_, text) in self._kinds.get(kind, {}).items()}

    def log(self, cursor: int, text: str, *, is_history: bool) -> None:
        self._changes.events.append((cursor, is_history, text))
        self._commit_soon()

    def add_input(self, id: str, value: JsonObject) -> Future[int]:
        """From any thread."""
        return self.store.add_input(self.claim.conversation, id, value, is_mail=False)

    def settle(self, input: str, outcome: JsonObject) -> None:
        self._changes.outcomes[input] = encode(outcome)
        self._commit_soon()

    def after_commit(self, callback: Callable[[BaseException | None], None]) -> None:
        """Call back once everything so far is on disk, or with the reason why it isn't."""
        self._waiting.append(callback)
        self._commit_soon()

    async def flush(self) -> None:
        """Return once everything so far is on disk, and the conversation was this process's a moment ago."""
        while True:
            began, done = time.time(), self._loop.create_future()
            self.after_commit(lambda failure, done=done: None if done.done() else done.set_result(failure))
            if failure := await done:
                raise OnbeatError(str(failure))
            if not self.store.is_shared or time.time() - began < FRESH_SECONDS:  # else it may have been frozen since
                return

    async def finish(self) -> None:
        """A flush that costs nothing if all is on disk."""
        if self._is_due or self._is_committing or self._changes != Changes():
            await self.flush()

    def _commit_soon(self) -> None:
        if not self._is_due and not self._is_committing:
            self._loop.call_soon(self._commit)
        self._is_due = True

    def _commit(self) -> None:
        self._is_committing = True
        self.before_commit()
        changes, waiting = self._changes, self._waiting
        self._changes, self._waiting, self._is_due = Changes(), [], False

        def report(future: Future[None]) -> None:
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._committed, changes, waiting, future.exception())

        future = self.store.commit(self.claim, changes)
        if future.done():
            self._committed(changes, waiting, future.exception())
        else:
            future.add_done_callback(report)

    def _committed(
        self, changes: Changes, waiting: list[Callable[[BaseException | None], None]], failure: BaseException | None
    ) -> None:
        if failure:
            log.warning("a commit failed", conversation=self.claim.conversation, error=str(failure))
            later = self._changes
            self._changes = Changes(
                changes.entries | later.entries, changes.events + later.events, changes.outcomes | later.outcomes
            )
        self._is_committing = False
        if self._is_due:
            self._loop.call_soon(self._commit)
        self.on_commit(failure)
        for callback in waiting:
            callback(failure)


@asynccontextmanager
async def open_journal(path: str | os.PathLike[str], id: str) -> AsyncGenerator[StoredJournal]:
    """A file that holds one conversation. If it is new, that has this id."""
    store = await SqliteStore.open(path)
    try:
        claim = await store.claim(await store.only_conversation() or id)
        assert claim
        journal = StoredJournal(store, claim)
        try:
            yield journal
        finally:
            with anyio.CancelScope(shield=True):
                try:
                    await journal.finish()
                except OnbeatError as error:
                    log.warning("the journal lacks the last changes", error=str(error))
    finally:
        await store.aclose()
