"""The record type and the text helpers that every other module builds on."""

import ast
import json
from typing import Any, TypeAlias

import msgspec
from pydantic import BaseModel, ConfigDict

# `Any` rather than a recursive union: pydantic would otherwise copy every tool result that it stores.
Json: TypeAlias = Any
JsonObject: TypeAlias = dict[str, Any]


class Record(BaseModel):
    """Immutable data that is stored or sent. Unknown keys are ignored, so later versions may add fields."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Settings(BaseModel):
    """Immutable data that a user writes. An unknown key is a typo, so it is refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)


def parse_python(text: str) -> ast.Module:
    """`ast.parse`, which before Python 3.11.8 and 3.12.1 fails at random if another thread parses meanwhile."""
    while True:
        try:
            return ast.parse(text)
        except SystemError as error:
            if "recursion depth mismatch" not in str(error):
                raise


_ENCODER = msgspec.json.Encoder(enc_hook=str)


def to_json(value: Json) -> str:
    """Compact one-line JSON. An object that has no form in JSON becomes its `str()`."""
    try:
        return _ENCODER.encode(value).decode()
    except (TypeError, ValueError):  # a key such as None, or half a surrogate pair
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
