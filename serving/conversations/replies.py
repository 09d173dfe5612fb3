"""Makes a `Reply` of each message to the user, with its typed result and what it cost."""

from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ...protocols.base import Json, JsonObject
from ...protocols.files import explain
from ...protocols.messages import Envelope, Notice, Question, Report
from ...protocols.model import Usage
from ...protocols.world import Journal
from ..stores.store import SUMMARY
from .inputs import new_id
from .stream import NO_USAGE, Reply


def typed(reply: Reply[Any], answer_type: TypeAdapter[Any] | None) -> Reply[Any]:
    """The reply with its JSON result made into a value of the type."""
    if answer_type is None or reply.status != "done":
        return reply
    try:
        return replace(reply, result=answer_type.validate_python(reply.result))
    except ValidationError as error:  # the type's own validators, which no JSON Schema could tell the model of
        return replace(reply, text=f"The answer does not fit its type: {explain(error)}", status="failed", result=None)


def add_usage(first: Usage, second: Usage) -> Usage:
    return Usage(
        input_tokens=first.input_tokens + second.input_tokens,
        output_tokens=first.output_tokens + second.output_tokens,
        cached_tokens=first.cached_tokens + second.cached_tokens,
        cost=None if first.cost is None or second.cost is None else first.cost + second.cost,
        estimated=first.estimated or second.estimated,
    )


class Replies:
    """A result type stays in force, also across a question, until a report answers."""

    def __init__(self, journal: Journal | None = None) -> None:
        self._journal = journal
        saved = journal.load(SUMMARY) if journal else {}
        self.usage = Usage.model_validate(saved.get("usage", NO_USAGE))
        self._unbilled = Usage.model_validate(saved.get("unbilled", NO_USAGE))
        self._schema: JsonObject | None = saved.get("schema")
        self._type: TypeAdapter[Any] | None = None

    def expect(self, message: Notice, answer_type: TypeAdapter[Any] | None) -> Notice:
        """The user's message, with the schema that is in force."""
        if message.result_schema is None:
            return message.model_copy(update={"result_schema": self._schema})
        self._schema, self._type = message.result_schema, answer_type
        self._save("schema", self._schema)
        return message

    def count(self, usage: Usage) -> None:
        self.usage, self._unbilled = add_usage(self.usage, usage), add_usage(self._unbilled, usage)
        self._save("usage", self.usage.model_dump())
        self._save("unbilled", self._unbilled.model_dump())

    def make(self, envelope: Envelope, message: Report | Question, *, is_aside: bool) -> Reply[Any]:
        """An aside comes while a message waits for its answer, and leaves the usage so far to that answer."""
        usage = NO_USAGE
        if not is_aside:
            usage, self._unbilled = self._unbilled, NO_USAGE
            self._save("unbilled", NO_USAGE.model_dump())
        reply = Reply[Any]("", id=new_id("reply"), time=envelope.time, answers=envelope.answers, usage=usage)
        if isinstance(message, Question):
            return replace(reply, text=message.text, status="question")
        result = message.result if message.status == "done" else None
        reply = replace(reply, text=message.summary, status=message.status, result=result, receipts=message.receipts)
        if not envelope.answers:
            return reply
        answer_type, self._type, self._schema = self._type, None, None
        self._save("schema", None)
        return typed(reply, answer_type)

    def _save(self, key: str, value: Json) -> None:
        if self._journal:
            self._journal.put(SUMMARY, key, value)
