"""Numbers a conversation's events, keeps them, and hands them to its readers."""

import weakref
from collections import deque
from collections.abc import Sequence
from functools import partial

from ...protocols.errors import InputError
from ..stores.journal import StoredJournal
from .approval import Approval, PendingApproval
from .encoding import Said, said_in, stored_events, stored_history, to_stored
from .stream import MAX_UNREAD, Backlog, LiveEvent, Numbered, Subscription


def check_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, int) or not least <= value < 2**62:
        raise InputError(f"`{name}` is a whole number from {least} up, not {value!r:.40}.")


class EventLog:
    """With a journal, readers get an event once it is stored, so a crash takes back nothing that they have seen.

    With none, the latest events and the latest of the history are kept in memory.
    """

    def __init__(self) -> None:
        self.readers = weakref.WeakSet[Subscription]()
        self.numbered = self._delivered = 0
        self._journal: StoredJournal | None = None
        self._recent = deque[Numbered](maxlen=MAX_UNREAD)
        self._history = deque[Said](maxlen=MAX_UNREAD)
        self._closed = False

    def keep_in(self, journal: StoredJournal) -> None:
        self._journal = journal
        self.numbered = self._delivered = journal.claim.cursor
        for reader in self.readers:
            reader.cursor = self.numbered

    @property
    def is_behind(self) -> bool:
        return self._delivered < self.numbered

    def publish(self, event: LiveEvent) -> None:
        self.numbered = cursor = self.numbered + 1
        said = said_in(event)
        if self._journal:
            self._journal.log(cursor, to_stored(event), is_history=said is not None)
            self._journal.after_commit(lambda failure: self._deliver(cursor, event))  # a full disk mustn't mute a team
            return
        self._recent.append((cursor, event))
        if said:
            self._history.append(said)
        self._deliver(cursor, event)

    def _deliver(self, cursor: int, event: LiveEvent) -> None:
        self._delivered = cursor
        for reader in self.readers:
            reader.push(cursor, event)

    def subscribe(self, waiting: Sequence[Approval], after: int | None) -> Subscription:
        if after is None:
            reader = Subscription(self._delivered, waiting)
        else:
            check_count("after", after, 0)
            reader = Subscription(self._delivered, backlog=Backlog(partial(self._read, waiting), after))
        if self._closed:
            reader.close()
        self.readers.add(reader)
        return reader

    async def _read(self, waiting: Sequence[Approval], after: int) -> list[Numbered]:
        if not self._journal:
            return [numbered for numbered in self._recent if numbered[0] > after]
        live = {approval.id: approval for approval in waiting}
        return [
            (cursor, live.get(event.id, event) if isinstance(event, PendingApproval) else event)
            for cursor, event in await stored_events(self._journal.store, self._journal.claim.conversation, after)
        ]

    async def history(self, limit: int) -> list[Said]:
        check_count("limit", limit, 1)
        if self._journal:
            await self._journal.flush()
            return await stored_history(self._journal.store, self._journal.claim.conversation, limit)
        return list(self._history)[-limit:]

    def close(self) -> None:
        self._closed = True
        for reader in self.readers:
            reader.close()
