"""Each provider's own rules: what its requests must look like, and how it spells its errors.

A request is drafted in OpenAI's chat format, and then shaped by every class here that `covers` it. Claude through
OpenRouter gets the rules of both. A new rule is an edit to one class, and a check in `tests/loopback_rules.py`.
"""

import re
from dataclasses import dataclass, field
from hashlib import sha256
from typing import ClassVar, Literal, TypeAlias, get_args
from urllib.parse import urlsplit

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import ModelErrorKind
from ...protocols.model import Effort
from ..catalog import OPENAI_COMPATIBLE, Entry, load_litellm
from .attachments import IMAGES, PDF
from .history import drop_thinking, mark_for_cache, may_start_thinking
from .schemas import has_type, nodes

EFFORTS: tuple[Effort, ...] = get_args(Effort)
Meaning: TypeAlias = ModelErrorKind | Literal["refusal"]

_ROOM_TO_ANSWER = 512  # tokens that a thinking budget must leave under the cap


@dataclass(frozen=True)
class Target:
    entry: Entry
    address: str | None

    def is_at(self, provider: str, domain: str) -> bool:
        """By LiteLLM's name for the provider, or by the host of an OpenAI-compatible address."""
        return self.entry.provider == provider or f".{urlsplit(self.address or '').hostname}".endswith(f".{domain}")

    def is_named(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.entry.model, re.IGNORECASE))

    def version(self, family: str) -> tuple[int, int]:
        """(5, 6) for `gpt-5.6-luna` in the family `gpt`; (0, 0) outside the family."""
        found = re.search(rf"(?:{family})-(\d)(?:[.-](\d\d?))?(?!\d)", self.entry.model, re.IGNORECASE)
        return (int(found[1]), int(found[2] or 0)) if found else (0, 0)


@dataclass
class Draft:
    """A request in the making."""

    provider: str
    model: str
    address: str | None
    messages: list[JsonObject]
    tools: list[JsonObject]
    effort: Effort | None
    max_tokens: int | None
    temperature: float | None
    top_p: float | None
    may_use_responses: bool
    uses_responses: bool = False
    extras: JsonObject = field(default_factory=dict[str, object])
    """Further arguments. A None takes one away."""

    def replies(self) -> list[JsonObject]:
        return [message for message in self.messages if message["role"] == "assistant"]


@dataclass(frozen=True)
class Rules:
    target: Target

    errors: ClassVar[dict[Meaning, str]] = {}
    """Patterns in a refused request's answer. They hold for any model, since gateways pass errors on."""
    is_hosted: ClassVar[bool] = True
    """Its patterns are exact enough to overrule a status that says to try again."""

    def covers(self) -> bool:
        raise NotImplementedError

    def default_effort(self) -> Effort | None:
        """How hard the model thinks when it isn't told, where LiteLLM's table doesn't say."""

    def thinks_within_cap(self) -> bool:
        """Its thinking has a budget that is fitted under the token cap, so the cap needs no room added."""
        return False

    def binds_thinking(self) -> bool:
        """Its thinking is valid only after the very prompt that produced it."""
        return False

    def reports_cost(self) -> bool:
        return False

    def media(self, usual: frozenset[str]) -> frozenset[str]:
        return usual

    def shape(self, draft: Draft) -> None: ...


