"""Asks a model whether free text is acceptable, and remembers its answers."""

import json
import os
import re
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

from pydantic import ValidationError, field_validator

from ..protocols.base import JsonObject, Record
from ..protocols.clock import current_clock
from ..protocols.errors import OnbeatError
from ..protocols.files import write_whole
from ..protocols.logs import log
from ..protocols.model import ChatMessage, Model, ModelReply, ModelRequest
from .prompts import INSTRUCTIONS, REMINDER, VERDICT_TOOL

CACHE_VERSION = 1

_WRAPPING = re.compile(r"\s*(?:<think>.*?</think>\s*)?(?:```(?:json)?)?", re.DOTALL | re.IGNORECASE)


class JudgeFault(OnbeatError):
    """The judge failed, or gave an answer that can't be read."""


@dataclass(frozen=True)
class Question:
    criteria: tuple[str, ...]
    data: str
    """A JSON object, so that no text in it can pose as part of the prompt."""


class Answer(Record):
    verdict: Literal["pass", "fail"]
    reason: str = ""

    @field_validator("verdict", mode="before")
    @classmethod
    def _any_case(cls, value: object) -> object:
        return value.strip().lower() if isinstance(value, str) else value


class Judge:
    """A model that reads free text. Its calls take no simulated time.

    Answers are kept in the folder `cache`, which threads and processes may share. They are filed under the question,
    the model's name and `settings`: whatever else shapes its answers, such as a base URL or a temperature.
    """

    def __init__(
        self, model: Model, cache: str | os.PathLike[str] | None = None, *, settings: JsonObject | None = None
    ) -> None:
        self.model = model
        self._cache = None if cache is None else Path(cache)
        self._settings = settings or {}
        self._answers: dict[str, Answer] = {}

    @property
    def has_answered(self) -> bool:
        return bool(self._answers)

    async def ask(self, question: Question) -> Answer:
        criteria = "\n".join(f"- {criterion}" for criterion in question.criteria)
        instructions = INSTRUCTIONS.format(criteria=criteria)
        identity = [CACHE_VERSION, self.model.name, self._settings, instructions, question.data]
        key = sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        if key not in self._answers:
            answer = self._load(key)
            if answer is None:
                messages = (
                    ChatMessage(role="system", content=instructions),
                    ChatMessage(role="user", content=question.data),
                )
                answer = self._save(key, await current_clock().outside(lambda: self._call(*messages), timed=False))
            self._answers.setdefault(key, answer)
        return self._answers[key]

    async def _call(self, *messages: ChatMessage) -> Answer:
        reply = await self._complete(*messages)
        answer = _read(reply)
        if answer is None:
            said = ChatMessage(role="assistant", content=reply.content or "(nothing)")
            answer = _read(await self._complete(*messages, said, ChatMessage(role="user", content=REMINDER)))
        if answer is None:
            shown = reply.content or [call.unparsed or call.args for call in reply.tool_calls]
            raise JudgeFault(f"the answer of {self.model.name} could not be read: {shown!r:.120}")
        return answer

    async def _complete(self, *messages: ChatMessage) -> ModelReply:
        try:
            return await self.model.complete(ModelRequest(messages, (VERDICT_TOOL,), agent="judge"))
        except Exception as error:  # whatever goes wrong with the judge, the team is not to blame
            raise JudgeFault(f"{self.model.name}: {error}") from error

    def _load(self, key: str) -> Answer | None:
        if self._cache is None:
            return None
        try:
            return Answer.model_validate_json((self._cache / f"{key}.json").read_bytes())
        except (OSError, ValidationError):
            return None

    def _save(self, key: str, answer: Answer) -> Answer:
        """Store an answer and return the one that stands: the first, if several workers asked at once."""
        if self._cache is None:
            return answer
        path, content = self._cache / f"{key}.json", json.dumps({"version": CACHE_VERSION, **answer.model_dump()})
        try:
            try:
                write_whole(path, content, overwrite=False)
            except OSError:  # someone was first, or the file is damaged, or this disk has no hard links
                if first := self._load(key):
                    return first
                write_whole(path, content)
        except OSError as error:
            log.warning("judge answer not cached", folder=str(self._cache), error=str(error))
        return answer


def _read(reply: ModelReply) -> Answer | None:
    """The reply's one verdict. Prose is never searched for one, since it may quote the text under judgment."""
    try:
        if reply.tool_calls:
            answers = [Answer.model_validate(call.args) for call in reply.tool_calls]
            return answers[0] if len({answer.verdict for answer in answers}) == 1 else None
        return Answer.model_validate_json(_WRAPPING.sub("", reply.content, count=1).strip().removesuffix("```"))
    except ValidationError:
        return None
