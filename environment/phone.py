"""One run's apps, each built when it is first used, and the one way to call them."""

import difflib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from ..protocols.base import Json, JsonObject
from ..protocols.errors import InputError, OnbeatError, ToolError
from .app import AppContext, Operation, operations
from .apps import GaiaApp, app_class
from .file_content import FileContent
from .instances import create_app
from .scenarios.scenario import SYSTEM_APP, USER_APP, AppSetup, Scenario
from .zones import find_timezone


class AppCrash(OnbeatError):
    """An app broke in a way that is no fault of its caller."""


def setups_of(scenario: Scenario) -> dict[str, AppSetup]:
    """The scenario's apps by name, with the user interface and the system app added where it has none."""
    setups = {setup.name: setup for setup in scenario.apps}
    for name in USER_APP, SYSTEM_APP:
        setups.setdefault(name, AppSetup(name, name))
    return setups


def family_of(setup: AppSetup) -> str:
    """A built-in app's family, such as `emails`. Empty for a custom app."""
    cls = app_class(setup.kind)
    return cls.kind if issubclass(cls, GaiaApp) else ""


def suggest(name: str, known: Iterable[str]) -> str:
    """Help with a name that is not among the known ones."""
    names = {each.lower(): each for each in known}
    if close := difflib.get_close_matches(name[:100].lower(), names, n=1, cutoff=0.7):
        return f"Did you mean '{names[close[0]]}'?"
    return f"There are: {', '.join(list(names.values())[:40]) or 'none'}."


class Phone(Mapping[str, Any]):
    """The apps by name."""

    def __init__(self, scenario: Scenario, now: Callable[[], float], files: FileContent | None) -> None:
        self.setups = setups_of(scenario)
        self.zone = find_timezone(scenario.timezone) if scenario.timezone else None
        """The zone of tools' `datetime` arguments, if the scenario names one."""
        self._scenario = scenario
        self._now = now
        self._files = files
        self._built: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._built:
            context = AppContext(
                now=self._now, seed=self._scenario.seed, name=name, app=self._sibling, files=self._files
            )
            try:
                self._built[name] = create_app(self.setups[name], context)
            except InputError as error:
                raise self._scenario.error(str(error)) from error
        return self._built[name]

    def __contains__(self, name: object) -> bool:
        return name in self.setups

    def __iter__(self) -> Iterator[str]:
        return iter(self.setups)

    def __len__(self) -> int:
        return len(self.setups)

    def close(self) -> None:
        """Free the apps now. They refer back to this object, so they would otherwise wait for the collector."""
        self._built.clear()

    def _sibling(self, family: str) -> object | None:
        return next((self[name] for name, setup in self.setups.items() if family_of(setup) == family), None)

    def operations(self, app: str) -> Mapping[str, Operation]:
        return operations(app_class(self.setups[app].kind))

    def invoke(self, app: str, operation: Operation, args: JsonObject) -> Json:
        """Make a call with bound arguments. Raises `ToolError` if the caller is at fault, else `AppCrash`."""
        try:
            return operation.call(self[app], args, self.zone)
        except ToolError:
            raise
        except InputError as error:
            raise AppCrash(str(error)) from error
        except Exception as error:
            if isinstance(error, ValueError | LookupError) and not operation.is_built_in:
                if operation.writes and operation.for_agent:
                    _warn_of_live_meaning(f"{app}.{operation.name}", error)
                raise ToolError(_for_a_model(error)) from error
            raise AppCrash(f"{app}.{operation.name} broke: {type(error).__name__}: {error}") from error


def _warn_of_live_meaning(tool: str, error: Exception) -> None:
    warnings.warn(
        f"{tool} raised {type(error).__name__}. A simulation takes that for a clean failure, but in a live "
        "conversation the write would be unknown, since it may have been made. If it can't have been, raise "
        "onbeat.protocols.ToolError, which means that in both.",
        stacklevel=1,
    )


def _for_a_model(error: Exception) -> str:
    text = str(error) or type(error).__name__
    return f"Not found: {text}" if isinstance(error, KeyError) and " " not in text else text
