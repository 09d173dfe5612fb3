"""Builds a request from a spec and a `ModelRequest`, within what the model accepts."""

from collections.abc import Collection
from dataclasses import dataclass

from ...protocols.base import JsonObject
from ...protocols.model import Effort, ModelRequest
from ..spec import ModelSpec
from .history import wire_messages, wire_tools
from .responses import as_responses
from .rules import EFFORTS, Draft, Target, default_effort, rules_for

# Thinking spends the token cap, and a spent cap gives an empty reply. So a team's cap is for the answer alone.
_ROOM_TO_THINK: dict[Effort, int] = {"minimal": 2048, "low": 8192, "medium": 16_384, "high": 32_768}


@dataclass(frozen=True)
class Outgoing:
    provider: str
    model: str
    address: str | None
    body: JsonObject
    """In OpenAI's chat or Responses format, without the model's name."""
    uses_responses: bool


def build_request(
    spec: ModelSpec, target: Target, request: ModelRequest, media: Collection[str], *, chat_only: bool = False
) -> Outgoing:
    effort = _effort(spec, target, request.max_effort)
    draft = Draft(
        provider=target.entry.provider,
        model=target.entry.model,
        address=target.address,
        messages=wire_messages(request.messages, spec.name, media),
        tools=wire_tools(request.tools),
        effort=effort,
        max_tokens=_token_cap(spec, target, request.max_tokens, effort or default_effort(target)),
        temperature=spec.temperature,
        top_p=spec.top_p,
        may_use_responses=not chat_only,
    )
    for rules in rules_for(target):
        rules.shape(draft)
    body = {
        "messages": draft.messages,
        "tools": draft.tools or None,
        "parallel_tool_calls": False if request.tools and not request.parallel_calls else None,
        "temperature": draft.temperature,
        "top_p": draft.top_p,
        "max_tokens": draft.max_tokens,
        "reasoning_effort": draft.effort,
        "stream": True if request.on_text else None,
        "stream_options": {"include_usage": True} if request.on_text else None,
        **draft.extras,
    }
    given = {name: value for name, value in body.items() if value is not None}
    sent = as_responses(given) if draft.uses_responses else given
    return Outgoing(draft.provider, draft.model, draft.address, sent, draft.uses_responses)


def _token_cap(spec: ModelSpec, target: Target, ceiling: int | None, effort: Effort | None) -> int | None:
    if ceiling is not None and effort and not any(rules.thinks_within_cap() for rules in rules_for(target)):
        ceiling += _ROOM_TO_THINK[effort]
    caps = [cap for cap in (spec.max_tokens, ceiling) if cap is not None]
    return max(1, min(*caps, target.entry.facts.get("max_output_tokens") or caps[0])) if caps else None


def _effort(spec: ModelSpec, target: Target, ceiling: Effort | None) -> Effort | None:
    facts = target.entry.facts
    if facts and not facts.get("supports_reasoning"):
        return None
    effort, usual = spec.effort, spec.effort or default_effort(target)
    if ceiling and usual and EFFORTS.index(ceiling) < EFFORTS.index(usual):
        effort = ceiling
    # LiteLLM would drop a level that the model lacks, and the model would then think for longer.
    if effort == "minimal" and not facts.get("supports_minimal_reasoning_effort"):
        return "minimal" if spec.effort == "minimal" and not facts else "low"
    return effort
