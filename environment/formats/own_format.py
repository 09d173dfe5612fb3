"""Scenarios of one's own, from YAML or JSON data and from Python files."""

from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError

from ...protocols.base import Json, JsonObject, Settings
from ...protocols.durations import Seconds
from ...protocols.errors import InputError
from ...protocols.files import explain, load_object
from ..scenarios.graph import MAX_EVENTS
from ..scenarios.scenario import Scenario
from .builder import ScenarioBuilder
from .checks import listed

FORMAT_VERSION = 1
_APP_KEYS = ("class", "state")

_Names = Annotated[list[str], BeforeValidator(listed)]


class _Part(Settings):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class _File(_Part):
    version: int = FORMAT_VERSION
    id: str | None = None
    description: str | None = None
    start: float | str | None = None
    timezone: str | None = None
    duration: Seconds | None = None
    tags: _Names | None = None
    family: str | None = None
    seed: int | None = None
    apps: JsonObject | list[str] | None = None
    people: dict[str, JsonObject] | None = None
    events: list[JsonObject] = Field(max_length=MAX_EVENTS)
    forbidden: list[JsonObject | str] | None = None
    final: list[JsonObject] | None = None


class _App(_Part):
    kind: str | None = Field(None, alias="class")
    state: JsonObject | None = None


class _Person(_Part):
    knows: dict[str, str]
    addresses: _Names | None = None
    delay: Seconds | None = None
    questions: int | None = None
    model: str | None = None


class _Step(_Part):
    id: str | None = None
    at: Seconds | None = None
    after: _Names | None = None
    delay: Seconds | None = None


class _User(_Step):
    text: str = Field(alias="user")


class _Event(_Step):
    tool: str = Field(alias="event")
    args: JsonObject | None = None
    background: bool = False


class _Timed(_Step):
    within: Seconds | None = None
    early: Seconds | None = None


class _Expect(_Timed):
    tool: str = Field(alias="expect")
    args: JsonObject | None = None
    checks: JsonObject | None = None


class _Reply(_Timed):
    text: str | None = Field(alias="reply")
    check: Json = None


class _Forbid(_Part):
    tool: str = Field(alias="call")
    args: JsonObject | None = None


class _Final(_Part):
    description: str | None = None
    python: str | None = None
    read: str | None = None
    args: JsonObject | None = None
    path: str = ""
    equals: Json = None
    count: int | None = None
    contains: Json = None
    lacks: Json = None


_STEPS: dict[str, type[_Step]] = {"user": _User, "event": _Event, "expect": _Expect, "reply": _Reply}


@contextmanager
def _at(place: str) -> Generator[None]:
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{place}: {explain(error)}") from None
    except InputError as error:
        raise InputError(f"{place}: {error}") from error.__cause__


def from_own_format(data: Json, source: str, folder: Path) -> Scenario:
    """`folder` is where Python files that the scenario names are looked for. Naming one runs it."""
    with _at(source):
        file = _read_outline(data)
        settings = file.model_dump(
            include={"start", "timezone", "duration", "tags", "family", "seed"}, exclude_none=True
        )
        builder = ScenarioBuilder(file.id or Path(source).stem, **settings)
    apps: JsonObject = dict.fromkeys(file.apps) if isinstance(file.apps, list) else file.apps or {}
    for name, entry in apps.items():
        with _at(f"{source}, apps.{name}"):
            _add_app(builder, name, entry, folder)
    for name, entry in (file.people or {}).items():
        with _at(f"{source}, people.{name}"):
            builder.person(name, **_Person.model_validate(entry).model_dump(exclude_none=True))
    for number, step in enumerate(file.events, start=1):
        with _at(f"{source}, step {number} of events"):
            _add_step(builder, step, folder)
    for number, rule in enumerate(file.forbidden or (), start=1):
        with _at(f"{source}, entry {number} of forbidden"):
            builder.forbid(**dict(_Forbid.model_validate({"call": rule} if isinstance(rule, str) else rule)))
    for number, check in enumerate(file.final or (), start=1):
        with _at(f"{source}, entry {number} of final"):
            _add_final(builder, _Final.model_validate(check), folder)
    return builder.build(source)


