"""A standing order that is a Python program: runs it step by step, and keeps it in the journal."""

import math
from collections.abc import Generator, Iterable
from contextlib import contextmanager
from functools import partial
from typing import cast

import anyio
import anyio.to_thread
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from ...protocols.base import Json, JsonObject
from ...protocols.clock import REAL_CLOCK
from ...protocols.errors import ToolError
from ...protocols.events import OrderChange, OrderChanged
from ...protocols.items import Match, OrderNews
from ...protocols.messages import Notice, Receipt
from ..context.rendering import present, shorten
from ..delegation.tasks import Tasks
from ..orders.checks import OrderChecks
from ..orders.order_book import KINDS
from ..orders.standing_order import Firing, StandingOrder
from ..spec.order_types import Program
from ..spec.roles import Role
from ..writes.head_start import HeadStart
from . import limits
from .calls import Calls, Request
from .effects import Effects, signature
from .errands import Errands
from .feeds.feed import Feed, FeedState
from .limits import Allowance, LimitError
from .mending import Lineage
from .reach import Reach
from .sandbox import Crashed, Paused, Returned, Step
from .saved_run import Run
from .source import read_source

_RUN = "program"
_WAITS = ("sleep", "next")
_RECEIPTS_SHOWN = 50
_UNFINISHED_KEPT = 50
_MEND = (
    "To go on, run mended code under the same id. It starts from the top, and skips each of these writes when it comes "
    "to it with the same arguments. So give any other task another id."
)
_MISSED = (
    "goes on, but will never see what these notifications were about, because they came before its feed's first look. "
    "Deal with them yourself"
)


