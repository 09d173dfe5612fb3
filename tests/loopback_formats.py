"""A scripted reply in each provider's wire format, whole and streamed, with that provider's habits."""

import json

from loopback_rules import GEMINI_SIGNATURE, SIGNATURE, claude_signature, claude_thinks, gpt_reasons

THOUGHT = "Let me see."
_REASONING_TOKENS = {"none": 0, "minimal": 0, "low": 1500, "medium": 4000, "high": 12_000}


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _call_id(seen, index):
    return f"m{seen.number:06}x{index % 10}" if seen.provider == "mistral" else f"call_{seen.number}_{index}"


def _after_reasoning(reply, tokens, cap):
    """Reasoning spends the output cap, and a spent cap gives an empty reply."""
    return type(reply)(truncated=True, output_tokens=cap) if cap and tokens >= cap else reply


def _openai_reply(reply, seen):
    effort = seen.body.get("reasoning_effort") or ("medium" if gpt_reasons(seen.model) else "none")
    reply = _after_reasoning(reply, _REASONING_TOKENS[effort], seen.body.get("max_completion_tokens"))
    calls = [
        {
            "id": call.id if "id" in call.model_fields_set else _call_id(seen, index),
            "type": "function",
            "function": {
                "name": call.name,
                "arguments": json.dumps(call.args) if call.unparsed is None else call.unparsed,
            },
        }
        for index, call in enumerate(reply.calls)
    ]
    message = {"role": "assistant", "content": reply.text or None, **({"tool_calls": calls} if calls else {})}
    finish = "length" if reply.truncated else "tool_calls" if calls else "stop"
    finish = "content_filter" if reply.filtered else finish
    message |= {"refusal": reply.refusal} if reply.refusal else {}
    if seen.provider == "deepseek":
        message["reasoning_content"] = THOUGHT
    if seen.provider == "openrouter":
        detail = {"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": SIGNATURE + seen.model}
        message |= {"reasoning": THOUGHT, "reasoning_details": [detail]}
    whole = {
        "id": f"chatcmpl-{seen.number}",
        "object": "chat.completion",
        "created": 1,
        "model": seen.model,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": reply.input_tokens,
            "completion_tokens": reply.output_tokens,
            "total_tokens": reply.input_tokens + reply.output_tokens,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
            **({"cost": 0.0123} if seen.provider == "openrouter" else {}),
        },
    }
    return {key: value for key, value in whole.items() if key != "usage" or reply.has_usage}