def _read_outline(data: Json) -> _File:
    if not isinstance(data, dict):
        raise InputError("this is no scenario, which is a mapping with a list of `events`.")
    version = cast(JsonObject, data).get("version", FORMAT_VERSION)
    if str(version) not in (str(FORMAT_VERSION), f"{FORMAT_VERSION}.0"):
        newer = isinstance(version, int | float) and version > FORMAT_VERSION
        advice = "Upgrade onbeat." if newer else f"Write `version: {FORMAT_VERSION}`."
        raise InputError(f"version {version!r:.40} is not the one that this onbeat reads. {advice}")
    return _File.model_validate(data)


def _add_app(builder: ScenarioBuilder, name: str, entry: Json, folder: Path) -> None:
    fields = {"class": entry} if isinstance(entry, str) else entry or {}
    if isinstance(fields, dict) and (strays := [key for key in cast(JsonObject, fields) if key not in _APP_KEYS]):
        raise InputError(f"'{strays[0]}' is unknown here. An app has `class` and `state`; its data goes under `state`.")
    app = _App.model_validate(fields)
    kind = load_object(app.kind, folder) if app.kind and ":" in app.kind else app.kind
    if not isinstance(kind, type | str | list | tuple | None):
        raise InputError(
            f"{app.kind} is not a class. Name the app's class, or a list of functions, as in FILE.py:NAME."
        )
    builder.app(name, cast(Any, kind), app.state)


def _add_step(builder: ScenarioBuilder, step: JsonObject, folder: Path) -> None:
    if len(kinds := [kind for kind in _STEPS if kind in step]) != 1:
        raise InputError("a step needs exactly one of the keys user, event, expect and reply.")
    fields = dict(_STEPS[kinds[0]].model_validate(step))
    if fields.get("check") is not None:
        fields["check"] = _check(fields["check"], folder)
    if fields.get("checks"):
        fields["checks"] = {name: _check(spec, folder) for name, spec in fields["checks"].items()}
    getattr(builder, kinds[0])(**fields)


def _check(spec: Any, folder: Path) -> Any:
    is_python = isinstance(spec, dict) and list(cast(JsonObject, spec)) == ["python"]
    return _function(str(cast(JsonObject, spec)["python"]), folder) if is_python else cast(Any, spec)


def _function(reference: str, folder: Path) -> Callable[..., Any]:
    if not callable(found := load_object(reference, folder)):
        raise InputError(f"{reference} is not a function. Name one, as in FILE.py:function.")
    return found


def _add_final(builder: ScenarioBuilder, check: _Final, folder: Path) -> None:
    wanted = check.model_dump(include={"equals", "count", "contains", "lacks"}, exclude_unset=True)
    if check.python and not check.read and not wanted:
        builder.final(_function(check.python, folder), check.description)
    elif check.read and not check.python:
        builder.final_read(check.read, check.args, path=check.path, description=check.description, **wanted)
    else:
        raise InputError("give either `python: FILE.py:function`, or `read: App.function` and what it must give.")


def from_python_file(path: Path, name: str | None, source: str) -> list[Scenario]:
    """The scenarios that a Python file calls `name`: by default `scenario`, or else `scenarios`."""
    defined = cast(JsonObject, load_object(f"{path}:__dict__"))
    if (name := name or next((key for key in ("scenario", "scenarios") if key in defined), None)) is None:
        raise InputError(f"{source}: it defines no `scenario` or `scenarios`. Name the one to use: {source}:NAME.")
    found = load_object(f"{path}:{name}")
    try:
        found = found() if callable(found) else found
        items = list(cast(Iterable[object], found)) if isinstance(found, Iterable) else [found]
    except Exception as error:
        raise InputError(f"{source}, {name}: {type(error).__name__}: {error}") from error
    if not items or not all(isinstance(item, Scenario | ScenarioBuilder) for item in items):
        raise InputError(f"{source}: {name} must be a ScenarioBuilder, a Scenario, a list or a function giving those.")
    return [
        item.build(source) if isinstance(item, ScenarioBuilder) else replace(cast(Scenario, item), source=source)
        for item in items
    ]
