"""What users' code is told about the work that it is part of. No model sees it, and nothing stores it."""

from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from typing import Any, Generic

from typing_extensions import TypeVar

from .clock import Clock, current_clock

Deps = TypeVar("Deps", default=Any)


@dataclass(frozen=True)
class Context(Generic[Deps]):
    """A tool asks for it with a parameter of this type. Prompt functions and hooks are given it."""

    deps: Deps = field(repr=False)
    """What the host gave with the message that this work serves, or else for the whole conversation."""
    agent: str = ""
    task: str = ""
    """The user's message, or an executor's goal."""
    timezone: tzinfo = UTC
    _clock: Clock | None = field(default=None, repr=False)

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp((self._clock or current_clock()).now(), self.timezone)


# A task inherits it from whoever starts it, so a delegation or an order keeps the deps of the message that it serves.
_CURRENT = ContextVar[Context | None]("onbeat_context", default=None)


def current_context() -> Context:
    """Outside a team its `deps` is None."""
    return _CURRENT.get() or Context(None)


def change_context(**changes: Any) -> None:
    """For the rest of this task, and for those that it starts from here on."""
    _CURRENT.set(replace(current_context(), **changes))


class SetVariable:
    """Gives a context variable a value for the length of a `with` block."""

    def __init__(self, variable: ContextVar[Any], value: object) -> None:
        self._variable, self._value = variable, value

    def __enter__(self) -> None:
        self._token = self._variable.set(self._value)

    def __exit__(self, *_: object) -> None:
        self._variable.reset(self._token)


def using_context(context: Context) -> SetVariable:
    return SetVariable(_CURRENT, context)
