"""Turns any conversation into one that every provider accepts, whichever models took part in it."""

import re
from collections import defaultdict, deque
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy
from hashlib import sha256

from ...protocols.base import JsonObject, to_json
from ...protocols.model import ChatMessage, Tool, ToolCall
from ..calls import short_id, valid_text
from .attachments import attachment_parts
from .schemas import portable_schema

THINKING_FIELDS = ("thinking_blocks", "reasoning_content", "reasoning_items", "reasoning_details")
PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_PORTABLE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,63}")
_GO_ON = "Go on."
_NO_RESULT = "(no result)"


def wire_name(name: str) -> str:
    """A tool's name, or a stable alias if some provider would refuse it."""
    if _PORTABLE_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name).lstrip("0123456789_-") or "tool"
    return f"{stem[:55]}_{sha256(ascii(name).encode()).hexdigest()[:8]}"


def wire_tools(tools: Sequence[Tool]) -> list[JsonObject]:
    wire: list[JsonObject] = []
    for tool in tools:
        parameters, rest = portable_schema(tool.parameters)
        description = "\n".join(filter(None, [valid_text(tool.description), rest]))
        function = {"name": wire_name(tool.name), "description": description, "parameters": parameters}
        wire.append({"type": "function", "function": function})
    return wire


def wire_messages(messages: Sequence[ChatMessage], model: str, media: Collection[str] = ()) -> list[JsonObject]:
    """Roles alternate, a user speaks first and last, and each tool call has a unique id and one result right after.

    `media` has the types of attachment that the model can take.
    """
    wire: list[JsonObject] = []
    for message in _paired(messages, model, media):
        if message["role"] == "system" and wire and wire[-1]["role"] != "system":
            message["role"] = "user"
        if message["role"] == "assistant" and (not wire or wire[-1]["role"] == "system"):
            wire.append({"role": "user", "content": _GO_ON})
        if wire and wire[-1]["role"] == message["role"] != "tool":
            message["content"] = _joined(wire.pop()["content"], message["content"])
        wire.append(message)
    if not wire or wire[-1]["role"] in ("system", "assistant"):
        wire.append({"role": "user", "content": _GO_ON})
    return wire


def _parts(content: str | list[JsonObject] | None) -> list[JsonObject]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}] if content else []


def _joined(*contents: str | list[JsonObject] | None) -> str | list[JsonObject]:
    """Plain text wherever that will do, since not every server takes a list of parts."""
    parts = [part for content in contents for part in _parts(content)]
    return "\n\n".join(part["text"] for part in parts) if all(part["type"] == "text" for part in parts) else parts


def _attached(message: ChatMessage, media: Collection[str], source: str | None = None) -> Iterator[JsonObject]:
    for attachment in message.attachments:
        yield {"role": "user", "content": _joined(attachment_parts(attachment, media, source))}


def _paired(messages: Sequence[ChatMessage], model: str, media: Collection[str]) -> Iterator[JsonObject]:
    results = _find_results(messages)
    claimed = set(results.values())
    used_ids: set[str] = set()
    for position, message in enumerate(messages):
        text = valid_text(message.content) if message.content.strip() else ""
        if message.role == "tool":
            if position not in claimed:  # its call was trimmed away
                yield {"role": "user", "content": f"Result of an earlier tool call (data):\n{text}"}
                yield from _attached(message, media, "an earlier call")
        elif message.role == "assistant" and (text or message.tool_calls):
            if note := _lost_note(messages, position, model):
                yield {"role": "user", "content": valid_text(note)}
            yield (spoken := _assistant(message, text, model, used_ids))
            attached: list[JsonObject] = []  # after all the results: few providers take files inside one
            for index, call in enumerate(spoken.get("tool_calls", ())):
                content = ""
                if (place := results.get((position, index))) is not None:
                    content = messages[place].content
                    attached += _attached(messages[place], media, call["function"]["name"])
                content = valid_text(content) if content.strip() else _NO_RESULT
                yield {"role": "tool", "tool_call_id": call["id"], "content": content}
            yield from attached
        else:
            if text:
                yield {"role": message.role, "content": text}
            yield from _attached(message, media)


def _lost_note(messages: Sequence[ChatMessage], position: int, model: str) -> str | None:
    """The message that a reply's thinking is bound to, if it was sent for that call alone and never stored."""
    data = messages[position].provider_data or {}
    note = data.get("after") if data.get("model") == model else None
    return note if note and all(earlier.content != note for earlier in reversed(messages[:position])) else None


def _find_results(messages: Sequence[ChatMessage]) -> dict[tuple[int, int], int]:
    """Where each call's result stands, by the call's message and its index there. A reused id means the later call."""
    results: dict[tuple[int, int], int] = {}
    waiting: dict[str, deque[tuple[int, int]]] = {}
    for position, message in enumerate(messages):
        if message.role == "assistant":
            calls: dict[str, deque[tuple[int, int]]] = defaultdict(deque)
            for index, call in enumerate(message.tool_calls):
                calls[call.id].append((position, index))
            waiting.update(calls)
        elif message.role == "tool" and (places := waiting.get(message.tool_call_id or "")):
            results[places.popleft()] = position
    return results


def _assistant(message: ChatMessage, text: str, model: str, used_ids: set[str]) -> JsonObject:
    data = message.provider_data or {}
    own = data if data.get("model") == model else {}
    spoken: JsonObject = {**deepcopy(own.get("message", {})), "role": "assistant", "content": text or None}
    for call in message.tool_calls:
        # A model's own ids go back untouched, since one may hold a signature.
        call_id = call.id if (own and call.id) or PORTABLE_ID.fullmatch(call.id) else short_id(call.id)
        while call_id in used_ids:
            call_id = short_id(call_id, len(used_ids))
        used_ids.add(call_id)
        spoken.setdefault("tool_calls", []).append({**own.get("calls", {}).get(call.id, {}), **_call(call, call_id)})
    return spoken


def _call(call: ToolCall, call_id: str) -> JsonObject:
    # Unparsed arguments go back as `{}`: many servers refuse a history with broken JSON in it.
    function = {"name": wire_name(call.name), "arguments": valid_text(to_json(call.args))}
    return {"id": call_id, "type": "function", "function": function}


def may_start_thinking(wire: Sequence[JsonObject]) -> bool:
    """Claude's budgeted thinking can't be switched on inside a tool loop that began without it."""
    opening: JsonObject | None = None
    for before, message in zip([{"role": "user"}, *wire], wire, strict=False):
        if message["role"] == "assistant":
            opening = opening or message
        elif message["role"] == "user" and before["role"] != "tool":
            opening = None
    return opening is None or bool(opening.get("thinking_blocks"))


def drop_thinking(wire: Sequence[JsonObject]) -> None:
    for message in wire:
        for key in THINKING_FIELDS:
            message.pop(key, None)


def mark_for_cache(wire: Sequence[JsonObject]) -> None:
    """Mark the system prompt (which covers the tools before it), the previous prompt's end, and this one's."""
    replies = [position for position, message in enumerate(wire) if message["role"] == "assistant"]
    places = {len(wire) - 1, *(position - 1 for position in replies[-1:])}
    if wire[0]["role"] == "system":
        places.add(0)
    for place in places:
        message, marker = wire[place], {"cache_control": {"type": "ephemeral"}}
        if message["role"] == "tool":
            message.update(marker)
        else:
            *rest, last = _parts(message["content"])
            message["content"] = [*rest, last | marker]
