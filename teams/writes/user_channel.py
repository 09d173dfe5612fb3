"""The one way in which a team speaks to the user, and the account of which messages it has yet to answer."""

from collections import deque
from collections.abc import Collection, Sequence
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace

from ...protocols.base import Json, JsonObject
from ...protocols.errors import Refused, ToolError
from ...protocols.messages import USER, Notice, Question, Receipt, Report
from ...protocols.world import SEND_TO_USER
from ..context.assignment import MAX_RECEIPTS
from ..context.run_context import RunContext
from ..context.schemas import fit
from .gate import Gate, LedgerEntry, Writer, note_of_cut

SEND_TRIES = 4
_KIND = "unanswered"
_UNNAMED = ""
"""Stands for the messages that have no id, as in an episode. Whatever is said next answers them."""
_SERVING = ContextVar[Sequence[str]]("onbeat_serving", default=())


def serving() -> Sequence[str]:
    """The user's messages that the top agent is acting on, and that its new tasks and orders are for."""
    return _SERVING.get()


def begin_serving(ids: Sequence[str]) -> None:
    _SERVING.set(ids)


@dataclass
class Unanswered:
    time: float
    schema: JsonObject | None = None
    is_read: bool = False
    was_sent_back: bool = False
    was_passed_over: bool = False
    """Something else was said to the user after it was read, which may have been meant as its answer."""
    was_recalled: bool = False
    """The top agent has been told that the user is still waiting."""
    refusal: str = ""
    """Why a hook kept it from the team, which is the answer that it gets."""


