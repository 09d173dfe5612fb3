"""A team on a live world, for use inside someone's own program."""

import asyncio
import inspect
import os
import threading
import uuid
import warnings
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from datetime import tzinfo
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, get_args, overload

from anyio.abc import TaskGroup
from pydantic import TypeAdapter

from ...environment.live.apps import Apps, LiveApp, name_apps
from ...environment.live.world import LiveWorld, open_world, unwrapped_task_group
from ...environment.zones import find_timezone
from ...models.spec import ModelSpec, Resolver
from ...protocols.base import Json
from ...protocols.clock import current_clock
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError, OnbeatError
from ...protocols.events import CallEnded, Event, Sent
from ...protocols.logs import log
from ...protocols.messages import USER, WORLD, Envelope, Notice, Question, Report
from ...protocols.model import Attachment, Usage
from ...teams.spec.roles import misfits
from ...teams.spec.team import MissedPolicy, Team
from ..stores.journal import StoredJournal, open_journal
from ..stores.store import MAILBOX_SIZE, MailboxFull
from .approval import Approval, OnApproval, Policy
from .approval_desk import ApprovalDesk
from .encoding import Said, as_json
from .event_log import EventLog
from .home_loop import HomeLoop
from .inputs import MessageId, notification, user_message
from .readiness import check_models, check_team
from .records import Records
from .replies import Replies
from .stream import LiveEvent, Reply, Subscription, Text, answers
from .write_ahead import write_ahead

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from ...teams.runtime.run import Orders, TeamRun

T = TypeVar("T")
FilePath: TypeAlias = str | os.PathLike[str]

_UNHEARD = (
    "A write waits for approval, which `ask` doesn't show. Answer it in `approvals`, or give the conversation "
    "an `on_approval` or a `policy`. With no answer it is denied."
)
_NO_ANSWER = "What `on_approval` returns is no answer, so the write still waits. Call approval.approve() or .deny()."


@dataclass(frozen=True)
class Running:
    """The parts of an open conversation."""

    world: LiveWorld
    run: "TeamRun"
    desk: ApprovalDesk
    tasks: TaskGroup


