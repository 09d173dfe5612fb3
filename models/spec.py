"""A model by name, with its settings: plain data that can be hashed, saved and sent to a worker."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, TypeAlias
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, PlainSerializer, field_validator

from ..protocols.base import Settings
from ..protocols.durations import Seconds
from ..protocols.model import Effort, Model
from .addresses import VARIABLE, restored, without_secrets
from .latency import parse_latency


class ModelSpec(Settings):
    # A key pasted into the wrong field must not come back in the error.
    model_config = ConfigDict(hide_input_in_errors=True, str_strip_whitespace=True)

    name: str = Field(min_length=1)
    """A LiteLLM name such as `openai/gpt-5.6-luna`, or `rehearsal/20s`."""
    api_base: Annotated[str, PlainSerializer(without_secrets)] | None = None
    """May hold `${VARIABLE}`. Wherever it is stored or shown, a part that may be a secret becomes such a variable."""
    api_key_env: str | None = None
    """The environment variable that holds the key. The key itself is never stored."""
    temperature: float | None = Field(default=None, ge=0)
    top_p: float | None = Field(default=None, gt=0, le=1)
    max_tokens: int | None = Field(default=None, gt=0)
    effort: Effort | None = None
    latency: str | None = None
    """A call's cost on a simulated clock: `measured`, `instant`, a time such as `5s`, or a rate (`50tok/s`)."""
    input_price: float | None = Field(default=None, ge=0)
    output_price: float | None = Field(default=None, ge=0)
    """US dollars per million tokens, for models whose price LiteLLM doesn't know."""
    timeout: Seconds = Field(default=600.0, gt=0)
    attempts: int = Field(default=4, ge=1)

    @field_validator("latency", mode="before")
    @classmethod
    def _check_latency(cls, mode: str | float | None) -> str | None:
        parse_latency(mode)
        return f"{mode}s" if isinstance(mode, int | float) else mode

    @field_validator("api_base")
    @classmethod
    def _check_address(cls, address: str | None) -> str | None:
        if address is not None:
            parts = urlsplit(address)
            if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
                raise ValueError("write a whole URL, such as http://127.0.0.1:8000/v1")
            written_out = [each for each in parts.query.split("&") if not VARIABLE.fullmatch(each.partition("=")[2])]
            if parts.username or parts.password or re.search("key|token|secret", "&".join(written_out), re.IGNORECASE):
                raise ValueError(
                    "this URL is stored with results, so it can't hold a secret. Use api_key_env, "
                    "or write ${VARIABLE} for the value in its query"
                )
        return address and restored(address)

    def __repr_args__(self) -> Iterator[tuple[str | None, object]]:
        for name, value in super().__repr_args__():
            yield name, without_secrets(value) if name == "api_base" and isinstance(value, str) else value

    @field_validator("api_key_env")
    @classmethod
    def _check_variable(cls, variable: str | None) -> str | None:
        if variable is None:
            return None
        looks_like_key = not variable.isupper() and re.search(r"[A-Za-z0-9]{24}", variable)
        if looks_like_key or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable):
            raise ValueError("give the name of an environment variable, such as MY_API_KEY, and never the key itself")
        return variable


ModelRef: TypeAlias = str | ModelSpec | Model
Resolver: TypeAlias = Callable[[ModelSpec], Model]


def as_spec(model: ModelSpec | str) -> ModelSpec:
    return ModelSpec(name=model) if isinstance(model, str) else model
