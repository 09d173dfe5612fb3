"""Requests that each provider is known to refuse. Written from their published rules, not from live calls."""

import base64
import json
import re
from hashlib import sha256
from itertools import pairwise

SIGNATURE = "signed-by-"
GEMINI_SIGNATURE = base64.b64encode(b"signed by a Gemini stand-in, at some length").decode()
SHUT_DOWN = {"gpt-4-turbo", "claude-3-opus-20240229", "gemini-2.0-flash", "deepseek-reasoner"}

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_OPENAI_KEYS = {"role", "content", "name", "tool_calls", "tool_call_id", "refusal"}


class Refused(Exception):
    status = 404


def _check_model(body):
    if body["model"] in SHUT_DOWN:
        raise Refused(f"The model {body['model']} does not exist")


def _gpt_version(model):
    found = re.match(r"gpt-(\d)(?:\.(\d+))?", model)
    return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


def gpt_reasons(model):
    """Unasked."""
    return _gpt_version(model) >= (5, 5) or _gpt_version(model) == (5, 0) or bool(re.match(r"o\d", model))


def _schemas(schema):
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            named = key in ("properties", "$defs", "definitions")
            for inner in value.values() if named else value if isinstance(value, list) else [value]:
                yield from () if key in ("default", "examples", "enum", "const") else _schemas(inner)


def _root_problems(name, schema):
    if schema.get("type") != "object" or {"anyOf", "oneOf", "allOf"} & set(schema):
        yield f"{name}: the schema's root must be an object, with no anyOf, oneOf or allOf"


def _openai_tool(tool):
    if not _NAME.fullmatch(tool["name"]):
        yield f"bad tool name {tool['name']!r}"
    yield from _root_problems(tool["name"], tool["parameters"])
    for node in _schemas(tool["parameters"]):
        if "array" in str(node.get("type")) and not isinstance(node.get("items"), dict):
            yield f"{tool['name']}: array schema missing items"


def openai_problems(body, headers=None):
    yield from _openai_settings(body)
    yield from _chat_history(body)


def _chat_history(body, also=()):
    waiting, used = set(), set()
    for number, message in enumerate(body["messages"]):
        place, calls = f"messages[{number}]", message.get("tool_calls")
        if extra := set(message) - _OPENAI_KEYS - set(also):
            yield f"{place}: unknown fields {sorted(extra)}"
        parts = message["content"] if isinstance(message.get("content"), list) else []
        if message["role"] != "user" and any(part["type"] != "text" for part in parts):
            yield f"{place}: only a user message may hold images and files"
        if calls == [] or (message.get("content") is None and not calls):
            yield f"{place}: needs content or tool calls"
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                yield f"{place}: a tool message must answer a call of the assistant message before it"
            waiting.discard(message["tool_call_id"])
        elif waiting:
            yield f"{place}: tool calls {sorted(waiting)} have no answer"
        for call in calls or []:
            if not 0 < len(call["id"]) <= 40 or call["id"] in used:
                yield f"{place}: call id {call['id']!r} is empty, too long or used twice"
            if set(call) != {"id", "type", "function"} or not _NAME.fullmatch(call["function"]["name"]):
                yield f"{place}: malformed call {call}"
            json.loads(call["function"]["arguments"])  # OpenAI lets broken JSON by; vLLM and llama.cpp don't
            waiting.add(call["id"])
            used.add(call["id"])
    if waiting:
        yield f"tool calls {sorted(waiting)} have no answer"


def _openai_settings(body):
    _check_model(body)
    version, effort = _gpt_version(body["model"]), body.get("reasoning_effort")
    reasons = version >= (5, 0) or gpt_reasons(body["model"])
    if body.get("tools") and effort != "none" and (version >= (5, 6) or (version >= (5, 4) and effort)):
        yield "function tools with reasoning need /v1/responses"
    if version > (0, 0) and len(body.get("tools", [])) > 128:
        yield "at most 128 tools"
    if "reasoning_effort" in body and body["model"].startswith("gpt-4"):
        yield "unrecognized argument: reasoning_effort"
    if body.get("reasoning_effort") == "minimal" and body["model"].startswith(("o1", "o3", "o4", "gpt-5.")):
        yield "this model has no minimal reasoning effort"
    thinks = effort not in (None, "none") or gpt_reasons(body["model"])
    if (reasons and "max_tokens" in body) or (
        reasons and thinks and ("top_p" in body or body.get("temperature", 1) != 1)
    ):
        yield "reasoning models take no max_tokens, top_p or temperature"
    if body.get("tools") == [] or ("parallel_tool_calls" in body and "tools" not in body):
        yield "tools can't be empty, and parallel_tool_calls needs them"
    if "thinking" in body or '"cache_control":' in json.dumps(body):
        yield "unknown parameter: thinking or cache_control"
    for tool in body.get("tools", []):
        yield from _openai_tool(tool["function"])


