"""Reads a provider's answer: its text, calls, refusal and usage."""

import json
import math
import re
from collections.abc import Mapping

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.model import ModelReply, ModelRequest, Tool, ToolCall, Usage
from ..calls import parse_arguments, valid_text, with_unique_ids
from ..catalog import price
from ..spec import ModelSpec
from .history import PORTABLE_ID, THINKING_FIELDS, wire_name
from .rules import Target, rules_for
from .streams import Answer, text_of
from .text import calls_in_text, split_thinking

_BYTES_PER_TOKEN = 3  # JSON is dense, and an estimate that is too low would let a spending cap slip
_TOKENS_PER_ATTACHMENT = 1500
_LONGEST_NOTE = 300
_LONG_PROMPT_RATE = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


def tools_by_wire_name(request: ModelRequest) -> dict[str, Tool]:
    return {wire_name(tool.name): tool for tool in request.tools}


def read_reply(answer: Answer, spec: ModelSpec, target: Target, request: ModelRequest) -> ModelReply:
    message, truncated = answer.message, answer.finish_reason == "length" or answer.detail == "MAX_TOKENS"
    specific: JsonObject = message.get("provider_specific_fields") or {}
    message = {key: specific[key] for key in ("refusal", "reasoning_details") if specific.get(key)} | {
        key: value for key, value in message.items() if value
    }
    usage = _usage(answer, spec, target, request)
    if refusal := _refusal(message, answer):
        return ModelReply(refusal=valid_text(refusal), usage=usage)
    thoughts, content = split_thinking(valid_text(text_of(message.get("content"))))
    if thoughts := message.get("reasoning_content") or message.get("reasoning") or thoughts:
        message["reasoning_content"], content = thoughts, content.lstrip()
    written: list[JsonObject] = message.get("tool_calls", [])
    tools = tools_by_wire_name(request)
    read = [_read_call(call, tools, cut=truncated and call is written[-1]) for call in written]
    if not (read or truncated):
        content, read = calls_in_text(content, tools, request.messages)
    calls = with_unique_ids(read, request.messages, spec.name)
    data = _provider_data(message, calls, spec.name)
    if data and (note := _closing_note(target, request)):
        data["after"] = note
    return ModelReply(content=content, tool_calls=calls, usage=usage, truncated=truncated, provider_data=data)


def _refusal(message: JsonObject, answer: Answer) -> str | None:
    if refusal := message.get("refusal"):
        return str(refusal)
    if answer.finish_reason != "content_filter":
        return None
    cause = f" ({answer.detail})" if answer.detail not in (None, "content_filter") else ""
    return f"The provider's content filter stopped the reply{cause}."


def _read_call(call: JsonObject, tools: Mapping[str, Tool], *, cut: bool) -> ToolCall:
    name, arguments = valid_text(call["function"].get("name") or ""), call["function"].get("arguments") or ""
    text = valid_text(arguments) if isinstance(arguments, str) else json.dumps(arguments)
    # Arguments that the token cap cut short can look whole, and be only half of a write.
    args = None if cut else parse_arguments(text)
    return ToolCall(
        id=valid_text(str(call.get("id") or "")),
        name=tools[name].name if name in tools else name,
        args=args or {},
        unparsed=text if args is None else None,
    )


def _provider_data(message: JsonObject, calls: tuple[ToolCall, ...], model: str) -> JsonObject | None:
    kept = {key: message[key] for key in THINKING_FIELDS if key in message}
    specific: JsonObject = message.get("provider_specific_fields", {})
    if signatures := {key: value for key, value in specific.items() if value and key.startswith("thought")}:
        kept["provider_specific_fields"] = signatures
    per_call = {
        call.id: extras
        for call, written in zip(calls, message.get("tool_calls", []), strict=False)
        if (extras := {key: written[key] for key in ("provider_specific_fields", "extra_content") if written.get(key)})
    }
    if kept or per_call or not all(PORTABLE_ID.fullmatch(call.id) for call in calls):
        return {"model": model, "message": kept, "calls": per_call}
    return None


def _closing_note(target: Target, request: ModelRequest) -> str | None:
    """A short last message may be a note for this call alone, which the reply's thinking is then bound to."""
    if not (request.messages and any(rules.binds_thinking() for rules in rules_for(target))):
        return None
    last = request.messages[-1]
    return last.content if last.role == "user" and len(last.content) <= _LONGEST_NOTE else None


def _count(value: Json) -> int:
    return int(value) if isinstance(value, int | float) and 0 < value < math.inf else 0


def _usage(answer: Answer, spec: ModelSpec, target: Target, request: ModelRequest) -> Usage:
    usage = answer.usage or {}
    details: JsonObject = usage.get("prompt_tokens_details") or {}
    read, written = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
    cached = min(read, _count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")))
    said = _said(answer.message)
    if estimated := not read or bool(said and not written):
        read, written = read or _prompt_tokens(request), written or _tokens(said)
    cost = None
    if spec.input_price is None and spec.output_price is None:
        if isinstance(usage.get("cost"), int | float) and any(rules.reports_cost() for rules in rules_for(target)):
            cost = float(usage["cost"])
        elif price(spec):
            cost = (not estimated and answer.listed_cost) or _listed_cost(target.entry.facts, read, cached, written)
    elif prices := price(spec):
        cost = (read * prices[0] + written * prices[1]) / 1e6
    return Usage(input_tokens=read, output_tokens=written, cached_tokens=cached, cost=cost, estimated=estimated)


def _listed_cost(facts: JsonObject, read: int, cached: int, written: int) -> float:
    tiers = [(int(found[2]), found[1]) for key in facts if (found := _LONG_PROMPT_RATE.fullmatch(key))]
    _, tier = max(((start, name) for start, name in tiers if read > start * 1000), default=(0, ""))
    reading, caching, writing = (
        facts.get(key + tier) or facts.get(key) or facts["input_cost_per_token"]
        for key in ("input_cost_per_token", "cache_read_input_token_cost", "output_cost_per_token")
    )
    return (read - cached) * reading + cached * caching + written * writing


def _said(message: JsonObject) -> str:
    thoughts, content = split_thinking(text_of(message.get("content")))
    functions: list[JsonObject] = [call["function"] for call in message.get("tool_calls") or ()]
    calls = "".join(f"{function.get('name')}{function.get('arguments') or ''}" for function in functions)
    return f"{message.get('reasoning_content') or message.get('reasoning') or thoughts}{content.lstrip()}{calls}"


def _prompt_tokens(request: ModelRequest) -> int:
    tools = [(tool.name, tool.description, tool.parameters) for tool in request.tools]
    messages = [(each.content, [(call.name, call.args) for call in each.tool_calls]) for each in request.messages]
    attachments = sum(len(message.attachments) for message in request.messages)
    return _tokens(to_json([tools, messages])) + attachments * _TOKENS_PER_ATTACHMENT


def _tokens(text: str) -> int:
    return -(-len(text.encode(errors="replace")) // _BYTES_PER_TOKEN)
