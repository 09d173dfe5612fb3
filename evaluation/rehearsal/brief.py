"""What rehearsed agents write to each other. Parts of the plan go by their keys, and values as JSON."""

import json
from typing import cast

from pydantic import Field

from ...protocols.base import Json, JsonObject, Record
from ...protocols.messages import Notice

FACT = "rehearsal"
"""The fact of a task that holds its brief."""


class Brief(Record):
    goals: tuple[str, ...] = ()
    """The values to find and the writes to make."""
    dictated: JsonObject = Field(default_factory=dict)
    """For each of those writes, the arguments that the user's words give."""
    sought: tuple[str, ...] = ()
    """The texts that its look-ups search for."""
    known: JsonObject = Field(default_factory=dict)
    feeds: tuple[str, ...] = ()
    """Feeds to read. The task is then only to make the writes that their new events call for at once."""
    read_after: float | None = None
    """They must be read after this moment. Without it, a watch brings their news."""
    heard: dict[str, Notice] = Field(default_factory=dict)
    left: tuple[str, ...] = ()
    """Writes that are someone else's to make."""

    calls: tuple[tuple[str, JsonObject], ...] = ()
    """From a program: writes to make, or one read whose result it wants whole."""

    def as_json(self) -> JsonObject:
        return self.model_dump(mode="json", exclude_defaults=True)


def json_object(text: Json) -> JsonObject:
    """Empty for what an agent that is no rehearsal writes."""
    try:
        value = json.loads(text)
    except (ValueError, TypeError):
        return {}
    return cast(JsonObject, value) if isinstance(value, dict) else {}
