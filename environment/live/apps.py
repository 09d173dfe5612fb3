"""Makes live apps of functions, marked classes and MCP servers."""

import asyncio
import contextvars
import inspect
import re
import secrets
import threading
import unicodedata
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor, Future
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from hashlib import sha256
from typing import Any, TypeAlias, cast

import anyio

from ...protocols.base import Json, JsonObject
from ...protocols.clock import Clock
from ...protocols.errors import InputError
from ...protocols.model import Tool
from ..app import App, AppContext, Functions, Operation, class_of_functions, is_function, operations
from ..apps import GaiaApp, app_class
from ..calling import run_async_part, run_sync_part
from ..instances import create_app, describe_app
from ..scenarios.scenario import USER_APP, AppSetup
from ..values import to_result
from .mcp_config import McpServer

Apps: TypeAlias = Mapping[str, object] | Sequence[object]
"""Apps by name: an object with marked methods, a list of functions, or an `McpServer`.

In a plain list, an object is named after its class, and loose functions make up the app `Tools`.
"""

_LOOSE_FUNCTIONS = "Tools"
_MAX_APP_NAME = 28
_MAX_TOOL_NAME = 64


@dataclass(frozen=True)
class LiveTool:
    tool: Tool
    bind: Callable[[JsonObject, tzinfo], JsonObject]
    run: Callable[[JsonObject, tzinfo], Awaitable[Json]]
    timeout: float | None = None
    prepare: Callable[[], Awaitable[None]] | None = None
    """Runs before the call's time limit starts, and has no effect on the world."""


@dataclass(frozen=True)
class LiveApp:
    name: str
    description: str
    tools: tuple[LiveTool, ...]
    silent: str = ""
    left_out: tuple[str, ...] = ()
    """Patterns for the full names of tools that are switched off or can't be used."""


def name_apps(apps: Apps) -> dict[str, object]:
    """Each app under a name that is valid in a tool's name, and that no other app has."""
    named: dict[str, object] = {}
    for wanted, source in apps.items() if isinstance(apps, Mapping) else _default_names(apps):
        if isinstance(source, AppSetup) and getattr(app_class(source.kind), "kind", "") in ("interface", "system"):
            continue  # a live world has its own user and clock
        name = valid_name(wanted)
        name = (name if name[0].isalpha() else f"App_{name}")[:_MAX_APP_NAME].rstrip("_")
        if name in (*named, USER_APP):
            raise InputError(f"The app name '{name}' is taken. Pass the apps as a dict, with a name for each.")
        named[name] = source
    return named


def _default_names(apps: object) -> list[tuple[str, object]]:
    if not isinstance(apps, Sequence) or isinstance(apps, str):
        raise InputError("Give the apps as a list, or as a dict by name.")
    pairs: list[tuple[str, object]] = []
    functions: list[object] = []
    for source in cast(Sequence[object], apps):
        if isinstance(source, McpServer):
            raise InputError('An MCP server needs a name. Pass the apps as a dict: {"Notes": McpServer(...)}.')
        if is_function(source):
            functions.append(source)
        else:
            pairs.append((source.name if isinstance(source, AppSetup | LiveApp) else type(source).__name__, source))
    return [*pairs, (_LOOSE_FUNCTIONS, functions)] if functions else pairs


def valid_name(text: str) -> str:
    """Only what every provider accepts, and no `__`, which joins an app's name to a function's."""
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return re.sub(r"[^A-Za-z0-9-]+", "_", ascii_text).strip("_") or _digest(text)


def tool_names(app: str, functions: Sequence[str]) -> list[str]:
    """A valid, distinct tool name for each function. It doesn't depend on their order, so policies keep matching."""
    plain = [f"{app}__{valid_name(function)}" for function in functions]
    return [
        name
        if len(name) <= _MAX_TOOL_NAME and (plain.count(name) == 1 or name == f"{app}__{function}")
        else f"{name[: _MAX_TOOL_NAME - 9]}_{_digest(function)}"
        for function, name in zip(functions, plain, strict=True)
    ]


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:8]