class OpenAI(Rules):
    errors: ClassVar[dict[Meaning, str]] = {
        "auth": "insufficient_quota|billing_hard_limit_reached|billing_not_active|invalid_api_key",
        "not_found": "model_not_found|DeploymentNotFound",
        "overflow": "context_length_exceeded|Request too large for",  # the second is a 429 that no wait can mend
        "refusal": "content_policy_violation|ResponsibleAIPolicyViolation|content management policy|usage policy",
    }
    _MOST_TOOLS_ON_CHAT = 128

    def covers(self) -> bool:
        return self.target.entry.provider in ("openai", "azure")

    def _reasons(self) -> bool:
        by_name = self.target.version("gpt") >= (5, 0) or self.target.is_named(r"^(responses/)?o\d(-|$)")
        return by_name and not self.target.is_named("-chat")

    def default_effort(self) -> Effort | None:
        facts = self.target.entry.facts
        is_off = facts.get("supports_none_reasoning_effort") and self.target.version("gpt") < (5, 5)
        return "medium" if facts.get("supports_reasoning") and not is_off else None

    def shape(self, draft: Draft) -> None:
        facts, version = self.target.entry.facts, self.target.version("gpt")
        thinks = draft.effort or default_effort(self.target)
        if self._reasons():
            draft.extras |= {"max_tokens": None, "max_completion_tokens": draft.max_tokens}
            if thinks or not facts.get("supports_none_reasoning_effort"):
                draft.temperature = draft.top_p = None
        chat_refuses = (version >= (5, 4) and draft.effort) or (version >= (5, 6) and thinks)
        has_too_many = facts and len(draft.tools) > self._MOST_TOOLS_ON_CHAT
        is_only_there = facts.get("mode") == "responses" or draft.model.startswith("responses/")
        draft.model = draft.model.removeprefix("responses/")
        if draft.may_use_responses and ((draft.tools and chat_refuses) or has_too_many or is_only_there):
            draft.uses_responses = True
            if self._reasons():
                draft.extras["include"] = ["reasoning.encrypted_content"]
        else:
            for message in draft.replies():
                message.pop("reasoning_items", None)


class Claude(Rules):
    errors: ClassVar[dict[Meaning, str]] = {
        "auth": "credit balance is too low|reached your specified .{0,20}usage limits|billing_error",
        "not_found": "model identifier is invalid|reached the end of its life",
        "overflow": "prompt is too long|input is too long",
        "refusal": "blocked by content filtering",
    }
    _MARKS_CACHE = ("bedrock", "vertex_ai", "azure_ai", "openrouter")

    def covers(self) -> bool:
        return self.target.entry.provider == "anthropic" or self.target.is_named("claude")

    def default_effort(self) -> Effort | None:
        facts = self.target.entry.facts
        is_on = facts.get("thinking_always_on") or facts.get("thinking_on_by_default") or self.binds_thinking()
        return "high" if is_on else None

    def thinks_within_cap(self) -> bool:
        return not (self.target.entry.facts.get("supports_adaptive_thinking") or self.binds_thinking())

    def binds_thinking(self) -> bool:
        return self.target.version("fable|mythos") >= (5, 1) or self.target.version("opus|sonnet|haiku") >= (5, 5)

    def shape(self, draft: Draft) -> None:
        entry = self.target.entry
        if draft.effort and self.thinks_within_cap():
            draft.effort = _affordable(draft.effort, draft.max_tokens) if may_start_thinking(draft.messages) else None
        if draft.effort or default_effort(self.target):
            draft.temperature = draft.top_p = None
        else:
            drop_thinking(draft.messages)
        if draft.temperature is not None:
            draft.top_p = None
        if self.binds_thinking():
            self._allow_another_prefix(draft)
        if entry.provider == "anthropic" and draft.address:
            draft.address = re.sub("/v1/?$", "", draft.address)
        if entry.provider == "anthropic" or (
            entry.provider in self._MARKS_CACHE and entry.facts.get("supports_prompt_caching")
        ):
            mark_for_cache(draft.messages)

    def _allow_another_prefix(self, draft: Draft) -> None:
        """Races and cuts change what stands before a thinking block, which Claude must then drop and not refuse."""
        if self.target.entry.provider in ("anthropic", "bedrock", "vertex_ai", "azure_ai"):
            binding = {"prefix_mismatch_behavior": "drop_block"}
            draft.extras["thinking"] = {"type": "adaptive", "block_binding": binding}
            if draft.effort:  # not as reasoning_effort, which LiteLLM turns into a `thinking` of its own
                draft.extras |= {"output_config": {"effort": draft.effort}, "reasoning_effort": None}
        else:  # a gateway may not pass that setting on
            drop_thinking(draft.messages)


