"""What a code planner's function can do."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Any, Generic, Protocol, TypeAlias, TypeVar, cast, overload

import anyio
from pydantic import BaseModel

from ...models.spec import ModelRef
from ...protocols.base import Json, JsonObject
from ...protocols.context import Deps, current_context
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError, ToolError
from ...protocols.items import AnyMessage
from ...protocols.messages import Delegate, Progress, Question, Report
from ..delegation.plans import Plan
from ..delegation.tasks import Delegation, Tasks
from ..orders.order_book import AnyOrder
from ..spec.order_types import Order
from ..spec.roles import Role
from ..spec.routing import FastDeep
from ..spec.team import Executor, ExternalExecutor, Team
from ..spec.typed import to_data, to_instance
from .asking import ModelAsker
from .external import GatedWorld

T = TypeVar("T")
Duration: TypeAlias = float | str
Who: TypeAlias = str | Executor | ExternalExecutor | Team
OnQuestion: TypeAlias = Callable[[str], str | Awaitable[str]]

MAX_UNREAD = 1000
NO_ANSWER = "Nobody can answer that. Go on if the task is clear enough without it, or else report failed and say why."


class Inbound(Generic[T]):
    """A queue with nothing to close. It keeps the latest messages, since a plan need not read them."""

    def __init__(self) -> None:
        self._items, self._arrived = deque[T](maxlen=MAX_UNREAD), anyio.Event()

    def put(self, item: T) -> None:
        self._items.append(item)
        self._arrived.set()

    async def get(self) -> T:
        while not self._items:
            if self._arrived.is_set():
                self._arrived = anyio.Event()
            await self._arrived.wait()
        return self._items.popleft()


class Task:
    """A delegation that `PlanContext.start` has begun."""

    def __init__(self, delegation: Delegation, now: Callable[[], float]) -> None:
        self._delegation, self._now, self.id = delegation, now, delegation.id
        self._news = Inbound[Question | Progress | Report]()

    async def next(self) -> Question | Progress | Report:
        """Its next message. After its `Report`, that again."""
        message = await self._news.get()
        if isinstance(message, Report):
            self._news.put(message)
        return message

    async def report(self, *, on_question: OnQuestion | None = None) -> Report:
        """Wait for its end. `on_question` answers what it asks; without one, it is told that nobody can."""
        while not isinstance(message := await self.next(), Report):
            if isinstance(message, Question) and self._delegation.task.question is not None:
                answer = on_question(message.text) if on_question else NO_ANSWER
                self.answer(await answer if inspect.isawaitable(answer) else answer)
        return message

    def answer(self, text: str) -> None:
        """Like `amend` and `cancel`, this does nothing once the task has ended."""
        if not self._delegation.outcome.report:
            self._delegation.answer(text)

    def amend(self, text: str = "", *, facts: JsonObject | None = None, within: Duration | None = None) -> None:
        if not self._delegation.outcome.report:
            self._delegation.amend(text, facts or {}, None if within is None else self._now() + parse_duration(within))

    def cancel(self) -> None:
        if not self._delegation.outcome.report and not self._delegation.is_cancelled:
            self._delegation.cancel("cancelled by its planner")

    def _hear(self, message: Question | Progress | Report) -> None:
        self._news.put(with_instance(message, self._delegation.role) if isinstance(message, Report) else message)


def with_instance(report: Report, role: Role) -> Report:
    if role.result_type is None or report.status != "done":
        return report
    return report.model_copy(update={"result": to_instance(role.result_type, report.result)})


class Upward(Protocol):
    """The way to whoever gave the plan its work: the user, or the planner above."""

    async def say(self, text: str) -> None: ...

    async def ask(self, text: str) -> str: ...


class PlanOrders:
    """The planner's own standing orders, with the methods of a conversation's `orders`."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self._book, self._now = tasks, tasks.services.orders, tasks.services.context.now
        self.added: set[str] = set()

    def list(self) -> list[JsonObject]:
        return [order.shown() for order in self._book.known_to(self._tasks.owner)]

    async def add(self, order: Order) -> str:
        if not order.id:  # so that what it does while it is being set already finds its plan
            order = order.model_copy(update={"id": self._tasks.services.context.lasting_id("plan-order-")})
        self.added.add(order.id)
        try:
            return (await self._book.set(self._tasks, order, self._now())).id
        finally:
            self._tasks.start()

    async def amend(self, id: str, **changes: Any) -> None:
        if not (order := self._find(id)):
            raise ToolError(f"This planner has no standing order {id!r}.")
        await self._book.amend(order, changes, self._now())

    def cancel(self, id: str) -> None:
        """Does nothing if the order has ended."""
        if order := self._find(id):
            order.cancel(f"by {self._tasks.owner.name}", self._tasks.owner)

    def _find(self, id: str) -> AnyOrder | None:
        order = self._book.find(id)
        return order if order and order.owner is self._tasks.owner else None


