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
    """Each message has its own result type, which stays in force across a question."""

    def __init__(self, journal: Journal | None = None) -> None:
        self._journal = journal
        saved = journal.load(SUMMARY) if journal else {}
        self.usage = Usage.model_validate(saved.get("usage", NO_USAGE))
        self._unbilled = Usage.model_validate(saved.get("unbilled", NO_USAGE))
        self._schema: JsonObject | None = saved.get("schema")
        """Of the message that a question has answered, for the user's next one."""
        self._type: TypeAdapter[Any] | None = None
        self._schemas: dict[str, JsonObject] = saved.get("schemas", {})
        self._types: dict[str, TypeAdapter[Any] | None] = {}

    def expect(self, message: Notice, answer_type: TypeAdapter[Any] | None) -> Notice:
        """The user's message, with the schema that is in force."""
        if message.result_schema is None and self._schema:
            message, answer_type = message.model_copy(update={"result_schema": self._schema}), self._type
        self._keep_in_force(None, None)
        if message.result_schema is not None:
            self._schemas[message.id], self._types[message.id] = message.result_schema, answer_type
            self._save("schemas", self._schemas)
        return message

    def _keep_in_force(self, schema: JsonObject | None, answer_type: TypeAdapter[Any] | None) -> None:
        self._schema, self._type = schema, answer_type
        self._save("schema", schema)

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
        wanted = [(self._schemas.pop(id), self._types.pop(id, None)) for id in reply.answers if id in self._schemas]
        if wanted:
            self._save("schemas", self._schemas)
        if isinstance(message, Question):
            if wanted:
                self._keep_in_force(*wanted[-1])
            return replace(reply, text=message.text, status="question")
        result = message.result if message.status == "done" else None
        reply = replace(reply, text=message.summary, status=message.status, result=result, receipts=message.receipts)
        return typed(reply, wanted[-1][1] if wanted else None)

    def _save(self, key: str, value: Json) -> None:
        if self._journal:
            self._journal.put(SUMMARY, key, value)
