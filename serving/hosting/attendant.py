"""Looks after one conversation from its wake-up until it sleeps again."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, cast

import anyio

from ...environment.live.apps import LiveApp
from ...environment.live.world import unwrapped_task_group
from ...protocols.clock import current_clock
from ...protocols.errors import InputError, OnbeatError, describe_crash
from ...protocols.events import Fault
from ...protocols.logs import log
from ...protocols.messages import Notice
from ..conversations.conversation import Conversation
from ..conversations.encoding import to_stored
from ..stores.journal import StoredJournal
from ..stores.signals import Flag
from ..stores.store import SUMMARY, Claim, Input, NotOwner, Store
from .requests import carry_out, refusal

Factory: TypeAlias = Callable[[str], Conversation | Awaitable[Conversation]]

HOST = "host"
"""The agent in the `Fault` that tells of a conversation that could not run."""
NOT_RUNNING = "The conversation can't run at the moment. Its messages are kept, and the server's log says why."
_ABOUT_TO_FIRE = 1.0
_FIRST_LOOK, _LONGEST_LOOK = 0.02, 30.0


class Mail(Flag):
    """Wakes an attendant, and remembers whether the store has new inputs for it."""

    is_new = False

    def arrive(self) -> None:
        self.is_new = True
        self.set()


@dataclass
class Attendants:
    """Those at work in this process."""

    create: Factory
    store: Store
    shared: Sequence[LiveApp]
    idle_timeout: float
    limit: int
    at_work: dict["Attendant", None] = field(default_factory=dict)
    """The one that has gone longest without an input comes first."""

    @property
    def is_crowded(self) -> bool:
        return sum(not attendant.is_leaving for attendant in self.at_work) >= self.limit

    async def attend(self, conversation: str, job: int | None, stop: anyio.Event) -> None:
        """Own the conversation until it is idle or `stop` is set. Raises `OnbeatError` if the store fails."""
        mail = Mail()
        with anyio.CancelScope(shield=True), self.store.signals.listening("input", conversation, mail.arrive):
            if claim := await self.store.claim(conversation, job):
                attendant = Attendant(self, claim, mail)
                self.at_work[attendant] = None
                if self.is_crowded and (idle := next((each for each in self.at_work if each.is_lingering), None)):
                    idle.make_room()
                try:
                    await attendant.work(stop)
                except NotOwner:
                    log.info("another replica has taken the conversation over", conversation=conversation)
                finally:
                    del self.at_work[attendant]


class Attendant:
    def __init__(self, attendants: Attendants, claim: Claim, mail: Mail) -> None:
        self._all, self._store, self._claim = attendants, attendants.store, claim
        self._journal = StoredJournal(self._store, claim)
        self._clock, self._mail = current_clock(), mail
        self._seen = self._requests = 0
        self._last_input, self._look = 0.0, _FIRST_LOOK
        self._failure: BaseException | None = None
        self._chat: Conversation | None = None
        self.is_lingering = self.is_leaving = False

    def make_room(self) -> None:
        self.is_lingering = False
        self._mail.set()

    async def work(self, stop: anyio.Event) -> None:
        journal = self._journal
        try:
            wake_at = await self._serve(stop)
            journal.delete(SUMMARY, "failures")
        except Exception as error:
            if isinstance(error, NotOwner) or isinstance(self._failure, NotOwner):
                raise NotOwner from None
            wake_at = await self._give_up(error)
        await journal.finish()
        await self._store.release(self._claim, wake_at, seen=self._seen)

    async def _serve(self, stop: anyio.Event) -> float:
        """Returns when the conversation must be woken again."""
        wake_at = 0.0

        async def leave_when_stopped() -> None:
            nonlocal wake_at
            await stop.wait()
            if self._chat and not self._requests:
                wake_at = self._chat.idle_until() or 0.0
            tasks.cancel_scope.cancel()

        async with unwrapped_task_group() as tasks:
            tasks.start_soon(leave_when_stopped)
            async with await self._create() as chat, unwrapped_task_group() as requests:
                self._chat, self._start_request = chat, requests.start_soon
                self._journal.before_commit, self._journal.on_commit = self._summarise, self._committed
                try:
                    self._take(chat, self._claim.inputs)
                    wake_at = await self._until_idle(chat)
                finally:
                    self._summarise()
                    self._chat, self.is_leaving = None, True
            tasks.cancel_scope.cancel()
        return wake_at

    async def _create(self) -> Conversation:
        made = self._all.create(self._claim.conversation)
        chat = cast(object, await made if inspect.isawaitable(made) else made)
        if not isinstance(chat, Conversation):
            raise InputError(f"A Host's function must return a Conversation, and it returned {chat!r:.60}.")
        chat.place(self._journal, self._all.shared)
        return chat

    async def _until_idle(self, chat: Conversation) -> float:
        while True:
            if self._failure:
                raise self._failure
            if self._mail.is_new:
                self._mail.is_new = False
                self._take(chat, await self._store.inputs(self._claim, self._seen))
                continue
            now, due = self._clock.now(), None if self._requests else chat.idle_until()
            if due is None or due - now <= _ABOUT_TO_FIRE:
                # A team comes to rest a moment after its last commit, with no sign.
                self.is_lingering, wait, self._look = False, self._look, min(self._look * 2, _LONGEST_LOOK)
            else:
                patience = self._all.idle_timeout
                wait = due - now if due - now < patience else min(self._last_input + patience, due) - now
                if wait <= 0 or self._all.is_crowded:
                    return due
                self.is_lingering, self._look = True, _FIRST_LOOK
            await self._mail.wait(wait)

    def _committed(self, failure: BaseException | None) -> None:
        self._failure, self._look = self._failure or failure, _FIRST_LOOK
        self._mail.set()

    def _take(self, chat: Conversation, inputs: Sequence[Input]) -> None:
        for each in inputs:
            self._seen, self._last_input = each.position, self._clock.now()
            self._all.at_work[self] = self._all.at_work.pop(self)
            if each.value["type"] == "notice":
                chat.deliver(Notice.model_validate(each.value))
                continue
            self._requests += 1
            self._start_request(self._answer, chat, each)

    async def _answer(self, chat: Conversation, request: Input) -> None:
        try:
            self._journal.settle(request.id, await carry_out(chat, request.value))
        finally:
            self._requests -= 1

    def _summarise(self) -> None:
        if chat := self._chat:
            self._journal.put(SUMMARY, "orders", chat.orders.list())
            self._journal.put(SUMMARY, "backlog", chat.running.run.backlog)
            self._journal.put(SUMMARY, "owes_reply", chat.owes_reply)

    async def _give_up(self, error: Exception) -> float:
        """Tell whoever waits, and try again later, each time after twice as long."""
        journal, now = self._journal, self._clock.now()
        detail = str(error) if isinstance(error, OnbeatError) else describe_crash(error)
        log.warning("a conversation could not run", conversation=self._claim.conversation, error=detail)
        await journal.flush()
        for each in await self._store.inputs(self._claim, 0):
            self._seen = each.position
            if each.value["type"] != "notice":
                journal.settle(each.id, refusal(OnbeatError(NOT_RUNNING)))
        failures = journal.load(SUMMARY).get("failures", 0)
        journal.put(SUMMARY, "failures", failures + 1)
        fault = Fault(time=now, agent=HOST, kind="crash", detail=NOT_RUNNING)
        journal.log(await self._store.cursor(self._claim.conversation) + 1, to_stored(fault), is_history=False)
        return now + min(5 * 2 ** min(failures, 10), 600)
