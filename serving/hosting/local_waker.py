"""Wakes the conversations of a SQLite store. One process holds the file, so there is nothing to agree on."""

import math

import anyio

from ...protocols.clock import REAL_CLOCK, current_clock
from ...protocols.errors import OnbeatError
from ...protocols.logs import log
from ..stores.signals import EVERY_CONVERSATION, Flag
from ..stores.sqlite import SqliteStore
from .attendant import Attendants

_RETRY_SECONDS = 5.0
_SOON = 0.05
_AT_ONCE = 4
"""Opening a conversation keeps the event loop busy, so a crowd that falls due together is woken a few at a time."""


async def wake_locally(store: SqliteStore, attendants: Attendants, stop: anyio.Event) -> None:
    """Work until `stop` is set and every conversation has closed."""
    clock, changed, awake = current_clock(), Flag(), set[str]()
    longest = 30 if clock is REAL_CLOCK else math.inf  # timers stand still while the machine is suspended

    async def attend(conversation: str) -> None:
        try:
            while True:
                try:
                    return await attendants.attend(conversation, None, stop)
                except OnbeatError as error:
                    log.warning("the store failed", conversation=conversation, error=str(error))
                with anyio.move_on_after(_RETRY_SECONDS):
                    return await stop.wait()
        finally:
            awake.discard(conversation)
            changed.set()

    async def wake_those_due() -> float:
        """Returns the seconds until it is worth looking again."""
        if len(awake) >= attendants.limit:
            return math.inf
        known = set(awake)  # one that goes to sleep during the query may be listed as it was before
        wait = math.inf
        for conversation, moment in await store.next_wake_ups(min(attendants.limit - len(awake), _AT_ONCE) + 1):
            if moment > clock.now():
                return moment - clock.now()
            if conversation not in known and len(awake) < attendants.limit and not stop.is_set():
                awake.add(conversation)
                tasks.start_soon(attend, conversation)
                wait = 0
            wait = min(wait, _SOON)  # those listed may hide later ones until they have been claimed
        return wait

    async def notice_stop() -> None:
        await stop.wait()
        changed.set()

    with store.signals.listening("input", EVERY_CONVERSATION, changed.set):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(notice_stop)
            while not stop.is_set():
                try:
                    wait = await wake_those_due()
                except OnbeatError as error:
                    log.warning("the store failed", error=str(error))
                    wait = _RETRY_SECONDS
                await changed.wait(min(wait, longest))
