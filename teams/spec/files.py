"""Team files: TOML in and out."""

import dataclasses
import inspect
import os
import re
import sys
from collections.abc import Awaitable, Callable
from dataclasses import MISSING
from difflib import get_close_matches
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Any, NamedTuple, cast

from pydantic import BaseModel, BeforeValidator, PlainValidator, ValidationError, ValidationInfo, create_model

from ...models.spec import ModelSpec
from ...protocols.base import Json, JsonObject, Settings, to_json
from ...protocols.durations import Seconds
from ...protocols.errors import InputError
from ...protocols.files import explain, load_object, read_toml
from ...protocols.world import World
from .oversight import Critic, Hook
from .routing import FastDeep
from .team import EVERY_APP, CodePlanner, Executor, ExternalExecutor, Limits, Planner, Team

TEAM_FILE_VERSION = 1
MAX_DEPTH = 8
_TEXT_OR_CODE = ("instructions", "prompt")
_FILE_AND_NAME = re.compile(r"\S+\.py:\w+")
_KINDS = (Team, Planner, CodePlanner, Executor, ExternalExecutor, FastDeep, Critic)


def load_team(reference: str | os.PathLike[str]) -> Team | Callable[[World], Awaitable[object]]:
    """A team from `FILE.toml`, or a team or an async function of a world from `FILE.py:NAME`."""
    text = os.fspath(reference)
    if text.lower().endswith(".toml"):
        path = Path(text)
        return parse_team({"name": path.stem, **read_toml(path)}, text, path.parent)
    found = load_object(text)
    if isinstance(found, Team) or callable(found):
        return cast("Team | Callable[[World], Awaitable[object]]", found)
    raise InputError(f"{text}: this is a {type(found).__name__}. Name a Team or an async function of a World.")


def parse_team(data: JsonObject, source: str, folder: Path = Path()) -> Team:
    version = data.get("version", TEAM_FILE_VERSION)
    if str(version) != str(TEAM_FILE_VERSION):
        raise InputError(
            f"{source}: version: this onbeat reads version {TEAM_FILE_VERSION}, not {version!r:.50}. "
            "If the file is from a later one, upgrade onbeat."
        )
    try:
        return _build(Team, {key: value for key, value in data.items() if key != "version"}, _Where(folder))
    except ValueError as error:
        raise InputError(f"{source}: {_first_problem(error)}") from None


def names_code(data: JsonObject) -> bool:
    """Whether reading this team would run Python code. A stored trace or results folder must never do that."""
    try:
        _build(Team, {key: value for key, value in data.items() if key != "version"}, _Where(None))
    except (_NamesCode, ValueError) as error:
        return isinstance(error, _NamesCode)
    return False


class _NamesCode(Exception):
    pass


class _Where(NamedTuple):
    folder: Path | None
    """None if no code may be loaded."""
    depth: int = 0


def _build(kind: type[Any], data: Json, where: _Where) -> Any:
    table = _table_of(kind).model_validate(data, context=where)
    return kind(**{key: getattr(table, key) for key in table.model_fields_set})


@cache
def _table_of(kind: type[Any]) -> type[Settings]:
    """The keys of a table are the arguments of its class, so a new argument of a plain type needs nothing here."""
    keys: JsonObject = {
        field.name: (_TYPES_IN_FILES.get(field.name, field.type), ... if _default(field) is MISSING else None)
        for field in dataclasses.fields(kind)
    }
    return create_model(kind.__name__, __base__=Settings, **keys)


def _read_by(read: Callable[[Json, _Where], object]) -> Any:
    def validate(value: Json, info: ValidationInfo) -> object:
        return read(value, cast(_Where, info.context))

    return Annotated[Any, PlainValidator(validate)]


def _settings(kind: type[Settings], value: Json) -> Settings:
    try:
        return kind.model_validate({"name": value} if kind is ModelSpec and isinstance(value, str) else value)
    except ValidationError as error:
        raise InputError(explain(error, of=kind)) from None


def _model(value: Json, where: _Where) -> object:
    return _build(FastDeep, value, where) if _keys(value) & {"fast", "deep"} else _settings(ModelSpec, value)


def _function(value: Json, where: _Where) -> object:
    if where.folder is None:
        raise _NamesCode
    if not callable(function := load_object(str(value), where.folder)):
        raise InputError(f"{value} is no function or class.")
    return function


def _hook(value: Json, where: _Where) -> object:
    if where.folder is None:
        raise _NamesCode
    hook = load_object(str(value), where.folder)
    if isinstance(hook, type) and issubclass(hook, Hook):
        try:
            return hook()
        except TypeError as error:
            raise InputError(f"{value}: {error}. Make an instance in that file, and name it.") from None
    return cast(object, hook)


def _text_or_code(value: Json, where: _Where) -> object:
    if isinstance(value, str):
        return _function(value, where) if _FILE_AND_NAME.fullmatch(value) else value
    if _keys(value) == {"function"}:
        return _function(value["function"], where)
    if _keys(value) == {"text"} and isinstance(value["text"], str):
        return cast(str, value["text"])
    raise InputError('give a text, "FILE.py:NAME", or {function = "module:NAME"}.')


