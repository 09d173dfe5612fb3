"""A team on a live world, for use inside someone's own program."""

import asyncio
import inspect
import os
import sys
import uuid
import warnings
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from datetime import tzinfo
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self, TypeAlias, TypeVar, cast, get_args, overload

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup
from pydantic import PydanticUserError, TypeAdapter, ValidationError

from ...environment.live.apps import Apps
from ...environment.live.world import LiveWorld, find_timezone, open_world, unwrapped_task_group
from ...environment.signatures import to_plain
from ...models.spec import Resolver
from ...protocols.base import Json
from ...protocols.clock import current_clock
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError, OnbeatError
from ...protocols.events import Event, Sent
from ...protocols.files import explain
from ...protocols.logs import log
from ...protocols.messages import USER, Notice, Question, Report
from ...protocols.trace import TraceHeader
from ...teams.spec.roles import misfits
from ...teams.spec.team import MissedPolicy, Team
from .approval import Approval, ApprovalDesk, OnApproval, Policy
from .home_loop import HomeLoop
from .journal import SqliteJournal
from .readiness import check_models, check_team
from .stream import LiveEvent, Reply, Subscription, Text
from .trace_file import TraceFile

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

    from ...teams.runtime.run import Orders, TeamRun
    from .spans import Spans

T = TypeVar("T")
FilePath: TypeAlias = str | os.PathLike[str]

