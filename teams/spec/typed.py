"""The types of a typed executor's task and result."""

import json
from functools import cache
from typing import Any

from pydantic import BaseModel, PydanticUserError, ValidationError

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.errors import InputError, ToolError
from ...protocols.files import explain


def check_types(name: str, **types: Any) -> None:
    for key, kind in types.items():
        if kind is None:
            continue
        if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
            raise InputError(f"{name}: {key} must be a subclass of pydantic's BaseModel, not {kind!r:.70}.")
        try:
            schema_of(kind)
        except PydanticUserError as error:
            raise InputError(f"{name}: {kind.__name__} has no JSON form: {str(error).splitlines()[0]}") from None


@cache
def schema_of(kind: type[BaseModel]) -> JsonObject:
    return kind.model_json_schema()


def to_instance(kind: type[BaseModel], data: Json) -> BaseModel:
    """Read as JSON, so that a strict model takes its dates as text. Raises `ToolError`."""
    try:
        return kind.model_validate_json(to_json(data).encode(errors="replace"))
    except ValidationError as error:
        raise ToolError(explain(error, of=kind), "invalid") from None


def to_data(value: object) -> Json:
    """An instance as the JSON that `to_instance` reads back. Anything else stays as it is."""
    return json.loads(value.model_dump_json(by_alias=True, round_trip=True)) if isinstance(value, BaseModel) else value
