"""What a program has done for it that takes time: reads, writes, questions and delegations."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from hashlib import sha256

import anyio

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.errors import Refused, ToolError
from ...protocols.items import Query
from ...protocols.messages import Delegate, Receipt
from ...protocols.world import WriteRequest
from ..delegation.plans import Plan
from ..delegation.tasks import Delegation, Tasks
from ..orders.standing_order import RETRY_PAUSES
from ..spec.roles import Role
from ..writes.gate import HeldError
from ..writes.head_start import HeadStart
from ..writes.pages import read_pages
from .feeds.records import entries
from .questions import judge

READ_TRIES = 4


def signature(*call: Json) -> str:
    return sha256(to_json(call).encode(errors="replace")).hexdigest()[:12]


@dataclass(eq=False)
class Effects:
    tasks: Tasks
    role: Role
    """Whose reach the program has. After a restart that may not be its owner's."""
    order: str
    words: str
    serves: list[str]
    writing: Callable[[], AbstractContextManager[None]]
    head_start: HeadStart | None = None

    def __post_init__(self) -> None:
        self._owner, self._services = self.tasks.owner, self.tasks.services
        self._context, self._gate = self._services.context, self._services.gate
        owner = self._owner
        self.writer = self._gate.new_writer(owner.name, self.role, owner.budget, owner.writer, owner.task)
        self.writer.checks_stale = False  # it reads when it likes, and acts on what it read with no delay

    async def fetch(self, tool: str, args: JsonObject) -> Json:
        return await _retried(lambda: self.writer.reads.fetch(tool, args), (0.0,) * (READ_TRIES - 1))

    async def read(self, tool: str, args: JsonObject) -> Json:
        began, result = self._context.now(), await self.fetch(tool, args)
        if self.writer.reviewer:
            self.writer.reads.remember(tool, args, result, began)
        return result

    async def read_all(self, tool: str, args: JsonObject) -> Json:
        pages = await read_pages(self.fetch, self._context.tools[tool], args)
        return [entry for page in pages for _, entry in entries(page, tool.partition("__")[2])]

    def made(self, key: str) -> Receipt | None:
        """The write of this key, if it began before a restart."""
        receipt = self._gate.find(key=key)
        if receipt and receipt.status == "unknown":
            raise ToolError(
                f"A restart hid the outcome of {receipt.id}: it is unknown, and was not repeated.", "unknown"
            )
        return receipt

    def adopted(self, tool: str, args: JsonObject) -> Receipt | None:
        return self.head_start and self.head_start.adopt(self._owner.name, tool, args)

    async def write(self, tool: str, args: JsonObject, key: str) -> Receipt:
        request = WriteRequest(id=key, agent=self._owner.name, tool=tool, args=args, order=self.words)
        await self._gate.review(self.writer, request, self._context.now() + self.role.team.reaction_time)
        args = await self._gate.approve(request)

        async def attempt() -> Receipt:
            with self.writing():
                return await self._gate.write(self.writer, tool, args, order=self.order, key=key, approved=True)

        return await _retried(attempt, RETRY_PAUSES)

    async def say(self, text: str, is_question: bool, key: str) -> Receipt:
        user = self._services.user

        async def attempt() -> Receipt:
            with self.writing():
                if is_question:
                    return await user.say(text, is_question=True, order=self.order, key=key, answers=self.serves)
                return await user.say_for_order(text, self.order, key, self.serves)

        return await _retried(attempt, RETRY_PAUSES)

    async def judge(self, question: str, about: Json, schema: JsonObject) -> Json:
        query = Query(program=self.order, question=question, about=about, answer_schema=schema)
        return await judge(self._context, self._services.models, self._owner, self.role, query)

    def executor(self, name: str) -> Role:
        """Raises `ValueError` if there is none to delegate to."""
        staff = [*self.role.staff.values(), *self.role.experts] if self.role is self._owner.role else []
        if role := next((each for each in staff if each.name.casefold() == name.casefold()), None):
            return role
        raise ValueError(
            f"There is no executor {name!r}. Choose from: {', '.join(each.name for each in staff) or 'none'}."
        )

    async def delegate(self, name: str, goal: str, facts: JsonObject, schema: JsonObject | None) -> JsonObject:
        role, id = self.executor(name), self._context.next_id("task#")
        request = role.typed(Delegate(goal=goal, facts=facts, result_schema=schema))
        plan = Plan([id], self._context.now() + 2 * self.role.team.reaction_time, is_awaited=True)
        task = self.tasks.open[id] = Delegation(self.tasks, role, id, request, plan, repeats=False)
        task.task.serves = list(self.serves)
        report = await task.run()
        return {"status": report.status, "summary": report.summary, "result": report.result}


async def _retried(attempt: Callable[[], Awaitable[Json]], pauses: tuple[float, ...]) -> Json:
    """Tries again only what provably had no effect, and was not refused."""
    for pause in pauses:
        try:
            return await attempt()
        except ToolError as error:
            if error.kind != "failed" or isinstance(error, HeldError | Refused):
                raise
        await anyio.sleep(pause)
    return await attempt()