def local_apps(sources: Mapping[str, object], clock: Clock) -> dict[str, LiveApp]:
    """The apps that run in this process."""
    seed = secrets.randbits(63)  # so that ids made after a restart differ from those made before
    built: dict[str, object] = {}

    def build(name: str) -> object:
        if name not in built:
            source, context = sources[name], AppContext(clock.now, seed, name, sibling)
            built[name] = create_app(source, context) if isinstance(source, AppSetup) else source
            if isinstance(source, App):
                vars(source).setdefault("_context", context)
        return built[name]

    def sibling(kind: str) -> object | None:
        classes = {n: app_class(s.kind) if isinstance(s, AppSetup) else s for n, s in sources.items()}
        return next((build(name) for name, cls in classes.items() if getattr(cls, "kind", None) == kind), None)

    apps = {name: _local_app(name, source, partial(build, name)) for name, source in sources.items()}
    # An empty list of functions declares a source that only notifies.
    return {name: app for name, app in apps.items() if app.tools or isinstance(sources[name], list | tuple)}


def _local_app(name: str, source: object, build: Callable[[], object]) -> LiveApp:
    if isinstance(source, type):
        raise InputError(f"App {name}: {source.__name__} is a class. Pass an instance: {source.__name__}(...).")
    setup = source if isinstance(source, AppSetup) else AppSetup(name, type(source))
    if is_function(source) or isinstance(source, list | tuple):
        functions = cast(Sequence[object], source if isinstance(source, list | tuple) else [source])
        setup = AppSetup(name, build := class_of_functions(name, functions))
    elif not isinstance(source, AppSetup) and not any(each.for_agent for each in operations(type(source)).values()):
        raise InputError(f"App {name}: {type(source).__name__} has no tools. Mark its methods with @read or @write.")
    cls = app_class(setup.kind)
    one_at_a_time = None if Functions in cls.__mro__ else anyio.Lock()

    async def run(operation: Operation, args: JsonObject, zone: tzinfo) -> Json:
        if issubclass(cls, GaiaApp) and not inspect.iscoroutinefunction(operation.function):
            # In memory, instant, and sharing state with its siblings.
            return operation.call(build(), args, zone)
        return await _invoke(getattr(build(), operation.name), operation.arguments(args, zone), one_at_a_time)

    offered = [operation for operation in operations(cls).values() if operation.for_agent]
    names = tool_names(name, [operation.name for operation in offered])
    tools = tuple(
        LiveTool(_renamed(operation.tool(name), full), operation.bind, partial(run, operation))
        for operation, full in zip(offered, names, strict=True)
    )
    return LiveApp(name, describe_app(setup), tools, getattr(cls, "silent", ""))


def _renamed(tool: Tool, name: str) -> Tool:
    """The same object where that will do, so that what a team has worked out for it holds in the next conversation."""
    return tool if tool.name == name else tool.model_copy(update={"name": name})


async def _invoke(function: Callable[..., Any], arguments: JsonObject, lock: anyio.Lock | None) -> Json:
    call = partial(function, **arguments)
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        return to_result(await run_async_part(call()))
    async with lock or nullcontext():
        loop, context = asyncio.get_running_loop(), contextvars.copy_context()
        result = await run_async_part(loop.run_in_executor(_OWN_THREAD, lambda: context.run(run_sync_part, call)))
    return to_result(await run_async_part(result))


class _OwnThread(Executor):
    """A daemon thread for each call. In a pool, hung tools would starve other conversations and block the exit."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        future = Future[Any]()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except Exception as error:
                future.set_exception(RuntimeError("StopIteration") if isinstance(error, StopIteration) else error)
            except BaseException as error:  # not even a KeyboardInterrupt may leave the caller waiting
                future.set_exception(RuntimeError(repr(error)))

        threading.Thread(target=work, name="onbeat-tool", daemon=True).start()
        return future


_OWN_THREAD = _OwnThread()
