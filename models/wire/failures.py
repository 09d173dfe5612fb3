"""Reads what went wrong in a call, from the errors of LiteLLM and of the `openai` package alike."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from ...protocols.errors import ModelError, ModelErrorKind
from ..addresses import secrets_in, without_secrets
from ..calls import valid_text
from ..catalog import shutdown_warning
from ..spec import ModelSpec
from .rules import ALL_RULES, Meaning

_SECRET_VARIABLE = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_SECRET_TEXT = re.compile(r"\bsk-[\w*.-]{4,}|(?<=Bearer )[\w*.~+/=-]{8,}|(?<=[?&]key=)[^\s&'\"]+")
_RETRY_DELAY = re.compile(r"retryDelay\W+(\d{1,9}(?:\.\d+)?)s")  # Google's, in the body
_FAILED_GENERATION = re.compile(r'"failed_generation":\s*("(?:[^"\\]|\\.)*")')  # Groq's
_MAX_ERROR_CHARACTERS = 600


class ProviderError(ModelError):
    """One failed attempt. The kind is also in the message, which is all that a trace keeps."""

    def __init__(self, model: str, kind: ModelErrorKind, detail: str) -> None:
        super().__init__(f"{model} failed ({kind}): {detail}", kind)
        self.status: int | None = None
        self.retry_after: float | None = None
        self.refusal: str | None = None
        """Set if a content filter turned the request away."""
        self.generation: str | None = None
        """The model's text, if the server refused the tool call in it."""

    def __reduce__(self) -> tuple[type[ModelError], tuple[str, ModelErrorKind]]:
        return ModelError, (str(self), self.kind)


def read_error(error: Exception, spec: ModelSpec, key: str | None) -> ProviderError:
    causes, status = list(_causes(error)), _status(error)
    evidence = "\n".join(text for cause in causes for text in _texts(cause))
    meaning = _meaning(error, status, evidence)
    detail = re.sub(r"^(litellm\.\w+: )+", "", str(error)) or type(error).__name__
    if meaning == "timeout" and status in (None, 408):
        detail = f"no answer in time (the limit is {spec.timeout:g} s). {detail}"
    elif meaning == "auth":
        detail = f"check the key in {spec.api_key_env or 'its environment variable'}, and its credit. {detail}"
    elif meaning == "not_found":
        advice = "check the model's name and the base URL." if spec.api_base else "check the model's name."
        detail = f"{shutdown_warning(spec) or advice} {detail}"
    elif network := [cause for cause in causes if isinstance(cause, OSError)]:
        # LiteLLM reports a refused connection as a 500.
        detail = f"can't reach {without_secrets(spec.api_base) if spec.api_base else 'the provider'}: {network[0]}"
    detail = " ".join(scrub(valid_text(detail), key, *secrets_in(spec.api_base or "")).split())[:_MAX_ERROR_CHARACTERS]
    failure = ProviderError(spec.name, "request" if meaning == "refusal" else meaning, detail)
    failure.status, failure.retry_after = status, _retry_after(causes, evidence)
    if meaning == "refusal":
        failure.refusal = f"The provider's content filter refused the request: {detail}"
    if found := _FAILED_GENERATION.search(evidence):
        with suppress(ValueError):
            failure.generation = json.loads(found[1])
    return failure


def _status(error: Exception) -> int | None:
    # An error inside a stream, or in a 200, has only its own `code`.
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return int(str(status)) if re.fullmatch(r"[45]\d\d", str(status)) else None


def _texts(error: Any) -> Iterator[str]:
    yield str(error)
    if body := getattr(error, "body", None):
        yield json.dumps(body, default=str)
    with suppress(Exception):  # no response, or one that was never read
        yield error.response.text


def _meaning(error: Exception, status: int | None, evidence: str) -> Meaning:
    if isinstance(error, TimeoutError) or status in (408, 504):
        return "timeout"
    for rules in ALL_RULES:
        for meaning, pattern in rules.errors.items():
            # A passing fault may well mention a context or a policy. Few such words overrule its status.
            overruled = (status == 429 and meaning == "refusal") or (status in (429, 503) and not rules.is_hosted)
            if not overruled and re.search(pattern, evidence, re.IGNORECASE):
                return meaning
    if status == 429:
        return "rate_limit"
    if status == 413 or type(error).__name__ == "ContextWindowExceededError":
        return "overflow"
    if type(error).__name__ == "ContentPolicyViolationError":
        return "refusal"
    if status in (401, 402, 403):
        return "auth"
    if status in (404, 410):
        return "not_found"
    return "request" if status and status < 500 and status != 409 else "server"


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(16):  # LiteLLM's chains can loop
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _retry_after(causes: list[Any], evidence: str) -> float | None:
    for cause in causes:
        response = getattr(cause, "response", None)
        headers: Any = getattr(cause, "litellm_response_headers", None) or getattr(response, "headers", None) or {}
        if (value := headers.get("retry-after")) is not None:
            if re.fullmatch(r"\d{1,9}(\.\d+)?", value := str(value).strip()):
                return float(value)
            with suppress(ValueError, OverflowError):
                return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    return float(found[1]) if (found := _RETRY_DELAY.search(evidence)) else None


def scrub(text: str, *keys: str | None) -> str:
    """`text` without these keys, any secret from the environment, or anything shaped like a key."""
    secrets = {value.strip() for name, value in os.environ.items() if _SECRET_VARIABLE.search(name) and len(value) >= 8}
    for secret in sorted(filter(None, {*keys, *secrets}), key=len, reverse=True):
        text = text.replace(secret, "[key]").replace(repr(secret)[1:-1], "[key]")
    return _SECRET_TEXT.sub("[key]", text)
