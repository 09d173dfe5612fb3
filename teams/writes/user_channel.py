"""The one way in which a team speaks to the user."""

from ...protocols.base import Json, JsonObject
from ...protocols.errors import Refused, ToolError
from ...protocols.messages import USER, Question, Receipt, Report
from ...protocols.world import SEND_TO_USER
from ..context.run_context import RunContext
from ..context.schemas import fit
from .gate import Gate, Writer

SEND_TRIES = 4


class UserChannel:
    def __init__(self, context: RunContext, gate: Gate, writer: Writer) -> None:
        self._context, self._gate, self._writer = context, gate, writer
        self.owes_answer: bool = self._context.load("state").get("owes_answer", False)
        self._schema: JsonObject | None = None
        self._was_sent_back = self._was_warned = False
        self._reported = gate.count

    def hear(self, schema: JsonObject | None) -> None:
        self._schema, self._was_sent_back, self._was_warned = schema, False, False
        self._set_owing(True)

    def warns_once(self) -> bool:
        """True only the first time since the last message, from the user or to them."""
        is_first, self._was_warned = not self._was_warned, True
        return is_first

    async def say(
        self, text: str, *, is_question: bool = False, checked: bool = False, order: str | None = None, key: str = ""
    ) -> Receipt:
        """With `checked`, an answer must fit the schema that came with the user's message."""
        said = Question(text=text) if is_question else Report(summary=text)
        said = self._writer.hooks.on_message(self._writer.name, USER, said)
        text = said.text if isinstance(said, Question) else said.summary
        result: Json = None
        problem = None
        if checked and self._schema and not is_question:
            result, problem = fit(text, self._schema)
            if problem and not self._was_sent_back:
                self._was_sent_back = True
                raise ToolError(f"The answer must be JSON alone that fits answer_schema: {problem}.", "invalid")
        receipt = await self._gate.write(self._writer, SEND_TO_USER, {"content": text}, order=order, key=key)
        if is_question:
            self._context.record_message(self._writer.name, USER, Question(text=text))
        else:
            self.report(
                Report(status="failed" if problem else "done", summary=text, result=None if problem else result)
            )
        self._was_warned = False
        self._set_owing(False)
        return receipt

    async def give_up(self, report: Report) -> None:
        """Tell the user, with no model call, that the top agent was stopped and what had been done."""
        done = ", ".join(receipt.tool for receipt in self._new_receipts())
        text = f"{report.summary}{f' Done so far: {done}.' if done else ''}"
        try:
            text = self._writer.hooks.on_message(
                self._writer.name, USER, report.model_copy(update={"summary": text})
            ).summary
        except Exception as error:  # the user is owed some answer, whatever a hook does
            text = f"Refused: {error}" if isinstance(error, Refused) else self._context.fail("hook", error).summary
        for _ in range(SEND_TRIES):
            try:
                await self._gate.write(self._writer, SEND_TO_USER, {"content": text})
            except ToolError:
                continue
            break
        self.report(report.model_copy(update={"summary": text}))

    def report(self, report: Report) -> None:
        receipts, self._reported = tuple(self._new_receipts()), self._gate.count
        self._schema = None
        self._set_owing(False)
        self._context.record_message(self._writer.name, USER, report.model_copy(update={"receipts": receipts}))

    def _new_receipts(self) -> list[Receipt]:
        return [entry.receipt for entry in self._gate.since(self._reported) if entry.receipt.tool != SEND_TO_USER]

    def _set_owing(self, owes: bool) -> None:
        if owes != self.owes_answer:
            self.owes_answer = owes
            self._context.save("state", "owes_answer", owes)
