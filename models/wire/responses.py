"""OpenAI's Responses API, to and from the chat format.

LiteLLM has a bridge of its own, which loses a refusal and doesn't say when it sends.
"""

from collections.abc import Callable, Iterator

from ...protocols.base import JsonObject
from .streams import Answer, ReportedError

_KEPT = ("temperature", "top_p", "parallel_tool_calls", "stream", "include")
_FEWEST_TOKENS = 16
_FINISH_REASONS = {"max_output_tokens": "length", "content_filter": "content_filter"}


def as_responses(chat: JsonObject) -> JsonObject:
    body = {key: chat[key] for key in _KEPT if key in chat}
    messages: list[JsonObject] = chat["messages"]
    if messages[0]["role"] == "system":
        body["instructions"], messages = messages[0]["content"], messages[1:]
    body["input"] = [item for message in messages for item in _items(message)]
    if tools := chat.get("tools"):
        # Unless `strict` is false, the model has to fill in every optional field.
        body["tools"] = [{"type": "function", **tool["function"], "strict": False} for tool in tools]
    if cap := chat.get("max_completion_tokens") or chat.get("max_tokens"):
        body["max_output_tokens"] = max(cap, _FEWEST_TOKENS)
    if effort := chat.get("reasoning_effort"):
        body["reasoning"] = {"effort": effort}
    return body


def _items(message: JsonObject) -> Iterator[JsonObject]:
    content: str | list[JsonObject] | None = message["content"]
    if message["role"] == "tool":
        yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        return
    for item in message.get("reasoning_items", ()):
        # Never by id, which an account that stores no responses can't look up.
        if secret := item.get("encrypted_content"):
            yield {"type": "reasoning", "summary": item.get("summary", []), "encrypted_content": secret}
    if content:
        yield {"role": message["role"], "content": content if isinstance(content, str) else list(map(_part, content))}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _part(part: JsonObject) -> JsonObject:
    if part["type"] == "image_url":
        return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
    return {"type": "input_file", **part["file"]} if part["type"] == "file" else {**part, "type": "input_text"}


def read_response(response: JsonObject) -> Answer:
    if error := response.get("error"):
        raise ReportedError(error)
    output: list[JsonObject] = response["output"]
    parts = [part for item in output if item["type"] == "message" for part in item["content"]]
    message: JsonObject = {
        "content": "".join(part.get("text") or "" for part in parts),
        "refusal": "".join(part.get("refusal") or "" for part in parts),
        "reasoning_items": [
            {"type": "reasoning", "summary": item.get("summary") or [], "encrypted_content": item["encrypted_content"]}
            for item in output
            if item.get("encrypted_content")
        ],
        "tool_calls": [
            {"id": item.get("call_id"), "function": {"name": item["name"], "arguments": item.get("arguments")}}
            for item in output
            if item["type"] == "function_call"
        ],
    }
    used: JsonObject = response.get("usage") or {}
    usage = (
        used
        if "prompt_tokens" in used
        else {  # LiteLLM may have rewritten it already
            "prompt_tokens": used.get("input_tokens"),
            "completion_tokens": used.get("output_tokens"),
            "prompt_tokens_details": used.get("input_tokens_details"),
        }
    )
    incomplete: JsonObject = response.get("incomplete_details") or {}
    return Answer(message, _FINISH_REASONS.get(incomplete.get("reason", ""), "stop"), usage)


class ResponseAssembler:
    """The last event of a stream holds the whole response."""

    def __init__(self, hear: Callable[[str], None]) -> None:
        self.answer = Answer()
        self._hear = hear

    def add(self, event: JsonObject) -> None:
        match event.get("type"):
            case "response.output_text.delta":
                self._hear(event["delta"])
            case "response.completed" | "response.incomplete" | "response.failed":
                self.answer = read_response(event["response"])
            case "error":
                raise ReportedError(event.get("error") or event)
            case _:
                pass
