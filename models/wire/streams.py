"""Puts a streamed reply together, so that it reads as the unstreamed one would."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...protocols.base import Json, JsonObject, to_json
from ..calls import parse_arguments

_JOINED = ("content", "refusal", "reasoning_content", "reasoning")
_JOINED_IN_DETAILS = ("text", "summary")


class ReportedError(Exception):
    """An error that a server put inside an answer whose status was 200."""

    def __init__(self, error: JsonObject | str) -> None:
        super().__init__(to_json(error))
        self.code = error.get("code") if isinstance(error, dict) else None


@dataclass
class Answer:
    """A provider's reply in OpenAI's chat format, however it arrived."""

    message: JsonObject = field(default_factory=dict[str, Json])
    finish_reason: str | None = None
    usage: JsonObject | None = None
    listed_cost: float | None = None
    """By LiteLLM's table, where LiteLLM carried the call."""
    detail: str | None = None
    """The provider's own word for why the reply ended."""

    @classmethod
    def of(cls, completion: JsonObject) -> "Answer":
        choice = completion["choices"][0]
        answer = cls(choice["message"], usage=completion.get("usage"))
        answer.note_ending(choice)
        return answer

    def note_ending(self, choice: JsonObject) -> None:
        native: JsonObject = choice.get("provider_specific_fields") or choice
        self.finish_reason = choice.get("finish_reason") or self.finish_reason
        if choice.get("error") or self.finish_reason == "error":  # OpenRouter, when its provider fails midway
            raise ReportedError(choice.get("error") or "the reply ended in an error")
        self.detail = native.get("native_finish_reason") or self.detail


def text_of(content: Json) -> str:
    """Some servers give a message's text as a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    return "".join(part["text"] for part in content if part.get("type") == "text")


class Assembler:
    def __init__(self, hear: Callable[[str], None]) -> None:
        self.answer = Answer()
        self._hear = hear
        self._open_calls: dict[Json, JsonObject] = {}  # by index

    def add(self, chunk: JsonObject) -> None:
        answer, message = self.answer, self.answer.message
        answer.usage = chunk.get("usage") or answer.usage
        for choice in (chunk.get("choices") or ())[:1]:
            answer.note_ending(choice)
            delta: JsonObject = choice.get("delta") or {}
            for key in _JOINED:
                if piece := text_of(delta.get(key)):
                    message[key] = message.get(key, "") + piece
                    if key == "content":
                        self._hear(piece)
            for part in delta.get("tool_calls") or ():
                self._add_to_call(part)
            for part in delta.get("reasoning_details") or ():
                self._add_to_details(part)

    def _add_to_call(self, part: JsonObject) -> None:
        function: JsonObject = part.get("function") or {}
        call = self._open_calls.get(index := part.get("index"))
        if call is None or _starts_another(call, part.get("id"), function):
            call = self._open_calls[index] = {"function": {"name": "", "arguments": ""}}
            self.answer.message.setdefault("tool_calls", []).append(call)
        call.update({key: value for key, value in part.items() if value and not call.get(key)})
        own, piece = call["function"], function.get("arguments") or ""
        own["name"] = own["name"] or function.get("name") or ""
        own["arguments"] = own["arguments"] + piece if isinstance(piece, str) else piece

    def _add_to_details(self, part: JsonObject) -> None:
        details: list[JsonObject] = self.answer.message.setdefault("reasoning_details", [])
        last = details[-1] if details else {}
        if "data" in part or (last.get("type"), last.get("index")) != (part.get("type"), part.get("index")):
            details.append(dict(part))
            return
        for key, value in part.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in _JOINED_IN_DETAILS else value


def _starts_another(call: JsonObject, call_id: str | None, function: JsonObject) -> bool:
    """Some servers give every call the same index, or none, and some repeat the name and id with each piece."""
    name, so_far = function.get("name"), call["function"]
    if not (name and so_far["name"]):
        return False
    if name != so_far["name"] or (call_id and call.get("id") and call_id != call["id"]):
        return True
    arguments = so_far["arguments"]
    is_whole = not isinstance(arguments, str) or (
        arguments.rstrip().endswith("}") and parse_arguments(arguments) is not None
    )
    return is_whole and bool(function.get("arguments") or not call_id)