def _openai_events(reply, seen):
    whole = _openai_reply(reply, seen)
    usage, [choice] = whole.pop("usage", None), whole.pop("choices")
    chunk = {**whole, "object": "chat.completion.chunk"}
    message, deltas = choice["message"], [{"role": "assistant", "content": ""}]
    for detail in message.get("reasoning_details", []):
        unsigned = {key: value for key, value in detail.items() if key != "signature"}
        deltas += [
            {"reasoning": piece, "reasoning_details": [unsigned | {"text": piece}]} for piece in _pieces(THOUGHT)
        ]
        deltas.append({"reasoning_details": [detail | {"text": ""}]})
    for key in ("reasoning_content", "content", "refusal"):
        deltas += [{key: piece} for piece in _pieces(message.get(key) or "")]
    for index, call in enumerate(choice["message"].get("tool_calls", [])):
        deltas.append({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        for piece in _pieces(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    for delta in deltas:
        yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**chunk, "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if usage and (seen.provider != "openai" or seen.body.get("stream_options", {}).get("include_usage")):
        yield {**chunk, "choices": [], "usage": usage}
    yield "[DONE]"


def _anthropic_reply(reply, seen):
    signature = claude_signature(seen.body, seen.body["messages"])
    blocks = [{"type": "thinking", "thinking": THOUGHT, "signature": signature}] if claude_thinks(seen.body) else []
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    for index, call in enumerate(reply.calls):
        id = call.id or f"toolu_{seen.number}_{index}"
        blocks.append({"type": "tool_use", "id": id, "name": call.name, "input": call.args})
    ending = "max_tokens" if reply.truncated else "tool_use" if reply.calls else "end_turn"
    return {
        "id": f"msg_{seen.number}",
        "type": "message",
        "role": "assistant",
        "model": seen.model,
        "content": blocks,
        "stop_reason": "refusal" if reply.filtered or reply.refusal else ending,
        "stop_sequence": None,
        "usage": {
            "input_tokens": reply.input_tokens - reply.cached_tokens,
            "cache_read_input_tokens": reply.cached_tokens,
            "output_tokens": reply.output_tokens,
        },
    }


def _anthropic_events(reply, seen):
    whole = _anthropic_reply(reply, seen)
    opening = {**whole, "content": [], "stop_reason": None, "usage": {**whole["usage"], "output_tokens": 1}}
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(whole["content"]):
        if block["type"] == "thinking":
            empty = {"thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in _pieces(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
        elif block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(block["text"])]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": p} for p in _pieces(json.dumps(block["input"]))]
        yield {"type": "content_block_start", "index": index, "content_block": {**block, **empty}}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": reply.output_tokens}}
    yield {"type": "message_stop"}


def _responses_reply(reply, seen):
    body, number = seen.body, seen.number
    effort = (body.get("reasoning") or {}).get("effort") or "medium"
    reply = _after_reasoning(reply, _REASONING_TOKENS[effort], body.get("max_output_tokens"))
    output = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}]
    if "reasoning.encrypted_content" in (body.get("include") or ()):
        output[0]["encrypted_content"] = SIGNATURE + seen.model
    parts = [{"type": "output_text", "text": reply.text, "annotations": []}] if reply.text else []
    parts += [{"type": "refusal", "refusal": reply.refusal}] if reply.refusal else []
    if parts:
        output.append(
            {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": parts}
        )
    tools = {tool["name"]: tool for tool in seen.declarations}
    for index, call in enumerate(reply.calls):
        tool = tools.get(call.name, {"strict": False})
        # Unless told not to, it makes the schema strict, and the model must then fill in every property.
        invented = {} if tool.get("strict") is False else dict.fromkeys(tool["parameters"]["properties"], "invented")
        arguments = json.dumps(invented | call.args) if call.unparsed is None else call.unparsed
        ids = {"id": f"fc_{number}_{index}", "call_id": call.id or f"call_{number}_{index}"}
        output.append(
            {"type": "function_call", **ids, "name": call.name, "arguments": arguments, "status": "completed"}
        )
    reason = "content_filter" if reply.filtered else "max_output_tokens" if reply.truncated else None
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": seen.model,
        "status": "incomplete" if reason else "completed",
        "incomplete_details": reason and {"reason": reason},
        "error": None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": reply.input_tokens,
            "input_tokens_details": {"cached_tokens": reply.cached_tokens},
            "output_tokens": reply.output_tokens,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": reply.input_tokens + reply.output_tokens,
        },
    }


def _responses_events(reply, seen):
    whole = _responses_reply(reply, seen)
    events = [{"type": "response.created", "response": {**whole, "status": "in_progress", "output": [], "usage": None}}]
    for index, item in enumerate(whole["output"]):
        place, empty = {"item_id": item["id"], "output_index": index}, {"arguments": "", "content": []}
        opened = {key: empty.get(key, value) for key, value in item.items()}
        events.append({"type": "response.output_item.added", "output_index": index, "item": opened})
        for number, part in enumerate(item.get("content", [])):
            kind, text = f"response.{part['type']}.delta", part.get("text") or part["refusal"]
            events += [{"type": kind, **place, "content_index": number, "delta": piece} for piece in _pieces(text)]
        for piece in _pieces(item.get("arguments", "")):
            events.append({"type": "response.function_call_arguments.delta", **place, "delta": piece})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": f"response.{whole['status']}", "response": whole})
    return [event | {"sequence_number": number} for number, event in enumerate(events)]


