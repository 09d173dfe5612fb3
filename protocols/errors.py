"""The errors that cross package boundaries."""

import importlib
import re
import traceback
from pathlib import Path
from types import ModuleType
from typing import Literal, TypeAlias, get_args

ToolErrorKind: TypeAlias = Literal["invalid", "failed", "unknown"]
ModelErrorKind: TypeAlias = Literal["rate_limit", "server", "timeout", "overflow", "auth", "not_found", "request"]
PERMANENT_KINDS: tuple[ModelErrorKind, ...] = ("auth", "not_found")
"""A bad key, no credit, or no such model: every later call would be refused too."""


class OnbeatError(Exception):
    """The base of every error that onbeat raises on purpose."""


class InputError(OnbeatError, ValueError):
    """A file, flag or setting is wrong. The message names the file, the place and the fix."""


class ToolError(OnbeatError):
    """A tool call did not succeed. The message is written for the model that made the call.

    `invalid`: the call was malformed and never ran. `failed`: it had no effect. `unknown`: it may have had one.
    """

    def __init__(self, message: str, kind: ToolErrorKind = "failed") -> None:
        super().__init__(message)
        self.kind: ToolErrorKind = kind


class Refused(ToolError):
    """A hook has stopped a model call, a tool call or a message. Whoever made it is told the reason."""


class ModelError(OnbeatError):
    """A model call failed for good: any retries are already spent. The message never holds a key."""

    def __init__(self, message: str, kind: ModelErrorKind = "server") -> None:
        super().__init__(message)
        self.kind: ModelErrorKind = kind

    @property
    def permanent(self) -> bool:
        """The model is refused whatever it is asked, until someone mends its name, key or account."""
        return self.kind in PERMANENT_KINDS


def model_error_kind(error: str) -> ModelErrorKind:
    """The kind of a failed call, from the text that a trace keeps of it."""
    kinds: dict[str, ModelErrorKind] = {kind: kind for kind in get_args(ModelErrorKind)}
    named = re.search(rf"^({'|'.join(kinds)}):|failed \(({'|'.join(kinds)})\)", error)
    return kinds[named[1] or named[2]] if named else "server"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"This needs the '{extra}' extra ({error}). In your clone of onbeat, run: pip install \".[{extra}]\""
        ) from error


def describe_crash(error: BaseException) -> str:
    """An exception on one line, with the place it came from unless onbeat raised it on purpose."""
    if isinstance(error, ModelError) and error.permanent and model_error_kind(str(error)) != error.kind:
        return f"{type(error).__name__}: the call failed ({error.kind}): {error}"  # as `model_error_kind` reads it
    if isinstance(error, OnbeatError):
        return f"{type(error).__name__}: {error}"
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}"[:2000] + place
