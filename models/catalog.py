"""What LiteLLM's bundled table says about a model, and which key it needs. Nothing here uses the network.

LiteLLM takes seconds to import, so for an OpenAI-compatible server its table is read as a file.
"""

import importlib
import importlib.util
import os
import sys
import threading
import warnings
from dataclasses import dataclass
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from ..protocols.base import JsonObject
from ..protocols.errors import InputError
from .addresses import filled_in, unset_variable
from .spec import ModelSpec, as_spec

OPENAI_COMPATIBLE = ("openai", "hosted_vllm", "lm_studio")
_INSIST_ON_A_KEY = (*OPENAI_COMPATIBLE, "anthropic", "gemini", "deepseek", "mistral", "openrouter", "groq")

# Or importing LiteLLM would download a price list and load any `.env` file that it finds.
_QUIET_IMPORT = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_OFFLINE_MODE": "true", "LITELLM_MODE": "PRODUCTION"}
_import_lock = threading.Lock()


@cache
def load_litellm() -> Any:
    with _import_lock:
        for variable, value in _QUIET_IMPORT.items():
            os.environ.setdefault(variable, value)
        litellm: Any = importlib.import_module("litellm")
        litellm.suppress_debug_info = True  # its error banner goes to stdout
        warnings.filterwarnings("ignore", "Items? .* on TypedDict class .* `ReadOnly`")  # pydantic, on LiteLLM's types
        warnings.filterwarnings("ignore", r"Pydantic serializer warnings:\s.*ResponseAPIUsage")
        return litellm


@cache
def load_openai() -> Any:
    with _import_lock:
        return importlib.import_module("openai")


@cache
def _bundled_rows() -> dict[str, msgspec.Raw] | None:
    package = importlib.util.find_spec("litellm")
    table = Path((package and package.origin) or "litellm").with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(table.read_bytes(), type=dict[str, msgspec.Raw]) if table.is_file() else None


def _row(key: str) -> JsonObject | None:
    # Not get_model_info, which asks some providers' servers. A host that uses LiteLLM may have added rows.
    if "litellm" in sys.modules or (rows := _bundled_rows()) is None:
        return load_litellm().model_cost.get(key)
    return msgspec.json.decode(rows[key]) if key in rows else None


@dataclass(frozen=True)
class Entry:
    provider: str
    model: str
    facts: JsonObject
    """LiteLLM's row for the model; empty if it has none."""


@cache
def look_up(name: str) -> Entry:
    provider, _, model = name.partition("/")
    if provider == "rehearsal":
        raise InputError(
            f"{name}: a rehearsal model only plays scenarios. Name a real one, such as openai/gpt-5.6-luna."
        )
    if provider not in OPENAI_COMPATIBLE or not model:
        try:
            model, provider, *_ = load_litellm().get_llm_provider(name)
        except Exception:
            raise InputError(
                f"{name!r:.100} names no provider that LiteLLM knows. Write PROVIDER/MODEL, such as "
                "openai/gpt-5.6-luna; for a local server, openai/NAME with its base URL."
            ) from None
    listed = model.removeprefix("responses/")
    if (facts := _row(f"{provider}/{listed}")) is None:
        facts = _row(listed) or {}
        if not str(facts.get("litellm_provider")).startswith(provider):
            facts = {}
    return Entry(provider, model, facts)


def price(model: ModelSpec | str) -> tuple[float, float] | None:
    """US dollars per million input and output tokens, or None if unknown. The spec's own prices come first."""
    spec = as_spec(model)
    prices = [spec.input_price, spec.output_price]
    if None in prices and not spec.name.startswith("rehearsal/"):
        facts = look_up(spec.name).facts
        for index, key in enumerate(["input_cost_per_token", "output_cost_per_token"]):
            if prices[index] is None and facts.get(key):  # a zero in that table doesn't prove that a model is free
                prices[index] = round(facts[key] * 1e6, 9)
    reading, writing = prices
    return None if reading is None or writing is None else (reading, writing)


def shutdown_warning(model: ModelSpec | str, today: date | None = None) -> str | None:
    """What to tell the user if the model's provider has shut it down."""
    spec = as_spec(model)
    facts = {} if spec.name.startswith("rehearsal/") else look_up(spec.name).facts
    day = facts.get("deprecation_date")
    if not day or str(day) > (today or date.today()).isoformat():
        return None
    unless = ", unless your server has its own copy" if spec.api_base else ""
    successor = facts.get("successor_model")
    advice = f"Its successor is {successor}." if successor else "Name a current model."
    return f"{spec.name} is past its shutdown date, {day}, so its calls will probably be refused{unless}. {advice}"


def missing_key(model: ModelSpec | str) -> str | None:
    """The environment variable that should hold this model's key and doesn't, or None if nothing is missing.

    A model with its own base URL needs no key unless it names a variable. An unknown provider raises `InputError`.
    """
    spec = as_spec(model)
    if spec.name.startswith("rehearsal/"):
        return None
    usual = _usual_variable(spec)
    if spec.api_base and (unset := unset_variable(spec.api_base)):
        return unset
    if spec.api_key_env:
        return None if os.environ.get(spec.api_key_env, "").strip() else spec.api_key_env
    if spec.api_base:
        return None
    if usual in os.environ:
        return None if os.environ[usual].strip() else usual
    return _missing_provider_key(spec)


def _usual_variable(spec: ModelSpec) -> str:
    return f"{look_up(spec.name).provider.upper()}_API_KEY"


def _missing_provider_key(spec: ModelSpec) -> str | None:
    # Cloud credentials have other sources than variables, so only API keys count.
    missing = [key for key in load_litellm().validate_environment(spec.name)["missing_keys"] if key.endswith("API_KEY")]
    return usual if (usual := _usual_variable(spec)) in missing else next(iter(missing), None)


def key_for(spec: ModelSpec) -> str | None:
    """The key to send, or None to let LiteLLM find the provider's own."""
    if spec.api_key_env:
        return os.environ[spec.api_key_env].strip()
    provider = look_up(spec.name).provider
    if not spec.api_base or provider not in _INSIST_ON_A_KEY:
        return None
    if key := os.environ.get(_usual_variable(spec), "").strip():
        return key
    has_other_source = provider not in OPENAI_COMPATIBLE and _usual_variable(spec) not in os.environ
    return None if has_other_source and not _missing_provider_key(spec) else "no-key"  # local servers ignore it


def address_for(spec: ModelSpec) -> str | None:
    """The base URL to call, secrets included."""
    return spec.api_base and filled_in(spec.api_base)