class UserChannel:
    """`answers` names the user's messages that a reply answers. None means all that the top agent has read."""

    def __init__(self, context: RunContext, gate: Gate, writer: Writer) -> None:
        self._context, self._gate, self._writer = context, gate, writer
        self.unanswered = {id: Unanswered(**saved) for id, saved in context.load(_KIND).items()}
        saved = context.load("state")
        if saved.get("owes_answer"):  # all that the first release kept
            self.unanswered[_UNNAMED] = Unanswered(context.task_began, is_read=True)
            self._save(_UNNAMED)
        self.awaiting_approval: set[str] = set()
        """The messages that may be waiting for a write whose approval has outlasted a restart."""
        self._was_warned = False
        self._unreported: int = saved.get("unreported", 0)
        made = [receipt for receipt in gate.receipts() if receipt.tool != SEND_TO_USER]
        self._receipts = deque(made[-self._unreported :] if self._unreported else (), maxlen=MAX_RECEIPTS)
        gate.listeners.append(self._hear_write)

    @property
    def owes_answer(self) -> bool:
        return bool(self.unanswered)

    @property
    def in_hand(self) -> list[str]:
        """The unanswered messages that the top agent has read."""
        return [id for id, message in self.unanswered.items() if message.is_read]

    def hear(self, notice: Notice, *, refusal: str = "") -> None:
        self.unanswered[notice.id] = Unanswered(
            notice.time, notice.result_schema, is_read=notice.id == _UNNAMED, refusal=refusal
        )
        self._was_warned = False
        self._save(notice.id)

    def mark(self, ids: Collection[str], **flags: bool) -> None:
        for id in self.unanswered.keys() & set(ids):
            self.unanswered[id] = replace(self.unanswered[id], **flags)
            self._save(id)

    def is_aside(self, served: Collection[str] | None) -> bool:
        """Whether work for these messages is known to answer nothing that the user is waiting for."""
        if served is None or not self._context.is_live:
            return False
        return not any(id == _UNNAMED or id in served for id in self.unanswered)

    def warns_once(self) -> bool:
        """True only the first time since the last message, from the user or to them."""
        is_first, self._was_warned = not self._was_warned, True
        return is_first

    async def say(
        self,
        text: str,
        *,
        is_question: bool = False,
        checked: bool = False,
        order: str | None = None,
        key: str = "",
        answers: Collection[str] | None = None,
    ) -> Receipt:
        """With `checked`, an answer must fit the schema that came with the user's message."""
        said = Question(text=text) if is_question else Report(summary=text)
        said = self._writer.hooks.on_message(self._writer.name, USER, said)
        text = said.text if isinstance(said, Question) else said.summary
        ids = self._answered_by(answers)
        typed = [message for id in ids if (message := self.unanswered[id]).schema]
        result: Json = None
        problem = None
        if checked and typed and not is_question:
            result, problem = fit(text, typed[-1].schema or {})
            if problem and not typed[-1].was_sent_back:
                typed[-1].was_sent_back = True
                raise ToolError(f"The answer must be JSON alone that fits answer_schema: {problem}.", "invalid")
        receipt = await self._gate.write(self._writer, SEND_TO_USER, {"content": text}, order=order, key=key)
        if is_question:
            self._send(Question(text=text), ids)
        else:
            status = "failed" if problem else "done"
            self.report(Report(status=status, summary=text, result=None if problem else result), answers=ids)
        if order is None and self._context.is_live:
            self.mark(self.in_hand, was_passed_over=True)
        self._was_warned = False
        return receipt

    async def say_for_order(self, text: str, order: str, key: str, served: Collection[str]) -> Receipt:
        """A prepared message answers only a message that its order was set for, and none that wants a typed result."""
        return await self.say(text, order=order, key=key, answers=self.untyped(served))

    def untyped(self, ids: Collection[str]) -> list[str]:
        return [id for id in ids if id in self.unanswered and not self.unanswered[id].schema]

    async def give_up(self, report: Report, *, answers: Collection[str] | None = None) -> None:
        """Tell the user, with no model call, that the top agent was stopped and what had been done."""
        done = ", ".join(receipt.tool for receipt in self._receipts)
        text = f"{report.summary}{f' Done so far: {done}.' if done else ''}"
        await self.say_for_runtime(report.model_copy(update={"summary": text}), answers=answers)

    async def say_for_runtime(self, report: Report, *, answers: Collection[str] | None = None) -> None:
        """It counts as said even if a hook or the world fails."""
        ids = self._answered_by(answers)
        try:
            text = self._writer.hooks.on_message(self._writer.name, USER, report).summary
        except Exception as error:  # the user is owed some answer, whatever a hook does
            text = f"Refused: {error}" if isinstance(error, Refused) else self._context.fail("hook", error).summary
        for _ in range(SEND_TRIES):
            try:
                await self._gate.write(self._writer, SEND_TO_USER, {"content": text})
            except ToolError:
                continue
            break
        self.report(report.model_copy(update={"summary": text}), answers=ids)

    def report(self, report: Report, *, answers: Collection[str] | None = None) -> None:
        """The writes since the last report go with this one, unless it is an aside while a message waits."""
        ids = self._answered_by(answers)
        if ids or not self.in_hand:
            summary = report.summary + note_of_cut(self._unreported - len(self._receipts))
            report = report.model_copy(update={"summary": summary, "receipts": tuple(self._receipts)})
            self._receipts.clear()
            self._unreported = 0
            self._context.save("state", "unreported", 0)
        self._send(report, ids)

    def _answered_by(self, answers: Collection[str] | None) -> list[str]:
        named = self.in_hand if answers is None else answers
        return [id for id in self.unanswered if id in named or id == _UNNAMED]

    def _send(self, message: Report | Question, ids: list[str]) -> None:
        answered = [id for id in ids if self.unanswered.pop(id, None)]
        for id in answered:
            self._context.forget(_KIND, id)
        self._context.forget("state", "owes_answer")
        self._context.record_message(self._writer.name, USER, message, answers=tuple(filter(None, answered)))

    def _hear_write(self, entry: LedgerEntry) -> None:
        if entry.receipt.tool != SEND_TO_USER:
            self._receipts.append(entry.receipt)
            self._unreported += 1
            self._context.save("state", "unreported", self._unreported)

    def _save(self, id: str) -> None:
        if self._context.host.journal:
            self._context.save(_KIND, id, asdict(self.unanswered[id]))
