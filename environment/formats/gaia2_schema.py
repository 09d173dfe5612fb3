"""The records of an `are_simulation_v1` file, and how it spells arguments."""

import ast
import json
import re
from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from ...protocols.base import Json, JsonObject, Record
from ..parsing import parse_json
from ..values import to_plain

VERSION = "are_simulation_v1"
LAST_MOMENT = 32_503_680_000  # the year 3000

_UPPER = BeforeValidator(lambda value: value.strip().upper() or None if isinstance(value, str) else value)


class _Part(Record):
    model_config = ConfigDict(allow_inf_nan=False, coerce_numbers_to_str=True)


class Argument(_Part):
    name: str
    value: Json = None
    value_type: str | None = None


class Call(_Part):
    app: str | None = None
    function: str | None = None
    operation_type: Annotated[str | None, _UPPER] = None
    args: list[Argument] | None = None


class Outcome(_Part):
    return_value: Json = None
    exception: Json = None


class Entry(_Part):
    """A scenario's event, or a completed one."""

    event_id: str
    event_type: Annotated[Literal["USER", "ENV", "AGENT", "CONDITION", "VALIDATION", "STOP"], _UPPER]
    dependencies: list[str] | None = None
    event_time: float | None = Field(None, le=LAST_MOMENT)
    event_relative_time: float | None = None
    event_time_comparator: Annotated[Literal["EQUAL", "LESS_THAN", "GREATER_THAN"] | None, _UPPER] = None
    action: Call | None = None
    metadata: Outcome | None = None


class AppEntry(_Part):
    name: str
    class_name: str | None = None
    app_state: Json = None


class Definition(_Part):
    scenario_id: str = Field(min_length=1)
    seed: int | None = None
    start_time: float | None = Field(None, ge=0, le=LAST_MOMENT)
    tags: list[str] | None = None


class Metadata(_Part):
    definition: Definition


class Augmentation(_Part):
    tool_names_mapping: dict[str, str | None] | None = None
    tool_descriptions_mapping: dict[str, str | None] | None = None
    apps: list[AppEntry] | None = None


class File(_Part):
    metadata: Metadata
    apps: list[AppEntry] | None = None
    events: list[Entry] | None = None
    augmentation: Augmentation | None = None


class Log(_Part):
    completed_events: list[Entry]


def decode_argument(argument: Argument) -> Json:
    """The value that an argument's text stands for. Raises `ValueError` if the text is not of its type."""
    value, declared = argument.value, (argument.value_type or "").strip()
    if not isinstance(value, str):
        return value
    words = re.findall(r"\w+", declared.lower().replace("typing.", ""))
    kind = next((word for word in words if word not in ("optional", "union", "none")), "")
    if value == "":
        return "" if kind == "str" and "optional" not in words and "none" not in words else None
    if value.startswith("{{") and value.endswith("}}"):
        return value
    try:
        match kind:
            case "int":
                return int(value)
            case "float":
                return float(value)
            case "bool":
                return value.strip().lower() in ("true", "1", "t", "y", "yes")
            case "list" | "dict" | "tuple" | "set":
                return _container(value)
            case _:
                return value
    except ValueError:
        raise ValueError(f"argument '{argument.name}' is {value!r:.60}, which is no {declared}.") from None


def _container(text: str) -> Json:
    """JSON, or Python's own spelling, which ARE writes for scenarios that are defined in Python."""
    with suppress(ValueError):
        return parse_json(text, "")
    try:
        return to_plain(ast.literal_eval(text.strip()))
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(str(error)) from None


def encode_arguments(args: JsonObject) -> list[dict[str, Any]]:
    """ARE can't load empty text, so that is written as None."""
    return [
        {"name": name, "value": None, "value_type": None}
        if value is None or value == ""
        else {"name": name, "value": _as_text(value), "value_type": _type_name(value)}
        for name, value in args.items()
    ]


def _as_text(value: Json) -> str:
    return json.dumps(value) if _type_name(value) in ("list", "dict") else str(value)


def _type_name(value: object) -> str:
    name = type(value).__name__
    return "list" if name == "tuple" else name
