"""What a user puts around a team's work: hooks, and a review of its writes."""

import inspect
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from difflib import get_close_matches
from typing import TypeAlias, TypeVar

from ...models.spec import ModelRef
from ...protocols.base import Json
from ...protocols.context import Context
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError
from ...protocols.messages import Message
from ...protocols.model import ModelReply, ModelRequest, ToolCall
from ...protocols.world import WriteRequest
from .routing import as_model

T = TypeVar("T")
Change: TypeAlias = T | Awaitable[T | None] | None


class Hook:
    """Override the methods that you need. All but `on_message` may be async.

    Return None to leave a thing as it is, or return what takes its place. Raise `Refused` to stop it.
    """

    def before_model(self, ctx: Context, request: ModelRequest) -> Change[ModelRequest]: ...

    def after_model(self, ctx: Context, request: ModelRequest, reply: ModelReply) -> Change[ModelReply]: ...

    def before_tool(self, ctx: Context, call: ToolCall) -> Change[ToolCall]: ...

    def after_tool(self, ctx: Context, call: ToolCall, result: Json) -> Json: ...

    def on_message(self, ctx: Context, sender: str, recipient: str, message: Message) -> Message | None: ...


def checked_hooks(hooks: Iterable[object]) -> tuple[Hook, ...]:
    checked: list[Hook] = []
    for hook in [hooks] if isinstance(hooks, Hook) else hooks:
        if not isinstance(hook, Hook):
            raise InputError(f"{hook!r:.70} is no hook. Give an instance of a class that extends Hook.")
        if inspect.iscoroutinefunction(hook.on_message):
            raise InputError(f"{type(hook).__name__}.on_message can't be async, since messages take no time.")
        _check_method_names(type(hook))
        checked.append(hook)
    return tuple(checked)


def _check_method_names(kind: type[Hook]) -> None:
    """A misspelt method would never be called, and a guard would be off with no sign of it."""
    methods = [name for name in vars(Hook) if not name.startswith("_")]
    for name in dir(kind):
        if name.startswith("_") or name in methods or not inspect.isfunction(getattr(kind, name, None)):
            continue
        for meant in get_close_matches(name, methods, 1, cutoff=0.8):
            if getattr(kind, meant) is getattr(Hook, meant):
                raise InputError(
                    f"{kind.__name__}.{name} would never be called. Did you mean {meant}? "
                    "If it is a helper, begin its name with an underscore."
                )


@dataclass(frozen=True)
class Critic:
    """A model that sees each write with its task before it is made, and allows it or sends it back."""

    model: ModelRef
    _: KW_ONLY
    instructions: str = ""
    within: float | str = 30.0
    """The longest that one review may take. A timed write leaves it less."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", as_model(self.model, "the critic's model"))
        object.__setattr__(self, "within", parse_duration(self.within))


ReviewFunction: TypeAlias = Callable[[Context, WriteRequest], Change[str]]
"""Returns the reason for sending a write back, or None to allow it."""