class ProgramOrder(StandingOrder[Program]):
    """It is saved after each step and before that step's calls are made, so a restart only asks for those again."""

    spec_type = Program
    _group: TaskGroup

    @classmethod
    def checked(cls, spec: Program, checks: OrderChecks) -> Program:
        Reach.of(checks.owner.role).check(spec.code, checks.owner.role)
        return super().checked(spec, checks)

    def _set_up(self) -> None:
        self._tasks = cast(Tasks, self.tasks)
        self._unfinished = self._tasks.services.orders.unfinished
        self.state.own.setdefault("role", list(self.owner.task.path) if self.owner.task else [])
        self.head_start: HeadStart | None = None
        self.settled = anyio.Event()
        """It has ended, or has come to wait for a moment or for news."""
        self.is_awaited = False
        """Its owner is still in the call that set it, and takes `outcome` from there."""
        self.outcome: OrderNews | None = None
        self._feeds: dict[int, Feed] = {}
        self._answers: dict[int, Json | Exception] = {}
        self._paused: Paused | None = None
        self._writes = 0
        self._began = self._context.now()
        saved = self._context.load(_RUN).get(self.id) if self.is_restored else None
        self._run = Run.model_validate(saved) if saved else self._new_run(None)
        self._is_carried_on = bool(saved)

    def _new_run(self, lineage: Lineage | None) -> Run:
        if lineage is None:
            earlier = Lineage.model_validate(saved) if (saved := self._unfinished.get(self.id)) else None
            lineage = earlier if earlier and earlier.goes_on_at(self._context.now()) else Lineage(key=self.state.key)
        return Run(
            code=signature(self.spec.code),
            lineage=lineage.model_copy(update={"runs": lineage.runs + 1, "delegated": list(lineage.delegated)}),
            task_began=(self.owner.task or self._context).task_began,
        )

    def take_over(self, old: StandingOrder[Program], *, restarts: bool) -> None:
        assert isinstance(old, ProgramOrder)
        old.settled.set()
        if old._run.code == self._run.code and not restarts:
            self._run, self._paused, self._feeds, self._is_carried_on = old._run, old._paused, old._feeds, True
        else:
            old._forget_run()
            self.state.own.pop("needs", None)
            self.state.own["role"] = list(self.owner.task.path) if self.owner.task else []
            self._run, self._is_carried_on = self._new_run(old._run.lineage), False

    def forget(self) -> None:
        self._forget_run()
        self._unfinished.pop(self.id, None)
        self._context.forget("unfinished", self.id)
        if not (self.outcome and self.outcome.event.startswith("ended")):
            ending = {"ended": self._context.now(), "has_failed": bool(self.outcome)}
            lineage = self._run.lineage.model_copy(update=ending)
            self._unfinished[self.id] = lineage.model_dump(mode="json")
            self._context.save("unfinished", self.id, lineage)
            if len(self._unfinished) > _UNFINISHED_KEPT:
                self._unfinished.pop(oldest := next(iter(self._unfinished)))
                self._context.forget("unfinished", oldest)
        self.settled.set()

    def _forget_run(self) -> None:
        self._context.forget(_RUN, self.id)
        for number in self._run.feeds:
            self._context.forget(f"feed/{self.id}", str(number))

    def _role(self) -> Role | None:
        path, depth = self.state.own["role"], len(self.owner.task.path) if self.owner.task else 0
        role: Role | None = self.owner.role
        for name in path[depth:]:
            role = role and next((each for each in role.staff.values() if each.name == name), None)
        return role

    def needs(self) -> list[str]:
        if "needs" not in self.state.own:
            source = read_source(self.spec.code)
            apps = Reach.of(self.owner.role).named_in(source).values()
            self.state.own["needs"] = [tool.name for app in apps for name, tool in app.items() if name in source.names]
        return self.state.own["needs"]

    # As others see it.

    def describe(self, spec: object = None) -> str:
        return f"program {self.id}{f': {self.spec.brief}' if self.spec.brief else ''}"

    def shown(self) -> JsonObject:
        follows = [feed.state.tool or f"{feed.state.app} notifications" for feed in self._feeds.values()]
        listed = {key: value for key, value in super().shown().items() if key not in ("wakes", "about")}
        return {**listed, **present(program=self.spec.brief or shorten(self.spec.code), follows=follows)}

    def log(self, change: OrderChange, detail: str = "") -> None:
        source = self.spec.code if change in ("set", "amended") else None
        now, owner = self._context.now(), self.owner.name
        self._context.record(
            OrderChanged(time=now, id=self.id, owner=owner, change=change, detail=detail, source=source)
        )

    @property
    def next_firing(self) -> float:
        return min((each[1] for each in self._run.requests.values() if each[0] in _WAITS and each[1]), default=math.inf)

    def idle_until(self) -> float | None:
        if self.state.lacks or self.state.anchor is None:
            return super().idle_until()
        lineage, requests = self._run.lineage, self._run.requests
        for number, request in requests.items():
            if request[0] not in _WAITS and not self._gate.is_asking(lineage.write_key(number, signature(*request))):
                return None
        if not self._is_waiting or self.state.stopped_by or any(feed.is_looking for feed in self._feeds.values()):
            return None
        return self._next_moment()

    def _next_moment(self) -> float:
        if (anchor := self.state.anchor or 0) > self._context.now():
            return anchor
        # A wait on a feed that owes a look ends with that look, however long its own moment is past.
        behind = {number for number, feed in self._feeds.items() if feed.is_behind}
        waits = [each for each in self._run.requests.values() if each[0] in _WAITS and each[1]]
        ends = [each[1] for each in waits if each[0] == "sleep" or each[3] not in behind]
        return min([self._closes, *ends, *map(self._next_look, self._feeds)])

    def _next_look(self, feed: int) -> float:
        waits = [each[1] for each in self._run.requests.values() if each[0] == "next" and each[3] == feed and each[1]]
        return self._feeds[feed].next_look(min(waits, default=math.inf))

    def hear(self, id: str, notice: Notice) -> None:
        if self._offer(id, notice, self._feeds.values()):
            self._wake_up()
        super().hear(id, notice)

    def _offer(self, id: str, notice: Notice, feeds: Iterable[Feed]) -> bool:
        takers = [feed for feed in feeds if feed.hear(notice)]
        if takers and self._services.claim(id):
            for feed in takers:
                feed.claimed_early += [notice] if feed.state.tool and feed.state.known is None else []
        return bool(takers)

    # Running.

    async def _arm(self, anchor: float) -> None:
        if (role := self._role()) is None:
            return self._crash("The team no longer has the executor that set this program.")
        self._effects = Effects(self._tasks, role, self.id, self.describe(), self.state.serves, self._writing)
        self._effects.head_start = self.head_start
        self._catch_up(anchor)
        run = self._run
        self._errands = Errands(self._effects, run, self._count_firing)
        if not self._is_carried_on:
            await self._gate.settle()  # its predecessor's last write may be on its way
            run.inherited = run.lineage.done(self._gate)
        elif run.dump and not self._paused:
            try:
                self._paused = run.unpack()
            except ValueError as error:
                return self._crash(f"It can't be resumed: {error}.")
        carried = {str(number): feed.state for number, feed in self._feeds.items()}
        for number, state in (carried or self._context.load(f"feed/{self.id}")).items() if run.feeds else ():
            if int(number) in run.feeds:
                self._add_feed(int(number), FeedState.model_validate(state))

    async def _hold(self) -> None:
        await checkpoint()
        async with anyio.create_task_group() as self._group:
            for number, request in self._run.requests.items():
                self._begin(number, request, is_again=True)
            while not self._end_if_stopped():
                await checkpoint()
                try:
                    await self._go_on()
                except Exception as error:  # or the task group would wrap it
                    self._crash(self._context.fail(self.owner.name, error).summary)

    async def _go_on(self) -> None:
        now = self._context.now()
        for number, feed in self._feeds.items():
            if self._next_look(number) <= now + 1e-5:
                feed.is_looking = True
                self._group.start_soon(self._look, feed)
        if now >= self._closes:
            self._finish_with(None, "its time is up")
        elif (self.state.anchor or 0) > now:
            self.settled.set()
            await self._wait_until(self._next_moment())
        elif (answers := self._ready_answers(now)) or not self._paused:
            await self._step(answers)
        else:
            kinds = {request[0] for request in self._run.requests.values()}
            if not any(feed.is_looking for feed in self._feeds.values()) and kinds & {*_WAITS, "delegate"}:
                self._run.has_caught_up |= kinds <= {*_WAITS}
                self.settled.set()
            await self._wait_until(self._next_moment())

    def _ready_answers(self, now: float) -> dict[int, Json | Exception]:
        answers, self._answers = self._answers, {}
        for number, request in self._run.requests.items():
            if request[0] == "sleep" and request[1] <= now + 1e-5:
                answers[number] = self._missed(request, now)
            elif request[0] == "next" and request[3] not in self._feeds:
                answers[number] = RuntimeError(f"This feed was closed, since only {limits.OPEN_FEEDS} can be open.")
            elif request[0] == "next" and (found := self._feeds[request[3]].answer(request[4], request[1] or math.inf)):
                answers[number] = found[0] or self._missed(request, now)
        return answers

    def _missed(self, wait: Request, now: float) -> TimeoutError | None:
        moment, began, host = wait[1] or math.inf, wait[2], self._context.host
        if self.is_restored and began < moment < self._began - max(host.grace, 1) and host.missed != "fire":
            detail = f"was due at {self._context.stamp(moment)}, while the assistant was not running"
            self.log("missed", detail)
            advice = " Tell the user, and ask before doing it late." if host.missed == "ask" else ""
            return TimeoutError(f"This {detail}.{advice}")
        return None

    async def _step(self, answers: dict[int, Json | Exception]) -> None:
        run, context, now = self._run, self._context, self._context.now()
        # A wait that ends a microsecond early must not look unfinished to the program.
        now = max(now, *(run.requests[number][1] for number in answers if run.requests[number][0] == "sleep"), now)
        calls = Calls(self._effects, Allowance(run.windows), now, run.task_began, len(run.requests) - len(answers))
        step = Step(calls, now, context.zone, f"{context.host.seed}/{run.lineage.key}")
        code = self._paused or Reach.of(self._effects.role).whole_code(read_source(self.spec.code), run.task_began)
        if context.clock is REAL_CLOCK:  # other conversations share this loop
            outcome = await anyio.to_thread.run_sync(step.run, code, answers)
        else:
            outcome = step.run(code, answers)
        if self.is_over:
            return
        run.printed = (run.printed + step.printed)[-limits.PRINTED_CHARS - 1 :]
        try:
            calls.allowance.spend("seconds of computing", now, step.seconds)
        except LimitError as breach:
            calls.breach = calls.breach or breach
        run.requests = {number: each for number, each in run.requests.items() if number not in answers} | calls.requests
        if isinstance(outcome, Crashed) or calls.breach:
            self._crash(self._explain(outcome, calls.breach))
        elif isinstance(outcome, Returned):
            self._finish_with(outcome.result, "done")
        elif not run.requests:
            self._crash("Its tasks wait for each other, so it can never go on.")
        else:
            self._paused = outcome
            self._carry_out(calls)

    def _explain(self, outcome: object, breach: LimitError | None) -> str:
        if not isinstance(outcome, Crashed) or (breach and str(breach) not in outcome.error):
            return str(breach)
        return read_source(self.spec.code).place(outcome.lines) + shorten(outcome.error, 1500)

    def _carry_out(self, calls: Calls) -> None:
        for number, state in calls.feeds.items():
            self._open_feed(number, state)
        for request in calls.requests.values():
            if request[0] == "wake":  # before the save, so that it is never lost
                self._wake_owner(request[1])
        self._save_run()
        for number, request in calls.requests.items():
            if request[0] == "next" and request[3] in self._feeds:
                self._feeds[request[3]].drop_before(request[4])
            self._begin(number, request, is_again=False)

    def _save_run(self) -> None:
        if self._context.host.journal and self._paused and not self.is_over:
            self._run.pack(self._paused)
            self._context.save(_RUN, self.id, self._run)

    def _open_feed(self, number: int, state: FeedState) -> None:
        run = self._run
        if len(run.feeds) >= limits.OPEN_FEEDS:
            awaited = {each[3] for each in run.requests.values() if each[0] == "next"}
            run.feeds.remove(oldest := next((each for each in run.feeds if each not in awaited), run.feeds[0]))
            del self._feeds[oldest]
            self._context.forget(f"feed/{self.id}", str(oldest))
        state.since = max(state.since, run.lineage.remembers_from(self._gate))
        run.feeds.append(number)
        feed = self._add_feed(number, state)
        self._save_feed(number)
        for id, notice in self._context.notices_since(state.since):
            self._offer(id, notice, [feed])

    def _add_feed(self, number: int, state: FeedState) -> Feed:
        self._feeds[number] = Feed(
            state, self._context, self._gate, self._effects.fetch, partial(self._save_feed, number)
        )
        return self._feeds[number]

    def _save_feed(self, number: int) -> None:
        if number in self._feeds and not self.is_over:
            self._context.save(f"feed/{self.id}", str(number), self._feeds[number].state)

    async def _look(self, feed: Feed) -> None:
        try:
            await feed.look()
        except Exception as error:
            self._crash(self._context.fail(self.owner.name, error).summary)
        if feed.claimed_early and feed.state.known is not None and not self.is_over:
            missed, feed.claimed_early = feed.claimed_early, []
            matches = tuple(Match(time=each.time, found={"app": each.app, "text": each.text}) for each in missed)
            self.alert(OrderNews(id=self.id, event=_MISSED, matches=matches))
        self._wake_up()

    # Its calls.

    def _begin(self, number: int, request: Request, *, is_again: bool) -> None:
        if request[0] == "wake":
            self._answers[number] = None
        elif request[0] not in _WAITS:
            self._group.start_soon(self._serve, number, request, is_again)

    async def _serve(self, number: int, request: Request, is_again: bool) -> None:
        try:
            answer = await self._errands.make(number, request, is_again)
        except ToolError as error:
            name = request[1].replace("__", ".") if request[0] in ("read", "read_all", "write") else request[0]
            answer = RuntimeError(f"{name}: {error}")
        except (RuntimeError, ValueError) as error:
            answer = error
        except Exception as error:
            return self._crash(self._context.fail(self.owner.name, error).summary)
        self._answers[number] = answer
        self._wake_up()

    def _count_firing(self, what: str) -> None:
        self.log("fired", what)
        self.state.fired += 1

    def _wake_owner(self, data: Json) -> None:
        now = self._context.now()
        self._count_firing("wake")
        if self.owner.task:
            self.owner.task.withdraw()
        self._wake(Firing(time=now, matches=[Match(time=now, found={"data": data})]), has_matches=True)

    @contextmanager
    def _writing(self) -> Generator[None]:
        """A replacement waits for the writes that are on their way."""
        self.firing, self._writes = self.firing or anyio.Event(), self._writes + 1
        try:
            yield
        finally:
            self._writes -= 1
            if not self._writes and (done := self.firing):
                self.firing = None
                done.set()

    # Its end.

    def _printed(self) -> str:
        printed = self._run.printed
        return f"[earlier output cut]{printed[1:]}" if len(printed) > limits.PRINTED_CHARS else printed

    def _finish_with(self, result: Json, detail: str) -> None:
        printed, user = self._printed(), self._services.user
        task = self.state.context if self.is_restored else ""
        self.outcome = OrderNews(id=self.id, event=f"ended: {detail}", result=result, printed=printed, task=task)
        has_follower, listener = self._services.has_follower(self.id), self._listener
        is_news = result is not None or (bool(printed) and self.is_awaited)
        if listener.task:
            would_hang = not listener.task.has_report
        else:
            would_hang = bool(user.unanswered.keys() & {*self.state.serves})
        self._close("ended", detail, ended_at=self._context.now())
        wakes = is_news or (would_hang and not has_follower)
        if self.is_awaited:
            self._tell(listener, OrderNews(id=self.id, event=self.outcome.event), "follow_up" if wakes else None)
        else:
            if is_news and listener.task:
                listener.task.withdraw()
            self._tell(listener, self.outcome, "timer" if wakes else None, since=self._context.now() if wakes else None)

    def _crash(self, error: str) -> None:
        if self.is_over:
            return
        prefix = f"{self._run.lineage.key}."
        receipts: list[Receipt] = [each.receipt for each in self._gate.entries if each.key.startswith(prefix)]
        # It has claimed these, so nobody else will deal with them.
        unfinished = [item for feed in self._feeds.values() for item in feed.state.items]
        is_forgotten = self.is_restored or self._context.now() > self._began + 600 or not self.state.serves
        self.outcome = OrderNews(
            id=self.id,
            event="failed",
            error=error,
            receipts=tuple(receipts[-_RECEIPTS_SHOWN:]),
            matches=tuple(Match(time=each["time"], found={"unfinished": each}) for each in unfinished),
            printed=self._printed(),
            source=self.spec.code if is_forgotten else "",
            task=self.state.context if self.is_restored else "",
            note=_MEND if receipts else "It made no write. To go on, run mended code under the same id.",
        )
        self._end("failed", error, wakes=False)
        if not self.is_awaited:
            self.alert(self.outcome)


KINDS[Program.__name__] = ProgramOrder