class Gemini(Rules):
    errors: ClassVar[dict[Meaning, str]] = {
        "auth": r"API_KEY_INVALID|API key (not valid|expired)|BILLING_DISABLED|credits are depleted|limit: 0\b",
        "overflow": "input token count.{0,40}exceeds",
    }
    _LOST_UNDER_PARAMETERS = ("$ref", "prefixItems", "oneOf", "allOf", "not", "const", "patternProperties")

    def covers(self) -> bool:
        return self.target.entry.provider in ("gemini", "vertex_ai") and not self.target.is_named("claude")

    def default_effort(self) -> Effort | None:
        thinks = self.target.entry.facts.get("supports_reasoning") and not self.target.is_named("lite")
        return "medium" if thinks else None

    def shape(self, draft: Draft) -> None:
        effort = draft.effort or default_effort(self.target)
        if effort and draft.max_tokens and self.target.version("gemini") == (2, 5):
            # Left alone, it may think until the cap is spent.
            draft.effort = _affordable(effort, draft.max_tokens) or "minimal"
        for tool in draft.tools:
            schema = tool["function"]["parameters"]
            inner = list(nodes(schema))[1:]
            free_form = [node for node in inner if has_type(node, "object") and not node.get("properties")]
            for node in free_form:
                node.setdefault("additionalProperties", True)
            if free_form or any(map(self._needs_json_schema, [schema, *inner])):
                schema["allOf"] = [{}]  # makes LiteLLM send it whole, as parametersJsonSchema

    def _needs_json_schema(self, node: JsonObject) -> bool:
        return (
            any(keyword in node for keyword in self._LOST_UNDER_PARAMETERS)
            or node.get("additionalProperties", False) is not False
            or not ("type" in node or "anyOf" in node)
            or ("enum" in node and node.get("type") != "string")
        )


class DeepSeek(Rules):
    errors: ClassVar[dict[Meaning, str]] = {
        "auth": "Insufficient Balance",
        "not_found": "Model Not Exist",
        "refusal": "Content Exists Risk",
    }

    def covers(self) -> bool:
        return self.target.is_at("deepseek", "deepseek.com") or self.target.is_named("deepseek-(v[4-9]|flash)")

    def default_effort(self) -> Effort | None:
        return None if self.target.is_named("chat|coder|v3") else "high"

    def media(self, usual: frozenset[str]) -> frozenset[str]:
        return usual if self.target.entry.facts else frozenset()  # LiteLLM would drop them without a word

    def shape(self, draft: Draft) -> None:
        for message in draft.replies():
            message.setdefault("reasoning_content", " ")  # it wants some on every turn, whoever wrote it


class Mistral(Rules):
    errors: ClassVar[dict[Meaning, str]] = {"not_found": "invalid_model|Invalid model:"}
    _BETWEEN_RESULT_AND_USER = "(I have the results.)"

    def covers(self) -> bool:
        return self.target.is_at("mistral", "mistral.ai") or self.target.is_named("(mi[sx]|[ie]s|vs|pix)tral")

    def shape(self, draft: Draft) -> None:
        messages: list[JsonObject] = []
        for message in draft.messages:
            if message["role"] == "user" and messages and messages[-1]["role"] == "tool":
                messages.append({"role": "assistant", "content": self._BETWEEN_RESULT_AND_USER})
            if message["role"] == "tool":
                message["tool_call_id"] = self._nine_characters(message["tool_call_id"])
            for call in message.get("tool_calls", ()):
                call["id"] = self._nine_characters(call["id"])
            message.pop("reasoning_content", None)
            messages.append(message)
        draft.messages = messages
        if self.target.entry.provider in OPENAI_COMPATIBLE and self.target.is_at("mistral", "mistral.ai"):
            draft.extras["stream_options"] = None  # it reports usage unasked, and refuses fields that it doesn't know

    @staticmethod
    def _nine_characters(call_id: str) -> str:
        return call_id if re.fullmatch("[A-Za-z0-9]{9}", call_id) else sha256(call_id.encode()).hexdigest()[:9]