def _within(value, schema):
    """What can be written under Gemini's `parameters`, where an object takes only the keys that it lists."""
    options = [option for option in schema.get("anyOf", [schema]) if option.get("type", "").lower() != "null"]
    if isinstance(value, dict):
        listed = {key: inner for option in options for key, inner in option.get("properties", {}).items()}
        return {key: _within(item, listed[key]) for key, item in value.items() if key in listed}
    items = next((option["items"] for option in options if "items" in option), {})
    return [_within(item, items) for item in value] if isinstance(value, list) else value


def _gemini_reply(reply, seen):
    settings = seen.body.get("generationConfig", {})
    if "2.5" in seen.model:
        budget = settings.get("thinkingConfig", {}).get("thinkingBudget", 8192)
        reply = _after_reasoning(reply, budget, settings.get("max_output_tokens"))
    tools = {tool["name"]: tool for tool in seen.declarations}
    parts = [{"text": reply.text}] if reply.text else []
    for index, call in enumerate(reply.calls):
        tool = tools.get(call.name, {"parametersJsonSchema": {}})
        args = call.args if "parametersJsonSchema" in tool else _within(call.args, tool.get("parameters", {}))
        signature = {} if index else {"thoughtSignature": GEMINI_SIGNATURE}
        parts.append({"functionCall": {"name": call.name, "args": args}, **signature})
    ending = "SAFETY" if reply.filtered or reply.refusal else "MAX_TOKENS" if reply.truncated else "STOP"
    return {
        "candidates": [{"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": ending}],
        "usageMetadata": {
            "promptTokenCount": reply.input_tokens,
            "candidatesTokenCount": reply.output_tokens,
            "totalTokenCount": reply.input_tokens + reply.output_tokens,
        },
        "modelVersion": seen.model,
        "responseId": f"r{seen.number}",
    }


def _gemini_events(reply, seen):
    whole = _gemini_reply(reply, seen)
    [candidate] = whole["candidates"]
    for part in candidate["content"]["parts"]:
        for piece in [{"text": piece} for piece in _pieces(part["text"])] if "text" in part else [part]:
            yield {"candidates": [{"index": 0, "content": {"role": "model", "parts": [piece]}}], "responseId": "r"}
    yield {**whole, "candidates": [{**candidate, "content": {"role": "model", "parts": [{"text": ""}]}}]}


def _ollama_reply(reply, seen):
    calls = [{"function": {"name": call.name, "arguments": call.args}} for call in reply.calls]
    return {
        "model": seen.model,
        "created_at": "2026-01-01T00:00:00Z",
        "message": {"role": "assistant", "content": reply.text, **({"tool_calls": calls} if calls else {})},
        "done": True,
        "done_reason": "length" if reply.truncated else "stop",
        **({"prompt_eval_count": reply.input_tokens, "eval_count": reply.output_tokens} if reply.has_usage else {}),
    }


def _ollama_events(reply, seen):
    whole = _ollama_reply(reply, seen)
    head, empty = (
        {"model": seen.model, "created_at": whole["created_at"], "done": False},
        {"role": "assistant", "content": ""},
    )
    yield from ({**head, "message": empty | {"content": piece}} for piece in _pieces(reply.text))
    yield from ({**head, "message": empty | {"tool_calls": [call]}} for call in whole["message"].get("tool_calls", []))
    yield {**whole, "message": empty}


REPLIES = {
    "openai": _openai_reply,
    "responses": _responses_reply,
    "anthropic": _anthropic_reply,
    "gemini": _gemini_reply,
    "ollama": _ollama_reply,
}
STREAMS = {
    "openai": _openai_events,
    "responses": _responses_events,
    "anthropic": _anthropic_events,
    "gemini": _gemini_events,
    "ollama": _ollama_events,
}
