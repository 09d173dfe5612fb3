"""Checks as scenario authors write them: on one argument of a write, and on the final state."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from ...protocols.base import Json, JsonObject, Settings
from ...protocols.errors import InputError
from ...protocols.files import explain
from ..app import operations

_MAX_PATTERN = 1000


def listed(value: object) -> Any:
    """One item where a list of them is wanted."""
    return [value] if isinstance(value, str | int | float) else value


_Texts = Annotated[list[str], BeforeValidator(listed), Field(min_length=1)]


class _ArgumentCheck(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    equals: Json = None
    contains_all: _Texts = Field(default_factory=list[str])
    contains_any: _Texts = Field(default_factory=list[str])
    regex: str = Field("", max_length=_MAX_PATTERN)
    any: bool = True
    judge: bool | str = True

    @field_validator("regex")
    @classmethod
    def _compiles(cls, pattern: str) -> str:
        try:
            re.compile(pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"not a regular expression: {error}") from None
        return pattern


def argument_check(name: str, spec: object) -> Any:
    """A check in the one form that the verifier reads: a function, or a mapping whose entries must all hold."""
    if callable(spec):
        return spec
    if isinstance(spec, str) and spec.lower() in ("any", "ignore", "judge"):
        return {"judge" if spec.lower() == "judge" else "any": True}
    advice = "Use any, judge, or a mapping with equals, contains_all, contains_any, regex or judge."
    try:
        check = _ArgumentCheck.model_validate(spec).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(f"checks.{name}: {explain(error)}. {advice}") from None
    if not (check := {key: value for key, value in check.items() if key == "equals" or value}):
        raise InputError(f"checks.{name}: it checks nothing. {advice}")
    return check


def example_for(name: str, check: Any) -> Json:
    """A value that passes a check, for the oracle to write when the author gave none."""
    if callable(check) or "regex" in check or check.keys() == {"judge"}:
        raise InputError(f"checks.{name}: the oracle needs a right value for this argument too. Give one.")
    if "equals" in check:
        return check["equals"]
    return " ".join([*check.get("contains_all", ()), *check.get("contains_any", ())[:1]])


@dataclass(frozen=True)
class ReadCheck:
    """Calls a read tool when the episode is over, and holds if the result meets every entry of `wanted`."""

    app: str
    function: str
    args: JsonObject
    wanted: JsonObject
    """Some of: equals, count, contains, lacks."""
    path: tuple[str, ...] = ()

    def __call__(self, apps: Mapping[str, Any]) -> bool:
        app: object = apps[self.app]
        operation = operations(type(app))[self.function]
        found = operation.call(app, operation.bind(self.args), getattr(apps, "zone", None))
        for key in self.path:
            found = found[key if hasattr(found, "keys") else int(key)]
        return all(_meets(found, test, value) for test, value in self.wanted.items())


def _meets(found: Json, test: str, value: Json) -> bool:
    if test == "equals":
        return found == value
    if test == "count":
        return len(found) == value
    return any(_resembles(part, value) for part in _parts(found)) == (test == "contains")


def _parts(value: Json) -> Iterator[Json]:
    """The value and everything in it."""
    yield value
    if isinstance(value, dict | list):
        for item in cast(Any, value).values() if isinstance(value, dict) else cast(list[Json], value):
            yield from _parts(item)


def _resembles(part: Json, wanted: Json) -> bool:
    if isinstance(part, dict) and isinstance(wanted, dict):
        record = cast(JsonObject, part)
        return all(key in record and record[key] == value for key, value in cast(JsonObject, wanted).items())
    return cast(Json, part) == wanted