class Groq(Rules):
    errors: ClassVar[dict[Meaning, str]] = {
        "server": "tool_use_failed",  # the model wrote a bad call, and another try may not
        "not_found": "model_decommissioned",
    }

    def covers(self) -> bool:
        return self.target.is_at("groq", "groq.com")

    def shape(self, draft: Draft) -> None:
        drop_thinking(draft.messages)


class OpenRouter(Rules):
    errors: ClassVar[dict[Meaning, str]] = {
        "not_found": "is not a valid model ID",
        "refusal": "requires moderation|input was flagged",
    }

    def covers(self) -> bool:
        return self.target.is_at("openrouter", "openrouter.ai")

    def reports_cost(self) -> bool:
        return True

    def shape(self, draft: Draft) -> None:
        for message in draft.replies():
            # Older traces and journals hold the details one level down.
            if details := message.pop("provider_specific_fields", {}).get("reasoning_details"):
                message.setdefault("reasoning_details", details)


class Ollama(Rules):
    _SMALLEST_CONTEXT = 16_384
    _ROOM_FOR_THE_REPLY = 4096

    def covers(self) -> bool:
        return self.target.entry.provider in ("ollama", "ollama_chat")

    def media(self, usual: frozenset[str]) -> frozenset[str]:
        return IMAGES  # its table knows few models, and the server says if one can't see

    def shape(self, draft: Draft) -> None:
        draft.provider = "ollama_chat"  # `ollama/` has no native tools
        draft.address = draft.address and re.sub("/v1/?$", "", draft.address)
        # It cuts a longer prompt silently. In powers of two, since each new size reloads the model.
        text = re.sub(r";base64,[\w+/=]+", "x" * 4096, to_json([draft.messages, draft.tools]))
        needed = len(text.encode()) // 3 + (draft.max_tokens or self._ROOM_FOR_THE_REPLY)
        draft.extras["num_ctx"] = max(self._SMALLEST_CONTEXT, 1 << needed.bit_length())


class LocalServers(Rules):
    """vLLM, llama.cpp and their like take plain OpenAI requests."""

    errors: ClassVar[dict[Meaning, str]] = {
        "overflow": r"context.{0,20}(length|window|size)|too many (input )?tokens",
        "request": "(image|audio) input is not supported|missing data required for image|requires --jinja",  # as 500s
    }
    is_hosted: ClassVar[bool] = False

    def covers(self) -> bool:
        return False


ALL_RULES: tuple[type[Rules], ...] = (Groq, OpenRouter, OpenAI, Claude, Gemini, Mistral, DeepSeek, Ollama, LocalServers)


def rules_for(target: Target) -> list[Rules]:
    return [rules for kind in ALL_RULES if (rules := kind(target)).covers()]


def default_effort(target: Target) -> Effort | None:
    """How hard the model thinks when it isn't told. None if it doesn't, or if we can't be sure."""
    if stated := target.entry.facts.get("default_reasoning_effort"):
        return stated if stated in EFFORTS else None if stated == "none" else "high"
    for rules in rules_for(target):
        if effort := rules.default_effort():
            return effort
    return None


def media_for(target: Target) -> frozenset[str]:
    """The types of attachment to send. A model that isn't listed is tried with all, and its server may refuse them."""
    facts, media = target.entry.facts, frozenset[str]()
    if not facts or facts.get("supports_vision"):
        media |= IMAGES
    if not facts or facts.get("supports_pdf_input"):
        media |= PDF
    for rules in rules_for(target):
        media = rules.media(media)
    return media


def _affordable(effort: Effort, max_tokens: int | None) -> Effort | None:
    """The highest effort up to `effort` whose thinking budget fits under the cap."""
    constants = load_litellm().constants
    for level in reversed(EFFORTS[: EFFORTS.index(effort) + 1]):
        budget = max(1024, getattr(constants, f"DEFAULT_REASONING_EFFORT_{level.upper()}_THINKING_BUDGET"))
        if max_tokens is None or budget + _ROOM_TO_ANSWER <= max_tokens:
            return level
    return None
