"""An app of a scenario, built-in or custom: its description, a fresh instance, and a copy of its state."""

import dataclasses
import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from random import Random
from typing import Any, cast

from pydantic import BaseModel, ValidationError

from ..protocols.base import JsonObject
from ..protocols.errors import InputError, ToolError
from ..protocols.files import explain
from .app import App, AppContext
from .apps import GaiaApp, app_class
from .parsing import gc_paused
from .scenarios.scenario import AppSetup
from .values import to_plain


def describe_app(setup: AppSetup) -> str:
    """What planners are told of an app: the first paragraph of its docstring. Its state is not parsed."""
    cls = app_class(setup.kind)
    text = next((base.__doc__ for base in cls.__mro__ if base.__doc__ and base not in (App, BaseModel, object)), "")
    if text.startswith(f"{cls.__name__}("):  # the signature that `dataclass` puts in place of a docstring
        return ""
    summary = " ".join(re.split(r"\n\s*\n", text.strip())[0].split())
    return summary + cls.note_on(setup.state) if issubclass(cls, GaiaApp) else summary


@gc_paused()
def create_app(setup: AppSetup, context: AppContext) -> Any:
    """A fresh app in its starting state."""
    cls = app_class(setup.kind)
    try:
        if not issubclass(cls, App):
            return cls(**_keywords(setup.state))
        app = cls.__new__(cls)
        vars(app)["_context"] = context  # before __init__, which may want the time or an id
        if isinstance(app, GaiaApp):
            app.__init__()  # a user's subclass may have one
            app.load(setup)
        else:
            app.__init__(**_keywords(setup.state))
        return app
    except ValidationError as error:
        raise InputError(f"app {setup.name}: bad state: {explain(error)}") from None
    except Exception as error:
        problem = error if isinstance(error, InputError | ToolError) else f"{type(error).__name__}: {error}"
        raise InputError(f"app {setup.name}: bad state: {problem}") from error


def _keywords(state: bytes) -> JsonObject:
    parsed = json.loads(state)
    if not isinstance(parsed, dict | None):
        raise InputError("it must map the names of the class's __init__ parameters to values")
    return cast(JsonObject, parsed or {})


def external_files(apps: Iterable[AppSetup]) -> Iterator[tuple[str, ...]]:
    """For each Files app, the paths whose content its scenario doesn't hold."""
    for setup in apps:
        if getattr(app_class(setup.kind), "kind", "") == "files" and (paths := _external_paths(setup)):
            yield paths


@lru_cache(maxsize=32)
def _external_paths(setup: AppSetup) -> tuple[str, ...]:
    try:
        return tuple(create_app(setup, AppContext(now=float)).external)
    except InputError:
        return ()  # reported, with its scenario's name, when the app is used


def dump_state(app: object) -> JsonObject:
    """A copy of an app's state as JSON: Gaia2's `app_state` for a built-in app, else its public attributes."""
    if isinstance(app, GaiaApp):
        return to_plain(app.dump())
    if dataclasses.is_dataclass(app):
        attributes = {each.name: getattr(app, each.name) for each in dataclasses.fields(app)}
    else:
        attributes = vars(app)
    return to_plain({k: v for k, v in attributes.items() if not k.startswith("_") and not isinstance(v, Random)})
