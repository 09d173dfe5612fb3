"""JSON data in and out of A2A's protobuf parts."""

import json
from typing import Any, cast

from a2a.helpers import new_data_part
from a2a.types import Part

from ...protocols.base import Json, JsonObject, to_json


def data_part(value: Json) -> Part:
    return new_data_part(json.loads(to_json(value).encode(errors="replace"), parse_constant=str))


def plain_data(value: Json) -> Json:
    """Protobuf holds every number as a float, and a tool that wants `3` may refuse `3.0`."""
    if isinstance(value, dict):
        return {key: plain_data(item) for key, item in cast(JsonObject, value).items()}
    if isinstance(value, list):
        return [plain_data(item) for item in cast(list[Any], value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value