class Conversation:
    """One user's conversation with a team, which works in the background for the length of an `async with` block.

    With a `journal`, the next conversation on that file takes up its history, standing orders and waiting approvals.
    `send`, `notify` and approvals work from any thread; the rest belongs to the event loop that opened it.
    """

    _home: HomeLoop

    def __init__(
        self,
        team: Team,
        apps: Apps = (),
        *,
        policy: Policy | None = None,
        on_approval: OnApproval | None = None,
        journal: FilePath | None = None,
        missed: MissedPolicy = "ask",
        grace: float | str = "1m",
        trace: FilePath | None = None,
        timezone: str | tzinfo | None = None,
        tool_timeout: float | str = "1m",
        id: str | None = None,
        resolve: Resolver | None = None,
        tracer_provider: "TracerProvider | None" = None,
        deps: object = None,
        baselines: bool = False,
    ) -> None:
        if missed not in get_args(MissedPolicy):
            raise InputError(f'`missed` is "ask", "fire" or "skip", not {missed!r}.')
        self.id = id or uuid.uuid4().hex
        self.team = check_team(team)
        self._apps, self._policy, self._on_approval = apps, policy or Policy(), on_approval
        self._journal_path, self._keeps_id, self._deps = journal, id is not None, deps
        self._missed: MissedPolicy = missed
        self._baselines = baselines
        self._grace, self._tool_timeout = parse_duration(grace), parse_duration(tool_timeout)
        self._timezone, self._resolve = find_timezone(timezone), resolve
        self._records = Records(trace, tracer_provider)
        self._log, self._replies = EventLog(), Replies()
        self._journal: StoredJournal | None = None
        self._is_hosted = False
        self._arriving, self._door = deque[tuple[Notice, TypeAdapter[Any] | None, object]](), threading.Lock()
        self._callbacks = 0
        self._lifetime: AbstractAsyncContextManager[None] | None = None
        self._running: Running | None = None

    async def __aenter__(self) -> Self:
        if self._lifetime:
            raise OnbeatError("A Conversation opens once. Make a new one; with the same journal, it goes on.")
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
        async with AsyncExitStack() as cleanup:
            cleanup.callback(self._log.close)
            journal = await self._open_journal(cleanup)
            if self._resolve is None and any(isinstance(model, ModelSpec) for model in self.team.models().values()):
                await current_clock().outside(lambda: asyncio.to_thread(check_models, self.team), timed=False)
            async with (
                open_world(self._apps, self._timezone, self._tool_timeout, self._record) as world,
                unwrapped_task_group() as tasks,
            ):
                self._policy.check_patterns(world)
                for problem in misfits(
                    self.team, [app.name for app in world.apps if app.tools and app.access != "system"]
                ):
                    warnings.warn(problem, stacklevel=4)
                self._records.open(self.id, self.team, world, cleanup)
                desk = ApprovalDesk(self._policy, world, self._announce, journal, resumes=self._is_hosted)
                run = self.team.start(
                    write_ahead(world, journal) if journal else world,
                    resolve=self._resolve,
                    approve=desk,
                    journal=journal,
                    on_text=lambda text: self._log.publish(Text(text)),
                    missed=self._missed,
                    grace=self._grace,
                    deps=self._deps,
                    baselines=self._baselines,
                )
                self._running = Running(world, run, desk, tasks)
                try:
                    tasks.start_soon(run.serve)
                    await world.attended.wait()  # by then, the journal's orders are back
                    for waiting in journal.claim.inputs if journal and not self._is_hosted else ():
                        if waiting.value["type"] == "notice":
                            self.deliver(Notice.model_validate(waiting.value))
                    yield
                finally:
                    self._running, desk.is_closing = None, True
                tasks.cancel_scope.cancel()

    async def _open_journal(self, cleanup: AsyncExitStack) -> StoredJournal | None:
        if self._journal_path is not None:
            self._journal = await cleanup.enter_async_context(open_journal(self._journal_path, self.id))
        if journal := self._journal:
            if not (self._keeps_id or self._is_hosted):
                self.id = journal.load("conversation").get("id", journal.claim.conversation)
            journal.put("conversation", "id", self.id)
            self._log.keep_in(journal)
            self._replies = Replies(journal)
        return journal

    def _open(self) -> Running:
        if self._running is None:
            raise OnbeatError("This conversation is not open. Use it inside `async with Conversation(...) as chat:`.")
        return self._running

    def _require_home(self, member: str) -> None:
        if self._running and not self._home.is_here:
            raise OnbeatError(
                f"Use {member} on the event loop that opened the conversation. From another thread, use send "
                "or notify, or hand a coroutine to that loop with asyncio.run_coroutine_threadsafe."
            )

    def send(
        self, text: str, *, result: type[Any] | None = None, attachments: Sequence[Attachment] = (), deps: object = None
    ) -> MessageId:
        """Give the team a message, and return its id. In the middle of a task, it amends that task.

        Another thread waits until the message is in the journal. On the event loop, await the id for that.
        """
        return self._accept(*user_message(self._open().world.clock.now(), text, result, attachments), deps)

    def notify(self, app: str, text: str, *, event: str = "", **data: Json) -> MessageId:
        """Tell the team that something happened in an app. It is read as data, and never as the user's words."""
        return self._accept(notification(self._open().world.clock.now(), app, text, event, data), None, None)

    def _accept(self, notice: Notice, answer_type: TypeAdapter[Any] | None, deps: object) -> MessageId:
        id, journal = MessageId(notice.id), self._journal
        with self._door:
            if len(self._arriving) + self._open().run.backlog >= MAILBOX_SIZE:
                raise MailboxFull
            id.stored = journal and journal.add_input(notice.id, as_json(notice))
            if not self._is_hosted:  # a host finds it in the store
                self._arriving.append((notice, answer_type, deps))
        self._home.call(self._let_in)
        if id.stored and not self._home.is_here:
            id.stored.result()
        return id

    def _let_in(self) -> None:
        while self._arriving and self._running:
            self.deliver(*self._arriving.popleft())

    @overload
    async def ask(self, text: str, *, attachments: Sequence[Attachment] = (), deps: object = None) -> Reply[None]: ...
    @overload
    async def ask(
        self, text: str, *, result: type[T], attachments: Sequence[Attachment] = (), deps: object = None
    ) -> Reply[T]: ...
    async def ask(
        self, text: str, *, result: type[Any] | None = None, attachments: Sequence[Attachment] = (), deps: object = None
    ) -> Reply[Any]:
        """Send a message and wait for the reply that answers it. With `result`, that holds a value of the type."""
        turn = self._turn(text, result, attachments, deps)
        async for event in turn:
            if isinstance(event, Reply) and answers(event, turn.ends_at_answer_to):
                return event
            if isinstance(event, Approval) and not self._on_approval and len(self._log.readers) == 1:
                warnings.warn(_UNHEARD, stacklevel=2)
        raise OnbeatError("The conversation was closed before the team replied.")

    def stream(
        self, text: str, *, result: type[Any] | None = None, attachments: Sequence[Attachment] = (), deps: object = None
    ) -> AsyncIterator[LiveEvent]:
        """Send a message, and give the events of the whole team up to and including the `Reply` that answers it."""
        return self._turn(text, result, attachments, deps)

    def _turn(
        self, text: str, result: type[Any] | None, attachments: Sequence[Attachment], deps: object
    ) -> Subscription:
        events = self.events()
        events.ends_at_answer_to = self.send(text, result=result, attachments=attachments, deps=deps)
        return events

    def events(self, *, after: int | None = None) -> Subscription:
        """The approvals that wait, then every event from now until the conversation closes. Use `async for`.

        With `after`, the `cursor` of an earlier iterator, it gives the events from there on instead.
        """
        self._require_home("stream, ask or events")
        if after is not None:
            self._open()
        return self._log.subscribe(self.approvals, after)

    async def history(self, *, limit: int = 100) -> list[Said]:
        """The latest of the user's messages and the team's replies, oldest first."""
        self._open()
        self._require_home("history")
        return await self._log.history(limit)

    async def stop(self) -> None:
        """Stop the task and every delegation, and keep the standing orders. A write that has begun is waited for."""
        await self._stop("stop", keep_orders=True)

    async def cancel(self) -> None:
        """Stop the task, with every delegation and standing order. A write that has begun is waited for."""
        await self._stop("cancel", keep_orders=False)

    async def _stop(self, member: str, *, keep_orders: bool) -> None:
        running = self._open()
        self._require_home(member)
        self._let_in()  # so that a message just sent is stopped too
        await running.run.stop(keep_orders=keep_orders)
        if self._journal:
            await self._journal.flush()

    @property
    def approvals(self) -> list[Approval]:
        """The writes that wait for an answer, oldest first."""
        running = self._running
        return [approval for approval in list(running.desk.pending.values()) if approval.pending] if running else []

    @property
    def orders(self) -> "Orders":
        """The team's standing orders, to list, add, amend or cancel."""
        self._require_home("orders")
        return self._open().run.orders

    @property
    def trace_path(self) -> Path | None:
        """Where the trace is being written, once the conversation is open."""
        return self._records.trace_path

    @property
    def usage(self) -> Usage:
        """The tokens and the cost of every model call so far. With a journal, that is since it was begun."""
        return self._replies.usage

    @property
    def owes_reply(self) -> bool:
        """Whether a message has yet to be answered."""
        return self._open().run.owes_answer or any(notice.from_user for notice, *_ in list(self._arriving))

    @property
    def busy(self) -> bool:
        """Whether closing now would interrupt something: a task, an approval or a standing order."""
        if self._running is None:
            return False
        return bool(self._arriving or self._log.is_behind or self._running.run.busy or self.approvals)

    # For a `Host`, and no part of the public interface.

    def place(self, journal: StoredJournal, shared: Sequence[LiveApp]) -> None:
        """Before it opens: use the host's journal, and the host's apps beside its own."""
        if self._journal_path is not None or self._lifetime:
            raise InputError("A Host needs a new Conversation each time, with no `journal`, since it has the store.")
        self.id, self._journal, self._is_hosted = journal.claim.conversation, journal, True
        own = name_apps(self._apps)
        if clash := own.keys() & {app.name for app in shared}:
            raise InputError(f"The host and its conversations both have an app named {min(clash)}. Rename one.")
        self._apps = {**own, **{app.name: app for app in shared}}

    @property
    def running(self) -> Running:
        return self._open()

    def deliver(self, notice: Notice, answer_type: TypeAdapter[Any] | None = None, deps: object = None) -> None:
        """The team's mailbox gains the input in the commit in which the store's queue loses it."""
        if notice.from_user:
            notice = self._replies.expect(notice, answer_type)
        if deps is not None:
            self._open().run.attach_deps(notice.id, deps)
        sender = USER if notice.from_user else WORLD
        envelope = Envelope(id=notice.id, sender=sender, recipient="planner", time=notice.time, message=notice)
        self._record(Sent(time=notice.time, envelope=envelope))
        self._open().run.hear(notice)
        if self._journal:
            self._journal.settle(notice.id, {})

    def idle_until(self) -> float | None:
        """When it must be open again if it closes now, or None if that would interrupt something."""
        running = self._open()
        if self._callbacks or (due := running.run.idle_until()) is None:
            return None
        return min([due, *(approval.expires for approval in self.approvals)])

    def _record(self, event: Event) -> None:
        said = event.envelope.message if isinstance(event, Sent) and event.envelope.recipient == USER else None
        self._records.write(event)
        self._log.publish(event)
        if isinstance(event, CallEnded) and event.reply:
            self._replies.count(event.reply.usage)
        elif isinstance(event, Sent) and isinstance(said, Report | Question):
            is_aside = not event.envelope.answers and self._running is not None and self._running.run.owes_answer
            self._log.publish(self._replies.make(event.envelope, said, is_aside=is_aside))

    def _announce(self, approval: Approval, is_news: bool) -> None:
        if is_news:
            self._log.publish(approval)
        if self._on_approval and self._running:
            self._callbacks += 1
            self._running.tasks.start_soon(self._call_back, self._on_approval, approval)

    async def _call_back(self, on_approval: OnApproval, approval: Approval) -> None:
        try:
            if inspect.isawaitable(outcome := on_approval(approval)):
                outcome = await outcome
            if isinstance(outcome, bool) and approval.pending:
                warnings.warn(_NO_ANSWER, stacklevel=1)
        except Exception as error:
            log.warning("on_approval raised, so the write is denied", tool=approval.tool, error=repr(error))
            approval.deny()
        finally:
            self._callbacks -= 1