def responses_problems(body, headers=None):
    """As for an account that stores no responses."""
    _check_model(body)
    if extra := set(body) & {"messages", "max_tokens", "max_completion_tokens", "reasoning_effort", "extra_body"}:
        yield f"unknown parameters {sorted(extra)}"
    if "top_p" in body or body.get("temperature", 1) != 1:
        yield "a model that reasons takes no temperature or top_p"
    for tool in body.get("tools", []):
        yield from _openai_tool(tool)
    waiting = set()
    for number, item in enumerate(body["input"]):
        if item.get("type") == "reasoning" and item.get("encrypted_content") != SIGNATURE + body["model"]:
            yield f"input[{number}]: reasoning that isn't stored needs its own encrypted_content"
        if item.get("type") == "function_call":
            if len(item["call_id"]) > 64:
                yield f"input[{number}]: call_id is too long"
            waiting.add(item["call_id"])
        if item.get("type") == "function_call_output":
            if item["call_id"] not in waiting:
                yield f"input[{number}]: no call {item['call_id']}"
            waiting.discard(item["call_id"])
    if waiting:
        yield f"no output for the calls {sorted(waiting)}"


def deepseek_problems(body, headers=None):
    _check_model(body)
    yield from _chat_history(body, also=["reasoning_content"])
    for number, message in enumerate(body["messages"]):
        if body.get("tools") and message["role"] == "assistant" and not message.get("reasoning_content"):
            yield f"messages[{number}]: the reasoning_content must be passed back"
        if isinstance(message.get("content"), list) and any(part["type"] != "text" for part in message["content"]):
            yield f"messages[{number}]: only text is supported"


def mistral_problems(body, headers=None):
    """As for its tokenizers up to v11."""
    yield from _chat_history(body)
    roles = [message["role"] for message in body["messages"]]
    if ("tool", "user") in pairwise(roles) or roles[-1] not in ("user", "tool"):
        yield "unexpected role 'user' after role 'tool', or the last role is not user or tool"
    for message in body["messages"]:
        for call in message.get("tool_calls") or []:
            if not re.fullmatch("[A-Za-z0-9]{9}", call["id"]):
                yield f"tool call id was {call['id']} but must be a-z, A-Z, 0-9, with a length of 9"


def openrouter_problems(body, headers=None):
    yield from _chat_history(body, also=["reasoning_content", "reasoning_details", "cache_control"])
    for message in body["messages"]:
        for detail in message.get("reasoning_details", []):
            if detail.get("signature") != SIGNATURE + body["model"] or not detail.get("text"):
                yield "invalid signature in reasoning_details"
        if message.get("reasoning_content") and not message.get("reasoning_details"):
            yield "the reasoning is lost without its reasoning_details"


def gemini_problems(body, headers=None):
    _check_model(body)
    for group in body.get("tools", []):
        for tool in group.get("function_declarations", []):
            for node in _schemas(tool.get("parameters", {})):
                if node.get("properties") == {} or {"$ref", "additionalProperties", "prefixItems"} & set(node):
                    yield f"{tool['name']}: `parameters` can't hold {node}"
                if str(node.get("type")).lower() == "array" and "items" not in node:
                    yield f"{tool['name']}: an array needs items"
    turns = body["contents"]

    def count(turn, kind):
        return sum(kind in part for part in turn["parts"])

    for before, turn in pairwise([{"parts": []}, *turns, {"parts": []}]):
        if count(before, "function_call") != count(turn, "function_response"):
            yield "each function call needs one response, in the next turn"
    spoke = max((n for n, turn in enumerate(turns) if turn.get("role") != "model" and count(turn, "text")), default=0)
    skip = base64.b64encode(b"skip_thought_signature_validator").decode()
    for number, turn in enumerate(turns):
        calls = [part for part in turn["parts"] if "function_call" in part]
        signature = calls[0].get("thoughtSignature") if calls else skip
        needs_one = number > spoke and "gemini-3" in body["model"]
        if signature not in (GEMINI_SIGNATURE, skip, "skip_thought_signature_validator") and (signature or needs_one):
            yield f"contents[{number}]: a function call is missing its thought signature"


def ollama_problems(body, headers=None):
    """The real server cuts such a prompt and says nothing."""
    texts = [{**message, "images": None} for message in body["messages"]]
    if len(json.dumps([texts, body.get("tools")])) / 4 > body.get("options", {}).get("num_ctx", 4096):
        yield "the prompt is longer than num_ctx"
    for message in body["messages"]:
        if any(not isinstance(call["function"]["arguments"], dict) for call in message.get("tool_calls", [])):
            yield "a call's arguments must be an object"