def _member(value: Json, where: _Where) -> object:
    if where.depth > MAX_DEPTH:
        raise InputError(f"teams are nested more than {MAX_DEPTH} deep. Flatten them.")
    kind = Team if "planner" in _keys(value) else ExternalExecutor if "handle" in _keys(value) else Executor
    table = {"name": EVERY_APP, **value} if _keys(value) and kind is Executor else value
    return _build(kind, table, where._replace(depth=where.depth + 1))


def _keys(value: object) -> set[str]:
    return set(cast(JsonObject, value)) if isinstance(value, dict) else set()


def _list_of(kind: Any) -> Any:
    return Annotated[list[kind], BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value)]


_TYPES_IN_FILES: JsonObject = {
    **dict.fromkeys(["apps", "shared_apps", "disabled", "enabled"], _list_of(str)),
    **dict.fromkeys(["reaction_time", "patience", "thinking_budget", "fast_seconds", "deep_seconds"], Seconds),
    **dict.fromkeys(["fast", "deep", "fallback", "monitor"], _read_by(lambda value, _: _settings(ModelSpec, value))),
    **dict.fromkeys(["timing_window", "within"], Seconds),
    "review": _read_by(lambda value, where: _build(Critic, value, where) if _keys(value) else _function(value, where)),
    "hooks": _list_of(_read_by(_hook)),
    "limits": _read_by(lambda value, _: _settings(Limits, value)),
    "model": _read_by(_model),
    "planner": _read_by(lambda value, where: _build(CodePlanner if "plan" in _keys(value) else Planner, value, where)),
    "executors": _list_of(_read_by(_member)),
    **dict.fromkeys(["handle", "plan", "on_event", "deps", "task", "result"], _read_by(_function)),
    **dict.fromkeys(_TEXT_OR_CODE, _read_by(_text_or_code)),
    "router": _read_by(lambda value, where: _function(value, where) if ":" in str(value) else str(value)),
}


def _first_problem(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return f"top level: {error}"
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")  # a typo explains the rest
    path, text = problem["loc"], problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "missing":
        path, text = path[:-1], f"'{path[-1]}' is missing. Add it."
    elif problem["type"] == "model_type":
        text = "this must be a table of keys and values."
    elif problem["type"] == "extra_forbidden":
        known = {field.name for kind in _KINDS for field in dataclasses.fields(kind)}
        close = "".join(f" Did you mean '{key}'?" for key in get_close_matches(str(path[-1]), known, 1))
        text = f"unknown key.{' It belongs in another table.' if path[-1] in known else close}"
    place = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path)
    return f"{place.removeprefix('.') or 'top level'}: {text}"


def dump_team(team: Team, *, loadable: bool = True) -> JsonObject:
    return {"version": TEAM_FILE_VERSION, "name": team.name, **_dump(team, loadable)}


def _dump(value: Any, loadable: bool) -> Json:
    if isinstance(value, _KINDS):
        return {
            field.name: _dump_text(own, loadable) if field.name in _TEXT_OR_CODE else _dump(own, loadable)
            for field in dataclasses.fields(value)
            if (own := getattr(value, field.name)) != _default(field)
        }
    if isinstance(value, BaseModel):
        table = value.model_dump(exclude_defaults=True)
        return table["name"] if table.keys() == {"name"} else table
    if isinstance(value, tuple):
        return [_dump(item, loadable) for item in cast("tuple[Any, ...]", value)]
    return value if isinstance(value, str | int | float) else _name_of_code(value, loadable)


def _dump_text(value: object, loadable: bool) -> Json:
    if isinstance(value, str):
        return {"text": value} if _FILE_AND_NAME.fullmatch(value) else value
    return {"function": _name_of_code(value, loadable)}


def _default(field: dataclasses.Field[Any]) -> object:
    return field.default if field.default_factory is MISSING else field.default_factory()


def digest_of_code(code: object) -> str:
    """A hash of a callable's name and own source, which is the same in every process."""
    function: object = getattr(code, "func", code)  # a partial's function
    owner: Any = function if inspect.isroutine(function) or inspect.isclass(function) else type(function)
    try:
        source = inspect.getsource(owner)
    except (OSError, TypeError):
        source = ""
    if inspect.isclass(function) and issubclass(function, BaseModel):  # the models inside it count too
        source = to_json(function.model_json_schema())
    return sha256(f"{owner.__qualname__}\n{source}".encode(errors="replace")).hexdigest()[:16]


def _name_of_code(code: object, loadable: bool) -> str:
    name = str(getattr(code, "__qualname__", None) or getattr(code, "name", type(code).__qualname__))
    if not loadable:
        return name if hasattr(code, "complete") else f"{name} {digest_of_code(code)}"
    module = sys.modules.get(getattr(code, "__module__", ""))
    if module and isinstance(code, Hook):  # by the name of its variable, or of its class if it holds nothing
        name = next((key for key, value in vars(module).items() if value is code), type(code).__qualname__)
        code = code if vars(code) else getattr(module, name, code)
    if module is None or getattr(module, name, None) is not code:
        raise InputError(
            f"{name} can't be saved in a team file. Use a model's name, or a module-level function or class."
        )
    is_script = module.__name__ == "__main__" or module.__name__.startswith("_onbeat_file_")
    return f"{getattr(module, '__file__', module.__name__) if is_script else module.__name__}:{name}"