class PlanContext(Generic[Deps]):
    """Given to a code planner's function, once for each message or event."""

    def __init__(self, tasks: Tasks, message: AnyMessage, asker: ModelAsker, upward: Upward) -> None:
        self._tasks, self._asker, self._upward, self._ambient = tasks, asker, upward, current_context()
        self._party, self._context = tasks.owner, tasks.services.context
        self._world = GatedWorld(tasks.services, tasks.owner)
        self._events = Inbound[AnyMessage]()
        self._started: dict[str, Task] = {}
        self.message: Any = message
        """What began this: the user's `Notice`, a `Delegate` from above, or the event."""
        self.text: str = message.goal if isinstance(message, Delegate) else getattr(message, "text", "")
        self.task: Any = message.task if isinstance(message, Delegate) else None
        """In a team with a `task` type, the instance that it was given."""
        self.deps: Deps = self._ambient.deps
        self.orders = PlanOrders(tasks)

    @property
    def now(self) -> datetime:
        return self._ambient.now

    @property
    def executors(self) -> list[str]:
        return [*self._party.role.staff, *(role.name for role in self._party.role.experts)]

    def start(self, executor: Who, task: BaseModel | str, *, facts: JsonObject | None = None, goal: str = "",
              within: Duration | None = None, repeat: bool = False) -> Task:  # fmt: skip
        """Begin a task and return at once. `task` is a goal in words, or an instance of the executor's `task` type."""
        role = self._find(executor)
        if isinstance(task, BaseModel):
            if role.task_type and not isinstance(task, role.task_type):
                raise InputError(f"{role.name} takes a {role.task_type.__name__}, not a {type(task).__name__}.")
            described = inspect.cleandoc(type(task).__doc__ or f"Carry out this {type(task).__name__}.")
            goal, facts = goal or described, {**to_data(task), **(facts or {})}
        elif isinstance(cast(object, task), str):
            goal = task
        else:
            raise InputError(f"A task is a text or a pydantic model, not a {type(task).__name__}.")
        due = None if within is None else self._context.now() + parse_duration(within)
        request = role.typed(Delegate(goal=goal, facts=facts or {}, deadline=due))
        id = self._context.next_id("task#")
        self._started[id] = Task(self._tasks.add(role, id, request, Plan([id]), repeats=repeat), self._context.now)
        self._tasks.start()
        return self._started[id]

    async def delegate(self, executor: Who, task: BaseModel | str, *, facts: JsonObject | None = None, goal: str = "",
                       within: Duration | None = None, repeat: bool = False,
                       on_question: OnQuestion | None = None) -> Report:  # fmt: skip
        """`start` a task and wait for its report. If the wait is cancelled, so is the task."""
        started = self.start(executor, task, facts=facts, goal=goal, within=within, repeat=repeat)
        try:
            return await started.report(on_question=on_question)
        finally:
            if not self._context.closing:
                started.cancel()

    async def receive(self, *, within: Duration | None = None) -> Any:
        """The next notification, amendment, or word from an order that this plan has set. None if time runs out."""
        with anyio.move_on_after(None if within is None else parse_duration(within)):
            return await self._events.get()
        return None

    async def call(self, tool: str, args: JsonObject | None = None) -> Json:
        """Use a tool of the planner's own apps. A write passes the gate. Raises `ToolError`."""
        return await self._world.call(tool, args)

    @overload
    async def think(self, prompt: str, *, within: Duration, model: ModelRef | FastDeep | None = None) -> str | None: ...
    @overload
    async def think(
        self, prompt: str, *, within: Duration, result: type[T], model: ModelRef | FastDeep | None = None
    ) -> T | None: ...
    async def think(
        self, prompt: str, *, within: Duration, result: Any = None, model: ModelRef | FastDeep | None = None
    ) -> Any:
        """Ask a model, with no tools. None if no fitting answer came in time, or a limit has been reached."""
        return await self._asker.ask(prompt, parse_duration(within), result, model)

    async def say(self, text: str) -> None:
        """Message the user and go on. Under another planner, this is a `Progress` message to it."""
        await self._upward.say(text)

    async def ask(self, text: str) -> str:
        """Ask the user, or the planner above, and wait for the answer."""
        return await self._upward.ask(text)

    def _find(self, executor: Who) -> Role:
        name, own = executor if isinstance(executor, str) else executor.name, self._party.role
        for role in (*own.staff.values(), *own.experts):
            if name.casefold() in (role.name.casefold(), getattr(role.member, "name", "").casefold()):
                return role
        raise InputError(f"There is no executor {name!r} in this world. There are: {', '.join(self.executors)}.")

    # The planner's reader calls these.

    def _hear(self, message: AnyMessage, about: str) -> bool:
        """Take a message if it belongs to a task or an order of this plan."""
        if isinstance(message, Question | Progress | Report) and about in self._started:
            self._started[about]._hear(message)  # pyright: ignore[reportPrivateUsage]
        elif (about or getattr(message, "order", "") or getattr(message, "id", "")) in self.orders.added:
            self._events.put(message)
        else:
            return False
        return True

    def _close(self, *, cancels: bool) -> None:
        self._world.close()
        for task in self._started.values():
            if cancels:
                task.cancel()
            elif task._delegation.task.question is not None:  # pyright: ignore[reportPrivateUsage]
                task.answer(NO_ANSWER)