def _binds(model):
    return bool(re.match(r"claude-((opus|sonnet|haiku)-5-5|(fable|mythos)-5-[1-9])", model))


def claude_thinks(body):
    return body.get("thinking", {}).get("type") in ("enabled", "adaptive") or _binds(body["model"])


def claude_signature(body, before):
    """The newer models sign the system prompt, the tools and the messages that came before, too."""
    if not _binds(body["model"]):
        return SIGNATURE + body["model"]
    turns = [(role, [block for block in blocks if block["type"] != "thinking"]) for role, blocks in _turns(before)]
    prefix = json.dumps([body.get("system"), body.get("tools"), turns], sort_keys=True)
    prefix = re.sub(r'"cache_control": \{[^}]*\}, ', "", prefix)
    return f"{SIGNATURE}{body['model']}@{sha256(prefix.encode()).hexdigest()[:16]}"


def unbound_blocks(body):
    """How many thinking blocks stand after another prefix than the one that produced them."""
    return sum(
        block["type"] == "thinking" and block["signature"] != claude_signature(body, body["messages"][:number])
        for number, message in enumerate(body["messages"])
        if isinstance(message["content"], list)
        for block in message["content"]
    )


def anthropic_problems(body, headers=None):
    _check_model(body)
    binding = body.get("thinking", {}).get("block_binding")
    if binding and "thinking-binding-controls-2026-08-01" not in (headers or {}).get("anthropic-beta", ""):
        yield "block_binding needs its beta header"
    if binding != {"prefix_mismatch_behavior": "drop_block"} and unbound_blocks(body):
        yield "a thinking block is bound to a different conversation"
    for tool in body.get("tools", []):
        yield from _root_problems(tool["name"], tool["input_schema"])
    turns = _turns(body["messages"])
    if not turns or turns[0][0] != "user" or turns[-1][0] != "user":
        yield "the conversation must start and end with a user message"
    if json.dumps(body).count('"cache_control":') > 4:
        yield "at most 4 blocks may have cache_control"
    if "temperature" in body and "top_p" in body:
        yield "temperature and top_p can't both be given"
    if "tool_choice" in body and not body.get("tools"):
        yield "tool_choice needs tools"
    yield from _anthropic_thinking(body, turns)
    waiting, used = [], set()
    for number, (_, blocks) in enumerate(turns):
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if sorted(results) != sorted(waiting) or any(b["type"] != "tool_result" for b in blocks[: len(results)]):
            yield f"turn {number}: must start with one tool_result for each of {waiting}, and has {results}"
        if not blocks or any(block["type"] == "text" and not block["text"].strip() for block in blocks):
            yield f"turn {number}: text can't be empty"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for block in blocks:
            if block["type"] == "thinking" and block["signature"].partition("@")[0] != SIGNATURE + body["model"]:
                yield f"turn {number}: invalid signature in thinking block"
            if block["type"] == "tool_use":
                if not re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]) or block["id"] in used:
                    yield f"turn {number}: tool_use id {block['id']!r} is malformed or used twice"
                if not isinstance(block["input"], dict) or not _NAME.fullmatch(block["name"]):
                    yield f"turn {number}: malformed tool_use {block}"
                used.add(block["id"])


def _anthropic_thinking(body, turns):
    thinking = body.get("thinking", {})
    if not claude_thinks(body):
        return
    if body.get("temperature", 1) != 1 or body.get("top_p", 1) < 0.95:
        yield "thinking rules out temperature and a low top_p"
    if thinking.get("type") != "enabled":
        return
    if not 1024 <= thinking["budget_tokens"] < body["max_tokens"]:
        yield "budget_tokens must be at least 1024 and below max_tokens"
    # A tool loop is one assistant turn, and it has to open with thinking.
    opening = None
    for role, blocks in turns:
        if role == "assistant":
            opening = opening or blocks[0]["type"]
        elif not any(block["type"] == "tool_result" for block in blocks):
            opening = None
    if opening not in (None, "thinking", "redacted_thinking"):
        yield "with thinking enabled, the final assistant turn must start with a thinking block"


def _turns(messages):
    """Consecutive messages of one role are one turn."""
    turns = []
    for message in messages:
        content = message["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else list(content)
        if turns and turns[-1][0] == message["role"]:
            turns[-1][1].extend(blocks)
        else:
            turns.append((message["role"], blocks))
    return turns


RULES = {
    "openai": openai_problems,
    "responses": responses_problems,
    "anthropic": anthropic_problems,
    "gemini": gemini_problems,
    "deepseek": deepseek_problems,
    "mistral": mistral_problems,
    "openrouter": openrouter_problems,
    "ollama": ollama_problems,
}