_UNHEARD = (
    "A write waits for approval, which `ask` doesn't show. Answer it in `approvals`, or give the conversation "
    "an `on_approval` or a `policy`. With no answer it is denied."
)
_NO_ANSWER = "What `on_approval` returns is no answer, so the write still waits. Call approval.approve() or .deny()."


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
    ) -> None:
        if missed not in get_args(MissedPolicy):
            raise InputError(f'`missed` is "ask", "fire" or "skip", not {missed!r}.')
        self.id = id or uuid.uuid4().hex
        self.team = check_team(team)
        self.trace_path: Path | None = None
        """Where the trace is being written, once the conversation is open."""
        self._apps, self._policy, self._on_approval = apps, policy or Policy(), on_approval
        self._journal_path, self._wanted_trace, self._keeps_id = journal, trace, id is not None
        self._missed: MissedPolicy = missed
        self._grace, self._tool_timeout = parse_duration(grace), parse_duration(tool_timeout)
        self._timezone, self._resolve, self._tracer_provider = find_timezone(timezone), resolve, tracer_provider
        self._readers = weakref.WeakSet[Subscription]()
        self._approvals: dict[str, Approval] = {}
        self._answer_type: TypeAdapter[Any] | None = None
        self._closed = False
        self._trace: TraceFile | None = None
        self._spans: Spans | None = None
        self._lifetime: AbstractAsyncContextManager[None] | None = None
        self._running: tuple[LiveWorld, TeamRun, TaskGroup] | None = None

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
        with ExitStack() as cleanup:
            cleanup.callback(self._close)
            journal = self._open_journal(cleanup)
            if self._resolve is None:
                await current_clock().outside(lambda: asyncio.to_thread(check_models, self.team), timed=False)
            async with (
                open_world(self._apps, self._timezone, self._tool_timeout, self._record) as world,
                unwrapped_task_group() as tasks,
            ):
                self._policy.check_patterns(world)
                for problem in misfits(self.team, [app.name for app in world.apps if app.access != "system"]):
                    warnings.warn(problem, stacklevel=4)
                self._open_records(cleanup)
                run = self.team.start(
                    world,
                    resolve=self._resolve,
                    approve=ApprovalDesk(self._policy, world, self._announce, self._approvals),
                    journal=journal,
                    on_text=lambda text: self._publish(Text(text)),
                    missed=self._missed,
                    grace=self._grace,
                )
                self._running = world, run, tasks
                tasks.start_soon(run.serve)
                await world.attended.wait()  # by then, the journal's orders are back
                yield
                tasks.cancel_scope.cancel()

    def _open_journal(self, cleanup: ExitStack) -> SqliteJournal | None:
        if self._journal_path is None:
            return None
        journal = SqliteJournal(self._journal_path)
        cleanup.callback(journal.close)
        if not self._keeps_id:
            self.id = journal.load("conversation").get("id", self.id)
        journal.put("conversation", "id", self.id)
        return journal

    def _open_records(self, cleanup: ExitStack) -> None:
        clock = current_clock()
        if self._wanted_trace is not None:
            header = TraceHeader(
                start_time=clock.now(),
                team=self.team.name,
                stand_in=any(getattr(model, "stand_in", False) for model in self.team.models().values()),
                settings={"conversation": self.id, "timezone": str(self._timezone)},
            )
            self._trace = TraceFile(self._wanted_trace, header)
            self.trace_path = self._trace.path
            cleanup.callback(self._trace.close)
        # A host that has set OpenTelemetry up has also imported it.
        if self._tracer_provider or "opentelemetry.trace" in sys.modules:
            from .spans import Spans, configured_provider

            if provider := self._tracer_provider or configured_provider():
                self._spans = Spans(provider, self.id, self.team.name, clock.now)
                cleanup.callback(self._spans.close)

    def _close(self) -> None:
        self._running, self._closed = None, True
        for reader in self._readers:
            reader.close()

    def _open(self) -> "tuple[LiveWorld, TeamRun, TaskGroup]":
        if self._running is None:
            raise OnbeatError("This conversation is not open. Use it inside `async with Conversation(...) as chat:`.")
        return self._running

    def _require_home(self, member: str) -> None:
        if self._running and not self._home.is_here:
            raise OnbeatError(
                f"Use {member} on the event loop that opened the conversation. From another thread, use send "
                "or notify, or hand a coroutine to that loop with asyncio.run_coroutine_threadsafe."
            )

    def send(self, text: str, *, result: type[Any] | None = None) -> None:
        """Give the team a message and return at once. In the middle of a task, it amends that task."""
        world, _, _ = self._open()
        if not isinstance(cast(object, text), str) or not text.strip():
            raise InputError("A message needs some text.")
        try:
            answer_type = self._answer_type if result is None else TypeAdapter(result)  # it holds until answered
            schema = answer_type and answer_type.json_schema()
        except PydanticUserError:
            raise InputError(
                f"{result!r} has no JSON form. Use a pydantic model, a dataclass or a JSON type."
            ) from None

        def deliver() -> None:
            world.push(Notice(time=world.clock.now(), text=_whole_characters(text), result_schema=schema))
            self._answer_type = answer_type

        self._home.call(deliver)

    @overload
    async def ask(self, text: str) -> Reply[None]: ...
    @overload
    async def ask(self, text: str, *, result: type[T]) -> Reply[T]: ...
    async def ask(self, text: str, *, result: type[Any] | None = None) -> Reply[Any]:
        """Send a message and wait for the team's next one. With `result`, the reply holds a value of that type."""
        async for event in self.stream(text, result=result):
            if isinstance(event, Reply):
                return event
            if isinstance(event, Approval) and not self._on_approval and len(self._readers) == 1:
                warnings.warn(_UNHEARD, stacklevel=2)
        raise OnbeatError("The conversation was closed before the team replied.")

    def stream(self, text: str, *, result: type[Any] | None = None) -> AsyncIterator[LiveEvent]:
        """Send a message, and give the events of the whole team up to and including its `Reply`."""
        events = self.events()
        events.ends_at_reply = True
        self.send(text, result=result)
        return events

    def events(self) -> Subscription:
        """The approvals that wait, then every event from now until the conversation closes. Use `async for`."""
        self._require_home("stream, ask or events")
        reader = Subscription(self.approvals)
        if self._closed:
            reader.close()
        self._readers.add(reader)
        return reader

    def notify(self, app: str, text: str, *, event: str = "", **data: Json) -> None:
        """Tell the team that something happened in an app. It is read as data, and never as the user's words."""
        world, _, _ = self._open()
        if not isinstance(cast(object, app), str) or not app:
            raise InputError("A notification needs the name of the app that it comes from.")
        notice = Notice(time=world.clock.now(), app=app, event=event, text=_whole_characters(text), data=to_plain(data))
        self._home.call(lambda: world.push(notice))

    async def cancel(self) -> None:
        """Stop the task, with every delegation and standing order. A write that has begun is waited for."""
        world, run, _ = self._open()
        self._require_home("cancel")
        while world.has_unread and self._running:  # so that a message just sent is cancelled too
            await anyio.lowlevel.checkpoint()
        # The run opens a new scope once it has wound the task down. A message sent sooner would get its reply.
        scope = run._task_scope  # pyright: ignore[reportPrivateUsage]
        run.cancel()
        while run._task_scope is scope and self._running:  # pyright: ignore[reportPrivateUsage]
            await anyio.sleep(0.001)

    @property
    def approvals(self) -> list[Approval]:
        """The writes that wait for an answer, oldest first."""
        return [approval for approval in list(self._approvals.values()) if approval.pending]

    @property
    def orders(self) -> "Orders":
        """The team's standing orders, to list, add, amend or cancel."""
        self._require_home("orders")
        return self._open()[1].orders

    @property
    def owes_reply(self) -> bool:
        """Whether the last message has yet to be answered."""
        world, run, _ = self._open()
        return world.has_unread or run.owes_answer

    @property
    def busy(self) -> bool:
        """Whether closing now would interrupt something: a task, an approval or a standing order."""
        if self._running is None:
            return False
        world, run, _ = self._running
        return world.has_unread or run.busy or bool(self.approvals)

    def _record(self, event: Event) -> None:
        if self._trace:
            self._trace.write(event)
        if self._spans:
            self._spans.record(event)
        self._publish(event)
        if isinstance(event, Sent) and event.envelope.recipient == USER:
            message = event.envelope.message
            if isinstance(message, Report | Question):
                self._publish(
                    Reply[Any](message.text, "question") if isinstance(message, Question) else self._typed(message)
                )

    def _typed(self, report: Report) -> Reply[Any]:
        answer_type, self._answer_type = self._answer_type, None
        if answer_type is None or report.status != "done":
            return Reply(report.summary, report.status, None, report.receipts)
        try:
            return Reply(report.summary, "done", answer_type.validate_python(report.result), report.receipts)
        except ValidationError as error:  # the type's own validators, which no JSON Schema could tell the model of
            return Reply(f"The answer does not fit its type: {explain(error)}", "failed", None, report.receipts)

    def _publish(self, event: LiveEvent) -> None:
        for reader in self._readers:
            reader.push(event)

    def _announce(self, approval: Approval) -> None:
        self._publish(approval)
        if self._on_approval:
            self._open()[2].start_soon(_call_back, self._on_approval, approval)


async def _call_back(on_approval: OnApproval, approval: Approval) -> None:
    try:
        if inspect.isawaitable(outcome := on_approval(approval)):
            outcome = await outcome
        if isinstance(outcome, bool) and approval.pending:
            warnings.warn(_NO_ANSWER, stacklevel=1)
    except Exception as error:
        log.warning("on_approval raised, so the write is denied", tool=approval.tool, error=repr(error))
        approval.deny()


def _whole_characters(text: str) -> str:
    return text.encode(errors="replace").decode()
